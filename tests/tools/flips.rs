//! A bit flipped anywhere in a small store is repaired from the log or reported, and never served.
//!
//! Each test takes a seeded sample of one byte in a hundred. `FLIPS=20` takes 20, and `FLIPS=all` every byte.
//! `FLIPS_IN` is a pattern that picks the files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use serde_json::json;
use trunkline::unstable::acl::{Acl, Kind, Operation, PatternType, Permission};
use trunkline::unstable::batch::{Offset, Outcome};
use trunkline::unstable::broker::{OffsetCommit, offline};
use trunkline::unstable::groups::{Caller, CommitKind, Committed, Identity};
use trunkline::unstable::settings::GroupSettings;
use trunkline::unstable::store::QueueId;
use trunkline::unstable::store::fs::{Access, Fs, SimulatedFs};
use trunkline::unstable::store::offline::{Severity, Stopped};
use trunkline::unstable::transactions::Protocol;

use super::observe::Answers;
use super::rig::{self, Located, Rig, SETTINGS, START_MS};

/// After every write, and before most delayed records are due.
const NOW_MS: i64 = START_MS + 1000;
/// The least of each file's content, and four times what is taken of its padding.
const SAMPLED_BYTES: usize = 12;

fn write_round(rig: &Rig, round: usize) {
    let (mut older, mut second) =
        (rig.writer("older", Protocol::Older), rig.writer("second", Protocol::Second));
    rig.write("orders", 0, &format!("a=plain{round} tag=paid"));
    rig.write_as(&older, "orders", 0, &format!("b=aborted{round} tag=paid"));
    rig.write_as(&second, "orders", 0, &format!("c=committed{round}"));
    rig.end(&mut older, Outcome::Abort);
    rig.end(&mut second, Outcome::Commit);
    rig.write("orders", 1, &format!("b=other{round}"));
    rig.write("table", 0, &format!("a=row{round}"));
    rig.write("fresh", 0, &format!("a=fresh{round} ttl-ms={}", [500, 900_000][round % 2]));
    rig.write("later", 0, &format!("c=delayed{round} delay-ms={}", 5000 + round));
    let identity = Identity { member_id: "", instance_id: None };
    let committed = Committed::new(round as i64, 0, "note", rig.pass(1), None);
    let record = committed.record(&"billing".into(), "orders", 0, &GroupSettings::default());
    let commits = vec![OffsetCommit { topic: "orders", partition: 0, record }];
    let caller = Caller { group: "billing", generation: -1, identity };
    assert_eq!(rig.broker.commit_offsets(caller, CommitKind::ByGeneration, commits).value, [Ok(())]);
    rig.broker.store.sync().unwrap();
}

/// Leaves a clustered, a sealed and an open segment, and a broker that has yet to take its last checkpoint.
fn fill(disk: &SimulatedFs) -> Rig {
    let rig = Rig::open(disk, START_MS).unwrap();
    rig.create("orders", 2, &[]);
    rig.create("target", 1, &[]);
    rig.create("doomed", 1, &[]);
    rig.create("table", 1, &[("cleanup.policy", "compact")]);
    rig.create("fresh", 1, &[("ttl.enable", "true")]);
    rig.create("later", 1, &[("delay.target", "target")]);
    rig.create("paid", 2, &[("view.source", "orders"), ("view.filter", "paid")]);
    let _ = rig.broker.ensure_offsets_topic();
    let (name, principal, host) = ("orders".into(), "User:ann".into(), "*".into());
    let (kind, pattern_type) = (Kind::Topic, PatternType::Literal);
    let acl = Acl {
        name,
        kind,
        pattern_type,
        principal,
        host,
        operation: Operation::Read,
        permission: Permission::Deny,
    };
    let _ = rig.broker.plan_catalog(false, |_, plan| plan.create_acl(acl).unwrap());
    rig.write("doomed", 0, &format!("a={}", "dead".repeat(1000)));
    rig.write("table", 0, "a=superseded");
    write_round(&rig, 0);
    rig.delete("doomed");
    rig.roll();
    rig.clean();
    rig.close();

    let (last, size) = rig::files_under(disk, Path::new("/data/commitlog")).pop().unwrap();
    disk.open(&last, Access::Write).unwrap().write_at(b"a torn write", size).unwrap();
    let rig = Rig::open(disk, START_MS + 30).unwrap();
    write_round(&rig, 1);
    rig.broker.restart_shares("workers", &[("orders", vec![(0, Offset(1))])]).value.unwrap();
    let trimmed = rig.queue("orders", 1);
    rig.broker.store.lock().trim([(trimmed, Offset(1))], START_MS);
    rig.write("later", 0, "c=prompt delay-ms=0");
    rig.broker.store.sync().unwrap();
    rig.pass(10);
    rig.index();
    rig.broker.deliver_due().unwrap();
    rig.roll();
    write_round(&rig, 2);
    rig.write_as(&rig.writer("open", Protocol::Second), "orders", 0, "a=undecided");
    rig.broker.store.sync().unwrap();
    rig.broker.store.upkeep().unwrap();
    rig.index();
    rig
}

