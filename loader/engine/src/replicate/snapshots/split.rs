//! Which partition each row belongs to, and a hash of each partition's rows.

use std::collections::{BTreeMap, HashMap};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use nybble_diagnostics::{Error, Result};
use rayon::prelude::*;

/// More than this comes of partitioning by the wrong column.
const MOST_PARTITIONS: usize = 100_000;

/// Calls `visit` with each row that has a partition. As in comparisons, trailing spaces do not count.
pub(super) fn by_partition(batch: &RecordBatch, column: usize, mut visit: impl FnMut(&str, usize)) -> Result<()> {
    let (values, options, mut text) = (batch.column(column), FormatOptions::new(), String::new());
    let (formatter, nulls) = (ArrayFormatter::try_new(values, &options)?, values.logical_nulls());
    for row in (0..values.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))) {
        text.clear();
        formatter.value(row).write(&mut text)?;
        visit(text.trim_end_matches(' '), row);
    }
    Ok(())
}

/// One table's rows in one partition. A sum of hashes ignores order, and unlike an XOR it counts duplicates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub(super) rows: u64,
    sum: u128,
}

/// What each partition holds of one table.
pub(super) struct Census {
    /// The table's name, and its columns' names and types.
    shape: String,
    column: usize,
    converter: RowConverter,
    tallies: HashMap<String, Tally>,
    rows: u64,
}

impl Census {
    pub(super) fn new(table: &str, schema: &Schema, column: usize) -> Result<Self> {
        let columns: Vec<_> = schema.fields().iter().map(|it| (it.name(), it.data_type().to_string())).collect();
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        let (shape, converter) =
            (serde_json::json!([table, columns]).to_string(), RowConverter::new(fields.collect())?);
        Ok(Self { shape, column, converter, tallies: HashMap::new(), rows: 0 })
    }

    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = self.converter.convert_columns(batch.columns())?;
        let hash = |at| {
            let hash = blake3::hash(rows.row(at).data());
            u128::from_le_bytes(std::array::from_fn(|byte| hash.as_bytes()[byte]))
        };
        let hashes: Vec<_> = (0..rows.num_rows()).into_par_iter().with_min_len(1024).map(hash).collect();
        self.rows += batch.num_rows() as u64;
        by_partition(batch, self.column, |partition, row| {
            let tally = match self.tallies.get_mut(partition) {
                Some(tally) => tally,
                None => self.tallies.entry(partition.to_owned()).or_default(),
            };
            *tally = Tally { rows: tally.rows + 1, sum: tally.sum.wrapping_add(hashes[row]) };
        })?;
        if self.tallies.len() > MOST_PARTITIONS {
            let column = batch.schema_ref().field(self.column).name();
            return Err(Error::refused(format!("{column} has over 100,000 values, and each would get a zip"))
                .with_help("`partition_by` should name a user, a site or the like"));
        }
        Ok(())
    }

    pub(super) fn tally(&self, partition: &str) -> Tally {
        self.tallies.get(partition).copied().unwrap_or_default()
    }

    /// The rows that belong to no partition.
    pub(super) fn nulls(&self) -> u64 {
        self.rows - self.tallies.values().map(|tally| tally.rows).sum::<u64>()
    }
}

/// Each partition, with a hash that changes when its rows, or any table's columns, do.
pub(super) fn fingerprints(tables: &[Census]) -> BTreeMap<String, String> {
    let mut tables: Vec<_> = tables.iter().collect();
    tables.sort_by_key(|table| &table.shape);
    let fingerprint = |partition: &String| {
        let mut hash = blake3::Hasher::new();
        for table in &tables {
            let Tally { rows, sum } = table.tally(partition);
            hash.update(table.shape.as_bytes()).update(&rows.to_le_bytes()).update(&sum.to_le_bytes());
        }
        (partition.clone(), hash.finalize().to_hex().to_string())
    };
    tables.iter().flat_map(|table| table.tallies.keys()).map(fingerprint).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{ArrayRef, Int32Array, StringArray};

    use super::*;

    fn of(batches: &[&[(&str, Option<i32>)]]) -> BTreeMap<String, String> {
        let batch = |rows: &&[(&str, Option<i32>)]| {
            let users = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0))) as ArrayRef;
            let values = Arc::new(Int32Array::from_iter(rows.iter().map(|row| row.1)));
            RecordBatch::try_from_iter([("user", users), ("value", values)]).unwrap()
        };
        let mut census = Census::new("dbo.t", &batch(&batches[0]).schema(), 0).unwrap();
        batches.iter().for_each(|rows| census.add(&batch(rows)).unwrap());
        fingerprints(&[census])
    }

    #[test]
    fn a_fingerprint_follows_its_own_rows_in_any_order() {
        let (one, two, other) = (("a", Some(1)), ("a", Some(2)), ("b", Some(1)));
        let before = of(&[&[one, one, two, other]]);
        assert_eq!(of(&[&[other, two], &[one], &[one]]), before);
        for changed in [&[two, two, two][..], &[one, two], &[one, one, ("a", None)], &[one, one, ("a ", Some(2))]] {
            let after = of(&[changed, &[other]]);
            assert_eq!((after.len(), after["a"] == before["a"], after["b"] == before["b"]), (2, false, true));
        }
    }
}
