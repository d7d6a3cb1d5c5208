//! Text that must not be shown.

use std::fmt;

pub(super) const HIDDEN: &str = "[hidden]";

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub(super) String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(HIDDEN)
    }
}

/// Whether a secret seems to have got into other text, as a stray backslash at the end of a line makes one do.
pub(super) fn is_inside(text: &str) -> bool {
    ["PRIVATE KEY", "LoginModule", "password="].iter().any(|mark| text.contains(mark))
}
