//! A set without a controller. Its master is the member that the settings or an operator chose last, and that master
//! keeps the view itself. No member ever takes over unasked: the chosen one only returns to its place after a restart.

mod candidacy;
mod verdict;

use self::candidacy::{Candidacy, Turn};
use super::letter::{Canvass, Message, Standing};
use super::profile::NO_DISK;
use super::{Host, Member, Profile, Result, Role};
use crate::batch::Epoch;
use crate::cluster::{MemberId, Members, Node, ReplicaSet, Roster, View};
use crate::settings::{Ack, Addresses, Authority};
use crate::store::Pledge;

/// A promotion waits this many sessions for a master to hand over.
const HANDOVER_SESSIONS: i64 = 3;

#[derive(Default)]
pub(super) struct Succession {
    candidacy: Option<Candidacy>,
    promotion: Option<Promotion>,
    outcome: Option<std::result::Result<(), String>>,
    /// It does not stand before this.
    rest_until_ms: i64,
}

#[derive(Clone, Copy)]
struct Promotion {
    accepts_loss: bool,
    until_ms: i64,
}

/// What a member knows before it has heard of any master.
pub(super) fn first_view(profile: &Profile) -> View {
    let Authority::Operator { members, .. } = &profile.settings.authority else { return View::default() };
    let node = |address: &String| Node {
        address: address.clone(),
        endpoints: Vec::new(),
        rack: None,
        ..profile.node.clone()
    };
    View { nodes: members.iter().map(|(id, address)| (*id, node(address))).collect(), ..View::default() }
}

impl<H: Host> Member<H> {
    /// Makes this member the master of a set without a controller. [`Self::take_promotion`] says how that went.
    pub fn promote(&mut self, accepts_loss: bool) {
        let until_ms = self.post.now_ms + HANDOVER_SESSIONS * self.post.profile.session_ms();
        self.succession =
            Succession { promotion: Some(Promotion { accepts_loss, until_ms }), ..Default::default() };
        self.has_news = true;
    }

    pub fn take_promotion(&mut self) -> Option<std::result::Result<(), String>> {
        self.succession.outcome.take()
    }

    fn standing(&self) -> Standing {
        let Pledge { was_current, is_chosen, quorum_size, .. } = self.post.pledge();
        let is_master = matches!(self.role, Role::Master(_));
        Standing { ballot: self.post.ballot(), is_master, was_current, is_chosen, quorum_size }
    }

    pub(super) fn take_canvass(&mut self, from: i32, canvass: Canvass) -> Result<()> {
        match (canvass, &mut self.role) {
            (Canvass::Answer(standing), _) => {
                self.succession.candidacy.iter_mut().for_each(|it| it.hear(from, standing));
                return Ok(());
            }
            (Canvass::Resign(epoch), Role::Master(master)) if master.epoch == epoch => {
                master.hand_over_to(from)
            }
            (Canvass::Fence { epoch, over }, _) if over == self.post.pledge().fence => {
                self.yield_to(epoch)?
            }
            _ => {}
        }
        self.post.send(from, Message::Canvass(Canvass::Answer(self.standing())));
        Ok(())
    }

    pub(super) fn review_succession(&mut self) -> Result<()> {
        let Authority::Operator { members, is_master } = self.post.profile.settings.authority.clone() else {
            return Ok(());
        };
        let (pledge, now_ms, succession) = (self.post.pledge(), self.post.now_ms, &mut self.succession);
        if let Role::Master(master) = &self.role {
            succession.candidacy = None;
            if master.is_handing_over() {
                // If its heir fails, it takes over again.
                succession.rest_until_ms = now_ms + HANDOVER_SESSIONS * self.post.profile.session_ms();
            } else if succession.promotion.take().is_some() {
                succession.outcome = Some(Ok(()));
            }
            return self.keep_view();
        }
        let is_called =
            succession.promotion.is_some() || pledge.is_chosen || is_master && !pledge.has_used_role;
        if succession.candidacy.is_none() && is_called && now_ms >= succession.rest_until_ms {
            let accepts_loss = succession.promotion.is_some_and(|it| it.accepts_loss);
            succession.candidacy = Some(Candidacy::new(&self.post, accepts_loss));
        }
        if self.departure.is_some() {
            return Ok(());
        }
        self.stand(&members)
    }

