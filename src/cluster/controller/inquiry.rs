//! Both ends of [`Channel::Orders`]: an operator's orders and questions, and the controllers' roll call.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use openraft::RaftMetrics;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::lead::ORDER_SESSIONS;
use super::raft::{Types, VoterId};
use super::{Controller, Order};
use crate::cluster::link::{Caller, Channel, Link};
use crate::cluster::{Report, View};
use crate::settings::Addresses;

/// How long an operator waits for there to be a leader, and for one controller to say whether it is that.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(3);
const PRESENCE_TIMEOUT: Duration = Duration::from_secs(1);
const SEARCH_INTERVAL: Duration = Duration::from_millis(50);

/// The cluster as its leading controller sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overview {
    /// `None` for a set without a controller.
    pub leader: Option<i32>,
    pub voters: Vec<Voter>,
    pub view: View,
    /// Those of the brokers that are alive.
    pub reports: Vec<Report>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voter {
    pub node: i32,
    pub address: String,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Leader,
    Follower,
    /// It has a vote, and does not answer.
    Silent,
    /// The leader's settings list it, and it has no vote yet.
    Joining,
}

/// What any controller says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Presence {
    pub id: VoterId,
    pub has_log: bool,
    /// The voters in its settings.
    pub listed: BTreeSet<i32>,
    pub is_leading: bool,
    /// With its address.
    pub leader: Option<(i32, String)>,
    pub session: Duration,
}

#[derive(Serialize, Deserialize)]
enum Question {
    Presence,
    Overview,
    Order(Order),
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Presence(Presence),
    Overview(Overview),
    Obeyed(Result<(), String>),
    NotLeading,
}

/// Returns when the controllers have recorded it; masters then carry it out. The error is for the operator.
pub async fn send_order(caller: &Caller, voters: &Addresses, order: Order) -> Result<(), String> {
    match ask_leader(caller, voters, &Question::Order(order)).await? {
        Answer::Obeyed(result) => result,
        _ => Err(off_topic()),
    }
}

pub async fn inspect(caller: &Caller, voters: &Addresses) -> Result<Overview, String> {
    match ask_leader(caller, voters, &Question::Overview).await? {
        Answer::Overview(overview) => Ok(overview),
        _ => Err(off_topic()),
    }
}

fn off_topic() -> String {
    "it answered another question".into()
}

async fn ask(caller: &Caller, address: &str, question: &Question, limit: Duration) -> Result<Answer, String> {
    match timeout(limit, caller.call((address, Channel::Orders), question, &[])).await {
        Ok(answered) => answered.map(|(answer, _)| answer).map_err(|error| error.to_string()),
        Err(_) => Err("it does not answer".into()),
    }
}

pub(super) async fn ask_presence(
    caller: &Caller,
    address: &str,
    limit: Duration,
) -> Result<Presence, String> {
    match ask(caller, address, &Question::Presence, limit).await? {
        Answer::Presence(presence) => Ok(presence),
        _ => Err(off_topic()),
    }
}

/// An order may be given twice. But it goes only to one that has just said that it leads: in the socket of a paused
/// controller, it could wait and be obeyed much later.
async fn ask_leader(caller: &Caller, voters: &Addresses, question: &Question) -> Result<Answer, String> {
    let deadline = Instant::now() + SEARCH_TIMEOUT;
    loop {
        let why = match find_leader(caller, voters).await {
            Ok((address, Presence { id, session, .. })) => {
                let sessions = if matches!(question, Question::Order(_)) { ORDER_SESSIONS + 1 } else { 1 };
                match ask(caller, &address, question, session * sessions).await {
                    Ok(Answer::NotLeading) => format!("{id} lost the lead meanwhile; try again"),
                    Ok(answer) => return Ok(answer),
                    Err(why) => format!("{id} leads, but failed: {why}"),
                }
            }
            Err(why) => why,
        };
        if Instant::now() >= deadline {
            return Err(why);
        }
        sleep(SEARCH_INTERVAL).await;
    }
}

