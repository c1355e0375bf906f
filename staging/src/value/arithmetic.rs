//! The arithmetic operators: exact, with SQL Server's result types, and failing on overflow.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::concat_elements::concat_elements_dyn;
use datafusion::arrow::datatypes::i256;
use nybble_diagnostics::{Error, Result};
use nybble_tsql::ast::Operator;
use nybble_tsql::{Length, SqlType};

use super::convert::counts_days;
use super::instant::{self, BASE};
use super::kernel::{Kernel, each_row, show};
use super::number::*;
use super::precedence::precedence;
use super::{Value, varying};
use crate::fault::{Fault, Number};

pub(crate) fn apply(left: Value, operator: Operator, right: Value) -> Result<Value> {
    use Operator::*;
    if operator == Concatenate {
        return concatenate(left.into_text()?, right.into_text()?);
    }
    let higher = match std::cmp::max_by_key(&left.ty, &right.ty, |ty| precedence(ty)) {
        SqlType::Null => SqlType::Int,
        higher => higher.clone(),
    };
    let is_bitwise = matches!(operator, BitAnd | BitOr | BitXor);
    let is_exact = higher.digits().is_some() && higher != SqlType::Bit;
    if operator == Add && higher.length().is_some() {
        let widest = if higher.is_text() { SqlType::VARCHAR_MAX } else { SqlType::VARBINARY_MAX };
        let is_alike = |value: &Value| value.ty.is_text() == higher.is_text() && value.ty != SqlType::Null;
        let like = |value: Value| if is_alike(&value) { Ok(value) } else { value.convert(&widest) };
        concatenate(like(left)?, like(right)?)
    } else if counts_days(&higher) && matches!(operator, Add | Subtract) {
        Ok(add_days(left.convert(&higher)?, operator, right.convert(&higher)?))
    } else if higher.is_float() && matches!(operator, Add | Subtract | Multiply | Divide) {
        Ok(approximate(left.convert(&higher)?, operator, right.convert(&higher)?))
    } else if if is_bitwise { higher.is_integer() || higher == SqlType::Bit } else { is_exact } {
        let as_exact = |value: Value| if value.ty.digits().is_some() { Ok(value) } else { value.convert(&higher) };
        let (left, right) = (as_exact(left)?, as_exact(right)?);
        let (ty, precision) = exact_result(higher, &left, operator, &right);
        Ok(Value { precision, ..exact(left, operator, right, ty) })
    } else {
        let error = Error::script(format!("{} does not apply to {} and {}", operator.symbol(), left.ty, right.ty));
        Err(if higher.is_temporal() { error.with_help("use DATEADD or DATEDIFF") } else { error })
    }
}

/// The type of a result, and its [`Value::precision`]. It has the scale that it has in SQL Server, and room for more.
fn exact_result(higher: SqlType, left: &Value, operator: Operator, right: &Value) -> (SqlType, Option<u8>) {
    let digits = |of: fn(&Value) -> Option<(u8, u8)>| of(left).zip(of(right)).unwrap_or_default();
    let (counted, held) = (digits(Value::counted_digits), digits(Value::digits));
    match higher {
        SqlType::Decimal(..) => {
            let (precision, scale) = decimal_result(counted.0, operator, counted.1);
            let (wide, wide_scale) = decimal_result(held.0, operator, held.1);
            let wide = (wide - wide_scale + scale).clamp(precision, 38);
            (SqlType::Decimal(wide, scale), (wide != precision).then_some(precision))
        }
        SqlType::BigInt => (higher, Some(counted.0.0.max(counted.1.0).max(10))),
        _ => (higher, None),
    }
}

/// SQL Server's table of "Precision, scale, and length".
fn decimal_result((p1, s1): (u8, u8), operator: Operator, (p2, s2): (u8, u8)) -> (u8, u8) {
    let (whole, scale) = match operator {
        Operator::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Operator::Divide => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
        Operator::Modulo => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        _ => {
            let (whole, scale) = ((p1 - s1).max(p2 - s2), s1.max(s2));
            return ((whole + scale + 1).min(38), scale.min(38 - whole));
        }
    };
    ((whole + scale).clamp(1, 38), scale.min(38u8.saturating_sub(whole).max(6)))
}

