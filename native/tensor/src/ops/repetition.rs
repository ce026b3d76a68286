//! Repeating, rolling and padding.

use super::{
    Operand, Over, Scan, as_indices, broadcast_to, cast, concat, copy, fitted, gathered, into_shape,
    inverse_order, narrowed, permuted, reduce, reshaped, scan, scatter_into, sum, to_device, with_spans,
    zeros,
};
use crate::Tensor;
use crate::memory_order::{FEW, MemoryOrder};
use corten_base::shape::{self, Tuple, join};
use corten_base::{DType, Dims, Kind, ReduceOp, Result, Scalar, Span, Spans, ensure};
use smallvec::SmallVec;
use std::ops::Range;

const LONG_AXIS: usize = 128;

/// So many planes repay listing the source of each place in one.
const MANY_PLANES: usize = 8;

/// Whether an axis is repeated as a whole, or element by element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repetition {
    Tile,
    Repeat,
}

impl Repetition {
    fn name(self) -> &'static str {
        if self == Repetition::Tile { "tile" } else { "repeat" }
    }

    /// The counts belong to the trailing axes. More counts than axes add axes in front.
    pub fn by_counts(self, x: &Tensor, counts: &[i64]) -> Result<Tensor> {
        let rank = x.rank().max(counts.len());
        let padded = |sizes: &[usize]| join(&[&Dims::from_elem(1, rank - sizes.len()), sizes]);
        let (sizes, counts) = (padded(x.shape()), padded(&super::sizes(self.name(), counts)?));
        let factors = sizes.iter().chain(counts.iter().filter(|&&count| count != 1));
        shape::checked_size(self.name(), &factors.copied().collect::<Dims>())?;
        let x = reshaped(x, &sizes)?;
        let Some(order) = MemoryOrder::axes_of(&x).filter(|_| x.size() > FEW) else {
            return self.by_axis(&x, &counts);
        };
        let counts: Dims = order.iter().map(|&axis| counts[axis]).collect();
        permuted(&self.by_axis(&permuted(&x, &order)?, &counts)?, &inverse_order(&order))
    }

    /// With one count for each axis.
    fn by_axis(self, x: &Tensor, counts: &[usize]) -> Result<Tensor> {
        let repeated: Dims = (0..x.rank()).filter(|&axis| counts[axis] != 1).collect();
        // A few copies of short rows are quicker to join than to walk.
        if let (Repetition::Tile, &[axis]) = (self, &repeated[..])
            && (2..=4).contains(&counts[axis])
            && x.is_dense()
        {
            return concat(&vec![x.clone(); counts[axis]], axis as i64);
        }
        let sizes: Dims = x.shape().iter().zip(counts).map(|(size, count)| size * count).collect();
        // Neighbours that are not repeated become one axis, since with more than four every layout would be allocated.
        let (mut single, mut stretched) = (Dims::new(), Dims::new());
        let can_merge = x.is_dense() && x.layout().is_contiguous();
        for (&size, &count) in x.shape().iter().zip(counts) {
            let mut parts = [(size, size), (1, count)];
            parts.rotate_left(usize::from(self == Repetition::Tile));
            for (own, all) in parts.into_iter().filter(|&(_, all)| all != 1) {
                let merges = can_merge && own == all && single.last() == stretched.last();
                for (axes, len) in [(&mut single, own), (&mut stretched, all)] {
                    match axes.last_mut() {
                        Some(last) if merges => *last *= len,
                        _ => axes.push(len),
                    }
                }
            }
        }
        into_shape(copy(&broadcast_to(&reshaped(x, &single)?, &stretched)?)?, &sizes)
    }

    /// Along one axis, or along every axis. A scalar has no axis to name, and otherwise counts as a vector.
    pub fn along(self, x: &Tensor, count: i64, axis: Option<i64>) -> Result<Tensor> {
        let axis = axis.map(|axis| shape::axis(self.name(), axis, x.rank())).transpose()?;
        let count = |each| if axis.is_none_or(|axis| axis == each) { count } else { 1 };
        self.by_counts(x, &(0..x.rank().max(1)).map(count).collect::<SmallVec<[_; 4]>>())
    }

    /// So that the trailing axes get these sizes.
    pub fn to_shape(self, x: &Tensor, wanted: &[usize]) -> Result<Tensor> {
        let own = join(&[
            &vec![1; wanted.len().saturating_sub(x.rank())],
            &x.shape()[x.rank().saturating_sub(wanted.len())..],
        ]);
        let divides = wanted.iter().zip(&own).all(|(wanted, &size)| wanted.is_multiple_of(size));
        ensure!(divides, self.name(), "{} is not a multiple of {}", Tuple(wanted), Tuple(x.shape()));
        self.by_counts(
            x,
            &wanted.iter().zip(&own).map(|(wanted, size)| (wanted / size.max(&1)) as i64).collect::<Vec<_>>(),
        )
    }
}

