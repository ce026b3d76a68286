//! What x86's instruction sets do in fewer steps than plain code.

use super::{F32s, Lane, Lanes, Portable, Simd, cast};
use crate::simd::tables::Table;
use std::arch::asm;
use std::arch::x86_64::*;

/// The source of each 32-bit word.
#[inline(always)]
fn words<T, const N: usize>(source: impl Fn(usize) -> usize) -> [u32; N] {
    let (per_lane, mut words) = (size_of::<T>() / 4, [0; N]);
    for (word, from) in words.iter_mut().enumerate() {
        *from = (source(word / per_lane) * per_lane + word % per_lane) as u32;
    }
    words
}

impl Simd for pulp::x86::V4 {
    type Singles = __m512;
    type Doubles = __m512d;
    type Words = __m512i;

    const SECOND_WINS: bool = true;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        pulp::Simd::vectorize(self, body)
    }

    #[inline(always)]
    fn permute(self, values: F32s<Self>, sources: F32s<Self>) -> F32s<Self> {
        values.with_raw(self.avx512f._mm512_permutexvar_ps(sources.raw(), values.raw()))
    }

    #[inline(always)]
    fn integers_to_floats(self, bits: F32s<Self>) -> F32s<Self> {
        bits.with_raw(self.avx512f._mm512_cvtepi32_ps(bits.raw()))
    }

    #[inline(always)]
    fn widen_halves(self, bits: F32s<Self>) -> [F32s<Self>; 2] {
        let [low, high] = bits.raw();
        [bits.with_raw(self.avx512f._mm512_cvtph_ps(low)), bits.with_raw(self.avx512f._mm512_cvtph_ps(high))]
    }

    #[inline(always)]
    fn narrow_to_halves(self, [low, high]: [F32s<Self>; 2]) -> F32s<Self> {
        low.with_raw([
            self.avx512f._mm512_cvtps_ph::<0>(low.raw()),
            self.avx512f._mm512_cvtps_ph::<0>(high.raw()),
        ])
    }

    #[inline(always)]
    fn exponent<T: Lane>(self, values: Lanes<T, Self>) -> Option<Lanes<T, Self>> {
        Some(match const { T::IS_SINGLE } {
            true => values.with_raw(self.avx512f._mm512_getexp_ps(values.raw())),
            false => values.with_raw(self.avx512f._mm512_getexp_pd(values.raw())),
        })
    }

    #[inline(always)]
    fn mend_logarithms<T: Lane>(
        self,
        results: Lanes<T, Self>,
        arguments: Lanes<T, Self>,
    ) -> Option<Lanes<T, Self>> {
        // From the last digit: both NaNs stay, zero gives -∞, one its result, -∞ NaN, ∞ itself, and a negative NaN.
        let answers = self.avx512f._mm512_set1_epi32(0x0353_0422);
        Some(match const { T::IS_SINGLE } {
            true => results.with_raw(self.avx512f._mm512_fixupimm_ps::<0>(
                results.raw(),
                arguments.raw(),
                answers,
            )),
            false => results.with_raw(self.avx512f._mm512_fixupimm_pd::<0>(
                results.raw(),
                arguments.raw(),
                answers,
            )),
        })
    }

    #[inline(always)]
    fn scaled<T: Lane>(self, values: Lanes<T, Self>, power: Lanes<T, Self>) -> Option<Lanes<T, Self>> {
        Some(match const { T::IS_SINGLE } {
            true => values.with_raw(self.avx512f._mm512_scalef_ps(values.raw(), power.raw())),
            false => values.with_raw(self.avx512f._mm512_scalef_pd(values.raw(), power.raw())),
        })
    }

    #[inline(always)]
    fn look_up<T: Lane>(self, table: &Table, bits: Lanes<T, Self>) -> Option<Lanes<T, Self>> {
        let [low, high] = cast(*table);
        T::IS_SINGLE.then_some(bits.with_raw(self.avx512f._mm512_permutex2var_ps(low, bits.raw(), high)))
    }

    #[inline(always)]
    unsafe fn stream<T: Lane>(self, values: Lanes<T, Self>, address: *mut T) {
        // SAFETY: the caller's promise.
        unsafe { _mm512_stream_ps(address.cast(), values.raw()) }
    }

    #[inline(always)]
    fn shuffle<T: Lane>(
        self,
        a: Lanes<T, Self>,
        b: Lanes<T, Self>,
        source: impl Fn(usize) -> usize,
    ) -> Lanes<T, Self> {
        a.with_raw(self.avx512f._mm512_permutex2var_ps(a.raw(), cast(words::<T, 16>(source)), b.raw()))
    }
}

