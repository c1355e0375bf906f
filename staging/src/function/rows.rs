//! Functions that give rows: STRING_SPLIT and GENERATE_SERIES.
//!
//! For each row of its arguments, such a function gives a list of structs, which a plan then unnests.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, ListArray, StringArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use nybble_diagnostics::{Error, Result};
use nybble_tsql::SqlType;

use super::As::Text;
use super::{converted, expect_arguments};
use crate::fault::Fault;
use crate::value::Value;
use crate::value::kernel::{Computed, Kernel, each_row, text_at};
use crate::value::number::{exact_array, exact_values, power_of_ten, scale_of};
use crate::value::precedence::unify;

/// The most rows that a function may give for one batch of its arguments, as they are all held at once.
const MOST_ROWS: i128 = 50_000_000;

pub(crate) struct RowFunction {
    /// A list of structs.
    pub lists: Value,
    /// A name and a type for each field of those.
    pub columns: Vec<(String, SqlType)>,
}

fn fields_of(types: impl Iterator<Item = DataType>) -> Fields {
    types.enumerate().map(|(at, ty)| Field::new(at.to_string(), ty, true)).collect()
}

impl RowFunction {
    /// `compute` gives how many rows each row of the arguments makes, and the columns of them all.
    pub fn new(
        kernel: Kernel,
        arguments: Vec<Value>,
        columns: Vec<(String, SqlType)>,
        compute: impl Fn(&[ArrayRef]) -> Result<(Vec<usize>, Vec<ArrayRef>), Fault> + Send + Sync + 'static,
    ) -> Self {
        let fields = fields_of(columns.iter().map(|(_, ty)| ty.arrow()));
        let item = Arc::new(Field::new_list_field(DataType::Struct(fields.clone()), true));
        let ty = SqlType::Other(DataType::List(Arc::clone(&item)));
        let lists = kernel.volatile().partial(true).call(arguments, ty, move |arrays| -> Computed {
            let (counts, columns) = compute(arrays)?;
            let rows = Arc::new(StructArray::try_new(fields.clone(), columns, None)?);
            Ok(Arc::new(ListArray::try_new(Arc::clone(&item), OffsetBuffer::from_lengths(counts), rows, None)?))
        });
        Self { lists, columns }
    }
}

pub(crate) fn string_split(mut arguments: Vec<Value>) -> Result<RowFunction> {
    expect_arguments("string_split", 2..=3, arguments.len())?;
    let is_numbered = arguments.len() == 3 && arguments.remove(2).constant_integer("the third argument")? == Some(1);
    let arguments = converted(arguments, &[Text, Text])?;
    let rules = Value::derived(Default::default(), arguments[0].ty.clone(), &arguments).rules()?;
    let length = crate::value::varying(arguments[0].ty.length().and_then(|it| it.limit()).map(u64::from), false);
    let mut columns =
        vec![("value".to_owned(), SqlType::Text { unicode: arguments.iter().any(Value::is_unicode), length })];
    columns.extend(is_numbered.then(|| ("ordinal".to_owned(), SqlType::BigInt)));
    Ok(RowFunction::new(Kernel::new(format!("string_split {rules:?}")), arguments, columns, move |a| {
        let parts = each_row(a, |row| {
            let separator =
                text_at(&a[1], row).parse().map_err(|_| Fault::new("STRING_SPLIT's separator is one character"))?;
            let is_separator = |c| rules.fold_char(c) == rules.fold_char(separator);
            Ok(Some(text_at(&a[0], row).split(is_separator).collect::<Vec<_>>()))
        })?;
        let counts: Vec<_> = parts.iter().map(|parts| parts.as_ref().map_or(0, Vec::len)).collect();
        let mut columns: Vec<ArrayRef> =
            vec![Arc::new(StringArray::from_iter_values(parts.into_iter().flatten().flatten().collect::<Vec<_>>()))];
        if is_numbered {
            columns.push(Arc::new(Int64Array::from_iter_values(counts.iter().flat_map(|&count| 1..=count as i64))));
        }
        Ok((counts, columns))
    }))
}

/// One call of GENERATE_SERIES, in unscaled numbers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Series {
    start: i128,
    step: i128,
    pub count: i128,
}

impl Series {
    /// Its arguments in one type.
    pub fn arguments(arguments: Vec<Value>) -> Result<Vec<Value>> {
        expect_arguments("generate_series", 2..=3, arguments.len())?;
        let arguments = unify(arguments)?;
        match &arguments[0].ty {
            ty if ty.is_integer() || matches!(ty, SqlType::Decimal(..)) => Ok(arguments),
            ty => Err(Error::script(format!("GENERATE_SERIES takes whole numbers or decimals, not {ty}"))),
        }
    }

    /// One for each row of its arguments, which are of type `ty`.
    pub fn of(arrays: &[ArrayRef], ty: &SqlType) -> Result<Vec<Self>, Fault> {
        let (values, one): (Vec<_>, _) = (arrays.iter().map(exact_values).collect(), power_of_ten(scale_of(ty)));
        let all = each_row(arrays, |row| {
            let (start, stop) = (values[0][row], values[1][row]);
            let step = values.get(2).map_or(if start <= stop { one } else { -one }, |steps| steps[row]);
            let distance = stop.saturating_sub(start);
            let steps = distance.checked_div(step).ok_or_else(|| Fault::new("GENERATE_SERIES takes no step of 0"))?;
            let count = if distance.signum() == -step.signum() { 0 } else { steps.saturating_add(1) };
            Ok(Some(Self { start, step, count }))
        })?;
        Ok(all.into_iter().map(Option::unwrap_or_default).collect())
    }

    /// Its numbers in these places.
    pub fn numbers(self, places: std::ops::Range<i128>) -> impl Iterator<Item = Option<i128>> {
        places.map(move |place| Some(self.start + place * self.step))
    }
}

/// `arguments` have been through [`Series::arguments`].
pub(crate) fn generate_series(arguments: Vec<Value>) -> RowFunction {
    let ty = arguments[0].ty.clone();
    RowFunction::new(Kernel::new("generate_series"), arguments, vec![("value".to_owned(), ty.clone())], move |a| {
        let all = Series::of(a, &ty)?;
        if all.iter().fold(0, |sum: i128, series| sum.saturating_add(series.count)) > MOST_ROWS {
            return Err(Fault::new(format!("GENERATE_SERIES of columns gives over {MOST_ROWS} rows for one batch"))
                .with_help("join to one series with constant arguments"));
        }
        let numbers = all.iter().flat_map(|series| series.numbers(0..series.count)).collect();
        Ok((all.iter().map(|series| series.count as usize).collect(), vec![exact_array(numbers, &ty)]))
    })
}