/// Repeats each element along an axis by its own count.
pub fn repeat_each(x: &Tensor, counts: &Tensor, axis: i64) -> Result<Tensor> {
    let axis = shape::axis("repeat", axis, x.rank())?;
    ensure!(
        counts.dtype().kind() <= Kind::Integer,
        "repeat",
        "the counts must be integers, not {}",
        counts.dtype()
    );
    let counts = fitted("repeat", Operand::Tensor(counts), DType::I64, &x.shape()[axis..=axis])?;
    let least: i64 =
        if counts.size() == 0 { 0 } else { reduce(ReduceOp::Min, &counts, Over::ALL)?.item()?.to() };
    ensure!(least >= 0, "repeat", "a count cannot be {least}");
    gathered("repeat", x, axis, &[owners(&counts)?])
}

/// Each position of a vector of counts, as many times as its count.
pub(crate) fn owners(counts: &Tensor) -> Result<Tensor> {
    let total = sum(&cast(counts, DType::F64)?, Over::ALL)?.item()?.to::<u64>() as usize;
    let mut boundaries = counts.beside(|| zeros(&[total.saturating_add(1)], DType::I64))?;
    let ones = broadcast_to(&Tensor::scalar(1, DType::I64)?, counts.shape())?;
    let ends = scan(ReduceOp::Sum, counts, Scan::along(0))?;
    scatter_into("repeat", &mut boundaries, (0, &[ends]), &ones, Some(ReduceOp::Sum))?;
    scan(ReduceOp::Sum, &narrowed(&boundaries, 0, 0, total)?, Scan::along(0))
}

/// Shifts with wrap-around. One shift serves every axis; without axes, the flattened array is shifted.
pub fn roll(x: &Tensor, shifts: &[i64], axes: Option<&[i64]>) -> Result<Tensor> {
    let Some(axes) = axes else {
        return reshaped(
            &roll(&reshaped(x, &[x.size()])?, shifts, Some(&vec![0; shifts.len().max(1)]))?,
            x.shape(),
        );
    };
    let paired = shifts.len() == 1 || shifts.len() == axes.len();
    ensure!(paired, "roll", "shifts {} do not match axes {}", Tuple(shifts), Tuple(axes));
    axes.iter().zip(shifts.iter().cycle()).try_fold(x.clone(), |x, (&given, shift)| {
        let axis = shape::axis("roll", given, x.rank())?;
        let len = x.shape()[axis];
        let moved = shift.rem_euclid(len.max(1) as i64) as usize;
        concat(&[narrowed(&x, axis, len - moved, moved)?, narrowed(&x, axis, 0, len - moved)?], given)
    })
}

/// What padding holds. The meanings are NumPy's.
#[derive(Clone, Copy, PartialEq)]
pub enum Padding {
    Constant(Scalar),
    Edge,
    Reflect,
    Symmetric,
    Wrap,
}

