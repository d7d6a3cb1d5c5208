use super::*;
use crate::batch::header::{at, attribute};

#[test]
fn kept_records_and_the_header_survive_any_subset() {
    let mut rng = fastrand::Rng::with_seed(2);
    for codec in Codec::ALL.repeat(20) {
        let mut bytes = build(Builder::new(0).codec(codec).producer(7, 8, 9), &random_records(&mut rng));
        bytes = with(bytes, at::ATTRIBUTES, (codec as u16 | attribute::TRANSACTIONAL).to_be_bytes());
        Stamp { base_offset: Offset(1000), epoch: Epoch(4) }.apply(&mut bytes);
        if rng.bool() {
            set_max_timestamp(&mut bytes, NOW_MS, true);
        }
        let old = Batch::parse(&bytes).unwrap();
        let (mask, horizon_ms) = (rng.u32(..), rng.bool().then_some(NOW_MS + 86_400_000));
        let keeps = |offset: i64| mask >> (offset - 1000) & 1 == 1;

        let retained = retain(old, horizon_ms, |record| keeps(record.offset.0)).unwrap();

        let mut expected = read(&bytes).unwrap();
        expected.retain(|record| keeps(record.offset));
        assert_eq!(read(&retained).unwrap(), expected);
        let new = Batch::parse(&retained).unwrap();
        assert!(new.crc_is_valid() && new.is_transactional());
        assert_eq!(
            (new.base_offset(), new.last_offset(), new.epoch()),
            (Offset(1000), old.last_offset(), Epoch(4))
        );
        assert_eq!((new.producer_id(), new.producer_epoch(), new.base_sequence()), (7, 8, 9));
        assert_eq!(
            (new.is_log_append_time(), new.delete_horizon_ms()),
            (old.is_log_append_time(), horizon_ms)
        );
        if let Some(max_ms) = expected.iter().map(|record| record.timestamp_ms).max() {
            assert_eq!((new.max_timestamp_ms(), new.codec()), (max_ms, codec));
        }
    }
}

#[test]
fn an_emptied_batch_is_a_bare_header_with_its_range_and_time() {
    let bytes = batch_at(Codec::Zstd, &[5, 9, 7]);
    let emptied = retain(Batch::parse(&bytes).unwrap(), None, |_| false).unwrap();
    let batch = Batch::parse(&emptied).unwrap();
    assert_eq!((emptied.len(), batch.codec(), batch.record_count()), (HEADER_BYTES, Codec::None, 0));
    assert_eq!((batch.last_offset_delta(), batch.base_timestamp_ms(), batch.max_timestamp_ms()), (2, -1, 9));
}

#[test]
fn a_later_pass_keeps_the_delete_horizon() {
    let bytes = batch_at(Codec::None, &[5, 9]);
    let first = retain(Batch::parse(&bytes).unwrap(), Some(100), |_| true).unwrap();
    let second = retain(Batch::parse(&first).unwrap(), None, |record| record.offset == Offset(1)).unwrap();
    assert_eq!(Batch::parse(&second).unwrap().delete_horizon_ms(), Some(100));
    assert_eq!(read(&second).unwrap(), read(&bytes).unwrap()[1..]);
}
