//! The options that tell a file's kinds of record apart, and say which tables they fill.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use nybble_diagnostics::Error;
use serde::{Deserialize, Deserializer};

use super::column_name;
#[cfg(feature = "schema")]
use super::literals::LiteralForms;
use super::literals::{literal_list, literal_lists};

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
