//! Where a replica's log parts from its master's, judged by their epoch tables alone.

use crate::store::{EpochStart, Position};

/// How much of a log that ends at `end` its master has too. `None` if the two share no epoch.
///
/// One master wrote all of an epoch, so two logs agree within it for as long as both go on. The master's own epoch is
/// its last, and has no end yet.
pub(super) fn common_end(own: &[EpochStart], end: Position, masters: &[EpochStart]) -> Option<Position> {
    let shared = own.iter().zip(masters).take_while(|(own, masters)| own == masters).count();
    let next_starts = [own, masters].into_iter().filter_map(|table| table.get(shared));
    (shared > 0).then(|| next_starts.map(|start| start.position).fold(end, Position::min))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Epoch;

    fn table(starts: &[(i32, u128, u64)]) -> Vec<EpochStart> {
        starts
            .iter()
            .map(|&(epoch, id, at)| EpochStart { epoch: Epoch(epoch), id, position: Position(at) })
            .collect()
    }

    #[test]
    fn logs_part_where_the_first_of_them_leaves_their_last_shared_epoch() {
        let masters = table(&[(0, 1, 0), (1, 2, 100), (4, 3, 300)]);
        let common = |own: &[_], end| common_end(&table(own), Position(end), &masters).map(|it| it.0);
        assert_eq!(common(&[(0, 1, 0)], 60), Some(60));
        assert_eq!(common(&[(0, 1, 0)], 150), Some(100));
        assert_eq!(common(&[(0, 1, 0), (1, 2, 100), (3, 9, 200)], 900), Some(200));
        assert_eq!(common(&[(0, 1, 0), (1, 2, 100), (4, 3, 300)], 9000), Some(9000));
        assert_eq!(common(&[(0, 1, 0), (1, 7, 100)], 200), Some(100), "the same number under another id");
        assert_eq!(common(&[(0, 8, 0)], 50), None);
        assert_eq!(common(&[], 0), None);
    }
}
