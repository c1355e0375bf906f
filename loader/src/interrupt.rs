//! Ctrl-C and SIGTERM as a request to stop, for commands that have something to clean up.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use nybble_engine::Context;

use crate::render::console::Terminal;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let requested = Arc::new(AtomicBool::new(false));
    nybble_platform::catch_stop_signals(&requested);
    requested
});

/// Starts catching the signals, and returns the flag that they set. The caller must watch it.
pub(crate) fn watch() -> Arc<AtomicBool> {
    Arc::clone(&REQUESTED)
}

/// Starts catching the signals, for work that is shown on the terminal.
pub(crate) fn context() -> Context {
    Context::new(Terminal, watch())
}