struct Image {
    disk: SimulatedFs,
    entries: Vec<Located>,
    answers: Answers,
    deliveries: Vec<String>,
}

impl Image {
    fn of(disk: SimulatedFs) -> Image {
        let rig = Rig::open(&disk.fork(), NOW_MS).unwrap();
        let (answers, deliveries) = (rig.observe(), deliveries(&rig));
        assert!(answers.values().all(Result::is_ok), "{answers:#?}");
        let committed = r#"["plain0", "committed0", "plain1", "committed1", "plain2", "committed2"]"#;
        assert_eq!(answers["orders/0: committed records"].as_deref(), Ok(committed));
        assert_eq!(deliveries, ["prompt", "delayed0", "delayed1", "delayed2"]);
        Image { entries: rig::entries(&disk), disk, answers, deliveries }
    }
}

static STOPPED: LazyLock<Image> = LazyLock::new(|| {
    let disk = SimulatedFs::new(0);
    fill(&disk).close();
    rig::assert_healthy(&disk);
    Image::of(disk.fork())
});

static KILLED: LazyLock<Image> = LazyLock::new(|| {
    let disk = SimulatedFs::new(0);
    drop(fill(&disk));
    rig::assert_healthy(&disk);
    Image::of(disk.fork())
});

fn deliveries(rig: &Rig) -> Vec<String> {
    assert_eq!(rig.deliver_all(), 0);
    let (queue, store) = (rig.queue("target", 0), &rig.broker.store);
    // The first was delivered before the flip, which may lie in it.
    store.lock().trim([(queue, Offset(1))], rig.pass(0));
    store.sync().unwrap();
    [vec!["prompt".to_owned()], rig.committed(queue).unwrap()].concat()
}

struct Flip<'a> {
    image: &'a Image,
    path: &'a Path,
    place: u64,
    bit: u8,
    /// It is among the zeros that fill up a block. Those are most bytes, and all alike, so they get fewer questions.
    is_in_padding: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    StartRefused,
    ReadsFailed,
    AllServed,
}

