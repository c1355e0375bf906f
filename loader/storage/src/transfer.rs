//! The names of files that are still being written.

/// What transfer tools and editors put behind the name of a file that they have not finished.
const TEMPORARY_ENDS: [&str; 6] = [".filepart", ".part", ".partial", ".tmp", ".crdownload", "~"];

/// What marks a part of `path` as a temporary name, unless a part of `pattern` asks for that very mark.
pub fn temporary_mark(path: &str, pattern: &str) -> Option<&'static str> {
    let has = |text: &str, mark: &str| {
        let ends_with_it = |part: &str| {
            let start = part.len().checked_sub(mark.len());
            start.and_then(|start| part.get(start..)).is_some_and(|end| end.eq_ignore_ascii_case(mark))
        };
        text.split('/').any(|part| ends_with_it(part) || (mark == "~" && part.starts_with(mark)))
    };
    TEMPORARY_ENDS.into_iter().find(|mark| has(path, mark) && !has(pattern, mark))
}
