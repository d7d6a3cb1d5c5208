//! What `cargo test` runs of each target. `FUZZ_MUTATIONS=100000` runs a larger sample.

use std::path::Path;
use std::{fs, panic};

use fastrand::Rng;
use trunkline::unstable::transactions::Phase;

use super::fixture;
use super::session::Session;
use super::wire::Wire;

const EDGES: [u64; 8] = [0, 1, 0x7f, 0x80, i32::MAX as u64, i64::MAX as u64, 1 << 63, u64::MAX];

#[test]
fn no_request_breaks_the_broker() {
    sample("request", 300);
}

#[test]
fn the_requests_of_a_session_build_the_state_that_they_are_meant_to() {
    let wire = &mut Wire::open(&fixture::disk());
    Session::new(&wire.broker, 3, 0).all().iter().flatten().for_each(|frame| _ = wire.send(frame).unwrap());
    let log = wire.broker.store.lock();
    let state = log.machine();
    assert!(["aaaa", "bbbb", "o"].iter().all(|group| state.groups.offsets(group).is_some()));
    assert_eq!(state.transactions.status("aaaa").unwrap().phase, Phase::Ongoing);
    let queue = state.catalog.topic("a").unwrap().queue(0).unwrap();
    assert_eq!(state.shares.ledger("ssss", fixture::topic_id("a"), 0, queue).unwrap().start.0, 1);
    assert_eq!(log.queue_start(state.catalog.topic("t").unwrap().key_space()).0, 4);
}

#[test]
fn the_frames_of_a_login_reach_its_mechanism() {
    let logins = super::login::logins();
    for (frames, words) in [(&logins[0][..3], ""), (&logins[2][..3], "i=4096")] {
        let wire = &mut Wire::open(&fixture::disk());
        let reply = frames.iter().map(|frame| wire.send(frame).unwrap()).last().unwrap();
        assert!(reply[9..11] == [0, 0] && String::from_utf8_lossy(&reply).contains(words), "{reply:?}");
    }
}

#[test]
fn a_batch_that_is_accepted_can_be_read_and_rewritten() {
    sample("batch", 3000);
}

#[test]
fn any_segment_is_served_or_refused() {
    sample("segment", 200);
}

#[test]
fn no_index_makes_a_queue_serve_what_it_was_not_sent() {
    sample("index", 200);
}

#[test]
fn no_checkpoint_makes_a_queue_serve_what_it_was_not_sent() {
    sample("checkpoint", 200);
}

#[test]
fn a_filter_means_what_its_grammar_says() {
    sample("filter", 3000);
}

pub fn mutations(usual: usize) -> usize {
    std::env::var("FUZZ_MUTATIONS").map_or(usual, |text| text.parse().unwrap())
}

fn sample(name: &str, usual_mutations: usize) {
    let (target, mut rng) = (super::target(name), Rng::with_seed(0));
    let kept = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/regressions").join(name));
    let regressions = kept.into_iter().flatten().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    let seeds = (target.seeds)();
    let mutants =
        (0..mutations(usual_mutations)).map(|_| mutate(rng.choice(&seeds).unwrap().clone(), &mut rng));

    let mut failures = Vec::new();
    for (number, input) in seeds.iter().cloned().chain(regressions).chain(mutants).enumerate() {
        if panic::catch_unwind(|| (target.run)(&input)).is_err() {
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{number}"));
            fs::write(&path, input).unwrap();
            println!("the input was {}", path.display());
            failures.push(path);
        }
    }
    assert!(failures.is_empty(), "these inputs fail: {failures:?}");
}

pub fn mutate(mut input: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..=input.len());
        let (edge, width) = (rng.choice(EDGES).unwrap(), rng.choice([1, 2, 4, 8]).unwrap());
        let bytes = match rng.u8(..4) {
            0 => edge.to_le_bytes()[..width].to_vec(),
            1 => edge.to_be_bytes()[8 - width..].to_vec(),
            _ => vec![input.get(at).unwrap_or(&0) ^ 1 << rng.u8(..8)],
        };
        // Most changes of length spoil all that follows.
        let replaced = if rng.u8(..10) == 0 { rng.usize(..9) } else { bytes.len() };
        input.splice(at..input.len().min(at + replaced), bytes);
    }
    input
}
