//! Vectors with operators, over pulp's instruction sets, so that a kernel is written once for all of them.

#[macro_use]
pub(crate) mod isa;

mod bundles;
pub(crate) mod caches;
#[cfg(target_arch = "aarch64")]
mod neon;
mod sets;
pub(crate) mod stream;
pub(crate) mod tables;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use bundles::{BUNDLE, Floats, Mask, Operand};
use bytemuck::Pod;
use pulp::MemMask;
pub(crate) use sets::Simd;
use std::ops::{Add, Div, Mul, Range, Sub};

/// The widest vector of `T` on an instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<T: Lane, S: Simd>(S, T::Raw<S>);

pub(crate) type F32s<S> = Lanes<f32, S>;

#[repr(C, packed)]
struct Unaligned<X>(X);

/// The first bytes of a value as another type. The standard functions for this leave far more code to optimize away.
///
/// # Safety
/// They must be a valid `B`.
#[inline(always)]
unsafe fn reinterpret<A: Copy, B: Copy>(from: A) -> B {
    #[repr(C)]
    union Either<A: Copy, B: Copy> {
        from: A,
        to: B,
    }
    const { assert!(size_of::<B>() <= size_of::<A>()) };
    // SAFETY: the caller's promise.
    unsafe { Either { from }.to }
}

#[inline(always)]
pub(crate) fn cast<A: Pod, B: Pod>(from: A) -> B {
    const { assert!(size_of::<B>() == size_of::<A>()) };
    // SAFETY: both are plain bits.
    unsafe { reinterpret(from) }
}

macro_rules! lane_trait {
    ([$($binary:ident)*], [$($fold:ident)*]) => {
        /// A float that vectors hold, with pulp's functions for it under names that do not mention it.
        pub(crate) trait Lane: Pod {
            type Raw<S: Simd>: Pod;
            type Mask<S: Simd>: Copy;

            const IS_SINGLE: bool = size_of::<Self>() == 4;

            fn nearest(value: f64) -> Self;
            fn equal_lanes<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Mask<S>;
            fn lanes_above<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Mask<S>;
            fn lanes_at_least<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Mask<S>;
            fn choose<S: Simd>(simd: S, mask: Self::Mask<S>, yes: Self::Raw<S>, no: Self::Raw<S>) -> Self::Raw<S>;
            fn root<S: Simd>(simd: S, a: Self::Raw<S>) -> Self::Raw<S>;

            fn splat<S: Simd>(simd: S, value: Self) -> Self::Raw<S>;
            /// # Safety
            /// The chosen lanes must be readable.
            unsafe fn load_lanes<S: Simd>(simd: S, start: *const Self, lanes: Range<usize>, padding: Self::Raw<S>) -> Self::Raw<S>;
            fn keep_first<S: Simd>(simd: S, count: usize, values: Self::Raw<S>) -> Self::Raw<S>;
            fn larger_lanes<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S>;
            fn where_largest<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>, values: Self::Raw<S>) -> Self::Raw<S>;
            fn store_first<S: Simd>(simd: S, tail: &mut [Self], values: Self::Raw<S>);
            fn fuse<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>, c: Self::Raw<S>) -> Self::Raw<S>;
            $(fn $binary<S: Simd>(simd: S, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S>;)*
            $(fn $fold<S: Simd>(simd: S, a: Self::Raw<S>) -> Self;)*
        }
    };
}

lane_trait!([add_lanes sub_lanes mul_lanes div_lanes max_lanes min_lanes], [reduce_sum reduce_max]);

