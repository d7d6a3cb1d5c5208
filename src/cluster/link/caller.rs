//! Asking another node a question, over a link that is kept for the next.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Channel, Dialer, Link};

const MAX_IDLE_LINKS: usize = 16;
const MAX_IDLE: Duration = Duration::from_secs(60);

/// Each with when it was last used, the latest last.
type IdleLinks = Vec<(Link, Instant)>;

/// Its links belong to the runtime that first used them.
pub struct Caller {
    dialer: Arc<Dialer>,
    idle: Mutex<HashMap<(String, Channel), IdleLinks>>,
}

impl Caller {
    pub fn new(dialer: Arc<Dialer>) -> Self {
        Self { dialer, idle: Mutex::default() }
    }

    /// A link for the caller alone.
    pub async fn dial(&self, address: &str, channel: Channel) -> io::Result<Link> {
        self.dialer.dial(address, channel).await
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
        let mut link = match self.take_idle(&key) {
            Some(link) => link,
            None => self.dialer.dial(address, channel).await?,
        };
        link.writer.send(question, payload).await?;
        let answer = link.reader.receive().await?;
        self.put_idle(key, link);
        Ok(answer)
    }

    /// It passes over those that have ended meanwhile, as all do when the other node starts again.
    fn take_idle(&self, key: &(String, Channel)) -> Option<Link> {
        let mut idle = self.idle.lock();
        let links = idle.get_mut(key)?;
        std::iter::from_fn(|| links.pop()).find_map(|(mut link, _)| link.reader.is_quiet().then_some(link))
    }

    fn put_idle(&self, key: (String, Channel), link: Link) {
        let (mut idle, now) = (self.idle.lock(), Instant::now());
        let links = idle.entry(key).or_default();
        if links.len() < MAX_IDLE_LINKS {
            links.push((link, now));
        }
        idle.retain(|_, links| {
            links.retain(|(_, used)| now - *used < MAX_IDLE);
            !links.is_empty()
        });
    }
}
