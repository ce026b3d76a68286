//! Operations on each element by itself.

use super::{broadcast_to, cast};
use crate::apply::{apply, apply_binary, apply_in_place};
use crate::transforms::{Transpose, at_once, vjp, with_pullback};
use crate::{Tensor, memory_order, profile};
use corten_base::shape::check_broadcasts_to;
use corten_base::{BinaryOp, DType, Kind, Primitive, Result, Scalar, UnaryOp, ensure};
use corten_cpu::{Activation, Output, View};

/// The other side of a binary operation: a tensor, or a plain number, which is weakly typed.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Tensor(&'a Tensor),
    Number(Scalar),
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        Operand::Tensor(tensor)
    }
}

impl<T: Into<Scalar>> From<T> for Operand<'_> {
    fn from(number: T) -> Self {
        Operand::Number(number.into())
    }
}

impl Operand<'_> {
    /// The dtype in which this combines with an array of `dtype`.
    #[inline]
    pub(crate) fn promote(self, dtype: DType) -> DType {
        match self {
            Operand::Tensor(tensor) => dtype.promote(tensor.dtype()),
            Operand::Number(number) => dtype.promote_weak(number),
        }
    }

    /// A tensor as it is, or a number as a rank-0 tensor of a dtype that must be able to hold it.
    pub(crate) fn to_tensor(self, op: &'static str, dtype: DType) -> Result<Tensor> {
        match self {
            Operand::Tensor(tensor) => Ok(tensor.clone()),
            Operand::Number(number) => {
                ensure!(number.fits(dtype), op, "{number} is out of range for {dtype}");
                Tensor::scalar(number, dtype)
            }
        }
    }
}

/// Calls `finish` with the dtype in which `x` and `other` combine, and `other` as a tensor.
#[inline(always)]
fn with_operand<R>(
    op: BinaryOp,
    dtype: DType,
    other: Operand,
    finish: impl FnOnce(DType, &Tensor) -> Result<R>,
) -> Result<R> {
    let common = op.operand_dtype(other.promote(dtype))?;
    let held;
    let (common, other) = match other {
        Operand::Tensor(tensor) => (common, tensor),
        Operand::Number(number) => {
            held = hold_number(op, dtype, common, number)?;
            (held.0, &held.1)
        }
    };
    finish(common, other)
}

/// The dtype in which an array of `dtype` really combines with a number, and the number as a tensor.
fn hold_number(op: BinaryOp, dtype: DType, mut common: DType, number: Scalar) -> Result<(DType, Tensor)> {
    if op.is_comparison()
        && dtype.kind() < Kind::Float
        && (common.kind() == Kind::Float || !number.fits(common))
    {
        // A comparison has a right answer even where the array's dtype cannot hold the number.
        common = DType::F64;
    }
    // Arithmetic on half-precision arrays uses the number at the precision of the computation.
    let held = if common.kind() == Kind::Float && !op.is_comparison() { common.compute() } else { common };
    Ok((
        common,
        if op.is_modular() {
            Tensor::scalar(number, held)?
        } else {
            Operand::Number(number).to_tensor(op.name(), held)?
        },
    ))
}

pub fn unary(op: UnaryOp, x: &Tensor) -> Result<Tensor> {
    apply(&Primitive::Unary(op, op.operand_dtype(x.dtype())?), &[x])
}

#[inline]
pub fn binary<'a>(op: BinaryOp, x: &Tensor, other: impl Into<Operand<'a>>) -> Result<Tensor> {
    combine(op, x, other.into())
}

/// One copy serves every caller, which keeps the build short.
#[inline(never)]
fn combine(op: BinaryOp, x: &Tensor, other: Operand) -> Result<Tensor> {
    with_operand(
        op,
        x.dtype(),
        other,
        #[inline(always)]
        |dtype, other| {
            if op.is_comparison()
                && dtype == DType::F64
                && [x, other].iter().all(|x| x.dtype().kind() == Kind::Integer)
            {
                return compare_mixed_signs(op, x, other);
            }
            apply_binary(op, dtype, x, other)
        },
    )
}

/// No integer type holds both uint64 and a signed type, and float64 tells them apart only where one is negative.
fn compare_mixed_signs(op: BinaryOp, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let is_negative = binary(BinaryOp::Lt, if a.dtype().is_unsigned() { b } else { a }, 0)?;
    let compare_as = |dtype| apply(&Primitive::Binary(op, dtype), &[a, b]);
    select(&is_negative, &compare_as(DType::F64)?, &compare_as(DType::U64)?)
}

