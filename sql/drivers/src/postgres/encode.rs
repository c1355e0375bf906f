//! Arrow batches to the rows of a binary COPY.

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::*;
use bytes::Bytes;
use nybble_diagnostics::{Error, Result};
use tokio_postgres::types::{Kind, Type};

use super::decode::{EPOCH_DAYS, EPOCH_MICROSECONDS, is_text};
use super::numeric;

pub(super) const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const TRAILER: &[u8] = &[0xff, 0xff];

/// Appends a row's value with its length.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub(super) fn rows(batch: &RecordBatch, types: &[Type]) -> Result<Bytes> {
    let refused = |field: &Field, ty: &Type| {
        Error::refused(format!("the values for the column {} cannot be written as {}", field.name(), ty.name()))
    };
    let columns = batch.columns().iter().zip(types).zip(batch.schema_ref().fields());
    let writers = columns.map(|((array, ty), field)| writer(array, ty).ok_or_else(|| refused(field, ty)));
    let writers = writers.collect::<Result<Vec<_>>>()?;
    let mut out = Vec::with_capacity(batch.num_rows() * writers.len() * 16);
    for row in 0..batch.num_rows() {
        out.extend_from_slice(&(writers.len() as u16).to_be_bytes());
        writers.iter().for_each(|write| write(row, &mut out));
    }
    Ok(out.into())
}

fn nullable<'a>(array: &'a dyn Array, write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    Box::new(move |row, out| match nulls.is_some_and(|nulls| nulls.is_null(row)) {
        true => out.extend_from_slice(&(-1i32).to_be_bytes()),
        false => write(row, out),
    })
}

#[inline]
fn put(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

/// For a value whose length is known only once it is written.
fn measured<'a>(array: &'a dyn Array, write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
    nullable(array, move |row, out| {
        out.extend_from_slice(&[0; 4]);
        let start = out.len();
        write(row, out);
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    })
}

fn fixed<'a, T: ArrowPrimitiveType, const N: usize>(
    array: &'a dyn Array,
    bytes: impl Fn(T::Native) -> [u8; N] + 'a,
) -> Option<Writer<'a>> {
    let values = array.as_primitive_opt::<T>()?.values();
    Some(nullable(array, move |row, out| put(&bytes(values[row]), out)))
}

/// `None` if the values are not of this type.
fn writer<'a>(array: &'a dyn Array, ty: &Type) -> Option<Writer<'a>> {
    match *ty {
        Type::INT2 => fixed::<Int16Type, 2>(array, i16::to_be_bytes),
        Type::INT4 => fixed::<Int32Type, 4>(array, i32::to_be_bytes),
        Type::INT8 => fixed::<Int64Type, 8>(array, i64::to_be_bytes),
        Type::FLOAT4 => fixed::<Float32Type, 4>(array, f32::to_be_bytes),
        Type::FLOAT8 => fixed::<Float64Type, 8>(array, f64::to_be_bytes),
        Type::TIME => fixed::<Time64MicrosecondType, 8>(array, i64::to_be_bytes),
        // The least number means minus infinity. The next is out of range, and the server says so.
        Type::DATE => fixed::<Date32Type, 4>(array, |day| day.saturating_sub(EPOCH_DAYS).max(-i32::MAX).to_be_bytes()),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => fixed::<TimestampMicrosecondType, 8>(array, |instant| {
            instant.saturating_sub(EPOCH_MICROSECONDS).max(-i64::MAX).to_be_bytes()
        }),
        Type::BOOL => {
            let flags = array.as_boolean_opt()?;
            Some(nullable(array, |row, out| put(&[flags.value(row).into()], out)))
        }
        Type::NUMERIC => {
            let values = array.as_primitive_opt::<Decimal128Type>()?;
            let scale = u8::try_from(values.scale()).ok()?;
            Some(measured(array, move |row, out| numeric::write(values.value(row), scale, out)))
        }
        Type::BYTEA => {
            let values = array.as_binary_opt::<i32>()?;
            Some(nullable(array, |row, out| put(values.value(row), out)))
        }
        Type::UUID => {
            let parse = |text: Option<&str>| text.map_or(Some(uuid::Uuid::nil()), |text| text.trim().parse().ok());
            let values = array.as_string_opt::<i32>()?.iter().map(parse).collect::<Option<Vec<_>>>()?;
            Some(nullable(array, move |row, out| put(values[row].as_bytes(), out)))
        }
        Type::JSONB => {
            let texts = array.as_string_opt::<i32>()?;
            // The format's version comes first.
            Some(measured(array, |row, out| out.extend([1].into_iter().chain(texts.value(row).bytes()))))
        }
        _ if is_text(ty) => {
            let texts = array.as_string_opt::<i32>()?;
            Some(nullable(array, |row, out| put(texts.value(row).as_bytes(), out)))
        }
        _ => {
            let (Kind::Array(item), Some(lists)) = (ty.kind(), array.as_list_opt::<i32>()) else { return None };
            let (write, oid, offsets) = (writer(lists.values(), item)?, item.oid(), lists.value_offsets());
            Some(measured(array, move |row, out| {
                let items = offsets[row] as usize..offsets[row + 1] as usize;
                // Dimensions, a flag that the server ignores, the items' type, their count and the first index.
                out.extend([1, 0, oid, items.len() as u32, 1].into_iter().flat_map(u32::to_be_bytes));
                items.for_each(|at| write(at, out));
            }))
        }
    }
}
