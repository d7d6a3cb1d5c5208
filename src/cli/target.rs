//! The arguments by which a command finds a Kafka cluster, and names things in it.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

use super::Failure;
use crate::client::{Cluster, Connector, Partition};

/// Room for a million of the longest names.
const MAX_LIST_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(super) struct Target {
    /// A broker of the cluster, or several with commas
    #[arg(short, long, global = true, value_name = "HOST:PORT", value_parser = addresses)]
    #[arg(env = "TRUNKLINE_BOOTSTRAP_SERVER", default_value = "127.0.0.1:9092")]
    bootstrap_server: String,
    /// A Kafka client's properties, with security.protocol and its ssl. and sasl. keys
    #[arg(long, global = true, value_name = "FILE", env = "TRUNKLINE_COMMAND_CONFIG")]
    command_config: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Target {
    pub async fn connect(&self) -> Result<Cluster, Failure> {
        let connector = Arc::new(Connector::load(self.command_config.as_deref())?);
        Ok(Cluster::connect(connector, &self.bootstrap_server).await?)
    }
}

pub(super) fn addresses(list: &str) -> Result<String, &'static str> {
    let is_address = |address: &str| {
        address.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<NonZero<u16>>().is_ok()
        })
    };
    if list.split(',').all(is_address) {
        Ok(list.into())
    } else {
        Err("expected HOST:PORT, such as 127.0.0.1:9092")
    }
}

/// As one of the protocol's kinds of text.
pub(super) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

pub(super) fn key_and_value(pair: &str) -> Result<(String, String), &'static str> {
    let pair = pair.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

/// In order, and each once. A lone `-` stands for the first field of each line of standard input.
pub(super) fn names<T: From<StrBytes>>(given: &[String]) -> Result<Vec<T>, Failure> {
    let mut names = BTreeSet::from_iter(given.iter().cloned());
    if names.remove("-") {
        let mut input = io::stdin().lock().take(MAX_LIST_BYTES);
        for line in (&mut input).lines() {
            let line = line.map_err(|error| format!("cannot read names from standard input: {error}"))?;
            names.extend(line.split('\t').next().filter(|name| !name.is_empty()).map(str::to_owned));
        }
        if input.limit() == 0 {
            return Err("standard input has more than 256 MiB of names".into());
        }
    }
    Ok(names.iter().map(|name| text(name)).collect())
}

/// A topic, or some of its partitions.
#[derive(Clone)]
pub(super) struct Selection {
    topic: TopicName,
    indexes: Option<BTreeSet<i32>>,
}

/// From `TOPIC` or `TOPIC:0,1`. No topic has a colon in its name.
pub(super) fn selection(given: &str) -> Result<Selection, &'static str> {
    let (topic, list) = given.split_once(':').map_or((given, None), |(topic, list)| (topic, Some(list)));
    let indexes = list.map(|list| list.split(',').map(|it| it.trim().parse()).collect()).transpose();
    Ok(Selection {
        topic: text(topic),
        indexes: indexes.map_err(|_| "expected TOPIC, or TOPIC:PARTITION,PARTITION")?,
    })
}

/// In order, and each once.
pub(super) async fn select(
    cluster: &mut Cluster,
    selections: &[Selection],
) -> Result<Vec<Partition>, Failure> {
    let mut all = BTreeSet::new();
    for Selection { topic, indexes } in selections {
        let partitions = cluster.partitions(std::slice::from_ref(topic)).await?;
        let count = partitions.len() as i32;
        if let Some(index) = indexes.iter().flatten().find(|it| !(0..count).contains(it)) {
            return Err(
                format!("{:?} has no partition {index}, only 0 to {}", topic.as_str(), count - 1).into()
            );
        }
        all.extend(
            partitions
                .into_iter()
                .filter(|it| indexes.as_ref().is_none_or(|wanted| wanted.contains(&it.index))),
        );
    }
    Ok(all.into_iter().collect())
}
