//! Writes the responses whose newest version the protocol crate lacks. All their versions are flexible.

use bytes::{BufMut, Bytes};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use uuid::Uuid;

use crate::broker::shares::PartitionKey;
use crate::kafka::frame::{Parts, put_varint};
use crate::kafka::reply::put_header;
use crate::kafka::{Frame, Violation};
use crate::shares::Refusal;

const FLEXIBLE_HEADER: i16 = 1;

pub struct Encoder {
    pub fields: Vec<u8>,
    parts: Parts,
}

impl Encoder {
    pub fn new(correlation_id: i32) -> Encoder {
        Self::throttled(correlation_id, 0)
    }

    /// Writes the header, and the throttle time with which every response begins.
    pub fn throttled(correlation_id: i32, throttle_time_ms: i32) -> Encoder {
        let mut fields = Vec::with_capacity(128);
        put_header(&mut fields, correlation_id, FLEXIBLE_HEADER);
        fields.put_i32(throttle_time_ms);
        Encoder { fields, parts: Parts::default() }
    }

    pub fn length(&mut self, length: usize) {
        put_varint(&mut self.fields, length + 1);
    }

    pub fn string(&mut self, text: &str) {
        self.length(text.len());
        self.fields.put_slice(text.as_bytes());
    }

    /// An error code and its message, which is null for none.
    pub fn error(&mut self, refusal: Option<Refusal>) {
        self.fields.put_i16(refusal.map_or(0, |Refusal(error, _)| error.code()));
        match refusal {
            Some(Refusal(_, reason)) => self.string(reason),
            None => self.fields.put_u8(0),
        }
    }

    /// An array of structures.
    pub fn each<T>(&mut self, items: impl ExactSizeIterator<Item = T>, mut put: impl FnMut(&mut Self, T)) {
        self.length(items.len());
        for item in items {
            put(self, item);
            self.end_struct();
        }
    }

    /// How ShareFetch and ShareAcknowledge both end: the partitions by topic, each with its index and then what
    /// `put` writes, and no addresses of other leaders.
    pub fn partitions<T>(
        &mut self,
        partitions: impl IntoIterator<Item = (PartitionKey, T)>,
        mut put: impl FnMut(&mut Self, T),
    ) {
        let mut topics: IndexMap<Uuid, Vec<(i32, T)>, RandomState> = IndexMap::default();
        for ((topic, index), answer) in partitions {
            topics.entry(topic).or_default().push((index, answer));
        }
        self.each(topics.into_iter(), |out, (topic, partitions)| {
            out.fields.put_slice(topic.as_bytes());
            out.each(partitions.into_iter(), |out, (index, answer)| {
                out.fields.put_i32(index);
                put(out, answer);
            });
        });
        self.length(0);
    }

    /// Clients look at a leader's id and epoch only after an error that says it has moved, and without them ask for
    /// metadata.
    pub fn no_new_leader(&mut self, refusal: Option<Refusal>) {
        let none = if refusal.is_some_and(|it| it.0 == ResponseError::NotLeaderOrFollower) { -1 } else { 0 };
        self.fields.put_i32(none);
        self.fields.put_i32(none);
        self.end_struct();
    }

    /// They go to the socket from where they lie.
    pub fn records(&mut self, parts: Vec<Bytes>) {
        self.length(parts.iter().map(Bytes::len).sum());
        self.parts.put(&mut self.fields, parts);
    }

    pub fn end_struct(&mut self) {
        let tagged_fields = 0;
        self.fields.put_u8(tagged_fields);
    }

    pub fn finish(mut self) -> Result<Frame, Violation> {
        self.end_struct();
        self.parts.into_frame(self.fields)
    }
}
