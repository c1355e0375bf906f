//! How a file begins and ends. Valid fields do not show that it was cut off, left unfilled or wrapped in a header.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_schema::DataType;
use nybble_diagnostics::{Error, Result};

use super::control_record::{self, End, Facts};
use super::{Layout, Reject};
use crate::framing::{Cut, Framing, is_low_values};
use crate::options::{Anomaly, LowValues};
use crate::plan::{Placed, Plan, Position, Positioned, Walk};
use crate::value::Codec;

/// Fewer bytes of low-values could be a few records whose numbers are all zero.
const LEAST_LOW_VALUES: u64 = 512;
/// The first record, and enough others to show what an ordinary one is like.
const FIRST_RECORDS: usize = 17;
/// Of each record. A header or trailer says what it is well before this.
const BYTES_KEPT: usize = 4096;

const SKIP_LOW_VALUES: &str =
    "if the file is incomplete, transfer it again; if such records are padding, add --low-values skip";

/// The ends of a run of records. Those of neighbouring runs join, so they do not depend on how a file is cut.
#[derive(Default)]
pub(super) struct Ends {
    records: u64,
    /// Empty unless the run is at the file's start.
    first: Vec<Kept>,
    /// Up to two.
    last: Vec<Kept>,
    low_values: Option<Unfilled>,
    short_line: Option<ShortLine>,
    /// In the file, of the byte after the run.
    end: u64,
    /// By plan and field, if the layout has numbers summed.
    sums: BTreeMap<(usize, usize), i128>,
}

/// A record, or its start.
pub(super) struct Kept {
    pub(super) number: u64,
    /// In the file, with its descriptor word or line end.
    span: Range<u64>,
    length: usize,
    pub(super) bytes: Vec<u8>,
    is_rejected: bool,
}

/// The records of low-values that end a run.
struct Unfilled {
    first_number: u64,
    offset: u64,
    records: u64,
    bytes: u64,
}

/// A last line that has no line end, and fewer bytes than its layout.
struct ShortLine {
    needed: usize,
    /// It lacks more than filler.
    lacks_field: bool,
}

impl Kept {
    fn of(layout: &Layout, cut: &Cut, bytes: &[u8], index: usize) -> Self {
        let start = |index: usize| match cut.records.get(index) {
            Some(record) => cut.file_offset(record.start as usize).saturating_sub(layout.framing.prefix() as u64),
            None => cut.offset + cut.consumed as u64,
        };
        let record = cut.records[index];
        let (number, length) = (cut.number(record), record.length as usize);
        let bytes = bytes[record.range()][..length.min(BYTES_KEPT)].to_vec();
        Self { number, span: start(index)..start(index + 1), length, bytes, is_rejected: false }
    }
}

impl ShortLine {
    fn of(layout: &Layout, cut: &Cut, bytes: &[u8]) -> Option<Self> {
        let last = cut.records.last().filter(|&&last| cut.lacks_line_end && cut.number(last) > 1)?;
        let (line, mut placed) = (&bytes[last.range()], Placed::default());
        let positioned = layout.positioned(cut, *last, line).unwrap_or(Positioned::anywhere(line));
        let plan = &layout.plans[layout.classify(&positioned).unwrap_or(0)];
        let needed =
            placed.find_at(&mut Walk::default(), plan, &positioned).map_or(plan.length, |extent| extent.needed);
        let lacks_field = placed.slots(plan).any(|(slot, position)| {
            let field = &plan.fields[slot.field];
            let slides = matches!(field.codec.stored(), Codec::Text(text) if text.counted);
            position + if slides { 1 } else { field.codec.unpadded_width(field.width) } > line.len()
        });
        let is_short_alternative = plan.unruled.iter().any(|set| {
            let ends = || set.alternatives.iter().map(|(id, _)| layout.copybook.items[*id].span().end);
            ends().any(|end| end == line.len()) && ends().any(|end| end >= needed)
        });
        (line.len() < needed && !is_short_alternative).then_some(Self { needed, lacks_field })
    }

    fn describe(&self, length: usize) -> String {
        format!(
            "the last line has {length} of {} bytes and lacks the line end that the others have, so the file seems cut off",
            self.needed
        )
    }
}

