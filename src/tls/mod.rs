//! TLS for listeners, for the links between nodes and for our own commands, and the files that it is made from.

mod connector;
mod listener;
mod nodes;
mod pem;
mod subject;
mod watched;

pub use self::connector::{Connector, Credentials, Stream};
pub use self::listener::{Inputs, TLS_HANDSHAKE, Tls, configure_again};
pub use self::nodes::{Binding, NodeTls};
pub use self::watched::{Watched, read_file, text_of};
