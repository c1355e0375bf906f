//! From the inbox and the ledger to an action for each file.
//!
//! The [`plan`] says which sources feed which publishes. A [`survey`] looks at a source's files, [`choose`] decides
//! on each, and [`catch_up`] says in how many rounds they must run.

pub(crate) mod archived;
pub(crate) mod catch_up;
pub(crate) mod changed_layout;
pub(crate) mod choose;
pub(crate) mod columns;
mod corrections;
mod elsewhere;
pub(crate) mod extension;
pub(crate) mod feed;
mod given;
mod grown;
mod listing;
mod objection;
mod peek;
pub(crate) mod plan;
pub(crate) mod ready;
pub(crate) mod rejects;
pub(crate) mod replay;
pub(crate) mod scripted;
pub(crate) mod shrink;
pub(crate) mod status;
mod streamable;
mod survey;
mod taken_back;
mod transfer;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use nybble_diagnostics::Result;
use nybble_platform::OpenFiles;
use nybble_warehouse::{Ledger, LedgerEntry};

use self::choose::{Choice, InboxFile};
use self::listing::Listing;
use self::objection::Objection;
use self::plan::Plan;
use self::survey::Hashes;
pub(crate) use self::survey::check_unchanged;
use self::taken_back::TakenBack;
use self::transfer::Sightings;
pub(crate) use self::transfer::Transfer;
use crate::config::{Delivery, Files};
use crate::{Context, RunOptions};

/// This run's files.
pub(crate) struct Selection<'l> {
    /// For each source, its files in the order of loading.
    pub(crate) files: Vec<Vec<Choice>>,
    /// For each source, its part of the ledger, oldest first.
    pub(crate) past: Vec<Vec<&'l LedgerEntry>>,
    /// The first ledger id that no file of this run loads as.
    pub(crate) next_id: u64,
    /// The names that were left out as those of unfinished transfers.
    pub(crate) temporary: Vec<String>,
    /// The files that were left out as an undo has taken them back.
    pub(crate) taken_back: Vec<TakenBack>,
    /// Why the run cannot go ahead. One that waiting cannot lift comes first.
    pub(crate) objection: Option<Objection>,
}

/// What a run knows about the inbox besides its listing.
#[derive(Default)]
pub(crate) struct InboxState {
    hashes: Hashes,
    sightings: Sightings,
    open_files: OpenFiles,
    /// The paths and hashes of loaded files whose move to the archive has failed.
    pub(crate) leaving: HashSet<(PathBuf, String)>,
    /// An earlier run left work to finish, so an inbox with nothing new is no surprise.
    pub(crate) has_pending_work: bool,
    /// The files that `--one-night` leaves for later.
    pub(crate) later_nights: HashSet<PathBuf>,
}

