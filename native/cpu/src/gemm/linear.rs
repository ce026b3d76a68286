//! A linear layer's choice among the kernels.

use super::compact::{self, Compact};
use super::dot::{self, Dot};
use super::{Epilogue, Right, gemv, has_contiguous_rows, multiply_batch, pack};
use crate::elementwise::unary_kernel;
use crate::matrix::{Matrix, MatrixMut};
use crate::memory::Scratch;
use crate::number::Real;
use crate::view::Typed;
use crate::{Output, View};
use corten_base::{DType, LinearOp, Result};

/// `activation(input × weightᵀ + bias) + residual`, for an input with at least one column.
pub(crate) fn linear(op: LinearOp, inputs: &[View], output: &mut Output) -> Result<()> {
    let (input, weight, [scales, ..]) = (inputs[0], inputs[1], op.optional(inputs));
    if output.dtype == DType::F64 {
        return with_epilogue::<f64>(op, inputs, |epilogue| {
            on_panels(input, weight, &epilogue, output.values())
        });
    }
    with_epilogue::<f32>(op, inputs, |epilogue| {
        if let Some(scales) = scales {
            return dot::linear(
                Dot::for_bytes(),
                (input, weight, Some(scales.dense()?.values())),
                epilogue,
                output,
            );
        }
        if (input.dtype, weight.dtype) == (DType::BF16, DType::BF16)
            && input.shape()[0] > compact::FEW_ROWS
            && let Some(dot) = Dot::for_bfloat16()
        {
            return dot::linear(dot, (input, weight, None), epilogue, output);
        }
        output.write_as(|results| match weight.dtype {
            DType::F16 | DType::BF16 => {
                let input = input.typed::<f32>(has_contiguous_rows)?;
                compact::multiply(
                    Matrix::in_batch(input.view(), 0),
                    (Compact::of_halves(weight), true),
                    &epilogue,
                    results,
                )
            }
            _ => on_panels(input, weight, &epilogue, results),
        })
    })
}

fn with_epilogue<T: Real>(
    op: LinearOp,
    inputs: &[View],
    work: impl FnOnce(Epilogue<T>) -> Result<()>,
) -> Result<()> {
    let [_, bias, residual] = op.optional(inputs);
    let bias = bias.map(View::dense::<T>).transpose()?;
    let residual = residual.map(|residual| residual.typed::<T>(has_contiguous_rows)).transpose()?;
    work(Epilogue {
        accumulate: false,
        bias: bias.as_ref().map(Typed::values),
        activation: op.activation.map(|op| unary_kernel(op, T::DTYPE)),
        residual: residual.as_ref().map(|residual| Matrix::in_batch(residual.view(), 0)),
    })
}

fn on_panels<T: Real>(input: View, weight: View, epilogue: &Epilogue<T>, results: &mut [T]) -> Result<()> {
    let (input, columns) = (input.typed::<T>(has_contiguous_rows)?, weight.shape()[0]);
    let input = Matrix::in_batch(input.view(), 0);
    // One row reads each weight once, so packing could only add to the cost.
    if input.rows() == 1 && weight.dtype == T::DTYPE {
        let mut sums = Scratch::new(columns)?;
        gemv::multiply_batch(1, |_| (input, Matrix::in_batch(weight, 0).transposed()), &mut sums)?;
        epilogue.finish_row(&mut sums, results);
        return Ok(());
    }
    let packed = pack::weight::<T>(weight)?;
    multiply_batch(
        1,
        |_| (input, Right::Packed(&packed.panels, 0)),
        epilogue,
        MatrixMut::new(results, columns),
    )
}
