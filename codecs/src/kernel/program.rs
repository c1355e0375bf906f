//! A numeric field, cut into the eight-byte windows that the vector kernels load.

use std::ops::Range;

use super::scalar::{Binary, MINUS_NIBBLES, PLUS_NIBBLES, Packed, Zoned};

/// Digits that always fit an `i64`.
const NARROW_DIGITS: usize = 18;

#[derive(Clone, Debug)]
pub(crate) enum Program {
    /// Big-endian, up to eight bytes. A lane that has the `doubtful` value is left to the scalar code.
    Binary { width: usize, signed: bool, doubtful: Option<u64> },
    /// A short number whose sign is in its last byte.
    Whole(Run),
    /// Any other: unsigned runs, each with the power of ten that it spans, and a byte to look the sign up by.
    /// A sign of 0 leaves the lane to the scalar code.
    Pieces { runs: Vec<(Run, i128)>, sign_at: usize, signs: Box<[i8; 256]> },
}

/// Up to 18 digits, in up to three windows.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(super) packed: bool,
    /// Most significant first.
    pub(super) windows: Vec<Window>,
    /// The lowest bit of the sign's nibble in the last window.
    pub(super) sign_shift: u32,
    /// A bit for each value of that nibble.
    pub(super) refused_signs: u16,
    pub(super) minus_signs: u16,
}

/// The masks apply to the window as a big-endian number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) offset: usize,
    pub(super) width: usize,
    /// The zones that plain digits have.
    pub(super) zones: u64,
    /// All bits but a sign's.
    pub(super) digit_bits: u64,
    /// Bits that must be 0: a pad nibble's.
    pub(super) pad_bits: u64,
    /// Drops a packed sign.
    pub(super) shift: u32,
    /// Ten to the number of digits.
    pub(super) factor: u64,
}

impl Program {
    pub(crate) fn binary(format: Binary, width: usize, doubtful: Option<u64>) -> Option<Self> {
        (width <= 8 && !format.little_endian).then_some(Self::Binary { width, signed: format.signed, doubtful })
    }

    pub(crate) fn packed(format: Packed, width: usize) -> Self {
        let window = |bytes: Range<usize>| {
            let has_sign = format.sign_nibble && bytes.end == width;
            let digits = 2 * bytes.len() as u32 - u32::from(has_sign);
            Window {
                offset: bytes.start,
                width: bytes.len(),
                zones: 0,
                digit_bits: u64::MAX,
                pad_bits: if format.is_padded() && bytes.start == 0 { 0xF << (8 * bytes.len() - 4) } else { 0 },
                shift: if has_sign { 4 } else { 0 },
                factor: 10u64.pow(digits),
            }
        };
        let windows = cut(0..width).map(window).collect();
        let (plus, minus) = if format.sign_nibble { (PLUS_NIBBLES, MINUS_NIBBLES) } else { (u16::MAX, 0) };
        let run = Run::signed(true, windows, 0, plus, if format.signed { minus } else { 0 });
        if format.digits <= NARROW_DIGITS { Self::Whole(run) } else { run.in_pieces(width - 1, None) }
    }

    pub(crate) fn zoned(format: Zoned, width: usize) -> Self {
        let sign_at = if format.leading { 0 } else { width - 1 };
        let window = |bytes: Range<usize>| Window {
            offset: bytes.start,
            width: bytes.len(),
            zones: u64::from_ne_bytes([format.zero(); 8]) >> (64 - 8 * bytes.len()),
            digit_bits: if bytes.contains(&sign_at) { !(0xF0 << (8 * (bytes.end - 1 - sign_at))) } else { u64::MAX },
            pad_bits: 0,
            shift: 0,
            factor: 10u64.pow(bytes.len() as u32),
        };
        let digits = match format {
            Zoned { separate: false, .. } => 0..width,
            Zoned { leading: true, .. } => 1..width,
            Zoned { leading: false, .. } => 0..width - 1,
        };
        // Of ASCII's signed digits, only `p` to `y` keep the digit in their low nibble.
        let (plus, minus) = if format.ebcdic { (PLUS_NIBBLES, MINUS_NIBBLES) } else { (1 << 3, 1 << 7) };
        let run = Run::signed(false, cut(digits).map(window).collect(), 4, plus, if format.signed { minus } else { 0 });
        if width <= NARROW_DIGITS && !format.leading && !format.separate {
            return Self::Whole(run);
        }
        run.in_pieces(sign_at, format.separate.then(|| format.separate_signs()))
    }
}

impl Run {
    fn signed(packed: bool, windows: Vec<Window>, sign_shift: u32, plus: u16, minus: u16) -> Self {
        Self { packed, windows, sign_shift, refused_signs: !(plus | minus), minus_signs: minus }
    }

    fn in_pieces(self, sign_at: usize, separate_signs: Option<[u8; 2]>) -> Program {
        let sign = |byte: usize| {
            let nibble = byte >> self.sign_shift & 0xF;
            match separate_signs {
                Some([plus, minus]) => i8::from(byte == usize::from(plus)) - i8::from(byte == usize::from(minus)),
                None if self.refused_signs >> nibble & 1 == 1 => 0,
                None if self.minus_signs >> nibble & 1 == 1 => -1,
                None => 1,
            }
        };
        let piece = |windows: &[Window]| {
            let factor = windows.iter().map(|window| i128::from(window.factor)).product();
            (Self::signed(self.packed, windows.to_vec(), 0, u16::MAX, 0), factor)
        };
        let runs = self.windows.chunks(if self.packed { 1 } else { 2 }).map(piece).collect();
        Program::Pieces { runs, sign_at, signs: Box::new(std::array::from_fn(sign)) }
    }
}

/// Ranges of eight bytes, after a first one that takes the remainder.
fn cut(bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let count = bytes.len().div_ceil(8);
    (0..count).rev().map(move |after| (bytes.end - 8 * after).saturating_sub(8).max(bytes.start)..bytes.end - 8 * after)
}
