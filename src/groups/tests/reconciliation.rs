//! Seeded histories of one group, in which members come, go, resubscribe and lose replies, topics change, and the
//! coordinator crashes between any two units and comes back from a compacted log.

use std::sync::LazyLock;

use fastrand::Rng;

use super::consumer::{consumer_settings, subscription};
use super::*;

const NAMES: [&str; 5] = ["a", "b", "c", "D", "E"];
const TOPICS: [&str; 3] = ["t", "u", "v"];

/// Each with the topics that it matches.
static PATTERNS: LazyLock<[(Pattern, &[&str]); 3]> = LazyLock::new(|| {
    [("", &[][..]), ("t|u", &["t", "u"]), ("[u-z]", &["u", "v"])]
        .map(|(text, topics)| (Pattern::compile(text), topics))
});

/// A running consumer. A classic one is eager, and the bench keeps its id and generation.
#[derive(Default)]
struct Process {
    is_classic: bool,
    topics: Vec<&'static str>,
    pattern: usize,
    assignor: Option<&'static str>,
    id: Arc<str>,
    epoch: i32,
    assigned: Partitions,
    /// It takes partitions at once, and gives them up when it gets round to it.
    working: Partitions,
    has_news: bool,
    lost_replies: u32,
}

impl Process {
    fn wants(&self, topic: &str) -> bool {
        self.topics.contains(&topic) || !self.is_classic && PATTERNS[self.pattern].1.contains(&topic)
    }

    fn request(&self, name: &str) -> Heartbeat {
        let is_full = self.epoch == 0 || self.lost_replies > 0 || self.has_news;
        Heartbeat {
            member_id: self.id.clone(),
            epoch: self.epoch,
            instance_id: name.starts_with(char::is_uppercase).then(|| name.into()),
            rebalance_timeout_ms: is_full.then_some(20_000),
            topics: is_full.then(|| self.topics.iter().map(|&topic| topic.into()).collect()),
            pattern: is_full.then(|| PATTERNS[self.pattern].0.clone()),
            assignor: self.assignor.map(Arc::from),
            owned: is_full.then(|| self.working.clone()),
            ..Heartbeat::default()
        }
    }

    fn revoke(&mut self) {
        self.has_news |= self.working != self.assigned;
        self.working = self.assigned.clone();
    }
}

struct World {
    bench: Bench,
    random: Rng,
    has_classic_members: bool,
    processes: BTreeMap<&'static str, Process>,
    seen: BTreeSet<String>,
}

impl World {
    fn act(&mut self) {
        let (name, topic) = (self.random.choice(NAMES).unwrap(), self.random.choice(TOPICS).unwrap());
        let Some(process) = self.processes.get_mut(name) else { return self.launch(name) };
        match self.random.u8(..50) {
            0..22 => self.poll(name),
            22..30 => process.revoke(),
            30..34 if !process.is_classic => self.lose_reply(name),
            30..36 => self.resubscribe(name),
            36..39 => self.stop(name),
            39 => drop(self.processes.remove(name)),
            40..43 => self.bench.add_partitions(topic, self.random.i32(1..4)),
            43 => self.bench.delete_topic(topic),
            44..49 => drop(self.bench.wait(self.random.i64(0..6_000))),
            _ => self.restart(),
        }
    }

    fn launch(&mut self, name: &'static str) {
        // The reply to a parked request would be taken for one to the new process.
        if self.bench.parked.values().any(|parked| parked == name) {
            return;
        }
        self.bench.clients.remove(name);
        let process = Process {
            is_classic: self.has_classic_members && self.random.bool(),
            id: format!("{name}-{}", self.random.u32(..)).into(),
            assignor: self.random.choice([None, None, Some("range"), Some("uniform")]).unwrap(),
            ..Process::default()
        };
        self.processes.insert(name, process);
        self.resubscribe(name);
    }

    fn resubscribe(&mut self, name: &str) {
        let process = self.processes.get_mut(name).unwrap();
        process.topics = TOPICS.into_iter().filter(|_| self.random.bool()).collect();
        (process.pattern, process.has_news) = (self.random.choice([0, 0, 1, 2]).unwrap(), true);
    }

