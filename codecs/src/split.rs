//! A run of one file's records that can be read apart from the others, in any process.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::framing::Checkpoint;

/// One of [`Decoder::splits`](crate::Decoder::splits). It is a plain value, which holds none of the file's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub(crate) file: String,
    pub(crate) start: Checkpoint,
    /// `None` at the end of the file.
    pub(crate) end: Option<u64>,
    /// The earlier records that its own may belong to, in file order.
    pub(crate) parents: Vec<Anchor>,
    /// What `widths = "auto"` found for the file.
    pub(crate) counts_characters: bool,
}

/// How to find one record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Anchor {
    /// Of a run of records that has it.
    pub(crate) start: Checkpoint,
    pub(crate) end: u64,
    pub(crate) record: u64,
}

impl Split {
    /// All of a file.
    pub fn whole(file: &str) -> Self {
        Self {
            file: file.to_owned(),
            start: Checkpoint::at(0, 0),
            end: None,
            parents: Vec::new(),
            counts_characters: false,
        }
    }

    /// The name of its input.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Its bytes, as stored. Those of a file's last split end at [`u64::MAX`].
    pub fn bytes(&self) -> Range<u64> {
        self.start.offset..self.end.unwrap_or(u64::MAX)
    }

    /// The number of its first record, from 1.
    pub fn first_record(&self) -> u64 {
        self.start.first_record
    }

    pub(crate) fn is_first(&self) -> bool {
        self.start.offset == 0
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.is_first() && self.end.is_none()
    }
}
