//! A member that follows: it makes its log a prefix of its master's, takes what comes, and says how much it holds.
//!
//! One of these lives for one fence, so all that reaches it is from the master of that epoch.

use bytes::Bytes;

use super::divergence::common_end;
use super::letter::{Attempt, Down, Entries, Message, Progress, Up};
use super::post::Post;
use super::{Host, Result, Safeguard};
use crate::cluster::{Members, ReplicaSet, Stance};
use crate::store::backup::Listed;
use crate::store::{EpochStart, Inbound, Pledge, Position, Staging, StoreError};

#[derive(Default)]
pub(super) struct Replica {
    /// Once the epoch is known to have one.
    master: Option<Awaited>,
    stream: Option<Stream>,
    trouble: Option<String>,
}

struct Awaited {
    node: i32,
    /// `None` once its link has ended.
    heard_ms: Option<i64>,
}

struct Stream {
    master: i32,
    attempt: Attempt,
    intake: Intake,
}

enum Intake {
    Entries(Following),
    AwaitingCopy,
    Copy { staging: Staging, end: Position, relied: Position },
}

struct Following {
    inbound: Inbound,
    /// Of the master's epoch.
    epoch_start: Position,
    /// Once its own commits reach this, the member is current.
    target: Option<Position>,
    told: Progress,
    told_ms: i64,
    is_answer_owed: bool,
}

/// Why a stream ends.
enum Break {
    Gap,
    /// The next start carries out an order.
    Reopen,
    Trouble(String),
    Damage(Position, String),
    Failure(StoreError),
}

impl From<StoreError> for Break {
    fn from(error: StoreError) -> Self {
        if error.is_fatal() { Self::Failure(error) } else { Self::Trouble(error.to_string()) }
    }
}

impl Replica {
    /// Gives a master a session to be heard from.
    pub fn expect(&mut self, node: i32, now_ms: i64) {
        self.master.get_or_insert(Awaited { node, heard_ms: Some(now_ms) });
    }

    pub fn lose(&mut self, node: i32) {
        if let Some(master) = self.master.as_mut().filter(|it| it.node == node) {
            master.heard_ms = None;
        }
    }

    pub fn note_trouble(&mut self, trouble: String) {
        if self.trouble.as_ref() != Some(&trouble) {
            tracing::error!("{trouble}");
            self.trouble = Some(trouble);
        }
    }

    pub fn stance<H: Host>(&self, post: &Post<H>) -> Stance {
        let is_silent =
            |it: &Awaited| it.heard_ms.is_none_or(|ms| post.now_ms - ms >= post.profile.session_ms());
        Stance::Replica {
            is_forsaken: self.master.as_ref().is_some_and(is_silent),
            trouble: self.trouble.clone(),
        }
    }

    pub fn take<H: Host>(
        &mut self,
        post: &mut Post<H>,
        (master, attempt): (i32, Attempt),
        (down, payload): (Down, Bytes),
    ) -> Result<()> {
        self.expect(master, post.now_ms);
        if self.stream.as_ref().is_some_and(|stream| stream.attempt > attempt) {
            return Ok(());
        }
        if matches!(down, Down::Entries(Entries { is_heard: true, .. }) | Down::Piece { .. }) {
            self.master = Some(Awaited { node: master, heard_ms: Some(post.now_ms) });
        }
        let intake =
            self.stream.take().filter(|stream| stream.attempt == attempt).map(|stream| stream.intake);
        let had_entries = matches!(down, Down::Entries(_)) && !payload.is_empty();
        let up = match advance(post, intake, down, &payload) {
            Ok((intake, up)) => {
                self.stream = Some(Stream { master, attempt, intake });
                self.trouble.take_if(|_| had_entries || post.is_current);
                up
            }
            Err(Break::Gap) => Some(Up::Lost),
            Err(Break::Reopen) => {
                post.reopen()?;
                Some(Up::Lost)
            }
            Err(Break::Trouble(why)) => {
                self.note_trouble(format!("this node cannot follow node {master}: {why}"));
                Some(Up::Refuse(None))
            }
            Err(Break::Damage(position, fault)) => {
                self.note_trouble(format!(
                    "the log of node {master} is damaged at position {position}: {fault}"
                ));
                Some(Up::Refuse(Some(position)))
            }
            Err(Break::Failure(error)) => return Err(error),
        };
        up.into_iter().for_each(|up| post.send(master, Message::Up(attempt, up)));
        Ok(())
    }

    /// Tells the master what it is waiting to hear.
    pub fn step<H: Host>(&mut self, post: &mut Post<H>) -> Result<()> {
        let Some(Stream { master, attempt, intake: Intake::Entries(following) }) = &mut self.stream else {
            return Ok(());
        };
        if !post.is_current && following.target.is_some_and(|it| post.store().is_committed(it)) {
            post.become_current()?;
        }
        let (progress, told) = (progress(post, &following.inbound), following.told);
        let is_due = progress != Progress { received: progress.received, ..told }
            || progress.received.since(told.received) >= post.profile.piece_bytes
            || following.is_answer_owed && post.now_ms - following.told_ms >= post.profile.beat_ms() / 2;
        if is_due {
            (following.told, following.told_ms, following.is_answer_owed) = (progress, post.now_ms, false);
            post.send(*master, Message::Up(*attempt, Up::Progress(progress)));
        }
        Ok(())
    }
}

fn progress<H: Host>(post: &Post<H>, inbound: &Inbound) -> Progress {
    Progress {
        received: inbound.next(),
        flushed: post.store().flushed_position(),
        has_room: post.store().has_room_to_follow(),
        is_serving: post.host.is_serving(),
        needs_copy: post.store().needs_copy(),
        revision: post.view.revision,
    }
}

