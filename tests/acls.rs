//! ACLs on the real binary: what Kafka has no counterpart for, and what outlasts a restart. The differential suite
//! compares every request's denials with Kafka's.

use std::fs;

use kafka_protocol::ResponseError::{self, PolicyViolation, TopicAuthorizationFailed};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::share_fetch_request::FetchTopic;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, CreateAclsRequest, CreateTopicsRequest, DeleteAclsRequest,
    DescribeAclsRequest, DescribeTopicPartitionsRequest, GroupId, ShareFetchRequest,
};
use trunkline::unstable::acl::{Kind, Operation, PatternType, Permission};

use crate::features::{assert_refused, configure, create};
use crate::harness::{
    Broker, Client, FOR_EVER_MS, Launch, Topic, batch_of, error, fetched, new_topic, text, wait_until,
};

const ANY: i8 = 1;

/// Its clients are anonymous, and may do whatever no ACL speaks of.
pub fn start_with(settings: &[&str]) -> Broker {
    let acls = ["authorizer.class.name=StandardAuthorizer", "allow.everyone.if.no.acl.found=true"];
    Broker::start_with(&[&acls, settings].concat())
}

fn start() -> Broker {
    start_with(&[])
}

fn acl(permission: Permission, operation: Operation, prefix: &str) -> AclCreation {
    AclCreation::default()
        .with_resource_type(Kind::Topic as i8)
        .with_resource_name(text(prefix))
        .with_resource_pattern_type(PatternType::Prefixed as i8)
        .with_principal(text("User:ANONYMOUS"))
        .with_host(text("*"))
        .with_operation(operation as i8)
        .with_permission_type(permission as i8)
}

fn add(client: &mut Client, acls: Vec<AclCreation>) -> Vec<Option<ResponseError>> {
    let results = client.call(3, &CreateAclsRequest::default().with_creations(acls)).results;
    results.iter().map(|result| error(result.error_code)).collect()
}

/// Leaves the client every right to these topics but one.
pub fn deny(client: &mut Client, operation: Operation, prefix: &str) {
    let acls = vec![acl(Permission::Allow, Operation::All, prefix), acl(Permission::Deny, operation, prefix)];
    assert_eq!(add(client, acls), [None, None]);
}

fn lift(client: &mut Client, prefix: &str) {
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(Some(text(prefix)))
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let results = client.call(3, &DeleteAclsRequest::default().with_filters(vec![filter])).filter_results;
    assert!(!results[0].matching_acls.is_empty());
}

fn guarded_names(client: &mut Client) -> Vec<String> {
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    client.call(3, &request).resources.iter().map(|it| it.resource_name.to_string()).collect()
}

#[test]
fn acls_outlast_a_kill_a_stop_and_a_rebuild() {
    let mut broker = start();
    let mut client = broker.connect();
    let (closed, reopened) = (Topic::create(&mut client, 1, &[]), Topic::create(&mut client, 1, &[]));
    deny(&mut client, Operation::Write, &closed.name);
    deny(&mut client, Operation::Write, &reopened.name);
    lift(&mut client, &reopened.name);
    let ends: [fn(&mut Broker); 3] = [Broker::kill, Broker::stop, |broker| {
        broker.stop();
        fs::remove_file(broker.data_dir().join("checkpoint")).unwrap();
    }];
    for end in ends {
        end(&mut broker);
        broker.restart();
        let mut client = broker.connect();
        let errors = [&closed, &reopened].map(|it| error(it.offer(&mut client, batch_of(&["a"])).error_code));
        assert_eq!(errors, [Some(TopicAuthorizationFailed), None]);
        assert_eq!(guarded_names(&mut client), [&*closed.name]);
    }
}

#[test]
fn a_view_needs_read_on_its_source_whenever_it_could_show_more() {
    let broker = start();
    let client = &mut broker.connect();
    client.create_topic("source", 1);
    client.create_topic("unused", 1);
    create(client, "view", &[("view.source", "source"), ("view.filter", "a")]).unwrap();
    deny(client, Operation::Read, "source");

    for source in ["source", " source ", "source-that-is-missing"] {
        assert_refused(create(client, "other", &[("view.source", source)]), TopicAuthorizationFailed, "Read");
    }
    assert_refused(
        configure(client, "unused", "view.source", Some("source")),
        TopicAuthorizationFailed,
        "Read",
    );
    for (key, value) in [("view.filter", Some("a || b")), ("view.filter", None), ("view.header", Some("h"))] {
        assert_refused(configure(client, "view", key, value), TopicAuthorizationFailed, "source");
    }
    configure(client, "view", "retention.ms", Some("60000")).unwrap();
    assert_eq!(client.read_texts("view", 0), [""; 0]);
}

#[test]
fn a_delay_topic_needs_write_on_its_target_and_is_no_way_to_read() {
    let broker = start();
    let client = &mut broker.connect();
    ["target", "secret", "mine"].into_iter().for_each(|name| _ = client.create_topic(name, 1));
    deny(client, Operation::Write, "target");
    deny(client, Operation::Read, "secret");

    assert_refused(create(client, "later", &[("delay.target", "target")]), TopicAuthorizationFailed, "Write");
    create(client, "later", &[("delay.target", "mine")]).unwrap();
    assert_refused(
        configure(client, "later", "delay.target", Some("target")),
        TopicAuthorizationFailed,
        "Write",
    );
    assert_refused(
        configure(client, "secret", "delay.target", Some("mine")),
        TopicAuthorizationFailed,
        "Read",
    );
}

