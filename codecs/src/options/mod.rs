//! How to read a file. The same names serve as flags and as keys of a pipeline's `[[source]]`.

mod choices;
mod literals;
mod records;
mod texts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

pub use self::choices::*;
#[cfg(feature = "schema")]
use self::literals::LiteralForms;
use self::literals::{literal_values, optional_literal};
pub use self::records::*;

/// Defines [`ReadOptions`] and the list of its keys from one list of fields.
macro_rules! read_options {
    ($($(#[$attribute:meta])* pub $key:ident: $type:ty,)*) => {
        /// How to read a file. Start from [`Default`] and set fields.
        ///
        /// Fields are named as in the copybook or as their columns are, in any letter case.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct ReadOptions {
            $($(#[$attribute])* pub $key: $type,)*
            /// How errors in the data name the options that would settle them.
            #[serde(skip)]
            pub spelling: Spelling,
        }

        impl ReadOptions {
            /// The keys that deserializing accepts.
            pub const KEYS: &[&str] = &[$(stringify!($key)),*];

            /// Those whose values are not the default.
            pub fn given_keys(&self) -> impl Iterator<Item = &'static str> {
                [$((self.$key != <$type>::default()).then_some(stringify!($key))),*].into_iter().flatten()
            }
        }
    };
}

read_options! {
    /// The code page; cp037 if unset.
    #[serde(deserialize_with = "optional_literal")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<LiteralForms>"))]
    pub encoding: Option<String>,
    /// The framing.
    pub format: Format,
    /// The length of a fixed record that is padded past the copybook.
    pub record_length: Option<usize>,
    /// The field that holds a record's length, for [`Format::LengthField`].
    pub length_field: Option<String>,
    /// What to add to that field, if it does not count the whole record.
    pub length_adjustment: i32,
    /// Big: a descriptor word's first two bytes hold the length. Little: its last two, low byte first.
    pub rdw_order: ByteOrder,
    /// A descriptor word's length leaves out its own four bytes.
    pub rdw_excludes_header: bool,
    /// Bytes before the first record.
    pub skip_head: usize,
    /// Bytes after the last record.
    pub skip_tail: usize,
    /// What widths count in lines of UTF-8.
    pub widths: Widths,
    /// Whether input is compressed.
    pub compression: Compression,
    /// The format of COMP-1 and COMP-2.
    pub float: Float,
    /// The byte order of COMP-5 and IEEE floats.
    pub native_order: ByteOrder,
    /// The bytes that COMP and COMP-5 take.
    pub binary_sizes: BinarySizes,
    /// Where the fields after an OCCURS DEPENDING ON are.
    pub odo: Odo,
    /// Where the fields after a VARCHAR are.
    pub varchar: Varchar,
    /// What OCCURS becomes.
    pub occurs: Occurs,
    /// What `PIC N` holds.
    pub pic_n: PicN,
    /// DECIMAL-POINT IS COMMA.
    pub decimal_comma: bool,
    /// Which alternative a record holds. The first rule that matches wins.
    #[cfg_attr(feature = "schema", schemars(with = "Vec<String>"))]
    pub when: Vec<When>,
    /// How alternatives are read where no rule chooses among them.
    pub alternatives: Alternatives,
    /// What a COMP field of all spaces is.
    pub binary_spaces: BinarySpaces,
    /// What becomes of records that are all low-values.
    pub low_values: LowValues,
    /// The anomalies that are real data in this file.
    pub accept: Vec<Anomaly>,
    /// What becomes of a record with an invalid field.
    pub on_error: OnError,
    /// The most records that one read may reject; 1,000 if unset.
    pub max_rejects: Option<u64>,
    /// Folders in which to look for COPY members, after the copybook's own.
    pub copy_path: Vec<PathBuf>,
    /// Text to replace in the copybook, as `COPY ... REPLACING` would.
    pub replacing: BTreeMap<String, String>,
    /// The file, 01 level, structure or table to read, of a source that has several.
    pub layout: Option<String>,
    /// Compilation variables for `>>IF`, each `NAME` or `NAME=VALUE`.
    pub define: Vec<String>,
    /// A file with the `CREATE TABLE` of a Db2 `LOAD` statement's table.
    pub ddl: Option<PathBuf>,
    /// The decimal places of each `DECIMAL` that a `LOAD` statement gives none. `*` stands for all the others.
    #[serde(deserialize_with = "literal_values")]
    #[cfg_attr(feature = "schema", schemars(with = "BTreeMap<String, LiteralForms>"))]
    pub scales: BTreeMap<String, String>,
    /// A date or time format for each field that holds one.
    pub dates: BTreeMap<String, String>,
    /// The dates that stand for no date.
    #[cfg_attr(feature = "schema", schemars(with = "Vec<String>"))]
    pub null_dates: Vec<NullDate>,
    /// For each nullable Db2 field: its indicator field, or `before` or `after` for a byte that the copybook omits.
    pub null_indicators: BTreeMap<String, String>,
    /// A code page for each field that has its own.
    #[serde(deserialize_with = "literal_values")]
    #[cfg_attr(feature = "schema", schemars(with = "BTreeMap<String, LiteralForms>"))]
    pub field_encodings: BTreeMap<String, String>,
    /// Fields and groups to keep as bytes.
    pub raw: Vec<String>,
    /// The columns to read, in order; all if empty.
    pub columns: Vec<String>,
    /// New names for columns.
    pub rename: BTreeMap<String, String>,
    /// Fields whose bytes and values no message may show.
    pub sensitive: Vec<String>,
    /// A table for each record type, in place of one table for all.
    pub record: Vec<RecordType>,
    /// Tables made from OCCURS.
    pub child: Vec<ChildTable>,
}

impl ReadOptions {
    /// Resets the options that say where records are and what their code page is.
    pub(crate) fn forget_framing(&mut self) {
        (self.encoding, self.format, self.record_length, self.length_field) = Default::default();
        (self.rdw_order, self.rdw_excludes_header, self.skip_head, self.skip_tail) = Default::default();
        (self.length_adjustment, self.odo, self.varchar, self.widths) = Default::default();
    }

    /// For writing the file at `path`: unless `compression` is set, a name that ends in `.gz` asks for gzip.
    pub fn for_output(mut self, path: &Path) -> Self {
        if self.compression == Compression::Auto && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz")) {
            self.compression = Compression::Gzip;
        }
        self
    }

    pub(crate) fn accepts(&self, anomaly: Anomaly) -> bool {
        self.accept.contains(&anomaly)
    }
}

/// The options that only a file without a copybook has. Start from [`Default`] and set fields.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TabularOptions {
    /// The sheet of a workbook that has several.
    pub sheet: Option<String>,
    /// What stands between the cells of a CSV file: one character, or `tab`.
    pub separator: Option<String>,
    /// The line or row that has the columns' names, from 1.
    pub header_row: Option<std::num::NonZeroU64>,
    /// How many rows at the end are no records, such as a total.
    pub footer_rows: usize,
    /// A point marks decimals, and a comma thousands.
    pub decimal_point: bool,
    /// A T-SQL type for each column whose type is not to be inferred.
    pub types: BTreeMap<String, String>,
}

impl TabularOptions {
    /// The keys that deserializing accepts.
    pub const KEYS: &[&str] = &["sheet", "separator", "header_row", "footer_rows", "decimal_point", "types"];

    /// The keys of [`ReadOptions`] that apply too.
    pub const READING_KEYS: &[&str] = &[
        "encoding",
        "compression",
        "decimal_comma",
        "accept",
        "on_error",
        "max_rejects",
        "dates",
        "null_dates",
        "columns",
        "rename",
        "sensitive",
    ];
}

/// How the user writes options, and so how errors should name them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// `--skip-tail 80`
    #[default]
    Flags,
    /// `skip_tail = 80`, `accept = ["header"]`
    Toml,
    /// `skip_tail = 80`, `accept = 'header'`
    Sql,
    /// `skip_tail=80`, `accept=["header"]`
    Python,
}

/// A COBOL name as a column spells it.
pub(crate) fn column_name(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_the_ones_that_deserialize() {
        let message = serde_json::from_str::<ReadOptions>(r#"{"?": 1}"#).unwrap_err().to_string();
        let accepted: Vec<&str> = message.split('`').skip(3).step_by(2).collect();
        assert_eq!(accepted, ReadOptions::KEYS);
    }
}
