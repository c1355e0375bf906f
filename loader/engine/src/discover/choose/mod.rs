//! Choosing files: a plain function of one source's listing, its rules and the ledger. Nothing here touches a disk.
//!
//! Files are judged in order, each against the ledger as the files before it would leave it. So a file meets the
//! same action whether it arrives alone or with five others.

mod incremental;
mod name;
mod seen;
mod series;
mod snapshots;
mod spelling;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use nybble_codecs::Input;
use nybble_warehouse::LedgerEntry;
use rayon::slice::ParallelSliceMut;
use smart_default::SmartDefault;

use self::name::natural_key;
pub(crate) use self::name::{COMPRESSED, plain_name};
use self::seen::Seen;
use self::series::Implied;
use super::Transfer;
use crate::config::sequence::{Kind, Position, Sequence, unwrap_generations};
use crate::config::{Delivery, Identity, OnResend, Source};

/// One file of the listing, with all that was learnt by looking at it.
#[derive(Clone, SmartDefault)]
pub(crate) struct InboxFile {
    pub(crate) path: PathBuf,
    pub(crate) name: String,
    pub(crate) size: u64,
    #[default(SystemTime::UNIX_EPOCH)]
    pub(crate) modified: SystemTime,
    pub(crate) stamp: String,
    /// The ledger entry with this name and stamp. Such a file was not opened.
    pub(crate) known: Option<u64>,
    /// Why it may not be read yet. Such a file has no hash.
    pub(crate) unready: Option<String>,
    /// What shows that it is still being written, if that is why it is unready.
    pub(crate) transfer: Option<Transfer>,
    /// Of the decompressed content.
    pub(crate) hash: String,
    /// The hashes of its first bytes, at rising lengths.
    pub(crate) heads: Vec<String>,
    pub(crate) bytes: u64,
    pub(crate) position: Option<Position>,
    /// Without a `sequence`, what its name says of its place.
    pub(crate) implied: Implied,
    /// The hashes of the files that gave rows and whose whole content it starts with, shortest first.
    pub(crate) starts_with: Vec<String>,
    /// It is known to hold no record that goes to a table, as a header and a trailer alone do.
    pub(crate) has_no_rows: bool,
    pub(crate) elsewhere: Option<Elsewhere>,
    /// The ledger entry whose rejects file it is.
    pub(crate) mends: Option<u64>,
    pub(crate) reload: bool,
    /// It is the current snapshot, and loads again only as its layout has changed.
    pub(crate) has_new_layout: bool,
    /// The command line named it, and it is not in the inbox.
    pub(crate) outside: bool,
    /// An earlier run loaded it, and it is read again to rebuild a table.
    pub(crate) is_replayed: bool,
    /// What a pipe gave. It has no stamp, and is named after its content.
    pub(crate) piped: Option<Input>,
    /// The version that was listed, if it is an object.
    pub(crate) object: Option<Input>,
}

/// How else a file's rows reach its source's tables.
#[derive(Clone)]
pub(crate) enum Elsewhere {
    /// This very file was loaded, by another source or under another path.
    Itself { name: String },
    /// Another source loaded a file of this name and content.
    Copy { name: String, source: String },
    /// Another source loads this very file in this run.
    ThisRun { source: String },
}

impl InboxFile {
    /// A file of which only the name is known so far.
    pub(crate) fn named(path: PathBuf, name: String) -> Self {
        Self { path, name, ..Self::default() }
    }

    /// The date that it stands for, in days since 1970.
    pub(crate) fn day(&self, source: &Source) -> Option<i64> {
        let is_dated = source.sequence.as_ref().is_some_and(|sequence| sequence.kind == Kind::Date);
        self.position.filter(|_| is_dated).map(|position| position.value).or(self.implied.day)
    }

    pub(crate) fn input(&self) -> nybble_diagnostics::Result<Input> {
        self.piped.clone().or_else(|| self.object.clone()).map_or_else(|| nybble_storage::files::open(&self.path), Ok)
    }
}

