//! Control totals: a trailer's count and sums against the records since the last trailer.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::i256;
use arrow_schema::DataType;
use itertools::Itertools;
use nybble_diagnostics::{Error, Result};

use super::assemble::Rows;
use super::tables::{self, Output};
use super::{Layout, Total};
use crate::options::ControlTotals;

pub(super) struct TotalsPlan {
    /// The outputs that are counted and summed.
    of: Vec<usize>,
    checks: Vec<Check>,
}

struct Check {
    name: String,
    /// In the trailer.
    column: usize,
    /// The outputs and columns that it sums. Empty for the count.
    summed: Vec<(usize, usize)>,
    /// The finest of the scales involved.
    scale: i8,
    sensitive: bool,
}

impl TotalsPlan {
    pub(super) fn new(layout: &Layout, outputs: &[Output], trailer: usize, totals: &ControlTotals) -> Result<Self> {
        let find = |name: &String| {
            tables::find(layout, outputs, name)
                .ok_or_else(|| Error::options(format!("totals: no record type is named {name}")))
        };
        let of = totals.of.iter().map(find).collect::<Result<Vec<_>>>()?;
        let sums = totals.sums.iter().map(|(total, summed)| (total, Some(summed)));
        let check = |(total, summed): (&String, Option<&String>)| {
            let column = outputs[trailer].column(layout, total, "totals")?;
            let column_in =
                |(&output, name): (&usize, &String)| Ok((output, outputs[output].column(layout, name, "totals")?));
            let (found, mut missing): (Vec<_>, Vec<Error>) =
                of.iter().zip(summed.into_iter().cycle()).map(column_in).partition_result();
            if let Some(error) = missing.pop().filter(|_| found.is_empty()) {
                return Err(error);
            }
            let (mut finest, mut sensitive) = (0, false);
            for &(output, column) in found.iter().chain([&(trailer, column)]) {
                let output = &outputs[output];
                let field = output.schema.field(column);
                let not_a_number = || Error::options(format!("totals: {} is not an exact number", field.name()));
                finest = finest.max(scale(field.data_type()).ok_or_else(not_a_number)?);
                sensitive |= output.is_sensitive(column);
            }
            let name = outputs[trailer].schema.field(column).name().clone();
            Ok(Check { name, column, summed: found, scale: finest, sensitive })
        };
        let checks: Vec<_> = totals.count.iter().map(|count| (count, None)).chain(sums).map(check).try_collect()?;
        if of.is_empty() || checks.is_empty() {
            return Err(Error::options("totals needs `of`, and `count` or `sums`"));
        }
        Ok(Self { of, checks })
    }
}

fn scale(data_type: &DataType) -> Option<i8> {
    match data_type {
        DataType::Int32 | DataType::Int64 => Some(0),
        DataType::Decimal128(_, scale) => Some(*scale),
        _ => None,
    }
}

/// The sum of some rows, in units of `finer` decimal places. Nulls count as 0.
fn sum(column: &ArrayRef, rows: Range<usize>, finer: i8) -> i256 {
    let column = column.slice(rows.start, rows.len());
    let add = |sum: i256, value: i128| sum.wrapping_add(i256::from_i128(value));
    let total = match column.data_type() {
        DataType::Int32 => column.as_primitive::<Int32Type>().iter().flatten().map(i128::from).fold(i256::ZERO, add),
        DataType::Int64 => column.as_primitive::<Int64Type>().iter().flatten().map(i128::from).fold(i256::ZERO, add),
        _ => column.as_primitive::<Decimal128Type>().iter().flatten().fold(i256::ZERO, add),
    };
    total.wrapping_mul(i256::from_i128(10i128.pow((finer - scale(column.data_type()).unwrap_or(0)) as u32)))
}

/// One file's running totals for one kind of trailer.
#[derive(Default)]
pub(super) struct Tally {
    /// For each check: since the last trailer, and in the whole file.
    sums: Vec<(i256, i256)>,
    /// Rows since the last trailer.
    unchecked: usize,
    trailers: u64,
}

impl Tally {
    /// Takes in a chunk's rows, by output.
    pub(super) fn update(&mut self, plan: &TotalsPlan, trailer: usize, chunk: &[Rows]) -> Result<()> {
        self.sums.resize(plan.checks.len(), Default::default());
        let mut after = 0;
        for (row, &record) in chunk[trailer].records.values().iter().enumerate() {
            self.add(plan, chunk, after, record);
            for (check, (running, whole)) in plan.checks.iter().zip(&mut self.sums) {
                let column = &chunk[trailer].columns[check.column];
                let stated = column.is_valid(row).then(|| sum(column, row..row + 1, check.scale));
                if stated != Some(*running) {
                    let error = check.mismatch(stated, *running).about(format_args!("record {record}"));
                    return Err(error.in_record(record.cast_unsigned(), Some(&check.name)));
                }
                *whole = whole.wrapping_add(std::mem::take(running));
            }
            (self.unchecked, self.trailers, after) = (0, self.trailers + 1, record);
        }
        self.add(plan, chunk, after, i64::MAX);
        Ok(())
    }

    /// Adds the rows whose records come after `after`, up to and including `last`.
    fn add(&mut self, plan: &TotalsPlan, chunk: &[Rows], after: i64, last: i64) {
        let rows = |output: usize| {
            let records = chunk[output].records.values();
            records.partition_point(|&record| record <= after)..records.partition_point(|&record| record <= last)
        };
        let count: usize = plan.of.iter().map(|&output| rows(output).len()).sum();
        self.unchecked += count;
        for (check, (running, _)) in plan.checks.iter().zip(&mut self.sums) {
            let summed = check.summed.iter();
            let sums = summed.map(|&(output, column)| sum(&chunk[output].columns[column], rows(output), check.scale));
            let counted = i256::from_i128(count as i128 * 10i128.pow(check.scale as u32));
            *running = running.wrapping_add(sums.reduce(i256::wrapping_add).unwrap_or(counted));
        }
    }

    pub(super) fn finish(&self, plan: &TotalsPlan, label: &str) -> Result<Vec<Total>> {
        let why = match (self.trailers, self.unchecked) {
            (0, _) => format!("it has no trailer ({label}), so it may have been cut off"),
            (_, 0) => return Ok(plan.checks.iter().zip(&self.sums).map(|(check, sums)| check.total(sums.1)).collect()),
            (_, rows) => format!("{rows} records follow its last trailer ({label}), so it may have been cut off"),
        };
        Err(Error::data(why).with_help(RESEND))
    }
}

const RESEND: &str = "have the file sent again; if it is whole, check which record types `totals.of` lists";

impl Check {
    fn show(&self, value: i256) -> String {
        if self.sensitive {
            return "(sensitive)".into();
        }
        <arrow_array::types::Decimal256Type as arrow_array::types::DecimalType>::format_decimal(value, 76, self.scale)
    }

    fn total(&self, value: i256) -> Total {
        Total { name: self.name.clone(), value: self.show(value) }
    }

    fn mismatch(&self, stated: Option<i256>, actual: i256) -> Error {
        let (stated, actual) = (stated.map_or("blank".into(), |stated| self.show(stated)), self.show(actual));
        let found = if self.summed.is_empty() { "the count of records is" } else { "the records add up to" };
        Error::data(format!("the trailer's {} is {stated}, but {found} {actual}", self.name)).with_help(RESEND)
    }
}
