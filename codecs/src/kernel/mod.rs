//! The inner loops: one field of up to 64 records at a time.
//!
//! [`scalar`] defines what bytes mean. A vector kernel decodes the lanes that it is sure of and says which they are;
//! the caller gives the others to the scalar code, which reads or explains them. So a vector kernel can be wrong only
//! by accepting a lane, never by refusing one.

#![allow(unsafe_code)]

mod accents;
#[cfg(all(target_arch = "x86_64", not(portable)))]
mod avx2;
#[cfg(all(target_arch = "x86_64", not(portable)))]
mod avx512;
mod level;
#[cfg(all(target_arch = "aarch64", target_endian = "little", not(portable)))]
mod neon;
mod portable;
mod program;
pub(crate) mod scalar;
// They lay records against a page that cannot be read, by Unix's calls.
#[cfg(all(test, unix))]
mod tests;
mod text;
mod tile;
mod vector;

use std::mem::MaybeUninit;

use nybble_diagnostics::{Error, Result};
pub(crate) use program::Program;
pub(crate) use text::{TextColumn, Translation, UNMAPPED};
pub(crate) use tile::{CACHE_LINE, LANES, SLACK, Tile, lanes, prefetch};
use vector::Vector;

use crate::options::choice;

/// Why bytes are not a value.
pub(crate) type Invalid = &'static str;

choice! {
    /// The instructions that decoding uses.
    Simd {
        /// None beyond the baseline: eight bytes at a time. Runs anywhere.
        Scalar = "scalar",
        /// AVX2.
        Avx2 = "avx2",
        /// AVX-512, with its byte and word instructions.
        Avx512 = "avx512",
        /// Arm's NEON.
        Neon = "neon",
    }
}

impl Simd {
    /// The levels that this CPU has, slowest first.
    pub fn available() -> Vec<Self> {
        [Self::Scalar, Self::Neon, Self::Avx2, Self::Avx512].into_iter().filter(|level| level.is_available()).collect()
    }

    /// The level that `NYBBLE_SIMD` names, or else the fastest that this CPU has.
    pub fn from_environment() -> Result<Self> {
        match std::env::var_os("NYBBLE_SIMD").filter(|name| !name.is_empty()) {
            Some(name) => name.to_string_lossy().parse().map_err(|error: Error| error.about("NYBBLE_SIMD")),
            None => Ok(Self::available().pop().unwrap_or_default()),
        }
    }

