//! Operators that read shapes, or rearrange elements by them.

use super::*;
use corten::ops::{Index, Padding};
use corten::{DType, Scalar};

/// In [`listed_sizes`], the source of an item that is a plain number.
pub(crate) const LITERAL: i64 = -1;

fn vector(values: &[i64]) -> Result<Tensor> {
    Tensor::from_slice(values, &[values.len()])
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "Identity" => valued(|c| Ok(c.value(0).clone())),
        "Size" => one(|c| Tensor::scalar(c.value(0).array()?.size() as i64, DType::I64)),
        "Shape" => {
            let bounds = [b.int("start", 0), b.int("end", i64::MAX)];
            one(move |c| {
                let shape = signed(c.value(0).array()?.shape());
                let rank = shape.len() as i64;
                let [start, end] =
                    bounds.map(|at| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize);
                vector(&shape[start..end.max(start)])
            })
        }
        "corten.Sizes" => listed_sizes(b)?,
        "Reshape" => {
            let keeps_zero = b.flag("allowzero");
            moving(move |c, x| {
                let mut wanted = c.ints(1)?;
                for (axis, size) in
                    wanted.iter_mut().enumerate().filter(|(_, size)| **size == 0 && !keeps_zero)
                {
                    *size = x.shape()[axis_of(x, axis as i64)?] as i64;
                }
                ops::reshape(x, &wanted)
            })
        }
        "Flatten" => {
            let axis = b.int("axis", 1);
            moving(move |_, x| as_matrix(x, axis))
        }
        "Squeeze" => {
            let axes = b.listed("axes", 1);
            moving(move |c, x| ops::squeeze(x, axes.get(c)?.as_deref().filter(|axes| !axes.is_empty())))
        }
        "Unsqueeze" => {
            let axes = b.listed("axes", 1);
            moving(move |c, x| ops::expand_dims(x, &axes.needed(c)?))
        }
        "Transpose" => {
            let order = b.ints("perm");
            moving(move |_, x| ops::transpose(x, order.as_deref()))
        }
        "Expand" => moving(|c, x| {
            let wanted = ops::sizes(crate::OP, &c.ints(1)?)?;
            ops::broadcast_to(x, &corten::shape::broadcast(crate::OP, x.shape(), &wanted)?)
        }),
        "Tile" => moving(|c, x| {
            let counts = c.ints(1)?;
            need!(counts.len() == x.rank(), "repeats of {} do not fit {}", Tuple(&counts), Tuple(x.shape()));
            ops::Repetition::Tile.by_counts(x, &counts)
        }),
        "Concat" => {
            let axis = b.needed("axis", Build::maybe_int)?;
            valued(move |c| Value::merged(&c.values(0)?, |all| joined(all, axis)))
        }
        "Split" => {
            b.only("num_outputs", b.outputs() as i64)?;
            let (axis, lengths, pieces) = (b.int("axis", 0), b.listed("split", 1), b.outputs().max(1));
            general(move |c| {
                let x = c.value(0).array()?;
                let len = x.shape()[axis_of(x, axis)?];
                let lengths = lengths
                    .get(c)?
                    .filter(|own| !own.is_empty())
                    .unwrap_or_else(|| even_lengths(len, len.div_ceil(pieces), pieces));
                Ok(ops::split_sizes(x, &lengths, axis)?
                    .into_iter()
                    .map(|piece| c.value(0).with_array(piece))
                    .collect())
            })
        }
        "Slice" => {
            let [starts, ends, axes, steps] =
                [("starts", 1), ("ends", 2), ("axes", 3), ("steps", 4)].map(|(name, at)| b.listed(name, at));
            moving(move |c, x| sliced(x, [starts.needed(c)?, ends.needed(c)?], axes.get(c)?, steps.get(c)?))
        }
        "Pad" => {
            let modes = [
                ("constant", None),
                ("reflect", Some(Padding::Reflect)),
                ("edge", Some(Padding::Edge)),
                ("wrap", Some(Padding::Wrap)),
            ];
            let (mode, pads, value) = (b.choice("mode", &modes)?, b.listed("pads", 1), b.float("value", 0.0));
            one(move |c| {
                let (x, pads) = (c.input(0)?, pads.needed(c)?);
                let axes = listed_axes(&x, c.has(3).then(|| c.ints(3)).transpose()?, x.rank())?;
                let widths = widths_of(&x, &pads, &axes)?;
                let filler = if c.optional(2)?.is_some_and(|own| own.size() > 0) {
                    c.scalar(2)?
                } else {
                    value.into()
                };
                padded(&x, widths, mode.unwrap_or(Padding::Constant(filler)))
            })
        }
        "CenterCropPad" => {
            let axes = b.ints("axes");
            one(move |c| {
                let (x, wanted) = (c.input(0)?, c.ints(1)?);
                let mut widths = vec![[0; 2]; x.rank()];
                for (axis, len) in listed_axes(&x, axes.clone(), wanted.len())?.into_iter().zip(wanted) {
                    let more = count(len, "a size")? as i64 - x.shape()[axis] as i64;
                    widths[axis] = [more / 2, more - more / 2];
                }
                ops::pad(&x, &widths, Padding::Constant(Scalar::Int(0)))
            })
        }
        "DepthToSpace" | "SpaceToDepth" => {
            let (block, is_outer) =
                (b.positive("blocksize")?, b.choice("mode", &[("DCR", true), ("CRD", false)])?);
            let rearranged = if b.op() == "DepthToSpace" { depth_to_space } else { space_to_depth };
            moving(move |_, x| rearranged(x, block, is_outer))
        }
        _ => return Ok(None),
    }))
}

