//! The fate of files that are the whole truth, alone or together.

use std::collections::HashMap;

use super::incremental::{Fates, enter, judge, skipped};
use super::seen::Past;
use super::{Fate, Found, Rules, Seen, gap, later_version};
use crate::pipeline::Identity;

/// The newest ready file is staged. For a history, so is each new file before it.
pub(super) fn latest<'a>(rules: &Rules, files: &'a [Found], seen: &mut Seen<'a>, next_id: &mut u64) -> Fates {
    let first_unready = files.iter().position(|file| file.unready.is_some()).unwrap_or(files.len());
    let eligible = |at: &usize| *at < first_unready || seen.itself(&files[*at]).is_some();
    let newest = (0..files.len()).rfind(eligible);
    // Files up to the one whose content the tables hold are the past, however new they are to us.
    let current = seen.last_loaded();
    let holds_current =
        |file: &Found| seen.itself(file).is_some() && current.is_some_and(|past| past.hash == file.hash);
    let first_future = files.iter().rposition(holds_current).map_or(0, |at| at + 1);

    let mut blocker: Option<&Found> = None;
    let judge_one = |(at, file): (usize, &'a Found)| {
        let (itself, is_newest) = (seen.itself(file), Some(at) == newest);
        let entry = itself.and_then(|past| past.id);
        let catches_up = rules.history.is_some() && at >= first_future && later_version(files, at).is_none();
        let fate = match (itself, blocker) {
            _ if file.unready.is_some() => Fate::Unready,
            (Some(past), _) if !is_newest => skipped(file, &past, seen),
            (_, Some(by)) => Fate::HeldBack { by: by.name.clone() },
            _ if Some(at) > newest => Fate::HeldBack { by: files[first_unready].name.clone() },
            _ if is_newest || catches_up => match snapshot(rules, file, seen, *next_id) {
                Fate::Twin { .. } | Fate::PassedOver { .. } if is_newest => Fate::Restage,
                fate => fate,
            },
            _ => gap(rules, seen.highest(), file)
                .unwrap_or(Fate::PassedOver { by: newest.map(|at| files[at].name.clone()).unwrap_or_default() }),
        };
        if matches!(fate, Fate::Refused(_)) {
            blocker = Some(file);
        }
        if itself.is_none() || fate.is_new() {
            enter(file, &fate, seen, next_id);
        }
        (fate, entry)
    };
    files.iter().enumerate().map(judge_one).collect()
}

/// The fate of a file that would become the truth.
fn snapshot(rules: &Rules, file: &Found, seen: &Seen, id: u64) -> Fate {
    let (itself, current) = (seen.itself(file), seen.last_loaded());
    if let Some(current) = current.filter(|_| !file.reload) {
        let counts_again = rules.append.is_some() && rules.identity == Some(Identity::Name) && itself.is_none();
        if current.hash == file.hash && !counts_again {
            return gap(rules, seen.highest(), file).unwrap_or(Fate::Twin { of: current.name.to_owned() });
        }
        let is_older = match file.position.zip(current.sequence) {
            Some((position, value)) => {
                let was_corrected =
                    |past: Past| past.superseded && past.sequence == Some(position.value) && file.name != current.name;
                (position.value, position.revision) < (value, current.revision)
                    || seen.same_content(file).is_some_and(was_corrected)
            }
            None => {
                let comes_before = super::natural_key(&file.name) < super::natural_key(current.name);
                file.known.is_some() || (itself.is_some() && comes_before)
            }
        };
        if is_older && !(rules.force_late && rules.history.is_none()) {
            return Fate::refused(
                format!("it is the newest file here, but older than {}, which is loaded", current.name),
                "put the newer file back; to go back to this one, run once with --allow-late",
            );
        }
    }
    if rules.append.is_some() {
        // Loading a snapshot twice is harmless, except where each one is appended.
        return judge(rules, file, seen, id);
    }
    let corrected = seen.predecessor(file).filter(|_| file.position.is_some()).and_then(|past| past.id);
    gap(rules, seen.highest(), file).unwrap_or(Fate::Load { id, supersedes: seen.with_mends(corrected) })
}

/// Every file is staged, or none is.
pub(super) fn all<'a>(rules: &Rules, files: &'a [Found], seen: &mut Seen<'a>, next_id: &mut u64) -> Fates {
    let unready = files.iter().find(|file| file.unready.is_some());
    let (mut staged, mut before) = (HashMap::<&str, &str>::new(), None);
    let judge_one = |(at, file): (usize, &'a Found)| {
        let itself = seen.itself(file);
        let twin = staged.get(file.hash.as_str()).filter(|_| file.bytes > 0 && rules.identity != Some(Identity::Name));
        let fate = match (unready, gap(rules, before, file), later_version(files, at), twin) {
            _ if file.unready.is_some() => Fate::Unready,
            (Some(by), ..) => Fate::HeldBack { by: by.name.clone() },
            (_, Some(refusal), ..) => refusal,
            (_, _, Some(by), _) => Fate::PassedOver { by: by.name.clone() },
            (_, _, _, Some(twin)) => Fate::Twin { of: (*twin).to_owned() },
            _ if !file.reload && seen.same_content(file).is_some_and(|past| !past.in_this_run) => Fate::Restage,
            _ => Fate::Load { id: *next_id, supersedes: Vec::new() },
        };
        before = file.position.map(|position| position.value).or(before);
        if fate.is_staged() {
            staged.insert(&file.hash, &file.name);
        }
        if itself.is_none() || fate.is_new() {
            enter(file, &fate, seen, next_id);
        }
        (fate, itself.and_then(|past| past.id))
    };
    files.iter().enumerate().map(judge_one).collect()
}
