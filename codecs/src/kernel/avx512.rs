//! The kernels on 512-bit vectors.

use std::arch::x86_64::*;

use super::vector::{Vector, entry_points, methods};

pub(super) fn is_available() -> bool {
    super::avx2::is_available()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vbmi")
}

entry_points!(__m512i, "avx512f,avx512bw,avx512vbmi,bmi2,lzcnt");

impl Vector for __m512i {
    const BYTES: usize = 64;
    type Table = [Self; 4];

    methods! {
        fn load(from: *const u8) -> Self = _mm512_loadu_si512(from.cast());
        fn store(self, to: *mut u8) = _mm512_storeu_si512(to.cast(), self);
        fn gather(rows: *const *const u8, offset: usize) -> Self = {
            let (low, high) = (__m256i::gather(rows, offset), __m256i::gather(rows.add(4), offset));
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high)
        };
        fn splat(word: u64) -> Self = _mm512_set1_epi64(word as i64);

        fn and(self, other: Self) -> Self = _mm512_and_si512(self, other);
        fn or(self, other: Self) -> Self = _mm512_or_si512(self, other);
        fn xor(self, other: Self) -> Self = _mm512_xor_si512(self, other);

        fn add_words(self, other: Self) -> Self = _mm512_add_epi64(self, other);
        fn subtract_words(self, other: Self) -> Self = _mm512_sub_epi64(self, other);
        fn shift_right(self, bits: Self) -> Self = _mm512_srlv_epi64(self, bits);
        fn high_halves(self) -> Self = _mm512_srli_epi64::<32>(self);
        fn to_high_halves(self) -> Self = _mm512_slli_epi64::<32>(self);
        fn multiply_halves(self, other: Self) -> Self = _mm512_mul_epu32(self, other);
        fn reverse_bytes(self) -> Self = {
            let order = _mm_set_epi64x(0x0809_0A0B_0C0D_0E0F, 0x0001_0203_0405_0607);
            _mm512_shuffle_epi8(self, _mm512_broadcast_i32x4(order))
        };
        fn equal_words(self, other: Self) -> u64 = _mm512_cmpeq_epi64_mask(self, other).into();

        fn fold_bytes(self, weights: Self) -> Self = _mm512_maddubs_epi16(self, weights);
        fn fold_shorts(self, weights: Self) -> Self = _mm512_madd_epi16(self, weights);

        fn padding(self, space: Self) -> u64 = _mm512_cmpeq_epi8_mask(self, space) | _mm512_testn_epi8_mask(self, self);
        fn has_high_bit(self) -> bool = _mm512_movepi8_mask(self) != 0;
        fn table(entries: &[u8; 256]) -> Self::Table = {
            let from = entries.as_ptr();
            [Self::load(from), Self::load(from.add(64)), Self::load(from.add(128)), Self::load(from.add(192))]
        };
        // Each permute looks a byte's low seven bits up in 128 entries, and its high bit picks between the two.
        fn look_up(self, table: &Self::Table) -> Self = {
            let low = _mm512_permutex2var_epi8(table[0], self, table[1]);
            let high = _mm512_permutex2var_epi8(table[2], self, table[3]);
            _mm512_mask_blend_epi8(_mm512_movepi8_mask(self), low, high)
        };
    }
}
