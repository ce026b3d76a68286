//! Batch normalization.

use super::*;
use crate::Tensor;
use crate::apply::{apply, apply_several};
use corten_base::shape::{self, Tuple, join};
use corten_base::{BinaryOp, Primitive, Result, UnaryOp, ensure};

/// With fewer elements after the channels' axis, the rows would be too short for the GPU's kernels that fold them.
const FEWEST_PLACES: usize = 16;

#[derive(Clone, Copy)]
pub struct BatchNorm<'a> {
    /// The running mean and variance.
    pub running: [&'a Tensor; 2],
    pub scale: Option<&'a Tensor>,
    pub shift: Option<&'a Tensor>,
    /// The channels' axis.
    pub axis: i64,
    pub epsilon: f64,
    /// When training, the weight of the old running values.
    pub momentum: Option<f64>,
}

/// Returns the result, and when training the new running mean and (unbiased) variance.
pub fn batch_norm(x: &Tensor, how: BatchNorm) -> Result<(Tensor, Option<[Tensor; 2]>)> {
    const OP: &str = "batchNorm";
    let (dtype, axis) = (common_float(OP, [x])?, shape::axis(OP, how.axis, x.rank())?);
    ensure!(how.epsilon >= 0.0, OP, "epsilon cannot be {}", how.epsilon);
    if axis == 1 && convolution::hints_at_channels_last(x) {
        // An error names the caller's own axis.
        for values in how.running.into_iter().chain(how.scale).chain(how.shift) {
            per_channel(OP, values, x, how.axis)?;
        }
        let (pixels, running) =
            batch_norm(&move_axis(x, 1, -1)?, BatchNorm { axis: x.rank() as i64 - 1, ..how })?;
        return Ok((move_axis(&pixels, -1, 1)?, running));
    }
    let (leading, count) = (x.shape()[..axis].iter().product(), x.shape()[axis]);
    let rows =
        reshaped(&cast(x, dtype.compute())?, &[leading, count, x.shape()[axis + 1..].iter().product()])?;
    let channels =
        |values: &Tensor| cast(&reshaped(&per_channel(OP, values, x, how.axis)?, &[count])?, rows.dtype());
    let given = |values: Option<&Tensor>, neutral: i32| {
        values.map_or_else(|| x.beside(|| full(&[count], neutral, rows.dtype())), channels)
    };
    let running = [channels(how.running[0])?, channels(how.running[1])?];
    let (affine, epsilon) = ([given(how.scale, 1)?, given(how.shift, 0)?], how.epsilon);
    let with_kernel = |moments: &[Tensor; 2], own_moments| {
        let inputs = [&rows, &affine[0], &affine[1], &moments[0], &moments[1]];
        apply(&Primitive::BatchNorm { epsilon, own_moments }, &inputs)
    };
    let finish = |result: Tensor| cast(&reshaped(&result, x.shape())?, dtype);
    let Some(momentum) = how.momentum else { return Ok((finish(with_kernel(&running, false)?)?, None)) };
    let size = (leading * rows.shape()[2]) as f64;
    ensure!(size > 0.0, OP, "cannot train on the empty batch {}", Tuple(x.shape()));
    let (result, [means, deviations]) = if rows.shape()[2] >= FEWEST_PLACES || rows.place().is_cpu() {
        let own = apply_several(&Primitive::Moments, &[&stop_gradient(&rows)?])?;
        (with_kernel(&own, true)?, own)
    } else {
        let own = OwnMoments::of(&rows)?;
        (own.normalized(affine.each_ref(), epsilon)?, own.moments()?)
    };
    let blend = |at: usize, new: Tensor| {
        // A weight of zero leaves its side out, even if that is not finite.
        let blended = match momentum {
            0.0 => new,
            1.0 => running[at].clone(),
            _ => add(&mul(&running[at], momentum)?, &new)?,
        };
        stop_gradient(&cast(&reshaped(&blended, how.running[at].shape())?, how.running[at].dtype())?)
    };
    let (share, deviations) = (1.0 - momentum, stop_gradient(&deviations)?);
    let variances = mul(&mul(&deviations, share * size / (size - 1.0).max(1.0))?, &deviations)?;
    Ok((finish(result)?, Some([blend(0, mul(&means, share)?)?, blend(1, variances)?])))
}

/// The mean and the standard deviation of each column of float32 or float64 rows.
pub fn column_moments(x: &Tensor) -> Result<[Tensor; 2]> {
    let fits = x.rank() == 2 && x.size() > 0 && common_float("moments", [x])?.compute() == x.dtype();
    ensure!(fits, "moments", "needs a matrix of float32 or float64 with elements, not {x:?}");
    apply_several(&Primitive::Moments, &[&expand_dims(x, &[2])?])
}

/// [`Primitive::Moments`], and [`Primitive::BatchNorm`] with those, from separate operations.
pub(crate) struct OwnMoments {
    centred: Centred,
    deviations: Tensor,
}

impl OwnMoments {
    /// Of each channel of `(batch, channels, places)`.
    pub fn of(x: &Tensor) -> Result<OwnMoments> {
        let (over, count) = (Over::axes(&[0, 2]), (x.shape()[0] * x.shape()[2]) as f64);
        let centred = Centred::new(x, over)?;
        Ok(OwnMoments { deviations: centred.variance(over, count, true)?, centred })
    }

    pub fn moments(&self) -> Result<[Tensor; 2]> {
        Ok([reshaped(&self.centred.mean()?, self.deviations.shape())?, self.deviations.clone()])
    }

    pub fn normalized(&self, [scales, shifts]: [&Tensor; 2], epsilon: f64) -> Result<Tensor> {
        let factors = div(scales, &mul(&binary(BinaryOp::Hypot, &self.deviations, epsilon.sqrt())?, 0.5)?)?;
        add(&mul(&self.centred.halves, &expand_dims(&factors, &[1])?)?, &expand_dims(shifts, &[1])?)
    }
}

/// [`Primitive::BatchNorm`] with running moments, from separate operations. So many axes follow the channels'.
pub(crate) fn batch_norm_composite(
    x: &Tensor,
    [scales, shifts, means, variances]: [&Tensor; 4],
    trailing: usize,
    epsilon: f64,
) -> Result<Tensor> {
    let column = |values: &Tensor| reshaped(values, &join(&[values.shape(), &vec![1; trailing]]));
    let factors = mul(&unary(UnaryOp::Rsqrt, &add(variances, epsilon)?)?, scales)?;
    add(&mul(&sub(x, &column(means)?)?, &column(&factors)?)?, &column(shifts)?)
}
