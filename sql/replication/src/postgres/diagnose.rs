//! From a few seconds of looks at the slots to a verdict.

use std::collections::BTreeSet;

use nybble_drivers::dialect::Dialect;

use super::slots::{Look, Lsn, Sender, Slot};
use crate::{AgentKind, AgentState, Bottleneck, Hop, Latency, span};

pub(super) const LOST: &str = "its slot is lost: the publisher has removed log that it needed";

pub(super) fn size(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(bits, _)| bytes >> bits > 0) {
        Some((bits, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << bits) as f64),
        None => format!("{bytes} B"),
    }
}

/// What is wrong with one slot, the worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    None,
    /// The login may not see its sender.
    Behind,
    Sending,
    Applying,
    Inactive,
    Lost,
    Missing,
}

impl Trouble {
    fn verdict(self, slot: &str) -> String {
        match self {
            Self::None => "every subscriber is up to date".to_owned(),
            Self::Behind => format!("slot {slot} is behind"),
            Self::Sending => format!("slot {slot} is behind in sending: the publisher is still decoding its log"),
            Self::Applying => {
                format!("slot {slot} is behind in applying: its subscriber has been sent more than it has confirmed")
            }
            Self::Inactive => {
                format!("slot {slot} is inactive: its subscriber is down, disabled, or failing and retrying")
            }
            Self::Lost => format!("slot {slot} is lost: the publisher has removed log that it needed"),
            Self::Missing => format!("the database has no logical slot {slot}"),
        }
    }

    fn next_checks(self, slot: &str) -> Vec<String> {
        let literal = Dialect::Postgres.text(slot);
        match self {
            Self::None => Vec::new(),
            Self::Behind => vec!["grant this login pg_monitor, to tell sending from applying and to see how long the delay is".into()],
            Self::Sending => vec![
                format!("on the publisher: SELECT * FROM pg_stat_replication_slots WHERE slot_name = {literal}"),
                "if spill_bytes grows, raise logical_decoding_work_mem, or set streaming = on for the subscription".into(),
            ],
            Self::Applying => vec![
                "on the subscriber: SELECT pid, pg_blocking_pids(pid) FROM pg_stat_subscription".into(),
                "on the subscriber: that each table has an index for its replica identity; then its disk, and the network".into(),
            ],
            Self::Inactive => vec![
                format!("on the subscriber: SELECT subenabled FROM pg_subscription WHERE subslotname = {literal}"),
                "the subscriber's log, for an error such as a duplicate key or a missing column".into(),
                format!("if it is gone for good, free the log that it holds: SELECT pg_drop_replication_slot({literal})"),
            ],
            Self::Lost => vec![format!("recreate the subscription of {slot} with a new first copy, and review max_slot_wal_keep_size")],
            Self::Missing => vec!["`nybble replication topology` lists the slots".into()],
        }
    }
}

/// A sender that the subscriber holds up falls behind too, so unsent log alone does not blame it.
fn side(samples: &[(&Look, &Slot)], place: Lsn) -> Trouble {
    let senders: Vec<&Sender> = samples.iter().filter_map(|(_, slot)| slot.sender.as_ref()).collect();
    let blocked = senders.iter().filter(|sender| sender.is_blocked).count();
    match senders.last() {
        None => Trouble::Behind,
        Some(last) if last.sent >= place || blocked * 2 >= senders.len() => Trouble::Applying,
        Some(_) => Trouble::Sending,
    }
}

/// The marker's time on its way, from the last look at which the publisher had not yet flushed it.
fn seconds_taken(samples: &[(&Look, &Slot)], place: Lsn) -> Option<f64> {
    let start = samples.iter().rfind(|(look, _)| look.flushed < place).or(samples.first())?;
    let end = samples.iter().find(|(_, slot)| slot.has_confirmed(place)).or(samples.last())?;
    Some((end.0.time - start.0.time).max(0.0))
}

