//! Sorting and selecting. NaN is the largest value, and ties go to the lowest position.

use super::{along_last, into_shape, move_axis, real, reshaped, take_along_axis, zeros};
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple};
use corten_base::{DType, Primitive, Result, ensure};

/// The positions of the first `k` elements along an axis, in order.
fn ranked(op: &'static str, x: &Tensor, k: usize, axis: usize, largest: bool) -> Result<Tensor> {
    real(op, x.dtype())?;
    along_last(x, axis, |rows| apply(&Primitive::TopK { k, largest }, &[rows]))
}

/// The `k` largest or smallest values along an axis, in order, and their positions.
pub fn topk(x: &Tensor, k: i64, axis: i64, largest: bool) -> Result<(Tensor, Tensor)> {
    let resolved = shape::axis("topK", axis, x.rank())?;
    let in_range = (0..=x.shape()[resolved] as i64).contains(&k);
    ensure!(in_range, "topK", "cannot take {k} values along axis {resolved} of {}", Tuple(x.shape()));
    let positions = ranked("topK", x, k as usize, resolved, largest)?;
    Ok((take_along_axis(x, &positions, axis)?, positions))
}

/// A scalar counts as a vector of one element, and stays a scalar.
fn reordered(
    op: &'static str,
    x: &Tensor,
    axis: i64,
    primitive: impl FnOnce(usize) -> Result<Primitive>,
) -> Result<Tensor> {
    real(op, x.dtype())?;
    let rows = if x.rank() == 0 { reshaped(x, &[1])? } else { x.clone() };
    let axis = shape::axis(op, axis, rows.rank())?;
    let primitive = primitive(rows.shape()[axis])?;
    if rows.shape()[axis] == 1 && x.is_dense() {
        return if matches!(primitive, Primitive::Sort { .. }) {
            Ok(x.clone())
        } else {
            zeros(x.shape(), DType::I64)
        };
    }
    into_shape(along_last(&rows, axis, |rows| apply(&primitive, &[rows]))?, x.shape())
}

pub fn sort(x: &Tensor, axis: i64) -> Result<Tensor> {
    sort_at(x, axis, &[])
}

/// Only the places, if any are given, are sure to be as in [`sort`].
pub(super) fn sort_at(x: &Tensor, axis: i64, places: &[usize]) -> Result<Tensor> {
    // A derivative must know where each value went.
    let places = if x.is_traced() { &[] } else { places };
    reordered("sort", x, axis, |_| Ok(Primitive::Sort { places: places.into() }))
}

pub fn arg_sort(x: &Tensor, axis: i64, ascending: bool) -> Result<Tensor> {
    reordered("argSort", x, axis, |k| Ok(Primitive::TopK { k, largest: !ascending }))
}

/// Positions that put the `kth` value in its sorted place, with no larger one before it and no smaller one after.
pub fn arg_partition(x: &Tensor, kth: i64, axis: i64) -> Result<Tensor> {
    shape::axis("partition", axis, x.rank())?;
    reordered("partition", x, axis, |len| {
        Ok(Primitive::Partition { kth: shape::index("partition", kth, len)? })
    })
}

pub fn partition(x: &Tensor, kth: i64, axis: i64) -> Result<Tensor> {
    let len = x.shape()[shape::axis("partition", axis, x.rank())?];
    real("partition", x.dtype())?;
    sort_at(x, axis, &[shape::index("partition", kth, len)?])
}

/// The position of the first largest or smallest value, or of the first NaN. Without an axis, it is row-major.
pub fn arg_extreme(x: &Tensor, axis: Option<i64>, largest: bool) -> Result<Tensor> {
    let op = if largest { "argMax" } else { "argMin" };
    real(op, x.dtype())?;
    if x.rank() != 1 && axis.is_none() || x.rank() == 0 {
        return arg_extreme_along(op, (x, &reshaped(x, &[x.size()])?), axis.unwrap_or(0), largest);
    }
    arg_extreme_along(op, (x, x), axis.unwrap_or(0), largest)
}

fn arg_extreme_along(
    op: &'static str,
    (x, rows): (&Tensor, &Tensor),
    axis: i64,
    largest: bool,
) -> Result<Tensor> {
    let axis = shape::axis(op, axis, rows.rank())?;
    ensure!(rows.shape()[axis] > 0, op, "an empty axis of {} has no extreme", Tuple(x.shape()));
    let kept = shape::join(&[&rows.shape()[..axis], &rows.shape()[axis + 1..]]);
    if rows.shape()[axis] == 1 && x.is_dense() {
        return x.beside(|| zeros(&kept, DType::I64));
    }
    let find = |rows: &Tensor| into_shape(apply(&Primitive::ArgExtreme { largest }, &[rows])?, &kept);
    if axis + 1 == rows.rank() { find(rows) } else { find(&move_axis(rows, axis as i64, -1)?) }
}
