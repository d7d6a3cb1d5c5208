use std::collections::BTreeSet;
use std::io::ErrorKind;

use super::*;
use crate::store::fs::SECTOR_BYTES;

fn path(text: &str) -> &Path {
    Path::new(text)
}

fn durable_file(fs: &SimulatedFs, name: &str, bytes: &[u8]) -> Box<dyn File> {
    let file = fs.open(path(name), Access::Create).unwrap();
    file.write_at(bytes, 0).unwrap();
    file.sync().unwrap();
    fs.sync_dir(path(name).parent().unwrap()).unwrap();
    file
}

fn read(fs: &SimulatedFs, name: &str) -> Option<Vec<u8>> {
    let file = fs.open(path(name), Access::Read).ok()?;
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    Some(bytes)
}

/// Everything that can be seen after the work and a power cut, over many seeds.
fn outcomes<T: Ord>(work: impl Fn(&SimulatedFs), look: impl Fn(&SimulatedFs) -> T) -> BTreeSet<T> {
    let outcome = |seed| {
        let fs = SimulatedFs::new(seed);
        work(&fs);
        fs.power_on();
        look(&fs)
    };
    (0..1000).map(outcome).collect()
}

fn contents(work: impl Fn(&SimulatedFs)) -> BTreeSet<Vec<u8>> {
    outcomes(work, |fs| read(fs, "/a").unwrap())
}

#[test]
fn what_was_synced_survives() {
    let work = |fs: &SimulatedFs| {
        let file = durable_file(fs, "/a", b"first version");
        file.set_size(2).unwrap();
        file.write_at(b"x", 3).unwrap();
        file.sync().unwrap();
    };
    assert_eq!(contents(work), [b"fi\0x".to_vec()].into());
}

#[test]
fn each_sector_keeps_any_one_of_its_versions() {
    let work = |fs: &SimulatedFs| {
        let file = durable_file(fs, "/a", &[0; 2 * SECTOR_BYTES]);
        for version in [1, 2] {
            file.write_at(&[version; 2], SECTOR_BYTES as u64 - 1).unwrap();
        }
    };
    let seen = outcomes(work, |fs| read(fs, "/a").unwrap()[SECTOR_BYTES - 1..=SECTOR_BYTES].to_vec());
    assert_eq!(seen, (0..9).map(|pair| vec![pair / 3, pair % 3]).collect());
}

#[test]
fn a_write_may_tear_but_spares_its_neighbours() {
    let seen = contents(|fs| durable_file(fs, "/a", b"....").write_at(b"xy", 1).unwrap());
    assert_eq!(seen, [b"....", b".x..", b"..y.", b".xy."].map(Vec::from).into());
}

#[test]
fn a_size_survives_apart_from_the_bytes() {
    let grown = contents(|fs| durable_file(fs, "/a", b"a").write_at(b"b", 1).unwrap());
    assert_eq!(grown, [&b"a"[..], b"a\0", b"ab"].map(Vec::from).into());
    let cut = contents(|fs| durable_file(fs, "/a", b"ab").set_size(1).unwrap());
    assert_eq!(cut, grown);
}

#[test]
fn unsynced_names_survive_independently_and_renames_whole() {
    let work = |fs: &SimulatedFs| {
        for name in ["/old", "/new", "/removed"] {
            durable_file(fs, name, name.as_bytes());
        }
        fs.rename(path("/new"), path("/old")).unwrap();
        fs.remove(path("/removed")).unwrap();
        fs.create_dir(path("/dir")).unwrap();
        durable_file(fs, "/dir/inner", b"inner");
    };
    let look = |fs: &SimulatedFs| {
        let is_renamed = read(fs, "/new").is_none();
        assert_eq!(read(fs, "/old").unwrap(), if is_renamed { b"/new" } else { b"/old" });
        (is_renamed, read(fs, "/removed"), read(fs, "/dir/inner"))
    };
    assert_eq!(outcomes(work, look).len(), 8);
}

#[test]
fn a_cut_fails_its_operation_and_everything_after() {
    let fs = SimulatedFs::new(1);
    let file = durable_file(&fs, "/a", b"a");
    assert_eq!(fs.operations(), 4);
    fs.cut_power_after(2);
    file.write_at(b"b", 1).unwrap();
    assert!(file.size().is_ok() && !fs.is_off());
    assert!(file.sync().is_err() && fs.is_off());
    assert!(file.size().is_err() && fs.list(path("/")).is_err() && fs.create_dir(path("/b")).is_err());
    assert_eq!(fs.operations(), 6);
}

#[test]
fn an_interrupted_sync_may_or_may_not_have_worked() {
    let work = |fs: &SimulatedFs| {
        let file = durable_file(fs, "/a", b"a");
        file.write_at(b"b", 0).unwrap();
        fs.cut_power_after(1);
        file.sync().unwrap_err();
    };
    assert_eq!(contents(work), [b"a", b"b"].map(Vec::from).into());
}

