//! Reading options whose values are all text, as in SQL and Spark.

use nybble_diagnostics::{Error, Result};
use serde_json::{Map, Value, json};

use crate::options::ReadOptions;

impl ReadOptions {
    /// Reads options from their names and texts. A list is its items with commas between, a map is `key=value` items,
    /// and either may be JSON.
    pub fn from_texts(named: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        serde_json::from_value(Value::Object(Self::values_of_texts(named)?)).map_err(Error::options)
    }

    /// As [`from_texts`](Self::from_texts), but gives the values that deserialize to the options.
    pub fn values_of_texts(named: impl IntoIterator<Item = (String, String)>) -> Result<Map<String, Value>> {
        let mut all = Map::new();
        for (name, text) in named {
            match (value_of(&name, &text)?, all.get_mut(&name)) {
                (Value::Array(more), Some(Value::Array(earlier))) => earlier.extend(more),
                (_, Some(_)) => return Err(Error::options(format!("the option {name} is given twice"))),
                (value, None) => drop(all.insert(name, value)),
            }
        }
        Ok(all)
    }
}

fn value_of(name: &str, text: &str) -> Result<Value> {
    if !ReadOptions::KEYS.contains(&name) {
        return Err(Error::options(format!("there is no reading option {name}")).suggest(name, ReadOptions::KEYS));
    }
    // A rule of `when` has commas of its own, and is repeated instead.
    let items: Vec<_> = if name == "when" { vec![text] } else { text.split(',').map(str::trim).collect() };
    let pair = |(key, value): (&str, &str)| (key.trim().to_owned(), json!(value.trim()));
    let map = items.iter().map(|item| item.split_once('=').map(pair));
    let truth = ["0", "false", "1", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
    let structured = serde_json::from_str::<Value>(text).ok().filter(|value| value.is_array() || value.is_object());
    let readings = match structured {
        Some(value) => vec![Some(value)],
        None => vec![
            Some(if name == "when" { json!(items) } else { json!(text) }),
            text.parse::<i64>().ok().map(Value::from),
            truth.map(|at| json!(at > 1)),
            Some(json!(items)),
            map.collect::<Option<_>>().map(Value::Object),
        ],
    };
    let mut first_problem = None;
    for value in readings.into_iter().flatten() {
        match serde_json::from_value::<ReadOptions>(json!({ name: &value })) {
            Ok(_) => return Ok(value),
            Err(problem) => _ = first_problem.get_or_insert(problem.to_string()),
        }
    }
    Err(Error::options(format!("{name}: {}", first_problem.unwrap_or_default())))
}
