//! Softmax, the normalization of rows, and rotary embedding.

use crate::launch::{Launch, Team};
use crate::signature::Family;
use crate::{Array, folds};
use corten_base::{ReduceOp, Result, RopeOp, Typed};

/// The most bytes of a row that a thread keeps in its registers, which is half of them.
const MOST_HELD_BYTES: usize = 512;

const LONGEST_FOR_A_THREAD: usize = 16;

/// Whether each row is a constant, or can be read as aligned vectors of four.
fn lies_in_fours(x: &Array, len: usize) -> bool {
    let is_aligned = x.address().is_multiple_of(4 * x.dtype.size() as u64);
    len.is_multiple_of(4)
        && (x.buffer.is_none() || x.layout.is_contiguous() && x.shape().last() == Some(&len) && is_aligned)
}

/// A team would read a sector of memory for each element of a strided row, in each of its passes.
fn in_rows(x: &Array) -> Result<Array> {
    let is_strided = x.width() > LONGEST_FOR_A_THREAD && x.layout.strides()[x.rank() - 1].unsigned_abs() > 2;
    if is_strided { x.copied_as(x.dtype) } else { Ok(x.clone()) }
}

/// Starts a kernel whose teams take one row each.
fn by_rows(name: &'static str, inputs: &[&Array], output: &Array) -> (Launch, usize, Team) {
    let (len, rows) = (output.width(), output.size() / output.width());
    let team = match len {
        ..=LONGEST_FOR_A_THREAD => Team::Thread,
        _ if len > 1024 || len >= 512 && rows < 256 => Team::Block,
        _ => Team::Warp,
    };
    let mut launch = output.gpu.kernel(Family::Layers, name);
    let packs = len.div_ceil(4 * team as usize).next_power_of_two();
    let is_held = 4 * packs * output.dtype.compute().size() <= MOST_HELD_BYTES
        && inputs[0].buffer.is_some()
        && inputs.iter().all(|x| lies_in_fours(x, len));
    launch.of_number(team as usize).of_number(if is_held { packs } else { 0 }).sizes([rows, len]);
    (launch, rows, team)
}

pub(crate) fn softmax(log: bool, input: &Array, output: &Array) -> Result<()> {
    let input = &in_rows(input)?;
    let (mut launch, rows, team) = by_rows("softmax", &[input], output);
    launch.sizes([log.into()]).pointer(output).array(input).run(rows, team)
}

pub(crate) fn normalize(
    (centered, epsilon): (bool, f64),
    [scale, shift]: [Option<&Array>; 2],
    input: &Array,
    output: &Array,
) -> Result<()> {
    // Adding -0 changes no value, not even a zero.
    let [one, zero] = [1.0, -0.0].map(|value| output.gpu.constant(value, output.dtype, &[]));
    let inputs = [&in_rows(input)?, scale.unwrap_or(&one), shift.unwrap_or(&zero)];
    let (mut launch, rows, team) = by_rows("normalize", &inputs, output);
    launch.sizes([centered.into()]).reals(output.dtype, [epsilon.sqrt()]).pointer(output);
    launch.arrays(inputs).run(rows, team)
}

/// The inputs are the array, the cotangent and any scale, and the outputs the gradients of array, scale and shift.
pub(crate) fn normalize_gradients(
    (centered, epsilon): (bool, f64),
    inputs: &[Array],
    outputs: &[Array],
) -> Result<()> {
    let (gpu, dtype, leading) = (outputs[0].gpu, outputs[0].dtype, Vec::from_iter(0..outputs[0].rank() - 1));
    let (one, terms) = (gpu.constant(1, dtype, &[]), gpu.empty(dtype, outputs[0].shape())?);
    let arrays = [&in_rows(&inputs[0])?, &in_rows(&inputs[1])?, inputs.get(2).unwrap_or(&one)];
    let (mut launch, rows, team) = by_rows("normalize_gradients", &arrays, &outputs[0]);
    launch.sizes([centered.into()]).reals(dtype, [epsilon.sqrt()]).pointer(&outputs[0]).pointer(&terms);
    launch.arrays(arrays).run(rows, team)?;
    folds::reduce(ReduceOp::Sum.into(), &leading, &terms, &outputs[1])?;
    folds::reduce(ReduceOp::Sum.into(), &leading, arrays[1], &outputs[2])
}

pub(crate) fn rope(op: RopeOp, input: &Array, spans: &Array, output: &Array) -> Result<()> {
    let (width, step) = (output.width(), op.scale / std::f64::consts::TAU);
    let (rows, tokens) = (output.size() / width, output.shape()[output.rank() - 2]);
    output
        .gpu
        .kernel(Family::Layers, "rope")
        .sizes([rows, tokens, width, spans.size(), op.traditional.into()])
        .words([op.offset * step, step].map(f64::to_bits))
        .pointer(output)
        .arrays([input, &spans.bits()])
        .run(rows * width.div_ceil(2), Team::Thread)
}
