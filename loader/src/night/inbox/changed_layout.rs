//! Noticing that a copybook no longer describes what it did when the last file was loaded.

use std::collections::{BTreeMap, HashMap};

use nybble_warehouse::LedgerEntry;

use crate::failure::{Failure, Result};
use crate::night::choose::{Choice, Fate};
use crate::pipeline::{Delivery, Layout, Source};

/// A difference lists this many fields.
const FIELDS_SHOWN: usize = 40;

/// The mark that keeps a layout's fields, for the day when it changes.
pub(crate) fn mark(layout: &Layout) -> (String, String) {
    (mark_name(&layout.fingerprint), serde_json::json!(layout.fields).to_string())
}

fn mark_name(fingerprint: &str) -> String {
    format!("layout {fingerprint}")
}

/// Refuses to stage a file with a layout that differs from the one its predecessors were read with.
/// Once that is accepted, whole-truth files are loaded again, since they now mean something else.
pub(crate) fn check(
    source: &Source,
    choices: &mut [Choice],
    (ledger, marks): (&[&LedgerEntry], &BTreeMap<String, String>),
    accept: bool,
    next_id: &mut u64,
) -> Result<()> {
    let place = |sequence| source.layout_for(sequence).map(|layout| layout.from);
    let loaded = ledger.iter().filter(|entry| entry.run.is_some());
    let last_read: HashMap<_, _> = loaded.map(|entry| (place(entry.sequence), *entry)).collect();
    for choice in choices.iter_mut().filter(|choice| choice.fate.is_staged()) {
        let Some(layout) = source.layout_for(choice.file.position.map(|position| position.value)) else {
            return Err(Failure::failed(format!("{} is older than every layout of {}", choice.file.name, source.name))
                .help("give the source a `copybook`, for the files before the first `from`"));
        };
        let Some(last) = last_read.get(&Some(layout.from)).filter(|last| last.layout != layout.fingerprint) else {
            continue;
        };
        if !accept {
            let before = marks.get(&mark_name(&last.layout)).and_then(|fields| serde_json::from_str(fields).ok());
            let lines = difference(&before.unwrap_or_else(Vec::new), &layout.fields);
            let message = format!("{} has changed since {} was loaded:{lines}", layout.copybook.display(), last.name);
            return Err(Failure::failed(message).help(
                "if the new files have the new layout, run once with --accept-layout; \
                 if old ones may still come, list both copybooks in `layouts`",
            ));
        }
        if choice.fate == Fate::Restage {
            let supersedes = (source.delivery == Delivery::Latest).then_some(last.id).into_iter().collect();
            choice.fate = Fate::Load { id: *next_id, supersedes };
            choice.file.reload = true;
            *next_id += 1;
        }
    }
    Ok(())
}

/// One line for each field that is new, gone or different. Fields are pairs of name and description.
fn difference(before: &[(String, String)], after: &[(String, String)]) -> String {
    let [old, new] = [before, after].map(|fields| fields.iter().cloned().collect::<HashMap<_, _>>());
    let changed = after.iter().filter_map(|(name, now)| match old.get(name) {
        None => Some(format!("\n  + {name}: {now}")),
        Some(was) => (was != now).then(|| format!("\n  ~ {name}: was {was}, is {now}")),
    });
    let gone =
        before.iter().filter(|(name, _)| !new.contains_key(name)).map(|(name, was)| format!("\n  - {name}: {was}"));
    let mut lines: Vec<String> = gone.chain(changed).collect();
    if lines.len() > FIELDS_SHOWN {
        lines[FIELDS_SHOWN] = format!("\n  and {} more", lines.len() - FIELDS_SHOWN);
        lines.truncate(FIELDS_SHOWN + 1);
    }
    lines.concat()
}
