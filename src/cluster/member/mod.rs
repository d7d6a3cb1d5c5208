//! One broker's part in its replica set: the master that ships the log, or a replica that takes it in.
//!
//! A [`Member`] has no socket, thread or clock. It is given views, letters and the time, and acts through its
//! [`Host`]. It never makes itself the master: a view does, or in a set without a controller an operator.
//!
//! - It takes nothing from the master of an epoch before its fence, and syncs its log and the fence before it votes.
//! - It begins an epoch at most once. A master that stops for any reason makes way for an election.
//! - A broker that has led is opened anew before it does anything else, so no state of a master outlives its epoch.

mod divergence;
mod host;
mod letter;
mod master;
mod operator;
mod post;
mod profile;
mod replica;

use std::sync::Arc;

use bytes::Bytes;

pub use self::host::{Host, Safeguard};
pub use self::letter::Letter;
use self::letter::{Down, Message, Up};
use self::master::Master;
use self::operator::Succession;
use self::post::Post;
pub use self::profile::Profile;
use self::replica::Replica;
use super::{Report, Routes, View};
use crate::batch::Epoch;
use crate::store::{Pledge, StoreError};

/// After an error, nobody knows what the disk holds, and the process must end.
type Result<T> = std::result::Result<T, StoreError>;

/// How often in a session it looks at who keeps up, and reports.
const REVIEWS_PER_SESSION: i64 = 40;
/// The same while it waits for something that nobody wakes it for.
const HASTY_REVIEW_MS: i64 = 5;

pub struct Member<H> {
    post: Post<H>,
    role: Role,
    succession: Succession,
    /// Set from the end of its time as a master until its broker is opened anew.
    retired: Option<Retired>,
    /// Set once it has been told to stop.
    departure: Option<Departure>,
    /// The next review cannot wait for its time.
    has_news: bool,
    review_ms: i64,
}

enum Role {
    Replica(Replica),
    Master(Master),
}

struct Retired {
    epoch: Epoch,
    /// Opening takes a while, so until then it stays ready to vote.
    until_ms: i64,
}

struct Departure {
    /// The epoch that it led, if another can follow it. Its vote may be needed for that.
    succeeded: Option<Epoch>,
    until_ms: i64,
}

#[expect(clippy::large_enum_variant, reason = "nearly all are letters")]
pub enum Input {
    View(Arc<View>),
    Letter(Letter, Bytes),
    /// The link on which this node last wrote has ended.
    Lost(i32),
}

impl<H: Host> Member<H> {
    pub fn new(host: H, profile: Profile, now_ms: i64) -> Self {
        let view = operator::first_view(&profile);
        Self {
            post: Post::new(host, profile, view, now_ms),
            role: Role::Replica(Replica::default()),
            succession: Succession::default(),
            retired: None,
            departure: None,
            has_news: true,
            review_ms: 0,
        }
    }

    pub fn host(&mut self) -> &mut H {
        &mut self.post.host
    }

    /// To be followed by a step, though several inputs may share one.
    pub fn take(&mut self, input: Input, now_ms: i64) -> Result<()> {
        self.post.set_clock(now_ms);
        match input {
            Input::View(view) => self.take_view(Arc::unwrap_or_clone(view)),
            Input::Letter(letter, payload) => self.take_letter(letter, payload),
            Input::Lost(node) => {
                match &mut self.role {
                    Role::Replica(replica) => replica.lose(node),
                    Role::Master(master) => master.lose(node),
                }
                self.has_news = true;
                Ok(())
            }
        }
    }

    /// To be taken after inputs, and whenever the store has written or flushed more. Returns how many milliseconds
    /// may pass before the next.
    pub fn step(&mut self, now_ms: i64) -> Result<i64> {
        self.post.set_clock(now_ms);
        let (was_current, now_ms) = (self.post.is_current, self.post.now_ms);
        let (wake_ms, is_in_flux) = match &mut self.role {
            Role::Replica(replica) => {
                replica.step(&mut self.post)?;
                (i64::MAX, self.post.is_current != was_current)
            }
            Role::Master(master) => (master.step(&mut self.post)?, master.is_in_flux()),
        };
        if std::mem::take(&mut self.has_news) || is_in_flux || now_ms >= self.review_ms {
            self.review()?;
        }
        Ok(if self.has_news { 0 } else { (wake_ms.min(self.review_ms) - now_ms).max(0) })
    }

    /// A master first hands over.
    pub fn leave(&mut self) {
        let succeeded = match &self.role {
            Role::Master(master)
                if self.post.profile.has_controller() && master.has_heir(&self.post, |_| true) =>
            {
                Some(master.epoch)
            }
            _ => None,
        };
        let until_ms = self.post.now_ms + 2 * self.post.profile.session_ms();
        self.departure.get_or_insert(Departure { succeeded, until_ms });
        self.has_news = true;
    }

    pub fn has_left(&self) -> bool {
        let is_succeeded =
            |epoch| self.post.set().is_some_and(|set| set.epoch > epoch && set.master.is_some());
        self.departure.as_ref().is_some_and(|it| {
            matches!(self.role, Role::Replica(_))
                && (it.succeeded.is_none_or(is_succeeded) || self.post.now_ms >= it.until_ms)
        })
    }

