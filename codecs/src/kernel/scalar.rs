//! What the bytes of a number mean. The vector kernels must agree with this.

use std::ops::{Add, Mul};

use super::Invalid;

/// Bit `n` is set if sign nibble `n` is a plus: A, C, E and F.
pub(super) const PLUS_NIBBLES: u16 = 0xD400;
/// B and D.
pub(super) const MINUS_NIBBLES: u16 = 0x2800;

const NOT_A_DIGIT: Invalid = "a byte is not a digit";
const BAD_SIGN: Invalid = "the sign is not valid";
const MINUS_IN_UNSIGNED: Invalid = "it is negative, but the picture has no S";

/// All spaces, all low-values or all high-values.
pub(crate) fn is_blank(bytes: &[u8], space: u8) -> bool {
    bytes.first().is_some_and(|&first| [space, 0x00, 0xFF].contains(&first) && bytes.iter().all(|&byte| byte == first))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Zoned {
    pub(crate) ebcdic: bool,
    pub(crate) signed: bool,
    pub(crate) leading: bool,
    pub(crate) separate: bool,
    /// An unsigned whole number, which real files also write from the left.
    pub(crate) spaces_may_follow: bool,
}

impl Zoned {
    pub(crate) fn space(self) -> u8 {
        if self.ebcdic { 0x40 } else { b' ' }
    }

    pub(crate) fn zero(self) -> u8 {
        if self.ebcdic { 0xF0 } else { b'0' }
    }

    /// The bytes of a separate plus and minus.
    pub(crate) fn separate_signs(self) -> [u8; 2] {
        if self.ebcdic { [0x4E, 0x60] } else { *b"+-" }
    }

    #[inline]
    pub(crate) fn read(self, bytes: &[u8]) -> Result<i128, Invalid> {
        if bytes.len() < 20 { self.read_as::<u64>(bytes) } else { self.read_as::<u128>(bytes) }
    }

    #[inline]
    fn read_as<T: Magnitude>(self, bytes: &[u8]) -> Result<i128, Invalid> {
        let (space, zero) = (self.space(), self.zero());
        let mut digits = bytes;
        let mut negative = false;
        if self.separate {
            let (&sign, rest) = if self.leading { bytes.split_first() } else { bytes.split_last() }.ok_or(BAD_SIGN)?;
            negative = self.separate_signs().iter().position(|&known| known == sign).ok_or(BAD_SIGN)? == 1;
            digits = rest;
        }
        while let [rest @ .., last] = digits
            && *last == space
            && self.spaces_may_follow
        {
            digits = rest;
        }
        let leading_spaces = digits.iter().take_while(|&&byte| byte == space).count();
        if leading_spaces == digits.len() {
            return Err("it has no digits");
        }
        let sign_at = match self {
            Self { separate: true, .. } => usize::MAX,
            Self { leading: true, .. } => 0,
            _ => digits.len() - 1,
        };
        let mut magnitude = T::from(0);
        for (at, &byte) in digits.iter().enumerate().skip(leading_spaces) {
            let mut digit = byte.wrapping_sub(zero);
            if digit > 9 {
                if byte == space {
                    return Err("a space follows a digit");
                } else if at != sign_at {
                    return Err(NOT_A_DIGIT);
                }
                (digit, negative) = overpunch(byte, self.ebcdic).ok_or("a byte is not a digit with a sign")?;
            }
            magnitude = magnitude * T::from(10) + T::from(digit);
        }
        with_sign(magnitude, negative, self.signed)
    }
}

/// The digit of a byte that also holds a sign, and whether that is a minus.
pub(crate) fn overpunch(byte: u8, ebcdic: bool) -> Option<(u8, bool)> {
    if ebcdic {
        return Some((byte & 0xF, is_minus(byte >> 4)?)).filter(|&(digit, _)| digit <= 9);
    }
    match byte {
        b'0'..=b'9' => Some((byte - b'0', false)),
        b'{' => Some((0, false)),
        b'A'..=b'I' => Some((byte - b'A' + 1, false)),
        b'}' => Some((0, true)),
        b'J'..=b'R' => Some((byte - b'J' + 1, true)),
        b'p'..=b'y' => Some((byte - b'p', true)),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Packed {
    pub(crate) digits: usize,
    pub(crate) signed: bool,
    /// False for COMP-6.
    pub(crate) sign_nibble: bool,
}

impl Packed {
    /// The first nibble only fills out its byte.
    pub(super) fn is_padded(self) -> bool {
        (self.digits + usize::from(self.sign_nibble)) % 2 == 1
    }

    #[inline]
    pub(crate) fn read(self, bytes: &[u8]) -> Result<i128, Invalid> {
        if bytes.len() < 10 { self.read_as::<u64>(bytes) } else { self.read_as::<u128>(bytes) }
    }

    #[inline]
    fn read_as<T: Magnitude>(self, bytes: &[u8]) -> Result<i128, Invalid> {
        const BAD_DIGIT: Invalid = "a digit's half-byte is not 0 to 9";
        if self.is_padded() && bytes[0] >> 4 != 0 {
            return Err(if bytes[0] >> 4 > 9 { BAD_DIGIT } else { "it has more digits than the picture" });
        }
        let (pairs, last) = bytes.split_at(bytes.len() - usize::from(self.sign_nibble));
        let mut magnitude = T::from(0);
        for &byte in pairs {
            if byte >> 4 > 9 || byte & 0xF > 9 {
                return Err(BAD_DIGIT);
            }
            magnitude = magnitude * T::from(100) + T::from(byte - 6 * (byte >> 4));
        }
        let [last] = *last else { return with_sign(magnitude, false, false) };
        if last >> 4 > 9 {
            return Err(BAD_DIGIT);
        }
        let negative = is_minus(last & 0xF).ok_or("the last half-byte is not a sign, A to F")?;
        with_sign(magnitude * T::from(10) + T::from(last >> 4), negative, self.signed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Binary {
    pub(crate) signed: bool,
    pub(crate) little_endian: bool,
}

impl Binary {
    /// Reads up to 16 bytes.
    #[inline]
    pub(crate) fn read(self, bytes: &[u8]) -> Result<i128, Invalid> {
        let shift_in = |value: u128, &byte: &u8| value << 8 | u128::from(byte);
        let bits =
            if self.little_endian { bytes.iter().rev().fold(0, shift_in) } else { bytes.iter().fold(0, shift_in) };
        let unused = 128 - 8 * bytes.len();
        let value = if self.signed { Some((bits << unused) as i128 >> unused) } else { i128::try_from(bits).ok() };
        value.ok_or(TOO_MANY_DIGITS)
    }
}

pub(crate) const TOO_MANY_DIGITS: Invalid = "it has more than 38 digits";

/// Short numbers add up faster in a `u64`.
trait Magnitude: Copy + From<u8> + Into<u128> + Add<Output = Self> + Mul<Output = Self> {}
impl Magnitude for u64 {}
impl Magnitude for u128 {}

#[inline]
fn is_minus(nibble: u8) -> Option<bool> {
    ((PLUS_NIBBLES | MINUS_NIBBLES) >> nibble & 1 == 1).then_some(MINUS_NIBBLES >> nibble & 1 == 1)
}

#[inline]
fn with_sign(magnitude: impl Magnitude, negative: bool, signed: bool) -> Result<i128, Invalid> {
    let magnitude = magnitude.into() as i128;
    match (negative, signed) {
        (false, _) => Ok(magnitude),
        (true, true) => Ok(-magnitude),
        (true, false) => Err(MINUS_IN_UNSIGNED),
    }
}
