//! The same values in another dtype, layout or place.

use super::{expand_dims, reshaped};
use crate::apply::apply;
use crate::{Tensor, devices};
use corten_base::{DType, Device, Error, Kind, Place, Primitive, Result, ensure};

pub fn cast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.dtype() == dtype { Ok(x.clone()) } else { apply(&Primitive::Cast(dtype), &[x]) }
}

/// A row-major copy, which keeps no other tensor's storage alive.
pub fn copy(x: &Tensor) -> Result<Tensor> {
    apply(&Primitive::Cast(x.dtype()), &[x])
}

pub fn contiguous(x: &Tensor) -> Result<Tensor> {
    let x = &x.thawed()?;
    if x.layout().is_contiguous() { crate::sparse::to_dense(x) } else { copy(x) }
}

/// The same values, which derivatives treat as constants.
pub fn stop_gradient(x: &Tensor) -> Result<Tensor> {
    apply(&Primitive::StopGradient, &[x])
}

/// The same bytes as another dtype. The last axis grows or shrinks where the sizes differ.
pub fn bitcast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.rank() == 0 && x.dtype().size() == dtype.size() {
        return reshaped(&bitcast(&reshaped(x, &[1])?, dtype)?, &[]);
    }
    let divides =
        x.shape().last().is_some_and(|width| (width * x.dtype().size()).is_multiple_of(dtype.size()));
    ensure!(divides, "view", "the last axis of {x:?} does not divide into {dtype} elements");
    apply(&Primitive::Bitcast(dtype), &[x])
}

/// Folds a last axis of two reals into complex numbers.
pub fn as_complex(x: &Tensor) -> Result<Tensor> {
    real("complex", x.dtype())?;
    ensure!(x.shape().last() == Some(&2), "complex", "the last axis of {x:?} must have size 2");
    reshaped(&bitcast(&cast(x, DType::F32)?, DType::C64)?, &x.shape()[..x.rank() - 1])
}

/// Appends an axis that holds the real and imaginary parts.
pub fn as_real(x: &Tensor) -> Result<Tensor> {
    ensure!(x.dtype() == DType::C64, "real", "needs complex numbers, not {}", x.dtype());
    bitcast(&expand_dims(x, &[-1])?, DType::F32)
}

/// Runs a composite on `x` in the compute type of its inexact dtype, and rounds once at the end.
pub(crate) fn computed_wide(x: &Tensor, compute: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let dtype = x.dtype().inexact();
    cast(&compute(&cast(x, dtype.compute())?)?, dtype)
}

/// Refuses a device that cannot hold tensors here, with the reason.
pub fn check_device(device: Device) -> Result<()> {
    devices::check(device)
}

/// Also gathers a sharded tensor.
pub fn to_device(x: &Tensor, device: Device) -> Result<Tensor> {
    check_device(device)?;
    devices::moved(x, &Place::On(device))
}

/// The dtype in which several tensors combine. There must be at least one.
pub(crate) fn common_dtype<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> DType {
    tensors.into_iter().map(Tensor::dtype).fold(DType::Bool, DType::promote)
}

/// The float dtype in which several real tensors combine.
pub(crate) fn common_float<'a>(
    op: &'static str,
    tensors: impl IntoIterator<Item = &'a Tensor>,
) -> Result<DType> {
    Ok(real(op, common_dtype(tensors))?.inexact())
}

pub(crate) fn real(op: &'static str, dtype: DType) -> Result<DType> {
    if dtype.kind() == Kind::Complex {
        Err(Error::DType { op, dtype, expected: "real values" })
    } else {
        Ok(dtype)
    }
}
