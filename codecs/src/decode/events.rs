//! What reading yields.

use arrow_array::{Int32Array, Int64Array, RecordBatch};
use serde::Serialize;

/// One step of reading. Events come in file order.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// Rows for a table.
    Batch(Batch),
    /// A record was set aside, under [`OnError::Reject`](crate::OnError::Reject).
    Rejected(Reject),
    /// A file has been read to its end, did not change meanwhile, and agrees with its control totals.
    FileDone(FileSummary),
}

/// Rows of one table from one file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The index of its input.
    pub file: usize,
    /// An index into [`Decoder::tables`](crate::Decoder::tables).
    pub table: usize,
    /// Never empty.
    pub rows: RecordBatch,
    /// Each row's record number in its file, from 1.
    pub records: Int64Array,
    /// The length of each row's record, if [`Decoder::with_lengths`](crate::Decoder::with_lengths) asked for it.
    pub lengths: Option<Int32Array>,
}

/// A record that could not be read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reject {
    /// The index of its input.
    pub file: usize,
    /// Its number in the file, from 1.
    pub record: u64,
    /// The record in the file's framing, so that rejects written end to end are a file of the same format.
    pub bytes: Vec<u8>,
    /// One line that gives the record, offset, field and bytes.
    pub reason: String,
}

/// What a file held.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FileSummary {
    /// The index of its input.
    #[serde(skip)]
    pub file: usize,
    /// Records of all types, rejected ones included.
    pub records: u64,
    /// Records set aside.
    pub rejected: u64,
    /// Invalid values made null by [`OnError::Null`](crate::OnError::Null).
    pub nulled: u64,
    /// Values that are null because they were invalid in an alternative that no rule chose.
    pub invalid_in_alternatives: u64,
    /// Empty lines, which are not records.
    pub blank_lines: u64,
    /// Places in a Micro Focus file whose records were deleted, or never written.
    pub empty_slots: u64,
    /// Records that [`LowValues::Skip`](crate::LowValues::Skip) left out, which `records` does not count.
    pub low_value_records: u64,
    /// Its control totals, added up over its trailers.
    pub totals: Vec<Total>,
}

/// A control total that the records bore out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Total {
    /// The trailer's column.
    pub name: String,
    /// An exact decimal.
    pub value: String,
}
