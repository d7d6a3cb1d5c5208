//! Raft's messages on [`Channel::Raft`]. Each names the voter that it is for, so that a controller with a new file
//! never answers in the name of its old one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::{Deserialize, Serialize};

use super::{Post, Raft, Snapshot, SnapshotMeta, Types, Vote, VoterId};
use crate::cluster::View;
use crate::cluster::link::{Caller, Channel, Link};
use crate::settings::Addresses;

#[derive(Serialize, Deserialize)]
enum Request {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(Vote, SnapshotMeta, View),
    Transfer(TransferLeaderRequest<Types>),
}

#[derive(Serialize, Deserialize)]
enum Response {
    Append(StreamAppendResult<Types>),
    Vote(VoteResponse<Types>),
    Snapshot(SnapshotResponse<Types>),
    Transfer(TransferLeaderResponse<Types>),
    /// It is another voter, or has stopped.
    Absent,
}

pub struct Network {
    pub caller: Arc<Caller>,
    /// From the settings, which are newer than what the log says of an address.
    pub voters: Addresses,
    /// It is far above openraft's own, which would give up a link, or a handshake, for one slow sync.
    pub timeout: Duration,
}

pub struct Peer {
    caller: Arc<Caller>,
    target: VoterId,
    address: String,
    timeout: Duration,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, target: VoterId, post: &Post) -> Peer {
        let address = self.voters.get(&target.node).unwrap_or(&post.address).clone();
        Peer { caller: self.caller.clone(), target, address, timeout: self.timeout }
    }
}

impl Peer {
    async fn ask(&self, request: Request) -> Option<Response> {
        let question = (self.target, request);
        let call = self.caller.call((&self.address, Channel::Raft), &question, &[]);
        Some(tokio::time::timeout(self.timeout, call).await.ok()?.ok()?.0)
    }

    fn unreachable<E: From<Unreachable<Types>>>(&self) -> E {
        Unreachable::from_string(format!("{} does not answer", self.target)).into()
    }

    async fn ask_for_vote(&self, request: Request) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let Some(Response::Vote(response)) = self.ask(request).await else { return Err(self.unreachable()) };
        Ok(response)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = View;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        match self.ask(Request::Append(request)).await {
            Some(Response::Append(result)) => Ok(result.map_err(Into::into)),
            _ => Err(self.unreachable()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Request::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Request::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        Snapshot { meta, snapshot }: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = self.ask(Request::Snapshot(vote, meta, snapshot)) => match response {
                Some(Response::Snapshot(response)) => Ok(response),
                _ => Err(self.unreachable()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.ask(Request::Transfer(request)).await {
            Some(Response::Transfer(response)) => Ok(response),
            _ => Err(self.unreachable()),
        }
    }
}

/// Serves another controller until the link ends.
pub async fn answer(raft: &Raft, link: Link) {
    link.answer(|(target, request): (VoterId, Request), _| async move {
        let response = if target == *raft.node_id() { respond(raft, request).await } else { None };
        (response.unwrap_or(Response::Absent), Bytes::new())
    })
    .await;
}

async fn respond(raft: &Raft, request: Request) -> Option<Response> {
    Some(match request {
        Request::Append(request) => {
            Response::Append(raft.append_entries(request).await.ok()?.map_err(Into::into))
        }
        Request::Vote(request) => Response::Vote(raft.vote(request).await.ok()?),
        Request::PreVote(request) => Response::Vote(raft.pre_vote(request).await.ok()?),
        Request::Snapshot(vote, meta, snapshot) => {
            Response::Snapshot(raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await.ok()?)
        }
        Request::Transfer(request) => Response::Transfer(raft.handle_transfer_leader(request).await.ok()?),
    })
}
