//! Turning the values that a driver has received into Arrow arrays, exactly or not at all.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryBuilder, PrimitiveBuilder, RecordBatch, RecordBatchOptions, StringBuilder,
};
use arrow::datatypes::*;
use nybble_diagnostics::{Error, Result};

/// A batch ends at whichever comes first.
pub(crate) const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: usize = 8 << 20;

/// One column's values as the server sent them.
pub(crate) type Cells<'a> = [Option<&'a [u8]>];
/// The error completes "the column holds ...".
pub(crate) type Decoded<T = ArrayRef> = Result<T, String>;

pub(crate) fn batch(schema: &SchemaRef, rows: usize, column: impl Fn(usize) -> Decoded) -> Result<RecordBatch> {
    let decode = |(at, field): (usize, &FieldRef)| {
        column(at).map_err(|what| {
            Error::refused(format!("the column {} holds {what}", field.name()))
                .with_help("leave the column out, or read a view that converts it")
        })
    };
    let arrays = schema.fields().iter().enumerate().map(decode).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)?)
}

pub(crate) fn primitives<T: ArrowPrimitiveType>(
    cells: &Cells,
    to: &DataType,
    read: impl Fn(&[u8]) -> Decoded<T::Native>,
) -> Decoded {
    let mut values = PrimitiveBuilder::<T>::with_capacity(cells.len()).with_data_type(to.clone());
    for cell in cells {
        values.append_option(cell.map(&read).transpose()?);
    }
    Ok(Arc::new(values.finish()))
}

pub(crate) fn misfit(to: &DataType) -> String {
    format!("a number that does not fit {}", nybble_tsql::type_name(to))
}

/// Integers or decimals. `read` gives a value times ten to the power of a scale, or `None` if that is not an `i128`.
pub(crate) fn exact(cells: &Cells, to: &DataType, read: impl Fn(&[u8], u8) -> Decoded<Option<i128>>) -> Decoded {
    macro_rules! whole {
        ($arrow:ty) => {
            primitives::<$arrow>(cells, to, |cell| {
                read(cell, 0)?.and_then(|value| value.try_into().ok()).ok_or_else(|| misfit(to))
            })
        };
    }
    match *to {
        DataType::Int8 => whole!(Int8Type),
        DataType::Int16 => whole!(Int16Type),
        DataType::Int32 => whole!(Int32Type),
        DataType::Int64 => whole!(Int64Type),
        DataType::UInt8 => whole!(UInt8Type),
        DataType::UInt16 => whole!(UInt16Type),
        DataType::UInt32 => whole!(UInt32Type),
        DataType::UInt64 => whole!(UInt64Type),
        DataType::Decimal128(precision, scale @ 0..) => {
            let limit = 10u128.pow(precision.into());
            primitives::<Decimal128Type>(cells, to, |cell| {
                read(cell, scale as u8)?.filter(|value| value.unsigned_abs() < limit).ok_or_else(|| misfit(to))
            })
        }
        _ => Err(unexpected(to)),
    }
}

pub(crate) fn unexpected(to: &DataType) -> String {
    format!("values of another type than the {} that was expected", nybble_tsql::type_name(to))
}

fn size(cells: &Cells) -> usize {
    cells.iter().flatten().map(|cell| cell.len()).sum()
}

/// `part` picks the text out of a value.
pub(crate) fn texts(cells: &Cells, part: impl Fn(&[u8]) -> &[u8]) -> Decoded {
    let mut texts = StringBuilder::with_capacity(cells.len(), size(cells));
    for cell in cells {
        let text = cell.map(|cell| str::from_utf8(part(cell))).transpose();
        texts.append_option(text.map_err(|_| "text that is not valid Unicode")?);
    }
    Ok(Arc::new(texts.finish()))
}

pub(crate) fn bytes(cells: &Cells) -> Decoded {
    let mut bytes = BinaryBuilder::with_capacity(cells.len(), size(cells));
    bytes.extend(cells.iter().copied());
    Ok(Arc::new(bytes.finish()))
}
