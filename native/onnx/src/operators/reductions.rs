//! Reductions, running sums and softmax.

use super::*;
use corten::ops::{Over, cast, unary};
use corten::{BinaryOp, DType, Kind, ReduceOp, Scalar, UnaryOp};

type Reducer = fn(&Tensor, Over) -> Result<Tensor>;

fn reducer(op: &str) -> Option<Reducer> {
    Some(match op {
        "ReduceSum" => ops::sum,
        "ReduceMean" => |x, over| ops::mean(&exactly(x)?, over),
        "ReduceProd" => |x, over| ops::reduce(ReduceOp::Prod, x, over),
        "ReduceMax" => |x, over| extreme(ReduceOp::Max, x, over),
        "ReduceMin" => |x, over| extreme(ReduceOp::Min, x, over),
        "ReduceL1" => |x, over| ops::sum(&unary(UnaryOp::Abs, x)?, over),
        "ReduceL2" => |x, over| ops::vector_norm(&exactly(x)?, 2.0, over),
        "ReduceSumSquare" => {
            |x, over| ops::sum(&unary(UnaryOp::Square, &cast(x, x.dtype().compute())?)?, over)
        }
        "ReduceLogSum" => |x, over| unary(UnaryOp::Log, &ops::sum(&cast(x, x.dtype().compute())?, over)?),
        "ReduceLogSumExp" => |x, over| {
            if x.size() == 0 {
                unary(UnaryOp::Log, &ops::sum(x, over)?)
            } else {
                ops::log_sum_exp(&exactly(x)?, over)
            }
        },
        _ => return None,
    })
}

/// Integers would otherwise be computed in float32.
fn exactly(x: &Tensor) -> Result<Tensor> {
    if x.dtype().is_inexact() { Ok(x.clone()) } else { cast(x, DType::F64) }
}

/// Of nothing, it is the dtype's opposite extreme.
fn extreme(op: ReduceOp, x: &Tensor, over: Over) -> Result<Tensor> {
    if x.size() > 0 {
        return ops::reduce(op, x, over);
    }
    let (dtype, is_max) = (x.dtype(), op == ReduceOp::Max);
    let neutral: Scalar = match dtype.kind() {
        Kind::Bool => i64::from(!is_max).into(),
        Kind::Integer if dtype.is_unsigned() => (-i64::from(!is_max)).into(),
        Kind::Integer => ((if is_max { i64::MIN } else { i64::MAX }) >> (64 - 8 * dtype.size())).into(),
        _ => (if is_max { f64::NEG_INFINITY } else { f64::INFINITY }).into(),
    };
    ops::broadcast_to(&Tensor::scalar(neutral, dtype)?, ops::sum(x, over)?.shape())
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    if let Some(reduce) = reducer(b.op()) {
        let (axes, keep, none_means_none) =
            (b.listed("axes", 1), b.int("keepdims", 1) != 0, b.flag("noop_with_empty_axes"));
        return Ok(Some(one(move |c| {
            let (x, axes) = (c.input(0)?, axes.get(c)?.filter(|axes| !axes.is_empty()));
            let result = match axes {
                None if none_means_none => reduce(&ops::expand_dims(&x, &[0])?, Over::axes(&[0]))?,
                _ => reduce(&x, Over { axes: axes.as_deref(), keep })?,
            };
            cast(&result, x.dtype())
        })));
    }
    Ok(Some(match b.op() {
        "ArgMax" | "ArgMin" => {
            let (axis, keep, is_last, is_max) = (
                b.int("axis", 0),
                b.int("keepdims", 1) != 0,
                b.flag("select_last_index"),
                b.op() == "ArgMax",
            );
            mapping(move |x| {
                let found = if is_last {
                    let from_end = ops::arg_extreme(&ops::flip(x, &[axis])?, Some(axis), is_max)?;
                    ops::binary_reversed(BinaryOp::Sub, &from_end, x.shape()[axis_of(x, axis)?] as i64 - 1)?
                } else {
                    ops::arg_extreme(x, Some(axis), is_max)?
                };
                if keep { ops::expand_dims(&found, &[axis]) } else { Ok(found) }
            })
        }
        "CumSum" | "CumProd" => {
            let op = if b.op() == "CumSum" { ReduceOp::Sum } else { ReduceOp::Prod };
            let (reverse, inclusive) = (b.flag("reverse"), !b.flag("exclusive"));
            one(move |c| {
                let x = c.input(0)?;
                ops::scan(op, &x, ops::Scan { axis: c.int(1)?, reverse, inclusive, dtype: Some(x.dtype()) })
            })
        }
        "LogCumSumExp" => {
            let axis = b.int("axis", 0);
            mapping(move |x| widely(x, |x| running_log_sum(x, axis_of(x, axis)?)))
        }
        "Softmax" | "LogSoftmax" | "Hardmax" => {
            let is_flat = b.version() < 13;
            let (axis, is_log, is_hard) =
                (b.int("axis", if is_flat { 1 } else { -1 }), b.op() == "LogSoftmax", b.op() == "Hardmax");
            let normalized = move |x: &Tensor, axis: i64| {
                if is_hard { hardmax(x, axis) } else { ops::softmax(x, &[axis], is_log) }
            };
            mapping(move |x| over_axis(x, axis, is_flat, normalized))
        }
        _ => return Ok(None),
    }))
}

/// The old versions take all the axes from `axis` on as one.
pub(super) fn over_axis(
    x: &Tensor,
    axis: i64,
    is_flat: bool,
    work: impl Fn(&Tensor, i64) -> Result<Tensor>,
) -> Result<Tensor> {
    if is_flat { shaped(&work(&shapes::as_matrix(x, axis)?, 1)?, x.shape()) } else { work(x, axis) }
}

fn hardmax(x: &Tensor, axis: i64) -> Result<Tensor> {
    let (best, depth) = (ops::arg_extreme(x, Some(axis), true)?, x.shape()[axis_of(x, axis)?]);
    ops::move_axis(&ops::one_hot(&best, depth, [1.into(), 0.into()], x.dtype())?, -1, axis)
}

/// Doubles the reach in each step. A running sum of exponentials would overflow.
fn running_log_sum(x: &Tensor, axis: usize) -> Result<Tensor> {
    let (mut sums, len, mut reach) = (x.clone(), x.shape()[axis], 1);
    while reach < len {
        let later = ops::binary(
            BinaryOp::LogAddExp,
            &part(&sums, axis, reach, len)?,
            &part(&sums, axis, 0, len - reach)?,
        )?;
        sums = ops::concat(&[part(&sums, axis, 0, reach)?, later], axis as i64)?;
        reach *= 2;
    }
    Ok(sums)
}
