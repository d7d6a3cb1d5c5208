//! What one client may do: the ACLs, read together with the broker's settings.

use std::net::IpAddr;

use super::table::Question;
use super::{Acls, Operation, Permission, Principal, Resource};
use crate::settings::AuthorizerSettings;

/// A name that no topic can have, and so one that only a wildcard guards.
const UNNAMED_TOPIC: Resource<'static> = Resource::Topic("");

pub struct Authorizer {
    acls: Acls,
    settings: Option<AuthorizerSettings>,
}

impl Authorizer {
    /// Without settings it is switched off, and allows everything.
    pub fn new(acls: Acls, settings: Option<AuthorizerSettings>) -> Authorizer {
        Authorizer { acls, settings }
    }

    /// `None` if it is switched off.
    pub fn acls(&self) -> Option<&Acls> {
        self.settings.as_ref().map(|_| &self.acls)
    }

    /// Whether nobody may do anything, and so nobody can make the first ACL.
    pub fn denies_all(&self) -> bool {
        self.settings.as_ref().is_some_and(|it| it.super_users.is_empty() && !it.allows_unguarded)
            && self.acls.size_bytes() == 0
    }

    pub fn rights(&self, principal: Principal, address: IpAddr) -> Rights {
        let is_bound =
            |it: &&AuthorizerSettings| !it.super_users.iter().any(|user| user == principal.as_str());
        let settings = self.settings.as_ref().filter(is_bound);
        Rights {
            acls: settings.map(|_| self.acls.clone()),
            allows_unguarded: settings.is_some_and(|it| it.allows_unguarded),
            principal,
            address: address.to_canonical(),
        }
    }
}

/// They follow the ACLs as those change.
#[derive(Clone)]
pub struct Rights {
    principal: Principal,
    address: IpAddr,
    /// `None` for a client that may do anything.
    acls: Option<Acls>,
    allows_unguarded: bool,
}

impl Rights {
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    pub fn is_unlimited(&self) -> bool {
        self.acls.is_none()
    }

    /// A number that stays the same for as long as every answer does.
    pub fn revision(&self) -> u64 {
        self.acls.as_ref().map_or(0, Acls::revision)
    }

    fn question(&self, operation: Operation) -> Question<'_> {
        Question { principal: &self.principal, address: self.address, operation }
    }

    pub fn allow(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let Some(acls) = &self.acls else { return true };
        let table = acls.read();
        match table.answer(self.question(operation), resource) {
            Some(permission) => permission == Permission::Allow,
            None => self.allows_unguarded && !table.guards(resource),
        }
    }

    pub fn allow_on_some_topic(&self, operation: Operation) -> bool {
        self.allow(operation, UNNAMED_TOPIC)
            || self
                .acls
                .as_ref()
                .is_some_and(|acls| acls.read().allows_on_some_topic(self.question(operation)))
    }

    /// A bit for each operation that is allowed, at its code.
    pub fn operations_on(&self, resource: Resource<'_>) -> i32 {
        let allowed = resource.operations().iter().filter(|&&operation| self.allow(operation, resource));
        allowed.map(|&operation| 1 << operation as i8).sum()
    }
}
