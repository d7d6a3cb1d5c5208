//! Carries a member's letters, on one link to each of the others. A letter that cannot be sent soon is dropped.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::timeout;

use super::link::{Channel, Dialer, Link};
use super::member::Letter;

/// A master has only a few megabytes on their way to a replica, but perhaps in many small letters.
const MAX_WAITING_LETTERS: usize = 4096;

pub struct Courier {
    dialer: Arc<Dialer>,
    handle: Handle,
    patience: Duration,
    rounds: HashMap<String, Sender<(Letter, Bytes)>>,
}

impl Courier {
    pub fn new(dialer: Arc<Dialer>, handle: Handle, session_ms: i64) -> Self {
        Self {
            dialer,
            handle,
            patience: Duration::from_millis(session_ms as u64),
            rounds: HashMap::default(),
        }
    }

    pub fn send(&mut self, address: &str, letter: Letter, payload: Bytes) {
        if !self.rounds.contains_key(address) {
            let (sender, letters) = channel(MAX_WAITING_LETTERS);
            self.handle.spawn(deliver(self.dialer.clone(), address.to_owned(), self.patience, letters));
            self.rounds.insert(address.to_owned(), sender);
        }
        let _ = self.rounds[address].try_send((letter, payload));
    }
}

async fn deliver(
    dialer: Arc<Dialer>,
    address: String,
    patience: Duration,
    mut letters: Receiver<(Letter, Bytes)>,
) {
    while let Some(first) = letters.recv().await {
        if let Ok(Ok(link)) = timeout(patience, dialer.dial(&address, Channel::Shipping)).await {
            let Link { mut reader, mut writer, .. } = link;
            let sending = async {
                let mut next = Some(first);
                while let Some((letter, payload)) = next {
                    writer.send(&letter, &payload).await.ok()?;
                    next = letters.recv().await;
                }
                Some(())
            };
            // Nothing comes back on this link but its end.
            tokio::select! {
                _ = sending => {}
                _ = reader.receive::<()>() => {}
            }
        }
        while letters.try_recv().is_ok() {}
    }
}