    fn stop(&mut self, name: &str) {
        let process = self.processes.remove(name).unwrap();
        let mut request = process.request(name);
        if process.is_classic {
            let client = self.bench.client(name).clone();
            _ = self.bench.remove(client.caller().identity);
        } else {
            request.epoch = if request.instance_id.is_some() && self.random.bool() { -2 } else { -1 };
            _ = self.bench.visit(|visit| visit.consumer_heartbeat(&request));
        }
    }

    fn poll(&mut self, name: &str) {
        let process = self.processes.get_mut(name).unwrap();
        if process.is_classic {
            return self.poll_classic(name);
        }
        let request = process.request(name);
        match self.bench.visit(|visit| visit.consumer_heartbeat(&request)) {
            Ok(beat) => {
                process.assigned = beat.assignment.unwrap_or(process.assigned.clone()).with_epoch(0);
                process.working = process.working.union(&process.assigned);
                (process.epoch, process.has_news) = (beat.epoch, false);
            }
            Err(Refusal { error, .. }) => {
                assert!(error != ResponseError::FencedMemberEpoch || process.lost_replies > 1);
                self.seen.insert(format!("{error:?}"));
                (process.epoch, process.assigned, process.working) = Default::default();
            }
        }
        process.lost_replies = 0;
    }

    fn poll_classic(&mut self, name: &str) {
        let (bench, process) = (&mut self.bench, self.processes.get_mut(name).unwrap());
        if bench.parked.values().any(|parked| parked == name) {
            return;
        }
        if let Some(members) = bench.client(name).followers.take() {
            let shares = lead(&members, &bench.catalog);
            let assignments = members.iter().zip(&shares).map(|(to, share)| (&*to.member_id, &share[..]));
            bench.sync_with(name, &Sync { assignments: assignments.collect(), ..Sync::default() });
        } else if bench.client(name).assignment.is_none()
            || process.has_news
            || bench.heartbeat(name).is_err()
        {
            (bench.client(name).assignment, process.has_news) = (None, false);
            bench.join_with(name, |join| join.protocols = subscription(&process.topics));
        }
    }

