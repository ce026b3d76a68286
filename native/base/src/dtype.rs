use crate::Scalar;
use std::fmt;

/// The type of a tensor's elements. The discriminants cross the native boundary, so their order is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    C64,
}

/// Families of dtypes, in the order in which they win a promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
}

use DType::*;

impl DType {
    pub const ALL: [DType; 14] = [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64];

    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Bool | U8 | I8 => 1,
            U16 | I16 | F16 | BF16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 | C64 => 8,
        }
    }

    #[inline]
    pub const fn kind(self) -> Kind {
        match self {
            Bool => Kind::Bool,
            U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => Kind::Integer,
            F16 | BF16 | F32 | F64 => Kind::Float,
            C64 => Kind::Complex,
        }
    }

    /// Floats and complex numbers, which are the dtypes that have derivatives.
    #[inline]
    pub const fn is_inexact(self) -> bool {
        matches!(self.kind(), Kind::Float | Kind::Complex)
    }

    pub const fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    /// The dtype that kernels compute in. Keeping these few keeps the library small.
    #[inline]
    pub const fn compute(self) -> DType {
        match self {
            I8 | I16 | U16 => I32,
            U32 => I64,
            F16 | BF16 => F32,
            wide => wide,
        }
    }

    /// The dtype of a result that has fractions: float32 for booleans and integers.
    #[inline]
    pub fn inexact(self) -> DType {
        if self.kind() < Kind::Float { F32 } else { self }
    }

    /// The dtype of a sum or product: 64 bits wide for booleans and integers.
    pub fn accumulated(self) -> DType {
        if self.kind() < Kind::Float && self != U64 { I64 } else { self }
    }

    /// The dtype in which two arrays combine. The higher kind wins whatever its width, as in PyTorch.
    #[inline(always)]
    pub fn promote(self, other: DType) -> DType {
        if self == other { self } else { self.promote_other(other) }
    }

    fn promote_other(self, other: DType) -> DType {
        if self.kind() != other.kind() {
            return if self.kind() > other.kind() { self } else { other };
        }
        let (narrow, wide) = if self.size() < other.size() { (self, other) } else { (other, self) };
        if self.kind() == Kind::Float {
            return if narrow.size() == wide.size() { F32 } else { wide };
        }
        if narrow.size() < wide.size() && (narrow.is_unsigned() || !wide.is_unsigned()) {
            return wide;
        }
        match wide.size() {
            1 => I16,
            2 => I32,
            4 => I64,
            _ => F64,
        }
    }

    /// The dtype in which an array combines with a plain number, which only counts by its kind.
    pub fn promote_weak(self, scalar: Scalar) -> DType {
        match scalar.kind() {
            kind if kind <= self.kind() => self,
            Kind::Complex => C64,
            Kind::Float => F32,
            _ => I64,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Bool => "boolean",
            U8 => "uint8",
            U16 => "uint16",
            U32 => "uint32",
            U64 => "uint64",
            I8 => "int8",
            I16 => "int16",
            I32 => "int32",
            I64 => "int64",
            F16 => "float16",
            BF16 => "bfloat16",
            F32 => "float32",
            F64 => "float64",
            C64 => "complex64",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promotion_is_symmetric_and_follows_the_table() {
        for a in DType::ALL {
            for b in DType::ALL {
                assert_eq!(a.promote(b), b.promote(a), "{a} with {b}");
            }
        }
        let table = [
            (Bool, U8, U8),
            (U8, I8, I16),
            (U8, I16, I16),
            (U16, I8, I32),
            (U32, I32, I64),
            (U8, U64, U64),
            (U64, I8, F64),
            (I64, F32, F32),
            (I64, F16, F16),
            (F16, BF16, F32),
            (BF16, F64, F64),
            (F64, C64, C64),
        ];
        for (a, b, expected) in table {
            assert_eq!(a.promote(b), expected, "{a} with {b}");
        }
    }

    #[test]
    fn numbers_are_weakly_typed() {
        assert_eq!(F16.promote_weak(Scalar::Float(0.5)), F16);
        assert_eq!(U8.promote_weak(Scalar::Int(3)), U8);
        assert_eq!(I64.promote_weak(Scalar::Float(0.5)), F32);
        assert_eq!(Bool.promote_weak(Scalar::Int(1)), I64);
    }
}
