//! Batch normalization.

use super::*;
use crate::Tensor;
use crate::apply::{apply, apply_to};
use corten_base::shape::{self, Tuple};
use corten_base::{Primitive, Result, UnaryOp, ensure};

/// With fewer elements after the channels' axis, the kernels' rows would be too short.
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
    let (leading, count) = (x.shape()[..axis].iter().product(), x.shape()[axis]);
    let rows =
        reshaped(&cast(x, dtype.compute())?, &[leading, count, x.shape()[axis + 1..].iter().product()])?;
    let channels =
        |values: &Tensor| cast(&reshaped(&per_channel(OP, values, x, how.axis)?, &[count])?, rows.dtype());
    let given = |values: Option<&Tensor>, neutral: i32| {
        values.map_or_else(|| x.beside(|| full(&[count], neutral, rows.dtype())), channels)
    };
    let (mut moments, mut updated) = ([channels(how.running[0])?, channels(how.running[1])?], None);
    let has_kernel = rows.shape()[2] >= FEWEST_PLACES;
    if let Some(momentum) = how.momentum {
        let size = (leading * rows.shape()[2]) as f64;
        ensure!(size > 0.0, OP, "cannot train on the empty batch {}", Tuple(x.shape()));
        let own = if has_kernel {
            let pairs = apply(&Primitive::Moments, &[&stop_gradient(&rows)?])?;
            let column = |at: usize| reshaped(&narrowed(&pairs, 1, at, 1)?, &[count]);
            [column(0)?, column(1)?]
        } else {
            moments_composite(&rows)?
        };
        let blend = |at: usize, factor: f64| {
            let blended = add(&mul(&moments[at], momentum)?, &mul(&own[at], factor * (1.0 - momentum))?)?;
            stop_gradient(&cast(&reshaped(&blended, how.running[at].shape())?, how.running[at].dtype())?)
        };
        updated = Some([blend(0, 1.0)?, blend(1, size / (size - 1.0).max(1.0))?]);
        moments = own;
    }
    let [means, variances] = moments;
    let inputs = [rows.clone(), given(how.scale, 1)?, given(how.shift, 0)?, means, variances];
    let result = if has_kernel {
        apply_to(&Primitive::BatchNorm { epsilon: how.epsilon, own_moments: updated.is_some() }, &inputs)?
    } else {
        batch_norm_composite(inputs.each_ref(), how.epsilon)?
    };
    Ok((cast(&reshaped(&result, x.shape())?, dtype)?, updated))
}

/// The mean and the variance of each channel of `(batch, channels, places)`.
pub(crate) fn moments_composite(x: &Tensor) -> Result<[Tensor; 2]> {
    let over = Over::axes(&[0, 2]);
    Ok([mean(x, over)?, variance(x, over, 0, false)?])
}

/// [`Primitive::BatchNorm`] from separate operations.
pub(crate) fn batch_norm_composite(
    [x, scales, shifts, means, variances]: [&Tensor; 5],
    epsilon: f64,
) -> Result<Tensor> {
    let column = |values: &Tensor| expand_dims(values, &[1]);
    let factors = mul(&unary(UnaryOp::Rsqrt, &add(variances, epsilon)?)?, scales)?;
    add(&mul(&sub(x, &column(means)?)?, &column(&factors)?)?, &column(shifts)?)
}
