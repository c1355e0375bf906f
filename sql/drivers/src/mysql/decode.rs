//! The values of MySQL's text protocol to Arrow.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::*;
use chrono::NaiveDate;
use mysql_async::consts::ColumnType;
use mysql_async::{Row, Value};
use nybble_diagnostics::Result;

use crate::decode::{self, Cells, Decoded, exact, primitives, texts, unexpected};

const DAY: i64 = 86_400_000_000;

pub(super) fn cell(row: &Row, at: usize) -> Option<&[u8]> {
    if let Some(Value::Bytes(bytes)) = row.as_ref(at) { Some(bytes) } else { None }
}

/// There must be a row.
pub(super) fn batch(rows: &[Row], schema: &SchemaRef) -> Result<RecordBatch> {
    decode::batch(schema, rows.len(), |at| {
        let to = schema.field(at).data_type();
        let sent = rows[0].columns_ref().get(at).ok_or_else(|| unexpected(to))?.column_type();
        let is_dated = matches!(to, DataType::Date32 | DataType::Timestamp(..));
        let is_zero = |cell: &[u8]| is_dated && cell.iter().all(|byte| b"0-:. ".contains(byte));
        let cells: Vec<_> = rows.iter().map(|row| cell(row, at).filter(|cell| !is_zero(cell))).collect();
        array(&cells, sent == ColumnType::MYSQL_TYPE_BIT, to)
    })
}

fn array(cells: &Cells, is_bits: bool, to: &DataType) -> Decoded {
    let float =
        |cell: &[u8]| str::from_utf8(cell).ok().and_then(|text| text.parse().ok()).ok_or_else(|| unexpected(to));
    let no_date = |cell: &[u8]| format!("{}, which is no date", String::from_utf8_lossy(cell));
    match to {
        DataType::Utf8 => texts(cells, |cell| cell),
        DataType::Binary => decode::bytes(cells),
        DataType::Boolean => Ok(Arc::new(
            cells.iter().map(|cell| cell.map(|cell| cell != [0] && cell != b"0")).collect::<BooleanArray>(),
        )),
        DataType::Float32 => primitives::<Float32Type>(cells, to, |cell| float(cell).map(|value: f64| value as f32)),
        DataType::Float64 => primitives::<Float64Type>(cells, to, float),
        DataType::Date32 => primitives::<Date32Type>(cells, to, |cell| day(cell).ok_or_else(|| no_date(cell))),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            primitives::<TimestampMicrosecondType>(cells, to, |cell| instant(cell).ok_or_else(|| no_date(cell)))
        }
        DataType::Time64(TimeUnit::Microsecond) => primitives::<Time64MicrosecondType>(cells, to, |cell| {
            time(cell).ok_or_else(|| format!("{}, which is no time of day", String::from_utf8_lossy(cell)))
        }),
        _ if is_bits => {
            exact(cells, to, |cell, _| Ok(Some(cell.iter().fold(0, |sum, &byte| sum << 8 | i128::from(byte)))))
        }
        _ => exact(cells, to, |cell, scale| Ok(scaled(cell, scale))),
    }
}

/// The number times ten to the power of `scale`, if that is whole.
fn scaled(text: &[u8], scale: u8) -> Option<i128> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
    let (kept, dropped) = fraction.split_at(fraction.len().min(scale.into()));
    let add = |sum: i128, &byte: &u8| sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into());
    let digits = whole.iter().chain(kept).try_fold(0, add).filter(|_| dropped.iter().all(|&byte| byte == b'0'))?;
    digits.checked_mul(sign * 10i128.pow(u32::from(scale) - kept.len() as u32))
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, &byte| Some(sum * 10 + char::from(byte).to_digit(10)?))
}

fn day(text: &[u8]) -> Option<i32> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = text.first_chunk::<10>()? else { return None };
    let date = NaiveDate::from_ymd_opt(number(year)? as i32, number(&[*m1, *m2])?, number(&[*d1, *d2])?);
    date.map(Date32Type::from_naive_date)
}

fn time(text: &[u8]) -> Option<i64> {
    let [h1, h2, b':', m1, m2, b':', seconds @ ..] = text else { return None };
    let minutes = number(&[*h1, *h2])? * 60 + number(&[*m1, *m2])?;
    Some(i64::from(minutes) * 60_000_000 + i64::try_from(scaled(seconds, 6)?).ok()?).filter(|&time| time < DAY)
}

fn instant(text: &[u8]) -> Option<i64> {
    Some(i64::from(day(text)?) * DAY + time(text.get(11..)?)?)
}
