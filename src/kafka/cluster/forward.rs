//! Passing a request on to the first set's master, which alone changes the catalog.
//!
//! The request goes as it came, with the name of its sender. The reply is held until this node's catalog has all
//! that the master's had, so a client reads its own writes here. As in Kafka, a request whose link breaks is sent
//! again, and may then find its own effect.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::RequestHeader;
use kafka_protocol::protocol::{Encodable, Request};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;
use tokio::time::{sleep, timeout};

use super::refuse;
use crate::broker::sets::CatalogMark;
use crate::cluster::link::Channel;
use crate::cluster::{FIRST_SET, Routes};
use crate::kafka::{Call, Client, Frame, Reply, Violation, apis};

/// Longer than an election, and shorter than the 30 s that clients wait.
const PATIENCE: Duration = Duration::from_secs(20);
/// For what a client has not asked for, and will ask about again.
const BRIEF_PATIENCE: Duration = Duration::from_secs(2);
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(5);
const RETRY_REST: Duration = Duration::from_millis(20);

/// The items of a request that the asked node has refused, each by its number, with an error code and a message.
pub type Findings = Vec<(usize, i16, String)>;

/// Where a request was first received.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub node: i32,
    pub listener: String,
    pub findings: Findings,
}

/// The request is its payload.
#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    pub user: String,
    pub address: SocketAddr,
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    /// The reply is its payload.
    Served(CatalogMark),
    /// It has had no effect.
    NotMaster,
    /// The client's connection is to be closed, for this reason.
    Violation(String),
}

pub(super) fn pass_on(client: Arc<Client>, request: Bytes, findings: Findings) -> Result<Reply, Violation> {
    if client.origin.is_some() {
        return Err(Violation::NotMaster);
    }
    Ok(Reply::Writing(Box::pin(async move {
        let reply = match timeout(PATIENCE, ask_master(&client, &request, findings)).await {
            Ok(Ok(Some(frame))) => return Ok(frame),
            Ok(Ok(None)) => apis::dispatch(&client, request),
            Ok(Err(violation)) => Err(violation),
            Err(_) => refuse(apis::find((&request[..]).get_i16()).expect("it was served"), &client, request),
        };
        reply?.finish(&client.service.broker.store).await
    })))
}

/// `None` if this node has become that master.
async fn ask_master(client: &Client, request: &[u8], findings: Findings) -> Result<Option<Frame>, Violation> {
    let (service, broker) = (&client.service, &client.service.broker);
    let caller = &broker.peers.as_ref().expect("a lone broker leads the catalog").caller;
    let origin = Origin { node: broker.settings.node_id, listener: client.listener().to_owned(), findings };
    let question = Question { user: client.principal().name().to_owned(), address: client.address, origin };
    loop {
        let routing = broker.routing();
        if routing.leads_catalog() {
            return Ok(None);
        }
        let master = routing.routes().and_then(|it| it.view.master_of(FIRST_SET));
        if let Some((id, node)) = master.filter(|(id, _)| *id != routing.node()) {
            // A master that has been replaced may never answer.
            let is_replaced = |routes: &Routes| routes.view.master_of(FIRST_SET).is_some_and(|it| it.0 != id);
            let answer = tokio::select! {
                biased;
                answer = caller.call((&node.address, Channel::Forward), &question, request) => answer.ok(),
                () = broker.routes_are(is_replaced) => None,
            };
            match answer {
                Some((Answer::Served(mark), reply)) => {
                    // The change is made, so the client is told of it even by a node that is far behind.
                    let _ = timeout(CATCH_UP_PATIENCE, broker.catalog_reached(mark)).await;
                    return Ok(Some(smallvec![reply]));
                }
                Some((Answer::Violation(why), _)) => return Err(Violation::AtMaster(why)),
                Some((Answer::NotMaster, _)) | None => {}
            }
        }
        // The next master may be waiting for this node to finish.
        if service.is_stopping() {
            return Err(Violation::SteppingDown);
        }
        sleep(RETRY_REST).await;
    }
}

impl Call {
    /// Has the first set's master answer in this node's place.
    pub(in crate::kafka) fn forward(
        &self,
        request: &impl Request,
        findings: Findings,
    ) -> Result<Reply, Violation> {
        pass_on(self.client.clone(), self.frame_of(request)?, findings)
    }

    /// Has the first set's master serve a request for its effect on the catalog, and then gives `answer` the cluster
    /// as it has become, and whether the master was reached.
    pub(in crate::kafka) fn after_master<Q: Request>(
        mut self,
        request: &Q,
        answer: impl FnOnce(&Call, bool) -> Result<Reply, Violation> + Send + 'static,
    ) -> Result<Reply, Violation> {
        if self.client.origin.is_some() {
            return Err(Violation::NotMaster);
        }
        let request = self.frame_of(request)?;
        Ok(Reply::Later(Box::pin(async move {
            let asked = timeout(BRIEF_PATIENCE, ask_master(&self.client, &request, Vec::new())).await;
            self.routing = self.broker().routing();
            answer(&self, matches!(asked, Ok(Ok(Some(_)))))?.finish(&self.broker().store).await
        })))
    }

    fn frame_of<Q: Request>(&self, request: &Q) -> Result<Bytes, Violation> {
        let header = RequestHeader::default()
            .with_request_api_key(Q::KEY)
            .with_request_api_version(self.version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(self.client_id.clone()));
        let mut frame = Vec::new();
        (header.encode(&mut frame, Q::header_version(self.version)))
            .and_then(|()| request.encode(&mut frame, self.version))
            .map_err(|error| Violation::Unencodable(error.to_string()))?;
        Ok(frame.into())
    }
}
