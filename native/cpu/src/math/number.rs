//! Arithmetic on the few types that kernels compute in.

use crate::simd::Lane;
use corten_base::{Bool, Complex32, Element};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub};

pub(crate) trait Number: Element {
    const ZERO: Self;
    const ONE: Self;

    fn plus(self, other: Self) -> Self;

    fn times(self, other: Self) -> Self;
}

pub(crate) trait Ordered: Number + PartialOrd {
    const LOWEST: Self;
    const HIGHEST: Self;

    /// An integer in the same order as the values, with NaN above all else and both zeros equal. It uses no
    /// more bits than the type has.
    fn key(self) -> u64;

    #[inline(always)]
    #[allow(clippy::eq_op)]
    fn is_nan(self) -> bool {
        self != self
    }

    /// NaN wins.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (self > other) | self.is_nan() { self } else { other }
    }

    /// NaN wins.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (self < other) | self.is_nan() { self } else { other }
    }
}

pub(crate) trait Real:
    Ordered
    + Lane
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + MulAssign
{
}

impl Real for f32 {}

impl Real for f64 {}

macro_rules! numbers {
    ($($type:ty: $zero:expr, $one:expr, |$a:ident, $b:ident| $plus:expr, $times:expr;)*) => {$(
        impl Number for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline(always)]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline(always)]
            fn times(self, $b: Self) -> Self {
                let $a = self;
                $times
            }
        }
    )*};
}

numbers! {
    Bool: Bool(0), Bool(1), |a, b| Bool(a.0 | b.0), Bool(a.0 & b.0);
    u8: 0, 1, |a, b| a.wrapping_add(b), a.wrapping_mul(b);
    i32: 0, 1, |a, b| a.wrapping_add(b), a.wrapping_mul(b);
    i64: 0, 1, |a, b| a.wrapping_add(b), a.wrapping_mul(b);
    u64: 0, 1, |a, b| a.wrapping_add(b), a.wrapping_mul(b);
    f32: 0.0, 1.0, |a, b| a + b, a * b;
    f64: 0.0, 1.0, |a, b| a + b, a * b;
    Complex32: Complex32::ZERO, Complex32::ONE, |a, b| a + b, a * b;
}

macro_rules! ordered {
    ($($type:ty: $lowest:expr, $highest:expr, |$x:ident| $key:expr;)*) => {$(
        impl Ordered for $type {
            const LOWEST: Self = $lowest;
            const HIGHEST: Self = $highest;

            #[inline(always)]
            fn key(self) -> u64 {
                let $x = self;
                u64::from($key)
            }
        }
    )*};
}

/// Flips every bit of a negative float and the sign bit of a positive one. Adding zero turns -0 into 0.
macro_rules! float_key {
    ($x:ident, $unsigned:ty, $signed:ty) => {{
        let bits = ($x + 0.0).to_bits() as $signed;
        let flip = (bits >> (<$signed>::BITS - 1)) | <$signed>::MIN;
        if $x.is_nan() { <$unsigned>::MAX } else { (bits ^ flip) as $unsigned }
    }};
}

ordered! {
    Bool: Bool(0), Bool(1), |x| x.0;
    u8: 0, u8::MAX, |x| x;
    i32: i32::MIN, i32::MAX, |x| (x ^ i32::MIN) as u32;
    i64: i64::MIN, i64::MAX, |x| (x ^ i64::MIN) as u64;
    u64: 0, u64::MAX, |x| x;
    f32: f32::NEG_INFINITY, f32::INFINITY, |x| float_key!(x, u32, i32);
    f64: f64::NEG_INFINITY, f64::INFINITY, |x| float_key!(x, u64, i64);
}

/// Evaluates the body with `$T` as the [`Number`] that a dtype is computed in.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        corten_base::with_type!($dtype.compute(), [
            Bool: corten_base::Bool, U8: u8, I32: i32, I64: i64, U64: u64, F32: f32, F64: f64,
            C64: corten_base::Complex32
        ], $T => $body)
    };
}

/// Evaluates the body with `$T` as the [`Ordered`] type that a dtype is computed in.
macro_rules! with_ordered {
    ($dtype:expr, $T:ident => $body:expr) => {
        corten_base::with_type!($dtype.compute(), [
            Bool: corten_base::Bool, U8: u8, I32: i32, I64: i64, U64: u64, F32: f32, F64: f64
        ], $T => $body)
    };
}

/// Evaluates the body with `$T` as the [`Real`] that a dtype is computed in.
macro_rules! with_real {
    ($dtype:expr, $T:ident => $body:expr) => {
        corten_base::with_type!($dtype.compute(), [F32: f32, F64: f64], $T => $body)
    };
}

/// Evaluates the body with `$T` as the unsigned integer of a dtype's size, for kernels that only move values.
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use corten_base::DType::{U8, U16, U32, U64};
        let bits = [U8, U16, U32, U64][$dtype.size().ilog2() as usize];
        corten_base::with_type!(bits, [U8: u8, U16: u16, U32: u32, U64: u64], $T => $body)
    }};
}

/// Evaluates the body with `$T` as a dtype's compute type, `$identity` as the neutral value of a `ReduceOp`
/// and `$combine` as its function.
macro_rules! with_fold {
    ($op:expr, $dtype:expr, $T:ident, $identity:ident, $combine:ident => $body:expr) => {{
        use corten_base::ReduceOp;
        use $crate::math::number::{Number, Ordered};
        match $op {
            ReduceOp::Sum => with_number!($dtype, $T => {
                let ($identity, $combine) = (<$T as Number>::ZERO, <$T>::plus);
                $body
            }),
            ReduceOp::Prod => with_number!($dtype, $T => {
                let ($identity, $combine) = (<$T as Number>::ONE, <$T>::times);
                $body
            }),
            ReduceOp::Max => with_ordered!($dtype, $T => {
                let ($identity, $combine) = (<$T>::LOWEST, <$T>::larger);
                $body
            }),
            ReduceOp::Min => with_ordered!($dtype, $T => {
                let ($identity, $combine) = (<$T>::HIGHEST, <$T>::smaller);
                $body
            }),
        }
    }};
}
