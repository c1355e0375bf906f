//! Rows from Arrow batches, by way of their JSON, so that any type whose text fits a field will do.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema};
use nybble_diagnostics::{Error, Result};

use super::Rows;
use super::rows::{Columns, Content, Row, RowPlace};
use crate::output::cell;

pub(super) fn rows<'a>(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>> + 'a,
    columns: &Columns<'_>,
) -> Result<Rows<'a>> {
    columns.header(schema.fields().iter().map(|field| field.name().as_str()))?;
    let lines = batches.flat_map(|batch| match batch.and_then(|batch| objects(&batch).map_err(Error::data)) {
        Ok(lines) => lines.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    let row =
        |(row, line): (u64, Result<Vec<u8>>)| Ok(Row { place: RowPlace("row", row), content: Content::Json(line?) });
    Ok(Box::new((1..).zip(lines).map(row)))
}

fn objects(batch: &RecordBatch) -> Result<Vec<Vec<u8>>, ArrowError> {
    let plain = |column: &ArrayRef| arrow_cast::cast(column, &plain_type(column.data_type()));
    let columns = batch.columns().iter().map(plain).collect::<Result<Vec<_>, _>>()?;
    let members = cell::members(batch.schema_ref().fields(), &columns)?;
    let object = |row| {
        let mut line = Vec::new();
        cell::object(&members, row, &mut line).map(|()| line)
    };
    (0..batch.num_rows()).map(object).collect()
}

/// Arrow has several layouts for lists and for text, and Polars and pandas use other ones than nybble does.
fn plain_type(data_type: &DataType) -> DataType {
    let plain_field = |field: &FieldRef| Field::new(field.name(), plain_type(field.data_type()), true);
    match data_type {
        DataType::List(element) | DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            DataType::List(plain_field(element).into())
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain_field).collect()),
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        other => other.clone(),
    }
}
