//! Kafka's own performance tools, as a second opinion from a client that is not ours.
//!
//! Each gives MB/s of values. The tools' own MB are 1,048,576 bytes, so their record rates are converted.

use crate::Outcome;
use crate::java::Java;
use crate::pace::Pace;
use crate::workload::RECORD_BYTES;

/// The rate after the first third of the records, in batches of four.
pub async fn produce(address: &str, topic: &str, records: u64, pace: &Pace) -> Outcome<f64> {
    let warm_up = records / 3;
    let options = format!(
        "--num-records {records} --warmup-records {warm_up} --record-size {RECORD_BYTES} --throughput -1 \
         --command-property acks=all enable.idempotence=true batch.size=1200"
    );
    let printed = run("ProducerPerformance", address, topic, &options, pace).await?;
    // It exits with 0 even if records were refused, but then counts fewer.
    let summary = format!("{} steady state records sent, ", records - warm_up);
    let rate = printed.lines().find_map(|line| line.strip_prefix(&summary)?.split(' ').next());
    megabytes_per_second(rate, &printed)
}

/// The rate once the consumer has joined its group.
pub async fn consume(address: &str, topic: &str, records: u64, pace: &Pace) -> Outcome<f64> {
    let options = format!("--num-records {records} --timeout 60000");
    let printed = run("ConsumerPerformance", address, topic, &options, pace).await?;
    let header = printed.lines().find(|line| line.starts_with("start.time")).unwrap_or_default();
    let totals = printed.lines().rfind(|line| line.starts_with(|first: char| first.is_ascii_digit()));
    let column = |name| Some(header.split(", ").zip(totals?.split(", ")).find(|(it, _)| *it == name)?.1);
    let has_all = column("data.consumed.in.nMsg") == Some(&records.to_string());
    megabytes_per_second(column("fetch.nMsg.sec").filter(|_| has_all), &printed)
}

async fn run(tool: &str, address: &str, topic: &str, options: &str, pace: &Pace) -> Outcome<String> {
    let words =
        format!("org.apache.kafka.tools.{tool} --bootstrap-server {address} --topic {topic} {options}");
    Java::start(pace.tool_jvm_options, &Vec::from_iter(words.split_whitespace()))?.output().await
}

fn megabytes_per_second(records_per_second: Option<&str>, printed: &str) -> Outcome<f64> {
    let rate: Option<f64> = records_per_second.and_then(|rate| rate.parse().ok());
    let rate = rate.ok_or_else(|| format!("a tool did not move every record: {printed:?}"))?;
    Ok(rate * f64::from(RECORD_BYTES) / 1e6)
}