    fn stand(&mut self, members: &Addresses) -> Result<()> {
        let own = self.standing();
        let Some(candidacy) = &mut self.succession.candidacy else { return Ok(()) };
        let (pledge, now_ms) = (self.post.pledge(), self.post.now_ms);
        let promotion = self.succession.promotion;
        let failure = match candidacy.turn(&mut self.post, members, own) {
            Turn::Undecided => return Ok(()),
            Turn::Stand { epoch, is_last_master } => {
                self.has_news = true;
                return self.raise_fence(Pledge { fence: Some(epoch), is_chosen: is_last_master, ..pledge });
            }
            Turn::Won { epoch, is_lossy } => {
                self.post.promise(Pledge {
                    is_chosen: true,
                    has_used_role: true,
                    was_current: true,
                    ..pledge
                })?;
                return self.take_view(self.view_as_master(members, epoch, is_lossy));
            }
            Turn::Led(master, epoch) => match promotion {
                Some(promotion) if now_ms >= promotion.until_ms => Some(format!(
                    "node {master} is the master and has not handed over; wait until this node is in sync"
                )),
                Some(_) => {
                    self.post.send(master, Message::Canvass(Canvass::Resign(epoch)));
                    None
                }
                None => None,
            },
            Turn::Lost(why) if promotion.is_some() => Some(format!(
                "{why}; with --accept-loss, {} takes over with what it has",
                self.post.profile.id
            )),
            Turn::Lost(why) => {
                if let Role::Replica(replica) = &mut self.role {
                    replica.note_trouble(format!("this node cannot be the master yet: {why}"));
                }
                None
            }
        };
        let succession = &mut self.succession;
        (succession.candidacy, succession.rest_until_ms) = (None, now_ms + self.post.profile.beat_ms() / 4);
        if let Some(why) = failure {
            (succession.promotion, succession.outcome) = (None, Some(Err(why)));
        }
        Ok(())
    }

    fn view_as_master(&self, listed: &Addresses, epoch: Epoch, is_lossy: bool) -> View {
        let (post, id) = (&self.post, self.post.profile.id);
        let members: Members = listed.keys().map(|&node| MemberId { node, disk: NO_DISK }).collect();
        let rules = post.profile.rules(post.pledge());
        // Under `in-sync`, nothing is committed until each of the others has either caught up or been left out.
        let in_sync = if rules.ack == Ack::InSync { members.clone() } else { Members::from([id]) };
        if is_lossy {
            tracing::warn!(%epoch, "this node was promoted, and committed writes may be lost");
        }
        let set = ReplicaSet {
            epoch,
            master: Some(id),
            former: post.set().and_then(|set| set.master),
            successor: None,
            roster: Roster { version: 0, rules, members: members.clone(), in_sync },
            wanted: members,
            removed: Members::new(),
            lossy_elections: post.set().map_or(0, |set| set.lossy_elections) + u32::from(is_lossy),
            last_lossy_epoch: is_lossy.then_some(epoch).or(post.set().and_then(|set| set.last_lossy_epoch)),
        };
        let revision = (epoch.0 as u64) << 32 | 1;
        View { revision, sets: [(post.profile.node.set, set)].into(), ..first_view(&post.profile) }
    }

    /// Does what a controller would: records the nodes, and grants the master's proposal.
    fn keep_view(&mut self) -> Result<()> {
        let Role::Master(master) = &self.role else { return Ok(()) };
        let mut view = (*self.post.view).clone();
        view.nodes.extend(master.replicas(&self.post).chain([(self.post.profile.id.node, self.post.node())]));
        if let Some((set, roster)) = view.sets.values_mut().next().zip(master.proposal()) {
            set.roster = roster.clone();
        }
        if view == *self.post.view {
            return Ok(());
        }
        self.take_view(View { revision: view.revision + 1, ..view })
    }
}
