//! The fate of files that each add to what came before.

use super::seen::Past;
use super::{Elsewhere, Fate, Found, Rules, Seen, gap, later_version, plain_name};
use crate::pipeline::{Identity, OnResend};

/// Each file's fate, and the ledger entry that already stands for it.
pub(super) type Fates = Vec<(Fate, Option<u64>)>;

pub(super) fn judge_all<'a>(rules: &Rules, files: &'a [Found], seen: &mut Seen<'a>, next_id: &mut u64) -> Fates {
    let mut blocker: Option<&Found> = None;
    let judge_one = |(at, file): (usize, &'a Found)| {
        if file.unready.is_some() {
            blocker.get_or_insert(file);
            return (Fate::Unready, None);
        }
        if let Some(past) = seen.itself(file).filter(|past| !file.reload && !lost_its_twin(rules, file, past, seen)) {
            return (skipped(file, &past, seen), past.id);
        }
        let stand_in = later_version(files, at).filter(|_| rules.on_resend != Some(OnResend::New) && !file.reload);
        let fate = match (blocker, stand_in) {
            (Some(by), _) => Fate::HeldBack { by: by.name.clone() },
            (_, Some(by)) if by.unready.is_some() => Fate::HeldBack { by: by.name.clone() },
            (_, Some(by)) => gap(rules, seen.highest(), file).unwrap_or(Fate::PassedOver { by: by.name.clone() }),
            (None, None) => judge(rules, file, seen, *next_id),
        };
        if matches!(fate, Fate::Refused(_)) {
            blocker = Some(file);
        }
        enter(file, &fate, seen, next_id);
        (fate, None)
    };
    files.iter().enumerate().map(judge_one).collect()
}

/// It was skipped for another file's sake, and that file's rows have since been taken out.
fn lost_its_twin(rules: &Rules, file: &Found, itself: &Past, seen: &Seen) -> bool {
    let is_gone = |twin: Past| twin.superseded && (twin.sequence.is_none() || twin.sequence != itself.sequence);
    let matters = rules.identity != Some(Identity::Content) && (rules.append.is_some() || rules.history.is_some());
    !itself.loaded && matters && file.bytes > 0 && seen.same_content(file).is_some_and(is_gone)
}

/// The fate of a file that the ledger already has.
pub(super) fn skipped(file: &Found, past: &Past, seen: &Seen) -> Fate {
    if past.loaded && !past.in_this_run {
        return Fate::Loaded;
    }
    match seen.same_content(file) {
        Some(twin) => Fate::Twin { of: twin.name.to_owned() },
        None => Fate::PassedOver { by: "a newer file".into() },
    }
}

/// Lets the files after this one see what became of it.
pub(super) fn enter<'a>(file: &'a Found, fate: &Fate, seen: &mut Seen<'a>, next_id: &mut u64) {
    match fate {
        Fate::Load { id, supersedes } => {
            seen.add(file, Some(*id), supersedes);
            *next_id = id + 1;
        }
        Fate::Twin { .. } | Fate::PassedOver { .. } | Fate::Restage => seen.add(file, None, &[]),
        Fate::Loaded | Fate::Unready | Fate::HeldBack { .. } | Fate::Refused(_) => {}
    }
}

/// The fate of a ready file that is new to the ledger, or is to be reloaded.
pub(super) fn judge(rules: &Rules, file: &Found, seen: &Seen, id: u64) -> Fate {
    let decide = || {
        if let Some(mended) = file.mends {
            return mend(rules, file, mended, seen).map(|()| None);
        }
        if file.reload {
            let itself = seen.itself(file).filter(|past| past.loaded && !past.superseded);
            let twin =
                seen.same_content(file).filter(|past| !past.superseded && rules.identity != Some(Identity::Name));
            let earlier = itself.or(seen.predecessor(file)).or(twin);
            if let Some(earlier) = earlier {
                return in_order(rules, seen.loaded_after(&earlier)).map(|()| earlier.id);
            }
        }
        not_loaded_elsewhere(rules, file, seen)?;
        if let Some(refusal) = gap(rules, seen.highest(), file) {
            return Err(refusal);
        }
        let predecessor = seen.predecessor(file);
        not_a_twin(rules, file, predecessor.as_ref(), seen)?;
        let mut supersedes = predecessor.map(|earlier| resend(rules, file, &earlier)).transpose()?.flatten();
        // With no sequence to say so, a correction is late if any file was loaded after the one that it corrects.
        if let Some(earlier) = predecessor.filter(|_| supersedes.is_some() && file.position.is_none()) {
            match seen.loaded_after(&earlier) {
                Some(_) if earlier.bytes == 0 => supersedes = None,
                later => in_order(rules, later)?,
            }
        }
        on_time(rules, file, predecessor.is_some(), seen).map(|()| supersedes)
    };
    match decide() {
        Ok(supersedes) => Fate::Load { id, supersedes: seen.with_mends(supersedes) },
        Err(fate) => fate,
    }
}

