//! Reads keys from a properties file, the environment and explicit values, and stacks those layers.
//!
//! Aliases are resolved within each layer, so a higher layer wins however it spells a key.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use java_properties::{LineContent, PropertiesIter};

use super::schema::{Setting, bare, quoted};
use super::{SettingsError, broker, scoped, secret};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Variables of Kafka's scripts and JVM. They share the prefix, but are not settings.
const SCRIPT_VARIABLES: &[&str] = &["DEBUG", "HOME", "JMX_HOSTNAME", "JMX_PORT", "OPTS", "VERSION"];

/// One key and value as a user wrote them.
#[derive(Clone, serde::Deserialize)]
pub(super) struct Given {
    pub key: String,
    pub text: String,
    /// Where it was written; empty for an explicit value.
    pub origin: String,
}

impl Given {
    pub fn new(key: &str, text: &str, origin: String) -> Self {
        Self { key: key.trim().to_owned(), text: text.trim().to_owned(), origin }
    }

    /// Properties have no quotes, trailing comments or `~`. Taken literally in a path, each would start
    /// an empty broker in a directory that nobody meant.
    pub fn refuse_shell_syntax(&self) -> Result<(), SettingsError> {
        let text = &self.text;
        // An explicit value is exact, which leaves a way to name any directory.
        let is_exact = self.origin.is_empty();
        let is_secret = scoped::row(&self.key).is_some_and(Setting::is_secret);
        let is_quoted = ['"', '\''].into_iter().any(|quote| text.starts_with(quote) && text.ends_with(quote));
        if text.starts_with("~/") {
            Err(self.invalid("~ is not expanded here; write the full path"))
        } else if !is_exact
            && !is_secret
            && (text.starts_with('#') || text.contains(" #") || text.contains("\t#"))
        {
            Err(self.invalid("the comment would be part of the value; put it on a line of its own"))
        } else if !is_exact && is_quoted {
            Err(self.invalid("the quotes would be part of the value; remove them"))
        } else if !is_secret && secret::is_inside(text) {
            Err(self
                .invalid("it holds a key or a password; is there a stray backslash at the end of its line?"))
        } else {
            Ok(())
        }
    }

    pub fn invalid(&self, why: &str) -> SettingsError {
        SettingsError::new(format!("{self}: {why}"))
    }
}

impl std::fmt::Display for Given {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&bare(&self.key))?;
        // A key that nobody knows may be a misspelt secret.
        if scoped::row(&self.key).is_some_and(|row| !row.is_secret()) {
            write!(out, "={}", quoted(&self.text))?;
        }
        if self.origin.is_empty() { Ok(()) } else { write!(out, " ({})", self.origin) }
    }
}

impl std::fmt::Debug for Given {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, out)
    }
}

/// Keys by their name in the table, or as written if they have none.
#[derive(Clone, Debug)]
pub(super) struct Layer(BTreeMap<String, Given>);

impl Layer {
    /// A repeated key takes its last value, as in Java. Two aliases that disagree are refused.
    pub fn new(entries: impl IntoIterator<Item = Given>) -> Result<Self, SettingsError> {
        let by_spelling: BTreeMap<_, _> =
            entries.into_iter().map(|given| (given.key.clone(), given)).collect();
        let mut by_name: BTreeMap<String, Given> = BTreeMap::new();
        for (key, given) in by_spelling {
            let name = match scoped::find(&key) {
                Some((scope, setting)) => format!("{}{scope}.{}", scoped::PREFIX, setting.name),
                None => broker::find(&key).map_or(key, |setting| setting.name.to_owned()),
            };
            if let Some(other) = by_name.get(&name).filter(|other| other.text != given.text) {
                return Err(given.invalid(&format!("it is the same setting as {other}; keep one of them")));
            }
            by_name.insert(name, given);
        }
        Ok(Self(by_name))
    }

