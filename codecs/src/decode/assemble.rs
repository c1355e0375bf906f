//! The part of decoding that depends on earlier chunks: parents, control totals and counts.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
};
use arrow_select::concat::concat;
use arrow_select::filter::filter;
use arrow_select::take::take;
use nybble_diagnostics::{Error, Result};

use super::chunk::Decoded;
use super::ends::Ends;
use super::tables::{Link, Output};
use super::totals::Tally;
use super::{Batch, Event, FileSummary};

/// One output's rows in a chunk, rejected ones included.
#[derive(Clone)]
pub(super) struct Rows {
    pub(super) columns: Vec<ArrayRef>,
    pub(super) records: Int64Array,
    /// For occurrences, each one's row in its parent.
    pub(super) parents: Vec<u32>,
}

/// Assembles one file.
pub(super) struct Assembler {
    outputs: Arc<[Output]>,
    pub(super) summary: FileSummary,
    pub(super) ends: Ends,
    /// By output. A split has none, as it sees only some of the records.
    tallies: Vec<Tally>,
    /// For each output that is a parent, its last row in earlier chunks.
    latest: Vec<Option<Rows>>,
    /// The latest record whose type is unknown because it matched no rule.
    untyped: i64,
    /// For each output, its last row in earlier chunks was rejected.
    latest_rejected: Vec<bool>,
}

impl Assembler {
    pub(super) fn new(outputs: &Arc<[Output]>, file: usize, is_whole: bool) -> Self {
        Self {
            summary: FileSummary { file, ..FileSummary::default() },
            ends: Ends::default(),
            tallies: outputs.iter().filter(|_| is_whole).map(|_| Tally::default()).collect(),
            latest: vec![None; outputs.len()],
            untyped: 0,
            latest_rejected: vec![false; outputs.len()],
            outputs: Arc::clone(outputs),
        }
    }

    /// Takes in a record from before a split, which gives no row and counts for nothing.
    pub(super) fn parent(&mut self, decoded: Decoded) -> Result<()> {
        self.chunk(decoded, &mut VecDeque::new())?;
        self.summary = FileSummary { file: self.summary.file, ..FileSummary::default() };
        self.ends = Ends::default();
        Ok(())
    }

    pub(super) fn chunk(&mut self, decoded: Decoded, events: &mut VecDeque<Event>) -> Result<()> {
        let Decoded { mut rows, rejects, untyped, counts, ends, lengths, .. } = decoded;
        self.ends.append(ends);
        let rejected: Vec<i64> = rejects.iter().map(|reject| reject.record as i64).collect();
        let outputs = Arc::clone(&self.outputs);
        for (index, output) in outputs.iter().enumerate() {
            match &output.link {
                Link::None => {}
                Link::Latest { parent, carry } => {
                    let carried = self.carry(&rows, (index, *parent), carry, &rejected, &untyped)?;
                    rows[index].columns.extend(carried);
                }
                Link::Occurrence { parent, keys } => {
                    let front = occurrence_keys(&rows[index], &rows[*parent], keys)?;
                    rows[index].columns.splice(0..0, front);
                }
            }
        }
        for (index, output) in outputs.iter().enumerate() {
            if let (Some(plan), Some(tally)) = (&output.totals, self.tallies.get_mut(index)) {
                tally.update(plan, index, &rows)?;
            }
            if let Link::Latest { parent, .. } = output.link
                && let Some(last) = rows[parent].records.len().checked_sub(1)
            {
                let Rows { columns, records, .. } = &rows[parent];
                let columns = columns.iter().map(|column| column.slice(last, 1)).collect();
                self.latest[parent] = Some(Rows { columns, records: records.slice(last, 1), parents: Vec::new() });
                self.latest_rejected[parent] = rejected.binary_search(&records.value(last)).is_ok();
            }
        }
        self.untyped = untyped.last().copied().unwrap_or(self.untyped);
        self.summary.records += counts.records;
        self.summary.rejected += rejects.len() as u64;
        self.summary.nulled += counts.nulled;
        self.summary.invalid_in_alternatives += counts.invalid_in_alternatives;
        self.summary.blank_lines += counts.blank_lines;
        self.summary.empty_slots += counts.empty_slots;
        self.summary.low_value_records += counts.low_value_records;

        events.extend(rejects.into_iter().map(Event::Rejected));
        for (output, rows) in outputs.iter().zip(rows) {
            let Some(table) = output.table else { continue };
            let Rows { columns, records, .. } = without(rows, &rejected)?;
            if !records.is_empty() {
                let options = RecordBatchOptions::new().with_row_count(Some(records.len()));
                let rows = RecordBatch::try_new_with_options(Arc::clone(&output.schema), columns, &options)?;
                let lengths = lengths.as_deref().map(|all| lengths_of(&records, all));
                events.push_back(Event::Batch(Batch { file: self.summary.file, table, rows, records, lengths }));
            }
        }
        Ok(())
    }

