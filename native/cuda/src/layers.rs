//! Softmax, normalization, rotary embedding and attention.

use crate::Array;
use crate::launch::{Family, Launch, Team};
use corten_base::{AttentionOp, DType, Layout, Result, RopeOp, Typed};

/// The columns of the values that each thread mixes.
const COLUMNS: usize = 4;

/// Starts a kernel whose teams take one row each.
fn by_rows(name: &'static str, output: &Array) -> (Launch, usize, Team) {
    let (len, rows) = (output.width(), output.size() / output.width());
    let team = if len > 2048 { Team::Block } else { Team::Warp };
    let mut launch = output.gpu.kernel(Family::Layers, name);
    launch.of_number(team as usize).sizes([rows, len]);
    (launch, rows, team)
}

pub(crate) fn softmax(log: bool, input: &Array, output: &Array) -> Result<()> {
    let (mut launch, rows, team) = by_rows("softmax", output);
    launch.sizes([log.into()]).pointer(output).array(input).run(rows, team)
}

pub(crate) fn normalize(
    (centered, epsilon): (bool, f64),
    [scale, shift]: [Option<&Array>; 2],
    input: &Array,
    output: &Array,
) -> Result<()> {
    let (mut launch, rows, team) = by_rows("normalize", output);
    // Adding -0 changes no value, not even a zero.
    let [one, zero] = [1.0, -0.0].map(|value| output.gpu.constant(value, output.dtype, &[]));
    launch.sizes([centered.into()]).reals([epsilon]).pointer(output);
    launch.arrays([input, scale.unwrap_or(&one), shift.unwrap_or(&zero)]).run(rows, team)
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
        launch.sizes([output.size(), channels, places, own_moments.into()]).reals([epsilon]),
        output,
        &inputs[1..],
    )?;
    launch.array(&inputs[0]).run(output.size(), Team::Thread)
}

pub(crate) fn batch_norm_gradients(epsilon: f64, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    let (sizes, mut launch) =
        (channel_sizes(&inputs[0]), outputs[0].gpu.kernel(Family::Layers, "batch_norm_gradients"));
    launch.sizes(sizes).reals([epsilon]).pointer(&outputs[1]).pointer(&outputs[2]);
    let _held = with_statistics(&mut launch, &outputs[0], &inputs[2..])?;
    launch.arrays(&inputs[..2]).run(sizes[1], Team::Block)
}

pub(crate) fn rope(op: RopeOp, input: &Array, spans: &Array, output: &Array) -> Result<()> {
    output
        .gpu
        .kernel(Family::Layers, "rope")
        .sizes([
            output.size(),
            output.shape()[output.rank() - 2],
            output.width(),
            spans.size(),
            op.traditional.into(),
        ])
        .reals([op.offset, op.scale])
        .pointer(output)
        .arrays([input, spans])
        .run(output.size(), Team::Thread)
}

pub(crate) fn attention(op: &AttentionOp, inputs: &[Array], output: &Array) -> Result<()> {
    let &[batch, queries, heads, width] = output.shape() else { unreachable!("inference gives four axes") };
    let &[_, key_heads, keys, depth] = inputs[1].shape() else { unreachable!("keys have four axes") };
    let has_rows = |layout: &Layout| layout.strides()[3] == 1 || layout.shape()[3] == 1;
    let stored = inputs[..3].iter().map(|x| x.stored_as(x.dtype, has_rows)).collect::<Result<Vec<_>>>()?;
    let lengths = op.sequence_lengths.as_deref().unwrap_or_default();
    let mut starts = vec![0];
    lengths.iter().for_each(|&len| starts.push(starts[starts.len() - 1] + len as i64));
    let gpu = output.gpu;
    let starts =
        (!lengths.is_empty()).then(|| gpu.upload(bytemuck::cast_slice(&starts), DType::I64, &[starts.len()]));
    let starts = starts.transpose()?;
    gpu.kernel(Family::Attention, "attend")
        .of_number(COLUMNS)
        .sizes([batch, heads, heads / key_heads, queries, keys, depth, width])
        .reals([op.scale])
        .sizes([op.causal.into(), lengths.len()])
        .pointer_or_null(starts.as_ref(), DType::I64)
        .pointer(output)
        .list(&stored.iter().map(|x| x.layout.strides()[2] as u64).collect::<Vec<_>>())
        .arrays(&stored.iter().map(|x| x.permuted([0, 1])).collect::<Vec<_>>())
        .array(inputs.get(3).unwrap_or(&gpu.constant(0, DType::F32, &[])))
        .run(batch * heads * queries * width.div_ceil(COLUMNS * Team::Warp as usize), Team::Warp)
}
