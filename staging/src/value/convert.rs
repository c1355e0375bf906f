//! Conversions between types.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray, new_null_array};
use datafusion::arrow::compute::nullif;
use datafusion::logical_expr::cast;
use encoding_rs::{UTF_16LE, WINDOWS_1252};
use nybble_diagnostics::{Error, Result};
use nybble_scan::Operation;
use nybble_tsql::{Length, SqlType, ticks};

use super::ciphertext::{is_decryptable, refuse_ciphertext};
use super::date_text::DateOrder;
use super::instant::{self, BASE, DAY};
use super::kernel::{Computed, Kernel, bytes_at, each_row, show, text_at};
use super::number::*;
use super::offset::{Zoned, offset_text};
use super::{Value, date_text};
use crate::fault::{Fault, Number};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// CAST, and the conversions that operators make: long text is cut short.
    Cast,
    /// TRY_CAST: what CAST would fail on is null.
    Try,
    /// Into a column: text that is too long is an error.
    #[default]
    Store,
    /// From outside into a column: so is a number that would lose digits, and blank text is no number or date.
    Load,
}

impl Mode {
    fn stores(self) -> bool {
        matches!(self, Self::Store | Self::Load)
    }
}

/// Reads one row of an array as another kind of value.
type Reader<'a, T> = Box<dyn Fn(usize) -> Result<T, Fault> + 'a>;

/// A conversion that is known to be allowed.
#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    from: SqlType,
    to: SqlType,
    style: Option<i64>,
    mode: Mode,
    order: DateOrder,
}

fn is_number(ty: &SqlType) -> bool {
    ty.digits().is_some() || ty.is_float()
}

/// The two types that are also a number of days.
pub(crate) fn counts_days(ty: &SqlType) -> bool {
    matches!(ty, SqlType::DateTime | SqlType::SmallDateTime)
}

impl Conversion {
    pub fn new(from: &SqlType, to: &SqlType, style: Option<i64>, mode: Mode) -> Result<Self> {
        use SqlType::*;
        let allowed = match (from, to) {
            _ if from == to || *from == Null => true,
            (Opaque(nybble_tsql::Opaque::Xml), other) | (other, Opaque(nybble_tsql::Opaque::Xml)) => other.is_text(),
            (Opaque(nybble_tsql::Opaque::Variant), _) | (_, Opaque(nybble_tsql::Opaque::Variant)) => false,
            (Opaque(_), other) | (other, Opaque(_)) => other.is_binary(),
            (DateTimeOffset(_), other) | (other, DateTimeOffset(_)) => {
                other.is_text() || other.is_temporal() || matches!(other, DateTimeOffset(_))
            }
            (Other(_), _) | (_, Other(_)) | (Date, Time(_)) | (Time(_), Date) => false,
            (Text { .. }, Binary(_)) => !mode.stores(),
            (Text { .. }, _) | (_, Text { .. }) | (Binary(_), Binary(_)) => true,
            (Binary(_), other) | (other, Binary(_)) => other.is_integer(),
            _ if from.is_temporal() => to.is_temporal() || (counts_days(from) && is_number(to) && !mode.stores()),
            _ => is_number(from) && (is_number(to) || (counts_days(to) && mode != Mode::Load)),
        };
        if !allowed {
            let error = Error::script(format!("{from} does not convert to {to}"));
            return Err(match to.is_temporal() && is_number(from) {
                true => error.with_help("for a number such as 20260131, use CONVERT(date, CAST(n AS char(8)), 112)"),
                false => error,
            });
        }
        let other = if from.is_text() { to } else { from };
        let has_offset = matches!(other, DateTimeOffset(_));
        let style = style.filter(|_| (from.is_text() != to.is_text() || has_offset) && *from != Null);
        let known = match style {
            None => true,
            Some(style) if has_offset => date_text::is_style(style),
            Some(style) if from.is_temporal() => date_text::Formatter::new(from, Some(style)).is_some(),
            Some(style) if to.is_temporal() => date_text::is_style(style),
            Some(style) if from.is_float() => (0..=3).contains(&style),
            Some(style) if from.is_money() || other.is_binary() => (0..=2).contains(&style),
            Some(_) => true,
        };
        if !known {
            return Err(Error::script(format!("style {} is not supported for {other}", style.unwrap_or(0))));
        }
        Ok(Self { from: from.clone(), to: to.clone(), style, mode, order: DateOrder::default() })
    }

    pub fn reading_dates(self, order: DateOrder) -> Self {
        Self { order, ..self }
    }

