//! A group's members, offsets and lag.

use std::collections::{BTreeMap, BTreeSet};

use crate::cli::Failure;
use crate::cli::table::{Sheet, Table, row};
use crate::cli::target::text;
use crate::client::{Cluster, GroupKind, Isolation};

pub async fn run(cluster: &mut Cluster, id: &str) -> Result<Sheet, Failure> {
    let group = cluster.describe_group(&text(id)).await?.ok_or_else(|| super::missing(id))?;
    let offsets = cluster.group_offsets(&text(id), group.kind).await?;
    let mut readers = BTreeMap::<_, Vec<&str>>::new();
    for member in &group.members {
        member.partitions.iter().for_each(|it| readers.entry(it).or_default().push(&member.id));
    }
    let partitions = BTreeSet::from_iter(offsets.keys().chain(readers.keys().copied()).cloned());
    let led = cluster.led(&partitions).await?;
    let bounds = BTreeMap::from_iter(led.iter().zip(cluster.bounds(&led, Isolation::Uncommitted).await?));
    let mut total = 0;
    let rows = partitions.iter().map(|partition| {
        let (offset, bounds) = (offsets.get(partition), bounds.get(partition));
        let lag = offset.zip(bounds).map(|(offset, bounds)| bounds.end - bounds.nearest(*offset));
        total += lag.unwrap_or(0);
        let end = bounds.map(|it| it.end);
        let members = readers.get(partition).map_or(&[][..], Vec::as_slice);
        row![partition.topic.as_str(), partition.index, offset, end, lag, members]
    });
    let offsets = Table::new(&["topic", "partition", "offset", "end", "lag", "members"], rows);
    let members = group
        .members
        .iter()
        .map(|it| row![it.id.as_str(), it.client_id.as_str(), it.host.as_str(), it.partitions.len()]);
    let kind = match group.kind {
        GroupKind::Classic => "classic",
        GroupKind::Consumer => "consumer",
        GroupKind::Share => "share",
    };
    Ok(Sheet::default()
        .fact("group", id)
        .fact("type", kind)
        .fact("state", group.state.as_str())
        .fact("assignor", Some(group.assignor.as_str()).filter(|it| !it.is_empty()))
        .fact("lag", total)
        .table("members", Table::new(&["member", "client_id", "host", "partitions"], members))
        .table("offsets", offsets))
}
