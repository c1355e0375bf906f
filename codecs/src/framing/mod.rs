//! Where one record ends and the next begins. Nothing here does I/O or reads values.

mod descriptor;
mod ims;
mod lines;
mod micro_focus;
mod write;

use std::ops::Range;

use nybble_diagnostics::Error;
use serde::{Deserialize, Serialize};

pub(crate) use self::descriptor::Descriptor;
pub(crate) use self::ims::{NAME as SEGMENT_NAME, is_unload as is_ims_unload};
pub(crate) use self::lines::{Lines, line_ends, narrow};
pub(crate) use self::micro_focus::{Header as MicroFocusHeader, MicroFocus, has_empty_slots};
use crate::hex::Hex;
use crate::kernel::prefetch;
use crate::limits;

/// The bytes that are fetched ahead of a length, since each says where the next is.
const AHEAD: Range<usize> = 2048..2048 + 256;

/// How records are delimited.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    Fixed(usize),
    /// Record descriptor words, in blocks or not.
    Described {
        descriptor: Descriptor,
        blocked: bool,
    },
    /// Fixed records in blocks that have descriptor words.
    FixedBlocks {
        descriptor: Descriptor,
        length: usize,
    },
    /// Each after a four-byte length.
    Prefixed,
    MicroFocus(MicroFocus),
    Ims {
        /// No rule tells one type of segment from another.
        is_one_type: bool,
    },
    Lines(Lines),
    /// Each record's content gives its length.
    Measured,
}

impl Framing {
    /// The bytes before a record that are not part of it.
    pub(crate) fn prefix(self) -> usize {
        if matches!(self, Self::Described { .. } | Self::Prefixed) { descriptor::WORD } else { 0 }
    }

    /// The length that every record has.
    pub(crate) fn fixed_length(self) -> Option<usize> {
        match self {
            Self::Fixed(length) | Self::FixedBlocks { length, .. } => Some(length),
            _ => None,
        }
    }

    /// The length that records are padded to when they are written.
    pub(crate) fn padded_length(self) -> Option<usize> {
        match self {
            Self::MicroFocus(MicroFocus { is_relative: true, length, .. }) => Some(length),
            _ => self.fixed_length(),
        }
    }

    /// Something beside the records says where each is.
    pub(crate) fn has_lengths(self) -> bool {
        !matches!(self, Self::Fixed(_) | Self::Lines(_) | Self::Measured)
    }
}

/// Finds a record's length from the bytes that start with it. They run on for [`Framer::longest`] bytes, or to the end.
pub(crate) type Measure<'a> = dyn FnMut(&[u8]) -> Result<usize, String> + 'a;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) start: u32,
    pub(crate) length: u32,
    /// From [`Cut::first_number`]. Blank lines and empty slots are not records, but have numbers.
    pub(crate) number: u32,
}

impl Record {
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

/// All that cutting needs in order to start in the middle of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) offset: u64,
    pub(crate) first_record: u64,
    /// Blank lines and empty slots have numbers, but do not count here.
    pub(crate) records_before: u64,
    carried: Carried,
}

/// What earlier bytes have said about those that follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Carried {
    /// Bytes left in the current block.
    in_block: usize,
    /// Lines end in U+0085.
    has_next_line: bool,
    header: Option<MicroFocusHeader>,
    /// The bytes that follow each record of a relative file with no header, once that is known.
    marker: usize,
}

impl Checkpoint {
    /// Before the record with this index, where nothing is carried from one record to the next.
    pub(crate) fn at(offset: u64, index: u64) -> Self {
        Self { offset, first_record: index + 1, records_before: index, carried: Carried::default() }
    }
}

/// A run of whole records.
#[derive(Default)]
pub(crate) struct Cut {
    pub(crate) records: Vec<Record>,
    /// Bytes of input used.
    pub(crate) consumed: usize,
    /// In the file, of the first byte used.
    pub(crate) offset: u64,
    pub(crate) first_number: u64,
    carried: Carried,
    pub(crate) blank_lines: u64,
    /// Places of records that were deleted, or never written.
    pub(crate) empty_slots: u64,
    /// How many records its file has before it, unless they have left their file.
    pub(crate) records_before: Option<u64>,
    /// No record comes after its own.
    pub(crate) is_last: bool,
    /// Records of low-values that were taken out of `records`.
    pub(crate) low_value_records: u64,
    /// Its last record ends the file, and has no line end.
    pub(crate) lacks_line_end: bool,
    /// Spanned records with their segments joined. If there are `seams`, all the records are here, not in the input.
    pub(crate) joined: Vec<u8>,
    /// Where each segment starts in `joined`, and in the input.
    seams: Vec<(usize, usize)>,
    /// `joined` has a byte for each character of the input.
    is_narrowed: bool,
    /// What is wrong with the input after these records.
    pub(crate) error: Option<Error>,
}