/// One operator at fixed scales. A quotient is cut short at the result's scale, and any other result is rounded to it.
struct Scaled {
    operator: Operator,
    /// The powers of ten that each operand is multiplied by, and that the result is divided by.
    factors: [i256; 3],
    /// The same, where they are small enough for the fast path.
    narrow: Option<[i128; 3]>,
}

impl Scaled {
    fn new(operator: Operator, left: u8, right: u8, result: u8) -> Self {
        let aligned = left.max(right);
        let exponents = match operator {
            Operator::Multiply => [0, 0, left + right - result],
            Operator::Divide => [result + right - left, 0, 0],
            _ => [aligned - left, aligned - right, aligned - result],
        };
        let narrow = exponents.iter().all(|&exponent| exponent <= 38).then(|| exponents.map(power_of_ten));
        Self { operator, factors: exponents.map(|e| i256::from_i128(10).wrapping_pow(e.into())), narrow }
    }

    fn in_128_bits(&self, left: i128, right: i128) -> Option<i128> {
        let [left_factor, right_factor, divisor] = self.narrow?;
        let (left, right) = (left.checked_mul(left_factor)?, right.checked_mul(right_factor)?);
        let result = match self.operator {
            Operator::Subtract => left.checked_sub(right)?,
            Operator::Multiply => left.checked_mul(right)?,
            Operator::Divide => left.checked_div(right)?,
            Operator::Modulo => left.checked_rem(right)?,
            Operator::BitAnd => left & right,
            Operator::BitOr => left | right,
            Operator::BitXor => left ^ right,
            Operator::Add | Operator::Concatenate => left.checked_add(right)?,
        };
        Some(if divisor == 1 { result } else { divide_rounding(result, divisor) })
    }

    fn in_256_bits(&self, left: i128, right: i128) -> Option<i128> {
        let [left_factor, right_factor, divisor] = self.factors;
        let left = i256::from_i128(left).checked_mul(left_factor)?;
        let right = i256::from_i128(right).checked_mul(right_factor)?;
        let result = match self.operator {
            Operator::Subtract => left.checked_sub(right)?,
            Operator::Multiply => left.checked_mul(right)?,
            Operator::Divide => left.checked_div(right)?,
            Operator::Modulo => left.checked_rem(right)?,
            _ => left.checked_add(right)?,
        };
        let half = divisor / i256::from_i128(2) * result.signum();
        result.checked_add(half)?.checked_div(divisor)?.to_i128()
    }
}

fn operation(arrays: &[ArrayRef], row: usize, operator: Operator) -> String {
    format!("{} {} {}", show(&arrays[0], row), operator.symbol(), show(&arrays[1], row))
}

fn division_by_zero() -> Fault {
    Fault::new("division by zero").numbered(Number::DivisionByZero).with_help("x / NULLIF(y, 0) gives NULL instead")
}

/// Applies an operator to exact numbers, for a result of type `ty`.
pub(crate) fn exact(left: Value, operator: Operator, right: Value, ty: SqlType) -> Value {
    let scaled = Scaled::new(operator, scale_of(&left.ty), scale_of(&right.ty), scale_of(&ty));
    let (divides, range) = (matches!(operator, Operator::Divide | Operator::Modulo), exact_range(&ty));
    Kernel::new(format!("{operator:?}")).partial(divides).call(vec![left, right], ty.clone(), move |arrays| {
        let (left, right) = (exact_values(&arrays[0]), exact_values(&arrays[1]));
        let results = each_row(arrays, |row| {
            let (left, right) = (left[row], right[row]);
            match scaled.in_128_bits(left, right).or_else(|| scaled.in_256_bits(left, right)) {
                Some(result) if range.contains(&result) => Ok(Some(result)),
                _ if divides && right == 0 => Err(division_by_zero().of(operation(arrays, row, operator))),
                _ => Err(overflow(&ty).of(operation(arrays, row, operator))),
            }
        })?;
        Ok(exact_array(results, &ty))
    })
}

