//! Asking another node a question, over a link that is kept for the next.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Channel, Dialer, Link};

const MAX_IDLE_LINKS: usize = 16;

/// Its links belong to the runtime that first used them.
pub struct Caller {
    dialer: Arc<Dialer>,
    idle: Mutex<HashMap<(String, Channel), Vec<Link>>>,
}

impl Caller {
    pub fn new(dialer: Arc<Dialer>) -> Self {
        Self { dialer, idle: Mutex::default() }
    }

    /// It waits for as long as the answer takes, and may be cancelled. After an error, the question may or may not
    /// have had its effect.
    pub async fn call<A: DeserializeOwned>(
        &self,
        (address, channel): (&str, Channel),
        question: &impl Serialize,
        payload: &[u8],
    ) -> io::Result<(A, Bytes)> {
        let key = (address.to_owned(), channel);
        let idle = self.idle.lock().get_mut(&key).and_then(Vec::pop);
        let mut link = match idle {
            Some(link) => link,
            None => self.dialer.dial(address, channel).await?,
        };
        link.writer.send(question, payload).await?;
        let answer = link.reader.receive().await?;
        let mut idle = self.idle.lock();
        let links = idle.entry(key).or_default();
        if links.len() < MAX_IDLE_LINKS {
            links.push(link);
        }
        Ok(answer)
    }
}
