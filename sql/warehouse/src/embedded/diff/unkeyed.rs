//! Replacing a table that has no key: equal rows pair off, and only the rest is touched.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::Diff;
use crate::publish::events::Encoders;
use crate::publish::fold::{Plan, Write};
use crate::{Changes, Result};

impl Diff<'_> {
    pub(super) fn replace_without_key(&mut self) -> Result<Changes> {
        let (input, encoders) = (self.input, Encoders::new(self.input)?);
        let mut offered = self.map_offered(|batch, first_row| {
            let digests = encoders.values.digests(&input.columns(batch, &input.compared)?)?;
            Ok(digests.into_iter().zip(first_row..).collect())
        })?;
        self.open(|_| true)?;
        let mut stored = self.stored_rows(&encoders, None, None)?;
        // Without a key a changed row looks like a deleted one, so only a shrinking table counts.
        let lost = stored.len().saturating_sub(offered.len());
        input.publish.check_deletes("replace", lost as u64, stored.len() as u64)?;

        offered.par_sort_unstable();
        stored.par_sort_unstable_by_key(|row| (row.values, row.place));
        let mut plan = Plan::new();
        let (mut new, mut old) = (offered.iter().peekable(), stored.iter().peekable());
        loop {
            let order = match (new.peek(), old.peek()) {
                (Some((values, _)), Some(row)) => values.cmp(&row.values),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => break,
            };
            match (new.next_if(|_| order.is_le()), old.next_if(|_| order.is_ge())) {
                (Some(&(_, row)), None) => plan.write.push(Write { row, inherits: None, from: None, to: None }),
                (None, Some(row)) => plan.remove.push(row.place),
                _ => plan.changes.unchanged += 1,
            }
        }
        plan.changes.rows = offered.len() as u64;
        (plan.changes.inserted, plan.changes.deleted) = (plan.write.len() as u64, plan.remove.len() as u64);
        self.apply(plan, &encoders)
    }
}
