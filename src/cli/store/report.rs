//! Saying what is damaged in a log, what is lost with it, and what a repair would do.

use std::io::{self, Write};
use std::ops::Range;

use crate::batch::{Offset, Outcome};
use crate::broker::offline::Outlook;
use crate::catalog::{Catalog, OFFSETS_TOPIC};
use crate::store::QueueId;
use crate::store::repair::{Damage, Ending, LostOffsets, MendedTransaction, Report};

pub fn print(
    report: &Report,
    Outlook { catalog, found_topics }: &Outlook,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "Verified {} intact entries in {} segment(s).", report.entries, report.segments)?;
    for damage in &report.damage {
        writeln!(out, "{}", describe(damage))?;
    }
    let among = |queue, offsets: &Range<Offset>| {
        format!("offsets {} to {} of {}", offsets.start, offsets.end.plus(-1), name(catalog, queue))
    };
    for LostOffsets { queue, offsets } in &report.lost_offsets {
        writeln!(out, "Lost {}.", among(*queue, offsets))?;
    }
    if report.has_untold_losses {
        writeln!(
            out,
            "Some lost entries are in no index or checkpoint. Any that were the last of their partition cannot be \
             named, and their offsets will be used again."
        )?;
    }
    if report.torn_bytes > 0 {
        let bytes = report.torn_bytes;
        writeln!(
            out,
            "A repair also sets aside the log's last {bytes} bytes, which a crash seems to have torn."
        )?;
    }
    for MendedTransaction { queue, offsets, ending } in &report.transactions {
        let fate = match ending {
            Ending::Known(Outcome::Commit) => "has lost its commit, which a repair restores",
            Ending::Known(Outcome::Abort) => "has lost its abort, which a repair restores",
            Ending::Unknown => "has lost every trace of its outcome, so a repair aborts it",
            Ending::InDoubt => {
                "may have lost its marker; it ends as its producer's next one does, or times out"
            }
        };
        writeln!(out, "A transaction among {} {fate}.", among(*queue, offsets))?;
    }
    if report.restored_records > 0 {
        let count = report.restored_records;
        writeln!(out, "A repair restores {count} of the broker's own records from the checkpoint.")?;
    }
    for topic in found_topics {
        writeln!(out, "A repair puts the records of a lost topic in the topic {:?}.", topic.name)?;
    }
    if let Some(identity) = &report.new_meta {
        let (cluster_id, node_id) = (&identity.log.cluster_id, identity.node_id);
        writeln!(
            out,
            "`meta` is missing or damaged. A repair makes it again, for cluster.id {cluster_id:?} and node.id {node_id}."
        )?;
    }
    Ok(())
}

pub fn describe(Damage { path, places, positions, reason }: &Damage) -> String {
    let (bytes, start) = (places.end - places.start, places.start);
    let within = match positions.is_empty() {
        true => String::new(),
        false => format!(", within positions {} to {}", positions.start, positions.end.0 - 1),
    };
    format!("{path:?} is damaged for {bytes} bytes from byte {start}{within}: {reason}")
}

pub fn name(catalog: &Catalog, queue: QueueId) -> String {
    match partition(catalog, queue) {
        Some((topic, partition)) => format!("topic {topic:?} partition {partition}"),
        None if queue.is_aborts() => format!("the aborts of {}", name(catalog, queue.owner())),
        None if queue == QueueId::CATALOG => "the catalog".into(),
        None if queue == QueueId::STARTS => "the log start offsets".into(),
        None if queue == QueueId::FENCES => "the epochs of other replica sets".into(),
        None if queue == QueueId::DELAYS => "the progress of delayed delivery".into(),
        None if queue.is_transaction() => "the state of transactions".into(),
        None if queue.is_share() => "the state of share groups".into(),
        None => format!("queue {queue}, whose topic is deleted or lost"),
    }
}

/// The group queues hold records before their topic appears.
pub fn partition(catalog: &Catalog, queue: QueueId) -> Option<(&str, i32)> {
    match catalog.topic_of(queue) {
        Some(topic) => Some((&topic.name, topic.partition_of(queue)?)),
        None => queue.is_group().then(|| (OFFSETS_TOPIC, (queue.0 - QueueId::FIRST_GROUP.0) as i32)),
    }
}