fn not_loaded_elsewhere(rules: &Rules, file: &Found, seen: &Seen) -> Result<(), Fate> {
    match &file.elsewhere {
        Some(Elsewhere::Tonight { source }) => Err(Fate::refused(
            format!("the source {source} loads it too, into the same table"),
            "narrow `files`, so that only one source matches it",
        )),
        Some(Elsewhere::Itself { name }) => Err(Fate::Twin { of: name.clone() }),
        // A renamed source's own past is judged below.
        Some(Elsewhere::Copy { name, source }) if seen.same_content(file).is_none() => {
            by_identity(rules, name, format!("it has the same content as {name}, which the source {source} loaded"))
        }
        _ => Ok(()),
    }
}

/// Lets `identity` say whether a file with the content of `twin` is new.
fn by_identity(rules: &Rules, twin: &str, why: String) -> Result<(), Fate> {
    match rules.identity {
        Some(Identity::Name) => Ok(()),
        Some(Identity::Content) => Err(Fate::Twin { of: twin.to_owned() }),
        None => Err(Fate::refused(
            why,
            "if it was sent twice by mistake, set identity = \"content\" to skip it; \
             if the same records really came again, set identity = \"name\" to load it",
        )),
    }
}

fn not_a_twin(rules: &Rules, file: &Found, predecessor: Option<&Past>, seen: &Seen) -> Result<(), Fate> {
    let Some(twin) = seen.same_content(file).filter(|_| file.bytes > 0) else { return Ok(()) };
    let skip = Err(Fate::Twin { of: twin.name.to_owned() });
    let same_place = twin.sequence.is_some() && twin.sequence == file.position.map(|position| position.value);
    if twin.superseded && (predecessor.is_some() || file.reload) {
        // A correction that is itself taken back is one more resend.
        return Ok(());
    }
    let order_matters = rules.upsert.is_some() || rules.history.is_some();
    let replaced = predecessor.filter(|earlier| earlier.id != twin.id && earlier.bytes > 0);
    let doubt = match (replaced, seen.loaded_after(&twin)) {
        _ if same_place => return skip,
        (Some(earlier), _) => format!("would take the place of {}", earlier.name),
        (None, Some(later)) if !twin.in_this_run || order_matters => format!("{} came in between", later.name),
        _ if rules.identity == Some(Identity::Name) => return Ok(()),
        _ => return skip,
    };
    by_identity(rules, twin.name, format!("it has the same content as {}, and {doubt}", twin.name))
}

