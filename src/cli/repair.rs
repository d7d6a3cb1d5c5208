//! `trunkline repair`: takes damage out of a stopped broker's log, and says what was lost.

use std::io::{self, Write};
use std::sync::Arc;

use super::Failure;
use super::arguments::SettingsArguments;
use crate::broker::{self, Repaired};
use crate::catalog::{Catalog, OFFSETS_TOPIC};
use crate::store::QueueId;
use crate::store::fs::DiskFs;
use crate::store::repair::{Damage, LostOffsets};

pub(super) fn run(arguments: SettingsArguments) -> Result<(), Failure> {
    let settings = arguments.into_builder()?.build()?;
    for warning in settings.warnings() {
        tracing::warn!("{warning}");
    }
    let repaired = broker::repair(&settings, Arc::new(DiskFs))?;
    Ok(print(&repaired, &mut io::stdout().lock())?)
}

fn print(Repaired { report, catalog, found_topics }: &Repaired, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Verified {} intact entries in {} segment(s).", report.entries, report.segments)?;
    if report.is_healthy() {
        return writeln!(out, "The log has no damage, and nothing was changed.");
    }
    for Damage { path, places, positions, reason, copy } in &report.damage {
        writeln!(out, "{path:?}: {reason}")?;
        write!(out, "  gave up {} bytes from byte {}", places.end - places.start, places.start)?;
        if !positions.is_empty() {
            write!(out, ", within positions {} to {}", positions.start, positions.end.0 - 1)?;
        }
        match copy {
            Some(copy) => writeln!(out, "; a copy is in {copy:?}")?,
            None => writeln!(out, "; there was nothing to copy")?,
        }
    }
    for LostOffsets { queue, offsets } in &report.lost_offsets {
        writeln!(
            out,
            "Lost offsets {} to {} of {}.",
            offsets.start,
            offsets.end.plus(-1),
            name(catalog, *queue)
        )?;
    }
    for LostOffsets { queue, offsets } in &report.lost_aborts {
        writeln!(
            out,
            "Lost an abort: read_committed consumers now get its records, among offsets {} to {} of {}.",
            offsets.start,
            offsets.end.plus(-1),
            name(catalog, *queue)
        )?;
    }
    if report.restored_records > 0 {
        writeln!(
            out,
            "Restored {} of the broker's own records from the checkpoint.",
            report.restored_records
        )?;
    }
    for topic in found_topics {
        writeln!(out, "The records of a lost topic are now in the topic {:?}.", topic.name)?;
    }
    if let Some(identity) = &report.new_meta {
        let (cluster_id, node_id) = (&identity.log.cluster_id, identity.node_id);
        writeln!(out, "Made `meta` again, for cluster.id {cluster_id:?} and node.id {node_id}.")?;
    }
    writeln!(out, "Repaired. The next start reads the whole log once.")
}

fn name(catalog: &Catalog, queue: QueueId) -> String {
    match catalog.topic_of(queue).and_then(|topic| Some((&topic.name, topic.partition_of(queue)?))) {
        Some((topic, partition)) => format!("topic {topic:?} partition {partition}"),
        None if queue == QueueId::CATALOG => "the catalog".into(),
        None if queue == QueueId::STARTS => "the log start offsets".into(),
        None if queue == QueueId::DELAYS => "the progress of delayed delivery".into(),
        None if queue.is_group() => {
            format!("topic {OFFSETS_TOPIC:?} partition {}", queue.0 - QueueId::FIRST_GROUP.0)
        }
        None if queue.is_transaction() => "the state of transactions".into(),
        None if queue.is_share() => "the state of share groups".into(),
        None => format!("queue {queue}, whose topic is deleted or lost"),
    }
}