impl Cut {
    /// The bytes that the records' ranges refer to.
    pub(crate) fn bytes<'a>(&'a self, input: &'a [u8]) -> &'a [u8] {
        if self.seams.is_empty() { input } else { &self.joined }
    }

    /// The offset in the file of a position in [`Self::bytes`].
    pub(crate) fn file_offset(&self, position: usize) -> u64 {
        let seam = self.seams[..self.seams.partition_point(|seam| seam.0 <= position)].last();
        self.offset + seam.map_or(position, |&(joined, input)| input + position - joined) as u64
    }

    /// The bytes that hold what is at `range` of [`Self::bytes`] as the file has it, and where in them it is.
    #[inline]
    pub(crate) fn original<'a>(&'a self, input: &'a [u8], range: Range<usize>) -> (&'a [u8], Range<usize>) {
        let widened = |position| (self.file_offset(position) - self.offset) as usize;
        if self.is_narrowed { (input, widened(range.start)..widened(range.end)) } else { (self.bytes(input), range) }
    }

    pub(crate) fn number(&self, record: Record) -> u64 {
        self.first_number + u64::from(record.number)
    }

    /// Where it starts.
    pub(crate) fn checkpoint(&self) -> Checkpoint {
        let records_before = self.records_before.unwrap_or_default();
        Checkpoint { offset: self.offset, first_record: self.first_number, records_before, carried: self.carried }
    }

    /// Takes out all records but the one at `index`, which keeps its number and its place in the file.
    pub(crate) fn keep_only(&mut self, index: usize) {
        self.is_last &= index + 1 == self.records.len();
        self.records_before = self.records_before.map(|before| before + index as u64);
        self.records = vec![self.records[index]];
    }

    /// Takes out the records that are all low-values. The others keep their numbers.
    pub(crate) fn skip_low_values(&mut self, input: &[u8]) {
        let mut records = std::mem::take(&mut self.records);
        let count = records.len();
        records.retain(|record| !is_low_values(&self.bytes(input)[record.range()]));
        self.low_value_records = (count - records.len()) as u64;
        self.records = records;
    }

    fn push(&mut self, start: usize, length: usize) {
        self.records.push(Record { start: start as u32, length: length as u32, number: self.numbers() as u32 });
    }

    fn numbers(&self) -> u64 {
        self.records.len() as u64 + self.blank_lines + self.empty_slots
    }
}

/// The most that one cut takes, unless a single record is longer.
#[derive(Clone, Copy)]
pub(crate) struct CutSize {
    pub(crate) records: usize,
    pub(crate) bytes: usize,
}

/// Cuts one file into runs of records.
#[derive(Clone)]
pub(crate) struct Framer {
    framing: Framing,
    size: CutSize,
    /// The length of the layout's longest record.
    longest: usize,
    offset: u64,
    next_number: u64,
    carried: Carried,
    /// A spanned record has been seen, so records are copied from here on.
    joining: bool,
    records: u64,
    unload: ims::Unload,
}

/// What stopped a cut: an offset in its input, and why.
type Misframed = (usize, String);

impl Framer {
    pub(crate) fn new(framing: Framing, longest: usize, size: CutSize) -> Self {
        Self {
            framing,
            size,
            longest,
            offset: 0,
            next_number: 1,
            carried: Carried::default(),
            joining: false,
            records: 0,
            unload: ims::Unload::default(),
        }
    }

    /// Notes that the next input starts further on in the file.
    pub(crate) fn skip(&mut self, bytes: u64, records: u64) {
        self.offset += bytes;
        self.next_number += records;
    }

    /// Notes that the next input starts at a checkpoint.
    pub(crate) fn resume(&mut self, Checkpoint { offset, first_record, records_before, carried }: Checkpoint) {
        (self.offset, self.next_number, self.records) = (offset, first_record, records_before);
        self.carried = carried;
    }

    /// Of the next input.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    /// From now on a cut ends with the record that reaches this many bytes, at the latest.
    pub(crate) fn limit_cuts(&mut self, bytes: u64) {
        self.size.bytes = self.size.bytes.min(usize::try_from(bytes).unwrap_or(usize::MAX));
    }

