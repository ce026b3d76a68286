//! The vjps of the primitives that only move elements.

use super::{Derivatives, zeros_like};
use crate::Tensor;
use crate::apply::apply_in_place;
use crate::ops::{self, permuted, reshaped, view_of, zeros};
use corten_base::shape::{join, other_axes};
use corten_base::{DType, Dims, Layout, Primitive, ReduceOp, Result, Span, Spans, Strides, ViewOp};
use std::slice;

/// A loop over the offsets of windows beats a scatter if it is this short, or each turn moves this many elements.
const FEW_TURNS: usize = 64;
const LONG_TURN: usize = 256;

pub(super) fn pull_view(view: &ViewOp, input: &Tensor, g: &Tensor) -> Result<Tensor> {
    match view {
        ViewOp::Reshape(_) => reshaped(g, input.shape()),
        ViewOp::Permute(order) => permuted(g, &ops::inverse_order(order)),
        ViewOp::Broadcast(_) => Ok(g.clone()),
        ViewOp::Slice(spans) => embedded(input, spans, g),
        ViewOp::Walk { .. } if g.size() == 0 => zeros_like(input),
        ViewOp::Walk { start, steps, .. } => match pull_windows(input, start, steps, g)? {
            Some(total) => Ok(total),
            None => pull_any_walk(input, start, steps, g),
        },
    }
}

/// For a cotangent to be written into. A sharded input may be too large for one device.
fn zeros_for(input: &Tensor, g: &Tensor) -> Result<Tensor> {
    if input.place().sharding().is_some() {
        zeros_like(input)
    } else {
        g.beside(|| zeros(input.shape(), g.dtype()))
    }
}

fn embedded(input: &Tensor, spans: &Spans, g: &Tensor) -> Result<Tensor> {
    if g.shape() == input.shape() {
        // At most a flip, which undoes itself.
        return view_of(g, ViewOp::Slice(spans.clone()));
    }
    ops::with_spans("slice", zeros_for(input, g)?, spans.clone(), g)
}

/// Adds the cotangent of a slice to that of the whole input.
pub(in crate::transforms) fn add_to_slice(
    total: &mut Option<Tensor>,
    input: &Tensor,
    spans: &Spans,
    g: &Tensor,
) -> Result<()> {
    let Some(total) = total else { return embedded(input, spans, g).map(|first| *total = Some(first)) };
    let sums = ops::add(&view_of(total, ViewOp::Slice(spans.clone()))?, g)?;
    apply_in_place(&Primitive::SliceUpdate(spans.clone()), total, &[&sums])
}

/// Adds one strided slice for each offset within a window. None unless every axis of the walk follows one axis
/// of the input, and the loop is worth it.
fn pull_windows(input: &Tensor, start: &[usize], steps: &[Strides], g: &Tensor) -> Result<Option<Tensor>> {
    // For each axis of the input, the longest axis of the walk that follows it.
    let (mut longest, mut looped) = (vec![None::<usize>; input.rank()], Dims::new());
    for axis in (0..g.rank()).filter(|&axis| g.shape()[axis] > 1) {
        let mut moving = (0..input.rank()).filter(|&followed| steps[axis][followed] != 0);
        let (Some(followed), None) = (moving.next(), moving.next()) else { return Ok(None) };
        match longest[followed] {
            Some(rival) if g.shape()[rival] >= g.shape()[axis] => looped.push(axis),
            _ => looped.extend(longest[followed].replace(axis)),
        }
    }
    let offsets = Layout::row_major(&looped.iter().map(|&axis| g.shape()[axis]).collect::<Dims>());
    if offsets.size() > FEW_TURNS && g.size() / offsets.size() < LONG_TURN {
        return Ok(None);
    }
    let shape: Dims = longest.iter().map(|axis| axis.map_or(1, |axis| g.shape()[axis])).collect();

    let order: Dims = longest.iter().flatten().copied().collect();
    let order = join(&[&order, &other_axes(&order, g.rank())]);

    let mut total = None;
    for turn in 0..offsets.size() {
        let (mut piece, mut first) = (ops::whole_spans(g.shape()), Dims::from_slice(start));
        for (&axis, &stride) in looped.iter().zip(offsets.strides()) {
            let at = turn / stride as usize % g.shape()[axis];
            piece[axis] = Span::range(at, 1);
            first
                .iter_mut()
                .zip(&steps[axis])
                .for_each(|(first, step)| *first = first.wrapping_add_signed(at as isize * step));
        }
        let span = |own: usize| Span {
            start: first[own],
            len: shape[own],
            step: longest[own].map_or(1, |axis| steps[axis][own]),
        };
        let piece = reshaped(&permuted(&view_of(g, ViewOp::Slice(piece))?, &order)?, &shape)?;
        add_to_slice(&mut total, input, &(0..input.rank()).map(span).collect(), &piece)?;
    }
    Ok(total)
}

fn pull_any_walk(input: &Tensor, start: &[usize], steps: &[Strides], g: &Tensor) -> Result<Tensor> {
    let walk = Layout::row_major(input.shape()).walk(start, g.shape(), steps);
    let positions = g.beside(|| {
        let first = Tensor::scalar(walk.offset() as i64, DType::I64)?;
        walk.shape().iter().zip(walk.strides()).try_fold(first, |outer, (&len, &stride)| {
            ops::add(&ops::expand_dims(&outer, &[-1])?, &ops::mul(&ops::iota(len)?, stride as i64)?)
        })
    })?;
    let mut total = g.beside(|| zeros(&[input.size()], input.dtype()))?;
    ops::scatter_into("asStrided", &mut total, (0, slice::from_ref(&positions)), g, Some(ReduceOp::Sum))?;
    reshaped(&total, input.shape())
}

pub(super) fn pull_concat(axis: usize, inputs: &[Tensor], g: &Tensor) -> Result<Derivatives> {
    let lengths: Vec<i64> = inputs.iter().map(|input| input.shape()[axis] as i64).collect();
    Ok(ops::split_sizes(g, &lengths, axis as i64)?.into_iter().map(Some).collect())
}

pub(super) fn pull_slice_update(spans: &Spans, input: usize, g: &Tensor) -> Result<Tensor> {
    match input {
        0 => ops::with_spans("sliceUpdate", g.clone(), spans.clone(), &Tensor::scalar(0, g.dtype())?),
        _ => view_of(g, ViewOp::Slice(spans.clone())),
    }
}

pub(super) fn pull_gather(axis: usize, inputs: &[Tensor], g: &Tensor) -> Result<Tensor> {
    let mut total = zeros_for(&inputs[0], g)?;
    ops::scatter_into("gather", &mut total, (axis, &inputs[1..]), g, Some(ReduceOp::Sum))?;
    Ok(total)
}
