//! The progress bar of one step. It draws on standard error if that is a terminal, and goes when dropped.

use indicatif::{ProgressBar, ProgressStyle};

pub fn bar(step: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>12} [{bar:30}] {percent:>3}% {msg}");
    ProgressBar::new(length)
        .with_style(style.expect("a valid template").progress_chars("=> "))
        .with_prefix(step)
}
