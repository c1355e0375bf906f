//! The words of a data description entry.

use super::item::Usage;

/// The usage that `word`, in upper case, names.
pub(super) fn usage(word: &str) -> Option<Usage> {
    if let Some(suffix) = word.strip_prefix("COMPUTATIONAL").or_else(|| word.strip_prefix("COMP")) {
        return Some(match suffix {
            "" | "-0" | "-4" => Usage::Binary,
            "-1" => Usage::Float,
            "-2" => Usage::Double,
            "-3" => Usage::Packed,
            "-3U" | "-6" => Usage::UnsignedPacked,
            "-5" => Usage::Native,
            "-9" => Usage::LittleEndian,
            "-X" | "-N" => Usage::Compact,
            _ => return None,
        });
    }
    Some(match word {
        "DISPLAY" => Usage::Display,
        "DISPLAY-1" => Usage::Dbcs,
        "NATIONAL" => Usage::National,
        "UTF-8" => Usage::Utf8,
        "BINARY" => Usage::Binary,
        "PACKED-DECIMAL" => Usage::Packed,
        "FLOAT-SHORT" => Usage::Float,
        "FLOAT-LONG" => Usage::Double,
        "INDEX" => Usage::Index,
        "POINTER" | "POINTER-32" | "FUNCTION-POINTER" => Usage::Pointer,
        "PROCEDURE-POINTER" => Usage::ProcedurePointer,
        _ => return None,
    })
}

/// Words other than usages that start a clause.
pub(super) const CLAUSES: &[&str] = &[
    "ASCENDING",
    "BLANK",
    "BYTE-LENGTH",
    "DATE",
    "DEPENDING",
    "DESCENDING",
    "DYNAMIC",
    "EXTERNAL",
    "GLOBAL",
    "GROUP-USAGE",
    "INDEXED",
    "IS",
    "JUST",
    "JUSTIFIED",
    "LEADING",
    "OCCURS",
    "PIC",
    "PICTURE",
    "REDEFINES",
    "RENAMES",
    "SIGN",
    "SYNC",
    "SYNCHRONISED",
    "SYNCHRONIZED",
    "TRAILING",
    "USAGE",
    "VALUE",
    "VALUES",
    "VOLATILE",
];

/// `word`, in upper case, starts a clause.
pub(super) fn starts_clause(word: &str) -> bool {
    CLAUSES.binary_search(&word).is_ok() || usage(word).is_some()
}

/// `word`, in any case, is code rather than a change tag.
pub(super) fn is_keyword(word: &str) -> bool {
    let word = word.to_ascii_uppercase();
    word != "DATE"
        && (starts_clause(&word)
            || matches!(word.as_str(), "COPY" | "EXEC" | "END-EXEC" | "REPLACING" | "SEPARATE" | "TIMES" | "THRU"))
}

/// `word`, in any case, is followed by something that can look like a level number.
pub(super) fn takes_operand(word: &str) -> bool {
    ["OCCURS", "PIC", "VALUE", "VALUES", "THRU"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}