/// Whether a file with new content takes the place of the earlier one.
fn resend(rules: &Rules, file: &Found, earlier: &Past) -> Result<Option<u64>, Fate> {
    let revision = file.position.map_or(0, |position| position.revision);
    if revision < earlier.revision && rules.on_resend != Some(OnResend::New) {
        return Err(Fate::PassedOver { by: earlier.name.to_owned() });
    }
    let what = match plain_name(earlier.name) == plain_name(&file.name) {
        true => "its name is already taken by a file with other content".to_owned(),
        false => format!("it has the sequence of {}, and other content", earlier.name),
    };
    let extends = file.extends.is_some() && plain_name(earlier.name) == plain_name(&file.name);
    match (rules.on_resend, &rules.append) {
        (_, Some(table)) if extends && file.extends != earlier.id => Err(Fate::refused(
            format!("it starts with the whole of an older {}, whose rows {table} would get twice", file.name),
            "send only the records that are not loaded yet",
        )),
        // An empty file has no rows to keep or take out, so both readings agree.
        _ if earlier.bytes == 0 => Ok(earlier.id),
        // The ledger cannot tell a renamed source from another pipeline's, whose rows must stay.
        (Some(OnResend::Supersede), _) => match earlier.source.filter(|source| *source != rules.source) {
            Some(other) if rules.append.is_some() || rules.history.is_some() => Err(Fate::refused(
                format!("it would supersede {}, which was loaded by the source {other}", earlier.name),
                "if it does correct that file, run once with --reload; otherwise rename it",
            )),
            _ => Ok(earlier.id),
        },
        (_, Some(table)) if extends => Err(Fate::refused(
            format!("it starts with the whole of the {} that is loaded, whose rows {table} would get twice", file.name),
            "set on_resend = \"supersede\", or run once with --reload, to load it in place of the shorter file",
        )),
        (None, Some(table)) => Err(Fate::refused(
            format!("{what}, and {table} is appended to"),
            "if it corrects the earlier file, set on_resend = \"supersede\" or run once with --reload; \
             if it holds further records, set on_resend = \"new\"",
        )),
        (None, None) if rules.history.is_some() && file.position.is_some() => Err(Fate::refused(
            format!("{what}, and the earlier file is in a history"),
            "if it corrects the earlier file, set on_resend = \"supersede\" or run once with --reload; \
             if it holds further changes, set on_resend = \"new\"",
        )),
        (Some(OnResend::New), _) | (None, None) => Ok(None),
    }
}

fn on_time(rules: &Rules, file: &Found, is_resend: bool, seen: &Seen) -> Result<(), Fate> {
    let (Some(sequence), Some(position)) = (rules.sequence, file.position) else { return Ok(()) };
    let Some(highest) = seen.highest().filter(|highest| position.value < *highest) else { return Ok(()) };
    let highest = sequence.show(crate::pipeline::sequence::Position { value: highest, revision: 0 });
    harmless_out_of_order(rules, &highest)?;
    if is_resend || rules.allow_late {
        return Ok(());
    }
    Err(Fate::refused(
        format!("it is late: {highest} is already loaded"),
        "to load it now, run once with --allow-late, or set on_late = \"allow\"",
    ))
}

fn in_order(rules: &Rules, later: Option<Past>) -> Result<(), Fate> {
    later.map_or(Ok(()), |later| harmless_out_of_order(rules, later.name))
}

/// Refuses to apply older rows after `later` where that would change the outcome.
fn harmless_out_of_order(rules: &Rules, later: &str) -> Result<(), Fate> {
    match (&rules.history, &rules.upsert) {
        (Some(table), _) => Err(Fate::refused(
            format!("it is late: {later} is already in the history {table}, which only grows at its end"),
            "move it out of the inbox, or load all the files in order into a new table",
        )),
        (_, Some(table)) if !rules.force_late => Err(Fate::refused(
            format!("it is late: {later} is already loaded, and its rows would overwrite newer ones in {table}"),
            "to accept that, run once with --allow-late; a publish with a `version` column keeps the newer rows",
        )),
        _ => Ok(()),
    }
}

fn mend(rules: &Rules, file: &Found, mended: u64, seen: &Seen) -> Result<(), Fate> {
    if seen.mend_of(mended).is_some() {
        let help = "mended rejects load once: to change them again, send the whole file again and --reload it";
        return Err(Fate::refused(format!("a mended {} is already loaded", file.name), help));
    }
    if let Some(twin) =
        seen.same_content(file).filter(|twin| twin.mends.is_none() && twin.id > Some(mended) && file.bytes > 0)
    {
        by_identity(rules, twin.name, format!("it has the same content as {}, which is loaded", twin.name))?;
    }
    match seen.origin(mended) {
        Some(origin) if !origin.superseded => in_order(rules, seen.loaded_after(&origin)),
        _ => Err(Fate::refused("the file that it was rejected from has been superseded".into(), "delete it")),
    }
}
