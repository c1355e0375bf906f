//! The earlier runs that fed some tables, each with its files, for `--rebuild` or a correction to run again.
//!
//! A file that was superseded gives its place to its successor, so a table becomes what it would have been had the
//! right file come first.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;

use itertools::Itertools;
use nybble_diagnostics::{Error, Result};
use nybble_storage::stamp::modified_in;
use nybble_warehouse::{Ledger, LedgerEntry, Mode};

use super::archived::Finder;
use super::catch_up::Schedule;
use super::choose::{Choice, FileAction, InboxFile};
use super::plan::Plan;
use super::{Selection, survey};
use crate::config::{Delivery, Source};
use crate::format::counted;
use crate::{Context, RunOptions};

const USE_CURRENT: &str = "to give every night today's instead, add --use-current";

/// Which tables to load again, and from when.
#[derive(Clone)]
pub(crate) struct Scope {
    /// The places of their publishes.
    pub(crate) publishes: Vec<usize>,
    /// A rebuild has none, and starts from nothing.
    pub(crate) correction: Option<Correction>,
}

#[derive(Clone)]
pub(crate) struct Correction {
    /// The name of a corrected file, for messages.
    pub(crate) file: String,
    /// The tables go back to before this run.
    pub(crate) first_run: u64,
}

/// One earlier run.
pub(crate) struct Night<'l> {
    pub(crate) selection: Selection<'l>,
    pub(crate) schedule: Schedule,
    /// For each publish, whether it is given rows.
    pub(crate) due: Vec<bool>,
}

/// What some tables are loaded again from.
pub(crate) struct Replay<'l> {
    pub(crate) scope: Scope,
    /// Oldest first.
    pub(crate) nights: Vec<Night<'l>>,
    /// This run's new files are among those of the nights, as some belong to the past.
    pub(crate) has_own_files: bool,
    /// The entries that do not list a rebuilt table yet, as its publish was added after them.
    pub(crate) unlisted: Vec<&'l LedgerEntry>,
}

impl Scope {
    /// `help` says what would let it go on. A correction can also give way to a rebuild.
    pub(crate) fn refusal(&self, plan: &Plan, why: impl Display, help: &str) -> Error {
        let tables = || self.publishes.iter().map(|&at| &plan.pipeline.publishes[at].to);
        let Some(Correction { file, .. }) = &self.correction else {
            return Error::refused(format!("cannot rebuild {}: {why}", tables().join(", "))).with_help(help);
        };
        let (names, rebuild) = (tables().join(", "), tables().map(|table| format!("--rebuild {table}")).join(" "));
        let others = if help.is_empty() { String::new() } else { format!("{help}; or ") };
        Error::refused(format!("cannot correct {file} in {names}: {why}"))
            .with_help(format!("{others}add {rebuild}, which loads every file again"))
    }
}

/// A loaded file that no other has superseded.
#[derive(Clone, Copy)]
struct Standing<'l> {
    entry: &'l LedgerEntry,
    /// The first of the files whose place it has taken, or itself.
    original: &'l LedgerEntry,
}

/// All that one source has seen.
struct Past<'a, 'l> {
    source: &'a Source,
    entries: Vec<&'l LedgerEntry>,
    /// By the run of their originals.
    standing: BTreeMap<u64, Vec<Standing<'l>>>,
    finder: Finder<'a>,
}

