//! Gathers, scatters and masks with the meanings of MLX and of DJL.

use super::*;
use crate::Tensor;
use corten_base::shape::{self, Tuple, join};
use corten_base::{BinaryOp, DType, Dims, ReduceOp, Requirement, Result, Scalar, Span, ViewOp, ensure};
use smallvec::{SmallVec, smallvec};

/// Indices of every element of the slices of `sizes` that start at `starts` along `axes`, and at 0 elsewhere.
/// Whole trailing axes get no index, so that they move as one piece.
fn slice_indices(
    op: &'static str,
    x: &Tensor,
    starts: &[Tensor],
    axes: &[i64],
    sizes: &[usize],
) -> Result<Vec<Tensor>> {
    let (axes, rank) = (shape::axes(op, axes, x.rank())?, x.rank());
    ensure!(axes.len() == starts.len(), op, "{} index arrays do not match {} axes", starts.len(), axes.len());
    let fits =
        sizes.len() == rank && sizes.iter().zip(x.shape()).all(|(size, len)| size <= len || *size == 1);
    ensure!(fits, op, "slices of {} do not fit in {}", Tuple(sizes), Tuple(x.shape()));
    let indexed = (0..rank)
        .rposition(|axis| axes.contains(&axis) || sizes[axis] != x.shape()[axis])
        .map_or(0, |last| last + 1);
    let starts = as_indices(op, starts)?;
    let index = |axis: usize| {
        let within = x.beside(|| axis_positions(sizes[axis], axis, indexed))?;
        let Some(which) = axes.iter().position(|&each| each == axis) else { return Ok(within) };
        let size = x.shape()[axis];
        let start = required(op, &starts[which], Requirement::Indices { lowest: -(size as i64), size })?;
        let start = binary(BinaryOp::Mod, &start, size.max(1) as i64)?;
        add(&reshaped(&start, &join(&[start.shape(), &vec![1; indexed]]))?, &within)
    };
    as_indices(op, &(0..indexed).map(index).collect::<Result<Vec<_>>>()?)
}

/// MLX's gather: one slice of `sizes` for each position of the index arrays, whose shape leads the result's.
pub fn gather_slices(x: &Tensor, starts: &[Tensor], axes: &[i64], sizes: &[usize]) -> Result<Tensor> {
    let indices = slice_indices("gather", x, starts, axes, sizes)?;
    if indices.is_empty() { Ok(x.clone()) } else { gathered("gather", x, 0, &indices) }
}

/// MLX's scatter, the counterpart of [`gather_slices`]. The trailing axes of `updates` are the slices' sizes.
pub fn scatter_slices(
    x: &Tensor,
    starts: &[Tensor],
    updates: &Tensor,
    axes: &[i64],
    fold: Option<ReduceOp>,
) -> Result<Tensor> {
    const OP: &str = "scatter";
    let sizes = &updates.shape()[updates.rank().saturating_sub(x.rank())..];
    let (indices, mut result) = (slice_indices(OP, x, starts, axes, sizes)?, x.clone());
    set(
        &mut result,
        &indices.into_iter().map(Index::Array).collect::<Vec<_>>(),
        Operand::Tensor(updates),
        fold,
    )?;
    Ok(result)
}

/// PyTorch's rule: `index` along one axis, and its own positions along the others, where it may be smaller.
fn indices_as_torch(op: &'static str, x: &Tensor, index: &Tensor, axis: i64) -> Result<Vec<Tensor>> {
    let axis = shape::axis(op, axis, x.rank())?;
    let fits = index.rank() == x.rank()
        && (0..x.rank()).all(|each| each == axis || index.shape()[each] <= x.shape()[each]);
    ensure!(
        fits,
        op,
        "an index of {} does not fit {} along axis {axis}",
        Tuple(index.shape()),
        Tuple(x.shape())
    );
    indices_along(op, index.shape(), index, axis)
}

pub fn gather_along(x: &Tensor, index: &Tensor, axis: i64) -> Result<Tensor> {
    let along = shape::axis("gather", axis, x.rank())?;
    if index.rank() == x.rank() && *shape::with_size(x.shape(), along, index.shape()[along]) == *index.shape()
    {
        return named("gather", take_along_axis(x, index, axis));
    }
    gathered("gather", x, 0, &indices_as_torch("gather", x, index, axis)?)
}

/// The counterpart of [`gather_along`]. `values` may be larger than the index, or a scalar.
pub fn scatter_along(x: &Tensor, index: &Tensor, values: &Tensor, axis: i64) -> Result<Tensor> {
    let mut result = x.clone();
    if index.size() > 0 {
        let spans = values.shape().iter().zip(index.shape()).map(|(&own, &len)| Span::range(0, own.min(len)));
        let values = if values.rank() == index.rank() {
            view_of(values, ViewOp::Slice(spans.collect()))?
        } else {
            values.clone()
        };
        let values = fitted("scatter", Operand::Tensor(&values), x.dtype(), index.shape())?;
        if let Some(([mut rows, own], axis)) =
            merged_around([x, index], shape::axis("scatter", axis, x.rank())?)?
        {
            let indices = indices_along("scatter", own.shape(), &own, axis)?;
            scatter_into("scatter", &mut rows, (0, &indices), &reshaped(&values, own.shape())?, None)?;
            return reshaped(&rows, x.shape());
        }
        scatter_into(
            "scatter",
            &mut result,
            (0, &indices_as_torch("scatter", x, index, axis)?),
            &values,
            None,
        )?;
    }
    Ok(result)
}

