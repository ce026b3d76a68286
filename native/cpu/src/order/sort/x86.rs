//! The shuffles of AVX-512 and AVX2. They move 32-bit words, of which a 64-bit key has two.

use super::Key;
use super::network::{Keys, Shuffles, store_twice};
use bytemuck::cast;
use pulp::x86::{V3, V4};
use std::arch::x86_64::{__m256i, __m512i};

/// For each set of eight lanes, the order that puts them first and the others behind.
static DEALT: [[u8; 8]; 256] = {
    let (mut orders, mut set) = ([[0; 8]; 256], 0);
    while set < 256 {
        let (mut lane, mut next) = (0, [(set as u8).count_ones() as usize, 0]);
        while lane < 8 {
            orders[set][next[set >> lane & 1]] = lane as u8;
            next[set >> lane & 1] += 1;
            lane += 1;
        }
        set += 1;
    }
    orders
};

const WORDS: [u32; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
const HALF_WORDS: [u32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

#[inline(always)]
fn in_words<K>(lanes: usize) -> i32 {
    (lanes * size_of::<K>() / 4) as i32
}

impl Shuffles for V4 {
    #[inline(always)]
    fn ordered<K: Key>(self, a: Keys<K, V4>, b: Keys<K, V4>) -> [Keys<K, V4>; 2] {
        let (isa, x, y) = (self.avx512f, a.raw(), b.raw());
        if size_of::<K>() == 4 {
            [a.with_raw(isa._mm512_min_epi32(x, y)), a.with_raw(isa._mm512_max_epi32(x, y))]
        } else {
            [a.with_raw(isa._mm512_min_epi64(x, y)), a.with_raw(isa._mm512_max_epi64(x, y))]
        }
    }

    #[inline(always)]
    fn swapped<K: Key>(self, keys: Keys<K, V4>, mask: usize) -> Keys<K, V4> {
        let isa = self.avx512f;
        let sources = isa._mm512_xor_si512(cast(WORDS), isa._mm512_set1_epi32(in_words::<K>(mask)));
        keys.with_raw(isa._mm512_permutexvar_epi32(sources, keys.raw()))
    }

    #[inline(always)]
    fn blended<K: Key>(self, a: Keys<K, V4>, b: Keys<K, V4>, bit: usize) -> Keys<K, V4> {
        let isa = self.avx512f;
        let chosen = isa._mm512_test_epi32_mask(cast(WORDS), isa._mm512_set1_epi32(in_words::<K>(bit)));
        a.with_raw(isa._mm512_mask_blend_epi32(chosen, a.raw(), b.raw()))
    }

    /// Compresses in registers, since compressing to memory is very slow on Zen 4.
    #[inline(always)]
    unsafe fn deal<K: Key>(self, keys: Keys<K, V4>, pivot: Keys<K, V4>, low: *mut K, high: *mut K) -> usize {
        let (isa, keys, pivot): (_, __m512i, __m512i) = (self.avx512f, keys.raw(), pivot.raw());
        let (dealt, count) = if size_of::<K>() == 4 {
            let below = isa._mm512_cmplt_epi32_mask(keys, pivot);
            let backwards = isa._mm512_xor_si512(cast(WORDS), isa._mm512_set1_epi32(15));
            let others =
                isa._mm512_permutexvar_epi32(backwards, isa._mm512_mask_compress_epi32(keys, !below, keys));
            (isa._mm512_mask_compress_epi32(others, below, keys), below.count_ones())
        } else {
            let below = isa._mm512_cmplt_epi64_mask(keys, pivot);
            let order = isa._mm512_cvtepu8_epi64(cast([DEALT[usize::from(below)], [0; 8]]));
            (isa._mm512_permutexvar_epi64(order, keys), below.count_ones())
        };
        // SAFETY: the caller's promise.
        unsafe { store_twice(dealt, low, high) };
        count as usize
    }
}

impl Shuffles for V3 {
    #[inline(always)]
    fn ordered<K: Key>(self, a: Keys<K, V3>, b: Keys<K, V3>) -> [Keys<K, V3>; 2] {
        let (isa, x, y) = (self.avx2, a.raw(), b.raw());
        if size_of::<K>() == 4 {
            return [a.with_raw(isa._mm256_min_epi32(x, y)), a.with_raw(isa._mm256_max_epi32(x, y))];
        }
        let swaps = isa._mm256_cmpgt_epi64(x, y);
        [a.with_raw(isa._mm256_blendv_epi8(x, y, swaps)), a.with_raw(isa._mm256_blendv_epi8(y, x, swaps))]
    }

    #[inline(always)]
    fn swapped<K: Key>(self, keys: Keys<K, V3>, mask: usize) -> Keys<K, V3> {
        let sources = self.avx2._mm256_xor_si256(cast(HALF_WORDS), cast([in_words::<K>(mask); 8]));
        keys.with_raw(self.avx2._mm256_permutevar8x32_epi32(keys.raw(), sources))
    }

    #[inline(always)]
    fn blended<K: Key>(self, a: Keys<K, V3>, b: Keys<K, V3>, bit: usize) -> Keys<K, V3> {
        let (isa, bit) = (self.avx2, cast([in_words::<K>(bit); 8]));
        let chosen = isa._mm256_cmpeq_epi32(isa._mm256_and_si256(cast(HALF_WORDS), bit), bit);
        a.with_raw(isa._mm256_blendv_epi8(a.raw(), b.raw(), chosen))
    }

    #[inline(always)]
    unsafe fn deal<K: Key>(self, keys: Keys<K, V3>, pivot: Keys<K, V3>, low: *mut K, high: *mut K) -> usize {
        let (isa, keys, pivot): (_, __m256i, __m256i) = (self.avx2, keys.raw(), pivot.raw());
        let is_below = if size_of::<K>() == 4 {
            isa._mm256_cmpgt_epi32(pivot, keys)
        } else {
            isa._mm256_cmpgt_epi64(pivot, keys)
        };
        let words = self.avx._mm256_movemask_ps(cast(is_below)) as u8;
        let order = isa._mm256_cvtepu8_epi32(cast([DEALT[usize::from(words)], [0; 8]]));
        // SAFETY: the caller's promise.
        unsafe { store_twice(isa._mm256_permutevar8x32_epi32(keys, order), low, high) };
        words.count_ones() as usize * 4 / size_of::<K>()
    }
}