fn approximate(left: Value, operator: Operator, right: Value) -> Value {
    let ty = left.ty.clone();
    let kernel = Kernel::new(format!("{operator:?}")).partial(operator == Operator::Divide);
    kernel.call(vec![left, right], ty.clone(), move |arrays| {
        let (left, right) = (float_values(&arrays[0]), float_values(&arrays[1]));
        let results = each_row(arrays, |row| {
            let result = match operator {
                Operator::Subtract => Ok(left[row] - right[row]),
                Operator::Multiply => Ok(left[row] * right[row]),
                Operator::Divide if right[row] == 0.0 => Err(division_by_zero()),
                Operator::Divide => Ok(left[row] / right[row]),
                _ => Ok(left[row] + right[row]),
            };
            let result = result.and_then(|result| checked_float(result, &ty));
            result.map(Some).map_err(|fault| fault.of(operation(arrays, row, operator)))
        })?;
        Ok(float_array(results, &ty))
    })
}

fn add_days(left: Value, operator: Operator, right: Value) -> Value {
    let (ty, sign) = (left.ty.clone(), if operator == Operator::Add { 1 } else { -1 });
    Kernel::new(format!("{operator:?}")).call(vec![left, right], ty.clone(), move |arrays| {
        let (left, right) = (instant::instants(&arrays[0]), instant::instants(&arrays[1]));
        let results = each_row(arrays, |row| instant::fit(left[row] + sign * (right[row] - BASE), &ty).map(Some))?;
        Ok(instant::instant_array(results, &ty))
    })
}

/// Joins two texts, or two byte strings.
pub(crate) fn concatenate(left: Value, right: Value) -> Result<Value> {
    let size = |value: &Value| value.ty.length().and_then(Length::limit).map(u64::from);
    let unicode = left.is_unicode() || right.is_unicode();
    let length = joined_length(size(&left).zip(size(&right)).map(|(left, right)| left + right), unicode);
    let ty = if left.ty.is_text() { SqlType::Text { unicode, length } } else { SqlType::Binary(length) };
    let join = move |arrays: &[ArrayRef]| refuse_cut(concat_elements_dyn(&arrays[0], &arrays[1])?, length);
    Ok(Kernel::new("concatenate").call(vec![left, right], ty, join))
}

/// The length of parts that together have this size, if none of them is a `max`.
pub(crate) fn joined_length(size: Option<u64>, unicode: bool) -> Length {
    varying(size.map(|size| size.min(if unicode { 4000 } else { 8000 })), unicode)
}

/// Fails where SQL Server would cut joined text short without a word.
pub(crate) fn refuse_cut(joined: ArrayRef, length: Length) -> Result<ArrayRef, Fault> {
    let Some(limit @ 4000..) = length.limit().map(|limit| limit as usize) else { return Ok(joined) };
    let is_too_long = match joined.as_string_opt::<i32>() {
        Some(texts) => texts.iter().flatten().any(|text| text.len() > limit && text.chars().count() > limit),
        None => joined.as_binary::<i32>().iter().flatten().any(|bytes| bytes.len() > limit),
    };
    if is_too_long {
        return Err(Fault::new(format!("joined text is longer than {limit}, where SQL Server would cut it"))
            .with_help("CAST the first part to varchar(max) or nvarchar(max)"));
    }
    Ok(joined)
}

pub(crate) fn negate(value: Value) -> Result<Value> {
    let (ty, written_digits) = match &value.ty {
        SqlType::Null => return Ok(value),
        SqlType::TinyInt => (SqlType::SmallInt, None),
        ty if ty.is_float() => return apply(Value::int(0), Operator::Subtract, value),
        ty if ty.digits().is_some() && *ty != SqlType::Bit => (ty.clone(), value.written_digits),
        ty => return Err(Error::script(format!("- does not apply to {ty}"))),
    };
    Ok(Value { written_digits, precision: value.precision, ..exact(Value::int(0), Operator::Subtract, value, ty) })
}

pub(crate) fn bit_not(value: Value) -> Result<Value> {
    let ones = match value.ty {
        SqlType::Bit => 1,
        SqlType::TinyInt => 255,
        _ => -1,
    };
    if !value.ty.is_integer() && value.ty != SqlType::Bit {
        return Err(Error::script(format!("~ does not apply to {}", value.ty)));
    }
    let ty = value.ty.clone();
    Ok(exact(value, Operator::BitXor, Value::int(ones), ty))
}
