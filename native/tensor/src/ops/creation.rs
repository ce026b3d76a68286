//! Tensors made from nothing but numbers.

use super::{add, cast, mul};
use crate::Tensor;
use crate::apply::apply;
use corten_base::{DType, Kind, Primitive, Result, Scalar, ensure};

pub fn full(shape: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Tensor> {
    apply(&Primitive::Fill { value: value.into(), dtype, shape: shape.into() }, &[])
}

pub fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
    full(shape, 0, dtype)
}

/// The int64 values `0..len`.
pub fn iota(len: usize) -> Result<Tensor> {
    apply(&Primitive::Iota { len }, &[])
}

/// The values from `start` up to but not including `stop`. Integer arguments are exact at any size.
pub fn arange(start: Scalar, stop: Scalar, step: Scalar, dtype: DType) -> Result<Tensor> {
    let steps = (stop.to::<f64>() - start.to::<f64>()) / step.to::<f64>();
    ensure!(steps.is_finite(), "arange", "cannot go from {start} to {stop} in steps of {step}");
    let (len, exact) = if [start, stop, step].iter().all(|value| value.kind() <= Kind::Integer) {
        let [start, stop, step] = [start, stop, step].map(|value| i128::from(value.to::<i64>()));
        ((((stop - start) * step.signum()).max(0) as u128).div_ceil(step.unsigned_abs()) as usize, DType::I64)
    } else {
        (steps.ceil() as usize, DType::F64)
    };
    cast(&add(&mul(&iota(len)?, &Tensor::scalar(step, exact)?)?, &Tensor::scalar(start, exact)?)?, dtype)
}
