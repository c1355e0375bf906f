//! Fields that are floating point in the file itself: COMP-1, COMP-2 and pictures with an exponent.

use std::sync::Arc;

use arrow_schema::DataType;

use super::{Text, Width};
use crate::copybook::{Item, Usage};
use crate::kernel::Invalid;
use crate::options::{self, ByteOrder, ReadOptions};
use crate::text::CodePage;

const OUT_OF_RANGE: &str = "it is outside the field's range";

#[derive(Clone)]
pub(crate) enum Float {
    /// IBM's: a sign, a power of 16 biased by 64, and a fraction.
    Hex {
        space: u8,
    },
    Ieee {
        single: bool,
        little_endian: bool,
        space: u8,
    },
    /// Characters such as `+1.25E+03`, with this many digits before and after the point.
    External {
        text: Text,
        whole: usize,
        fraction: usize,
        point: Option<char>,
    },
}

impl Float {
    pub(crate) fn new(item: &Item, page: &Arc<CodePage>, options: &ReadOptions) -> Self {
        match (&item.picture, item.usage(), options.float) {
            (Some(picture), usage @ (Usage::Display | Usage::National), _) => Self::External {
                text: Text::new(page, if usage == Usage::National { Width::Utf16 } else { Width::Mixed }),
                whole: picture.digits - picture.scale as usize,
                fraction: picture.scale as usize,
                point: (!picture.text.contains('V')).then_some(picture.point),
            },
            (.., options::Float::Hex) => Self::Hex { space: page.space() },
            _ => Self::Ieee {
                single: item.length == 4,
                little_endian: options.native_order == ByteOrder::Little,
                space: page.space(),
            },
        }
    }

    /// A short hexadecimal float reaches 7.2e75, far past Float32.
    pub(crate) fn data_type(&self) -> DataType {
        if matches!(self, Self::Ieee { single: true, .. }) { DataType::Float32 } else { DataType::Float64 }
    }

    pub(crate) fn read(&self, bytes: &[u8]) -> Result<Option<f64>, Invalid> {
        let shift_in = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let is_all = |fill: u8| bytes.iter().all(|&byte| byte == fill);
        let value = match self {
            // Spaces would read as 0.25098, which looks like a rate.
            Self::Hex { space } | Self::Ieee { space, .. } if is_all(*space) || is_all(0xFF) => return Ok(None),
            Self::Hex { .. } => {
                let exponent = 4 * (i32::from(bytes[0] & 0x7F) - 64) - 8 * (bytes.len() as i32 - 1);
                let magnitude = bytes[1..].iter().fold(0, shift_in) as f64 * power_of_two(exponent);
                if bytes[0] & 0x80 == 0 { magnitude } else { -magnitude }
            }
            Self::Ieee { single, little_endian, .. } => {
                let bits =
                    if *little_endian { bytes.iter().rev().fold(0, shift_in) } else { bytes.iter().fold(0, shift_in) };
                if *single { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
            }
            Self::External { text, fraction, point, .. } => {
                const MISFIT: Invalid = "it does not match its picture";
                let mut characters = String::new();
                if !text.read(bytes, &mut characters)? || characters.is_empty() {
                    return Ok(None);
                }
                let (mantissa, exponent) = characters.split_once('E').ok_or(MISFIT)?;
                let exponent = i32::from(exponent.trim_start().parse::<i8>().map_err(|_| MISFIT)?);
                let exponent = exponent - if point.is_none() { *fraction as i32 } else { 0 };
                format!("{}e{exponent}", mantissa.trim_start().replace(',', ".")).parse().map_err(|_| MISFIT)?
            }
        };
        if value.is_finite() { Ok(Some(value)) } else { Err("it is infinite or not a number") }
    }

    pub(crate) fn parse(&self, text: &str) -> Result<f64, String> {
        let value = match self {
            Self::Ieee { single: true, .. } => text.parse::<f32>().map(f64::from),
            _ => text.parse(),
        };
        Some(value.map_err(|_| "it is not a number")?).filter(|value| value.is_finite()).ok_or(OUT_OF_RANGE.into())
    }

    pub(super) fn write_null(&self, out: &mut [u8]) -> Result<(), String> {
        match self {
            Self::Hex { space } | Self::Ieee { space, .. } => out.fill(*space),
            Self::External { text, .. } => text.write("", out)?,
        }
        Ok(())
    }

    /// Rounds to the nearest value that the field holds.
    pub(crate) fn write(&self, value: f64, out: &mut [u8]) -> Result<(), String> {
        let width = out.len();
        match self {
            Self::Hex { .. } if value == 0.0 => out.fill(0),
            Self::Hex { .. } => {
                let bits = 8 * (width as i32 - 1);
                let binary_exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
                let mut exponent = binary_exponent.div_euclid(4) + 1;
                if !(-64..64).contains(&exponent) {
                    return Err(OUT_OF_RANGE.into());
                }
                let mut fraction = (value.abs() * power_of_two(bits - 4 * exponent)).round() as u64;
                if fraction >> bits != 0 {
                    (fraction, exponent) = (fraction >> 4, exponent + 1);
                }
                out.copy_from_slice(&fraction.to_be_bytes()[8 - width..]);
                out[0] = i8::try_from(exponent + 64).map_err(|_| OUT_OF_RANGE)? as u8 | u8::from(value < 0.0) << 7;
            }
            Self::Ieee { single, little_endian, .. } => {
                let bits = if *single { (value as f32).to_bits().into() } else { value.to_bits() };
                out.copy_from_slice(&bits.to_le_bytes()[..width]);
                if !little_endian {
                    out.reverse();
                }
            }
            Self::External { text, whole, fraction, point } => {
                let scientific = format!("{:.*e}", whole + fraction - 1, value.abs()).replace('.', "");
                let (digits, exponent) = scientific.split_once('e').ok_or(OUT_OF_RANGE)?;
                let exponent = exponent.parse::<i32>().map_err(|_| OUT_OF_RANGE)? + 1 - *whole as i32;
                let (whole, fraction) = digits.split_at(*whole);
                let (sign, point) = (if value < 0.0 { '-' } else { '+' }, point.map(String::from).unwrap_or_default());
                text.write(&format!("{sign}{whole}{point}{fraction}E{exponent:+03}"), out).map_err(|_| OUT_OF_RANGE)?;
            }
        }
        Ok(())
    }
}

/// Exact, which `powi` does not promise.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
