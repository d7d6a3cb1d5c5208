//! Who does what to which resource. Discriminants are Kafka's codes, and are stored.

use std::fmt;
use std::sync::Arc;

use kafka_protocol::ResponseError;

/// As a resource's name or a host, it stands for all.
pub(super) const WILDCARD: &str = "*";
pub(super) const EVERY_USER: &str = "User:*";
pub(super) const CLUSTER_NAME: &str = "kafka-cluster";
const MAX_SHOWN_NAME_BYTES: usize = 255;

macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i8)]
        pub enum $name { $($variant = $code),* }

        impl $name {
            pub fn from_code(code: i8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

coded! {
    /// No request is about the last two, but ACLs that are copied from Kafka may be.
    Kind { Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7 }
}

coded! {
    Operation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8, ClusterAction = 9,
        DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12, CreateTokens = 13, DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }
}

coded! { PatternType { Literal = 3, Prefixed = 4 } }
coded! { Permission { Deny = 2, Allow = 3 } }

impl Operation {
    /// Whether to be allowed this one is to be allowed `other`. A denial implies no other.
    pub(super) fn implies(self, other: Operation) -> bool {
        use Operation::*;
        matches!((self, other), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
    }
}

/// What a request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    pub fn kind(self) -> Kind {
        match self {
            Self::Cluster => Kind::Cluster,
            Self::Topic(_) => Kind::Topic,
            Self::Group(_) => Kind::Group,
            Self::TransactionalId(_) => Kind::TransactionalId,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Cluster => CLUSTER_NAME,
            Self::Topic(name) | Self::Group(name) | Self::TransactionalId(name) => name,
        }
    }

    /// What a client is told when it lacks a right to this.
    pub fn denial(self) -> ResponseError {
        match self {
            Self::Cluster => ResponseError::ClusterAuthorizationFailed,
            Self::Topic(_) => ResponseError::TopicAuthorizationFailed,
            Self::Group(_) => ResponseError::GroupAuthorizationFailed,
            Self::TransactionalId(_) => ResponseError::TransactionalIdAuthorizationFailed,
        }
    }

    /// Those that Kafka reports for a resource of this kind.
    pub(super) fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Cluster => {
                &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
            }
            Self::Topic(_) => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group(_) => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::TransactionalId(_) => &[Write, Describe],
        }
    }
}

/// Its name is quoted, escaped and cut short, since a client chose it.
impl fmt::Display for Resource<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name();
        write!(formatter, "{:?} {:?}", self.kind(), &name[..name.floor_char_boundary(MAX_SHOWN_NAME_BYTES)])
    }
}

/// Who a client is, as `User:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Principal(Arc<str>);

impl Principal {
    const USER: &str = "User:";

    pub fn user(name: &str) -> Principal {
        Principal(format!("{}{name}", Self::USER).into())
    }

    /// Whoever has shown neither a password nor a certificate.
    pub fn anonymous() -> Principal {
        Self::user("ANONYMOUS")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without `User:`.
    pub fn name(&self) -> &str {
        &self.0[Self::USER.len()..]
    }
}

/// Quoted and escaped, since a client chose it.
impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.0)
    }
}
