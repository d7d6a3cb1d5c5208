use std::fs;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::*;

const MIB: usize = 1 << 20;

type Claim = Pin<Box<dyn Future<Output = Share>>>;

fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

fn share_of(lane: &Arc<Lane>, bytes: usize) -> Share {
    poll(std::pin::pin!(lane.clone().take(bytes))).expect("there is room")
}

fn queued(lane: &Arc<Lane>, bytes: usize) -> Claim {
    let mut claim: Claim = Box::pin(lane.clone().take(bytes));
    assert!(poll(claim.as_mut()).is_none(), "there is no room");
    claim
}

#[test]
fn a_holder_is_pressed_only_while_somebody_waits() {
    let lane = Lane::new(100, Patience::PROVEN);
    let held = share_of(&lane, 100);
    assert_eq!(held.patience(), None);
    let claim = queued(&lane, 1);
    assert_eq!(held.patience(), Some(Patience::PROVEN));
    drop(claim);
    assert_eq!(held.patience(), None);
}

#[test]
fn a_small_claim_passes_a_crowd_of_large_ones() {
    let lane = Lane::new(1000, Patience::PROVEN);
    let held = share_of(&lane, 1000);
    let mut crowd: Vec<_> = (0..100).map(|_| queued(&lane, 1000)).collect();
    drop(held);
    let held = poll(crowd[0].as_mut()).unwrap();
    let mut small = queued(&lane, 10);
    drop(held);
    assert!(poll(small.as_mut()).is_some());
}

#[test]
fn small_claims_do_not_pass_a_large_one_for_ever() {
    let lane = Lane::new(100, Patience::PROVEN);
    let mut _held = share_of(&lane, 10);
    let mut large = queued(&lane, 1000);
    // One small share is always out, so the lane is never empty by chance.
    let passed = (0..1000)
        .take_while(|_| poll(std::pin::pin!(lane.clone().take(10))).map(|next| _held = next).is_some());
    assert!((100..=200).contains(&passed.count()));
    drop(_held);
    assert!(poll(large.as_mut()).is_some());
}

#[test]
fn shares_never_exceed_the_lane_and_all_come_back() {
    let (lane, mut random) = (Lane::new(1000, Patience::PROVEN), fastrand::Rng::with_seed(1));
    let (mut claims, mut shares) = (Vec::<Claim>::new(), Vec::<Share>::new());
    for _ in 0..20_000 {
        match random.u8(..6) {
            0 | 1 => claims.push(Box::pin(lane.clone().take(random.usize(1..400)))),
            2 if !claims.is_empty() => drop(claims.swap_remove(random.usize(..claims.len()))),
            3 if !shares.is_empty() => drop(shares.swap_remove(random.usize(..shares.len()))),
            4 if !shares.is_empty() => shares[0].shrink(random.usize(..400)),
            _ => claims.retain_mut(|claim| poll(claim.as_mut()).map(|share| shares.push(share)).is_none()),
        }
        assert!(shares.iter().map(Share::bytes).sum::<usize>() <= 1000);
    }
    drop((claims, shares));
    assert!(!lane.is_tight());
    let _all = [share_of(&lane, 1), share_of(&lane, 999)];
}

#[test]
fn strangers_cannot_take_what_is_kept_for_those_who_have_proved_themselves() {
    let budget = Budget::new(32 * MIB, usize::MAX);
    let [first, second, proven] = [(); 3].map(|()| Holding::new(&budget.work));
    proven.credit(MIB);
    assert!(first.try_cover(MIB));
    assert!(!second.try_cover(MIB) && second.try_cover(FREE_BYTES));
    assert!(proven.try_cover(MIB));
    first.shrink(FREE_BYTES);
    assert!(second.try_cover(MIB));
}

#[test]
fn an_overdraft_presses_the_other_holders_and_has_a_bound() {
    let budget = Budget::new(32 * MIB, usize::MAX);
    let [first, second, third] = [(); 3].map(|()| Holding::new(&budget.work));
    assert!(first.try_cover(MIB) && second.overdraw(MIB));
    assert!(first.patience().is_some());
    assert!(!third.overdraw(MIB));
}

#[test]
fn a_fetch_settles_for_less_and_then_has_room_for_a_batch_that_was_refused() {
    let budget = Budget::new(64 * MIB, usize::MAX);
    let [first, second] = [(); 2].map(|()| Records::new(&budget.records));
    let reserve = |records: &Records| poll(std::pin::pin!(records.reserve(3 * MIB)));
    assert_eq!((reserve(&first), reserve(&second)), (Some(None), Some(Some(MIB / 2))));
    assert!(!second.keep(2 * MIB));
    assert!(first.keep(2 * MIB));
    assert_eq!(reserve(&second), Some(Some(2 * MIB)));
    assert!(second.keep(2 * MIB));
}

#[test]
fn the_lowest_limit_of_any_enclosing_control_group_counts() {
    let root = tempfile::tempdir().unwrap();
    let files = [
        ("outer/inner/memory.max", "max\n"),
        ("outer/memory.max", "2000\n"),
        ("other/memory.max", "10\n"),
        ("memory/memory.limit_in_bytes", "3000\n"),
    ];
    for (name, text) in files {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), text).unwrap();
    }
    let limit = |groups| machine::lowest_limit(root.path(), groups);
    assert_eq!(limit("0::/outer/inner\n"), Some(2000));
    assert_eq!(limit("5:cpu:/other\n4:memory:/as/the/host/names/it\n0::/\n"), Some(3000));
    assert_eq!(limit("0::/\n"), None);
}
