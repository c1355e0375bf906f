//! The error itself.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use crate::place::Excerpt;
use crate::{Code, DataPlace, ErrorKind, Position, Span, similar};

/// The result of anything in nybble that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Its message says where and why, and [`help`](Self::help) what to try. [`full_text`](Self::full_text) has both.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

/// Boxed, so that a `Result` stays small in deep recursion.
#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<Help>,
    code: Option<Code>,
    span: Option<Span>,
    position: Option<Position>,
    excerpt: Option<Excerpt>,
    data: DataPlace,
}

#[derive(Clone, Debug)]
enum Help {
    Known(String),
    Lazy(Arc<LazyLock<String, Box<dyn FnOnce() -> String + Send>>>),
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        let data = DataPlace::default();
        Self(Box::new(Details {
            kind,
            message,
            help: None,
            code: None,
            span: None,
            position: None,
            excerpt: None,
            data,
        }))
    }

    /// An error of the kind [`Usage`](ErrorKind::Usage).
    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// An error of the kind [`Options`](ErrorKind::Options).
    pub fn options(message: impl Display) -> Self {
        Self::new(ErrorKind::Options, message)
    }

    /// An error of the kind [`Script`](ErrorKind::Script).
    pub fn script(message: impl Display) -> Self {
        Self::new(ErrorKind::Script, message)
    }

    /// An error of the kind [`Copybook`](ErrorKind::Copybook).
    pub fn copybook(message: impl Display) -> Self {
        Self::new(ErrorKind::Copybook, message)
    }

    /// An error of the kind [`Data`](ErrorKind::Data).
    pub fn data(message: impl Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// An error of the kind [`Refused`](ErrorKind::Refused).
    pub fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    /// An error of the kind [`Storage`](ErrorKind::Storage).
    pub fn storage(message: impl Display) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    /// An error of the kind [`External`](ErrorKind::External).
    pub fn external(message: impl Display) -> Self {
        Self::new(ErrorKind::External, message)
    }

    /// A file could not be dealt with: `cannot read inbox/SALES: ...`.
    pub fn cannot(verb: &str, path: &Path, why: impl Display) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {verb} {}: {why}", path.display()))
    }

    pub fn reading(name: impl Display, error: &io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot read {name}: {error}"))
    }

    pub fn writing(name: impl Display, error: &io::Error) -> Self {
        let kind = if error.kind() == io::ErrorKind::BrokenPipe { ErrorKind::ClosedPipe } else { ErrorKind::Io };
        Self::new(kind, format!("cannot write {name}: {error}"))
    }

    /// A script names something that is not among those that are `known`.
    pub fn unknown(what: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::script(format!("there is no {what} {name}")).suggest(name, known)
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_ref().map(|help| match help {
            Help::Known(text) => text.as_str(),
            Help::Lazy(text) => text.as_str(),
        })
    }

    /// The help, unless it takes a search to find.
    pub fn known_help(&self) -> Option<&str> {
        if let Some(Help::Known(text)) = &self.0.help { Some(text) } else { None }
    }

    pub fn code(&self) -> Option<&Code> {
        self.0.code.as_ref()
    }

    /// The error number or SQLSTATE that a server gave.
    pub fn server_code(&self) -> Option<&str> {
        if let Some(Code::Server(code)) = &self.0.code { Some(code) } else { None }
    }

    /// The bytes of the script that are at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.map(|span| span.start..span.end)
    }

    /// The line and column in the script.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }

    /// The file, record and field that the message names.
    pub fn data_place(&self) -> &DataPlace {
        &self.0.data
    }

    /// The message, the line that it is about, and the help.
    pub fn full_text(&self) -> String {
        let excerpt = self.0.excerpt.as_ref().map(|excerpt| format!("\n{excerpt}"));
        let help = self.help().map(|help| format!("\nhelp: {help}"));
        format!("{self}{}{}", excerpt.unwrap_or_default(), help.unwrap_or_default())
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn with_message(mut self, message: impl Display) -> Self {
        self.0.message = message.to_string();
        self
    }

    pub fn with_help(mut self, help: impl Display) -> Self {
        self.0.help = Some(Help::Known(help.to_string()));
        self
    }

    /// For help that takes a search to find, and that the caller may never ask for.
    pub fn with_lazy_help(mut self, find: impl FnOnce() -> String + Send + 'static) -> Self {
        self.0.help = Some(Help::Lazy(Arc::new(LazyLock::new(Box::new(find)))));
        self
    }

    pub fn with_code(mut self, code: Code) -> Self {
        self.0.code = Some(code);
        self
    }

    pub fn in_file(mut self, name: impl Display) -> Self {
        self.0.data.file = Some(name.to_string());
        self
    }

    pub fn in_record(mut self, number: u64, field: Option<&str>) -> Self {
        self.0.data.record = Some(number);
        self.0.data.field = field.map(str::to_owned);
        self
    }

    pub fn with_server_code(self, code: impl Display) -> Self {
        self.with_code(Code::Server(code.to_string()))
    }

    /// Suggests the one of `known` that `name` could be a slip for, if there is one.
    pub fn suggest(self, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        match similar(name, known) {
            Some(meant) => self.with_help(format!("did you mean {}?", meant.as_ref())),
            None => self,
        }
    }

    /// Puts what it is about in front of the message.
    pub fn about(mut self, subject: impl Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    /// Passes the message and the help through `reword`.
    pub fn reworded(mut self, reword: impl Fn(&str) -> String + Send + 'static) -> Self {
        self.0.message = reword(&self.0.message);
        match self.0.help.take() {
            Some(Help::Known(text)) => self.with_help(reword(&text)),
            Some(Help::Lazy(text)) => self.with_lazy_help(move || reword(&text)),
            None => self,
        }
    }

    /// Places the error in its script, unless it has a narrower place already.
    pub fn at(mut self, span: Span) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    /// Forgets a place in text that the user did not write.
    pub fn unplaced(mut self) -> Self {
        self.0.span = None;
        self.0.position = None;
        self
    }

    /// Works out the line and column of its span in `text`.
    pub fn located_in(mut self, text: &str) -> Self {
        self.0.position = self.0.span.map(|span| span.position(text));
        self
    }

    /// Shows one line of `text`, the content of `file`. The rest is not kept, as it may hold secrets.
    pub fn showing(mut self, file: impl Display, text: &str, position: Position) -> Self {
        let line = text.lines().nth(position.line.saturating_sub(1) as usize).unwrap_or_default().replace('\t', " ");
        self.0.excerpt = Some(Excerpt { file: file.to_string(), line, position });
        self
    }
}

/// So that a program which embeds nybble can render its errors with miette.
impl miette::Diagnostic for Error {
    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(Self::help(self)?))
    }

    fn source_code(&self) -> Option<&dyn miette::SourceCode> {
        Some(&self.0.excerpt.as_ref()?.line)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = miette::LabeledSpan> + '_>> {
        let Excerpt { file, line, position } = self.0.excerpt.as_ref()?;
        let offset = miette::SourceOffset::from_location(line, 1, position.column as usize).offset();
        Some(Box::new(std::iter::once(miette::LabeledSpan::at_offset(offset, format!("{file}:{}", position.line)))))
    }
}

/// Says what was being done to which of the warehouse's files.
pub trait Doing<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let cause = error.to_string();
            Error::storage(format!("cannot {verb} {}: {}", path.display(), cause.trim_start_matches("External: ")))
        })
    }
}
