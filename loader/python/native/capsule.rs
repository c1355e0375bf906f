//! Arrow's PyCapsule interface, by which rows pass between libraries with no copy.

#![allow(unsafe_code)]

use std::ffi::CStr;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{Array, RecordBatch, RecordBatchReader, StructArray};
use arrow_schema::Schema;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const STREAM: &CStr = c"arrow_array_stream";

pub(crate) type Capsule<'py> = Bound<'py, PyCapsule>;

pub(crate) fn of_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Capsule<'py>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(|error| PyValueError::new_err(error.to_string()))?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

pub(crate) fn of_rows<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Capsule<'py>> {
    PyCapsule::new_with_value(py, FFI_ArrowArray::new(&StructArray::from(batch.clone()).into_data()), c"arrow_array")
}

pub(crate) fn of_stream(py: Python<'_>, batches: impl RecordBatchReader + Send + 'static) -> PyResult<Capsule<'_>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)
}

/// The batches of a table of pyarrow, Polars, pandas or DuckDB.
pub(crate) fn batches_of(table: &Bound<'_, PyAny>) -> PyResult<ArrowArrayStreamReader> {
    if !table.hasattr("__arrow_c_stream__")? {
        return Err(PyTypeError::new_err(
            "the rows must be a table that has __arrow_c_stream__; try pyarrow.table(rows)",
        ));
    }
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: a capsule of this name holds a stream. It is moved out, and the capsule's is left released.
    unsafe { ArrowArrayStreamReader::from_raw(stream.as_ptr().cast()) }
        .map_err(|error| PyValueError::new_err(error.to_string()))
}
