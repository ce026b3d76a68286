//! Discrete Fourier transforms, in complex64. Only the inverse ones scale.

use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple};
use corten_base::{DType, Primitive, Result, Span, UnaryOp, ensure};

/// Cuts the last axis, or fills it up with zeros.
fn with_length(x: &Tensor, len: i64) -> Result<Tensor> {
    match len - x.shape()[x.rank() - 1] as i64 {
        0 => Ok(x.clone()),
        missing => pad(x, &[[0, missing]], Padding::Constant(0.into())),
    }
}

/// Checks the arguments, and lets `compute` work along the last axis of rows of a dtype.
fn transform(
    op: &'static str,
    (x, dtype): (&Tensor, DType),
    len: i64,
    axis: i64,
    compute: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    ensure!((1..=i64::from(i32::MAX)).contains(&len), op, "the length must be from 1 to 2^31 - 1, not {len}");
    along_last(&cast(x, dtype)?, shape::axis(op, axis, x.rank())?, compute)
}

/// The transform of length `len`, to which the axis is cut or padded.
pub fn fft(x: &Tensor, len: i64, axis: i64, inverse: bool) -> Result<Tensor> {
    let scale = if inverse { (len as f64).recip() } else { 1.0 };
    let dtype = if x.dtype() == DType::C64 { DType::C64 } else { DType::F32 };
    transform(if inverse { "ifft" } else { "fft" }, (x, dtype), len, axis, |rows| {
        apply(&Primitive::Fft { inverse, scale }, &[&with_length(rows, len)?])
    })
}

pub fn fft_over(x: &Tensor, lengths: &[i64], axes: &[i64], inverse: bool) -> Result<Tensor> {
    let op = if inverse { "ifft2" } else { "fft2" };
    ensure!(lengths.len() == axes.len(), op, "sizes {} do not match axes {}", Tuple(lengths), Tuple(axes));
    shape::axes(op, axes, x.rank())?;
    cast(
        &lengths.iter().zip(axes).try_fold(x.clone(), |x, (&len, &axis)| fft(&x, len, axis, inverse))?,
        DType::C64,
    )
}

/// The frequencies from 0 up, of real values.
pub fn rfft(x: &Tensor, len: i64, axis: i64) -> Result<Tensor> {
    real("rfft", x.dtype())?;
    transform("rfft", (x, DType::F32), len, axis, |rows| real_fft(&with_length(rows, len)?, len, false))
}

/// The `len` real values whose [`rfft`] is `x`.
pub fn irfft(x: &Tensor, len: i64, axis: i64) -> Result<Tensor> {
    transform("irfft", (x, DType::C64), len, axis, |rows| {
        real_fft(&with_length(rows, len / 2 + 1)?, len, true)
    })
}

fn real_fft(rows: &Tensor, len: i64, inverse: bool) -> Result<Tensor> {
    if len % 2 == 0 {
        apply(&Primitive::RealFft { len: len as usize, inverse }, &[rows])
    } else {
        real_fft_composite(rows, len, inverse)
    }
}

/// [`Primitive::RealFft`] through a complex transform of the whole length, which may be odd.
pub(crate) fn real_fft_composite(rows: &Tensor, len: i64, inverse: bool) -> Result<Tensor> {
    if !inverse {
        return with_length(&fft(rows, len, -1, false)?, len / 2 + 1);
    }
    let missing = (len as usize - 1) / 2;
    let mirror = unary(
        UnaryOp::Conj,
        &spanned(rows, rows.rank() - 1, Span { start: missing, len: missing, step: -1 })?,
    )?;
    cast(&fft(&concat(&[rows.clone(), mirror], -1)?, len, -1, true)?, DType::F32)
}

/// The adjoint of [`Primitive::RealFft`]. Each frequency but the first and the last also stands for its negative.
pub(crate) fn real_fft_adjoint(g: &Tensor, len: usize, inverse: bool) -> Result<Tensor> {
    let weight = |at: usize| {
        let copies = if at == 0 || at == len / 2 { 1.0 } else { 2.0 };
        (if inverse { copies / len as f64 } else { len as f64 / copies }) as f32
    };
    let weights = g.beside(|| cast(&Tensor::from_fn(&[len / 2 + 1], weight)?, DType::C64))?;
    let other = Primitive::RealFft { len, inverse: !inverse };
    if inverse { mul(&apply(&other, &[g])?, &weights) } else { apply(&other, &[&mul(g, &weights)?]) }
}

#[derive(Clone, Copy)]
pub struct Stft<'a> {
    pub len: i64,
    pub hop: i64,
    /// Pads both ends by reflection, so that frames are centred on multiples of the hop.
    pub center: bool,
    /// A shorter one is centred in the frame.
    pub window: Option<&'a Tensor>,
    /// Divides by the square root of the length.
    pub normalize: bool,
}

/// `(..., samples)` to `(..., frequencies, frames)`. Real input gives the frequencies from 0 up.
pub fn stft(x: &Tensor, Stft { len, hop, center, window, normalize }: Stft) -> Result<Tensor> {
    const OP: &str = "stft";
    shape::axis(OP, -1, x.rank())?;
    ensure!(len > 0 && hop > 0, OP, "the length and the hop must be positive, not {len} and {hop}");
    let signal = cast(x, x.dtype().inexact().compute())?;
    let signal = if center { pad(&signal, &[[len / 2; 2]], Padding::Reflect)? } else { signal };
    let slide = Window { size: len as usize, stride: hop as usize, dilation: 1 }.slide(
        OP,
        (&signal, x.rank() - 1),
        [0; 2],
    )?;
    let mut frames = windows(&signal, &[slide], 0.into())?;
    if let Some(window) = window {
        let spare = len - window.size() as i64;
        ensure!(
            window.rank() == 1 && spare >= 0,
            OP,
            "a window of {} does not fit frames of {len}",
            Tuple(window.shape())
        );
        frames = mul(&frames, &pad(window, &[[spare / 2, spare - spare / 2]], Padding::Constant(0.into()))?)?;
    }
    let spectra =
        if frames.dtype() == DType::C64 { fft(&frames, len, -1, false)? } else { rfft(&frames, len, -1)? };
    swap_axes(&if normalize { mul(&spectra, (len as f64).sqrt().recip())? } else { spectra }, -1, -2)
}
