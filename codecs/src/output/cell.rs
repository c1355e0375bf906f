//! Arrow values as CSV cells and JSON values.

use std::cell::Cell;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, ListArray, StringArray};
use arrow_buffer::NullBuffer;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Fields};

use crate::append::{append_short, append_start};
use crate::formula;
use crate::value::format_decimal;

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "csv"), allow(dead_code))]
pub(super) enum Style {
    Csv { guard: bool },
    Json,
}

impl Style {
    /// Returns whether it put a guard before the text.
    #[inline]
    pub(super) fn text(self, text: &str, out: &mut Vec<u8>) -> bool {
        let is_guarded = self == Self::Csv { guard: true } && formula::needs_guard(text);
        match self {
            Self::Csv { .. } => csv_text(text.as_bytes(), is_guarded, out),
            Self::Json => json_text(text.as_bytes(), out),
        }
        is_guarded
    }
}

/// Scans without stopping early, which the compiler turns into vector code.
#[inline]
fn any(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(false, |found, &byte| found | test(byte))
}

/// A spreadsheet that splits on semicolons would find a new cell after one.
#[inline]
fn is_special_in_csv(byte: u8) -> bool {
    (byte == b',') | (byte == b';') | (byte == b'"') | (byte < b' ')
}

#[inline]
fn is_special_in_json(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < b' ') | (byte == 0xC2)
}

/// Text up to this long is copied without a call.
const SHORT: usize = 32;

fn csv_text(text: &[u8], is_guarded: bool, out: &mut Vec<u8>) {
    if !is_guarded && !text.is_empty() && !any(text, is_special_in_csv) {
        return out.extend_from_slice(text);
    }
    out.extend_from_slice(if is_guarded { b"\"'" } else { b"\"" });
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&byte| byte == b'"'));
    }
    out.push(b'"');
}

fn json_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    if !any(text, is_special_in_json) {
        out.extend_from_slice(text);
    } else {
        let mut rest = text;
        while let [byte, after @ ..] = rest {
            rest = after;
            match (*byte, after) {
                (b'"' | b'\\', _) => out.extend([b'\\', *byte]),
                (..b' ', _) => out.extend(format!("\\u{byte:04x}").bytes()),
                // EBCDIC's own line end, U+0085, splits lines for some readers.
                (0xC2, [0x85, after @ ..]) => {
                    out.extend_from_slice(b"\\u0085");
                    rest = after;
                }
                _ => out.push(*byte),
            }
        }
    }
    out.push(b'"');
}

/// One column, ready to be written a row at a time.
pub(crate) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
    /// How many of the cells written so far were guarded.
    pub(super) guarded: Cell<u64>,
}

enum Values<'a> {
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Decimal(&'a [i128], u8),
    Text(&'a StringArray),
    /// Text that has no byte which CSV or JSON treats specially: its array, offsets and bytes.
    PlainText(&'a StringArray, &'a [i32], &'a [u8]),
    Composed(Composed<'a>),
}

/// The kinds that are too rare, or too recursive, to be inlined into the loop over rows.
enum Composed<'a> {
    List(&'a ListArray, Box<Cells<'a>>),
    Struct(Vec<Member<'a>>),
    /// Anything else, as Arrow shows it. JSON quotes it unless it is a number or a Boolean.
    Shown {
        formatter: ArrayFormatter<'a>,
        is_bare: bool,
    },
}

/// A column, after its JSON key.
pub(crate) type Member<'a> = (Key, Cells<'a>);

/// The bytes are padded, for [`append_short`].
pub(crate) struct Key {
    bytes: Vec<u8>,
    length: usize,
}

pub(crate) fn members<'a>(fields: &Fields, columns: &'a [ArrayRef]) -> Result<Vec<Member<'a>>, ArrowError> {
    let member = |(index, column): (usize, &'a ArrayRef)| {
        let mut key = if index == 0 { Vec::new() } else { vec![b','] };
        json_text(fields[index].name().as_bytes(), &mut key);
        key.push(b':');
        let length = key.len();
        key.resize(length.max(SHORT), 0);
        Ok((Key { bytes: key, length }, Cells::new(column)?))
    };
    columns.iter().enumerate().map(member).collect()
}

