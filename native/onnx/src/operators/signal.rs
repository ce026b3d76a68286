//! Fourier transforms, windows and mel filters. A last axis holds the real part, and perhaps the imaginary one.

use super::*;
use corten::DType;
use corten::ops::cast;
use std::f64::consts::TAU;

fn signal(x: &Tensor) -> Result<Tensor> {
    need!(x.dtype() != DType::F64, "float64 is not supported");
    match x.shape().last() {
        Some(1) => cast(&ops::squeeze(x, Some(&[-1]))?, DType::F32),
        _ => ops::as_complex(&cast(x, DType::F32)?),
    }
}

fn forward(x: &Tensor, len: i64, axis: usize, is_one_sided: bool) -> Result<Tensor> {
    match (is_one_sided, x.dtype()) {
        (true, DType::F32) => ops::rfft(x, len, axis as i64),
        (true, _) => part(&ops::fft(x, len, axis as i64, false)?, axis, 0, len as usize / 2 + 1),
        _ => ops::fft(x, len, axis as i64, false),
    }
}

fn mel_filters(c: &Call) -> Result<Tensor> {
    let (bands, len) = (count(c.int(0)?, "the number of bands")?, count(c.int(1)?, "the length")?);
    let [rate, low, high] = [c.scalar(2)?, c.scalar(3)?, c.scalar(4)?].map(|own| own.to::<f64>());
    let [low, high] = [low, high].map(|hertz| (hertz / 700.0).ln_1p());
    let edge = |at: usize| {
        ((len + 1) as f64 * 700.0 * (low + (high - low) * at as f64 / (bands + 2) as f64).exp_m1() / rate)
            .floor()
    };
    Tensor::from_fn(&[len / 2 + 1, bands], |at| {
        let (bin, [start, peak, end]) = ((at / bands) as f64, [0, 1, 2].map(|step| edge(at % bands + step)));
        let slope = if bin < peak { (bin - start) / (peak - start) } else { (end - bin) / (end - peak) };
        if bin == peak { 1.0 } else { slope.max(0.0) }
    })
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let dtype = || Ok::<_, corten::Error>(b.dtype("output_datatype")?.unwrap_or(DType::F32));
    Ok(Some(match b.op() {
        "DFT" => {
            let (axis, is_inverse, is_one_sided) =
                (if b.version() < 20 { b.int("axis", 1) } else { -2 }, b.flag("inverse"), b.flag("onesided"));
            one(move |c| {
                let given = c.input(0)?;
                let (x, axis) = (signal(&given)?, axis_of(&given, c.scalar_or(2, axis)?.to())?);
                let own = given.shape()[axis] as i64;
                let len = c.scalar_or(1, if is_inverse && is_one_sided { 2 * (own - 1) } else { own })?.to();
                let result = match (is_inverse, is_one_sided) {
                    (true, true) => ops::expand_dims(&ops::irfft(&x, len, axis as i64)?, &[-1])?,
                    (true, false) => ops::as_real(&ops::fft(&x, len, axis as i64, true)?)?,
                    _ => ops::as_real(&forward(&x, len, axis, is_one_sided)?)?,
                };
                cast(&result, given.dtype())
            })
        }
        "STFT" => {
            let is_one_sided = b.int("onesided", 1) != 0;
            one(move |c| {
                let (given, window) = (c.input(0)?, c.optional(2)?);
                let x = if given.rank() == 2 { cast(&given, DType::F32)? } else { signal(&given)? };
                let size =
                    c.scalar_or(3, window.as_ref().map_or(sizes::<2>(&x)?[1], Tensor::size) as i64)?.to();
                let frames = ops::unfold(
                    &x,
                    &[ops::Sliding { size, stride: c.int(1)?, dilation: 1, padding: [0; 2] }],
                    false,
                    0.into(),
                )?;
                let frames = window.map_or(Ok(frames.clone()), |window| ops::mul(&frames, &window))?;
                cast(&ops::as_real(&forward(&frames, size, 2, is_one_sided)?)?, given.dtype())
            })
        }
        "HannWindow" | "HammingWindow" | "BlackmanWindow" => {
            let terms = match b.op() {
                "HannWindow" => [0.5, 0.5, 0.0],
                "BlackmanWindow" => [0.42, 0.5, 0.08],
                _ if b.version() < 29 => [25.0 / 46.0, 21.0 / 46.0, 0.0],
                _ => [b.float("alpha", 0.54), b.float("beta", 0.46), 0.0],
            };
            let (dtype, shortening) = (dtype()?, f64::from(b.int("periodic", 1) == 0));
            one(move |c| {
                let len = count(c.int(0)?, "the size")?;
                let angle = |at: usize| TAU * at as f64 / (len as f64 - shortening);
                cast(
                    &Tensor::from_fn(&[len], |at| {
                        terms[0] - terms[1] * angle(at).cos() + terms[2] * (2.0 * angle(at)).cos()
                    })?,
                    dtype,
                )
            })
        }
        "MelWeightMatrix" => {
            let dtype = dtype()?;
            one(move |c| cast(&mel_filters(c)?, dtype))
        }
        _ => return Ok(None),
    }))
}
