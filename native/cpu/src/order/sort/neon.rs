//! The shuffles of NEON. They move bytes, of which a key has four or eight.

use super::Key;
use super::network::{Keys, Shuffles, store_twice};
use bytemuck::cast;
use pulp::aarch64::Neon;
use std::arch::aarch64::uint32x4_t;

/// For each set of four 32-bit words, the order of bytes that puts them first and the others behind.
static DEALT: [[u32; 4]; 16] = {
    let (mut orders, mut set) = ([[0; 4]; 16], 0);
    while set < 16 {
        let (mut word, mut next) = (0, [(set as u8).count_ones() as usize, 0]);
        while word < 4 {
            orders[set][next[set >> word & 1]] = 0x0302_0100 + 0x0404_0404 * word as u32;
            next[set >> word & 1] += 1;
            word += 1;
        }
        set += 1;
    }
    orders
};

const BYTES: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

#[inline(always)]
fn is_below<K: Key>(simd: Neon, a: Keys<K, Neon>, b: Keys<K, Neon>) -> uint32x4_t {
    if size_of::<K>() == 4 {
        simd.neon.vcltq_s32(a.raw(), b.raw())
    } else {
        cast(simd.neon.vcltq_s64(a.raw(), b.raw()))
    }
}

impl Shuffles for Neon {
    #[inline(always)]
    fn ordered<K: Key>(self, a: Keys<K, Neon>, b: Keys<K, Neon>) -> [Keys<K, Neon>; 2] {
        let (isa, x, y) = (self.neon, a.raw(), b.raw());
        if size_of::<K>() == 4 {
            return [a.with_raw(isa.vminq_s32(x, y)), a.with_raw(isa.vmaxq_s32(x, y))];
        }
        let stays = is_below::<K>(self, a, b);
        [a.with_raw(isa.vbslq_s32(stays, x, y)), a.with_raw(isa.vbslq_s32(stays, y, x))]
    }

    #[inline(always)]
    fn swapped<K: Key>(self, keys: Keys<K, Neon>, mask: usize) -> Keys<K, Neon> {
        let sources = self.neon.veorq_u8(cast(BYTES), self.neon.vdupq_n_u8((mask * size_of::<K>()) as u8));
        keys.with_raw(self.neon.vqtbl1q_u8(keys.raw(), sources))
    }

    #[inline(always)]
    fn blended<K: Key>(self, a: Keys<K, Neon>, b: Keys<K, Neon>, bit: usize) -> Keys<K, Neon> {
        let chosen = self.neon.vtstq_u8(cast(BYTES), self.neon.vdupq_n_u8((bit * size_of::<K>()) as u8));
        a.with_raw(self.neon.vbslq_u8(chosen, b.raw(), a.raw()))
    }

    #[inline(always)]
    unsafe fn deal<K: Key>(
        self,
        keys: Keys<K, Neon>,
        pivot: Keys<K, Neon>,
        low: *mut K,
        high: *mut K,
    ) -> usize {
        let isa = self.neon;
        // One sum gives the set of words in its low bits and their number above, as NEON cannot count bits cheaply.
        let marks = isa.vandq_u32(is_below::<K>(self, keys, pivot), cast([0x11u32, 0x12, 0x14, 0x18]));
        let sum = isa.vaddvq_u32(marks) as usize;
        // SAFETY: the caller's promise.
        unsafe { store_twice(isa.vqtbl1q_u8(keys.raw(), cast(DEALT[sum % 16])), low, high) };
        sum / 16 * 4 / size_of::<K>()
    }
}
