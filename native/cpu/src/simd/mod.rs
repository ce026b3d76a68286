//! Vectors with operators, so that a kernel is written once for all instruction sets.

#[macro_use]
pub(crate) mod isa;

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub(crate) mod amx;
mod bundles;
pub(crate) mod caches;
#[cfg(target_arch = "aarch64")]
mod neon;
mod registers;
mod sets;
pub(crate) mod stream;
pub(crate) mod tables;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use bundles::{BUNDLE, Floats, Mask, Operand};
use bytemuck::Pod;
pub(crate) use registers::Portable;
use registers::Vector;
pub(crate) use sets::Simd;
use std::ops::{Add, Div, Mul, Sub};

/// The widest vector of `T` on an instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<T: Lane, S: Simd>(S, T::Raw<S>);

pub(crate) type F32s<S> = Lanes<f32, S>;

/// [`Lanes::LEN`] where the instruction set's type has no name.
#[inline(always)]
pub(crate) fn lanes_of<T: Lane, S: Simd>(_: S) -> usize {
    Lanes::<T, S>::LEN
}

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

/// A float that vectors hold.
pub(crate) trait Lane: Pod {
    type Raw<S: Simd>: Vector<S, Element = Self>;

    const IS_SINGLE: bool = size_of::<Self>() == 4;

    fn nearest(value: f64) -> Self;
}

impl Lane for f32 {
    type Raw<S: Simd> = S::Singles;

    #[inline(always)]
    fn nearest(value: f64) -> f32 {
        value as f32
    }
}

impl Lane for f64 {
    type Raw<S: Simd> = S::Doubles;

    #[inline(always)]
    fn nearest(value: f64) -> f64 {
        value
    }
}

/// A vector, or a number that stands for itself in every lane.
pub(crate) trait Spread<T: Lane, S: Simd> {
    fn spread(self, simd: S) -> T::Raw<S>;
}

impl<T: Lane, S: Simd> Spread<T, S> for T {
    #[inline(always)]
    fn spread(self, simd: S) -> T::Raw<S> {
        T::Raw::<S>::splat(simd, self)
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
        Lanes(simd, T::Raw::<S>::splat(simd, value))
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
        Lanes(simd, unsafe {
            T::Raw::<S>::load(simd, tail.as_ptr(), 0..tail.len(), T::Raw::<S>::splat(simd, padding))
        })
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
        let zero = T::Raw::<S>::splat(simd, T::zeroed());
        if lanes.is_empty() || lanes.start >= Self::LEN {
            return Lanes(simd, zero);
        }
        // SAFETY: these lanes lie inside the slice.
        Lanes(simd, unsafe { T::Raw::<S>::load(simd, values.as_ptr().wrapping_offset(start), lanes, zero) })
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
        T::Raw::<S>::store_first(self.0, tail, self.1);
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
        self.with(T::Raw::<S>::choose(self.0, T::Raw::<S>::is_above(self.0, a.1, b.1), other.1, self.1))
    }

    /// Unlike `max`, lets NaN win on every CPU.
    #[inline(always)]
    pub fn larger(self, other: Self) -> Self {
        let Lanes(simd, own) = self;
        let of_numbers = T::Raw::<S>::choose(simd, T::Raw::<S>::is_above(simd, own, other.1), own, other.1);
        self.with(T::Raw::<S>::choose(simd, T::Raw::<S>::equals(simd, own, own), of_numbers, own))
    }

    /// With zeros after `count` lanes.
    #[inline(always)]
    pub fn first(self, count: usize) -> Self {
        self.with(T::Raw::<S>::choose(
            self.0,
            T::Raw::<S>::mask(self.0, 0..count),
            self.1,
            T::Raw::<S>::splat(self.0, T::zeroed()),
        ))
    }

    /// With zeros, except where `values` equal their `maxima` or are NaN.
    #[inline(always)]
    pub fn where_largest(self, values: Self, maxima: Self) -> Self {
        let (simd, zero) = (self.0, T::Raw::<S>::splat(self.0, T::zeroed()));
        let of_numbers =
            T::Raw::<S>::choose(simd, T::Raw::<S>::equals(simd, values.1, maxima.1), self.1, zero);
        self.with(T::Raw::<S>::choose(
            simd,
            T::Raw::<S>::equals(simd, values.1, values.1),
            of_numbers,
            self.1,
        ))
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
        self.with(T::Raw::<S>::fuse(self.0, self.1, factor.spread(self.0), term.spread(self.0)))
    }

    /// Either operand where one is NaN, depending on the CPU.
    #[inline(always)]
    pub fn max(self, other: impl Spread<T, S>) -> Self {
        self.with(T::Raw::<S>::max(self.0, self.1, other.spread(self.0)))
    }

    /// Either operand where one is NaN, depending on the CPU.
    #[inline(always)]
    pub fn min(self, other: impl Spread<T, S>) -> Self {
        self.with(T::Raw::<S>::min(self.0, self.1, other.spread(self.0)))
    }

    #[inline(always)]
    pub fn reduce_sum(self) -> T {
        T::Raw::<S>::reduce::<false>(self.0, self.1)
    }

    #[inline(always)]
    pub fn reduce_max(self) -> T {
        T::Raw::<S>::reduce::<true>(self.0, self.1)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident,)*) => {$(
        impl<T: Lane, S: Simd, R: Spread<T, S>> $trait<R> for Lanes<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                self.with(T::Raw::<S>::$function(self.0, self.1, other.spread(self.0)))
            }
        }
    )*};
}

operators! {
    Add add plus,
    Sub sub minus,
    Mul mul times,
    Div div over,
}
