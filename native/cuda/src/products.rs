//! Matrix products, linear layers and quantized weights.

use crate::blas::{self, Epilogue};
use crate::launch::{Family, Team};
use crate::{Array, run_chain};
use corten_base::{
    BinaryOp, Chain, DType, Kind, LinearOp, Link, Primitive, Quantization, Result, Typed, UnaryOp,
};

/// Up to this many rows, reading a compact weight for each is quicker than widening it.
const FEW_ROWS: usize = 4;

const TILE_SIDE: usize = 16;

/// With the operands in one dtype, and laid out as cuBLASLt needs.
fn on_blas(operands: [&Array; 2], dtype: DType, epilogue: Epilogue, output: &Array) -> Result<bool> {
    let [left, right] = operands.map(|x| x.stored_as(dtype, |layout| blas::arrangement(layout).is_some()));
    blas::multiply(&left?, &right?, epilogue, output)
}

/// Of operands with one dtype and equal leading axes. The output may be of their compute type instead.
pub(crate) fn matmul(left: &Array, right: &Array, output: &Array) -> Result<()> {
    let (rows, depth, columns) = (left.shape()[left.rank() - 2], left.width(), right.width());
    if depth == 0 {
        return output.clear();
    }
    if left.dtype.kind() == Kind::Float && on_blas([left, right], left.dtype, Epilogue::default(), output)? {
        return Ok(());
    }
    let batch = output.size() / (rows * columns);
    output
        .gpu
        .kernel(Family::Products, "multiply")
        .of_number(TILE_SIDE)
        .sizes([batch, rows, depth, columns])
        .pointer(output)
        .arrays([left, right])
        .run(batch * rows.div_ceil(TILE_SIDE) * columns.div_ceil(TILE_SIDE), Team::Block)
}

pub(crate) fn linear(op: LinearOp, inputs: &[Array], output: &Array) -> Result<()> {
    let (input, weight, wide) = (&inputs[0], &inputs[1], output.dtype.compute());
    let [_, bias, residual] = op.optional(&inputs.iter().collect::<Vec<_>>());
    let (turned, is_narrow) = (weight.permuted([1, 0]), matches!(weight.dtype, DType::F16 | DType::BF16));
    let dtype =
        if input.dtype == weight.dtype && (is_narrow && wide == DType::F32) { input.dtype } else { wide };
    let streams = is_narrow && dtype == DType::F32 && input.shape()[0] <= FEW_ROWS;
    // cuBLASLt's ReLU may lose a NaN, its GELU is too rough for float32, and it adds the residual before either.
    let gelu_tanh = op.activation == Some(UnaryOp::GeluTanh) && output.dtype != wide && residual.is_none();
    if !streams && dtype == output.dtype && (op.activation.is_none() || gelu_tanh) {
        let aligned = |bias: &Array| {
            bias.stored_as(dtype, |layout| {
                layout.is_contiguous() && bias.address().is_multiple_of(blas::ALIGNMENT)
            })
        };
        let (bias, residual) =
            (bias.map(aligned).transpose()?, residual.map(|x| x.dense(dtype)).transpose()?);
        let epilogue = Epilogue { residual: residual.as_ref(), bias: bias.as_ref(), gelu_tanh };
        if on_blas([input, &turned], dtype, epilogue, output)? {
            return Ok(());
        }
    }
    let sums = if output.dtype == wide { output.clone() } else { output.gpu.empty(wide, output.shape())? };
    if streams {
        let mut launch = output.gpu.kernel(Family::Products, "dot_lines");
        launch.sizes([input.shape()[0], weight.shape()[0], input.width()]).pointer(&sums);
        launch.arrays([input, weight]).run(sums.size(), Team::Warp)?;
    } else {
        let weight = weight.stored_as(dtype, |_| true)?;
        matmul(&input.stored_as(dtype, |_| true)?, &weight.permuted([1, 0]), &sums)?;
    }
    finish(sums, bias, op.activation, residual, output)
}

/// The steps after a product, as one kernel.
fn finish(
    sums: Array,
    bias: Option<&Array>,
    activation: Option<UnaryOp>,
    residual: Option<&Array>,
    output: &Array,
) -> Result<()> {
    let dtype = sums.dtype;
    let inputs: Vec<Array> = [sums].into_iter().chain(bias.cloned()).chain(residual.cloned()).collect();
    let add = |input: usize| (Primitive::Binary(BinaryOp::Add, dtype), Some(input));
    let steps = [
        bias.map(|_| add(1)),
        activation.map(|op| (Primitive::Unary(op, dtype), None)),
        residual.map(|_| add(inputs.len() - 1)),
    ];
    let (mut links, mut last) = (Vec::new(), 0);
    for (primitive, other) in steps.into_iter().flatten() {
        links.push(Link { primitive, operands: [last].into_iter().chain(other).collect(), dtype });
        last = inputs.len() + links.len() - 1;
    }
    if links.is_empty() && dtype == output.dtype {
        return Ok(());
    }
    run_chain(
        &Chain { inputs: inputs.len(), links, outputs: vec![last] },
        &inputs,
        std::slice::from_ref(output),
    )
}

/// Of rows with one matrix: its codes, scales and biases.
pub(crate) fn quantized(how: Quantization, transposed: bool, inputs: &[Array], output: &Array) -> Result<()> {
    let (gpu, input, matrix) = (output.gpu, &inputs[0], &inputs[1..]);
    let (rows, lines, words) = (input.shape()[0], matrix[0].shape()[0], matrix[0].width());
    if transposed && rows <= FEW_ROWS {
        let mut launch = gpu.kernel(Family::Products, "dot_codes");
        launch.of_number(how.bits).sizes([rows, lines, words, how.group]).pointer(output);
        return launch.arrays(inputs).run(output.size(), Team::Warp);
    }
    let weight = gpu.empty(DType::F32, &[lines, words * how.per_word()])?;
    let mut launch = gpu.kernel(Family::Products, "dequantize");
    launch.of_number(how.bits).sizes([lines * words, how.group]).pointer(&weight).arrays(matrix);
    launch.run(lines * words, Team::Thread)?;
    let sums =
        if output.dtype == DType::F32 { output.clone() } else { gpu.empty(DType::F32, output.shape())? };
    let weight = weight.permuted(if transposed { [1, 0] } else { [0, 1] });
    matmul(&input.stored_as(DType::F32, |_| true)?, &weight, &sums)?;
    finish(sums, None, None, None, output)
}
