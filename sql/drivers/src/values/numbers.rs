//! Numbers are never rounded.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use nybble_tsql::integer_range;

use super::{Misfit, cast, check};
use crate::column::Column;
use crate::dialect::Dialect;

fn scale(data_type: &DataType) -> i8 {
    match *data_type {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => scale,
        _ => 0,
    }
}

/// The least and greatest values, in units of the column's last digit.
fn range(column: &Column, to: &DataType) -> (i128, i128) {
    match (column.base_type(), to) {
        ("money", _) => (i64::MIN.into(), i64::MAX.into()),
        ("smallmoney", _) => (i32::MIN.into(), i32::MAX.into()),
        (_, DataType::Decimal32(digits, _) | DataType::Decimal64(digits, _) | DataType::Decimal128(digits, _)) => {
            let most = 10_i128.pow((*digits).into()) - 1;
            (-most, most)
        }
        _ => integer_range(to).unwrap_or((0, 1)),
    }
}

pub(super) fn exact(column: &Column, values: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    let (from, (least, most)) = (values.data_type(), range(column, to));
    let always_fits = integer_range(from).is_some_and(|(low, high)| least <= low && high <= most);
    if (always_fits && to.is_integer()) || (from == to && *to == DataType::Boolean) {
        return cast(values, to);
    }
    let wide = match from {
        DataType::Decimal128(..) => values.clone(),
        DataType::Boolean => cast(&cast(values, &DataType::Int8)?, &DataType::Decimal128(38, 0))?,
        _ => cast(values, &DataType::Decimal128(38, scale(from)))?,
    };
    let mut units = wide.as_primitive::<Decimal128Type>().clone();
    let shift = i32::from(scale(to)) - i32::from(scale(from));
    let factor = 10_i128.checked_pow(shift.unsigned_abs()).unwrap_or(i128::MAX);
    let out_of_range = |_| "is out of range".to_owned();
    if shift < 0 {
        let why = |_| match scale(to) {
            0 => "is not a whole number".to_owned(),
            places => format!("has more than {places} decimal places"),
        };
        check(&units, |value| value % factor == 0, why)?;
        units = units.unary(|value| value / factor);
    }
    if shift > 0 {
        let before_shift = least / factor..=most / factor;
        check(&units, |value| before_shift.contains(&value), out_of_range)?;
        units = units.unary(|value| value.wrapping_mul(factor));
    } else {
        check(&units, |value| (least..=most).contains(&value), out_of_range)?;
    }
    let typed = |data_type| -> ArrayRef { Arc::new(units.with_data_type(data_type)) };
    match to {
        DataType::Decimal128(..) => Ok(typed(to.clone())),
        DataType::Boolean => cast(&cast(&typed(DataType::Decimal128(38, 0)), &DataType::Int8)?, to),
        _ => cast(&typed(DataType::Decimal128(38, scale(to))), to),
    }
}

pub(super) fn float(dialect: Dialect, values: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    let wide = cast(values, &DataType::Float64)?;
    let (doubles, is_single) = (wide.as_primitive::<Float64Type>(), *to != DataType::Float64);
    if dialect != Dialect::Postgres {
        check(doubles, f64::is_finite, |value| if value.is_nan() { "is NaN" } else { "is infinite" }.to_owned())?;
    }
    if is_single {
        let survives = |value: f64| value.is_nan() || f64::from(value as f32) == value;
        check(doubles, survives, |_| "would be rounded in a four-byte float".to_owned())?;
    }
    if dialect == Dialect::SqlServer {
        // Its range leaves out the subnormal numbers.
        let least = if is_single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        check(doubles, |value| value == 0.0 || value.abs() >= least, |_| "is too near to zero".to_owned())?;
    }
    cast(values, to)
}
