//! How to read a file. The same names serve as flags and as keys of a pipeline's `[[source]]`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use itertools::Itertools;
use nybble_diagnostics::Error;
use serde::{Deserialize, Deserializer};

/// An enum that users choose by name, in any letter case. The first variant is the default.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident {
        $(#[$first_doc:meta])* $first:ident = $first_text:literal,
        $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
        #[non_exhaustive]
        pub enum $name {
            $(#[$first_doc])*
            #[default]
            #[strum(to_string = $first_text)]
            $first,
            $($(#[$variant_doc])* #[strum(to_string = $text)] $variant,)*
        }

        impl $name {
            /// The names that parse, the default first.
            pub const NAMES: &[&str] = &[$first_text, $($text),*];
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text.to_ascii_lowercase().replace('_', "-").as_str() {
                    $first_text => Ok(Self::$first),
                    $($text => Ok(Self::$variant),)*
                    _ => Err($crate::Error::options(format!("{text:?} is not one of {}", Self::NAMES.join(", ")))),
                }
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "enum": Self::NAMES })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use choice;

choice! {
    /// How one record is told from the next.
    Format {
        /// All of one length (RECFM=F, FB).
        Fixed = "fixed",
        /// Each after a record descriptor word (RECFM=V).
        Rdw = "rdw",
        /// In blocks with descriptor words (RECFM=VB, VBS).
        Bdw = "bdw",
        /// Lines.
        Text = "text",
        /// No prefix: the record's counters or type give its length.
        Odo = "odo",
        /// A field holds the length of the whole record.
        LengthField = "length-field",
        /// Each after a four-byte length, as z/OSMF and Zowe download records.
        LengthPrefix = "length-prefix",
        /// A Micro Focus sequential file of variable records.
        MfVariable = "mf-variable",
        /// A Micro Focus relative file.
        MfRelative = "mf-relative",
        /// The segments of an IMS unload.
        Ims = "ims",
    }
}

choice! {
    /// Byte order.
    ByteOrder {
        /// High byte first, as on z/OS.
        Big = "big",
        /// Low byte first, as on x86.
        Little = "little",
    }
}

choice! {
    /// The format of COMP-1 and COMP-2.
    Float {
        /// IBM hexadecimal floating point.
        Hex = "hex",
        /// IEEE 754.
        Ieee = "ieee",
    }
}

choice! {
    /// The bytes that COMP and COMP-5 take, which depend on the compiler.
    BinarySizes {
        /// Two, four or eight, as on z/OS.
        Ibm = "2-4-8",
        /// One for up to two digits, as in GnuCOBOL.
        FromOneByte = "1-2-4-8",
        /// The fewest that hold the digits, as in Micro Focus COBOL.
        Fewest = "1-8",
    }
}

choice! {
    /// Where the fields after a table of varying length are.
    Odo {
        /// Right after the last occurrence, as on z/OS.
        Slide = "slide",
        /// After room for the most occurrences.
        Padded = "padded",
    }
}

choice! {
    /// Where the fields after a Db2 VARCHAR are.
    Varchar {
        /// After room for the longest text.
        Padded = "padded",
        /// Right after the text, as UNLOAD with NOPAD writes them.
        Slide = "slide",
    }
}

choice! {
    /// What OCCURS becomes.
    Occurs {
        /// A column for each occurrence.
        Columns = "columns",
        /// An Arrow list.
        List = "list",
    }
}

choice! {
    /// What `PIC N` without a USAGE holds: the compiler's NSYMBOL option.
    PicN {
        /// UTF-16.
        National = "national",
        /// The code page's double-byte characters.
        Dbcs = "dbcs",
    }
}

choice! {
    /// What becomes of a record with an invalid field.
    OnError {
        /// Reading stops.
        Fail = "fail",
        /// The record is set aside.
        Reject = "reject",
        /// The field is null.
        Null = "null",
    }
}

choice! {
    /// Whether input is compressed.
    Compression {
        /// Gzip, bzip2, zstd, zip or XMIT, if it starts as one does.
        Auto = "auto",
        /// Not compressed.
        None = "none",
        /// Gzip.
        Gzip = "gzip",
    }
}

choice! {
    /// What a copybook's widths count in lines of UTF-8.
    Widths {
        /// Whichever each file fits.
        Auto = "auto",
        /// Bytes.
        Bytes = "bytes",
        /// Characters.
        Characters = "characters",
    }
}

/// A date that stands for no date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NullDate {
    /// Every digit is 0.
    Zeros,
    /// Every digit is 9.
    Nines,
    /// Any time of this day, counted from 1970.
    Day(i32),
}

impl FromStr for NullDate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let day = |format| chrono::NaiveDate::parse_from_str(text, format).ok().filter(|_| text.len() >= 8);
        match &*text.to_ascii_lowercase() {
            "zeros" => Ok(Self::Zeros),
            "nines" => Ok(Self::Nines),
            _ => (day("%Y-%m-%d").filter(|_| text.find('-') == Some(4)).or_else(|| day("%Y%m%d")))
                .map(|day| Self::Day(day.to_epoch_days()))
                .ok_or_else(|| Error::options(format!("{text:?} is not zeros, nines or a date such as 9999-12-31"))),
        }
    }
}