/// [`binary`] with `other` on the left.
pub fn binary_reversed<'a>(op: BinaryOp, x: &Tensor, other: impl Into<Operand<'a>>) -> Result<Tensor> {
    with_operand(op, x.dtype(), other.into(), |dtype, other| {
        apply(&Primitive::Binary(op, dtype), &[other, x])
    })
}

macro_rules! named_binary_operations {
    ($($name:ident: $op:ident,)*) => {$(
        #[inline]
        pub fn $name<'a>(x: &Tensor, other: impl Into<Operand<'a>>) -> Result<Tensor> {
            binary(BinaryOp::$op, x, other)
        }
    )*};
}

named_binary_operations! {
    add: Add,
    sub: Sub,
    mul: Mul,
    div: Div,
    maximum: Maximum,
    minimum: Minimum,
}

/// An update in place keeps the target's dtype, so it may narrow a result but not change its kind.
fn check_storable(op: &'static str, result: DType, target: DType) -> Result<()> {
    ensure!(
        result.kind() <= target.kind(),
        op,
        "cannot store a {result} result in place in a {target} array"
    );
    Ok(())
}

pub fn unary_in_place(op: UnaryOp, target: &mut Tensor) -> Result<()> {
    let dtype = op.operand_dtype(target.dtype())?;
    check_storable(op.name(), op.result_dtype(dtype), target.dtype())?;
    apply_in_place(&Primitive::Unary(op, dtype), target, &[])
}

/// `target = target op other`, or `other op target` if `reversed`.
pub fn binary_in_place(op: BinaryOp, target: &mut Tensor, other: Operand, reversed: bool) -> Result<()> {
    with_operand(op, target.dtype(), other, |dtype, other| {
        check_storable(op.name(), op.result_dtype(dtype), target.dtype())?;
        check_broadcasts_to(op.name(), other.shape(), target.shape())?;
        let primitive = Primitive::Binary(op, dtype);
        if !reversed {
            return apply_in_place(&primitive, target, &[other]);
        }
        crate::devices::replace(target, cast(&apply(&primitive, &[other, target])?, target.dtype())?)
    })
}

/// `x` where the condition is non-zero and `other` elsewhere. All three broadcast.
pub fn select<'a>(condition: &Tensor, x: &Tensor, other: impl Into<Operand<'a>>) -> Result<Tensor> {
    let other = other.into();
    let dtype = other.promote(x.dtype());
    apply(&Primitive::Select(dtype), &[condition, x, &other.to_tensor("where", dtype)?])
}

/// Limits values to a range. The upper bound wins where the two cross.
pub fn clip(x: &Tensor, low: Option<Operand>, high: Option<Operand>) -> Result<Tensor> {
    let dtype =
        super::real("clip", low.iter().chain(&high).fold(x.dtype(), |dtype, bound| bound.promote(dtype)))?;
    let limit = |bound: Option<Operand>, is_low: bool| match bound {
        // A bound beyond the dtype's own range limits nothing.
        Some(Operand::Number(number)) if !number.fits(dtype) && (number.to::<f64>() < 0.0) == is_low => {
            Ok(None)
        }
        _ => bound.map(|bound| cast(&bound.to_tensor("clip", dtype)?, dtype)).transpose(),
    };
    match (limit(low, true)?, limit(high, false)?) {
        (None, None) => cast(x, dtype),
        (Some(low), None) => maximum(&cast(x, dtype)?, &low),
        (None, Some(high)) => minimum(&cast(x, dtype)?, &high),
        (Some(low), Some(high)) => between([cast(x, dtype)?, low, high]),
    }
}

/// Runs a kernel of a dense array and two single numbers. None where that would go past a transform or the profile.
pub(super) fn with_numbers(
    all: &[Tensor; 3],
    kernel: fn([View; 3], &mut Output) -> Result<()>,
) -> Option<Result<Tensor>> {
    let [x, first, second] = all;
    if x.size() == 0
        || first.rank() + second.rank() > 0
        || !all.iter().all(Tensor::is_dense)
        || profile::is_on()
    {
        return None;
    }
    memory_order::map_flat(x, x.dtype(), |values, mut output| {
        kernel([values, first.as_input(), second.as_input()], &mut output)
    })
}

