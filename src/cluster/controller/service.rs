//! A running controller: its start, its tasks and its stop.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use openraft::{RaftMetrics, ServerState};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::attendance::{Attendance, TICKS_PER_SESSION};
use super::raft::{self, FileError, Machine, Network, Origin, Raft, StateFile, Types, VoterId};
use crate::cluster::View;
use crate::cluster::link::{Caller, Channel, Dialer, Link};
use crate::settings::{Addresses, Authority, ClusterSettings, Settings};
use crate::store::fs::Fs;

/// Why a controller did not start. It displays as one line that says what to do.
#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error("controller.quorum.voters does not list this node")]
    NoVoter,
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the controller cannot start: {0}")]
    Raft(String),
}

pub struct Controller {
    pub(super) id: VoterId,
    /// As this node's settings list them.
    pub(super) voters: Addresses,
    pub(super) session: Duration,
    pub(super) raft: Raft,
    pub(super) file: StateFile,
    pub(super) caller: Arc<Caller>,
    pub(super) views: watch::Receiver<Arc<View>>,
    pub(super) attendance: Mutex<Attendance>,
    /// There may be something to decide.
    pub(super) news: Notify,
    /// Held from reading a view until the change that was decided on it has been applied.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// Whether it has a conductor, and a view that is current.
    pub(super) is_leading: watch::Sender<bool>,
    /// How many brokers' links it has taken.
    pub(super) links: AtomicU64,
    is_stopped: watch::Sender<bool>,
}

impl Controller {
    /// Returns without waiting for a quorum. If its file can no longer be synced, it ends the whole process.
    pub async fn start(
        settings: &Settings,
        fs: Arc<dyn Fs>,
        dialer: Arc<Dialer>,
    ) -> Result<Arc<Self>, ControllerError> {
        let Some(ClusterSettings {
            authority: Authority::Controller { voters },
            is_voter: true,
            session_ms,
            ..
        }) = settings.cluster.clone()
        else {
            return Err(ControllerError::NoVoter);
        };
        let cluster_id = settings.cluster_id.as_deref().unwrap_or_default();
        let file = StateFile::open(fs, &settings.store, cluster_id, settings.node_id)?;
        let (id, session) = (file.id(), Duration::from_millis(session_ms as u64));
        let (machine, caller) = (Machine::new(file.clone()), Arc::new(Caller::new(dialer)));
        let views = machine.views();
        let network = Network { caller: caller.clone(), voters: voters.clone(), timeout: session };
        let config = Arc::new(raft::config(session_ms as u64));
        let raft = Raft::new(id, config, network, file.clone(), machine).await;
        let controller = Arc::new(Self {
            id,
            voters,
            session,
            raft: raft.map_err(|error| ControllerError::Raft(error.to_string()))?,
            file,
            caller,
            views,
            attendance: Mutex::new(Attendance::new(session, Instant::now())),
            news: Notify::new(),
            turn: tokio::sync::Mutex::new(()),
            is_leading: watch::Sender::new(false),
            links: AtomicU64::new(0),
            is_stopped: watch::Sender::new(false),
        });
        let it = controller.clone();
        tokio::spawn(async move {
            let tasks = async {
                tokio::join!(it.keep_time(), it.allow_for_disk(), it.await_failure(), it.seek(), it.lead())
            };
            it.until_stopped(tasks).await;
        });
        Ok(controller)
    }

    /// Takes a link of [`Channel::Raft`], [`Channel::Heartbeat`] or [`Channel::Orders`], and returns when it ends.
    pub async fn serve(self: Arc<Self>, link: Link) {
        self.until_stopped(async {
            match link.channel {
                Channel::Raft => raft::answer(&self.raft, link).await,
                Channel::Heartbeat => self.serve_heartbeats(link).await,
                Channel::Orders => self.serve_inquiries(link).await,
                _ => {}
            }
        })
        .await;
    }

    /// A leader first hands the lead over, for which its links must still be served.
    pub async fn stop(&self) {
        let _ = timeout(self.session / 4, self.hand_over()).await;
        self.halt().await;
    }

    pub(super) async fn halt(&self) {
        self.is_stopped.send_replace(true);
        // The file goes first, since raft may be waiting for room on a full disk.
        let file = self.file.clone();
        let _ = tokio::task::spawn_blocking(move || file.close()).await;
        let _ = self.raft.shutdown().await;
    }

    async fn hand_over(&self) {
        let metrics = self.metrics();
        let others = metrics.membership_config.voter_ids().filter(|it| *it != self.id);
        let matched = |id: &VoterId| metrics.replication.as_ref().and_then(|it| *it.get(id)?);
        let heir = others.filter(|it| self.is_in_touch(&metrics, *it)).max_by_key(matched);
        if let (ServerState::Leader, Some(heir)) = (metrics.state, heir) {
            tracing::info!("handing the lead of the controllers to {heir}");
            let _ = self.raft.trigger().transfer_leader(heir).await;
            self.until(|it| it.current_leader.is_some_and(|leader| leader != self.id)).await;
        }
    }

    async fn until_stopped(&self, work: impl Future) {
        let mut is_stopped = self.is_stopped.subscribe();
        tokio::select! {
            biased;
            _ = is_stopped.wait_for(|it| *it) => {}
            _ = work => {}
        }
    }

    pub(super) fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    /// Never returns if raft has stopped without that.
    pub(super) async fn until(&self, holds: impl Fn(&RaftMetrics<Types>) -> bool) {
        let mut metrics = self.raft.metrics();
        while !holds(&metrics.borrow_watched()) {
            if metrics.changed().await.is_err() && !holds(&metrics.borrow_watched()) {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Whom it takes for the leader, with its address.
    pub(super) fn leader(&self) -> Option<(i32, String)> {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        let leader = metrics.current_leader?;
        let logged = metrics.membership_config.get_node(&leader).map(|it| &it.address);
        Some((leader.node, self.voters.get(&leader.node).or(logged)?.clone()))
    }

    /// `None` until it has been taken into a quorum.
    pub(super) fn origin(&self) -> Option<Origin> {
        let metrics = self.raft.server_metrics();
        metrics.borrow_watched().membership_config.nodes().next().map(|(_, post)| post.origin)
    }

    pub(super) fn tick(&self) -> Duration {
        self.session / TICKS_PER_SESSION
    }

    async fn keep_time(&self) {
        loop {
            sleep(self.tick()).await;
            self.attendance.lock().tick(Instant::now());
            self.news.notify_one();
        }
    }

    /// An election takes several writes in a row, on this disk and on others like it. If they outlasted the timeout,
    /// each election would be cut short by the next. So a node that has voted waits longer the slower its disk was.
    async fn allow_for_disk(&self) {
        let mut is_voting = self.file.is_voting.subscribe();
        while is_voting.wait_for(|it| *it).await.is_ok() {
            self.raft.runtime_config().elect(false);
            let began = Instant::now();
            let _ = is_voting.wait_for(|it| !it).await;
            if timeout((began.elapsed() * 3).min(self.session * 2), is_voting.changed()).await.is_err()
                || !*is_voting.borrow()
            {
                self.raft.runtime_config().elect(true);
            }
        }
    }

    async fn await_failure(&self) {
        self.until(|it| it.running_state.is_err()).await;
        if let (Err(error), false) = (self.metrics().running_state, *self.is_stopped.borrow()) {
            tracing::error!("stopping, because the controller cannot go on: {error}");
            std::process::exit(1);
        }
    }
}
