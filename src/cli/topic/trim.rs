//! Deleting a topic's oldest records.

use crate::cli::Failure;
use crate::cli::selection::{Selection, select, selection};
use crate::cli::table::{Table, row};
use crate::cli::time::parse_place;
use crate::client::{Cluster, Isolation, Place};

#[derive(clap::Args)]
pub struct Arguments {
    /// TOPIC, or TOPIC:0,1 for some of its partitions
    #[arg(value_parser = selection)]
    topic: Selection,
    /// The first record to keep: end, end-100, an offset, or a time such as -2h or 2026-03-01
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true, value_parser = parse_place)]
    before: Place,
    /// Show what would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(
    cluster: &mut Cluster,
    Arguments { topic, before, dry_run }: Arguments,
) -> Result<Table, Failure> {
    let partitions = select(cluster, &[topic]).await?;
    let bounds = cluster.bounds(&partitions, Isolation::Uncommitted).await?;
    let starts = cluster.locate((&partitions, &bounds), before).await?;
    let moves = || {
        partitions
            .iter()
            .zip(&bounds)
            .zip(&starts)
            .map(|((it, bounds), start)| (it, bounds, bounds.start.max(*start)))
    };
    if let Some((partition, bounds, start)) = moves().find(|(_, bounds, start)| *start > bounds.end) {
        let advice = "nothing was deleted. Name partitions as TOPIC:0,1, or use `--before end`";
        return Err(format!("{partition} ends at offset {}, before {start}; {advice}", bounds.end).into());
    }
    if !dry_run {
        let moved = moves().filter(|(_, bounds, start)| *start > bounds.start);
        cluster.trim(&Vec::from_iter(moved.map(|(partition, _, start)| (partition.clone(), start)))).await?;
    }
    let rows = moves().map(|(it, bounds, start)| row![it.index, bounds.start, start, bounds.end]);
    Ok(Table::new(&["partition", "old_start", "new_start", "end"], rows))
}
