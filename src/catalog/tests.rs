mod placement;

use kafka_protocol::ResponseError as Error;

use super::*;
use crate::scram::{Credential, Hash};
use crate::store::Position;

type Encoded = (Vec<u8>, Option<Vec<u8>>);

const FIRST: QueueId = QueueId::FIRST_USER;

fn empty() -> Catalog {
    Catalog::new(Arc::default())
}

fn cluster(group_queues: u32) -> CatalogRecord {
    CatalogRecord::Cluster { group_queues, transaction_queues: 50 }
}

fn overrides(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

/// A catalog with the log that built it.
struct Logged {
    catalog: Catalog,
    log: Vec<Encoded>,
    max_partitions: usize,
    sets: Vec<u32>,
}

impl Logged {
    fn new() -> Logged {
        let mut logged =
            Logged { catalog: empty(), log: Vec::new(), max_partitions: usize::MAX, sets: vec![0] };
        logged.append(cluster(50));
        logged
    }

    fn append(&mut self, record: CatalogRecord) -> Vec<Range<QueueId>> {
        let (key, value) = record.encode();
        let dropped = self.catalog.apply(&key, value.as_deref()).unwrap();
        self.log.push((key, value));
        dropped
    }

    fn change(
        &mut self,
        decide: impl FnOnce(&mut Plan) -> Result<(), Refusal>,
    ) -> Result<Vec<Range<QueueId>>, Error> {
        let mut plan = self.catalog.plan(self.max_partitions).with_sets(&self.sets);
        decide(&mut plan).map_err(|refusal| refusal.error)?;
        Ok(plan.into_records().into_iter().flat_map(|record| self.append(record)).collect())
    }

    fn create_with(&mut self, name: &str, partitions: i32, pairs: &[(&str, &str)]) -> Result<(), Error> {
        let id = Uuid::from_u128(self.log.len() as u128);
        self.change(|plan| plan.create_topic(id, name, partitions, overrides(pairs))).map(drop)
    }

    fn create(&mut self, name: &str, partitions: i32) -> Result<(), Error> {
        self.create_with(name, partitions, &[])
    }

    fn grow(&mut self, name: &str, partitions: i32) -> Result<(), Error> {
        let topic = self.topic(name);
        self.change(|plan| plan.grow_topic(&topic, partitions)).map(drop)
    }

    fn delete(&mut self, name: &str) -> Result<Vec<Range<QueueId>>, Error> {
        let topic = self.topic(name);
        self.change(|plan| plan.delete_topic(&topic))
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.catalog.topic(name).unwrap().clone()
    }
}

/// Everything that can be read from a catalog.
fn observe(catalog: &Catalog) -> String {
    let topics: BTreeMap<_, _> = catalog.topics().map(|topic| (&topic.name, topic)).collect();
    let by_id: BTreeMap<_, _> = catalog.by_id.iter().collect();
    let epoch = catalog.epoch();
    let Catalog { coordinator_queues, next_queue, user_partitions, by_queue, .. } = catalog;
    let counters =
        (coordinator_queues, epoch, next_queue, user_partitions, catalog.producer_ids_reserved_end);
    let names = Vec::from_iter(catalog.topics_from("").map(|topic| &topic.name));
    let configs = (catalog.broker_config(), catalog.group_config("g"), catalog.configs.bytes);
    format!("{counters:?} {topics:?} {by_id:?} {by_queue:?} {names:?} {configs:?}")
}

fn pinned_records() -> Vec<(CatalogRecord, &'static str, Option<&'static str>)> {
    let id = Uuid::from_u128(0x000102030405060708090a0b0c0d0e0f);
    let mut ranges = QueueRanges::default();
    ranges.push(FIRST, 3, 0).unwrap();
    ranges.push(FIRST.plus(16), 2, 0).unwrap();
    let topic = TopicRecord { id, name: "ab".into(), ranges, overrides: overrides(&[("retention.ms", "1")]) };
    let group = Resource { kind: ResourceKind::Group, name: "g".into() };
    let credential = Credential { salt: vec![1], iterations: 4096, stored_key: vec![2], server_key: vec![3] };
    let user = |credential| CatalogRecord::Scram { hash: Hash::Sha512, user: "u".into(), credential };
    vec![
        (
            cluster(7),
            "01 00",
            Some("00 00000001 00000007 00000032 00000010 6a6176612d737472696e672d68617368"),
        ),
        (
            CatalogRecord::Topic(topic),
            "02 00 000102030405060708090a0b0c0d0e0f",
            Some(
                "00 00000002 6162 \
                 00000002 0000000000100000 00000003 00000000 0000000000100010 00000002 00000000 \
                 00000001 0000000c 726574656e74696f6e2e6d73 00000001 31",
            ),
        ),
        (CatalogRecord::TopicDeleted { id }, "02 00 000102030405060708090a0b0c0d0e0f", None),
        (CatalogRecord::NextQueue(FIRST.plus(18)), "03 00", Some("00 0000000000100012")),
        (CatalogRecord::ProducerIds { reserved_end: 1000 }, "04 00", Some("00 00000000000003e8")),
        (
            CatalogRecord::EpochStart { epoch: Epoch(9), id: 0xabcd, position: Position(0x1234) },
            "05 00 00000009",
            Some("00 0000000000000000000000000000abcd 0000000000001234"),
        ),
        (
            CatalogRecord::Configs(group.clone(), overrides(&[("a", "b")])),
            "06 00 20 00000001 67",
            Some("00 00000001 00000001 61 00000001 62"),
        ),
        (CatalogRecord::Configs(group, Overrides::new()), "06 00 20 00000001 67", None),
        (
            user(Some(credential)),
            "08 00 02 00000001 75",
            Some("00 00001000 00000001 01 00000001 02 00000001 03"),
        ),
        (
            CatalogRecord::Copied(Cursor {
                offset: crate::batch::Offset(7),
                epoch: Epoch(9),
                epoch_id: 0xabcd,
            }),
            "0a 00",
            Some("00 0000000000000007 00000009 0000000000000000000000000000abcd"),
        ),
        (user(None), "08 00 02 00000001 75", None),
    ]
}

#[test]
fn records_keep_their_bytes() {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    for (record, pinned_key, pinned_value) in pinned_records() {
        let (key, value) = record.encode();
        assert_eq!(hex(&key), pinned_key.replace(' ', ""));
        assert_eq!(value.as_deref().map(hex), pinned_value.map(|value| value.replace(' ', "")));
        assert_eq!(CatalogRecord::decode(&key, value.as_deref()), Ok(Some(record)));
    }
}

#[test]
fn an_unknown_type_or_version_stops_replay_unless_it_is_ignorable() {
    let mut catalog = empty();
    for (kind, value) in [(99, Some(&[0][..])), (99, None), (4, Some(&[1, 0, 0, 0, 0, 0, 0, 0, 5]))] {
        assert!(matches!(catalog.apply(&[kind, 0], value), Err(RecordError::Unsupported(_))));
        assert_eq!(catalog.apply(&[kind, 1], value), Ok(vec![]));
    }
    let (key, value) = cluster(1).encode();
    for (field, index) in [("format level", 4), ("hash", 17)] {
        let mut value = value.clone().unwrap();
        value[index] += 1;
        assert!(catalog.apply(&key, Some(&value)).unwrap_err().to_string().contains(field));
    }
    assert_eq!(observe(&catalog), observe(&empty()));
}

#[test]
fn a_cut_or_padded_record_is_refused() {
    for (record, ..) in pinned_records() {
        let (key, value) = record.encode();
        let is_malformed = |key: &[u8], value: Option<&[u8]>| {
            matches!(empty().apply(key, value), Err(RecordError::Malformed(_)))
        };
        assert!((0..key.len()).all(|length| is_malformed(&key[..length], value.as_deref())));
        assert!(is_malformed(&[&key[..], &[0]].concat(), value.as_deref()));
        let Some(value) = value else { continue };
        assert!((0..value.len()).all(|length| is_malformed(&key, Some(&value[..length]))));
        assert!(is_malformed(&key, Some(&[&value[..], &[0]].concat())));
    }
}

#[test]
fn a_damaged_record_that_is_refused_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let records = pinned_records();
    let mut refused = 0;
    for _ in 0..2000 {
        let mut catalog = empty();
        for (record, ..) in &records[..2] {
            let (key, value) = record.encode();
            catalog.apply(&key, value.as_deref()).unwrap();
        }
        let before = observe(&catalog);
        let (mut key, mut value) = records[random.usize(..records.len())].0.encode();
        let bytes = value.as_mut().filter(|_| random.bool()).unwrap_or(&mut key);
        let index = random.usize(..bytes.len());
        bytes[index] = random.u8(..);
        if catalog.apply(&key, value.as_deref()).is_err() {
            refused += 1;
            assert_eq!(observe(&catalog), before);
        }
    }
    assert!(refused > 500);
}

