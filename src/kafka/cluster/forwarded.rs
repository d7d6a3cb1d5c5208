//! Serving the requests that other nodes pass on, each with the rights of the client that sent it.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;

use super::forward::{Answer, Question};
use crate::acl::Principal;
use crate::cluster::link::Link;
use crate::kafka::apis::MIN_REQUEST_BYTES;
use crate::kafka::{Client, Frame, Service, Violation, dispatch};
use crate::security::Gate;

impl Service {
    /// Answers one request after another, until the link ends or this service does.
    pub async fn serve_forwarded(self: Arc<Self>, mut link: Link) {
        // The node at the other end has seen to TLS and the login.
        let gate = Arc::new(Gate::default());
        loop {
            let received = tokio::select! {
                biased;
                () = self.stopping() => return,
                received = link.reader.receive() => received,
            };
            let Ok((question, request)) = received else { return };
            let _duty = self.duty();
            let (answer, reply) = match self.answer(&gate, question, request).await {
                Ok(reply) => (Answer::Served(self.broker.catalog_mark()), reply.concat()),
                Err(Violation::NotMaster) => (Answer::NotMaster, Vec::new()),
                Err(violation) => (Answer::Violation(violation.to_string()), Vec::new()),
            };
            if link.writer.send(&answer, &reply).await.is_err() {
                return;
            }
        }
    }

    async fn answer(
        self: &Arc<Self>,
        gate: &Arc<Gate>,
        question: Question,
        request: Bytes,
    ) -> Result<Frame, Violation> {
        if !self.broker.routing().leads_catalog() {
            return Err(Violation::NotMaster);
        }
        if request.len() < MIN_REQUEST_BYTES {
            let limit = self.broker.settings.socket_request_max_bytes;
            return Err(Violation::FrameSize { found: request.len() as i32, limit });
        }
        let mut client = Client::new(self.clone(), gate.clone(), question.address, StrBytes::default(), 0);
        client.identify(Principal::user(&question.user));
        client.origin = Some(Box::new(question.origin));
        let client = Arc::new(client);
        loop {
            match dispatch(&client, request.clone()) {
                Err(Violation::ShortOfMemory(bytes)) => client.wait_for_memory(bytes).await,
                reply => return reply?.finish(&self.broker.store).await,
            }
        }
    }
}
