//! Spread and order statistics.

use super::*;
use crate::Tensor;
use crate::apply::{apply, apply_several};
use crate::transforms::{Transpose, at_once, with_pullback};
use corten_base::shape::{self, Tuple, join};
use corten_base::{BinaryOp, DType, Dims, Kind, Primitive, ReduceOp, Reduction, Result, UnaryOp, ensure};

/// The sum of squared deviations over the count less `ddof`, or its square root.
pub fn variance(x: &Tensor, over: Over, ddof: i64, root: bool) -> Result<Tensor> {
    let count = over.count(if root { "std" } else { "var" }, x)?;
    let wide =
        cast(x, if x.dtype().kind() == Kind::Integer { DType::F64 } else { x.dtype().inexact().compute() })?;
    let divisor = (count as f64 - ddof as f64).max(0.0);
    let variance =
        match with_pullback(&wide, |x, is_followed| by_moments(x, over, divisor, root, is_followed))? {
            Some(variance) => variance,
            None => Centred::new(&wide, over)?.variance(over, divisor, root)?,
        };
    cast(&variance, UnaryOp::Abs.result_dtype(x.dtype().inexact()))
}

/// A large array as `(batch, channels, places)`, where a channel has the elements of one result in long runs.
fn as_channels(x: &Tensor, axes: &[usize]) -> Option<[usize; 3]> {
    const FEWEST: usize = 1 << 15;
    const SHORTEST_RUN: usize = 64;
    let kept = shape::other_axes(axes, x.rank());
    let first = kept.first().copied().unwrap_or(x.rank());
    let are_adjacent = kept.iter().zip(first..).all(|(&axis, place)| axis == place);
    if x.size() < FEWEST || !are_adjacent || x.dtype() == DType::C64 || !x.layout().is_contiguous() {
        return None;
    }
    let sides = [..first, ..first + kept.len()].map(|leading| x.shape()[leading].iter().product::<usize>());
    let (batch, channels, places) = (sides[0], sides[1] / sides[0], x.size() / sides[1]);
    // Threads share one channel only as a column.
    let sizes = if channels == 1 { [x.size(), 1, 1] } else { [batch, channels, places] };
    (sizes[if sizes[2] == 1 { 0 } else { 2 }] >= SHORTEST_RUN).then_some(sizes)
}

/// [`variance`] and its gradient in one pass each, by batch norm's kernels.
fn by_moments(
    x: &Tensor,
    over: Over,
    divisor: f64,
    root: bool,
    is_followed: bool,
) -> Result<Option<(Tensor, Transpose)>> {
    /// A mean of more deviations than this is rounded too coarsely.
    const FARTHEST_MEAN: f64 = 256.0;
    const FARTHEST_MEAN_FOR_GRADIENT: f64 = 8.0;
    /// Deviations whose reciprocals leave the gradient's factor room on both sides.
    const PLAIN: std::ops::Range<f64> = 1e-12..1e12;
    let axes = over.resolve("var", x)?;
    let Some(sizes) = as_channels(x, &axes).filter(|_| divisor > 0.0) else { return Ok(None) };
    let (rows, count) = (reshaped(x, &sizes)?, (sizes[0] * sizes[2]) as f64);
    let [means, deviations] = apply_several(&Primitive::Moments, &[&rows])?;
    let is_plain = |(mean, deviation): (f64, f64)| match is_followed {
        true => PLAIN.contains(&deviation) && mean.abs() <= FARTHEST_MEAN_FOR_GRADIENT * deviation,
        false => deviation == 0.0 || mean.abs() <= FARTHEST_MEAN * deviation,
    };
    if !means.to_vec()?.into_iter().zip(deviations.to_vec()?).all(is_plain) {
        return Ok(None);
    }
    let spreads = mul(&deviations, (count / divisor).sqrt())?;
    let result = over.finish(x, &axes, if root { spreads } else { unary(UnaryOp::Square, &spreads)? })?;
    let shape = Dims::from_slice(x.shape());
    let pullback = move |cotangent: &Tensor| {
        let own = reshaped(cotangent, means.shape())?;
        let scales = if root {
            div(&own, (count * divisor).sqrt())?
        } else {
            mul(&own, &mul(&deviations, 2.0 / divisor)?)?
        };
        let inputs = [&rows, &scales, &repeated_like(0, &means)?, &means, &deviations];
        reshaped(&apply(&Primitive::BatchNorm { epsilon: 0.0, own_moments: true }, &inputs)?, &shape)
    };
    Ok(Some((result, Box::new(pullback))))
}

