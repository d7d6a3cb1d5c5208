//! Both ends of [`Channel::Mending`]: asking the other members of a set for what a damaged segment has lost.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Peers;
use super::link::{Caller, Channel, Link};
use crate::store::fs::{DiskFs, Urgency};
use crate::store::{Machine, Position, Store, StoreError, Wound, stop_process};

/// The longest stretch of damage that is mended in place.
const MAX_STRETCH_BYTES: u64 = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(20);
const ROUND: Duration = Duration::from_secs(1);

pub async fn answer<M: Machine>(link: Link, store: Arc<Store<M>>) {
    link.answer(|position: Position, _| {
        let store = store.clone();
        async move { ((), spawn_blocking(move || read_stretch(&store, position)).await.unwrap_or_default()) }
    })
    .await;
}

/// As much as it has, and as it was written. The other end verifies it.
fn read_stretch<M: Machine>(store: &Store<M>, from: Position) -> Bytes {
    Urgency::Background.adopt();
    let mut bytes = Vec::new();
    while let Ok(Some(piece)) =
        store.read_log(from.plus(bytes.len() as u64), MAX_STRETCH_BYTES - bytes.len() as u64)
        && !piece.is_empty()
    {
        bytes.extend_from_slice(&piece);
    }
    bytes.into()
}

/// Asks each peer in turn. Returns how many bytes were replaced, if one of them could help.
pub async fn mend(wound: &Wound, caller: &Caller, addresses: &[String]) -> Result<Option<usize>, StoreError> {
    for address in addresses {
        let asking = timeout(PATIENCE, caller.call::<()>((address, Channel::Mending), &wound.position, &[]));
        let Ok(Ok(((), bytes))) = asking.await else { continue };
        let dressed = wound.clone();
        let dressing = spawn_blocking(move || dressed.dress(Arc::new(DiskFs), &bytes));
        if let Some(bytes) = dressing.await.unwrap_or(Ok(None))? {
            if bytes > 0 {
                let Wound { path, position } = wound;
                tracing::warn!(path = path.to_str(), %position, bytes, peer = address, "mended a damaged segment; check the disk");
            }
            return Ok(Some(bytes));
        }
    }
    Ok(None)
}

/// Mends the damage that a running member meets. Where it cannot, it asks once for a copy of the whole log.
pub async fn watch<M: Machine>(store: Arc<Store<M>>, peers: Peers) {
    let mut has_asked_for_copy = false;
    loop {
        sleep(ROUND).await;
        for wound in store.take_wounds() {
            let addresses = peers
                .routes
                .borrow()
                .view
                .addresses_beside(store.identity().node_id, store.identity().log.set);
            let outcome = mend(&wound, &peers.caller, &addresses).await;
            store.note_mending(&wound, matches!(outcome, Ok(Some(_))));
            match outcome {
                Err(error) if error.is_fatal() => stop_process(&error),
                Ok(Some(_)) => {}
                _ if has_asked_for_copy => {}
                _ => {
                    tracing::warn!(
                        path = wound.path.to_str(),
                        "no peer can mend this segment, so the whole log is to be copied"
                    );
                    has_asked_for_copy = true;
                    store.set_needs_copy(true);
                }
            }
        }
    }
}
