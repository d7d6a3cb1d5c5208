//! The progress bar of one step. It draws on standard error if that is a terminal, and goes when dropped.

use indicatif::{ProgressBar, ProgressStyle};

pub fn bar(step: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>12} [{bar:30}] {percent:>3}% {msg}");
    ProgressBar::new(length)
        .with_style(style.expect("a valid template").progress_chars("=> "))
        .with_prefix(step)
}

/// The same, but hidden for work that one round of requests does.
pub fn bar_if_long(step: &'static str, length: usize, round_length: usize) -> ProgressBar {
    if length > round_length { bar(step, length as u64) } else { ProgressBar::hidden() }
}

/// For records whose number is not known beforehand.
pub fn counter(step: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>12} {human_pos} records in {elapsed}");
    ProgressBar::no_length().with_style(style.expect("a valid template")).with_prefix(step)
}

/// For one reply that may take long.
pub fn spinner(step: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>12} {spinner} {elapsed}");
    let spinner = ProgressBar::new_spinner().with_style(style.expect("a valid template")).with_prefix(step);
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    spinner
}
