//! What a load looks like on the wire.

/// A record's key, lengths and deltas, at most.
const RECORD_OVERHEAD_BYTES: u64 = 32;
/// A batch's header and its topic's entry in a request, at most.
const BATCH_OVERHEAD_BYTES: u64 = 128;
/// Below the 100 MiB that brokers accept by default.
const MAX_REQUEST_BYTES: u64 = 64 << 20;
/// Each connection holds its request twice: as batches, and encoded.
const MAX_BYTES_OF_ALL_CONNECTIONS: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
pub enum Acks {
    #[serde(rename = "all")]
    All = -1,
    #[value(name = "1")]
    #[serde(rename = "1")]
    Leader = 1,
    #[value(name = "0")]
    #[serde(rename = "0")]
    None = 0,
}

/// All counts are at least 1.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Shape {
    /// The size of a value. Rates count only these bytes.
    pub record_bytes: u32,
    pub records_per_batch: u32,
    /// A connection with fewer partitions sends one batch for each.
    pub batches_per_request: u16,
    /// To each leader.
    pub connections: u16,
    /// On each connection.
    pub in_flight: u16,
    pub acks: Acks,
    pub idempotent: bool,
    /// Whether a consumer tails every partition meanwhile.
    pub follow: bool,
}

impl Shape {
    /// Lowers the batches in a request to what a connection's share of the partitions allows, and refuses
    /// requests that are too large.
    pub fn fit(mut self, partitions: u32) -> Result<Shape, String> {
        let share = partitions.div_ceil(self.connections.into());
        self.batches_per_request = self.batches_per_request.min(share.try_into().unwrap_or(u16::MAX));
        let record_bytes = u64::from(self.record_bytes) + RECORD_OVERHEAD_BYTES;
        let batch_bytes = record_bytes * u64::from(self.records_per_batch) + BATCH_OVERHEAD_BYTES;
        let request_bytes = batch_bytes * u64::from(self.batches_per_request);
        let limit_bytes = MAX_REQUEST_BYTES.min(MAX_BYTES_OF_ALL_CONNECTIONS / u64::from(self.connections));
        if request_bytes > limit_bytes {
            return Err(format!(
                "a request would take {request_bytes} bytes, and the limit with {} connections is \
                 {limit_bytes}: lower --batch-size or --batches-per-request",
                self.connections
            ));
        }
        Ok(self)
    }
}
