//! Decodes one run of records, apart from all others.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field as ArrowField;
use nybble_diagnostics::{Code, Error, Result};

use super::assemble::Rows;
use super::ends::{self, Ends};
use super::part::{PartReader, Spot};
use super::routes::Routes;
use super::{Decoder, FileSummary, Layout, Reject, foreign_text};
use crate::framing::{Cut, Record};
use crate::hex::Hex;
use crate::input::Rejected;
use crate::kernel::Invalid;
use crate::options::OnError;
use crate::plan::{Extent, Field, IfInvalid, Plan, Positioned, RECORD, Source, Stop, Visitor, Walk};

/// How many records ahead their counters and type codes are fetched.
const AHEAD: usize = 12;

pub(super) struct Decoded {
    /// By output.
    pub(super) rows: Vec<Rows>,
    pub(super) rejects: Vec<Reject>,
    /// The numbers of rejected records that matched no record type.
    pub(super) untyped: Vec<i64>,
    pub(super) counts: FileSummary,
    pub(super) ends: Ends,
    /// Each record's number and length, if they are wanted.
    pub(super) lengths: Option<Vec<(i64, i32)>>,
    /// Of input.
    pub(super) bytes: usize,
}

/// The rows of one frame.
#[derive(Clone, Default)]
pub(super) struct FrameRows {
    /// Each row's index in the chunk's records.
    pub(super) records: Vec<u32>,
    parents: Vec<u32>,
    /// For each of the parent's rows, it has this list.
    present: Vec<bool>,
}

/// Where one plan's parts are in a chunk.
pub(super) struct Placement<'a> {
    pub(super) plan: &'a Plan,
    pub(super) frames: Vec<FrameRows>,
    /// For each part, its place in those rows of its frame that have it.
    pub(super) spots: Vec<Vec<Spot>>,
    current: (u32, Record),
}

impl Visitor for Placement<'_> {
    #[inline]
    fn part(&mut self, part: usize, position: usize, _: usize) {
        let record = self.current.1;
        let row = self.frames[self.plan.parts[part].frame].records.len() as u32 - 1;
        let position = (position as u32).min(record.length);
        self.spots[part].push(Spot { row, start: record.start + position, available: record.length - position });
    }

    fn list(&mut self, frame: usize) {
        let row = self.parent_row(frame);
        self.frames[frame].present.resize(row, false);
        self.frames[frame].present.push(true);
    }

    fn row(&mut self, frame: usize) {
        let row = self.parent_row(frame);
        self.frames[frame].parents.push(row as u32);
        self.frames[frame].records.push(self.current.0);
    }
}

impl Placement<'_> {
    /// Begins the row of the chunk's record number `index`.
    #[inline]
    fn start(&mut self, index: u32, record: Record) -> &mut Self {
        self.current = (index, record);
        self.frames[RECORD].records.push(index);
        self
    }

    /// The index of the first record that has two fields which make different numbers of the same bytes, and those.
    fn first_clash(&self) -> Option<(u32, [&Field; 2])> {
        let first_record = |field: &Field| {
            let row = self.spots[field.part].first()?.row;
            Some(self.frames[self.plan.parts[field.part].frame].records[row as usize])
        };
        let clashes = self.plan.unruled.iter().filter(|set| set.is_checked).filter_map(|set| set.clash);
        let fields = clashes.map(|pair| pair.map(|field| &self.plan.fields[field]));
        fields.filter_map(|pair| Some((first_record(pair[0])?.max(first_record(pair[1])?), pair))).min_by_key(|it| it.0)
    }

    fn parent_row(&self, frame: usize) -> usize {
        self.frames[self.plan.frames[frame].parent.unwrap_or(RECORD)].records.len() - 1
    }

    fn columns(&self, frame: usize, fields: &[Option<ArrayRef>]) -> Result<Vec<ArrayRef>> {
        let column = |source| match source {
            Source::Field(field) => Ok(fields[field].clone().expect("each column's field is decoded")),
            Source::List(list) => self.list_array(list, self.frames[frame].records.len(), fields),
        };
        self.plan.frames[frame].columns.iter().map(|own| column(own.source)).collect()
    }

    fn list_array(&self, frame: usize, lists: usize, fields: &[Option<ArrayRef>]) -> Result<ArrayRef> {
        let (shape, rows) = (&self.plan.frames[frame], &self.frames[frame]);
        let mut columns = self.columns(frame, fields)?;
        let elements: ArrayRef = if shape.is_elementary {
            columns.swap_remove(0)
        } else {
            let members = shape.columns.iter().map(|column| self.plan.arrow_field(column)).collect();
            Arc::new(StructArray::try_new(members, columns, None)?)
        };
        let mut lengths = vec![0; lists];
        rows.parents.iter().for_each(|&parent| lengths[parent as usize] += 1);
        let nulls = NullBuffer::from_iter((0..lists).map(|row| rows.present.get(row) == Some(&true)));
        let element = Arc::new(ArrowField::new_list_field(elements.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(element, OffsetBuffer::from_lengths(lengths), elements, Some(nulls))?))
    }
}

