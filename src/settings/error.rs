//! Why settings were refused.

/// Settings that a broker cannot start with. Displays as one line that names the key, where it was
/// set and what to change.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct SettingsError {
    message: String,
}

impl SettingsError {
    pub(super) fn new(message: String) -> Self {
        Self { message }
    }
}
