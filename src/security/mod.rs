//! Finding out who a client is, by its certificate or by SASL. What it may then do is for `crate::acl` to say.
//!
//! Each listener has a [`Gate`]. A failed login tells a client nothing about
//! which users exist.

mod bearer;
mod denial_log;
mod gate;
mod key_set;
mod passwords;
mod sasl;
mod scram_exchange;
mod token;

pub use self::gate::{Gate, SetupError, check_stores};
pub use self::sasl::{Denial, Exchange, Identity, Sasl, Step};
pub use self::scram_exchange::ScramClient;
