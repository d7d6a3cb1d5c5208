//! Links between nodes, over real sockets: whom a node lets in, and what it says of the others.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use trunkline::Settings;
use trunkline::unstable::cluster::link::{Caller, Channel, Dialer, Link};

use crate::security::Files;
use crate::security::certificates::Authority;

const SECRET: &str = "cluster.secret=the first of two secrets";
const OTHER_SECRET: &str = "cluster.secret=the second of two secrets";

fn node(id: i32, pairs: &[&str]) -> Dialer {
    let builder = Settings::builder().set("cluster.id", "one").set("node.id", id);
    let builder = builder.set("controller.quorum.voters", "1@127.0.0.1:1,2@127.0.0.1:2");
    let builder = builder.set("broker.session.timeout.ms", 1000);
    let pairs = pairs.iter().map(|pair| pair.split_once('=').unwrap());
    Dialer::new(&pairs.fold(builder, |builder, (key, value)| builder.set(key, value)).build().unwrap())
        .unwrap()
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

async fn accept(node: &Dialer, listener: &TcpListener) -> io::Result<Link> {
    node.accept(listener.accept().await?.0).await
}

async fn meet(dialling: &Dialer, accepting: &Dialer) -> [io::Result<Link>; 2] {
    let (listener, address) = listen().await;
    tokio::join!(dialling.dial(&address, Channel::Sets), accept(accepting, &listener)).into()
}

async fn assert_linked(one: &Dialer, other: &Dialer) {
    for (dialling, accepting) in [(one, other), (other, one)] {
        let [mut near, mut far] = meet(dialling, accepting).await.map(Result::unwrap);
        assert_eq!((near.peer + far.peer, far.channel), (3, Channel::Sets));
        let payload: Vec<u8> = (0..300_000).map(|it: u32| it as u8).collect();
        let (sent, received) = tokio::join!(near.writer.send(&7_u8, &payload), far.reader.receive::<u8>());
        sent.unwrap();
        assert!(received.unwrap() == (7, payload.into()));
    }
}

/// Whichever dials, neither end has a link, and both say why.
async fn assert_refused(one: &Dialer, other: &Dialer, words: &str) {
    for (dialling, accepting) in [(one, other), (other, one)] {
        for end in meet(dialling, accepting).await {
            let error = end.err().expect("a refusal");
            assert!(
                error.kind() == ErrorKind::PermissionDenied && error.to_string().contains(words),
                "{error}"
            );
        }
    }
}

/// What a node makes of a connection that sends these bytes, and stays open.
async fn verdict_on(bytes: &[u8]) -> io::Error {
    let (listener, address) = listen().await;
    let mut stranger = TcpStream::connect(address).await.unwrap();
    stranger.write_all(bytes).await.unwrap();
    accept(&node(1, &[]), &listener).await.err().expect("a refusal")
}

fn store(files: &Files, kind: &str, name: &str, content: String) -> String {
    format!("listener.name.cluster.ssl.{kind}.location={}", files.put(name, content))
}

#[tokio::test]
async fn nodes_of_one_cluster_are_linked_and_those_of_another_refused() {
    assert_linked(&node(1, &[]), &node(2, &[])).await;
    assert_refused(&node(1, &[]), &node(2, &["cluster.id=two"]), "belongs to another cluster").await;
}

#[tokio::test]
async fn what_is_no_node_of_this_version_is_refused() {
    let cases: [(&[u8], &str); 4] = [
        (b"GET / HTTP/1.1\r\n\r\n", "no node of Trunkline's"),
        (b"TRNKlink\0\x02\0\x03", "it speaks versions 2 to 3 between nodes, and this node 1 to 1"),
        (b"TRNKlink\0\x01\0\x09\0\0\x10\0\0\0\0\x01", "4097 bytes, and the limit is 4096"),
        (b"TRNKlink\0\x01\0\x01\xff\xff\xff\xff\xff\xff\xff\xff", "the limit is 4096"),
    ];
    for (bytes, words) in cases {
        let verdict = verdict_on(bytes).await.to_string();
        assert!(verdict.contains(words), "{verdict}");
    }
}

#[tokio::test]
async fn neither_end_waits_for_ever_for_a_greeting() {
    let ((_silent, address), node) = (listen().await, node(1, &[]));
    let (accepted, dialled) = tokio::join!(verdict_on(b"TRNK"), node.dial(&address, Channel::Raft));
    assert_eq!([accepted.kind(), dialled.err().unwrap().kind()], [ErrorKind::TimedOut; 2]);
}

#[tokio::test]
async fn a_link_ends_when_the_other_machine_takes_no_more_bytes() {
    let [mut near, _far] = meet(&node(1, &[]), &node(2, &[])).await.map(Result::unwrap);
    let error = loop {
        if let Err(error) = near.writer.send(&(), &[0; 1 << 16]).await {
            break error;
        }
    };
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}

#[tokio::test]
async fn a_frame_over_the_limit_is_not_sent_and_a_large_one_arrives() {
    let [mut near, mut far] = meet(&node(1, &[]), &node(2, &[])).await.map(Result::unwrap);
    let zeros = vec![0; (512 << 20) + 1];
    assert!(near.writer.send(&(), &zeros).await.unwrap_err().to_string().contains("the limit is"));
    let (sent, received) =
        tokio::join!(near.writer.send(&(), &zeros[..20 << 20]), far.reader.receive::<()>());
    sent.unwrap();
    assert_eq!(received.unwrap().1.len(), 20 << 20);
}

#[tokio::test]
async fn both_ends_must_know_the_secret() {
    let first = node(1, &[SECRET]);
    assert_linked(&first, &node(2, &[SECRET])).await;
    assert_refused(&first, &node(2, &[OTHER_SECRET]), "differ in cluster.secret").await;
    assert_refused(&first, &node(2, &[]), "cluster.secret").await;
    // It lets the first in, but cannot prove itself to it.
    let alternate = SECRET.replace('=', ".alternate=");
    let [dialled, _] = meet(&first, &node(2, &[OTHER_SECRET, &alternate])).await;
    assert!(dialled.is_err());
}

#[tokio::test]
async fn the_secret_can_be_changed_one_node_at_a_time() {
    let [old, new] = [SECRET, OTHER_SECRET].map(|it| it.replace('=', ".alternate="));
    let steps: [&[&str]; 4] = [&[SECRET], &[SECRET, &new], &[OTHER_SECRET, &old], &[OTHER_SECRET]];
    for step in steps.windows(2) {
        assert_linked(&node(1, step[0]), &node(2, step[1])).await;
    }
}

/// Has two nodes greet each other through a relay, and returns all that the first one sent.
async fn record(pairs: &[&str]) -> Vec<u8> {
    let ((relay, relay_address), (listener, address)) = (listen().await, listen().await);
    let talk = async {
        let mut link = node(1, pairs).dial(&relay_address, Channel::Sets).await.unwrap();
        link.writer.send(&(), b"a record").await.unwrap();
    };
    let hear =
        async { accept(&node(2, pairs), &listener).await.unwrap().reader.receive::<()>().await.unwrap() };
    let pass_on = async {
        let (mut from_near, mut to_near) = relay.accept().await.unwrap().0.into_split();
        let (mut from_far, mut to_far) = TcpStream::connect(address).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_far, &mut to_near).await });
        let mut seen = Vec::new();
        loop {
            let start = seen.len();
            if from_near.read_buf(&mut seen).await.unwrap_or(0) == 0 {
                return seen;
            }
            to_far.write_all(&seen[start..]).await.unwrap();
        }
    };
    tokio::join!(talk, hear, pass_on).2
}

