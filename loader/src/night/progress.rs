//! A sign of life for work that has no size to count.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};

/// Drawn only on a terminal, and cleared when dropped.
pub(super) fn spinner(label: &str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(label.to_owned()).with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}
