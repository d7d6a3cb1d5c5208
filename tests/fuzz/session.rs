//! What well-behaved clients send: the requests that reach state which random bytes would seldom build.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use trunkline::unstable::batch::{Builder, Codec};
use trunkline::unstable::broker::Broker;

use super::batch::example;
use super::fixture::topic_id;
use super::request::{APIS, header};
use super::wire::MEMBER_UUID;

/// A message with these fields, and defaults for the others.
macro_rules! message {
    ($kind:ty { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut message = <$kind>::default();
        $(message.$field = $value;)*
        message
    }};
}

type Frames = Vec<Vec<u8>>;

pub struct Session {
    /// Keeps its groups apart from those of the sessions before it.
    round: usize,
    /// How many versions its clients are behind.
    age: i16,
    /// The one that it will be given.
    producer_id: i64,
}

fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

impl Session {
    pub fn new(broker: &Broker, round: usize, age: i16) -> Session {
        let last = broker.store.lock().machine().transactions.status("a").map(|status| status.producer.id);
        let reserved_end = broker.read_catalog(|catalog| catalog.producer_ids_reserved_end()).value;
        // The first rounds share one life of the broker.
        Session { round, age, producer_id: last.filter(|_| round < 3).map_or(reserved_end, |id| id + 1) }
    }

    /// Each list stands on its own.
    pub fn all(&self) -> [Frames; 6] {
        [self.records(), self.transaction(), self.classic(), self.consumer(), self.share(), self.admin()]
    }

    fn name<T: From<StrBytes>>(&self, letter: &str) -> T {
        text(&letter.repeat(1 + self.round))
    }

    /// In the oldest version of its age that has its fields.
    fn frame<R: Request>(&self, request: R) -> Vec<u8> {
        let api = APIS.iter().find(|api| api.api_key == R::KEY).unwrap();
        let wanted = api.min_version.max(api.max_version - self.age);
        let frame = (wanted..=api.max_version).chain((api.min_version..wanted).rev()).find_map(|version| {
            let mut frame = header(R::KEY, version);
            request.encode(&mut frame, version).ok().map(|()| frame)
        });
        frame.unwrap_or_else(|| panic!("no version of request {} has these fields", R::KEY))
    }

    fn produce(&self, topic: &str, builder: Builder, transactional_id: Option<TransactionalId>) -> Vec<u8> {
        use produce_request::*;
        let partition = message!(PartitionProduceData { records: Some(example(builder).finish().into()) });
        let topic = message!(TopicProduceData {
            name: text(topic),
            topic_id: topic_id(topic),
            partition_data: vec![partition],
        });
        self.frame(message!(ProduceRequest {
            acks: -1,
            transactional_id: transactional_id,
            topic_data: vec![topic]
        }))
    }

    fn fetch(&self, topic: &str, session_epoch: i32) -> Vec<u8> {
        use fetch_request::*;
        let partitions = vec![message!(FetchPartition { partition_max_bytes: 999 })];
        let topic =
            message!(FetchTopic { topic: text(topic), topic_id: topic_id(topic), partitions: partitions });
        self.frame(message!(FetchRequest {
            isolation_level: 1,
            session_epoch: session_epoch,
            topics: vec![topic]
        }))
    }

    pub fn records(&self) -> Frames {
        use list_offsets_request::*;
        let partitions = vec![message!(ListOffsetsPartition { timestamp: 5 })];
        let topics = vec![message!(ListOffsetsTopic { name: text("a"), partitions: partitions })];
        vec![
            self.produce("a", Builder::new(0).producer(1 << 40, 0, 3 * self.round as i32), None),
            self.produce("c", Builder::new(0).codec(Codec::Snappy), None),
            self.produce("d", Builder::new(0), None),
            self.produce("t", Builder::new(0), None),
            self.fetch("v", -1),
            self.fetch("t", 0),
            self.frame(message!(ListOffsetsRequest { topics: topics })),
        ]
    }

