//! The figures that a trial can give. Bytes are those of the records' values, and 1 MB is 1,000,000.

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Figure {
    pub name: &'static str,
    pub unit: &'static str,
    pub better: Better,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Better {
    Higher,
    Lower,
    /// It tells how far to trust the others, and is not compared.
    Neither,
}

macro_rules! figures {
    ($($constant:ident: $name:literal, $unit:literal, $better:ident;)*) => {
        $(pub const $constant: Figure = Figure { name: $name, unit: $unit, better: Better::$better };)*
    };
}

figures! {
    DISK_RATE: "raw disk, synced", "MB/s", Neither;
    PRODUCE_RATE: "produce", "MB/s", Higher;
    REQUEST_RATE: "produce", "requests/s", Higher;
    RECORD_RATE: "produce", "records/s", Neither;
    ACK_P50: "acknowledgement p50", "ms", Lower;
    ACK_P99: "acknowledgement p99", "ms", Lower;
    DELIVERY_P50: "delivery p50", "ms", Lower;
    DELIVERY_P99: "delivery p99", "ms", Lower;
    CPU_PER_GIGABYTE: "broker CPU", "s/GB", Lower;
    CPU_PERCENT: "broker CPU", "% of a core", Lower;
    CLIENT_CPU_PERCENT: "client CPU", "% of a core", Neither;
    MEMORY: "memory", "MB", Lower;
    WARM_READ: "warm read", "MB/s", Higher;
    RESTART: "restart after kill -9", "s", Lower;
    COLD_READ_ONE: "cold read, one partition", "MB/s", Higher;
    COLD_READ_ALL: "cold read, all partitions", "MB/s", Higher;
    COLD_READ_ONE_DISK: "cold read, one partition", "disk bytes a byte", Neither;
    COLD_READ_ALL_DISK: "cold read, all partitions", "disk bytes a byte", Neither;
    TOOL_PRODUCE: "ProducerPerformance", "MB/s", Higher;
    TOOL_CPU: "broker CPU under ProducerPerformance", "s/GB", Lower;
    TOOL_CONSUME: "ConsumerPerformance", "MB/s", Higher;
    START: "start on an empty directory", "s", Lower;
    CREATION: "creation", "s", Lower;
}

/// To three significant digits, or to a whole number if it has more.
pub fn rounded(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    format!("{value:.*}", decimals as usize)
}
