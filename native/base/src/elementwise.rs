//! The table of elementwise operations: each one's name and dtype rule.
//!
//! A row may end with its body for GPUs: a C++ expression in `x`, or in `a` and `b`, of type `T`. It can call what
//! `operations.cuh` defines, which is where the other rows have their bodies.

use crate::{DType, Error, Kind, Result};

/// Which dtypes an operation takes, and what it converts them to first.
#[derive(Clone, Copy)]
enum Takes {
    Any,
    /// Anything but booleans.
    Number,
    /// Anything but complex numbers.
    Ordered,
    /// Integers and floats.
    Real,
    /// Floats and complex numbers; booleans and integers become float32.
    Inexact,
    /// Floats; booleans and integers become float32.
    Float,
    /// Booleans and integers.
    Bits,
    Integer,
    /// Anything, read as zero or non-zero.
    Truth,
}

impl Takes {
    #[inline(always)]
    fn operand(self, op: &'static str, dtype: DType) -> Result<DType> {
        let kind = dtype.kind();
        let expected = match self {
            Takes::Number if kind == Kind::Bool => "numbers",
            Takes::Ordered | Takes::Float if kind == Kind::Complex => "real values",
            Takes::Real if kind == Kind::Bool || kind == Kind::Complex => "integers or floats",
            Takes::Bits if kind > Kind::Integer => "booleans or integers",
            Takes::Integer if kind != Kind::Integer => "integers",
            Takes::Inexact | Takes::Float => return Ok(dtype.inexact()),
            Takes::Truth => return Ok(DType::Bool),
            _ => return Ok(dtype),
        };
        Err(Error::DType { op, dtype, expected })
    }
}

#[derive(Clone, Copy)]
enum Gives {
    Same,
    Bool,
    /// float32 for a complex operand, otherwise the same dtype.
    Real,
}

macro_rules! operations {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident $name:literal: $takes:ident -> $gives:ident $(= $formula:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $($variant,)*
        }

        impl $enum {
            /// Every operation, at the position of its discriminant.
            pub const ALL: &[$enum] = &[$($enum::$variant,)*];

            #[inline]
            pub const fn name(self) -> &'static str {
                match self {
                    $($enum::$variant => $name,)*
                }
            }

            pub fn gpu_formula(self) -> Option<&'static str> {
                match self {
                    $($enum::$variant => None$(.or(Some($formula)))?,)*
                }
            }

            /// The dtype that operands of this (promoted) dtype are converted to.
            #[inline]
            pub fn operand_dtype(self, dtype: DType) -> Result<DType> {
                let takes = match self {
                    $($enum::$variant => Takes::$takes,)*
                };
                takes.operand(self.name(), dtype)
            }

            #[inline]
            pub fn result_dtype(self, operand: DType) -> DType {
                let gives = match self {
                    $($enum::$variant => Gives::$gives,)*
                };
                match gives {
                    Gives::Bool => DType::Bool,
                    Gives::Real if operand == DType::C64 => DType::F32,
                    Gives::Same | Gives::Real => operand,
                }
            }
        }
    };
}

