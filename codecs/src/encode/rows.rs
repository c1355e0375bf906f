//! Rows of an input file, and their values by field.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use nybble_diagnostics::{Error, Result};

use crate::options::column_name;
use crate::plan::{Plan, RECORD, Slot, Source};
use crate::value::{Codec, Value};

pub(super) struct Row {
    pub(super) place: RowPlace,
    pub(super) content: Content,
}

/// `line 3`, `row 3`.
#[derive(Clone, Copy, derive_more::Display)]
#[display("{_0} {_1}")]
pub(super) struct RowPlace(pub(super) &'static str, pub(super) u64);

pub(super) enum Content {
    Json(Vec<u8>),
    /// A cell that is empty and has no quotes is `None`.
    #[cfg_attr(not(feature = "csv"), allow(dead_code))]
    Cells(Arc<Header>, Vec<Option<String>>),
}

pub(super) struct Header {
    /// The column that each cell is for.
    pub(super) columns: Vec<Option<usize>>,
    /// Spreadsheets use another delimiter where a comma marks decimals, and a point thousands.
    pub(super) has_commas: bool,
}

/// A row's values, each for the field in one row of its frame.
pub(super) type Cells = Vec<(Slot, Value)>;

/// Text was added to a row's [`Cells`], or why it does not fit.
pub(super) type Parsed = Result<(), String>;

/// A plan's columns, by the names that an input may give them.
pub(super) struct Columns<'a> {
    pub(super) plan: &'a Plan,
    decimal_comma: bool,
    #[cfg_attr(not(feature = "csv"), allow(dead_code))]
    pub(super) removes_guards: bool,
    /// For each frame.
    by_name: Vec<HashMap<String, usize>>,
}

impl<'a> Columns<'a> {
    pub(super) fn new(plan: &'a Plan, decimal_comma: bool, removes_guards: bool) -> Self {
        let names = |frame: &crate::plan::Frame| {
            (0..).zip(&frame.columns).map(|(at, own)| (column_name(&own.name), at)).collect()
        };
        Self { plan, decimal_comma, removes_guards, by_name: plan.frames.iter().map(names).collect() }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.plan.frames[RECORD].columns.iter().map(|column| column.name.as_str())
    }

    /// Spaces at the start of its values count.
    #[cfg(feature = "csv")]
    pub(super) fn is_text(&self, column: usize) -> bool {
        let source = self.plan.frames[RECORD].columns[column].source;
        matches!(source, Source::Field(field) if matches!(self.plan.fields[field].codec, Codec::Text(_)))
    }

    /// `None` for a column with no name, and for those that say where a row came from.
    pub(super) fn find(&self, frame: usize, name: &str) -> Result<Option<usize>> {
        let plain = column_name(name.trim()).replace(' ', "_");
        match self.by_name[frame].get(&column_name(name)).or_else(|| self.by_name[frame].get(&plain)) {
            Some(&column) => Ok(Some(column)),
            None if matches!(plain.as_str(), "" | "_file" | "_record") => Ok(None),
            None => Err(Error::data(format!("the copybook has no column {name:?}")).suggest(&plain, self.names())),
        }
    }

    /// The column for each of a header's names, which must give every column once.
    #[cfg(any(feature = "csv", feature = "jsonl", feature = "parquet"))]
    pub(super) fn header<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<Vec<Option<usize>>> {
        let order = names.map(|name| self.find(RECORD, name)).collect::<Result<Vec<_>>>()?;
        let mut uses = vec![0; self.plan.frames[RECORD].columns.len()];
        order.iter().flatten().for_each(|&column| uses[column] += 1);
        if let Some((name, _)) = self.names().zip(&uses).find(|(_, uses)| **uses > 1) {
            return Err(Error::data(format!("it has the column {name} twice")));
        }
        let missing: Vec<_> = self.names().zip(&uses).filter(|(_, uses)| **uses == 0).map(|(name, _)| name).collect();
        if !missing.is_empty() {
            let more = if missing.len() > 5 { format!(" and {} more", missing.len() - 5) } else { String::new() };
            let first = missing[..missing.len().min(5)].join(", ");
            return Err(Error::data(format!("it lacks the column {first}{more}"))
                .with_help("name the columns that it has with --columns, and the others will be spaces or zero"));
        }
        Ok(order)
    }

    pub(super) fn cells(&self, row: &Row) -> Result<Cells, String> {
        let mut cells = Vec::with_capacity(self.plan.fields.len());
        match &row.content {
            Content::Json(line) => self.json_object(RECORD, 0, line, &mut cells)?,
            Content::Cells(header, texts) => {
                for (column, text) in header.columns.iter().zip(texts) {
                    let Some(column) = column.map(|at| &self.plan.frames[RECORD].columns[at]) else { continue };
                    self.csv_cell(header, column.source, text.as_deref(), &mut cells)?;
                }
            }
        }
        Ok(cells)
    }

    fn csv_cell(&self, header: &Header, source: Source, text: Option<&str>, cells: &mut Cells) -> Parsed {
        match (source, text) {
            (Source::List(_), None | Some("")) => Ok(()),
            (Source::List(frame), Some(list)) => self.json_list(frame, 0, list, cells),
            (Source::Field(field), text) => {
                let own = &self.plan.fields[field];
                if let (Codec::Number(number), Some(text)) = (&own.codec, text) {
                    let plain = self.csv_number(header, text.trim(), number.scale);
                    let plain = plain.map_err(|why| own.refusal(format_args!("{text:?}"), why))?;
                    return self.push(Slot { field, row_offset: 0 }, Some(&plain), cells);
                }
                // Spreadsheets cannot tell null from empty text, and spaces are what a COBOL program expects.
                let is_spaces = matches!(own.codec, Codec::Text(_)) && own.indicator.is_none() && !own.lenient;
                self.push(Slot { field, row_offset: 0 }, text.or(is_spaces.then_some("")), cells)
            }
        }
    }

    /// Refuses a number that a spreadsheet may have rounded, or written with a point for thousands.
    fn csv_number<'t>(&self, header: &Header, text: &'t str, scale: u8) -> Result<Cow<'t, str>, &'static str> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let places = mantissa.split_once(['.', ',']).map_or(0, |(_, fraction)| fraction.len());
        if exponent.parse::<usize>().is_ok_and(|exponent| exponent > places) {
            return Err("a spreadsheet may have dropped its last digits; write them all");
        }
        let may_be_thousands =
            places == 3 && scale < 3 && mantissa.contains('.') && !mantissa.trim_start_matches('-').starts_with("0.");
        if may_be_thousands && (self.decimal_comma || !header.has_commas) {
            return Err(
                "its point may mark thousands or decimals; write it without thousands, and with the field's places",
            );
        }
        Ok(if self.decimal_comma && !text.contains('.') { text.replacen(',', ".", 1).into() } else { text.into() })
    }

    pub(super) fn push(&self, slot: Slot, text: Option<&str>, cells: &mut Cells) -> Parsed {
        let field = &self.plan.fields[slot.field];
        let parse = |text| field.codec.parse(text).map_err(|why| field.refusal(format_args!("{text:?}"), &why));
        cells.push((slot, text.map(parse).transpose()?.unwrap_or(Value::Null)));
        Ok(())
    }
}
