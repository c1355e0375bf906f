//! Where one record ends and the next begins. Nothing here does I/O or reads values.

mod descriptor;
mod write;

use std::ops::Range;

use nybble_diagnostics::Error;

pub(crate) use self::descriptor::Descriptor;
use crate::limits;

/// How records are delimited.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    Fixed(usize),
    /// Record descriptor words, in blocks or not.
    Described {
        descriptor: Descriptor,
        blocked: bool,
    },
    Lines {
        ebcdic: bool,
    },
    /// Each record's content gives its length.
    Measured,
}

impl Framing {
    /// The bytes before a record that are not part of it.
    pub(crate) fn prefix(self) -> usize {
        if matches!(self, Self::Described { .. }) { descriptor::WORD } else { 0 }
    }
}

/// Finds a record's length from the bytes that start with it. They run on for [`Framer::longest`] bytes, or to the end.
pub(crate) type Measure<'a> = dyn FnMut(&[u8]) -> Result<usize, String> + 'a;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) start: u32,
    pub(crate) length: u32,
    /// From [`Cut::first_number`]. Blank lines are not records, but have numbers.
    pub(crate) number: u32,
}

impl Record {
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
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
    pub(crate) blank_lines: u64,
    /// Records of low-values that were taken out of `records`.
    pub(crate) low_value_records: u64,
    /// Its last record ends the file, and has no line end.
    pub(crate) lacks_line_end: bool,
    /// Spanned records with their segments joined. If there are `seams`, all the records are here, not in the input.
    pub(crate) joined: Vec<u8>,
    /// Where each segment starts in `joined`, and in the input.
    seams: Vec<(usize, usize)>,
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

    pub(crate) fn number(&self, record: Record) -> u64 {
        self.first_number + u64::from(record.number)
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
        let number = (self.records.len() as u64 + self.blank_lines) as u32;
        self.records.push(Record { start: start as u32, length: length as u32, number });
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
    /// Bytes left in the current block.
    in_block: usize,
    /// A spanned record has been seen, so records are copied from here on.
    joining: bool,
}

/// What stopped a cut: an offset in its input, and why.
type Misframed = (usize, String);

impl Framer {
    pub(crate) fn new(framing: Framing, longest: usize, size: CutSize) -> Self {
        Self { framing, size, longest, offset: 0, next_number: 1, in_block: 0, joining: false }
    }

    /// Notes that the next input starts further on in the file.
    pub(crate) fn skip(&mut self, bytes: u64, records: u64) {
        self.offset += bytes;
        self.next_number += records;
    }

    /// Takes records from the start of `input`. A cut that consumes nothing and has no error needs more input.
    pub(crate) fn cut(&mut self, input: &[u8], at_end: bool, measure: &mut Measure<'_>) -> Cut {
        let mut cut = Cut { offset: self.offset, first_number: self.next_number, ..Cut::default() };
        let outcome = match self.framing {
            Framing::Fixed(length) => self.fixed(input, at_end, length, &mut cut),
            Framing::Described { descriptor, blocked } => self.described(input, at_end, descriptor, blocked, &mut cut),
            Framing::Lines { ebcdic } => self.lines(input, at_end, ebcdic, &mut cut),
            Framing::Measured => self.measured(input, at_end, measure, &mut cut),
        };
        self.skip(cut.consumed as u64, cut.records.len() as u64 + cut.blank_lines);
        cut.error = outcome.err().map(|(at, why)| {
            Error::data(format!("record {}, offset {}: {why}", self.next_number, cut.offset + at as u64))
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

    fn lines(&self, input: &[u8], at_end: bool, ebcdic: bool, cut: &mut Cut) -> Result<(), Misframed> {
        const BOM: &[u8] = b"\xEF\xBB\xBF";
        const DOS_END_OF_FILE: &[u8] = b"\x1A";
        if self.offset == 0 && !ebcdic && input.starts_with(BOM) {
            cut.consumed = BOM.len();
        }
        let [newline, line_feed] = line_ends(ebcdic);
        while self.has_room(cut) && cut.consumed < input.len() {
            let rest = &input[cut.consumed..];
            let searched = &rest[..rest.len().min(limits::RECORD_LENGTH + 2)];
            let (line, used) = match memchr::memchr2(newline, line_feed, searched) {
                Some(end) => (&rest[..end], end + 1),
                None if searched.len() > limits::RECORD_LENGTH + 1 => {
                    return Err((cut.consumed, format!("no line end comes within {} bytes", limits::RECORD_LENGTH)));
                }
                None if at_end && !ebcdic && rest == DOS_END_OF_FILE => {
                    cut.consumed += 1;
                    break;
                }
                None if at_end => {
                    cut.lacks_line_end = !rest.ends_with(b"\r");
                    (rest, rest.len())
                }
                None => break,
            };
            match line.strip_suffix(b"\r").unwrap_or(line).len() {
                0 => cut.blank_lines += 1,
                length => cut.push(cut.consumed, length),
            }
            cut.consumed += used;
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

/// z/OS ends EBCDIC lines with NL, and `iconv` with LF.
pub(crate) fn line_ends(ebcdic: bool) -> [u8; 2] {
    if ebcdic { [0x15, 0x25] } else { [b'\n'; 2] }
}

pub(crate) fn uneven_size(size: u64, length: usize) -> String {
    let (records, left) = (size / length as u64, size % length as u64);
    format!("{size} bytes is not a multiple of the record length, {length}: {left} left over after {records} records")
}

fn cut_off(what: &str, length: usize, left: usize) -> String {
    format!("the {what} needs {length} bytes, but the file ends after {left}")
}
