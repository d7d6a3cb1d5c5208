//! The consumer protocol where time, restarts and settings matter. A member's epoch is its client's generation.

use super::*;
use crate::groups::record::fixed::{put_count, put_string};

pub const SILENCE_MS: i64 = 45_000;

pub fn consumer_settings() -> GroupSettings {
    let mut settings = GroupSettings { initial_rebalance_delay_ms: 0, ..settings() };
    settings.consumer.assignment_interval_ms = 0;
    settings
}

/// What a classic consumer puts into its join.
pub fn subscription(topics: &[&str]) -> Vec<Protocol> {
    let mut bytes = vec![0, 0];
    put_count(&mut bytes, topics.len());
    topics.iter().for_each(|topic| put_string(&mut bytes, topic));
    bytes.extend([0xff; 4]);
    vec![Protocol { name: "range".into(), metadata: bytes.into() }]
}

impl Bench {
    pub fn with_topic(settings: GroupSettings, partitions: i32) -> Bench {
        let mut bench = Bench::with(settings);
        bench.add_partitions("t", partitions);
        bench
    }

    pub fn enter(&mut self, name: &str, topics: &[&str]) -> String {
        self.enter_with(name, |request| request.topics = Some(topics.iter().map(|&t| t.into()).collect()))
    }

    pub fn enter_with(&mut self, name: &str, adjust: impl FnOnce(&mut Heartbeat)) -> String {
        self.beat_with(name, |request| {
            request.epoch = 0;
            request.rebalance_timeout_ms = Some(REBALANCE_MS as i32);
            request.owned = Some(Partitions::default());
            adjust(request);
        })
    }

    pub fn beat(&mut self, name: &str) -> String {
        self.beat_with(name, |_| {})
    }

    /// Says that the member has given up everything.
    pub fn release(&mut self, name: &str) -> String {
        self.beat_with(name, |request| request.owned = Some(Partitions::default()))
    }

    pub fn beat_with(&mut self, name: &str, adjust: impl FnOnce(&mut Heartbeat)) -> String {
        let Client { instance_id, generation: epoch, .. } = self.client(name).clone();
        let mut request = Heartbeat { member_id: name.into(), epoch, instance_id, ..Heartbeat::default() };
        adjust(&mut request);
        match self.visit(|visit| visit.consumer_heartbeat(&request)) {
            Err(refusal) => format!("{:?}", refusal.error),
            Ok(Beat { epoch, assignment, .. }) => {
                let client = self.client(name);
                (client.member_id, client.generation) = (request.member_id, epoch);
                assignment.map_or("nothing new".into(), |assigned| self.tell(&assigned))
            }
        }
    }

    /// As in "t0 t1 u0".
    pub fn tell(&self, partitions: &Partitions) -> String {
        let topics = partitions.topics().map(|(id, numbers)| (self.catalog.former_name(id), numbers));
        Vec::from_iter(topics.flat_map(|(name, numbers)| numbers.map(move |n| format!("{name}{n}"))))
            .join(" ")
    }

    pub fn consumers(&self) -> Vec<String> {
        let members = self.groups.describe_consumers(GROUP).into_iter().flat_map(|group| group.members);
        members.map(|member| member.id.to_string()).collect()
    }

    /// Lets time pass while these members heartbeat every second.
    fn wait_in_touch(&mut self, duration_ms: i64, names: &[&str]) {
        for _ in 0..duration_ms / 1000 {
            names.iter().for_each(|name| drop(self.beat(name)));
            self.wait(1000);
        }
    }
}

/// `a` has been told to give up t1, which `b` waits for.
fn revoking() -> Bench {
    let mut bench = Bench::with_topic(consumer_settings(), 2);
    assert_eq!([bench.enter("a", &["t"]), bench.enter("b", &["t"]), bench.beat("a")], ["t0 t1", "", "t0"]);
    bench
}

#[test]
fn a_silent_members_partitions_move_when_its_session_ends() {
    let mut bench = revoking();
    bench.wait(SILENCE_MS - 1);
    assert_eq!(bench.beat("b"), "nothing new");
    bench.wait(1);
    assert_eq!([bench.beat("b"), bench.beat("a")], ["t0 t1", "UnknownMemberId"]);
}

#[test]
fn a_member_that_keeps_a_partition_is_removed_at_its_rebalance_timeout_also_after_a_restart() {
    let mut bench = revoking();
    bench.wait_in_touch(REBALANCE_MS - 1000, &["a", "b"]);
    bench.restart();
    bench.wait_in_touch(REBALANCE_MS - 1000, &["a", "b"]);
    assert_eq!(bench.consumers(), ["a", "b"]);
    bench.wait(1000);
    assert_eq!(bench.beat("b"), "t0 t1");
}

