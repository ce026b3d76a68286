//! Pooling over the trailing axes of channels-first arrays.

use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::Tuple;
use corten_base::{DType, Dims, Kind, PoolOp, Primitive, ReduceOp, Reduction, Result, Scalar, Slide, ensure};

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
    let padding = per_axis(OP, "padding", how.padding, axes, 0)?;
    let sliding = |axis: usize| {
        let (size, padding) = (kernel[axis], padding[axis]);
        ensure!(padding < size, OP, "a padding of {padding} would fill whole windows of {size}");
        Ok(Sliding { size, stride: stride[axis], dilation: 1, padding: [padding; 2] })
    };
    pool_along(kind, x, &(0..axes).map(sliding).collect::<Result<Vec<_>>>()?, how.ceil)
}

/// A window along one axis.
#[derive(Clone, Copy)]
pub struct Sliding {
    pub size: i64,
    pub stride: i64,
    pub dilation: i64,
    /// Before and after.
    pub padding: [i64; 2],
}

impl Sliding {
    /// The distance from its first element to just past its last.
    pub fn reach(self) -> i64 {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }
}

/// For the trailing axes. See [`PoolWindows::ceil`].
fn slides(x: &Tensor, axes: &[Sliding], ceil: bool) -> Result<Vec<Slide>> {
    ensure!((1..=x.rank()).contains(&axes.len()), OP, "{} axes do not fit {}", axes.len(), Tuple(x.shape()));
    let slide = |(axis, &own): (usize, &Sliding)| {
        let (Sliding { size, stride, dilation, padding: [before, after] }, len) =
            (own, x.shape()[axis] as i64);
        per_axis(OP, "size, stride and dilation", &[size, stride, dilation], 3, 1)?;
        per_axis(OP, "padding", &own.padding, 2, 0)?;
        let overhang = (own.reach() - len - before - after).rem_euclid(stride);
        let starts_inside = after + overhang < own.reach();
        let window = Window { size: size as usize, stride: stride as usize, dilation: dilation as usize };
        window.slide(OP, (x, axis), [before, after + if ceil && starts_inside { overhang } else { 0 }])
    };
    (x.rank() - axes.len()..).zip(axes).map(slide).collect()
}

/// Pads the trailing axes, and replaces them by the places of their windows and the positions within a window.
pub fn unfold(x: &Tensor, axes: &[Sliding], ceil: bool, filler: Scalar) -> Result<Tensor> {
    windows(x, &slides(x, axes, ceil)?, filler)
}

/// [`pool`] for any windows along the trailing axes.
pub fn pool_along(kind: Pool, x: &Tensor, axes: &[Sliding], ceil: bool) -> Result<Tensor> {
    let slides = slides(x, axes, ceil)?;
    match kind {
        Pool::Max => pooled(x, true, slides),
        Pool::Norm(p) => vector_norm(
            &windows(x, &slides, 0.into())?,
            positive_norm(p)?,
            Over::axes(&last_axes(axes.len())),
        ),
        Pool::Average { counts_padding } => computed_wide(x, |x| {
            // The overhang never counts.
            let with_padding = |(&slide, own): (&Slide, &Sliding)| Slide {
                len: slide.len + (own.padding[0] + own.padding[1]) as usize,
                before: 0,
                ..slide
            };
            let counted: Vec<Slide> = if counts_padding {
                slides.iter().zip(axes).map(with_padding).collect()
            } else {
                slides.clone()
            };
            let sums = pooled(x, false, slides.clone())?;
            if counted.iter().all(|slide| slide.before <= 0 && slide.after() <= 0) {
                let whole = PoolOp { is_max: false, slides };
                let share = whole.taps() as f64 / whole.divisor();
                return if share == 1.0 { Ok(sums) } else { div(&sums, share) };
            }
            let ones =
                x.beside(|| full(&counted.iter().map(|slide| slide.len).collect::<Dims>(), 1, x.dtype()))?;
            div(&sums, &pooled(&ones, false, counted)?)
        }),
    }
}

fn last_axes(count: usize) -> Vec<i64> {
    (-(count as i64)..0).collect()
}

/// Whether the kernel is quick and accurate enough. It adds one by one: the CPU's a window's lines and then its columns,
/// and a GPU's all its values.
fn suits_kernel(op: &PoolOp, x: &Tensor) -> bool {
    const MOST_TERMS: usize = 64;
    let last = op.slides[op.slides.len() - 1];
    if !x.place().is_cpu() || last.places == 1 {
        return op.taps() <= MOST_TERMS;
    }
    // The CPU's also visits the windows that the stride skips.
    let is_dense = op.is_max && last.stride <= 16 && last.places >= 16;
    op.taps() / last.size <= MOST_TERMS && (last.size <= MOST_TERMS || is_dense)
}

fn pooled(x: &Tensor, is_max: bool, slides: Vec<Slide>) -> Result<Tensor> {
    let op = PoolOp { is_max, slides };
    if x.dtype().kind() == Kind::Float && suits_kernel(&op, x) {
        if has_pixels(x, op.slides.len()) {
            pool_channels_last(op, x)
        } else {
            apply(&Primitive::Pool(op), &[x])
        }
    } else {
        pool_composite(&op, x)
    }
}

/// Whether the axis before the last few is the innermost in memory, and fills vectors. A derivative has its primal's layout.
fn has_pixels(x: &Tensor, axes: usize) -> bool {
    let channels =
        x.rank().checked_sub(axes + 1).filter(|_| x.place().is_cpu() && !x.layout().is_contiguous());
    channels.is_some_and(|axis| x.shape()[axis] >= 8 && x.layout().strides()[axis] == 1)
}

/// The channels become a last axis, along which the window is one element.
fn pool_channels_last(mut op: PoolOp, x: &Tensor) -> Result<Tensor> {
    let axis = x.rank() - op.slides.len() - 1;
    op.slides.push(Slide {
        len: x.shape()[axis],
        places: x.shape()[axis],
        size: 1,
        stride: 1,
        dilation: 1,
        before: 0,
    });
    along_last(x, axis, |pixels| apply(&Primitive::Pool(op), &[pixels]))
}

/// [`Primitive::Pool`] from separate operations, for transforms and what its kernel does not take.
pub(crate) fn pool_composite(op: &PoolOp, x: &Tensor) -> Result<Tensor> {
    let axes = last_axes(op.slides.len());
    if op.is_max {
        return reduce(ReduceOp::Max, &windows(x, &op.slides, lowest(x.dtype()))?, Over::axes(&axes));
    }
    if x.dtype() == DType::C64 {
        return div(&sum(&windows(x, &op.slides, 0.into())?, Over::axes(&axes))?, op.divisor());
    }
    reduce_as(
        Reduction::Mean { count: op.divisor() },
        &windows(x, &op.slides, 0.into())?,
        Over::axes(&axes),
        x.dtype(),
    )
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
