//! Running folds, and differences.

use super::{binary, narrowed, real, reshaped};
use crate::Tensor;
use crate::apply::apply;
use corten_base::{BinaryOp, DType, Primitive, ReduceOp, Result, ensure, shape};

#[derive(Clone, Copy)]
pub struct Scan {
    pub axis: i64,
    pub reverse: bool,
    /// Whether each result includes the element in its own place.
    pub inclusive: bool,
    /// The input is converted to this first. By default, sums and products of integers are 64 bits wide.
    pub dtype: Option<DType>,
}

impl Scan {
    pub fn along(axis: i64) -> Scan {
        Scan { axis, reverse: false, inclusive: true, dtype: None }
    }
}

/// A scalar counts as a vector.
pub fn scan(op: ReduceOp, x: &Tensor, how: Scan) -> Result<Tensor> {
    let name = ["cumSum", "cumProd", "cumMax", "cumMin"][op as usize];
    let x = super::cast(
        &if x.rank() == 0 { reshaped(x, &[1])? } else { x.clone() },
        how.dtype.unwrap_or(x.dtype()),
    )?;
    let dtype = match op {
        ReduceOp::Sum | ReduceOp::Prod => how.dtype.unwrap_or(x.dtype().accumulated()),
        ReduceOp::Max | ReduceOp::Min => real(name, x.dtype())?,
    };
    let axis = shape::axis(name, how.axis, x.rank())?;
    apply(&Primitive::Scan { op, axis, reverse: how.reverse, inclusive: how.inclusive, dtype }, &[&x])
}

/// Differences of neighbours, taken `order` times. Booleans give whether they differ.
pub fn diff(x: &Tensor, order: i64, axis: i64) -> Result<Tensor> {
    let axis = shape::axis("diff", axis, x.rank())?;
    ensure!(order >= 0, "diff", "the order cannot be {order}");
    let op = if x.dtype() == DType::Bool { BinaryOp::Neq } else { BinaryOp::Sub };
    (0..x.shape()[axis].min(order as usize)).try_fold(x.clone(), |x, _| {
        let len = x.shape()[axis] - 1;
        binary(op, &narrowed(&x, axis, 1, len)?, &narrowed(&x, axis, 0, len)?)
    })
}
