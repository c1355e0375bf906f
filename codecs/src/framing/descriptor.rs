//! Record and block descriptor words: RECFM=V, VB and VBS.

use super::{AHEAD, Cut, Framer, Misframed, cut_off};
use crate::hex::Hex;
use crate::kernel::prefetch;
use crate::limits;
use crate::options::{ByteOrder, ReadOptions};

pub(super) const WORD: usize = 4;
/// In a block descriptor, says that the other 31 bits are the length.
const LARGE_BLOCK: u32 = 1 << 31;

/// Which piece of a record a descriptor stands before.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Segment {
    Whole = 0,
    First = 1,
    Last = 2,
    Middle = 3,
}

/// How a descriptor word holds a length.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Descriptor {
    little_endian: bool,
    excludes_itself: bool,
}

impl Descriptor {
    pub(crate) fn new(options: &ReadOptions) -> Self {
        Self { little_endian: options.rdw_order == ByteOrder::Little, excludes_itself: options.rdw_excludes_header }
    }

    /// What to add to the length of what follows a word, to get the number in it.
    fn own_size(self) -> usize {
        if self.excludes_itself { 0 } else { WORD }
    }

    /// The length of what follows, and which piece it is.
    pub(super) fn read(self, word: [u8; WORD]) -> Option<(usize, Segment)> {
        let (length, segment) = match (word, self.little_endian) {
            ([high, low, code @ 0..=3, 0], false) => {
                ([high, low], [Segment::Whole, Segment::First, Segment::Last, Segment::Middle][usize::from(code)])
            }
            ([0, 0, low, high], true) => ([high, low], Segment::Whole),
            _ => return None,
        };
        Some((usize::from(u16::from_be_bytes(length)).checked_sub(self.own_size())?, segment))
    }

    fn read_block(self, word: [u8; WORD], least: usize) -> Option<usize> {
        let large = u32::from_be_bytes(word);
        let length = match self.read(word) {
            _ if !self.little_endian && large & LARGE_BLOCK != 0 => {
                ((large & !LARGE_BLOCK) as usize).checked_sub(self.own_size())?
            }
            Some((length, Segment::Whole)) => length,
            _ => return None,
        };
        (least..=limits::RECORD_LENGTH).contains(&length).then_some(length)
    }

    pub(super) fn write(self, length: usize, segment: Segment) -> Option<[u8; WORD]> {
        let [high, low] = u16::try_from(length + self.own_size()).ok()?.to_be_bytes();
        match self.little_endian {
            false => Some([high, low, segment as u8, 0]),
            true => (segment == Segment::Whole).then_some([0, 0, low, high]),
        }
    }

    /// It can stand before a record or a block.
    pub(crate) fn accepts(self, word: [u8; WORD]) -> bool {
        self.read(word).is_some()
    }

    /// What is left of `bytes` after each of the described records that it starts with.
    fn remainders(self, bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        let after_record = std::iter::successors(Some(bytes), move |bytes| {
            let (word, rest) = bytes.split_first_chunk()?;
            let (length, _) = self.read(*word).filter(|record| record.0 > 0)?;
            rest.get(length..)
        });
        after_record.skip(1)
    }

    /// The whole described records that `bytes` start with.
    pub(super) fn records(self, mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let (length, _) = self.read(bytes.split_off(..WORD)?.try_into().ok()?)?;
            bytes.split_off(..length)
        })
    }

    /// `bytes` is nothing but described records, as a block's content is.
    pub(crate) fn tiles(self, bytes: &[u8]) -> bool {
        self.remainders(bytes).any(<[u8]>::is_empty)
    }

    /// `bytes` starts with `count` described records, or is nothing but fewer.
    pub(crate) fn leads(self, bytes: &[u8], count: usize) -> bool {
        self.remainders(bytes).nth(count - 1).is_some() || self.tiles(bytes)
    }
}

