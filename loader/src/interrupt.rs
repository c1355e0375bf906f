//! Ctrl-C and SIGTERM as a request to stop, for commands that have something to clean up.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use nybble_engine::Context;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::render::console::Terminal;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let requested = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // A second signal ends the process at once. Registering fails only for signals that cannot be caught.
        let _ = signal_hook::flag::register_conditional_default(signal, Arc::clone(&requested));
        let _ = signal_hook::flag::register(signal, Arc::clone(&requested));
    }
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