#[tokio::test]
async fn the_secret_is_never_sent_and_under_tls_nothing_else_shows() {
    let shows = |bytes: &[u8], words| String::from_utf8_lossy(bytes).contains(words);
    let plain = record(&[SECRET]).await;
    assert!(shows(&plain, "a record") && !shows(&plain, "two secrets"));
    let files = Files::new();
    let keys = store(&files, "keystore", "keys", Authority::new().keystore("node"));
    let secured = record(&[SECRET, &keys]).await;
    assert!(!shows(&secured, "a record") && !shows(&secured, "TRNK"));

    // A greeting is good for its own link alone.
    let (listener, address) = listen().await;
    let mut again = TcpStream::connect(address).await.unwrap();
    again.write_all(&plain).await.unwrap();
    let refusal = accept(&node(2, &[SECRET]), &listener).await.err().unwrap();
    assert!(refusal.to_string().contains("differ in cluster.secret"), "{refusal}");
}

#[tokio::test]
async fn with_a_secret_tls_takes_any_certificate_but_both_ends_must_have_it() {
    let files = Files::new();
    let [one, other] =
        ["a", "b"].map(|name| store(&files, "keystore", name, Authority::new().keystore(name)));
    assert_linked(&node(1, &[SECRET, &one]), &node(2, &[SECRET, &other])).await;
    assert_refused(&node(1, &[SECRET, &one]), &node(2, &[OTHER_SECRET, &other]), "cluster.secret").await;
    let [_, accepted] = meet(&node(1, &[SECRET, &one]), &node(2, &[SECRET])).await;
    assert!(accepted.err().unwrap().to_string().contains("it uses TLS, and this node does not"));
    for end in meet(&node(2, &[SECRET]), &node(1, &[SECRET, &one])).await {
        assert!(end.err().unwrap().to_string().contains("see cluster.security.protocol"));
    }
}

#[tokio::test]
async fn with_an_authority_both_ends_need_its_certificate_and_a_new_one_needs_no_restart() {
    let (files, authority) = (Files::new(), Authority::new());
    let trust = store(&files, "truststore", "trust", authority.truststore());
    let with = |id, name, keys| node(id, &[&trust, &store(&files, "keystore", name, keys)]);
    let first = with(1, "first", authority.keystore("first"));
    assert_linked(&first, &with(2, "second", authority.keystore("second"))).await;
    assert_refused(&first, &with(2, "expired", authority.expired_keystore("second")), "TLS failed").await;
    let foreign = with(2, "foreign", Authority::new().keystore("second"));
    assert_refused(&first, &foreign, "TLS failed").await;
    let showing_none = node(2, &[&store(&files, "keystore", "none", authority.keystore("second"))]);
    assert!(meet(&showing_none, &first).await.iter().all(Result::is_err));

    files.put("foreign", authority.keystore("second"));
    let renewal = async { while meet(&first, &foreign).await[0].is_err() {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), renewal).await.unwrap();
    assert_linked(&first, &foreign).await;
}

#[tokio::test]
async fn a_caller_keeps_its_link_until_the_other_end_closes_it() {
    let ((listener, address), far) = (listen().await, node(2, &[]));
    let caller = Caller::new(Arc::new(node(1, &[])));
    for life in 0..3_u8 {
        let serve = async {
            accept(&far, &listener)
                .await
                .unwrap()
                .answer(|it: u8, _| async move { (it + life, Bytes::new()) })
                .await;
        };
        let ask = async {
            for question in 0..3_u8 {
                let (answer, _): (u8, _) =
                    caller.call((&address, Channel::Sets), &question, &[]).await.unwrap();
                assert_eq!(answer, question + life);
            }
        };
        tokio::select! {
            () = serve => panic!("the caller hung up"),
            () = ask => {}
        }
        // By the end of another exchange, the news of the close has come.
        assert!(meet(&far, &far).await[0].is_ok());
    }
}
