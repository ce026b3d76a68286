//! Sampling an image at the points of a grid.

use super::convolution::{Windows, space};
use super::*;
use corten::ops::{add, binary, cast, div, mul, select, sub, unary};
use corten::{BinaryOp, DType, UnaryOp};

#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Zeros,
    Border,
    Reflection,
}

#[derive(Clone, Copy)]
struct Sampler {
    /// Along each axis.
    taps: usize,
    outside: Outside,
    aligns_corners: bool,
    /// Otherwise coordinates run from -1 to 1.
    is_in_pixels: bool,
}

/// For each point, an element's position and its weight.
struct Tap {
    position: Tensor,
    weight: Tensor,
}

fn clamped(x: &Tensor, len: usize) -> Result<Tensor> {
    ops::minimum(&ops::maximum(x, 0)?, len as f64 - 1.0)
}

fn cubic_weight(distance: &Tensor) -> Result<Tensor> {
    let x = unary(UnaryOp::Abs, distance)?;
    let polynomial = |factors: [f64; 4]| {
        factors[1..]
            .iter()
            .try_fold(Tensor::scalar(factors[0], x.dtype())?, |sum, &factor| add(&mul(&sum, &x)?, factor))
    };
    select(
        &binary(BinaryOp::Lte, &x, 1)?,
        &polynomial([1.25, -2.25, 0.0, 1.0])?,
        &polynomial([-0.75, 3.75, -6.0, 3.0])?,
    )
}

impl Sampler {
    fn brought_inside(self, x: &Tensor, len: usize) -> Result<Tensor> {
        let (low, span) = if self.aligns_corners { (0.0, len as f64 - 1.0) } else { (-0.5, len as f64) };
        if self.outside != Outside::Reflection || span == 0.0 {
            return clamped(x, len);
        }
        let from_far_edge =
            unary(UnaryOp::Abs, &sub(&binary(BinaryOp::Mod, &sub(x, low)?, 2.0 * span)?, span)?)?;
        clamped(&ops::binary_reversed(BinaryOp::Sub, &from_far_edge, low + span)?, len)
    }

    fn taps(self, coordinate: &Tensor, len: usize) -> Result<Vec<Tap>> {
        let span = if self.aligns_corners { len as f64 - 1.0 } else { len as f64 };
        let mut x = match self.is_in_pixels {
            true => coordinate.clone(),
            false => div(&sub(&mul(&add(coordinate, 1)?, span)?, i64::from(!self.aligns_corners))?, 2)?,
        };
        if self.outside != Outside::Zeros && self.taps < 4 {
            x = self.brought_inside(&x, len)?;
        }
        let first = if self.taps == 1 {
            ops::round(&x, 0)?
        } else {
            sub(&unary(UnaryOp::Floor, &x)?, self.taps as i64 / 2 - 1)?
        };
        let tap = |at: usize| {
            let own = add(&first, at as i64)?;
            let (inside, distance) = (self.brought_inside(&own, len)?, sub(&x, &own)?);
            let mut weight = match self.taps {
                1 => Tensor::scalar(1, x.dtype())?,
                2 if at == 0 => ops::binary_reversed(BinaryOp::Sub, &distance, 1)?,
                2 => add(&distance, 1)?,
                _ => cubic_weight(&distance)?,
            };
            if self.outside == Outside::Zeros {
                weight = select(&binary(BinaryOp::Eq, &inside, &own)?, &weight, 0)?;
            }
            Ok(Tap { position: cast(&inside, DType::I64)?, weight })
        };
        (0..self.taps).map(tap).collect()
    }

    fn sample(self, c: &Call, x: &Tensor, grid: &Tensor) -> Result<Tensor> {
        let (space, last) = (space(x)?, x.rank() - 1);
        let fits = grid.rank() == x.rank()
            && grid.shape()[last] == space.len()
            && grid.shape()[0] == x.shape()[0]
            && space.len() <= 4;
        need!(fits, "a grid of {} does not fit {}", Tuple(grid.shape()), Tuple(x.shape()));
        let grid = cast(grid, grid.dtype().compute())?;
        let mut taps = vec![Tap {
            position: along(&c.iota(x.shape()[0])?, 0, last)?,
            weight: Tensor::scalar(1, grid.dtype())?,
        }];
        for (axis, &len) in space.iter().enumerate() {
            let own = self.taps(&pick(&grid, last, (space.len() - 1 - axis) as i64)?, len)?;
            let both = |outer: &Tap, inner: &Tap| {
                Ok(Tap {
                    position: add(&mul(&outer.position, len as i64)?, &inner.position)?,
                    weight: mul(&outer.weight, &inner.weight)?,
                })
            };
            taps = taps
                .iter()
                .flat_map(|outer| own.iter().map(move |inner| both(outer, inner)))
                .collect::<Result<_>>()?;
        }
        let pixels = ops::contiguous(&ops::flatten(&ops::move_axis(x, 1, -1)?, 0, -2)?)?;
        let term = |tap: &Tap| {
            mul(&ops::take(&pixels, &tap.position, Some(0))?, &ops::expand_dims(&tap.weight, &[-1])?)
        };
        let sum = taps[1..].iter().try_fold(term(&taps[0])?, |sum, tap| add(&sum, &term(tap)?))?;
        cast(&ops::move_axis(&sum, -1, 1)?, x.dtype())
    }
}

