//! Builds one field's Arrow array.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    Time64MicrosecondArray, TimestampMicrosecondArray,
};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::DataType;

use super::spread::{Spread, null_buffer};
use crate::kernel::{Integer, Invalid, Kernel, LANES, TextColumn, Tile, lanes};
use crate::plan::{ENDS_INSIDE, Field, IfInvalid};
use crate::text::NOT_IN_PAGE;
use crate::value::{Codec, Date, Float, Number, Text};

/// The state of one field in each of a tile's rows.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    /// The row has the field, and no indicator makes it null.
    pub(super) wanted: u64,
    /// The record ends before the field.
    pub(super) missing: u64,
    /// The record ends inside the field.
    pub(super) cut: u64,
}

/// Hears of an invalid value, by lane or row.
type OnInvalid<'a> = dyn FnMut(usize, Invalid) + 'a;

enum Values<'a> {
    Int32(&'a Number, Vec<i32>),
    Int64(&'a Number, Vec<i64>),
    Decimal(&'a Number, Vec<i128>),
    Float(&'a Float, Vec<f64>),
    /// Read by the kernels, from rows that are padded with its own page's spaces.
    PlainText(&'a Text, TextColumn),
    OtherText(&'a Text, TextColumn, String),
    Bytes(Vec<usize>, Vec<u8>),
}

impl Values<'_> {
    fn spread(&mut self, spread: &Spread) {
        match self {
            Self::Int32(_, values) => *values = spread.values(values),
            Self::Int64(_, values) => *values = spread.values(values),
            Self::Decimal(_, values) => *values = spread.values(values),
            Self::Float(_, values) => *values = spread.values(values),
            Self::PlainText(_, text) | Self::OtherText(_, text, _) => text.spread(&spread.ranks),
            Self::Bytes(lengths, _) => *lengths = spread.values(lengths),
        }
    }
}

pub(super) struct ColumnBuilder<'a> {
    field: &'a Field,
    values: Values<'a>,
    /// A word for each tile.
    validity: Vec<u64>,
    rows: usize,
}

impl<'a> ColumnBuilder<'a> {
    /// For the `rows` rows that have the field. Short records are padded with `space`.
    pub(super) fn new(field: &'a Field, space: u8, rows: usize) -> Self {
        let text = || TextColumn::with_capacity(rows, rows * field.width);
        let room = rows.next_multiple_of(LANES);
        let values = match field.codec.stored() {
            Codec::Number(number) => match number.data_type() {
                DataType::Int32 => Values::Int32(number, Vec::with_capacity(room)),
                DataType::Int64 => Values::Int64(number, Vec::with_capacity(room)),
                _ => Values::Decimal(number, Vec::with_capacity(room)),
            },
            Codec::Float(float) => Values::Float(float, Vec::with_capacity(rows)),
            Codec::Text(plain) if plain.is_plain() && plain.page.space() == space => Values::PlainText(plain, text()),
            Codec::Text(other) => Values::OtherText(other, text(), String::new()),
            Codec::Raw | Codec::Date(_) => Values::Bytes(Vec::with_capacity(rows), Vec::new()),
        };
        Self { field, values, validity: Vec::with_capacity(rows.div_ceil(LANES)), rows }
    }

    /// Appends a tile. `real_bytes` gives a lane's field without the padding of a short record.
    pub(super) fn push<'b>(
        &mut self,
        kernel: Kernel,
        tile: &Tile<'_>,
        Lanes { mut wanted, missing, cut }: Lanes,
        real_bytes: &dyn Fn(usize) -> &'b [u8],
        invalid: &mut OnInvalid<'_>,
    ) {
        let field = self.field;
        if missing | cut != 0 {
            let is_text = matches!(self.values, Values::PlainText(..) | Values::OtherText(..));
            // Spaces in place of a binary field would be a number.
            if field.lenient
                || !matches!(&self.values, Values::PlainText(..) | Values::OtherText(Text { counted: false, .. }, ..))
            {
                wanted &= !missing;
            }
            if !is_text && !matches!(self.values, Values::Bytes(..)) {
                lanes(cut & wanted).for_each(|lane| invalid(lane, ENDS_INSIDE));
                wanted &= !cut;
            }
        }
        let mut refuse = |lane: usize, why| {
            invalid(lane, why);
            false
        };
        let valid = match &mut self.values {
            Values::Int32(number, out) => numbers(kernel, tile, field, number, wanted, out, invalid),
            Values::Int64(number, out) => numbers(kernel, tile, field, number, wanted, out, invalid),
            Values::Decimal(number, out) => numbers(kernel, tile, field, number, wanted, out, invalid),
            Values::PlainText(text, out) => {
                let (nulls, bad) =
                    out.push_tile(kernel, tile, (field.offset, field.width), &text.page.translation, wanted);
                lanes(bad).for_each(|lane| invalid(lane, NOT_IN_PAGE));
                wanted & !nulls & !bad
            }
            Values::OtherText(text, out, scratch) => each_lane(tile, wanted, |lane, is_wanted| {
                let is_valid =
                    is_wanted && text.read(real_bytes(lane), scratch).unwrap_or_else(|why| refuse(lane, why));
                out.push(if is_valid { scratch } else { "" });
                is_valid
            }),
            Values::Float(float, out) => each_lane(tile, wanted, |lane, is_wanted| {
                let read = || float.read(real_bytes(lane)).inspect_err(|why| _ = refuse(lane, why)).ok().flatten();
                let value = is_wanted.then(read).flatten();
                out.push(value.unwrap_or_default());
                value.is_some()
            }),
            Values::Bytes(lengths, out) => each_lane(tile, wanted, |lane, is_wanted| {
                let bytes = if is_wanted { real_bytes(lane) } else { &[] };
                out.extend_from_slice(bytes);
                lengths.push(bytes.len());
                is_wanted
            }),
        };
        self.validity.push(valid);
    }

    pub(super) fn finish(mut self, spread: Option<&Spread>, invalid: &mut OnInvalid<'_>) -> ArrayRef {
        let nulls = match spread {
            Some(spread) => {
                self.values.spread(spread);
                spread.nulls(&self.validity)
            }
            None => null_buffer(self.validity, self.rows),
        };
        let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
        let stored: ArrayRef = match self.values {
            Values::Int32(_, values) => Arc::new(Int32Array::new(values.into(), nulls)),
            Values::Int64(_, values) => Arc::new(Int64Array::new(values.into(), nulls)),
            Values::Decimal(number, values) => {
                Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(number.data_type()))
            }
            Values::Float(float, values) if float.data_type() == DataType::Float32 => {
                Arc::new(Float32Array::new(values.into_iter().map(|value| value as f32).collect(), nulls))
            }
            Values::Float(_, values) => Arc::new(Float64Array::new(values.into(), nulls)),
            Values::PlainText(_, text) | Values::OtherText(_, text, _) => Arc::new(text.finish(nulls)),
            Values::Bytes(lengths, bytes) => {
                Arc::new(BinaryArray::new(OffsetBuffer::from_lengths(lengths), bytes.into(), nulls))
            }
        };
        match &self.field.codec {
            Codec::Date(date) => dates(date, &stored, invalid),
            // Any bytes are valid as binary, so this is the one sign that they are another alternative's.
            Codec::Number(number) if self.field.if_invalid == IfInvalid::NeedRule => {
                if let Some(row) = number.bound().and_then(|bound| first_past(&stored, bound)) {
                    invalid(row, "it has more digits than its picture");
                }
                stored
            }
            _ => stored,
        }
    }
}

/// Calls `push` for every row, and returns the lanes for which it says true.
fn each_lane(tile: &Tile<'_>, wanted: u64, mut push: impl FnMut(usize, bool) -> bool) -> u64 {
    (0..tile.len()).fold(0, |valid, lane| valid | u64::from(push(lane, wanted >> lane & 1 == 1)) << lane)
}

/// Appends a tile's numbers, and returns the valid lanes.
#[inline]
fn numbers<T: Integer>(
    kernel: Kernel,
    tile: &Tile<'_>,
    field: &Field,
    number: &Number,
    wanted: u64,
    out: &mut Vec<T>,
    invalid: &mut OnInvalid<'_>,
) -> u64 {
    let base = out.len();
    let Some(program) = field.program.as_deref().filter(|_| wanted != 0) else {
        out.resize(base + tile.len(), T::default());
        return one_by_one(tile, field, number, wanted, &mut out[base..], invalid);
    };
    let valid = kernel.numbers(tile, field.offset, program, out) & wanted;
    if valid == tile.mask() {
        return valid;
    }
    let out = &mut out[base..];
    lanes(tile.mask() & !valid).for_each(|lane| out[lane] = T::default());
    let mut unsure = wanted & !valid;
    if unsure != 0 && number.blanks_are_null() {
        unsure &= !kernel.blanks(tile, field.offset, field.width, number.space);
    }
    valid | one_by_one(tile, field, number, unsure, out, invalid)
}

#[inline]
fn one_by_one<T: Integer>(
    tile: &Tile<'_>,
    field: &Field,
    number: &Number,
    wanted: u64,
    out: &mut [T],
    invalid: &mut OnInvalid<'_>,
) -> u64 {
    let mut valid = 0;
    for lane in lanes(wanted) {
        match number.read(tile.field(lane, field.offset, field.width)) {
            Ok(Some(value)) => (out[lane], valid) = (T::wrap(value), valid | 1 << lane),
            Ok(None) => {}
            Err(why) => invalid(lane, why),
        }
    }
    valid
}

fn first_past(numbers: &ArrayRef, bound: u128) -> Option<usize> {
    fn find<T: Copy + Into<i128>>(values: &[T], bound: u128) -> Option<usize> {
        values.iter().position(|&value| value.into().unsigned_abs() >= bound)
    }
    match numbers.data_type() {
        DataType::Int32 => find(numbers.as_primitive::<Int32Type>().values(), bound),
        DataType::Int64 => find(numbers.as_primitive::<Int64Type>().values(), bound),
        _ => find(numbers.as_primitive::<Decimal128Type>().values(), bound),
    }
}

fn dates(date: &Date, stored: &ArrayRef, invalid: &mut OnInvalid<'_>) -> ArrayRef {
    let number = |number: i128| date.read_number(number);
    let (moments, nulls) = match stored.data_type() {
        DataType::Int32 => moments(stored.as_primitive::<Int32Type>().iter(), |n| number(n.into()), invalid),
        DataType::Int64 => moments(stored.as_primitive::<Int64Type>().iter(), |n| number(n.into()), invalid),
        DataType::Utf8 => moments(stored.as_string::<i32>().iter(), |text| date.read_text(text.as_bytes()), invalid),
        _ => moments(stored.as_primitive::<Decimal128Type>().iter(), number, invalid),
    };
    match date.format.data_type() {
        DataType::Date32 => Arc::new(Date32Array::new(moments.iter().map(|&day| day as i32).collect(), nulls)),
        DataType::Time64(_) => Arc::new(Time64MicrosecondArray::new(moments.into(), nulls)),
        _ => Arc::new(TimestampMicrosecondArray::new(moments.into(), nulls)),
    }
}

fn moments<T>(
    stored: impl ExactSizeIterator<Item = Option<T>>,
    read: impl Fn(T) -> Result<Option<i64>, Invalid>,
    invalid: &mut OnInvalid<'_>,
) -> (Vec<i64>, Option<NullBuffer>) {
    let (mut moments, mut nulls) = (Vec::with_capacity(stored.len()), NullBufferBuilder::new(stored.len()));
    for (row, value) in stored.enumerate() {
        let moment = value.and_then(|value| read(value).inspect_err(|why| invalid(row, why)).ok().flatten());
        nulls.append(moment.is_some());
        moments.push(moment.unwrap_or_default());
    }
    (moments, nulls.finish())
}
