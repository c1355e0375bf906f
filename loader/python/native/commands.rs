//! `layout`, `inspect` and `write`, which do what the commands of those names do.

use std::path::PathBuf;

use nybble_codecs::{Decoder, Encoder, Inspection, ReadOptions, RecordView, Spelling};
use nybble_storage::{Anywhere, Destination, files, refuse_overwriting};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::capsule;
use crate::errors::exception;
use crate::layout::Request;
use crate::threads::{interruptible, pool};

#[pyfunction]
pub(crate) fn describe(py: Python<'_>, request: String) -> PyResult<String> {
    interruptible(py, move |_| {
        let request = Request::parse(&request)?;
        let options = request.options()?;
        let copybook = request.copybook(&Anywhere, &options).map_err(request.respell())?;
        let fields = Decoder::new(&copybook, &options).map_err(request.respell())?.origins();
        Ok(json!({ "record_length": copybook.record_length(), "fields": fields, "items": copybook.entries() })
            .to_string())
    })
}

#[pyfunction]
#[pyo3(signature = (path, request, record = None))]
pub(crate) fn inspect(py: Python<'_>, path: PathBuf, request: String, record: Option<u64>) -> PyResult<String> {
    interruptible(py, move |_| {
        let request = Request::parse(&request)?;
        let inspect = || {
            let options = request.options()?;
            let (copybook, input) = (request.copybook(&Anywhere, &options)?, files::open(&path)?.spooled()?);
            let mut found = Inspection::of(&copybook, &options, &input)?;
            found.findings.iter_mut().for_each(|finding| *finding = Spelling::Python.respell(finding));
            let mut report = match record {
                Some(number) => serde_json::to_value(RecordView::of(&copybook, &found.options, &input, number)?)?,
                None => serde_json::to_value(&found)?,
            };
            report["options"] = nybble_codecs::option_values(&found.flags).into();
            Ok(report.to_string())
        };
        pool(None)?.install(inspect).map_err(request.respell())
    })
}

#[pyfunction]
pub(crate) fn write(py: Python<'_>, table: &Bound<'_, PyAny>, path: PathBuf, request: String) -> PyResult<u64> {
    let batches = capsule::batches_of(table)?;
    interruptible(py, move |stop| {
        let request = Request::parse(&request)?;
        let options = request.options()?.for_output(&path);
        let encoder = request.copybook(&Anywhere, &options).and_then(|copybook| Encoder::new(&copybook, &options));
        let encoder = encoder.map_err(request.respell())?.with_stop_flag(stop);
        refuse_overwriting(Some(&path), request.copybook_path())?;
        let destination = Destination::open(Some(&path))?;
        let (out, name) = (destination.writer()?, &destination.name);
        // The rows may come from a read of ours, which must not wait for the threads that wait for it.
        let threads = rayon::ThreadPoolBuilder::new().build().map_err(nybble_diagnostics::Error::external)?;
        let records = threads.install(|| encoder.encode_batches(batches, out, name)).map_err(request.respell())?;
        destination.finish().map(|()| records)
    })
}

#[pyfunction]
pub(crate) fn option_keys() -> Vec<&'static str> {
    ReadOptions::KEYS.to_vec()
}

/// Reading options from their texts, as a JSON object.
#[pyfunction]
pub(crate) fn option_values(py: Python<'_>, texts: Vec<(String, String)>) -> PyResult<String> {
    Ok(Value::Object(ReadOptions::values_of_texts(texts).map_err(|error| exception(py, &error))?).to_string())
}
