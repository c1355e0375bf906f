//! GROUP BY, with ROLLUP and CUBE spelled out as sets.

use super::{Parser, Result};
use crate::ast::Expr;

/// Each set is a pass over the rows.
const MOST_SETS: usize = 256;

/// Sets of keys, each key by its place.
type Sets = Vec<Vec<usize>>;

fn rollup(units: &[Vec<usize>]) -> Sets {
    (0..=units.len()).rev().map(|count| units[..count].concat()).collect()
}

impl Parser<'_> {
    /// The keys, and their sets unless there is just the one of them all.
    pub(super) fn group_by(&mut self) -> Result<(Vec<Expr>, Option<Sets>)> {
        let mut keys = Vec::new();
        let parts = self.list(|p| match p.eat("GROUPING SETS") {
            true => Ok(p.bracketed(|p| p.list(|p| p.grouping(&mut keys, true)))?.concat()),
            false => p.grouping(&mut keys, false),
        })?;
        let mut sets = self.product(parts)?;
        let units: Sets = (0..keys.len()).map(|key| vec![key]).collect();
        if sets.len() == 1 && self.eat("WITH ROLLUP") {
            sets = rollup(&units);
        } else if sets.len() == 1 && self.eat("WITH CUBE") {
            sets = self.cube(units)?;
        }
        let is_plain = sets.len() == 1 && !keys.is_empty();
        Ok((keys, (!is_plain).then_some(sets)))
    }

    fn grouping(&mut self, keys: &mut Vec<Expr>, takes_lists: bool) -> Result<Sets> {
        let Some(is_cube) = self.eat_one(&[("ROLLUP (", false), ("CUBE (", true)]) else {
            return Ok(vec![self.unit(keys, takes_lists)?]);
        };
        let units = self.list(|p| p.unit(keys, true))?;
        self.expect(")")?;
        if is_cube { self.cube(units) } else { Ok(rollup(&units)) }
    }

    /// One key, or several in brackets.
    fn unit(&mut self, keys: &mut Vec<Expr>, takes_lists: bool) -> Result<Vec<usize>> {
        let first = keys.len();
        if takes_lists && self.is("(") && !self.is("( )") {
            keys.extend(self.bracketed(|p| p.list(Self::expression))?);
        } else if !self.eat("( )") {
            keys.push(self.expression()?);
        }
        Ok((first..keys.len()).collect())
    }

    fn cube(&self, units: Sets) -> Result<Sets> {
        self.product(units.into_iter().map(|unit| vec![unit, Vec::new()]).collect())
    }

    /// Every way to take one set from each part.
    fn product(&self, parts: Vec<Sets>) -> Result<Sets> {
        parts.into_iter().try_fold(vec![Vec::new()], |sets: Sets, part| {
            if sets.len() * part.len() > MOST_SETS {
                return Err(self.error(format!("GROUP BY can have at most {MOST_SETS} sets")));
            }
            Ok(sets.iter().flat_map(|set| part.iter().map(move |more| [&set[..], more].concat())).collect())
        })
    }
}
