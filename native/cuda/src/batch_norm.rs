//! Batch normalization, its moments and its gradients.

use crate::Array;
use crate::launch::{Launch, Team};
use crate::signature::Family;
use corten_base::{Result, Typed};

/// As in batch_norm.cu.
const LANES: usize = 4;

/// The elements of a channel that a thread takes at once.
fn run_len(places: usize) -> usize {
    if places.is_multiple_of(LANES) { LANES } else { 1 }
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
    let mut launch = gpu.kernel(Family::BatchNorm, "moments");
    launch
        .of_number(run_len(places))
        .sizes([count, parts * channels, places])
        .pointer(&means)
        .pointer(&deviations);
    launch.operands([input].into_iter()).run(parts * channels, Team::Block)?;
    if parts == 1 {
        return Ok(());
    }
    let mut launch = gpu.kernel(Family::BatchNorm, "join_moments");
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
        (channel_sizes(output), output.gpu.kernel(Family::BatchNorm, "batch_norm"));
    let _held = with_statistics(
        launch.sizes([output.size(), channels, places, own_moments.into()]).reals(output.dtype, [epsilon]),
        output,
        &inputs[1..],
    )?;
    launch.operands(inputs[..1].iter()).run(output.size().div_ceil(LANES), Team::Thread)
}

pub(crate) fn batch_norm_gradients(epsilon: f64, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    let (gpu, dtype, sizes @ [_, parts, channels, places]) =
        (outputs[0].gpu, outputs[0].dtype, channel_sizes(&inputs[0]));
    let sums = gpu.empty(dtype, &[parts, channels, 2])?;
    for is_first in [true, false] {
        let mut launch = gpu.kernel(Family::BatchNorm, "batch_norm_gradients");
        launch.of_number(run_len(places)).sizes(sizes).sizes([is_first.into()]).reals(dtype, [epsilon]);
        launch.pointer(&sums).pointer(&outputs[1]).pointer(&outputs[2]);
        let _held = with_statistics(&mut launch, &outputs[0], &inputs[2..])?;
        launch.operands(inputs[..2].iter()).run(parts * channels, Team::Block)?;
    }
    Ok(())
}
