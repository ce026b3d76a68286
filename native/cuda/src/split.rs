//! Float32 products on tensor cores, without giving up digits.
//!
//! A float32 is exactly the sum of three bfloat16 parts. Of the nine products of two numbers' parts, six are large
//! enough to show in a float32. Laid side by side along the depth they make one product, six times as deep, which the
//! GPUs that are made for data centres finish in less than half the time.

use crate::Array;
use crate::blas::{self, Epilogue};
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{DType, Result, Typed};

const PRODUCTS: usize = 6;

/// Tensor cores cut their running sums off where others round them. That bias grows with the depth, so longer sums
/// are made of several.
const MOST_DEPTH: usize = 512;

/// The elements of an operand that are split at a time.
const MOST_ELEMENTS: usize = 1 << 24;

/// Below these, splitting takes longer than it saves.
const LEAST_SIDE: usize = 256;
const LEAST_WORK: usize = 1 << 29;

/// For matrices of `(rows, depth)` and `(depth, columns)`.
pub(crate) fn pays(left: &Array, right: &Array) -> bool {
    let (&[rows, depth], &[_, columns]) = (left.shape(), right.shape()) else { return false };
    matches!(left.gpu.capability, 80 | 90 | 100)
        && left.dtype == DType::F32
        && !blas::is_tf32_allowed()
        && rows.min(columns).min(4 * depth) >= LEAST_SIDE
        && columns.is_multiple_of(4)
        && (rows * columns).saturating_mul(depth) >= LEAST_WORK
}

/// The parts of `(lines, depth)`, as `(lines, PRODUCTS × depth)` with a padded depth. They lie in memory as it does.
fn parts(x: &Array, side: usize) -> Result<Array> {
    let (lines, depth) = (x.shape()[0], x.width());
    let (padded, is_turned) = (depth.next_multiple_of(8), x.layout.strides()[0] == 1);
    let (order, [outer, inner]) =
        if is_turned { ([1, 0], [padded, lines.next_multiple_of(8)]) } else { ([0, 1], [lines, padded]) };
    let parts = x
        .gpu
        .empty(DType::BF16, &if is_turned { [PRODUCTS * outer, inner] } else { [outer, PRODUCTS * inner] })?;
    let (source, gap) = (x.permuted(order), if is_turned { outer * inner } else { inner });
    x.gpu
        .kernel(Family::Products, "split")
        .sizes([side, outer, inner, source.shape()[0], source.width(), parts.width(), gap])
        .pointer(&parts)
        .array(&source)
        .run(outer * inner / 8, Team::Thread)?;
    Ok(parts.permuted(order).narrowed(0, 0, lines))
}

/// As [`blas::multiply`], with nothing after the bias and the residual.
pub(crate) fn multiply(left: &Array, right: &Array, epilogue: Epilogue, output: &Array) -> Result<bool> {
    let ranges = |len: usize, most: usize, unit: usize| {
        let step = len.div_ceil(len.div_ceil(most)).next_multiple_of(unit);
        (0..len).step_by(step).map(move |start| (start, step.min(len - start)))
    };
    // Whole units of lines keep the bias aligned.
    let lines = |axis: usize| ranges(output.shape()[axis], MOST_ELEMENTS / MOST_DEPTH, 128);
    for (start, depth) in ranges(left.width(), MOST_DEPTH, 64) {
        for (column, columns) in lines(1) {
            let right =
                parts(&right.narrowed(0, start, depth).narrowed(1, column, columns).permuted([1, 0]), 1)?;
            for (row, rows) in lines(0) {
                let left = parts(&left.narrowed(1, start, depth).narrowed(0, row, rows), 0)?;
                let block = |x: &Array| x.narrowed(0, row, rows).narrowed(1, column, columns);
                let residual = if start == 0 { epilogue.residual } else { Some(output) }.map(block);
                let bias = epilogue.bias.filter(|_| start == 0).map(|bias| bias.narrowed(0, column, columns));
                let own = Epilogue { residual: residual.as_ref(), bias: bias.as_ref(), gelu_tanh: false };
                if !blas::multiply(&left, &right.permuted([1, 0]), own, &block(output))? {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}
