//! A broker with default settings on a real ext4 file system of 96 MiB.
//!
//! Mounting one takes root, so these run only when asked: `cargo test full_disk -- --ignored`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use kafka_protocol::ResponseError::{CoordinatorNotAvailable, KafkaStorageError};
use tempfile::TempDir;

use super::{FOR_EVER, MIB, log_dirs, numbered};
use crate::harness::{Broker, Client, Launch, Topic, batch_of, error, produce_request, produced, wait_until};
use crate::transactions::producer::{Producer, Protocol};

const KEPT_BYTES: usize = 16 << 10;
const BULK_BYTES: usize = 9 * KEPT_BYTES;

/// Mounted in the private namespace of a process that ends with its input, so that not even a test that
/// is killed leaves a mount behind.
struct SmallDisk {
    holder: Child,
    root: PathBuf,
    _scratch: TempDir,
}

impl SmallDisk {
    fn mount() -> SmallDisk {
        let scratch = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let script = "truncate -s 96M image && mkfs.ext4 -q -m 0 -b 4096 image && mkdir disk \
                      && mount -o loop image disk && echo mounted && exec cat";
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", script]).current_dir(&scratch);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "mounted"), "the file system could not be mounted");
        SmallDisk { root: format!("/proc/{}/cwd/disk", holder.id()).into(), holder, _scratch: scratch }
    }

    fn free_bytes(&self) -> u64 {
        let space = rustix::fs::statvfs(&self.root).unwrap();
        space.f_bavail * space.f_frsize
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.holder.wait();
    }
}

/// A broker with two interleaved topics, and how many records of each it has acknowledged.
struct Filling {
    broker: Broker,
    client: Client,
    disk: SmallDisk,
    kept: i64,
    bulk: i64,
}

impl Filling {
    fn start() -> Filling {
        let disk = SmallDisk::mount();
        let broker = Launch::new().data_dir(disk.root.join("data")).start();
        let mut client = broker.connect();
        client.create_topic_with("kept", 1, &[FOR_EVER]);
        client.create_topic("bulk", 64);
        Filling { broker, client, disk, kept: 0, bulk: 0 }
    }

    /// Offers each topic a record, and returns whether both were taken.
    fn offer(&mut self) -> bool {
        let topics = [("kept", &mut self.kept, KEPT_BYTES), ("bulk", &mut self.bulk, BULK_BYTES)];
        topics.into_iter().all(|(topic, end, bytes)| {
            let request = produce_request([(topic, 0, batch_of(&[numbered(*end, bytes)]))]);
            let answer = produced(self.client.call(12, &request)).remove(0);
            if let Some(refusal) = error(answer.error_code) {
                assert!(refusal == KafkaStorageError && refusal.is_retriable(), "{refusal}");
                return false;
            }
            assert_eq!(answer.base_offset, *end);
            *end += 1;
            true
        })
    }

    /// Writes until the broker both refuses and says that the disk is nearly full.
    fn fill(&mut self) {
        wait_until("the disk to fill", || {
            while self.offer() {}
            let log = self.broker.log();
            log.rfind("nearly full") > log.rfind("has room again")
        });
        assert!((4 * MIB..24 * MIB).contains(&self.disk.free_bytes()), "{} are free", self.disk.free_bytes());
    }

    /// Writes 40 MiB, and retries as a producer would.
    fn resume(&mut self) {
        for _ in 0..40 * MIB as usize / (KEPT_BYTES + BULK_BYTES) {
            wait_until("writes to resume", || self.offer());
        }
    }

    fn restart_after(&mut self, stop: fn(&mut Broker)) {
        stop(&mut self.broker);
        self.broker.restart();
        self.client = self.broker.connect();
    }

    fn expect_everything(&mut self) {
        self.client.expect_numbered("kept", 0..self.kept, KEPT_BYTES);
        self.client.expect_numbered("bulk", 0..self.bulk, BULK_BYTES);
    }
}

#[test]
#[ignore = "mounts a file system, which takes root"]
fn a_full_broker_serves_and_restarts_and_resumes_when_a_topic_is_deleted() {
    let mut it = Filling::start();
    it.fill();
    for (offset, stop) in (1..).zip([Broker::kill, Broker::stop]) {
        it.client.commit("group", "kept", 1, offset, "");
        it.restart_after(stop);
        it.fill();
        it.expect_everything();
        assert_eq!(it.client.committed("group", "kept"), offset);
    }
    let space = log_dirs::describe(&mut it.client, 4, None);
    assert!(space.total_bytes < 96 << 20 && space.usable_bytes < space.total_bytes / 4, "{space:?}");

    it.client.delete_topic("bulk");
    it.client.create_topic("bulk", 1);
    it.bulk = 0;
    it.resume();
    it.expect_everything();
}

#[test]
#[ignore = "mounts a file system, which takes root"]
fn a_full_broker_resumes_when_records_expire_beside_a_kept_topic() {
    let mut it = Filling::start();
    it.fill();
    it.expect_everything();
    it.client.set_config("bulk", "retention.ms", "1000");
    // This fills the disk again, long before the next regular check of retention.
    for _ in 0..2 {
        it.resume();
    }
    it.restart_after(Broker::kill);
    it.client.expect_numbered("kept", 0..it.kept, KEPT_BYTES);
    assert_eq!(it.client.bounds("bulk").1, it.bulk);
}

#[test]
#[ignore = "mounts a file system, which takes root"]
fn a_full_broker_takes_more_offset_commits_than_its_reserve_could_hold() {
    const COMMITS: i64 = 300;
    let mut it = Filling::start();
    it.fill();
    // About 75 MiB in all.
    for offset in 1..=COMMITS {
        it.client.commit("group", "bulk", 64, offset, &"m".repeat(4000));
    }
    assert!(it.broker.data_dir().join("checkpoint").metadata().unwrap().len() < 3 * MIB);
    it.restart_after(Broker::kill);
    assert_eq!(it.client.committed("group", "bulk"), COMMITS);
    it.expect_everything();
}

#[test]
#[ignore = "mounts a file system, which takes root"]
fn writes_resume_when_another_program_gives_space_back() {
    let mut it = Filling::start();
    let ballast = it.disk.root.join("ballast");
    std::fs::write(&ballast, vec![1; 55 * MIB as usize]).unwrap();
    it.fill();
    std::fs::remove_file(ballast).unwrap();
    it.resume();
    it.expect_everything();
}

#[test]
#[ignore = "mounts a file system, which takes root"]
fn an_open_transaction_ends_in_the_reserve_and_an_empty_one_does_not() {
    let mut it = Filling::start();
    let topic = Topic::create(&mut it.client, 1, &[]);
    let mut producer = Producer::new(&mut it.client, Protocol::Second);
    let mut idle = Producer::new(&mut it.client, Protocol::Second);
    producer.write(&mut it.client, &topic, "a=1");
    it.fill();
    std::fs::write(it.disk.root.join("ballast"), vec![1; (it.disk.free_bytes() - MIB) as usize]).unwrap();
    wait_until("a refusal", || idle.try_end(&mut it.client, false) == Err(CoordinatorNotAvailable));
    producer.commit(&mut it.client);
}
