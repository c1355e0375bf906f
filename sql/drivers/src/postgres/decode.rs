//! PostgreSQL's binary values to Arrow.

use std::sync::Arc;

use arrow::array::{BooleanArray, ListArray, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;
use nybble_diagnostics::Result;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Kind, Type};

use super::numeric;
use crate::decode::{self, Cells, Decoded, exact, primitives, texts, unexpected};

/// PostgreSQL counts from 2000, and Arrow from 1970.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS as i64 * DAY;
const DAY: i64 = 86_400_000_000;

struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// Whether the type's binary form is its text.
pub(super) fn is_text(ty: &Type) -> bool {
    matches!(ty.name(), "text" | "varchar" | "bpchar" | "name" | "citext" | "json" | "xml")
        || matches!(ty.kind(), Kind::Enum(_))
}

/// There must be a row.
pub(super) fn batch(rows: &[Row], schema: &SchemaRef) -> Result<RecordBatch> {
    decode::batch(schema, rows.len(), |at| {
        let cells = rows.iter().map(|row| Ok(row.try_get::<_, Option<Raw>>(at)?.map(|raw| raw.0)));
        let cells = cells.collect::<Result<Vec<_>, tokio_postgres::Error>>().map_err(|error| error.to_string())?;
        array(&cells, rows[0].columns()[at].type_(), schema.field(at).data_type())
    })
}

fn sized<const N: usize>(cell: &[u8]) -> Decoded<[u8; N]> {
    cell.try_into().map_err(|_| "a value of the wrong size".to_owned())
}

fn integer(cell: &[u8]) -> Decoded<i64> {
    Ok(match cell.len() {
        2 => i16::from_be_bytes(sized(cell)?).into(),
        4 => i32::from_be_bytes(sized(cell)?).into(),
        _ => i64::from_be_bytes(sized(cell)?),
    })
}

fn array(cells: &Cells, ty: &Type, to: &DataType) -> Decoded {
    let infinite = || "infinity, or a time too far off to be read".to_owned();
    match (ty, to) {
        (&Type::INT2 | &Type::INT4 | &Type::INT8, _) => {
            exact(cells, to, |cell, scale| Ok(i128::from(integer(cell)?).checked_mul(10i128.pow(scale.into()))))
        }
        (&Type::NUMERIC, _) => exact(cells, to, numeric::read),
        (&Type::BOOL, DataType::Boolean) => {
            Ok(Arc::new(cells.iter().map(|cell| cell.map(|cell| cell != [0])).collect::<BooleanArray>()))
        }
        (&Type::FLOAT4, DataType::Float32) => {
            primitives::<Float32Type>(cells, to, |c| sized(c).map(f32::from_be_bytes))
        }
        (&Type::FLOAT8, DataType::Float64) => {
            primitives::<Float64Type>(cells, to, |c| sized(c).map(f64::from_be_bytes))
        }
        (&Type::DATE, DataType::Date32) => primitives::<Date32Type>(cells, to, |cell| {
            let day = i32::from_be_bytes(sized(cell)?);
            day.checked_add(EPOCH_DAYS).filter(|_| day != i32::MIN).ok_or_else(infinite)
        }),
        (&Type::TIMESTAMP | &Type::TIMESTAMPTZ, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            primitives::<TimestampMicrosecondType>(cells, to, |cell| {
                let instant = integer(cell)?;
                instant.checked_add(EPOCH_MICROSECONDS).filter(|_| instant != i64::MIN).ok_or_else(infinite)
            })
        }
        (&Type::TIME, DataType::Time64(TimeUnit::Microsecond)) => {
            primitives::<Time64MicrosecondType>(cells, to, |cell| {
                Some(integer(cell)?)
                    .filter(|&time| time < DAY)
                    .ok_or_else(|| "24:00:00, which is no time of day".into())
            })
        }
        (&Type::BYTEA, DataType::Binary) => decode::bytes(cells),
        (&Type::UUID, DataType::Utf8) => {
            let text = |cell| sized(cell).map(|bytes| uuid::Uuid::from_bytes(bytes).to_string());
            Ok(Arc::new(cells.iter().map(|cell| cell.map(text).transpose()).collect::<Decoded<StringArray>>()?))
        }
        (&Type::JSONB, DataType::Utf8) => texts(cells, |cell| cell.get(1..).unwrap_or_default()),
        // Padding is no part of the value, to PostgreSQL either.
        (&Type::BPCHAR, DataType::Utf8) => {
            texts(cells, |cell| &cell[..cell.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)])
        }
        (_, DataType::Utf8) if is_text(ty) => texts(cells, |cell| cell),
        (_, DataType::List(field)) if let Kind::Array(item) = ty.kind() => lists(cells, item, field),
        _ => Err(unexpected(to)),
    }
}

fn lists(cells: &Cells, ty: &Type, field: &FieldRef) -> Decoded {
    let (mut items, mut lengths) = (Vec::new(), Vec::new());
    for cell in cells {
        let before = items.len();
        if cell.is_some_and(|cell| split_items(cell, &mut items).is_none()) {
            return Err("an array of several dimensions, or one that does not count from 1".to_owned());
        }
        lengths.push(items.len() - before);
    }
    let (items, nulls) = (array(&items, ty, field.data_type())?, cells.iter().map(Option::is_some).collect());
    let lists = ListArray::try_new(Arc::clone(field), OffsetBuffer::from_lengths(lengths), items, Some(nulls));
    Ok(Arc::new(lists.map_err(|error| error.to_string())?))
}

fn split_items<'a>(mut array: &'a [u8], items: &mut Vec<Option<&'a [u8]>>) -> Option<()> {
    let word = |bytes: &mut &[u8]| Some(i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let (dimensions, _flags, _type) = (word(&mut array)?, word(&mut array)?, word(&mut array)?);
    if dimensions == 0 {
        return Some(());
    }
    let (1, count, 1) = (dimensions, word(&mut array)?, word(&mut array)?) else { return None };
    for _ in 0..count {
        items.push(match usize::try_from(word(&mut array)?) {
            Ok(length) => Some(array.split_off(..length)?),
            Err(_) => None,
        });
    }
    Some(())
}
