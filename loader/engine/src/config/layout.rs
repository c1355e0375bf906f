//! A source's copybooks, compiled, or the columns of files that have none, and what tells one layout from another.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use nybble_codecs::tabular::{Column, Tabular};
use nybble_codecs::{Anomaly, Copybook, Decoder, Entry, OnError, ReadOptions, TabularOptions};
use nybble_diagnostics::{Error, Result};
use nybble_tsql::{CLOCK_KEY, Clock, LENGTH_KEY};
use nybble_warehouse::{FILE_COLUMN, RECORD_COLUMN, SEQUENCE_COLUMN, wider};

use super::columns;
use super::decoder::AnyDecoder;
use super::sequence::Sequence;

/// What the fingerprint of a layout without a copybook starts with.
pub(crate) const OF_COLUMNS: &str = "t1-";
/// About how much of such a file a value takes.
const CELL_BYTES: usize = 8;

pub struct Layout {
    /// The first sequence that it applies to. `None` is from the beginning.
    pub from: Option<i64>,
    /// Files without one name their own columns.
    pub copybook: Option<PathBuf>,
    pub record_length: usize,
    /// Each field's name, and where and how it is stored.
    pub fields: Vec<(String, String)>,
    /// A digest of `fields`. Ledgers hold it, so its recipe must never change under the same prefix.
    pub(crate) fingerprint: String,
    pub(crate) decoder: AnyDecoder,
    /// For mended rejects, which have no trailer.
    pub(crate) rejects_decoder: AnyDecoder,
    /// For the header that holds a file's sequence, even if that record goes to no table.
    pub(crate) header_decoder: AnyDecoder,
}

/// One of a source's stage tables.
pub struct SourceTable {
    pub name: String,
    /// The columns of every layout, then `_file`, `_record` and perhaps `_sequence`.
    pub schema: SchemaRef,
}

impl Layout {
    pub fn compile(from: Option<i64>, path: PathBuf, options: &ReadOptions) -> Result<Self> {
        let copybook = nybble_storage::open_copybook(&path, options)?;
        let decoder = Decoder::new(&copybook, options)?;

        let mut options = options.clone();
        options.record.iter_mut().for_each(|record| record.totals = None);
        // Rejects come from anywhere in a file, so its ends are not theirs.
        options.accept.extend([Anomaly::Header, Anomaly::Trailer]);
        let rejects_decoder = Decoder::new(&copybook, &options)?;

        for (number, record) in options.record.iter_mut().enumerate() {
            record.table.get_or_insert_with(|| format!("_type_{number}"));
        }
        // A bad record behind the header is for the load itself to find.
        (options.on_error, options.max_rejects) = (OnError::Reject, Some(u64::MAX));
        let header_decoder = Decoder::new(&copybook, &options)?;

        let fields = describe(&copybook);
        Ok(Self {
            from,
            copybook: Some(path),
            record_length: copybook.record_length(),
            fingerprint: fingerprint("1-", &fields),
            fields,
            decoder: AnyDecoder::Records(decoder),
            rejects_decoder: AnyDecoder::Records(rejects_decoder),
            header_decoder: AnyDecoder::Records(header_decoder),
        })
    }

    /// For files without a copybook. Each run [settles](crate::discover::columns) its columns.
    pub fn tabular(reading: &ReadOptions, options: &TabularOptions) -> Result<Self> {
        let tabular = Tabular::new(reading, options)?;
        let typed = options.types.iter().map(|(name, text)| columns::declared(name, text));
        let declared: Vec<_> = typed.chain(tabular.date_columns().map(Ok)).collect::<Result<_>>()?;
        if let Some(name) = declared.iter().map(|column| &column.name).duplicates().next() {
            return Err(Error::usage(format!("`types` and `dates` give {name} two types")));
        }
        Ok(Self::of_columns(&tabular, &tabular.for_rejects(), &declared))
    }

    fn of_columns(files: &Tabular, rejects: &Tabular, columns: &[Column]) -> Self {
        let fields: Vec<_> = columns.iter().map(columns::describe).collect();
        let [decoder, rejects_decoder] = [files, rejects].map(|it| AnyDecoder::Rows(it.with_columns(columns)));
        Self {
            from: None,
            copybook: None,
            record_length: CELL_BYTES * columns.len(),
            fingerprint: fingerprint(OF_COLUMNS, &fields),
            fields,
            header_decoder: decoder.clone(),
            decoder,
            rejects_decoder,
        }
    }

    /// The same with other columns, unless it has a copybook.
    pub(crate) fn with_columns(&self, columns: &[Column]) -> Option<Self> {
        Some(Self::of_columns(self.decoder.tabular()?, self.rejects_decoder.tabular()?, columns))
    }

    /// Whether a file that was read by the layout with this fingerprint would give the same rows.
    pub(crate) fn reads_like(&self, fingerprint: &str) -> bool {
        self.fingerprint == fingerprint || (self.copybook.is_none() && fingerprint.starts_with(OF_COLUMNS))
    }

    /// For messages.
    pub(crate) fn name(&self) -> String {
        self.copybook.as_ref().map_or("the layout".to_owned(), |path| path.display().to_string())
    }
}

fn fingerprint(prefix: &str, fields: &[(String, String)]) -> String {
    format!("{prefix}{}", &blake3::hash(serde_json::json!(fields).to_string().as_bytes()).to_hex()[..32])
}

