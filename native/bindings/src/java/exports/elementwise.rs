//! Elementwise operations. All but the commonest share natives that take an op code.

use crate::java::convert::number;
use crate::registry::Handle;
use corten::ops::{self, Operand};
use corten::{BinaryOp, Tensor, UnaryOp};

/// Java passes an array, or a null handle and a number.
pub(super) fn operand(array: &Option<Tensor>, is_double: bool, bits: i64) -> Operand<'_> {
    array.as_ref().map_or(Operand::Number(number(is_double, bits)), Operand::Tensor)
}

natives! {
    fn add(a: Tensor, b: Tensor) -> Tensor { ops::add(&a, &b) }
    fn sub(a: Tensor, b: Tensor) -> Tensor { ops::sub(&a, &b) }
    fn mul(a: Tensor, b: Tensor) -> Tensor { ops::mul(&a, &b) }
    fn div(a: Tensor, b: Tensor) -> Tensor { ops::div(&a, &b) }
    fn unary(op: UnaryOp, x: Tensor) -> Tensor { ops::unary(op, &x) }
    fn binary(op: BinaryOp, a: Tensor, b: Tensor) -> Tensor { ops::binary(op, &a, &b) }

    fn binaryWithNumber(op: BinaryOp, x: Tensor, is_double: bool, bits: i64, reversed: bool) -> Tensor {
        let other = number(is_double, bits);
        if reversed { ops::binary_reversed(op, &x, other) } else { ops::binary(op, &x, other) }
    }

    fn unaryInPlace(op: UnaryOp, target: Handle) -> () { target.update(|value| ops::unary_in_place(op, value)) }

    fn binaryInPlace(op: BinaryOp, target: Handle, other: Option<Tensor>, is_double: bool, bits: i64, reversed: bool) -> () {
        target.update(|value| ops::binary_in_place(op, value, operand(&other, is_double, bits), reversed))
    }

    fn select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor { ops::select(&condition, &a, &b) }

    fn clip(x: Tensor, low_is_double: bool, low: i64, high_is_double: bool, high: i64) -> Tensor {
        ops::clip(&x, Some(number(low_is_double, low).into()), Some(number(high_is_double, high).into()))
    }
}
