//! Products of float32 rows with a matrix that is stored in fewer bits: 16-bit floats, or quantized groups.
//! The matrix is never widened whole.

mod halves;
mod lines;
mod stream;

use super::{Epilogue, Right, dot, has_contiguous_rows, multiply_batch, pack::fill_panel};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::{Output, View, threads};
use corten_base::{Quantization, Result};
pub(super) use lines::Compact;
use lines::{ALIGNMENT, Lines};
use std::ops::Range;

/// Up to this many rows, reading the matrix for each is quicker than widening it for a tile.
pub(super) const FEW_ROWS: usize = 4;

pub(crate) fn quantized(
    how: Quantization,
    transposed: bool,
    inputs: &[View],
    output: &mut Output,
) -> Result<()> {
    let (rows, columns) = (output.shape[output.shape.len() - 2], output.shape[output.shape.len() - 1]);
    let input = inputs[0].typed::<f32>(has_contiguous_rows)?;
    let pairs = if inputs.len() > 4 { super::picked_pairs("gatherQmm", inputs)? } else { vec![[0; 2]] };
    let (input, work) = (input.view(), (output.size() * inputs[0].width()).saturating_mul(2));
    // A few products take turns, and the threads share each.
    let work = if pairs.len() >= 4 * threads::count() { work } else { 0 };
    output.write_as(|results: &mut [f32]| {
        threads::for_chunks(results, rows * columns, work, |start, results| {
            let [left, right] = pairs[start / (rows * columns)];
            let matrix = Compact::quantized(how, [inputs[1], inputs[2], inputs[3]], right);
            multiply(Matrix::in_batch(input, left), (matrix, transposed), &Epilogue::NONE, results)
        })
    })
}

/// `epilogue(input × matrix)`, or with the matrix `transposed`. The input has contiguous rows.
pub(super) fn multiply(
    input: Matrix<f32>,
    (matrix, transposed): (Compact, bool),
    epilogue: &Epilogue<f32>,
    results: &mut [f32],
) -> Result<()> {
    let (rows, columns) = (input.rows(), results.len() / input.rows());
    // Decoding costs more than converting.
    if rows > if transposed && matrix.groups.is_some() { 2 * FEW_ROWS } else { FEW_ROWS } {
        return matrix.with_lines(0..matrix.count, |lines| {
            let fill = |steps, columns, panel: &mut [f32], width| {
                widen_panel((lines, transposed), [steps, columns], panel, width)
            };
            if dot::in_thirds(input.into(), Right::Made(&fill, 0), epilogue, results)? {
                return Ok(());
            }
            multiply_batch(
                1,
                &|_| (input.into(), Right::Made(&fill, 0)),
                epilogue,
                MatrixMut::new(results, columns),
            )
        });
    }

    let product = if transposed { stream::dot_lines } else { weigh_lines };
    product(input, matrix, MatrixMut::new(results, columns))?;
    epilogue.finish_in_place(MatrixMut::new(results, columns))
}

fn widen_panel(
    (lines, transposed): (&Lines, bool),
    [steps, columns]: [Range<usize>; 2],
    panel: &mut [f32],
    width: usize,
) -> Result<()> {
    // Another thread may have changed the instruction set since the panel got its width.
    let isa = Present::current();
    if transposed
        && width.is_multiple_of(isa.lanes::<f32>())
        && let Some(groups) = lines.groups
    {
        return lines.decode_across(isa, groups, [columns, steps], panel, width);
    }
    let (chosen, span) = if transposed { (columns, steps) } else { (steps, columns) };
    let aligned = span.start / ALIGNMENT * ALIGNMENT..span.end.next_multiple_of(ALIGNMENT).min(lines.len);
    if !transposed && aligned == span && span.len() == width {
        chosen.zip(panel.chunks_exact_mut(width)).for_each(|(line, row)| lines.widen(line, span.start, row));
        return Ok(());
    }
    let pitch = crate::arrays::matrix::odd_pitch::<f32>(aligned.len());
    let mut wide = Scratch::new(chosen.len() * pitch)?;
    for (line, target) in chosen.clone().zip(wide.chunks_exact_mut(pitch)) {
        lines.widen(line, aligned.start, &mut target[..aligned.len()]);
    }
    let block = Matrix::row_major(&wide, chosen.len(), pitch)
        .block(0..chosen.len(), span.start - aligned.start..span.end - aligned.start);
    fill_panel(if transposed { block.transposed() } else { block }, panel, width);
    Ok(())
}

/// Each row of sums is that of the matrix's lines, weighted by a row of the input.
fn weigh_lines(input: Matrix<f32>, matrix: Compact, sums: MatrixMut<f32>) -> Result<()> {
    let width = matrix.len.div_ceil(threads::count()).min(2048).next_multiple_of(4 * ALIGNMENT);
    matrix.with_lines(0..matrix.count, |lines| {
        threads::for_each(matrix.len.div_ceil(width), matrix.count * matrix.len, |task| {
            let own = task * width..matrix.len.min((task + 1) * width);
            // SAFETY: each task has its own columns.
            let mut target = unsafe { sums.share_block(0..input.rows(), own.clone()) };
            (0..input.rows()).for_each(|row| target.row(row).fill(0.0));
            if lines.groups.is_none() {
                halves::weigh(input, lines, own.start, target);
                return Ok(());
            }
            let mut wide = Scratch::new(own.len())?;
            for line in 0..matrix.count {
                lines.widen(line, own.start, &mut wide);
                dispatch!(_simd => for row in 0..input.rows() {
                    let weight = input.get(row, line);
                    for (sum, &value) in target.row(row).iter_mut().zip(wide.iter()) {
                        *sum += weight * value;
                    }
                });
            }
            Ok(())
        })
    })
}