#[test]
fn records_that_contradict_the_catalog_are_refused() {
    let mut logged = Logged::new();
    logged.create("other", 2).unwrap();
    logged.delete("other").unwrap();
    logged.create("a.b", 4).unwrap();
    let id = logged.topic("a.b").id;
    let mut apply = |record: CatalogRecord| {
        let (key, value) = record.encode();
        logged.catalog.apply(&key, value.as_deref())
    };
    assert_eq!(apply(cluster(51)), Err(RecordError::ClusterChanged));
    let new = Uuid::max();
    for (id, name, first, count) in
        [(new, "a_b", 9, 1), (new, "c", 5, 1), (new, "c", 0, 3), (id, "c", 2, 4), (id, "a.b", 2, 3)]
    {
        let mut ranges = QueueRanges::default();
        ranges.push(FIRST.plus(first), count, 0).unwrap();
        let topic = TopicRecord { id, name: name.into(), ranges, overrides: BTreeMap::new() };
        assert!(matches!(apply(CatalogRecord::Topic(topic)), Err(RecordError::Topic { .. })));
    }
}

#[test]
fn partitions_map_to_queues_and_back_across_growth() {
    let mut logged = Logged::new();
    logged.create("a", 2).unwrap();
    logged.create("b", 3).unwrap();
    logged.grow("a", 4).unwrap();
    let a = logged.topic("a");
    let queues: Vec<_> = (-1..5).map(|partition| a.queue(partition).map(|queue| queue.0 - FIRST.0)).collect();
    assert_eq!(queues, [None, Some(0), Some(1), Some(5), Some(6), None]);
    assert_eq!((a.queue(i32::MIN), a.queue(i32::MAX)), (None, None));
    let owners = |catalog: &Catalog| -> Vec<String> {
        let owner =
            |queue| catalog.topic_of(queue).map(|t| format!("{}{}", t.name, t.partition_of(queue).unwrap()));
        (0..8).map(|index| owner(FIRST.plus(index)).unwrap_or_default()).collect()
    };
    assert_eq!(owners(&logged.catalog), ["a0", "a1", "b0", "b1", "b2", "a2", "a3", ""]);

    assert_eq!(logged.delete("a"), Ok(vec![FIRST..FIRST.plus(2), FIRST.plus(5)..FIRST.plus(7)]));
    assert!(logged.catalog.topic_by_id(a.id).is_none());
    logged.create("a", 1).unwrap();
    assert_eq!(owners(&logged.catalog), ["", "", "b0", "b1", "b2", "", "", "a0"]);
}

