//! Running asynchronous work to its end.

use nybble_diagnostics::{Error, Result};

/// Runs `work` on as many threads as rayon's pool has.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(rayon::current_num_threads())
        .enable_all()
        .build()
        .map_err(|error| Error::external(format!("cannot start threads: {error}")))?;
    let result = runtime.block_on(work);
    // After a failure, tasks that still wait for input must not hold up the exit.
    runtime.shutdown_background();
    result
}