    pub fn from_file(path: &Path) -> Result<Self, SettingsError> {
        let refuse = |why: String| SettingsError::new(format!("cannot read settings from {path:?}: {why}"));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(error.to_string()))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse("the file is larger than 1 MiB".to_owned()));
        }
        // The parser drops a last line that ends in a backslash unless a newline follows.
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n") + "\n";
        let lines: Vec<&str> = text.lines().collect();

        let mut entries = Vec::new();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            match line {
                Ok(line) => {
                    let LineContent::KVPair(key, value) = line.content() else { continue };
                    // Each line of a private key would be named in a warning, as a setting that nobody knows.
                    if ["-----BEGIN", "-----END"].contains(&key.as_str()) {
                        return Err(refuse(format!(
                            "line {} is PEM, and no setting; if it goes on from the line before, end that with \
                             a backslash",
                            line.line_number()
                        )));
                    }
                    let given = Given::new(key, value, format!("{path:?}, line {}", line.line_number()));
                    if scoped::row(key).is_some() && value.contains(char::REPLACEMENT_CHARACTER) {
                        return Err(given.invalid("the value is not UTF-8; save the file as UTF-8"));
                    }
                    entries.push(given);
                }
                Err(error) => {
                    // Unlike Java, the parser also expands escapes in comments, and trips over `# C:\users`.
                    let number = error.line_number().unwrap_or(1);
                    if !lines.get(number - 1).is_some_and(|line| line.trim_start().starts_with(['#', '!'])) {
                        return Err(refuse(format!(
                            "line {number} has a bad \\u escape; write a backslash as \\\\"
                        )));
                    }
                }
            }
        }
        Self::new(entries)
    }

    pub fn from_environment(variables: &[(OsString, OsString)]) -> Result<Self, SettingsError> {
        let mut entries = Vec::new();
        for (variable, value) in variables {
            let variable = variable.to_string_lossy();
            let Some(key) = key_of_variable(&variable) else { continue };
            let given = Given::new(&key, &value.to_string_lossy(), format!("from {}", bare(&variable)));
            if scoped::row(&key).is_some() && value.to_str().is_none() {
                return Err(given.invalid("the value is not UTF-8"));
            }
            entries.push(given);
        }
        // The environment has no order, and KAFKA_CLUSTER_ID should always beat CLUSTER_ID.
        entries.sort_by(|left, right| left.origin.cmp(&right.origin));
        Self::new(entries)
    }
}

/// Whether a variable can hold a setting at all.
pub(super) fn is_setting_variable(variable: &std::ffi::OsStr) -> bool {
    key_of_variable(&variable.to_string_lossy()).is_some()
}

/// The key that Kafka's container image would make of a variable.
fn key_of_variable(variable: &str) -> Option<String> {
    if variable == "CLUSTER_ID" {
        return Some("cluster.id".to_owned());
    }
    let name = variable.strip_prefix("KAFKA_")?;
    if SCRIPT_VARIABLES.contains(&name) || name.ends_with("_OPTS") || name.contains("LOG4J") {
        return None;
    }
    let key = name.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
    // The mapping loses case, which RocketMQ's keys have.
    let mut spellings = broker::all().iter().flat_map(|setting| setting.spellings());
    Some(spellings.find(|spelling| spelling.eq_ignore_ascii_case(&key)).map_or(key, str::to_owned))
}

/// `config` reads dots in top-level keys as nesting, so all keys go under this one.
const ROOT: &str = "settings";

impl config::Source for Layer {
    fn clone_into_box(&self) -> Box<dyn config::Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<config::Map<String, config::Value>, config::ConfigError> {
        let entries = self.0.iter().map(|(name, Given { key, text, origin })| {
            let fields = [("key", key), ("text", text), ("origin", origin)];
            (name.clone(), config::Map::from(fields.map(|(field, value)| (field.to_owned(), value.clone()))))
        });
        Ok([(ROOT.to_owned(), config::Map::from_iter(entries).into())].into())
    }
}

/// The winning value of each key, given layers from the lowest to the highest.
pub(super) fn merge(layers: Vec<Layer>) -> Result<BTreeMap<String, Given>, SettingsError> {
    layers
        .into_iter()
        .fold(config::Config::builder(), config::ConfigBuilder::<config::builder::DefaultState>::add_source)
        .build()
        .and_then(|merged| merged.get(ROOT))
        .map_err(|error| SettingsError::new(format!("cannot combine the settings: {error}")))
}
