//! Matrix products, linear layers and quantized weights.

use crate::Array;
use crate::blas::{self, Epilogue};
use crate::contraction::{self, Factor};
use crate::epilogue::{Steps, finish};
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{DType, Finish, Kind, LinearOp, Quantization, Result, Typed, UnaryOp};
use std::cell::Cell;

/// Up to this many rows, reading a compact weight for each is quicker than widening it.
const FEW_ROWS: usize = 4;

const TILE_SIDE: usize = 16;

thread_local! {
    static WAS_REFUSED: Cell<bool> = const { Cell::new(false) };
}

/// Whether cuBLASLt has refused a product of this thread's since the last call, so that a far slower kernel ran.
pub fn take_refusal() -> bool {
    WAS_REFUSED.take()
}

/// With the operands in one dtype, and laid out as cuBLASLt needs.
fn on_blas(operands: [&Array; 2], dtype: DType, epilogue: Epilogue, output: &Array) -> Result<bool> {
    if !output.gpu.multiplies(dtype) {
        return Ok(false);
    }
    let [left, right] = operands.map(|x| x.stored_as(dtype, blas::can_read));
    blas::multiply(&left?, &right?, epilogue, output)
}

/// Whether Corten's own kernel is quicker than cuBLASLt, whose float32 products have no tensor cores.
fn suits_contraction(left: &Array, right: &Array, output: &Array) -> bool {
    const SHORTEST_SIDE: usize = 48;
    const LEAST_WORK: usize = 1 << 21;
    let (gpu, sides) = (output.gpu, [left.shape()[left.rank() - 2], left.width(), right.width()]);
    [left, right, output].iter().all(|x| x.dtype == DType::F32)
        && gpu.contracts(DType::F32)
        && !blas::is_tf32_allowed()
        && sides.iter().all(|&side| side >= SHORTEST_SIDE)
        && output.size().saturating_mul(left.width()) >= LEAST_WORK * gpu.multiprocessors
        && contraction::fits(
            left.reach().max(right.reach()),
            left.size().min(right.size()),
            sides[0].min(sides[2]),
        )
}

/// The smaller operand is the one that is copied.
fn contract(left: &Array, right: &Array, steps: &Steps, output: &Array) -> Result<()> {
    let turned = |x: &Array| x.with(x.layout.with_axis_last(x.rank() - 2));
    let factor = |x: &Array| x.stored_as(x.dtype, |_| true).map(|array| Factor { array, depth_axes: 1 });
    let (batch, factors) =
        (output.shape()[..output.rank() - 2].iter().product(), [factor(left)?, factor(&turned(right))?]);
    if right.size() <= left.size() {
        return contraction::contract(batch, factors, steps, output);
    }
    let [left, right] = factors;
    contraction::contract(batch, [right, left], &steps.arranged(turned), &turned(output))
}

/// Of operands with one dtype and equal leading axes. The output may be of their compute type instead.
pub(crate) fn matmul(left: &Array, right: &Array, output: &Array) -> Result<()> {
    let (rows, depth, columns) = (left.shape()[left.rank() - 2], left.width(), right.width());
    if depth == 0 {
        return output.clear();
    }
    if suits_contraction(left, right, output) {
        return contract(left, right, &Steps::none(), output);
    }
    if !output.gpu.multiplies(left.dtype) {
        let sums = output.gpu.empty(DType::F32, output.shape())?;
        matmul(&left.copied_as(DType::F32)?, &right.copied_as(DType::F32)?, &sums)?;
        return output.assign(&sums);
    }
    if left.dtype.kind() == Kind::Float {
        if on_blas([left, right], left.dtype, Epilogue::default(), output)? {
            return Ok(());
        }
        WAS_REFUSED.set(true);
    }
    let batch = output.size() / (rows * columns);
    output
        .gpu
        .kernel(Family::Products, "multiply")
        .of_number(TILE_SIDE)
        .sizes([batch, rows, depth, columns])
        .arrays([output, left, right])
        .run(batch * rows.div_ceil(TILE_SIDE) * columns.div_ceil(TILE_SIDE), Team::Block)
}

pub(crate) fn linear(op: &LinearOp, inputs: &[Array], output: &Array) -> Result<()> {
    let (input, weight, wide) = (&inputs[0], &inputs[1], output.dtype.compute());
    let operands = &inputs[2..];
    let (turned, is_narrow) = (weight.permuted([1, 0]), matches!(weight.dtype, DType::F16 | DType::BF16));
    if suits_contraction(input, &turned, output) {
        return contract(input, &turned, &Steps::of(&op.epilogue, operands, output)?, output);
    }
    let dtype =
        if input.dtype == weight.dtype && (is_narrow && wide == DType::F32) { input.dtype } else { wide };
    let streams = is_narrow && dtype == DType::F32 && input.shape()[0] <= FEW_ROWS;
    // cuBLASLt's ReLU may lose a NaN, its GELU is too rough for float32, and it adds the residual before either.
    let has_bias = op.epilogue.0.first() == Some(&Finish::Bias);
    let after_bias = &op.epilogue.0[has_bias.into()..];
    let gelu_tanh = after_bias == [Finish::Activation(UnaryOp::GeluTanh)] && output.dtype != wide;
    if !streams && dtype == output.dtype && (gelu_tanh || matches!(after_bias, [] | [Finish::Residual])) {
        let (bias, residual) = (operands.first().filter(|_| has_bias), operands.get(usize::from(has_bias)));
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
    finish(&sums, &op.epilogue, operands, output)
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
    finish(&sums, &Default::default(), &[], output)
}
