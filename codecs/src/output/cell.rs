//! Arrow values as CSV cells and JSON values.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, ListArray, StringArray};
use arrow_buffer::NullBuffer;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Fields};

use crate::value::format_decimal;

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "csv"), allow(dead_code))]
pub(super) enum Style {
    Csv { guard: bool },
    Json,
}

impl Style {
    #[inline]
    pub(super) fn text(self, text: &str, out: &mut Vec<u8>) {
        match self {
            Self::Csv { guard } => csv_text(text.as_bytes(), guard, out),
            Self::Json => json_text(text.as_bytes(), out),
        }
    }
}

/// Scans without stopping early, which the compiler turns into vector code.
#[inline]
fn any(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(false, |found, &byte| found | test(byte))
}

fn csv_text(text: &[u8], guard: bool, out: &mut Vec<u8>) {
    let guarded = guard && matches!(text.trim_ascii_start().first(), Some(b'=' | b'+' | b'-' | b'@'));
    // A spreadsheet that splits on semicolons or tabs would find a new cell after one.
    let special = |byte| (byte == b',') | (byte == b'"') | (byte < b' ') | (guard & (byte == b';'));
    if !guarded && !text.is_empty() && !any(text, special) {
        return out.extend_from_slice(text);
    }
    out.extend_from_slice(if guarded { b"\"'" } else { b"\"" });
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&byte| byte == b'"'));
    }
    out.push(b'"');
}

fn json_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    if !any(text, |byte| (byte == b'"') | (byte == b'\\') | (byte < b' ') | (byte == 0xC2)) {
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
}

enum Values<'a> {
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Decimal(&'a [i128], u8),
    Text(&'a StringArray),
    List(&'a ListArray, Box<Cells<'a>>),
    Struct(Vec<Member<'a>>),
    /// Anything else, as Arrow shows it. JSON quotes it unless it is a number or a Boolean.
    Shown {
        formatter: ArrayFormatter<'a>,
        is_bare: bool,
    },
}

/// A column, after its JSON key.
pub(crate) type Member<'a> = (Vec<u8>, Cells<'a>);

pub(crate) fn members<'a>(fields: &Fields, columns: &'a [ArrayRef]) -> Result<Vec<Member<'a>>, ArrowError> {
    let member = |(index, column): (usize, &'a ArrayRef)| {
        let mut key = if index == 0 { Vec::new() } else { vec![b','] };
        json_text(fields[index].name().as_bytes(), &mut key);
        key.push(b':');
        Ok((key, Cells::new(column)?))
    };
    columns.iter().enumerate().map(member).collect()
}

pub(crate) fn object(members: &[Member<'_>], row: usize, out: &mut Vec<u8>) -> Result<(), ArrowError> {
    out.push(b'{');
    for (key, cells) in members {
        out.extend_from_slice(key);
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
            DataType::Utf8 => Values::Text(column.as_string()),
            DataType::List(_) => Values::List(column.as_list(), Box::new(Self::new(column.as_list::<i32>().values())?)),
            DataType::Struct(fields) => Values::Struct(members(fields, column.as_struct().columns())?),
            other => Values::Shown {
                formatter: ArrayFormatter::try_new(column, &OPTIONS)?,
                is_bare: other.is_numeric() || *other == DataType::Boolean,
            },
        };
        Ok(Self { nulls: column.logical_nulls(), values })
    }

    #[inline]
    pub(super) fn write(&self, style: Style, row: usize, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            out.extend_from_slice(if style == Style::Json { b"null" } else { b"" });
            return Ok(());
        }
        match &self.values {
            Values::Int32(values) => out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            Values::Int64(values) => out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            Values::Decimal(values, scale) => format_decimal(values[row], *scale, out),
            Values::Text(values) => style.text(values.value(row), out),
            Values::List(..) | Values::Struct(_) if style != Style::Json => {
                let mut json = Vec::new();
                self.write(Style::Json, row, &mut json)?;
                csv_text(&json, false, out);
            }
            Values::List(lists, elements) => {
                out.push(b'[');
                for element in lists.value_offsets()[row]..lists.value_offsets()[row + 1] {
                    out.extend((element > lists.value_offsets()[row]).then_some(b','));
                    elements.write(style, element as usize, out)?;
                }
                out.push(b']');
            }
            Values::Struct(members) => object(members, row, out)?,
            Values::Shown { formatter, is_bare } => {
                let text = formatter.value(row).try_to_string()?;
                if *is_bare && !matches!(text.as_str(), "NaN" | "inf" | "-inf") {
                    out.extend_from_slice(text.as_bytes());
                } else {
                    style.text(&text, out);
                }
            }
        }
        Ok(())
    }
}
