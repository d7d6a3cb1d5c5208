//! TLS and SASL: finding out who a client is. What it may then do is for `crate::acl` to say.
//!
//! Each listener has a [`Gate`]. A failed login tells a client nothing about
//! which users exist.

mod bearer;
mod connector;
mod denial_log;
mod gate;
mod key_set;
mod node_tls;
mod passwords;
mod pem;
mod sasl;
mod scram_exchange;
mod subject;
mod tls;
mod token;
mod watched;

pub use self::connector::{Connector, Credentials, Stream};
pub use self::gate::{Gate, SetupError, check_stores};
pub use self::node_tls::{Binding, NodeTls};
pub use self::sasl::{Denial, Exchange, Identity, Sasl, Step};
pub use self::scram_exchange::ScramClient;
pub use self::tls::{TLS_HANDSHAKE, Tls};
