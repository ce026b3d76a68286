//! Softmax, normalization and rotary embedding.

use crate::Array;
use crate::launch::{Launch, Team};
use crate::signature::Family;
use corten_base::{Result, RopeOp, Typed};

/// The most bytes of a row that a thread keeps in its registers, which is half of them.
const MOST_HELD_BYTES: usize = 512;

/// Whether each row is a constant, or can be read as aligned vectors of four.
fn lies_in_fours(x: &Array, len: usize) -> bool {
    let is_aligned = x.address().is_multiple_of(4 * x.dtype.size() as u64);
    len.is_multiple_of(4)
        && (x.buffer.is_none() || x.layout.is_contiguous() && x.shape().last() == Some(&len) && is_aligned)
}

/// Starts a kernel whose teams take one row each.
fn by_rows(name: &'static str, inputs: &[&Array], output: &Array) -> (Launch, usize, Team) {
    let (len, rows) = (output.width(), output.size() / output.width());
    let team = match len {
        ..=16 => Team::Thread,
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

/// Deals the examples of `(batch, channels, places)` into equal parts, since few channels would leave most of a GPU idle.
/// Gives the values in each part of a channel, the parts, the channels and the places.
fn channel_sizes(input: &Array) -> [usize; 4] {
    const MANY_BLOCKS: usize = 2048;
    const FEWEST_VALUES: usize = 4096;
    let [batch, channels, places] = [0, 1, 2].map(|axis| input.shape()[axis]);
    let most = (MANY_BLOCKS / channels.max(1)).min(batch * places / FEWEST_VALUES);
    let parts = (1..=most).rfind(|&parts| batch.is_multiple_of(parts)).unwrap_or(1);
    [batch / parts * places, parts, channels, places]
}

pub(crate) fn moments(input: &Array, outputs: &[Array]) -> Result<()> {
    let (gpu, [count, parts, channels, places]) = (input.gpu, channel_sizes(input));
    let room = |at: usize| match parts {
        1 => Ok(outputs[at].clone()),
        _ => gpu.empty(outputs[at].dtype, &[parts, channels]),
    };
    let (means, deviations) = (room(0)?, room(1)?);
    let mut launch = gpu.kernel(Family::Layers, "moments");
    launch.sizes([count, parts * channels, places]).pointer(&means).pointer(&deviations);
    launch.array(input).run(parts * channels, Team::Block)?;
    if parts == 1 {
        return Ok(());
    }
    let mut launch = gpu.kernel(Family::Layers, "join_moments");
    launch.sizes([parts, channels]).pointer(&outputs[0]).pointer(&outputs[1]);
    launch.pointer(&means).pointer(&deviations).run(channels, Team::Warp)
}

/// Passes the output, and then each channel's numbers in its dtype. The copies must outlive the launch.
fn with_statistics(launch: &mut Launch, output: &Array, statistics: &[Array]) -> Result<Vec<Array>> {
    let dense = statistics.iter().map(|each| each.dense(output.dtype)).collect::<Result<Vec<_>>>()?;
    dense.iter().fold(launch.pointer(output), Launch::pointer);
    Ok(dense)
}

pub(crate) fn batch_norm(epsilon: f64, own_moments: bool, inputs: &[Array], output: &Array) -> Result<()> {
    let ([.., channels, places], mut launch) =
        (channel_sizes(output), output.gpu.kernel(Family::Layers, "batch_norm"));
    let _held = with_statistics(
        launch.sizes([output.size(), channels, places, own_moments.into()]).reals(output.dtype, [epsilon]),
        output,
        &inputs[1..],
    )?;
    launch.array(&inputs[0]).run(output.size(), Team::Thread)
}

pub(crate) fn batch_norm_gradients(epsilon: f64, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    let (gpu, dtype, sizes @ [_, parts, channels, _]) =
        (outputs[0].gpu, outputs[0].dtype, channel_sizes(&inputs[0]));
    let sums = gpu.empty(dtype, &[parts, channels, 2])?;
    for is_first in [true, false] {
        let mut launch = gpu.kernel(Family::Layers, "batch_norm_gradients");
        launch.sizes(sizes).sizes([is_first.into()]).reals(dtype, [epsilon]);
        launch.pointer(&sums).pointer(&outputs[1]).pointer(&outputs[2]);
        let _held = with_statistics(&mut launch, &outputs[0], &inputs[2..])?;
        launch.arrays(&inputs[..2]).run(parts * channels, Team::Block)?;
    }
    Ok(())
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
