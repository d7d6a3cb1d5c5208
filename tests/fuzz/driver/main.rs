//! Runs the target that `FUZZ_TARGET` names under libFuzzer, after putting its seeds into `FUZZ_CORPUS`.

#![no_main]

#[path = "../mod.rs"]
mod fuzz;

use std::alloc::System;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use cap::Cap;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

static TARGET: LazyLock<&fuzz::Target> = LazyLock::new(|| fuzz::target(&env::var("FUZZ_TARGET").unwrap()));

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| (TARGET.run)(input));

fn prepare() {
    let corpus = PathBuf::from(env::var_os("FUZZ_CORPUS").unwrap());
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
    // One limit for the whole run, so that a leak breaks it too.
    HEAP.set_limit(HEAP.allocated() + TARGET.max_heap_bytes).unwrap();
}