#[test]
fn handles_and_locks_die_with_their_process() {
    for restart in [SimulatedFs::power_on, SimulatedFs::kill_process] {
        let fs = SimulatedFs::new(1);
        let file = durable_file(&fs, "/a", b"a");
        let (old_lock, mapping) = (fs.lock(path("/a")).unwrap(), file.map(1).unwrap());
        restart(&fs);
        assert!(file.write_at(b"b", 0).is_err());
        let _lock = fs.lock(path("/a")).unwrap();
        drop(old_lock);
        assert!(fs.lock(path("/a")).is_err());
        durable_file(&fs, "/a", b"");
        assert_eq!(*mapping.view(0..1), *b"a");
    }
}

#[test]
fn a_killed_process_leaves_its_writes_readable_and_unsynced() {
    let work = |fs: &SimulatedFs| {
        durable_file(fs, "/a", b"a").write_at(b"b", 0).unwrap();
        fs.cut_power_after(0);
        fs.kill_process();
        assert_eq!(read(fs, "/a").unwrap(), b"b");
    };
    assert_eq!(contents(work), [b"a", b"b"].map(Vec::from).into());
}

#[test]
fn after_a_failed_sync_only_a_rewrite_makes_bytes_durable() {
    let work = |fs: &SimulatedFs, rewrites: bool| {
        let file = durable_file(fs, "/a", b"a");
        file.write_at(b"b", 0).unwrap();
        fs.fail_sync_after(1);
        file.sync().unwrap_err();
        assert_eq!(read(fs, "/a").unwrap(), b"b");
        if rewrites {
            file.write_at(b"b", 0).unwrap();
        }
        file.sync().unwrap();
    };
    assert_eq!(contents(|fs| work(fs, false)), [b"a", b"b"].map(Vec::from).into());
    assert_eq!(contents(|fs| work(fs, true)), [b"b".to_vec()].into());
}

#[test]
fn a_short_write_leaves_any_start_of_its_bytes_and_spares_the_next() {
    let work = |fs: &SimulatedFs| {
        let file = durable_file(fs, "/a", b"....");
        fs.fail_write_after(1);
        assert_eq!(file.write_at(b"abc", 0).unwrap_err().kind(), ErrorKind::StorageFull);
        assert!(fs.has_failed_write());
        file.write_at(b"d", 3).unwrap();
        file.sync().unwrap();
    };
    assert_eq!(contents(work), [b"...d", b"a..d", b"ab.d"].map(Vec::from).into());
}

#[test]
fn a_full_disk_takes_what_fits_until_a_removed_file_is_closed() {
    let fs = SimulatedFs::new(1);
    fs.set_capacity(10);
    let (first, second) = (durable_file(&fs, "/a", b"123456"), durable_file(&fs, "/b", b""));
    assert_eq!(second.allocate(0..5).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(second.write_at(b"abcde", 0).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(read(&fs, "/b").unwrap(), b"abcd");
    first.write_at(b"x", 0).unwrap();
    fs.remove(path("/a")).unwrap();
    assert_eq!(fs.space(path("/")).unwrap(), Space { total_bytes: 10, free_bytes: 0 });
    drop(first);
    assert_eq!(fs.bytes_used(), 4);
    second.allocate(0..10).unwrap();
}

#[test]
fn a_flipped_bit_stays_flipped() {
    let work = |fs: &SimulatedFs| {
        let file = durable_file(fs, "/a", &[0]);
        file.write_at(&[0], 1).unwrap();
        fs.flip_bit("/a", 0, 0);
        fs.flip_bit("/a", 1, 7);
        assert_eq!(read(fs, "/a").unwrap(), [1, 128]);
        file.sync().unwrap();
    };
    assert_eq!(contents(work), [vec![1, 128]].into());
}

#[test]
fn a_fork_meets_the_same_fate_whatever_is_read_and_then_goes_its_own_way() {
    for seed in 0..50 {
        let fs = SimulatedFs::new(seed);
        let file = durable_file(&fs, "/a", b"a");
        file.write_at(&[7; 10_000], 1).unwrap();
        let fork = fs.fork();
        let mapping = file.map(1).unwrap();
        assert_eq!((0..100).map(|_| mapping.is_resident(0..1)).collect::<BTreeSet<_>>().len(), 2);
        fs.list(path("/")).unwrap();
        fs.power_on();
        fork.power_on();
        assert_eq!(read(&fs, "/a"), read(&fork, "/a"));
        fs.remove(path("/a")).unwrap();
        assert!(read(&fork, "/a").is_some());
    }
}
