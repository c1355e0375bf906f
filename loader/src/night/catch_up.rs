//! Several nights in one run see only the last night's lookups.

use super::choose::{Choice, Fate};
use super::feed::Feed;
use super::inbox::Chosen;
use super::plan::Plan;
use crate::failure::{Failure, Result};
use crate::pipeline::Delivery;

/// Refuses to record snapshots with the lookups of a later night. Gives a note for each other table that gets them.
pub(super) fn check(plan: &Plan, chosen: &Chosen) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for (at, (publish, feed)) in plan.publishes().enumerate() {
        let Some([driver, lookup]) = unpaired(plan, chosen, at, feed) else { continue };
        let ([driver, lookup], to) = ([driver, lookup].map(|at| &plan.pipeline.sources[at].name), &publish.to);
        if plan.takes_snapshots(at) {
            let message = format!(
                "{to} would record several snapshots of {driver}, but {lookup} has changed too, and the earlier ones \
                 would be looked up in a later night's"
            );
            return Err(Failure::failed(message).help(format!(
                "load the nights one by one: move all but the earliest night's new files of {driver} and {lookup} \
                 out of the inbox and run, then put back one night's files before each further run"
            )));
        }
        if plan.pipeline.sources.iter().any(|source| source.name == *lookup && source.is_whole_truth()) {
            notes.push(format!("all the new files of {driver} for {to} are looked up in the newest {lookup}"));
        }
    }
    Ok(notes)
}

/// A source that brings a publish several nights, and one that it looks up and that may have changed between them.
fn unpaired(plan: &Plan, chosen: &Chosen, publish: usize, feed: &Feed) -> Option<[usize; 2]> {
    let sources = &plan.pipeline.sources;
    let nights = |at: usize| chosen.staged(at).filter(|choice| choice.fate.is_new() && choice.file.mends.is_none());
    let brings_nights = |at: &usize| match sources[*at].delivery {
        Delivery::Incremental => nights(*at).count() > 1,
        Delivery::Latest => nights(*at).count() > 1 && plan.takes_snapshots(publish),
        Delivery::All => false,
    };
    let driver = feed.drivers.iter().copied().find(brings_nights)?;
    let first_night = nights(driver).next()?.file.position;
    let kind = |at: usize| sources[at].sequence.as_ref().map(|sequence| sequence.kind);

    let changes_meanwhile = |&lookup: &usize| {
        let is_arrival = |choice: &&Choice| {
            choice.fate.is_new() || (choice.entry.is_none() && matches!(choice.fate, Fate::PassedOver { .. }))
        };
        let arrivals: Vec<_> = chosen.files[lookup].iter().filter(is_arrival).collect();
        let came_first = |choice: &&Choice| {
            let places = choice.file.position.zip(first_night).filter(|_| kind(lookup) == kind(driver));
            places.is_some_and(|(own, first)| own.value <= first.value)
        };
        let is_all_there_ever_was =
            chosen.past[lookup].is_empty() && (arrivals.len() == 1 || sources[lookup].delivery == Delivery::All);
        chosen.has_new(lookup) && !is_all_there_ever_was && !arrivals.iter().all(came_first)
    };
    let lookup = feed.sources.iter().copied().filter(|at| !feed.drivers.contains(at)).find(changes_meanwhile)?;
    Some([driver, lookup])
}
