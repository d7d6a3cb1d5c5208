//! One client's connection: it keeps taking requests while earlier ones wait, and answers in order.
//!
//! Requests take effect in the order they arrive. Everything held for a connection is bounded, and when a
//! bound is reached it stops reading, which slows that client alone.

mod holdings;

use std::collections::VecDeque;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};

use super::admission::Admission;
use super::inbox::Inbox;
use super::outbox::{Outbox, frame_bytes};
use super::seats::Seat;
use super::transport::{Transport, Writer};
use crate::broker::State;
use crate::kafka::{self, Client, Duty, Frame, Reply, Violation};
use crate::memory::{Progress, TICK};
use crate::store::Store;

const MAX_WAITING_REPLIES: usize = 1024;
const MAX_REPLY_BYTES: usize = 1 << 20;
/// How long a parked request may keep the connection of a client that has closed its end.
const CLOSED_GRACE: Duration = Duration::from_secs(2);
const NEVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub async fn serve(
    stream: TcpStream,
    seat: impl Future<Output = Option<Seat>>,
    admission: Arc<Admission>,
    client: Arc<Client>,
) {
    let Some(_seat) = seat.await else { return };
    let Some(mut transport) = admission.admit(stream, &client).await else { return };
    let broker = &client.service.broker;
    let mut connection = Connection {
        inbox: Inbox::new(broker.settings.socket_request_max_bytes, broker.memory.frames.clone()),
        deferred: None,
        pause: None,
        replies: VecDeque::new(),
        starts: VecDeque::new(),
        waiting_bytes: 0,
        parking: Progress::default(),
        outbox: Outbox::default(),
        violation: None,
        duty: None,
        owed_replies: 0,
        store: &broker.store,
        client: &client,
    };
    let max_idle = u64::try_from(broker.settings.connections_max_idle_ms);
    match connection.run(&mut transport, max_idle.map_or(NEVER, Duration::from_millis).min(NEVER)).await {
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            tracing::warn!(client = %client.address, "closed a connection: {error}");
        }
        Err(error) => tracing::debug!(client = %client.address, "connection lost: {error}"),
        Ok(()) => {}
    }
    if connection.outbox.bytes() > 0 {
        transport.discard_unsent();
    }
    if let Some(violation) = connection.violation {
        broker.traffic.violations.inc();
        tracing::warn!(client = %client.address, "closed a connection: {violation}");
    }
}

struct Connection<'a> {
    client: &'a Arc<Client>,
    store: &'a Store<State>,
    inbox: Inbox,
    /// A request that is to be started again, and the memory that it must have first, if it has not asked yet.
    deferred: Option<(Bytes, Option<usize>)>,
    /// No request is read or started before this ends.
    pause: Option<Pin<Box<dyn Future<Output = ()> + Send + 'a>>>,
    replies: VecDeque<Reply>,
    /// For each of them, its request's key and when that was started.
    starts: VecDeque<(i16, Instant)>,
    /// The bytes of the frames in `replies`.
    waiting_bytes: usize,
    /// Of the request that is parked, or waits for its turn.
    parking: Progress,
    outbox: Outbox,
    /// The connection closes once the requests before this one are answered.
    violation: Option<Violation>,
    /// A drain waits for so many of the first `replies`, and then for the outbox.
    duty: Option<Duty>,
    owed_replies: usize,
}

/// What keeps the next request from starting.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Blocker {
    NotArrived,
    EarlierReplies,
    FullLog,
    OtherConnections,
    Pause,
}

