//! Ctrl-C and SIGTERM as a request to stop, for commands that have something to clean up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nybble_diagnostics::{Error, ErrorKind, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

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

/// Fails once a stop has been requested.
pub(crate) fn check() -> Result<()> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
}

/// Runs `work`, and drops it as soon as a stop is requested.
pub(crate) async fn unless_stopped<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        check()?;
        if let Ok(result) = tokio::time::timeout(Duration::from_millis(50), &mut work).await {
            return result;
        }
    }
}
