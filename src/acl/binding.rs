//! One ACL, and what a new one must satisfy.

use std::sync::Arc;

use super::host::Host;
use super::words::CLUSTER_NAME;
use super::{Kind, Operation, PatternType, Permission};

/// For each of an ACL's three texts. A certificate's subject is the longest in real use.
pub(super) const MAX_TEXT_BYTES: usize = 4096;

/// Sorted by its resource, so that those of one resource lie together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Acl {
    pub name: Arc<str>,
    pub kind: Kind,
    pub pattern_type: PatternType,
    pub principal: Arc<str>,
    /// An address, a range of them in CIDR notation, or `*`.
    pub host: Arc<str>,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    /// The error is a message for INVALID_REQUEST.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.kind == Kind::Cluster && *self.name != *CLUSTER_NAME {
            Err("The cluster's name in an ACL is kafka-cluster.")
        } else if self.name.is_empty() {
            Err("An ACL needs the name of a resource, a prefix, or *.")
        } else if !self.principal.contains(':') {
            Err("A principal is written as User:NAME.")
        } else if Host::parse(&self.host).is_none() {
            Err("A host is an IP address, a range such as 10.0.0.0/8, or *.")
        } else if self.texts().iter().any(|text| text.len() > MAX_TEXT_BYTES) {
            Err("An ACL's resource, principal and host may each have 4,096 bytes at most.")
        } else {
            Ok(())
        }
    }

    /// About the memory that it takes, if no other has its principal or its resource.
    pub fn size_bytes(&self) -> usize {
        400 + self.texts().iter().map(|text| text.len()).sum::<usize>()
    }

    fn texts(&self) -> [&str; 3] {
        [&self.name, &self.principal, &self.host]
    }
}
