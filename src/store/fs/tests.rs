//! The simulator is worth trusting only while it behaves as the disk does, so each test runs on both.

use std::io::ErrorKind;

use super::*;

fn on_both(test: impl Fn(&dyn Fs, &Path)) {
    test(&DiskFs, tempfile::tempdir().unwrap().path());
    test(&SimulatedFs::new(1), Path::new("/"));
}

fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

fn contents(file: &dyn File) -> Vec<u8> {
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    assert_eq!(file.read(0..bytes.len() as u64).unwrap(), bytes);
    bytes
}

#[test]
fn names_are_created_renamed_and_removed() {
    on_both(|fs, root| {
        let dir = root.join("dir");
        assert_eq!(kind(fs.create_dir(&dir.join("inner"))), Some(ErrorKind::NotFound));
        assert_eq!(kind(fs.list(&dir)), Some(ErrorKind::NotFound));
        fs.create_dir(&dir).unwrap();
        assert_eq!(kind(fs.create_dir(&dir)), Some(ErrorKind::AlreadyExists));
        assert_eq!(kind(fs.create_dir(root)), Some(ErrorKind::AlreadyExists));
        assert_eq!(kind(fs.open(&dir, Access::Create)), Some(ErrorKind::IsADirectory));
        assert_eq!(kind(fs.open(&dir.join("a"), Access::Write)), Some(ErrorKind::NotFound));

        for name in ["a", "b", "c"] {
            fs.open(&dir.join(name), Access::Create).unwrap();
        }
        fs.rename(&dir.join("a"), &dir.join("d")).unwrap();
        fs.remove(&dir.join("b")).unwrap();
        fs.sync_dir(&dir).unwrap();
        let mut names = fs.list(&dir).unwrap();
        names.sort();
        assert_eq!(names, ["c", "d"]);
        assert_eq!(kind(fs.remove(&dir.join("b"))), Some(ErrorKind::NotFound));
        assert_eq!(kind(fs.rename(&dir.join("a"), &dir.join("e"))), Some(ErrorKind::NotFound));
        assert_eq!(kind(fs.list(&dir.join("c"))), Some(ErrorKind::NotADirectory));
    });
}

#[test]
fn files_grow_with_zeros_and_shrink() {
    on_both(|fs, root| {
        let path = root.join("file");
        let file = fs.open(&path, Access::Create).unwrap();
        file.write_at(b"abc", 2).unwrap();
        file.allocate(0..1).unwrap();
        file.allocate(100..100).unwrap();
        assert_eq!(contents(&*file), b"\0\0abc");
        assert_eq!(kind(file.read_at(&mut [0; 2], 4)), Some(ErrorKind::UnexpectedEof));
        assert_eq!(kind(file.read(4..6)), Some(ErrorKind::UnexpectedEof));
        file.set_size(3).unwrap();
        file.allocate(4..6).unwrap();
        file.sync().unwrap();

        let reader = fs.open(&path, Access::Read).unwrap();
        assert!(reader.write_at(b"x", 0).is_err() && reader.set_size(0).is_err());
        assert_eq!(contents(&*fs.open(&path, Access::Write).unwrap()), b"\0\0a\0\0\0");
        fs.open(&path, Access::Create).unwrap();
        assert_eq!(contents(&*reader), b"");
    });
}

#[test]
fn an_open_file_outlives_its_name() {
    on_both(|fs, root| {
        let (old_path, new_path) = (root.join("old"), root.join("new"));
        let [old, new] = [&old_path, &new_path].map(|path| fs.open(path, Access::Create).unwrap());
        new.write_at(b"new", 0).unwrap();
        fs.rename(&new_path, &old_path).unwrap();
        fs.sync_dir(root).unwrap();
        old.write_at(b"old", 0).unwrap();
        assert_eq!(contents(&*old), b"old");
        assert_eq!(contents(&*fs.open(&old_path, Access::Read).unwrap()), b"new");
    });
}

