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
    fn add(a: Handle, b: Handle) -> Tensor { a.combine(b, |a, b| ops::add(a, b)) }
    fn sub(a: Handle, b: Handle) -> Tensor { a.combine(b, |a, b| ops::sub(a, b)) }
    fn mul(a: Handle, b: Handle) -> Tensor { a.combine(b, |a, b| ops::mul(a, b)) }
    fn div(a: Handle, b: Handle) -> Tensor { a.combine(b, |a, b| ops::div(a, b)) }
    fn unary(op: UnaryOp, x: Tensor) -> Tensor { ops::unary(op, &x) }
    fn binary(op: BinaryOp, a: Handle, b: Handle) -> Tensor { a.combine(b, |a, b| ops::binary(op, a, b)) }

    fn binaryWithNumber(op: BinaryOp, x: Tensor, is_double: bool, bits: i64, reversed: bool) -> Tensor {
        let other = number(is_double, bits);
        if reversed { ops::binary_reversed(op, &x, other) } else { ops::binary(op, &x, other) }
    }

    fn unaryInPlace(op: UnaryOp, target: Handle) -> () { target.update(|value| ops::unary_in_place(op, value)) }

    fn binaryInPlace(op: BinaryOp, target: Handle, other: i64, is_double: bool, bits: i64, reversed: bool) -> () {
        let other = Handle(other as u64);
        let given = (other.0 != 0 && other != target).then(|| other.get()).transpose()?;
        target.with_cell(|cell| {
            let other = if other == target { Some(cell.read()) } else { given };
            cell.update(|value| ops::binary_in_place(op, value, operand(&other, is_double, bits), reversed))
        })
    }

    fn select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor { ops::select(&condition, &a, &b) }

    fn selectRows(condition: Tensor, a: Tensor, b: Tensor) -> Tensor { ops::select_rows(&condition, &a, &b) }

    fn clip(x: Tensor, low_is_double: bool, low: i64, high_is_double: bool, high: i64) -> Tensor {
        ops::clip(&x, Some(number(low_is_double, low).into()), Some(number(high_is_double, high).into()))
    }

    fn clipBetween(x: Tensor, low: Option<Tensor>, high: Option<Tensor>) -> Tensor {
        ops::clip(&x, low.as_ref().map(Operand::Tensor), high.as_ref().map(Operand::Tensor))
    }

    fn isClose(a: Tensor, b: Tensor, relative: f64, absolute: f64, equal_nan: bool) -> Tensor {
        ops::is_close(&a, &b, relative, absolute, equal_nan)
    }

    fn allClose(a: Tensor, b: Tensor, relative: f64, absolute: f64, equal_nan: bool) -> bool {
        all_true(&ops::is_close(&a, &b, relative, absolute, equal_nan)?)
    }

    fn arrayEqual(a: Tensor, b: Tensor, equal_nan: bool) -> bool { all_true(&ops::array_equal(&a, &b, equal_nan)?) }

    fn allEqual(x: Tensor, is_double: bool, bits: i64) -> bool {
        all_true(&ops::binary(BinaryOp::Eq, &x, number(is_double, bits))?)
    }

    fn nanToNum(x: Tensor, nan: f64, replacements: bool, positive: f64, negative: f64) -> Tensor {
        ops::nan_to_num(&x, nan, replacements.then_some(positive), replacements.then_some(negative))
    }

    fn divMod(a: Tensor, b: Tensor) -> Vec<Tensor> {
        Ok(vec![ops::binary(BinaryOp::FloorDivide, &a, &b)?, ops::binary(BinaryOp::Mod, &a, &b)?])
    }

    fn round(x: Tensor, decimals: i32) -> Tensor { ops::round(&x, decimals) }
    fn softSign(x: Tensor) -> Tensor { ops::soft_sign(&x) }
    fn leakyRelu(x: Tensor, slope: f64) -> Tensor { ops::leaky_relu(&x, slope) }
    fn prelu(x: Tensor, slopes: Tensor) -> Tensor { ops::prelu(&x, &slopes) }
    fn elu(x: Tensor, alpha: f64) -> Tensor { ops::elu(&x, alpha, 1.0) }
    fn selu(x: Tensor) -> Tensor { ops::selu(&x) }
    fn swish(x: Tensor, beta: f64) -> Tensor { ops::swish(&x, beta) }
    fn mish(x: Tensor) -> Tensor { ops::mish(&x) }
}

fn all_true(flags: &Tensor) -> corten::Result<bool> {
    Ok(ops::all(flags, ops::Over::ALL)?.item()?.to::<u8>() != 0)
}
