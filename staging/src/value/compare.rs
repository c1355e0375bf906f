//! Comparing values: the keys by which they are equal, and by which they sort.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast};
use nybble_diagnostics::{Error, Result};
use nybble_scan::Operation;
use nybble_tsql::SqlType;
use nybble_tsql::ast::Comparison;

use super::Value;
use super::ciphertext::SameMode;
use super::collation::{Label, Rules};
use super::kernel::{Computed, Kernel, bytes_at, rows_into};
use super::offset::in_utc;
use super::precedence::{common_type, widest_digits};
use crate::fault::Fault;

/// Converts values so that their keys can be compared: to one type that loses nothing, and under one collation.
pub(crate) fn comparable(values: Vec<Value>) -> Result<Vec<Value>> {
    values.iter().skip(1).try_for_each(|other| values[0].schemes.refuse_comparing(&other.schemes))?;
    let (whole, scale) = widest_digits(&values);
    let ty = match common_type(&values) {
        SqlType::Text { unicode: true, .. } => SqlType::NVARCHAR_MAX,
        SqlType::Text { .. } => SqlType::VARCHAR_MAX,
        SqlType::Binary(_) => SqlType::VARBINARY_MAX,
        SqlType::DateTime2(digits) => SqlType::DateTime2(digits.max(7)),
        SqlType::Null => SqlType::Int,
        SqlType::DateTimeOffset(_) => SqlType::DateTimeOffset(7),
        ty if !ty.is_comparable() => return Err(Error::script(format!("values of type {ty} cannot be compared"))),
        ty => ty,
    };
    let label = values.iter().filter(|v| v.ty.is_text()).fold(Label::default(), |label, v| label.meet(v.label));
    let too_wide = matches!(ty, SqlType::Decimal(..)) && whole + scale > 38;
    let convert = |value: Value| {
        if !too_wide {
            return Ok(Value { label, ..value.convert(&ty)? });
        }
        let own = value.ty.digits().map_or(ty.clone(), |(precision, scale)| SqlType::Decimal(precision, scale));
        let (value, wide) = (value.convert(&own)?, DataType::Decimal256(76, scale as i8));
        Ok(Value::derived(cast(value.expr.clone(), wide.clone()), SqlType::Other(wide), [&value]))
    };
    values.into_iter().map(convert).collect()
}

pub(crate) fn compare_keys(left: Expr, comparison: Comparison, right: Expr) -> Expr {
    let operator = match comparison {
        Comparison::Equal => Operator::Eq,
        Comparison::NotEqual => Operator::NotEq,
        Comparison::Less => Operator::Lt,
        Comparison::LessOrEqual => Operator::LtEq,
        Comparison::Greater => Operator::Gt,
        Comparison::GreaterOrEqual => Operator::GtEq,
    };
    binary_expr(left, operator, right)
}

pub(crate) fn compare(left: Value, comparison: Comparison, right: Value) -> Result<Value> {
    let pair = comparable(vec![left, right])?;
    let expr = compare_keys(pair[0].key_for(comparison)?, comparison, pair[1].key_for(comparison)?);
    Ok(Value::derived(expr, SqlType::Bit, &pair))
}

impl Value {
    pub fn rules(&self) -> Result<Rules> {
        Ok(Rules::new(self.label.collation()?, self.is_unicode()))
    }

    pub fn key_for(&self, comparison: Comparison) -> Result<Expr> {
        match comparison {
            Comparison::Equal | Comparison::NotEqual => self.equality_key(),
            _ => self.order_key(),
        }
    }

