//! Both ends of [`Channel::Heartbeat`]: a broker's reports one way, and the leader's views the other.
//!
//! A broker keeps a link to every controller and reports on all of them. So it never has to look for the leader, and
//! a controller that is paused or cut off holds up nothing but its own link.
//!
//! A running broker follows only the quorum whose view it took first. One that was founded anew knows nothing of the
//! masters that are serving, and must not appoint others beside them.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Controller;
use super::raft::Origin;
use crate::cluster::link::{Channel, Dialer, Link, Reader, Writer};
use crate::cluster::{Report, Stance, View};
use crate::settings::Addresses;

/// Both ends speak at least this often in a session.
const PULSES_PER_SESSION: u32 = 10;

#[derive(Serialize, Deserialize)]
struct Pulse {
    /// Its id and address, for a broker whose settings do not have it yet.
    leader: Option<(i32, String)>,
    /// From the leader, when it is new to this link.
    view: Option<(Origin, View)>,
}

#[derive(Serialize, Deserialize)]
struct Heartbeat {
    /// That of the views which the broker has taken.
    origin: Option<Origin>,
    report: Option<Report>,
}

struct Attendee<F> {
    dialer: Arc<Dialer>,
    voters: Addresses,
    session: Duration,
    reports: watch::Receiver<Option<Report>>,
    on_view: F,
    latest: Mutex<Option<(Origin, Arc<View>)>>,
    estrangement: Once,
    /// The address of the latest leader that is not among `voters`.
    stranger: watch::Sender<Option<String>>,
}

/// Keeps the controllers told of this broker, and passes on each view that is newer than the last. It never returns.
pub async fn attend(
    dialer: Arc<Dialer>,
    voters: Addresses,
    session_ms: i64,
    reports: watch::Receiver<Option<Report>>,
    on_view: impl Fn(Arc<View>) + Send + Sync + 'static,
) {
    let session = Duration::from_millis(session_ms as u64);
    let ((latest, stranger), estrangement) = (Default::default(), Once::new());
    let attendee = Attendee { dialer, voters, session, reports, on_view, latest, estrangement, stranger };
    let known = join_all(attendee.voters.values().map(|address| attendee.keep_link(address)));
    tokio::join!(known, attendee.follow_strangers());
}

impl<F: Fn(Arc<View>)> Attendee<F> {
    async fn follow_strangers(&self) {
        let mut stranger = self.stranger.subscribe();
        loop {
            let address = stranger.borrow_and_update().clone();
            tokio::select! {
                Some(never) = async { Some(self.keep_link(&address?).await) } => match never {},
                _ = stranger.changed() => {}
            }
        }
    }

    async fn dial(&self, address: &str) -> Link {
        loop {
            match timeout(self.session, self.dialer.dial(address, Channel::Heartbeat)).await {
                Ok(Ok(link)) => return link,
                _ => sleep(self.session / PULSES_PER_SESSION / 2).await,
            }
        }
    }

    /// The end of a link tells a controller that the broker has died. So one that has only gone silent, perhaps for
    /// a pause of the controller's, stays in use until there is another, and open until that has been heard.
    async fn keep_link(&self, address: &str) -> Infallible {
        let (mut link, mut former) = (self.dial(address).await, None);
        loop {
            let (pulses, mut heard) = watch::channel(());
            let successor = async {
                loop {
                    while timeout(self.session / 2, heard.changed()).await.is_ok() {
                        former = None;
                    }
                    tokio::select! {
                        next = self.dial(address) => return next,
                        _ = heard.changed() => {}
                    }
                }
            };
            let next = tokio::select! {
                _ = self.send_reports(&mut link.writer) => None,
                _ = self.take_pulses(&mut link.reader, &pulses) => None,
                next = successor => Some(next),
            };
            link = match next {
                Some(next) => {
                    former.get_or_insert(link);
                    next
                }
                None => {
                    drop(link);
                    sleep(self.session / PULSES_PER_SESSION / 10).await;
                    self.dial(address).await
                }
            };
        }
    }

