//! What can go wrong, divided by cause.

use std::fmt::{self, Display};
use std::io;
use std::sync::{Arc, LazyLock};

use crate::spelling::Spelling;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The copybook is not valid, or is past a limit.
    Copybook,
    /// The options contradict each other, the copybook or the machine.
    Options,
    /// The data does not match the layout, or a value does not fit its field.
    Data,
    /// A file could not be read or written, or changed while it was read.
    Io,
    /// Whoever was reading the output has gone.
    ClosedPipe,
    /// The caller asked to stop.
    Interrupted,
}

/// Says where and why; [`Error::help`] says what to try.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<Arc<Help>>,
    /// The help comes from a search of the file.
    has_hint: bool,
    /// A `when` rule would settle it.
    pub(crate) lacks_rule: bool,
}

type Help = LazyLock<String, Box<dyn FnOnce() -> String + Send>>;

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref().map(|help| help.as_str())
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), help: None, has_hint: false, lacks_rule: false }
    }

    pub(crate) fn copybook(message: impl Display) -> Self {
        Self::new(ErrorKind::Copybook, message)
    }

    pub(crate) fn options(message: impl Display) -> Self {
        Self::new(ErrorKind::Options, message)
    }

    pub(crate) fn data(message: impl Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn reading(name: impl Display, error: &io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot read {name}: {error}"))
    }

    pub(crate) fn writing(name: impl Display, error: &io::Error) -> Self {
        let kind = if error.kind() == io::ErrorKind::BrokenPipe { ErrorKind::ClosedPipe } else { ErrorKind::Io };
        Self::new(kind, format!("cannot write {name}: {error}"))
    }

    pub(crate) fn with_help(self, help: impl Display) -> Self {
        let help = help.to_string();
        Self { has_hint: false, ..self.with_lazy_help(|| help) }
    }

    /// For help that takes a search to find, and that the caller may never ask for.
    pub(crate) fn with_lazy_help(mut self, find: impl FnOnce() -> String + Send + 'static) -> Self {
        self.help = Some(Arc::new(LazyLock::new(Box::new(find))));
        self.has_hint = true;
        self
    }

    /// The message, and any help that takes no search.
    pub(crate) fn with_remedy(&self) -> String {
        match self.help.as_ref().filter(|_| !self.has_hint) {
            Some(help) => format!("{self}; {}", help.as_str()),
            None => self.to_string(),
        }
    }

    /// Names options as the user writes them.
    pub(crate) fn spelled(mut self, spelling: Spelling) -> Self {
        self.message = spelling.respell(&self.message);
        if let Some(help) = self.help.take() {
            self.help = Some(Arc::new(LazyLock::new(Box::new(move || spelling.respell(&help)))));
        }
        self
    }

    /// Puts a place in front of the message.
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Suggests the one of `known` that `name` is most like, if any is close.
    pub(crate) fn suggest<'a>(self, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
        match known.into_iter().map(|other| (likeness(other), other)).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((score, nearest)) if score > 0.8 => self.with_help(format!("did you mean {nearest}?")),
            _ => self,
        }
    }
}

/// Bytes as spaced hex for a message, cut short if there are many.
pub(crate) struct Hex<'a>(pub(crate) &'a [u8]);

impl Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 40;
        for (index, byte) in self.0.iter().take(SHOWN).enumerate() {
            write!(f, "{}{byte:02X}", if index == 0 { "" } else { " " })?;
        }
        if self.0.len() > SHOWN { f.write_str(" ...") } else { Ok(()) }
    }
}

/// The bytes that pairs of hex digits stand for.
pub(crate) fn parse_hex(digits: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|value| value as u8);
    digits.as_bytes().chunks(2).map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?)).collect()
}
