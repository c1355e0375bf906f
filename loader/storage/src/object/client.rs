//! Requests from code that is not async. They run on a runtime of their own, so any thread may wait for one.

use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use object_store::ObjectStore;
use rayon::ThreadPool;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;

use super::address::Address;
use super::credentials::{self, Settings};
use super::failure;

/// Objects that are dealt with at once.
const WAITING_THREADS: usize = 8;

pub(super) type Store = Arc<dyn ObjectStore>;

struct Shared {
    process: u32,
    runtime: Runtime,
    /// By bucket and settings, since a notebook may change its keys.
    stores: Mutex<HashMap<(String, Settings), Store>>,
    pool: OnceLock<Option<ThreadPool>>,
}

/// A process that was forked has none of its parent's threads, and starts its own.
fn shared() -> io::Result<&'static Shared> {
    static SHARED: Mutex<Option<&Shared>> = Mutex::new(None);
    let (mut slot, process) = (SHARED.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
    if let Some(shared) = slot.filter(|shared| shared.process == process) {
        return Ok(shared);
    }
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    Ok(slot.insert(Box::leak(Box::new(Shared { process, runtime, stores: Mutex::default(), pool: OnceLock::new() }))))
}

pub(crate) fn waiting_threads() -> Option<&'static ThreadPool> {
    let start =
        || rayon::ThreadPoolBuilder::new().num_threads(WAITING_THREADS.max(rayon::current_num_threads())).build().ok();
    shared().ok()?.pool.get_or_init(start).as_ref()
}

/// Dropping it cancels it.
pub(super) struct Request<T>(Receiver<io::Result<T>>, AbortHandle);

impl<T: Send + 'static> Request<T> {
    fn start(work: impl Future<Output = io::Result<T>> + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = sync_channel(1);
        let task = shared()?.runtime.spawn(async move { sender.send(work.await).is_ok() });
        Ok(Self(receiver, task.abort_handle()))
    }

    /// Makes the request again if its connection is cut.
    pub(super) fn send<F>(address: &Address, make: impl Fn(Store) -> F + Send + Sync + 'static) -> io::Result<Self>
    where
        F: Future<Output = object_store::Result<T>> + Send,
    {
        let store = store(address)?;
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(7);
        Self::start(async move {
            (|| make(Arc::clone(&store))).retry(pauses).when(failure::is_cut).await.map_err(failure::to_io)
        })
    }

    pub(super) fn wait(self) -> io::Result<T> {
        self.0.recv().map_err(|_| io::Error::other("the request was dropped"))?
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        self.1.abort();
    }
}

fn store(address: &Address) -> io::Result<Store> {
    let key = (address.bucket.clone(), credentials::environment(address.cloud));
    let mut stores = shared()?.stores.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(store) = stores.get(&key) {
        return Ok(Arc::clone(store));
    }
    let (address, settings) = (address.clone(), key.1.clone());
    let store =
        Request::start(async move { credentials::connect(&address, settings).await.map_err(io::Error::other) })?;
    Ok(Arc::clone(stores.entry(key).or_insert(store.wait()?)))
}
