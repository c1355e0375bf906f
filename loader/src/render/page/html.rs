//! HTML in which text can only ever be text.

use std::fmt::Write;

use nybble_engine::format::count;

/// Markup. Only [`html!`] makes it, from a literal and values that it escapes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Html(pub(crate) String);

/// Like `format!`. The `concat!` keeps `{name}` from taking a variable past the escaping.
macro_rules! html {
    ($markup:literal $(, $value:expr)* $(,)?) => {
        $crate::render::page::Html(format!(concat!($markup) $(, $crate::render::page::Html::from($value).0)*))
    };
}
pub(crate) use html;

impl From<&str> for Html {
    fn from(text: &str) -> Self {
        let mut escaped = String::with_capacity(text.len());
        for c in text.chars() {
            let _ = match c {
                '&' | '<' | '>' | '"' | '\'' => write!(escaped, "&#{};", u32::from(c)),
                _ if c.is_control() && !matches!(c, '\n' | '\t') => write!(escaped, "{}", c.escape_default()),
                _ => escaped.write_char(c),
            };
        }
        Self(escaped)
    }
}

impl From<&String> for Html {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Html {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

/// A count, with thousands separators.
impl From<u64> for Html {
    fn from(number: u64) -> Self {
        Self(count(number))
    }
}

/// A coordinate.
impl From<f64> for Html {
    fn from(place: f64) -> Self {
        Self(format!("{place:.2}"))
    }
}

impl<T: Into<Html>> From<Option<T>> for Html {
    fn from(value: Option<T>) -> Self {
        value.map(T::into).unwrap_or_default()
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(pieces: I) -> Self {
        Self(pieces.into_iter().map(|piece| piece.0).collect())
    }
}
