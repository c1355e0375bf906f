//! A copybook and options, compiled, with the columns that a read gives.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, RecordBatchOptions, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use nybble_codecs::{Batch, Copybook, Decoder, Library, ReadOptions, Reshaper, Shape, Spelling};
use nybble_diagnostics::{Error, Result};
use nybble_storage::{Anywhere, paths};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::capsule::{self, Capsule};
use crate::files::open_version;
use crate::threads::interruptible;

/// What the Python side asks for.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Request {
    copybook: Option<PathBuf>,
    copybook_text: Option<String>,
    options: Map<String, Value>,
    /// Options are text, as in Spark, and so messages spell them.
    has_text_options: bool,
    table: Option<String>,
    shape: Shape,
    before: Vec<(String, Extra)>,
    after: Vec<(String, Extra)>,
}

/// A column that says where a row came from.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Extra {
    File,
    FileId,
    Record,
    RecordFromZero,
    Length,
}

impl Request {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(Error::usage)
    }

    fn spelling(&self) -> Spelling {
        if self.has_text_options { Spelling::Sql } else { Spelling::Python }
    }

    /// An error that names options as the caller writes them.
    pub(crate) fn respell(&self) -> impl Fn(Error) -> Error + use<> {
        let spelling = self.spelling();
        move |error| error.reworded(move |text| spelling.respell(text))
    }

    pub(crate) fn options(&self) -> Result<ReadOptions> {
        for (key, value) in &self.options {
            if !ReadOptions::KEYS.contains(&key.as_str()) {
                return Err(Error::options(format!("there is no reading option {key}")).suggest(key, ReadOptions::KEYS));
            }
            let alone = ReadOptions::deserialize(serde_json::json!({ key: value }));
            alone.map_err(|error| Error::options(format!("{key}: {error}")))?;
        }
        let mut options = ReadOptions::deserialize(Value::Object(self.options.clone())).map_err(Error::options)?;
        options.spelling = self.spelling();
        Ok(options)
    }

    pub(crate) fn copybook(&self, library: &dyn Library, options: &ReadOptions) -> Result<Copybook> {
        options.copy_path.iter().chain(&options.ddl).chain(&self.copybook).try_for_each(|path| paths::check(path))?;
        match (&self.copybook, &self.copybook_text) {
            (Some(path), None) => Copybook::open_in(library, path, options),
            (None, Some(text)) => Copybook::parse_in(library, text, options),
            _ => Err(Error::usage("give either copybook or copybook_contents")),
        }
    }

    pub(crate) fn copybook_path(&self) -> Option<&PathBuf> {
        self.copybook.as_ref()
    }
}

type Texts = BTreeMap<PathBuf, Vec<u8>>;

/// The copybook and the members that were read for it, so that Spark's executors need not reach them.
struct Recorded {
    texts: Mutex<Texts>,
    /// It has all that it needs, and reads nothing.
    is_complete: bool,
}

impl Recorded {
    fn texts(&self) -> std::sync::MutexGuard<'_, Texts> {
        self.texts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Library for Recorded {
    fn read(&self, path: &Path, most: usize) -> io::Result<Vec<u8>> {
        if self.is_complete {
            return self.texts().get(path).cloned().ok_or(io::ErrorKind::NotFound.into());
        }
        Anywhere.read(path, most).inspect(|text| _ = self.texts().insert(path.to_owned(), text.clone()))
    }

    fn is_file(&self, path: &Path) -> io::Result<bool> {
        if self.is_complete { Ok(self.texts().contains_key(path)) } else { Anywhere.is_file(path) }
    }

    fn entries(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let entry = |path: &PathBuf| Some(folder.join(path.strip_prefix(folder).ok()?.iter().next()?));
        if self.is_complete { Ok(self.texts().keys().filter_map(entry).collect()) } else { Anywhere.entries(folder) }
    }
}

pub(crate) struct Compiled {
    pub(crate) decoder: Decoder,
    pub(crate) options: ReadOptions,
    pub(crate) table: usize,
    pub(crate) schema: SchemaRef,
    reshaper: Option<Reshaper>,
    before: Vec<Extra>,
    after: Vec<Extra>,
    texts: Texts,
}

fn choose_table(decoder: &Decoder, wanted: Option<&str>) -> Result<usize> {
    let names: Vec<String> = decoder.tables().into_iter().map(|table| table.name.unwrap_or("records".into())).collect();
    let error = match wanted {
        None if names.len() == 1 => return Ok(0),
        _ if names.is_empty() => return Err(Error::options("no record type has a table")),
        None => Error::options("these options give several tables"),
        Some(wanted) => match names.iter().position(|name| name.eq_ignore_ascii_case(wanted)) {
            Some(table) => return Ok(table),
            None => Error::options(format!("there is no table {wanted}")),
        },
    };
    Err(error.with_help(format!("set `table` to one of {}", names.join(", "))))
}

impl Compiled {
    fn new(request: &Request, texts: Option<Texts>) -> Result<Self> {
        let library = Recorded { is_complete: texts.is_some(), texts: Mutex::new(texts.unwrap_or_default()) };
        let options = request.options()?;
        let mut decoder = Decoder::new(&request.copybook(&library, &options)?, &options)?;
        if request.before.iter().chain(&request.after).any(|(_, extra)| *extra == Extra::Length) {
            decoder = decoder.with_lengths();
        }
        let table = choose_table(&decoder, request.table.as_deref())?;
        let reshaper = decoder.reshaper(table, request.shape).filter(|_| request.shape != Shape::default());
        let empty = RecordBatch::new_empty(decoder.tables().swap_remove(table).schema);
        let own = reshaper.as_ref().map_or(Ok(empty.clone()), |reshaper| reshaper.apply(&empty))?.schema();
        let field = |(name, extra): &(String, Extra)| Arc::new(Field::new(name, extra.data_type(), true));
        let fields = request.before.iter().map(field).chain(own.fields().iter().cloned());
        let schema = Arc::new(Schema::new(fields.chain(request.after.iter().map(field)).collect::<Vec<_>>()));
        let is_taken =
            |name: &str| schema.fields().iter().filter(|field| field.name().eq_ignore_ascii_case(name)).count() > 1;
        if let Some((name, _)) = request.before.iter().chain(&request.after).find(|(name, _)| is_taken(name)) {
            return Err(Error::options(format!("two columns would be named {name}"))
                .with_help("give one another name with `rename`"));
        }
        let [before, after] = [&request.before, &request.after].map(|extras| extras.iter().map(|it| it.1).collect());
        Ok(Self { decoder, options, table, schema, reshaper, before, after, texts: library.texts().clone() })
    }

