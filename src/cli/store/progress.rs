//! Showing on standard error how far long work has got: as a bar in a terminal, and elsewhere as a line now and then.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::store::offline::Progress;

const STEP_BYTES: u64 = 1 << 20;
const LINE_INTERVAL: Duration = Duration::from_secs(5);

struct Task {
    bar: ProgressBar,
    unshown_bytes: u64,
    logged_at: Instant,
}

#[derive(Default)]
pub struct Meter(Option<Task>);

impl Progress for Meter {
    fn begin(&mut self, task: &'static str, total_bytes: u64) {
        self.end();
        let style =
            ProgressStyle::with_template("{prefix} [{bar:30}] {percent:>3}% {bytes_per_sec}, {eta} left");
        let style = style.expect("a valid template").progress_chars("=> ");
        let bar = ProgressBar::new(total_bytes).with_style(style).with_prefix(task);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        self.0 = Some(Task { bar, unshown_bytes: 0, logged_at: Instant::now() });
    }

    fn advance(&mut self, bytes: u64) {
        let Some(Task { bar, unshown_bytes, logged_at }) = &mut self.0 else { return };
        *unshown_bytes += bytes;
        if *unshown_bytes < STEP_BYTES {
            return;
        }
        bar.inc(std::mem::take(unshown_bytes));
        if bar.is_hidden() && logged_at.elapsed() >= LINE_INTERVAL {
            *logged_at = Instant::now();
            let percent = bar.position() * 100 / bar.length().unwrap_or(0).max(bar.position());
            tracing::info!("{}: {percent}%", bar.prefix().to_lowercase());
        }
    }

    fn end(&mut self) {
        self.0 = None;
    }
}
