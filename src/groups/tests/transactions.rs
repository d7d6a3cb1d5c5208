use super::*;

impl Bench {
    fn send(&mut self, producer_id: i64, partition: i32, offset: i64) {
        let committed = Committed::new(offset, -1, "", self.now().wall_ms, None);
        self.append(vec![
            committed.pending_record(&GROUP.into(), producer_id, "t", partition, &settings()).unwrap(),
        ]);
    }

    fn end(&mut self, producer_id: i64, commits: bool) {
        self.append(self.groups.end_transaction(producer_id, commits, |_| true).flatten().collect());
    }

    /// A partition's offset, and whether it is stable.
    fn place(&self, partition: i32) -> (Option<i64>, bool) {
        let committed = self.groups.offsets(GROUP).and_then(|offsets| offsets.get("t", partition));
        (committed.map(|committed| committed.offset), !self.groups.pending_in(GROUP)("t", partition))
    }
}

#[test]
fn a_pending_offset_counts_only_once_its_transaction_commits() {
    let mut bench = Bench::new();
    bench.send(1, 0, 10);
    bench.send(2, 1, 20);
    assert_eq!([bench.place(0), bench.place(1)], [(None, false), (None, false)]);
    bench.end(1, true);
    bench.end(2, false);
    assert_eq!([bench.place(0), bench.place(1)], [(Some(10), true), (None, true)]);
    assert!(bench.groups.in_transaction.is_empty());
}

#[test]
fn a_partition_holds_the_offsets_of_a_thousand_open_transactions() {
    let mut bench = Bench::new();
    for producer_id in 0..1000 {
        assert!(!bench.groups.is_crowded(GROUP, "t", 0));
        bench.send(producer_id, 0, 10);
    }
    assert!(bench.groups.is_crowded(GROUP, "t", 0) && !bench.groups.is_crowded(GROUP, "t", 1));
    bench.end(999, false);
    assert!(!bench.groups.is_crowded(GROUP, "t", 0));
}

#[test]
fn a_deleted_topic_takes_pending_offsets_along() {
    let mut bench = Bench::new();
    bench.send(1, 0, 10);
    bench.append(bench.groups.forget_topics(&["t"].into_iter().collect()));
    bench.end(1, true);
    assert_eq!(bench.place(0), (None, true));
}

#[test]
fn a_transaction_commits_in_any_phase_unless_its_consumer_is_fenced() {
    let mut bench = Bench::stable(&["a"]);
    bench.join("b");
    let old = bench.client("a").clone();
    bench.join("a");
    let (new, outsider) = (bench.client("a").clone(), bench.client("tool").clone());
    let commit = Commit { kind: CommitKind::Transactional, partitions: &[] };
    let mut admit = |client: &Client| bench.visit(|visit| visit.commit(client.caller(), &commit, Vec::new()));
    assert_eq!([admit(&new), admit(&outsider)], [Ok(()), Ok(())]);
    assert_eq!(admit(&old), Err(ResponseError::IllegalGeneration));
}

/// The model numbers the writes, and keeps the highest that counts.
#[test]
fn the_later_write_wins_across_compaction_and_restarts() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bench = Bench::new();
        let (mut counted, mut pending) = ([None; 2], BTreeMap::new());
        for write in 0..60 {
            let (producer_id, partition) = (random.i64(0..3), random.usize(..2));
            match random.u8(..10) {
                0..4 => {
                    bench.send(producer_id, partition as i32, write);
                    pending.insert((producer_id, partition), write);
                }
                4 => {
                    bench.commit("tool", "t", partition as i32, write).unwrap();
                    counted[partition] = Some(write);
                }
                5..8 => {
                    let commits = random.u8(..4) > 0;
                    bench.end(producer_id, commits);
                    for (partition, counted) in counted.iter_mut().enumerate() {
                        *counted =
                            (*counted).max(pending.remove(&(producer_id, partition)).filter(|_| commits));
                    }
                }
                _ => {
                    bench.log = compact(&bench.log).into_iter().cloned().collect();
                    bench.restart();
                }
            }
            let is_stable = pending.keys().all(|key| key.1 != partition);
            assert_eq!(bench.place(partition as i32), (counted[partition], is_stable), "seed {seed}");
        }
    }
}

#[test]
fn pending_offsets_are_bounded_for_each_transaction_and_for_each_group() {
    let mut groups = Groups::new(&settings());
    let [first, second] = ["a", "b"].map(|letter| Arc::<str>::from(letter.repeat(MAX_STRING_BYTES)));
    let mut send = |group, producer_id| {
        for partition in 0..2100 {
            let committed = Committed::new(1, -1, "", 0, None);
            let record = committed.pending_record(group, producer_id, "t", partition, &settings()).unwrap();
            groups.apply(&record.key, record.value.as_deref()).unwrap();
        }
        [(&*first, 1), ("other", 1), (&*first, 3)].map(|(group, id)| groups.admit_pending(group, id).is_ok())
    };
    assert_eq!([send(&first, 1), send(&first, 1)], [[true; 3]; 2], "a repeat takes no more room");
    assert_eq!(send(&second, 1), [false, false, true]);
    assert_eq!(send(&first, 2), [false; 3]);
    for record in Vec::from_iter(groups.end_transaction(1, false, |_| true).flatten()) {
        groups.apply(&record.key, None).unwrap();
    }
    assert_eq!(groups.admit_pending(&first, 1), Ok(()));
}
