//! Pooling over the trailing axes of channels-first arrays.

use super::*;
use crate::Tensor;
use corten_base::shape::Tuple;
use corten_base::{DType, Kind, ReduceOp, Result, Scalar, ensure};

#[derive(Clone, Copy)]
pub enum Pool {
    Max,
    Average {
        counts_padding: bool,
    },
    /// The p-norm of each window.
    Norm(f64),
}

#[derive(Clone, Copy)]
pub struct PoolWindows<'a> {
    pub kernel: &'a [i64],
    pub stride: &'a [i64],
    pub padding: &'a [i64],
    /// Keeps a last window that hangs over the end, as long as it starts before the far padding.
    pub ceil: bool,
}

const OP: &str = "pool";

pub fn pool(kind: Pool, x: &Tensor, how: PoolWindows) -> Result<Tensor> {
    let axes = how.kernel.len();
    ensure!(
        (1..=x.rank()).contains(&axes),
        OP,
        "a kernel of {} does not fit {}",
        Tuple(how.kernel),
        Tuple(x.shape())
    );
    let (kernel, stride) =
        (per_axis(OP, "kernel", how.kernel, axes, 1)?, per_axis(OP, "stride", how.stride, axes, 1)?);
    let (padding, space) = (per_axis(OP, "padding", how.padding, axes, 0)?, &x.shape()[x.rank() - axes..]);
    let (mut each, mut widths) = (Vec::new(), Vec::new());
    for (axis, &len) in space.iter().enumerate() {
        let (len, size, stride, padding) = (len as i64, kernel[axis], stride[axis], padding[axis]);
        ensure!(padding < size, OP, "a padding of {padding} would fill whole windows of {size}");
        let overhang = (size - len - 2 * padding).rem_euclid(stride);
        let starts_inside = len + 2 * padding + overhang - size < len + padding;
        widths.push([padding, padding + if how.ceil && starts_inside { overhang } else { 0 }]);
        each.push(Window { size: size as usize, stride: stride as usize, dilation: 1 });
    }
    let within: Vec<i64> = (-(axes as i64)..0).collect();
    let over = Over::axes(&within);
    let slide = |x: &Tensor, widths: &[[i64; 2]], filler: Scalar| {
        windows(OP, &pad(x, widths, Padding::Constant(filler))?, &each)
    };
    match kind {
        Pool::Max => reduce(ReduceOp::Max, &slide(x, &widths, lowest(x.dtype()))?, over),
        Pool::Norm(p) => vector_norm(&slide(x, &widths, 0.into())?, positive_norm(p)?, over),
        Pool::Average { counts_padding } => computed_wide(x, |x| {
            // The overhang never counts.
            let counted: Vec<[i64; 2]> =
                padding.iter().map(|&width| [if counts_padding { width } else { 0 }; 2]).collect();
            let rest: Vec<[i64; 2]> =
                widths.iter().zip(&counted).map(|(all, own)| [all[0] - own[0], all[1] - own[1]]).collect();
            let ones = pad(&full(space, 1, x.dtype())?, &counted, Padding::Constant(1.into()))?;
            div(&sum(&slide(x, &widths, 0.into())?, over)?, &sum(&slide(&ones, &rest, 0.into())?, over)?)
        }),
    }
}

/// `(batch, channels, ...)` to `(batch, channels)`.
pub fn global_pool(kind: Pool, x: &Tensor) -> Result<Tensor> {
    ensure!(x.rank() > 2, OP, "needs (batch, channels, ...) with a spatial axis, not {}", Tuple(x.shape()));
    let space: Vec<i64> = (2..x.rank() as i64).collect();
    match kind {
        Pool::Max => reduce(ReduceOp::Max, x, Over::axes(&space)),
        Pool::Average { .. } => mean(x, Over::axes(&space)),
        Pool::Norm(p) => vector_norm(x, positive_norm(p)?, Over::axes(&space)),
    }
}

fn positive_norm(p: f64) -> Result<f64> {
    ensure!(p > 0.0, OP, "the norm's order must be positive, not {p}");
    Ok(p)
}

fn lowest(dtype: DType) -> Scalar {
    match dtype.kind() {
        Kind::Float | Kind::Complex => f64::NEG_INFINITY.into(),
        Kind::Integer if !dtype.is_unsigned() => (i64::MIN >> (64 - 8 * dtype.size())).into(),
        _ => 0.into(),
    }
}