impl Ends {
    pub(super) fn of(layout: &Layout, cut: &Cut, bytes: &[u8]) -> Self {
        let count = cut.records.len();
        let keep = |indexes: Range<usize>| indexes.map(|index| Kept::of(layout, cut, bytes, index)).collect();
        let is_near_start = cut.first_number <= FIRST_RECORDS as u64;
        let zeros = cut.records.iter().rev().take_while(|record| is_low_values(&bytes[record.range()])).count();
        let low_values = (zeros > 0).then(|| {
            let first = Kept::of(layout, cut, bytes, count - zeros);
            let bytes = cut.records[count - zeros..].iter().map(|record| u64::from(record.length)).sum();
            Unfilled { first_number: first.number, offset: first.span.start, records: zeros as u64, bytes }
        });
        Self {
            records: count as u64,
            first: keep(0..if is_near_start { count.min(FIRST_RECORDS) } else { 0 }),
            last: keep(count.saturating_sub(2)..count),
            low_values,
            short_line: ShortLine::of(layout, cut, bytes),
            end: cut.offset + cut.consumed as u64,
            sums: BTreeMap::new(),
        }
    }

    /// Adds up the numbers among the decoded fields of the plan with this index.
    pub(super) fn add_sums(&mut self, index: usize, plan: &Plan, arrays: &[Option<ArrayRef>]) {
        for (field, array) in arrays.iter().enumerate() {
            if let (Codec::Number(_), Some(array)) = (&plan.fields[field].codec, array) {
                self.sums.insert((index, field), sum(array));
            }
        }
    }

    pub(super) fn note_rejects(&mut self, rejects: &[Reject]) {
        for record in self.first.iter_mut().chain(&mut self.last) {
            record.is_rejected = rejects.binary_search_by_key(&record.number, |reject| reject.record).is_ok();
        }
    }

    /// Takes in the run that follows this one.
    pub(super) fn append(&mut self, next: Self) {
        self.end = next.end;
        if next.records == 0 {
            return;
        }
        self.low_values = match (self.low_values.take(), next.low_values) {
            (Some(earlier), Some(later)) if later.records == next.records => Some(Unfilled {
                records: earlier.records + later.records,
                bytes: earlier.bytes + later.bytes,
                ..earlier
            }),
            (_, later) => later,
        };
        self.records += next.records;
        self.first.extend(next.first);
        self.first.truncate(FIRST_RECORDS);
        self.last.extend(next.last);
        self.last.drain(..self.last.len().saturating_sub(2));
        self.short_line = next.short_line;
        for (field, sum) in next.sums {
            let total = self.sums.entry(field).or_default();
            *total = total.wrapping_add(sum);
        }
    }

    fn at(&self, end: End) -> Option<&Kept> {
        if end == End::Header { self.first.first() } else { self.last.last() }
    }

    fn is_marked(&self, layout: &Layout, end: End) -> bool {
        self.at(end).is_some_and(|record| marker(layout, record, end).is_some())
    }

    /// The record at this end has a marker, and would become a row.
    fn suspect(&self, layout: &Layout, end: End) -> Option<&Kept> {
        let record = self.at(end).filter(|record| !record.is_rejected && !layout.options.accepts(end.anomaly()));
        record.filter(|_| self.is_marked(layout, end))
    }

    /// The first or last record may be a header or trailer, which takes the whole file's count and sums to tell.
    pub(super) fn has_marker(&self, layout: &Layout) -> bool {
        End::BOTH.into_iter().any(|end| self.suspect(layout, end).is_some())
    }

    pub(super) fn has_low_values(&self, layout: &Layout) -> bool {
        self.low_values.is_some() && layout.options.low_values == LowValues::Stop
    }

    /// Fails if these, as the ends of a whole file, show that some of its records are not rows.
    pub(super) fn check(&self, layout: &Layout) -> Result<()> {
        if let Some(Unfilled { first_number, offset, bytes: bytes @ LEAST_LOW_VALUES.., .. }) = self.low_values
            && self.has_low_values(layout)
        {
            return Err(Error::data(format!(
                "record {first_number}, offset {offset}: the {bytes} bytes from here to the end are records of low-values, \
                 as in a file that was allocated but not filled"
            ))
            .with_help(format!("{SKIP_LOW_VALUES}; if they are rows, add --low-values keep"))
            .in_record(first_number, None));
        }
        if let (Some(line), [earlier @ .., last]) = (&self.short_line, self.last.as_slice())
            && (line.lacks_field || earlier.iter().any(|other| other.length > last.length))
            && !layout.options.accepts(Anomaly::ShortLastLine)
        {
            let why = line.describe(last.length);
            return Err(Error::data(format!("record {}, offset {}: {why}", last.number, last.span.start))
                .with_help("transfer it again; if it is whole, end the line, or add --accept short-last-line")
                .in_record(last.number, None));
        }
        End::BOTH.into_iter().try_for_each(|end| self.check_control_record(layout, end))
    }

