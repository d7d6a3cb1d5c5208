//! Managing SCRAM users.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest, FetchRequest,
};

use super::*;
use crate::harness::{Scram, Topic, error, text};

fn upsertion(user: &str, mechanism: i8, password: &str) -> ScramCredentialUpsertion {
    let salted = Scram::new(PASSWORDS[mechanism as usize], user, password).salted_password(b"\xffsalt", 5000);
    let upsertion = ScramCredentialUpsertion::default().with_name(text(user)).with_mechanism(mechanism);
    upsertion.with_iterations(5000).with_salt(b"\xffsalt"[..].into()).with_salted_password(salted.into())
}

fn change(
    client: &mut Client,
    set: &[ScramCredentialUpsertion],
    deleted: &[(&str, i8)],
) -> Vec<Option<ResponseError>> {
    let deletion =
        |&(user, code)| ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(code);
    let request = AlterUserScramCredentialsRequest::default()
        .with_upsertions(set.into())
        .with_deletions(deleted.iter().map(deletion).collect());
    client.call(0, &request).results.iter().map(|result| error(result.error_code)).collect()
}

/// Each credential as `user/mechanism/iterations`.
fn listed(client: &mut Client) -> Vec<String> {
    let results = client.call(0, &DescribeUserScramCredentialsRequest::default()).results;
    let lines = results.iter().flat_map(|result| {
        result.credential_infos.iter().map(|it| format!("{}/{}/{}", result.user, it.mechanism, it.iterations))
    });
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

fn gets_in(broker: &Broker, mechanism: usize, user: &str, password: &str) -> bool {
    broker.connect().try_log_in(PASSWORDS[mechanism], user, password).error_code == 0
}

#[test]
fn changes_to_users_count_at_once_and_outlast_a_kill_and_the_first_users() {
    let mut broker = secured("SASL_PLAINTEXT").start();
    let (client, odd) = (&mut admin(&broker), "a=b,ö");
    assert_eq!(
        change(client, &[upsertion(odd, 1, "pässword"), upsertion("admin", 2, "changed")], &[]),
        [None, None]
    );
    assert_eq!(change(client, &[], &[("admin", 1)]), [None]);
    for _ in 0..2 {
        assert_eq!(listed(&mut admin(&broker)), ["a=b,ö/1/5000", "admin/2/5000"]);
        assert_user(&mut broker.connect().log_in(PASSWORDS[1], odd, "pässword"), odd);
        assert!(gets_in(&broker, 2, "admin", "changed") && !gets_in(&broker, 2, odd, "pässword"));
        assert!(
            !gets_in(&broker, 1, "admin", "admin-secret") && !gets_in(&broker, 2, "admin", "admin-secret")
        );
        broker.kill();
        broker.restart();
    }
}

#[test]
fn a_first_user_of_the_wrong_mechanism_locks_nobody_out() {
    let launch = secured("SASL_PLAINTEXT").set("sasl.enabled.mechanisms=SCRAM-SHA-512");
    let with = |user: &str| launch.clone().set(&format!("sasl.scram.initial.users={user}"));
    let warning = "nobody can log in by SCRAM";
    assert!(with("").start().log().contains(warning));
    let mut broker = with("SCRAM-SHA-256=[name=admin,password=one]").start();
    assert!(broker.log().contains(warning));
    broker.stop();
    broker.launch = with("SCRAM-SHA-512=[name=admin,password=two]");
    broker.restart();
    assert!(gets_in(&broker, 2, "admin", "two") && !broker.log().contains(warning));
}

#[test]
fn a_user_who_is_deleted_in_the_middle_of_a_login_does_not_get_in() {
    let broker = secured("SASL_PLAINTEXT").start();
    let (client, scram) = (&mut broker.connect(), Scram::new(PASSWORDS[1], "admin", "admin-secret"));
    client.choose(1, PASSWORDS[1]);
    let (last, _) = scram.last(&client.authenticate(&scram.first()).auth_bytes, str::to_owned);
    assert_eq!(change(&mut admin(&broker), &[], &[("admin", 1)]), [None]);
    assert_eq!(error(client.authenticate(&last).error_code), Some(SaslAuthenticationFailed));
}

#[test]
fn a_bad_change_is_refused_alone() {
    let broker = secured("SASL_PLAINTEXT").start();
    let (client, good) = (&mut admin(&broker), |user: &str| upsertion(user, 1, "secret"));
    let cases = [
        (good("fine"), None),
        (good(""), Some(UnacceptableCredential)),
        (good(&"x".repeat(1025)), Some(UnacceptableCredential)),
        (good("few").with_iterations(4095), Some(UnacceptableCredential)),
        (good("many").with_iterations(16385), Some(UnacceptableCredential)),
        (good("salty").with_salt(vec![0; 257].into()), Some(UnacceptableCredential)),
        (good("short").with_mechanism(2), Some(UnacceptableCredential)),
        (good("odd").with_mechanism(3), Some(UnsupportedSaslMechanism)),
    ];
    let (set, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(change(client, &set, &[]), expected);
    let outcome = change(client, &[good("admin")], &[("admin", 2), ("nobody", 1)]);
    assert_eq!(outcome, [Some(DuplicateResource), Some(ResourceNotFound)]);

    let alice = &mut broker.connect().log_in("PLAIN", "alice", "alice-secret");
    assert_eq!(change(alice, &[good("admin")], &[]), [Some(ClusterAuthorizationFailed)]);
    let reply = alice.call(0, &DescribeUserScramCredentialsRequest::default());
    assert_eq!((error(reply.error_code), reply.results.len()), (Some(ClusterAuthorizationFailed), 0));
    assert_eq!(listed(client), ["admin/1/4096", "admin/2/4096", "fine/1/5000"]);
}

#[test]
fn another_user_can_neither_see_nor_end_a_fetch_session() {
    let broker = secured("SASL_PLAINTEXT").start();
    let (owner, alice) =
        (&mut admin(&broker), &mut broker.connect().log_in("PLAIN", "alice", "alice-secret"));
    let topic = Topic::create(owner, 1, &[]);
    let id = owner.call(12, &topic.fetch(&[(0, 0)]).with_session_epoch(0)).session_id;
    let next = |epoch| FetchRequest::default().with_session_id(id).with_session_epoch(epoch);
    for epoch in [1, 2] {
        let reply = alice.call(12, &next(epoch));
        assert_eq!((error(reply.error_code), reply.responses.len()), (Some(FetchSessionIdNotFound), 0));
    }
    alice.call(12, &next(-1));
    let reply = admin(&broker).call(12, &next(1));
    assert_eq!((reply.error_code, reply.session_id), (0, id));
}
