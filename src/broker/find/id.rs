//! A message id: a topic's id, a partition and an offset, as one string.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use crate::batch::Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId {
    pub topic: Uuid,
    pub partition: i32,
    pub offset: Offset,
}

/// The topic's id is spelt as Kafka's tools spell it.
impl fmt::Display for MessageId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}", URL_SAFE_NO_PAD.encode(self.topic), self.partition, self.offset)
    }
}

impl FromStr for MessageId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (topic, place) = text.split_once(':')?;
            let (partition, offset) = place.split_once(':')?;
            let topic = Uuid::from_slice(&URL_SAFE_NO_PAD.decode(topic).ok()?).ok()?;
            Some(Self { topic, partition: partition.parse().ok()?, offset: Offset(offset.parse().ok()?) })
        };
        let id = parse().filter(|id| id.partition >= 0 && id.offset.0 >= 0);
        id.ok_or("A message id is TOPIC_ID:PARTITION:OFFSET, such as q1Sh-9_ISia_zwGINzRvyQ:0:17.")
    }
}
