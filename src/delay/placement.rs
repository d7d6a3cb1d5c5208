//! Which partition of its target a delayed record goes to.

/// The hash by which the Java client, and most others by default, choose a key's partition: MurmurHash2.
pub(super) fn key_hash(key: &[u8]) -> u32 {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    const SEED: u32 = 0x9747_b28c;
    let fold_in = |number: u32, shift: u32| number ^ number >> shift;
    let (words, rest) = key.as_chunks();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = fold_in(u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER), 24).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ word
    });
    if !rest.is_empty() {
        hash =
            (hash ^ rest.iter().rfold(0, |word, byte| word << 8 | u32::from(*byte))).wrapping_mul(MULTIPLIER);
    }
    fold_in(fold_in(hash, 13).wrapping_mul(MULTIPLIER), 15) & i32::MAX as u32
}

/// Where the two topics have as many partitions, the producer's choice holds whatever its partitioner.
pub fn partition_in_target((partition, count): (i32, i32), key_hash: Option<u32>, target_count: i32) -> i32 {
    key_hash.filter(|_| count != target_count).map_or(partition, u32::cast_signed) % target_count
}