/// What settles a source's ambiguous cases, and what its rows go to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules<'a> {
    pub(crate) source: &'a str,
    pub(crate) delivery: Delivery,
    pub(crate) sequence: Option<&'a Sequence>,
    /// `sequence = "none"`: the digits in names say nothing of the order.
    pub(crate) is_unordered: bool,
    pub(crate) on_resend: Option<OnResend>,
    pub(crate) identity: Option<Identity>,
    pub(crate) allow_gap: bool,
    pub(crate) allow_late: bool,
    /// A late file may even overwrite newer rows. Only a flag says so, for one run.
    pub(crate) force_late: bool,
    /// A table that it appends to.
    pub(crate) append: Option<String>,
    /// A table that it upserts with no version column, so that the order of files decides.
    pub(crate) upsert: Option<String>,
    /// A history table that is dated by its files.
    pub(crate) history: Option<String>,
    /// Steps write its rows to the warehouse, where no correction can take them out again.
    pub(crate) is_scripted: bool,
    /// It replaces a table that has no key, and so would hold the rows of two equal files twice.
    pub(crate) replaces_without_key: bool,
    /// A `latest` source's tables need each of its snapshots, and not only the newest.
    pub(crate) needs_every_snapshot: bool,
}

/// Loaded files that should have come after a new one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Later {
    /// One of them, for messages.
    pub(crate) name: String,
    /// None of them has a lower id in the ledger.
    pub(crate) first_id: u64,
    /// The new file follows up one that did come in time.
    pub(crate) is_corrected: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FileAction {
    /// Staged, and entered in the ledger under `id`.
    Load {
        id: u64,
        supersedes: Vec<u64>,
        /// It is late, so it may not change what these left.
        later: Option<Later>,
    },
    /// Loaded before and staged again, because it is still a full snapshot or part of it.
    Restage,
    /// A snapshot that is not the newest, staged for the files of an earlier night to look up.
    LookedUp,
    /// Loaded before.
    Loaded,
    /// The same content as another file.
    Duplicate {
        of: String,
    },
    /// Never to be loaded, since a newer file stands in for it.
    PassedOver {
        by: String,
    },
    Unready,
    HeldBack {
        by: String,
    },
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    pub(crate) why: String,
    pub(crate) help: String,
    /// Another file's arrival could lift it.
    pub(crate) may_pass: bool,
}

pub(crate) struct Choice {
    pub(crate) file: InboxFile,
    pub(crate) action: FileAction,
    /// The ledger entry that stands for this very file, if there is one already.
    pub(crate) entry: Option<u64>,
}

impl FileAction {
    fn refused(why: String, help: impl Into<String>) -> Self {
        Self::Refused(Refusal { why, help: help.into(), may_pass: false })
    }

    pub(crate) fn is_new(&self) -> bool {
        matches!(self, Self::Load { .. })
    }

    /// Once the run is committed, the file has nothing more to give.
    pub(crate) fn is_done(&self) -> bool {
        !matches!(self, Self::Unready | Self::HeldBack { .. } | Self::Refused(_))
    }

    pub(crate) fn is_staged(&self) -> bool {
        matches!(self, Self::Load { .. } | Self::Restage | Self::LookedUp)
    }
}

/// Gives every file its action, in the order of loading. New ledger entries take their ids from `next_id`.
pub(crate) fn choose(
    rules: &Rules,
    mut files: Vec<InboxFile>,
    ledger: &[&LedgerEntry],
    next_id: &mut u64,
) -> Vec<Choice> {
    let mut seen = Seen::of(ledger);
    if rules.sequence.is_some_and(|sequence| sequence.kind == Kind::Generation) {
        let as_written = files.iter_mut().filter(|file| file.known.is_none() && file.mends.is_none());
        let written = as_written.filter_map(|file| Some(&mut file.position.as_mut()?.value));
        unwrap_generations(written.collect(), seen.highest());
    }
    if rules.sequence.is_none() && !rules.is_unordered {
        let is_wanted = |file: &InboxFile| {
            (file.known.is_none() || rules.delivery != Delivery::Incremental)
                && file.mends.is_none()
                && file.piped.is_none()
        };
        let only_newest = rules.delivery == Delivery::Latest && !rules.needs_every_snapshot;
        for (at, implied) in series::imply(&files, is_wanted, ledger, only_newest) {
            files[at].implied = implied;
        }
    }
    files.par_sort_by_cached_key(order);
    if rules.delivery == Delivery::Latest {
        snapshots::sort_by_arrival_where_names_tie(rules, &mut files);
    }
    let actions = match rules.delivery {
        Delivery::Incremental => incremental::judge_all(rules, &files, &mut seen, next_id),
        Delivery::Latest => snapshots::latest(rules, &files, &mut seen, next_id),
        Delivery::All => snapshots::all(rules, &files, &mut seen, next_id),
    };
    drop(seen);
    let mut choices: Vec<_> =
        files.into_iter().zip(actions).map(|(file, (action, entry))| Choice { file, action, entry }).collect();
    pass_over_superseded(&mut choices);
    choices
}