impl Connection<'_> {
    async fn run(&mut self, transport: &mut Transport, max_idle: Duration) -> io::Result<()> {
        let (mut reader, writer) = transport.split();
        // A client may have closed its end while some of what it sent has yet to be read.
        let (mut active_at, mut is_closed, mut is_drained) = (Instant::now(), false, false);
        // Moved only when they fire, since moving a timer for every request is not free.
        let (mut timer, mut ticker) = (pin!(sleep_until(active_at + max_idle)), pin!(sleep_until(active_at)));
        let mut is_ticking = false;
        loop {
            self.release_committed();
            let written_bytes = self.outbox.write(&writer)?;
            if written_bytes > 0 {
                active_at = Instant::now();
                self.client.records.holding.credit(written_bytes);
            }
            if self.owed_replies == 0 && self.outbox.bytes() == 0 {
                self.duty = None;
            }
            self.settle_memory()?;
            let blocker = self.start_requests()?;
            if blocker == Blocker::OtherConnections {
                tokio::task::yield_now().await;
                continue;
            }
            let has_ended = self.violation.is_some() || is_drained && blocker == Blocker::NotArrived;
            if has_ended && self.replies.is_empty() && self.outbox.bytes() == 0 {
                return Ok(());
            }
            if !is_ticking && self.may_hold_memory() {
                is_ticking = true;
                ticker.as_mut().reset(Instant::now() + TICK);
            }
            let is_parked = self.is_parked();
            tokio::select! {
                biased;
                frame = first_reply(self.store, &mut self.replies), if self.outbox.bytes() < MAX_REPLY_BYTES => {
                    self.finish_first(frame);
                }
                ready = writer.writable(), if self.outbox.bytes() > 0 => ready?,
                read = self.inbox.fill(&mut reader), if blocker == Blocker::NotArrived && !has_ended => {
                    (is_drained, active_at) = (read? == 0, Instant::now());
                    if is_drained {
                        is_closed = true;
                        timer.as_mut().reset(active_at + CLOSED_GRACE);
                    }
                }
                closed = closed(&writer), if blocker == Blocker::EarlierReplies && is_parked && !is_closed => {
                    closed?;
                    is_closed = true;
                    timer.as_mut().reset(Instant::now() + CLOSED_GRACE);
                }
                () = self.store.room(), if blocker == Blocker::FullLog => {}
                () = self.client.service.broker.unable_to_commit(), if blocker == Blocker::FullLog => {}
                () = async { self.pause.as_mut().expect("it is paused").await }, if blocker == Blocker::Pause => {
                    (self.pause, active_at) = (None, Instant::now());
                }
                () = &mut ticker, if is_ticking => {
                    is_ticking = false;
                    self.review_memory(blocker)?;
                }
                () = &mut timer => {
                    let now = Instant::now();
                    if self.outbox.bytes() == 0 && (!self.replies.is_empty() || blocker == Blocker::FullLog) {
                        // The client is waiting for us, not we for it.
                        active_at = now;
                    }
                    if is_closed && is_parked || now >= active_at + max_idle {
                        return Ok(());
                    }
                    timer.as_mut().reset(if is_closed { now + CLOSED_GRACE } else { active_at + max_idle });
                }
            }
        }
    }

    fn is_parked(&self) -> bool {
        matches!(self.replies.back(), Some(Reply::Later(_)))
    }

    fn has_unfinished_request(&self) -> bool {
        matches!(self.replies.back(), Some(Reply::Later(_) | Reply::Writing(_)))
    }

    fn start_requests(&mut self) -> io::Result<Blocker> {
        while self.violation.is_none() {
            if self.client.ends_turn() {
                return Ok(Blocker::OtherConnections);
            }
            if let Some(throttle) = self.client.take_throttle() {
                self.pause = Some(Box::pin(sleep(throttle)));
            }
            if self.pause.is_some() {
                return Ok(Blocker::Pause);
            }
            let is_held = self.has_unfinished_request()
                || self.replies.len() + self.outbox.part_count() >= MAX_WAITING_REPLIES
                || self.waiting_bytes + self.outbox.bytes() >= MAX_REPLY_BYTES
                || self.must_drain();
            let next = match &mut self.deferred {
                Some(_) if is_held => break,
                Some((frame, needed_bytes)) => match (needed_bytes.take(), self.client) {
                    (Some(bytes), client) => {
                        self.pause = Some(Box::pin(client.wait_for_memory(bytes)));
                        continue;
                    }
                    (None, _) => Ok(Some(&frame[..])),
                },
                None => self.inbox.peek(),
            };
            match next {
                // It could keep its share for as long as it is held. But one that has asked must take what it is given,
                // or nobody would know that it has it.
                Ok(None) if is_held && self.inbox.needs_share() && !self.inbox.is_claiming() => break,
                Ok(None) => return Ok(Blocker::NotArrived),
                Ok(Some(_)) if is_held => break,
                Ok(Some(frame)) if is_log_full(self.client) && kafka::needs_room(frame) => {
                    return Ok(Blocker::FullLog);
                }
                Ok(Some(_)) => self.start_next(),
                Err(violation) => self.violation = Some(violation),
            }
            self.settle_memory()?;
        }
        Ok(Blocker::EarlierReplies)
    }

    fn start_next(&mut self) {
        self.parking.note_end();
        let frame = self.deferred.take().map_or_else(|| self.inbox.take(), |(frame, _)| frame);
        let (duty, start) = (self.client.service.duty(), ((&frame[..]).get_i16(), Instant::now()));
        match kafka::dispatch(self.client, frame.clone()) {
            Ok(reply) => {
                self.waiting_bytes += reply.frame().map_or(0, frame_bytes);
                self.replies.push_back(reply);
                self.starts.push_back(start);
                if duty.is_some() {
                    (self.duty, self.owed_replies) = (duty, self.replies.len());
                }
            }
            Err(Violation::ShortOfMemory(bytes)) => self.deferred = Some((frame, Some(bytes))),
            Err(violation) => self.violation = Some(violation),
        }
    }

    /// Moves all the replies that one commit has freed, so that they leave in one write.
    fn release_committed(&mut self) {
        while self.replies.front().is_some_and(|reply| reply.is_free(self.store)) {
            let frame = self.take_first().expect("a free reply has its frame");
            self.outbox.push(frame);
        }
    }

    /// Returns its frame, if it has one.
    fn take_first(&mut self) -> Option<Frame> {
        self.owed_replies = self.owed_replies.saturating_sub(1);
        let (key, start) = self.starts.pop_front()?;
        self.client.service.broker.traffic.note_request(key, start.elapsed());
        self.replies.pop_front()?.into_frame().inspect(|frame| self.waiting_bytes -= frame_bytes(frame))
    }

    fn finish_first(&mut self, frame: Option<Result<Frame, Violation>>) {
        let Some(frame) = frame else { return };
        let was_pipelined = self.take_first().is_some();
        match frame {
            Ok(frame) => self.outbox.push(frame),
            // The replies behind it would be taken for its own.
            Err(violation) if was_pipelined => {
                self.replies.clear();
                self.starts.clear();
                (self.violation, self.waiting_bytes, self.owed_replies) = (Some(violation), 0, 0);
            }
            Err(violation) => self.violation = Some(violation),
        }
        if self.client.login_progress() == kafka::LoginProgress::Failed {
            self.violation = Some(Violation::LoginFailed);
        }
    }
}

/// Where no commit can make room, a request is started all the same, to be turned away.
fn is_log_full(client: &Client) -> bool {
    let broker = &client.service.broker;
    !broker.store.has_room() && broker.routing().can_commit()
}

/// Waits until the client has closed its end, without reading what it sent before that.
async fn closed(socket: &Writer<'_>) -> io::Result<()> {
    while !socket.ready(Interest::READABLE).await?.is_read_closed() {
        // Unread bytes keep the socket ready, so there is no event to wait for.
        sleep(CLOSED_GRACE).await;
    }
    Ok(())
}

/// Waits until the first reply can leave, and returns its frame if that had yet to be made.
async fn first_reply(
    store: &Store<State>,
    replies: &mut VecDeque<Reply>,
) -> Option<Result<Frame, Violation>> {
    match replies.front_mut() {
        Some(reply) => reply.wait(store).await,
        None => std::future::pending().await,
    }
}
