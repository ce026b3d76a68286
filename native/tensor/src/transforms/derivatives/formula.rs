//! Operators on tensors, so that a derivative reads like its formula. The first error carries through.

use crate::Tensor;
use crate::ops::{self, Operand, Over};
use corten_base::{BinaryOp, Result, UnaryOp};
use std::ops::{Add, Div, Mul, Neg, Sub};

pub(super) struct Formula(pub Result<Tensor>);

pub(super) fn of(x: &Tensor) -> Formula {
    Formula(Ok(x.clone()))
}

/// The right side of an operator.
pub(super) trait Term {
    fn with(self, work: impl FnOnce(Operand) -> Result<Tensor>) -> Result<Tensor>;
}

impl Term for f64 {
    fn with(self, work: impl FnOnce(Operand) -> Result<Tensor>) -> Result<Tensor> {
        work(self.into())
    }
}

impl Term for &Tensor {
    fn with(self, work: impl FnOnce(Operand) -> Result<Tensor>) -> Result<Tensor> {
        work(self.into())
    }
}

impl Term for Formula {
    fn with(self, work: impl FnOnce(Operand) -> Result<Tensor>) -> Result<Tensor> {
        work(Operand::Tensor(&self.0?))
    }
}

impl Formula {
    pub fn then(self, work: impl FnOnce(&Tensor) -> Result<Tensor>) -> Formula {
        Formula(self.0.and_then(|x| work(&x)))
    }

    pub fn map(self, op: UnaryOp) -> Formula {
        self.then(|x| ops::unary(op, x))
    }

    pub fn combine(self, op: BinaryOp, other: impl Term) -> Formula {
        self.then(|x| other.with(|other| ops::binary(op, x, other)))
    }

    pub fn square(self) -> Formula {
        self.map(UnaryOp::Square)
    }

    pub fn conj(self) -> Formula {
        self.then(|x| {
            if x.dtype() == corten_base::DType::C64 { ops::unary(UnaryOp::Conj, x) } else { Ok(x.clone()) }
        })
    }

    /// This where the condition holds, and `other` elsewhere.
    pub fn only_if(self, condition: Formula, other: impl Term) -> Formula {
        self.then(|x| other.with(|other| ops::select(&condition.0?, x, other)))
    }

    /// Over the last axis, which stays.
    pub fn row_sum(self) -> Formula {
        self.then(|x| ops::sum(x, Over::axes(&[-1]).kept()))
    }

    /// Over the last axis, which stays.
    pub fn row_mean(self) -> Formula {
        self.then(|x| ops::mean(x, Over::axes(&[-1]).kept()))
    }

    pub fn transposed(self) -> Formula {
        self.then(|x| ops::swap_axes(x, -1, -2))
    }

    pub fn adjoint(self) -> Formula {
        self.conj().transposed()
    }

    /// The matrix product.
    pub fn dot(self, other: Formula) -> Formula {
        self.then(|x| ops::matmul(x, &other.0?))
    }

    /// The inverse of this matrix times the other.
    pub fn solve(self, other: Formula) -> Formula {
        self.then(|x| ops::solve(x, &other.0?))
    }

    /// The elements at and below a diagonal.
    pub fn lower(self, offset: i64) -> Formula {
        self.then(|x| ops::triangle(x, offset, false))
    }
}

macro_rules! operators {
    ($($op:ident $method:ident,)*) => {$(
        impl<T: Term> $op<T> for Formula {
            type Output = Formula;

            fn $method(self, other: T) -> Formula {
                self.combine(BinaryOp::$op, other)
            }
        }

        impl $op<Formula> for f64 {
            type Output = Formula;

            fn $method(self, other: Formula) -> Formula {
                other.then(|x| ops::binary_reversed(BinaryOp::$op, x, self))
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

impl Neg for Formula {
    type Output = Formula;

    fn neg(self) -> Formula {
        self.map(UnaryOp::Neg)
    }
}