    fn review(&mut self) -> Result<()> {
        if let Role::Master(master) = &mut self.role
            && let Some(why) = master.review(&mut self.post, self.departure.is_some())?
        {
            self.step_down(why);
        }
        self.review_succession()?;
        self.publish();
        let (fence, now_ms) = (self.post.pledge().fence, self.post.now_ms);
        let is_due = |it: &Retired| fence > Some(it.epoch) || now_ms >= it.until_ms;
        if self.departure.is_none() && self.retired.as_ref().is_some_and(is_due) {
            self.come_back()?;
        }
        let is_hasty = matches!(&self.role, Role::Master(master) if master.is_handing_over());
        let period_ms = self.post.profile.session_ms() / REVIEWS_PER_SESSION;
        self.review_ms = now_ms + if is_hasty { period_ms.min(HASTY_REVIEW_MS) } else { period_ms };
        Ok(())
    }

    pub fn describe(&self) -> (Arc<View>, Report) {
        let post = &self.post;
        let report = Report {
            id: post.profile.id,
            node: post.node(),
            rules: post.profile.rules(post.pledge()),
            set_size: post.profile.settings.set_size,
            ballot: post.ballot(),
            stance: match &self.role {
                Role::Replica(replica) => replica.stance(post),
                Role::Master(master) => master.stance(post),
            },
            is_leaving: self.departure.is_some() || post.store().needs_copy(),
        };
        (post.view.clone(), report)
    }

    fn publish(&mut self) {
        let (view, report) = self.describe();
        let mastery = if let Role::Master(master) = &self.role { master.mastery() } else { None };
        self.post.host.publish(report, Routes { view, mastery }, self.post.is_current);
    }

    fn take_view(&mut self, view: View) -> Result<()> {
        if view.revision <= self.post.view.revision {
            return Ok(());
        }
        (self.post.view, self.has_news) = (Arc::new(view), true);
        let Some((epoch, master)) = self.post.set().map(|set| (set.epoch, set.master)) else { return Ok(()) };
        self.yield_to(epoch)?;
        match (&mut self.role, master) {
            (Role::Master(master), _) => master.follow_view(&mut self.post),
            _ if self.post.pledge().fence != Some(epoch) => {}
            (_, Some(master)) if master == self.post.profile.id => self.lead(epoch)?,
            (Role::Replica(replica), Some(master)) => replica.expect(master.node, self.post.now_ms),
            (_, None) => {}
        }
        Ok(())
    }

    fn lead(&mut self, epoch: Epoch) -> Result<()> {
        let is_due = self.departure.is_none() && self.post.last_epoch() < Some(epoch);
        if let Some(roster) = self.post.set().filter(|_| is_due).map(|set| set.roster.clone()) {
            self.come_back()?;
            self.role = Role::Master(Master::begin(&mut self.post, epoch, roster)?);
        }
        Ok(())
    }

    fn take_letter(&mut self, Letter { from, set, to, message }: Letter, payload: Bytes) -> Result<()> {
        let profile = &self.post.profile;
        if (set, to) != (profile.node.set, profile.id.node) || !profile.shares_authority_with(from) {
            if let Role::Replica(replica) = &mut self.role {
                replica.note_trouble(format!(
                    "{from} takes this node for node {to} of its set {set}, or only one of the two has a \
                     controller; compare their settings"
                ));
            }
            return Ok(());
        }
        self.has_news |= !matches!(
            message,
            Message::Down(_, Down::Entries(_) | Down::Piece { .. })
                | Message::Up(_, Up::Progress(_) | Up::Copied { .. })
        );
        match message {
            Message::View(view) => self.take_view(view)?,
            Message::Canvass(canvass) => self.take_canvass(from.node, canvass)?,
            Message::Fenced(fence) => {
                if matches!(&self.role, Role::Master(master) if master.epoch < fence) {
                    self.step_down("a replica has voted in a later election");
                }
            }
            Message::Up(attempt, up) => {
                if let Role::Master(master) = &mut self.role {
                    master.take(&mut self.post, from, attempt, up);
                }
            }
            Message::Down(attempt, down) => match self.post.pledge().fence {
                Some(fence) if fence > attempt.epoch && !self.post.host.omits(Safeguard::Fence) => {
                    self.post.send(from.node, Message::Fenced(fence));
                }
                _ if self.departure.is_some() && self.retired.is_some() => {}
                _ => {
                    self.yield_to(attempt.epoch)?;
                    self.come_back()?;
                    if let Role::Replica(replica) = &mut self.role {
                        replica.take(&mut self.post, (from.node, attempt), (down, payload))?;
                    }
                }
            },
        }
        Ok(())
    }

    /// Fences itself at another's epoch, unless it is past that.
    fn yield_to(&mut self, epoch: Epoch) -> Result<()> {
        let pledge = self.post.pledge();
        if pledge.fence >= Some(epoch) {
            return Ok(());
        }
        self.raise_fence(Pledge { fence: Some(epoch), is_chosen: false, has_used_role: true, ..pledge })
    }

    fn raise_fence(&mut self, pledge: Pledge) -> Result<()> {
        self.step_down("a later epoch has been called");
        self.role = Role::Replica(Replica::default());
        self.post.vote(pledge)?;
        // The vote must not wait for whatever takes long next.
        self.publish();
        Ok(())
    }

    fn step_down(&mut self, why: &str) {
        let Role::Master(Master { epoch, .. }) = self.role else { return };
        tracing::info!(%epoch, "this node no longer leads, because {why}");
        self.role = Role::Replica(Replica::default());
        self.post.host.stop_serving();
        self.post.store().stop_leading();
        self.retired =
            Some(Retired { epoch, until_ms: self.post.now_ms + self.post.profile.session_ms() / 2 });
        (self.post.is_current, self.has_news) = (false, true);
    }

    /// Opens a broker that has led anew.
    fn come_back(&mut self) -> Result<()> {
        self.retired.take().map_or(Ok(()), |_| self.post.reopen())
    }
}
