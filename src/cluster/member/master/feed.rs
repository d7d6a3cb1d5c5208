//! The stream from a master to one replica, and what the master knows of that replica.

use bytes::Bytes;

use crate::cluster::Node;
use crate::cluster::member::letter::{Attempt, Down, Entries, Message, Progress, Up};
use crate::cluster::member::post::Post;
use crate::cluster::member::{Host, Result};
use crate::store::backup::Snapshot;
use crate::store::{Position, StoreError};

/// News of a commit waits this long for entries to travel with.
const NOTICE_MS: i64 = 5;
/// A copy holds files open, and is given up when its replica has been silent for this many sessions.
const COPY_PATIENCE_SESSIONS: i64 = 30;

pub(super) struct Feed {
    node: i32,
    attempt: Attempt,
    stream: Stream,
    /// When it must write next, even with nothing to say.
    due_ms: i64,
    heard_ms: Option<i64>,
    /// How far the replica has flushed this master's log.
    pub held: Position,
    /// From where on it will want entries.
    pub wanted: Position,
    /// The latest moment of which the replica holds all that was written by then.
    caught_up_ms: Option<i64>,
    /// What was written by a later moment.
    chased: (Position, i64),
    pub keeps_up: bool,
    /// When it was last heard, if it was given a copy and has not kept up since.
    copying_ms: Option<i64>,
    /// As it describes itself.
    pub described: Option<Node>,
}

enum Stream {
    Offered,
    Entries { sent: Position, sent_ms: i64, told_committed: Position, progress: Progress },
    Copy { snapshot: Snapshot, sent_bytes: u64, copied_bytes: u64 },
}

/// What all feeds share in one step.
pub(super) struct Round<'a> {
    pub offer: &'a Down,
    pub spared: Position,
    /// The piece that was read last. Replicas that keep up all want the same.
    pub piece: Option<(Position, Bytes)>,
}

impl Feed {
    /// One that `is_trusted` counts as keeping up until it has had the time to show otherwise.
    pub fn new<H: Host>(post: &Post<H>, node: i32, attempt: Attempt, is_trusted: bool) -> Self {
        let trusted_ms = is_trusted.then_some(post.now_ms);
        Self {
            node,
            attempt,
            stream: Stream::Offered,
            due_ms: post.now_ms,
            heard_ms: trusted_ms,
            held: Position(0),
            wanted: post.store().spared_position(),
            caught_up_ms: trusted_ms,
            chased: (post.store().written_position(), post.now_ms),
            keeps_up: is_trusted,
            copying_ms: None,
            described: None,
        }
    }

    pub fn is_in_touch<H: Host>(&self, post: &Post<H>) -> bool {
        self.heard_ms.is_some_and(|ms| post.now_ms - ms < post.profile.session_ms())
    }

    /// It takes more to be counted in than to stay, so that a slow replica does not go in and out.
    pub fn review<H: Host>(&mut self, post: &Post<H>) {
        let (max_lag_ms, session_ms) = (post.profile.settings.max_lag_ms, post.profile.session_ms());
        let allowed_ms = if self.keeps_up { max_lag_ms } else { max_lag_ms.min(session_ms / 4) };
        self.keeps_up =
            self.is_in_touch(post) && self.caught_up_ms.is_some_and(|ms| post.now_ms - ms <= allowed_ms);
        // It is silent while it opens the copy, which may take as long as it took to send.
        self.copying_ms.take_if(|ms| self.keeps_up || post.now_ms - *ms > post.profile.settings.spare_ms);
        let is_abandoned =
            self.heard_ms.is_none_or(|ms| post.now_ms - ms > COPY_PATIENCE_SESSIONS * session_ms);
        if is_abandoned && matches!(self.stream, Stream::Copy { .. }) {
            self.start_over(post.now_ms);
        }
    }

    /// Where it will go on after its copy. If the cleaner came there first, it would need another.
    pub fn pinned(&self) -> Option<Position> {
        self.copying_ms.map(|_| self.wanted)
    }

    /// Notes that the replica's link has ended.
    pub fn lose(&mut self) {
        self.heard_ms = None;
    }

    fn start_over(&mut self, due_ms: i64) {
        self.attempt.number += 1;
        (self.stream, self.due_ms) = (Stream::Offered, due_ms);
    }

    pub fn take<H: Host>(&mut self, post: &mut Post<H>, attempt: Attempt, up: Up) {
        if attempt != self.attempt {
            return;
        }
        self.heard_ms = Some(post.now_ms);
        self.copying_ms = self.copying_ms.filter(|_| !matches!(up, Up::Refuse(_))).and(self.heard_ms);
        match (up, &mut self.stream) {
            (Up::Accept(progress, node), Stream::Offered) => {
                let (sent, sent_ms) = (progress.received, post.now_ms);
                self.stream = Stream::Entries { sent, sent_ms, told_committed: Position(0), progress };
                (self.described, self.due_ms) = (Some(node), post.now_ms);
                self.note(post, progress);
            }
            (Up::Progress(latest), Stream::Entries { progress, .. })
                if latest.received >= progress.received =>
            {
                *progress = Progress { flushed: latest.flushed.max(progress.flushed), ..latest };
                let progress = *progress;
                self.note(post, progress);
            }
            (Up::NeedsCopy, Stream::Offered) => self.begin_copy(post),
            (Up::Copied { bytes }, Stream::Copy { copied_bytes, .. }) => {
                *copied_bytes = bytes.max(*copied_bytes)
            }
            (Up::Lost, _) => self.start_over(post.now_ms + post.profile.beat_ms() / 10),
            (Up::Refuse(damaged), _) => {
                damaged.into_iter().for_each(|position| post.store().suspect(position));
                self.caught_up_ms = None;
                self.start_over(post.now_ms + post.profile.session_ms());
            }
            _ => {}
        }
    }