/// Half of each element's deviation from the mean. Halves cannot overflow when they are subtracted.
pub(crate) struct Centred {
    pub halves: Tensor,
    /// Their sum is half the mean.
    offsets: [Tensor; 2],
}

impl Centred {
    /// Measures from the first element, so that the mean's rounding error is small beside the deviations.
    pub fn new(x: &Tensor, over: Over) -> Result<Centred> {
        let first = |x: Tensor, axis: usize| narrowed(&x, axis, 0, x.shape()[axis].min(1));
        let origin = mul(&over.resolve("var", x)?.into_iter().try_fold(stop_gradient(x)?, first)?, 0.5)?;
        let mut halves = mul(x, 0.5)?;
        binary_in_place(BinaryOp::Sub, &mut halves, (&origin).into(), false)?;
        let rest = mean(&halves, over.kept())?;
        binary_in_place(BinaryOp::Sub, &mut halves, (&rest).into(), false)?;
        Ok(Centred { halves, offsets: [origin, rest] })
    }

    /// With the axes kept.
    pub fn mean(&self) -> Result<Tensor> {
        mul(&add(&self.offsets[0], &self.offsets[1])?, 2)
    }

    /// The sum of squared deviations over `count`, or its square root.
    pub fn variance(&self, over: Over, count: f64, root: bool) -> Result<Tensor> {
        let is_complex = self.halves.dtype() == DType::C64;
        let sizes = if is_complex { unary(UnaryOp::Abs, &self.halves)? } else { self.halves.clone() };
        reduce_as(Reduction::MeanSquare { count: count / 4.0, root }, &sizes, over, sizes.dtype())
    }
}

pub fn log_sum_exp(x: &Tensor, over: Over) -> Result<Tensor> {
    real("logSumExp", x.dtype())?;
    let axes = over.resolve("logSumExp", x)?;
    computed_wide(x, |x| {
        let max = reduce_as(ReduceOp::Max, &stop_gradient(x)?, over.kept(), x.dtype())?;
        let shift = nan_to_num(&max, 0.0, Some(0.0), Some(0.0))?;
        let terms = at_once(&[x.clone(), shift.clone()], |all| unary(UnaryOp::Exp, &sub(&all[0], &all[1])?))?;
        let total = sum(&terms, over.kept())?;
        over.finish(x, &axes, add(&unary(UnaryOp::Log, &total)?, &shift)?)
    })
}

/// The number of elements along the axes, or along all the others.
pub fn number_of_elements(x: &Tensor, axes: &[i64], inverted: bool, dtype: DType) -> Result<Tensor> {
    let axes = shape::axes("numberOfElements", axes, x.rank())?;
    let count: usize =
        (0..x.rank()).filter(|axis| axes.contains(axis) != inverted).map(|axis| x.shape()[axis]).product();
    x.beside(|| Operand::from(count as u64).to_tensor("numberOfElements", dtype))
}

/// Interpolates linearly between the sorted values. Any NaN among them gives NaN.
pub fn percentile(x: &Tensor, percent: f64, over: Over) -> Result<Tensor> {
    const OP: &str = "percentile";
    ensure!((0.0..=100.0).contains(&percent), OP, "{percent} is not between 0 and 100");
    real(OP, x.dtype())?;
    let (axes, count) = (over.resolve(OP, x)?, over.count(OP, x)?);
    ensure!(count > 0, OP, "an axis of {} is empty", Tuple(x.shape()));
    let moved = permuted(x, &join(&[&shape::other_axes(&axes, x.rank()), &axes]))?;
    let position = percent * (count - 1) as f64 / 100.0;
    let places = [position.floor() as usize, position.ceil() as usize, count - 1];
    let sorted = super::order::sort_at(&reshaped(&moved, &[x.size() / count, count])?, 1, &places)?;
    let at = |position: f64| cast(&narrowed(&sorted, 1, position as usize, 1)?, DType::F64);
    let (low, high) = (at(position.floor())?, at(position.ceil())?);
    let between = add(&mul(&low, 1.0 - position.fract())?, &mul(&high, position.fract())?)?;
    let value = select(&binary(BinaryOp::Eq, &low, &high)?, &low, &between)?;
    let last = at((count - 1) as f64)?;
    over.finish(x, &axes, cast(&select(&unary(UnaryOp::IsNan, &last)?, &last, &value)?, x.dtype().inexact())?)
}
