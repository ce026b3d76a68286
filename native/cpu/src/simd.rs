//! Vectors with operators, over pulp's instruction sets, so that a kernel is written once for all of them.

use bytemuck::Pod;
use pulp::MemMask;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Shl, Shr, Sub};

/// Proof that an instruction set is present.
pub(crate) trait Simd: pulp::Simd {
    /// Whether the hardware multiplies and adds in one step. Emulating that would be very slow.
    const FUSED: bool = true;

    /// Alternates the lanes of two vectors.
    #[inline(always)]
    fn interleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
        let pick = |lane: usize| [a, b][lane % 2].as_slice()[lane / 2];
        [Lanes::from_fn(self, pick), Lanes::from_fn(self, |lane| pick(lane + Lanes::<T, Self>::LEN))]
    }
}

impl Simd for pulp::Scalar128b {
    const FUSED: bool = false;
}

#[cfg(target_arch = "aarch64")]
impl Simd for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{Lane, Lanes, Simd};
    use bytemuck::cast;

    impl Simd for pulp::x86::V4 {
        #[inline(always)]
        fn interleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
            const NARROW: [u32; 16] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
            const WIDE: [u32; 16] = [0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23];
            let low = cast(if size_of::<T>() == 4 { NARROW } else { WIDE });
            let high = self.avx512f._mm512_add_epi32(low, cast([8u32; 16]));
            [
                a.with(cast(self.avx512f._mm512_permutex2var_ps(cast(a.1), low, cast(b.1)))),
                a.with(cast(self.avx512f._mm512_permutex2var_ps(cast(a.1), high, cast(b.1)))),
            ]
        }
    }

    impl Simd for pulp::x86::V3 {
        #[inline(always)]
        fn interleave<T: Lane>(self, a: Lanes<T, Self>, b: Lanes<T, Self>) -> [Lanes<T, Self>; 2] {
            let (avx, x, y) = (self.avx, cast(a.1), cast(b.1));
            let (low, high) = if size_of::<T>() == 4 {
                (avx._mm256_unpacklo_ps(x, y), avx._mm256_unpackhi_ps(x, y))
            } else {
                (avx._mm256_shuffle_ps::<0x44>(x, y), avx._mm256_shuffle_ps::<0xee>(x, y))
            };
            [
                a.with(cast(avx._mm256_permute2f128_ps::<0x20>(low, high))),
                a.with(cast(avx._mm256_permute2f128_ps::<0x31>(low, high))),
            ]
        }
    }
}

/// The widest vector of `T` on an instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<T: Lane, S: Simd>(S, T::Raw<S>);

pub(crate) type F32s<S> = Lanes<f32, S>;

/// A comparison's result in each lane of a float32 vector.
#[derive(Clone, Copy)]
pub(crate) struct Mask<S: Simd>(S::m32s);

/// The bits of a float32 vector. Arithmetic wraps.
#[derive(Clone, Copy)]
pub(crate) struct Bits<S: Simd>(S, S::u32s);

macro_rules! lane_trait {
    ([$($binary:ident)*], [$($fold:ident)*]) => {
        /// A float that vectors hold, with pulp's functions for it under names that do not mention it.
        pub(crate) trait Lane: Pod {
            type Raw<S: Simd>: Pod;

            fn splat<S: Simd>(simd: S, value: Self) -> Self::Raw<S>;
            fn load_padded<S: Simd>(simd: S, tail: &[Self], padding: Self::Raw<S>) -> Self::Raw<S>;
            fn store_first<S: Simd>(simd: S, tail: &mut [Self], values: Self::Raw<S>);
            fn fuse<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>, c: Self::Raw<S>) -> Self::Raw<S>;
            $(fn $binary<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S>;)*
            $(fn $fold<S: Simd>(simd: S, a: Self::Raw<S>) -> Self;)*
        }
    };
}

lane_trait!([add_lanes sub_lanes mul_lanes div_lanes max_lanes min_lanes], [reduce_sum reduce_max]);