#[test]
fn names_follow_kafkas_rules() {
    let mut logged = Logged::new();
    for name in ["", ".", "..", "a b", "a/b", "é", &"x".repeat(250), "__consumer.offsets"] {
        assert_eq!(logged.create(name, 1), Err(Error::InvalidTopicException), "{name:?}");
    }
    for name in ["__transaction_state", "__cluster_metadata"] {
        assert_eq!(logged.create(name, 1), Err(Error::InvalidRequest));
    }
    let long = "x.".repeat(124) + "x";
    for name in ["...", "A-z.0_9", "a.b", &long] {
        assert_eq!(logged.create(name, 1), Ok(()));
        assert_eq!(logged.create(name, 1), Err(Error::TopicAlreadyExists));
        let twin = name.replace('.', "_");
        assert_eq!(logged.create(&twin, 1), Err(Error::InvalidTopicException));
        assert!(logged.catalog.topic(&twin).is_none());
    }
    logged.delete("a.b").unwrap();
    assert_eq!(logged.create("a_b", 1), Ok(()));
}

#[test]
fn a_plan_takes_its_earlier_decisions_into_account() {
    let mut logged = Logged::new();
    logged.max_partitions = 10;
    logged.create("old", 1).unwrap();
    let old = logged.topic("old");
    let outcome = logged.change(|plan| {
        let mut create = |id, name, partitions| {
            plan.create_topic(Uuid::from_u128(id), name, partitions, BTreeMap::new()).map_err(|r| r.error)
        };
        assert_eq!(create(100, "a.b", 5), Ok(()));
        assert_eq!(create(101, "a.b", 1), Err(Error::TopicAlreadyExists));
        assert_eq!(create(102, "a_b", 1), Err(Error::InvalidTopicException));
        assert_eq!(create(103, "c", 5), Err(Error::PolicyViolation));
        assert_eq!(create(104, "c", 3), Ok(()));
        plan.grow_topic(&old, 2)?;
        assert_eq!(plan.delete_topic(&old).unwrap_err().error, Error::InvalidRequest);
        Ok(())
    });
    assert_eq!(outcome, Ok(vec![]));
    assert_eq!(logged.catalog.next_queue(), FIRST.plus(10));
    assert_eq!(logged.grow("c", 4), Err(Error::PolicyViolation));
    logged.delete("old").unwrap();
    assert_eq!(logged.grow("c", 5), Ok(()));
}

