//! Text that a spreadsheet would run when it opens a CSV file, and the apostrophe that keeps it text.

const SIGNS: [char; 4] = ['+', '-', '＋', '－'];

/// False for most text, by its first byte alone.
#[inline]
pub(crate) fn may_need_guard(first: u8) -> bool {
    matches!(first, 0..=b' ' | b'\'' | b'=' | b'+' | b'-' | b'@' | 0xEF)
}

/// Text that looks guarded already gets a guard too, so that taking one off always gives the text back.
pub(crate) fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'').trim_ascii_start();
    match text.strip_prefix(SIGNS) {
        Some(rest) => !is_number_or_phone(rest),
        None => text.starts_with(['=', '@', '＝', '＠']),
    }
}

/// Of the text after a sign.
fn is_number_or_phone(text: &str) -> bool {
    let is_float = text.starts_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
    is_float || text.chars().all(|c| c.is_ascii_digit() || " ().,-/%$£€".contains(c))
}

#[cfg(feature = "csv")]
pub(crate) fn remove_guard(text: &mut String) {
    if text.starts_with('\'') && needs_guard(text) {
        text.remove(0);
    }
}