    fn is_available(self) -> bool {
        match self {
            Self::Scalar => true,
            #[cfg(all(target_arch = "x86_64", not(portable)))]
            Self::Avx2 => avx2::is_available(),
            #[cfg(all(target_arch = "x86_64", not(portable)))]
            Self::Avx512 => avx512::is_available(),
            #[cfg(all(target_arch = "aarch64", target_endian = "little", not(portable)))]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }
}

/// Holding one proves that the CPU has its level.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel(Simd);

/// Calls a function of the level's module.
macro_rules! dispatch {
    ($kernel:expr, $function:ident($($argument:expr),*)) => {
        match $kernel.0 {
            // SAFETY: `Kernel::new` checked that the CPU has this level.
            #[cfg(all(target_arch = "x86_64", not(portable)))]
            Simd::Avx2 => unsafe { avx2::$function($($argument),*) },
            // SAFETY: as above.
            #[cfg(all(target_arch = "x86_64", not(portable)))]
            Simd::Avx512 => unsafe { avx512::$function($($argument),*) },
            // SAFETY: as above.
            #[cfg(all(target_arch = "aarch64", target_endian = "little", not(portable)))]
            Simd::Neon => unsafe { neon::$function($($argument),*) },
            _ => portable::$function($($argument),*),
        }
    };
}

/// An integer type that a column can have.
pub(crate) trait Integer: Copy + Default {
    /// Keeps the low bits. The column's type is chosen so that every valid value fits.
    fn wrap(value: i128) -> Self;

    /// Stores each word as a signed number.
    ///
    /// # Safety
    ///
    /// The CPU must have `V`'s instructions, and `to` room for its words.
    unsafe fn store<V: Vector>(words: V, to: *mut Self);
}

macro_rules! integer {
    ($($integer:ty: $store:ident),*) => {$(
        impl Integer for $integer {
            #[inline(always)]
            fn wrap(value: i128) -> Self {
                value as Self
            }

            #[inline(always)]
            unsafe fn store<V: Vector>(words: V, to: *mut Self) {
                // SAFETY: the caller's duties are the same.
                unsafe { words.$store(to) }
            }
        }
    )*};
}
integer!(i32: store_i32, i64: store_i64, i128: store_i128);

/// Room for a tile's numbers. A kernel fills all of it.
type Numbers<T> = [MaybeUninit<T>; LANES];

impl Kernel {
    pub(crate) fn new(level: Simd) -> Result<Self> {
        if level.is_available() {
            return Ok(Self(level));
        }
        let available: Vec<_> = Simd::available().iter().map(Simd::to_string).collect();
        Err(Error::options(format!("this CPU does not have {level}"))
            .with_help(format!("unset NYBBLE_SIMD, or set it to one of {}", available.join(", "))))
    }

    pub(crate) fn level(self) -> Simd {
        self.0
    }

    /// Appends a value for each of the tile's rows, and returns the lanes whose values are right.
    pub(crate) fn numbers<T: Integer>(
        self,
        tile: &Tile<'_>,
        offset: usize,
        program: &Program,
        out: &mut Vec<T>,
    ) -> u64 {
        out.reserve(LANES);
        let room = out.spare_capacity_mut().first_chunk_mut().expect("it was reserved");
        let decoded = match program {
            Program::Binary { width, signed, doubtful } => {
                dispatch!(self, binary(tile, offset, *width, *signed, *doubtful, room))
            }
            Program::Whole(run) => dispatch!(self, decimal(tile, offset, run, room)),
            Program::Pieces { runs, sign_at, signs } => {
                let (mut wide, mut pieces) = ([0i128; LANES], [MaybeUninit::<i64>::uninit(); LANES]);
                let mut decoded = u64::MAX;
                for (run, factor) in runs {
                    decoded &= dispatch!(self, decimal(tile, offset, run, &mut pieces));
                    for (wide, piece) in wide.iter_mut().zip(&pieces) {
                        // SAFETY: the kernel filled every lane.
                        *wide = wide.wrapping_mul(*factor).wrapping_add(unsafe { piece.assume_init() }.into());
                    }
                }
                for (lane, (room, wide)) in room.iter_mut().zip(wide).enumerate() {
                    let sign = signs[usize::from(tile.field(lane, offset + sign_at, 1)[0])];
                    decoded &= !(u64::from(sign == 0) << lane);
                    room.write(T::wrap(if sign < 0 { wide.wrapping_neg() } else { wide }));
                }
                decoded
            }
        };
        // SAFETY: each arm filled every lane.
        unsafe { out.set_len(out.len() + tile.len()) };
        decoded & tile.mask()
    }

    /// Lanes whose field is sure to be all spaces, all low-values or all high-values.
    pub(crate) fn blanks(self, tile: &Tile<'_>, offset: usize, width: usize, space: u8) -> u64 {
        dispatch!(self, blanks(tile, offset, width, space)) & tile.mask()
    }

    /// Copies the `wanted` lanes' fields end to end, without their padding, and returns the null lanes.
    fn trim(self, tile: &Tile<'_>, field: text::Field, wanted: u64, trimmed: &mut text::Trimmed) -> u64 {
        dispatch!(self, trim(tile, field, wanted, trimmed))
    }

    /// Appends a byte for each character of `bytes`, and says whether they were all ASCII. Any other is a mark.
    fn translate(self, bytes: &mut Vec<u8>, translation: &Translation, out: &mut Vec<u8>) -> bool {
        dispatch!(self, translate(bytes, translation, out))
    }
}
