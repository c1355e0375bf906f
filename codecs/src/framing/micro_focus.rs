//! Micro Focus COBOL's variable and relative files.
//!
//! A file header may come again further on, so that rejects, which each have one, are a file too.

use super::{Cut, Framer, Misframed, cut_off};
use crate::hex::Hex;

const HEADER: usize = 128;
/// From this length on, a record's own header has four bytes, and not two.
const LONG_RECORD: usize = 4095;
const SHORT_START: [u8; 4] = [0x30, 0x7E, 0, 0];
const LONG_START: [u8; 4] = [0x30, 0, 0, 0x7C];
const SEQUENTIAL: u8 = 1;
const RELATIVE: u8 = 3;
/// The first four bits of a record's header.
const DELETED: u8 = 2;
const DATA: u8 = 4;
/// The last byte of a slot that holds a record.
const PRESENT: u8 = 0x0A;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct MicroFocus {
    pub(crate) is_relative: bool,
    /// Of a relative file's records, where it has no header.
    pub(crate) length: usize,
    /// The layout would be shorter with this compiler's own sizes of binary fields.
    pub(crate) has_other_sizes: bool,
}

/// A file's header.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Header {
    /// The bytes of each record's own header.
    word: usize,
    organization: u8,
    is_compressed: bool,
    longest: usize,
}

impl Header {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let header: &[u8; HEADER] = bytes.first_chunk()?;
        let word = [(SHORT_START, 2), (LONG_START, 4)].into_iter().find(|(start, _)| header.starts_with(start))?.1;
        let longest = u32::from_be_bytes(*header[54..].first_chunk()?) as usize;
        let (organization, is_compressed) = (header[39], header[41] != 0);
        (1..=3).contains(&organization).then_some(Self { word, organization, is_compressed, longest })
    }

    fn new(is_relative: bool, longest: usize) -> Self {
        let organization = if is_relative { RELATIVE } else { SEQUENTIAL };
        Self { word: if longest < LONG_RECORD { 2 } else { 4 }, organization, is_compressed: false, longest }
    }

    /// The format that reads its file, or why none does.
    pub(crate) fn format(self) -> Result<&'static str, &'static str> {
        match self.organization {
            _ if self.is_compressed => Err("a compressed Micro Focus file; have REBUILD write it uncompressed"),
            SEQUENTIAL => Ok("mf-variable"),
            RELATIVE => Ok("mf-relative"),
            _ => Err("a Micro Focus indexed file; have REBUILD write it as a sequential one"),
        }
    }

    fn write(self, out: &mut Vec<u8>) {
        let mut header = [0; HEADER];
        header[..4].copy_from_slice(if self.word == 2 { &SHORT_START } else { &LONG_START });
        (header[37], header[39], header[48], header[61]) = (0x3E, self.organization, 1, 1);
        header[54..58].copy_from_slice(&(self.longest as u32).to_be_bytes());
        out.extend(header);
    }

    /// The bytes that a record of this length takes, with its header and padding.
    fn slot(self, length: usize) -> usize {
        match self.organization {
            RELATIVE => self.word + self.longest + 2,
            _ => (self.word + length).next_multiple_of(4),
        }
    }

    fn write_record(self, record: &[u8], out: &mut Vec<u8>) {
        let end = out.len() + self.slot(record.len());
        let word = u32::from(DATA) << (8 * self.word - 4) | record.len() as u32;
        out.extend_from_slice(&word.to_be_bytes()[4 - self.word..]);
        out.extend_from_slice(record);
        out.resize(end, b' ');
        if self.organization == RELATIVE {
            out[end - 2..].copy_from_slice(&[b'\r', PRESENT]);
        }
    }
}

impl MicroFocus {
    pub(super) fn write_file_header(self, out: &mut Vec<u8>) {
        if !self.is_relative {
            Header::new(false, self.length).write(out);
        }
    }

    /// A relative file is written with fixed records, as on Unix.
    pub(super) fn write(self, record: &[u8], out: &mut Vec<u8>) {
        match self.is_relative {
            true => out.extend(record.iter().chain(&[PRESENT])),
            false => Header::new(false, self.length).write_record(record, out),
        }
    }

    pub(super) fn write_alone(self, record: &[u8], out: &mut Vec<u8>) {
        let header = Header::new(self.is_relative, self.length.max(record.len()));
        header.write(out);
        header.write_record(record, out);
    }

    fn check(self, header: Header) -> Result<Header, String> {
        let format = header.format().map_err(|what| format!("it is {what}"))?;
        let (most, length) = (header.longest, self.length);
        match () {
            () if (header.organization == RELATIVE) != self.is_relative => Err(format!("it needs --format {format}")),
            () if most > crate::limits::RECORD_LENGTH => Err(format!("its header allows records of {most} bytes")),
            () if self.has_other_sizes && most < length => Err(format!(
                "its records have at most {most} bytes, and the copybook {length}; Micro Focus's own are --binary-sizes 1-8"
            )),
            () => Ok(header),
        }
    }
}