/// Of arrays of one dtype.
fn between([x, low, high]: [Tensor; 3]) -> Result<Tensor> {
    let number = |bound: &Tensor| {
        let own = Some(bound).filter(|bound| bound.is_dense() && bound.rank() == 0)?.item().ok()?.to::<f64>();
        (!own.is_nan()).then_some(own)
    };
    let Some(bounds) = number(&low).zip(number(&high)) else { return between_in_steps([x, low, high]) };
    let kernel = |x: &Tensor, _| {
        let all = [x, &low, &high].map(Tensor::clone);
        let Some(result) = with_numbers(&all, corten_cpu::clip).transpose()? else { return Ok(None) };
        let pullback = move |g: &Tensor| {
            memory_order::pull_activation(Activation::Clip(bounds.into()), &all[0], g).unwrap_or_else(|| {
                let in_steps = |x: Vec<Tensor>| {
                    Ok(vec![between_in_steps([&x[0], &all[1], &all[2]].map(Tensor::clone))?])
                };
                Ok(vjp(in_steps, &all[..1], &[0])?.1.apply(&[Some(g.clone())])?.remove(0))
            })
        };
        Ok(Some((result, Box::new(pullback) as Transpose)))
    };
    with_pullback(&x, kernel)?.map_or_else(|| between_in_steps([x, low, high]), Ok)
}

fn between_in_steps(all: [Tensor; 3]) -> Result<Tensor> {
    at_once(&all, |all| {
        let dtype = all[0].dtype();
        // Otherwise 16-bit floats would be rounded after each bound.
        let wide = if dtype.kind() == Kind::Float { dtype.compute() } else { dtype };
        cast(&minimum(&maximum(&cast(&all[0], wide)?, &all[1])?, &all[2])?, dtype)
    })
}

/// Rounds half to even at a decimal place, which lies before the point if negative.
pub fn round(x: &Tensor, decimals: i32) -> Result<Tensor> {
    if decimals == 0 || decimals > 0 && x.dtype().kind() < Kind::Float {
        return unary(UnaryOp::Round, x);
    }
    if x.dtype().kind() < Kind::Float {
        return round_integers(x, decimals.unsigned_abs());
    }
    if x.dtype() == DType::C64 {
        return super::as_complex(&round(&super::as_real(x)?, decimals)?);
    }
    let (there, back) =
        if decimals > 0 { (BinaryOp::Mul, BinaryOp::Div) } else { (BinaryOp::Div, BinaryOp::Mul) };
    let rounded = move |x: &Tensor| {
        let limit = if x.dtype() == DType::F32 { f32::MAX_10_EXP } else { f64::MAX_10_EXP };
        let power = 10f64.powi(decimals.saturating_abs().min(limit));
        let scaled = binary(there, x, power)?;
        // A value that overflows when scaled has no such decimal place.
        let overflows = binary(BinaryOp::Eq, &unary(UnaryOp::Abs, &scaled)?, f64::INFINITY)?;
        select(&overflows, x, &binary(back, &unary(UnaryOp::Round, &scaled)?, power)?)
    };
    crate::transforms::map_at_once(x, move |x| super::computed_wide(x, rounded))
}

fn round_integers(x: &Tensor, places: u32) -> Result<Tensor> {
    let Some(unit) = 10i64.checked_pow(places) else {
        return x.beside(|| super::zeros(x.shape(), x.dtype()));
    };
    let wide = cast(x, x.dtype().accumulated())?;
    let (units, rest) = (binary(BinaryOp::FloorDivide, &wide, unit)?, binary(BinaryOp::Mod, &wide, unit)?);
    let goes_up = binary(BinaryOp::Gt, &add(&rest, &binary(BinaryOp::BitwiseAnd, &units, 1)?)?, unit / 2)?;
    cast(&mul(&add(&units, &goes_up)?, unit)?, x.dtype())
}

/// Values for the elements of a region, in the dtype of the array that holds the region.
pub(crate) fn fitted(op: &'static str, values: Operand, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let values = values.to_tensor(op, dtype)?;
    if values.dtype() == dtype && values.shape().iter().eq(shape) {
        return Ok(values);
    }
    let values = cast(&values, dtype)?;
    // As in NumPy, extra leading axes of size 1 are dropped.
    let extra = values.rank().saturating_sub(shape.len());
    let extra = values.shape()[..extra].iter().take_while(|&&size| size == 1).count();
    check_broadcasts_to(op, &values.shape()[extra..], shape)?;
    broadcast_to(&super::reshaped(&values, &values.shape()[extra..])?, shape)
}