macro_rules! lane {
    ($type:ty: $raw:ident, $splat:ident, $fuse:ident, $between:ident, $select:ident, $load:ident, $store:ident,
     [$($binary:ident: $pulp_binary:ident),*], [$($fold:ident: $pulp_fold:ident),*]) => {
        impl Lane for $type {
            type Raw<S: Simd> = S::$raw;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$raw {
                simd.$splat(value)
            }

            #[inline(always)]
            fn load_padded<S: Simd>(simd: S, tail: &[Self], padding: S::$raw) -> S::$raw {
                let mask = simd.$between(0, tail.len().min(64) as _).mask();
                // SAFETY: the mask covers only lanes that the slice has.
                simd.$select(mask, unsafe { simd.$load(MemMask::new(mask), tail.as_ptr()) }, padding)
            }

            #[inline(always)]
            fn store_first<S: Simd>(simd: S, tail: &mut [Self], values: S::$raw) {
                let mask = simd.$between(0, tail.len().min(64) as _).mask();
                // SAFETY: as above.
                unsafe { simd.$store(MemMask::new(mask), tail.as_mut_ptr(), values) }
            }

            #[inline(always)]
            fn fuse<S: Simd>(simd: S, a: S::$raw, b: S::$raw, c: S::$raw) -> S::$raw {
                simd.$fuse(a, b, c)
            }

            $(
                #[inline(always)]
                fn $binary<S: Simd>(simd: S, a: S::$raw, b: S::$raw) -> S::$raw {
                    simd.$pulp_binary(a, b)
                }
            )*

            $(
                #[inline(always)]
                fn $fold<S: Simd>(simd: S, a: S::$raw) -> Self {
                    simd.$pulp_fold(a)
                }
            )*
        }
    };
}

lane!(f32: f32s, splat_f32s, mul_add_f32s, mask_between_m32s, select_f32s, mask_load_ptr_f32s, mask_store_ptr_f32s,
    [add_lanes: add_f32s, sub_lanes: sub_f32s, mul_lanes: mul_f32s, div_lanes: div_f32s,
     max_lanes: max_f32s, min_lanes: min_f32s],
    [reduce_sum: reduce_sum_f32s, reduce_max: reduce_max_f32s]);
lane!(f64: f64s, splat_f64s, mul_add_f64s, mask_between_m64s, select_f64s, mask_load_ptr_f64s, mask_store_ptr_f64s,
    [add_lanes: add_f64s, sub_lanes: sub_f64s, mul_lanes: mul_f64s, div_lanes: div_f64s,
     max_lanes: max_f64s, min_lanes: min_f64s],
    [reduce_sum: reduce_sum_f64s, reduce_max: reduce_max_f64s]);

/// A vector, or a number that stands for itself in every lane.
pub(crate) trait Spread<T: Lane, S: Simd> {
    fn spread(self, simd: S) -> T::Raw<S>;
}

impl<T: Lane, S: Simd> Spread<T, S> for T {
    #[inline(always)]
    fn spread(self, simd: S) -> T::Raw<S> {
        T::splat(simd, self)
    }
}

impl<T: Lane, S: Simd> Spread<T, S> for Lanes<T, S> {
    #[inline(always)]
    fn spread(self, _: S) -> T::Raw<S> {
        self.1
    }
}

impl<T: Lane, S: Simd> Lanes<T, S> {
    pub const LEN: usize = size_of::<T::Raw<S>>() / size_of::<T>();

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Lanes(simd, T::splat(simd, value))
    }

    /// From exactly [`Self::LEN`] values.
    #[inline(always)]
    pub fn from_slice(simd: S, values: &[T]) -> Self {
        Lanes(simd, bytemuck::pod_read_unaligned(bytemuck::cast_slice(values)))
    }

    /// From fewer values than there are lanes.
    #[inline(always)]
    pub fn padded(simd: S, tail: &[T], padding: T) -> Self {
        Lanes(simd, T::load_padded(simd, tail, T::splat(simd, padding)))
    }

    #[inline(always)]
    pub fn from_fn(simd: S, value: impl Fn(usize) -> T) -> Self {
        let mut raw = bytemuck::Zeroable::zeroed();
        for (lane, slot) in bytemuck::cast_slice_mut(std::slice::from_mut(&mut raw)).iter_mut().enumerate() {
            *slot = value(lane);
        }
        Lanes(simd, raw)
    }

    #[inline(always)]
    pub fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[T] {
        bytemuck::cast_slice(std::slice::from_ref(&self.1))
    }

    /// Into exactly [`Self::LEN`] values.
    #[inline(always)]
    pub fn store_slice(self, values: &mut [T]) {
        assert_eq!(values.len(), Self::LEN);
        // SAFETY: the slice is as large as the vector.
        unsafe { values.as_mut_ptr().cast::<T::Raw<S>>().write_unaligned(self.1) };
    }

    /// Into fewer values than there are lanes.
    #[inline(always)]
    pub fn store_first(self, tail: &mut [T]) {
        T::store_first(self.0, tail, self.1);
    }

    #[inline(always)]
    fn with(self, raw: T::Raw<S>) -> Self {
        Lanes(self.0, raw)
    }

    #[inline(always)]
    pub fn mul_add(self, factor: impl Spread<T, S>, term: impl Spread<T, S>) -> Self {
        if !S::FUSED {
            return self * factor + term;
        }
        self.with(T::fuse(self.0, self.1, factor.spread(self.0), term.spread(self.0)))
    }

    /// Either operand where one is NaN, depending on the CPU.
    #[inline(always)]
    pub fn max(self, other: impl Spread<T, S>) -> Self {
        self.with(T::max_lanes(self.0, self.1, other.spread(self.0)))
    }

    /// Either operand where one is NaN, depending on the CPU.
    #[inline(always)]
    pub fn min(self, other: impl Spread<T, S>) -> Self {
        self.with(T::min_lanes(self.0, self.1, other.spread(self.0)))
    }

    #[inline(always)]
    pub fn reduce_sum(self) -> T {
        T::reduce_sum(self.0, self.1)
    }

    #[inline(always)]
    pub fn reduce_max(self) -> T {
        T::reduce_max(self.0, self.1)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident,)*) => {$(
        impl<T: Lane, S: Simd, R: Spread<T, S>> $trait<R> for Lanes<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                self.with(T::$function(self.0, self.1, other.spread(self.0)))
            }
        }
    )*};
}

