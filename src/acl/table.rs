//! The ACLs in force, arranged so that a decision costs the same however many there are.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use foldhash::HashMap;
use parking_lot::{RwLock, RwLockReadGuard};

use super::host::Host;
use super::patterns::Patterns;
use super::words::EVERY_USER;
use super::{Acl, Filter, Kind, Operation, PatternType, Permission, Principal, Resource};

/// A handle to the ACLs. They change only under the store's lock, which must not be taken while they are read.
#[derive(Clone, Default)]
pub struct Acls(Arc<Shared>);

#[derive(Default)]
struct Shared {
    table: RwLock<Table>,
    revision: AtomicU64,
}

#[derive(Default)]
pub(super) struct Table {
    all: BTreeSet<Acl>,
    size_bytes: usize,
    by_principal: HashMap<Arc<str>, Patterns<Vec<Rule>>>,
    /// How many ACLs each pattern has, whoever they are for.
    counts: Patterns<usize>,
}

#[derive(Clone, Copy, PartialEq)]
struct Rule {
    host: Host,
    operation: Operation,
    permission: Permission,
}

/// What a client asks to do.
#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub principal: &'a Principal,
    pub address: IpAddr,
    pub operation: Operation,
}

impl Rule {
    fn of(acl: &Acl) -> Rule {
        let host = Host::parse(&acl.host).unwrap_or(Host::Name);
        Rule { host, operation: acl.operation, permission: acl.permission }
    }

    fn answer(&self, Question { address, operation, .. }: Question<'_>) -> Option<Permission> {
        let is_covered = [operation, Operation::All].contains(&self.operation)
            || self.permission == Permission::Allow && self.operation.implies(operation);
        (is_covered && self.host.contains(address)).then_some(self.permission)
    }
}

impl Acls {
    pub(super) fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.0.table.read()
    }

    /// A number that grows with each change, before any decision can reflect it.
    pub fn revision(&self) -> u64 {
        self.0.revision.load(SeqCst)
    }

    pub fn size_bytes(&self) -> usize {
        self.read().size_bytes
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        self.read().all.contains(acl)
    }

    /// In order.
    pub fn find(&self, filter: &Filter<'_>) -> Vec<Acl> {
        let (table, name) = (self.read(), filter.exact_name());
        let first = Acl {
            name: name.unwrap_or_default().into(),
            kind: Kind::Topic,
            pattern_type: PatternType::Literal,
            principal: Arc::default(),
            host: Arc::default(),
            operation: Operation::All,
            permission: Permission::Deny,
        };
        let named = table.all.range(first..).take_while(|acl| name.is_none_or(|name| *acl.name == *name));
        named.filter(|acl| filter.matches(acl)).cloned().collect()
    }

    /// Applies a record, which says whether an ACL is in force.
    pub fn apply(&mut self, acl: Acl, is_in_force: bool) {
        let mut table = self.0.table.write();
        self.0.revision.fetch_add(1, SeqCst);
        match (table.all.contains(&acl), is_in_force) {
            (false, true) => table.insert(acl),
            (true, false) => table.remove(&acl),
            _ => {}
        }
    }
}

impl Table {
    fn insert(&mut self, acl: Acl) {
        self.size_bytes += acl.size_bytes();
        self.counts.change(&acl, |count| *count += 1);
        let own = self.by_principal.entry(acl.principal.clone()).or_default();
        own.change(&acl, |rules| rules.push(Rule::of(&acl)));
        self.all.insert(acl);
    }

    fn remove(&mut self, acl: &Acl) {
        self.size_bytes -= acl.size_bytes();
        self.counts.change(acl, |count| *count -= 1);
        let own = self.by_principal.get_mut(&acl.principal).expect("each ACL has a rule");
        // Two spellings of an address make equal rules, of which one stays.
        own.change(acl, |rules| {
            let rule = Rule::of(acl);
            rules.swap_remove(rules.iter().position(|it| *it == rule).expect("each ACL has a rule"));
        });
        if own.is_empty() {
            self.by_principal.remove(&acl.principal);
        }
        self.all.remove(acl);
    }

    fn patterns_of(&self, principal: &Principal) -> impl Iterator<Item = &Patterns<Vec<Rule>>> + Clone {
        [self.by_principal.get(principal.as_str()), self.by_principal.get(EVERY_USER)].into_iter().flatten()
    }

    /// `None` if no ACL speaks to the question. A denial beats any allowance.
    pub fn answer(&self, question: Question<'_>, resource: Resource<'_>) -> Option<Permission> {
        let patterns = self.patterns_of(question.principal);
        let rules = patterns.flat_map(|it| it.matching(resource.kind(), resource.name())).flatten();
        rules.filter_map(|rule| rule.answer(question)).min()
    }

    /// Whether any ACL applies to the resource, for anybody.
    pub fn guards(&self, resource: Resource<'_>) -> bool {
        self.counts.matching(resource.kind(), resource.name()).next().is_some()
    }

    /// Whether the operation is allowed on a pattern of topics that is not wholly denied.
    pub fn allows_on_some_topic(&self, question: Question<'_>) -> bool {
        let says =
            |rules: &Vec<Rule>, permission| rules.iter().any(|it| it.answer(question) == Some(permission));
        let is_denied = |pattern_type, name: &str| {
            self.patterns_of(question.principal).any(|patterns| match pattern_type {
                PatternType::Literal => {
                    patterns.matching(Kind::Topic, name).any(|it| says(it, Permission::Deny))
                }
                PatternType::Prefixed => {
                    patterns.covering(Kind::Topic, name).any(|it| says(it, Permission::Deny))
                }
            })
        };
        let mut all = self.patterns_of(question.principal).flat_map(|patterns| patterns.all(Kind::Topic));
        all.any(|(pattern_type, name, rules)| {
            says(rules, Permission::Allow) && !is_denied(pattern_type, name)
        })
    }
}
