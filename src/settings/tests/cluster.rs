//! Which settings make a cluster, and how its nodes must know each other.

use super::*;

const VOTERS: &str = "controller.quorum.voters=1@127.0.0.1:9093,2@127.0.0.1:9095,3@[::1]:9097";
const MEMBERS: &str = "replication.members=1@localhost:9093,2@localhost:9095";
const SECRET: &str = "cluster.secret=0123456789abcdefghij";
const TLS: [&str; 2] = ["listeners=SSL://127.0.0.1:9092", "ssl.keystore.location=broker.pem"];

fn pairs<'a>(more: &[&[&'a str]]) -> Vec<&'a str> {
    [&["cluster.id=one"][..], &more.concat()].concat()
}

fn cluster(more: &[&[&str]]) -> ClusterSettings {
    let settings = settings(&pairs(more));
    assert_eq!(settings.warnings(), [""; 0]);
    settings.cluster.unwrap()
}

#[track_caller]
fn assert_refused(more: &[&[&str]], words: &str) {
    let refusal = refusal(&pairs(more));
    assert!(refusal.contains(words), "{refusal}");
}

#[test]
fn voters_make_a_majority_set_whose_listener_is_the_nodes_own_entry() {
    let it = cluster(&[&[VOTERS, "node.id=3"]]);
    assert_eq!((it.is_broker, it.is_voter, it.ack, it.set_size), (true, true, Some(Ack::Majority), 3));
    assert_eq!((&*it.host, it.port, &*it.advertised), ("::1", 9097, "[::1]:9097"));
    let it = cluster(&[&[VOTERS, "node.id=4", "cluster.listener=localhost:7", "replication.set=1"]]);
    assert_eq!((it.is_voter, it.set, &*it.advertised), (false, 1, "localhost:7"));
    let alone = settings(&pairs(&[&[VOTERS, "process.roles=controller"]]));
    assert!(alone.listeners.is_empty() && alone.admin_listener.is_none());
}

#[test]
fn kafkas_settings_for_one_node_mean_a_lone_broker() {
    let kafka = ["process.roles=broker,controller", "controller.quorum.voters=1@localhost:9093"];
    assert!(settings(&kafka).cluster.is_none());
    assert!(settings(&["brokerRole=ASYNC_MASTER"]).cluster.is_none());
    assert!(cluster(&[&kafka, &["replication.ack=majority"]]).is_voter);
}

#[test]
fn rocketmqs_roles_choose_the_master_and_the_mode() {
    let roles = [("ASYNC_MASTER", Some(Ack::Async)), ("SYNC_MASTER", Some(Ack::InSync)), ("SLAVE", None)];
    for (role, ack) in roles {
        let it = cluster(&[&[MEMBERS, &format!("brokerRole={role}")]]);
        assert!(matches!(it.authority, Authority::Operator { is_master, .. } if is_master == ack.is_some()));
        assert_eq!(it.ack, ack);
    }
    assert_eq!(cluster(&[&[VOTERS, "brokerRole=SLAVE"]]).ack, Some(Ack::Majority));
}

#[test]
fn what_needs_other_nodes_is_refused_without_them() {
    for pair in
        ["brokerRole=SLAVE", "replication.ack=in-sync", "replication.set=1", "process.roles=controller"]
    {
        assert_refused(&[&[pair]], "it needs other nodes");
    }
    assert_refused(&[&["controller.quorum.bootstrap.servers=a:1,b:1"]], "list the controllers in");
}