/// Whether its log is damaged, and the set can commit without it while it copies another.
fn seeks_copy<H: Host>(post: &Post<H>) -> bool {
    let is_dispensable = |set: &ReplicaSet| {
        set.roster.can_commit_with(&(&set.roster.in_sync - &Members::from([post.profile.id])))
    };
    post.store().needs_copy() && post.set().is_some_and(is_dispensable)
}

/// Takes one letter of a stream. Returns how the stream goes on, and what to answer at once.
fn advance<H: Host>(
    post: &mut Post<H>,
    intake: Option<Intake>,
    down: Down,
    payload: &[u8],
) -> std::result::Result<(Intake, Option<Up>), Break> {
    match (down, intake) {
        (Down::Offer { .. }, Some(Intake::Entries(following))) => {
            let accept = Up::Accept(progress(post, &following.inbound), post.node());
            Ok((Intake::Entries(following), Some(accept)))
        }
        (Down::Offer { epochs, ack, quorum_size }, _) => {
            let can_follow = align(post, &epochs)? && !seeks_copy(post);
            post.promise(Pledge { ack: Some(ack), quorum_size, ..post.pledge() })?;
            let Some(start) = epochs.last().filter(|_| can_follow) else {
                return Ok((Intake::AwaitingCopy, Some(Up::NeedsCopy)));
            };
            let following = Following::new(post, start.position);
            let accept = Up::Accept(following.told, post.node());
            Ok((Intake::Entries(following), Some(accept)))
        }
        (Down::Entries(entries), Some(Intake::Entries(mut following)))
            if entries.position == following.inbound.next() && !seeks_copy(post) =>
        {
            following.take(post, &entries, payload)?;
            Ok((Intake::Entries(following), None))
        }
        (Down::Copy { files, end, relied }, Some(Intake::Entries(_) | Intake::AwaitingCopy)) => {
            let staging = begin_copy(post, files)?;
            Ok((Intake::Copy { staging, end, relied }, Some(Up::Copied { bytes: 0 })))
        }
        (Down::Piece { after_bytes }, Some(Intake::Copy { mut staging, end, relied }))
            if after_bytes == staging.written_bytes() =>
        {
            write_piece(post, &mut staging, payload)?;
            if staging.is_whole() {
                staging.order_switch(post.store(), end, relied).map_err(Break::Failure)?;
                post.store().set_needs_copy(false);
                return Err(Break::Reopen);
            }
            let copied = Up::Copied { bytes: staging.written_bytes() };
            Ok((Intake::Copy { staging, end, relied }, Some(copied)))
        }
        _ => Err(Break::Gap),
    }
}

impl Following {
    fn new<H: Host>(post: &Post<H>, epoch_start: Position) -> Self {
        let inbound = Inbound::new(post.store());
        let (told, told_ms) = (progress(post, &inbound), post.now_ms);
        Self { inbound, epoch_start, target: None, told, told_ms, is_answer_owed: false }
    }

    fn take<H: Host>(
        &mut self,
        post: &Post<H>,
        entries: &Entries,
        payload: &[u8],
    ) -> std::result::Result<(), Break> {
        post.store().limit_commits(entries.committed);
        post.store().spare_from(entries.spared);
        self.inbound
            .take(post.store(), payload)
            .map_err(|(position, fault)| Break::Damage(position, fault))?;
        if self.epoch_start < entries.committed && entries.committed <= self.inbound.next() {
            self.target.get_or_insert(entries.committed);
        }
        self.is_answer_owed = true;
        Ok(())
    }
}

fn begin_copy<H: Host>(post: &Post<H>, files: Vec<Listed>) -> std::result::Result<Staging, Break> {
    let bytes = files.iter().fold(0, |sum: u64, it| sum.saturating_add(it.bytes));
    let staging = Staging::begin(post.store(), files)?.ok_or(Break::Trouble(
        "the disk cannot hold a copy of that node's log beside its own; free some space, or start it with \
         an empty data directory"
            .to_owned(),
    ))?;
    tracing::info!(bytes, "copying the master's log, since this one cannot go on from where it is");
    Ok(staging)
}

fn write_piece<H: Host>(
    post: &Post<H>,
    staging: &mut Staging,
    payload: &[u8],
) -> std::result::Result<(), Break> {
    staging.write(post.store(), payload).map_err(|error| match error {
        StoreError::Damaged { position: Some(position), reason, .. } => {
            // If its own log is damaged too, following the master is better than asking again.
            post.store().set_needs_copy(false);
            Break::Damage(position, reason)
        }
        error => error.into(),
    })
}

/// Returns whether the log is a prefix of the master's. If not, only a copy of that will do.
fn align<H: Host>(post: &Post<H>, masters: &[EpochStart]) -> std::result::Result<bool, Break> {
    let store = post.store();
    // What an earlier master granted was for its own entries.
    store.limit_commits(store.committed_position());
    let end = store.lock().end();
    let common = common_end(&post.host.epochs(), end, masters);
    let kept = common.unwrap_or(Position(0));
    if kept == end || post.host.omits(Safeguard::Truncation) {
        return Ok(true);
    }
    let is_foreign = common.is_none() && (post.pledge().was_current || store.relied_position() > kept);
    if is_foreign || kept < store.joined_at() {
        return Err(Break::Trouble(
            "this data directory holds committed records that its set never had, and they are not thrown away; \
             to join, start the node with an empty data directory"
                .to_owned(),
        ));
    }
    if store.is_committed(kept.plus(1)) {
        tracing::warn!(from = %kept, to = %end, "giving up committed writes that the new master does not have");
    } else {
        tracing::info!(from = %kept, to = %end, "giving up a tail that the new master does not have");
    }
    if store.order_cut(kept).map_err(Break::Failure)? { Err(Break::Reopen) } else { Ok(false) }
}
