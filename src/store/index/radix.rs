//! Sorting numbers that are spread evenly, as hashes are, in about half the time that comparing them takes.

/// Fewer are not worth counting.
const MIN_ITEMS: usize = 256;
const MAX_DIGIT_BITS: u32 = 11;
const MAX_DIGITS: usize = 1 << MAX_DIGIT_BITS;

/// Orders by the two leading digits of the range that the numbers span, which leaves few ties, and then compares
/// within those. So numbers of any other spread cost little more than a sort by comparison.
pub fn sort(items: &mut [u64]) {
    if items.len() < MIN_ITEMS {
        return items.sort_unstable();
    }
    let (least, most) = items.iter().fold((u64::MAX, 0), |(least, most), it| (least.min(*it), most.max(*it)));
    let digit_bits = MAX_DIGIT_BITS.min(items.len().ilog2() / 2 + 2);
    let low_bits = (u64::BITS - (most - least).leading_zeros()).saturating_sub(2 * digit_bits);
    let prefix = |item: u64| ((item - least) >> low_bits) as usize;
    let lesser = |item| prefix(item) % (1 << digit_bits) % MAX_DIGITS;
    let greater = |item| (prefix(item) >> digit_bits) % MAX_DIGITS;

    let mut counts = [[0; MAX_DIGITS]; 2];
    for &item in &*items {
        counts[0][lesser(item)] += 1;
        counts[1][greater(item)] += 1;
    }
    let mut spare = vec![0; items.len()];
    deal(items, &mut spare, &mut counts[0], lesser);
    deal(&spare, items, &mut counts[1], greater);

    let mut at = 1;
    while let Some(skipped) = items[at - 1..].windows(2).position(|pair| pair[0] > pair[1]) {
        let (before, after) = items.split_at(at + skipped);
        let is_tied = |item: &&u64| prefix(**item) == prefix(after[0]);
        let start = before.len() - before.iter().rev().take_while(is_tied).count();
        at = before.len() + after.iter().take_while(is_tied).count();
        items[start..at].sort_unstable();
    }
}

/// Orders by one digit, and keeps the order of those that share it. `counts` says how many have each.
fn deal(from: &[u64], to: &mut [u64], counts: &mut [u32; MAX_DIGITS], digit: impl Fn(u64) -> usize) {
    let mut total = 0;
    for count in &mut *counts {
        total += std::mem::replace(count, total);
    }
    for &item in from {
        let next = &mut counts[digit(item)];
        to[*next as usize] = item;
        *next += 1;
    }
}