/// Picks each item from one of its inputs, on the host.
fn listed_sizes(b: &Build) -> Result<Kernel> {
    let (sources, items, is_scalar) =
        (b.needed("sources", Build::ints)?, b.needed("items", Build::ints)?, b.flag("scalar"));
    Ok(one(move |c| {
        let vectors = (0..c.len()).map(|at| c.ints(at)).collect::<Result<Vec<_>>>()?;
        let item = |(&source, &item): (&i64, &i64)| match vectors.get(source as usize) {
            Some(vector) => Ok(vector[corten::shape::index(crate::OP, item, vector.len())?]),
            None => Ok(item),
        };
        let values = sources.iter().zip(&items).map(item).collect::<Result<Vec<_>>>()?;
        if is_scalar { Tensor::from_slice(&values, &[]) } else { vector(&values) }
    }))
}

/// Merges the axes before `axis`, and those from it on.
pub(super) fn as_matrix(x: &Tensor, axis: i64) -> Result<Tensor> {
    let at = if axis == x.rank() as i64 { x.rank() } else { axis_of(x, axis)? };
    shaped(x, &[x.shape()[..at].iter().product(), x.shape()[at..].iter().product()])
}

pub(super) fn even_lengths(len: usize, each: usize, pieces: usize) -> Vec<i64> {
    (0..pieces).map(|piece| each.min(len.saturating_sub(piece * each)) as i64).collect()
}

/// The first few, if none are listed.
pub(super) fn listed_axes(x: &Tensor, given: Option<Vec<i64>>, few: usize) -> Result<Vec<usize>> {
    Ok(corten::shape::axes(crate::OP, &given.unwrap_or_else(|| (0..few as i64).collect()), x.rank())?
        .to_vec())
}

/// Where an axis goes when the channels become the last.
pub(super) fn among_pixels(axis: usize, rank: usize) -> usize {
    match axis {
        0 => 0,
        1 => rank - 1,
        _ => axis - 1,
    }
}

