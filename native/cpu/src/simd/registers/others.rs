//! NEON, and plain arrays for any CPU, as pulp has them.

use super::{Vector, Words};
#[cfg(target_arch = "aarch64")]
use pulp::aarch64::Neon;
use pulp::{MemMask, Scalar128b, Simd};
use std::ops::Range;

/// A function that is one of pulp's.
macro_rules! forward {
    ($set:ty: $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $theirs:ident) => {
        #[inline(always)]
        fn $name(simd: $set, $($argument: $type),*) -> $result {
            simd.$theirs($($argument),*)
        }
    };
}

macro_rules! vector {
    ($set:ty: $raw:ident of $element:ty, $mask:ident, $splat:ident, $root:ident, $fuse:ident, $between:ident,
     $select:ident, $load:ident, $store:ident, $sum:ident, $max:ident,
     [$($binary:ident $of_two:ident),*], [$($comparison:ident $compare:ident),*]) => {
        impl Vector<$set> for pulp::$raw {
            type Element = $element;
            type Mask = <$set as Simd>::$mask;

            forward!($set: splat(value: $element) -> Self = $splat);
            forward!($set: root(a: Self) -> Self = $root);
            forward!($set: fuse(a: Self, b: Self, c: Self) -> Self = $fuse);
            forward!($set: choose(mask: Self::Mask, yes: Self, no: Self) -> Self = $select);
            $(forward!($set: $binary(a: Self, b: Self) -> Self = $of_two);)*
            $(forward!($set: $comparison(a: Self, b: Self) -> Self::Mask = $compare);)*

            #[inline(always)]
            fn mask(simd: $set, lanes: Range<usize>) -> Self::Mask {
                simd.$between(lanes.start.min(64) as _, lanes.end.min(64) as _).mask()
            }

            #[inline(always)]
            fn reduce<const IS_MAX: bool>(simd: $set, a: Self) -> $element {
                if IS_MAX { simd.$max(a) } else { simd.$sum(a) }
            }

            #[inline(always)]
            unsafe fn load(simd: $set, start: *const $element, lanes: Range<usize>, padding: Self) -> Self {
                let mask = Self::mask(simd, lanes);
                // SAFETY: the caller's promise.
                simd.$select(mask, unsafe { simd.$load(MemMask::new(mask), start) }, padding)
            }

            #[inline(always)]
            fn store_first(simd: $set, tail: &mut [$element], values: Self) {
                let mask = MemMask::new(Self::mask(simd, 0..tail.len()));
                // SAFETY: the mask covers only lanes that the slice has.
                unsafe { simd.$store(mask, tail.as_mut_ptr(), values) }
            }
        }
    };
}

macro_rules! registers {
    ($set:ty, $shift_right:path) => {
        vector!($set: f32x4 of f32, m32s, splat_f32s, sqrt_f32s, mul_add_f32s, mask_between_m32s, select_f32s,
            mask_load_ptr_f32s, mask_store_ptr_f32s, reduce_sum_f32s, reduce_max_f32s,
            [plus add_f32s, minus sub_f32s, times mul_f32s, over div_f32s, max max_f32s, min min_f32s],
            [equals equal_f32s, is_above greater_than_f32s, is_at_least greater_than_or_equal_f32s]);
        vector!($set: f64x2 of f64, m64s, splat_f64s, sqrt_f64s, mul_add_f64s, mask_between_m64s, select_f64s,
            mask_load_ptr_f64s, mask_store_ptr_f64s, reduce_sum_f64s, reduce_max_f64s,
            [plus add_f64s, minus sub_f64s, times mul_f64s, over div_f64s, max max_f64s, min min_f64s],
            [equals equal_f64s, is_above greater_than_f64s, is_at_least greater_than_or_equal_f64s]);

        impl Words<$set> for pulp::u32x4 {
            forward!($set: splat(value: u32) -> Self = splat_u32s);
            forward!($set: plus(a: Self, b: Self) -> Self = add_u32s);
            forward!($set: minus(a: Self, b: Self) -> Self = sub_u32s);
            forward!($set: and(a: Self, b: Self) -> Self = and_u32s);
            forward!($set: or(a: Self, b: Self) -> Self = or_u32s);
            forward!($set: xor(a: Self, b: Self) -> Self = xor_u32s);

            #[inline(always)]
            fn shift_left(simd: $set, a: Self, amount: u32) -> Self {
                simd.wrapping_dyn_shl_u32s(a, simd.splat_u32s(amount))
            }

            #[inline(always)]
            fn shift_right(simd: $set, a: Self, amount: u32) -> Self {
                $shift_right(simd, a, simd.splat_u32s(amount))
            }

            #[inline(always)]
            fn shift_each_right(simd: $set, a: Self, amounts: Self) -> Self {
                $shift_right(simd, a, amounts)
            }
        }
    };
}

registers!(Scalar128b, Simd::wrapping_dyn_shr_u32s);
#[cfg(target_arch = "aarch64")]
registers!(Neon, shift_together);

/// pulp shifts one lane at a time.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn shift_together(simd: Neon, bits: pulp::u32x4, amounts: pulp::u32x4) -> pulp::u32x4 {
    use bytemuck::cast;
    let amounts = simd.neon.vandq_s32(cast(amounts), simd.neon.vdupq_n_s32(31));
    cast(simd.neon.vshlq_u32(cast(bits), simd.neon.vnegq_s32(amounts)))
}