#[test]
fn bad_counts_and_configs_are_refused() {
    let mut logged = Logged::new();
    assert_eq!(logged.create("a", 0), Err(Error::InvalidPartitions));
    assert_eq!(logged.create_with("a", 1, &[("retention.ms", "soon")]), Err(Error::InvalidConfig));
    let padded = " ".repeat(1 << 16) + "1";
    assert_eq!(logged.create_with("a", 1, &[("retention.ms", &padded)]), Err(Error::InvalidConfig));
    logged.create("a", i32::MAX).unwrap();
    assert_eq!(logged.topic("a").queue(i32::MAX - 1), Some(FIRST.plus(i32::MAX as u64 - 1)));
    for partitions in [i32::MIN, 1, i32::MAX] {
        assert_eq!(logged.grow("a", partitions), Err(Error::InvalidPartitions));
    }
    logged.append(CatalogRecord::NextQueue(QueueId(QueueId::LIMIT.0 - 1)));
    assert_eq!(logged.create("b", 2), Err(Error::PolicyViolation));
    assert_eq!(logged.create("b", 1), Ok(()));
    assert_eq!(logged.create("c", 1), Err(Error::PolicyViolation));
}

#[test]
fn topics_without_overrides_share_one_config() {
    let mut logged = Logged::new();
    logged.create("a", 1).unwrap();
    logged.create("b", 1).unwrap();
    logged.create_with("c", 1, &[("retention.ms", "5")]).unwrap();
    logged.grow("c", 2).unwrap();
    assert!(Arc::ptr_eq(&logged.topic("a").config, &logged.topic("b").config));
    assert!(!Arc::ptr_eq(&logged.topic("a").config, &logged.topic("c").config));
    assert_eq!(logged.topic("c").overrides, overrides(&[("retention.ms", "5")]));
}

