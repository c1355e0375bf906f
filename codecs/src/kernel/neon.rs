//! The kernels on Arm's 128-bit vectors.

use std::arch::aarch64::*;

use super::level::{entry_points, methods};
use super::vector::Vector;

entry_points!(uint64x2_t, uint64x2_t, "neon");

#[inline(always)]
unsafe fn bytes(words: uint64x2_t) -> uint8x16_t {
    // SAFETY: NEON is part of every 64-bit Arm CPU that Rust supports.
    unsafe { vreinterpretq_u8_u64(words) }
}

impl Vector for uint64x2_t {
    const BYTES: usize = 16;
    /// Quarters of 64 entries, the most that one instruction looks in.
    type Table = [uint8x16x4_t; 4];

    methods! {
        fn load(from: *const u8) -> Self = vreinterpretq_u64_u8(vld1q_u8(from));
        fn store(self, to: *mut u8) = vst1q_u8(to, bytes(self));
        fn gather(rows: *const *const u8, offset: usize) -> Self =
            vreinterpretq_u64_u8(vcombine_u8(vld1_u8((*rows).add(offset)), vld1_u8((*rows.add(1)).add(offset))));
        fn splat(word: u64) -> Self = vdupq_n_u64(word);
        fn store_i32(self, to: *mut i32) = vst1_u32(to.cast(), vmovn_u64(self));
        fn store_i64(self, to: *mut i64) = self.store(to.cast());
        fn store_i128(self, to: *mut i128) = {
            let signs = vcltzq_s64(vreinterpretq_s64_u64(self));
            vzip1q_u64(self, signs).store(to.cast());
            vzip2q_u64(self, signs).store(to.add(1).cast())
        };

        fn and(self, other: Self) -> Self = vandq_u64(self, other);
        fn or(self, other: Self) -> Self = vorrq_u64(self, other);
        fn xor(self, other: Self) -> Self = veorq_u64(self, other);

        fn add_words(self, other: Self) -> Self = vaddq_u64(self, other);
        fn subtract_words(self, other: Self) -> Self = vsubq_u64(self, other);
        // There is only a shift to the left, by an amount that may be negative.
        fn shift_right(self, bits: Self) -> Self = vshlq_u64(self, vnegq_s64(vreinterpretq_s64_u64(bits)));
        fn high_halves(self) -> Self = vshrq_n_u64::<32>(self);
        fn to_high_halves(self) -> Self = vshlq_n_u64::<32>(self);
        fn multiply_halves(self, other: Self) -> Self = vmull_u32(vmovn_u64(self), vmovn_u64(other));
        fn reverse_bytes(self) -> Self = vreinterpretq_u64_u8(vrev64q_u8(bytes(self)));
        fn equal_words(self, other: Self) -> u64 =
            vaddvq_u64(vceqq_u64(self, other).and(vcombine_u64(vdup_n_u64(1), vdup_n_u64(2))));

        fn fold_bytes(self, weight: u8) -> Self = {
            let pairs = vreinterpretq_u16_u64(self);
            let low = vandq_u16(pairs, vdupq_n_u16(0xFF));
            vreinterpretq_u64_u16(vmlaq_n_u16(low, vshrq_n_u16::<8>(pairs), weight.into()))
        };
        fn fold_shorts(self, weight: u16) -> Self = {
            let pairs = vreinterpretq_u32_u64(self);
            let low = vandq_u32(pairs, vdupq_n_u32(0xFFFF));
            vreinterpretq_u64_u32(vmlaq_n_u32(low, vshrq_n_u32::<16>(pairs), weight.into()))
        };

        // Each byte keeps the bit of its own place, and the sum of each half is that half's mask.
        fn padding(self, space: Self) -> u64 = {
            let padding = vorrq_u8(vceqq_u8(bytes(self), bytes(space)), vceqzq_u8(bytes(self)));
            let bits = vandq_u8(padding, bytes(Self::splat(0x8040_2010_0804_0201)));
            u64::from(vaddv_u8(vget_low_u8(bits))) | u64::from(vaddv_u8(vget_high_u8(bits))) << 8
        };
        fn has_high_bit(self) -> bool = vmaxvq_u8(bytes(self)) >= 0x80;
        fn table(entries: &[u8; 256]) -> Self::Table = [0, 64, 128, 192].map(|at| vld1q_u8_x4(entries.as_ptr().add(at)));
        // An index past a quarter leaves its byte as it was.
        fn look_up(self, table: &Self::Table) -> Self = {
            let (mut index, mut entry) = (bytes(self), vdupq_n_u8(0));
            for quarter in table {
                entry = vqtbx4q_u8(entry, *quarter, index);
                index = vsubq_u8(index, vdupq_n_u8(64));
            }
            vreinterpretq_u64_u8(entry)
        };
    }
}