    /// The connection breaks, or the coordinator crashes with any number of the request's units written.
    fn lose_reply(&mut self, name: &str) {
        let process = self.processes.get_mut(name).unwrap();
        let (request, units) = (process.request(name), self.bench.unit_ends.len());
        process.lost_replies += 1;
        _ = self.bench.visit(|visit| visit.consumer_heartbeat(&request));
        if self.random.bool() {
            let Bench { log, unit_ends, .. } = &mut self.bench;
            unit_ends.truncate(self.random.usize(units..=unit_ends.len()));
            log.truncate(unit_ends.last().copied().unwrap_or(0));
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.bench.groups = self.recover();
        self.bench.groups.resume(self.bench.now_ms);
        self.bench.parked.clear();
    }

    /// From a checkpoint, then whole records, then a stretch of which only the latest of each key are left.
    fn recover(&mut self) -> Groups {
        let (rest, cleaned) = self.bench.log.split_at(self.random.usize(..=self.bench.log.len()));
        let (checkpointed, whole) = rest.split_at(self.random.usize(..=rest.len()));
        let mut keys = BTreeSet::new();
        let latest: Vec<_> = cleaned.iter().rev().filter(|record| keys.insert(&record.key)).collect();
        let records = compact(checkpointed).into_iter().chain(whole).chain(latest.into_iter().rev());
        replay(&self.bench.groups.settings, records)
    }

    fn check(&mut self) {
        let described = self.bench.groups.describe_consumers(GROUP);
        if self.random.u8(..10) == 0 {
            assert_eq!(self.recover().describe_consumers(GROUP), described);
        }
        let Some(group) = described else { return };
        self.seen.insert(group.state.into());
        let mut held = Partitions::default();
        for member in &group.members {
            assert!(!held.overlaps(&member.held), "a partition is held twice: {group:?}");
            held = held.union(&member.held);
            let process = self.processes.values().find(|process| process.id == member.id);
            assert!(
                process.is_none_or(|process| process.working.without(&member.held).is_empty()),
                "{group:?}"
            );
        }
    }

    /// Everybody behaves, for longer than any timeout.
    fn calm_down(&mut self) {
        for _ in 0..25 {
            for name in Vec::from_iter(self.processes.keys().copied()) {
                self.processes.get_mut(name).unwrap().revoke();
                self.poll(name);
                self.check();
            }
            self.bench.wait(3_000);
        }
    }

    fn check_that_every_wanted_partition_is_read_once(&mut self) {
        let mut read = Partitions::default();
        for (name, process) in &self.processes {
            let working = if process.is_classic {
                let bytes = self.bench.client(name).assignment.clone().expect("it has synced");
                embedded::assignment(&bytes, &self.bench.catalog).unwrap().0
            } else {
                process.working.clone()
            };
            assert!(!read.overlaps(&working), "{name} shares a partition");
            assert!(working.topics().all(|(id, _)| process.wants(self.bench.catalog.former_name(id))));
            read = read.union(&working);
        }
        let wanted = TOPICS.into_iter().filter(|topic| self.processes.values().any(|it| it.wants(topic)));
        let shapes = wanted.filter_map(|topic| self.bench.catalog.shape(topic));
        assert_eq!(read, Partitions::of(shapes.flat_map(|t| (0..t.partitions).map(move |n| (t.id, n)))));
    }

    fn live(&mut self) {
        for _ in 0..250 {
            let was_classic = self.bench.state().contains(" [") && !self.bench.state().starts_with("Empty");
            let had_consumers = !self.bench.consumers().is_empty();
            self.act();
            self.check();
            if was_classic && !self.bench.consumers().is_empty() {
                self.seen.insert("upgrade".into());
            } else if had_consumers && self.bench.groups.describe(GROUP).is_some() {
                self.seen.insert("downgrade".into());
            }
        }
        self.calm_down();
        if self.bench.groups.describe(GROUP).is_some() {
            // In a classic group it is the leader who notices topics, and then joins again.
            self.processes.values_mut().for_each(|process| process.has_news = true);
        }
        self.calm_down();
        self.check_that_every_wanted_partition_is_read_once();
        let state = self.bench.groups.list().next().map_or("Empty", |listing| listing.state);
        assert_eq!(state, if self.processes.is_empty() { "Empty" } else { "Stable" });

        self.bench.wait(3_600_000);
        assert_eq!((self.bench.groups.next_deadline_ms(), self.bench.parked.len()), (None, 0));
        assert_eq!(self.bench.visit(|visit| visit.delete_group()), Ok(true));
        assert_eq!(compact(&self.bench.log), [] as [&GroupRecord; 0]);
    }
}

/// A classic leader's assignment, which deals each topic out to its subscribers.
fn lead(members: &[MemberDescription], catalog: &Catalog) -> Vec<Vec<u8>> {
    let mut shares = vec![Vec::new(); members.len()];
    for (name, topic) in TOPICS.into_iter().filter_map(|name| Some((name, catalog.shape(name)?))) {
        let wants =
            |&place: &usize| embedded::subscribed_topics(&members[place].metadata).unwrap().contains(&name);
        let subscribers: Vec<_> = (0..members.len()).filter(wants).collect();
        for (number, &place) in (0..topic.partitions).zip(subscribers.iter().cycle()) {
            shares[place].push((topic.id, number));
        }
    }
    shares
        .into_iter()
        .map(|share| embedded::encode_assignment(&Partitions::of(share), &[], catalog))
        .collect()
}

fn live_many_lives(has_classic_members: bool, expected: &[&str]) {
    let mut seen = BTreeSet::new();
    for seed in 0..std::env::var("SEEDS").map_or(100, |n| n.parse().unwrap()) {
        // Shown if the test fails.
        println!("seed {seed}");
        let (mut settings, mut random) = (consumer_settings(), Rng::with_seed(seed));
        settings.consumer.assignment_interval_ms = random.choice([0, 1_000]).unwrap();
        settings.consumer.session_timeout_ms = 15_000;
        settings.consumer.can_downgrade = random.u8(..4) > 0;
        let bench = Bench::with_topic(settings, 4);
        let mut world = World { bench, random, has_classic_members, processes: BTreeMap::new(), seen };
        world.live();
        seen = world.seen;
    }
    assert!(expected.iter().all(|&event| seen.contains(event)), "only {seen:?}");
}

#[test]
fn no_partition_ever_has_two_owners_and_in_the_end_each_has_one() {
    let states = ["Assigning", "Reconciling", "Stable"];
    live_many_lives(
        false,
        &[states, ["FencedMemberEpoch", "UnknownMemberId", "UnreleasedInstanceId"]].concat(),
    );
}

#[test]
fn the_same_holds_while_members_change_protocol() {
    live_many_lives(true, &["upgrade", "downgrade"]);
}