impl Framer {
    pub(super) fn blocks(
        &mut self,
        input: &[u8],
        at_end: bool,
        descriptor: Descriptor,
        length: usize,
        cut: &mut Cut,
    ) -> Result<(), Misframed> {
        while self.has_room(cut) && (cut.consumed < input.len() || self.carried.in_block > 0) {
            let (at, rest) = (cut.consumed, &input[cut.consumed..]);
            let (what, needed) =
                if self.carried.in_block == 0 { ("descriptor word", WORD) } else { ("record", length) };
            if rest.len() < needed {
                return if at_end { Err((at, cut_off(what, needed, rest.len()))) } else { Ok(()) };
            }
            if let (0, Some(&word)) = (self.carried.in_block, rest.first_chunk()) {
                let size = descriptor.read_block(word, 1);
                let size = size.ok_or_else(|| (at, format!("{} is not a block descriptor word", Hex(&word))))?;
                if size % length != 0 {
                    return Err((at, format!("a block of {size} bytes is not made of records of {length}")));
                }
                self.carried.in_block = size;
            } else {
                cut.push(at, length);
                self.carried.in_block -= length;
            }
            cut.consumed += needed;
        }
        Ok(())
    }

    pub(super) fn described(
        &mut self,
        input: &[u8],
        at_end: bool,
        descriptor: Descriptor,
        blocked: bool,
        cut: &mut Cut,
    ) -> Result<(), Misframed> {
        // These run ahead of the cut, which moves only past whole records.
        let (mut at, mut in_block) = (0, self.carried.in_block);
        // Where in `joined` the unfinished spanned record starts.
        let mut open: Option<usize> = None;
        while open.is_some() || self.has_room(cut) {
            let rest = &input[at..];
            prefetch(rest.get(AHEAD).unwrap_or_default());
            let Some((&word, rest)) = rest.split_first_chunk() else {
                return match (at_end, rest.len(), open) {
                    (false, ..) => Ok(()),
                    (true, 0, None) if in_block == 0 => Ok(()),
                    (true, 0, None) => Err((at, format!("the file ends {in_block} bytes before its last block does"))),
                    (true, 0, Some(_)) => Err((at, "the file ends inside a spanned record".into())),
                    (true, left, _) => Err((at, cut_off("descriptor word", WORD, left))),
                };
            };
            let invalid = |what: &str| (at, format!("{} is not a {what} descriptor word", Hex(&word)));
            if blocked && in_block == 0 {
                in_block = descriptor.read_block(word, WORD).ok_or_else(|| invalid("block"))?;
                at += WORD;
                continue;
            }
            let (length, segment) = descriptor.read(word).ok_or_else(|| invalid("record"))?;
            if blocked {
                let overrun =
                    || (at, format!("the record takes {} bytes, but its block has {in_block} left", length + WORD));
                in_block = in_block.checked_sub(length + WORD).ok_or_else(overrun)?;
            }
            let Some(bytes) = rest.get(..length) else {
                return if at_end { Err((at, cut_off("record", length, rest.len()))) } else { Ok(()) };
            };
            if open.is_some() != matches!(segment, Segment::Middle | Segment::Last) {
                return Err((at, "a spanned record's segments are out of order".into()));
            }
            if segment == Segment::First && !std::mem::replace(&mut self.joining, true) && !cut.records.is_empty() {
                return Ok(());
            }
            at += WORD;
            if self.joining {
                let start = *open.get_or_insert(cut.joined.len());
                if at - cut.consumed + length > 2 * limits::RECORD_LENGTH {
                    let why = format!("the spanned record is longer than {} bytes", limits::RECORD_LENGTH);
                    return Err((cut.consumed, why));
                }
                cut.seams.push((cut.joined.len(), at));
                cut.joined.extend_from_slice(bytes);
                if matches!(segment, Segment::Whole | Segment::Last) {
                    cut.push(start, cut.joined.len() - start);
                    open = None;
                }
            } else {
                cut.push(at, length);
            }
            at += length;
            if open.is_none() {
                (cut.consumed, self.carried.in_block) = (at, in_block);
            }
        }
        Ok(())
    }
}