struct Fault {
    /// In the chunk.
    position: usize,
    field: Option<String>,
    why: String,
}

/// What is wrong in a chunk.
#[derive(Default)]
pub(super) struct Faults {
    on_error: OnError,
    /// The first fault of each record, by the record's index.
    first: BTreeMap<u32, Fault>,
    /// The first sign that records hold different alternatives: a record's index, a position and what is there.
    unruled: Option<(u32, usize, String)>,
    /// The records that have no plan.
    untyped: Vec<Record>,
    counts: FileSummary,
}

impl Faults {
    /// A field whose `bytes`, at `position` in the chunk, are not a value.
    pub(super) fn field(&mut self, record: u32, field: &Field, (position, bytes): (usize, &[u8]), why: Invalid) {
        let message = || match field.sensitive {
            true => format!("field {} (sensitive): {why}", field.label),
            false => format!("field {}, bytes {}: {why}", field.label, Hex(bytes)),
        };
        match field.if_invalid {
            IfInvalid::Ignore => {}
            IfInvalid::Null => self.counts.invalid_in_alternatives += 1,
            IfInvalid::NeedRule => self.need_rule(record, position, message),
            IfInvalid::Policy if self.on_error == OnError::Null => self.counts.nulled += 1,
            IfInvalid::Policy if field.lenient => {
                self.record(record, (position, Some(field)), || {
                    format!("{}; if the record holds another alternative, add a --when rule", message())
                });
            }
            IfInvalid::Policy => self.record(record, (position, Some(field)), message),
        }
    }

    fn need_rule(&mut self, record: u32, position: usize, message: impl FnOnce() -> String) {
        if self.unruled.as_ref().is_none_or(|&(other, at, _)| (record, position) < (other, at)) {
            self.unruled = Some((record, position, message()));
        }
    }

