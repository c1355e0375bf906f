//! From what each hop shows to one verdict.

use super::advice::{self, title};
use crate::{AgentKind, AgentState, Bottleneck, Hop, Latency, span};

/// Seconds behind from which a hop is called slow, even if its statistics blame no thread.
const SLOW: f64 = 30.0;

#[derive(Default)]
pub(super) struct Observed {
    pub(super) hop: Hop,
    /// Why its subscription can take no changes.
    pub(super) obstacle: Option<String>,
    /// Seconds since it last wrote to its history, if that is too long.
    pub(super) silence: Option<f64>,
    pub(super) errors: Vec<String>,
    pub(super) evidence: Vec<String>,
}

impl Observed {
    fn name(&self) -> String {
        let agent = title(Some(self.hop.kind));
        self.hop.subscriber.iter().fold(agent.to_owned(), |agent, subscriber| format!("{agent} for {subscriber}"))
    }

    /// The last delivery's latency says nothing of a backlog that came after it.
    fn lag(&self) -> Option<f64> {
        [self.hop.latency_seconds, self.hop.estimated_seconds].into_iter().flatten().reduce(f64::max)
    }

    /// Why nothing moves on this hop, and what to check.
    fn stall(&self) -> Option<(String, Vec<String>)> {
        let (name, error) = (self.name(), self.hop.error.as_deref().unwrap_or("it gave no reason"));
        let start = || vec![format!("start its job, {}, and check that SQL Server Agent is running", self.hop.agent)];
        Some(match (&self.obstacle, self.hop.state, self.silence) {
            (Some(obstacle), ..) => (
                format!("nothing reaches {}: {obstacle}", self.hop.subscriber.as_deref().unwrap_or_default()),
                vec!["the subscription and its Snapshot Agent, in `nybble replication topology`".to_owned()],
            ),
            (_, AgentState::Failed, _) => (format!("{name} has failed: {error}"), advice::for_errors(&self.errors)),
            (_, AgentState::Retrying, _) => (format!("{name} is retrying: {error}"), advice::for_errors(&self.errors)),
            // An agent that runs on a schedule is stopped between runs.
            _ if self.hop.pending_commands == Some(0) => return None,
            (_, AgentState::Stopped, _) => (format!("{name} is stopped"), start()),
            (_, AgentState::Unknown, _) => (format!("{name} has no history of running"), start()),
            (.., Some(silence)) => (
                format!("{name} runs, but has been silent for {}", span(silence)),
                vec![
                    "what its session waits for, in sys.dm_exec_requests: blocking, or one huge transaction".to_owned(),
                ],
            ),
            _ => return None,
        })
    }

    fn backlog(&self) -> String {
        match (self.hop.pending_commands, self.hop.estimated_seconds) {
            (None | Some(0), _) => String::new(),
            (Some(commands), Some(time)) => format!("; {commands} commands are pending, about {} of work", span(time)),
            (Some(commands), None) => format!("; {commands} commands are pending"),
        }
    }
}

/// The Log Reader comes first in `observed`, as its trouble is everyone's.
pub(super) fn diagnose(observed: Vec<Observed>) -> Latency {
    let worst = |kind| observed.iter().filter(|it| it.hop.kind == kind).filter_map(Observed::lag).reduce(f64::max);
    let lags = [AgentKind::LogReader, AgentKind::Distribution].map(worst);
    let mut latency =
        Latency { latency_seconds: lags.into_iter().flatten().reduce(|a, b| a + b), ..Latency::default() };

    let stalls: Vec<_> = observed.iter().filter_map(|it| Some((it, it.stall()?))).collect();
    let lag = |it: &Observed| it.lag().unwrap_or_default();
    let slow = observed.iter().filter(|it| it.hop.bottleneck != Bottleneck::None || lag(it) >= SLOW);
    let slowest = slow.max_by(|a, b| lag(a).total_cmp(&lag(b)));
    if let Some((first, (what, checks))) = stalls.first() {
        // How far behind a stalled subscriber is, its last delivery does not say.
        (latency.stalled, latency.slow_hop, latency.latency_seconds) = (true, Some(first.hop.kind), None);
        (latency.verdict, latency.next_checks) = (format!("{what}{}", first.backlog()), checks.clone());
        latency.evidence.extend(stalls[1..].iter().map(|(_, (what, _))| format!("also, {what}")));
    } else if !observed.iter().any(|it| it.hop.subscriber.is_some()) {
        (latency.stalled, latency.latency_seconds) = (true, None);
        latency.verdict = "there is no subscriber to send changes to".to_owned();
        latency.next_checks.push("the subscriptions, in `nybble replication topology`".to_owned());
    } else if let Some(slowest) = slowest {
        let Hop { kind, bottleneck, .. } = slowest.hop;
        let cause = advice::cause(Some(kind), bottleneck);
        latency.verdict = format!("{} is slow: {cause}{}", slowest.name(), slowest.backlog());
        (latency.slow_hop, latency.bottleneck) = (Some(kind), bottleneck);
        latency.next_checks = advice::for_bottleneck(Some(kind), bottleneck);
    } else {
        let resting = observed.iter().filter(|it| !it.hop.state.is_working());
        let resting = resting.map(|it| format!("; {} is not running, and has nothing to deliver", it.name()));
        latency.verdict = format!("replication is keeping up{}", resting.collect::<String>());
    }
    for it in observed {
        latency.evidence.extend(it.errors.iter().chain(&it.evidence).map(|fact| format!("{}: {fact}", it.name())));
        latency.hops.push(it.hop);
    }
    latency
}
