//! Tensors made from nothing but numbers.

use super::{add, broadcast_arrays, cast, mul, reshaped, unary, with_spans};
use crate::Tensor;
use crate::apply::apply;
use corten_base::{DType, Dims, Kind, Primitive, Ramp, Result, Scalar, Span, UnaryOp, ensure};
use smallvec::smallvec;

pub fn full(shape: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Tensor> {
    apply(&Primitive::Fill { value: value.into(), dtype, shape: shape.into() }, &[])
}

pub fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
    full(shape, 0, dtype)
}

/// Like [`full`], but the value is stored once.
pub(crate) fn repeated(value: impl Into<Scalar>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    super::broadcast_to(&Tensor::scalar(value, dtype)?, shape)
}

/// [`repeated`] with a tensor's dtype, shape and place. It takes no memory there.
pub(crate) fn repeated_like(value: impl Into<Scalar>, x: &Tensor) -> Result<Tensor> {
    crate::devices::moved(&repeated(value, x.dtype(), x.shape())?, x.place())
}

/// The int64 values `0..len`.
pub fn iota(len: usize) -> Result<Tensor> {
    apply(&Primitive::Iota { len, ramp: Ramp::POSITIONS, dtype: DType::I64 }, &[])
}

/// The values from `start` up to but not including `stop`. Integer arguments are exact at any size.
pub fn arange(start: Scalar, stop: Scalar, step: Scalar, dtype: DType) -> Result<Tensor> {
    let steps = (stop.to::<f64>() - start.to::<f64>()) / step.to::<f64>();
    ensure!(steps.is_finite(), "arange", "cannot go from {start} to {stop} in steps of {step}");
    let (len, ramp) = if [start, stop, step].iter().all(|value| value.kind() <= Kind::Integer) {
        let ramp = Ramp::Whole([start.to(), step.to()]);
        let [start, stop, step] = [start, stop, step].map(|value| i128::from(value.to::<i64>()));
        ((((stop - start) * step.signum()).max(0) as u128).div_ceil(step.unsigned_abs()) as usize, ramp)
    } else {
        (steps.ceil() as usize, Ramp::Real([start.to(), step.to()]))
    };
    apply(&Primitive::Iota { len, ramp, dtype }, &[])
}

/// Near the end of a dtype's range, a line is worked out in a larger unit, so that neither a difference of its parameters
/// nor a product overflows.
fn unit_for(parameters: [f64; 2], dtype: DType) -> f64 {
    const LARGE: f64 = 4.0;
    let largest = if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
    if parameters.iter().any(|each| each.abs() > largest / LARGE) { LARGE } else { 1.0 }
}

/// `offset + x × scale`, for the two that `line` makes of some parameters.
pub(crate) fn with_headroom(
    x: &Tensor,
    parameters: [f64; 2],
    line: impl FnOnce([f64; 2]) -> [f64; 2],
) -> Result<Tensor> {
    let unit = unit_for(parameters, x.dtype());
    let [offset, scale] = line(parameters.map(|each| each / unit));
    let values = add(&mul(x, scale)?, offset)?;
    if unit == 1.0 { Ok(values) } else { mul(&values, unit) }
}

/// `count` evenly spaced values from `start`, which end at `stop` or one step before it.
pub fn linspace(start: f64, stop: f64, count: usize, endpoint: bool, dtype: DType) -> Result<Tensor> {
    let (steps, unit) = (count.saturating_sub(endpoint.into()).max(1), unit_for([start, stop], DType::F64));
    let ramp = Ramp::Real([start / unit, (stop / unit - start / unit) / steps as f64]);
    let working = if unit == 1.0 && dtype.is_inexact() { dtype } else { DType::F64 };
    let mut values = apply(&Primitive::Iota { len: count, ramp, dtype: working }, &[])?;
    if unit != 1.0 {
        values = mul(&values, unit)?;
    }
    if steps < count {
        let last = cast(&Tensor::scalar(stop, DType::F64)?, working)?;
        values = with_spans("linspace", values, smallvec![Span::range(steps, 1)], &last)?;
    }
    cast(&if dtype.kind() == Kind::Integer { unary(UnaryOp::Floor, &values)? } else { values }, dtype)
}

/// Lays each array along an axis of its own. Unless `matrix_indexing`, the first two axes are swapped. Unless
/// `sparse`, the results are broadcast against each other.
pub fn meshgrid(arrays: &[Tensor], matrix_indexing: bool, sparse: bool) -> Result<Vec<Tensor>> {
    let rank = arrays.len();
    let lay = |(index, x): (usize, &Tensor)| {
        let axis = if index < 2 && rank > 1 && !matrix_indexing { 1 - index } else { index };
        reshaped(x, &(0..rank).map(|each| if each == axis { x.size() } else { 1 }).collect::<Dims>())
    };
    let lines = arrays.iter().enumerate().map(lay).collect::<Result<Vec<_>>>()?;
    if sparse { Ok(lines) } else { broadcast_arrays("meshgrid", &lines) }
}
