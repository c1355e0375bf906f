//! Values that people write with or without quotes, alone or in a list.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer};

/// Text, a whole number that people type without quotes, or a list of either.
pub(super) struct Literals(Vec<String>);

/// Text, a whole number, or a list of either.
#[cfg(feature = "schema")]
#[derive(schemars::JsonSchema)]
#[schemars(untagged, rename = "Literals")]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) enum LiteralForms {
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
    pub(super) fn one<E: serde::de::Error>(mut self) -> Result<String, E> {
        self.0.pop().filter(|_| self.0.is_empty()).ok_or_else(|| E::custom("expected one value, not a list"))
    }
}

pub(super) fn optional_literal<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Literals::deserialize(deserializer)?.one().map(Some)
}

pub(super) fn literal_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Literals::deserialize(deserializer)?.0)
}

pub(super) fn literal_values<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let map = BTreeMap::<String, Literals>::deserialize(deserializer)?;
    map.into_iter().map(|(key, value)| Ok((key, value.one()?))).collect()
}

pub(super) fn literal_lists<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    let map = BTreeMap::<String, Literals>::deserialize(deserializer)?;
    Ok(map.into_iter().map(|(key, values)| (key, values.0)).collect())
}