    /// The number of an output's latest record before `record`, or 0.
    fn latest_before(&self, rows: &[Rows], output: usize, record: i64) -> (usize, i64) {
        let records = rows[output].records.values();
        let count = records.partition_point(|&other| other < record);
        let earlier = || self.latest[output].as_ref().map_or(0, |latest| latest.records.value(0));
        (count, count.checked_sub(1).map_or_else(earlier, |last| records[last]))
    }

    /// The columns that each row of `child` takes from its parent.
    fn carry(
        &self,
        rows: &[Rows],
        (child, parent): (usize, usize),
        carry: &[Option<usize>],
        rejected: &[i64],
        untyped: &[i64],
    ) -> Result<Vec<ArrayRef>> {
        let earlier = self.latest[parent].as_ref();
        let above = |&output: &usize| {
            if let Link::Latest { parent, .. } = self.outputs[output].link { Some(parent) } else { None }
        };
        let ancestors: Vec<usize> = std::iter::successors(Some(parent), above).skip(1).collect();
        let parent_row = |&record: &i64| {
            let (count, number) = self.latest_before(rows, parent, record);
            let is_rejected =
                if count == 0 { self.latest_rejected[parent] } else { rejected.binary_search(&number).is_ok() };
            let unknown = untyped[..untyped.partition_point(|&other| other < record)].last().unwrap_or(&self.untyped);
            let (own, theirs) = (&self.outputs[child].label, &self.outputs[parent].label);
            let why = if *unknown > number {
                format!("this {own} record may belong to record {unknown}, which was rejected")
            } else if number == 0 || ancestors.iter().any(|&above| self.latest_before(rows, above, record).1 > number) {
                format!("this {own} record has no {theirs} record before it")
            } else if is_rejected {
                format!("this {own} record belongs to record {number}, which was rejected")
            } else {
                return Ok((count + usize::from(earlier.is_some()) - 1) as u32);
            };
            let error = Error::data(format!("record {record}: {why}")).in_record(record.cast_unsigned(), None);
            Err(error.with_help("mend the file, or have it sent again"))
        };
        let indices =
            UInt32Array::from(rows[child].records.values().iter().map(parent_row).collect::<Result<Vec<_>>>()?);
        let column = |&column: &Option<usize>| {
            let sources = earlier.into_iter().chain([&rows[parent]]);
            let pieces: Vec<&dyn Array> =
                sources.map(|rows| column.map_or(&rows.records as &dyn Array, |at| &rows.columns[at])).collect();
            Ok(take(&concat(&pieces)?, &indices, None)?)
        };
        carry.iter().map(column).collect()
    }

    pub(super) fn finish(mut self) -> Result<FileSummary> {
        for (output, tally) in self.outputs.iter().zip(&self.tallies) {
            if let Some(plan) = &output.totals {
                self.summary.totals.extend(tally.finish(plan, &output.label)?);
            }
        }
        Ok(self.summary)
    }
}

/// `all` has each record's number and length, in order.
fn lengths_of(records: &Int64Array, all: &[(i64, i32)]) -> Int32Array {
    records.values().iter().map(|&record| all[all.partition_point(|other| other.0 < record)].1).collect()
}

/// The parent's keys for each occurrence, then its index from 1.
fn occurrence_keys(child: &Rows, parent: &Rows, keys: &[usize]) -> Result<Vec<ArrayRef>> {
    let indices = UInt32Array::from(child.parents.clone());
    let mut columns =
        keys.iter().map(|&key| take(&parent.columns[key], &indices, None)).collect::<Result<Vec<_>, _>>()?;
    let numbers = child.parents.chunk_by(|a, b| a == b).flat_map(|siblings| 1..=siblings.len() as i32);
    columns.push(Arc::new(Int32Array::from_iter_values(numbers.collect::<Vec<_>>())));
    Ok(columns)
}

fn without(rows: Rows, rejected: &[i64]) -> Result<Rows> {
    if rejected.is_empty() {
        return Ok(rows);
    }
    let is_kept = |record: &i64| rejected.binary_search(record).is_err();
    let kept = BooleanArray::from(rows.records.values().iter().map(is_kept).collect::<Vec<_>>());
    Ok(Rows {
        columns: rows.columns.iter().map(|column| filter(column, &kept)).collect::<Result<_, _>>()?,
        records: rows.records.values().iter().copied().filter(is_kept).collect(),
        parents: Vec::new(),
    })
}
