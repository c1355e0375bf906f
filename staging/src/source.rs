//! Loading batches from outside into stage tables.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::Schema;
use nybble_diagnostics::{Error, Result};
use nybble_tsql::{SqlType, same_name};

use crate::bind::Binder;
use crate::bind::batch::Batch;
use crate::lineage::provenance::{InputColumn, Provenance};
use crate::lineage::{Branches, FILE_COLUMN, Input, RECORD_COLUMN, is_bookkeeping};
use crate::stage::Stage;
use crate::storage::budget::Budget;
use crate::storage::change::{Insertion, Supply, Write};
use crate::storage::index::Index;
use crate::storage::table::{Column, Table};
use crate::value::Value;
use crate::value::collation::Strength;
use crate::value::convert::{Conversion, Mode};
use crate::value::precedence::common_type;

/// Where [`Stage::append`] puts batches of one schema.
#[derive(Clone, Debug)]
pub struct SourceTable {
    source: String,
    key: String,
    columns: Vec<Column>,
}

impl Stage {
    /// Prepares `table` for a source's batches. If it exists, its columns are matched to the schema's by name.
    pub fn create_source(
        &mut self,
        table: &str,
        source: &str,
        schema: &Schema,
        sensitive: &[String],
    ) -> Result<SourceTable> {
        let (key, name) = self.names_of(table)?;
        let known = self.tables.get(&key).map(|table| Table::clone(table));
        let mut table = known.unwrap_or(Table { name, is_of_source: true, ..Table::default() });
        let (mut columns, places) = (Vec::<Column>::new(), table.places());
        for field in schema.fields() {
            let input = InputColumn::of_source(source, &key, field.name());
            let mut column = Column::of_field(field);
            column.sensitive |= self.secrets.has(&input) || sensitive.iter().any(|name| same_name(name, field.name()));
            columns.push(Column { provenance: Provenance::of_field(input, field), ..column });
            let place = places.get(&field.name().to_lowercase()).copied();
            table.make_room_for(&columns[columns.len() - 1], place, &self.engine.budget)?;
        }
        if table.places().len() < table.columns.len() {
            let name = &table.name;
            return Err(Error::script(format!("{name} would have two columns whose names differ at most in case")));
        }
        table.lineage.fed_by.insert(source.to_owned());
        table.lineage.rows_from.insert(source.to_owned());
        table.lineage.branches.extend(Branches::of(Input::Source(source.to_owned())));
        let source = SourceTable { source: source.to_owned(), key: key.clone(), columns };
        Binder::new(self, &Batch::new("", self)).bind_filters(&mut table)?;
        self.insertion(&source, &table)?;
        self.unread.insert(key.clone());
        self.unverified.insert(key.clone());
        self.tables.insert(key, Arc::new(table));
        Ok(source)
    }

    /// The columns of a source's table whose values a statement encrypts, here or in a validation.
    pub fn encrypted_columns(&self, table: &str, source: &str, schema: &Schema) -> Result<Vec<String>> {
        let (key, _) = self.names_of(table)?;
        let names = schema.fields().iter().map(|field| field.name());
        Ok(names.filter(|name| self.secrets.has(&InputColumn::of_source(source, &key, name))).cloned().collect())
    }

    /// Adds rows under the table's rules: all of them, or on an error none.
    pub fn append(&mut self, source: &SourceTable, batch: &RecordBatch) -> Result<()> {
        if self.loading != source.source {
            self.loading.clone_from(&source.source);
            self.shed_indexes();
        }
        let gone = || Error::script(format!("there is no table {}", source.key));
        let insertion = self.insertion(source, self.tables.get(&source.key).ok_or_else(gone)?)?;
        let arrays = stored_arrays(batch, &source.columns);
        let table = Arc::make_mut(self.tables.get_mut(&source.key).ok_or_else(gone)?);
        let rows = table.new_rows(&insertion, [arrays], &self.engine.budget)?;
        table.append(&rows, &self.engine.budget).map(drop)
    }