/// Adds `[before, after]` elements along each of the trailing axes. A negative width cuts instead.
pub fn pad(x: &Tensor, widths: &[[i64; 2]], padding: Padding) -> Result<Tensor> {
    ensure!(
        widths.len() <= x.rank(),
        "pad",
        "{} pairs of widths are too many for {}",
        widths.len(),
        Tuple(x.shape())
    );
    let (mut kept, mut shape) = (x.clone(), Dims::from_slice(x.shape()));
    let mut spans = super::whole_spans(x.shape());
    for (axis, &[before, after]) in (x.rank() - widths.len()..).zip(widths) {
        let [head, tail] = [before, after].map(|width| width.min(0).unsigned_abs() as usize);
        let len = shape[axis].checked_sub(head.saturating_add(tail));
        let len = len.ok_or_else(|| {
            corten_base::invalid!(
                "pad",
                "widths {before} and {after} cut more than the {} of axis {axis}",
                shape[axis]
            )
        })?;
        kept = narrowed(&kept, axis, head, len)?;
        spans[axis] = Span::range(before.max(0) as usize, len);
        shape[axis] = (spans[axis].start + len).saturating_add(after.max(0) as usize);
    }
    shape::checked_size("pad", &shape)?;
    if *shape == *kept.shape() {
        return Ok(kept);
    }
    let padded = |kept: Tensor, shape: &[usize], spans: Spans| match padding {
        Padding::Constant(value) => {
            let background = fitted("pad", Operand::Number(value), x.dtype(), shape)?.following(x);
            with_spans("pad", copy(&background)?, spans, &kept)
        }
        _ => padded_with_copies(kept, shape, &spans, padding),
    };
    let Some(order) = MemoryOrder::axes_of(&kept) else { return padded(kept, &shape, spans) };
    let (shape, spans): (Dims, _) = order.iter().map(|&axis| (shape[axis], spans[axis])).unzip();
    permuted(&padded(permuted(&kept, &order)?, &shape, spans)?, &inverse_order(&order))
}

/// The spans say where `x` lies in the result.
fn padded_with_copies(x: Tensor, shape: &[usize], spans: &[Span], padding: Padding) -> Result<Tensor> {
    let axes: Dims = (0..x.rank()).filter(|&axis| shape[axis] > spans[axis].len).collect();
    for &axis in &axes {
        ensure!(spans[axis].len > 0, "pad", "axis {axis} is empty, so only a constant can pad it");
    }
    let positions =
        |axis: usize, own: Range<usize>| to_device(&sources(padding, spans[axis], own)?, x.device());
    let (first, last) = (axes[0], axes[axes.len() - 1]);
    if shape[..first].iter().chain(&shape[last + 1..]).product::<usize>() >= MANY_PLANES
        && axes.len() > 1
        && x.layout().is_contiguous()
    {
        let along = |axis: usize| {
            reshaped(&positions(axis, 0..shape[axis])?, &join(&[&[shape[axis]], &vec![1; last - axis]]))
        };
        return gathered(
            "pad",
            &x,
            first,
            &as_indices("pad", &(first..=last).map(along).collect::<Result<Vec<_>>>()?)?,
        );
    }
    axes.iter().try_fold(x.clone(), |x, &axis| {
        let (Span { start, len, .. }, copies) =
            (spans[axis], |own| gathered("pad", &x, axis, &[positions(axis, own)?]));
        // Positions cost more than a copy does, so a long axis has them only for its margins.
        match len {
            ..LONG_AXIS => copies(0..shape[axis]),
            _ => concat(&[copies(0..start)?, x.clone(), copies(start + len..shape[axis])?], axis as i64),
        }
    })
}

/// For each of some positions, the position within `original` that it copies.
fn sources(padding: Padding, original: Span, own: Range<usize>) -> Result<Tensor> {
    let len = original.len as i64;
    let mirrored = |at: i64, period: i64, far_end: i64| {
        let phase = at.rem_euclid(period.max(1));
        phase.min(far_end - phase)
    };
    Tensor::from_fn(&[own.len()], |step| match (padding, (own.start + step) as i64 - original.start as i64) {
        (_, at) if (0..len).contains(&at) => at,
        (Padding::Wrap, at) => at.rem_euclid(len),
        (Padding::Reflect, at) => mirrored(at, 2 * len - 2, 2 * len - 2),
        (Padding::Symmetric, at) => mirrored(at, 2 * len, 2 * len - 1),
        (_, at) => at.clamp(0, len - 1),
    })
}