    /// Whether every value stays as it is, so that at most the array's type changes.
    pub fn is_lossless(&self) -> bool {
        use {Length::*, SqlType::*};
        let holds = |from: &Length, to: &Length| match (from, to) {
            (_, Max) => true,
            (Fixed(from) | Varying(from), Varying(to)) => from <= to,
            _ => from == to,
        };
        match (&self.from, &self.to) {
            (from, to) if from == to => true,
            (Text { length: from, .. }, Text { length: to, .. }) | (Binary(from), Binary(to)) => holds(from, to),
            (from, to) if from.is_integer() && to.is_integer() => from.digits() <= to.digits(),
            (from, Decimal(precision, scale)) if *from != Bit => {
                from.digits().is_some_and(|(p, s)| s <= *scale && p - s <= precision - scale)
            }
            (Real, Float) => true,
            (_, DateTime2(ticks::DIGITS)) | (DateTime2(ticks::DIGITS), _) => false,
            (Time(from), Time(to)) | (DateTime2(from), DateTime2(to)) => from.min(&6) <= to,
            (SmallDateTime, DateTime2(_)) | (DateTime, DateTime2(3)) => true,
            (_, Opaque(_)) | (Opaque(_), Text { length: Max, .. } | Binary(Max)) => true,
            _ => false,
        }
    }

    pub fn apply(&self, array: &ArrayRef) -> Computed {
        let to = &self.to;
        if self.from.is_binary() && to.arrow() != self.from.arrow() && self.style.unwrap_or(0) == 0 {
            refuse_ciphertext(array, to)?;
        }
        if self.mode == Mode::Load && self.from.is_text() && to.length().is_none() {
            let is_blank =
                BooleanArray::from_unary(array.as_string::<i32>(), |text| text.bytes().all(|byte| byte == b' '));
            return self.converted(&nullif(array, &is_blank)?);
        }
        self.converted(array)
    }

    fn converted(&self, array: &ArrayRef) -> Computed {
        let to = &self.to;
        if self.from == SqlType::Null || array.null_count() == array.len() {
            Ok(new_null_array(&to.arrow(), array.len()))
        } else if (self.is_lossless() && *array.data_type() == to.arrow()) || self.already_fits(array) {
            Ok(Arc::clone(array))
        } else if to.digits().is_some() {
            let (read, range) = (self.exact_reader(array), exact_range(to));
            let checked = |row| read(row).and_then(|v| if range.contains(&v) { Ok(v) } else { Err(overflow(to)) });
            Ok(exact_array(self.each(array, checked)?, to))
        } else if to.is_float() {
            let read = self.float_reader(array);
            Ok(float_array(self.each(array, |row| checked_float(read(row)?, to))?, to))
        } else if to.is_temporal() {
            let read = self.instant_reader(array);
            Ok(instant::instant_array(self.each(array, |row| instant::fit(read(row)?, to))?, to))
        } else if let SqlType::DateTimeOffset(digits) = *to {
            let read = self.zoned_reader(array);
            Ok(Arc::new(StringArray::from_iter(self.each(array, |row| read(row)?.text(digits))?)))
        } else if to.is_binary() {
            let read = self.bytes_reader(array);
            Ok(Arc::new(BinaryArray::from_iter(self.each(array, |row| self.fit_bytes(read(row)?))?)))
        } else {
            let read = self.text_reader(array);
            Ok(Arc::new(StringArray::from_iter(self.each(array, |row| self.fit_text(read(row)?))?)))
        }
    }

    /// Text into `varchar(n)` is the commonest conversion, and seldom needs a copy.
    fn already_fits(&self, array: &ArrayRef) -> bool {
        let SqlType::Text { length: Length::Varying(limit), .. } = self.to else { return false };
        let text = array.as_string_opt::<i32>();
        text.is_some_and(|text| text.offsets().lengths().all(|bytes| bytes <= limit as usize))
    }

    fn each<T>(&self, array: &ArrayRef, convert: impl Fn(usize) -> Result<T, Fault>) -> Result<Vec<Option<T>>, Fault> {
        each_row(std::slice::from_ref(array), |row| match convert(row) {
            Ok(value) => Ok(Some(value)),
            Err(_) if self.mode == Mode::Try => Ok(None),
            Err(fault) => Err(fault.of(show(array, row))),
        })
    }

    fn inexact(&self) -> Fault {
        Fault::new(format!("has more decimal places than {}", self.to))
    }