/// Channels-last arrays give one.
pub(super) fn joined(all: &[Tensor], axis: i64) -> Result<Tensor> {
    let Some(first) = all.iter().find(|x| ops::is_channels_last(x)) else { return ops::concat(all, axis) };
    let pixels = all.iter().map(|x| ops::move_axis(x, 1, -1)).collect::<Result<Vec<_>>>()?;
    let result = ops::concat(&pixels, among_pixels(axis_of(first, axis)?, first.rank()) as i64);
    // An error should show the shapes that the user knows.
    result.and_then(|x| ops::move_axis(&x, -1, 1)).or_else(|_| ops::concat(all, axis))
}

/// For every axis, from those before some axes and then those after them.
pub(super) fn widths_of(x: &Tensor, pads: &[i64], axes: &[usize]) -> Result<Vec<[i64; 2]>> {
    need!(pads.len() == 2 * axes.len(), "pads of {} do not fit {} axes", Tuple(pads), axes.len());
    let mut widths = vec![[0; 2]; x.rank()];
    axes.iter().enumerate().for_each(|(at, &axis)| widths[axis] = [pads[at], pads[axes.len() + at]]);
    Ok(widths)
}

pub(super) fn padded(x: &Tensor, mut widths: Vec<[i64; 2]>, how: Padding) -> Result<Tensor> {
    if widths.iter().all(|&own| own == [0; 2]) {
        return Ok(x.clone());
    }
    // A cut may reach into the other end's padding.
    if matches!(how, Padding::Constant(_)) && widths.iter().any(|own| own[0].signum() * own[1].signum() < 0) {
        let only =
            |pick: fn(i64, i64) -> i64| widths.iter().map(|own| own.map(|width| pick(width, 0))).collect();
        return padded(&padded(x, only(i64::max), how)?, only(i64::min), how);
    }
    if !ops::is_channels_last(x) {
        return ops::pad(x, &widths, how);
    }
    widths[1..].rotate_left(1);
    ops::move_axis(&ops::pad(&ops::move_axis(x, 1, -1)?, &widths, how)?, -1, 1)
}

fn sliced(
    x: &Tensor,
    [starts, ends]: [Vec<i64>; 2],
    axes: Option<Vec<i64>>,
    steps: Option<Vec<i64>>,
) -> Result<Tensor> {
    let (axes, steps) = (listed_axes(x, axes, starts.len())?, steps.unwrap_or_else(|| vec![1; starts.len()]));
    need!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "its starts, ends, axes and steps differ in length"
    );
    let mut items = vec![Index::ALL; x.rank()];
    for (at, axis) in axes.into_iter().enumerate() {
        // Unlike in Python, a start before the first element is the first element, backwards too.
        let start = starts[at].max(-(x.shape()[axis] as i64));
        items[axis] = Index::Slice { start: Some(start), stop: Some(ends[at]), step: steps[at] };
    }
    ops::get(x, &items)
}

/// The blocks' axes lie outside the channels in the depth, or inside them.
fn depth_to_space(x: &Tensor, block: usize, is_outer: bool) -> Result<Tensor> {
    let [batch, depth, height, width] = sizes(x)?;
    let channels = depth / block / block;
    let (parts, order) = if is_outer {
        ([block, block, channels], [0, 3, 4, 1, 5, 2])
    } else {
        ([channels, block, block], [0, 1, 4, 2, 5, 3])
    };
    let split = shaped(x, &[&[batch], &parts[..], &[height, width]].concat())?;
    let spread = ops::transpose(&split, Some(&order))?;
    if !ops::is_channels_last(x) {
        return shaped(&spread, &[batch, channels, height * block, width * block]);
    }
    ops::move_axis(
        &shaped(&ops::move_axis(&spread, 1, -1)?, &[batch, height * block, width * block, channels])?,
        -1,
        1,
    )
}

fn space_to_depth(x: &Tensor, block: usize, is_outer: bool) -> Result<Tensor> {
    let [batch, channels, height, width] = sizes(x)?;
    let split = shaped(x, &[batch, channels, height / block, block, width / block, block])?;
    let order = if is_outer { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    shaped(
        &ops::transpose(&split, Some(&order))?,
        &[batch, channels * block * block, height / block, width / block],
    )
}
