//! Which partition of its target a delayed record goes to.

/// The hash by which the Java client, and most others by default, choose a key's partition: MurmurHash2.
pub(super) fn key_hash(key: &[u8]) -> u32 {
    murmur2::murmur2(key, murmur2::KAFKA_SEED) & i32::MAX as u32
}

/// Where the two topics have as many partitions, the producer's choice holds whatever its partitioner.
pub fn partition_in_target((partition, count): (i32, i32), key_hash: Option<u32>, target_count: i32) -> i32 {
    key_hash.filter(|_| count != target_count).map_or(partition, u32::cast_signed) % target_count
}