#[test]
fn a_member_that_gives_a_partition_up_in_time_stays() {
    let mut bench = revoking();
    bench.release("a");
    assert_eq!(bench.beat("b"), "t1");
    bench.wait_in_touch(2 * REBALANCE_MS, &["a", "b"]);
    assert_eq!(bench.consumers(), ["a", "b"]);
}

#[test]
fn a_settled_group_writes_nothing_and_a_restart_does_not_disturb_it() {
    let mut bench = revoking();
    bench.release("a");
    bench.beat("b");
    let records = bench.log.len();
    bench.now_ms += 100 * SILENCE_MS;
    bench.restart();
    bench.wait_in_touch(2 * SILENCE_MS, &["a", "b"]);
    assert_eq!((bench.log.len(), bench.consumers().len()), (records, 2));
}

#[test]
fn a_change_of_topics_that_a_restart_hid_is_noticed() {
    let mut bench = Bench::with_topic(consumer_settings(), 1);
    bench.enter("a", &["t"]);
    bench.add_partitions("t", 1);
    bench.restart();
    assert_eq!(bench.beat("a"), "t0 t1");
}

#[test]
fn a_groups_configs_override_the_session_and_the_interval() {
    let mut bench = Bench::with_topic(consumer_settings(), 1);
    bench.catalog.config.consumer_session_timeout_ms = Some(50_000);
    bench.catalog.config.consumer_heartbeat_interval_ms = Some(7_000);
    bench.enter("a", &["t"]);
    let epoch = bench.client("a").generation;
    let request = Heartbeat { member_id: "a".into(), epoch, ..Heartbeat::default() };
    assert_eq!(bench.visit(|visit| visit.consumer_heartbeat(&request)).unwrap().interval_ms, 7_000);
    bench.wait(49_999);
    assert_eq!(bench.consumers(), ["a"]);
    bench.wait(1);
    assert_eq!(bench.consumers(), NOTHING);
}

#[test]
fn a_burst_of_joins_shares_one_assignment() {
    let mut bench = Bench::with_topic(settings(), 3);
    assert_eq!(["a", "b", "c"].map(|name| bench.enter(name, &["t"])), ["t0 t1 t2", "", ""]);
    bench.wait(999);
    assert_eq!(bench.beat("a"), "nothing new");
    bench.wait(1);
    assert_eq!(bench.beat("a"), "t0");
}

#[test]
fn a_static_members_partitions_wait_for_one_session() {
    for (away_ms, expected) in [(SILENCE_MS - 1000, "nothing new"), (SILENCE_MS, "t0 t1")] {
        let mut bench = Bench::with_topic(consumer_settings(), 2);
        bench.enter("A", &["t"]);
        bench.enter("b", &["t"]);
        bench.release("A");
        assert_eq!(bench.beat("b"), "t1");
        bench.beat_with("A", |request| request.epoch = -2);
        bench.wait_in_touch(away_ms, &["b"]);
        assert_eq!(bench.beat("b"), expected);
    }
}

#[test]
fn a_policy_can_forbid_an_upgrade() {
    let mut settings = consumer_settings();
    settings.consumer.can_upgrade = false;
    let mut bench = Bench::with_topic(settings, 1);
    bench.join_with("old", |join| join.protocols = subscription(&["t"]));
    assert_eq!(bench.enter("new", &["t"]), "GroupIdNotFound");
    bench.leave("old");
    assert_eq!(bench.enter("new", &["t"]), "t0");
}

#[test]
fn classic_members_that_may_not_be_downgraded_still_get_what_others_leave() {
    let mut settings = consumer_settings();
    settings.consumer.can_downgrade = false;
    let mut bench = Bench::with_topic(settings, 2);
    let rejoin = |bench: &mut Bench| {
        bench.join_with("old", |join| join.protocols = subscription(&["t"]));
        bench.sync("old");
        let bytes = bench.client("old").assignment.clone().unwrap();
        bench.tell(&embedded::assignment(&bytes, &bench.catalog).unwrap().0)
    };
    bench.enter("new", &["t"]);
    assert_eq!(rejoin(&mut bench), "");
    bench.beat_with("new", |request| request.epoch = -1);
    assert_eq!(bench.heartbeat("old"), Err(ResponseError::RebalanceInProgress));
    assert_eq!(rejoin(&mut bench), "t0 t1");
    bench.add_partitions("t", 1);
    assert_eq!(bench.heartbeat("old"), Err(ResponseError::RebalanceInProgress));
    assert_eq!(rejoin(&mut bench), "t0 t1 t2");
    assert_eq!(bench.heartbeat("old"), Ok(()));
}