impl<'a, 'l: 'a> Past<'a, 'l> {
    fn of(plan: &'a Plan, at: usize, ledger: &'l Ledger, this_run: &'a Selection<'l>) -> Result<Self> {
        let source = &plan.pipeline.sources[at];
        let mut entries = plan.ledger_of(at, ledger);
        // Entries of tables that the source no longer feeds are its own, if its archive has their files.
        let claimed: HashSet<u64> = this_run.past.iter().flatten().chain(&entries).map(|entry| entry.id).collect();
        let namesakes = ledger.files.iter().filter(|entry| entry.source == source.name && !claimed.contains(&entry.id));
        let namesakes: Vec<_> = namesakes.collect();
        let finder = Finder::new(source, &[], &namesakes);
        if namesakes.iter().find_map(|entry| finder.find_put_away(&entry.hash).transpose()).transpose()?.is_some() {
            let in_inbox: HashSet<_> = this_run.staged(at).map(|choice| &choice.file.hash).collect();
            entries.extend(namesakes.into_iter().filter(|entry| !in_inbox.contains(&entry.hash)));
            entries.sort_by_key(|entry| entry.id);
        }

        let with_id = |id| entries.binary_search_by_key(&id, |entry| entry.id).ok().map(|at| entries[at]);
        let mut placed = HashSet::new();
        let mut standing = BTreeMap::<_, Vec<_>>::new();
        for &original in entries.iter().filter(|entry| entry.mends.is_none() || entry.superseded_by.is_none()) {
            let successors = std::iter::successors(Some(original), |entry| with_id(entry.superseded_by?));
            if let Some((run, entry)) = original.run.zip(successors.last())
                && entry.superseded_by.is_none()
                && placed.insert(entry.id)
            {
                standing.entry(run).or_default().push(Standing { entry, original });
            }
        }
        Ok(Self { source, finder: Finder::new(source, &this_run.files[at], &entries), entries, standing })
    }

    fn of_run(&self, run: u64) -> &[Standing<'l>] {
        self.standing.get(&run).map_or(&[], Vec::as_slice)
    }

    /// Its file is not looked for yet.
    fn choice(&self, Standing { entry, original }: Standing, action: FileAction) -> Choice {
        let mut file = InboxFile::named(entry.name.clone().into(), entry.name.clone());
        file.hash.clone_from(&entry.hash);
        file.known = Some(entry.id);
        file.bytes = entry.bytes;
        file.position = survey::position_of(self.source, entry);
        file.mends = entry.mends;
        file.is_replayed = true;
        file.modified = modified_in(&original.stamp).unwrap_or(file.modified);
        Choice { entry: matches!(action, FileAction::Restage | FileAction::Loaded).then_some(entry.id), file, action }
    }

    fn loads(&self, run: u64) -> impl Iterator<Item = Choice> {
        let load = |id| FileAction::Load { id, supersedes: Vec::new(), later: None };
        self.of_run(run).iter().map(move |standing| self.choice(*standing, load(standing.entry.id)))
    }

    /// A `latest` source's files as a run saw them, and the snapshot that it started from.
    fn snapshots(&self, run: u64) -> (Vec<Choice>, Option<&'l LedgerEntry>) {
        let before = self.standing.range(..run).rev().find_map(|(_, files)| files.last().copied());
        let Some(newest) = self.of_run(run).last() else {
            // A source that was added later is looked up as it first came.
            let holder = before.or_else(|| self.standing.values().flatten().next().copied());
            return (Vec::from_iter(holder.map(|it| self.choice(it, FileAction::Restage))), holder.map(|it| it.entry));
        };
        // A run that catches up looks in the snapshots that it passes over. They follow its own in the ledger.
        let noted = self.entries.iter().skip_while(|entry| entry.id <= newest.original.id);
        let is_between = |entry: &&&LedgerEntry| {
            before.and_then(|it| it.entry.sequence) < entry.sequence && entry.sequence < newest.entry.sequence
        };
        let passed_over = noted.take_while(|entry| entry.run.is_none()).filter(is_between).map(|&entry| {
            self.choice(Standing { entry, original: entry }, FileAction::PassedOver { by: newest.entry.name.clone() })
        });
        let mut files: Vec<_> = passed_over.chain(self.loads(run)).collect();
        files.sort_by_key(|choice| choice.file.position);
        files.splice(..0, before.map(|it| self.choice(it, FileAction::Loaded)));
        (files, before.map(|it| it.entry))
    }
}

