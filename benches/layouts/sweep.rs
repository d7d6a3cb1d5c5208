//! Which cases a run has: a sweep over partition counts and one over batch sizes, or what is asked for.

use clap::{Args, ValueEnum, value_parser};

use crate::case::{self, Case, Kind, MIB, Mode, Part, Scale, Shape};

const BATCH_BYTES: u32 = 1024;

struct Defaults {
    written_partitions: &'static [u32],
    /// Fewer, because a B+ tree is slow to load when each batch goes to another leaf.
    read_partitions: &'static [u32],
    /// Each is written to this many partitions.
    other_batch_bytes: (&'static [u32], u32),
}

const FULL: Defaults = Defaults {
    written_partitions: &[1, 100, 1000, 10_000, 100_000, 1_000_000],
    read_partitions: &[1, 100, 1000, 10_000, 1_000_000],
    other_batch_bytes: (&[200, 16_384], 1000),
};
const QUICK: Defaults = Defaults {
    written_partitions: &[30, 1000],
    read_partitions: &[30, 1000],
    other_batch_bytes: (&[16_384], 30),
};

#[derive(Args)]
pub struct Sweep {
    /// The parts to run [default: both]
    parts: Vec<Part>,

    /// The layouts to run [default: all]
    #[arg(long, value_delimiter = ',')]
    layout: Vec<Kind>,

    /// The partition counts to run [default: 1 to 1000000]
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..=10_000_000))]
    partitions: Vec<u32>,

    /// The batch sizes to run [default: 1024; the whole sweep also writes 200 and 16384 to 1000 partitions]
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u32).range(100..=1_000_000))]
    batch_bytes: Vec<u32>,

    /// The flush modes to write in [default: both]
    #[arg(long, value_delimiter = ',')]
    mode: Vec<Mode>,

    /// The most that a case writes at full speed [default: 1216]
    #[arg(long, value_parser = value_parser!(u64).range(1..=65_536))]
    write_mib: Option<u64>,

    /// The longest that a case writes at full speed [default: 4]
    #[arg(long, value_parser = value_parser!(u64).range(1..=3600))]
    write_seconds: Option<u64>,

    /// The most that is sent and not yet acknowledged [default: 8]
    #[arg(long, value_parser = value_parser!(u64).range(1..=64))]
    window_mib: Option<u64>,

    /// What a layout holds when it is recovered and read [default: 896]
    #[arg(long, value_parser = value_parser!(u64).range(8..=65_536))]
    stored_mib: Option<u64>,

    /// Use little data, only to show that the benchmark works
    #[arg(long)]
    pub quick: bool,
}

fn or_default<'a, T>(given: &'a [T], default: &'a [T]) -> &'a [T] {
    if given.is_empty() { default } else { given }
}

impl Sweep {
    /// Keeps a short run from overwriting the figures of a whole one.
    pub fn name(&self) -> &'static str {
        let filters = self.parts.len() + self.layout.len() + self.mode.len();
        match filters + self.partitions.len() + self.batch_bytes.len() {
            _ if self.quick => "quick",
            0 => "full",
            _ => "partial",
        }
    }

    pub fn scale(&self) -> Scale {
        let scale = if self.quick { case::QUICK } else { case::FULL };
        let bytes = |mib: Option<u64>, default| mib.map_or(default, |mib| mib * MIB);
        Scale {
            write_bytes: bytes(self.write_mib, scale.write_bytes),
            write_time: self.write_seconds.map_or(scale.write_time, std::time::Duration::from_secs),
            window_bytes: bytes(self.window_mib, scale.window_bytes),
            stored_bytes: bytes(self.stored_mib, scale.stored_bytes),
            ..scale
        }
    }

    /// The layouts of one shape run back to back, because a disk's speed drifts.
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for &part in or_default(&self.parts, Part::value_variants()) {
            let shapes = self.shapes(part);
            for run in
                shapes.chunk_by(|one, next| (one.mode, one.batch_bytes) == (next.mode, next.batch_bytes))
            {
                for (number, &shape) in run.iter().enumerate() {
                    let is_at_an_end = number == 0 || number == run.len() - 1;
                    let layouts = or_default(&self.layout, Kind::value_variants()).iter();
                    cases.extend(layouts.filter_map(|&layout| Self::case(part, layout, shape, is_at_an_end)));
                }
            }
        }
        cases
    }

    fn case(part: Part, layout: Kind, shape: Shape, is_at_an_end: bool) -> Option<Case> {
        match layout {
            // It has no page cache to acknowledge from.
            Kind::RawDirect if part == Part::Writes && shape.mode == Mode::Async => None,
            // It is there to show what a mapping does to a sync.
            Kind::RawMapped if shape.mode == Mode::Async => None,
            // Both ways to sync leave the same files to read.
            Kind::PartitionFdatasync if part == Part::Reads => None,
            Kind::PartitionDirect if part == Part::Writes => None,
            // The raw disk knows no partitions. It runs before and after the others.
            _ if layout.is_raw() => {
                is_at_an_end.then_some(Case { part, layout, shape: Shape { partitions: 1, ..shape } })
            }
            _ => Some(Case { part, layout, shape }),
        }
    }

    fn shapes(&self, part: Part) -> Vec<Shape> {
        let defaults = if self.quick { QUICK } else { FULL };
        let partitions =
            if part == Part::Writes { defaults.written_partitions } else { defaults.read_partitions };
        let mut loads = Vec::new();
        for &batch_bytes in or_default(&self.batch_bytes, &[BATCH_BYTES]) {
            loads.extend(or_default(&self.partitions, partitions).iter().map(|&count| (batch_bytes, count)));
        }
        if part == Part::Writes && self.partitions.is_empty() && self.batch_bytes.is_empty() {
            let (sizes, count) = defaults.other_batch_bytes;
            loads.extend(sizes.iter().map(|&batch_bytes| (batch_bytes, count)));
        }
        let modes = match part {
            Part::Writes => or_default(&self.mode, Mode::value_variants()),
            // It is the fastest way to load, and leaves a file for each partition least fragmented.
            Part::Reads => &[Mode::Async],
        };
        let shape =
            |mode, &(bytes, partitions): &(u32, u32)| Shape { mode, batch_bytes: bytes as usize, partitions };
        modes.iter().flat_map(|&mode| loads.iter().map(move |load| shape(mode, load))).collect()
    }
}