impl Flip<'_> {
    fn entry(&self) -> Option<&Located> {
        self.image.entries.iter().find(|it| it.path == self.path && it.places.contains(&self.place))
    }

    fn is_in(&self, name: &str) -> bool {
        self.path.starts_with(Path::new("/data").join(name))
    }

    /// Returns whether it is one that a repair is needed for.
    fn assert_reported(&self, disk: &SimulatedFs, least: &[Severity]) -> bool {
        let (operations, found) = (disk.operations(), rig::verify(disk));
        let is_named =
            found.log.damage.iter().any(|it| it.path == self.path && it.places.contains(&self.place))
                || found.log.new_meta.is_some() && self.is_in("meta")
                || found.findings.iter().any(|it| it.path == self.path && least.contains(&it.severity));
        assert!(is_named, "verify found {:?} {:?}", found.log, found.findings);
        assert_eq!(disk.operations(), operations, "verify wrote");
        !found.log.is_healthy()
    }

    /// Only a flip in an entry may fail a read, and the error must name its file.
    fn assert_served(&self, rig: &Rig) -> Effect {
        let answers = if self.is_in_padding { rig.glance() } else { rig.observe() };
        assert!(self.is_in_padding || answers.len() == self.image.answers.len(), "{answers:#?}");
        for (question, answer) in &answers {
            match answer {
                Err(error) if self.entry().is_some() => {
                    assert!(error.contains(self.path.to_str().unwrap()), "{error}")
                }
                _ => assert_eq!(*answer, self.image.answers[question], "{question}"),
            }
        }
        if answers.values().all(Result::is_ok) { Effect::AllServed } else { Effect::ReadsFailed }
    }

    /// A delayed record whose own bytes are damaged is logged and passed over.
    fn assert_delivered(&self, rig: &Rig) {
        let is_delayed = self.entry().is_some_and(|entry| entry.queue == rig.queue("later", 0));
        let (delivered, all) = (deliveries(rig), &self.image.deliveries);
        assert!(delivered.iter().eq(all.iter().filter(|it| delivered.contains(it))), "{delivered:?}");
        assert!(delivered.len() + usize::from(is_delayed) >= all.len(), "{delivered:?}");
    }

    fn start(&self, disk: &SimulatedFs, needs_repair: bool) -> Effect {
        let rig = match Rig::open(disk, NOW_MS) {
            Ok(rig) => rig,
            Err(error) => {
                assert!(needs_repair && error.is_damage(), "{error}");
                assert!(error.to_string().contains(self.path.to_str().unwrap()), "{error}");
                return Effect::StartRefused;
            }
        };
        rig.index();
        let effect = self.assert_served(&rig);
        if !self.is_in_padding || self.is_in("index/timers") {
            self.assert_delivered(&rig);
        }
        if !needs_repair && !self.is_in("set-aside") && (!self.is_in_padding || self.bit == 0) {
            rig.close();
            rig::assert_healthy(disk);
        }
        effect
    }
}

fn sweep(image: &Image, check: impl Fn(&Flip<'_>, &SimulatedFs) -> Effect) {
    let extent = std::env::var("FLIPS").unwrap_or("1".into());
    let (mut random, mut effects) =
        (fastrand::Rng::with_seed(1), BTreeMap::<(PathBuf, Effect), usize>::new());
    let picked = std::env::var("FLIPS_IN").ok().map(|pattern| regex::Regex::new(&pattern).unwrap());
    for (path, size) in rig::files_under(&image.disk, Path::new("/data")) {
        if picked.as_ref().is_some_and(|picked| !picked.is_match(path.to_str().unwrap())) {
            continue;
        }
        let bytes = image.disk.open(&path, Access::Read).unwrap().read(0..size).unwrap();
        let is_padding =
            |place: &usize| bytes[place.saturating_sub(32)..=*place].iter().all(|byte| *byte == 0);
        let (padding, content): (Vec<_>, Vec<_>) = (0..bytes.len()).partition(is_padding);
        let counts = match extent.as_str() {
            "all" => [content.len(), padding.len()],
            percent => [
                SAMPLED_BYTES.max(content.len() * percent.parse::<usize>().unwrap() / 100),
                SAMPLED_BYTES / 4,
            ],
        };
        let places = [random.choose_multiple(content, counts[0]), random.choose_multiple(padding, counts[1])];
        for place in places.concat() {
            let flip = Flip {
                image,
                path: &path,
                place: place as u64,
                bit: random.u8(..8),
                is_in_padding: is_padding(&place),
            };
            let checked =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&flip, &image.disk.fork())));
            let effect = checked.unwrap_or_else(|_| panic!("bit {} of byte {place} of {path:?}", flip.bit));
            *effects.entry((path.clone(), effect)).or_default() += 1;
        }
        let own =
            effects.iter().filter(|((it, _), _)| *it == path).map(|((_, effect), count)| (effect, count));
        println!("{path:?}, {size} bytes: {:?}", BTreeMap::from_iter(own));
    }
    for effect in [Effect::StartRefused, Effect::ReadsFailed, Effect::AllServed] {
        assert!(
            picked.is_some() || effects.keys().any(|(_, seen)| *seen == effect),
            "no flip led to {effect:?}"
        );
    }
}

