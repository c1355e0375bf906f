//! Records to Arrow batches.

mod assemble;
mod chunk;
mod column;
mod control_record;
mod cutter;
mod ends;
mod events;
mod feed;
mod figures;
mod foreign_text;
mod implied;
mod layout;
pub(crate) mod misframing;
mod part;
mod per_file;
mod reader;
mod reshape;
mod routes;
mod splitting;
mod spread;
mod tables;
mod totals;
mod widths;

use std::sync::Arc;

use arrow_schema::SchemaRef;
use nybble_diagnostics::{Error, Result};
use rayon::ThreadPool;
use serde::Serialize;

pub use self::events::{Batch, Event, FileSummary, Reject, Total};
pub(crate) use self::layout::Layout;
#[cfg(feature = "tabular")]
pub(crate) use self::reader::DEFAULT_MAX_REJECTS;
pub use self::reader::Reader;
pub use self::reshape::{Reshaper, Shape};
use self::tables::Output;
use crate::copybook::Copybook;
use crate::kernel::{Kernel, Simd};
use crate::options::ReadOptions;
use crate::plan::{Plan, RECORD, Source};

/// A copybook and reading options, compiled. Cloning is cheap.
#[derive(Clone)]
pub struct Decoder {
    pub(crate) layout: Arc<Layout>,
    outputs: Arc<[Output]>,
    kernel: Kernel,
    /// In place of rayon's global pool.
    pool: Option<Arc<ThreadPool>>,
    gives_lengths: bool,
}

/// A table that a [`Decoder`] fills.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// From the `record` or `child` option. The one table of a file without record types has none.
    pub name: Option<String>,
    /// Its columns.
    pub schema: SchemaRef,
    /// The names of those whose values no message may show.
    pub sensitive: Vec<String>,
}

/// Where a column comes from.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnOrigin {
    /// The column's name.
    pub name: String,
    /// The field as COBOL would refer to it, such as `AMOUNT(2)`.
    pub field: String,
    /// From 0, with every table at its most.
    pub offset: usize,
    /// In bytes.
    pub length: usize,
    /// The Arrow type.
    #[serde(rename = "type")]
    pub data_type: String,
    /// As in [`Entry::storage`](crate::Entry::storage).
    pub storage: String,
    /// The field's index in [`Copybook::entries`].
    #[serde(skip)]
    pub entry: usize,
    /// Whether no message may show its values.
    #[serde(skip)]
    pub sensitive: bool,
    /// What sort of work reading it is: `text`, `packed`, `date` and so on.
    #[doc(hidden)]
    #[serde(skip)]
    pub kind: &'static str,
}

impl Decoder {
    /// Compiles a copybook. The kernels are [`Simd::from_environment`]'s.
    pub fn new(copybook: &Copybook, options: &ReadOptions) -> Result<Self> {
        let kernel = Kernel::new(Simd::from_environment()?)?;
        let layout = Layout::new(&Arc::new(copybook.clone()), options)?;
        let outputs = tables::outputs(&layout)?.into();
        Ok(Self { outputs, layout: Arc::new(layout), kernel, pool: None, gives_lengths: false })
    }

    /// Uses another level's kernels. Fails if the CPU lacks it.
    pub fn with_simd(self, level: Simd) -> Result<Self> {
        Ok(Self { kernel: Kernel::new(level)?, ..self })
    }

    /// Reads at most this many records at a time, if that is fewer than its own choice. An error loses its whole batch.
    pub fn with_batch_size(self, records: usize) -> Self {
        let batch_size = records.clamp(1, self.layout.batch_size);
        Self { layout: Arc::new(Layout { batch_size, ..Layout::clone(&self.layout) }), ..self }
    }

    /// Gives each batch the [`lengths`](Batch::lengths) of its records.
    pub fn with_lengths(self) -> Self {
        Self { gives_lengths: true, ..self }
    }

    /// Decodes on this pool's threads.
    #[doc(hidden)]
    pub fn with_pool(self, pool: Arc<ThreadPool>) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// The same, but it also sums each number.
    fn summing(&self) -> Self {
        let mut layout = Layout { sums_numbers: true, ..Layout::clone(&self.layout) };
        layout.plans.iter_mut().for_each(Plan::list_all_numbers);
        Self { layout: Arc::new(layout), ..self.clone() }
    }

