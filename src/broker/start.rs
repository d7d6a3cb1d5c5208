//! Starting a broker: recovering its store, and beginning a new epoch.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::{Broker, Clock, State, catalog};
use crate::acl::Authorizer;
use crate::batch::Epoch;
use crate::catalog::CatalogRecord;
use crate::cluster::{FIRST_SET, Peers};
use crate::memory::Budget;
use crate::quotas::Meter;
use crate::settings::Settings;
use crate::store::fs::Fs;
use crate::store::{self, EpochStart, Identity, LogId, Purpose, Sparing, Store, StoreError};

impl Broker {
    /// Opens a lone broker, and returns once its new epoch is on disk. Nothing is committed after that unless
    /// someone takes the store's steps: see [`crate::store::Threads`].
    pub fn open(settings: Settings, fs: Arc<dyn Fs>, clock: Arc<dyn Clock>) -> Result<Self, StoreError> {
        let broker = Self::recover(settings, fs, clock, None)?;
        if broker.store.is_member() {
            return Err(StoreError::Member { path: broker.settings.store.root.clone() });
        }
        let last = broker.read_catalog(|catalog| catalog.epoch()).value;
        broker.begin_epoch(last.map_or(Epoch(0), Epoch::next))?;
        broker.take_over();
        Ok(broker)
    }

    /// Opens a member of a replica set, as a replica.
    pub fn open_member(
        settings: Settings,
        fs: Arc<dyn Fs>,
        clock: Arc<dyn Clock>,
        peers: Peers,
    ) -> Result<Self, StoreError> {
        let cluster = settings.cluster.as_ref().expect("a member has a cluster");
        let sparing = Sparing { max_bytes: cluster.spare_bytes, max_age_ms: cluster.spare_ms };
        let broker = Self::recover(settings, fs, clock, Some(peers))?;
        broker.store.join(sparing)?;
        Ok(broker)
    }

    fn recover(
        settings: Settings,
        fs: Arc<dyn Fs>,
        clock: Arc<dyn Clock>,
        peers: Option<Peers>,
    ) -> Result<Self, StoreError> {
        store::refuse_bad_restore(&fs, &settings.store)?;
        let store =
            Store::open(fs, &settings.store, |found| identity(&settings, found), State::new(&settings))?;
        let (acls, quotas) = store
            .lock_then(|log| (log.machine().catalog.acls().clone(), log.machine().catalog.quotas().clone()));
        let authorizer = Authorizer::new(acls, settings.authorizer.clone());
        let meter = Meter::new(settings.quota_burst_ms);
        let (coordinator, delays, shares, transaction_timer) = Default::default();
        let started_ms = clock.wall_ms();
        let memory =
            Budget::new(settings.buffered_bytes(), settings.queued_max_request_bytes.unwrap_or(usize::MAX));
        Ok(Self {
            peers,
            memory,
            settings,
            store: Arc::new(store),
            clock,
            authorizer,
            quotas,
            meter,
            traffic: Default::default(),
            started_ms,
            coordinator,
            delays,
            shares,
            transaction_timer,
            spread_transactions: Default::default(),
            guest_searches: Default::default(),
            rounds: Default::default(),
        })
    }

    /// Where each master of the log began, oldest first.
    pub fn epochs(&self) -> Vec<EpochStart> {
        self.store.lock().machine().catalog.epochs().all()
    }

    /// Returns once the record that starts the epoch is on this node's disk.
    pub fn begin_epoch(&self, epoch: Epoch) -> Result<(), StoreError> {
        let (settings, mut log) = (&self.settings, self.store.lock());
        let (catalog, position) = (&log.machine().catalog, log.end());
        let mut records = vec![CatalogRecord::EpochStart { epoch, id: Uuid::new_v4().as_u128(), position }];
        if self.owns_catalog() {
            if !catalog.is_initialised() {
                records.push(CatalogRecord::Cluster {
                    group_queues: settings.groups.offsets_topic_partitions as u32,
                    transaction_queues: settings.transactions.queues,
                });
            }
            records.extend(super::first_users::records(settings, catalog));
        }
        log.begin_epoch(epoch);
        log.append_records(records.iter().map(catalog::to_record), self.clock.wall_ms());
        drop(log);
        self.store.sync_for(Purpose::EpochStart)
    }

    /// Readies what the log does not hold, such as the sessions of groups' members, before the first request.
    pub fn take_over(&self) {
        let (mut log, now_ms) = (self.store.lock(), self.clock.steady_ms());
        let state = log.machine_mut();
        state.next_producer_id = state.catalog.producer_ids_reserved_end();
        state.groups.resume(now_ms);
        super::shares::resume(state, &self.settings.shares, now_ms);
    }
}

/// A directory keeps the identity that it was made with, and refuses settings that name another.
pub(super) fn identity(settings: &Settings, found: Option<&Identity>) -> Result<Identity, StoreError> {
    let set = settings.cluster.as_ref().map(|cluster| cluster.set);
    let Some(found) = found else {
        let cluster_id =
            settings.cluster_id.clone().unwrap_or_else(|| URL_SAFE_NO_PAD.encode(Uuid::new_v4()));
        let log = LogId { cluster_id, set: set.unwrap_or(FIRST_SET) };
        return Ok(Identity { log, node_id: settings.node_id, disk_id: Uuid::new_v4().as_u128() });
    };
    let refuse = |what, found: &dyn ToString, expected: &dyn ToString| {
        let (found, expected) = (found.to_string(), expected.to_string());
        Err(StoreError::Identity { path: settings.store.root.clone(), what, found, expected })
    };
    match &settings.cluster_id {
        Some(expected) if *expected != found.log.cluster_id => {
            refuse("cluster.id", &found.log.cluster_id, expected)
        }
        _ if settings.node_id != found.node_id => refuse("node.id", &found.node_id, &settings.node_id),
        _ => match set.filter(|set| *set != found.log.set) {
            Some(set) => refuse("replication.set", &found.log.set, &set),
            None => Ok(found.clone()),
        },
    }
}
