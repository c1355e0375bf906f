//! Text and bytes are never cut short, and no character is replaced.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use uuid::Uuid;

use super::Misfit;
use super::code_page::{UTF8, width};
use crate::column::{Column, Length};
use crate::dialect::Dialect;

pub(super) fn text(dialect: Dialect, column: &Column, values: ArrayRef) -> Result<ArrayRef, Misfit> {
    let strings = values.as_string::<i32>();
    if matches!(column.base_type(), "uuid" | "uniqueidentifier") {
        return uuids(strings);
    }
    let offsets = strings.value_offsets();
    let bytes = &strings.value_data()[offsets[0] as usize..offsets[strings.len()] as usize];
    let has_nul = dialect == Dialect::Postgres && bytes.contains(&0);
    let length = column.length.unwrap_or(Length::Bytes(u32::MAX));
    let (Length::Characters(most) | Length::Utf16Units(most) | Length::Encoded(most, _) | Length::Bytes(most)) = length;
    let may_lack = matches!(length, Length::Encoded(_, page) if page != UTF8) && !bytes.is_ascii();
    // No unit counts a text as longer than its UTF-8 is.
    if !has_nul && !may_lack && offsets.windows(2).all(|ends| (ends[1] - ends[0]) as u32 <= most) {
        return Ok(values);
    }
    for (row, value) in strings.iter().enumerate() {
        let Some(value) = value else { continue };
        if has_nul && value.contains('\0') {
            return Err(Misfit { row, why: "holds a NUL character".into() });
        }
        if value.len() > most as usize || (may_lack && !value.is_ascii()) {
            let (count, unit) = measure(value, length).map_err(|why| Misfit { row, why })?;
            if count > most as usize {
                return Err(Misfit { row, why: format!("has {count} {unit}") });
            }
        }
    }
    Ok(values)
}

fn measure(value: &str, length: Length) -> Result<(usize, &'static str), String> {
    let (count, unit) = match length {
        Length::Characters(_) => (value.chars().count(), "characters"),
        Length::Utf16Units(_) => (value.encode_utf16().count(), "UTF-16 units"),
        Length::Bytes(_) | Length::Encoded(_, UTF8) => (value.len(), "bytes"),
        Length::Encoded(_, page) => {
            let widths = value.chars().zip(1..).map(|(character, place): (char, usize)| {
                width(character, page)
                    .ok_or_else(|| format!("has a character that code page {page} lacks, at position {place}"))
            });
            (widths.sum::<Result<usize, String>>()?, "bytes")
        }
    };
    Ok((count, if count == value.chars().count() { "characters" } else { unit }))
}

/// Gives each the one spelling that every driver reads.
fn uuids(strings: &StringArray) -> Result<ArrayRef, Misfit> {
    let spelled = strings.iter().enumerate().map(|(row, value)| {
        let uuid = value.map(Uuid::try_parse).transpose().map_err(|_| Misfit { row, why: "is not a UUID".into() })?;
        Ok(uuid.map(|uuid| uuid.to_string()))
    });
    Ok(Arc::new(spelled.collect::<Result<StringArray, Misfit>>()?))
}

pub(super) fn binary(column: &Column, values: ArrayRef) -> Result<ArrayRef, Misfit> {
    let Some(Length::Bytes(most)) = column.length else { return Ok(values) };
    // The server would pad a shorter value with zeros, which makes it another value.
    let fitting = if column.base_type() == "binary" { most as usize } else { 0 }..=most as usize;
    let lengths = values.as_binary::<i32>().offsets().lengths();
    match lengths.enumerate().find(|(row, length)| !fitting.contains(length) && values.is_valid(*row)) {
        Some((row, length)) => Err(Misfit { row, why: format!("has {length} bytes") }),
        None => Ok(values.clone()),
    }
}