pub(crate) fn object(members: &[Member<'_>], row: usize, out: &mut Vec<u8>) -> Result<(), ArrowError> {
    out.push(b'{');
    for (key, cells) in members {
        append_short::<SHORT>(&key.bytes, key.length, out);
        cells.write(Style::Json, row, out)?;
    }
    out.push(b'}');
    Ok(())
}

impl<'a> Cells<'a> {
    fn new(column: &'a ArrayRef) -> Result<Self, ArrowError> {
        const OPTIONS: FormatOptions<'static> = FormatOptions::new().with_display_error(false);
        let values = match column.data_type() {
            DataType::Int32 => Values::Int32(column.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::Int64(column.as_primitive::<Int64Type>().values()),
            DataType::Decimal128(_, scale @ 0..) => {
                Values::Decimal(column.as_primitive::<Decimal128Type>().values(), *scale as u8)
            }
            DataType::Utf8 => {
                let text = column.as_string::<i32>();
                let (offsets, bytes) = (text.value_offsets(), text.value_data());
                let own = &bytes[offsets[0] as usize..offsets[text.len()] as usize];
                match any(own, |byte| is_special_in_csv(byte) | is_special_in_json(byte)) {
                    true => Values::Text(text),
                    false => Values::PlainText(text, offsets, bytes),
                }
            }
            DataType::List(_) => {
                let elements = Self::new(column.as_list::<i32>().values())?;
                Values::Composed(Composed::List(column.as_list(), Box::new(elements)))
            }
            DataType::Struct(fields) => {
                Values::Composed(Composed::Struct(members(fields, column.as_struct().columns())?))
            }
            other => Values::Composed(Composed::Shown {
                formatter: ArrayFormatter::try_new(column, &OPTIONS)?,
                is_bare: other.is_numeric() || *other == DataType::Boolean,
            }),
        };
        Ok(Self { nulls: column.logical_nulls(), values, guarded: Cell::new(0) })
    }

    #[inline(always)]
    pub(super) fn write(&self, style: Style, row: usize, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            append_start(b"null", if style == Style::Json { 4 } else { 0 }, out);
            return Ok(());
        }
        match &self.values {
            Values::Int32(values) => format_decimal(values[row].into(), 0, out),
            Values::Int64(values) => format_decimal(values[row].into(), 0, out),
            Values::Decimal(values, scale) => format_decimal(values[row], *scale, out),
            Values::Text(values) => self.count(style.text(values.value(row), out)),
            Values::PlainText(values, offsets, bytes) => {
                let (bytes, length) = (&bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
                if style == (Style::Csv { guard: true }) && length > 0 && formula::may_need_guard(bytes[0]) {
                    self.count(style.text(values.value(row), out));
                } else {
                    let quotes = usize::from(style == Style::Json || length == 0);
                    append_start(b"\"", quotes, out);
                    append_short::<SHORT>(bytes, length, out);
                    append_start(b"\"", quotes, out);
                }
            }
            Values::Composed(values) => self.count(values.write(style, row, out)?),
        }
        Ok(())
    }

    fn count(&self, is_guarded: bool) {
        self.guarded.update(|count| count + u64::from(is_guarded));
    }
}

impl Composed<'_> {
    /// Returns whether it guarded the cell.
    fn write(&self, style: Style, row: usize, out: &mut Vec<u8>) -> Result<bool, ArrowError> {
        match self {
            Self::List(..) | Self::Struct(_) if style != Style::Json => {
                let mut json = Vec::new();
                self.write(Style::Json, row, &mut json)?;
                csv_text(&json, false, out);
            }
            Self::List(lists, elements) => {
                out.push(b'[');
                for element in lists.value_offsets()[row]..lists.value_offsets()[row + 1] {
                    out.extend((element > lists.value_offsets()[row]).then_some(b','));
                    elements.write(style, element as usize, out)?;
                }
                out.push(b']');
            }
            Self::Struct(members) => object(members, row, out)?,
            Self::Shown { formatter, is_bare } => {
                let text = formatter.value(row).try_to_string()?;
                if *is_bare && !(style == Style::Json && matches!(text.as_str(), "NaN" | "inf" | "-inf")) {
                    out.extend_from_slice(text.as_bytes());
                } else {
                    return Ok(style.text(&text, out));
                }
            }
        }
        Ok(false)
    }
}
