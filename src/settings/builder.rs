//! Collects the sources of settings and turns them into a checked `Settings`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::layers::{self, Given, Layer};
use super::values::Values;
use super::{Settings, SettingsError, cluster, security, warnings};

/// Keys that ask for protection, each with the value that turns it off. Starting without what they ask
/// for would leave the data open to people who were meant to be kept out.
const PROTECTIONS: &[(&str, &str, &str)] = &[
    ("aclEnable", "false", "authorization"),
    ("authenticationEnabled", "false", "authentication"),
    ("authorizationEnabled", "false", "authorization"),
];

/// Builds [`Settings`]. Explicit values beat the environment, which beats files, whatever the order
/// of the calls.
#[derive(Clone, Default)]
#[must_use]
pub struct SettingsBuilder {
    files: Vec<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    explicit: Vec<Given>,
}

impl SettingsBuilder {
    /// Adds a Java properties file, such as Kafka's `server.properties` or RocketMQ's `broker.conf`.
    /// A later file beats an earlier one.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Adds the `KAFKA_*` variables and `CLUSTER_ID` among `variables`, usually [`std::env::vars_os`].
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.variables.extend(variables.filter(|(name, _)| layers::is_setting_variable(name)));
        self
    }

    /// Sets one key. A later call beats an earlier one.
    pub fn set(mut self, key: impl AsRef<str>, value: impl ToString) -> Self {
        self.explicit.push(Given::new(key.as_ref(), &value.to_string(), String::new()));
        self
    }

    /// Reads the files and checks every value.
    pub fn build(self) -> Result<Settings, SettingsError> {
        let files = self.files.iter().map(|path| Layer::from_file(path));
        let environment = Layer::from_environment(&self.variables);
        let explicit = self.explicit.into_iter().map(|given| Layer::new([given]));
        let merged = layers::merge(files.chain([environment]).chain(explicit).collect::<Result<_, _>>()?)?;

        refuse_missing_protection(&merged)?;
        let values = Values::check(&merged)?;
        let warnings = warnings::collect(&merged, &values);
        let mut settings = Settings::read(values, warnings)?;
        settings.warnings.extend(security::unused(&merged, &settings)?);
        settings.warnings.extend(cluster::warning(&settings));
        Ok(settings)
    }
}

/// Leaves the values out, since a `server.properties` often holds passwords.
impl std::fmt::Debug for SettingsBuilder {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("SettingsBuilder").field("files", &self.files).finish_non_exhaustive()
    }
}

fn refuse_missing_protection(merged: &BTreeMap<String, Given>) -> Result<(), SettingsError> {
    for given in merged.values() {
        for (key, off, protection) in PROTECTIONS {
            let is_on = !given.text.is_empty() && !given.text.eq_ignore_ascii_case(off);
            if is_on && given.key.eq_ignore_ascii_case(key) {
                let why = format!(
                    "Trunkline does not provide RocketMQ's {protection}; use Kafka's settings, and remove the key"
                );
                return Err(given.invalid(&why));
            }
        }
    }
    Ok(())
}
