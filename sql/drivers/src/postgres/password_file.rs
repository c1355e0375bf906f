//! `~/.pgpass`.

use std::path::Path;

/// The password of the first line that matches a host, port, database and user.
pub(super) fn find(file: &Path, wanted: [&str; 4]) -> Option<String> {
    // As in libpq, a file that others can read is ignored.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
        return None;
    }
    let text = std::fs::read_to_string(file).ok()?;
    let matches = |line: &Vec<String>| line.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    lines.map(fields).filter(matches).find_map(|line| line.into_iter().nth(4))
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => field.push(chars.next().unwrap_or(c)),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}
