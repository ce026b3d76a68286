//! What NEON does in fewer steps than the portable code.

use super::{F32s, Lane, Lanes, Simd};
use bytemuck::cast;
use pulp::aarch64::Neon;
use std::arch::aarch64::{float32x4_t, uint8x16x2_t, vqtbl2q_u8};
use std::arch::asm;

impl Simd for Neon {
    type Singles = pulp::f32x4;
    type Doubles = pulp::f64x2;
    type Words = pulp::u32x4;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        pulp::Simd::vectorize(self, body)
    }

    #[inline(always)]
    fn shuffle<T: Lane>(
        self,
        a: Lanes<T, Self>,
        b: Lanes<T, Self>,
        source: impl Fn(usize) -> usize,
    ) -> Lanes<T, Self> {
        let (size, mut bytes) = (size_of::<T>(), [0; 16]);
        for (byte, from) in bytes.iter_mut().enumerate() {
            *from = (source(byte / size) * size + byte % size) as u8;
        }
        // SAFETY: `self` proves that NEON is present.
        a.with_raw(unsafe { vqtbl2q_u8(uint8x16x2_t(a.raw(), b.raw()), cast(bytes)) })
    }

    #[inline(always)]
    fn permute(self, values: F32s<Self>, sources: F32s<Self>) -> F32s<Self> {
        let isa = self.neon;
        let lanes = isa.vandq_u32(sources.raw(), isa.vdupq_n_u32(3));
        let bytes = isa.vmlaq_u32(isa.vdupq_n_u32(0x0302_0100), lanes, isa.vdupq_n_u32(0x0404_0404));
        values.with_raw(isa.vqtbl1q_u8(values.raw(), cast(bytes)))
    }

    #[inline(always)]
    fn integers_to_floats(self, bits: F32s<Self>) -> F32s<Self> {
        bits.with_raw(self.neon.vcvtq_f32_s32(bits.raw()))
    }

    #[inline(always)]
    fn widen_halves(self, bits: F32s<Self>) -> [F32s<Self>; 2] {
        let (low, high): (float32x4_t, float32x4_t);
        // SAFETY: the conversions are part of NEON, and touch only these registers.
        unsafe {
            asm!(
                "fcvtl {0:v}.4s, {2:v}.4h",
                "fcvtl2 {1:v}.4s, {2:v}.8h",
                out(vreg) low, lateout(vreg) high, in(vreg) bits.raw::<float32x4_t>(),
                options(pure, nomem, nostack),
            );
        }
        [bits.with_raw(low), bits.with_raw(high)]
    }

    #[inline(always)]
    fn narrow_to_halves(self, [low, high]: [F32s<Self>; 2]) -> F32s<Self> {
        let halves: float32x4_t;
        // SAFETY: as above.
        unsafe {
            asm!(
                "fcvtn {0:v}.4h, {1:v}.4s",
                "fcvtn2 {0:v}.8h, {2:v}.4s",
                out(vreg) halves, in(vreg) low.raw::<float32x4_t>(), in(vreg) high.raw::<float32x4_t>(),
                options(pure, nomem, nostack),
            );
        }
        low.with_raw(halves)
    }

    #[inline(always)]
    fn interleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        let isa = self.neon;
        if size_of::<T>() == 4 {
            [a.with_raw(isa.vzip1q_u32(a.raw(), b.raw())), a.with_raw(isa.vzip2q_u32(a.raw(), b.raw()))]
        } else {
            [a.with_raw(isa.vzip1q_u64(a.raw(), b.raw())), a.with_raw(isa.vzip2q_u64(a.raw(), b.raw()))]
        }
    }

    #[inline(always)]
    fn deinterleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        let isa = self.neon;
        if size_of::<T>() == 4 {
            [a.with_raw(isa.vuzp1q_u32(a.raw(), b.raw())), a.with_raw(isa.vuzp2q_u32(a.raw(), b.raw()))]
        } else {
            self.interleave(a, b)
        }
    }
}
