//! `numeric` in binary: a count of digits, the first one's weight, a sign and a scale, then digits in base 10,000.

use crate::decode::Decoded;

const NEGATIVE: u16 = 0x4000;

/// Appends `value` over ten to the power of `scale`.
pub(super) fn write(value: i128, scale: u8, out: &mut Vec<u8>) {
    // Lowest first. The lowest is filled out with zeros, so that the point falls between two digits.
    let (mut digits, mut count) = ([0u16; 12], 1);
    let (unit, filler) = [(10_000, 1), (10, 1000), (100, 100), (1000, 10)][usize::from(scale % 4)];
    let mut rest = match u64::try_from(value.unsigned_abs()) {
        Ok(small) => {
            digits[0] = (small % unit) as u16 * filler;
            small / unit
        }
        // Dividing 128 bits is slow, so it stops once the rest fits 64.
        Err(_) => {
            digits[0] = (value.unsigned_abs() % u128::from(unit)) as u16 * filler;
            let mut rest = value.unsigned_abs() / u128::from(unit);
            while rest > u64::MAX.into() {
                digits[count] = (rest % 10_000) as u16;
                (rest, count) = (rest / 10_000, count + 1);
            }
            rest as u64
        }
    };
    while rest > 0 {
        digits[count] = (rest % 10_000) as u16;
        (rest, count) = (rest / 10_000, count + 1);
    }
    let weight = count as i16 - 1 - i16::from(scale.div_ceil(4));
    let sign = if value < 0 { NEGATIVE } else { 0 };
    let header = (count as u64) << 48 | u64::from(weight as u16) << 32 | u64::from(sign) << 16 | u64::from(scale);
    out.extend_from_slice(&header.to_be_bytes());
    digits[..count].iter().rev().for_each(|digit| out.extend_from_slice(&digit.to_be_bytes()));
}

/// The value times ten to the power of `scale`, or `None` if that is not whole or is too large.
pub(super) fn read(bytes: &[u8], scale: u8) -> Decoded<Option<i128>> {
    let [_, weight, sign, _, digits @ ..] = bytes.as_chunks::<2>().0 else { return Ok(None) };
    let sign = match u16::from_be_bytes(*sign) {
        0 => 1,
        NEGATIVE => -1,
        _ => return Err("NaN or infinity, which no decimal can".to_owned()),
    };
    let top = 4 * i32::from(i16::from_be_bytes(*weight)) + i32::from(scale);
    let add = |sum: i128, (digit, at): (&[u8; 2], i32)| {
        let (digit, power) = (i128::from(u16::from_be_bytes(*digit)), top - 4 * at);
        let unit = 10i128.checked_pow(power.unsigned_abs());
        match power {
            _ if digit == 0 => Some(sum),
            0.. => sum.checked_add(digit.checked_mul(unit?)?),
            _ => (digit % unit? == 0).then_some(sum.checked_add(digit / unit?)?),
        }
    };
    Ok(digits.iter().zip(0..).try_fold(0, add).map(|magnitude| sign * magnitude))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_reads_back_at_any_scale_that_holds_it() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..5000 {
            let limit = 10i128.pow(random.u32(0..=38));
            let (value, scale, mut bytes) = (random.i128(1 - limit..limit), random.u8(1..=38), Vec::new());
            write(value, scale, &mut bytes);
            assert_eq!(read(&bytes, scale), Ok(Some(value)));
            assert_eq!(read(&bytes, scale + 1), Ok(value.checked_mul(10)));
            assert_eq!(read(&bytes, scale - 1), Ok((value % 10 == 0).then_some(value / 10)));
        }
    }
}
