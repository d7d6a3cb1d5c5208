//! Starting a broker: recovering its store, and beginning a new epoch.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::{Broker, Clock, State, catalog};
use crate::acl::Authorizer;
use crate::batch::Epoch;
use crate::catalog::CatalogRecord;
use crate::memory::Budget;
use crate::quotas::Meter;
use crate::settings::Settings;
use crate::store::fs::Fs;
use crate::store::{self, Identity, LogId, Purpose, Store, StoreError};

impl Broker {
    /// Returns once the new epoch is on disk. Nothing is committed after that unless someone takes the
    /// store's steps: see [`crate::store::Threads`].
    pub fn open(settings: Settings, fs: Arc<dyn Fs>, clock: Arc<dyn Clock>) -> Result<Self, StoreError> {
        store::refuse_bad_restore(&fs, &settings.store)?;
        let store =
            Store::open(fs, &settings.store, |found| identity(&settings, found), State::new(&settings))?;
        let mut log = store.lock();
        let position = log.end();
        let state = log.machine_mut();
        state.next_producer_id = state.catalog.producer_ids_reserved_end();
        state.groups.resume(clock.steady_ms());
        super::shares::resume(state, &settings.shares, clock.steady_ms());

        let authorizer = Authorizer::new(state.catalog.acls().clone(), settings.authorizer.clone());

        let (quotas, meter) = (state.catalog.quotas().clone(), Meter::new(settings.quota_burst_ms));

        let epoch = state.catalog.epoch().map_or(Epoch(0), |last| Epoch(last.0.saturating_add(1)));
        let mut records = vec![CatalogRecord::EpochStart { epoch, id: Uuid::new_v4().as_u128(), position }];
        if !state.catalog.is_initialised() {
            records.push(CatalogRecord::Cluster {
                group_queues: settings.groups.offsets_topic_partitions as u32,
                transaction_queues: settings.transactions.queues,
            });
        }
        records.extend(super::first_users::records(&settings, &state.catalog));
        log.begin_epoch(epoch);
        log.append_records(records.iter().map(catalog::to_record), clock.wall_ms());
        drop(log);
        store.sync_for(Purpose::EpochStart)?;
        let (coordinator, delays, shares, transaction_timer) = Default::default();
        let started_ms = clock.wall_ms();
        let memory =
            Budget::new(settings.buffered_bytes(), settings.queued_max_request_bytes.unwrap_or(usize::MAX));
        Ok(Self {
            peers: None,
            memory,
            settings,
            store: Arc::new(store),
            clock,
            authorizer,
            quotas,
            meter,
            started_ms,
            coordinator,
            delays,
            shares,
            transaction_timer,
        })
    }
}

/// A directory keeps the identity that it was made with, and refuses settings that name another.
pub(super) fn identity(settings: &Settings, found: Option<&Identity>) -> Result<Identity, StoreError> {
    let Some(found) = found else {
        let cluster_id =
            settings.cluster_id.clone().unwrap_or_else(|| URL_SAFE_NO_PAD.encode(Uuid::new_v4()));
        let log = LogId { cluster_id, set: 0 };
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
        _ => Ok(found.clone()),
    }
}
