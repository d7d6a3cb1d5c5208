//! Keys for one listener, `listener.name.NAME.KEY`, or for one of its mechanisms, `listener.name.NAME.MECHANISM.KEY`.

use super::broker;
use super::schema::Setting;

pub(super) const PREFIX: &str = "listener.name.";

/// The folded scope of a key, and the row that it sets there.
pub(super) fn find(key: &str) -> Option<(String, &'static Setting)> {
    let rest = key.strip_prefix(PREFIX)?;
    let mut splits = rest.match_indices('.').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
    splits
        .find_map(|(scope, name)| Some((fold(scope), broker::find(name).filter(|row| row.is_per_listener)?)))
}

/// The row of a key, whether or not it has a scope.
pub(super) fn row(key: &str) -> Option<&'static Setting> {
    broker::find(key).or_else(|| Some(find(key)?.1))
}

/// One spelling for a scope. The name of a variable has no case, and few people get its underscores right.
pub(super) fn fold(scope: &str) -> String {
    scope.to_ascii_lowercase().replace(['_', '-'], ".")
}
