//! The vector kernels, written once over [`Vector`].
//!
//! Numbers are decoded across records: each 64-bit lane holds one record's window.
//!
//! ```text
//! window = the field's bytes as a big-endian number       12 34 5D     F1 F2 F3 F4 D5
//! digits = window without zones and sign                  01 23 45     01 02 03 04 05
//! bad   |= any digit above 9, any wrong zone, a bad sign
//! value  = digits folded in pairs, by three multiply-adds    12345              12345
//! ```
//!
//! Text is decoded along a record: one compare finds the padding, and the highest other byte gives the length.
//!
//! Every function here requires a CPU that has `V`'s instructions, and is inlined into one compiled for them.

use std::mem::MaybeUninit;

use super::program::{Run, Window};
use super::text::{Field, Translation, Trimmed, is_null};
use super::{Integer, Numbers, SLACK, Tile};

/// # Safety
///
/// Every method requires a CPU with the type's instructions. Pointers must be valid for `BYTES` bytes.
pub(crate) trait Vector: Copy {
    const BYTES: usize;
    const WORDS: usize = Self::BYTES / 8;
    /// A 256-entry table, ready for [`Self::look_up`].
    type Table;

    unsafe fn load(from: *const u8) -> Self;
    unsafe fn store(self, to: *mut u8);
    /// Eight bytes at `offset` in each of `WORDS` rows.
    unsafe fn gather(rows: *const *const u8, offset: usize) -> Self;
    unsafe fn splat(word: u64) -> Self;
    /// These store each word as a signed number.
    unsafe fn store_i32(self, to: *mut i32);
    unsafe fn store_i64(self, to: *mut i64);
    unsafe fn store_i128(self, to: *mut i128);