/// pulp does not compile kernels with F16C, so its intrinsics would not be inlined into them.
#[inline]
#[target_feature(enable = "avx")]
unsafe fn widen_eight(halves: __m128i) -> __m256 {
    let floats;
    // SAFETY: the caller has F16C.
    unsafe {
        asm!("vcvtph2ps {}, {}", lateout(ymm_reg) floats, in(xmm_reg) halves, options(pure, nomem, nostack))
    };
    floats
}

#[inline]
#[target_feature(enable = "avx")]
unsafe fn narrow_eight(floats: __m256) -> __m128i {
    let halves;
    // SAFETY: the caller has F16C.
    unsafe {
        asm!("vcvtps2ph {}, {}, 0", lateout(xmm_reg) halves, in(ymm_reg) floats, options(pure, nomem, nostack))
    };
    halves
}

impl Simd for pulp::x86::V3 {
    type Singles = __m256;
    type Doubles = __m256d;
    type Words = __m256i;

    const SECOND_WINS: bool = true;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        pulp::Simd::vectorize(self, body)
    }

    #[inline(always)]
    fn permute(self, values: F32s<Self>, sources: F32s<Self>) -> F32s<Self> {
        values.with_raw(self.avx2._mm256_permutevar8x32_ps(values.raw(), sources.raw()))
    }

    #[inline(always)]
    fn integers_to_floats(self, bits: F32s<Self>) -> F32s<Self> {
        bits.with_raw(self.avx._mm256_cvtepi32_ps(bits.raw()))
    }

    #[inline(always)]
    fn widen_halves(self, bits: F32s<Self>) -> [F32s<Self>; 2] {
        let [low, high] = bits.raw();
        // SAFETY: `Isa::Avx2` is only chosen with F16C.
        unsafe { [bits.with_raw(widen_eight(low)), bits.with_raw(widen_eight(high))] }
    }

    #[inline(always)]
    fn narrow_to_halves(self, [low, high]: [F32s<Self>; 2]) -> F32s<Self> {
        // SAFETY: as above.
        low.with_raw(unsafe { [narrow_eight(low.raw()), narrow_eight(high.raw())] })
    }

    #[inline(always)]
    unsafe fn stream<T: Lane>(self, values: Lanes<T, Self>, address: *mut T) {
        // SAFETY: the caller's promise.
        unsafe { _mm256_stream_ps(address.cast(), values.raw()) }
    }

    #[inline(always)]
    fn shuffle<T: Lane>(
        self,
        a: Lanes<T, Self>,
        b: Lanes<T, Self>,
        source: impl Fn(usize) -> usize,
    ) -> Lanes<T, Self> {
        let (isa, sources) = (self.avx2, cast(words::<T, 8>(source)));
        let (x, y) =
            (isa._mm256_permutevar8x32_ps(a.raw(), sources), isa._mm256_permutevar8x32_ps(b.raw(), sources));
        a.with_raw(self.avx._mm256_blendv_ps(x, y, cast(isa._mm256_slli_epi32::<28>(sources))))
    }

    #[inline(always)]
    fn interleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        let (avx, x, y) = (self.avx, a.raw(), b.raw());
        let (low, high) = if size_of::<T>() == 4 {
            (avx._mm256_unpacklo_ps(x, y), avx._mm256_unpackhi_ps(x, y))
        } else {
            (avx._mm256_shuffle_ps::<0x44>(x, y), avx._mm256_shuffle_ps::<0xee>(x, y))
        };
        [
            a.with_raw(avx._mm256_permute2f128_ps::<0x20>(low, high)),
            a.with_raw(avx._mm256_permute2f128_ps::<0x31>(low, high)),
        ]
    }
}

impl Simd for Portable {
    type Singles = __m128;
    type Doubles = __m128d;
    type Words = __m128i;

    const FUSED: bool = false;
    const SECOND_WINS: bool = true;

    #[inline(always)]
    fn integers_to_floats(self, bits: F32s<Self>) -> F32s<Self> {
        // SAFETY: SSE2 is part of x86-64.
        bits.with_raw(unsafe { _mm_cvtepi32_ps(bits.raw()) })
    }

    #[inline(always)]
    fn interleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        let (x, y) = (a.raw(), b.raw());
        // SAFETY: as above.
        let [low, high] = unsafe {
            match const { T::IS_SINGLE } {
                true => [_mm_unpacklo_ps(x, y), _mm_unpackhi_ps(x, y)],
                false => [_mm_movelh_ps(x, y), _mm_movehl_ps(y, x)],
            }
        };
        [a.with_raw(low), a.with_raw(high)]
    }

    #[inline(always)]
    fn deinterleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        if const { !T::IS_SINGLE } {
            return self.interleave(a, b);
        }
        // SAFETY: as above.
        unsafe {
            [
                a.with_raw(_mm_shuffle_ps::<0x88>(a.raw(), b.raw())),
                a.with_raw(_mm_shuffle_ps::<0xdd>(a.raw(), b.raw())),
            ]
        }
    }
}
