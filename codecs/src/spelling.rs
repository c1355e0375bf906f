//! Messages name options as flags. This respells them for those who set options in a pipeline, SQL or Python.

use serde_json::{Value, json};

use crate::options::{ReadOptions, Spelling, TabularOptions};

/// An option that a message names.
struct Setting {
    key: String,
    /// As its key takes it. A message may name an option without one.
    value: Option<Value>,
}

impl Spelling {
    /// A message that names options as flags, in this spelling.
    pub fn respell(self, message: &str) -> String {
        let (mut text, mut rest) = (String::new(), message);
        while let Some(start) = rest.find(" --").filter(|_| self != Self::Flags) {
            text += &rest[..=start];
            let (settings, after) = Setting::parse_all(&rest[start + 1..]);
            rest = after;
            let spelled = settings.chunk_by(|a, b| a.key == b.key).map(|same| self.spell(same));
            text += &spelled.collect::<Vec<_>>().join(", ");
        }
        text + rest
    }

    /// A flag that is repeated becomes one key.
    fn spell(self, same: &[Setting]) -> String {
        let key = &same[0].key;
        let value = Setting::joined(same);
        let list = |items: Vec<String>| items.join(", ");
        match (self, &value) {
            (_, None) => format!("`{key}`"),
            (Self::Python, Some(Value::Bool(_))) => format!("{key}=True"),
            (Self::Python, Some(value)) => format!("{key}={value}"),
            (Self::Sql, Some(value)) => {
                let items = value.as_array().map_or(std::slice::from_ref(value), |all| all);
                list(items.iter().map(|item| format!("{key} = {}", sql_literal(item))).collect())
            }
            (_, Some(Value::Array(items))) => {
                format!("{key} = [{}]", list(items.iter().map(Value::to_string).collect()))
            }
            (_, Some(Value::Object(map))) => {
                let pairs = map.iter().map(|(name, value)| format!("{} = {value}", json!(name)));
                format!("{key} = {{ {} }}", list(pairs.collect()))
            }
            (_, Some(value)) => format!("{key} = {value}"),
        }
    }
}

impl Setting {
    /// The value of a flag that may be repeated.
    fn joined(same: &[Self]) -> Option<Value> {
        same.iter().filter_map(|setting| setting.value.clone()).reduce(|mut all, more| {
            match (&mut all, more) {
                (Value::Array(all), Value::Array(more)) => all.extend(more),
                (Value::Object(all), Value::Object(more)) => all.extend(more),
                _ => {}
            }
            all
        })
    }

    /// Those that `text` starts with, and the text after them.
    fn parse_all(mut text: &str) -> (Vec<Self>, &str) {
        let mut settings = Vec::new();
        while let Some((setting, after)) = Self::parse(text.trim_start()) {
            settings.push(setting);
            text = after;
        }
        (settings, text)
    }

    /// The flag that `text` starts with, and the text after it.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix("--")?;
        let (name, rest) =
            text.split_at(text.find(|c: char| c != '-' && !c.is_ascii_lowercase()).unwrap_or(text.len()));
        let key = name.replace('-', "_");
        // `inspect --record` is not the key of that name.
        let is_tabular = TabularOptions::KEYS.contains(&key.as_str());
        if !(is_tabular || ReadOptions::KEYS.contains(&key.as_str())) || key == "record" {
            return None;
        }
        let fits = |value: &Value| match is_tabular {
            true => serde_json::from_value::<TabularOptions>(json!({ &key: value })).is_ok(),
            false => serde_json::from_value::<ReadOptions>(json!({ &key: value })).is_ok(),
        };
        if fits(&json!(true)) {
            return Some((Self { key, value: Some(json!(true)) }, rest));
        }
        let (word, after) = first_word(rest);
        let readings = [
            word.parse::<i64>().ok().map(Value::from),
            Some(json!(word)),
            Some(json!([word])),
            word.split_once('=').map(|(name, value)| json!({ name: value })),
        ];
        let value = readings.into_iter().flatten().find(|value| !word.is_empty() && fits(value));
        let rest = if value.is_some() { after } else { rest };
        Some((Self { key, value }, rest))
    }
}

/// The word after a space, without its quotes or the sentence's punctuation, and the text after it.
fn first_word(text: &str) -> (&str, &str) {
    let Some(text) = text.strip_prefix(' ') else { return ("", text) };
    let quoted = ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.split_once(quote));
    quoted.unwrap_or_else(|| {
        let word = text.split(' ').next().unwrap_or_default();
        text.split_at(word.trim_end_matches([',', ';', '.']).len())
    })
}

fn sql_literal(value: &Value) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
    match value {
        Value::String(text) => quoted(text),
        Value::Bool(is_set) => u8::from(*is_set).to_string(),
        Value::Object(map) => {
            let pairs = map.iter().map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default()));
            quoted(&pairs.collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

/// Flags as they would be typed at a shell.
pub fn command_line(flags: &[String]) -> String {
    let quoted = |word: &String| match word {
        _ if word.chars().all(|c| c.is_alphanumeric() || "-_.,:=".contains(c)) => word.clone(),
        _ if word.contains('\'') => format!("\"{word}\""),
        _ => format!("'{word}'"),
    };
    flags.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// Flags as the lines of a pipeline's `[[source]]`.
pub fn toml_lines(flags: &[String]) -> Vec<String> {
    let (settings, _) = Setting::parse_all(&command_line(flags));
    settings.chunk_by(|a, b| a.key == b.key).map(|same| Spelling::Toml.spell(same)).collect()
}

/// Flags as keys, with the values that those take.
pub fn option_values(flags: &[String]) -> serde_json::Map<String, Value> {
    let (settings, _) = Setting::parse_all(&command_line(flags));
    let pair = |same: &[Setting]| Some((same[0].key.clone(), Setting::joined(same)?));
    settings.chunk_by(|a, b| a.key == b.key).filter_map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_keys() {
        for (flags, toml, sql) in [
            ("add --skip-tail 80; or", "add skip_tail = 80; or", "add skip_tail = 80; or"),
            ("add --accept header", r#"add accept = ["header"]"#, "add accept = 'header'"),
            ("add --when to it", "add `when` to it", "add `when` to it"),
            ("with --record N --x", "with --record N --x", "with --record N --x"),
            (
                "with --format rdw --rdw-excludes-header.",
                r#"with format = "rdw", rdw_excludes_header = true."#,
                "with format = 'rdw', rdw_excludes_header = 1.",
            ),
            (
                "as in --field-encodings A-B=ascii, or",
                r#"as in field_encodings = { "A-B" = "ascii" }, or"#,
                "as in field_encodings = 'A-B=ascii', or",
            ),
            (
                "add --when \"A:K=X'01'\" --when 'B:*'. Or",
                r#"add when = ["A:K=X'01'", "B:*"]. Or"#,
                "add when = 'A:K=X''01''', when = 'B:*'. Or",
            ),
        ] {
            assert_eq!(Spelling::Flags.respell(flags), flags);
            assert_eq!(Spelling::Toml.respell(flags), toml);
            assert_eq!(Spelling::Sql.respell(flags), sql);
        }
    }
}