    unsafe fn and(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;

    unsafe fn add_words(self, other: Self) -> Self;
    unsafe fn subtract_words(self, other: Self) -> Self;
    unsafe fn shift_right(self, bits: Self) -> Self;
    unsafe fn high_halves(self) -> Self;
    unsafe fn to_high_halves(self) -> Self;
    /// The 64-bit products of the words' low halves.
    unsafe fn multiply_halves(self, other: Self) -> Self;
    unsafe fn reverse_bytes(self) -> Self;
    /// A bit for each word.
    unsafe fn equal_words(self, other: Self) -> u64;

    /// Each 16 bits become their high byte times `weight`, which is below 128, plus their low byte.
    unsafe fn fold_bytes(self, weight: u8) -> Self;
    /// Likewise for the halves of each 32 bits.
    unsafe fn fold_shorts(self, weight: u16) -> Self;

    /// A bit for each byte that is `space` or 0.
    unsafe fn padding(self, space: Self) -> u64;
    unsafe fn has_high_bit(self) -> bool;
    unsafe fn table(entries: &[u8; 256]) -> Self::Table;
    unsafe fn look_up(self, table: &Self::Table) -> Self;
}

pub(super) const fn each_byte(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// Each row's `width` bytes at `offset`, as a big-endian number. Eight bytes there must be readable.
#[inline(always)]
unsafe fn big_endian<V: Vector>(rows: &[*const u8], offset: usize, width: usize) -> V {
    // SAFETY: the caller's duties, and `rows` is checked to be long enough.
    unsafe { V::gather(rows[..V::WORDS].as_ptr(), offset).reverse_bytes().shift_right(V::splat(64 - 8 * width as u64)) }
}

#[inline(always)]
pub(super) unsafe fn binary<V: Vector>(
    tile: &Tile<'_>,
    offset: usize,
    width: usize,
    signed: bool,
    doubtful: Option<u64>,
    out: &mut Numbers<impl Integer>,
) -> u64 {
    let (rows, mut unsure) = (tile.rows_with(offset, width), 0);
    // SAFETY: the tile's slack covers the loads, and each chunk of `out` is a vector long.
    unsafe {
        let sign_bit = V::splat(u64::from(signed) << (8 * width - 1));
        for (group, (rows, out)) in rows.chunks_exact(V::WORDS).zip(out.chunks_exact_mut(V::WORDS)).enumerate() {
            let value = big_endian::<V>(rows, offset, width).xor(sign_bit).subtract_words(sign_bit);
            store(value, out);
            // An unsigned number that fills its word would be stored as a negative one.
            if width == 8 && !signed {
                unsure |= value.shift_right(V::splat(63)).equal_words(V::splat(1)) << (group * V::WORDS);
            }
            if let Some(doubtful) = doubtful {
                unsure |= value.equal_words(V::splat(doubtful)) << (group * V::WORDS);
            }
        }
    }
    !unsure
}

#[inline(always)]
unsafe fn store<V: Vector, T: Integer>(words: V, out: &mut [MaybeUninit<T>]) {
    // SAFETY: the caller has the CPU's features, and `out` is checked to be long enough.
    unsafe { T::store(words, out[..V::WORDS].as_mut_ptr().cast()) }
}

#[inline(always)]
pub(super) unsafe fn decimal<V: Vector, const PACKED: bool, const WINDOWS: usize>(
    tile: &Tile<'_>,
    offset: usize,
    run: &Run,
    out: &mut Numbers<impl Integer>,
) -> u64 {
    let windows: [Window; WINDOWS] = run.windows[..].try_into().expect("a run has one to three windows");
    // Windows are in order, so checking the last covers them all.
    let last = windows[WINDOWS - 1];
    let rows = tile.rows_with(offset + last.offset, last.width);
    let mut decoded = 0;
    // SAFETY: the tile's slack covers the loads, and each chunk of `out` is a vector long.
    unsafe {
        let (zero, one) = (V::splat(0), V::splat(1));
        let (refused_signs, minus_signs) = (V::splat(run.refused_signs.into()), V::splat(run.minus_signs.into()));
        let sign_shift = V::splat(run.sign_shift.into());
        for (group, (rows, out)) in rows.chunks_exact(V::WORDS).zip(out.chunks_exact_mut(V::WORDS)).enumerate() {
            let (mut value, mut bad, mut bytes) = (zero, zero, zero);
            for (index, window) in windows.iter().enumerate() {
                bytes = big_endian::<V>(rows, offset + window.offset, window.width);
                let (digits, wrong) = if PACKED { packed(bytes, window) } else { zoned(bytes, window) };
                value = if index == 0 { digits } else { multiply(value, window.factor).add_words(digits) };
                bad = bad.or(wrong);
            }
            let sign = bytes.shift_right(sign_shift).and(V::splat(0xF));
            bad = bad.or(refused_signs.shift_right(sign).and(one));
            let minus = minus_signs.shift_right(sign).and(one);
            store(value.xor(zero.subtract_words(minus)).add_words(minus), out);
            decoded |= bad.equal_words(zero) << (group * V::WORDS);
        }
    }
    decoded
}

/// A window's value, and bits that are set where it is invalid.
#[inline(always)]
unsafe fn packed<V: Vector>(bytes: V, window: &Window) -> (V, V) {
    // SAFETY: only the CPU's features are needed.
    unsafe {
        let digits = bytes.shift_right(V::splat(window.shift.into()));
        let low = digits.and(V::splat(each_byte(0x0F)));
        let high = digits.shift_right(V::splat(4)).and(V::splat(each_byte(0x0F)));
        // Adding 6 carries out of a nibble above 9.
        let six = V::splat(each_byte(6));
        let above_nine = low.add_words(six).or(high.add_words(six)).and(V::splat(each_byte(0x10)));
        let twice = high.add_words(high);
        let four_times = twice.add_words(twice);
        let pairs = low.add_words(twice).add_words(four_times.add_words(four_times));
        let quads = pairs.fold_bytes(100);
        let eights = quads.fold_shorts(10_000);
        (join_halves(eights, 100_000_000), above_nine.or(bytes.and(V::splat(window.pad_bits))))
    }
}

#[inline(always)]
unsafe fn zoned<V: Vector>(bytes: V, window: &Window) -> (V, V) {
    // SAFETY: only the CPU's features are needed.
    unsafe {
        let digits = bytes.xor(V::splat(window.zones)).and(V::splat(window.digit_bits));
        // A carry between bytes comes only from a byte that is itself invalid.
        let not_digits = digits.or(digits.add_words(V::splat(each_byte(6)))).and(V::splat(each_byte(0xF0)));
        let quads = digits.fold_bytes(10).fold_shorts(100);
        (join_halves(quads, 10_000), not_digits)
    }
}

/// Each word's high half times `factor`, plus its low half.
#[inline(always)]
unsafe fn join_halves<V: Vector>(words: V, factor: u64) -> V {
    // SAFETY: only the CPU's features are needed.
    unsafe { words.high_halves().multiply_halves(V::splat(factor)).add_words(words.and(V::splat(0xFFFF_FFFF))) }
}

/// The low 64 bits of each product.
#[inline(always)]
unsafe fn multiply<V: Vector>(words: V, factor: u64) -> V {
    // SAFETY: only the CPU's features are needed.
    unsafe {
        let (low, high) = (V::splat(factor), V::splat(factor >> 32));
        let crossed = words.high_halves().multiply_halves(low).add_words(words.multiply_halves(high));
        words.multiply_halves(low).add_words(crossed.to_high_halves())
    }
}

#[inline(always)]
pub(super) unsafe fn blanks<V: Vector>(tile: &Tile<'_>, offset: usize, width: usize, space: u8) -> u64 {
    let rows = tile.rows_with(offset, width);
    let mut blank = 0;
    // SAFETY: the tile's slack covers the loads.
    unsafe {
        for (group, rows) in rows.chunks_exact(V::WORDS).enumerate() {
            let mut all = [u64::MAX; 3];
            for start in (0..width).step_by(8) {
                let used = u64::MAX >> (64 - 8 * (width - start).min(8));
                let bytes = V::gather(rows.as_ptr(), offset + start).and(V::splat(used));
                for (all, fill) in all.iter_mut().zip([each_byte(space), 0, u64::MAX]) {
                    *all &= bytes.equal_words(V::splat(fill & used));
                }
            }
            blank |= (all[0] | all[1] | all[2]) << (group * V::WORDS);
        }
    }
    blank
}

/// `SHORT` promises that the field fits one vector.
#[inline(always)]
pub(super) unsafe fn trim<V: Vector, const SHORT: bool>(
    tile: &Tile<'_>,
    Field { offset, width, space }: Field,
    wanted: u64,
    trimmed: &mut Trimmed,
) -> u64 {
    let rows = &tile.rows_with(offset, width)[..tile.len()];
    trimmed.bytes.clear();
    trimmed.bytes.reserve(rows.len() * width + SLACK);
    let out = trimmed.bytes.as_mut_ptr();
    let whole = if SHORT { 0 } else { (width - 1) / V::BYTES * V::BYTES };
    let in_last = u64::MAX >> (64 - (width - whole));
    let (mut end, mut nulls) = (0, !wanted & tile.mask());
    // SAFETY: a load starts inside the field, so the tile's slack covers it. A store starts inside the room
    // reserved for this row's field, so the slack reserved above covers it.
    unsafe {
        // Codes and keys mostly fill their fields, and then there is nothing to find.
        let is_filled = |row: &*const u8| {
            let last = *row.add(offset + width - 1);
            (last != space) & (last.wrapping_add(1) > 1)
        };
        if nulls == 0 && rows.iter().all(is_filled) {
            for (row, row_end) in rows.iter().zip(&mut trimmed.ends) {
                for start in (0..whole + 1).step_by(V::BYTES) {
                    V::load(row.add(offset + start)).store(out.add(end + start));
                }
                end += width;
                *row_end = end as u32;
            }
            trimmed.bytes.set_len(end);
            return 0;
        }
        let space = V::splat(each_byte(space));
        for (lane, (row, row_end)) in rows.iter().zip(&mut trimmed.ends).enumerate() {
            let field = row.add(offset);
            let mut length = 0;
            let mut start = 0;
            while start <= whole {
                let bytes = V::load(field.add(start));
                bytes.store(out.add(end + start));
                let text = !bytes.padding(space) & if start == whole { in_last } else { u64::MAX >> (64 - V::BYTES) };
                length = std::hint::select_unpredictable(text == 0, length, start + 64 - text.leading_zeros() as usize);
                start += V::BYTES;
            }
            if wanted >> lane & 1 == 0 || is_null(std::slice::from_raw_parts(field, width)) {
                nulls |= 1 << lane;
                length = 0;
            }
            end += length;
            *row_end = end as u32;
        }
        trimmed.bytes.set_len(end);
    }
    nulls
}

#[inline(always)]
pub(super) unsafe fn translate<V: Vector>(bytes: &mut Vec<u8>, translation: &Translation, out: &mut Vec<u8>) -> bool {
    let length = bytes.len();
    bytes.reserve(V::BYTES);
    out.reserve(length + V::BYTES);
    // SAFETY: both vectors have room for a whole last step, and the first store fills it in `bytes`.
    unsafe {
        // Low-values translate to spaces, so what follows the text cannot pass for an accent.
        V::splat(0).store(bytes.as_mut_ptr().add(length));
        let table = V::table(&translation.ascii);
        let (from, to) = (bytes.as_ptr(), out.as_mut_ptr().add(out.len()));
        let mut seen = V::splat(0);
        for start in (0..length).step_by(V::BYTES) {
            let text = V::load(from.add(start)).look_up(&table);
            text.store(to.add(start));
            seen = seen.or(text);
        }
        out.set_len(out.len() + length);
        !seen.has_high_bit()
    }
}
