//! The first SCRAM users, without whom nobody could log in to make others.

use crate::catalog::{Catalog, CatalogRecord};
use crate::scram::random_word;
use crate::settings::{FirstUser, Settings};

/// None once there is any user, so that a password that was changed stays so.
pub(super) fn records(settings: &Settings, catalog: &Catalog) -> Vec<CatalogRecord> {
    if catalog.scram_users().count() > 0 {
        if !settings.first_users.is_empty() {
            tracing::info!(
                "sasl.scram.initial.users is not used, since there are SCRAM users; it can be removed"
            );
        }
        return Vec::new();
    }
    let record = |FirstUser { name, hash, password, iterations }: &FirstUser| {
        let salt = random_word().into_bytes();
        let salted = hash.salted_password(password.expose().as_bytes(), &salt, *iterations);
        tracing::info!("created the {} user {name:?}", hash.mechanism());
        let credential = Some(hash.credential(&salted, &salt, *iterations));
        CatalogRecord::Scram { hash: *hash, user: name.as_str().into(), credential }
    };
    settings.first_users.iter().map(record).collect()
}
