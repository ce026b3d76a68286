//! AVX-512, AVX2, and the SSE2 that every x86-64 has.

use super::{Vector, Words};
use crate::simd::cast;
use bytemuck::Pod;
use pulp::x86::{V3, V4};
use std::arch::x86_64::*;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) struct Sse2;

/// A function whose body needs the instruction set that its first argument proves.
macro_rules! proven {
    ($name:ident $(<const $flag:ident>)? ($($argument:tt: $type:ty),*) $(-> $result:ty)? = $body:expr) => {
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name$(<const $flag: bool>)?($($argument: $type),*) $(-> $result)? {
            // SAFETY: the CPU has the instructions, and a store's mask covers only lanes that its slice has.
            unsafe { $body }
        }
    };
}

macro_rules! vector {
    ($set:ty: $raw:ident of $element:ty, $mask_type:ty, $splat:ident, $root:ident,
     [$($binary:ident $of_two:ident),*], [$($comparison:ident $compare:expr),*],
     fuse($a:ident, $b:ident, $c:ident) $fuse:expr,
     mask($range:ident) $between:expr,
     choose($mask:ident, $yes:ident, $no:ident) $choose:expr,
     reduce($reducer:ident, $all:ident, $is_max:ident) $reduce:expr,
     load($loader:ident, $start:ident, $lanes:ident, $padding:ident) $load:expr,
     store($storer:ident, $tail:ident, $values:ident) $store:expr,) => {
        impl Vector<$set> for $raw {
            type Element = $element;
            type Mask = $mask_type;

            proven!(splat(_: $set, value: $element) -> Self = $splat(value));
            proven!(root(_: $set, a: Self) -> Self = $root(a));
            $(proven!($binary(_: $set, a: Self, b: Self) -> Self = $of_two(a, b));)*
            $(proven!($comparison(_: $set, a: Self, b: Self) -> $mask_type = $compare(a, b));)*
            proven!(fuse(_: $set, $a: Self, $b: Self, $c: Self) -> Self = $fuse);
            proven!(mask(_: $set, $range: Range<usize>) -> $mask_type = $between);
            proven!(choose(_: $set, $mask: $mask_type, $yes: Self, $no: Self) -> Self = $choose);
            proven!(reduce<const $is_max>($reducer: $set, $all: Self) -> $element = $reduce);
            proven!(store_first($storer: $set, $tail: &mut [$element], $values: Self) = $store);

            #[inline(always)]
            unsafe fn load($loader: $set, $start: *const $element, $lanes: Range<usize>, $padding: Self) -> Self {
                // SAFETY: the CPU has the instructions, and the caller promises these lanes.
                unsafe { $load }
            }
        }
    };
}

vector! {
    V4: __m512 of f32, __mmask16, _mm512_set1_ps, _mm512_sqrt_ps,
    [plus _mm512_add_ps, minus _mm512_sub_ps, times _mm512_mul_ps, over _mm512_div_ps,
     max _mm512_max_ps, min _mm512_min_ps],
    [equals _mm512_cmp_ps_mask::<_CMP_EQ_OQ>, is_above _mm512_cmp_ps_mask::<_CMP_GT_OQ>,
     is_at_least _mm512_cmp_ps_mask::<_CMP_GE_OQ>],
    fuse(a, b, c) _mm512_fmadd_ps(a, b, c),
    mask(lanes) bits(lanes) as _,
    choose(mask, yes, no) _mm512_mask_blend_ps(mask, no, yes),
    reduce(simd, a, IS_MAX) in_halves::<_, __m256, IS_MAX>(*simd, cast(a)),
    load(simd, start, lanes, padding) _mm512_mask_loadu_ps(padding, Self::mask(simd, lanes), start),
    store(simd, tail, values) _mm512_mask_storeu_ps(tail.as_mut_ptr(), Self::mask(simd, 0..tail.len()), values),
}

vector! {
    V4: __m512d of f64, __mmask8, _mm512_set1_pd, _mm512_sqrt_pd,
    [plus _mm512_add_pd, minus _mm512_sub_pd, times _mm512_mul_pd, over _mm512_div_pd,
     max _mm512_max_pd, min _mm512_min_pd],
    [equals _mm512_cmp_pd_mask::<_CMP_EQ_OQ>, is_above _mm512_cmp_pd_mask::<_CMP_GT_OQ>,
     is_at_least _mm512_cmp_pd_mask::<_CMP_GE_OQ>],
    fuse(a, b, c) _mm512_fmadd_pd(a, b, c),
    mask(lanes) bits(lanes) as _,
    choose(mask, yes, no) _mm512_mask_blend_pd(mask, no, yes),
    reduce(simd, a, IS_MAX) in_halves::<_, __m256d, IS_MAX>(*simd, cast(a)),
    load(simd, start, lanes, padding) _mm512_mask_loadu_pd(padding, Self::mask(simd, lanes), start),
    store(simd, tail, values) _mm512_mask_storeu_pd(tail.as_mut_ptr(), Self::mask(simd, 0..tail.len()), values),
}