impl<'de> Deserialize<'de> for NullDate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Literals::deserialize(deserializer)?.one()?.parse().map_err(serde::de::Error::custom)
    }
}

choice! {
    /// What a COMP field of all spaces is, where that number has more digits than its picture.
    BinarySpaces {
        /// Invalid.
        Invalid = "invalid",
        /// Null: the field was never set.
        Null = "null",
        /// The number that the bytes spell, such as 16448.
        Number = "number",
    }
}

choice! {
    /// How REDEFINES alternatives and 01 levels are read where no rule chooses among them.
    Alternatives {
        /// All are read as long as they agree: none is invalid, and no two make different numbers of the same bytes.
        Agreeing = "agreeing",
        /// All are read, and a field that is invalid is null.
        All = "all",
    }
}

choice! {
    /// What becomes of records that are all low-values.
    LowValues {
        /// They are rows, but reading stops if 512 bytes or more of them end a file.
        Stop = "stop",
        /// They are skipped and counted, wherever they are.
        Skip = "skip",
        /// They are rows.
        Keep = "keep",
    }
}

choice! {
    /// A sign of a damaged or misread file, which stops a read unless it is accepted.
    Anomaly {
        /// The last line is short, and has no line end.
        ShortLastLine = "short-last-line",
        /// The first record looks like a header.
        Header = "header",
        /// The last record looks like a trailer.
        Trailer = "trailer",
        /// Text looks like ASCII in an EBCDIC code page, or the reverse.
        ForeignText = "foreign-text",
        /// A four-digit year is below 1000.
        EarlyYears = "early-years",
        /// A row of a CSV file has fewer cells than the header.
        ShortRows = "short-rows",
    }
}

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

/// In a rule, these stand for a record's place in its file, and for the name of an IMS segment.
pub(crate) const POSITION: &str = "_record";
pub(crate) const SEGMENT: &str = "_segment";

/// A rule that chooses a REDEFINES alternative or 01 level: `GROUP:FIELD=V[,FIELD=V]`, or `GROUP:*` for any other record.
///
/// A field that is named twice may have either value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct When {
    pub(crate) group: String,
    pub(crate) conditions: Vec<(String, Vec<String>)>,
}

impl FromStr for When {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || Error::options(format!("{text:?} is not of the form GROUP:FIELD=VALUE[,FIELD=VALUE]"));
        let (group, tests) = text.split_once(':').ok_or_else(malformed)?;
        let mut conditions: Vec<(String, Vec<String>)> = Vec::new();
        for test in tests.split(',').filter(|_| tests.trim() != "*") {
            let (field, value) = test.split_once('=').ok_or_else(malformed)?;
            match conditions.iter_mut().find(|(other, _)| column_name(other) == column_name(field.trim())) {
                Some((_, values)) => values.push(value.into()),
                None => conditions.push((field.trim().into(), vec![value.into()])),
            }
        }
        Ok(Self { group: group.trim().to_owned(), conditions })
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests = self.conditions.iter().flat_map(|(field, values)| itertools::iproduct!([field], values));
        let tests = tests.map(|(field, value)| format!("{field}={value}")).join(",");
        write!(f, "{}:{}", self.group, if tests.is_empty() { "*" } else { &tests })
    }
}

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// One of a file's record types.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RecordType {
    /// The table that takes these records. Without one they are checked and dropped.
    pub table: Option<String>,
    /// The REDEFINES alternative or 01 level that describes them.
    pub group: String,
    /// For each field, the values that mark this type. Empty matches any record.
    #[serde(default, deserialize_with = "literal_lists")]
    #[cfg_attr(feature = "schema", schemars(with = "BTreeMap<String, LiteralForms>"))]
    pub when: BTreeMap<String, Vec<String>>,
    /// The record type, by table or group, whose latest record each of these belongs to.
    pub parent: Option<String>,
    /// Columns to copy from the parent.
    #[serde(default)]
    pub carry: Vec<String>,
    /// Makes this type a trailer.
    pub totals: Option<ControlTotals>,
}

