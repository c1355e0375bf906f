//! What each level's module is written with.

/// Defines a level's entry points, compiled for its features. `$narrow` serves for text that fits it.
macro_rules! entry_points {
    ($vector:ty, $narrow:ty $(, $features:literal)?) => {
        use super::{Integer, Numbers, Tile, program::Run, text, vector};

        $(#[target_feature(enable = $features)])?
        pub(super) fn decimal<T: Integer>(tile: &Tile<'_>, offset: usize, run: &Run, out: &mut Numbers<T>) -> u64 {
            // SAFETY: this function has the vector's features.
            unsafe {
                match (run.packed, run.windows.len()) {
                    (true, 1) => vector::decimal::<$vector, true, 1>(tile, offset, run, out),
                    (true, _) => vector::decimal::<$vector, true, 2>(tile, offset, run, out),
                    (false, 1) => vector::decimal::<$vector, false, 1>(tile, offset, run, out),
                    (false, 2) => vector::decimal::<$vector, false, 2>(tile, offset, run, out),
                    (false, _) => vector::decimal::<$vector, false, 3>(tile, offset, run, out),
                }
            }
        }

        $(#[target_feature(enable = $features)])?
        pub(super) fn binary<T: Integer>(
            tile: &Tile<'_>,
            offset: usize,
            width: usize,
            signed: bool,
            doubtful: Option<u64>,
            out: &mut Numbers<T>,
        ) -> u64 {
            // SAFETY: this function has the vector's features.
            unsafe { vector::binary::<$vector>(tile, offset, width, signed, doubtful, out) }
        }

        $(#[target_feature(enable = $features)])?
        pub(super) fn blanks(tile: &Tile<'_>, offset: usize, width: usize, space: u8) -> u64 {
            // SAFETY: this function has the vector's features.
            unsafe { vector::blanks::<$vector>(tile, offset, width, space) }
        }

        $(#[target_feature(enable = $features)])?
        pub(super) fn trim(tile: &Tile<'_>, field: text::Field, wanted: u64, trimmed: &mut text::Trimmed) -> u64 {
            // SAFETY: this function has the vector's features.
            unsafe {
                if field.width <= <$narrow as vector::Vector>::BYTES {
                    vector::trim::<$narrow, true>(tile, field, wanted, trimmed)
                } else if field.width <= <$vector as vector::Vector>::BYTES {
                    vector::trim::<$vector, true>(tile, field, wanted, trimmed)
                } else {
                    vector::trim::<$vector, false>(tile, field, wanted, trimmed)
                }
            }
        }

        $(#[target_feature(enable = $features)])?
        pub(super) fn translate(bytes: &mut Vec<u8>, translation: &text::Translation, out: &mut Vec<u8>) -> bool {
            // SAFETY: this function has the vector's features.
            unsafe { vector::translate::<$vector>(bytes, translation, out) }
        }
    };
}
pub(super) use entry_points;

/// Defines methods of [`Vector`](super::Vector) that are one expression each.
macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the trait's contract gives the CPU's features and valid pointers.
            unsafe { $body }
        }
    )*};
}
pub(super) use methods;
