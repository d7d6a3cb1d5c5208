//! Fuzz targets for the parsers of bytes that come from a client or a disk.
//!
//! A target takes any bytes, puts right the checksums that would keep them from its parser, and panics if the
//! broker does or breaks a promise. `tests/fuzz/run` drives one with libFuzzer. `cargo test` gives each its
//! seeds, some mutations of them, and the inputs in `regressions/`.

mod batch;
mod checkpoint;
#[cfg(test)]
mod denied;
mod exercise;
mod filter;
mod fixture;
mod index;
mod login;
#[cfg(test)]
mod replica;
mod request;
#[cfg(test)]
mod sample;
mod sealing;
mod segment;
mod session;
mod wire;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs, made by the broker's own code.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The heap that one input may take.
    #[cfg_attr(test, expect(dead_code, reason = "only the driver has an allocator that counts"))]
    pub max_heap_bytes: usize,
}

/// For a target that can be made to decompress a batch up to the broker's limit.
const DECOMPRESSING_BYTES: usize = 3 * trunkline::unstable::batch::MAX_DECOMPRESSED_BYTES;

pub const TARGETS: [Target; 6] = [
    Target { name: "request", run: request::run, seeds: request::seeds, max_heap_bytes: DECOMPRESSING_BYTES },
    Target { name: "batch", run: batch::run, seeds: batch::seeds, max_heap_bytes: 32 << 20 },
    Target { name: "segment", run: segment::run, seeds: segment::seeds, max_heap_bytes: DECOMPRESSING_BYTES },
    Target { name: "index", run: index::run, seeds: index::seeds, max_heap_bytes: 32 << 20 },
    Target { name: "checkpoint", run: checkpoint::run, seeds: checkpoint::seeds, max_heap_bytes: 32 << 20 },
    Target { name: "filter", run: filter::run, seeds: filter::seeds, max_heap_bytes: 4 << 20 },
];

pub fn target(name: &str) -> &'static Target {
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("no target is named {name:?}"))
}
