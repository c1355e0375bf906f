//! UNION, EXCEPT, INTERSECT and VALUES: rows from several places, in one set of types.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::JoinType;
use nybble_diagnostics::{Error, Result};
use nybble_tsql::ast::{Expr, QueryBody, SetOperator};

use super::Binder;
use super::scope::{Context, Field, Scope, Selection};
use crate::lineage::Branches;
use crate::lineage::Operation;
use crate::plan::relation::Relation;
use crate::storage::chunks::Chunks;
use crate::value::compare::row_key;
use crate::value::precedence::unify;
use crate::value::{Id, Value, column};

/// A relation, and the values that it gives to a union.
type Part = (Relation, Vec<Value>);

/// Converts each column to the type that all the parts meet in, and gives a value of each column's kind.
fn unify_parts(parts: &mut [Part]) -> Result<Vec<Value>> {
    let width = parts[0].1.len();
    if let Some((_, other)) = parts.iter().find(|(_, values)| values.len() != width) {
        let other = other.len();
        return Err(Error::script(format!("these rows differ in their number of columns: {width} and {other}")));
    }
    let unify_column = |at: usize| {
        let values = unify(parts.iter().map(|(_, values)| values[at].clone()).collect())?;
        let kind = Value { origin: None, ..Value::derived(values[0].expr.clone(), values[0].ty.clone(), &values) };
        let kind = kind.one_of(&values);
        parts.iter_mut().zip(values).for_each(|((_, row), value)| row[at] = kind.with_expr(value.expr));
        Ok(kind)
    };
    (0..width).map(unify_column).collect()
}

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        operator: SetOperator,
        operands: &[QueryBody],
        outer: Option<&Scope>,
    ) -> Result<Selection> {
        let operands = operands.iter().map(|operand| self.body(operand, outer)).collect::<Result<Vec<_>>>()?;
        self.inputs.lineage.note(Operation::Reshape);
        let mut parts: Vec<_> = operands.iter().map(|operand| (operand.relation.clone(), operand.values())).collect();
        if matches!(operator, SetOperator::Except | SetOperator::Intersect) {
            let mut pairs = parts[1..].iter().flat_map(|(_, values)| parts[0].1.iter().zip(values));
            pairs.try_for_each(|(first, other)| first.schemes.refuse_comparing(&other.schemes))?;
        }
        let kinds = unify_parts(&mut parts)?;
        let mut fields = operands[0].fields.clone();
        let (kind, others) = match operator {
            SetOperator::Except => (JoinType::LeftAnti, parts.split_off(1)),
            SetOperator::Intersect => (JoinType::LeftSemi, parts.split_off(1)),
            _ => (JoinType::Inner, Vec::new()),
        };
        let ids: Vec<_> = fields.iter().map(|field| self.fresh(&field.name)).collect();
        for ((field, kind), id) in fields.iter_mut().zip(&kinds).zip(&ids) {
            field.value = kind.with_expr(column(id));
        }
        let mut selection = Selection::new(union(parts, &ids), fields);
        let key_of = |values: &[Value]| values.iter().map(Value::equality_key).collect::<Result<Vec<_>>>().map(row_key);
        for (other, values) in others {
            let (mut own, mut others) = (Vec::new(), Vec::new());
            for (first, second) in selection.values().into_iter().zip(values) {
                let mut pair = self.checked_ciphertexts(vec![first, second]);
                own.push(pair.remove(0));
                others.push(pair.remove(0));
            }
            let same = key_of(&own)?.eq(key_of(&others)?);
            selection.relation = selection.relation.join(kind, other, Some(same));
        }
        if operator != SetOperator::UnionAll {
            self.distinct(&mut selection)?;
        }
        Ok(selection)
    }

    /// The rows after VALUES. `bind` is given each value's place in its row.
    pub fn rows_of_values(
        &mut self,
        rows: &[Vec<Expr>],
        outer: Option<&Scope>,
        bind: impl Fn(&mut Self, usize, &Expr, &mut Context) -> Result<Value>,
    ) -> Result<Selection> {
        let mut parts = Vec::new();
        for row in rows {
            let mut cx = Context::new(Scope::new(&[], outer), Relation::unit());
            let values: Vec<_> =
                row.iter().enumerate().map(|(at, expr)| bind(self, at, expr, &mut cx)).collect::<Result<_>>()?;
            parts.push((cx.relation, values));
        }
        let branches = Branches::union(parts.iter().map(|(relation, values)| branches_of_row(relation, values)));
        let kinds = unify_parts(&mut parts)?;
        let names = (1..=kinds.len()).map(|place| format!("column{place}"));
        let ids: Vec<_> = names.clone().map(|name| self.fresh(&name)).collect();
        let fields = names.zip(&kinds).zip(&ids).map(|((name, kind), id)| Field::new(name, kind.with_expr(column(id))));
        let constants =
            |at: usize| parts.iter().map(|(_, row)| row[at].constant().cloned()).collect::<Option<Vec<_>>>();
        let relation = match (0..kinds.len()).map(constants).collect::<Option<Vec<_>>>() {
            Some(columns) => {
                let arrays = columns.into_iter().map(ScalarValue::iter_to_array).collect::<Result<Vec<_>, _>>()?;
                let mut chunks = Chunks::default();
                chunks.push(&arrays, rows.len(), &self.stage.engine.budget)?;
                Relation::of_rows(&chunks, kinds.iter().map(|kind| &kind.ty), ids.clone())
            }
            None => union(parts, &ids),
        };
        Ok(Selection::new(relation.with_branches(branches), fields.collect()))
    }
}

/// Where a row comes from that is selected from no table.
pub(super) fn branches_of_row(relation: &Relation, values: &[Value]) -> Branches {
    relation.branches().with_values_of(&values.iter().flat_map(|value| value.provenance.inputs()).collect())
}

fn union(parts: Vec<Part>, ids: &[Id]) -> Relation {
    let project = |(relation, values): Part| {
        relation.project(ids.iter().cloned().zip(values.into_iter().map(|value| value.expr)).collect())
    };
    Relation::union(parts.into_iter().map(project).collect())
}