    /// `file` is the name and the number of the batch's file.
    pub(crate) fn rows(&self, batch: &Batch, file: (&str, i32)) -> Result<RecordBatch> {
        let own = self.reshaper.as_ref().map_or(Ok(batch.rows.clone()), |reshaper| reshaper.apply(&batch.rows))?;
        let extra = |extra: &Extra| extra.values(batch, file);
        let columns =
            self.before.iter().map(extra).chain(own.columns().iter().cloned()).chain(self.after.iter().map(extra));
        let options = RecordBatchOptions::new().with_row_count(Some(own.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns.collect(), &options)?)
    }
}

impl Extra {
    fn data_type(self) -> DataType {
        match self {
            Self::File => DataType::Utf8,
            Self::FileId | Self::Length => DataType::Int32,
            Self::Record | Self::RecordFromZero => DataType::Int64,
        }
    }

    fn values(self, batch: &Batch, (name, id): (&str, i32)) -> ArrayRef {
        let rows = batch.records.len();
        match self {
            Self::File => Arc::new(StringArray::new_repeated(name, rows)),
            Self::FileId => Arc::new(Int32Array::from_value(id, rows)),
            Self::Record => Arc::new(batch.records.clone()),
            Self::RecordFromZero => {
                Arc::new(Int64Array::from_iter_values(batch.records.values().iter().map(|n| n - 1)))
            }
            Self::Length => Arc::new(batch.lengths.clone().unwrap_or_else(|| Int32Array::new_null(rows))),
        }
    }
}

#[pyclass(frozen, module = "nybble._native")]
pub(crate) struct Layout(pub(crate) Arc<Compiled>);

#[pymethods]
impl Layout {
    /// With `texts`, which another layout of this request gave, it reads no copybook.
    #[new]
    #[pyo3(signature = (request, texts = None))]
    fn new(py: Python<'_>, request: String, texts: Option<Texts>) -> PyResult<Self> {
        interruptible(py, move |_| {
            let request = Request::parse(&request)?;
            Compiled::new(&request, texts).map(Arc::new).map(Self).map_err(request.respell())
        })
    }

    fn texts(&self) -> BTreeMap<String, &[u8]> {
        self.0.texts.iter().map(|(path, text)| (path.to_string_lossy().into_owned(), text.as_slice())).collect()
    }

    /// Each as JSON, with its first record's number and its size.
    fn splits(&self, py: Python<'_>, path: PathBuf, version: String, size: u64) -> PyResult<Vec<(String, u64, u64)>> {
        let decoder = self.0.decoder.clone();
        interruptible(py, move |_| {
            let input = open_version(&path, &version)?;
            let describe = |split: nybble_codecs::Split| {
                let size = split.bytes().end.min(input.size().unwrap_or_default()) - split.bytes().start;
                Ok((serde_json::to_string(&split)?, split.first_record(), size))
            };
            decoder.splits(&input, size)?.into_iter().map(describe).collect()
        })
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        capsule::of_schema(py, &self.0.schema)
    }
}
