use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::merge::Merge;
use super::radix;
use super::run::{Home, Item, Run, Tree};
use crate::store::files::Files;
use crate::store::fs::{Access, SimulatedFs};

fn paged(files: &Files, name: &str, items: &[u64]) -> Arc<Run<u64>> {
    let path = Path::new("/").join(name);
    let file = files.open(&path, Access::Create).unwrap();
    let (mut tree, mut items) = (Tree { first_page: 1, count: 0, salt: 7 }, items.iter().copied());
    tree.write((&file, true), || Ok(items.next()), &mut || Ok(())).unwrap();
    assert!(tree.count == 0 || file.size().unwrap() == tree.end_page::<u64>() * 4096);
    Arc::new(Run::Paged(Home::Named(files.clone(), path), tree))
}

fn read(runs: &[Arc<Run<u64>>], from: u64, count: usize) -> Option<Vec<u64>> {
    let mut merge = Merge::from(runs, from).ok()?;
    std::iter::from_fn(|| merge.next().transpose()).take(count).collect::<Result<_, _>>().ok()
}

#[test]
fn a_tree_of_any_height_is_read_from_any_item() {
    let files = Files::new(Arc::new(SimulatedFs::new(1)));
    let (page, mut rng) = (u64::IN_A_PAGE, fastrand::Rng::with_seed(1));
    for count in [0, 1, page - 1, page, page + 1, 3 * page, page * page, page * page + 1] {
        let items: Vec<u64> = (1..=count).map(|number| 2 * number).collect();
        let runs = [paged(&files, "tree", &items)];
        let edges = [0, 2 * page, 2 * page + 1, 2 * page + 2, 2 * count, 2 * count + 1];
        for from in edges.into_iter().chain((0..20).map(|_| rng.u64(..=2 * count))) {
            let expected = &items[items.partition_point(|item| *item < from)..];
            assert_eq!(
                read(&runs, from, 2000).unwrap(),
                expected[..expected.len().min(2000)],
                "{count} {from}"
            );
        }
    }
}

#[test]
fn a_merge_gives_each_item_once() {
    let files = Files::new(Arc::new(SimulatedFs::new(1)));
    let multiples = |of: u64| Vec::from_iter((0..3000).filter(|item| item % of == 0));
    let runs = [paged(&files, "twos", &multiples(2)), Arc::new(Run::Memory(multiples(3)))];
    let expected: Vec<_> = (7..3000).filter(|item| item % 2 == 0 || item % 3 == 0).collect();
    assert_eq!(read(&runs, 7, usize::MAX).unwrap(), expected);
}

#[test]
fn a_merge_of_any_runs_is_their_union() {
    let (files, mut rng) = (Files::new(Arc::new(SimulatedFs::new(1))), fastrand::Rng::with_seed(2));
    for round in 0..40 {
        let (mut runs, mut union) = (Vec::new(), BTreeSet::new());
        for number in 0..rng.usize(..6) {
            let (start, span, most) = (rng.u64(..20_000), 1 << rng.u32(..16), 1 << rng.u32(..14));
            let items = BTreeSet::from_iter((0..rng.usize(..most)).map(|_| start + rng.u64(..span)));
            union.extend(items.iter().copied());
            let items = Vec::from_iter(items);
            let name = format!("{round}-{number}");
            runs.push(if rng.bool() { paged(&files, &name, &items) } else { Arc::new(Run::Memory(items)) });
        }
        let from = rng.u64(..10_000);
        let expected = Vec::from_iter(union.range(from..).copied());
        assert_eq!(read(&runs, from, usize::MAX).unwrap(), expected, "round {round}");
    }
}

#[test]
fn numbers_of_any_spread_are_sorted() {
    let mut rng = fastrand::Rng::with_seed(3);
    for round in 0..200 {
        // From one key for all to one for each, over any share of the range.
        let (key_count, shift, most) = (1 << rng.u32(..13), rng.u32(..64), 1 << rng.u32(..14));
        let keys = Vec::from_iter((0..key_count).map(|_| rng.u64(..) >> shift));
        let places = 1 << rng.u32(..32);
        let item = |_| keys[rng.usize(..key_count)] ^ rng.u64(..places);
        let mut items = Vec::from_iter((0..most).map(item));
        items.extend([0, u64::MAX].into_iter().filter(|_| round % 8 == 0));
        let mut expected = items.clone();
        expected.sort_unstable();
        radix::sort(&mut items);
        assert!(items == expected, "round {round}");
    }
}

#[test]
fn a_flipped_bit_in_any_page_is_noticed() {
    let files = Files::new(Arc::new(SimulatedFs::new(1)));
    let items = Vec::from_iter(0..1200);
    for page in 1..=4 {
        let runs = [paged(&files, "tree", &items)];
        let file = files.open(Path::new("/tree"), Access::Write).unwrap();
        let place = page * 4096 + 3000;
        file.write_at(&[file.read(place..place + 1).unwrap()[0] ^ 4], place).unwrap();
        assert_eq!(read(&runs, 0, usize::MAX), None, "page {page}");
    }
}