/// For each of the first slots, whether it holds a record. `None` unless each has a marker of `width` bytes.
fn markers(bytes: &[u8], length: usize, width: usize) -> Option<Vec<bool>> {
    let is_present = |slot: &[u8]| match slot[length..] {
        [PRESENT] | [b'\r', PRESENT] => Some(true),
        [0] | [b'\r' | 0, 0] => Some(false),
        _ => None,
    };
    bytes.chunks_exact(length + width).take(4096).map(is_present).collect()
}

/// Whether `bytes` start a relative file with records of `length` bytes, of which some are there and some not.
pub(crate) fn has_empty_slots(bytes: &[u8], length: usize) -> bool {
    [1, 2].into_iter().filter_map(|width| markers(bytes, length, width)).any(|all| {
        let present = all.iter().filter(|&&is_present| is_present).count();
        (2..all.len()).contains(&present)
    })
}

impl Framer {
    pub(super) fn micro_focus(
        &mut self,
        input: &[u8],
        at_end: bool,
        file: MicroFocus,
        cut: &mut Cut,
    ) -> Result<(), Misframed> {
        while self.has_room(cut) && cut.consumed < input.len() {
            let (at, rest) = (cut.consumed, &input[cut.consumed..]);
            if !at_end && rest.len() < HEADER {
                break;
            }
            if let Some(header) = Header::parse(rest).filter(|_| self.carried.marker == 0) {
                self.carried.header = Some(file.check(header).map_err(|why| (at, why))?);
                cut.consumed += HEADER;
                continue;
            }
            let slot = match self.carried.header {
                Some(header) => variable_slot(header, rest),
                None if file.is_relative => self.fixed_slot(file.length, rest, at_end),
                None => Err("it does not start with a Micro Focus file header".into()),
            };
            let Slot { record, needed, size } = slot.map_err(|why| (at, why))?;
            if rest.len() < if at_end { needed } else { size } {
                return if at_end { Err((at, cut_off("record", needed, rest.len()))) } else { Ok(()) };
            }
            match record {
                Some(record) => cut.push(at + record.start, record.len()),
                None => cut.empty_slots += 1,
            }
            cut.consumed += size.min(rest.len());
        }
        Ok(())
    }

    /// Its marker has one byte on Unix, and two on Windows.
    fn fixed_slot(&mut self, length: usize, rest: &[u8], at_end: bool) -> Result<Slot, String> {
        if self.carried.marker == 0 && (at_end || rest.len() >= 2 * (length + 2)) {
            let fit = |width: &usize| markers(rest, length, *width).map(|all| all.iter().filter(|&&it| it).count());
            let divides = |width: &usize| !at_end || rest.len().is_multiple_of(length + width);
            self.carried.marker = [2, 1].into_iter().max_by_key(|width| (fit(width), divides(width))).unwrap_or(1);
        }
        let size = if self.carried.marker == 0 { 2 * (length + 2) } else { length + self.carried.marker };
        let record = match rest.get(length..size) {
            None | Some([0] | [b'\r' | 0, 0]) => None,
            Some([PRESENT] | [b'\r', PRESENT]) => Some(0..length),
            Some(other) => return Err(format!("{} is not a slot's marker, after {length} bytes", Hex(other))),
        };
        Ok(Slot { record, needed: size, size })
    }
}

struct Slot {
    record: Option<std::ops::Range<usize>>,
    /// The last record of a sequential file may lack its padding.
    needed: usize,
    size: usize,
}

fn variable_slot(header: Header, rest: &[u8]) -> Result<Slot, String> {
    let Some(word) = rest.get(..header.word) else { return Err(cut_off("record header", header.word, rest.len())) };
    let length = word[1..].iter().fold(usize::from(word[0] & 0xF), |length, &byte| length << 8 | usize::from(byte));
    let (size, is_relative) = (header.slot(length), header.organization == RELATIVE);
    let is_marked = !is_relative || rest.get(size - 1) == Some(&PRESENT);
    let record = match word[0] >> 4 {
        _ if is_relative && rest.get(size - 1).is_some_and(|last| ![0, PRESENT].contains(last)) => {
            return Err(format!("{} is not a slot's marker", Hex(&rest[size - 2..size])));
        }
        _ if !is_marked => None,
        DATA if length <= header.longest => Some(header.word..header.word + length),
        DELETED if length <= crate::limits::RECORD_LENGTH => None,
        _ => return Err(format!("{} is not the header of a record of up to {} bytes", Hex(word), header.longest)),
    };
    Ok(Slot { record, needed: if is_relative { size } else { header.word + length }, size })
}
