//! Where an operator's orders and questions go: to the controller, or without one to the members themselves.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::controller::{Order, Overview, inspect, send_order};
use super::link::{Caller, Channel, Link};
use super::{Event, Inbox, Report, View};
use crate::settings::{Addresses, Authority, ClusterSettings};

/// A member gives up on a promotion before this many sessions have passed.
const PROMOTION_SESSIONS: u32 = 10;

#[derive(Clone)]
pub struct Desk {
    caller: Arc<Caller>,
    authority: Arc<Authority>,
    session: Duration,
}

#[derive(Serialize, Deserialize)]
enum Question {
    Promote { accepts_loss: bool },
    Describe,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Promoted(Result<(), String>),
    Described(Box<(View, Report)>),
    Stopping,
}

impl Desk {
    pub fn new(settings: &ClusterSettings, caller: Arc<Caller>) -> Self {
        let session = Duration::from_millis(settings.session_ms as u64);
        Self { caller, authority: Arc::new(settings.authority.clone()), session }
    }

    /// The error says why the order was refused, or that it is not known whether it was.
    pub async fn order(&self, order: Order) -> Result<(), String> {
        match (&*self.authority, order) {
            (Authority::Controller { voters }, _) => send_order(&self.caller, voters, order).await,
            (Authority::Operator { members, .. }, Order::Promote { node, accepts_loss }) => {
                let address = members.get(&node).ok_or(format!("replication.members has no node {node}"))?;
                match self.ask(address, Question::Promote { accepts_loss }, PROMOTION_SESSIONS).await {
                    Some(Answer::Promoted(outcome)) => outcome,
                    _ => Err(format!("node {node} does not answer at {address}")),
                }
            }
            _ => {
                Err("this set has no controller, so its members are those in each node's replication.members"
                    .into())
            }
        }
    }

    pub async fn overview(&self) -> Result<Overview, String> {
        match &*self.authority {
            Authority::Controller { voters } => inspect(&self.caller, voters).await,
            Authority::Operator { members, .. } => self.gather(members).await,
        }
    }

    async fn gather(&self, members: &Addresses) -> Result<Overview, String> {
        let answers =
            join_all(members.values().map(|address| self.ask(address, Question::Describe, 1))).await;
        let described = |answer| if let Some(Answer::Described(it)) = answer { Some(*it) } else { None };
        let (views, reports): (Vec<_>, _) = answers.into_iter().filter_map(described).unzip();
        let view = views.into_iter().max_by_key(|view| view.revision);
        Ok(Overview { view: view.ok_or("no member answers at its address")?, reports, ..Overview::default() })
    }

    async fn ask(&self, address: &str, question: Question, sessions: u32) -> Option<Answer> {
        let asking = self.caller.call((address, Channel::Orders), &question, &[]);
        Some(timeout(self.session * sessions, asking).await.ok()?.ok()?.0)
    }
}

/// A member's end of [`Channel::Orders`], in a set without a controller.
pub async fn answer(link: Link, inbox: &Inbox) {
    let answer = async |question| match question {
        Question::Promote { accepts_loss } => {
            let (outcome, told) = oneshot::channel();
            inbox.put(Event::Promote { accepts_loss, outcome });
            told.await.map(Answer::Promoted)
        }
        Question::Describe => {
            let (description, told) = oneshot::channel();
            inbox.put(Event::Describe(description));
            told.await.map(|(view, report)| Answer::Described(Box::new(((*view).clone(), report))))
        }
    };
    let answer = &answer;
    link.answer(
        |question, _| async move { (answer(question).await.unwrap_or(Answer::Stopping), Bytes::new()) },
    )
    .await;
}
