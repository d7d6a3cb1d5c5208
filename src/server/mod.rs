//! Listeners, and the framing and pipelining of Kafka's connections.

mod admission;
mod connection;
mod inbox;
mod listener;
mod outbox;
mod seats;
mod transport;

pub use self::admission::Admission;
pub use self::connection::serve;
pub use self::listener::{Bound, Listening, connection_places};
pub use self::seats::Seats;
