//! Convolution, as products with unfolded windows, and pooling.

use crate::Array;
use crate::chain::run_one;
use crate::launch::Team;
use crate::products::matmul;
use crate::signature::Family;
use corten_base::{BinaryOp, ConvolutionOp, PoolOp, Primitive, Result, Slide, Term, Typed};

/// The elements of unfolded windows that exist at a time, unless one example has more.
const MOST_UNFOLDED: usize = 1 << 26;

/// As in windows.cu.
const CHANNELS: usize = 8;

/// The list that `Windows` in windows.cu reads. The longest padded axis is there to widen the indices if need be.
fn describe(slides: &[Slide]) -> Vec<isize> {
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

pub(crate) fn convolve(op: &ConvolutionOp, inputs: &[Array], result: &Array) -> Result<()> {
    if inputs.iter().any(|input| input.size() == 0) {
        return result.clear();
    }
    let [input, weight, output] = op.wanted.among(result, [&inputs[0], &inputs[1]]);
    let (gpu, list, groups) = (result.gpu, describe(&op.slides), op.groups);
    let (batch, channels, filters) = (input.shape()[0], input.shape()[1], weight.shape()[0]);
    let (places, depth) = (list[1] as usize, weight.size() / filters);
    // The gradients add up rounded products, so those are kept wide.
    let dtype = if op.wanted == Term::Output { result.dtype } else { result.dtype.compute() };
    let matrices = [groups, filters / groups, depth];
    let weights = match op.wanted {
        Term::Weight => gpu.zeros(dtype, &matrices)?,
        _ => weight.dense(dtype)?.reshaped(&matrices)?,
    };
    let step = (MOST_UNFOLDED / (groups * depth).saturating_mul(places)).max(1);
    for first in (0..batch).step_by(step) {
        let count = step.min(batch - first);
        let (examples, by_filter) =
            (input.narrowed(0, first, count), [groups, filters / groups, count * places]);
        let results =
            output.narrowed(0, first, count).reshaped(&[count, filters, places])?.permuted([1, 0, 2]);
        let columns = gpu.empty(dtype, &[groups, depth, count * places])?;
        let mut launch =
            gpu.kernel(Family::Windows, if op.wanted == Term::Input { "refold" } else { "unfold" });
        launch.sizes([count, channels]);
        let threads = |array: &Array| array.size() / channels * channels.div_ceil(CHANNELS);
        if op.wanted == Term::Input {
            matmul(&weights.permuted([0, 2, 1]), &results.dense(dtype)?.reshaped(&by_filter)?, &columns)?;
            launch.pointer(&examples).list(&list).pointer(&columns).run(threads(&examples), Team::Thread)?;
            continue;
        }
        let examples = examples.stored_as(dtype, |_| true)?;
        launch.pointer(&columns).list(&list).array(&examples).run(threads(&columns), Team::Thread)?;
        if op.wanted == Term::Output {
            let product = gpu.empty(dtype, &by_filter)?;
            matmul(&weights, &columns, &product)?;
            results.assign(&product.reshaped(results.shape())?)?;
        } else {
            let product = gpu.empty(dtype, &matrices)?;
            matmul(&results.dense(dtype)?.reshaped(&by_filter)?, &columns.permuted([0, 2, 1]), &product)?;
            run_one(&Primitive::Binary(BinaryOp::Add, dtype), &[weights.clone(), product], &weights)?;
        }
    }
    if op.wanted == Term::Weight {
        return result.assign(&weights.reshaped(result.shape())?);
    }
    crate::epilogue::finish(result, &op.epilogue, &inputs[2..], result)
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