    /// Fails if the records need a `when` rule. No policy sets that aside: the valid records are in doubt too.
    fn check_alternatives(&self, placements: &[Placement<'_>], cut: &Cut) -> Result<()> {
        let number = |index: u32| cut.number(cut.records[index as usize]);
        let invalid = self.unruled.as_ref().map(|(record, position, why)| {
            format!("record {}, offset {}: {why}", number(*record), cut.file_offset(*position))
        });
        let clash = placements.iter().filter_map(Placement::first_clash).min_by_key(|clash| clash.0);
        let clash = clash.map(|(record, [one, other])| {
            let record = number(record);
            format!("record {record}: {} and {} read the same bytes as different numbers", one.label, other.label)
        });
        let signs: Vec<_> = invalid.into_iter().chain(clash).collect();
        if signs.is_empty() {
            return Ok(());
        }
        let message = format!("{}; no `when` rule says which alternative a record holds", signs.join("; "));
        Err(Error::data(message).with_code(Code::MissingRule))
    }

    /// Keeps a fault unless an earlier one makes it moot.
    fn record(&mut self, record: u32, (position, field): (usize, Option<&Field>), message: impl FnOnce() -> String) {
        let rival = match self.on_error {
            OnError::Reject => self.first.get_key_value(&record),
            _ => self.first.first_key_value(),
        };
        if rival.is_none_or(|(&other, fault)| (record, position) < (other, fault.position)) {
            self.first
                .insert(record, Fault { position, field: field.map(|field| field.label.clone()), why: message() });
        }
    }
}

/// `file` is the input's index, and `rejected` its records that the caller sets aside.
pub(super) fn decode(
    decoder: &Decoder,
    (file, rejected): (usize, &Rejected),
    cut: &Cut,
    input: &[u8],
) -> Result<Decoded> {
    let layout = &*decoder.layout;
    let bytes = cut.bytes(input);
    let counts = FileSummary {
        records: cut.records.len() as u64,
        blank_lines: cut.blank_lines,
        empty_slots: cut.empty_slots,
        low_value_records: cut.low_value_records,
        ..FileSummary::default()
    };
    let mut faults = Faults { on_error: layout.options.on_error, counts, ..Faults::default() };
    let placements = place(layout, cut, bytes, &mut faults);
    foreign_text::check(layout, &placements, cut, bytes)?;

    let (mut rows, mut ends) = (Vec::new(), Ends::of(layout, cut, bytes));
    for (index, placement) in placements.iter().enumerate() {
        let mut fields = vec![None; placement.plan.fields.len()];
        for part in 0..placement.plan.parts.len() {
            PartReader { kernel: decoder.kernel, layout, placement, part, bytes, cut, input }
                .read(&mut fields, &mut faults);
        }
        if layout.sums_numbers {
            ends.add_sums(index, placement.plan, &fields);
        }
        for output in decoder.outputs.iter().filter(|output| output.plan == index) {
            let frame = &placement.frames[output.frame];
            let numbers = frame.records.iter().map(|&record| cut.number(cut.records[record as usize]) as i64);
            let (columns, parents) = (placement.columns(output.frame, &fields)?, frame.parents.clone());
            rows.push(Rows { columns, records: numbers.collect::<Vec<_>>().into(), parents });
        }
    }

    faults.check_alternatives(&placements, cut)?;
    let reject = |record: Record, reason: String| {
        if let Some(flags) = &layout.unstated_framing {
            let help = format!("to set an XMIT file's records aside, add {flags}, with which they can be read again");
            return Err(Error::data(reason).with_help(help));
        }
        let ((original, range), mut framed) = (cut.original(input, record.range()), Vec::new());
        layout.framing.write_as_read(original, range, &mut framed).map_err(|_| Error::data(&reason))?;
        Ok::<_, Error>(Reject { file, record: cut.number(record), bytes: framed, reason })
    };
    let mut rejects = Vec::new();
    for (&index, Fault { position, field, why }) in &faults.first {
        let record = cut.records[index as usize];
        let reason = format!("record {}, offset {}: {why}", cut.number(record), cut.file_offset(*position));
        // Among the rejects, it would no longer be in its place.
        if layout.options.on_error != OnError::Reject || layout.positioned(cut, record, &[]).is_some() {
            let error = ends::explain(layout, cut, bytes, index as usize, reason);
            return Err(error.in_record(cut.number(record), field.as_deref()));
        }
        rejects.push(reject(record, reason)?);
    }
    ends.note_rejects(&rejects);
    if !rejected.is_empty() {
        for (_, &record) in (0..).zip(&cut.records).filter(|(index, _)| !faults.first.contains_key(index)) {
            if let Some((number, why)) = rejected.get_key_value(&cut.number(record)) {
                rejects.push(reject(record, format!("record {number}: {why}"))?);
            }
        }
        rejects.sort_by_key(|reject| reject.record);
    }
    let untyped = faults.untyped.into_iter().map(|record| cut.number(record) as i64).collect();
    let length = |&record: &Record| (cut.number(record) as i64, record.length.cast_signed());
    let lengths = decoder.gives_lengths.then(|| cut.records.iter().map(length).collect());
    Ok(Decoded { rows, rejects, untyped, counts: faults.counts, ends, lengths, bytes: cut.consumed })
}

/// Finds each record's parts, by plan.
fn place<'a>(layout: &'a Layout, cut: &Cut, bytes: &[u8], faults: &mut Faults) -> Vec<Placement<'a>> {
    let records = &cut.records;
    let empty = |plan: &'a Plan| Placement {
        plan,
        frames: vec![FrameRows::default(); plan.frames.len()],
        spots: plan.parts.iter().map(|_| Vec::with_capacity(records.len() / layout.plans.len())).collect(),
        current: (0, Record { start: 0, length: 0, number: 0 }),
    };
    let mut placements: Vec<_> = layout.plans.iter().map(empty).collect();
    let check_length = |faults: &mut Faults, index: u32, record: Record, extent: Extent| {
        if let Err(why) = layout.check_length(&bytes[record.range()], extent) {
            faults.record(index, (record.start as usize, None), || why);
        }
    };
    if let ([only], []) = (placements.as_mut_slice(), layout.record_types.as_slice())
        && only.plan.is_flat()
    {
        let extent = Extent { needed: only.plan.parts[0].width, full: only.plan.length, is_guess: false };
        // A fixed length was checked against a flat plan when the layout was made.
        if layout.framing.fixed_length().is_none() || layout.unstated_framing.is_some() {
            (0..).zip(records).for_each(|(index, &record)| check_length(faults, index, record, extent));
        }
        only.frames[RECORD].records = (0..records.len() as u32).collect();
        let spot =
            |(row, record): (usize, &Record)| Spot { row: row as u32, start: record.start, available: record.length };
        only.spots[0] = records.iter().enumerate().map(spot).collect();
        return placements;
    }

    let (mut walk, mut routes) = (Walk::default(), Routes::default());
    for (index, &record) in (0..).zip(records) {
        let content = &bytes[record.range()];
        if let Some(later) = records.get(index as usize + AHEAD) {
            routes.prefetch(&bytes[later.range()]);
        }
        let positioned = layout.positioned(cut, record, content);
        let walked = match positioned.is_none().then(|| routes.of(layout, content, &mut walk)).flatten() {
            Some(route) => {
                route.replay(placements[route.plan].start(index, record));
                Ok(route.extent)
            }
            None => {
                let content = positioned.unwrap_or(Positioned::anywhere(content));
                layout
                    .classify(&content)
                    .inspect_err(|_| faults.untyped.push(record))
                    .and_then(|plan| walk.run(&layout.plans[plan], &content, placements[plan].start(index, record)))
            }
        };
        match walked {
            Ok(extent)
                if extent.is_guess && layout.plans.iter().flat_map(|plan| &plan.unruled).any(|set| set.is_checked) =>
            {
                faults.need_rule(index, record.range().end, || "a count is invalid in one of its alternatives".into());
            }
            Ok(extent) => check_length(faults, index, record, extent),
            Err(Stop::BadCount(..)) if faults.on_error == OnError::Null => faults.counts.nulled += 1,
            Err(Stop::BadCount(at, why) | Stop::NoRule(at, why)) => {
                faults.record(index, (record.start as usize + at.min(content.len()), None), || why);
            }
        }
    }
    placements
}