vector! {
    V3: __m256 of f32, __m256, _mm256_set1_ps, _mm256_sqrt_ps,
    [plus _mm256_add_ps, minus _mm256_sub_ps, times _mm256_mul_ps, over _mm256_div_ps,
     max _mm256_max_ps, min _mm256_min_ps],
    [equals _mm256_cmp_ps::<_CMP_EQ_OQ>, is_above _mm256_cmp_ps::<_CMP_GT_OQ>,
     is_at_least _mm256_cmp_ps::<_CMP_GE_OQ>],
    fuse(a, b, c) _mm256_fmadd_ps(a, b, c),
    mask(lanes) {
        let [from, below] = bounds::<f32, _>(lanes);
        _mm256_and_ps(from, below)
    },
    choose(mask, yes, no) _mm256_blendv_ps(no, yes, mask),
    reduce(_simd, a, IS_MAX) in_halves::<_, __m128, IS_MAX>(Sse2, cast(a)),
    load(simd, start, lanes, padding) {
        let mask = Self::mask(simd, lanes);
        _mm256_blendv_ps(padding, _mm256_maskload_ps(start, cast(mask)), mask)
    },
    store(simd, tail, values) _mm256_maskstore_ps(tail.as_mut_ptr(), cast(Self::mask(simd, 0..tail.len())), values),
}

vector! {
    V3: __m256d of f64, __m256d, _mm256_set1_pd, _mm256_sqrt_pd,
    [plus _mm256_add_pd, minus _mm256_sub_pd, times _mm256_mul_pd, over _mm256_div_pd,
     max _mm256_max_pd, min _mm256_min_pd],
    [equals _mm256_cmp_pd::<_CMP_EQ_OQ>, is_above _mm256_cmp_pd::<_CMP_GT_OQ>,
     is_at_least _mm256_cmp_pd::<_CMP_GE_OQ>],
    fuse(a, b, c) _mm256_fmadd_pd(a, b, c),
    mask(lanes) {
        let [from, below] = bounds::<f64, _>(lanes);
        _mm256_and_pd(from, below)
    },
    choose(mask, yes, no) _mm256_blendv_pd(no, yes, mask),
    reduce(_simd, a, IS_MAX) in_halves::<_, __m128d, IS_MAX>(Sse2, cast(a)),
    load(simd, start, lanes, padding) {
        let mask = Self::mask(simd, lanes);
        _mm256_blendv_pd(padding, _mm256_maskload_pd(start, cast(mask)), mask)
    },
    store(simd, tail, values) _mm256_maskstore_pd(tail.as_mut_ptr(), cast(Self::mask(simd, 0..tail.len())), values),
}

vector! {
    Sse2: __m128 of f32, __m128, _mm_set1_ps, _mm_sqrt_ps,
    [plus _mm_add_ps, minus _mm_sub_ps, times _mm_mul_ps, over _mm_div_ps,
     max _mm_max_ps, min _mm_min_ps],
    [equals _mm_cmpeq_ps, is_above _mm_cmpgt_ps,
     is_at_least _mm_cmpge_ps],
    fuse(a, b, c) _mm_add_ps(_mm_mul_ps(a, b), c),
    mask(lanes) {
        let [from, below] = bounds::<f32, _>(lanes);
        _mm_and_ps(from, below)
    },
    choose(mask, yes, no) _mm_or_ps(_mm_and_ps(mask, yes), _mm_andnot_ps(mask, no)),
    reduce(simd, a, IS_MAX) {
        let pair = combined::<_, _, IS_MAX>(simd, a, _mm_movehl_ps(a, a));
        _mm_cvtss_f32(combined::<_, _, IS_MAX>(simd, pair, _mm_shuffle_ps::<1>(pair, pair)))
    },
    load(_simd, start, lanes, padding) cast(load_singly::<_, 4>(start, lanes, cast(padding))),
    store(_simd, tail, values) store_singly::<_, 4>(tail, cast(values)),
}

vector! {
    Sse2: __m128d of f64, __m128d, _mm_set1_pd, _mm_sqrt_pd,
    [plus _mm_add_pd, minus _mm_sub_pd, times _mm_mul_pd, over _mm_div_pd,
     max _mm_max_pd, min _mm_min_pd],
    [equals _mm_cmpeq_pd, is_above _mm_cmpgt_pd,
     is_at_least _mm_cmpge_pd],
    fuse(a, b, c) _mm_add_pd(_mm_mul_pd(a, b), c),
    mask(lanes) {
        let [from, below] = bounds::<f64, _>(lanes);
        _mm_and_pd(from, below)
    },
    choose(mask, yes, no) _mm_or_pd(_mm_and_pd(mask, yes), _mm_andnot_pd(mask, no)),
    reduce(simd, a, IS_MAX) _mm_cvtsd_f64(combined::<_, _, IS_MAX>(simd, a, _mm_unpackhi_pd(a, a))),
    load(_simd, start, lanes, padding) cast(load_singly::<_, 2>(start, lanes, cast(padding))),
    store(_simd, tail, values) store_singly::<_, 2>(tail, cast(values)),
}

