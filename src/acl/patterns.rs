//! A map from resource patterns, in which finding those that apply to a name takes no scan.
//!
//! It costs a lookup for the name, one for the wildcard, and one for each length that a prefix has.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::binding::MAX_TEXT_BYTES;
use super::words::WILDCARD;
use super::{Acl, Kind, PatternType};

#[derive(Default)]
pub(super) struct Patterns<T>(Vec<(Kind, Names<T>)>);

#[derive(Default)]
struct Names<T> {
    literal: HashMap<Arc<str>, T>,
    /// By their length.
    prefixed: BTreeMap<usize, HashMap<Arc<str>, T>>,
}

impl<T: Default + PartialEq> Patterns<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Changes the value at an ACL's pattern. One that ends as the default is not kept.
    pub fn change(&mut self, acl: &Acl, change: impl FnOnce(&mut T)) {
        let place = self.0.iter().position(|(kind, _)| *kind == acl.kind).unwrap_or_else(|| {
            self.0.reserve_exact(1);
            self.0.push((acl.kind, Names::default()));
            self.0.len() - 1
        });
        let names = &mut self.0[place].1;
        let values = match acl.pattern_type {
            PatternType::Literal => &mut names.literal,
            PatternType::Prefixed => names.prefixed.entry(acl.name.len()).or_default(),
        };
        let value = values.entry(acl.name.clone()).or_default();
        change(value);
        if *value == T::default() {
            values.remove(&acl.name);
            names.prefixed.retain(|_, values| !values.is_empty());
            self.0.retain(|(_, names)| !(names.literal.is_empty() && names.prefixed.is_empty()));
        }
    }

    fn of(&self, wanted: Kind) -> impl Iterator<Item = &Names<T>> {
        self.0.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, names)| names)
    }

    /// The values at the patterns that apply to a resource.
    pub fn matching(&self, kind: Kind, name: &str) -> impl Iterator<Item = &T> {
        // A client's name may take long to hash.
        let literal = Some(name).filter(|name| name.len() <= MAX_TEXT_BYTES && *name != WILDCARD);
        let literal = self.of(kind).filter_map(move |names| names.literal.get(literal?));
        literal.chain(self.covering(kind, name))
    }

    /// The values at the patterns that apply to every name that starts so.
    pub fn covering(&self, kind: Kind, start: &str) -> impl Iterator<Item = &T> {
        self.of(kind).flat_map(move |names| {
            let prefixes = names.prefixed.range(..=start.len());
            let prefixes = prefixes.filter_map(|(&length, values)| values.get(start.get(..length)?));
            names.literal.get(WILDCARD).into_iter().chain(prefixes)
        })
    }

    /// Every pattern of a kind. The wildcard is given as the empty prefix.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (PatternType, &str, &T)> {
        self.of(kind).flat_map(|names| {
            let literal = names.literal.iter().map(|(name, value)| match &**name {
                WILDCARD => (PatternType::Prefixed, "", value),
                name => (PatternType::Literal, name, value),
            });
            let prefixed = names.prefixed.values().flatten();
            literal.chain(prefixed.map(|(name, value)| (PatternType::Prefixed, &**name, value)))
        })
    }
}