impl<'l> Selection<'l> {
    pub(crate) fn look(
        plan: &Plan,
        ledger: &'l Ledger,
        options: &RunOptions,
        inbox: &InboxState,
        context: &Context,
    ) -> Result<Self> {
        let sources = &plan.pipeline.sources;
        let past: Vec<_> = (0..sources.len()).map(|at| plan.ledger_of(at, ledger)).collect();
        let undone: Vec<_> = (0..sources.len()).map(|at| taken_back::of_source(plan, at, ledger)).collect();
        let ever_seen =
            past.iter().zip(&undone).map(|(past, undone)| past.iter().copied().chain(undone.entries()).collect());
        let given = given::share_out(sources, (&past, &ever_seen.collect::<Vec<_>>()), options)?;
        let mut next_id = ledger.next_id();
        let (mut files, mut claimed, mut objections) = (Vec::new(), HashSet::new(), Vec::new());
        let (mut all_temporary, mut taken_back) = (Vec::new(), Vec::new());
        for (at, source) in sources.iter().enumerate() {
            let (rules, known) = (plan.rules(at, options), (&past[at][..], &ledger.state));
            let Listing { files: mut found, temporary } =
                survey::survey((source, &rules), known, (&given[at], &undone[at]), &mut claimed, (inbox, context))?;
            all_temporary.extend(temporary);
            let is_named = |file: &InboxFile| {
                let mut paths = given[at].mended.iter();
                paths.any(|path| path.as_os_str() == &*file.name || given::is_same_file(path, &file.path))
            };
            taken_back
                .extend(undone[at].leave_out(source, &past[at], &mut found, |file| file.reload || is_named(file)));
            if matches!(source.files, Files::Matching(_)) {
                // Rejects that lie in the inbox wait there until somebody has mended them.
                found.retain(|file| !rejects::is_unmended(file, &ledger.state) || is_named(file));
            }
            if source.delivery == Delivery::All && !inbox.leaving.is_empty() {
                // What a failed archive left behind is only a part of the set.
                found.retain(|file| {
                    !inbox.leaving.contains(&(nybble_storage::paths::absolute(&file.path), file.hash.clone()))
                });
            }
            elsewhere::mark(plan, at, ledger, &files, &mut found);
            let mut choices = choose::choose(&rules, found, &past[at], &mut next_id);
            corrections::refuse_unfaithful(plan, at, &past, options, &mut choices);
            let changed = changed_layout::check(source, &mut choices, known, options.accept_layout, &mut next_id);
            let grown = grown::check(source, &past[at], &choices);
            objections.extend([grown, changed].into_iter().filter_map(Result::err).map(Objection::lasting));
            files.push(choices);
        }
        let unclaimed = |path: &&PathBuf| !claimed.contains(path.as_path());
        if let Some(path) = given.iter().flat_map(|given| &given.reload).map(|(path, _)| path).find(unclaimed) {
            return Err(given::no_source_to_reload(path));
        }
        if let Some(path) = given.iter().flat_map(|given| &given.mended).find(unclaimed) {
            return Err(given::not_rejects(path));
        }
        let selection = Self { files, past, next_id, temporary: all_temporary, taken_back, objection: None };
        let of_source = |at| objection::of_source(plan, &selection, at, options, inbox);
        let mut all: Vec<_> = (0..sources.len()).flat_map(of_source).chain(objections).collect();
        if all.is_empty() && plan.due(&selection, ledger).contains(&true) {
            let fewer = |at| shrink::check_files(plan, at, &selection, ledger, options).err();
            all.extend((0..sources.len()).filter_map(fewer).map(Objection::passing));
        }
        Ok(Self { objection: all.into_iter().min_by_key(|objection| objection.may_pass), ..selection })
    }

    pub(crate) fn has_any_new(&self) -> bool {
        self.files.iter().flatten().any(|choice| choice.action.is_new())
    }

    /// How long it is until the files that were just written to are still, if there are any.
    pub(crate) fn time_to_watch(&self) -> Option<Duration> {
        let left = |choice: &Choice| match choice.file.transfer? {
            Transfer::Recent(left) => Some(left),
            Transfer::Open(_) => None,
        };
        self.files.iter().flatten().filter_map(left).max()
    }

    pub(crate) fn has_new(&self, source: usize) -> bool {
        self.files[source].iter().any(|choice| choice.action.is_new())
    }

    pub(crate) fn staged(&self, source: usize) -> impl DoubleEndedIterator<Item = &Choice> {
        self.files[source].iter().filter(|choice| choice.action.is_staged())
    }

    /// Why waiting could be worth it, if it could.
    pub(crate) fn reason_to_wait(&self) -> Option<String> {
        let unready =
            |choice: &Choice| Some(format!("{} is not ready: {}", choice.file.name, choice.file.unready.as_ref()?));
        match &self.objection {
            Some(objection) => objection.may_pass.then(|| objection.failure.to_string()),
            None => self.files.iter().flatten().find_map(unready),
        }
    }

    /// The last file that a source loaded. A correction stands where the file that it corrects did.
    pub(crate) fn last_loaded(&self, source: usize) -> Option<&'l LedgerEntry> {
        let successors: HashSet<_> = self.past[source].iter().filter_map(|entry| entry.superseded_by).collect();
        let last =
            self.past[source].iter().copied().rfind(|entry| entry.run.is_some() && !successors.contains(&entry.id));
        std::iter::successors(last, |entry| self.entry(source, entry.superseded_by?)).last()
    }

    /// The loaded entry with this id, among a source's.
    pub(crate) fn entry(&self, source: usize, id: u64) -> Option<&'l LedgerEntry> {
        let past = &self.past[source];
        past.binary_search_by_key(&id, |entry| entry.id).ok().map(|at| past[at])
    }
}