fn examine(name: &str, place: Lsn, looks: &[Look]) -> (Trouble, Hop, String) {
    let mut hop =
        Hop { kind: AgentKind::WalSender, agent: name.to_owned(), subscriber: Some(name.to_owned()), ..Hop::default() };
    let samples: Vec<_> = looks.iter().filter_map(|look| Some((look, look.slot(name)?))).collect();
    let (Some((look, slot)), Some((first_look, first))) =
        (looks.last().and_then(|look| Some((look, look.slot(name)?))), samples.first())
    else {
        return (Trouble::Missing, hop, format!("{name}: not among the database's logical slots"));
    };
    let trouble = match slot.state() {
        AgentState::Failed => Trouble::Lost,
        AgentState::Stopped => Trouble::Inactive,
        _ if slot.has_confirmed(place) => Trouble::None,
        _ => side(&samples, place),
    };
    hop.state = slot.state();
    hop.error = slot.is_lost.then(|| LOST.to_owned());
    hop.retained_bytes = slot.restart.map(|restart| look.flushed.bytes_past(restart));
    hop.latency_seconds = seconds_taken(&samples, place).filter(|_| hop.state.is_working());
    hop.bottleneck = match trouble {
        Trouble::Sending => Bottleneck::Reader,
        Trouble::Applying => Bottleneck::Writer,
        _ => Bottleneck::None,
    };

    let unconfirmed = slot.confirmed.map(|confirmed| look.flushed.bytes_past(confirmed));
    let mut facts = vec![match hop.latency_seconds {
        Some(seconds) if trouble == Trouble::None => format!("confirmed a marker in {}", span(seconds)),
        Some(seconds) => format!("did not confirm a marker in {}", span(seconds)),
        None => "nothing is connected to it".to_owned(),
    }];
    facts.extend(unconfirmed.filter(|_| trouble != Trouble::None).map(|bytes| format!("{} unconfirmed", size(bytes))));
    if let Some(sender) = slot.sender.as_ref().filter(|_| trouble != Trouble::None) {
        facts.push(format!("{} not yet sent", size(look.flushed.bytes_past(sender.sent))));
        facts.extend(sender.is_blocked.then(|| "the sender waits for the subscriber to read".to_owned()));
        facts.extend(sender.lag_seconds.map(|seconds| format!("last lag {}", span(seconds))));
        facts.extend(sender.silent_seconds.map(|seconds| format!("last reply {} ago", span(seconds.max(0.0)))));
        // The lag is brought up to date only by a reply, and a subscriber that is stuck sends none.
        let times = [hop.latency_seconds, sender.lag_seconds, sender.silent_seconds];
        hop.latency_seconds = times.into_iter().flatten().reduce(f64::max);
    }
    let moved = slot.confirmed.zip(first.confirmed).map_or(0, |(now, before)| now.bytes_past(before));
    if moved > 0 && trouble != Trouble::None {
        hop.estimated_seconds = unconfirmed.map(|bytes| bytes as f64 * (look.time - first_look.time) / moved as f64);
    }
    facts.extend(hop.retained_bytes.map(|bytes| format!("{} of WAL retained", size(bytes))));
    facts.extend(slot.safe_bytes.map(|bytes| format!("lost after {} more", size(bytes.max(0).unsigned_abs()))));
    (trouble, hop, format!("{name}: {}", facts.join(", ")))
}

