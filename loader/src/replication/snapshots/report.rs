//! What became of each partition.

use std::time::Duration;

use nybble_diagnostics::{Error, Result};
use serde::Serialize;

use super::Request;
use super::manifest::{Manifest, Owner};
use super::outbox::{self, Outbox, Place};
use crate::console::{self, counted, printable};
use crate::pipeline::replication::Snapshot;

#[derive(Debug, Serialize)]
pub(crate) struct Refreshed {
    pub(crate) publication: String,
    pub(crate) folder: String,
    pub(crate) retention: String,
    pub(crate) partitions: Vec<Line>,
    pub(crate) notes: Vec<String>,
    /// What kept it from looking at any partition.
    pub(crate) error: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Line {
    pub(crate) partition: String,
    pub(crate) zip: String,
    /// Of the snapshot that was found, before anything was remade.
    pub(crate) age_seconds: Option<f64>,
    /// The same for people: on SQL Server, in the retention's unit.
    pub(crate) age: Option<String>,
    pub(crate) state: State,
    pub(crate) action: Action,
    pub(crate) rows: Option<u64>,
    pub(crate) error: Option<String>,
}

/// How a partition was found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Fresh,
    NeverMade,
    Expired,
    NearlyDue,
    RowsChanged,
    ZipMissing,
    ZipDamaged,
    ZipOutdated,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Made,
    WouldMake,
    Kept,
    Withdrawn,
    WouldWithdraw,
    Failed,
}

/// A variant as JSON has it, with spaces.
fn words(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().replace('_', " ")
}

/// A time to its two largest units.
pub(super) fn roughly(seconds: f64) -> String {
    let exact = humantime::format_duration(Duration::from_secs(seconds as u64)).to_string();
    exact.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

impl Line {
    /// A partition as it was found, and whether it would be made.
    pub(super) fn new(owner: &Owner, place: &Place, state: State, request: Request) -> Self {
        let mut line = Self {
            partition: owner.partition.clone(),
            zip: place.path.display().to_string(),
            age_seconds: None,
            age: None,
            state,
            action: if state == State::Fresh && !request.force { Action::Kept } else { Action::WouldMake },
            rows: place.manifest().and_then(Manifest::rows),
            error: None,
        };
        if let Err(failure) = place.claim(request.force) {
            line.fail(&failure);
        }
        line
    }

    pub(super) fn is_due(&self) -> bool {
        self.action == Action::WouldMake
    }

    pub(super) fn made(&mut self, outcome: Result<Manifest>) {
        match outcome {
            Ok(manifest) => (self.action, self.rows) = (Action::Made, manifest.rows()),
            Err(failure) => self.fail(&failure),
        }
    }

    fn fail(&mut self, failure: &Error) {
        (self.action, self.error) = (Action::Failed, Some(failure.full_text().replace("\nhelp: ", "; ")));
    }

    /// Partition, age, state, action, rows and zip, for a table.
    pub(crate) fn cells(&self) -> [String; 6] {
        [
            self.partition.clone(),
            self.age.clone().unwrap_or_default(),
            words(self.state),
            words(self.action),
            self.rows.map(console::count).unwrap_or_default(),
            self.error.clone().unwrap_or_else(|| self.zip.clone()),
        ]
    }
}

impl Refreshed {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        Self {
            publication: snapshot.publication.clone(),
            folder: outbox::folder(snapshot).display().to_string(),
            retention: String::new(),
            partitions: Vec::new(),
            notes: Vec::new(),
            error: None,
        }
    }

    /// Takes away the zips of partitions that are not among `owners`.
    pub(super) fn withdraw(&mut self, outbox: &Outbox, owners: &[Owner], request: Request) {
        for (place, owner) in outbox.orphans(owners).into_iter().filter(|_| request.only.is_empty()) {
            let mut line = Line { action: Action::WouldWithdraw, ..Line::new(owner, &place, State::Gone, request) };
            if !request.dry_run {
                line.action = Action::Withdrawn;
                outbox.withdraw(&place).unwrap_or_else(|failure| line.fail(&failure));
            }
            self.partitions.push(line);
        }
    }

    fn with(&self, action: Action) -> impl Iterator<Item = &Line> {
        self.partitions.iter().filter(move |line| line.action == action)
    }

    pub(super) fn outcome(&self) -> Result<()> {
        let Some(first) = self.with(Action::Failed).next() else { return Ok(()) };
        let (count, error) = (self.with(Action::Failed).count() as u64, first.error.as_deref().unwrap_or_default());
        let (failed, publication) = (counted(count, "partition"), &self.publication);
        let message = format!("the snapshot failed for {failed} of {publication}: {}: {error}", first.partition);
        Err(Error::refused(message).with_help("see to the cause and run again: what is up to date is kept"))
    }

    /// `2 made, 5 kept`.
    pub(crate) fn tally(&self) -> String {
        use Action::{Failed, Kept, Made, Withdrawn, WouldMake, WouldWithdraw};
        let all = [(Made, "made"), (WouldMake, "to make"), (Kept, "kept"), (Withdrawn, "withdrawn")];
        let all = all.into_iter().chain([(WouldWithdraw, "to withdraw"), (Failed, "failed")]);
        let counts = all.map(|(action, word)| (self.with(action).count() as u64, word)).filter(|(count, _)| *count > 0);
        let parts: Vec<_> = counts.map(|(count, word)| format!("{} {word}", console::count(count))).collect();
        if parts.is_empty() { "no partitions".to_owned() } else { parts.join(", ") }
    }

    /// Every failure, and the first `most` of the other partitions.
    pub(crate) fn shown(&self, most: usize) -> impl Iterator<Item = &Line> {
        let lines = self.partitions.iter().enumerate();
        lines.filter(move |(at, line)| *at < most || line.action == Action::Failed).map(|(_, line)| line)
    }

    pub(crate) fn text(&self, most: usize) -> String {
        let headings = ["partition", "age", "state", "action", ">rows", "zip"];
        let table = crate::replication::table(&headings, self.shown(most).map(|line| line.cells().to_vec()));
        let last = format!("snapshots of {}, retention {}: {}", self.publication, self.retention, self.tally());
        let lines = self.notes.iter().map(|note| format!("note: {note}")).chain([last]).map(|line| printable(&line));
        (!self.partitions.is_empty()).then_some(table).into_iter().chain(lines).collect::<Vec<_>>().join("\n")
    }
}
