//! A connection without a socket: frames go to the broker's own dispatch, and this thread takes the store's steps.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use kafka_protocol::messages::ApiKey;
use tokio::runtime::{self, Runtime};
use trunkline::unstable::broker::Broker;
use trunkline::unstable::kafka::{self, Client, Frame, LoginProgress, Reply, Service, Violation};
use trunkline::unstable::security::Gate;
use trunkline::unstable::store::fs::SimulatedFs;

use super::fixture::{self, ManualClock};
use super::login;

/// Stands in a frame for the random part of the member id that JoinGroup gave last.
pub const MEMBER_UUID: &str = "MMMMMMMM-MMMM-MMMM-MMMM-MMMMMMMMMMMM";
/// A reply that takes more turns than this is waiting for time or for another client.
const TURNS: usize = 4;

type Work = Pin<Box<dyn Future<Output = Result<Frame, Violation>> + Send>>;

pub struct Wire {
    pub broker: Arc<Broker>,
    clock: Arc<ManualClock>,
    client: Arc<Client>,
    logs_in: bool,
    /// Each with the start of its request. They stand for those of other connections, and hold up nothing.
    parked: Vec<(Bytes, Work)>,
    member_uuid: Vec<u8>,
    runtime: Runtime,
}

impl Wire {
    pub fn open(disk: &SimulatedFs) -> Wire {
        let clock = Arc::new(ManualClock::default());
        Wire::over(fixture::open(disk, clock.clone()).unwrap(), clock)
    }

    pub fn over(broker: Broker, clock: Arc<ManualClock>) -> Wire {
        let broker = Arc::new(broker);
        let runtime = runtime::Builder::new_current_thread().max_blocking_threads(1).enable_time().build();
        let service = Arc::new(Service::new(broker.clone()));
        let client = connect(service, Arc::default());
        let (parked, member_uuid) = (Vec::new(), MEMBER_UUID.into());
        Wire { broker, clock, client, logs_in: false, parked, member_uuid, runtime: runtime.unwrap() }
    }

    /// As if their connections had closed.
    #[cfg(test)]
    pub fn forget_parked(&mut self) {
        self.parked.clear();
    }

    /// Goes back to the listener that lets everyone in.
    pub fn reconnect(&mut self) {
        (self.client, self.logs_in) = (connect(self.client.service.clone(), Arc::default()), false);
    }

    /// Takes a frame without its length, and returns the last reply that it led to, which may be none.
    pub fn send(&mut self, frame: &[u8]) -> Result<Vec<u8>, Violation> {
        let mut frame = frame.to_vec();
        if let Some(at) = frame.windows(MEMBER_UUID.len()).position(|it| it == MEMBER_UUID.as_bytes()) {
            frame[at..][..MEMBER_UUID.len()].copy_from_slice(&self.member_uuid);
        }
        let (frame, handle) = (Bytes::from(frame), self.runtime.handle().clone());
        let _entered = handle.enter();
        // A handshake stands for a new connection, to a listener that asks for a login.
        if (&frame[..]).get_i16() == ApiKey::SaslHandshake as i16
            && !std::mem::replace(&mut self.logs_in, true)
        {
            self.client = connect(self.client.service.clone(), login::GATE.clone());
        }
        if self.client.login_progress() == LoginProgress::WantsBareToken {
            let _ = pin!(kafka::serve_bare_token(&self.client, &frame))
                .poll(&mut Context::from_waker(Waker::noop()));
            return Ok(Vec::new());
        }
        let work = match encodable(kafka::dispatch(&self.client, frame.clone()))? {
            Reply::Later(work) | Reply::Writing(work) => work,
            made => Box::pin(async { Ok(made.into_frame().unwrap()) }),
        };
        self.parked.push((frame, work));
        let mut last = Ok(Vec::new());
        for _ in 0..TURNS {
            for (request, mut work) in std::mem::take(&mut self.parked) {
                match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(reply) => {
                        last = encodable(reply).map(|it| self.receive(&request, it.concat()))
                    }
                    Poll::Pending => self.parked.push((request, work)),
                }
            }
            self.broker.store.sync().unwrap();
            if self.parked.is_empty() {
                break;
            }
            self.take_turn();
        }
        // Each is polled after every request.
        self.parked.drain(..self.parked.len().saturating_sub(4));
        last
    }

    fn receive(&mut self, request: &[u8], reply: Vec<u8>) -> Vec<u8> {
        if !reply.is_empty() {
            assert_eq!((&reply[..]).get_u32() as usize, reply.len() - 4, "a reply has the wrong length");
            assert_eq!(reply[4..8], request[4..8], "a reply has the wrong correlation id");
        }
        if (&request[..]).get_i16() == ApiKey::JoinGroup as i16 {
            let is_uuid = |it: &&[u8]| uuid::Uuid::try_parse_ascii(it).is_ok();
            if let Some(uuid) = reply.windows(MEMBER_UUID.len()).rfind(is_uuid) {
                self.member_uuid = uuid.to_vec();
            }
        }
        reply
    }

    /// Lets the runtime's tasks run, and waits for the disk pool, whose one thread works in order.
    fn take_turn(&self) {
        self.runtime.block_on(async {
            tokio::task::yield_now().await;
            tokio::task::spawn_blocking(|| ()).await.unwrap();
        });
    }

    /// New timers start with whatever is due.
    pub fn pass_time(&self, by_ms: i64) {
        self.clock.0.fetch_add(by_ms, Relaxed);
        self.runtime.block_on(async { self.broker.spawn_timers() });
        for _ in 0..TURNS {
            self.take_turn();
            self.broker.store.sync().unwrap();
        }
    }
}

fn connect(service: Arc<Service>, gate: Arc<Gate>) -> Arc<Client> {
    Arc::new(Client::new(service, gate, ([127, 0, 0, 1], 1).into(), "localhost".into(), 9092))
}

/// Any other violation is the client's fault.
fn encodable<T>(result: Result<T, Violation>) -> Result<T, Violation> {
    result.inspect_err(|violation| assert!(!matches!(violation, Violation::Unencodable(_)), "{violation}"))
}
