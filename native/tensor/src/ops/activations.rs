//! Activations beyond the elementwise table's, and dropout.

use super::*;
use crate::transforms::{at_once, map_at_once};
use crate::{Tensor, random};
use corten_base::shape::{self, Tuple};
use corten_base::{BinaryOp, Dims, Kind, Result, UnaryOp, ensure};

fn wide_at_once(
    x: &Tensor,
    function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    map_at_once(x, move |x| computed_wide(x, &function))
}

pub fn soft_sign(x: &Tensor) -> Result<Tensor> {
    wide_at_once(x, |x| div(x, &add(&unary(UnaryOp::Abs, x)?, 1)?))
}

pub fn leaky_relu(x: &Tensor, slope: f64) -> Result<Tensor> {
    binary(BinaryOp::LeakyRelu, x, slope)
}

/// A leaky ReLU with one slope, or one for each channel along axis 1.
pub fn prelu(x: &Tensor, slopes: &Tensor) -> Result<Tensor> {
    let slopes =
        if slopes.size() == 1 { reshaped(slopes, &[])? } else { per_channel("prelu", slopes, x, 1)? };
    if x.dtype().kind() == Kind::Float {
        return binary(BinaryOp::LeakyRelu, x, &slopes);
    }
    select(&binary(BinaryOp::Gt, x, 0)?, x, &mul(x, &slopes)?)
}

/// `scale` times ELU.
pub fn elu(x: &Tensor, alpha: f64, scale: f64) -> Result<Tensor> {
    if scale == 1.0 {
        binary(BinaryOp::Elu, x, alpha)
    } else {
        wide_at_once(x, move |x| scaled_elu(x, alpha, scale))
    }
}

fn scaled_elu(x: &Tensor, alpha: f64, scale: f64) -> Result<Tensor> {
    mul(&binary(BinaryOp::Elu, x, alpha)?, scale)
}

pub fn selu(x: &Tensor) -> Result<Tensor> {
    wide_at_once(x, |x| scaled_elu(x, 1.673_263_242_354_377_2, 1.050_700_987_355_480_5))
}

pub fn swish(x: &Tensor, beta: f64) -> Result<Tensor> {
    if beta == 1.0 && x.dtype().kind() == Kind::Float {
        return unary(UnaryOp::Silu, x);
    }
    wide_at_once(x, move |x| mul(x, &unary(UnaryOp::Sigmoid, &mul(x, beta)?)?))
}

/// DJL's Mish, which takes the logarithm to base 2. Models trained on its other engines depend on that.
pub fn mish(x: &Tensor) -> Result<Tensor> {
    wide_at_once(x, |x| {
        mul(x, &unary(UnaryOp::Tanh, &mul(&unary(UnaryOp::Softplus, x)?, std::f64::consts::LOG2_E)?)?)
    })
}

/// Zeroes each element with a probability, and scales up the others.
pub fn dropout(x: &Tensor, rate: f64) -> Result<Tensor> {
    ensure!((0.0..=1.0).contains(&rate), "dropout", "the rate must be from 0 to 1, not {rate}");
    if rate == 0.0 {
        return Ok(x.clone());
    }
    let kept = x.beside(|| random::kept(rate, x.shape()))?;
    let scale = if rate < 1.0 { (1.0 - rate).recip() } else { 0.0 };
    at_once(&[x.clone(), kept], move |all| select(&all[1], &mul(&all[0], scale)?, 0))
}

/// A vector with one value per channel, shaped to broadcast along that axis of `x`.
pub(crate) fn per_channel(op: &'static str, values: &Tensor, x: &Tensor, axis: i64) -> Result<Tensor> {
    let axis = shape::axis(op, axis, x.rank())?;
    let fits = values.shape() == [x.shape()[axis]];
    ensure!(
        fits,
        op,
        "{} is not one value for each channel along axis {axis} of {}",
        Tuple(values.shape()),
        Tuple(x.shape())
    );
    reshaped(
        values,
        &(0..x.rank()).map(|each| if each == axis { values.size() } else { 1 }).collect::<Dims>(),
    )
}