/// A file that is superseded in its own run is never staged. What it would have superseded, its successor does.
fn pass_over_superseded(choices: &mut [Choice]) {
    let mut loading = HashMap::<u64, usize>::new();
    for at in 0..choices.len() {
        let (earlier, [choice, ..]) = choices.split_at_mut(at) else { continue };
        let FileAction::Load { id, supersedes, .. } = &mut choice.action else { continue };
        for old in std::mem::take(supersedes) {
            let passed = FileAction::PassedOver { by: choice.file.name.clone() };
            match loading.remove(&old).map(|place| std::mem::replace(&mut earlier[place].action, passed)) {
                Some(FileAction::Load { supersedes: inherited, .. }) => supersedes.extend(inherited),
                _ => supersedes.push(old),
            }
        }
        loading.insert(*id, at);
    }
}

/// What files are sorted by. Mended rejects belong to the past, so they come first. So does a file whose place is
/// not known, and one from the archive before its namesake in the inbox.
pub(crate) fn order(file: &InboxFile) -> impl Ord + Send + use<> {
    (file.mends.is_none(), file.position, file.implied.time, natural_key(&file.name), !file.outside)
}

/// The places of a source's `files`, which are in the order of loading, once the late ones of each series have been
/// put where they belong.
pub(crate) fn in_sequence(source: &Source, files: &[InboxFile]) -> Vec<usize> {
    let implied = match source.sequence {
        Some(_) => (0..files.len()).map(|at| (at, Implied::default())).collect(),
        None => series::imply(files, |file| !source.is_unordered && file.piped.is_none(), &[], false),
    };
    let mut by_series = HashMap::<usize, Vec<_>>::new();
    implied.into_iter().for_each(|(at, implied)| by_series.entry(implied.series).or_default().push((at, implied)));
    let mut places: Vec<usize> = (0..files.len()).collect();
    for mut members in by_series.into_values() {
        let mut names = HashSet::new();
        let is_clear = |(at, implied): &(usize, Implied)| {
            implied.rivals.is_none() && (files[*at].mends.is_some() || names.insert(&files[*at].name))
        };
        // Names that come round again say nothing of the order.
        if source.sequence.is_none() && !members.iter().all(is_clear) {
            continue;
        }
        let slots: BTreeSet<usize> = members.iter().map(|(at, _)| *at).collect();
        members.sort_by_cached_key(|(at, implied)| {
            let name = source.sequence.is_none().then(|| natural_key(&files[*at].name));
            (files[*at].position.map(|position| position.value), implied.time, name, *at)
        });
        slots.into_iter().zip(members).for_each(|(slot, (at, _))| places[slot] = at);
    }
    places
}

/// A later version of the same generation that is here too, and so stands in for `files[at]`.
fn later_version(files: &[InboxFile], at: usize) -> Option<&InboxFile> {
    let position = files[at].position?;
    let same_place = files[at + 1..].iter().take_while(|file| file.position.is_some_and(|p| p.value == position.value));
    same_place.filter(|file| file.mends.is_none() && file.position > Some(position)).last()
}

/// Refuses a file whose name leaves open whether it comes before or after another of this run's.
fn open_order(file: &InboxFile) -> Option<FileAction> {
    let [one, other] = file.implied.rivals?;
    Some(FileAction::refused(
        format!("the dates in the names read as {one} and as {other}, which put the files in different orders"),
        "say how they are spelled, as in sequence = { kind = \"date\", format = \"DDMMYYYY\" }",
    ))
}

fn gap(rules: &Rules, before: Option<i64>, file: &InboxFile) -> Option<FileAction> {
    let sequence = rules.sequence.filter(|_| !rules.allow_gap)?;
    let missing = sequence.missing_between(before?, file.position?.value)?;
    let show = |value| sequence.show(Position { value, revision: 0 });
    Some(FileAction::Refused(Refusal {
        why: format!("there is a gap before it: after {} comes {}, which is missing", show(before?), show(missing)),
        help: "fetch the missing file; if there is none, run once with --allow-gap, or set on_gap = \"allow\"".into(),
        may_pass: true,
    }))
}