/// What replaying needs to know.
struct Replaying<'a, 'l> {
    plan: &'a Plan<'a>,
    scope: &'a Scope,
    this_run: &'a Selection<'l>,
    options: &'a RunOptions,
    /// Of the sources that feed the tables, by their places.
    pasts: BTreeMap<usize, Past<'a, 'l>>,
}

impl<'l> Replay<'l> {
    /// If this run corrects any file, `ledger` has this run's files too, under the number `own_run`.
    pub(crate) fn of(
        plan: &Plan,
        mut scope: Scope,
        (ledger, own_run): (&'l Ledger, u64),
        this_run: &Selection<'l>,
        options: &RunOptions,
        context: &Context,
    ) -> Result<Self> {
        if scope.correction.is_none() && !plan.needs_its_past(scope.publishes[0]) {
            return Ok(Self { scope, nights: Vec::new(), has_own_files: false, unlisted: Vec::new() });
        }
        let sources = scope.publishes.iter().flat_map(|&at| &plan.feeds[at].sources).unique();
        let past_of = |&source: &usize| Ok((source, Past::of(plan, source, ledger, this_run)?));
        let pasts: BTreeMap<_, _> = sources.map(past_of).collect::<Result<_>>()?;
        if let Some(Correction { first_run, .. }) = &mut scope.correction {
            // Going back to before an earlier correction brings back the file that it corrected.
            let standing = || pasts.values().flat_map(|past| past.standing.values().flatten());
            while let Some(run) = standing()
                .filter(|it| it.entry.run >= Some(*first_run) && it.entry.run < Some(own_run))
                .filter_map(|it| it.original.run)
                .min()
                .filter(|run| run < first_run)
            {
                *first_run = run;
            }
        }
        let mut replaying = Replaying { plan, scope: &scope, this_run, options, pasts };
        replaying.refuse_unknown_files(ledger)?;
        let has_own_files = !replaying.can_follow_with_own_files(own_run);
        if !has_own_files {
            for files in replaying.pasts.values_mut().flat_map(|past| past.standing.values_mut()) {
                files.retain(|it| it.entry.run != Some(own_run));
            }
        }
        let nights =
            if scope.correction.is_some() && !has_own_files { Vec::new() } else { replaying.nights(context)? };

        let table = plan.pipeline.publishes[scope.publishes[0]].to.canonical();
        let drivers =
            replaying.pasts.iter().filter(|(source, _)| scope.correction.is_none() && replaying.drives(**source));
        let unlisted =
            drivers.flat_map(|(_, past)| &past.entries).copied().filter(|it| !it.tables.contains(&table)).collect();
        Ok(Self { scope: scope.clone(), nights, has_own_files, unlisted })
    }
}

impl<'l> Replaying<'_, 'l> {
    fn drives(&self, source: usize) -> bool {
        self.scope.publishes.iter().any(|&at| self.plan.feeds[at].drivers.contains(&source))
    }

    fn first_run(&self) -> u64 {
        self.scope.correction.as_ref().map_or(0, |correction| correction.first_run)
    }

    /// Whether this run's files can be staged as in any run: none corrects a file that others must come after.
    fn can_follow_with_own_files(&self, own_run: u64) -> bool {
        let is_own = |it: &Standing| it.entry.run == Some(own_run);
        let all = || self.pasts.iter().flat_map(|(at, past)| past.standing.values().flatten().map(move |it| (*at, it)));
        let Some(first) =
            all().filter(|(_, it)| is_own(it)).filter_map(|(_, it)| it.original.run).min().filter(|run| *run < own_run)
        else {
            return true;
        };
        let first = self.scope.correction.as_ref().map_or(first, |correction| correction.first_run);
        let mut since = all().filter(|(_, it)| it.original.run >= Some(first));
        since.all(|(at, it)| if self.drives(at) { is_own(it) } else { it.original.run == Some(first) })
    }

