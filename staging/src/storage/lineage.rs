//! The sources behind a table, by name.

use std::collections::BTreeSet;

/// For each branch of a UNION, INSERT or the like, the sources that it selects from.
pub(crate) type Branches = BTreeSet<BTreeSet<String>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Lineage {
    /// Those whose rows or values have reached it.
    pub fed_by: BTreeSet<String>,
    /// Those that its rows were selected from.
    pub rows_from: BTreeSet<String>,
    pub branches: Branches,
    /// Those whose rows were grouped or windowed across files.
    pub blended: BTreeSet<String>,
}

impl Lineage {
    /// Takes in rows that stand beside its own.
    pub fn absorb(&mut self, other: &Self) {
        self.absorb_names(other);
        self.branches.extend(other.branches.iter().cloned());
    }

    /// Takes in rows that are joined to its own.
    pub fn join(&mut self, other: &Self) {
        self.absorb_names(other);
        self.join_branches(other.branches.clone());
    }

    fn absorb_names(&mut self, other: &Self) {
        self.fed_by.extend(other.fed_by.iter().cloned());
        self.rows_from.extend(other.rows_from.iter().cloned());
        self.blended.extend(other.blended.iter().cloned());
    }

    pub fn join_branches(&mut self, others: Branches) {
        if self.branches.is_empty() {
            self.branches = others;
        } else if !others.is_empty() {
            self.branches = self.branches.iter().flat_map(|own| others.iter().map(move |other| own | other)).collect();
        }
    }

    pub fn take_branches(&mut self) -> Branches {
        std::mem::take(&mut self.branches)
    }

    /// Notes that the rows selected so far are combined, whichever files they came from.
    pub fn blend(&mut self) {
        self.blended.extend(self.branches.iter().flatten().cloned());
    }
}
