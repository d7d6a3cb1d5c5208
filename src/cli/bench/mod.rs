//! `trunkline bench`: one run of the load generator, from making its topics to deleting them.

mod arguments;
mod report;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

pub(super) use self::arguments::Arguments;
use self::report::Report;
use super::{Failure, raise_open_file_limit};
use crate::bench::{self, Interrupt, Load, Phase, Shape, Topics, read_back};
use crate::client::{Cluster, Connector};

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let shape = arguments.shape()?;
    let connector = Arc::new(Connector::load(arguments.command_config.as_deref())?);
    raise_open_file_limit();

    bench::runtime()?.block_on(async {
        let cluster = Cluster::connect(connector.clone(), &arguments.bootstrap_server).await?;
        let interrupt = Interrupt::watch().map_err(|error| format!("cannot watch for signals: {error}"))?;
        let mut topics = Topics::named(arguments.topics, arguments.partitions);
        let outcome = measure(&arguments, shape, cluster, &mut topics, &interrupt).await.and_then(|report| {
            let text =
                if arguments.json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
            Ok(writeln!(io::stdout(), "{text}")?)
        });
        if arguments.keep_topics {
            tracing::info!("kept the topics {}*", topics.prefix());
        } else if let Err(error) = topics.delete(connector, &arguments.bootstrap_server).await {
            let leftovers = format!("the topics {}* may be left: {error}", topics.prefix());
            return Err(outcome
                .err()
                .map_or(leftovers.clone(), |failure| format!("{failure}; {leftovers}"))
                .into());
        }
        outcome
    })
}

async fn measure(
    arguments: &Arguments,
    shape: Shape,
    mut cluster: Cluster,
    topics: &mut Topics,
    interrupt: &Interrupt,
) -> Result<Report, Failure> {
    let start = Instant::now();
    topics.create(&mut cluster, interrupt).await?;
    let work = async {
        let placement = topics.locate(&mut cluster).await?;
        let creation_seconds = start.elapsed().as_secs_f64();
        let mut load = Load::open(&placement, shape).await?;
        load.run(Phase::new("warming up", arguments.warm_up, arguments.rate)).await?;
        let produce = load.run(Phase::new("measuring", arguments.duration, arguments.rate)).await?;
        let read = match arguments.no_read_back {
            true => None,
            false => Some(read_back(&placement, &load.ledger(), 0..placement.partitions()).await?),
        };
        Ok(Report {
            topic_prefix: topics.prefix().into(),
            topics: arguments.topics,
            partitions: arguments.partitions,
            shape,
            rate: arguments.rate,
            creation_seconds,
            produce,
            read,
        })
    };
    interrupt.cancels(work).await
}
