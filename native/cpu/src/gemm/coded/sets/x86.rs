#![allow(unsafe_op_in_unsafe_fn, clippy::needless_range_loop)]

use crate::gemm::coded::format::PANEL;
use crate::gemm::coded::kernel::Set;
use crate::gemm::coded::rounding::Rounding;
use std::arch::x86_64::*;

/// Does the same to both halves of a panel.
macro_rules! both {
    ($half:ident => $value:expr) => {
        [
            {
                let $half = 0;
                $value
            },
            {
                let $half = 1;
                $value
            },
        ]
    };
}

/// Without VNNI, bytes are multiplied in pairs into 16 bits, where they saturate. Small codes leave room to add some up
/// there.
pub(super) struct Avx2<const VNNI: bool>;

impl<const VNNI: bool> Set for Avx2<VNNI> {
    const FINE: Rounding = if VNNI { Rounding::Digits } else { Rounding::Words };

    type Bytes = [__m256i; 2];
    type Sums = [__m256i; 2];
    type Floats = [__m256; 2];

    #[inline(always)]
    unsafe fn line(address: *const u8) -> Self::Bytes {
        address.cast::<Self::Bytes>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn field(bytes: Self::Bytes, shift: i32, mask: u8) -> Self::Bytes {
        let (amount, mask) = (_mm_cvtsi32_si128(shift.abs()), _mm256_set1_epi8(mask as i8));
        both!(at => _mm256_and_si256(if shift < 0 { _mm256_sll_epi16(bytes[at], amount) } else { _mm256_srl_epi16(bytes[at], amount) }, mask))
    }

    #[inline(always)]
    unsafe fn either(a: Self::Bytes, b: Self::Bytes) -> Self::Bytes {
        both!(at => _mm256_or_si256(a[at], b[at]))
    }

    #[inline(always)]
    unsafe fn no_sums() -> Self::Sums {
        [_mm256_setzero_si256(); 2]
    }

    #[inline(always)]
    unsafe fn add<const BITS: usize, const ROWS: usize>(
        sums: &mut [Self::Sums; ROWS],
        codes: [Self::Bytes; 2],
        runs: [&[i32; 2]; ROWS],
        part: usize,
    ) {
        let ones = _mm256_set1_epi16(1);
        if !VNNI && matches!(BITS, 5 | 6) {
            for row in 0..ROWS {
                let [first, second] = both!(run => _mm256_set1_epi32(runs[row][run]));
                sums[row] = both!(at => {
                    let pairs = _mm256_add_epi16(_mm256_maddubs_epi16(codes[0][at], first), _mm256_maddubs_epi16(codes[1][at], second));
                    in_order(_mm256_add_epi32(sums[row][at], _mm256_madd_epi16(pairs, ones)))
                });
            }
            return;
        }
        for run in 0..2 {
            let own = match (BITS, part) {
                (8, 0) if !VNNI => both!(at => _mm256_and_si256(codes[run][at], _mm256_set1_epi16(255))),
                (8, _) if !VNNI => both!(at => _mm256_srli_epi16(codes[run][at], 8)),
                _ => codes[run],
            };
            for row in 0..ROWS {
                let bytes = _mm256_set1_epi32(runs[row][run]);
                sums[row] = both!(at => in_order(match BITS {
                    _ if VNNI => _mm256_dpbusd_avx_epi32(sums[row][at], own[at], bytes),
                    8 => _mm256_add_epi32(sums[row][at], _mm256_madd_epi16(own[at], bytes)),
                    _ => _mm256_add_epi16(sums[row][at], _mm256_maddubs_epi16(own[at], bytes)),
                }));
            }
        }
    }

    #[inline(always)]
    unsafe fn taken<const BITS: usize>(sums: Self::Sums) -> Self::Floats {
        both!(at => _mm256_cvtepi32_ps(if BITS == 4 && !VNNI { _mm256_madd_epi16(sums[at], _mm256_set1_epi16(1)) } else { sums[at] }))
    }

    #[inline(always)]
    unsafe fn times_256(sums: Self::Sums) -> Self::Sums {
        both!(at => _mm256_slli_epi32(sums[at], 8))
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self::Floats {
        [_mm256_set1_ps(value); 2]
    }

    #[inline(always)]
    unsafe fn halves(address: *const u8) -> Self::Floats {
        both!(at => _mm256_cvtph_ps(_mm_loadu_si128(address.add(16 * at).cast())))
    }

    #[inline(always)]
    unsafe fn bytes<const SIGNED: bool>(address: *const u8) -> Self::Floats {
        both!(at => {
            let bytes = _mm_loadl_epi64(address.add(8 * at).cast());
            _mm256_cvtepi32_ps(if SIGNED { _mm256_cvtepi8_epi32(bytes) } else { _mm256_cvtepu8_epi32(bytes) })
        })
    }

    #[inline(always)]
    unsafe fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        both!(at => _mm256_mul_ps(a[at], b[at]))
    }

    #[inline(always)]
    unsafe fn mul_add(a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        both!(at => _mm256_fmadd_ps(a[at], b[at], c[at]))
    }

    #[inline(always)]
    unsafe fn values(floats: Self::Floats) -> [f32; PANEL] {
        std::mem::transmute(floats)
    }
}

/// Keeps the compiler from regrouping a running sum or loading its terms early, which makes it hold them all and spill them.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn in_order(mut sums: __m256i) -> __m256i {
    std::arch::asm!("/* {0} */", inout(ymm_reg) sums, options(nostack, preserves_flags));
    sums
}

