//! Kafka's rules for topic names.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use indexmap::Equivalent;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Kafka's coordinators own these names, so no user's topic may have one or collide with one.
pub(super) const INTERNAL_TOPICS: [&str; 3] = [OFFSETS_TOPIC, "__transaction_state", "__share_group_state"];

/// Kafka's name for its controller's log, which is no topic and cannot be made one.
pub const METADATA_LOG: &str = "__cluster_metadata";

pub(super) const MAX_NAME_BYTES: usize = 249;

/// Whether Kafka flags a topic of this name as internal.
pub fn is_internal_name(name: &str) -> bool {
    INTERNAL_TOPICS.contains(&name)
}

/// Says what is wrong with a name that no topic may have.
pub fn check_topic_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        Err(format!("A topic name must have 1 to {MAX_NAME_BYTES} characters."))
    } else if name == "." || name == ".." {
        Err(format!("A topic cannot be named {name:?}."))
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        Err(format!("The topic name {name:?} may hold only ASCII letters, digits, '.', '_' and '-'."))
    } else {
        Ok(())
    }
}

/// A name that equals those it collides with: Kafka's metric names do not tell '.' from '_'.
pub(super) struct Folded<S>(pub S);

fn fold(byte: u8) -> u8 {
    if byte == b'.' { b'_' } else { byte }
}

pub(super) fn collide(one: &str, other: &str) -> bool {
    one == other || one.bytes().map(fold).eq(other.bytes().map(fold))
}

impl<S: Deref<Target = str>> Hash for Folded<S> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // Every Produce looks its topics up, and a hasher is slow when fed byte by byte.
        let mut folded = [0; 64];
        for chunk in self.0.as_bytes().chunks(folded.len()) {
            folded.iter_mut().zip(chunk).for_each(|(to, &from)| *to = fold(from));
            hasher.write(&folded[..chunk.len()]);
        }
    }
}

impl PartialEq for Folded<Arc<str>> {
    fn eq(&self, other: &Self) -> bool {
        collide(&self.0, &other.0)
    }
}

impl Eq for Folded<Arc<str>> {}

impl Equivalent<Folded<Arc<str>>> for Folded<&str> {
    fn equivalent(&self, key: &Folded<Arc<str>>) -> bool {
        collide(self.0, &key.0)
    }
}
