//! Where a connection is in its login, and so which requests it may send.
//!
//! A login may have a lifetime. The client then repeats it on the same connection, as the same user and by the
//! same mechanism, and any other request after that time closes the connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use parking_lot::Mutex;
use smallvec::smallvec;

use crate::broker::Clock;
use crate::kafka::{Client, Frame, Violation};
use crate::security::{Denial, Exchange, Gate, Identity, Step};
use crate::settings::Mechanism;

const FOR_EVER: i64 = i64::MAX;
const NOT_NOW: i64 = i64::MIN;

pub struct Session {
    pub gate: Arc<Gate>,
    /// Until when any request is served, on the steady clock. It spares requests the lock.
    open_until_ms: AtomicI64,
    stage: Mutex<Stage>,
}

enum Stage {
    Greeting,
    Exchanging { mechanism: Mechanism, exchange: Exchange, is_bare: bool, is_repeat: bool },
    LoggedIn(Option<Mechanism>),
    Failed,
}

/// What the server needs to know of a login.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoginProgress {
    WantsRequest,
    /// After SaslHandshake v0, messages come without a request around them.
    WantsBareToken,
    Done,
    Failed,
}

/// The broker's side of a step that went well.
pub(super) struct Answer {
    pub message: Bytes,
    /// Zero unless the login is complete and has an end.
    pub lifetime_ms: i64,
}

impl Session {
    pub fn new(gate: Arc<Gate>) -> Self {
        let (open_until_ms, stage) =
            if gate.sasl.is_some() { (NOT_NOW, Stage::Greeting) } else { (FOR_EVER, Stage::LoggedIn(None)) };
        Self { gate, open_until_ms: open_until_ms.into(), stage: stage.into() }
    }

    pub fn progress(&self) -> LoginProgress {
        match *self.stage.lock() {
            Stage::Exchanging { is_bare: true, .. } => LoginProgress::WantsBareToken,
            Stage::Greeting | Stage::Exchanging { .. } => LoginProgress::WantsRequest,
            Stage::LoggedIn(_) => LoginProgress::Done,
            Stage::Failed => LoginProgress::Failed,
        }
    }

    /// Whether its next requests can only be those of a login.
    pub fn is_logging_in(&self) -> bool {
        self.open_until_ms.load(Relaxed) == NOT_NOW
    }

    /// Every request passes here before it is decoded.
    pub fn permit(&self, key: i16, clock: &dyn Clock) -> Result<(), Violation> {
        let open_until_ms = self.open_until_ms.load(Relaxed);
        if open_until_ms == FOR_EVER || clock.steady_ms() < open_until_ms {
            return Ok(());
        }
        match (&*self.stage.lock(), ApiKey::try_from(key)) {
            (Stage::Greeting, Ok(ApiKey::ApiVersions | ApiKey::SaslHandshake))
            | (Stage::Exchanging { .. }, Ok(ApiKey::SaslAuthenticate))
            | (Stage::LoggedIn(_), Ok(ApiKey::SaslHandshake)) => Ok(()),
            (Stage::LoggedIn(_), _) => Err(Violation::SessionExpired),
            _ => Err(Violation::NotLoggedIn { key }),
        }
    }

    /// Whether a handshake has a meaning now.
    pub(super) fn can_begin(&self, is_bare: bool) -> bool {
        match *self.stage.lock() {
            Stage::Greeting => true,
            Stage::LoggedIn(_) => !is_bare && self.open_until_ms.load(Relaxed) != FOR_EVER,
            _ => false,
        }
    }

    /// Returns whether the mechanism can be used.
    pub(super) fn begin(&self, name: &str, is_bare: bool) -> bool {
        let mut stage = self.stage.lock();
        let earlier = if let Stage::LoggedIn(mechanism) = *stage { mechanism } else { None };
        let chosen =
            self.mechanisms().find(|it| it.name() == name && earlier.is_none_or(|earlier| earlier == *it));
        self.open_until_ms.store(NOT_NOW, Relaxed);
        *stage = chosen.map_or(Stage::Failed, |mechanism| Stage::Exchanging {
            mechanism,
            exchange: mechanism.into(),
            is_bare,
            is_repeat: earlier.is_some(),
        });
        chosen.is_some()
    }

    pub(super) fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.gate.sasl.iter().flat_map(|sasl| &sasl.settings.mechanisms).map(|(mechanism, _)| *mechanism)
    }
}

/// Takes a login one step on. `None` if none is under way.
pub(super) async fn advance(client: &Client, message: &[u8]) -> Option<Result<Answer, Denial>> {
    let (session, broker) = (&client.session, &client.service.broker);
    let sasl = session.gate.sasl.as_ref()?;
    let (mechanism, exchange, is_bare, is_repeat) = {
        let mut stage = session.stage.lock();
        match std::mem::replace(&mut *stage, Stage::Failed) {
            Stage::Exchanging { mechanism, exchange, is_bare, is_repeat } => {
                (mechanism, exchange, is_bare, is_repeat)
            }
            other => {
                *stage = other;
                return None;
            }
        }
    };
    let denial = match broker.settle(sasl.step(broker, exchange, message)).await {
        Ok(Step::Continue(exchange, message)) => {
            *session.stage.lock() = Stage::Exchanging { mechanism, exchange, is_bare, is_repeat };
            return Some(Ok(Answer { message: message.into(), lifetime_ms: 0 }));
        }
        Ok(Step::Done(identity, _)) if is_repeat && identity.principal != *client.principal() => {
            Denial::Other("a connection cannot change its user")
        }
        Ok(Step::Done(Identity { principal, expires_ms }, message)) => {
            let allowed_ms =
                sasl.settings.mechanisms.iter().filter(|(it, _)| *it == mechanism).flat_map(|(_, ms)| *ms);
            let left_ms = expires_ms.map(|ms| ms.saturating_sub(broker.clock.wall_ms()).max(1));
            let lifetime_ms = allowed_ms.chain(left_ms).min();
            let end_ms = lifetime_ms.map(|ms| broker.clock.steady_ms().saturating_add(ms).min(FOR_EVER - 1));
            tracing::debug!(client = %client.address, %principal, "logged in by {}", mechanism.name());
            client.identify(principal);
            *session.stage.lock() = Stage::LoggedIn(Some(mechanism));
            session.open_until_ms.store(end_ms.unwrap_or(FOR_EVER), Relaxed);
            return Some(Ok(Answer { message: message.into(), lifetime_ms: lifetime_ms.unwrap_or(0) }));
        }
        Err(denial) => denial,
    };
    report_failure(client, format!("by {}, {denial}", mechanism.name())).await;
    Some(Err(denial))
}

/// The wait slows down a client that tries again at once.
pub(super) async fn report_failure(client: &Client, why: String) {
    let gate = &client.session.gate;
    tracing::warn!(listener = %gate.listener, client = %client.address, "a login failed: {why}");
    tokio::time::sleep(gate.failure_delay).await;
}

/// The frame is empty after a failure, which this form of the protocol can tell only by closing.
pub async fn serve_bare_token(client: &Client, token: &[u8]) -> Frame {
    match advance(client, token).await {
        Some(Ok(Answer { message, .. })) => {
            smallvec![(message.len() as u32).to_be_bytes().to_vec().into(), message]
        }
        _ => Frame::new(),
    }
}