/// Leaves out what cannot change a row: level numbers, fillers, and groups that only gather fields.
fn describe(copybook: &Copybook) -> Vec<(String, String)> {
    let matters = |entry: &Entry| {
        let holds_value = !entry.storage.is_empty() && entry.name != "FILLER";
        entry.level != 66 && (holds_value || entry.occurs.is_some() || entry.redefines.is_some())
    };
    let mut times_named = HashMap::new();
    let field = |entry: Entry| {
        let times = *times_named.entry(entry.name.clone()).and_modify(|times| *times += 1).or_insert(1);
        let storage = if entry.storage.is_empty() { "a group" } else { &entry.storage };
        let mut description = format!("{storage}, {} bytes at offset {}", entry.length, entry.offset);
        description.extend(entry.occurs.map(|most| format!(", OCCURS {most}")));
        description.extend(entry.depending_on.map(|counter| format!(" DEPENDING ON {counter}")));
        description.extend(entry.redefines.map(|other| format!(", REDEFINES {other}")));
        (if times == 1 { entry.name } else { format!("{} #{times}", entry.name) }, description)
    };
    let length = ("the record".to_owned(), format!("{} bytes", copybook.record_length()));
    std::iter::once(length).chain(copybook.entries().into_iter().filter(matters).map(field)).collect()
}

/// The tables that all the layouts fill, in the decoders' order. One without a name of its own is `main_table`.
pub fn tables(layouts: &[Layout], main_table: Option<&str>, sequence: Option<&Sequence>) -> Result<Vec<SourceTable>> {
    let by_layout: Vec<_> = layouts.iter().rev().map(|layout| (layout, layout.decoder.tables())).collect();
    let newest = &by_layout[0].1;
    if main_table.is_some() && newest.iter().all(|table| table.name.is_some()) {
        return Err(Error::usage("a source has either `table` or `record`, whose entries name their own tables")
            .with_help("to name the source, use `name`"));
    }
    let mut bookkeeping =
        vec![Field::new(FILE_COLUMN, DataType::Utf8, true), Field::new(RECORD_COLUMN, DataType::Int64, true)];
    bookkeeping.extend(sequence.map(|it| Field::new(SEQUENCE_COLUMN, it.scalar(None).data_type(), true)));

    let table = |(at, table): (usize, &nybble_codecs::Table)| {
        let name = table.name.as_deref().or(main_table).ok_or_else(|| Error::usage("missing key `table`"))?;
        let mut fields = Vec::<Field>::new();
        let mut places = HashMap::new();
        for (layout, tables) in &by_layout {
            let own = tables.get(at).filter(|own| own.name == table.name && tables.len() == newest.len());
            let own = own.ok_or_else(|| Error::usage("the layouts of a source must all give the same tables"))?;
            for field in own.schema.fields() {
                let place = *places.entry(field.name()).or_insert(fields.len());
                match fields.get_mut(place) {
                    Some(known) => widen(known, field, layout)?,
                    None => fields.push(field.as_ref().clone().with_nullable(true)),
                }
            }
        }
        for field in &mut fields {
            let length = layouts.iter().filter_map(|layout| layout.decoder.length_of(at, field.name())).max();
            field.metadata_mut().extend(length.map(|length| (LENGTH_KEY.to_owned(), length.to_string())));
            let is_utc = layouts.iter().any(|layout| layout.decoder.column(field.name()).is_some_and(|it| it.is_utc));
            let clock = Clock::Utc.name().filter(|_| is_utc);
            field.metadata_mut().extend(clock.map(|clock| (CLOCK_KEY.to_owned(), clock.to_owned())));
        }
        fields.extend_from_slice(&bookkeeping);
        Ok(SourceTable { name: stage_name(name)?, schema: Arc::new(Schema::new(fields)) })
    };
    newest.iter().enumerate().map(table).collect()
}

fn widen(known: &mut Field, older: &Field, layout: &Layout) -> Result<()> {
    let (now, then) = (known.data_type(), older.data_type());
    let Some(wide) = wider(then, now) else {
        let (name, copybook) = (known.name(), layout.name());
        return Err(Error::usage(format!("{name} is {then} in {copybook}, and {now} in a later layout"))
            .with_help("neither type holds the other's values: rename the field in one of the copybooks"));
    };
    known.set_data_type(wide);
    Ok(())
}

fn stage_name(text: &str) -> Result<String> {
    let name = crate::config::values::parse_table(text).map_err(Error::usage)?;
    if name.schema().is_some_and(|schema| !schema.eq_ignore_ascii_case("stage")) {
        return Err(Error::usage(format!("a source fills a table of `stage`, not {name}"))
            .with_help("a [[publish]] takes it from there to the warehouse"));
    }
    Ok(name.table().to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(text: &str) -> Vec<(String, String)> {
        describe(&Copybook::parse(text, &ReadOptions::default()).unwrap())
    }

    #[test]
    fn only_storage_counts() {
        let plain = fields("01 A.\n 05 B PIC S999V99 COMP-3.\n 05 FILLER PIC XX.");
        let retyped = "      * A comment\n       01 Z.\n         03 G.\n         07 b pic s9(3)v9(2) packed-decimal\n\
                       \x20        value 0.\n         03 PIC X.\n         03 FILLER PIC X.";
        assert_eq!(fields(retyped), plain);
        assert_ne!(fields("01 A.\n 05 B PIC S9999V9 COMP-3.\n 05 FILLER PIC XX."), plain);
        // Ledgers hold digests of this very text.
        let stored = r#"[["the record","5 bytes"],["B","S9(3)V9(2) COMP-3, 3 bytes at offset 0"]]"#;
        assert_eq!(serde_json::json!(plain).to_string(), stored);
    }
}
