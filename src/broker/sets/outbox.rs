//! Group commit between sets: the errands that come up while one letter is under way go together in the next.
//!
//! So any number of transactions take one link to each set for each kind of errand, and share its commits.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Question;
use super::asking::RETRY_PAUSE;
use crate::batch::Epoch;
use crate::broker::Broker;

/// A letter takes no further errand once it has about this much.
const LETTER_BYTES: usize = 128 << 10;

/// It may be run more than once.
pub(in crate::broker) trait Errand: Clone + Send + Sync + 'static {
    type Answer: DeserializeOwned + Send;

    fn outbox(broker: &Broker) -> &Outbox<Self>;

    fn size_bytes(&self) -> usize;

    /// It is answered with a list, in the same order.
    fn question(errands: Vec<Self>) -> Question;
}

type Posted<E> = (E, oneshot::Sender<(<E as Errand>::Answer, Epoch)>);

/// A set is listed for as long as a task carries its errands.
pub(in crate::broker) struct Outbox<E: Errand>(Mutex<HashMap<u32, VecDeque<Posted<E>>>>);

impl<E: Errand> Default for Outbox<E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<E: Errand> Outbox<E> {
    /// Adds to the errands of a letter those that are waiting, and leaves out those that nobody waits for. Returns
    /// false, and ends the caller's duty, if there are none.
    fn fill(&self, set: u32, letter: &mut Vec<Posted<E>>) -> bool {
        let mut sets = self.0.lock();
        let waiting = sets.get_mut(&set).expect("only its own task takes a set off the list");
        letter.retain(|(_, reply)| !reply.is_closed());
        let mut bytes: usize = letter.iter().map(|(errand, _)| errand.size_bytes()).sum();
        while bytes < LETTER_BYTES
            && let Some((errand, reply)) = waiting.pop_front()
        {
            if !reply.is_closed() {
                bytes += errand.size_bytes();
                letter.push((errand, reply));
            }
        }
        if letter.is_empty() {
            sets.remove(&set);
        }
        !letter.is_empty()
    }
}

impl Broker {
    /// Waits for as long as it takes, and may be cancelled. Also returns the epoch of the master that answered.
    pub(in crate::broker) async fn post<E: Errand>(
        self: &Arc<Self>,
        set: u32,
        errand: E,
    ) -> (E::Answer, Epoch) {
        let (reply, answer) = oneshot::channel();
        match E::outbox(self).0.lock().entry(set) {
            Entry::Occupied(waiting) => waiting.into_mut().push_back((errand, reply)),
            Entry::Vacant(idle) => {
                idle.insert([(errand, reply)].into());
                tokio::spawn(self.clone().carry::<E>(set));
            }
        }
        match answer.await {
            Ok(answer) => answer,
            // The runtime is stopping, and will drop this task too.
            Err(_) => std::future::pending().await,
        }
    }

    async fn carry<E: Errand>(self: Arc<Self>, set: u32) {
        let mut letter = Vec::new();
        while E::outbox(&self).fill(set, &mut letter) {
            let question = E::question(letter.iter().map(|(errand, _)| errand.clone()).collect());
            match self.ask_once::<Vec<E::Answer>>(set, &question).await {
                Ok((answers, epoch)) if answers.len() == letter.len() => {
                    for ((_, reply), answer) in letter.drain(..).zip(answers) {
                        let _ = reply.send((answer, epoch));
                    }
                }
                _ => sleep(RETRY_PAUSE).await,
            }
        }
    }
}
