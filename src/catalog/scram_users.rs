//! The credentials of SCRAM users.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::scram::{Credential, Hash};

/// A clone is a snapshot that costs nothing, so that a long list is not made under the store's lock.
#[derive(Clone, Default)]
pub struct ScramUsers(Arc<[BTreeMap<Arc<str>, Credential>; Hash::ALL.len()]>);

fn index(hash: Hash) -> usize {
    hash as usize - 1
}

impl ScramUsers {
    pub fn get(&self, hash: Hash, user: &str) -> Option<&Credential> {
        self.0[index(hash)].get(user)
    }

    /// The credential of the user whose name comes first.
    pub fn first(&self, hash: Hash) -> Option<&Credential> {
        self.0[index(hash)].values().next()
    }

    /// A name comes once for each credential that it has.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(BTreeMap::keys).map(|name| &**name)
    }

    /// How many credentials there are.
    pub fn count(&self) -> usize {
        self.0.iter().map(BTreeMap::len).sum()
    }

    pub(super) fn apply(&mut self, hash: Hash, user: Arc<str>, credential: Option<Credential>) {
        let users = &mut Arc::make_mut(&mut self.0)[index(hash)];
        match credential {
            Some(credential) => users.insert(user, credential),
            None => users.remove(&user),
        };
    }
}
