//! Softmax, normalization and rotary embedding.

use crate::Array;
use crate::launch::{Launch, Team};
use crate::signature::Family;
use corten_base::{Result, RopeOp, Typed};

/// The most runs of four that a thread keeps in its registers.
const MOST_PACKS: usize = 8;

/// Whether each row is a constant, or can be read as aligned vectors of four.
fn lies_in_fours(x: &Array, len: usize) -> bool {
    let is_aligned = x.address().is_multiple_of(4 * x.dtype.size() as u64);
    len.is_multiple_of(4)
        && (x.buffer.is_none() || x.layout.is_contiguous() && x.shape().last() == Some(&len) && is_aligned)
}

/// Starts a kernel whose teams take one row each.
fn by_rows(name: &'static str, inputs: &[&Array], output: &Array) -> (Launch, usize, Team) {
    let (len, rows) = (output.width(), output.size() / output.width());
    let team = if len > 1024 || len >= 512 && rows < 256 { Team::Block } else { Team::Warp };
    let mut launch = output.gpu.kernel(Family::Layers, name);
    let packs = len.div_ceil(4 * team as usize).next_power_of_two();
    let is_held =
        packs <= MOST_PACKS && inputs[0].buffer.is_some() && inputs.iter().all(|x| lies_in_fours(x, len));
    launch.of_number(team as usize).of_number(if is_held { packs } else { 0 }).sizes([rows, len]);
    (launch, rows, team)
}

pub(crate) fn softmax(log: bool, input: &Array, output: &Array) -> Result<()> {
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
    let inputs = [input, scale.unwrap_or(&one), shift.unwrap_or(&zero)];
    let (mut launch, rows, team) = by_rows("normalize", &inputs, output);
    launch.sizes([centered.into()]).reals(output.dtype, [epsilon.sqrt()]).pointer(output);
    launch.arrays(inputs).run(rows, team)
}

/// The values in each channel of `(batch, channels, places)`, the channels and the places.
fn channel_sizes(input: &Array) -> [usize; 3] {
    [input.shape()[0] * input.shape()[2], input.shape()[1], input.shape()[2]]
}

pub(crate) fn moments(input: &Array, outputs: &[Array]) -> Result<()> {
    let mut launch = input.gpu.kernel(Family::Layers, "moments");
    launch
        .sizes(channel_sizes(input))
        .pointer(&outputs[0])
        .pointer(&outputs[1])
        .array(input)
        .run(input.shape()[1], Team::Block)
}

/// Passes the output, and then each channel's numbers in its dtype. The copies must outlive the launch.
fn with_statistics(launch: &mut Launch, output: &Array, statistics: &[Array]) -> Result<Vec<Array>> {
    let dense = statistics.iter().map(|each| each.dense(output.dtype)).collect::<Result<Vec<_>>>()?;
    dense.iter().fold(launch.pointer(output), Launch::pointer);
    Ok(dense)
}

pub(crate) fn batch_norm(epsilon: f64, own_moments: bool, inputs: &[Array], output: &Array) -> Result<()> {
    let ([_, channels, places], mut launch) =
        (channel_sizes(output), output.gpu.kernel(Family::Layers, "batch_norm"));
    let _held = with_statistics(
        launch.sizes([output.size(), channels, places, own_moments.into()]).reals(output.dtype, [epsilon]),
        output,
        &inputs[1..],
    )?;
    launch.array(&inputs[0]).run(output.size(), Team::Thread)
}

pub(crate) fn batch_norm_gradients(epsilon: f64, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    let (sizes, mut launch) =
        (channel_sizes(&inputs[0]), outputs[0].gpu.kernel(Family::Layers, "batch_norm_gradients"));
    launch.sizes(sizes).reals(outputs[0].dtype, [epsilon]).pointer(&outputs[1]).pointer(&outputs[2]);
    let _held = with_statistics(&mut launch, &outputs[0], &inputs[2..])?;
    launch.arrays(&inputs[..2]).run(sizes[1], Team::Block)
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
