//! All that reaches a member, and the loop of the thread that it runs on.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::link::Link;
use super::member::{Host, Input, Member};
use super::{Report, View};
use crate::store::fs::Urgency;
use crate::store::{StoreError, stop_process};

/// Beyond this, letters are dropped. They gather only while the member waits for its disk.
const MAX_WAITING_EVENTS: usize = 16_384;

#[expect(clippy::large_enum_variant, reason = "nearly all are letters")]
pub enum Event {
    Input(Input),
    Promote { accepts_loss: bool, outcome: oneshot::Sender<Result<(), String>> },
    Describe(oneshot::Sender<(Arc<View>, Report)>),
    Leave,
}

#[derive(Default)]
pub struct Inbox {
    /// With whether the member has been woken.
    events: Mutex<(Vec<Event>, bool)>,
    bell: Condvar,
    /// How many links each node has opened.
    links: Mutex<BTreeMap<i32, u64>>,
}

impl Inbox {
    pub fn put(&self, event: Event) {
        let (events, _) = &mut *self.events.lock();
        if events.len() < MAX_WAITING_EVENTS || matches!(event, Event::Leave | Event::Input(Input::View(_))) {
            events.push(event);
            self.bell.notify_one();
        }
    }

    /// Makes the member take a step.
    pub fn ring(&self) {
        if !std::mem::replace(&mut self.events.lock().1, true) {
            self.bell.notify_one();
        }
    }

    /// Takes a link of [`Channel::Shipping`](super::link::Channel::Shipping), and returns when it ends.
    pub async fn take_letters(&self, mut link: Link) {
        let number = *self.links.lock().entry(link.peer).and_modify(|count| *count += 1).or_default();
        while let Ok((letter, payload)) = link.reader.receive().await {
            self.put(Event::Input(Input::Letter(letter, payload)));
        }
        if self.links.lock()[&link.peer] == number {
            self.put(Event::Input(Input::Lost(link.peer)));
        }
    }

    /// Runs a member until it has left. If that fails, it ends the whole process.
    pub fn drive<H: Host>(&self, mut member: Member<H>, now_ms: impl Fn() -> i64) -> Member<H> {
        Urgency::Awaited.adopt();
        match catch_unwind(AssertUnwindSafe(|| self.run(&mut member, now_ms))) {
            Ok(Ok(())) => member,
            Ok(Err(error)) => stop_process(&error),
            Err(_) => std::process::abort(),
        }
    }

    fn run<H: Host>(&self, member: &mut Member<H>, now_ms: impl Fn() -> i64) -> Result<(), StoreError> {
        let (mut events, mut promotion) = (Vec::new(), None);
        loop {
            for event in events.drain(..) {
                match event {
                    Event::Input(input) => member.take(input, now_ms())?,
                    Event::Promote { accepts_loss, outcome } => {
                        member.promote(accepts_loss);
                        promotion = Some(outcome);
                    }
                    Event::Describe(answer) => _ = answer.send(member.describe()),
                    Event::Leave => member.leave(),
                }
            }
            let pause = Duration::from_millis(member.step(now_ms())? as u64);
            if let Some(outcome) = member.take_promotion() {
                let _ = promotion.take().map(|it| it.send(outcome));
            }
            if member.has_left() {
                return Ok(());
            }
            let mut waiting = self.events.lock();
            self.bell.wait_while_for(&mut waiting, |(events, is_rung)| events.is_empty() && !*is_rung, pause);
            waiting.1 = false;
            std::mem::swap(&mut waiting.0, &mut events);
        }
    }
}
