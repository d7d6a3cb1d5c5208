//! `trunkline consume`: prints records. A group's offset moves only past those that have been written out.

mod format;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;

use indicatif::ProgressBar;
use kafka_protocol::messages::GroupId;

use self::format::Format;
use super::selection::{Selection, select, selection};
use super::target::{Target, text};
use super::time::parse_place;
use super::{Failure, show};
use crate::admin::FoundRecord;
use crate::batch::Record;
use crate::broker::find::MessageId;
use crate::client::{Cluster, Consumer, Cursor, Fetched, GroupKind, Isolation, Offsets, Place};
use crate::progress;

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// TOPIC, or TOPIC:0,1 for some of its partitions
    #[arg(required = true, value_parser = selection)]
    topics: Vec<Selection>,
    /// start, end, end-100, an offset, or a time such as -2h or 2026-03-01
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true, default_value = "start", value_parser = parse_place)]
    from: Place,
    /// Stop before this place [default: the present end]
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true, value_parser = parse_place)]
    until: Option<Place>,
    /// Wait for new records, as `--from end` does too
    #[arg(short, long, conflicts_with = "until")]
    follow: bool,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Go on from this group's offsets where it has any, and commit to it. It does not join the group
    #[arg(short, long)]
    group: Option<String>,
    /// Also the records of open and aborted transactions
    #[arg(long)]
    uncommitted: bool,
    /// %v value, %k key, %h headers, %t topic, %p partition, %o offset, %d time, %T milliseconds, %i id, \t, \n
    #[arg(long, default_value = r"%v\n", conflicts_with = "json", value_parser = Format::parse)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

pub(super) async fn run(arguments: Arguments) -> Result<(), Failure> {
    let cluster = &mut arguments.target.connect().await?;
    let group = arguments.group.as_deref().map(text::<GroupId>);
    let mut consumer = arguments.open(cluster, group.as_ref()).await?;
    let is_terminal = io::stdout().is_terminal();
    let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout().lock());
    let bar =
        if is_terminal || !goes_to_file() { ProgressBar::hidden() } else { progress::counter("consuming") };
    let (limit, mut count) = (arguments.limit.unwrap_or(u64::MAX), 0);
    while count < limit && !consumer.is_done() {
        let mut moved = Offsets::new();
        for fetched in consumer.fetch(cluster).await? {
            let flow = consumer.take(&fetched, |record| {
                count += 1;
                match arguments.print(&fetched, record, is_terminal, &mut out) {
                    Ok(()) if count < limit => ControlFlow::Continue(()),
                    printed => ControlFlow::Break(printed),
                }
            })?;
            moved.insert(fetched.partition.clone(), consumer.cursors[&fetched.partition].next);
            if let ControlFlow::Break(printed) = flow {
                printed?;
                break;
            }
        }
        out.flush()?;
        bar.set_position(count);
        if let Some(group) = &group {
            cluster.set_group_offsets((group, GroupKind::Classic), &Vec::from_iter(moved)).await?;
        }
    }
    Ok(())
}

/// The far end of a pipe may write to the terminal that a count would be drawn on.
fn goes_to_file() -> bool {
    rustix::fs::fstat(io::stdout()).is_ok_and(|it| rustix::fs::FileType::from_raw_mode(it.st_mode).is_file())
}

impl Arguments {
    async fn open(&self, cluster: &mut Cluster, group: Option<&GroupId>) -> Result<Consumer, Failure> {
        let mut committed = Offsets::new();
        if let Some(id) = group {
            if cluster
                .describe_group(id)
                .await?
                .is_some_and(|it| !it.members.is_empty() || it.kind == GroupKind::Share)
            {
                return Err(
                    format!("{:?} has members, or is a share group; name another", id.as_str()).into()
                );
            }
            committed = cluster.group_offsets(id, GroupKind::Classic).await?;
        }
        let isolation = if self.uncommitted { Isolation::Uncommitted } else { Isolation::Committed };
        let partitions = select(cluster, &self.topics).await?;
        let bounds = cluster.bounds(&partitions, isolation).await?;
        let starts = cluster.locate((&partitions, &bounds), self.from).await?;
        let end = Place::BeforeEnd(0);
        let ends = match self.until {
            None if self.follow || self.from == end => vec![i64::MAX; partitions.len()],
            until => {
                let ends = cluster.locate((&partitions, &bounds), until.unwrap_or(end)).await?;
                ends.into_iter().zip(&bounds).map(|(end, bounds)| bounds.nearest(end)).collect()
            }
        };
        let cursors = partitions.into_iter().zip(bounds).zip(starts.into_iter().zip(ends)).map(
            |((partition, bounds), (start, until))| {
                // A group may stand beyond a transaction that is still open.
                let next = committed
                    .get(&partition)
                    .map_or(bounds.nearest(start), |offset| bounds.start.max(*offset));
                (partition, Cursor { next, until })
            },
        );
        let consumer = Consumer::new(cursors.collect(), isolation);
        if let Some(id) = group {
            // The next run must go on from here also in a partition that gives no record in this one.
            let new = consumer.cursors.iter().filter(|(partition, _)| !committed.contains_key(*partition));
            let starts = Vec::from_iter(new.map(|(partition, cursor)| (partition.clone(), cursor.next)));
            cluster.set_group_offsets((id, GroupKind::Classic), &starts).await?;
        }
        Ok(consumer)
    }

    fn print(
        &self,
        fetched: &Fetched,
        record: &Record<'_>,
        is_terminal: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let id =
            MessageId { topic: fetched.topic_id, partition: fetched.partition.index, offset: record.offset };
        match self.target.json {
            true => show::as_json(&FoundRecord::new(&fetched.partition.topic, id, record), out),
            false => self.format.write((&fetched.partition.topic, id), record, is_terminal, out),
        }
    }
}
