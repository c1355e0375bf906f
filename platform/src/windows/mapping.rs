//! Files are read here, not mapped: a mapped page of a share that has gone ends the process.

use std::fs::File;
use std::ops::{Deref, Range};

pub enum Mapping {}

impl Mapping {
    pub fn allow() {}

    pub fn new(_: &File) -> Option<Self> {
        None
    }

    pub fn has_faulted(&self) -> bool {
        match *self {}
    }

    pub fn load(&self, _: Range<usize>) {}

    pub fn release(&self, _: Range<usize>) {}
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match *self {}
    }
}
