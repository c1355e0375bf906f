//! Text that cannot be parsed.

use nybble_diagnostics::{Error, Span};

/// Text that is not T-SQL, or is T-SQL that the grammar leaves out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct SyntaxError {
    pub message: String,
    pub span: Span,
    /// Whether the text ended too soon, so that more of it might mend it.
    pub is_unfinished: bool,
}

impl SyntaxError {
    pub(crate) fn new(message: impl Into<String>, span: Span) -> Self {
        Self { message: message.into(), span, is_unfinished: false }
    }
}

impl From<SyntaxError> for Error {
    fn from(error: SyntaxError) -> Self {
        Self::script(&error).at(error.span)
    }
}