#[test]
fn the_offsets_topic_has_one_shape() {
    let mut logged = Logged::new();
    logged.max_partitions = 1;
    assert_eq!(logged.create(OFFSETS_TOPIC, 3), Err(Error::InvalidPartitions));
    let deleting = [("cleanup.policy", "delete")];
    assert_eq!(logged.create_with(OFFSETS_TOPIC, 50, &deleting), Err(Error::InvalidConfig));
    let ensure = |catalog: &Catalog| {
        let mut plan = catalog.plan(0);
        plan.ensure_offsets_topic(Uuid::from_u128(1));
        plan.into_records().pop()
    };
    let lazy = ensure(&logged.catalog).unwrap();
    logged.create(OFFSETS_TOPIC, 50).unwrap();
    assert_eq!(logged.log.last(), Some(&lazy.encode()));
    assert_eq!(ensure(&logged.catalog), None);

    let topic = logged.topic(OFFSETS_TOPIC);
    assert!(topic.is_internal());
    assert_eq!((topic.partition_count(), topic.queue(49)), (50, Some(QueueId::FIRST_GROUP.plus(49))));
    assert_eq!(logged.grow(OFFSETS_TOPIC, 51), Err(Error::InvalidRequest));
    assert_eq!(logged.delete(OFFSETS_TOPIC), Err(Error::InvalidRequest));
    assert_eq!(logged.create("within-the-limit", 1), Ok(()));
}

#[test]
fn compacting_any_prefix_of_the_log_keeps_the_state() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut logged = Logged::new();
        for step in 0..60 {
            let name = ["a.b", "a_b", "c", "d", OFFSETS_TOPIC][random.usize(..5)];
            let present = logged.catalog.topic(name).map(|topic| topic.partition_count());
            let position = Position(step as u64);
            match (random.u8(..8), present) {
                (6.., _) => {
                    let (kind, name, key) = [
                        (ResourceKind::Broker, "", "log.retention.ms"),
                        (ResourceKind::Broker, "1", "log.retention.ms"),
                        (ResourceKind::Group, "g", "share.partition.max.record.locks"),
                    ][random.usize(..3)];
                    let pair = random.bool().then(|| (key.to_owned(), (100 + step).to_string()));
                    let resource = Resource { kind, name: name.into() };
                    logged.change(|plan| plan.configure(resource, pair.into_iter().collect())).unwrap();
                }
                (0, _) => {
                    drop(logged.append(CatalogRecord::EpochStart { epoch: Epoch(step), id: 1, position }))
                }
                (1, _) => drop(logged.append(CatalogRecord::ProducerIds { reserved_end: step.into() })),
                (2, None) => drop(logged.create_with(name, random.i32(1..4), &[("retention.ms", "9")])),
                (_, None) => drop(logged.create(name, 50)),
                (2 | 3, Some(present)) => drop(logged.grow(name, present + random.i32(1..4))),
                (_, Some(_)) => drop(logged.delete(name)),
            }
        }
        let log = &logged.log;
        for compacted in [random.usize(..log.len()), log.len()] {
            let keeps_tombstones = random.bool();
            let mut rebuilt = empty();
            for (index, (key, value)) in log.iter().enumerate() {
                let is_superseded = log[index + 1..].iter().any(|(later, _)| later == key);
                if index >= compacted || (!is_superseded && (value.is_some() || keeps_tombstones)) {
                    rebuilt.apply(key, value.as_deref()).unwrap();
                }
            }
            assert_eq!(observe(&rebuilt), observe(&logged.catalog), "seed {seed}");
        }
    }
}
