//! What a handler knows besides its request: who sent it, and to which broker.

use std::net::SocketAddr;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

use super::fetch::Sessions;
use crate::broker::Broker;

/// What all connections share.
pub struct Service {
    pub broker: Arc<Broker>,
    pub(super) fetch_sessions: Sessions,
}

impl Service {
    pub fn new(broker: Arc<Broker>) -> Self {
        Self { fetch_sessions: Sessions::new(broker.settings.fetch_session_slots), broker }
    }
}

/// One connection.
pub struct Client {
    pub service: Arc<Service>,
    pub address: SocketAddr,
    /// The advertised address of the listener that it came in on.
    pub advertised_host: StrBytes,
    pub advertised_port: u16,
}

/// One request.
pub struct Call {
    pub client: Arc<Client>,
    pub version: i16,
    pub correlation_id: i32,
    /// It shares the request's frame, so copy it to keep it.
    pub client_id: StrBytes,
}

impl Call {
    pub fn broker(&self) -> &Broker {
        &self.client.service.broker
    }
}
