//! Operations that fold axes away. `None` for the axes means all of them.

use super::{cast, div, maximum, real, reshaped, unary};
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::Tuple;
use corten_base::{BinaryOp, DType, Dims, Primitive, ReduceOp, Result, UnaryOp, ensure};

/// The axes of a reduction, and whether they stay in the result with size 1.
#[derive(Clone, Copy)]
pub struct Over<'a> {
    pub axes: Option<&'a [i64]>,
    pub keep: bool,
}

impl<'a> Over<'a> {
    pub const ALL: Over<'static> = Over { axes: None, keep: false };

    pub fn axes(axes: &'a [i64]) -> Over<'a> {
        Over { axes: Some(axes), keep: false }
    }

    pub fn kept(self) -> Over<'a> {
        Over { keep: true, ..self }
    }

    /// The axes in order.
    pub(crate) fn resolve(self, op: &'static str, x: &Tensor) -> Result<Dims> {
        let Some(axes) = self.axes else { return Ok((0..x.rank()).collect()) };
        let mut axes = super::axes_across(op, x, axes)?;
        axes.sort_unstable();
        Ok(axes)
    }

    /// How many elements go into each result.
    pub(crate) fn count(self, op: &'static str, x: &Tensor) -> Result<usize> {
        Ok(self.resolve(op, x)?.iter().map(|&axis| x.shape()[axis]).product())
    }

    /// Gives a result that has the right elements its shape.
    pub(crate) fn finish(self, x: &Tensor, axes: &[usize], result: &Tensor) -> Result<Tensor> {
        let size = |axis| if axes.contains(&axis) { self.keep.then_some(1) } else { Some(x.shape()[axis]) };
        reshaped(result, &(0..x.rank()).filter_map(size).collect::<Dims>())
    }
}

/// Folds in the compute type of `dtype`, which the result has.
pub(crate) fn reduce_as(op: ReduceOp, x: &Tensor, over: Over, dtype: DType) -> Result<Tensor> {
    let axes = over.resolve(op.name(), x)?;
    over.finish(x, &axes, &apply(&Primitive::Reduce { op, axes: axes.clone(), dtype }, &[x])?)
}

/// Sums and products of booleans and integers are 64 bits wide.
pub fn reduce(op: ReduceOp, x: &Tensor, over: Over) -> Result<Tensor> {
    if matches!(op, ReduceOp::Sum | ReduceOp::Prod) {
        return reduce_as(op, x, over, x.dtype().accumulated());
    }
    let name = op.name();
    ensure!(over.count(name, x)? > 0, name, "an empty axis of {} has no {name}imum", Tuple(x.shape()));
    reduce_as(op, x, over, real(name, x.dtype())?)
}

pub fn sum(x: &Tensor, over: Over) -> Result<Tensor> {
    reduce(ReduceOp::Sum, x, over)
}

pub fn mean(x: &Tensor, over: Over) -> Result<Tensor> {
    let (count, dtype) = (over.count("mean", x)?, x.dtype().inexact());
    let wide = if x.dtype() == dtype { dtype.compute() } else { DType::F64 };
    cast(&div(&reduce_as(ReduceOp::Sum, x, over, wide)?, count as f64)?, dtype)
}

pub fn all(x: &Tensor, over: Over) -> Result<Tensor> {
    over.resolve("all", x)?;
    reduce_as(ReduceOp::Prod, x, over, DType::Bool)
}

pub fn any(x: &Tensor, over: Over) -> Result<Tensor> {
    over.resolve("any", x)?;
    reduce_as(ReduceOp::Sum, x, over, DType::Bool)
}

/// The p-norm of the elements along the axes, taken as one vector.
pub fn vector_norm(x: &Tensor, p: f64, over: Over) -> Result<Tensor> {
    over.resolve("norm", x)?;
    let dtype = UnaryOp::Abs.result_dtype(x.dtype().inexact());
    let wide = cast(x, x.dtype().inexact().compute())?;
    let sizes = if p == 2.0 && wide.dtype() != DType::C64 { wide } else { unary(UnaryOp::Abs, &wide)? };

    let norm = match p {
        0.0 => sum(&cast(&sizes, DType::Bool)?, over)?,
        1.0 => sum(&sizes, over)?,
        2.0 => root_of(&sum(&unary(UnaryOp::Square, &sizes)?, over)?, 2.0)?,
        f64::INFINITY => reduce(ReduceOp::Max, &sizes, over)?,
        f64::NEG_INFINITY => reduce(ReduceOp::Min, &sizes, over)?,
        _ => root_of(&sum(&super::binary(BinaryOp::Pow, &sizes, p)?, over)?, p)?,
    };
    cast(&norm, dtype)
}

/// The p-th root of a sum of powers. Where that is zero the slope is infinite, and as in PyTorch it counts as zero.
pub(crate) fn root_of(total: &Tensor, p: f64) -> Result<Tensor> {
    let root = |x: &Tensor| {
        if p == 2.0 { unary(UnaryOp::Sqrt, x) } else { super::binary(BinaryOp::Pow, x, p.recip()) }
    };
    if total.tracer().is_none() || p < 0.0 {
        return root(total);
    }
    super::select(total, &root(&super::select(total, total, 1)?)?, 0)
}

/// Divides by the p-norm along an axis, or by `epsilon` if that is larger.
pub fn normalize(x: &Tensor, p: f64, axis: i64, epsilon: f64) -> Result<Tensor> {
    super::axes_across("normalize", x, &[axis])?;
    let wide = cast(x, x.dtype().inexact().compute())?;
    let norm = vector_norm(&wide, p, Over::axes(&[axis]).kept())?;
    cast(&div(&wide, &maximum(&norm, epsilon)?)?, x.dtype().inexact())
}
