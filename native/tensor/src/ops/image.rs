//! Conversions of, and random changes to, images of `(..., height, width, channels)`.

use super::*;
use crate::transforms::map_at_once;
use crate::{Tensor, random};
use corten_base::shape::{Tuple, join};
use corten_base::{BinaryOp, DType, Kind, Result, UnaryOp, ensure};

/// Computes in floats, and returns to the image's dtype. Integers are rounded, and saturate.
pub(super) fn in_floats(image: &Tensor, compute: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    from_floats(&compute(&cast(image, float_for(image.dtype()))?)?, image.dtype())
}

pub(super) fn float_for(dtype: DType) -> DType {
    if dtype.kind() == Kind::Integer && dtype.size() >= 4 { DType::F64 } else { dtype.inexact().compute() }
}

pub(super) fn from_floats(image: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype.kind() >= Kind::Float {
        return cast(image, dtype);
    }
    // Its trace is kept only where the function captures nothing.
    if dtype == DType::U8 {
        return map_at_once(image, |x| cast(&unary(UnaryOp::Round, x)?, DType::U8));
    }
    map_at_once(image, move |x| cast(&unary(UnaryOp::Round, x)?, dtype))
}

/// The axes before each image's own.
pub(super) fn batch_axes<'a>(op: &'static str, images: &'a Tensor) -> Result<&'a [usize]> {
    ensure!(images.rank() >= 3, op, "needs (..., height, width, channels), not {}", Tuple(images.shape()));
    Ok(&images.shape()[..images.rank() - 3])
}

/// To float32 `(..., channels, height, width)`, divided by 255.
pub fn image_to_tensor(images: &Tensor) -> Result<Tensor> {
    batch_axes("toTensor", images)?;
    move_axis(&map_at_once(images, |x| div(&cast(x, DType::F32)?, 255))?, -1, -3)
}

/// One uniform draw for each image.
fn draw(op: &'static str, images: &Tensor, low: f64, high: f64) -> Result<Tensor> {
    images.beside(|| random::uniform(low, high, &join(&[batch_axes(op, images)?, &[1, 1, 1]]), DType::F32))
}

/// Flips each image along an axis with probability one half.
pub fn random_flip(images: &Tensor, axis: i64) -> Result<Tensor> {
    select(
        &binary(BinaryOp::Lt, &draw("randomFlip", images, 0.0, 1.0)?, 0.5)?,
        &flip(images, &[axis])?,
        images,
    )
}

/// Changes each image's brightness, contrast, saturation and hue, in that order, by factors from
/// `max(0, 1 - amount)` to `1 + amount`. The hue turns by its factor less 1, in half circles.
pub fn random_color_jitter(images: &Tensor, amounts: [f64; 4]) -> Result<Tensor> {
    const OP: &str = "randomColorJitter";
    batch_axes(OP, images)?;
    ensure!(
        amounts.iter().all(|&amount| amount >= 0.0),
        OP,
        "the amounts {} cannot be negative",
        Tuple(&amounts)
    );
    let [brightness, contrast, saturation, hue] = amounts;
    let channels = images.shape()[images.rank() - 1];
    ensure!(
        channels == 3 || saturation + hue == 0.0,
        OP,
        "saturation and hue need 3 channels, not {channels}"
    );
    let factor = |amount: f64| draw(OP, images, (1.0 - amount).max(0.0), 1.0 + amount);
    let grey = |x: &Tensor| match channels {
        3 => matmul(x, &x.beside(|| Tensor::from_slice(&[0.299f32, 0.587, 0.114], &[3, 1]))?),
        _ => mean(x, Over::axes(&[-1]).kept()),
    };
    let away_from =
        |x: &Tensor, neutral: &Tensor, amount| add(neutral, &mul(&sub(x, neutral)?, &factor(amount)?)?);
    in_floats(images, |x| {
        let mut x = mul(x, &factor(brightness)?)?;
        if contrast > 0.0 {
            x = away_from(&x, &mean(&grey(&x)?, Over::axes(&[-3, -2]).kept())?, contrast)?;
        }
        if saturation > 0.0 {
            x = away_from(&x, &grey(&x)?, saturation)?;
        }
        if hue > 0.0 {
            // A quarter turn of the chroma in the YIQ colour space, as it acts on rows of RGB.
            const QUARTER_TURN: [f32; 9] = [0.168, -0.328, 1.25, 0.330, 0.035, -1.05, -0.498, 0.293, -0.2];
            let (angle, luma) = (mul(&sub(&factor(hue)?, 1)?, std::f64::consts::PI)?, grey(&x)?);
            let across = mul(
                &matmul(&x, &x.beside(|| Tensor::from_slice(&QUARTER_TURN, &[3, 3]))?)?,
                &unary(UnaryOp::Sin, &angle)?,
            )?;
            x = add(&add(&luma, &mul(&sub(&x, &luma)?, &unary(UnaryOp::Cos, &angle)?)?)?, &across)?;
        }
        Ok(x)
    })
}