#[test]
fn a_mapping_shows_later_writes_and_shared_bytes_keep_it_alive() {
    on_both(|fs, root| {
        let path = root.join("file");
        let file = fs.open(&path, Access::Create).unwrap();
        assert!(file.map(0).unwrap().view(0..0).is_empty());
        let mapping = file.map(1 << 20).unwrap();
        file.write_at(b"hello", 9000).unwrap();
        for advice in [Advice::WillSync, Advice::Done, Advice::WillRead] {
            file.advise(0..9005, advice);
        }
        assert_eq!(*mapping.view(8999..9002), *b"\0he");

        let watcher = Arc::downgrade(&mapping);
        let shared = mapping.share(9001..9005);
        drop(file);
        fs.remove(&path).unwrap();
        assert_eq!((&*shared, watcher.strong_count()), (&b"ello"[..], 1));
    });
}

#[test]
fn a_lock_excludes_others_until_it_is_dropped() {
    on_both(|fs, root| {
        let path = root.join("lock");
        let lock = fs.lock(&path).unwrap();
        assert_eq!(kind(fs.lock(&path)), Some(ErrorKind::WouldBlock));
        drop(lock);
        fs.lock(&path).unwrap();
    });
}

#[test]
fn free_space_is_part_of_the_total() {
    on_both(|fs, root| {
        let space = fs.space(root).unwrap();
        assert!((1..=space.total_bytes).contains(&space.free_bytes), "{space:?}");
    });
}

#[test]
fn pages_just_written_are_resident_and_pages_past_the_end_are_not() {
    const SIZE: u64 = 5 << 20;
    let dir = tempfile::tempdir().unwrap();
    let file = DiskFs.open(&dir.path().join("file"), Access::Create).unwrap();
    file.write_at(&vec![1; SIZE as usize], 0).unwrap();
    let mapping = file.map(4 * SIZE).unwrap();
    assert!(mapping.is_resident(1..SIZE) && mapping.is_resident(5000..5001));
    assert!(!mapping.is_resident(1..4 * SIZE));
}

#[test]
fn pages_that_were_read_through_a_mapping_can_be_freed_and_read_again() {
    const HALF: u64 = 4 << 20;
    // The system's temporary directory may be in memory.
    let dir = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let file = DiskFs.open(&dir.path().join("file"), Access::Create).unwrap();
    let bytes = vec![1; 2 * HALF as usize];
    file.write_at(&bytes, 0).and_then(|()| file.sync()).unwrap();
    let mapping = file.map(2 * HALF).unwrap();
    let held = mapping.clone().share(0..2 * HALF);
    assert!(held == bytes);
    mapping.let_go(0..HALF);
    file.advise(0..HALF, Advice::Done);
    assert!(!mapping.is_resident(0..HALF) && mapping.is_resident(HALF..2 * HALF));
    assert!(held == bytes);
}

#[test]
fn direct_reads_take_any_alignment_and_leave_out_what_they_cannot_get() {
    const SIZE: u64 = (5 << 20) + 77;
    // The system's temporary directory may be in memory.
    let dir = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
    let (path, mut rng) = (dir.path().join("file"), fastrand::Rng::with_seed(1));
    let bytes = Vec::from_iter((0..SIZE).map(|_| rng.u8(..)));
    let file = DiskFs.open(&path, Access::Create).unwrap();
    file.write_at(&bytes, 0).unwrap();
    DiskFs.remove(&path).unwrap();

    let (past_the_end, over_a_slab) = (SIZE - 10..SIZE + 1, 0..3 << 20);
    let mut ranges = vec![past_the_end, over_a_slab, 0..1, 4096..8192, SIZE - 5000..SIZE];
    ranges
        .extend((0..200).map(|_| rng.u64(..4 << 20)).zip((1..).step_by(997)).map(|(at, size)| at..at + size));
    for max_running_bytes in [0, usize::MAX] {
        let mut read = Vec::new();
        file.read_direct(&ranges, max_running_bytes, &Buffers::default(), &mut |number, got| {
            read.push((number, got))
        });
        read.sort_by_key(|(number, _)| *number);
        assert!(read.iter().map(|(number, _)| *number).eq(2..ranges.len()));
        for (number, got) in read {
            assert!(got == bytes[ranges[number].start as usize..ranges[number].end as usize], "{number}");
        }
    }
}
