//! Following a marker to every subscriber.

use std::time::Duration;

use nybble_diagnostics::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::Replication;
use crate::pace::Pace;
use crate::topology::words;

/// Whose arrival counts. What is left empty means all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audience {
    pub publication: Option<String>,
    /// PostgreSQL's slots, in place of all of them.
    pub slots: Vec<String>,
    /// Subscribers that must be among those reached, as `server` or `server.database`.
    pub subscribers: Vec<String>,
}

/// A place in the stream of changes. A run stores it, so that a later one can go on waiting for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub version: u32,
    /// A tracer token's id, or an LSN.
    pub id: String,
    /// When it was posted, by the publisher's clock.
    pub posted: Option<String>,
}

impl Marker {
    pub fn new(id: impl ToString, posted: Option<String>) -> Self {
        Self { version: 1, id: id.to_string(), posted }
    }
}

words! {
    Progress {
        Arrived = "arrived",
        #[default]
        Pending = "pending",
        /// Waiting will not help: the subscriber is missing, uninitialized or expired.
        Unreachable = "unreachable",
        /// The server has forgotten the marker. A new one proves as much.
        Lost = "lost",
    }
}

/// A marker's way to one subscriber. A time is absent while its hop is pending, or if the server does not measure it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Arrival {
    pub subscriber: String,
    pub state: Progress,
    /// Why it has not arrived, where that is known.
    pub reason: Option<String>,
    pub to_distributor_seconds: Option<f64>,
    pub to_subscriber_seconds: Option<f64>,
    pub total_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub marker: Marker,
    pub subscribers: Vec<Arrival>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Trace {
    pub publication: Option<String>,
    /// Whether there are subscribers, and the marker reached them all.
    pub arrived: bool,
    #[serde(flatten)]
    pub token: Token,
    pub waited_seconds: f64,
    pub earlier: Vec<Token>,
}

impl Trace {
    /// Why it does not count as arrived, naming each subscriber that it did not reach.
    pub fn shortfall(&self) -> Option<String> {
        let name = |arrival: &Arrival| {
            format!("{} ({})", arrival.subscriber, arrival.reason.clone().unwrap_or_else(|| arrival.state.to_string()))
        };
        let all = &self.token.subscribers;
        let behind: Vec<_> = all.iter().filter(|arrival| arrival.state != Progress::Arrived).map(name).collect();
        let what = self.publication.as_ref().map_or("the database".to_owned(), |name| format!("publication {name}"));
        match (all.len(), behind.len()) {
            (0, _) => Some(format!("{what} has no subscriber")),
            (_, 0) => None,
            (all, count) => Some(format!("{what} has not reached {count} of {all} subscribers: {}", behind.join(", "))),
        }
    }
}

/// Waits until no subscriber is pending, or `timeout` has passed. Running out of time is no error: the trace says so.
///
/// A lost connection is tried again while there is time, and a marker that the server has forgotten is replaced, once.
pub async fn follow(
    replication: &dyn Replication,
    audience: &Audience,
    mut marker: Marker,
    timeout: Duration,
) -> Result<Trace> {
    let (mut pace, mut may_replace) = (Pace::until(timeout), true);
    let any = |arrivals: &[Arrival], state| arrivals.iter().any(|arrival| arrival.state == state);
    let subscribers = loop {
        match pace.bound(replication.arrivals(audience, &marker)).await {
            Ok(arrivals) if any(&arrivals, Progress::Lost) && may_replace => {
                (marker, may_replace) = (pace.bound(replication.post(audience)).await?, false);
            }
            Ok(arrivals) if !any(&arrivals, Progress::Pending) || pace.is_over() => break arrivals,
            Err(error) if error.kind() != ErrorKind::Transient || pace.is_over() => return Err(error),
            _ => {}
        }
        pace.pause().await;
    };
    Ok(Trace {
        publication: audience.publication.clone(),
        arrived: !subscribers.is_empty() && subscribers.iter().all(|arrival| arrival.state == Progress::Arrived),
        token: Token { marker, subscribers },
        waited_seconds: pace.elapsed().as_secs_f64(),
        earlier: Vec::new(),
    })
}
