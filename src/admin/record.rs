//! A record as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::batch::Record;
use crate::broker::find::MessageId;

/// Text as a string, and any other bytes as an object, so that neither can be taken for the other.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Data {
    Text(String),
    Binary { base64: String },
}

impl From<&[u8]> for Data {
    fn from(bytes: &[u8]) -> Data {
        str::from_utf8(bytes)
            .map_or_else(|_| Data::Binary { base64: STANDARD.encode(bytes) }, |it| Data::Text(it.into()))
    }
}

impl Data {
    pub fn into_bytes(self) -> Result<Vec<u8>, &'static str> {
        match self {
            Data::Text(text) => Ok(text.into()),
            Data::Binary { base64 } => STANDARD.decode(base64).map_err(|_| "its base64 is malformed"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct FoundHeader {
    pub key: Data,
    pub value: Option<Data>,
}

#[derive(Serialize, Deserialize)]
pub struct FoundRecord {
    pub id: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// Milliseconds since 1970, or -1 for none.
    pub timestamp: i64,
    pub key: Option<Data>,
    pub value: Option<Data>,
    pub headers: Vec<FoundHeader>,
}

impl FoundRecord {
    pub fn new(topic: &str, id: MessageId, record: &Record<'_>) -> Self {
        let headers =
            record.headers().map(|it| FoundHeader { key: it.key.into(), value: it.value.map(Data::from) });
        Self {
            id: id.to_string(),
            topic: topic.to_owned(),
            partition: id.partition,
            offset: id.offset.0,
            timestamp: record.timestamp_ms,
            key: record.key.map(Data::from),
            value: record.value.map(Data::from),
            headers: headers.collect(),
        }
    }
}