    /// Files that a table would lack, though it had them or may be meant to.
    fn refuse_unknown_files(&self, ledger: &Ledger) -> Result<()> {
        let tables: Vec<_> =
            self.scope.publishes.iter().map(|&at| self.plan.pipeline.publishes[at].to.canonical()).collect();
        let known: HashSet<u64> = self.pasts.values().flat_map(|past| &past.entries).map(|entry| entry.id).collect();
        let is_foreign = |entry: &&LedgerEntry| {
            let gave_rows = entry.run >= Some(self.first_run()) && entry.superseded_by.is_none() && entry.records > 0;
            gave_rows && entry.tables.iter().any(|table| tables.contains(table)) && !known.contains(&entry.id)
        };
        if let Some(LedgerEntry { name, source, .. }) = ledger.files.iter().find(is_foreign) {
            let why = format!("it also had {name}, from the source {source}, which does not feed it here");
            return Err(self.scope.refusal(
                self.plan,
                why,
                "add that source to this pipeline, or publish to a new table",
            ));
        }
        for (_, past) in self.pasts.iter().filter(|(source, _)| self.drives(**source)) {
            if past.source.delivery == Delivery::All {
                let why = format!("the ledger does not say which files were in each set of {}", past.source.name);
                return Err(self.scope.refusal(self.plan, why, "load the sets one by one into a new table"));
            }
            if self.scope.correction.is_none()
                && let Some(path) = past.finder.stranger(ledger)?
            {
                let why = format!("{} is in the archive, and this warehouse has never had it", path.display());
                return Err(self.scope.refusal(
                    self.plan,
                    why,
                    "to load it, move it to the inbox; otherwise move it away",
                ));
            }
        }
        Ok(())
    }

