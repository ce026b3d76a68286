//! Sliding windows as the kernels read them, and pooling.

use crate::Array;
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{PoolOp, Result, Slide, Typed};

/// The list that `Windows` in windows.cu reads. The longest padded axis is there to widen the indices if need be.
pub(crate) fn describe(slides: &[Slide]) -> Vec<isize> {
    let total = |size: fn(&Slide) -> usize| slides.iter().map(size).fold(1, usize::saturating_mul);
    let padded = |each: &Slide| {
        each.places.saturating_mul(each.stride).saturating_add(each.size.saturating_mul(each.dilation))
    };
    let fields =
        |each: &Slide| [each.len, each.places, each.size, each.stride, each.dilation, each.before as usize];
    let longest = slides.iter().map(padded).max().unwrap_or(0).min(isize::MAX as usize);
    let totals = [total(|each| each.len), total(|each| each.places), total(|each| each.size), longest];
    totals.into_iter().chain(slides.iter().rev().flat_map(fields)).map(|number| number as isize).collect()
}

/// What each term is multiplied by.
fn share(op: &PoolOp) -> f64 {
    if op.is_max { 1.0 } else { op.divisor().recip() }
}

pub(crate) fn pool(op: &PoolOp, input: &Array, output: &Array) -> Result<()> {
    let mut launch = output.gpu.kernel(Family::Windows, "pool");
    launch
        .of_fold(if op.is_max { "max" } else { "sum" })
        .sizes([output.size()])
        .reals(output.dtype, [share(op)])
        .pointer(output);
    launch.list(&describe(&op.slides)).array(input).run(output.size(), Team::Thread)
}

/// The inputs are the cotangent, and for a maximum the pooled array and its result.
pub(crate) fn unpool(op: &PoolOp, inputs: &[Array], output: &Array) -> Result<()> {
    let (gpu, list, cotangent) = (output.gpu, describe(&op.slides), &inputs[0]);
    let equal = gpu.constant(0, output.dtype, &[]);
    let arrays = if op.is_max {
        let shares = gpu.empty(output.dtype.compute(), cotangent.shape())?;
        let mut launch = gpu.kernel(Family::Windows, "share_among_maxima");
        launch
            .sizes([shares.size()])
            .pointer(&shares)
            .list(&list)
            .arrays(inputs)
            .run(shares.size(), Team::Thread)?;
        [shares, inputs[1].clone(), inputs[2].clone()]
    } else {
        [cotangent.clone(), equal.clone(), equal]
    };
    let mut launch = gpu.kernel(Family::Windows, "unpool");
    launch
        .sizes([output.size()])
        .reals(output.dtype, [share(op)])
        .pointer(output)
        .list(&list)
        .arrays(&arrays)
        .run(output.size(), Team::Thread)
}