    fn transaction(&self) -> Frames {
        use add_partitions_to_txn_request::*;
        use txn_offset_commit_request::*;
        let (id, producer_id) = (|| self.name::<TransactionalId>("a"), ProducerId(self.producer_id));
        let write = |epoch| {
            let topics = vec![message!(AddPartitionsToTxnTopic { name: text("a"), partitions: vec![0] })];
            let enrol = message!(AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: id(),
                v3_and_below_producer_id: producer_id,
                v3_and_below_producer_epoch: epoch,
                v3_and_below_topics: topics,
            });
            let batch = Builder::new(0).producer(producer_id.0, epoch, 0).transactional();
            [self.frame(enrol), self.produce("a", batch, Some(id()))]
        };
        let partitions = vec![TxnOffsetCommitRequestPartition::default()];
        let topics = vec![message!(TxnOffsetCommitRequestTopic { name: text("a"), partitions: partitions })];
        let init =
            message!(InitProducerIdRequest { transactional_id: Some(id()), transaction_timeout_ms: 9000 });
        let offsets_and_end = [
            self.frame(message!(AddOffsetsToTxnRequest {
                transactional_id: id(),
                producer_id: producer_id,
                group_id: text("o"),
            })),
            self.frame(message!(TxnOffsetCommitRequest {
                transactional_id: id(),
                producer_id: producer_id,
                group_id: text("o"),
                topics: topics,
            })),
            self.frame(message!(EndTxnRequest {
                transactional_id: id(),
                producer_id: producer_id,
                committed: self.round == 1,
            })),
        ];
        let left_open = if self.round == 0 { &[][..] } else { &write(1) };
        [&[self.frame(init)][..], &write(0), &offsets_and_end, &[self.fetch("a", -1)], left_open].concat()
    }

    fn commit(&self, group: &str, member: &str) -> Vec<u8> {
        use offset_commit_request::*;
        let partitions = vec![message!(OffsetCommitRequestPartition { committed_offset: 1 })];
        self.frame(message!(OffsetCommitRequest {
            group_id: self.name(group),
            generation_id_or_member_epoch: 1,
            member_id: text(member),
            topics: vec![message!(OffsetCommitRequestTopic { name: text("a"), partitions: partitions })],
        }))
    }

    fn classic(&self) -> Frames {
        let member = &format!("i-{MEMBER_UUID}");
        let subscription = b"\0\0\0\0\0\x01\0\x01a\xff\xff\xff\xff"[..].into();
        let protocol = message!(join_group_request::JoinGroupRequestProtocol {
            name: text("range"),
            metadata: subscription
        });
        let assignment = message!(sync_group_request::SyncGroupRequestAssignment {
            member_id: text(member),
            assignment: b"\0\0\0\0\0\x01\0\x01a\0\0\0\x01\0\0\0\0\xff\xff\xff\xff"[..].into(),
        });
        let mut sync = message!(SyncGroupRequest { group_id: self.name("a"), generation_id: 1 });
        (sync.member_id, sync.assignments) = (text(member), vec![assignment]);
        vec![
            self.frame(message!(JoinGroupRequest {
                group_id: self.name("a"),
                group_instance_id: Some(text("i")),
                session_timeout_ms: 9000,
                protocol_type: text("consumer"),
                protocols: vec![protocol],
            })),
            self.frame(sync),
            self.frame(message!(HeartbeatRequest {
                group_id: self.name("a"),
                generation_id: 1,
                member_id: text(member)
            })),
            self.commit("a", member),
            self.frame(message!(DescribeGroupsRequest { groups: vec![self.name("a")] })),
        ]
    }

    fn consumer(&self) -> Frames {
        let beat = message!(ConsumerGroupHeartbeatRequest { group_id: self.name("b"), member_id: text("m") });
        let join = beat.clone().with_rebalance_timeout_ms(9000).with_topic_partitions(Some(Vec::new()));
        vec![
            self.frame(join.clone().with_subscribed_topic_names(Some(vec![text("a")]))),
            self.commit("b", "m"),
            self.frame(join.with_member_id(text("n")).with_subscribed_topic_regex(Some(text("[a-c].*")))),
            self.frame(beat.with_member_epoch(1)),
            self.frame(message!(ConsumerGroupDescribeRequest { group_ids: vec![self.name("b")] })),
        ]
    }

    fn share(&self) -> Frames {
        use alter_share_group_offsets_request::*;
        use share_fetch_request::*;
        let partitions = vec![AlterShareGroupOffsetsRequestPartition::default()];
        let topic =
            message!(AlterShareGroupOffsetsRequestTopic { topic_name: text("a"), partitions: partitions });
        let fetch = |epoch, acknowledgements| {
            let partitions = vec![message!(FetchPartition { acknowledgement_batches: acknowledgements })];
            self.frame(message!(ShareFetchRequest {
                group_id: Some(self.name("s")),
                member_id: Some(text("m")),
                share_session_epoch: epoch,
                max_records: 3,
                batch_size: 3,
                topics: vec![message!(FetchTopic { topic_id: topic_id("a"), partitions: partitions })],
            }))
        };
        vec![
            self.frame(message!(AlterShareGroupOffsetsRequest {
                group_id: self.name("s"),
                topics: vec![topic]
            })),
            self.frame(message!(ShareGroupHeartbeatRequest {
                group_id: self.name("s"),
                member_id: text("m"),
                subscribed_topic_names: Some(vec![text("a")]),
            })),
            fetch(0, Vec::new()),
            fetch(
                1,
                vec![message!(AcknowledgementBatch { last_offset: 2, acknowledge_types: vec![1, 2, 3] })],
            ),
        ]
    }

    fn admin(&self) -> Frames {
        use create_topics_request::*;
        use delete_records_request::*;
        use incremental_alter_configs_request::*;
        let config = message!(CreatableTopicConfig { name: text("retention.ms"), value: Some(text("1")) });
        let mut topic =
            message!(CreatableTopic { name: text("x"), num_partitions: 1, replication_factor: 1 });
        topic.configs.push(config);
        let growth = message!(create_partitions_request::CreatePartitionsTopic {
            name: text("x"),
            count: 3,
            assignments: None
        });
        let change = |kind, resource: &str, name, value| {
            let configs = vec![message!(AlterableConfig { name: text(name), value: Some(text(value)) })];
            message!(AlterConfigsResource {
                resource_type: kind,
                resource_name: text(resource),
                configs: configs
            })
        };
        let resources = vec![
            change(2, "x", "segment.ms", "9"),
            change(4, "", "log.retention.ms", "999999999"),
            change(32, "s", "share.auto.offset.reset", "by_duration:PT1H"),
        ];
        let partitions = vec![message!(DeleteRecordsPartition { offset: 1 + self.round as i64 })];
        let trim = message!(DeleteRecordsTopic { name: text("t"), partitions: partitions });
        let doomed = message!(delete_topics_request::DeleteTopicState { name: Some(text("x")) });
        // Allows everything on the topics that start with an x.
        let acl = message!(create_acls_request::AclCreation {
            resource_type: 2,
            resource_name: text("x"),
            resource_pattern_type: 4,
            principal: text("User:*"),
            host: text("*"),
            operation: 2,
            permission_type: 3,
        });
        vec![
            self.frame(message!(CreateAclsRequest { creations: vec![acl] })),
            self.frame(message!(CreateTopicsRequest { topics: vec![topic] })),
            self.frame(message!(CreatePartitionsRequest { topics: vec![growth] })),
            self.frame(message!(IncrementalAlterConfigsRequest { resources: resources })),
            self.frame(message!(DeleteRecordsRequest { topics: vec![trim] })),
            self.frame(message!(MetadataRequest { topics: None })),
            self.frame(message!(DeleteTopicsRequest { topics: vec![doomed] })),
        ]
    }
}
