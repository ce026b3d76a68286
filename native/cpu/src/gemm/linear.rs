//! A linear layer's choice among the kernels, and its weight in the form that they read.

use super::compact::{self, Compact};
use super::dot::{self, Dot};
use super::pack::Cells;
use super::{Epilogue, Features, Packed, has_contiguous_rows, multiply, multiply_packed};
use crate::arrays::matrix::Matrix;
use crate::math::number::Real;
use crate::memory::Keep;
use crate::{Output, View, threads};
use corten_base::{DType, LinearOp, Result, shape};
use std::sync::Arc;

/// `epilogue(input × weightᵀ)`, for an input with at least one column.
pub(crate) fn linear(op: &LinearOp, inputs: &[View], output: &mut Output) -> Result<()> {
    let (input, weight, rest) = (inputs[0], inputs[1], &inputs[2..]);
    let is_narrow = matches!(weight.dtype, DType::F16 | DType::BF16) && output.dtype != DType::F64;
    if (op.scales || is_narrow && input.shape()[0] > compact::FEW_ROWS)
        && let Some(packed) = PackedWeight::of(op, input.dtype, weight)?
    {
        return packed.linear(op, input, rest, output);
    }
    // Otherwise the product reads panels.
    if let Some(bytes) = weight
        .contiguous_bytes()
        .filter(|_| is_narrow || input.shape()[0] == 1 && weight.dtype == output.dtype)
    {
        threads::streaming(input.shape()[0], bytes);
    }
    let (has_rows, turned) = (has_contiguous_rows(weight.layout), weight.layout.select([1, 0]));
    if is_narrow {
        let is_turned = !has_rows && has_contiguous_rows(&turned);
        let lines = if is_turned { weight.with(&turned) } else { weight };
        return finished(op, rest, output, |epilogue, results| {
            let input = input.typed::<f32>(has_contiguous_rows)?;
            compact::multiply(
                Matrix::in_batch(input.view(), 0),
                (Compact::of_halves(lines), !is_turned),
                epilogue,
                results,
            )
        });
    }
    // A weight that lies the other way is the right operand of a plain product, which may not come again.
    with_real!(output.dtype, T => finished::<T>(op, rest, output, |epilogue, results| {
        multiply(input, weight.with(&turned), has_rows, epilogue, results)
    }))
}

fn finished<T: Real>(
    op: &LinearOp,
    rest: &[View],
    output: &mut Output,
    product: impl FnOnce(&Epilogue<T>, &mut [T]) -> Result<()>,
) -> Result<()> {
    Epilogue::prepare((&op.epilogue, op.split(rest).1), Features::Columns, |epilogue| {
        output.write_as(|results| product(epilogue, results))
    })
}

/// An `(out, in)` weight as panels. They hold every bit of it in as many bytes, so they can stand in for it.
#[derive(Clone)]
pub struct PackedWeight(Held);

#[derive(Clone)]
enum Held {
    Floats(Arc<Packed<f32>>),
    Doubles(Arc<Packed<f64>>),
    Halves(Arc<dot::Weight>),
    Bytes(Arc<dot::Weight>),
}

impl PackedWeight {
    /// None where the layer reads the weight as it lies, or in a wider dtype.
    pub fn of(op: &LinearOp, input: DType, weight: View) -> Result<Option<PackedWeight>> {
        let turned = weight.layout.select([1, 0]);
        let held = match (weight.dtype, op.dtype.compute()) {
            _ if op.scales => Some(Held::Bytes(dot::Weight::of(Dot::for_bytes(), weight)?)),
            (DType::BF16, DType::F32) if input == DType::BF16 => {
                Dot::for_bfloat16().map(|dot| dot::Weight::of(dot, weight)).transpose()?.map(Held::Halves)
            }
            (DType::F32, DType::F32) => Packed::kept(weight.with(&turned), Keep::AtOnce)?.map(Held::Floats),
            (DType::F64, DType::F64) => Packed::kept(weight.with(&turned), Keep::AtOnce)?.map(Held::Doubles),
            _ => None,
        };
        Ok(held.map(PackedWeight))
    }

    /// Whether [`PackedWeight::of`] would give this kind of panels for a layer.
    pub fn serves(&self, op: &LinearOp, input: DType) -> bool {
        match self.0 {
            Held::Bytes(_) => op.scales,
            Held::Halves(_) => input == DType::BF16 && op.dtype != DType::F64,
            Held::Floats(_) => op.dtype != DType::F64,
            Held::Doubles(_) => true,
        }
    }

    /// Runs a layer that this serves, on at least one row. `rest` are its inputs after the weight.
    pub fn linear(&self, op: &LinearOp, input: View, rest: &[View], output: &mut Output) -> Result<()> {
        match &self.0 {
            Held::Floats(panels) => finished(op, rest, output, |epilogue, results| {
                multiply_packed(input, panels, epilogue, results)
            }),
            Held::Doubles(panels) => finished(op, rest, output, |epilogue, results| {
                multiply_packed(input, panels, epilogue, results)
            }),
            Held::Halves(weight) | Held::Bytes(weight) => {
                let (scales, operands) = op.split(rest);
                let scales = scales.map(|scales| scales.dense::<f32>()).transpose()?;
                Epilogue::prepare((&op.epilogue, operands), Features::Columns, |epilogue| {
                    dot::linear(
                        input,
                        (weight, scales.as_ref().map(|scales| scales.values())),
                        epilogue,
                        output,
                    )
                })
            }
        }
    }

    /// Writes the weight's rows at int64 indices, or else all of them. It has `count` rows of `len` bytes.
    pub fn read_rows(
        &self,
        indices: Option<View>,
        [count, len]: [usize; 2],
        target: &mut [u8],
    ) -> Result<()> {
        let indices = indices.map(View::dense::<i64>).transpose()?;
        let (indices, cells, work) = (indices.as_ref().map(|own| own.values()), self.cells(), target.len());
        let per_task = threads::items_per_task(work / len, len).next_multiple_of(cells.width);
        threads::for_chunks(target, per_task * len, work, |start, chunk| {
            for (at, row) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
                cells.read_column(indices.map_or(Ok(at), |own| shape::index("gather", own[at], count))?, row);
            }
            Ok(())
        })
    }

    pub fn bytes(&self) -> &[u8] {
        self.cells().bytes
    }

    fn cells(&self) -> Cells<'_> {
        match &self.0 {
            Held::Floats(panels) => panels.cells(),
            Held::Doubles(panels) => panels.cells(),
            Held::Halves(weight) | Held::Bytes(weight) => weight.panels.cells(),
        }
    }
}
