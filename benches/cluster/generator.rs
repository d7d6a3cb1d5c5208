//! The load generator of `trunkline bench`, for callers that block. Producers are idempotent, with `acks=all`.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use trunkline::unstable::bench::{
    Acks, BenchError, Interrupt, Load, Phase, Placement, Produced, Shape, Topics, read_back, runtime,
};
use trunkline::unstable::client::Cluster;

const PARTITIONS_PER_TOPIC: u32 = 1000;

/// Batches of 1 KiB, as in the end-to-end benchmark's workload of this name.
pub const SPREAD: Shape = Shape {
    record_bytes: 256,
    records_per_batch: 4,
    batches_per_request: 250,
    connections: 4,
    in_flight: 5,
    acks: Acks::All,
    idempotent: true,
    follow: false,
};
pub const ONE_EACH: Shape = Shape { records_per_batch: 1, connections: 1, ..SPREAD };
pub const TRICKLE: Shape = Shape { records_per_batch: 1, batches_per_request: 4, ..SPREAD };

pub struct Generator {
    runtime: Runtime,
    interrupt: Interrupt,
}

/// New topics, and producers that are connected to their leaders.
pub struct Writing<'a> {
    generator: &'a Generator,
    bootstrap: String,
    topics: Topics,
    placement: Arc<Placement>,
    load: Load,
}

impl Generator {
    pub fn new() -> Generator {
        let runtime = runtime().unwrap();
        Generator { interrupt: runtime.block_on(async { Interrupt::watch() }).unwrap(), runtime }
    }

    pub fn open(&self, bootstrap: &str, partitions: u32, shape: Shape) -> Writing<'_> {
        let each = partitions.min(PARTITIONS_PER_TOPIC);
        let mut topics = Topics::named(partitions / each, each);
        self.finish(async {
            let mut cluster = Cluster::connect(Default::default(), bootstrap).await?;
            topics.create(&mut cluster, &self.interrupt).await?;
            let placement = topics.locate(&mut cluster).await?;
            let load = Load::open(&placement, shape.fit(partitions).unwrap()).await?;
            Ok(Writing { generator: self, bootstrap: bootstrap.to_owned(), topics, placement, load })
        })
    }

    fn finish<T>(&self, work: impl Future<Output = Result<T, BenchError>>) -> T {
        self.runtime.block_on(self.interrupt.cancels(work)).unwrap_or_else(|failure| panic!("{failure}"))
    }
}

impl Writing<'_> {
    pub fn partitions(&self) -> u32 {
        self.placement.partitions()
    }

    /// Ends at the first of the two limits.
    pub fn flat_out(&mut self, duration: Duration, max_bytes: u64) -> Produced {
        let max_records = max_bytes / u64::from(SPREAD.record_bytes);
        self.run(Phase { max_records, ..Phase::new("producing", duration, None) })
    }

    pub fn at_rate(&mut self, duration: Duration, records_per_second: u64) -> Produced {
        self.run(Phase::new("producing", duration, NonZero::new(records_per_second)))
    }

    pub fn write_to_each(&mut self) {
        self.run(Phase { max_batches_each: 1, ..Phase::new("filling", Duration::from_secs(3600), None) });
    }

    fn run(&mut self, phase: Phase) -> Produced {
        self.generator.finish(self.load.run(phase))
    }

    /// Reads every record back from whoever leads now, and fails unless each is there once, in order and unchanged.
    pub fn check(self) {
        self.generator.finish(async {
            let mut cluster = Cluster::connect(Default::default(), &self.bootstrap).await?;
            let placement = self.topics.locate(&mut cluster).await?;
            read_back(&placement, &self.load.ledger(), 0..self.partitions()).await
        });
    }
}
