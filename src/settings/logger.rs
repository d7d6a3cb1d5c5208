//! The process's one logger, which Kafka's tools know as `root`. Its level lasts until the process ends.
//!
//! A program that embeds the broker has its own subscriber, whose level is shown but cannot be changed.

use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, filter, fmt, reload};

use super::schema::{ValueType, bare};
use super::{Described, Source};

pub const ROOT: &str = "root";

/// What stops the process is printed whatever the level.
const LEVELS: [(&str, LevelFilter); 6] = [
    ("FATAL", LevelFilter::OFF),
    ("ERROR", LevelFilter::ERROR),
    ("WARN", LevelFilter::WARN),
    ("INFO", LevelFilter::INFO),
    ("DEBUG", LevelFilter::DEBUG),
    ("TRACE", LevelFilter::TRACE),
];

static INSTALLED: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

/// Logs to standard error from now on.
pub fn install(is_json: bool) {
    INSTALLED.get_or_init(|| {
        let (level, handle) = reload::Layer::new(LevelFilter::INFO);
        // Reporting a failed write to standard error would panic, and a closed log pipe must not stop a broker.
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let lines = if is_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        // It reports each step and each failed call. The controller says what matters, in an operator's words.
        let not_raft = filter::filter_fn(|line| !line.target().starts_with("openraft"));
        Registry::default().with(level).with(not_raft).with(lines).init();
        handle
    });
}

pub fn describe() -> Described {
    let level = LEVELS.iter().find(|(_, level)| *level == LevelFilter::current());
    Described {
        name: ROOT.into(),
        value: level.map(|(name, _)| (*name).to_owned()),
        value_type: ValueType::Unknown,
        help: "",
        source: Source::Logger,
        is_read_only: INSTALLED.get().is_none(),
        is_sensitive: false,
        synonyms: Vec::new(),
    }
}

/// Returns the change, ready to be made. The error is a message for INVALID_CONFIG.
pub fn prepare(level: &str) -> Result<impl FnOnce() + use<>, String> {
    let Some(&(_, level)) = LEVELS.iter().find(|(name, _)| *name == level) else {
        return Err(format!(
            "{} is none of the levels {}.",
            bare(level),
            LEVELS.map(|(name, _)| name).join(", ")
        ));
    };
    let handle = INSTALLED.get().ok_or("The level is set by the program that embeds this broker.")?;
    Ok(move || handle.reload(level).expect("the global subscriber is never dropped"))
}
