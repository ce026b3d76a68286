//! Fourier transforms.

use corten::Tensor;
use corten::ops::{self, Stft};

natives! {
    fn fft(x: Tensor, len: i64, axis: i64, inverse: bool) -> Tensor { ops::fft(&x, len, axis, inverse) }
    fn rfft(x: Tensor, len: i64, axis: i64) -> Tensor { ops::rfft(&x, len, axis) }
    fn irfft(x: Tensor, len: i64, axis: i64) -> Tensor { ops::irfft(&x, len, axis) }
    fn fftOver(x: Tensor, sizes: Vec<i64>, axes: Vec<i64>, inverse: bool) -> Tensor { ops::fft_over(&x, &sizes, &axes, inverse) }

    fn stft(x: Tensor, window: Option<Tensor>, len: i64, hop: i64, center: bool, normalize: bool, complex: bool) -> Tensor {
        let spectra = ops::stft(&x, Stft { len, hop, center, window: window.as_ref(), normalize })?;
        if complex { Ok(spectra) } else { ops::as_real(&spectra) }
    }
}
