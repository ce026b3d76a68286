//! Sampling an image at the points of a grid.

use super::convolution::space;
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
        let mut x = div(&sub(&mul(&add(coordinate, 1)?, span)?, i64::from(!self.aligns_corners))?, 2)?;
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
            };
            one(move |c| sampler.sample(c, &c.input(0)?, &c.input(1)?))
        }
        "AffineGrid" => {
            let aligns_corners = b.flag("align_corners");
            one(move |c| affine_grid(c, aligns_corners))
        }
        _ => return Ok(None),
    }))
}