    fn check_control_record(&self, layout: &Layout, end: End) -> Result<()> {
        let Some(record) = self.suspect(layout, end) else { return Ok(()) };
        let opposite = self.at(end.opposite()).filter(|other| other.number != record.number);
        let opposite = opposite.filter(|_| self.is_marked(layout, end.opposite()));
        let is_ordinary =
            |other: &&Kept| other.number != record.number && opposite.is_none_or(|it| it.number != other.number);
        let neighbour = if end == End::Header { self.first.get(1) } else { self.last.first() };
        let facts = Facts {
            records: self.records,
            sums: &self.sums,
            ordinary: self.first.iter().filter(is_ordinary).map(|other| other.bytes.as_slice()).collect(),
            neighbour: neighbour.filter(is_ordinary).map(|other| other.bytes.as_slice()),
            opposite: opposite.map(|other| other.bytes.as_slice()),
        };
        let Some(why) = control_record::evidence(layout, &record.bytes, end, &facts) else { return Ok(()) };
        let span = record.span.start..if end == End::Header { record.span.end } else { self.end };
        let (number, name) = (record.number, end.anomaly());
        Err(Error::data(format!("record {number}, offset {}: it is plainly a {name}: {why}", span.start))
            .with_help(format!("{}; if it is a row, add --accept {name}", describe_or_skip(layout, end, span)))
            .in_record(number, None))
    }
}

/// A record that a rule knows by its place is described, whatever words it has.
fn marker(layout: &Layout, record: &Kept, end: End) -> Option<String> {
    let position = if end == End::Header { Position::Number(1) } else { Position::Last };
    control_record::marker(layout, &record.bytes, end).filter(|_| !layout.positions.contains(&position))
}

/// The decoder leaves 0 under each null, so the values can be added as they lie.
fn sum(numbers: &ArrayRef) -> i128 {
    match numbers.data_type() {
        DataType::Int32 => {
            numbers.as_primitive::<Int32Type>().values().iter().map(|&n| i64::from(n)).sum::<i64>().into()
        }
        DataType::Int64 => numbers.as_primitive::<Int64Type>().values().iter().map(|&n| i128::from(n)).sum(),
        _ => numbers.as_primitive::<Decimal128Type>().values().iter().fold(0, |sum, &n| sum.wrapping_add(n)),
    }
}

/// Says how to read a header or trailer, or to pass over its bytes, `span`.
fn describe_or_skip(layout: &Layout, end: End, span: Range<u64>) -> String {
    let describe = "describe it in the copybook, and choose it with a --when rule or a pipeline's `record`";
    match (layout.framing, end) {
        // A block or a file header describes its records.
        (Framing::Described { blocked: true, .. } | Framing::FixedBlocks { .. }, _)
        | (Framing::MicroFocus(_) | Framing::Ims { .. }, _) => describe.into(),
        (_, End::Header) => format!("to drop it, add --skip-head {}; or {describe}", span.end),
        (_, End::Trailer) => {
            let bytes = layout.options.skip_tail as u64 + span.end - span.start;
            format!("to drop it, add --skip-tail {bytes}; or {describe}")
        }
    }
}

/// The error for a fault in the record of `cut` with this index, with what its place in the file may have to do with it.
pub(super) fn explain(layout: &Layout, cut: &Cut, bytes: &[u8], index: usize, reason: String) -> Error {
    let record = Kept::of(layout, cut, bytes, index);
    let is_last = index + 1 == cut.records.len();
    if let Some(line) = ShortLine::of(layout, cut, bytes).filter(|_| is_last) {
        return Error::data(format!("{reason}; {}", line.describe(record.length))).with_help("transfer it again");
    }
    if record.length > 8 && cut.records[index..].iter().all(|later| is_low_values(&bytes[later.range()])) {
        return Error::data(format!(
            "{reason}; the record is all low-values, as in a file that was allocated but not filled"
        ))
        .with_help(SKIP_LOW_VALUES);
    }
    for (end, is_there) in [(End::Header, record.number == 1), (End::Trailer, is_last)] {
        if let Some(word) = marker(layout, &record, end).filter(|_| is_there) {
            return Error::data(format!("{reason}; it has {word}, so it may be a {}", end.anomaly()))
                .with_help(describe_or_skip(layout, end, record.span));
        }
    }
    Error::data(reason)
}
