//! One workload on one broker, from an empty directory to its figures.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use trunkline::unstable::bench::{Interrupt, Ledger, Load, Phase, Placement, Produced, Topics, read_back};

use crate::contender::Contender;
use crate::figures::{self, Figure};
use crate::harness::system::evict;
use crate::meters::{self, CpuMeter, CpuUse};
use crate::pace::Pace;
use crate::running::Running;
use crate::workload::{Kind, PARTITIONS_PER_TOPIC, RECORD_BYTES, Workload};
use crate::{Outcome, java, tools};

const TAIL_RECORDS_PER_SECOND: Option<NonZero<u64>> = NonZero::new(4000);
/// What loads a restarted broker's code for writing and reading.
const REHEARSAL: Workload = Workload { kind: Kind::Spread, partitions: 16 };

pub struct Trial<'a> {
    workload: Workload,
    contender: Contender,
    pace: &'a Pace,
    interrupt: &'a Interrupt,
    broker: Running,
    figures: Vec<(Figure, f64)>,
}

impl Trial<'_> {
    pub async fn run(
        workload: Workload,
        contender: Contender,
        pace: &Pace,
        interrupt: &Interrupt,
    ) -> Outcome<Vec<(Figure, f64)>> {
        let has_tools = workload.kind == Kind::Spread
            && workload.partitions <= PARTITIONS_PER_TOPIC
            && java::install().is_ok();
        let start = Instant::now();
        let mut broker = Running::start(contender, pace)?;
        broker.connect().await?;
        let started = Instant::now();
        let mut trial = Trial { workload, contender, pace, interrupt, broker, figures: Vec::new() };
        let (topics, placement) = trial.create(workload).await?;
        let (start_time, creation_time) = (started - start, started.elapsed());
        let mut load = Load::open(&placement, workload.shape()?).await?;
        match workload.kind {
            Kind::Spread | Kind::Topics | Kind::Bulk => {
                let produced = trial.flat_out(&mut load).await?;
                if contender.has_default_flush() {
                    trial.reads_and_restart(&topics, &placement, load).await?;
                }
                if has_tools {
                    trial.confirm(&produced).await?;
                }
            }
            Kind::Chatty => trial.chatty(&placement, load).await?,
            Kind::Tail => trial.tail(load).await?,
            Kind::Idle => trial.idle(load, start_time, creation_time).await?,
        }
        Ok(trial.figures)
    }

    async fn flat_out(&mut self, load: &mut Load) -> Outcome<Produced> {
        self.warm_up(load).await?;
        self.note(figures::DISK_RATE, meters::disk_megabytes_per_second(self.pace.disk_probe_bytes)?);
        self.measure(load, None, |produced, cpu| {
            let (rate, gigabytes) =
                (produced.throughput.megabytes_per_second, produced.throughput.bytes as f64 / 1e9);
            vec![(figures::PRODUCE_RATE, rate), (figures::CPU_PER_GIGABYTE, cpu.seconds / gigabytes)]
        })
        .await
    }

    /// Every read checks every record, so the cold ones also show that the kill has lost none.
    async fn reads_and_restart(
        &mut self,
        topics: &Topics,
        placement: &Arc<Placement>,
        load: Load,
    ) -> Outcome<()> {
        let (ledger, count) = (load.ledger(), self.workload.partitions);
        drop(load);
        // A first part warms the code up.
        read_back(placement, &ledger, 0..count.div_ceil(4)).await?;
        self.note(figures::WARM_READ, read_back(placement, &ledger, 0..count).await?.megabytes_per_second);

        self.broker.kill();
        let start = Instant::now();
        self.broker.restart()?;
        let placement = topics.locate(&mut self.broker.connect().await?).await?;
        self.note(figures::RESTART, start.elapsed().as_secs_f64());

        let (_, other) = self.create(REHEARSAL).await?;
        let mut rehearsal = Load::open(&other, REHEARSAL.shape()?).await?;
        rehearsal.run(self.phase("rehearsing", self.pace.warm_up_of(self.contender) / 5, None)).await?;
        read_back(&other, &rehearsal.ledger(), 0..REHEARSAL.partitions).await?;

        // The first partition is sure to hold records, however slow the broker was. It is then left out of
        // the rest, since the broker may keep its pages mapped.
        let (one, all) = (0..1, u32::from(count > 1)..count);
        self.read_cold(&placement, &ledger, one, [figures::COLD_READ_ONE, figures::COLD_READ_ONE_DISK])
            .await?;
        self.read_cold(&placement, &ledger, all, [figures::COLD_READ_ALL, figures::COLD_READ_ALL_DISK]).await
    }

    async fn read_cold(
        &mut self,
        placement: &Arc<Placement>,
        ledger: &Arc<Ledger>,
        partitions: Range<u32>,
        [rate, disk_share]: [Figure; 2],
    ) -> Outcome<()> {
        meters::sync_disk()?;
        evict(&self.broker.data_dir())?;
        let before_bytes = meters::disk_read_bytes(self.broker.process_id())?;
        let read = read_back(placement, ledger, partitions).await?;
        let disk_bytes = meters::disk_read_bytes(self.broker.process_id())? - before_bytes;
        self.figures
            .extend([(rate, read.megabytes_per_second), (disk_share, disk_bytes / read.bytes as f64)]);
        Ok(())
    }

    async fn confirm(&mut self, produced: &Produced) -> Outcome<()> {
        if self.contender.has_default_flush() {
            // It was restarted since its warm-up.
            let (_, placement) = self.create(REHEARSAL).await?;

            self.warm_up(&mut Load::open(&placement, REHEARSAL.shape()?).await?).await?;
        }
        let (topics, _) = self.create(self.workload).await?;
        // The tools take a count and not a time.
        let records = (produced.throughput.records / 2).clamp(100, self.pace.max_tool_records);
        let (address, topic) = (self.broker.address(), format!("{}0", topics.prefix()));
        let meter = CpuMeter::start(self.broker.process_id())?;
        self.note(figures::TOOL_PRODUCE, tools::produce(&address, &topic, records, self.pace).await?);
        self.note(
            figures::TOOL_CPU,
            meter.read()?.seconds / (records as f64 * f64::from(RECORD_BYTES) / 1e9),
        );
        if self.contender.has_default_flush() {
            self.note(figures::TOOL_CONSUME, tools::consume(&address, &topic, records, self.pace).await?);
        }
        Ok(())
    }

    async fn chatty(&mut self, placement: &Arc<Placement>, mut load: Load) -> Outcome<()> {
        self.warm_up(&mut load).await?;
        self.measure(&mut load, None, |produced, cpu| {
            let (rate, gigabytes) =
                (produced.throughput.records_per_second, produced.throughput.bytes as f64 / 1e9);
            vec![(figures::REQUEST_RATE, rate), (figures::CPU_PER_GIGABYTE, cpu.seconds / gigabytes)]
        })
        .await?;
        read_back(placement, &load.ledger(), 0..self.workload.partitions).await?;
        Ok(())
    }

    async fn tail(&mut self, mut load: Load) -> Outcome<()> {
        // Flat out first, because a light load warms a JVM slowly.
        self.warm_up(&mut load).await?;
        load.run(self.phase("slowing down", self.pace.warm_up / 2, TAIL_RECORDS_PER_SECOND)).await?;
        self.measure(&mut load, TAIL_RECORDS_PER_SECOND, |produced, cpu| {
            let delivery = produced.delivery_latency_ms.expect("the load has a follower");
            vec![
                (figures::RECORD_RATE, produced.throughput.records_per_second),
                (figures::DELIVERY_P50, delivery.p50),
                (figures::DELIVERY_P99, delivery.p99),
                (figures::CPU_PERCENT, cpu.percent),
            ]
        })
        .await?;
        Ok(())
    }

    async fn idle(&mut self, mut load: Load, start_time: Duration, creation_time: Duration) -> Outcome<()> {
        self.note(figures::START, start_time.as_secs_f64());
        self.note(figures::CREATION, creation_time.as_secs_f64());
        load.run(Phase { max_batches_each: 1, ..Phase::new("writing", Duration::from_secs(3600), None) })
            .await?;
        drop(load);
        tokio::time::sleep(self.pace.warm_up).await;
        let meter = CpuMeter::start(self.broker.process_id())?;
        tokio::time::sleep(self.pace.measurement).await;
        self.note(figures::CPU_PERCENT, meter.read()?.percent);
        self.note(figures::MEMORY, meters::memory_megabytes(self.broker.process_id())?);
        Ok(())
    }

    /// The topics go with the broker's directory.
    async fn create(&mut self, workload: Workload) -> Outcome<(Topics, Arc<Placement>)> {
        let (mut topics, mut cluster) = (workload.topics(), self.broker.connect().await?);
        topics.create(&mut cluster, self.interrupt).await?;
        let placement = topics.locate(&mut cluster).await?;
        Ok((topics, placement))
    }

    async fn warm_up(&self, load: &mut Load) -> Outcome<()> {
        load.run(self.phase("warming up", self.pace.warm_up_of(self.contender), None)).await?;
        Ok(meters::sync_disk()?)
    }

    /// Notes the workload's own figures, then those that all measurements have.
    async fn measure(
        &mut self,
        load: &mut Load,
        rate: Option<NonZero<u64>>,
        own_figures: fn(&Produced, CpuUse) -> Vec<(Figure, f64)>,
    ) -> Outcome<Produced> {
        let (broker, client) =
            (CpuMeter::start(self.broker.process_id())?, CpuMeter::start(std::process::id())?);
        let produced = load.run(self.phase("measuring", self.pace.measurement, rate)).await?;
        self.figures.extend(own_figures(&produced, broker.read()?));
        self.note(figures::ACK_P50, produced.latency_ms.p50);
        self.note(figures::ACK_P99, produced.latency_ms.p99);
        self.note(figures::MEMORY, meters::memory_megabytes(self.broker.process_id())?);
        self.note(figures::CLIENT_CPU_PERCENT, client.read()?.percent);
        Ok(produced)
    }

    fn phase(&self, name: &'static str, duration: Duration, rate: Option<NonZero<u64>>) -> Phase {
        Phase {
            max_records: self.pace.phase_bytes / u64::from(RECORD_BYTES),
            ..Phase::new(name, duration, rate)
        }
    }

    fn note(&mut self, figure: Figure, value: f64) {
        self.figures.push((figure, value));
    }
}