macro_rules! lane {
    ($type:ty: $raw:ident, $splat:ident, $fuse:ident, $between:ident, $select:ident, $equal:ident, $above:ident,
     $load:ident, $store:ident, $mask:ident, $at_least:ident, $root:ident,
     [$($binary:ident: $pulp_binary:ident),*], [$($fold:ident: $pulp_fold:ident),*]) => {
        impl Lane for $type {
            type Raw<S: Simd> = S::$raw;
            type Mask<S: Simd> = S::$mask;

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn equal_lanes<S: Simd>(simd: S, a: S::$raw, b: S::$raw) -> S::$mask {
                simd.$equal(a, b)
            }

            #[inline(always)]
            fn lanes_above<S: Simd>(simd: S, a: S::$raw, b: S::$raw) -> S::$mask {
                simd.$above(a, b)
            }

            #[inline(always)]
            fn lanes_at_least<S: Simd>(simd: S, a: S::$raw, b: S::$raw) -> S::$mask {
                simd.$at_least(a, b)
            }

            #[inline(always)]
            fn choose<S: Simd>(simd: S, mask: S::$mask, yes: S::$raw, no: S::$raw) -> S::$raw {
                simd.$select(mask, yes, no)
            }

            #[inline(always)]
            fn root<S: Simd>(simd: S, a: S::$raw) -> S::$raw {
                simd.$root(a)
            }

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$raw {
                simd.$splat(value)
            }

            #[inline(always)]
            unsafe fn load_lanes<S: Simd>(simd: S, start: *const Self, lanes: Range<usize>, padding: S::$raw) -> S::$raw {
                let mask = simd.$between(lanes.start as _, lanes.end.min(64) as _).mask();
                // SAFETY: the caller's promise.
                simd.$select(mask, unsafe { simd.$load(MemMask::new(mask), start) }, padding)
            }



            #[inline(always)]
            fn larger_lanes<S: Simd>(simd: S, a: S::$raw, b: S::$raw) -> S::$raw {
                simd.$select(simd.$equal(a, a), simd.$select(simd.$above(a, b), a, b), a)
            }

            #[inline(always)]
            fn keep_first<S: Simd>(simd: S, count: usize, values: S::$raw) -> S::$raw {
                simd.$select(simd.$between(0, count.min(64) as _).mask(), values, simd.$splat(0.0))
            }

            #[inline(always)]
            fn where_largest<S: Simd>(simd: S, a: S::$raw, b: S::$raw, values: S::$raw) -> S::$raw {
                let if_number = simd.$select(simd.$equal(a, b), values, simd.$splat(0.0));
                simd.$select(simd.$equal(a, a), if_number, values)
            }

            #[inline(always)]
            fn store_first<S: Simd>(simd: S, tail: &mut [Self], values: S::$raw) {
                let mask = simd.$between(0, tail.len().min(64) as _).mask();
                // SAFETY: the mask covers only lanes that the slice has.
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

lane!(f32: f32s, splat_f32s, mul_add_f32s, mask_between_m32s, select_f32s, equal_f32s, greater_than_f32s,
    mask_load_ptr_f32s, mask_store_ptr_f32s, m32s, greater_than_or_equal_f32s, sqrt_f32s,
    [add_lanes: add_f32s, sub_lanes: sub_f32s, mul_lanes: mul_f32s, div_lanes: div_f32s,
     max_lanes: max_f32s, min_lanes: min_f32s],
    [reduce_sum: reduce_sum_f32s, reduce_max: reduce_max_f32s]);
lane!(f64: f64s, splat_f64s, mul_add_f64s, mask_between_m64s, select_f64s, equal_f64s, greater_than_f64s,
    mask_load_ptr_f64s, mask_store_ptr_f64s, m64s, greater_than_or_equal_f64s, sqrt_f64s,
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
        assert!(values.len() == Self::LEN);
        // SAFETY: the slice is as large as the vector.
        unsafe { Self::read(simd, values.as_ptr()) }
    }

    /// # Safety
    /// A whole vector must be readable at `address`.
    #[inline(always)]
    pub unsafe fn read(simd: S, address: *const T) -> Self {
        // SAFETY: the caller's promise.
        Lanes(simd, unsafe { (*(address as *const Unaligned<T::Raw<S>>)).0 })
    }

    /// From fewer values than there are lanes.
    #[inline(always)]
    pub fn padded(simd: S, tail: &[T], padding: T) -> Self {
        // An empty slice may point at no page, and even a masked load from there takes hundreds of cycles.
        if tail.is_empty() {
            return Self::splat(simd, padding);
        }
        // SAFETY: only lanes that the slice has are read.
        Lanes(simd, unsafe { T::load_lanes(simd, tail.as_ptr(), 0..tail.len(), T::splat(simd, padding)) })
    }

    /// From the first of any number of values, with zeros after the last.
    #[inline(always)]
    pub fn within(simd: S, values: &[T]) -> Self {
        match values.get(..Self::LEN) {
            Some(whole) => Self::from_slice(simd, whole),
            None => Self::padded(simd, values, T::zeroed()),
        }
    }

    /// From the position `start` on, with zeros where that lies outside the values.
    #[inline(always)]
    pub fn overlapping(simd: S, values: &[T], start: isize) -> Self {
        let lanes = (-start).max(0) as usize..(values.len() as isize - start).max(0) as usize;
        let zero = T::splat(simd, T::zeroed());
        if lanes.is_empty() || lanes.start >= Self::LEN {
            return Lanes(simd, zero);
        }
        // SAFETY: these lanes lie inside the slice.
        Lanes(simd, unsafe { T::load_lanes(simd, values.as_ptr().wrapping_offset(start), lanes, zero) })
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
    pub fn as_slice(&self) -> &[T] {
        bytemuck::cast_slice(std::slice::from_ref(&self.1))
    }

    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.1))
    }

    /// Into exactly [`Self::LEN`] values.
    #[inline(always)]
    pub fn store_slice(self, values: &mut [T]) {
        assert!(values.len() == Self::LEN);
        // SAFETY: the slice is as large as the vector.
        unsafe { *(values.as_mut_ptr() as *mut Unaligned<T::Raw<S>>) = Unaligned(self.1) };
    }

    /// Into fewer values than there are lanes.
    #[inline(always)]
    pub fn store_first(self, tail: &mut [T]) {
        T::store_first(self.0, tail, self.1);
    }

    /// Into the first of any number of values.
    #[inline(always)]
    pub fn store_within(self, values: &mut [T]) {
        if values.len() >= Self::LEN {
            self.store_slice(&mut values[..Self::LEN]);
        } else if !values.is_empty() {
            self.store_first(values);
        }
    }

    /// With `other` in the lanes where `a` is above `b`.
    #[inline(always)]
    pub fn replace_where_above(self, a: Self, b: Self, other: Self) -> Self {
        self.with(T::choose(self.0, T::lanes_above(self.0, a.1, b.1), other.1, self.1))
    }

    /// Unlike `max`, lets NaN win on every CPU.
    #[inline(always)]
    pub fn larger(self, other: Self) -> Self {
        self.with(T::larger_lanes(self.0, self.1, other.1))
    }

    /// With zeros after `count` lanes.
    #[inline(always)]
    pub fn first(self, count: usize) -> Self {
        self.with(T::keep_first(self.0, count, self.1))
    }

    /// With zeros, except where `values` equal their `maxima` or are NaN.
    #[inline(always)]
    pub fn where_largest(self, values: Self, maxima: Self) -> Self {
        self.with(T::where_largest(self.0, values.1, maxima.1, self.1))
    }

    /// As a type of the instruction set's own.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[inline(always)]
    pub fn raw<R: Pod>(self) -> R {
        cast(self.1)
    }

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[inline(always)]
    pub fn with_raw(self, raw: impl Pod) -> Self {
        self.with(cast(raw))
    }

    #[inline(always)]
    fn with(self, raw: T::Raw<S>) -> Self {
        Lanes(self.0, raw)
    }

    #[inline(always)]
    pub fn mul_add(self, factor: impl Spread<T, S>, term: impl Spread<T, S>) -> Self {
        if const { !S::FUSED } {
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