    async fn send_reports(&self, writer: &mut Writer) -> io::Result<Infallible> {
        let (mut reports, mut renewals, mut stale_pulses) = (self.reports.clone(), self.reports.clone(), 0);
        loop {
            stale_pulses = if renewals.borrow_and_update().has_changed() { 0 } else { stale_pulses + 1 };
            let sent = reports.borrow_and_update().clone();
            // A master whose thread hangs, as on a dead disk, must fall silent in order to be replaced.
            let is_hung =
                |it: &Report| stale_pulses > PULSES_PER_SESSION && matches!(it.stance, Stance::Master { .. });
            let report = sent.clone().filter(|it| !is_hung(it));
            let origin = self.latest.lock().as_ref().map(|(origin, _)| *origin);
            writer.send(&Heartbeat { origin, report }, &[]).await?;
            let is_news = |latest: &Option<Report>| {
                latest.as_ref().is_some_and(|it| sent.as_ref().is_none_or(|sent| it.is_news_after(sent)))
            };
            tokio::select! {
                true = async { reports.wait_for(is_news).await.is_ok() } => {}
                () = sleep(self.session / PULSES_PER_SESSION) => {}
            }
        }
    }

    async fn take_pulses(&self, reader: &mut Reader, pulses: &watch::Sender<()>) -> io::Result<Infallible> {
        loop {
            let (Pulse { leader, view }, _) = reader.receive().await?;
            pulses.send_replace(());
            if let Some((_, address)) = leader.filter(|(node, _)| !self.voters.contains_key(node)) {
                self.stranger.send_if_modified(|it| it.replace(address.clone()) != Some(address));
            }
            if let Some((origin, view)) = view {
                self.take_view(origin, Arc::new(view));
            }
        }
    }

    fn take_view(&self, origin: Origin, view: Arc<View>) {
        let mut latest = self.latest.lock();
        match &*latest {
            Some((followed, _)) if *followed != origin => {
                return self.estrangement.call_once(|| {
                    tracing::warn!(
                        "the controllers have started afresh; stop all brokers, and then start them"
                    );
                });
            }
            Some((_, earlier)) if earlier.revision >= view.revision => return,
            Some((_, earlier)) => warn_of_losses(earlier, &view),
            None => {}
        }
        *latest = Some((origin, view.clone()));
        (self.on_view)(view);
    }
}

/// Every broker says so, since the controller that decided it may be on another machine.
fn warn_of_losses(earlier: &View, view: &View) {
    for (number, set) in &view.sets {
        let is_new = earlier.sets.get(number).is_some_and(|it| it.lossy_elections < set.lossy_elections);
        if let Some(epoch) = set.last_lossy_epoch.filter(|_| is_new) {
            tracing::warn!(%epoch, "set {number} had a lossy election: acknowledged records may be gone");
        }
    }
}

impl Controller {
    pub(super) async fn serve_heartbeats(&self, Link { mut reader, mut writer, .. }: Link) {
        let link = self.links.fetch_add(1, Relaxed);
        // The first pulse tells the broker that it has been heard on this link.
        if self.take_report(link, &mut reader).await {
            tokio::select! {
                () = async { while self.take_report(link, &mut reader).await {} } => {}
                _ = self.send_pulses(&mut writer) => {}
            }
        }
        self.attendance.lock().end_link(link);
        self.news.notify_one();
    }

    /// Returns whether the link is still of use.
    async fn take_report(&self, link: u64, reader: &mut Reader) -> bool {
        let Ok((Heartbeat { origin, report }, _)) = reader.receive().await else { return false };
        let report = report.filter(|_| origin.is_none() || origin == self.origin());
        let is_latest = report.is_none_or(|it| self.attendance.lock().hear(link, it, Instant::now()));
        self.news.notify_one();
        is_latest
    }

    async fn send_pulses(&self, writer: &mut Writer) -> io::Result<Infallible> {
        let (mut views, mut is_leading, mut sent) = (self.views.clone(), self.is_leading.subscribe(), None);
        loop {
            // In this order: the view is current from the moment that the lead is taken.
            let is_current = *is_leading.borrow_and_update();
            let view = views.borrow_and_update().clone();
            let is_new = is_current && sent.replace(view.revision) != Some(view.revision);
            let view = self.origin().filter(|_| is_new).map(|origin| (origin, View::clone(&view)));
            let pulse = Pulse { leader: self.leader(), view };
            writer.send(&pulse, &[]).await?;
            tokio::select! {
                Ok(()) = views.changed() => {}
                Ok(()) = is_leading.changed() => {}
                () = sleep(self.session / PULSES_PER_SESSION) => {}
            }
        }
    }
}
