//! Several vectors as one, with the comparisons and bits that the vector maths needs.
//!
//! A polynomial is one long chain of dependent steps. Taking each step on four vectors fills the pipelines.

use super::registers::{Vector, Words};
use super::{F32s, Lane, Lanes, Simd, cast, reinterpret};
use crate::simd::tables::Table;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

/// The most vectors in a [`Floats`].
pub(crate) const BUNDLE: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Floats<S: Simd, const N: usize, T: Lane = f32>(pub [Lanes<T, S>; N]);

/// A comparison's result in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Mask<S: Simd, const N: usize, T: Lane>([<T::Raw<S> as Vector<S>>::Mask; N]);

/// The lanes' bits, as 32-bit words. Arithmetic wraps, and stays within a word.
#[derive(Clone, Copy)]
pub(crate) struct Bits<S: Simd, const N: usize>(S, [S::Words; N]);

/// An array of the body's value for each vector. It has no loop, which the compiler would have to unroll at every use.
macro_rules! each {
    ($index:ident => $body:expr) => {
        each!($index => $body; 1 2 3)
    };
    ($index:ident => $body:expr; $($value:literal)+) => {{
        let $index = 0;
        let first = $body;
        leading([first, $(if const { $value < N } {
            let $index: usize = const { $value % N };
            $body
        } else {
            first
        }),+])
    }};
}

#[inline(always)]
fn leading<X: Copy, const N: usize>(all: [X; BUNDLE]) -> [X; N] {
    // SAFETY: the start of an array is a shorter one.
    unsafe { reinterpret(all) }
}

/// Vectors, or a number that stands for itself in every lane.
pub(crate) trait Operand<S: Simd, const N: usize, T: Lane>: Copy {
    fn spread(self, simd: S) -> Floats<S, N, T>;
}

impl<S: Simd, const N: usize, T: Lane> Operand<S, N, T> for f32 {
    #[inline(always)]
    fn spread(self, simd: S) -> Floats<S, N, T> {
        Floats::splat(simd, T::nearest(self as f64))
    }
}

impl<S: Simd, const N: usize, T: Lane> Operand<S, N, T> for f64 {
    #[inline(always)]
    fn spread(self, simd: S) -> Floats<S, N, T> {
        Floats::splat(simd, T::nearest(self))
    }
}

impl<S: Simd, const N: usize, T: Lane> Operand<S, N, T> for Floats<S, N, T> {
    #[inline(always)]
    fn spread(self, _: S) -> Self {
        self
    }
}

/// One of [`Vector`]'s functions of each pair of vectors.
macro_rules! pairwise {
    ($self:ident, $other:ident, $function:ident) => {{
        let simd = $self.simd();
        let other = $other.spread(simd);
        each!(i => T::Raw::<S>::$function(simd, $self.0[i].1, other.0[i].1))
    }};
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident,)*) => {$(
        impl<S: Simd, const N: usize, T: Lane, R: Operand<S, N, T>> $trait<R> for Floats<S, N, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Self::from_raw(self.simd(), pairwise!(self, other, $function))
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

impl<S: Simd, const N: usize, T: Lane> Neg for Floats<S, N, T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        (self.to_bits() ^ self.constant(-0.0).to_bits()).to_float()
    }
}

