//! The same values in another dtype, layout or place.

use crate::Tensor;
use crate::apply::apply;
use corten_base::{DType, Device, Error, Kind, Primitive, Result};

pub fn cast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.dtype() == dtype { Ok(x.clone()) } else { apply(&Primitive::Cast(dtype), &[x]) }
}

/// A row-major copy, which keeps no other tensor's storage alive.
pub fn copy(x: &Tensor) -> Result<Tensor> {
    apply(&Primitive::Cast(x.dtype()), &[x])
}

pub fn contiguous(x: &Tensor) -> Result<Tensor> {
    if x.layout().is_contiguous() { Ok(x.clone()) } else { copy(x) }
}

/// Refuses a device that cannot hold tensors here, with the reason.
pub fn check_device(device: Device) -> Result<()> {
    let Device::Gpu(ordinal) = device else { return Ok(()) };
    let reason = match corten_cuda::device_count() {
        Err(reason) => reason,
        Ok(count) if ordinal >= count => format!("the NVIDIA driver reports {count} GPUs"),
        Ok(_) => "this release of Corten computes on the CPU only".into(),
    };
    Err(Error::Device { device, reason })
}

pub fn to_device(x: &Tensor, device: Device) -> Result<Tensor> {
    check_device(device)?;
    Ok(x.clone())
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