    /// The runs that would have published the table of the publish `at`.
    fn runs(&self, at: usize) -> BTreeSet<u64> {
        let (feed, publish) = (&self.plan.feeds[at], &self.plan.pipeline.publishes[at]);
        let is_snapshot = |source: &usize| self.pasts[source].source.is_full_snapshot();
        let table = publish.to.canonical();
        // A correction gives a table no file that came before its publish was added.
        let had = |source: &usize, it: &Standing| {
            self.scope.correction.is_none()
                || is_snapshot(source)
                || [it.entry, it.original].iter().any(|it| it.tables.contains(&table))
        };
        let runs_of = |source: &'_ usize| -> Vec<u64> {
            let standing = self.pasts[source].standing.iter();
            standing.filter(|(_, files)| files.iter().any(|it| had(source, it))).map(|(run, _)| *run).collect()
        };
        let mut runs: BTreeSet<u64> = feed.drivers.iter().flat_map(runs_of).collect();
        let follows_lookups =
            publish.mode == Mode::Upsert && feed.drivers.iter().all(is_snapshot) && !self.options.use_current;
        let first = runs.first().copied().filter(|_| follows_lookups);
        runs.extend(feed.sources.iter().flat_map(runs_of).filter(|run| first.is_some_and(|first| *run > first)));
        runs.split_off(&self.first_run())
    }

    fn nights(&self, context: &Context) -> Result<Vec<Night<'l>>> {
        let by_publish: BTreeMap<_, _> = self.scope.publishes.iter().map(|&at| (at, self.runs(at))).collect();
        let runs: BTreeSet<u64> = by_publish.values().flatten().copied().collect();
        let (mut nights, mut gone) = (Vec::new(), BTreeSet::new());
        for &run in &runs {
            context.check()?;
            let mut selection = self.selection(run, runs.first().copied().unwrap_or(run))?;
            let schedule = Schedule::of(self.plan, &mut selection, false)?;
            self.find_files(&mut selection, &mut gone)?;
            let due = (0..self.plan.feeds.len()).map(|at| by_publish.get(&at).is_some_and(|runs| runs.contains(&run)));
            nights.push(Night { selection, schedule, due: due.collect() });
        }
        let Some((is_looked_up, first)) = gone.first() else { return Ok(nights) };
        let more = (gone.len() > 1).then(|| format!(", and so is {}", counted(gone.len() as u64 - 1, "more file")));
        let help = "put what is missing back in the archive or the inbox, as it was loaded";
        let help = if *is_looked_up { format!("{help}; {USE_CURRENT}") } else { help.to_owned() };
        Err(self.scope.refusal(self.plan, format!("{first} is gone or has changed{}", more.unwrap_or_default()), &help))
    }

    fn selection(&self, run: u64, first_run: u64) -> Result<Selection<'l>> {
        let sources = 0..self.plan.pipeline.sources.len();
        let mut files: Vec<Vec<Choice>> = sources.clone().map(|_| Vec::new()).collect();
        let mut seen: Vec<Vec<&LedgerEntry>> = sources.map(|_| Vec::new()).collect();
        for (&at, past) in &self.pasts {
            let current = || {
                let most = if past.source.delivery == Delivery::Latest { 1 } else { usize::MAX };
                let staged: Vec<_> = self.this_run.staged(at).collect();
                let again = |it: &&Choice| Choice { file: it.file.clone(), action: FileAction::Restage, entry: None };
                staged[staged.len().saturating_sub(most)..].iter().map(again).collect()
            };
            let has_only_current =
                past.standing.values().all(Vec::is_empty) || (self.options.use_current && !self.drives(at));
            files[at] = match past.source.delivery {
                Delivery::Incremental => {
                    seen[at].clone_from(&past.entries);
                    past.loads(run).filter(|choice| choice.file.bytes > 0).collect()
                }
                _ if has_only_current => current(),
                Delivery::Latest => {
                    let (snapshots, holder) = past.snapshots(run);
                    seen[at].extend(holder);
                    snapshots
                }
                Delivery::All => {
                    let last_change = past.standing.keys().skip(1).last();
                    if self.this_run.has_new(at) || last_change.is_some_and(|run| *run > first_run) {
                        let why = format!("its earlier nights looked up other files of {}", past.source.name);
                        return Err(self.scope.refusal(self.plan, why, USE_CURRENT));
                    }
                    current()
                }
            };
        }
        Ok(Selection {
            files,
            past: seen,
            next_id: self.this_run.next_id,
            temporary: Vec::new(),
            taken_back: Vec::new(),
            objection: None,
        })
    }

    /// Fills in where each file to stage is. One that is not there joins `gone`, with whether it is only looked up.
    fn find_files(&self, selection: &mut Selection, gone: &mut BTreeSet<(bool, String)>) -> Result<()> {
        for (&at, past) in &self.pasts {
            let staged = selection.files[at].iter_mut().filter(|choice| choice.action.is_staged());
            for file in staged.map(|choice| &mut choice.file).filter(|file| file.is_replayed) {
                self.check_layout(past, file)?;
                let Some(found) = past.finder.find(&file.hash)? else {
                    gone.insert((past.source.is_full_snapshot() && !self.drives(at), file.name.clone()));
                    continue;
                };
                let has_no_time = file.modified == std::time::UNIX_EPOCH;
                file.modified = if has_no_time { found.modified } else { file.modified };
                InboxFile {
                    path: file.path,
                    size: file.size,
                    stamp: file.stamp,
                    piped: file.piped,
                    object: file.object,
                    ..
                } = found;
            }
        }
        Ok(())
    }

    fn check_layout(&self, past: &Past, file: &InboxFile) -> Result<()> {
        let entry = past.entries.binary_search_by_key(&file.known, |entry| Some(entry.id)).map(|at| past.entries[at]);
        let layout = past.source.layout_for(file.position.map(|position| position.value));
        let is_same =
            |entry: &LedgerEntry| entry.run.is_none() || layout.is_some_and(|it| it.reads_like(&entry.layout));
        if self.options.accept_layout || entry.is_ok_and(is_same) {
            return Ok(());
        }
        Err(self.scope.refusal(
            self.plan,
            format!("{} was read with another layout", file.name),
            "list the earlier copybook in `layouts`; if today's describes that file too, add --accept-layout",
        ))
    }
}