#[test]
fn the_swept_store_has_every_kind_of_file_and_record() {
    let files = rig::files_under(&KILLED.disk, Path::new("/data"));
    let count = |dir: &str| files.iter().filter(|(path, _)| path.parent() == Some(Path::new(dir))).count();
    let dirs = ["", "/commitlog", "/consumequeue", "/index", "/index/timers", "/set-aside"];
    assert_eq!(dirs.map(|dir| count(&format!("/data{dir}"))), [4, 3, 2, 2, 2, 1], "{files:?}");
    let queues = Vec::from_iter(STOPPED.entries.iter().map(|entry| entry.queue));
    let first_segment = STOPPED.entries.iter().filter(|entry| entry.path == STOPPED.entries[0].path);
    assert!(first_segment.is_sorted_by_key(|entry| entry.queue), "the first segment is not clustered");
    assert!((0..3).all(|id| queues.iter().any(|queue| queue.0 == id)));
    for is_kind in [QueueId::is_group, QueueId::is_transaction, QueueId::is_share, QueueId::is_aborts] {
        assert!(queues.iter().copied().any(is_kind));
    }
}

#[test]
fn a_flip_in_a_stopped_store_is_reported_and_never_served() {
    sweep(&STOPPED, |flip, disk| {
        disk.flip_bit(flip.path, flip.place, flip.bit);
        flip.start(disk, flip.assert_reported(disk, &[Severity::Rebuildable, Severity::InCopy]))
    });
}

/// Here some flips cannot be told from a torn write, and are reported as that.
#[test]
fn a_flip_in_a_killed_store_is_reported_and_never_served() {
    sweep(&KILLED, |flip, disk| {
        disk.flip_bit(flip.path, flip.place, flip.bit);
        flip.start(
            disk,
            flip.assert_reported(disk, &[Severity::Leftover, Severity::Rebuildable, Severity::InCopy]),
        )
    });
}

#[test]
fn a_flip_under_a_running_broker_is_never_served_nor_cleaned_into_the_log() {
    sweep(&STOPPED, |flip, disk| {
        let rig = Rig::open(disk, NOW_MS).unwrap();
        rig.index();
        if flip.bit % 2 == 0 {
            rig.observe();
        }
        disk.flip_bit(flip.path, flip.place, flip.bit);
        let effect = flip.assert_served(&rig);
        // Now the cleaner copies what it can, and a checkpoint is made of the old one.
        rig.roll();
        for _ in 0..4 {
            let _ = rig.broker.store.clean(NOW_MS, &mut ());
        }
        rig.close();
        let rig = match Rig::open(disk, NOW_MS) {
            Err(error) if error.is_damage() && (flip.is_in("commitlog") || flip.is_in("meta")) => {
                return Effect::StartRefused;
            }
            other => other.unwrap(),
        };
        // Compaction and expiry have changed the other topics.
        for (question, answer) in
            rig.observe().iter().filter(|(it, _)| it.starts_with("orders") || *it == "the state")
        {
            assert!(
                *answer == flip.image.answers[question] || answer.is_err() && flip.entry().is_some(),
                "{question}"
            );
        }
        flip.assert_delivered(&rig);
        effect
    });
}

#[test]
fn the_export_of_the_swept_store_has_its_rarer_records() {
    let store = Stopped::open(SETTINGS.clone().store_mut(), Arc::new(KILLED.disk.fork())).unwrap();
    let export = serde_json::to_value(offline::export(&SETTINGS, &store, &mut ()).unwrap()).unwrap();
    for (pointer, expected) in [
        ("/acls/0/principal", json!("User:ann")),
        ("/acls/0/permission", json!("Deny")),
        ("/groups/1/type", json!("share")),
        ("/groups/1/offsets/0/offset", json!(1)),
        ("/topics/3/partitions/1/start_offset", json!(1)),
    ] {
        assert_eq!(export.pointer(pointer), Some(&expected), "{pointer} in {export}");
    }
}
