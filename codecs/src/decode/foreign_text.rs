//! Stops a read of ASCII text as EBCDIC, or the reverse. Text fields accept any bytes, so nothing else would.

use nybble_diagnostics::{Error, Result};

use super::Layout;
use super::chunk::Placement;
use super::part::Spot;
use crate::framing::Cut;
use crate::options::Anomaly;
use crate::plan::Field;
use crate::text::CodePage;
use crate::value::{Codec, Text, Width};

/// The rows that are looked at, from each end of a chunk.
const FIRST_ROWS: usize = 256;
const LAST_ROWS: usize = 8;
/// Past a file's first chunk, a few fields stand for all.
const LATER_FIELDS: usize = 4;
const BYTES_OF_VALUE: usize = 64;
/// The least weight of evidence against all the text of a short file, and against one field.
const LEAST_IN_ALL: usize = 8;
const LEAST_IN_FIELD: usize = 24;

const PUNCTUATION: &str = ".,-/'()+*&%:;=?_<>\"#$!";

/// What some bytes say about being text of the other family.
#[derive(Clone, Copy, Default, derive_more::AddAssign)]
struct Evidence {
    bytes: usize,
    /// Of letters, digits and spaces in that family which are no ordinary text in this one.
    weight: usize,
    /// Bytes that are no ordinary text in that family.
    against: usize,
}

impl Evidence {
    fn is_plain(self, least: usize) -> bool {
        self.weight >= least && 3 * self.weight >= self.bytes && 8 * self.against <= self.bytes
    }

    /// More rows would not change the answer.
    fn is_refuted(self) -> bool {
        self.against >= 8 && 2 * self.against > self.bytes
    }
}

pub(super) fn check(layout: &Layout, placements: &[Placement<'_>], cut: &Cut, bytes: &[u8]) -> Result<()> {
    if layout.options.accepts(Anomaly::ForeignText) {
        return Ok(());
    }
    for placement in placements {
        let most = if cut.first_number == 1 { usize::MAX } else { LATER_FIELDS };
        let texts = placement.plan.fields.iter().enumerate().filter_map(|(index, field)| match field.codec.stored() {
            Codec::Text(text) if text.width == Width::Mixed && !placement.spots[field.part].is_empty() => {
                Some((index, field, text))
            }
            _ => None,
        });
        let (mut all, mut first_sign, mut alone) = (Evidence::default(), None, None);
        let mut is_mixed = false;
        for (index, field, text) in texts.take(most) {
            let spots = &placement.spots[field.part];
            let (evidence, sign) = weigh(field, text, &spots[..spots.len().min(FIRST_ROWS)], bytes);
            all += evidence;
            is_mixed |= evidence.is_refuted() && !field.lenient;
            first_sign = first_sign.or(sign.map(|spot| (field, text, spot)));
            // A short field, or one that shares its bytes, may hold a binary number that only looks like text.
            let is_read = || placement.plan.parts[field.part].fields.binary_search(&index).is_ok();
            if alone.is_none() && field.width > 2 && !field.lenient && is_read() {
                let last = weigh(field, text, &spots[spots.len().saturating_sub(LAST_ROWS)..], bytes);
                let plain = [(evidence, sign), last].into_iter().find(|it| it.0.is_plain(LEAST_IN_FIELD));
                alone = plain.and_then(|(_, sign)| Some((field, text, sign?)));
            }
        }
        let is_all = cut.first_number == 1 && !is_mixed && all.is_plain(LEAST_IN_ALL);
        if let Some((field, text, spot)) = if is_all { first_sign } else { alone } {
            let record = placement.frames[placement.plan.parts[field.part].frame].records[spot.row as usize];
            return Err(refusal(cut.number(cut.records[record as usize]), field, &text.page, is_all));
        }
    }
    Ok(())
}

/// The way out is in the message, so that the help can be what a search of the file finds.
fn refusal(record: u64, field: &Field, page: &CodePage, is_all: bool) -> Error {
    let (family, other) = if page.is_ebcdic { ("ASCII", "ascii") } else { ("EBCDIC", "cp037") };
    let (label, name) = (&field.label, &page.name);
    let remedy = if is_all { format!("--encoding {other}") } else { format!("--field-encodings {label}={other}") };
    Error::data(format!(
        "record {record}: the text of {label} is plainly {family}, but its encoding is {name}; \
         name its code page, as in {remedy}, or if {name} is right, add --accept foreign-text"
    ))
    .in_record(record, Some(label))
}

/// Also returns the first row that has some weight.
fn weigh(field: &Field, text: &Text, spots: &[Spot], bytes: &[u8]) -> (Evidence, Option<Spot>) {
    let (mut all, mut sign) = (Evidence::default(), None);
    for &spot in spots {
        let mut value = spot.field(field, bytes).1;
        if let Some((count, rest)) = value.split_first_chunk().filter(|_| text.counted) {
            value = &rest[..text.count(*count).min(rest.len())];
        }
        let own = weigh_value(&text.page, value);
        sign = sign.or((own.weight > 0).then_some(spot));
        all += own;
        if all.is_refuted() {
            break;
        }
    }
    (all, sign)
}

fn weigh_value(page: &CodePage, value: &[u8]) -> Evidence {
    let value = &value[..value.iter().rposition(|&byte| byte != 0 && byte != 0xFF).map_or(0, |last| last + 1)];
    let start = &value[..value.len().min(BYTES_OF_VALUE)];
    let mut evidence = Evidence { bytes: start.len(), ..Evidence::default() };
    // The bytes of a double-byte character can be anything. EBCDIC's padding is `@@` in ASCII.
    let is_multi_byte = match page.is_ebcdic {
        _ if page.is_single_byte() => false,
        true => start.contains(&0x0E),
        false => !value.ends_with(b"@@") && !value.is_ascii() && page.decode(value, &mut String::new()).is_ok(),
    };
    for &byte in start {
        let other = if page.is_ebcdic { char::from(byte) } else { crate::text::cp037_char(byte) };
        let own = page.chars[usize::from(byte)];
        let is_word = |c: char| c == ' ' || c.is_ascii_alphanumeric();
        let is_ordinary = is_word(own) || PUNCTUATION.contains(own) || (own > '\u{24F}' && own.is_alphabetic());
        match other {
            _ if is_multi_byte => evidence.against += 1,
            _ if is_word(other) && !is_ordinary => evidence.weight += 1 + usize::from(own.is_control()),
            _ if is_word(other) || PUNCTUATION.contains(other) => {}
            _ => evidence.against += 1,
        }
    }
    evidence
}
