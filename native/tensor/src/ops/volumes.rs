//! A convolution over three axes as one of planes, whose channels are those of all the slices under the window.

use super::*;
use crate::Tensor;
use corten_base::shape::join;
use corten_base::{Finish, Kind, Result, Slide, Span};

/// The most elements of slices that are copied at once.
const BUDGET: usize = 1 << 23;

/// Whether a volume's slices suit Winograd's method, which saves more than copying them costs.
pub(super) fn suits(x: &Tensor, weight: &Tensor, slides: &[Slide], epilogue: &Epilogue) -> bool {
    let ([deep, plane @ ..], &[filters, channels, ..]) = (slides, weight.shape()) else { return false };
    plane.len() == 2
        && plane.iter().all(|own| (own.size, own.stride, own.dilation) == (3, 1, 1) && own.places >= 8)
        && deep.size <= 3
        && (0..=deep.len as isize).contains(&deep.before)
        && deep.after().unsigned_abs() < deep.len
        && channels == x.shape()[1]
        && channels * deep.size >= 48
        && filters >= 24
        && x.size() > 0
        && x.dtype().kind() == Kind::Float
        && x.place().is_cpu()
        && !is_channels_last(x)
        && !epilogue.steps.0.contains(&Finish::Residual)
}

pub(super) fn by_slices(
    x: &Tensor,
    weight: &Tensor,
    slides: &[Slide],
    epilogue: &Epilogue,
) -> Result<Tensor> {
    let (&[batch, channels, _, height, width], &[deep, down, across]) = (x.shape(), slides) else {
        unreachable!("a volume has three axes")
    };
    let widths = [[deep.before as i64, deep.after() as i64], [0; 2], [0; 2], [0; 2]];
    let padded = pad(&permuted(x, &[0, 2, 1, 3, 4])?, &widths, Padding::Constant(0.into()))?;
    let filters = reshaped(weight, &[weight.shape()[0], channels * deep.size, 3, 3])?;
    let how = Convolution {
        stride: &[1],
        padding: [&[down.before as i64, across.before as i64], &[down.after() as i64, across.after() as i64]],
        kernel_dilation: &[1],
        input_dilation: &[1],
        groups: 1,
        flip: false,
    };
    // Each part's gradient would have the size of the whole.
    let most = if x.is_traced() {
        deep.places
    } else {
        (BUDGET / (batch * channels * deep.size * height * width)).max(1)
    };
    let part = |first: usize| {
        let (len, step) = (most.min(deep.places - first), deep.stride as isize);
        let under =
            |tap| spanned(&padded, 1, Span { start: first * deep.stride + tap * deep.dilation, len, step });
        let stacked = stack(&(0..deep.size).map(under).collect::<Result<Vec<_>>>()?, 3)?;
        let planes = reshaped(&stacked, &[batch * len, channels * deep.size, height, width])?;
        let sums = convolve(&planes, &filters, how, epilogue.clone())?;
        reshaped(&sums, &join(&[&[batch, len], &sums.shape()[1..]]))
    };
    let parts = (0..deep.places).step_by(most).map(part).collect::<Result<Vec<_>>>()?;
    permuted(&if let [only] = &parts[..] { only.clone() } else { concat(&parts, 1)? }, &[0, 2, 1, 3, 4])
}