operators! {
    Add add add_lanes,
    Sub sub sub_lanes,
    Mul mul mul_lanes,
    Div div div_lanes,
}

impl<S: Simd> Neg for F32s<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.with(self.0.neg_f32s(self.1))
    }
}

macro_rules! comparisons {
    ($($name:ident $function:ident,)*) => {$(
        #[inline(always)]
        pub fn $name(self, other: f32) -> Mask<S> {
            Mask(self.0.$function(self.1, self.0.splat_f32s(other)))
        }
    )*};
}

impl<S: Simd> F32s<S> {
    comparisons! {
        equals equal_f32s,
        is_below less_than_f32s,
        is_above greater_than_f32s,
        is_at_least greater_than_or_equal_f32s,
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(self.0.abs_f32s(self.1))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.with(self.0.sqrt_f32s(self.1))
    }

    /// Unlike `max`, lets NaN win on every CPU.
    #[inline(always)]
    pub fn larger(self, other: Self) -> Self {
        self.kept_if(self.0.greater_than_f32s(self.1, other.1), other)
    }

    #[inline(always)]
    pub fn smaller(self, other: Self) -> Self {
        self.kept_if(self.0.less_than_f32s(self.1, other.1), other)
    }

    #[inline(always)]
    fn kept_if(self, wins: S::m32s, other: Self) -> Self {
        let is_number = self.0.equal_f32s(self.1, self.1);
        self.replace(Mask(is_number), other.replace(Mask(wins), self))
    }

    #[inline(always)]
    pub fn copysign(self, sign: Self) -> Self {
        (self.abs().to_bits() | (sign.to_bits() & 1 << 31)).to_float()
    }

    #[inline(always)]
    pub fn to_bits(self) -> Bits<S> {
        Bits(self.0, self.0.transmute_u32s_f32s(self.1))
    }

    /// This vector, with `other` in the lanes where the mask holds.
    #[inline(always)]
    pub fn replace(self, mask: Mask<S>, other: impl Spread<f32, S>) -> Self {
        self.with(self.0.select_f32s(mask.0, other.spread(self.0), self.1))
    }
}

impl<S: Simd> Bits<S> {
    #[inline(always)]
    pub fn to_float(self) -> F32s<S> {
        Lanes(self.0, self.0.transmute_f32s_u32s(self.1))
    }
}

macro_rules! bit_operators {
    ($($trait:ident $method:ident $function:ident,)*) => {$(
        impl<S: Simd> $trait for Bits<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Bits(self.0, self.0.$function(self.1, other.1))
            }
        }

        impl<S: Simd> $trait<u32> for Bits<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: u32) -> Self {
                self.$method(Bits(self.0, self.0.splat_u32s(other)))
            }
        }
    )*};
}

bit_operators! {
    Add add add_u32s,
    Sub sub sub_u32s,
    BitAnd bitand and_u32s,
    BitOr bitor or_u32s,
    Shl shl wrapping_dyn_shl_u32s,
    Shr shr wrapping_dyn_shr_u32s,
}