    fn invalid(&self) -> Fault {
        let number = match &self.to {
            to if to.is_temporal() || matches!(to, SqlType::DateTimeOffset(_)) => Number::DateConversion,
            SqlType::Bit | SqlType::TinyInt | SqlType::SmallInt | SqlType::Int => Number::IntegerConversion,
            _ => Number::Conversion,
        };
        Fault::new(format!("cannot convert to {}", self.to)).numbered(number)
    }

    fn exact_reader<'a>(&'a self, array: &'a ArrayRef) -> Reader<'a, i128> {
        let (from, to, scale) = (&self.from, &self.to, scale_of(&self.to));
        let is_bit = *to == SqlType::Bit;
        if from.is_text() {
            Box::new(move |row| {
                let text = text_at(array, row).trim_matches(' ');
                let value = self.parse_exact(text).ok_or_else(|| self.invalid())?;
                let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
                if self.mode == Mode::Load && places > scale.into() { Err(self.inexact()) } else { Ok(value) }
            })
        } else if from.is_binary() {
            Box::new(move |row| {
                let low = bytes_at(array, row).iter().fold(0u64, |sum, &byte| sum << 8 | u64::from(byte));
                Ok(match to {
                    SqlType::TinyInt => (low as u8).into(),
                    SqlType::SmallInt => (low as i16).into(),
                    SqlType::Int => (low as i32).into(),
                    _ => (low as i64).into(),
                })
            })
        } else if from.digits().is_some() {
            let (values, from_scale) = (exact_values(array), scale_of(from));
            let factor = power_of_ten(scale.abs_diff(from_scale));
            Box::new(move |row| match values[row] {
                value if is_bit => Ok((value != 0).into()),
                value if scale >= from_scale => value.checked_mul(factor).ok_or_else(|| overflow(to)),
                value if self.mode == Mode::Load && value % factor != 0 => Err(self.inexact()),
                value if to.is_integer() && !from.is_money() => Ok(value / factor),
                value => Ok(divide_rounding(value, factor)),
            })
        } else {
            let read = self.float_reader(array);
            Box::new(move |row| match read(row)? {
                value if is_bit => Ok((value != 0.0).into()),
                value if to.is_integer() && from.is_float() && value.is_finite() => Ok(value as i128),
                value => float_to_exact(value, scale).ok_or_else(|| self.invalid()),
            })
        }
    }

    fn parse_exact(&self, text: &str) -> Option<i128> {
        let is_empty = matches!(text, "" | "+" | "-");
        match self.to {
            SqlType::Decimal(_, scale) => parse_exact(text, scale),
            _ if is_empty => Some(0),
            SqlType::Money | SqlType::SmallMoney => parse_exact(&text.replacen('$', "", 1).replace(',', ""), 4),
            _ if text.contains('.') => None,
            SqlType::Bit if text.eq_ignore_ascii_case("true") => Some(1),
            SqlType::Bit if text.eq_ignore_ascii_case("false") => Some(0),
            SqlType::Bit => parse_exact(text, 0).map(|value| (value != 0).into()),
            _ => parse_exact(text, 0),
        }
    }

    fn float_reader<'a>(&'a self, array: &'a ArrayRef) -> Reader<'a, f64> {
        if self.from.is_text() {
            Box::new(move |row| match text_at(array, row).trim_matches(' ') {
                "" => Ok(0.0),
                text => text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or_else(|| self.invalid()),
            })
        } else if self.from.is_float() {
            let values = float_values(array);
            Box::new(move |row| Ok(values[row]))
        } else if self.from.is_temporal() {
            let instants = instant::instants(array);
            Box::new(move |row| Ok((instants[row] - BASE) as f64 / DAY as f64))
        } else {
            let (values, scale) = (exact_values(array), scale_of(&self.from));
            Box::new(move |row| Ok(exact_to_float(values[row], scale)))
        }
    }

    fn zoned_reader<'a>(&'a self, array: &'a ArrayRef) -> Reader<'a, Zoned> {
        if self.from.is_temporal() {
            let read = self.instant_reader(array);
            return Box::new(move |row| Ok(Zoned { local: read(row)?, minutes: 0 }));
        }
        let style = self.style.filter(|_| self.from.is_text());
        Box::new(move |row| Zoned::parse(text_at(array, row), style, self.order).ok_or_else(|| self.invalid()))
    }