    fn note<H: Host>(&mut self, post: &Post<H>, progress: Progress) {
        let written = post.store().written_position();
        (self.held, self.wanted) = (progress.flushed, progress.flushed);
        if self.held >= self.chased.0 {
            self.caught_up_ms = Some(if self.held >= written { post.now_ms } else { self.chased.1 });
            self.chased = (written, post.now_ms);
        }
        if let Some(node) = &mut self.described {
            node.is_serving = progress.is_serving;
        }
    }

    fn begin_copy<H: Host>(&mut self, post: &mut Post<H>) {
        let snapshot = post.store().snapshot();
        let copy = Down::Copy {
            files: snapshot.files.clone(),
            end: snapshot.end,
            relied: post.store().relied_position(),
        };
        tracing::info!("node {} gets a copy of the whole log", self.node);
        (self.wanted, self.caught_up_ms, self.keeps_up) = (snapshot.end, None, false);
        self.copying_ms = Some(post.now_ms);
        self.stream = Stream::Copy { snapshot, sent_bytes: 0, copied_bytes: 0 };
        self.send(post, copy, Bytes::new());
    }

    fn send<H: Host>(&mut self, post: &mut Post<H>, down: Down, payload: Bytes) {
        self.due_ms = post.now_ms + post.profile.beat_ms();
        post.send_with(self.node, Message::Down(self.attempt, down), payload);
    }

    pub fn send_view<H: Host>(&self, post: &mut Post<H>) {
        post.send(self.node, Message::View((*post.view).clone()));
    }

    pub fn is_sound(&self) -> bool {
        matches!(&self.stream, Stream::Entries { progress, .. } if !progress.needs_copy)
    }

    pub fn lacks_view<H: Host>(&self, post: &Post<H>) -> bool {
        matches!(&self.stream, Stream::Entries { progress, .. } if progress.revision < post.view.revision)
    }

    /// Sends at most one piece, so that a replica that catches up holds up no other. Returns when to come again.
    pub fn pump<H: Host>(&mut self, post: &mut Post<H>, round: &mut Round) -> Result<i64> {
        self.try_pump(post, round).or_else(|error| {
            if error.is_fatal() {
                return Err(error);
            }
            tracing::error!("the log cannot be sent to node {}: {error}", self.node);
            self.start_over(post.now_ms + post.profile.session_ms());
            Ok(self.due_ms)
        })
    }

    fn try_pump<H: Host>(
        &mut self,
        post: &mut Post<H>,
        round: &mut Round,
    ) -> std::result::Result<i64, StoreError> {
        let (store, now_ms, is_heard) = (post.store(), post.now_ms, self.is_in_touch(post));
        let (written, committed) = (store.written_position(), store.committed_position());
        let (is_due, window_bytes) = (now_ms >= self.due_ms, post.profile.window_bytes());
        let (down, payload) = match &mut self.stream {
            Stream::Offered if !is_due => return Ok(self.due_ms),
            Stream::Offered => {
                // A replica that has just started may not know where to answer.
                self.send_view(post);
                (round.offer.clone(), Bytes::new())
            }
            Stream::Entries { sent, sent_ms, told_committed, progress } => {
                let has_room = progress.has_room && *sent < progress.received.plus(window_bytes);
                let notice_ms = if committed > *told_committed { *sent_ms + NOTICE_MS } else { i64::MAX };
                let payload = if has_room && *sent < written {
                    let Some(piece) = round.read(post, *sent)? else {
                        self.begin_copy(post);
                        return Ok(now_ms);
                    };
                    piece
                } else if is_due || now_ms >= notice_ms {
                    Bytes::new()
                } else {
                    return Ok(self.due_ms.min(notice_ms));
                };
                let entries = Entries { position: *sent, committed, spared: round.spared, is_heard };
                (*sent, *sent_ms, *told_committed) = (sent.plus(payload.len() as u64), now_ms, committed);
                (Down::Entries(entries), payload)
            }
            Stream::Copy { snapshot, sent_bytes, copied_bytes } => {
                let has_room = written >= snapshot.end && *sent_bytes < *copied_bytes + window_bytes;
                let payload = match if has_room { snapshot.read(store)? } else { None } {
                    Some(bytes) => bytes.into(),
                    None if is_due => Bytes::new(),
                    None => return Ok(self.due_ms),
                };
                let piece = Down::Piece { after_bytes: *sent_bytes };
                *sent_bytes += payload.len() as u64;
                (piece, payload)
            }
        };
        let may_have_more = !payload.is_empty();
        self.send(post, down, payload);
        Ok(if may_have_more { now_ms } else { self.due_ms })
    }
}

impl Round<'_> {
    /// `None` if the cleaner has rewritten that part.
    fn read<H: Host>(&mut self, post: &Post<H>, from: Position) -> Result<Option<Bytes>> {
        if self.piece.as_ref().is_none_or(|(position, _)| *position != from) {
            self.piece = post.store().read_log(from, post.profile.piece_bytes)?.map(|bytes| (from, bytes));
        }
        Ok(self.piece.as_ref().map(|(_, bytes)| bytes.clone()))
    }
}
