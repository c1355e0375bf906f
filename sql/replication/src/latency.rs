//! How far behind the subscribers are, and why.

use serde::Serialize;

use crate::topology::{AgentKind, AgentState, words};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Latency {
    /// One sentence.
    pub verdict: String,
    /// The agent that the verdict blames.
    pub slow_hop: Option<AgentKind>,
    pub bottleneck: Bottleneck,
    /// How far behind the slowest subscriber is, where that is known.
    pub latency_seconds: Option<f64>,
    /// A subscriber is behind by more than `latency_seconds`, and the login cannot see by how much.
    pub is_lower_bound: bool,
    /// Changes are not moving, so any limit on latency counts as passed.
    pub stalled: bool,
    pub hops: Vec<Hop>,
    pub evidence: Vec<String>,
    pub next_checks: Vec<String>,
}

/// One agent's stretch of the way.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Hop {
    pub kind: AgentKind,
    pub agent: String,
    pub publications: Vec<String>,
    /// The [subscriber](crate::Subscription::name), unless the hop ends at the Distributor.
    pub subscriber: Option<String>,
    pub state: AgentState,
    pub error: Option<String>,
    pub bottleneck: Bottleneck,
    pub latency_seconds: Option<f64>,
    pub pending_commands: Option<u64>,
    /// How long the pending commands will take.
    pub estimated_seconds: Option<f64>,
    /// The log that the publisher keeps for this hop's sake.
    pub retained_bytes: Option<u64>,
}

words! {
    /// The side of an agent that holds it back: fetching changes, or applying them.
    Bottleneck {
        Reader = "reader",
        Writer = "writer",
        #[default]
        None = "none",
    }
}

/// A length of time, as exact as its size deserves: `0.25s`, `4m 10s`, `3h 5m`.
pub fn span(seconds: f64) -> String {
    match seconds.round() as i64 {
        ..60 => format!("{}s", (seconds * 100.0).round() / 100.0),
        whole @ ..3600 => format!("{}m {}s", whole / 60, whole % 60),
        whole => format!("{}h {}m", whole / 3600, whole % 3600 / 60),
    }
}
