//! Resampling, and random changes to images of `(..., height, width, channels)`.

use super::*;
use crate::{Tensor, random};
use corten_base::shape::{Tuple, join};
use corten_base::{BinaryOp, DType, Kind, Result, UnaryOp, ensure};

/// The meanings are those of PyTorch's `interpolate`, without antialiasing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resampling {
    Nearest,
    Linear,
    Area,
    Cubic,
}

impl Resampling {
    /// In the order of DJL's codes.
    pub const ALL: [Resampling; 4] =
        [Resampling::Nearest, Resampling::Linear, Resampling::Area, Resampling::Cubic];

    fn tap_count(self, from: usize, to: usize) -> usize {
        [1, 2, from.div_ceil(to) + 1, 4][self as usize]
    }

    /// The source position and the weight of one of the taps that make position `at`.
    fn tap(self, (from, to): (usize, usize), align_corners: bool, at: usize, tap: usize) -> (usize, f64) {
        let scaled = |at: usize| at as u128 * from as u128;
        let first = (scaled(at) / to as u128) as usize;
        let centre = match align_corners {
            true => at as f64 * (from - 1) as f64 / (to - 1).max(1) as f64,
            false => (at as f64 + 0.5) * from as f64 / to as f64 - 0.5,
        };
        let position = centre.floor() + tap as f64 - f64::from(self == Resampling::Cubic);
        let (clamped, distance) =
            (position.clamp(0.0, (from - 1) as f64) as usize, (position - centre).abs());
        match self {
            Resampling::Nearest => (first, 1.0),
            Resampling::Linear => (clamped, 1.0 - distance),
            Resampling::Area => match scaled(at + 1).div_ceil(to as u128) as usize - first {
                count if tap < count => (first + tap, (count as f64).recip()),
                _ => (first, 0.0),
            },
            // Keys' kernel with a = -0.75.
            Resampling::Cubic if distance <= 1.0 => {
                (clamped, (1.25 * distance - 2.25) * distance * distance + 1.0)
            }
            Resampling::Cubic => (clamped, -0.75 * (((distance - 5.0) * distance + 8.0) * distance - 4.0)),
        }
    }

    fn along(self, x: &Tensor, axis: usize, to: usize, align_corners: bool) -> Result<Tensor> {
        let from = x.shape()[axis];
        let mut total: Option<Tensor> = None;
        for tap in 0..self.tap_count(from, to) {
            let at = |at: usize| self.tap((from, to), align_corners, at, tap);
            let picked = gathered(
                "resize",
                x,
                axis,
                &[x.beside(|| Tensor::from_fn(&[to], |index| at(index).0 as i64))?],
            )?;
            if self == Resampling::Nearest {
                return Ok(picked);
            }
            let weights = cast(&x.beside(|| Tensor::from_fn(&[to], |index| at(index).1))?, x.dtype())?;
            let term = mul(&picked, &per_channel("resize", &weights, &picked, axis as i64)?)?;
            total = Some(total.map_or(Ok(term.clone()), |total| add(&total, &term))?);
        }
        Ok(total.expect("every method has taps"))
    }
}

/// Computes in floats, and returns to the image's dtype. Integers are rounded, and saturate.
fn in_floats(image: &Tensor, compute: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let dtype = image.dtype();
    let wide = if dtype.kind() == Kind::Integer && dtype.size() >= 4 {
        DType::F64
    } else {
        dtype.inexact().compute()
    };
    let result = compute(&cast(image, wide)?)?;
    cast(&if dtype.kind() < Kind::Float { unary(UnaryOp::Round, &result)? } else { result }, dtype)
}

/// Resamples the axes from `first` on to these sizes.
fn resampled(
    op: &'static str,
    x: &Tensor,
    first: usize,
    sizes: &[i64],
    how: Resampling,
    align_corners: bool,
) -> Result<Tensor> {
    ensure!(x.size() > 0, op, "the image {} is empty", Tuple(x.shape()));
    ensure!(sizes.iter().all(|&size| size > 0), op, "the sizes {} must be positive", Tuple(sizes));
    ensure!(
        !align_corners || matches!(how, Resampling::Linear | Resampling::Cubic),
        op,
        "only bilinear and bicubic resampling align corners"
    );
    let resample = |x: &Tensor| {
        (first..)
            .zip(sizes)
            .try_fold(x.clone(), |x, (axis, &to)| how.along(&x, axis, to as usize, align_corners))
    };
    if how == Resampling::Nearest { resample(x) } else { in_floats(x, resample) }
}

/// Resamples the trailing axes.
pub fn interpolate(x: &Tensor, sizes: &[i64], how: Resampling, align_corners: bool) -> Result<Tensor> {
    ensure!(
        sizes.len() <= x.rank(),
        "interpolation",
        "sizes {} are too many for {}",
        Tuple(sizes),
        Tuple(x.shape())
    );
    resampled("interpolation", x, x.rank() - sizes.len(), sizes, how, align_corners)
}

/// The axes before each image's own.
fn batch_axes<'a>(op: &'static str, images: &'a Tensor) -> Result<&'a [usize]> {
    ensure!(images.rank() >= 3, op, "needs (..., height, width, channels), not {}", Tuple(images.shape()));
    Ok(&images.shape()[..images.rank() - 3])
}

pub fn resize(images: &Tensor, height: i64, width: i64, how: Resampling) -> Result<Tensor> {
    resampled("resize", images, batch_axes("resize", images)?.len(), &[height, width], how, false)
}

/// To float32 `(..., channels, height, width)`, divided by 255.
pub fn image_to_tensor(images: &Tensor) -> Result<Tensor> {
    batch_axes("toTensor", images)?;
    div(&cast(&move_axis(images, -1, -3)?, DType::F32)?, 255)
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