    pub fn equality_key(&self) -> Result<Expr> {
        self.schemes.refuse_mixed_types()?;
        if self.ty.is_binary() {
            let bytes = Value::new(self.expr.clone(), SqlType::VARBINARY_MAX);
            let mode = SameMode::default();
            let keys = move |arrays: &[ArrayRef]| mode.check(&arrays[0]).map(|()| unpadded_bytes(&arrays[0]));
            return Ok(Kernel::new("equal_bytes").call(vec![bytes], SqlType::VARBINARY_MAX, keys).expr);
        }
        if let SqlType::DateTimeOffset(_) = self.ty {
            return self.order_key();
        }
        if !self.ty.is_text() {
            return Ok(self.expr.clone());
        }
        let rules = self.rules()?;
        // One spelling for each kind of key, so that the planner can tell when an index holds it.
        let kernel = match rules.is_exact() {
            true => Kernel::new("unpadded").doing(Operation::Unpadded),
            false => Kernel::new(format!("folded {rules:?}")).doing(Operation::Folded(rules.collation)),
        };
        let text = Value::new(self.expr.clone(), SqlType::VARCHAR_MAX);
        Ok(kernel.call(vec![text], SqlType::VARCHAR_MAX, move |a| Ok(rules.equality_keys(&a[0]))).expr)
    }

    pub fn order_key(&self) -> Result<Expr> {
        if self.ty.is_binary() {
            let keys = |arrays: &[ArrayRef]| Ok(unpadded_bytes(&arrays[0]));
            let kernel = Kernel::new("ordered_bytes").doing(Operation::OrderedBytes);
            return Ok(kernel.call(vec![self.clone()], SqlType::VARBINARY_MAX, keys).expr);
        }
        if let SqlType::DateTimeOffset(_) = self.ty {
            return Ok(in_utc(Value::new(self.expr.clone(), SqlType::DateTimeOffset(7))).expr);
        }
        if self.ty == SqlType::UniqueIdentifier {
            return Ok(Kernel::new("order_guid").call(vec![self.clone()], SqlType::VARBINARY_MAX, guid_order).expr);
        }
        if !self.ty.is_text() {
            return Ok(self.expr.clone());
        }
        let rules = self.rules()?;
        let keys = move |arrays: &[ArrayRef]| Ok(rules.order_keys(&arrays[0], |_, _| ()));
        Ok(Kernel::new(format!("order {rules:?}")).call(vec![self.clone()], SqlType::VARBINARY_MAX, keys).expr)
    }
}

/// A `uniqueidentifier` sorts by its last group first, and its first three groups are stored from their ends.
fn guid_order(arrays: &[ArrayRef]) -> Computed {
    const PAIRS: [usize; 16] = [24, 26, 28, 30, 32, 34, 19, 21, 16, 14, 11, 9, 6, 4, 2, 0];
    rows_into::<BinaryArray, _>(arrays, |row| {
        let text = bytes_at(&arrays[0], row);
        Ok(Some(PAIRS.map(|at| text.get(at..at + 2).unwrap_or_default()).concat()))
    })
}

/// Bytes compare as if padded with zeros, as text does with spaces.
pub(crate) fn unpadded_bytes(array: &ArrayRef) -> ArrayRef {
    fn unpadded(bytes: &[u8]) -> &[u8] {
        &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
    }
    Arc::new(array.as_binary::<i32>().iter().map(|bytes| bytes.map(unpadded)).collect::<BinaryArray>())
}

/// Each row of the arrays as bytes that are equal just when the rows are, nulls included.
pub(crate) fn encode_rows(arrays: &[ArrayRef]) -> Result<Rows, Fault> {
    let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect();
    Ok(RowConverter::new(fields)?.convert_columns(arrays)?)
}

/// One key for several, for joins in which null matches null.
pub(crate) fn row_key(keys: impl IntoIterator<Item = Expr>) -> Expr {
    let keys = keys.into_iter().map(|key| Value::new(key, SqlType::Null)).collect();
    let encode = |arrays: &[ArrayRef]| Ok(Arc::new(BinaryArray::from_iter_values(encode_rows(arrays)?.iter())) as _);
    Kernel::new("row_key").call(keys, SqlType::VARBINARY_MAX, encode).expr
}
