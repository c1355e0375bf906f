//! Sizes past which input is refused. `docs/reference.md` lists them for users.

/// Bytes in a record. z/OS allows 32,760 unless records are spanned.
pub(crate) const RECORD_LENGTH: usize = 16 << 20;
/// Columns in a table once OCCURS are expanded.
pub(crate) const COLUMNS: usize = 100_000;
/// Bytes that one record decodes to, which REDEFINES can multiply.
pub(crate) const DECODED_LENGTH: usize = 256 << 20;
/// Digits in a number: what Decimal128 holds.
pub(crate) const DIGITS: usize = 38;
/// COPY statements inside one another.
pub(crate) const COPY_DEPTH: usize = 32;
/// Bytes of copybook text, all COPY members and replacements included.
pub(crate) const COPYBOOK_SIZE: usize = 8 << 20;
/// Bytes in a line of JSON or a row of CSV.
pub(crate) const LONGEST_ROW: usize = DECODED_LENGTH;
/// Compressed files and archives, one inside another.
pub(crate) const WRAPPERS: usize = 4;
/// How many times its own size a file may expand to, past the bytes that any may. Gzip alone reaches 1,032.
pub(crate) const EXPANSION: u64 = 2000;
pub(crate) const FREE_EXPANSION: u64 = 256 << 20;
/// Groups inside groups, as in COBOL.
pub(crate) const NESTING: usize = 49;