    fn instant_reader<'a>(&'a self, array: &'a ArrayRef) -> Reader<'a, i64> {
        if self.from.is_text() {
            Box::new(move |row| {
                date_text::parse(text_at(array, row), self.style, self.order, &self.to).ok_or_else(|| self.invalid())
            })
        } else if let SqlType::DateTimeOffset(_) = self.from {
            Box::new(move |row| Zoned::at(array, row).map(|it| if self.style == Some(1) { it.utc() } else { it.local }))
        } else if self.from == SqlType::DateTime {
            let instants = instant::instants(array);
            Box::new(move |row| Ok(instant::unrounded(instants[row])))
        } else if self.from.is_temporal() {
            let instants = instant::instants(array);
            Box::new(move |row| Ok(instants[row]))
        } else {
            let days = self.float_reader(array);
            Box::new(move |row| Ok(BASE.saturating_add((days(row)? * DAY as f64).round() as i64)))
        }
    }

    fn text_reader<'a>(&'a self, array: &'a ArrayRef) -> Reader<'a, Cow<'a, str>> {
        let (from, style) = (&self.from, self.style.unwrap_or(0));
        if from.is_binary() {
            let encoding = if matches!(self.to, SqlType::Text { unicode: true, .. }) { UTF_16LE } else { WINDOWS_1252 };
            Box::new(move |row| match (style, bytes_at(array, row)) {
                (1, bytes) => Ok(format!("0x{}", hex::encode_upper(bytes)).into()),
                (2, bytes) => Ok(hex::encode_upper(bytes).into()),
                (_, bytes) => {
                    encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| self.invalid())
                }
            })
        } else if from.is_float() {
            let values = float_values(array);
            Box::new(move |row| Ok(format_float(values[row], style).into()))
        } else if from.is_temporal() {
            let (instants, formatter) = (instant::instants(array), date_text::Formatter::new(from, self.style));
            Box::new(move |row| Ok(formatter.as_ref().ok_or_else(|| self.invalid())?.format(instants[row]).into()))
        } else if let (&SqlType::DateTimeOffset(digits), Some(style)) = (from, self.style) {
            let formatter = date_text::Formatter::new(&SqlType::DateTime2(digits), self.style);
            Box::new(move |row| {
                let (formatter, zoned) = (formatter.as_ref().ok_or_else(|| self.invalid())?, Zoned::at(array, row)?);
                let local = formatter.format(zoned.local);
                Ok(match style {
                    127 => formatter.format(zoned.utc()) + "Z",
                    126 => local + &offset_text(zoned.minutes),
                    8 | 24 | 108 => local,
                    _ if local.contains(':') => format!("{local} {}", offset_text(zoned.minutes)),
                    _ => local,
                }
                .into())
            })
        } else if let Some((_, scale)) = from.digits() {
            let values = exact_values(array);
            Box::new(move |row| match from.is_money() {
                true => Ok(format_money(values[row], style).into()),
                false => Ok(format_exact(values[row], scale).into()),
            })
        } else {
            Box::new(move |row| Ok(text_at(array, row).into()))
        }
    }

    fn fit_text<'a>(&self, mut text: Cow<'a, str>) -> Result<Cow<'a, str>, Fault> {
        let Some(length) = self.to.length() else {
            return parse_guid(&text).map(Cow::from).ok_or_else(|| self.invalid());
        };
        let Some(limit) = length.limit().map(|limit| limit as usize) else { return Ok(text) };
        if let Some((end, _)) = text.char_indices().nth(limit) {
            let only_spaces = text[end..].bytes().all(|byte| byte == b' ');
            let is_whole = is_number(&self.from) || self.from == SqlType::UniqueIdentifier;
            if is_whole || (self.mode.stores() && !only_spaces) {
                let fault = Fault::new(format!("too long for {}", self.to));
                return Err(match self.from {
                    // SQL Server gives `*` for these, and no error to catch.
                    SqlType::TinyInt | SqlType::SmallInt | SqlType::Int => fault,
                    _ => fault.numbered(if is_whole { Number::Overflow } else { Number::Truncation }),
                });
            }
            text.to_mut().truncate(end);
        } else if matches!(length, Length::Fixed(_)) {
            let missing = limit - text.chars().count();
            text.to_mut().extend(std::iter::repeat_n(' ', missing));
        }
        Ok(text)
    }

    fn bytes_reader<'a>(&'a self, array: &'a ArrayRef) -> Reader<'a, Cow<'a, [u8]>> {
        match (&self.from, self.style.unwrap_or(0)) {
            (SqlType::Binary(_) | SqlType::Opaque(_), _) => Box::new(move |row| Ok(bytes_at(array, row).into())),
            (SqlType::Text { unicode, .. }, 0) => Box::new(move |row| stored_bytes(text_at(array, row), *unicode)),
            (SqlType::Text { .. }, style) => Box::new(move |row| {
                let text = text_at(array, row);
                let digits = if style == 1 { text.strip_prefix("0x").or(text.strip_prefix("0X")) } else { Some(text) };
                digits.and_then(|digits| hex::decode(digits).ok()).map(Cow::from).ok_or_else(|| self.invalid())
            }),
            (from, _) => {
                // An integer is cut or padded on the left.
                let (values, natural) = (exact_values(array), storage_size(from).unwrap_or(8));
                let size = match self.to.length() {
                    Some(Length::Fixed(size)) => size as usize,
                    Some(Length::Varying(size)) => natural.min(size as usize),
                    _ => natural,
                };
                Box::new(move |row| {
                    let byte = |at: usize| if at < natural { values[row].to_le_bytes()[at] } else { 0 };
                    Ok((0..size).rev().map(byte).collect())
                })
            }
        }
    }

    fn fit_bytes<'a>(&self, mut bytes: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>, Fault> {
        let Some(limit) = self.to.length().and_then(Length::limit).map(|limit| limit as usize) else {
            return Ok(bytes);
        };
        if bytes.len() > limit && (self.mode.stores() || is_decryptable(&bytes)) {
            return Err(Fault::new(format!("too long for {}", self.to)).numbered(Number::Truncation));
        }
        if bytes.len() > limit || matches!(self.to, SqlType::Binary(Length::Fixed(_))) {
            bytes.to_mut().resize(limit, 0);
        }
        Ok(bytes)
    }
}