macro_rules! comparisons {
    ($($name:ident)*) => {$(
        #[inline(always)]
        pub fn $name(self, other: impl Operand<S, N, T>) -> Mask<S, N, T> {
            Mask(pairwise!(self, other, $name))
        }
    )*};
}

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    pub const LEN: usize = N * Lanes::<T, S>::LEN;

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        let vector = T::Raw::<S>::splat(simd, value);
        Self::from_raw(simd, leading([vector, vector, vector, vector]))
    }

    #[inline(always)]
    fn from_raw(_: S, vectors: [T::Raw<S>; N]) -> Self {
        // SAFETY: the proof of an instruction set has no size, or this would not compile, and the caller has one.
        unsafe { reinterpret(vectors) }
    }

    /// From exactly [`Self::LEN`] values.
    #[inline(always)]
    pub fn from_slice(simd: S, values: &[T]) -> Self {
        Floats(each!(i => Lanes::from_slice(simd, &values[i * Lanes::<T, S>::LEN..][..Lanes::<T, S>::LEN])))
    }

    #[inline(always)]
    pub fn store_slice(self, values: &mut [T]) {
        for (vector, values) in self.0.iter().zip(values[..Self::LEN].chunks_exact_mut(Lanes::<T, S>::LEN)) {
            vector.store_slice(values);
        }
    }

    #[inline(always)]
    pub fn simd(self) -> S {
        self.0[0].0
    }

    comparisons!(equals is_above is_at_least);

    #[inline(always)]
    pub fn is_below(self, other: impl Operand<S, N, T>) -> Mask<S, N, T> {
        self.constant(other).is_above(self)
    }

    /// As many vectors of another value.
    #[inline(always)]
    pub fn constant(self, value: impl Operand<S, N, T>) -> Self {
        value.spread(self.simd())
    }

    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<S, N, T>, term: impl Operand<S, N, T>) -> Self {
        if const { !S::FUSED } {
            return self * factor + term;
        }
        let simd = self.simd();
        let (factor, term) = (factor.spread(simd), term.spread(simd));
        Self::from_raw(simd, each!(i => T::Raw::<S>::fuse(simd, self.0[i].1, factor.0[i].1, term.0[i].1)))
    }

    /// Either operand where one is NaN, depending on the CPU.
    #[inline(always)]
    pub fn min(self, other: impl Operand<S, N, T>) -> Self {
        Self::from_raw(self.simd(), pairwise!(self, other, min))
    }

    #[inline(always)]
    pub fn max(self, other: impl Operand<S, N, T>) -> Self {
        Self::from_raw(self.simd(), pairwise!(self, other, max))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        (self.to_bits() & (self.constant(-0.0).to_bits() ^ u32::MAX)).to_float()
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Floats(each!(i => self.0[i].with(T::Raw::<S>::root(self.simd(), self.0[i].1))))
    }

    /// Times two to a power that is rounded down, where the instruction set can do that in one step.
    #[inline(always)]
    pub fn scaled(self, power: Self) -> Option<Self> {
        Some(Floats(each!(i => self.simd().scaled(self.0[i], power.0[i])?)))
    }

    /// See [`Simd::exponent`].
    #[inline(always)]
    pub fn exponent(self) -> Option<Self> {
        Some(Floats(each!(i => self.simd().exponent(self.0[i])?)))
    }

    /// See [`Simd::mend_logarithms`].
    #[inline(always)]
    pub fn mend_logarithms(self, arguments: Self) -> Option<Self> {
        Some(Floats(each!(i => self.simd().mend_logarithms(self.0[i], arguments.0[i])?)))
    }

    /// The entries that the lowest five bits of each lane pick, where the instruction set can do that in one step.
    #[inline(always)]
    pub fn look_up(self, table: &Table) -> Option<Self> {
        Some(Floats(each!(i => self.simd().look_up(table, self.0[i])?)))
    }

    /// Lets NaN win on every CPU.
    #[inline(always)]
    pub fn larger(self, other: Self) -> Self {
        Floats(each!(i => self.0[i].larger(other.0[i])))
    }

    #[inline(always)]
    pub fn smaller(self, other: Self) -> Self {
        self.replace(self.equals(self), other.replace(self.is_below(other), self))
    }

    #[inline(always)]
    pub fn copysign(self, sign: Self) -> Self {
        (self.abs().to_bits() | (sign.to_bits() & self.constant(-0.0).to_bits())).to_float()
    }

    #[inline(always)]
    pub fn to_bits(self) -> Bits<S, N> {
        // SAFETY: vectors are plain bits.
        Bits(self.simd(), unsafe { reinterpret(self.0) })
    }

    /// These values, with `other` in the lanes where the mask holds.
    #[inline(always)]
    pub fn replace(self, mask: Mask<S, N, T>, other: impl Operand<S, N, T>) -> Self {
        let simd = self.simd();
        let other = other.spread(simd);
        Self::from_raw(simd, each!(i => T::Raw::<S>::choose(simd, mask.0[i], other.0[i].1, self.0[i].1)))
    }
}

impl<S: Simd, const N: usize> Floats<S, N> {
    /// Each vector's lanes in the order of the integers in `sources`.
    #[inline(always)]
    pub fn permuted(self, sources: F32s<S>) -> Self {
        Floats(each!(i => self.simd().permute(self.0[i], sources)))
    }
}

impl<S: Simd, const N: usize> Bits<S, N> {
    #[inline(always)]
    pub fn to_float<T: Lane>(self) -> Floats<S, N, T> {
        Floats::from_raw(self.0, cast(self.1))
    }

    /// The values that the bits have as int32s.
    #[inline(always)]
    pub fn as_integers(self) -> Floats<S, N> {
        let bits = self.to_float::<f32>();
        Floats(each!(i => self.0.integers_to_floats(bits.0[i])))
    }
}

macro_rules! bit_operators {
    ($($trait:ident $method:ident $function:ident,)*) => {$(
        impl<S: Simd, const N: usize> $trait for Bits<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Bits(self.0, each!(i => S::Words::$function(self.0, self.1[i], other.1[i])))
            }
        }

        impl<S: Simd, const N: usize> $trait<u32> for Bits<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: u32) -> Self {
                let other = S::Words::splat(self.0, other);
                Bits(self.0, each!(i => S::Words::$function(self.0, self.1[i], other)))
            }
        }
    )*};
}

bit_operators! {
    Add add plus,
    Sub sub minus,
    BitAnd bitand and,
    BitOr bitor or,
    BitXor bitxor xor,
}

impl<S: Simd, const N: usize> Shl<u32> for Bits<S, N> {
    type Output = Self;

    #[inline(always)]
    fn shl(self, amount: u32) -> Self {
        Bits(self.0, each!(i => S::Words::shift_left(self.0, self.1[i], amount)))
    }
}

impl<S: Simd, const N: usize> Shr<u32> for Bits<S, N> {
    type Output = Self;

    #[inline(always)]
    fn shr(self, amount: u32) -> Self {
        Bits(self.0, each!(i => S::Words::shift_right(self.0, self.1[i], amount)))
    }
}

impl<S: Simd, const N: usize> Shr for Bits<S, N> {
    type Output = Self;

    #[inline(always)]
    fn shr(self, amounts: Self) -> Self {
        Bits(self.0, each!(i => S::Words::shift_each_right(self.0, self.1[i], amounts.1[i])))
    }
}
