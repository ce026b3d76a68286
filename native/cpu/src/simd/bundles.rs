//! Several vectors as one, with the comparisons and bits that the vector maths needs.
//!
//! A polynomial is one long chain of dependent steps. Taking each step on four vectors fills the pipelines.

use super::{F32s, Lane, Lanes, Simd};
use crate::simd::tables::Table;
use bytemuck::cast;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

/// The most vectors in a [`Floats`].
pub(crate) const BUNDLE: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Floats<S: Simd, const N: usize, T: Lane = f32>(pub [Lanes<T, S>; N]);

/// A comparison's result in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Mask<S: Simd, const N: usize, T: Lane>([T::Mask<S>; N]);

/// The lanes' bits, as 32-bit words. Arithmetic wraps, and stays within a word.
#[derive(Clone, Copy)]
pub(crate) struct Bits<S: Simd, const N: usize>(S, [S::u32s; N]);

/// An array of the body's value for each vector.
macro_rules! each {
    ($index:ident => $body:expr) => {
        each!($index => $body; 1 2 3)
    };
    ($index:ident => $body:expr; $($value:literal)+) => {{
        const { assert!(N <= BUNDLE) };
        let $index = 0;
        let first = $body;
        let mut all = [first; N];
        $(if let Some(slot) = all.get_mut($value) {
            let $index: usize = $value % N;
            *slot = $body;
        })+
        all
    }};
}

/// Vectors, or a number that stands for itself in every lane.
pub(crate) trait Operand<S: Simd, T: Lane>: Copy {
    fn at(self, simd: S, index: usize) -> Lanes<T, S>;
}

impl<S: Simd, T: Lane> Operand<S, T> for f32 {
    #[inline(always)]
    fn at(self, simd: S, _: usize) -> Lanes<T, S> {
        Lanes::splat(simd, T::nearest(self.into()))
    }
}

impl<S: Simd, T: Lane> Operand<S, T> for f64 {
    #[inline(always)]
    fn at(self, simd: S, _: usize) -> Lanes<T, S> {
        Lanes::splat(simd, T::nearest(self))
    }
}

impl<S: Simd, const N: usize, T: Lane> Operand<S, T> for Floats<S, N, T> {
    #[inline(always)]
    fn at(self, _: S, index: usize) -> Lanes<T, S> {
        self.0[index]
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident,)*) => {$(
        impl<S: Simd, const N: usize, T: Lane, R: Operand<S, T>> $trait<R> for Floats<S, N, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Floats(each!(i => self.0[i].$method(other.at(self.simd(), i))))
            }
        }
    )*};
}

operators! {
    Add add,
    Sub sub,
    Mul mul,
    Div div,
}

impl<S: Simd, const N: usize, T: Lane> Neg for Floats<S, N, T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        (self.to_bits() ^ self.constant(-0.0).to_bits()).to_float()
    }
}

macro_rules! comparisons {
    ($($name:ident $function:ident,)*) => {$(
        #[inline(always)]
        pub fn $name(self, other: impl Operand<S, T>) -> Mask<S, N, T> {
            Mask(each!(i => T::$function(self.simd(), self.0[i].1, other.at(self.simd(), i).1)))
        }
    )*};
}

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    pub const LEN: usize = N * Lanes::<T, S>::LEN;

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Floats([Lanes::splat(simd, value); N])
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

    comparisons! {
        equals equal_lanes,
        is_above lanes_above,
        is_at_least lanes_at_least,
    }

    #[inline(always)]
    pub fn is_below(self, other: impl Operand<S, T>) -> Mask<S, N, T> {
        self.constant(other).is_above(self)
    }

    /// As many vectors of another value.
    #[inline(always)]
    pub fn constant(self, value: impl Operand<S, T>) -> Self {
        Floats(each!(i => value.at(self.simd(), i)))
    }

    #[inline(always)]
    pub fn mul_add(self, factor: impl Operand<S, T>, term: impl Operand<S, T>) -> Self {
        Floats(each!(i => self.0[i].mul_add(factor.at(self.simd(), i), term.at(self.simd(), i))))
    }

    /// Either operand where one is NaN, depending on the CPU.
    #[inline(always)]
    pub fn min(self, other: impl Operand<S, T>) -> Self {
        Floats(each!(i => self.0[i].min(other.at(self.simd(), i))))
    }

    #[inline(always)]
    pub fn max(self, other: impl Operand<S, T>) -> Self {
        Floats(each!(i => self.0[i].max(other.at(self.simd(), i))))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        (self.to_bits() & (self.constant(-0.0).to_bits() ^ u32::MAX)).to_float()
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Floats(each!(i => self.0[i].with(T::root(self.simd(), self.0[i].1))))
    }

    /// Times two to a power that is rounded down, where the instruction set can do that in one step.
    #[inline(always)]
    pub fn scaled(self, power: Self) -> Option<Self> {
        Some(Floats(each!(i => self.simd().scaled(self.0[i], power.0[i])?)))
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
        Bits(self.simd(), each!(i => cast(self.0[i].1)))
    }

    /// These values, with `other` in the lanes where the mask holds.
    #[inline(always)]
    pub fn replace(self, mask: Mask<S, N, T>, other: impl Operand<S, T>) -> Self {
        let simd = self.simd();
        Floats(each!(i => self.0[i].with(T::choose(simd, mask.0[i], other.at(simd, i).1, self.0[i].1))))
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
        Floats(each!(i => Lanes(self.0, cast(self.1[i]))))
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
                Bits(self.0, each!(i => self.0.$function(self.1[i], other.1[i])))
            }
        }

        impl<S: Simd, const N: usize> $trait<u32> for Bits<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: u32) -> Self {
                self.$method(Bits(self.0, [self.0.splat_u32s(other); N]))
            }
        }
    )*};
}

bit_operators! {
    Add add add_u32s,
    Sub sub sub_u32s,
    BitAnd bitand and_u32s,
    BitOr bitor or_u32s,
    BitXor bitxor xor_u32s,
    Shl shl wrapping_dyn_shl_u32s,
    Shr shr shift_right,
}
