//! `read_mainframe`: files as a table. Its partitions are runs of splits.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::TryStreamExt;
use nybble_codecs::{Decoder, Event, Input, OnError, ReadOptions, Spelling};
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_scan::Partition;
use nybble_storage::paths::resolve;
use nybble_storage::{Pattern, open_copybook};
use parking_lot::Mutex;

use crate::lineage::{FILE_COLUMN, RECORD_COLUMN};
use crate::stage::Stage;
use crate::storage::provider::Provider;

/// A file is cut only into splits of about this size or more.
const LEAST_SPLIT: u64 = 8 << 20;

#[derive(Clone)]
pub(crate) struct MainframeFiles {
    /// With their sizes.
    files: Vec<(Input, u64)>,
    decoder: Decoder,
    options: ReadOptions,
    /// The decoder's columns, then the file and the record.
    schema: SchemaRef,
    remarks: Arc<Mutex<Vec<String>>>,
}

impl MainframeFiles {
    /// Takes the function's arguments, each with its name if it has one.
    pub fn open(arguments: Vec<(Option<String>, String)>, stage: &Stage) -> Result<Self> {
        let (plain, named): (Vec<_>, Vec<_>) =
            arguments.into_iter().partition(|(name, _)| name.as_deref().is_none_or(|name| name == "copybook"));
        let [(_, pattern), (_, copybook)] = &plain[..] else {
            return Err(Error::script("read_mainframe takes files, a copybook, and options by name")
                .with_help("as in read_mainframe('inbox/SALES.*', 'sales.cpy', encoding = 'cp500')"));
        };
        let named = named.into_iter().filter_map(|(name, text)| Some((name?, text)));
        let mut options = ReadOptions::from_texts(named).map_err(|error| error.with_kind(ErrorKind::Script))?;
        options.spelling = Spelling::Sql;
        options.copy_path.iter_mut().chain(&mut options.ddl).for_each(|path| *path = resolve(&stage.directory, &path));
        let decoder = open_copybook(&resolve(&stage.directory, copybook), &options)
            .and_then(|copybook| Decoder::new(&copybook, &options))
            // The script names them, so a fault in either is the script's.
            .map_err(|error| match error.kind() {
                ErrorKind::Copybook | ErrorKind::Options => error.with_kind(ErrorKind::Script),
                _ => error,
            })?;
        // An earlier part of the run may be what a validation's files wait for.
        let paths = if stage.engine.validating { Vec::new() } else { Pattern::open_all(&stage.directory, [pattern])? };
        let sized = |(_, input): (_, Input)| match input.size() {
            Some(size) => Ok((input, size)),
            None => {
                Err(Error::script(format!("{} is a pipe, and a query may read a table more than once", input.name()))
                    .with_help("save it to a file first"))
            }
        };
        let files = paths.into_iter().map(sized).collect::<Result<_>>()?;
        let origin =
            [Field::new(FILE_COLUMN, DataType::Utf8, false), Field::new(RECORD_COLUMN, DataType::Int64, false)];
        let fields: Vec<_> = decoder.schema().fields().iter().cloned().chain(origin.map(Arc::new)).collect();
        Ok(Self { files, decoder, options, schema: Arc::new(Schema::new(fields)), remarks: Arc::clone(&stage.remarks) })
    }

    /// The copybook's fields behind the columns whose names pass the test.
    pub fn fields_where(&self, test: impl Fn(&str) -> bool) -> Vec<String> {
        let names = self.schema.fields().iter().map(|field| field.name()).filter(|name| test(name));
        names.filter_map(|name| self.decoder.field_of(0, name)).collect()
    }

    pub fn sensitive_columns(&self) -> Vec<String> {
        self.decoder.origins().into_iter().filter(|column| column.sensitive).map(|column| column.name).collect()
    }

    /// About `count` runs of neighbouring splits, of about equal size.
    fn runs(&self, count: usize) -> Result<Vec<Vec<Input>>> {
        // The limit on rejects is for one reading of all the files.
        let count = if self.options.on_error == OnError::Fail { count as u64 } else { 1 };
        let share = self.files.iter().map(|(_, size)| size).sum::<u64>().div_ceil(count).max(LEAST_SPLIT);
        // A pass over a file to split it would hold up a query that wants only its first rows.
        let split_size = if self.decoder.splits_at_once() { share } else { u64::MAX };
        let (mut partitions, mut before) = (vec![Vec::new(); count as usize], 0);
        for (input, size) in &self.files {
            for split in self.decoder.splits(input, split_size)? {
                let middle = before + split.bytes().start.midpoint(split.bytes().end.min(*size));
                partitions[(middle / share).min(count - 1) as usize].push(input.clone().with_split(split));
            }
            before += size;
        }
        Ok(partitions)
    }

    pub fn provider(self) -> Arc<Provider> {
        Provider::new(self.schema.clone(), move |columns, count| std::future::ready(self.partitions(&columns, count)))
    }

    fn partitions(&self, columns: &[usize], count: usize) -> Result<Vec<Partition>> {
        let mut files = Self { schema: Arc::new(self.schema.project(columns)?), ..self.clone() };
        // Which records are rejected must not depend on which columns a query happens to use.
        if self.options.on_error != OnError::Reject {
            let decoded = columns.iter().copied().filter(|&at| at < self.decoder.schema().fields().len());
            files.decoder = files.decoder.with_projection(&decoded.collect::<Vec<_>>())?;
        }
        let partition = |parts: Vec<Input>| {
            let files = files.clone();
            let rows = |batch: RecordBatch| (batch.columns().to_vec(), batch.num_rows());
            Partition::new(Precision::Absent, move || files.clone().stream(parts.clone()).map_ok(rows))
        };
        Ok(self.runs(count)?.into_iter().map(partition).collect())
    }

    fn stream(self, parts: Vec<Input>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let sender = stream.tx();
        stream.spawn_blocking(move || Ok(self.read(&parts, |batch| sender.blocking_send(Ok(batch)).is_ok())?));
        stream.build()
    }

    /// Stops early once `send` says that nobody is listening.
    fn read(&self, parts: &[Input], send: impl Fn(RecordBatch) -> bool) -> Result<()> {
        let name = |file: usize| parts[file].name();
        for event in self.decoder.read(parts.to_vec()) {
            match event? {
                Event::Batch(batch) => {
                    let rows = batch.records.len();
                    let array = |field: &Arc<Field>| match batch.rows.column_by_name(field.name()) {
                        Some(array) => Arc::clone(array),
                        None if field.name() == FILE_COLUMN => {
                            Arc::new(StringArray::new_repeated(name(batch.file), rows)) as ArrayRef
                        }
                        None => Arc::new(batch.records.clone()),
                    };
                    let arrays = self.schema.fields().iter().map(array).collect();
                    let options = RecordBatchOptions::new().with_row_count(Some(rows));
                    if !send(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?) {
                        break;
                    }
                }
                Event::FileDone(done) => {
                    let counts = [
                        (done.rejected, "records rejected"),
                        (done.nulled, "invalid values read as NULL"),
                        (done.invalid_in_alternatives, "values read as NULL in an alternative"),
                        (done.low_value_records, "records of low-values skipped"),
                    ];
                    let remarks = counts.into_iter().filter(|(count, _)| *count > 0);
                    let remarks = remarks.map(|(count, what)| format!("{}: {what}: {count}", name(done.file)));
                    self.remarks.lock().extend(remarks);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
