//! The pipeline file as text: parsing it, `${NAME}`, and errors that show their line.

use std::ops::Range;
use std::path::Path;

use nybble_diagnostics::{Error, Position, Result, Span, nearest};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

/// The keys whose value is one of a few words, in any letter case.
const CHOICES: [&str; 16] = [
    "deletes",
    "delivery",
    "duplicates",
    "identity",
    "joins",
    "mode",
    "on",
    "on_emptied",
    "on_fail",
    "on_gap",
    "on_late",
    "on_resend",
    "phase",
    "repeats",
    "sequence",
    "when",
];

/// A text file that the user wrote.
#[derive(Clone, Debug, Default)]
pub(crate) struct Document {
    pub name: String,
    pub text: String,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        Ok(Self { text: nybble_storage::text_of(&name, std::fs::read(path))?, name })
    }

    pub(super) fn read_script(path: &Path, encoding: Option<&'static encoding_rs::Encoding>) -> Result<Self> {
        let (name, file) = (path.display().to_string(), std::fs::File::open(path));
        Ok(Self { text: nybble_storage::script_of(&name, file, nybble_tsql::MAX_SCRIPT_BYTES, encoding)?, name })
    }

    pub fn position(&self, offset: usize) -> Position {
        let start = self.text.floor_char_boundary(offset);
        Span { start, end: start }.position(&self.text)
    }

    /// Shows the place, unless its line may hold a password.
    pub fn point(&self, error: Error, offset: usize) -> Error {
        if self.text.is_empty() {
            return error;
        }
        let position = self.position(offset);
        let shown = self.text.lines().nth(position.line as usize - 1).unwrap_or_default().to_lowercase();
        if ["://", "password", "pwd", "command"].iter().any(|sign| shown.contains(sign)) {
            return error.about(format_args!("{}:{}", self.name, position.line));
        }
        error.showing(&self.name, &self.text, position)
    }

    pub fn wrong(&self, message: impl std::fmt::Display, span: &Range<usize>) -> Error {
        self.point(Error::usage(message), span.start)
    }

    /// The file's table, with `${NAME}` filled in from the environment.
    pub fn parse(&self) -> Result<Spanned<DeTable<'_>>> {
        let mut table = DeTable::parse(&self.text).map_err(|error| self.explain(&error, &[]))?;
        for (key, value) in table.get_mut().iter_mut() {
            self.expand(key.get_ref(), value)?;
        }
        Ok(table)
    }

    fn expand(&self, key: &str, value: &mut Spanned<DeValue>) -> Result<()> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) if text.contains("${") => {
                if matches!(key, "sql" | "delete_when") {
                    return Err(self
                        .wrong("${NAME} is never spliced into SQL", &span)
                        .with_help("write @name, and run with --var name=\"$NAME\""));
                }
                if key == "query" {
                    return Err(self.wrong("${NAME} is never spliced into SQL", &span));
                }
                *text = expand(text, |name| std::env::var(name).ok()).map_err(|why| self.wrong(why, &span))?.into();
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.expand(key, item))?,
            DeValue::Table(table) => table.iter_mut().try_for_each(|(key, value)| self.expand(key.get_ref(), value))?,
            _ => {}
        }
        Ok(())
    }

    /// Reads a table's keys. `other_keys` are those that were taken out of it for someone else.
    pub fn keys<T: DeserializeOwned>(&self, mut table: Spanned<DeTable>, other_keys: &[&str]) -> Result<T> {
        for (key, value) in table.get_mut().iter_mut() {
            if let (true, DeValue::String(word)) = (CHOICES.contains(&key.get_ref().as_ref()), value.get_mut()) {
                *word = word.to_lowercase().into();
            }
        }
        let value = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        T::deserialize(ValueDeserializer::from(value)).map_err(|error| self.explain(&error, other_keys))
    }

    fn explain(&self, error: &toml::de::Error, other_keys: &[&str]) -> Error {
        let (message, span) = (error.message(), error.span().unwrap_or_default());
        let Some(rest) = message.strip_prefix("unknown field ") else {
            // In TOML's words, and not serde's.
            let words = [
                ("missing field", "missing key"),
                ("variant", "value"),
                ("type: map", "type: table"),
                ("expected a sequence", "expected a list, in [ ]"),
            ];
            return self.wrong(words.iter().fold(message.to_owned(), |text, (from, to)| text.replace(from, to)), &span);
        };
        let mut names = rest.split('`').skip(1).step_by(2);
        let unknown = names.next().unwrap_or_default();
        let failure = self.wrong(format!("unknown key `{unknown}`"), &span);
        match nearest(unknown, names.chain(other_keys.iter().copied())) {
            Some(nearest) => failure.with_help(format!("the nearest known key is `{nearest}`")),
            None => failure,
        }
    }
}

fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').ok_or("${ has no closing }")?;
        // As in a shell, the default also stands for a variable that is empty.
        expanded += &match name.split_once(":-") {
            Some((name, default)) => variable(name).filter(|value| !value.is_empty()).unwrap_or(default.to_owned()),
            None => variable(name).ok_or_else(|| format!("${{{name}}} is not set in the environment"))?,
        };
        expanded += rest;
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn a_value_is_not_expanded_again() {
        let variable = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(expand("x${A}/$y${A}", variable).unwrap(), "x${B}/$y${B}");
        assert_eq!(expand("${B}", variable).unwrap_err(), "${B} is not set in the environment");
        assert_eq!(expand("${B:-b}${A:-a}${C:-}", variable).unwrap(), "b${B}");
        assert_eq!(expand("${A", variable).unwrap_err(), "${ has no closing }");
    }
}
