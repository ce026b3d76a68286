//! Convolution and its gradients: plane by plane, on tensor cores, as one product, in tiles, or as products with
//! unfolded windows.

mod contracted;

use crate::chain::run_one;
use crate::launch::Team;
use crate::products::matmul;
use crate::signature::Family;
use crate::windows::describe;
use crate::{Array, epilogue, folds, is_tf32_allowed};
use corten_base::{
    BinaryOp, ConvolutionOp, DType, Kind, Primitive, ReduceOp, Reduction, Result, Slide, Term, Typed,
};

/// The elements of unfolded windows that exist at a time, unless one example has more.
const MOST_UNFOLDED: usize = 1 << 26;

/// As in windows.cu.
const CHANNELS: usize = 8;

/// A block of `convolve_tiles` has this many places, and at most so many filters.
const TILE_PLACES: usize = Team::Block as usize;
const TILE_FILTERS: usize = 64;

/// More filters than this share the cost of unfolding, and cuBLASLt's product is the quicker one.
const MOST_TILED_FILTERS: usize = 128;

/// Fewer places leave cuBLASLt's tiles half empty if each example is a product of its own.
const FEWEST_POINTWISE_PLACES: usize = 128;

pub(crate) fn convolve(op: &ConvolutionOp, inputs: &[Array], result: &Array) -> Result<()> {
    if inputs.iter().any(|input| input.size() == 0) {
        return result.clear();
    }
    let terms @ [input, weight, output] = op.wanted.among(result, [&inputs[0], &inputs[1]]);
    let (batch, filters) = (input.shape()[0], weight.shape()[0]);
    let is_depthwise =
        op.groups > 1 && weight.shape()[1] == 1 && op.slides.len() <= 2 && result.dtype.kind() == Kind::Float;
    if !is_depthwise && contracted::suits(op, terms) {
        return contracted::convolve(op, terms, &inputs[2..]);
    }
    let is_pointwise = op.groups == 1
        && op.slides.iter().all(Slide::is_pointwise)
        && (batch == 1 || output.size() / (batch * filters) >= FEWEST_POINTWISE_PLACES);
    // Sums are rounded only after the epilogue, which may bring them back into range.
    let (wide, is_plain) = (result.dtype.compute(), op.epilogue.is_empty());
    let sums = &if is_plain || wide == result.dtype {
        result.clone()
    } else {
        result.gpu.empty(wide, result.shape())?
    };
    let terms = op.wanted.among(sums, [&inputs[0], &inputs[1]]);
    if is_depthwise {
        by_planes(op, terms, sums)?;
    } else if is_pointwise && op.wanted != Term::Weight {
        as_product(op, terms, sums)?;
    } else if suits_tiles(op, weight, sums) {
        in_tiles(op, terms, sums)?;
    } else {
        unfolded(op, terms, sums)?;
    }
    if is_plain { Ok(()) } else { epilogue::finish(sums, &op.epilogue, &inputs[2..], result) }
}