fn affine_grid(c: &Call, aligns_corners: bool) -> Result<Tensor> {
    let (theta, shape) = (c.input(0)?, ops::sizes(crate::OP, &c.ints(1)?)?);
    need!(matches!(shape.len(), 4 | 5), "needs the size of images or volumes, not {}", Tuple(&shape));
    let (space, mut columns) = (&shape[2..], Vec::new());
    for (axis, &len) in space.iter().enumerate().rev() {
        let edge = if aligns_corners { 1.0 } else { 1.0 - 1.0 / len as f64 };
        columns.push(ops::broadcast_to(
            &along(&c.placed(&ops::linspace(-edge, edge, len, true, theta.dtype())?)?, axis, space.len())?,
            space,
        )?);
    }
    columns.push(c.full(space, 1, &theta)?);
    let points =
        ops::matmul(&ops::flatten(&ops::stack(&columns, -1)?, 0, -2)?, &ops::swap_axes(&theta, 1, 2)?)?;
    shaped(&points, &[&shape[..1], space, &[space.len()]].concat())
}

/// A convolution whose taps are each moved by an offset, which a group of channels shares.
fn deformed(c: &Call, windows: &Windows, groups: usize, offset_groups: usize) -> Result<Tensor> {
    let [x, weight, offsets] = c.inputs()?;
    let (filter, places) = (space(&weight)?, space(&offsets)?);
    let axes = windows.over(&x, Some(filter))?;
    let (batch, channels, rank) = (x.shape()[0], x.shape()[1], axes.len());
    need!(places.len() == rank, "offsets of {} do not fit {}", Tuple(offsets.shape()), Tuple(x.shape()));
    let (images, taps) = (batch * offset_groups, filter.iter().product::<usize>());
    let offsets = shaped(&offsets, &[&[images], filter, &[rank], places].concat())?;
    let coordinate = |axis: usize| {
        let steps = |len, step: i64, at| along(&mul(&c.iota(len)?, step)?, at, 1 + 2 * rank);
        let own = &axes[axis];
        let usual = add(
            &steps(filter[axis], own.dilation, 1 + axis)?,
            &steps(places[axis], own.stride, 1 + rank + axis)?,
        )?;
        let moved = pick(&offsets, 1 + rank, axis as i64)?;
        add(&cast(&moved, moved.dtype().compute())?, &sub(&usual, own.padding[0])?)
    };
    let grid = ops::stack(&(0..rank).rev().map(coordinate).collect::<Result<Vec<_>>>()?, -1)?;
    let sampler = Sampler { taps: 2, outside: Outside::Zeros, aligns_corners: true, is_in_pixels: true };
    let parts = shaped(&x, &[&[images, channels / offset_groups], space(&x)?].concat())?;
    let mut columns = sampler.sample(c, &parts, &ops::flatten(&grid, 1, rank as i64 + 1)?)?;
    if let Some(mask) = c.optional(4)? {
        columns = mul(&columns, &shaped(&mask, &corten::shape::with_size(columns.shape(), 1, 1))?)?;
    }
    let (filters, depth) = (weight.shape()[0], channels / groups * taps);
    let columns = shaped(&columns, &[batch, groups, depth, places.iter().product()])?;
    let sums = ops::matmul(&shaped(&weight, &[groups, filters / groups, depth])?, &columns)?;
    let sums = shaped(&sums, &[&[batch, filters], places].concat())?;
    c.optional(3)?.map_or(Ok(sums.clone()), |bias| add(&sums, &along(&bias, 1, sums.rank())?))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "GridSample" | "com.microsoft.GridSample" => {
            let sampler = Sampler {
                taps: b.choice(
                    "mode",
                    &[("linear", 2), ("bilinear", 2), ("nearest", 1), ("cubic", 4), ("bicubic", 4)],
                )?,
                outside: b.choice(
                    "padding_mode",
                    &[
                        ("zeros", Outside::Zeros),
                        ("border", Outside::Border),
                        ("reflection", Outside::Reflection),
                    ],
                )?,
                aligns_corners: b.flag("align_corners"),
                is_in_pixels: false,
            };
            one(move |c| sampler.sample(c, &c.input(0)?, &c.input(1)?))
        }
        "DeformConv" => {
            let (windows, groups) = (Windows::read(b)?, positive(b.int("group", 1), "group")?);
            let offset_groups = positive(b.int("offset_group", 1), "offset_group")?;
            one(move |c| deformed(c, &windows, groups, offset_groups))
        }
        "AffineGrid" => {
            let aligns_corners = b.flag("align_corners");
            one(move |c| affine_grid(c, aligns_corners))
        }
        _ => return Ok(None),
    }))
}
