//! Errors: what went wrong, where in the script, and what to try.

use std::fmt;
use std::ops::Range;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use nybble_tsql::{Position, Span, SyntaxError};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The script is wrong whatever the data: its syntax, a name, a type, or something unsupported.
    Script,
    /// A value broke a rule: a conversion, an overflow, a key.
    Data,
    /// An encryption key is malformed or is not the one that the data needs.
    Key,
    /// Memory or temporary disk ran out.
    Resources,
    /// The warehouse, a file or the query engine failed.
    External,
}

#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    span: Option<Span>,
    position: Option<Position>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), help: None, span: None, position: None }))
    }

    pub(crate) fn script(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Script, message)
    }

    pub(crate) fn data(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// There is no such name; suggests the nearest of those that there are.
    pub(crate) fn unknown(what: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let error = Self::script(format!("there is no {what} {name}"));
        let distance = |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
        match known.into_iter().min_by_key(|known| distance(known.as_ref())) {
            Some(nearest) if distance(nearest.as_ref()) <= (name.len() + 1) / 3 => {
                error.with_help(format!("did you mean {}?", nearest.as_ref()))
            }
            _ => error,
        }
    }

    pub(crate) fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Places the error, unless it has a narrower place already.
    pub(crate) fn at(mut self, span: Span) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    /// Forgets a place in text that the user did not write.
    pub(crate) fn unplaced(mut self) -> Self {
        (self.0.span, self.0.position) = (None, None);
        self
    }

    /// Names what it is about.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub(crate) fn located_in(mut self, text: &str) -> Self {
        self.0.position = self.0.span.map(|span| span.position(text));
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The line and column in the script.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }

    /// The bytes of the script that are at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.map(|span| span.start..span.end)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<SyntaxError> for Error {
    fn from(error: SyntaxError) -> Self {
        Self::script(&error).at(error.span)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => {
                cause.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::new(ErrorKind::External, cause))
            }
            DataFusionError::ResourcesExhausted(why) => Self::new(
                ErrorKind::Resources,
                format!("this statement needs more memory than the limit allows: {why}"),
            )
            .with_help("raise memory_limit, or split the statement"),
            root => Self::new(ErrorKind::External, root.strip_backtrace()),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// A value that broke a rule. The value is kept apart from the words, so that a sensitive one can be left out.
#[derive(Debug)]
pub(crate) struct Fault {
    kind: ErrorKind,
    problem: String,
    value: Option<String>,
    help: Option<&'static str>,
    /// Its row in the array that was being worked on.
    pub row: usize,
}

impl Fault {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Data, problem: problem.into(), value: None, help: None, row: 0 }
    }

    pub fn key(problem: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Key, ..Self::new(problem) }
    }

    pub fn of(self, value: impl fmt::Display) -> Self {
        Self { value: Some(value.to_string()), ..self }
    }

    pub fn in_row(self, row: usize) -> Self {
        Self { row, ..self }
    }

    pub fn with_help(self, help: &'static str) -> Self {
        Self { help: Some(help), ..self }
    }

    /// Names the column or table whose rule it was.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { problem: format!("{subject}: {}", self.problem), ..self }
    }

    /// The error to show. `origin` is the value's file and record.
    pub fn report(self, sensitive: bool, origin: Option<String>) -> Error {
        let value = self.value.map(|value| format!(": {}", if sensitive { HIDDEN } else { &value }));
        let origin = origin.map(|origin| format!(" ({origin})"));
        let message = [Some(self.problem), value, origin].into_iter().flatten().collect::<String>();
        let mut error = Error::new(self.kind, message);
        error.0.help = self.help.map(str::to_owned);
        error
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        // Arrow's messages may quote the value.
        Self { kind: ErrorKind::External, ..Self::new("cannot compute a value").of(error) }
    }
}

/// What stands in for a sensitive value.
pub(crate) const HIDDEN: &str = "<sensitive>";