/// `looks` were taken in turn, just after a marker was posted at `place`.
pub(super) fn latency(slots: &BTreeSet<String>, place: Lsn, looks: &[Look]) -> Latency {
    let examined: Vec<_> = slots.iter().map(|name| examine(name, place, looks)).collect();
    let seconds = |hop: &Hop| hop.latency_seconds.unwrap_or_default();
    let worst = examined.iter().max_by(|a, b| a.0.cmp(&b.0).then(seconds(&a.1).total_cmp(&seconds(&b.1))));
    let Some((trouble, hop, _)) = worst else {
        return Latency {
            verdict: "the database has no pgoutput slot, so it has no subscriber".to_owned(),
            stalled: true,
            next_checks: vec!["that wal_level is logical, and that each subscriber has run CREATE SUBSCRIPTION".into()],
            ..Latency::default()
        };
    };
    let mut latency = Latency {
        verdict: trouble.verdict(&hop.agent),
        slow_hop: (*trouble != Trouble::None).then_some(AgentKind::WalSender),
        bottleneck: hop.bottleneck,
        latency_seconds: examined.iter().filter_map(|(_, hop, _)| hop.latency_seconds).reduce(f64::max),
        is_lower_bound: examined.iter().any(|(trouble, ..)| *trouble == Trouble::Behind),
        stalled: *trouble >= Trouble::Inactive,
        next_checks: trouble.next_checks(&hop.agent),
        ..Latency::default()
    };
    (latency.hops, latency.evidence) = examined.iter().map(|(_, hop, facts)| (hop.clone(), facts.clone())).unzip();
    let copies: BTreeSet<_> = looks.iter().flat_map(|look| &look.copies).collect();
    if !copies.is_empty() {
        if *trouble == Trouble::None {
            latency.verdict = "a subscriber is still in the first copy of a table".to_owned();
        }
        // Until the copy ends, that table's rows are not there, however recent its slot's confirmation.
        latency.stalled = true;
        latency.evidence.extend(copies.iter().map(|copy| format!("{copy}: a first copy, under way or failed")));
        latency.next_checks.push(
            "on each subscriber: SELECT srrelid::regclass FROM pg_subscription_rel WHERE srsubstate <> 'r'".into(),
        );
    }
    latency
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: Lsn = Lsn(10_000);

    /// What was confirmed, what was sent and whether the sender was blocked.
    type Step = (u64, Option<(u64, bool)>);

    /// From looks that are a second apart.
    fn verdict(steps: &[Step]) -> Latency {
        let look = |(second, &(confirmed, sender)): (usize, &Step)| {
            let sender = sender.map(|(sent, is_blocked)| Sender { sent: Lsn(sent), is_blocked, ..Sender::default() });
            let (confirmed, restart) = (Some(Lsn(confirmed)), Some(Lsn(1_000)));
            let slot = Slot { name: "east".into(), is_active: true, confirmed, restart, sender, ..Slot::default() };
            Look { time: second as f64, flushed: PLACE, slots: vec![slot], copies: Vec::new() }
        };
        latency(&["east".to_owned()].into(), PLACE, &steps.iter().enumerate().map(look).collect::<Vec<_>>())
    }

    #[test]
    fn unsent_log_blames_the_sender_only_if_it_is_not_held_up() {
        let sending =
            verdict(&[(2_000, Some((2_000, false))), (3_000, Some((3_000, true))), (4_000, Some((4_000, false)))]);
        assert_eq!((sending.bottleneck, sending.latency_seconds), (Bottleneck::Reader, Some(2.0)));
        assert_eq!((sending.hops[0].estimated_seconds, sending.hops[0].retained_bytes), (Some(6.0), Some(9_000)));
        assert_eq!(verdict(&[(2_000, Some((3_000, true))); 3]).bottleneck, Bottleneck::Writer);
        assert_eq!(verdict(&[(2_000, Some((10_000, false))); 3]).bottleneck, Bottleneck::Writer);
    }

    #[test]
    fn a_login_that_cannot_see_the_sender_blames_neither_side() {
        let behind = verdict(&[(2_000, None); 2]);
        assert_eq!((behind.verdict.as_str(), behind.bottleneck), ("slot east is behind", Bottleneck::None));
        let prompt = verdict(&[(2_000, None), (10_000, None), (10_000, None)]);
        assert_eq!((prompt.slow_hop, prompt.latency_seconds, prompt.stalled), (None, Some(1.0), false));
        assert!(behind.is_lower_bound && !prompt.is_lower_bound);
    }
}