    fn threads(&self) -> usize {
        self.pool.as_deref().map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads)
    }

    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        match &self.pool {
            Some(pool) => pool.spawn(task),
            None => rayon::spawn(task),
        }
    }

    /// The level in use.
    pub fn simd(&self) -> Simd {
        self.kernel.level()
    }

    /// Reads only these columns of its one table, by index. The others are not validated.
    pub fn with_projection(self, columns: &[usize]) -> Result<Self> {
        let mut layout = Layout::clone(&self.layout);
        let all = &mut layout.plans[0].frames[RECORD].columns;
        let chosen = columns.iter().map(|&index| all.get(index).cloned()).collect::<Option<_>>();
        *all = chosen.filter(|_| self.outputs.len() == 1).ok_or_else(|| {
            Error::options("a projection needs a decoder with one table, and the indexes of its columns")
        })?;
        layout.plans[0].list_needed_fields();
        Ok(Self { outputs: tables::outputs(&layout)?.into(), layout: Arc::new(layout), ..self })
    }

    /// The tables, which [`Batch::table`] indexes: record types in order, each followed by its child tables.
    pub fn tables(&self) -> Vec<Table> {
        let table = |output: &Output| Table {
            name: output.name.clone(),
            schema: Arc::clone(&output.schema),
            sensitive: output.sensitive.clone(),
        };
        self.outputs.iter().filter(|output| output.table.is_some()).map(table).collect()
    }

    /// The name of the copybook's field that a column of one of the [`tables`](Self::tables) holds, or is a copy of.
    pub fn field_of(&self, table: usize, column: &str) -> Option<String> {
        let copybook = &self.layout.copybook;
        copybook.lineage(self.original(table, column)?.1.item).find_map(|id| copybook.items[id].name.clone())
    }

    /// How many characters that field has room for, if it is read as text.
    pub fn length_of(&self, table: usize, column: &str) -> Option<usize> {
        let (plan, column) = self.original(table, column)?;
        let Source::Field(field) = column.source else { return None };
        let crate::value::Codec::Text(text) = &plan.fields[field].codec else { return None };
        Some(text.capacity(plan.fields[field].width))
    }

    fn original(&self, table: usize, column: &str) -> Option<(&crate::plan::Plan, &crate::plan::Column)> {
        let mut output = self.outputs.iter().find(|output| output.table == Some(table))?;
        let mut column = output.schema.index_of(column).ok()?;
        while let Some((parent, original)) = output.link.source(column, output.schema.fields().len()) {
            output = &self.outputs[parent];
            column = original;
        }
        let plan = &self.layout.plans[output.plan];
        let name = output.schema.field(column).name();
        Some((plan, plan.frames[output.frame].columns.iter().find(|own| own.name == *name)?))
    }

    /// The columns of the first table.
    pub fn schema(&self) -> SchemaRef {
        let first = self.outputs.iter().find(|output| output.table.is_some());
        Arc::clone(&first.unwrap_or(&self.outputs[0]).schema)
    }

    /// Where the first record type's columns come from.
    pub fn origins(&self) -> Vec<ColumnOrigin> {
        let (plan, copybook) = (&self.layout.plans[0], &self.layout.copybook);
        let entries: Vec<usize> = (0..copybook.items.len()).filter(|&id| copybook.items[id].level > 0).collect();
        let origin = |column: &crate::plan::Column| {
            let item = &copybook.items[column.item];
            let (field, offset, length, kind) = match column.source {
                Source::Field(field) => {
                    let field = &plan.fields[field];
                    (field.label.clone(), plan.nominal_offset(field), field.width, field.codec.kind())
                }
                Source::List(frame) => {
                    let span = copybook.items[plan.frames[frame].item].span();
                    (item.label().to_owned(), span.start, span.len(), "list")
                }
            };
            ColumnOrigin {
                name: column.name.clone(),
                field,
                offset,
                length,
                data_type: plan.arrow_field(column).data_type().to_string(),
                storage: item.storage(),
                entry: entries.partition_point(|&id| id < column.item),
                sensitive: plan.is_sensitive(column),
                kind,
            }
        };
        plan.frames[RECORD].columns.iter().map(origin).collect()
    }

    /// Decodes records where they lie, and returns the first column and how many values were made null.
    #[cfg(test)]
    pub(crate) fn first_column_in_place(&self, bytes: &[u8]) -> (arrow_array::ArrayRef, u64) {
        let cut = self.layout.framer().cut(bytes, true, &mut |_| Ok(0));
        let mut decoded = chunk::decode(self, (0, &Default::default()), &cut, bytes).unwrap();
        (decoded.rows[0].columns.swap_remove(0), decoded.counts.nulled)
    }
}