    /// Makes `table` hold just these rows, which come from no source and describe this run.
    pub fn put(&mut self, table: &str, batch: &RecordBatch) -> Result<()> {
        let (key, name) = self.names_of(table)?;
        let columns = batch.schema().fields().iter().map(|field| Column::of_field(field)).collect();
        let mut table = Table { name, columns, ..Table::default() };
        table.lineage.branches = Branches::of(Input::Run).summarized();
        table.chunks.push(&stored_arrays(batch, &table.columns)?, batch.num_rows(), &self.engine.budget)?;
        self.tables.insert(key, Arc::new(table));
        Ok(())
    }

    fn insertion(&self, source: &SourceTable, table: &Table) -> Result<Insertion> {
        let place = |name| source.columns.iter().position(|column| column.name == name);
        let origin: Vec<_> = place(FILE_COLUMN).into_iter().chain(place(RECORD_COLUMN)).collect();
        let places = table.places();
        let supplied = |(at, column): (usize, &Column)| {
            let write = Write::null(*places.get(&column.name.to_lowercase())?);
            let Column { ref ty, sensitive, .. } = *column;
            Some(Write { supply: Supply::Input(at), ty: ty.clone(), sensitive, mode: Mode::Load, ..write })
        };
        let batch = Batch::new("", self);
        let writes: Vec<_> = source.columns.iter().enumerate().filter_map(supplied).collect();
        if let Some(write) = writes.iter().find(|write| table.columns[write.column].computed.is_some()) {
            let name = &table.columns[write.column].name;
            return Err(Error::script(format!("{}.{name} is computed, so the source cannot fill it", table.name)));
        }
        Binder::new(self, &batch).completed(table, writes, origin).map_err(Error::unplaced)
    }
}

/// The batch's arrays, each in the Arrow type that the stage holds its column in.
pub(crate) fn stored_arrays(batch: &RecordBatch, columns: &[Column]) -> Result<Vec<ArrayRef>> {
    let fits = |(array, column): (&ArrayRef, &Column)| {
        Ok(cast_with_options(array, &column.ty.arrow(), &CastOptions { safe: false, ..Default::default() })?)
    };
    if batch.num_columns() != columns.len() {
        return Err(Error::script("a batch has other columns than its source"));
    }
    batch.columns().iter().zip(columns).map(fits).collect()
}

impl Table {
    /// Makes sure that a source's column can be loaded. A table that sources made grows to fit; a declared one does not.
    fn make_room_for(&mut self, column: &Column, place: Option<usize>, budget: &Budget) -> Result<()> {
        let Some(at) = place else {
            if !self.is_of_source && !is_bookkeeping(&column.name) {
                return Err(Error::script(format!("{} has no column for the source's {}", self.name, column.name))
                    .with_help("add it to the table, or use the source's `columns` or `rename`"));
            }
            self.columns.push(Column { hidden: !self.is_of_source, ..column.clone() });
            return self.fill(&Write::null(self.columns.len() - 1), budget);
        };
        let own = &mut self.columns[at];
        own.sensitive |= column.sensitive;
        own.provenance.absorb(&column.provenance);
        if own.label.strength() == Strength::Implicit {
            own.label = column.label;
            self.indexes.iter_mut().filter(|index| index.depends_on(at)).for_each(Index::invalidate);
        }
        if self.is_of_source && own.ty != column.ty {
            let ty = common_type(&[&own.ty, &column.ty].map(|ty: &SqlType| Value::null(ty.clone())));
            let holds =
                |from| Conversion::new(from, &ty, None, Mode::Load).is_ok_and(|conversion| conversion.is_lossless());
            if !holds(&own.ty) || !holds(&column.ty) {
                let message =
                    format!("{}.{} is {} in one layout and {} in another", self.name, own.name, own.ty, column.ty);
                return Err(Error::script(message).with_help("declare the table in a step with phase = \"before\""));
            }
            let write = Write { supply: Supply::Input(at), ty: std::mem::replace(&mut own.ty, ty), ..Write::null(at) };
            return self.fill(&write, budget);
        }
        Ok(())
    }
}
