//! Moving a group's offsets.

use kafka_protocol::messages::GroupId;

use crate::cli::Failure;
use crate::cli::selection::{Selection, select, selection};
use crate::cli::table::{Table, row};
use crate::cli::target::text;
use crate::cli::time::parse_place;
use crate::client::{Cluster, GroupKind, Isolation, Place};

#[derive(clap::Args)]
pub struct Arguments {
    group: String,
    /// start, end, end-100, an offset, or a time such as -2h or 2026-03-01
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true, value_parser = parse_place)]
    #[arg(required_unless_present = "by")]
    to: Option<Place>,
    /// Move each offset by this much, backwards if it is negative
    #[arg(long, value_name = "N", allow_hyphen_values = true, conflicts_with = "to")]
    by: Option<i64>,
    /// TOPIC, or TOPIC:0,1; may be repeated [default: wherever the group has an offset]
    #[arg(short, long, value_parser = selection)]
    topic: Vec<Selection>,
    /// Show the new offsets, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(
    cluster: &mut Cluster,
    Arguments { group, to, by, topic, dry_run }: Arguments,
) -> Result<Table, Failure> {
    let id: GroupId = text(&group);
    let kind = match cluster.describe_group(&id).await? {
        None if topic.is_empty() => {
            return Err(format!("{}, and --topic makes a new one", super::missing(&group)).into());
        }
        Some(found) if !found.members.is_empty() && !dry_run => {
            let count = found.members.len();
            return Err(format!(
                "the group {group:?} has {count} member(s), which would undo it; stop them first"
            )
            .into());
        }
        found => found.map_or(GroupKind::Classic, |it| it.kind),
    };
    let old = cluster.group_offsets(&id, kind).await?;
    let mut partitions =
        if topic.is_empty() { old.keys().cloned().collect() } else { select(cluster, &topic).await? };
    partitions.retain(|it| to.is_some() || old.contains_key(it));
    if partitions.is_empty() {
        return Err(format!("the group {group:?} has no offsets to move; give --topic and --to").into());
    }
    let bounds = cluster.bounds(&partitions, Isolation::Uncommitted).await?;
    let wanted = match to {
        Some(place) => cluster.locate((&partitions, &bounds), place).await?,
        None => partitions.iter().map(|it| old[it].saturating_add(by.unwrap_or(0))).collect(),
    };
    let new = bounds.iter().zip(wanted).map(|(bounds, offset)| bounds.nearest(offset));
    let new: Vec<_> = partitions.into_iter().zip(new).collect();
    if !dry_run {
        cluster.set_group_offsets((&id, kind), &new).await?;
    }
    let rows = new.iter().map(|(it, offset)| row![it.topic.as_str(), it.index, old.get(it), offset]);
    Ok(Table::new(&["topic", "partition", "old_offset", "new_offset"], rows))
}
