//! One read, as batches.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ArrowError;
use nybble_codecs::{Decoder, Event, Input, OnError, Reader};
use nybble_diagnostics::{Error, Result};
use nybble_storage::{RejectsFile, refuse_overwriting};
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use serde_json::Value;

use crate::capsule::{self, Capsule};
use crate::errors::exception;
use crate::files::Files;
use crate::layout::{Compiled, Layout};
use crate::threads::{PATIENCE, pool};

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Outcome {
    files: Vec<Value>,
    error: Option<Error>,
    /// What a signal handler raised.
    interruption: Option<PyErr>,
}

/// What a read has found so far. It outlasts the read, which Arrow's consumer owns.
#[pyclass(frozen, module = "nybble._native")]
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<Mutex<Outcome>>);

#[pymethods]
impl Progress {
    /// A JSON array with an object for each file that was read to its end.
    fn files(&self) -> String {
        Value::from(locked(&self.0).files.clone()).to_string()
    }

    /// The exception that ended the read, if one did.
    fn error(&self, py: Python<'_>) -> Option<PyErr> {
        let (interruption, error) = {
            let mut outcome = locked(&self.0);
            (outcome.interruption.take(), outcome.error.clone())
        };
        interruption.or_else(|| Some(exception(py, &error?)))
    }
}

struct Rows {
    layout: Arc<Compiled>,
    decoder: Decoder,
    inputs: Vec<Input>,
    first_id: i32,
    /// It starts with the first batch, as some consumers ask only for the schema.
    reader: Option<Reader>,
    rejects: Option<RejectsFile>,
    progress: Progress,
    /// Only a thread of Python's own may wait for its lock: one of the consumer's might hold what Python waits for.
    home: std::thread::ThreadId,
}

impl Rows {
    fn start(&self) -> Reader {
        let (home, progress, last_look) = (self.home, self.progress.clone(), Mutex::new(Instant::now()));
        self.decoder.read(self.inputs.clone()).with_stop_check(move || {
            if std::thread::current().id() != home || locked(&last_look).elapsed() < PATIENCE {
                return false;
            }
            // A consumer that holds Python's lock would otherwise keep all other threads waiting.
            let raised = Python::attach(|py| py.detach(|| Ok(())).and_then(|()| py.check_signals())).err();
            *locked(&last_look) = Instant::now();
            raised.map(|raised| locked(&progress.0).interruption = Some(raised)).is_some()
        })
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        if self.reader.is_none() {
            self.reader = Some(self.start());
        }
        while let Some(event) = self.reader.as_mut().and_then(Iterator::next) {
            match event? {
                Event::Batch(batch) if batch.table == self.layout.table => {
                    let file = (self.inputs[batch.file].name(), self.first_id + batch.file as i32);
                    return self.layout.rows(&batch, file).map(Some);
                }
                Event::Rejected(reject) => {
                    self.rejects.iter_mut().try_for_each(|file| file.add(self.inputs[reject.file].name(), &reject))?;
                }
                Event::FileDone(summary) => {
                    let mut described = serde_json::to_value(&summary)?;
                    described["name"] = self.inputs[summary.file].name().into();
                    locked(&self.progress.0).files.push(described);
                }
                _ => {}
            }
        }
        self.rejects.take().map(RejectsFile::finish).transpose().map(|_| None)
    }

    /// After an error it gives that error again, so that nobody takes the rows so far for all of them.
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(error) = locked(&self.progress.0).error.clone() {
            return Err(error);
        }
        self.advance().inspect_err(|error| {
            (self.reader, self.rejects) = (None, None);
            locked(&self.progress.0).error = Some(error.clone());
        })
    }
}

#[pyclass(frozen, module = "nybble._native")]
pub(crate) struct Stream {
    rows: Mutex<Option<Rows>>,
    #[pyo3(get)]
    progress: Progress,
}

fn taken() -> PyErr {
    PyValueError::new_err("the stream has been handed on")
}

#[pymethods]
impl Stream {
    #[new]
    #[pyo3(signature = (layout, files, rejects = None, threads = None))]
    fn new(
        py: Python<'_>,
        layout: &Layout,
        files: &Files,
        rejects: Option<PathBuf>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let start = || {
            let layout = Arc::clone(&layout.0);
            if (layout.options.on_error == OnError::Reject) != rejects.is_some() {
                return Err(Error::usage(
                    "to set records aside, give `rejects` a path, and leave `on_error` out or at reject",
                ));
            }
            refuse_overwriting(rejects.as_deref(), &files.paths)?;
            Ok(Rows {
                decoder: layout.decoder.clone().with_pool(pool(threads)?),
                inputs: files.inputs.clone(),
                first_id: files.first_id,
                reader: None,
                rejects: rejects.map(|path| RejectsFile::new(path, &layout.options)),
                progress: Progress::default(),
                home: std::thread::current().id(),
                layout,
            })
        };
        let rows = start().map_err(|error| exception(py, &error))?;
        Ok(Self { progress: rows.progress.clone(), rows: Mutex::new(Some(rows)) })
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        match py.detach(|| locked(&self.rows).as_mut().map(Rows::next)).ok_or_else(taken)? {
            Ok(batch) => Ok(batch.map(Batch)),
            Err(error) => Err(self.progress.error(py).unwrap_or_else(|| exception(py, &error))),
        }
    }

    /// Hands the read on. Arrow's interface carries only an error's text.
    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        let mut rows = locked(&self.rows).take().ok_or_else(taken)?;
        let schema = Arc::clone(&rows.layout.schema);
        let next = move || rows.next().map_err(|error| for_arrow(&error, &rows.progress)).transpose();
        capsule::of_stream(py, RecordBatchIterator::new(std::iter::from_fn(next), schema))
    }
}

fn for_arrow(error: &Error, progress: &Progress) -> ArrowError {
    let raised = locked(&progress.0).interruption.take();
    if let Some(raised) = raised {
        Python::attach(|py| {
            // The consumer is about to raise an error of its own, and Ctrl-C must not be lost in it.
            if raised.is_instance_of::<PyKeyboardInterrupt>(py) {
                let _ = py.import("_thread").and_then(|threads| threads.call_method0("interrupt_main"));
            }
        });
        locked(&progress.0).interruption = Some(raised);
    }
    ArrowError::ExternalError(error.full_text().replace('\0', " ").into())
}

#[pyclass(frozen, module = "nybble._native")]
pub(crate) struct Batch(RecordBatch);

#[pymethods]
impl Batch {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        // The interface lets a producer pass over it.
        drop(requested_schema);
        Ok((capsule::of_schema(py, self.0.schema_ref())?, capsule::of_rows(py, &self.0)?))
    }
}
