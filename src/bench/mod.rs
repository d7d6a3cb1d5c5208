//! A load generator for any Kafka cluster. `docs/bench.md` gives the method.
//!
//! A run makes its [`Topics`], finds their [`Placement`], opens a [`Load`] on it and runs that for any
//! number of [`Phase`]s. The load's [`Ledger`] then says what [`read_back`] must find.
//!
//! Nothing is sent twice: once the topics have settled, any refusal ends the run, since figures that span a
//! change of leader would mislead.

mod check;
mod content;
mod follower;
mod interrupt;
mod latency;
mod lifecycle;
mod load;
mod patience;
mod placement;
mod producer;
mod read_back;
mod reader;
mod requests;
mod shape;
mod topics;

use std::io;
use std::num::NonZero;

use tokio::runtime::{Builder, Runtime};

pub use check::Ledger;
pub use interrupt::Interrupt;
pub use latency::Percentiles;
pub use load::{Load, Phase, Produced, Throughput};
pub use placement::Placement;
pub use read_back::read_back;
pub use shape::{Acks, Shape};
pub use topics::Topics;

use crate::client::ClientError;

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("the check of {place} failed: {fault}")]
    Mismatch { place: String, fault: check::Fault },
    #[error("interrupted")]
    Interrupted,
}

/// A runtime on half of the cores, which leaves the rest to a broker on the same machine.
pub fn runtime() -> io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    Builder::new_multi_thread().worker_threads(cores.div_ceil(2)).enable_all().build()
}
