//! Which ACLs a client wants to see or delete.

use super::words::WILDCARD;
use super::{Acl, Kind, Operation, PatternType, Permission};

/// `None` accepts any value.
#[derive(Clone, Debug, Default)]
pub struct Filter<'a> {
    pub name: Option<&'a str>,
    pub principal: Option<&'a str>,
    pub host: Option<&'a str>,
    kind: Option<Kind>,
    pattern_type: Option<PatternType>,
    is_by_effect: bool,
    operation: Option<Operation>,
    permission: Option<Permission>,
}

impl<'a> Filter<'a> {
    pub const ANY: i8 = 1;
    /// As a pattern type: every pattern that applies to the resource of the given name.
    pub const MATCH: i8 = 2;

    /// From the codes of a resource type, a pattern type, an operation and a permission. `None` if one is unknown.
    pub fn from_codes([kind, pattern_type, operation, permission]: [i8; 4]) -> Option<Filter<'a>> {
        fn or_any<T>(code: i8, known: fn(i8) -> Option<T>) -> Option<Option<T>> {
            if code == Filter::ANY { Some(None) } else { known(code).map(Some) }
        }
        let is_by_effect = pattern_type == Self::MATCH;
        Some(Filter {
            kind: or_any(kind, Kind::from_code)?,
            pattern_type: if is_by_effect { None } else { or_any(pattern_type, PatternType::from_code)? },
            is_by_effect,
            operation: or_any(operation, Operation::from_code)?,
            permission: or_any(permission, Permission::from_code)?,
            ..Filter::default()
        })
    }

    /// The one name that a matching ACL can have.
    pub(super) fn exact_name(&self) -> Option<&'a str> {
        self.name.filter(|_| !self.is_by_effect)
    }

    pub(super) fn matches(&self, acl: &Acl) -> bool {
        let is_named = |name: &str| match acl.pattern_type {
            _ if !self.is_by_effect => *acl.name == *name,
            PatternType::Literal => *acl.name == *name || *acl.name == *WILDCARD,
            PatternType::Prefixed => name.starts_with(&*acl.name),
        };
        self.kind.is_none_or(|it| it == acl.kind)
            && self.pattern_type.is_none_or(|it| it == acl.pattern_type)
            && self.operation.is_none_or(|it| it == acl.operation)
            && self.permission.is_none_or(|it| it == acl.permission)
            && self.principal.is_none_or(|it| *it == *acl.principal)
            && self.host.is_none_or(|it| *it == *acl.host)
            && self.name.is_none_or(is_named)
    }
}
