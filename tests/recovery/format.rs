//! The bytes that every later release must read, and the refusal of those that a later one wrote.

use super::*;

fn block(parts: &[&[u8]]) -> Vec<u8> {
    let mut block = parts.concat();
    block.resize(BLOCK_BYTES - 4, 0);
    block.extend(crc32fast::hash(&block).to_le_bytes());
    block
}

#[test]
fn meta_headers_and_seals_have_the_documented_bytes() {
    const VERSION: &[u8] = &[1, 0, 0, 0];
    const LOG_ID: &[u8] = b"\x16\0MkU3OEVBNTcwNTJENDM2Qk\0\0\0\0";
    let Filled { mut broker, .. } =
        Filled::new(launch().set("cluster.id=MkU3OEVBNTcwNTJENDM2Qk").set("node.id=258"));
    broker.stop();

    let (mut base, paths) = (0u64, segments(&broker));
    for path in &paths {
        let file = fs::read(path).unwrap();
        let (end, end_place) = (base + (file.len() - FIRST_PLACE) as u64, file.len() as u64);
        assert!(path.ends_with(format!("{base:020}")));
        let generation = [0; 8];
        assert_eq!(
            file[..BLOCK_BYTES],
            block(&[b"TRNKsegm", VERSION, LOG_ID, &base.to_le_bytes(), &generation])
        );
        let seal = match Some(path) == paths.last() {
            true => block(&[b"TRNKseal", VERSION, &[0]]),
            false => block(&[b"TRNKseal", VERSION, &[1], &end.to_le_bytes(), &end_place.to_le_bytes()]),
        };
        assert_eq!(file[BLOCK_BYTES..FIRST_PLACE], seal);
        base = end;
    }

    let meta = fs::read(broker.data_dir().join("meta")).unwrap();
    let [identity, even, odd] = meta.chunks(BLOCK_BYTES).collect::<Vec<_>>()[..] else {
        panic!("not 3 blocks")
    };
    let disk_id = &identity[44..60];
    assert_eq!(identity, block(&[b"TRNKmeta", VERSION, LOG_ID, &[2, 1, 0, 0], disk_id]));
    let sequence = little_endian(&even[12..20]).max(little_endian(&odd[12..20]));
    let fenced_epoch = [0; 4];
    let newest = block(&[b"TRNKmark", VERSION, &sequence.to_le_bytes(), &fenced_epoch, &base.to_le_bytes()]);
    assert_eq!([even, odd][sequence as usize % 2], newest);
}

#[track_caller]
fn assert_refused_as_newer(broker: &mut Broker, path: &Path, what: &str) {
    let before = fingerprint(&broker.data_dir());
    for refusal in [broker.refusal(), broker.repair().unwrap_err()] {
        assert_mentions(&refusal, &[path.to_str().unwrap(), "newer Trunkline", what]);
    }
    assert_eq!(fingerprint(&broker.data_dir()), before);
}

#[test]
fn a_newer_version_of_any_file_is_refused_and_nothing_is_touched() {
    let Filled { mut broker, .. } = Filled::stopped();
    let (root, segments) = (broker.data_dir(), segments(&broker));
    let indexes = files_in(&root.join("consumequeue"));
    // Something that a start would otherwise put right.
    fs::remove_file(&indexes[0]).unwrap();
    let (meta, checkpoint) = (root.join("meta"), root.join("checkpoint"));
    let blocks =
        [(&meta, 0..3), (&segments[0], 0..2), (&segments[2], 0..2), (&indexes[1], 0..1), (&checkpoint, 0..1)];
    for (path, numbers) in blocks {
        for number in numbers {
            let set_version = |version| {
                edit(path, |bytes| {
                    let old = &mut bytes[number * BLOCK_BYTES..][..BLOCK_BYTES];
                    old[8] = version;
                    let new = block(&[old]);
                    old.copy_from_slice(&new);
                });
            };
            let version = fs::read(path).unwrap()[number * BLOCK_BYTES + 8];
            set_version(200);
            assert_refused_as_newer(&mut broker, path, "format version 200");
            set_version(version);
        }
    }
    broker.restart();
}

#[test]
fn an_entry_of_a_newer_type_is_refused_and_nothing_is_touched() {
    let Filled { mut broker, .. } = Filled::stopped();
    let segment = segments(&broker).remove(2);
    let place = entries(&segment)[3].places.start;
    edit(&segment, |bytes| {
        bytes[place + 9] = 77;
        let checksum = crc32fast::hash(&bytes[place + 4..place + ENVELOPE_BYTES + 21]);
        bytes[place..place + 4].copy_from_slice(&checksum.to_le_bytes());
    });
    remove_checkpoint(&broker);
    assert_refused_as_newer(&mut broker, &segment, "entry type 77");
}