/// The bytes that a value of a fixed-size type takes in SQL Server.
pub(crate) fn storage_size(ty: &SqlType) -> Option<usize> {
    use SqlType::*;
    match ty {
        Bit | TinyInt => Some(1),
        SmallInt => Some(2),
        Date => Some(3),
        Null | Int | Real | SmallMoney | SmallDateTime => Some(4),
        BigInt | Float | Money | DateTime => Some(8),
        UniqueIdentifier => Some(16),
        _ => None,
    }
}

/// Text as SQL Server stores it: UTF-16 for `nvarchar`, and code page 1252 for `varchar`.
pub(crate) fn stored_bytes(text: &str, unicode: bool) -> Result<Cow<'_, [u8]>, Fault> {
    if unicode {
        return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
    }
    match WINDOWS_1252.encode(text) {
        (bytes, _, false) => Ok(bytes),
        _ => Err(Fault::new("this varchar has a character outside code page 1252").with_help("CAST it to nvarchar")),
    }
}

fn parse_guid(text: &str) -> Option<String> {
    let text = text.trim_end_matches(' ');
    let text = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    let is_valid =
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit());
    is_valid.then(|| text.to_ascii_uppercase())
}

impl Value {
    /// The conversion that an operator or function makes of its argument.
    pub fn convert(self, to: &SqlType) -> Result<Value> {
        self.cast(to, None, Mode::Cast)
    }

    pub fn cast(self, to: &SqlType, style: Option<i64>, mode: Mode) -> Result<Value> {
        let order = self.calendar.order;
        let conversion = Conversion::new(&self.ty, to, style, mode)?.reading_dates(order);
        let retyped = |expr| Value::derived(expr, to.clone(), [&self]).one_of([&self]);
        if self.ty == SqlType::Null {
            return Ok(retyped(Value::null(to.clone()).expr));
        }
        // A warehouse can prune its files through DataFusion's own cast, but not through a kernel.
        if conversion.is_lossless() && self.constant().is_none() {
            let expr = self.expr.clone();
            return Ok(retyped(if self.ty.arrow() == to.arrow() { expr } else { cast(expr, to.arrow()) }));
        }
        let kernel = Kernel::new(format!("{mode:?}_{}_{order:?}", style.unwrap_or(-1)));
        let kernel = kernel.doing((mode == Mode::Cast).then_some(Operation::Cast));
        let kernel =
            if self.ty.is_text() && !to.is_text() && mode != Mode::Try { kernel.naming_origin() } else { kernel };
        let Value { schemes, precision, .. } = retyped(Default::default());
        Ok(Value {
            schemes,
            precision,
            ..kernel.call(vec![self], to.clone(), move |arrays| conversion.apply(&arrays[0]))
        })
    }

    /// Its precision and scale where it meets a decimal.
    pub fn digits(&self) -> Option<(u8, u8)> {
        self.written_digits.map(|digits| (digits, 0)).or(self.ty.digits())
    }

    /// The same as SQL Server counts them, which decides the scale of a result.
    pub fn counted_digits(&self) -> Option<(u8, u8)> {
        let (precision, scale) = self.digits()?;
        Some((self.precision.unwrap_or(precision).max(scale).max(1), scale))
    }
}
