//! Which sources feed which publishes, and what follows from that.

use nybble_diagnostics::Result;
use nybble_staging::StagedTable;
use nybble_storage::paths::absolute;
use nybble_warehouse::{Ledger, LedgerEntry, Mode, TableName};

use super::Selection;
use super::choose::Rules;
use super::feed::Feed;
use super::scripted::{Scripted, Validated};
use super::streamable::is_streamable;
use crate::RunOptions;
use crate::config::{Delivery, Pipeline, Publish};
use crate::format::counted;
use crate::state::{StateEntry, StateKey};

pub(crate) struct Plan<'a> {
    pub(crate) pipeline: &'a Pipeline,
    /// One for each publish.
    pub(crate) feeds: Vec<Feed>,
    /// For each publish, whether one of its rows may owe its values to several files of a source.
    pub(crate) blends: Vec<bool>,
    /// For each source, whether its rows can go past the stage.
    pub(crate) streamable: Vec<bool>,
    pub(crate) scripted: Scripted,
    /// For each publish, its table without rows.
    pub(crate) validated: Vec<StagedTable>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(pipeline: &'a Pipeline, Validated { tables: validated, scripted }: &Validated) -> Result<Self> {
        let feeds =
            pipeline.publishes.iter().zip(validated).map(|(publish, table)| Feed::new(pipeline, publish, table));
        let feeds: Vec<Feed> = feeds.collect::<Result<_>>()?;
        let blends = |(feed, table): (&Feed, &StagedTable)| {
            feed.drivers.iter().any(|&at| table.blends_files_of(&pipeline.sources[at].name))
        };
        let streamable =
            pipeline.sources.iter().map(|source| is_streamable(pipeline, source, validated, scripted)).collect();
        Ok(Self {
            pipeline,
            blends: feeds.iter().zip(validated).map(blends).collect(),
            feeds,
            streamable,
            scripted: scripted.clone(),
            validated: validated.clone(),
        })
    }

    pub(crate) fn publishes(&self) -> impl Iterator<Item = (&'a Publish, &Feed)> {
        self.pipeline.publishes.iter().zip(&self.feeds)
    }

    pub(crate) fn driven_by(&self, source: usize) -> impl Iterator<Item = &'a Publish> {
        self.publishes().filter(move |(_, feed)| feed.drivers.contains(&source)).map(|(publish, _)| publish)
    }

    fn are_full_snapshots(&self, sources: &[usize]) -> bool {
        sources.iter().all(|&at| self.pipeline.sources[at].is_full_snapshot())
    }

    /// Whether a publish is a history that closes the keys which a file lacks.
    pub(crate) fn takes_snapshots(&self, at: usize) -> bool {
        let (publish, drivers) = (&self.pipeline.publishes[at], &self.feeds[at].drivers);
        publish.mode == Mode::History && (publish.snapshot || (!drivers.is_empty() && self.are_full_snapshots(drivers)))
    }

    /// Whether a publish is made from snapshots alone, so that publishing it again doubles nothing.
    pub(crate) fn is_made_anew(&self, at: usize) -> bool {
        matches!(self.pipeline.publishes[at].mode, Mode::Replace | Mode::Upsert)
            && self.are_full_snapshots(&self.feeds[at].sources)
    }

    /// Whether each night adds to a publish's table, so that several nights' rows cannot be left to the last one's.
    pub(crate) fn accumulates(&self, at: usize) -> bool {
        let has_nights = match &self.feeds[at].drivers[..] {
            [one] => self.pipeline.sources[*one].delivery != Delivery::All,
            drivers => !self.are_full_snapshots(drivers),
        };
        // Surrogate keys are given in the order in which members come.
        let publish = &self.pipeline.publishes[at];
        has_nights && (publish.mode != Mode::Replace || publish.surrogate.is_some())
    }

    pub(crate) fn needs_every_snapshot(&self, source: usize) -> bool {
        // A script may keep a history of its own.
        (self.pipeline.sources[source].delivery == Delivery::Latest && self.scripted_table(source).is_some())
            || (0..self.feeds.len()).any(|at| self.feeds[at].drivers == [source] && self.accumulates(at))
    }

    /// A table that the steps themselves write from a source.
    pub(crate) fn scripted_table(&self, source: usize) -> Option<String> {
        self.scripted.destination_of(&self.pipeline.sources[source])
    }

    /// Stands among a source's tables in the ledger, as those that scripts write may differ from run to run.
    fn steps_of(&self, source: usize) -> String {
        let (name, path) = (&self.pipeline.sources[source].name, absolute(&self.pipeline.path));
        format!("the steps for {name} in {}", path.display())
    }

    fn scripted_tables_of(&self, source: usize) -> impl Iterator<Item = String> {
        self.scripted.tables_of(&self.pipeline.sources[source]).map(TableName::canonical)
    }

    /// The tables that a source's files go to, as the ledger spells them.
    pub(crate) fn tables_of(&self, source: usize) -> Vec<String> {
        let steps = self.scripted_table(source).map(|_| self.steps_of(source));
        self.targets_of(source).into_iter().chain(self.scripted_tables_of(source)).chain(steps).collect()
    }

    /// Those of them that are published.
    fn targets_of(&self, source: usize) -> Vec<String> {
        let mut publishes: Vec<_> = self.driven_by(source).collect();
        // Even a file that is only looked up must not count twice.
        if publishes.is_empty() && !self.are_full_snapshots(&[source]) {
            publishes.extend(
                self.publishes().filter(|(_, feed)| feed.sources.contains(&source)).map(|(publish, _)| publish),
            );
        }
        publishes.iter().map(|publish| publish.to.canonical()).collect()
    }

    pub(crate) fn rules(&self, at: usize, options: &RunOptions) -> Rules<'a> {
        let source = &self.pipeline.sources[at];
        let table = |mode| {
            let unversioned = self.driven_by(at).find(|publish| publish.mode == mode && publish.version.is_none());
            unversioned.map(|publish| publish.to.to_string())
        };
        // Nothing says whether a script adds its rows or merges them, so the rules of both hold.
        let scripted = || self.scripted_table(at).filter(|_| !source.is_full_snapshot());
        Rules {
            source: &source.name,
            delivery: source.delivery,
            sequence: source.sequence.as_ref(),
            is_unordered: source.is_unordered,
            on_resend: source.on_resend,
            identity: source.identity,
            allow_gap: source.allow_gap || options.allow_gap,
            allow_late: source.allow_late || options.allow_late,
            force_late: options.allow_late,
            append: table(Mode::Append).or_else(scripted),
            upsert: table(Mode::Upsert).or_else(scripted),
            history: table(Mode::History),
            is_scripted: scripted().is_some(),
            replaces_without_key: self
                .driven_by(at)
                .any(|publish| publish.mode == Mode::Replace && publish.key.is_empty()),
            needs_every_snapshot: self.needs_every_snapshot(at),
        }
    }

    /// Whether something recorded under a source's name and tables belongs to the source `at`.
    /// It goes by the tables, so that a renamed source keeps its past. The name tells apart sources that share them.
    pub(crate) fn claims(&self, at: usize) -> impl Fn(&str, &[String]) -> bool {
        let sources = &self.pipeline.sources;
        let (own, steps) = (self.tables_of(at), self.steps_of(at));
        let tables = |source| (self.targets_of(source), self.scripted_tables_of(source).collect::<Vec<_>>());
        let tables: Vec<_> = (0..sources.len()).map(tables).collect();
        move |name, recorded| {
            let is_recorded = |table: &String| recorded.contains(table);
            if sources[at].name == name {
                return own.iter().chain([&steps]).any(is_recorded) || (recorded.is_empty() && own.is_empty());
            }
            // Scripts that have nothing else in common may write to one log.
            let shares = |source: usize| {
                let (targets, scripted) = &tables[source];
                targets.iter().any(is_recorded) || (!scripted.is_empty() && scripted.iter().all(is_recorded))
            };
            shares(at) && !sources.iter().position(|source| source.name == name).is_some_and(shares)
        }
    }

    pub(crate) fn ledger_of<'l>(&self, at: usize, ledger: &'l Ledger) -> Vec<&'l LedgerEntry> {
        let claims = self.claims(at);
        ledger.files.iter().filter(|entry| claims(&entry.source, &entry.tables)).collect()
    }

    /// Which full snapshots a table is published from.
    pub(crate) fn snapshots_entry(&self, at: usize, selection: &Selection) -> StateEntry {
        let mut digest = blake3::Hasher::new();
        for &source in &self.feeds[at].sources {
            let files = match self.pipeline.sources[source].delivery {
                Delivery::Incremental => 0,
                Delivery::Latest => 1,
                Delivery::All => usize::MAX,
            };
            selection
                .staged(source)
                .rev()
                .take(files)
                .for_each(|choice| _ = digest.update(choice.file.hash.as_bytes()));
        }
        StateKey::Snapshots(&self.pipeline.publishes[at].to).entry(digest.finalize().to_hex())
    }

    pub(crate) fn lacks_a_snapshot(&self, selection: &Selection) -> bool {
        (0..self.pipeline.sources.len())
            .any(|at| self.are_full_snapshots(&[at]) && selection.staged(at).next().is_none())
    }

    /// Whether a publish's table has rows that only earlier files can give it.
    pub(crate) fn needs_its_past(&self, at: usize) -> bool {
        let mode = self.pipeline.publishes[at].mode;
        (self.accumulates(at) && mode != Mode::Replace) || mode == Mode::History
    }

    /// For each publish, whether anything new feeds it.
    pub(crate) fn due(&self, selection: &Selection, ledger: &Ledger) -> Vec<bool> {
        let sources = 0..self.pipeline.sources.len();
        if self.lacks_a_snapshot(selection) {
            return vec![false; self.feeds.len()];
        }
        let any_new = |sources: &[usize]| sources.iter().any(|&at| selection.has_new(at));
        let is_due = |(at, (publish, feed)): (usize, (&Publish, &Feed))| {
            let (key, digest) = self.snapshots_entry(at, selection);
            let recorded = ledger.state.get(&key);
            match publish.mode {
                _ if any_new(&feed.drivers) => true,
                Mode::Replace | Mode::Upsert if any_new(&feed.sources) => true,
                _ if feed.drivers.is_empty() || !self.are_full_snapshots(&feed.drivers) => false,
                // A new publish starts from the snapshot as it stands.
                _ if recorded.is_none() => true,
                Mode::Append => false,
                Mode::History if self.pipeline.sources[feed.drivers[0]].delivery == Delivery::Latest => false,
                _ => recorded != Some(&digest),
            }
        };
        let due: Vec<bool> = self.publishes().enumerate().map(is_due).collect();
        let anything_runs = due.contains(&true) || sources.is_empty() || selection.has_any_new();
        // These follow a change in their SQL on the same night as the tables that are joined to them.
        let follows = |at: usize| self.feeds[at].sources.is_empty() || self.is_made_anew(at);
        (0..due.len()).map(|at| due[at] || (anything_runs && follows(at))).collect()
    }

    /// What an operator might not expect of this run's incremental files.
    pub(crate) fn warnings(&self, selection: &Selection, rebuilt: &[String]) -> Vec<String> {
        let mut warnings = Vec::new();
        for (at, source) in self.pipeline.sources.iter().enumerate().filter(|(_, source)| !source.is_full_snapshot()) {
            let (tables, past) = (self.targets_of(at), &selection.past[at]);
            if self.tables_of(at).is_empty() && selection.has_new(at) {
                warnings.push(format!("no [[publish]] is fed by {}", source.name));
            }
            let is_new = |table: &&String| !past.is_empty() && !past.iter().any(|entry| entry.tables.contains(table));
            let files = counted(past.iter().filter(|entry| entry.run.is_some()).count() as u64, "file");
            let warning = |table| {
                let name = &source.name;
                format!(
                    "{table} does not get the {files} that {name} loaded before it was added, until --rebuild {table}"
                )
            };
            warnings.extend(tables.iter().filter(is_new).filter(|table| !rebuilt.contains(table)).map(warning));
        }
        warnings
    }
}
