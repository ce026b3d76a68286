//! Sorting and selecting. NaN is the largest value, and ties go to the lowest position.

use super::{along_last, real, take_along_axis};
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple};
use corten_base::{Primitive, Result, ensure};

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