fn by_planes(op: &ConvolutionOp, [input, weight, output]: [&Array; 3], result: &Array) -> Result<()> {
    let (gpu, dtype, batch, filters) = (result.gpu, weight.dtype, input.shape()[0], weight.shape()[0]);
    let slides = [&[Slide::UNIT; 2][op.slides.len()..], &op.slides[..]].concat();
    let (list, copies, [down, across]) = (describe(&slides), filters / op.groups, [&slides[0], &slides[1]]);
    if op.wanted == Term::Weight {
        let (input, cotangent) = (input.dense(dtype)?, output.dense(dtype)?);
        let (shares, taps) = (gpu.empty(dtype.compute(), &[batch, weight.size()])?, across.size.min(4));
        let mut launch = gpu.kernel(Family::Convolution, "correlate_planes");
        launch.of_number(taps).sizes([batch * filters, copies]).pointer(&shares).list(&list);
        launch.pointer(&input).pointer(&cotangent);
        launch.run(batch * filters * down.size * across.size.div_ceil(taps), Team::Warp)?;
        let sums = gpu.empty(shares.dtype, &[weight.size()])?;
        folds::reduce(Reduction::Fold(ReduceOp::Sum), &[0], &shares, &sums)?;
        return result.assign(&sums.reshaped(result.shape())?);
    }
    let is_back = op.wanted == Term::Input;
    let (weight, source) = (weight.dense(dtype)?, if is_back { output } else { input }.dense(dtype)?);
    let (planes, height) = (batch * result.shape()[1], if is_back { down.len } else { down.places });
    let rows = if height >= 4 { 4 } else { 1 };
    let mut launch = gpu.kernel(Family::Convolution, "convolve_planes");
    launch.of_number(rows).of_number(is_back.into()).sizes([planes, filters, copies]).pointer(result);
    launch.list(&list).pointer(&weight).pointer(&source);
    launch.run(result.size() / height * height.div_ceil(rows), Team::Thread)
}

fn as_product(op: &ConvolutionOp, [input, weight, output]: [&Array; 3], result: &Array) -> Result<()> {
    let matrices = |x: &Array| x.reshaped(&[x.shape()[0], x.shape()[1], x.shape()[2..].iter().product()]);
    let weights = weight.dense(weight.dtype)?.reshaped(&weight.shape()[..2])?;
    let (weights, source) =
        if op.wanted == Term::Input { (weights.permuted([1, 0]), output) } else { (weights, input) };
    let weights = weights.broadcast(&[input.shape()[0], weights.shape()[0], weights.width()]).into_owned();
    matmul(&weights, &matrices(&source.stored_as(weight.dtype, |_| true)?)?, &matrices(result)?)
}

/// The blocks that `convolve_tiles` needs for a result.
fn tiles(groups: usize, result: &Array) -> usize {
    let made = result.shape()[1];
    groups * (made / groups).div_ceil(TILE_FILTERS) * (result.size() / made).div_ceil(TILE_PLACES)
}

/// Tiles have no tensor cores, must fill most of the GPU, and would miss with most taps of a strided gradient.
fn suits_tiles(op: &ConvolutionOp, weight: &Array, result: &Array) -> bool {
    let has_kernel = match op.wanted {
        Term::Output => true,
        Term::Input => op.slides.iter().all(|each| each.stride == 1),
        Term::Weight => false,
    };
    has_kernel
        && weight.dtype == DType::F32
        && !is_tf32_allowed()
        && result.shape()[1] / op.groups <= MOST_TILED_FILTERS
        && tiles(op.groups, result) > result.gpu.multiprocessors.div_ceil(2)
}

fn in_tiles(op: &ConvolutionOp, [input, weight, output]: [&Array; 3], result: &Array) -> Result<()> {
    let (groups, is_back, shape) = (op.groups, op.wanted == Term::Input, weight.shape());
    let weights = weight.reshaped(&[groups, shape[0] / groups, shape[1], shape[2..].iter().product()])?;
    let weights = weights.permuted(if is_back { [0, 3, 1, 2] } else { [0, 3, 2, 1] }).dense(DType::F32)?;
    let source = if is_back { output } else { input }.dense(DType::F32)?;
    let (summed, made) = (weights.shape()[2], weights.width());
    let mut launch = result.gpu.kernel(Family::Convolution, "convolve_tiles");
    launch.of_number(made.next_power_of_two().clamp(8, TILE_FILTERS));
    launch.of_number(if summed <= 4 { 4 } else { 8 }).of_number(is_back.into());
    launch.sizes([input.shape()[0], groups, summed, made]).pointer(result).list(&describe(&op.slides));
    launch.pointer(&weights).pointer(&source).run(tiles(groups, result), Team::Block)
}

fn unfolded(op: &ConvolutionOp, [input, weight, output]: [&Array; 3], result: &Array) -> Result<()> {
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
    Ok(())
}
