//! The columns that some statement encrypts.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::storage::spill::lock;
use crate::value::provenance::{InputColumn, Provenance};

/// The columns that have been seen to be encrypted. Clones share them, so a stage knows them from its validations
/// before it reads a row.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<BTreeSet<InputColumn>>>);

impl Secrets {
    pub(crate) fn add(&self, plaintext: &Provenance) {
        lock(&self.0).extend(plaintext.columns().cloned());
    }

    pub(crate) fn has(&self, column: &InputColumn) -> bool {
        lock(&self.0).contains(column)
    }
}
