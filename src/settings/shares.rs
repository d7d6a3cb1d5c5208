//! The settings of share groups.

use super::SettingsError;
use super::schema::Setting;
use super::values::Values;

pub(super) const ROWS: &[Setting] = &[];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareSettings {}

impl ShareSettings {
    pub(super) fn read(_values: &Values) -> Result<Self, SettingsError> {
        Ok(Self {})
    }
}