    /// Takes records from the start of `input`. A cut that consumes nothing and has no error needs more input.
    pub(crate) fn cut(&mut self, input: &[u8], at_end: bool, measure: &mut Measure<'_>) -> Cut {
        let mut cut =
            Cut { offset: self.offset, first_number: self.next_number, carried: self.carried, ..Cut::default() };
        let outcome = match self.framing {
            Framing::Fixed(length) => self.fixed(input, at_end, length, &mut cut),
            Framing::Described { descriptor, blocked } => self.described(input, at_end, descriptor, blocked, &mut cut),
            Framing::FixedBlocks { descriptor, length } => self.blocks(input, at_end, descriptor, length, &mut cut),
            Framing::Prefixed => self.prefixed(input, at_end, &mut cut),
            Framing::MicroFocus(file) => self.micro_focus(input, at_end, file, &mut cut),
            Framing::Ims { is_one_type } => self.ims(input, at_end, is_one_type, &mut cut),
            Framing::Lines(lines) => self.lines(input, at_end, lines, &mut cut),
            Framing::Measured => self.measured(input, at_end, measure, &mut cut),
        };
        self.skip(cut.consumed as u64, cut.numbers());
        (cut.records_before, cut.is_last) = (Some(self.records), at_end && cut.consumed == input.len());
        self.records += cut.records.len() as u64;
        cut.error = outcome.err().map(|(at, why)| {
            Error::data(format!("record {}, offset {}: {why}", self.next_number, cut.offset + at as u64))
                .in_record(self.next_number, None)
        });
        cut
    }

    fn has_room(&self, cut: &Cut) -> bool {
        cut.records.len() < self.size.records && cut.consumed < self.size.bytes
    }

    fn fixed(&self, input: &[u8], at_end: bool, length: usize, cut: &mut Cut) -> Result<(), Misframed> {
        let count = (input.len() / length).min(self.size.records).min(self.size.bytes.div_ceil(length));
        let record = |index: u32| Record { start: index * length as u32, length: length as u32, number: index };
        cut.records = (0..count as u32).map(record).collect();
        cut.consumed = count * length;
        let left = input.len() - cut.consumed;
        if at_end && (1..length).contains(&left) {
            let size = (self.next_number - 1) * length as u64 + input.len() as u64;
            return Err((cut.consumed, uneven_size(size, length)));
        }
        Ok(())
    }

    fn prefixed(&self, input: &[u8], at_end: bool, cut: &mut Cut) -> Result<(), Misframed> {
        while self.has_room(cut) && cut.consumed < input.len() {
            let (at, rest) = (cut.consumed, &input[cut.consumed..]);
            prefetch(rest.get(AHEAD).unwrap_or_default());
            let lacks = |what, length, left| if at_end { Err((at, cut_off(what, length, left))) } else { Ok(()) };
            let Some((&word, rest)) = rest.split_first_chunk() else { return lacks("length", 4, rest.len()) };
            let length = u32::from_be_bytes(word) as usize;
            if length > limits::RECORD_LENGTH {
                return Err((at, format!("{} is not a record's length", Hex(&word))));
            }
            if rest.len() < length {
                return lacks("record", length, rest.len());
            }
            cut.push(at + word.len(), length);
            cut.consumed += word.len() + length;
        }
        Ok(())
    }

    fn measured(&self, input: &[u8], at_end: bool, measure: &mut Measure<'_>, cut: &mut Cut) -> Result<(), Misframed> {
        while self.has_room(cut) && cut.consumed < input.len() {
            let rest = &input[cut.consumed..];
            if rest.len() < self.longest && !at_end {
                break;
            }
            let length = measure(&rest[..rest.len().min(self.longest)]).map_err(|why| (cut.consumed, why))?;
            if length == 0 || length > rest.len() {
                return Err((cut.consumed, cut_off("record", length, rest.len())));
            }
            cut.push(cut.consumed, length);
            cut.consumed += length;
        }
        Ok(())
    }
}

pub(crate) fn is_low_values(record: &[u8]) -> bool {
    !record.is_empty() && record.chunks(64).all(|piece| piece.iter().fold(0, |any, byte| any | byte) == 0)
}

pub(crate) fn uneven_size(size: u64, length: usize) -> String {
    let (records, left) = (size / length as u64, size % length as u64);
    format!("{size} bytes is not a multiple of the record length, {length}: {left} left over after {records} records")
}

fn cut_off(what: &str, length: usize, left: usize) -> String {
    format!("the {what} needs {length} bytes, but the file ends after {left}")
}
