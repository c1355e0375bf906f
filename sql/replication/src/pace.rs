//! Polling a server until a deadline.

use std::time::{Duration, Instant};

use nybble_diagnostics::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a look that began in time may outlast the deadline.
const GRACE: Duration = Duration::from_secs(30);

pub(super) struct Pace {
    started: Instant,
    timeout: Duration,
    pause: Duration,
}

impl Pace {
    pub(super) fn until(timeout: Duration) -> Self {
        Self { started: Instant::now(), timeout, pause: FIRST_PAUSE }
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.elapsed())
    }

    pub(super) fn is_over(&self) -> bool {
        self.left().is_zero()
    }

    /// Keeps a server that never answers from holding the caller far past the deadline.
    pub(super) async fn bound<T>(&self, look: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = tokio::time::timeout(self.left().saturating_add(GRACE), look).await;
        answer.map_err(|_| Error::storage("the server stopped answering"))?
    }

    pub(super) async fn pause(&mut self) {
        tokio::time::sleep(self.pause.min(self.left())).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}
