//! `trunkline store backup` of the real binary under load, and a broker started on the copy.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use super::commands::run;
use crate::harness::{Broker, Launch, Topic, wait_until};
use crate::recovery::{assert_mentions, fingerprint, flip, new_producer_id, segments};

fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn value(offset: i64) -> String {
    format!("{offset:09}/").repeat(20)
}

fn back_up(broker: &Broker, copy: &Path) -> Result<String, String> {
    broker.ask(&["store", "backup", copy.to_str().unwrap()])
}

#[test]
fn a_backup_under_load_serves_every_record_acknowledged_before_it_began() {
    for flush in ["flushDiskType=SYNC_FLUSH", "flushDiskType=ASYNC_FLUSH"] {
        let settings = [
            flush,
            "mappedFileSizeConsumeQueue=2048",
            "log.cleaner.backoff.ms=10",
            "log.retention.check.interval.ms=20",
        ];
        let (broker, copies) = (Broker::start_with(&settings), scratch());
        let mut client = broker.connect();
        client.create_topic("orders", 1);
        client.create_topic_with("brief", 1, &[("retention.ms", "50")]);
        let acknowledged = AtomicI64::new(0);
        let cleanings = || broker.log().matches("cleaned").count();
        let taken = std::thread::scope(|scope| {
            let taker = scope.spawn(|| {
                [0, 1, 2].map(|number| {
                    let earlier = cleanings();
                    wait_until("the cleaner", || cleanings() > earlier + 1);
                    let (copy, least) = (copies.path().join(number.to_string()), acknowledged.load(SeqCst));
                    back_up(&broker, &copy).unwrap();
                    (copy, least)
                })
            });
            while !taker.is_finished() {
                client.produce("brief", 0, &[[7; 2000]]);
                let offset = acknowledged.load(SeqCst);
                assert_eq!(client.produce("orders", 0, &[value(offset)]), offset);
                acknowledged.store(offset + 1, SeqCst);
            }
            taker.join().unwrap()
        });
        for (copy, least) in taken {
            let restored = Launch::new().data_dir(&copy).start();
            assert!(!restored.log().contains("rebuilding") && !restored.log().contains("unclean"));
            let texts = restored.connect().read_texts("orders", 0);
            assert!(least > 0 && texts.len() as i64 >= least, "{} of {least}", texts.len());
            assert!((0..).zip(&texts).all(|(offset, text)| *text == value(offset)));
            assert_eq!(restored.connect().produce("orders", 0, &["next"]), texts.len() as i64);
        }
    }
}

#[test]
fn a_restored_broker_repeats_no_epoch_and_no_producer_id_of_its_origin() {
    let (disks, copies) = (scratch(), scratch());
    let (moved, copy) = (format!("storePathCommitLog={}", disks.path().display()), copies.path().join("a/b"));
    let mut broker = Launch::new().set(&moved).set("node.id=7").start();
    let topic = Topic::create(&mut broker.connect(), 1, &[]);
    broker.connect().produce(&topic.name, 0, &["kept"]);
    assert_mentions(&back_up(&broker, &copy).unwrap(), &["node.id 7"]);
    for path in fingerprint(&copy).keys().flat_map(|path| [&**path, path.parent().unwrap()]) {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    broker.stop();
    broker.restart();
    let (epoch, producer_id) =
        (topic.leader_epoch(&mut broker.connect()), new_producer_id(&mut broker.connect()));
    broker.stop();

    let launch = Launch::new().data_dir(&copy).set("node.id=7");
    assert_mentions(&launch.clone().set(&moved).refusal(), &["holds a log, but storePathCommitLog names"]);
    let mut restored = launch.start();
    let mut client = restored.connect();
    assert_eq!(client.read_texts(&topic.name, 0), ["kept"]);
    assert!(
        topic.leader_epoch(&mut client) > epoch + 1000 && new_producer_id(&mut client) > producer_id + 1000
    );
    restored.stop();
    assert_eq!(run(&restored, &["verify"]).0, 0);
    let [old, new] = [&broker, &restored].map(|it| fs::read(it.data_dir().join("meta")).unwrap());
    let disk_id = 44..60;
    assert!(old[..disk_id.start] == new[..disk_id.start] && old[disk_id.clone()] != new[disk_id]);
}

#[test]
fn a_backup_of_a_damaged_log_fails_and_leaves_nothing_that_starts() {
    let (broker, copies) = (Broker::start(), scratch());
    broker.connect().create_topic("orders", 1);
    let (segment, copy) = (segments(&broker).remove(0), copies.path());
    flip(&segment, 8192 + 100);
    assert_mentions(&back_up(&broker, copy).unwrap_err(), &["no backup was made", "is damaged"]);
    assert_mentions(&Launch::new().data_dir(copy).refusal(), &["never finished"]);

    flip(&segment, 8192 + 100);
    back_up(&broker, copy).unwrap();
    let before = fingerprint(copy);
    assert_mentions(&back_up(&broker, copy).unwrap_err(), &["is not empty"]);
    assert_eq!(fingerprint(copy), before);
    assert_eq!(Launch::new().data_dir(copy).start().connect().describe_topic("orders").error_code, 0);
}

#[test]
fn a_backup_says_why_the_broker_could_not_send_all() {
    let (broker, copies) = (Broker::start(), scratch());
    fs::File::options().write(true).open(&segments(&broker)[0]).unwrap().set_len(8192).unwrap();
    assert_mentions(&back_up(&broker, copies.path()).unwrap_err(), &["no backup was made", "cannot read"]);
    assert_eq!(
        Vec::from_iter(fingerprint(copies.path()).into_keys()),
        [copies.path().join("unfinished-backup")]
    );
}