impl From<When> for RecordType {
    fn from(When { group, conditions }: When) -> Self {
        Self { group, when: conditions.into_iter().collect(), ..Self::default() }
    }
}

/// What a trailer says about the records since the last trailer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ControlTotals {
    /// The record types that are counted and summed, by table or group.
    #[serde(deserialize_with = "literal_list")]
    #[cfg_attr(feature = "schema", schemars(with = "LiteralForms"))]
    pub of: Vec<String>,
    /// The trailer's field that counts them.
    pub count: Option<String>,
    /// For each of the trailer's totals, the column that it sums.
    #[serde(default)]
    pub sums: BTreeMap<String, String>,
}

/// A table with a row for each occurrence of an OCCURS item.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ChildTable {
    /// The table's name.
    pub table: String,
    /// The item that has the OCCURS clause.
    pub occurs: String,
    /// Columns to copy from the parent's row.
    #[serde(default)]
    pub key: Vec<String>,
}

/// Text, a whole number that people type without quotes, or a list of either.
struct Literals(Vec<String>);

/// Text, a whole number, or a list of either.
#[cfg(feature = "schema")]
#[derive(schemars::JsonSchema)]
#[schemars(untagged, rename = "Literals")]
#[expect(dead_code, reason = "only its schema is used")]
enum LiteralForms {
    Text(String),
    Number(i64),
    List(Vec<LiteralForms>),
}

impl<'de> Deserialize<'de> for Literals {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> serde::de::Visitor<'de> for Visitor {
            type Value = Literals;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or a whole number")
            }

            fn visit_str<E>(self, text: &str) -> Result<Literals, E> {
                Ok(Literals(vec![text.to_owned()]))
            }

            fn visit_i64<E>(self, number: i64) -> Result<Literals, E> {
                Ok(Literals(vec![number.to_string()]))
            }

            fn visit_u64<E>(self, number: u64) -> Result<Literals, E> {
                Ok(Literals(vec![number.to_string()]))
            }

            /// TOML hands a bare date over as a map of one entry.
            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<Literals, A::Error> {
                match map.next_entry::<String, String>()? {
                    Some((key, date)) if key.starts_with("$__toml") => Ok(Literals(vec![date])),
                    _ => Err(serde::de::Error::invalid_type(serde::de::Unexpected::Map, &self)),
                }
            }

            fn visit_seq<A: serde::de::SeqAccess<'de>>(self, mut items: A) -> Result<Literals, A::Error> {
                let mut all = Vec::new();
                while let Some(Literals(more)) = items.next_element()? {
                    all.extend(more);
                }
                Ok(Literals(all))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl Literals {
    fn one<E: serde::de::Error>(mut self) -> Result<String, E> {
        self.0.pop().filter(|_| self.0.is_empty()).ok_or_else(|| E::custom("expected one value, not a list"))
    }
}

fn optional_literal<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Literals::deserialize(deserializer)?.one().map(Some)
}

fn literal_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Literals::deserialize(deserializer)?.0)
}

fn literal_values<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let map = BTreeMap::<String, Literals>::deserialize(deserializer)?;
    map.into_iter().map(|(key, value)| Ok((key, value.one()?))).collect()
}

fn literal_lists<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    let map = BTreeMap::<String, Literals>::deserialize(deserializer)?;
    Ok(map.into_iter().map(|(key, values)| (key, values.0)).collect())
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
