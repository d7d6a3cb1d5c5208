//! The first SCRAM users, without whom nobody could log in to make others.

use crate::catalog::{Catalog, CatalogRecord};
use crate::scram::{Hash, random_word};
use crate::settings::{FirstUser, Mechanism, Settings};

/// None once any user can log in by SCRAM, so that a password that was changed stays so. One whose mechanism no
/// listener offers does not count, or a mistake in the first start would lock everybody out.
pub(super) fn records(settings: &Settings, catalog: &Catalog) -> Vec<CatalogRecord> {
    let is_offered = |hash: &Hash| {
        settings.securities().flat_map(|it| &it.sasl).any(|sasl| sasl.offers(Mechanism::Scram(*hash)))
    };
    let (offered, users) = (Vec::from_iter(Hash::ALL.into_iter().filter(is_offered)), catalog.scram_users());
    let Some(wanted) = offered.last() else { return Vec::new() };
    if offered.iter().any(|hash| users.first(*hash).is_some()) {
        if !settings.first_users.is_empty() {
            tracing::info!(
                "sasl.scram.initial.users is not used, since there are SCRAM users; it can be removed"
            );
        }
        return Vec::new();
    }
    if !settings.first_users.iter().any(|user| offered.contains(&user.hash)) {
        tracing::warn!(
            "nobody can log in by SCRAM; to make a first user, start with \
             sasl.scram.initial.users={}=[name=NAME,password=PASSWORD]",
            wanted.mechanism()
        );
    }
    let record = |FirstUser { name, hash, password, iterations }: &FirstUser| {
        let salt = random_word().into_bytes();
        let salted = hash.salted_password(password.expose().as_bytes(), &salt, *iterations);
        tracing::info!("created the {} user {name:?}", hash.mechanism());
        let credential = Some(hash.credential(&salted, &salt, *iterations));
        CatalogRecord::Scram { hash: *hash, user: name.as_str().into(), credential }
    };
    settings.first_users.iter().filter(|it| users.get(it.hash, &it.name).is_none()).map(record).collect()
}
