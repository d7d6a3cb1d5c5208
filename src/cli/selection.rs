//! The arguments that name many topics or groups, or some of a topic's partitions.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

use super::Failure;
use super::target::text;
use crate::client::{Cluster, Partition};

/// Room for a million of the longest names.
const MAX_LIST_BYTES: u64 = 256 << 20;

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
