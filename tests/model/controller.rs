//! The controller's file through power cuts, kills and failed syncs: it forgets no vote and no entry that it has confirmed.

use std::sync::Arc;

use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{EntryPayload, RaftLogReader};
use trunkline::unstable::cluster::controller::raft::{StateFile, Types, VoterId};

use super::run::Run;

pub const FORGOTTEN: &str = "the controller forgot";

/// The term of the vote, and the term of each entry.
type Held = (u64, Vec<u64>);

async fn held(file: &mut StateFile) -> Held {
    let entries = file.try_get_log_entries(..).await.unwrap();
    let term = file.read_vote().await.unwrap().map_or(0, |it| it.leader_id.term);
    (term, entries.iter().map(|it| it.log_id.leader_id.term).collect())
}

fn log_id(term: u64, index: usize) -> LogIdOf<Types> {
    LogIdOf::<Types>::new(VoteOf::<Types>::new(term, VoterId::default()).leader_id, index as u64)
}

/// Makes one change to both, and returns whether the file confirmed it.
async fn change(run: &mut Run, file: &mut StateFile, (term, entries): &mut Held) -> bool {
    match run.rng.u8(..4) {
        0 => {
            *term += 1;
            file.save_vote(&VoteOf::<Types>::new(*term, VoterId::default())).await.is_ok()
        }
        1 => {
            entries.pop();
            file.truncate_after(entries.last().map(|term| log_id(*term, entries.len() - 1))).await.is_ok()
        }
        _ => {
            let entry =
                EntryOf::<Types> { log_id: log_id(*term, entries.len()), payload: EntryPayload::Blank };
            entries.push(*term);
            file.blocking_append([entry]).await.is_ok()
        }
    }
}

pub fn votes_and_cuts(run: &mut Run) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let (mut id, mut allowed) = (None, vec![Held::default()]);
        for _ in 0..6 {
            match run.rng.u8(..4) {
                0 => run.disk.fail_sync_after(run.rng.u64(1..16)),
                _ => run.disk.cut_power_after(run.rng.u64(1..60)),
            }
            match StateFile::open(Arc::new(run.disk.clone()), run.settings.store_mut(), "one", 1) {
                Ok(mut file) => {
                    let mut latest = held(&mut file).await;
                    assert!(*id.get_or_insert(file.id()) == file.id(), "{FORGOTTEN} who it is");
                    assert!(allowed.contains(&latest), "{FORGOTTEN}: {latest:?} is none of {allowed:?}");
                    allowed = vec![latest.clone()];
                    while change(run, &mut file, &mut latest).await {
                        allowed = vec![latest.clone()];
                    }
                    allowed.push(latest);
                }
                Err(error) => assert!(run.disk.is_off() || run.disk.has_failed_sync(), "{error}"),
            }
            if run.rng.u8(..4) == 0 { run.disk.kill_process() } else { run.disk.power_on() }
        }
    });
}

#[test]
fn the_controller_forgets_nothing_that_it_has_confirmed() {
    super::explore(0..300, votes_and_cuts, &[]);
}
