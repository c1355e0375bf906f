//! Places in a text, and in a file of records.

use std::fmt;

/// A range of bytes in a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// A line and column, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    /// Where this span starts in `text`.
    pub fn position(self, text: &str) -> Position {
        let before = text.get(..self.start).unwrap_or(text);
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Position { line: line as u32, column: column as u32 }
    }
}

/// As much as is known of where in the data an error is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataPlace {
    pub file: Option<String>,
    /// From 1.
    pub record: Option<u64>,
    /// As COBOL would refer to it.
    pub field: Option<String>,
}

/// The line of a file that an error is about.
#[derive(Clone, Debug)]
pub(crate) struct Excerpt {
    pub(crate) file: String,
    pub(crate) line: String,
    pub(crate) position: Position,
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Position { line, column } = self.position;
        let margin = " ".repeat(line.to_string().len());
        writeln!(f, "{margin}--> {}:{line}:{column}", self.file)?;
        write!(f, "{line} | {}\n{margin} | {}^", self.line, " ".repeat(column.saturating_sub(1) as usize))
    }
}