/// The first axis of `index` lists the coordinates along the leading axes of `x`.
pub fn gather_nd(x: &Tensor, index: &Tensor) -> Result<Tensor> {
    let fits = index.shape().first().is_some_and(|depth| (1..=x.rank()).contains(depth));
    ensure!(
        fits,
        "gatherNd",
        "the first axis of index {} must list up to {} coordinates",
        Tuple(index.shape()),
        x.rank()
    );
    let coordinate = |row| reshaped(&narrowed(index, 0, row, 1)?, &index.shape()[1..]);
    gathered(
        "gatherNd",
        x,
        0,
        &as_indices("gatherNd", &(0..index.shape()[0]).map(coordinate).collect::<Result<Vec<_>>>()?)?,
    )
}

/// `x` with the values at row-major positions.
pub fn put(x: &Tensor, positions: &Tensor, values: &Tensor) -> Result<Tensor> {
    let values =
        if values.size() == positions.size() { reshaped(values, positions.shape())? } else { values.clone() };
    let values = fitted("put", Operand::Tensor(&values), x.dtype(), positions.shape())?;
    let mut flat = reshaped(x, &[x.size()])?;
    scatter_into("put", &mut flat, (0, &as_indices("put", std::slice::from_ref(positions))?), &values, None)?;
    reshaped(&flat, x.shape())
}

/// Keeps what a mask over the axes from `axis` on marks.
pub fn boolean_mask(x: &Tensor, mask: &Tensor, axis: i64) -> Result<Tensor> {
    let mut items: SmallVec<[Index; 2]> = smallvec![Index::ALL; shape::axis("booleanMask", axis, x.rank())?];
    items.push(Index::Array(cast(mask, DType::Bool)?));
    get(x, &items)
}

/// Replaces the steps along axis 1 that lie past the length of each sequence along axis 0.
pub fn sequence_mask(x: &Tensor, lengths: &Tensor, value: Scalar) -> Result<Tensor> {
    const OP: &str = "sequenceMask";
    ensure!(
        x.rank() >= 2 && x.size() > 0,
        OP,
        "needs (batch, steps, ...) with elements, not {}",
        Tuple(x.shape())
    );
    ensure!(
        lengths.shape() == &x.shape()[..1],
        OP,
        "lengths of {} do not fit {}",
        Tuple(lengths.shape()),
        Tuple(x.shape())
    );
    let lengths = reshaped(
        lengths,
        &(0..x.rank()).map(|axis| if axis == 0 { lengths.size() } else { 1 }).collect::<Dims>(),
    )?;
    let is_real = binary(
        BinaryOp::Lt,
        &x.beside(|| axis_positions(x.shape()[1], 1, x.rank()))?,
        &cast(&lengths, DType::I64)?,
    )?;
    select(&is_real, x, &Tensor::scalar(value, x.dtype())?)
}

/// DJL's `where`: like [`select`], but a vector with one entry per row chooses whole rows.
pub fn select_rows(condition: &Tensor, x: &Tensor, other: &Tensor) -> Result<Tensor> {
    let shape = shape::broadcast("where", x.shape(), other.shape())?;
    if shape.len() > 1 && condition.shape() == &shape[..1] {
        return select(&reshaped(condition, &join(&[&shape[..1], &vec![1; shape.len() - 1]]))?, x, other);
    }
    select(condition, x, other)
}

/// Appends an axis of `depth` that holds `on` at each index. An index outside the depth gives only `off`.
pub fn one_hot(x: &Tensor, depth: usize, [on, off]: [Scalar; 2], dtype: DType) -> Result<Tensor> {
    let indices = expand_dims(&as_indices("oneHot", std::slice::from_ref(x))?[0], &[-1])?;
    // Writing one element in each long row is quicker than comparing them all.
    if indices.is_dense() && depth >= 32 && x.size().saturating_mul(depth) >= 1 << 13 {
        let (inside, flat) = (clip(&indices, Some(0.into()), Some((depth as i64 - 1).into()))?, [x.size()]);
        let values = select(
            &binary(BinaryOp::Eq, &inside, &indices)?,
            &Tensor::scalar(on, dtype)?,
            &Tensor::scalar(off, dtype)?,
        )?;
        let (mut rows, places) =
            (full(&[x.size(), depth], off, dtype)?, [iota(x.size())?, reshaped(&inside, &flat)?]);
        scatter_into("oneHot", &mut rows, (0, &places), &reshaped(&values, &flat)?, None)?;
        return reshaped(&rows, &join(&[x.shape(), &[depth]]));
    }
    select(
        &binary(BinaryOp::Eq, &indices, &x.beside(|| iota(depth))?)?,
        &Tensor::scalar(on, dtype)?,
        &Tensor::scalar(off, dtype)?,
    )
}

/// `x` with its elements at an index divided. Repeated indices divide repeatedly.
pub fn divide_at(x: &Tensor, items: &[Index], divisors: Operand) -> Result<Tensor> {
    computed_wide(x, |x| {
        let mut products = x.beside(|| full(x.shape(), 1, x.dtype()))?;
        set(&mut products, items, divisors, Some(ReduceOp::Prod))?;
        div(x, &products)
    })
}