#[test]
fn contradictions_and_gaps_are_refused_with_what_to_do() {
    assert!(refusal(&[VOTERS]).starts_with("cluster.id: every node"));
    let cases: [(&[&str], &str); 11] = [
        (&[VOTERS, MEMBERS], "not both"),
        (&[VOTERS, "process.roles=broker"], "if and only if"),
        (&[MEMBERS, "brokerRole=SLAVE", "process.roles=controller"], "if and only if"),
        (&[VOTERS, "node.id=4"], "cluster.listener: a broker that is no controller needs it"),
        (&[VOTERS, "cluster.listener=localhost:0"], "a port from 1"),
        (&[MEMBERS], "whether this node is the master"),
        (&[MEMBERS, "brokerRole=SLAVE", "node.id=3"], "must list this node too"),
        (&[MEMBERS, "brokerRole=SLAVE", "replication.set=1"], "several sets need a controller"),
        (&["replication.members=1@a:1,b:2"], r#"expected ID@HOST:PORT, not "b:2""#),
        (&["replication.members=1@a:1,1@b:1"], "repeats an id or an address"),
        (&["replication.members=1@a:1,2@a:1"], "repeats an id or an address"),
    ];
    cases.into_iter().for_each(|(pairs, words)| assert_refused(&[pairs], words));
}

#[test]
fn a_member_that_does_not_sync_is_warned() {
    let settings = settings(&pairs(&[&[VOTERS, "flushDiskType=ASYNC_FLUSH"]]));
    assert!(settings.warnings()[0].contains("in spite of replication.ack=majority"));
}

#[test]
fn nodes_must_authenticate_beyond_loopback_and_beside_a_secured_listener() {
    let open = [VOTERS, "cluster.listener=:9093"];
    assert_refused(&[&open], "any machine that reaches the cluster listener could pose as a node");
    assert_refused(&[&[VOTERS], &TLS], "any program on this machine could pose as a node");
    assert!(cluster(&[&open, &["cluster.unauthenticated.enable=true"]]).security.secrets.is_empty());
    let it = cluster(&[&open, &[SECRET]]);
    assert!(it.security.stores.is_none() && !format!("{it:?}").contains("0123456789"));
    assert_refused(&[&[VOTERS, "cluster.secret=hunter2"]], "cluster.secret: it needs at least 20");
    assert_refused(&[&[VOTERS, "cluster.secret.alternate=0123456789abcdefghij"]], "needs cluster.secret too");
}

#[test]
fn links_have_tls_when_clients_do_and_never_trust_the_clients_authority() {
    let file = |path: &str| Some(Pem::File(path.into()));
    let mutual = ["ssl.client.auth=required", "ssl.truststore.location=clients.pem"];
    let stores = |more: &[&str]| cluster(&[&[VOTERS], &TLS, &mutual, more]).security.stores;
    assert_eq!(stores(&[SECRET]), Some(Stores { keys: file("broker.pem"), trust: None }));
    assert_eq!(stores(&[SECRET, "cluster.security.protocol=PLAINTEXT"]), None);
    let own = [
        "listener.name.cluster.ssl.keystore.location=node.pem",
        "listener.name.cluster.ssl.truststore.location=nodes.pem",
    ];
    assert_eq!(stores(&own), Some(Stores { keys: file("node.pem"), trust: file("nodes.pem") }));
    assert!(cluster(&[&[VOTERS], &own]).security.stores.is_some());
    assert_refused(&[&[VOTERS], &TLS, &mutual], "could pose as a node");
    let shared = ["listener.name.cluster.ssl.truststore.location=clients.pem"];
    assert_refused(&[&[VOTERS], &TLS, &mutual, &shared], "any client with a certificate could pose");
    assert_refused(&[&[VOTERS, "cluster.security.protocol=SSL"]], "name a PEM file");
}

#[test]
fn kafkas_controller_listener_is_the_cluster_listener() {
    let it = cluster(&[&[
        VOTERS,
        SECRET,
        "listeners=PLAINTEXT://:9092,CONTROLLER://:9193",
        "controller.listener.names=CONTROLLER",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SSL",
        "listener.name.controller.ssl.keystore.location=node.pem",
    ]]);
    assert_eq!((&*it.host, it.port, &*it.advertised), ("", 9193, "127.0.0.1:9093"));
    assert!(it.security.stores.is_some());
}

#[test]
fn the_examples_show_each_mode_and_lack_only_the_secret() {
    let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/cluster")).unwrap();
    let modes = examples.map(|entry| {
        let path = entry.unwrap().path();
        assert!(
            Settings::builder().file(&path).build().unwrap_err().to_string().starts_with("cluster.secret")
        );
        let settings = with(&[SECRET]).file(&path).build().unwrap();
        assert_eq!(settings.warnings(), [""; 0]);
        let it = settings.cluster.unwrap();
        (
            path.file_stem().unwrap().display().to_string(),
            it.ack.unwrap().name(),
            it.is_broker,
            it.is_voter,
            it.set,
        )
    });
    let expected = [
        ("async", "async", true, false, 0),
        ("controller", "majority", false, true, 0),
        ("in-sync", "in-sync", true, false, 0),
        ("majority", "majority", true, true, 0),
        ("second-set", "majority", true, false, 1),
    ];
    let modes = std::collections::BTreeSet::from_iter(modes);
    assert!(modes.iter().map(|it| (&*it.0, it.1, it.2, it.3, it.4)).eq(expected), "{modes:?}");
}
