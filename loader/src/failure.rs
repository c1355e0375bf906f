//! Why a command stopped: the message, what to try, and the exit code.

use std::fmt::{self, Display};
use std::io;
use std::process::ExitCode;

use crate::console;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// The exit codes that schedulers depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// Whoever read our output has gone, which is a normal end.
    ClosedPipe = 0,
    /// Nothing was published.
    Failed = 1,
    /// Wrong usage or pipeline file.
    Usage = 2,
    /// Published, but something after it failed.
    AfterPublish = 3,
    /// The commit's outcome is unknown, and a rerun is safe.
    UnknownCommit = 4,
    /// A monitoring threshold was passed.
    Threshold = 5,
    /// With `--strict`: done, but with rejects, waiting files or warnings.
    Strict = 6,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
    /// The server may well take the same work if it is offered again.
    pub(crate) is_transient: bool,
    excerpt: Option<String>,
    help: Option<String>,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), is_transient: false, excerpt: None, help: None }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    /// A write to `destination` failed.
    pub(crate) fn writing(destination: impl Display, error: &io::Error) -> Self {
        let exit = if error.kind() == io::ErrorKind::BrokenPipe { Exit::ClosedPipe } else { Exit::Failed };
        Self::new(exit, format!("cannot write {destination}: {error}"))
    }

    /// Says what to try.
    pub(crate) fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Shows the place in `text`, the content of `file`. Lines and columns count from 1.
    pub(crate) fn at(mut self, file: impl Display, text: &str, line: usize, column: usize) -> Self {
        let shown = text.lines().nth(line.saturating_sub(1)).unwrap_or_default().replace('\t', " ");
        let margin = " ".repeat(line.to_string().len());
        self.excerpt =
            Some(format!("{margin}--> {file}:{line}:{column}\n{line} | {shown}\n{margin} | {:>column$}", "^"));
        self
    }

    /// Prints the failure on standard error.
    pub(crate) fn report(self) -> ExitCode {
        if self.exit != Exit::ClosedPipe {
            // Messages quote files, which must not drive the terminal.
            let lines: Vec<_> = self.to_string().lines().map(console::printable).collect();
            console::say(format_args!("error: {}", lines.join("\n")));
        }
        ExitCode::from(self.exit as u8)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(excerpt) = &self.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        if let Some(help) = &self.help {
            write!(f, "\nhelp: {help}")?;
        }
        Ok(())
    }
}
