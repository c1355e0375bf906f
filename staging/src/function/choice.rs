//! Functions that choose among their arguments.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, ArrayRef, make_comparator};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{interleave, is_not_null};
use datafusion::logical_expr::Expr;
use nybble_diagnostics::{Error, Result};
use nybble_tsql::SqlType;
use nybble_tsql::ast::Comparison;

use crate::value::Value;
use crate::value::compare::compare;
use crate::value::kernel::Kernel;
use crate::value::precedence::unify;

pub(crate) fn coalesce(arguments: Vec<Value>) -> Result<Value> {
    let mut arguments = unify(arguments)?;
    // A later argument that could fail is computed only where it is needed.
    if !arguments[1..].iter().all(|later| matches!(later.expr, Expr::Column(_) | Expr::Literal(..))) {
        let last = arguments.remove(arguments.len() - 1);
        return Value::case(arguments.into_iter().map(|argument| (argument.is_not_null(), argument)).collect(), last);
    }
    let first = Kernel::new("coalesce").call(arguments.clone(), arguments[0].ty.clone(), |arrays| {
        let fill = |found: ArrayRef, next| match found.null_count() {
            0 => Ok(found),
            _ => zip(&is_not_null(&found)?, &found, next),
        };
        Ok(arrays[1..].iter().try_fold(arrays[0].clone(), |found, next: &ArrayRef| fill(found, next))?)
    });
    Ok(first.one_of(&arguments))
}

/// Unlike COALESCE, it has the type of its first argument, and cuts the second to fit.
pub(super) fn isnull(arguments: Vec<Value>) -> Result<Value> {
    let ty = arguments[if arguments[0].ty == SqlType::Null { 1 } else { 0 }].ty.clone();
    coalesce(arguments.into_iter().map(|argument| argument.convert(&ty)).collect::<Result<_>>()?)
}

pub(super) fn choose(mut arguments: Vec<Value>) -> Result<Value> {
    let place = arguments.remove(0).convert(&SqlType::Int)?;
    let branch = |(choice, number)| Ok((compare(place.clone(), Comparison::Equal, Value::int(number))?, choice));
    Value::case(arguments.into_iter().zip(1..).map(branch).collect::<Result<_>>()?, Value::null(SqlType::Null))
}

pub(super) fn nullif(arguments: Vec<Value>) -> Result<Value> {
    let same = compare(arguments[0].clone(), Comparison::Equal, arguments[1].clone())?;
    Value::case(vec![(same, Value::null(SqlType::Null))], arguments[0].clone())
}

/// GREATEST and LEAST, which pass over nulls.
pub(super) fn extreme(arguments: Vec<Value>, wanted: Ordering) -> Result<Value> {
    let arguments = unify(arguments)?;
    if arguments[0].ty.length().is_none() && arguments[0].order_key()? != arguments[0].expr {
        return Err(Error::script(format!("GREATEST and LEAST of {} are not supported", arguments[0].ty)));
    }
    let result = Value::derived(arguments[0].expr.clone(), arguments[0].ty.clone(), &arguments);
    let rules = result.ty.is_text().then(|| result.rules()).transpose()?;
    Ok(Kernel::new(format!("{wanted:?} {rules:?}")).call(arguments, result.ty, move |arrays| {
        let keys: Vec<_> =
            arrays.iter().map(|a| rules.map_or(a.clone(), |rules| rules.order_keys(a, |_, _| ()))).collect();
        let mut best: Vec<_> = (0..arrays[0].len()).map(|row| (0, row)).collect();
        for (candidate, key) in keys.iter().enumerate().skip(1) {
            let against = keys[..candidate].iter().map(|other| make_comparator(key, other, Default::default()));
            let against = against.collect::<Result<Vec<_>, _>>()?;
            for (best, row) in best.iter_mut().filter(|(_, row)| key.is_valid(*row)) {
                if keys[*best].is_null(*row) || against[*best](*row, *row) == wanted {
                    *best = candidate;
                }
            }
        }
        Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &best)?)
    }))
}
