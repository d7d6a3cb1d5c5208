//! Why a node did not start.

use std::io;

use crate::cluster::controller::ControllerError;
use crate::cluster::link;
use crate::security::SetupError;
use crate::store::StoreError;

/// Why a broker did not start. It displays as one line that says what to do.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(pub(super) Cause);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot listen on {address}: {source}; choose another address with {setting}")]
    Listen { address: String, setting: &'static str, source: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "{0}. No other member of the set was reached that could mend it. Start this node again while they and a \
         controller run; or, if the set has all its records without it, with an empty data directory"
    )]
    Unmended(StoreError),
    #[error(transparent)]
    Security(#[from] SetupError),
    #[error("{0}. The store was named while the broker ran: put a good file there, start, and name another")]
    NamedStore(SetupError),
    #[error(transparent)]
    Links(#[from] link::SetupError),
    #[error(transparent)]
    Controller(#[from] ControllerError),
}

pub(super) fn taken(host: &str, port: u16, setting: &'static str) -> impl Fn(io::Error) -> Cause {
    move |source| Cause::Listen { address: format!("{host}:{port}"), setting, source }
}
