//! Tensors made from nothing but numbers.

use super::{add, binary, broadcast_arrays, cast, mul, reshaped, select};
use crate::Tensor;
use crate::apply::apply;
use crate::transforms::map_at_once;
use corten_base::{BinaryOp, DType, Dims, Kind, Primitive, Result, Scalar, ensure};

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
    if [start, step].map(|value| value.to::<f64>()) == [0.0, 1.0] {
        return counted(len, dtype);
    }
    map_at_once(&iota(len)?, move |counts| cast(&add(&mul(&cast(counts, exact)?, step)?, start)?, dtype))
}

/// `0..len` in a dtype. A long run is a sum of rows and columns, both exact, which spares an int64 array of its length.
fn counted(len: usize, dtype: DType) -> Result<Tensor> {
    const ROW: usize = 1024;
    if !matches!(dtype, DType::I32 | DType::F32 | DType::F64) || !(16 * ROW..1 << 31).contains(&len) {
        return cast(&iota(len)?, dtype);
    }
    let rows =
        reshaped(&cast(&mul(&iota(len.div_ceil(ROW))?, ROW as i64)?, dtype)?, &[len.div_ceil(ROW), 1])?;
    let all = add(&rows, &cast(&iota(ROW)?, dtype)?)?;
    super::narrowed(&reshaped(&all, &[all.size()])?, 0, 0, len)
}

/// `offset + x × scale`, for the two that `line` makes of some parameters. Near the end of the dtype's range that is
/// worked out in a larger unit, so that neither a difference of the parameters nor the product overflows.
pub(crate) fn with_headroom(
    x: &Tensor,
    parameters: [f64; 2],
    line: impl FnOnce([f64; 2]) -> [f64; 2],
) -> Result<Tensor> {
    const UNIT: f64 = 4.0;
    let largest = if x.dtype() == DType::F64 { f64::MAX } else { f32::MAX.into() };
    let is_large = parameters.iter().any(|each| each.abs() > largest / UNIT);
    let [offset, scale] = line(parameters.map(|each| if is_large { each / UNIT } else { each }));
    let values = add(&mul(x, scale)?, offset)?;
    if is_large { mul(&values, UNIT) } else { Ok(values) }
}

/// `count` evenly spaced values from `start`, which end at `stop` or one step before it.
pub fn linspace(start: f64, stop: f64, count: usize, endpoint: bool, dtype: DType) -> Result<Tensor> {
    let (steps, positions) = (count.saturating_sub(endpoint.into()).max(1), cast(&iota(count)?, DType::F64)?);
    let values =
        with_headroom(&positions, [start, stop], |[start, stop]| [start, (stop - start) / steps as f64])?;
    let values = select(&binary(BinaryOp::Lt, &positions, steps as f64)?, &values, stop)?;
    cast(
        &if dtype.kind() == Kind::Integer {
            super::unary(corten_base::UnaryOp::Floor, &values)?
        } else {
            values
        },
        dtype,
    )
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
