//! Files that come after newer ones. Such a file loads only if its place in the order makes no difference.

use nybble_diagnostics::{Error, Result};

use super::events::Event;
use super::input::Input;
use super::{Mode, Publish, SourceFile};

#[derive(Clone, Debug)]
pub struct Late {
    /// One of the newer files, for messages.
    pub newer: String,
    /// Some of them delete keys, so a key that the table lacks may have been deleted.
    pub follows_deletes: bool,
}

impl Publish {
    /// The file at `rank` in `files`, if it is late. A row that names no file may be from any of them.
    pub(crate) fn late_file(&self, rank: u32) -> Option<(&SourceFile, &Late)> {
        let candidates = self.files.get(rank as usize).map_or(&self.files[..], std::slice::from_ref);
        candidates.iter().find_map(|file| Some((file, file.late.as_ref()?)))
    }

    /// For each file, and last for the rows that name none, how it is late.
    pub fn lateness(&self) -> Vec<Option<Late>> {
        (0..=self.files.len() as u32).map(|rank| self.late_file(rank).map(|(_, late)| late.clone())).collect()
    }
}

/// Refuses the late file at `rank`, for the sake of one of its rows or else of a key that it lacks.
pub fn refusal(input: &Input, rank: u32, event: Option<&Event>) -> Result<Error> {
    let (publish, to) = (input.publish, &input.publish.to);
    let (label, newer) = publish.late_file(rank).map_or(("a file", ""), |(file, late)| (&file.label, &late.newer));
    let row = match event {
        Some(event) => format!("the row with {}", input.describe_key(event.row)?),
        None => "rows".to_owned(),
    };
    let late = format!("cannot load {label}: it is late: {newer} is already");
    let unordered = "if the digits in the names say nothing of the order, set sequence = \"none\"";
    Ok(match publish.mode {
        Mode::History => Error::refused(format!(
            "{late} in the history {to}, which only grows at its end, and it would change {row}"
        ))
        .with_help(format!("move it out of the inbox, or load all the files in order into a new table; {unordered}")),
        _ => Error::refused(format!("{late} loaded, and its rows would overwrite newer ones in {to}, such as {row}"))
            .with_help(format!(
                "move it out of the inbox, or run once with --allow-late and a --reload for each newer file; {unordered}"
            )),
    })
}
