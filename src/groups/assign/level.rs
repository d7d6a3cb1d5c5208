//! Sharing out a number of partitions as water fills a basin.

use std::cmp::Reverse;

/// How much of `amount` each member gets, so that the lowest of `floors` rise first and evenly. What does not
/// divide goes to those who already `have` that much, so that it need not move.
pub(super) fn pour(amount: u64, floors: &[u64], have: &[u64]) -> Vec<u64> {
    let mut sorted = floors.to_vec();
    sorted.sort_unstable();
    let (mut level, mut volume) = (0, amount);
    for (covered, &floor) in (1..).zip(&sorted) {
        if covered > 1 && floor > level {
            break;
        }
        volume += floor;
        level = volume / covered;
    }
    let mut shares: Vec<u64> = floors.iter().map(|floor| level.saturating_sub(*floor)).collect();
    let left = amount - shares.iter().sum::<u64>();
    let mut at_level: Vec<usize> = (0..floors.len()).filter(|&member| floors[member] <= level).collect();
    at_level.sort_by_key(|&member| Reverse(have[member] > shares[member]));
    at_level.into_iter().take(left as usize).for_each(|member| shares[member] += 1);
    shares
}
