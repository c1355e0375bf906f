//! nybble's errors as Python's exceptions.

use nybble_diagnostics::{DataPlace, Error, ErrorKind};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

pub(crate) fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(()),
        ErrorKind::Copybook => "CopybookError",
        ErrorKind::Data => "DataError",
        ErrorKind::Io | ErrorKind::ClosedPipe | ErrorKind::Refused => "FileError",
        kind if kind.is_usage() => "OptionError",
        _ => "Error",
    };
    // Finding the help may take a search of the file.
    let text = py.detach(|| error.full_text());
    let DataPlace { file, record, field } = error.data_place().clone();
    let make = || py.import("nybble._errors")?.getattr(class)?.call1((text, file, record, field, error.help()));
    make().map_or_else(|failure| failure, PyErr::from_value)
}