#[test]
fn a_parked_fetch_gets_nothing_that_is_written_after_its_right_ends() {
    let broker = start();
    let (mut reader, mut admin) = (broker.connect(), broker.connect());
    let topic = Topic::create(&mut admin, 1, &[]);
    let parked = reader.send(12, &topic.poll(&[(0, 0)]).with_max_wait_ms(FOR_EVER_MS));
    deny(&mut admin, Operation::Read, &topic.name);
    admin.produce(&topic.name, 0, &["secret"]);
    let answer = fetched(reader.receive(parked)).remove(0);
    assert_eq!(error(answer.error_code), Some(TopicAuthorizationFailed));
    assert!(answer.records.unwrap().is_empty());
}

#[test]
fn a_pattern_follows_the_acls_also_after_a_restart() {
    let mut broker = start();
    let mut client = broker.connect();
    let ids = ["sales.a", "sales.b", "sales.c"].map(|name| client.create_topic(name, 1));
    deny(&mut client, Operation::Describe, "sales.b");
    let mut beat = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId(text("group")))
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(FOR_EVER_MS)
        .with_subscribed_topic_regex(Some(text("sales.*")))
        .with_topic_partitions(Some(Vec::new()));
    let mut await_topics = |client: &mut Client, wanted: &[usize]| {
        wait_until("the assignment", || {
            let reply = client.call(1, &beat);
            beat.member_epoch = reply.member_epoch;
            let assigned = reply.assignment.unwrap().topic_partitions;
            assigned.len() == wanted.len()
                && wanted.iter().all(|&it| assigned.iter().any(|t| t.topic_id == ids[it]))
        });
    };
    await_topics(&mut client, &[0, 2]);
    deny(&mut client, Operation::Describe, "sales.c");
    await_topics(&mut client, &[0]);
    broker.kill();
    broker.restart();
    let mut client = broker.connect();
    lift(&mut client, "sales.b");
    await_topics(&mut client, &[0, 1]);
}

#[test]
fn a_page_of_topics_passes_over_any_number_that_are_hidden() {
    let broker = start();
    let client = &mut broker.connect();
    let names = (0..2100).map(|number| new_topic(&format!("hidden-{number}"), 1, &[]));
    client.call(4, &CreateTopicsRequest::default().with_topics(names.collect()));
    ["a", "z"].into_iter().for_each(|name| _ = client.create_topic(name, 1));
    deny(client, Operation::Describe, "hidden-");
    let page = client.call(0, &DescribeTopicPartitionsRequest::default());
    assert_eq!(Vec::from_iter(page.topics.iter().map(|it| it.name.as_ref().unwrap().as_str())), ["a", "z"]);
}

#[test]
fn denials_are_logged_as_text_and_do_not_flood_the_log() {
    let broker = start();
    let client = &mut broker.connect();
    deny(client, Operation::All, "x");
    let name = "x\n\u{1b}[31m";
    let names = (0..1000).map(|number| new_topic(&format!("{name}{number}"), 1, &[]));
    let mut cluster = acl(Permission::Allow, Operation::Alter, "kafka-cluster");
    cluster.resource_type = Kind::Cluster as i8;
    assert_eq!(add(client, vec![cluster]), [None]);
    client.call(4, &CreateTopicsRequest::default().with_topics(names.collect()));
    wait_until("a line about the denial", || {
        broker.log().contains(r#"denied Create on Topic "x\n\u{1b}[31m0""#)
    });
    assert!(broker.log().matches("denied").count() < 500 && !broker.log().contains('\u{1b}'));
}

#[test]
fn the_denial_of_a_share_fetch_is_logged_too() {
    let broker = start();
    let client = &mut broker.connect();
    let topic = Topic::create(client, 1, &[]);
    deny(client, Operation::Read, &topic.name);
    let wanted = FetchTopic::default().with_topic_id(topic.id).with_partitions(vec![Default::default()]);
    let request = ShareFetchRequest::default().with_group_id(Some(GroupId(text("group"))));
    let request = request.with_member_id(Some(text("m"))).with_max_records(1).with_topics(vec![wanted]);
    let reply = client.call(1, &request);
    assert_eq!(error(reply.responses[0].partitions[0].error_code), Some(TopicAuthorizationFailed));
    assert!(broker.log().contains(&format!("denied Read on Topic {:?}", topic.name)));
}

#[test]
fn the_size_of_one_acl_and_of_all_is_bounded() {
    let broker = start();
    let client = &mut broker.connect();
    let long = |number: usize, bytes: usize| {
        let acl = acl(Permission::Allow, Operation::Read, &format!("{number:x<bytes$}"));
        acl.with_principal(text(&format!("User:{}", "u".repeat(4091)))).with_host(text(&"h".repeat(4096)))
    };
    assert_eq!(add(client, vec![long(0, 4097)]), [Some(ResponseError::InvalidRequest)]);
    let outcomes: Vec<_> = (0..11)
        .flat_map(|part| add(client, (0..1000).map(|it| long(part * 1000 + it, 4096)).collect()))
        .collect();
    assert_eq!((outcomes[10_000], outcomes[10_999]), (None, Some(PolicyViolation)));
}

#[test]
fn super_users_that_could_not_be_meant_are_refused() {
    for users in ["admin", "User:a,User:b"] {
        let launch = Launch::new().set("authorizer.class.name=StandardAuthorizer");
        assert!(launch.set(&format!("super.users={users}")).refusal().contains("with semicolons between"));
    }
}

#[test]
fn a_broker_at_which_nobody_could_make_the_first_acl_says_so() {
    let warns = |more: &[&str]| start_with(more).log().contains("name someone in super.users");
    let closed = "allow.everyone.if.no.acl.found=false";
    assert_eq!([&[][..], &[closed], &[closed, "super.users=User:a"]].map(warns), [false, true, false]);
}
