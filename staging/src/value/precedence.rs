//! The type that several values meet in.

use nybble_diagnostics::Result;
use nybble_tsql::{Length, SqlType};

use super::Value;

/// Where two types meet, the lower converts to the higher.
pub(crate) fn precedence(ty: &SqlType) -> u8 {
    use SqlType::*;
    match ty {
        Null => 0,
        Binary(_) => 1,
        Text { .. } => 2,
        UniqueIdentifier => 3,
        Bit => 4,
        TinyInt => 5,
        SmallInt => 6,
        Int => 7,
        BigInt => 8,
        SmallMoney => 9,
        Money => 10,
        Decimal(..) => 11,
        Real => 12,
        Float => 13,
        Time(_) => 14,
        Date => 15,
        SmallDateTime => 16,
        DateTime => 17,
        DateTime2(_) => 18,
        DateTimeOffset(_) => 19,
        _ => 20,
    }
}

/// The most digits before the point, and after it, of any of the values.
pub(crate) fn widest_digits(values: &[Value]) -> (u8, u8) {
    values.iter().filter_map(Value::digits).fold((0, 0), |(whole, scale), (p, s)| (whole.max(p - s), scale.max(s)))
}

/// The type of a CASE or UNION of these values.
pub(crate) fn common_type(values: &[Value]) -> SqlType {
    use SqlType::*;
    let types = || values.iter().map(|value| &value.ty);
    let length = |unicode| {
        let lengths = || types().filter_map(SqlType::length);
        let longest = lengths().try_fold(1, |longest: u64, length| Some(longest.max(length.limit()?.into())));
        match super::varying(longest, unicode) {
            Length::Varying(size) if lengths().all(|length| matches!(length, Length::Fixed(_))) => Length::Fixed(size),
            length => length,
        }
    };
    let fraction = types().filter_map(|ty| match ty {
        Time(digits) | DateTime2(digits) | DateTimeOffset(digits) => Some(*digits),
        _ => None,
    });
    match types().max_by_key(|ty| precedence(ty)).unwrap_or(&Null) {
        Decimal(..) => {
            let (whole, scale) = widest_digits(values);
            Decimal((whole + scale).min(38), scale.min(38 - whole))
        }
        Text { .. } => {
            let unicode = values.iter().any(Value::is_unicode);
            Text { unicode, length: length(unicode) }
        }
        Binary(_) => Binary(length(false)),
        DateTimeOffset(_) => DateTimeOffset(fraction.max().unwrap_or(7).min(7)),
        Time(_) => Time(fraction.max().unwrap_or(7)),
        DateTime2(_) => DateTime2(fraction.chain(types().any(|ty| *ty == DateTime).then_some(3)).max().unwrap_or(7)),
        highest => highest.clone(),
    }
}

/// Converts values to their common type.
pub(crate) fn unify(values: Vec<Value>) -> Result<Vec<Value>> {
    let ty = common_type(&values);
    values.into_iter().map(|value| value.convert(&ty)).collect()
}
