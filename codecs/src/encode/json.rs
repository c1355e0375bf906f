//! Rows from JSON Lines. Numbers are taken as text, so none passes through a float.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, Read};

use nybble_diagnostics::Error;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Rows;
use super::rows::{Cells, Columns, Content, LONGEST_ROW, Row, RowPlace};
use crate::plan::{Slot, Source};

pub(super) fn rows<'a>(mut text: impl BufRead + 'a) -> Rows<'a> {
    let mut place = RowPlace("line", 0);
    Box::new(std::iter::from_fn(move || {
        loop {
            let mut line = Vec::new();
            place.1 += 1;
            return Some(match (&mut text).take(LONGEST_ROW as u64).read_until(b'\n', &mut line) {
                Ok(0) => return None,
                Ok(LONGEST_ROW) => Err(Error::data(format!("{place} is longer than {} MiB", LONGEST_ROW >> 20))),
                Ok(_) if line.trim_ascii().is_empty() => continue,
                Ok(_) => Ok(Row { place, content: Content::Json(line) }),
                Err(error) => Err(Error::data(format!("{place}: {error}"))),
            });
        }
    }))
}

/// A key that an object leaves out is null.
pub(super) fn object(
    columns: &Columns<'_>,
    frame: usize,
    row_offset: usize,
    json: &[u8],
    cells: &mut Cells,
) -> Result<(), String> {
    let Members(members) = serde_json::from_slice(json).map_err(|error| {
        format!("it is not a JSON object on one line: {}", error.to_string().replace(" line 1 column", " column"))
    })?;
    let own = &columns.plan.frames[frame].columns;
    let mut values = vec![None; own.len()];
    for (name, value) in members {
        let found = columns.find(frame, &name).map_err(|error| {
            [Some(error.to_string().as_str()), error.help()].into_iter().flatten().collect::<Vec<_>>().join("; ")
        })?;
        if name.trim().is_empty() {
            return Err("it has a key with no name".into());
        }
        if found.is_some_and(|column| values[column].replace(value).is_some()) {
            return Err(format!("it has {name} twice"));
        }
    }
    own.iter().zip(values).try_for_each(|(column, value)| cell(columns, column.source, row_offset, value, cells))
}

pub(super) fn list(
    columns: &Columns<'_>,
    frame: usize,
    row_offset: usize,
    json: &str,
    cells: &mut Cells,
) -> Result<(), String> {
    let shape = &columns.plan.frames[frame];
    let name = || columns.plan.list_name(frame);
    let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| format!("{} is not a JSON array", name()))?;
    if elements.len() > shape.most {
        return Err(format!("{} has {} elements, and room for {}", name(), elements.len(), shape.most));
    }
    elements.into_iter().enumerate().try_for_each(|(index, element)| {
        let row_offset = row_offset + index * shape.stride;
        match shape.columns.as_slice() {
            [only] if shape.is_elementary => cell(columns, only.source, row_offset, Some(element), cells),
            _ => object(columns, frame, row_offset, element.get().as_bytes(), cells),
        }
    })
}

fn cell(
    columns: &Columns<'_>,
    source: Source,
    row_offset: usize,
    value: Option<&RawValue>,
    cells: &mut Cells,
) -> Result<(), String> {
    let json = value.map(RawValue::get).filter(|json| *json != "null");
    let field = match source {
        Source::List(frame) => return json.map_or(Ok(()), |json| list(columns, frame, row_offset, json, cells)),
        Source::Field(field) => field,
    };
    let wrong = |why: &str| format!("{} {why}", columns.plan.fields[field].label);
    let text = json.map(|json| match json.as_bytes().first() {
        Some(b'"') => serde_json::from_str(json).map(Cow::Owned).map_err(|_| wrong("is not valid Unicode")),
        Some(b'-' | b'0'..=b'9') => Ok(Cow::Borrowed(json)),
        _ => Err(wrong("needs text, a number or null")),
    });
    columns.push(Slot { field, row_offset }, text.transpose()?.as_deref(), cells)
}

/// An object's members in order, so that a repeated key is seen.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