macro_rules! words {
    ($set:ty: $raw:ty, $splat:ident, [$($binary:ident $of_two:ident),*], [$($shift:ident $by_count:ident),*],
     each($a:ident, $amounts:ident) $each:expr,) => {
        impl Words<$set> for $raw {
            proven!(splat(_: $set, value: u32) -> Self = $splat(value as i32));
            $(proven!($binary(_: $set, a: Self, b: Self) -> Self = $of_two(a, b));)*
            $(proven!($shift(_: $set, a: Self, amount: u32) -> Self = $by_count(a, _mm_cvtsi32_si128(amount as i32 & 31)));)*
            proven!(shift_each_right(_: $set, $a: Self, $amounts: Self) -> Self = $each);
        }
    };
}

words! {
    V4: __m512i, _mm512_set1_epi32,
    [plus _mm512_add_epi32, minus _mm512_sub_epi32, and _mm512_and_si512, or _mm512_or_si512, xor _mm512_xor_si512],
    [shift_left _mm512_sll_epi32, shift_right _mm512_srl_epi32],
    each(a, amounts) _mm512_srlv_epi32(a, _mm512_and_si512(amounts, _mm512_set1_epi32(31))),
}

words! {
    V3: __m256i, _mm256_set1_epi32,
    [plus _mm256_add_epi32, minus _mm256_sub_epi32, and _mm256_and_si256, or _mm256_or_si256, xor _mm256_xor_si256],
    [shift_left _mm256_sll_epi32, shift_right _mm256_srl_epi32],
    each(a, amounts) _mm256_srlv_epi32(a, _mm256_and_si256(amounts, _mm256_set1_epi32(31))),
}

words! {
    Sse2: __m128i, _mm_set1_epi32,
    [plus _mm_add_epi32, minus _mm_sub_epi32, and _mm_and_si128, or _mm_or_si128, xor _mm_xor_si128],
    [shift_left _mm_sll_epi32, shift_right _mm_srl_epi32],
    each(a, amounts) {
        let [a, amounts]: [[u32; 4]; 2] = cast([a, amounts]);
        cast([0, 1, 2, 3].map(|lane| a[lane].wrapping_shr(amounts[lane])))
    },
}

#[inline(always)]
fn bits(lanes: Range<usize>) -> u32 {
    let [start, end] =
        [if lanes.start < 16 { lanes.start } else { 16 }, if lanes.end < 16 { lanes.end } else { 16 }];
    u32::MAX << start & !(u32::MAX << end)
}

/// The masks of the lanes from a range's start on, and of those below its end.
#[inline(always)]
fn bounds<T, V: Pod>(lanes: Range<usize>) -> [V; 2] {
    const EDGES: &[[u8; 32]; 3] = &[[0; 32], [u8::MAX; 32], [0; 32]];
    let (most, edges) = (32 / size_of::<T>(), EDGES.as_ptr().cast::<T>());
    // SAFETY: no vector that comes here has more than 32 bytes, and neither starts after the third edge.
    unsafe {
        [
            edges.add(most.saturating_sub(lanes.start)).cast::<V>().read_unaligned(),
            edges.add(most + most.saturating_sub(lanes.end)).cast::<V>().read_unaligned(),
        ]
    }
}

#[inline(always)]
fn combined<S, V: Vector<S>, const IS_MAX: bool>(simd: S, a: V, b: V) -> V {
    if IS_MAX { V::max(simd, a, b) } else { V::plus(simd, a, b) }
}

#[inline(always)]
fn in_halves<S: Copy, V: Vector<S>, const IS_MAX: bool>(simd: S, [low, high]: [V; 2]) -> V::Element {
    V::reduce::<IS_MAX>(simd, combined::<S, V, IS_MAX>(simd, low, high))
}

/// SSE2 has no masks for memory. These two are kept out of line, since kernels have them at the end of every loop.
#[cold]
#[inline(never)]
unsafe fn load_singly<T: Copy, const N: usize>(
    start: *const T,
    lanes: Range<usize>,
    mut values: [T; N],
) -> [T; N] {
    for (lane, value) in values.iter_mut().enumerate().filter(|(lane, _)| lanes.contains(lane)) {
        // SAFETY: the promise made to `load`.
        *value = unsafe { *start.wrapping_add(lane) };
    }
    values
}

#[cold]
#[inline(never)]
fn store_singly<T: Copy, const N: usize>(tail: &mut [T], values: [T; N]) {
    for (lane, value) in values.into_iter().enumerate() {
        if let Some(slot) = tail.get_mut(lane) {
            *slot = value;
        }
    }
}
