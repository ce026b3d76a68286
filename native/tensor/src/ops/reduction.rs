//! Operations that fold axes away. `None` for the axes means all of them.

use super::*;
use crate::apply::apply;
use crate::transforms::at_once;
use crate::{Tensor, profile};
use corten_base::shape::{self, Tuple};
use corten_base::{BinaryOp, DType, Dims, Kind, Primitive, ReduceOp, Reduction, Result, UnaryOp, ensure};
use corten_cpu::Output;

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
    pub(crate) fn finish(self, x: &Tensor, axes: &[usize], result: Tensor) -> Result<Tensor> {
        let size = |axis| if axes.contains(&axis) { self.keep.then_some(1) } else { Some(x.shape()[axis]) };
        into_shape(result, &(0..x.rank()).filter_map(size).collect::<Dims>())
    }
}

/// Folds in the compute type of `dtype`, which the result has.
pub(crate) fn reduce_as(op: impl Into<Reduction>, x: &Tensor, over: Over, dtype: DType) -> Result<Tensor> {
    let op = op.into();
    let axes = over.resolve(op.name(), x)?;
    // A batch of one is common, and has nothing to fold.
    let keeps_values =
        matches!(op, Reduction::Fold(_) | Reduction::Mean { count: 1.0 }) && dtype == x.dtype();
    if keeps_values && x.is_dense() && axes.iter().all(|&axis| x.shape()[axis] == 1) {
        let kept = x.layout().select(shape::other_axes(&axes, x.rank()));
        return over.finish(x, &axes, apply(&Primitive::Cast(dtype), &[&x.viewed_as(dtype, kept)?])?);
    }
    if !over.keep {
        return apply(&Primitive::Reduce { op, axes, dtype }, &[x]);
    }
    over.finish(x, &axes, apply(&Primitive::Reduce { op, axes: axes.clone(), dtype }, &[x])?)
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
    if dtype == DType::C64 {
        let axes: Vec<i64> = over.resolve("mean", x)?.iter().map(|&axis| axis as i64).collect();
        return as_complex(&mean(&as_real(x)?, Over { axes: Some(&axes), ..over })?);
    }
    let wide = if x.dtype() == dtype { dtype } else { DType::F64 };
    cast(&reduce_as(Reduction::Mean { count: count as f64 }, x, over, wide)?, dtype)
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
    cast(&norm_over(x, p, over, 1.0)?, UnaryOp::Abs.result_dtype(x.dtype().inexact()))
}

/// The p-norm over a `divisor`, in the compute type. The norm itself need not fit that.
fn norm_over(x: &Tensor, p: f64, over: Over, divisor: f64) -> Result<Tensor> {
    // The CPU's kernels widen 16-bit floats as they read them.
    let is_read_as_is = x.is_dense() && x.dtype().kind() == Kind::Float;
    if is_read_as_is && (p, divisor) == (1.0, 1.0) && x.size() > 0 {
        return sum_of_sizes(x, over);
    }
    let wide = if is_read_as_is && p == 2.0 { x.clone() } else { cast(x, x.dtype().inexact().compute())? };
    let sizes = if p == 2.0 && wide.dtype() != DType::C64 { wide } else { unary(UnaryOp::Abs, &wide)? };
    let dtype = sizes.dtype().compute();
    let norm = match p {
        0.0 => cast(&sum(&cast(&sizes, DType::Bool)?, over)?, dtype)?,
        1.0 => return reduce_as(Reduction::Mean { count: divisor }, &sizes, over, dtype),
        2.0 => {
            return reduce_as(
                Reduction::MeanSquare { count: divisor * divisor, root: true },
                &sizes,
                over,
                dtype,
            );
        }
        f64::INFINITY => reduce(ReduceOp::Max, &sizes, over)?,
        f64::NEG_INFINITY => reduce(ReduceOp::Min, &sizes, over)?,
        _ => {
            // In units of the element with the largest power, no power passes 1.
            let leading = if p > 0.0 { ReduceOp::Max } else { ReduceOp::Min };
            let unit = nan_to_num(
                &reduce_as(leading, &stop_gradient(&sizes)?, over.kept(), dtype)?,
                1.0,
                Some(1.0),
                Some(1.0),
            )?;
            let unit = select(&unit, &unit, 1)?;
            let total = sum(&binary(BinaryOp::Pow, &div(&sizes, &unit)?, p)?, over)?;
            return mul(&div(&root_of(&total, p)?, divisor)?, &reshaped(&unit, total.shape())?);
        }
    };
    if divisor == 1.0 { Ok(norm) } else { div(&norm, divisor) }
}

fn sum_of_sizes(x: &Tensor, over: Over) -> Result<Tensor> {
    let (axes, dtype, input) = (over.resolve("norm", x)?, x.dtype().compute(), x.as_input());
    let shape: &Dims = &shape::other_axes(&axes, x.rank()).iter().map(|&axis| x.shape()[axis]).collect();
    let write = |bytes: &mut [u8]| corten_cpu::sum_sizes(&axes, input, &mut Output { bytes, dtype, shape });
    over.finish(x, &axes, profile::timed("norm", &[input], || Tensor::written_by(dtype, shape, write))?)
}

/// The p-th root of a sum of powers. Where that is zero the slope is infinite, and as in PyTorch it counts as zero.
fn root_of(total: &Tensor, p: f64) -> Result<Tensor> {
    let root = |x: &Tensor| binary(BinaryOp::Pow, x, p.recip());
    if total.tracer().is_none() || p < 0.0 {
        return root(total);
    }
    select(total, &root(&select(total, total, 1)?)?, 0)
}

/// Divides by the p-norm along an axis, or by `epsilon` if that is larger.
pub fn normalize(x: &Tensor, p: f64, axis: i64, epsilon: f64) -> Result<Tensor> {
    let (axes, dtype) = ([axis], x.dtype().inexact());
    // The two parts of a gradient are added before they are rounded.
    let (over, values) =
        (Over::axes(&axes).kept(), if x.is_traced() { cast(x, dtype.compute())? } else { x.clone() });
    // A power of two, by which the norm cannot pass the largest element.
    let count = over.count("normalize", x)?.max(1) as f64;
    let divisor = if p > 0.0 { (count.log2() / p).ceil().min(32.0).exp2() } else { 1.0 };
    let norms = maximum(&norm_over(&values, p, over, divisor)?, epsilon / divisor)?;
    // Norms mostly fit, and one division is then quicker than a chain.
    if values.is_dense() && values.size() > 0 && values.dtype() == norms.dtype() {
        let whole = mul(&norms, divisor)?;
        if reduce(ReduceOp::Max, &whole, Over::ALL)?.item()?.to::<f64>().is_finite() {
            return div(&values, &whole);
        }
    }
    let factor = Tensor::scalar(divisor.recip(), norms.dtype())?;
    let scaled = |all: &[Tensor]| computed_wide(&all[0], |x| mul(&div(x, &all[1])?, &all[2]));
    cast(&at_once(&[values, norms, factor], scaled)?, dtype)
}
