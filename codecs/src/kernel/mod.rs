//! The inner loops: one field of up to 64 records at a time.
//!
//! [`scalar`] defines what bytes mean. A vector kernel decodes the lanes that it is sure of and says which they are;
//! the caller gives the others to the scalar code, which reads or explains them. So a vector kernel can be wrong only
//! by accepting a lane, never by refusing one.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
mod program;
pub(crate) mod scalar;
#[cfg(test)]
mod tests;
mod text;
mod tile;
#[cfg(target_arch = "x86_64")]
mod vector;

pub(crate) use program::Program;
use program::Run;
pub(crate) use text::{TextColumn, Translation};
pub(crate) use tile::{LANES, SLACK, Tile, lanes};

use crate::error::{Error, Result};
use crate::options::choice;

/// Why bytes are not a value.
pub(crate) type Invalid = &'static str;

choice! {
    /// The instructions that decoding uses.
    Simd {
        /// None beyond the baseline. Runs anywhere.
        Scalar = "scalar",
        /// AVX2.
        Avx2 = "avx2",
        /// AVX-512 with VBMI.
        Avx512 = "avx512",
    }
}

impl Simd {
    /// The levels that this CPU has, slowest first.
    pub fn available() -> Vec<Self> {
        [Self::Scalar, Self::Avx2, Self::Avx512].into_iter().filter(|level| level.is_available()).collect()
    }

    /// The level that `NYBBLE_SIMD` names, or else the fastest that this CPU has.
    pub fn from_environment() -> Result<Self> {
        match std::env::var_os("NYBBLE_SIMD").filter(|name| !name.is_empty()) {
            Some(name) => name.to_string_lossy().parse().map_err(|error: Error| error.within("NYBBLE_SIMD")),
            None => Ok(Self::available().pop().unwrap_or_default()),
        }
    }

    fn is_available(self) -> bool {
        match self {
            Self::Scalar => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => avx2::is_available(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => avx512::is_available(),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }
}

/// Holding one proves that the CPU has its level.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel(Simd);

/// Calls a function of the level's module, or evaluates `$scalar`.
macro_rules! dispatch {
    ($kernel:expr, $function:ident($($argument:expr),*), $scalar:expr) => {
        match $kernel.0 {
            // SAFETY: `Kernel::new` checked that the CPU has this level.
            #[cfg(target_arch = "x86_64")]
            Simd::Avx2 => unsafe { avx2::$function($($argument),*) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Simd::Avx512 => unsafe { avx512::$function($($argument),*) },
            _ => {
                let _ = ($(&$argument),*);
                $scalar
            }
        }
    };
}

/// An integer type that a column can have.
pub(crate) trait Integer: Copy + Default {
    /// Keeps the low bits. The column's type is chosen so that every valid value fits.
    fn wrap(value: i128) -> Self;
}

macro_rules! integer {
    ($($integer:ty),*) => {$(
        impl Integer for $integer {
            #[inline(always)]
            fn wrap(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}
integer!(i32, i64, i128);

impl Kernel {
    pub(crate) fn new(level: Simd) -> Result<Self> {
        if level.is_available() {
            return Ok(Self(level));
        }
        let available: Vec<_> = Simd::available().iter().map(Simd::to_string).collect();
        Err(Error::options(format!("this CPU does not have {level}"))
            .with_help(format!("unset NYBBLE_SIMD, or set it to {}", available.join(" or "))))
    }

    pub(crate) fn level(self) -> Simd {
        self.0
    }

    pub(crate) fn is_vector(self) -> bool {
        self.0 != Simd::Scalar
    }

    /// Appends a value for each of the tile's rows, and returns the lanes whose values are right.
    pub(crate) fn numbers<T: Integer>(
        self,
        tile: &Tile<'_>,
        offset: usize,
        program: &Program,
        out: &mut Vec<T>,
    ) -> u64 {
        let mut narrow = [0; LANES];
        let rows = tile.len();
        let decoded = match program {
            Program::Binary { width, signed } => {
                let decoded = dispatch!(self, binary(tile, offset, *width, *signed, &mut narrow), 0);
                let widen = |value: i64| if *signed { i128::from(value) } else { i128::from(value as u64) };
                out.extend(narrow[..rows].iter().map(|&value| T::wrap(widen(value))));
                decoded
            }
            Program::Whole(run) => {
                let decoded = self.decimal(tile, offset, run, &mut narrow);
                out.extend(narrow[..rows].iter().map(|&value| T::wrap(value.into())));
                decoded
            }
            Program::Pieces { runs, sign_at, signs } => {
                let mut wide = [0i128; LANES];
                let mut decoded = u64::MAX;
                for (run, factor) in runs {
                    decoded &= self.decimal(tile, offset, run, &mut narrow);
                    for (wide, &piece) in wide.iter_mut().zip(&narrow) {
                        *wide = wide.wrapping_mul(*factor).wrapping_add(piece.into());
                    }
                }
                out.extend((0..rows).map(|lane| {
                    let sign = signs[usize::from(tile.field(lane, offset + sign_at, 1)[0])];
                    decoded &= !(u64::from(sign == 0) << lane);
                    T::wrap(if sign < 0 { wide[lane].wrapping_neg() } else { wide[lane] })
                }));
                decoded
            }
        };
        decoded & tile.mask()
    }

    fn decimal(self, tile: &Tile<'_>, offset: usize, run: &Run, out: &mut [i64; LANES]) -> u64 {
        dispatch!(self, decimal(tile, offset, run, out), 0)
    }

    /// Lanes whose field is sure to be all spaces, all low-values or all high-values.
    pub(crate) fn blanks(self, tile: &Tile<'_>, offset: usize, width: usize, space: u8) -> u64 {
        dispatch!(self, blanks(tile, offset, width, space), 0) & tile.mask()
    }

    /// Copies the `wanted` lanes' fields end to end, without their padding, and returns the null lanes.
    fn trim(self, tile: &Tile<'_>, field: text::Field, wanted: u64, trimmed: &mut text::Trimmed) -> u64 {
        dispatch!(self, trim(tile, field, wanted, trimmed), text::trim_scalar(tile, field, wanted, trimmed))
    }

    /// Appends the characters of `bytes` if they are all ASCII, and says whether they were.
    fn translate(self, bytes: &mut Vec<u8>, translation: &Translation, out: &mut Vec<u8>) -> bool {
        dispatch!(self, translate(bytes, translation, out), translation.ascii_scalar(bytes, out))
    }
}