#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn in_wide_order(mut sums: __m512i) -> __m512i {
    std::arch::asm!("/* {0} */", inout(zmm_reg) sums, options(nostack, preserves_flags));
    sums
}

/// Without VNNI its sums are those of [`Avx2`].
pub(crate) struct Avx512<const VNNI: bool>;

impl<const VNNI: bool> Set for Avx512<VNNI> {
    const FINE: Rounding = if VNNI { Rounding::Digits } else { Rounding::Words };

    type Bytes = __m512i;
    type Sums = __m512i;
    type Floats = __m512;

    #[inline(always)]
    unsafe fn line(address: *const u8) -> __m512i {
        address.cast::<__m512i>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn field(bytes: __m512i, shift: i32, mask: u8) -> __m512i {
        let amount = _mm_cvtsi32_si128(shift.abs());
        let moved = if shift < 0 { _mm512_sll_epi16(bytes, amount) } else { _mm512_srl_epi16(bytes, amount) };
        _mm512_and_si512(moved, _mm512_set1_epi8(mask as i8))
    }

    #[inline(always)]
    unsafe fn either(a: __m512i, b: __m512i) -> __m512i {
        _mm512_or_si512(a, b)
    }

    #[inline(always)]
    unsafe fn no_sums() -> __m512i {
        _mm512_setzero_si512()
    }

    #[inline(always)]
    unsafe fn add<const BITS: usize, const ROWS: usize>(
        sums: &mut [__m512i; ROWS],
        codes: [__m512i; 2],
        runs: [&[i32; 2]; ROWS],
        part: usize,
    ) {
        if !VNNI && matches!(BITS, 5 | 6) {
            for row in 0..ROWS {
                let [first, second] =
                    both!(run => _mm512_maddubs_epi16(codes[run], _mm512_set1_epi32(runs[row][run])));
                let fours = _mm512_madd_epi16(_mm512_add_epi16(first, second), _mm512_set1_epi16(1));
                sums[row] = in_wide_order(_mm512_add_epi32(sums[row], fours));
            }
            return;
        }
        for run in 0..2 {
            let words = if part == 0 {
                _mm512_and_si512(codes[run], _mm512_set1_epi16(255))
            } else {
                _mm512_srli_epi16(codes[run], 8)
            };
            for row in 0..ROWS {
                let own = _mm512_set1_epi32(runs[row][run]);
                sums[row] = match BITS {
                    _ if VNNI => in_wide_order(_mm512_dpbusd_epi32(sums[row], codes[run], own)),
                    8 => in_wide_order(_mm512_add_epi32(sums[row], _mm512_madd_epi16(words, own))),
                    _ => in_wide_order(_mm512_add_epi16(sums[row], _mm512_maddubs_epi16(codes[run], own))),
                };
            }
        }
    }

    #[inline(always)]
    unsafe fn taken<const BITS: usize>(sums: __m512i) -> __m512 {
        _mm512_cvtepi32_ps(if BITS == 4 && !VNNI {
            _mm512_madd_epi16(sums, _mm512_set1_epi16(1))
        } else {
            sums
        })
    }

    #[inline(always)]
    unsafe fn times_256(sums: __m512i) -> __m512i {
        _mm512_slli_epi32(sums, 8)
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> __m512 {
        _mm512_set1_ps(value)
    }

    #[inline(always)]
    unsafe fn halves(address: *const u8) -> __m512 {
        _mm512_cvtph_ps(_mm256_loadu_si256(address.cast()))
    }

    #[inline(always)]
    unsafe fn bytes<const SIGNED: bool>(address: *const u8) -> __m512 {
        let bytes = _mm_loadu_si128(address.cast());
        _mm512_cvtepi32_ps(if SIGNED { _mm512_cvtepi8_epi32(bytes) } else { _mm512_cvtepu8_epi32(bytes) })
    }

    #[inline(always)]
    unsafe fn mul(a: __m512, b: __m512) -> __m512 {
        _mm512_mul_ps(a, b)
    }

    #[inline(always)]
    unsafe fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 {
        _mm512_fmadd_ps(a, b, c)
    }

    #[inline(always)]
    unsafe fn values(floats: __m512) -> [f32; PANEL] {
        std::mem::transmute(floats)
    }
}