operations! {
    /// An elementwise function of one array.
    UnaryOp {
        Neg "neg": Number -> Same,
        Abs "abs": Any -> Real,
        Sign "sign": Number -> Same,
        Square "square": Any -> Same,
        Conj "conj": Any -> Same,
        Floor "floor": Ordered -> Same,
        Ceil "ceil": Ordered -> Same,
        Round "round": Any -> Same,
        Trunc "trunc": Ordered -> Same,
        Reciprocal "reciprocal": Inexact -> Same,
        Sqrt "sqrt": Inexact -> Same,
        Rsqrt "rsqrt": Inexact -> Same,
        Cbrt "cbrt": Float -> Same,
        Exp "exp": Inexact -> Same,
        Expm1 "expm1": Inexact -> Same,
        Log "log": Inexact -> Same,
        Log2 "log2": Inexact -> Same,
        Log10 "log10": Inexact -> Same,
        Log1p "log1p": Inexact -> Same,
        Sin "sin": Inexact -> Same,
        Cos "cos": Inexact -> Same,
        Tan "tan": Inexact -> Same,
        Asin "asin": Inexact -> Same,
        Acos "acos": Inexact -> Same,
        Atan "atan": Inexact -> Same,
        Sinh "sinh": Inexact -> Same,
        Cosh "cosh": Inexact -> Same,
        Tanh "tanh": Inexact -> Same,
        Asinh "asinh": Inexact -> Same,
        Acosh "acosh": Inexact -> Same,
        Atanh "atanh": Inexact -> Same,
        Erf "erf": Float -> Same,
        Erfinv "erfinv": Float -> Same = "::erfinv(x)",
        Gammaln "gammaln": Float -> Same = "::lgamma(x)",
        Relu "relu": Ordered -> Same,
        Sigmoid "sigmoid": Float -> Same,
        Silu "silu": Float -> Same = "x * sigmoid(x)",
        Gelu "gelu": Float -> Same,
        GeluTanh "geluTanh": Float -> Same = "x * sigmoid(x * (T(1.5957691216057308) + T(0.07135481627260025) * x * x))",
        Softplus "softplus": Float -> Same = "logAddExp(x, T(0))",
        IsNan "isNaN": Any -> Bool,
        IsInfinite "isInfinite": Any -> Bool,
        LogicalNot "logicalNot": Truth -> Bool,
        HardSwish "hardSwish": Float -> Same = "x * (minimum(maximum(x + 3, T(0)), T(6)) * (T(1) / 6))",
    }
}

operations! {
    /// An elementwise function of two arrays.
    BinaryOp {
        Add "add": Any -> Same,
        Sub "sub": Number -> Same,
        Mul "mul": Any -> Same,
        Div "div": Inexact -> Same,
        FloorDivide "floorDivide": Real -> Same,
        Mod "mod": Real -> Same,
        Pow "pow": Number -> Same,
        Maximum "maximum": Ordered -> Same,
        Minimum "minimum": Ordered -> Same,
        Atan2 "atan2": Float -> Same,
        Xlogy "xlogy": Float -> Same = "a == 0 && b == b ? T(0) : a * log(b)",
        LogAddExp "logAddExp": Float -> Same,
        Eq "eq": Any -> Bool,
        Neq "neq": Any -> Bool,
        Lt "lt": Ordered -> Bool,
        Lte "lte": Ordered -> Bool,
        Gt "gt": Ordered -> Bool,
        Gte "gte": Ordered -> Bool,
        LogicalAnd "logicalAnd": Truth -> Bool,
        LogicalOr "logicalOr": Truth -> Bool,
        LogicalXor "logicalXor": Truth -> Bool,
        BitwiseAnd "bitwiseAnd": Bits -> Same,
        BitwiseOr "bitwiseOr": Bits -> Same,
        BitwiseXor "bitwiseXor": Bits -> Same,
        LeftShift "leftShift": Integer -> Same,
        RightShift "rightShift": Integer -> Same,
        Hypot "hypot": Float -> Same,
        LeakyRelu "leakyRelu": Float -> Same = "a > 0 ? a : a * b",
        ReplaceNan "replaceNaN": Float -> Same = "a == a ? a : b",
        ReplaceInfinity "replaceInfinity": Float -> Same = "a - a == 0 || a != a ? a : a > 0 ? b : -b",
        Elu "elu": Float -> Same = "a <= 0 ? ::expm1(a) * b : a",
    }
}

impl BinaryOp {
    pub fn is_comparison(self) -> bool {
        use BinaryOp::*;
        matches!(self, Eq | Neq | Lt | Lte | Gt | Gte)
    }

    /// Whether wrapping an integer operand into the result's dtype first leaves the result unchanged.
    pub fn is_modular(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Sub | Mul | BitwiseAnd | BitwiseOr | BitwiseXor)
    }
}
