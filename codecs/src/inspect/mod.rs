//! Works out how a file should be read, or why it cannot be. Nothing here decides how a load reads.

mod diagnose;
mod guard;
mod pages;
mod plausible;
mod profile;
mod scan;
mod search;
mod trial;

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use self::guard::other_framing;
pub use self::profile::{ColumnProfile, FieldView, RecordView};
use self::scan::Sample;
use self::search::flags;
use self::trial::Trial;
use crate::copybook::Copybook;
use crate::decode::{Decoder, Event, Layout};
use crate::error::{ErrorKind, Result};
use crate::input::Input;
use crate::options::{OnError, ReadOptions};

/// Below this share of valid values, the copybook is not for this data.
const MOSTLY_VALID: f64 = 0.9;

/// Below this score, values may be valid only because text and binary fields take any bytes.
const PLAUSIBLE: f64 = 0.75;

/// What [`Inspection::of`] finds out about a file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The whole file was decoded with `flags`.
    pub readable: bool,
    /// The command-line flags for the likeliest framing, code page and number formats.
    pub flags: Vec<String>,
    /// The given options, with those flags applied.
    #[serde(skip)]
    pub options: ReadOptions,
    /// Records in the file, if it is readable.
    pub records: Option<u64>,
    /// What is wrong or uncertain, a sentence each.
    pub findings: Vec<String>,
    /// The likeliest ways to read the file's start, best first.
    pub candidates: Vec<Reading>,
    /// How many records, from the first, `columns` covers.
    pub profiled_records: u64,
    /// Each column's values.
    pub columns: Vec<ColumnProfile>,
}

/// One way to read a file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// Its command-line flags.
    pub flags: Vec<String>,
    /// The share of values that are valid, from 0 to 1.
    pub valid: f64,
    /// How much the values look like real data, from 0 to 1: any bytes are valid as text or binary.
    pub score: f64,
}

impl Inspection {
    /// Tries framings, record lengths, code pages and number formats, except where `options` sets them.
    pub fn of(copybook: &Copybook, options: &ReadOptions, input: &Input) -> Result<Self> {
        let copybook = Arc::new(copybook.clone());
        let given = Layout::new(&copybook, options)?;
        let input = input.clone().spooled()?;
        let mut sample = Sample::of(&given, &input)?;
        if sample.length.is_none() {
            sample.length = Some(input.hash(options.compression)?.length);
        }
        let (ranked, page_remark) = search::rank(&given, &sample);
        let mut layout = Layout::new(&copybook, &ranked[0].options)?;
        let mut findings = Vec::from_iter(damage(&layout, &sample, &ranked[0].trial));
        let is_damaged = !findings.is_empty();
        if !is_damaged {
            findings.extend(settle_tail(&mut layout, &input)?);
            findings.extend(diagnose::padding(&layout, &sample));
            findings.extend(doubt(&ranked));
        }
        let (columns, profiled_records) = profile::columns(&layout, &input)?;
        if !is_damaged {
            let may_null = ranked[0].trial.score() >= PLAUSIBLE;
            findings.extend(settle_invalid_columns(&mut layout, &columns, profiled_records, may_null));
        }
        let records = match (!is_damaged).then(|| count_records(&layout, &input)).transpose() {
            Err(error) if error.kind() == ErrorKind::Data => {
                findings.push(error.to_string());
                None
            }
            other => other?,
        };
        findings.extend(
            [pages::binary_in_text(&layout, &sample), page_remark].into_iter().flatten().filter(|_| !is_damaged),
        );
        findings.extend(
            (layout.options.skip_head > options.skip_head).then(|| {
                format!("the first {} bytes are not a record: they may be a header", layout.options.skip_head)
            }),
        );
        let reading = |tried: &search::Candidate| Reading {
            flags: flags(&tried.options),
            valid: tried.trial.valid_share(),
            score: tried.trial.score().max(0.0),
        };
        Ok(Self {
            readable: records.is_some(),
            flags: flags(&layout.options),
            options: layout.options,
            records,
            findings,
            candidates: ranked.iter().take(5).map(reading).collect(),
            profiled_records,
            columns,
        })
    }
}

impl RecordView {
    /// Reads the record with this number, from 1, exactly as `options` say.
    pub fn of(copybook: &Copybook, options: &ReadOptions, input: &Input, number: u64) -> Result<Self> {
        profile::record(&Layout::new(&Arc::new(copybook.clone()), options)?, input, number)
    }
}

/// Why even the best layout cannot read the file.
fn damage(layout: &Layout, sample: &Sample, trial: &Trial) -> Option<String> {
    if let Some(compression) =
        diagnose::other_compression(sample).filter(|_| !trial.is_clean() || trial.score() < PLAUSIBLE)
    {
        return Some(compression);
    }
    let is_widespread = trial.misframed || 4 * trial.invalid >= trial.records.max(1);
    if !is_widespread && diagnose::padding(layout, sample).is_none() {
        return None;
    }
    diagnose::out_of_step(layout, sample).or_else(|| diagnose::text_mode(layout, sample)).or_else(|| {
        (trial.misframed || trial.valid_share() < 0.5).then(|| {
            format!(
                "no framing or code page fits: at best {:.0}% of values are valid. The copybook may be another file's",
                100.0 * trial.valid_share()
            )
        })
    })
}

