//! Finds the moment at which a new leader first acknowledges a write.
//!
//! It offers the write to both survivors again and again, so no back-off and no search for metadata is in its figure.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::harness::{Client, PROBE_TOPIC, batch_of, produce_request, produced};
use crate::trio::{NODES, Trio};

/// Short beside an election, and long enough to leave it the cores.
const PAUSE: Duration = Duration::from_micros(500);
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Succession {
    /// Just before the signal was sent.
    pub struck_at: SystemTime,
    pub milliseconds: f64,
    pub leader: i32,
    /// Of the probe's write. Only the new leader can have acknowledged a later one.
    pub offset: i64,
}

/// `strike` ends the leader's service.
pub fn time_succession<T: Trio>(trio: &mut T, leader: i32, strike: impl FnOnce(&mut T, i32)) -> Succession {
    let survivors = NODES.into_iter().filter(|node| *node != leader);
    let survivors: Vec<_> =
        survivors.map(|node| (node, trio.address(node), Client::try_connect(trio.address(node)))).collect();
    let first = &OnceLock::new();
    let (struck_at, start) = thread::scope(|scope| {
        for (node, address, client) in survivors {
            scope.spawn(move || {
                if let Some(offset) = offer(address, client, || first.get().is_some()) {
                    first.get_or_init(|| (Instant::now(), node, offset));
                }
            });
        }
        let now = (SystemTime::now(), Instant::now());
        strike(trio, leader);
        now
    });
    let &(end, leader, offset) = first.get().expect("no node took over");
    assert!(end > start, "node {leader} led before the other was struck");
    Succession { struck_at, milliseconds: (end - start).as_secs_f64() * 1e3, leader, offset }
}

/// Returns the offset that the write got.
fn offer(address: SocketAddr, mut client: Option<Client>, is_over: impl Fn() -> bool) -> Option<i64> {
    let (request, start) = (produce_request([(PROBE_TOPIC, 0, batch_of(&["probe"]))]), Instant::now());
    while !is_over() && start.elapsed() < PATIENCE {
        match client.as_mut().and_then(|client| client.try_call(12, &request)).map(produced).as_deref() {
            Some([answer]) if answer.error_code == 0 => return Some(answer.base_offset),
            Some(_) => {}
            None => client = Client::try_connect(address),
        }
        thread::sleep(PAUSE);
    }
    None
}
