use crate::{Complex32, DType, Kind, bf16, f16};
use bytemuck::{Pod, Zeroable};
use std::fmt;

/// One number of any dtype, held without loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    Complex(Complex32),
}

impl Scalar {
    pub fn kind(self) -> Kind {
        match self {
            Scalar::Bool(_) => Kind::Bool,
            Scalar::Int(_) | Scalar::UInt(_) => Kind::Integer,
            Scalar::Float(_) => Kind::Float,
            Scalar::Complex(_) => Kind::Complex,
        }
    }

    #[inline(always)]
    pub fn to<T: Element>(self) -> T {
        T::from_scalar(self)
    }

    /// Whether an integer keeps its value in an integer dtype. True for every other pairing.
    pub fn fits(self, dtype: DType) -> bool {
        let value = match self {
            Scalar::Int(value) if dtype.kind() == Kind::Integer => i128::from(value),
            Scalar::UInt(value) if dtype.kind() == Kind::Integer => i128::from(value),
            _ => return true,
        };
        let count = 1i128 << (8 * dtype.size());
        let lowest = if dtype.is_unsigned() { 0 } else { -count / 2 };
        (lowest..lowest + count).contains(&value)
    }
}

impl<T: Element> From<T> for Scalar {
    fn from(value: T) -> Scalar {
        value.to_scalar()
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Bool(value) => value.fmt(f),
            Scalar::Int(value) => value.fmt(f),
            Scalar::UInt(value) => value.fmt(f),
            Scalar::Float(value) => value.fmt(f),
            Scalar::Complex(value) => value.fmt(f),
        }
    }
}

/// A boolean element: one byte, 0 or 1. Unlike `bool`, any byte is safe to hold in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(pub u8);

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Bool {
        Bool(value.into())
    }
}

/// The Rust type of one dtype. Conversions go through [`Scalar`], which the compiler folds away.
///
/// Integers wrap into narrower integers; floats truncate and saturate, with NaN giving 0; complex numbers
/// lose their imaginary part.
pub trait Element: Pod + PartialEq + Send + Sync + fmt::Debug {
    const DTYPE: DType;

    fn to_scalar(self) -> Scalar;

    fn from_scalar(scalar: Scalar) -> Self;

    #[inline(always)]
    fn cast<T: Element>(self) -> T {
        T::from_scalar(self.to_scalar())
    }
}

macro_rules! primitive_elements {
    ($($type:ty: $dtype:ident, $variant:ident;)*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                Scalar::$variant(self.into())
            }

            #[inline(always)]
            fn from_scalar(scalar: Scalar) -> Self {
                match scalar {
                    Scalar::Bool(value) => u8::from(value) as Self,
                    Scalar::Int(value) => value as Self,
                    Scalar::UInt(value) => value as Self,
                    Scalar::Float(value) => value as Self,
                    Scalar::Complex(value) => value.re as Self,
                }
            }
        }
    )*};
}

primitive_elements! {
    u8: U8, Int;
    u16: U16, Int;
    u32: U32, Int;
    u64: U64, UInt;
    i8: I8, Int;
    i16: I16, Int;
    i32: I32, Int;
    i64: I64, Int;
    f32: F32, Float;
    f64: F64, Float;
}

macro_rules! half_elements {
    ($($type:ty: $dtype:ident;)*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::Float(self.to_f32().into())
            }

            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                Self::from_f32(scalar.to())
            }
        }
    )*};
}

half_elements! {
    f16: F16;
    bf16: BF16;
}

impl Element for Bool {
    const DTYPE: DType = DType::Bool;

    #[inline(always)]
    fn to_scalar(self) -> Scalar {
        Scalar::Bool(self.0 != 0)
    }

    #[inline(always)]
    fn from_scalar(scalar: Scalar) -> Self {
        Bool::from(match scalar {
            Scalar::Bool(value) => value,
            Scalar::Int(value) => value != 0,
            Scalar::UInt(value) => value != 0,
            Scalar::Float(value) => value != 0.0,
            Scalar::Complex(value) => value.re != 0.0 || value.im != 0.0,
        })
    }
}

impl Element for Complex32 {
    const DTYPE: DType = DType::C64;

    #[inline(always)]
    fn to_scalar(self) -> Scalar {
        Scalar::Complex(self)
    }

    #[inline(always)]
    fn from_scalar(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Complex(value) => value,
            real => Complex32::new(real.to(), 0.0),
        }
    }
}

/// Evaluates the body with `$T` naming the Rust type of a dtype, for the listed dtypes.
#[macro_export]
macro_rules! with_type {
    ($dtype:expr, [$($variant:ident: $type:ty),*], $T:ident => $body:expr) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("no kernel computes in {other}"),
        }
    };
}

/// [`with_type`] over every dtype.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!($dtype, [
            Bool: $crate::Bool, U8: u8, U16: u16, U32: u32, U64: u64, I8: i8, I16: i16, I32: i32, I64: i64,
            F16: $crate::f16, BF16: $crate::bf16, F32: f32, F64: f64, C64: $crate::Complex32
        ], $T => $body)
    };
}