/// Why the best reading may be wrong, though its values are valid.
fn doubt(ranked: &[search::Candidate]) -> Option<String> {
    let best = &ranked[0];
    let is_rival = |other: &&search::Candidate| {
        other.options.odo != best.options.odo
            && other.trial.is_clean()
            && other.trial.score() > best.trial.score() - 0.05
    };
    match ranked[1..].iter().find(is_rival) {
        _ if best.trial.score() < PLAUSIBLE => Some(
            "many values do not look like real data; unless that comes from alternatives that --when would tell apart, \
             do not trust these flags".into(),
        ),
        Some(rival) => Some(format!("it is also valid with --odo {}, which gives other values; check a record", rival.options.odo)),
        None => None,
    }
}

/// Skips what follows the last record, unless that looks like a record that was cut off.
fn settle_tail(layout: &mut Layout, input: &Input) -> Result<Option<String>> {
    let misframed = scan::file(layout, input, |_, _, _| ControlFlow::Continue(()))?;
    let Some(leftover) = misframed.and_then(|misframed| misframed.leftover) else { return Ok(None) };
    let count = leftover.len();
    if layout.options.skip_tail == 0 && diagnose::is_trailer(layout, &leftover) {
        layout.options.skip_tail = count;
        return Ok(Some(format!("the last {count} bytes are not a record: they may be a trailer")));
    }
    Ok(Some(format!(
        "the file seems cut off partway through a record; transfer it again, or if its last {count} bytes are a trailer, add --skip-tail {count}"
    )))
}

/// A few columns that are invalid in many records were written so; a few records that are invalid were damaged.
fn settle_invalid_columns(
    layout: &mut Layout,
    columns: &[ColumnProfile],
    records: u64,
    may_null: bool,
) -> Option<String> {
    let refused: Vec<_> = columns.iter().filter(|column| column.refusal.is_some()).collect();
    let worst = refused.iter().rev().max_by_key(|column| column.invalid)?;
    let invalid: u64 = refused.iter().map(|column| column.invalid).sum();
    let others = match refused.len() - 1 {
        0 => String::new(),
        others => format!(", and {others} more columns have invalid values"),
    };
    let what =
        format!("{} is invalid in {} of {records} records ({}){others}", worst.name, worst.invalid, worst.refusal?);
    let is_habit = may_null && worst.invalid >= 5 && 4 * worst.invalid >= records;
    if is_habit
        && layout.options.on_error == OnError::Fail
        && (invalid as f64) < (1.0 - MOSTLY_VALID) * (records * columns.len() as u64) as f64
    {
        layout.options.on_error = OnError::Null;
        return Some(format!(
            "{what}. --on-error null LOSES those values; check the copybook's pictures before you rely on it"
        ));
    }
    Some(format!("{what}; --on-error reject sets such records aside"))
}

fn count_records(layout: &Layout, input: &Input) -> Result<u64> {
    let decoder = Decoder::new(&layout.copybook, &layout.options)?;
    decoder
        .read([input.clone()])
        .try_fold(0, |count, event| Ok(if let Event::FileDone(done) = event? { done.records } else { count }))
}

/// What to try after `layout` has failed on `input`. It reads only the file's start.
pub(crate) fn hint(layout: &Layout, input: &Input) -> String {
    const INSPECT: &str = "`nybble inspect` profiles the file, and with --record N shows one record's bytes";
    // An error must come at once, and a search of such records would not.
    const MOST_WEIGHT: usize = 512 << 10;
    if layout.plans.iter().any(|plan| plan.weight() > MOST_WEIGHT) {
        return INSPECT.into();
    }
    let Ok(sample) = Sample::of(layout, input) else { return INSPECT.into() };
    // The options that failed may be the very ones at fault.
    let mut open = layout.options.clone();
    open.forget_framing();
    let Ok(open) = Layout::new(&layout.copybook, &open) else { return INSPECT.into() };
    let own = Trial::of(layout, &sample);
    let best = search::rank(&open, &sample).0.swap_remove(0);
    let Ok(best_layout) = Layout::new(&layout.copybook, &best.options) else { return INSPECT.into() };
    let is_refused = guard::refuses(layout, &sample);
    if let Some(damage) = damage(&best_layout, &sample, &best.trial).filter(|_| own.records > 1 || !own.is_clean()) {
        return damage;
    }
    let is_better =
        best.trial.invalid == 0 && !best.trial.misframed && (is_refused || best.trial.score() > own.score() + 0.02);
    if is_better && (is_refused || !own.is_clean()) && flags(&best.options) != flags(&layout.options) {
        let with = Some(flags(&best.options).join(" ")).filter(|flags| !flags.is_empty());
        let with = with.unwrap_or_else(|| "the default format and code page".into());
        return format!("the file's start is valid with {with}; `nybble inspect` checks all of it");
    }
    match own {
        Trial { has_leftover: true, invalid: 0, .. } => {
            "its whole records are valid, so it may be cut off: transfer it again, or pass over a trailer with --skip-tail".into()
        }
        _ if own.records > 1 && own.valid_share() >= MOSTLY_VALID && !own.misframed && layout.options.on_error == OnError::Fail => {
            format!("the layout suits other records, so the file may be damaged; --on-error reject sets bad records aside. {INSPECT}")
        }
        _ => INSPECT.into(),
    }
}
