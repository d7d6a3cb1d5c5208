//! Indexes and the checkpoint are derived: whatever happens to them, the broker serves the same.

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;

use super::*;

const TOPIC_RESOURCE: i8 = 2;

/// All that clients can see, apart from what every start changes.
fn visible_state(broker: &Broker) -> Vec<String> {
    let (mut client, mut state) = (broker.connect(), Vec::new());
    for topic in client.list_topics() {
        let name = topic.name.unwrap();
        let resource = DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE);
        let resource = resource.with_resource_name(name.0.clone()).with_configuration_keys(None);
        let configs = client.call(4, &DescribeConfigsRequest::default().with_resources(vec![resource]));
        assert!(!configs.results[0].configs.is_empty());
        state.push(format!("{name:?} {} {configs:?}", topic.topic_id));
        for partition in 0..topic.partitions.len() as i32 {
            for record in client.read(&name, partition) {
                let checksum = record.value.as_deref().map(crc32fast::hash);
                state.push(format!("{partition} {} {} {checksum:?}", record.offset, record.timestamp_ms));
            }
        }
    }
    state.push(format!("{:?}", committed(&mut client, "billing")));
    state
}

fn add_history(broker: &Broker) {
    let mut client = broker.connect();
    for retention_ms in ["100000000", "200000000"] {
        client.create_topic_with("audit", 3, &[("retention.ms", retention_ms)]);
        client.produce("audit", 2, &[retention_ms, "more"]);
        commit(&mut client, "billing", "audit", 2, 1);
        if retention_ms == "100000000" {
            client.delete_topic("audit");
        }
    }
    commit(&mut client, "billing", "orders", 0, 7);
    commit(&mut client, "billing", "orders", 0, 9);
}

#[test]
fn the_log_alone_gives_the_same_state() {
    for flush in ["flushDiskType=SYNC_FLUSH", "flushDiskType=ASYNC_FLUSH"] {
        let Filled { mut broker, .. } = Filled::new(launch().set(flush));
        add_history(&broker);
        let before = visible_state(&broker);
        for end in [Broker::kill, Broker::stop] {
            end(&mut broker);
            fs::remove_dir_all(broker.data_dir().join("consumequeue")).unwrap();
            let _ = fs::remove_file(broker.data_dir().join("checkpoint"));
            broker.restart();
            assert_mentions(&broker.log(), &["rebuilding from the log: 0%"]);
            assert_eq!(visible_state(&broker), before);
        }
        assert_eq!(broker.connect().produce("audit", 2, &["next"]), 2);
    }
}

#[test]
fn a_bad_stale_or_missing_index_or_checkpoint_is_rebuilt() {
    let mut other = Filled::stopped().broker;
    let Filled { mut broker, .. } = Filled::new(launch());
    add_history(&broker);
    let before = visible_state(&broker);
    broker.stop();
    let derived = |broker: &mut Broker| {
        [files_in(&broker.data_dir().join("consumequeue")).remove(1), broker.data_dir().join("checkpoint")]
    };
    for (path, foreign) in derived(&mut broker).iter().zip(derived(&mut other)) {
        let harms: [&dyn Fn(); 5] = [
            &|| fs::remove_file(path).unwrap(),
            &|| flip(path, 20),
            &|| edit(path, |bytes| bytes.truncate(BLOCK_BYTES + 10)),
            &|| edit(path, Vec::clear),
            &|| _ = fs::copy(&foreign, path).unwrap(),
        ];
        for harm in harms {
            harm();
            assert_mentions(&broker.repair().unwrap(), &["no damage"]);
            broker.restart();
            assert_mentions(&broker.log(), &["rebuilding from the log", "%"]);
            assert_eq!(visible_state(&broker), before);
            broker.stop();
        }
    }
    broker.restart();
    assert!(!broker.log().contains("rebuilding"));
}

#[test]
fn an_old_checkpoint_only_lengthens_the_replay() {
    let Filled { mut broker, .. } = Filled::stopped();
    let path = broker.data_dir().join("checkpoint");
    let old = fs::read(&path).unwrap();
    broker.restart();
    add_history(&broker);
    (0..5).for_each(|_| _ = broker.connect().produce("orders", 0, &[vec![1; 1_000_000]]));
    let before = visible_state(&broker);
    broker.stop();
    fs::write(&path, old).unwrap();
    broker.restart();
    assert_eq!(visible_state(&broker), before);
}

#[test]
fn an_index_page_that_goes_bad_under_a_running_broker_is_rebuilt() {
    let mut filled = Filled::stopped();
    let index = files_in(&filled.broker.data_dir().join("consumequeue")).remove(0);
    let good = fs::read(&index).unwrap();
    // To a mapping, a page that the file no longer has is like one that the disk cannot read.
    let harms: [fn(&mut Vec<u8>); 2] =
        [|bytes| bytes[BLOCK_BYTES + 5 * 32] ^= 1, |bytes| bytes.truncate(BLOCK_BYTES)];
    for harm in harms {
        filled.broker.restart();
        edit(&index, harm);
        filled.assert_serves_all_but(&[]);
        let log = filled.broker.log();
        assert_eq!((log.matches("rebuilding an index").count(), log.matches("is damaged").count()), (1, 0));
        assert_eq!(fs::read(&index).unwrap(), good);
        filled.broker.stop();
    }
}

#[test]
fn an_index_page_that_goes_bad_after_its_first_use_is_not_believed() {
    let mut filled = Filled::stopped();
    let index = files_in(&filled.broker.data_dir().join("consumequeue")).remove(0);
    let (good, entry_count) = (fs::read(&index).unwrap(), entries(&segments(&filled.broker)[0]).len());
    // An entry's offset, its place and its size; and the queue of a run, which no batch would contradict.
    for place in [5 * 32, 5 * 32 + 16, 5 * 32 + 23, (entry_count + 1) * 32] {
        filled.broker.restart();
        filled.assert_serves_all_but(&[]);
        flip(&index, BLOCK_BYTES + place);
        filled.assert_serves_all_but(&[]);
        assert!(!filled.broker.log().contains("is damaged"));
        filled.broker.stop();
        fs::write(&index, &good).unwrap();
    }
}

#[test]
fn each_kind_of_file_may_live_in_a_directory_of_its_own() {
    let disks = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let places = [
        ("storePathCommitLog", "a/log"),
        ("storePathConsumeQueue", "b/queues"),
        ("storeCheckpoint", "c/state"),
        ("abortFile", "d/running"),
    ];
    let set =
        |launch: Launch, (key, path)| launch.set(&format!("{key}={}", disks.path().join(path).display()));
    let mut filled = Filled::new(places.into_iter().fold(launch(), set));
    assert!(disks.path().join("d/running").exists());
    filled.broker.kill();
    filled.broker.restart();
    filled.assert_serves_all_but(&[]);
    filled.broker.stop();
    assert_eq!(files_in(&disks.path().join("b/queues")).len(), 2);
    assert!(disks.path().join("c/state").exists());
    let root = filled.broker.data_dir();
    assert_eq!(files_in(&root), [root.join("lock"), root.join("meta")]);

    let segment = files_in(&disks.path().join("a/log")).remove(1);
    let lost = entries(&segment);
    fs::remove_file(segment).unwrap();
    filled.broker.repair().unwrap();
    filled.broker.restart();
    filled.assert_serves_all_but(&lost);
}
