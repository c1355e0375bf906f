//! Working without Python's lock, and still hearing Ctrl-C.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nybble_diagnostics::{Error, ErrorKind, Result};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::exception;

/// How often a wait looks for a signal.
pub(crate) const PATIENCE: Duration = Duration::from_millis(25);

/// A pool of this many threads, or of one for each core. A process that was forked has none of its parent's threads.
pub(crate) fn pool(threads: Option<usize>) -> Result<Arc<ThreadPool>> {
    type Pools = HashMap<(u32, usize), Arc<ThreadPool>>;
    static POOLS: Mutex<Option<Pools>> = Mutex::new(None);
    let key = (std::process::id(), threads.unwrap_or(0));
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    let pools = pools.get_or_insert_default();
    if let Some(pool) = pools.get(&key) {
        return Ok(Arc::clone(pool));
    }
    let pool = ThreadPoolBuilder::new().num_threads(key.1).build().map_err(cannot_start)?;
    Ok(Arc::clone(pools.entry(key).or_insert(Arc::new(pool))))
}

fn cannot_start(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Resources, format!("cannot start a thread: {error}"))
}

/// Runs `work` on another thread, while this one lets Python's signal handlers run. If one of them raises, the flag is
/// set, and the work has a moment to clean up.
pub(crate) fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Arc<AtomicBool>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (stop, (sender, receiver)) = (Arc::new(AtomicBool::new(false)), channel());
    let flag = Arc::clone(&stop);
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(move || sender.send(work(flag)).is_ok());
    thread.map_err(|error| exception(py, &cannot_start(error)))?;
    let receiver = Mutex::new(receiver);
    let wait = |time| py.detach(|| receiver.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(time));
    loop {
        match wait(PATIENCE) {
            Ok(outcome) => return outcome.map_err(|error| exception(py, &error)),
            Err(RecvTimeoutError::Disconnected) => return Err(exception(py, &Error::external("a thread stopped"))),
            Err(RecvTimeoutError::Timeout) => py.check_signals().inspect_err(|_| {
                stop.store(true, Ordering::Relaxed);
                let _ = wait(Duration::from_secs(1));
            })?,
        }
    }
}