async fn find_leader(caller: &Caller, voters: &Addresses) -> Result<(String, Presence), String> {
    let call = |(node, address): (i32, String)| async move {
        let presence = ask_presence(caller, &address, PRESENCE_TIMEOUT).await;
        (node, address, presence)
    };
    let mut calls: FuturesUnordered<_> = voters.clone().into_iter().map(call).collect();
    let (mut called, mut states) = (BTreeSet::from_iter(voters.keys().copied()), BTreeSet::new());
    while let Some((node, address, presence)) = calls.next().await {
        let state = match presence {
            Ok(presence) if presence.is_leading => return Ok((address, presence)),
            Ok(Presence { leader, has_log, .. }) => {
                calls.extend(leader.filter(|(node, _)| called.insert(*node)).map(call));
                if has_log { "it waits for a majority" } else { "it is new, or has lost its file" }.to_owned()
            }
            Err(why) => why,
        };
        states.insert(format!("controller {node} at {address}: {state}"));
    }
    Err(format!("no controller leads ({})", Vec::from_iter(states).join("; ")))
}

impl Controller {
    pub(super) async fn serve_inquiries(&self, link: Link) {
        link.answer(|question, _| async move {
            let answer = match question {
                Question::Presence => Some(Answer::Presence(self.presence())),
                Question::Overview => self.while_leading(self.overview()).await.map(Answer::Overview),
                Question::Order(order) => self.while_leading(self.obey(order)).await.map(Answer::Obeyed),
            };
            (answer.unwrap_or(Answer::NotLeading), Bytes::new())
        })
        .await;
    }

    async fn while_leading<T>(&self, work: impl Future<Output = Option<T>>) -> Option<T> {
        let mut is_leading = self.is_leading.subscribe();
        tokio::select! {
            biased;
            _ = is_leading.wait_for(|it| !it) => None,
            done = work => done,
        }
    }

    pub(super) fn presence(&self) -> Presence {
        let is_leading = *self.is_leading.borrow();
        Presence {
            id: self.id,
            has_log: self.file.has_log(),
            listed: self.voters.keys().copied().collect(),
            is_leading,
            leader: self.leader(),
            session: self.session,
        }
    }

    async fn overview(&self) -> Option<Overview> {
        self.confirm_lead().await.then_some(())?;
        let metrics = self.metrics();
        let membership = metrics.membership_config.membership();
        let logged = membership.nodes().map(|(id, post)| (id.node, post.address.clone()));
        let addresses: Addresses = logged.chain(self.voters.clone()).collect();
        let metrics = &metrics;
        let voters = addresses.into_iter().map(|(node, address)| async move {
            Voter { node, standing: self.standing(metrics, node, &address).await, address }
        });
        let voters = join_all(voters).await;
        let view = View::clone(&self.views.borrow());
        let reports = self.attendance.lock().reports();
        Some(Overview { leader: Some(self.id.node), voters, view, reports })
    }

    /// An operator replaces the next disk on seeing a follower, so that must be true of the disk it has now.
    async fn standing(&self, metrics: &RaftMetrics<Types>, node: i32, address: &str) -> Standing {
        let membership = metrics.committed_membership_config.membership();
        let own = || membership.voter_ids().filter(|it| it.node == node);
        if node == self.id.node {
            return Standing::Leader;
        }
        if !own().any(|it| self.is_in_touch(metrics, it)) {
            return if own().next().is_some() { Standing::Silent } else { Standing::Joining };
        }
        match ask_presence(&self.caller, address, self.session / 2).await {
            Ok(it) if membership.get_joint_config().iter().all(|voters| voters.contains(&it.id)) => {
                Standing::Follower
            }
            Ok(it) if self.voters.contains_key(&it.id.node) => Standing::Joining,
            _ => Standing::Silent,
        }
    }
}
