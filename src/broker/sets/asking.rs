//! Putting a question to whoever is another set's master.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::letter::{Letter, Question, Sender};
use crate::batch::Epoch;
use crate::broker::Broker;
use crate::cluster::link::{Channel, Link};
use crate::cluster::{Peers, Routes};

/// A master that is silent for this long is asked again. One that is replaced is given up at once.
const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("Replica set {0} has no master that answers.")]
pub struct Unreachable(pub u32);

/// A master, as the view had it at some moment.
#[derive(PartialEq, Eq)]
pub(in crate::broker) struct Addressee {
    set: u32,
    epoch: Epoch,
    address: String,
}

impl Addressee {
    fn of(routes: &Routes, set: u32) -> Option<Self> {
        let (_, node) = routes.view.master_of(set)?;
        Some(Self { set, epoch: routes.view.sets.get(&set)?.epoch, address: node.address.clone() })
    }
}

/// A question with many answers, on a link of its own.
pub(in crate::broker) struct Answers {
    addressee: Addressee,
    link: Link,
}

impl Broker {
    fn peers(&self) -> &Peers {
        self.peers.as_ref().expect("only a cluster has several sets")
    }

    fn letter<'a>(&self, to: &Addressee, question: &'a Question) -> Letter<&'a Question> {
        let (epoch, round) = (self.store.lock().epoch(), self.rounds.next_to(to.set));
        let from = Sender { set: self.own_set(), epoch, round, catalog: self.catalog_mark() };
        Letter { to: (to.set, to.epoch), from, question }
    }

    /// Gives up on `exchange` when the master is replaced, or has been silent for too long.
    async fn while_master<T>(
        &self,
        addressee: &Addressee,
        patience: Duration,
        exchange: impl Future<Output = io::Result<T>>,
    ) -> Result<T, Unreachable> {
        let (set, mut routes) = (addressee.set, self.peers().routes.clone());
        let replaced = async {
            let _ = routes.wait_for(|routes| Addressee::of(routes, set).as_ref() != Some(addressee)).await;
        };
        let outcome = tokio::select! {
            outcome = timeout(patience, exchange) => outcome.unwrap_or_else(|late| Err(late.into())),
            () = replaced => return Err(Unreachable(set)),
        };
        outcome.map_err(|error| {
            tracing::debug!(set, "another set's master did not answer: {error}");
            Unreachable(set)
        })
    }

    /// Also returns the epoch of the master that answered. After an error, the question may or may not have had its
    /// effect.
    pub(super) async fn ask_once<A: DeserializeOwned>(
        &self,
        set: u32,
        question: &Question,
    ) -> Result<(A, Epoch), Unreachable> {
        let to = Addressee::of(&self.peers().routes.borrow(), set).ok_or(Unreachable(set))?;
        let letter = self.letter(&to, question);
        let in_flight = question.is_order().then(|| self.rounds.watch_over(set));
        let call = self.peers().caller.call::<Option<A>>((&to.address, Channel::Sets), &letter, &[]);
        let (answer, _) = self.while_master(&to, PATIENCE, call).await?;
        if let Some(order) = in_flight {
            order.was_answered();
        }
        answer.map(|answer| (answer, to.epoch)).ok_or(Unreachable(set))
    }

    /// Asks until it has an answer, or the time is up.
    pub(in crate::broker) async fn ask<A: DeserializeOwned>(
        &self,
        set: u32,
        question: &Question,
        patience: Duration,
    ) -> Result<(A, Epoch), Unreachable> {
        let persist = async {
            loop {
                if let Ok(answer) = self.ask_once(set, question).await {
                    return answer;
                }
                sleep(RETRY_PAUSE).await;
            }
        };
        timeout(patience, persist).await.map_err(|_| Unreachable(set))
    }

    pub(in crate::broker) async fn ask_for_many(
        &self,
        set: u32,
        question: &Question,
    ) -> Result<Answers, Unreachable> {
        let addressee = Addressee::of(&self.peers().routes.borrow(), set).ok_or(Unreachable(set))?;
        let begin = async {
            let mut link = self.peers().caller.dial(&addressee.address, Channel::Sets).await?;
            link.writer.send(&self.letter(&addressee, question), &[]).await.map(|()| link)
        };
        let link = self.while_master(&addressee, PATIENCE, begin).await?;
        Ok(Answers { addressee, link })
    }

    /// If it is cancelled, the answers are of no more use.
    pub(in crate::broker) async fn next_answer<A: DeserializeOwned>(
        &self,
        Answers { addressee, link }: &mut Answers,
        patience: Duration,
    ) -> Result<A, Unreachable> {
        let (answer, _) = self.while_master(addressee, patience, link.reader.receive::<Option<A>>()).await?;
        answer.ok_or(Unreachable(addressee.set))
    }
}
