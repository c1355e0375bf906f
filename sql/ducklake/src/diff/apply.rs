//! Carrying out a plan: new data files for the rows that it writes, and delete files for those it removes.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use datafusion::arrow::compute::{interleave, take_record_batch};
use datafusion::arrow::datatypes::DataType;
use nybble_diagnostics::Result;
use nybble_warehouse::Changes;
use nybble_warehouse::publish::events::Encoders;
use nybble_warehouse::publish::fold::{Plan, Write};
use rayon::prelude::*;

use super::{Diff, Place};
use crate::catalog::columns::Column;
use crate::files::read::OpenFile;
use crate::files::write::{FileWriter, write_deletes};

/// What stored rows hold in the columns that a publish does not supply.
struct Inherited {
    /// The table's columns that are held here.
    columns: Vec<usize>,
    /// For each of them, its values in batches. The first batch is one null.
    values: Vec<Vec<ArrayRef>>,
    /// Each row's batch and place in it.
    index: BTreeMap<Place, (usize, usize)>,
}

impl Diff<'_> {
    pub(super) fn apply(&mut self, mut plan: Plan<Place>, encoders: &Encoders) -> Result<Changes> {
        plan.redate.par_sort_unstable_by_key(|(place, _)| *place);
        plan.write.par_sort_unstable_by_key(|write| write.row);
        // Closed versions get files of their own, which later nights have no reason to touch.
        let mut added = FileWriter::for_data(&self.edit.folder, &self.edit.columns);
        self.write_redated(&plan, encoders, &mut added)?;
        self.edit.added = added.finish()?;

        let mut added = FileWriter::for_data(&self.edit.folder, &self.edit.columns);
        self.write_offered(&plan, encoders, &mut added)?;
        self.edit.added.extend(added.finish()?);

        plan.remove.extend(plan.redate.iter().map(|(place, _)| *place));
        self.remove(plan.remove)?;
        Ok(plan.changes)
    }

    /// Reads the rows at `places`, which ascend.
    fn read_places(
        &self,
        places: &[Place],
        columns: &[Column],
        mut receive: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for places in places.chunk_by(|a, b| a.part == b.part) {
            self.stop.check()?;
            let positions: Vec<u64> = places.iter().map(|place| place.position).collect();
            self.parts[places[0].part].read(columns, &positions)?.try_for_each(|batch| receive(batch?))?;
        }
        Ok(())
    }

    fn write_redated(&self, plan: &Plan<Place>, encoders: &Encoders, writer: &mut FileWriter) -> Result<()> {
        let Some([_, valid_to]) = self.input.validity else { return Ok(()) };
        let columns: Vec<Column> = self.edit.columns.iter().cloned().chain([Column::origin()]).collect();
        let places: Vec<Place> = plan.redate.iter().map(|(place, _)| *place).collect();
        let mut ends = plan.redate.iter().map(|(_, to)| *to);
        self.read_places(&places, &columns, |batch| {
            let mut columns = batch.columns().to_vec();
            columns[valid_to] = encoders.moment.values(ends.by_ref().take(batch.num_rows()))?;
            writer.write(columns)
        })
    }

    fn write_offered(&self, plan: &Plan<Place>, encoders: &Encoders, writer: &mut FileWriter) -> Result<()> {
        if plan.write.is_empty() {
            return Ok(());
        }
        let (input, inherited) = (self.input, self.inherited(&plan.write)?);
        let every_column: Vec<usize> = (0..self.edit.columns.len()).collect();
        let (mut rest, mut first_row) = (&plan.write[..], 0);
        for batch in input.publish.rows.batches() {
            self.stop.check()?;
            let mut batch = batch?;
            let (start, end) = (first_row, first_row + batch.num_rows() as u64);
            let writes;
            (writes, rest) = rest.split_at(rest.partition_point(|write| write.row < end));
            first_row = end;
            if writes.is_empty() {
                continue;
            }
            if writes.len() < batch.num_rows() {
                let rows = UInt32Array::from_iter_values(writes.iter().map(|write| (write.row - start) as u32));
                batch = take_record_batch(&batch, &rows)?;
            }
            let mut columns = input.columns(&batch, &every_column)?;
            inherited.fill(&mut columns, writes)?;
            if let Some([from, to]) = input.validity {
                columns[from] = encoders.moment.values(writes.iter().map(|write| write.from))?;
                columns[to] = encoders.moment.values(writes.iter().map(|write| write.to))?;
            }
            columns.push(new_null_array(&DataType::Int64, writes.len()));
            writer.write(columns)?;
        }
        if first_row == plan.changes.rows { Ok(()) } else { Err(input.rows_changed()) }
    }

    fn inherited(&self, writes: &[Write<Place>]) -> Result<Inherited> {
        let input = self.input;
        let is_dated = |place: &usize| input.validity.is_some_and(|dates| dates.contains(place));
        let columns: Vec<usize> =
            (0..input.supplier.len()).filter(|place| input.supplier[*place].is_none() && !is_dated(place)).collect();
        let mut values: Vec<_> = columns.iter().map(|&place| vec![new_null_array(input.data_type(place), 1)]).collect();
        let mut index = BTreeMap::new();
        if !columns.is_empty() {
            let mut places: Vec<Place> = writes.iter().filter_map(|write| write.inherits).collect();
            places.par_sort_unstable();
            places.dedup();
            let mut unread = places.iter().copied();
            self.read_places(&places, &self.columns(&columns), |batch| {
                let number = values[0].len();
                index.extend((0..batch.num_rows()).zip(&mut unread).map(|(row, place)| (place, (number, row))));
                values.iter_mut().zip(batch.columns()).for_each(|(batches, array)| batches.push(array.clone()));
                Ok(())
            })?;
        }
        Ok(Inherited { columns, values, index })
    }

    pub(super) fn remove(&mut self, mut places: Vec<Place>) -> Result<()> {
        places.par_sort_unstable();
        let files: Vec<_> = self.parts.iter().map(|part| Arc::clone(&part.file)).collect();
        for places in places.chunk_by(|a, b| files[a.part].id == files[b.part].id) {
            self.remove_from(&files[places[0].part], places.iter().map(|place| place.position).collect())?;
        }
        Ok(())
    }

    /// Gives a data file one delete file with all its deletions so far, or drops it if no row is left.
    pub(super) fn remove_from(&mut self, file: &OpenFile, mut positions: Vec<u64>) -> Result<()> {
        self.stop.check()?;
        positions.extend(&file.deleted);
        positions.sort();
        if positions.len() as u64 == file.rows {
            self.edit.dropped.push(file.id);
        } else {
            self.edit.deletes.push((file.id, write_deletes(&self.edit.folder, file, &positions)?));
        }
        Ok(())
    }
}

impl Inherited {
    fn fill(&self, columns: &mut [ArrayRef], writes: &[Write<Place>]) -> Result<()> {
        if self.index.is_empty() {
            return Ok(());
        }
        let rows: Vec<_> =
            writes.iter().map(|write| write.inherits.map_or((0, 0), |place| self.index[&place])).collect();
        for (&place, batches) in self.columns.iter().zip(&self.values) {
            columns[place] = interleave(&batches.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &rows)?;
        }
        Ok(())
    }
}
