//! Products in which each pair of blocks has a weight, and pairs of weight zero are skipped.

use super::{Epilogue, Right, has_contiguous_rows, multiply_block};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::{Output, View, threads};
use corten_base::Result;

pub(crate) fn multiply(block: usize, inputs: &[View], output: &mut Output) -> Result<()> {
    let (rows, depth, columns) = (output.shape[output.shape.len() - 2], inputs[0].width(), inputs[1].width());
    let [row_blocks, inner_blocks, column_blocks] = [rows, depth, columns].map(|len| len.div_ceil(block));
    let span = |first: usize, count: usize, len: usize| first * block..len.min((first + count) * block);
    with_real!(output.dtype, T => {
        let (left, right) = (inputs[0].typed::<T>(has_contiguous_rows)?, inputs[1].typed::<T>(|_| true)?);
        let weights = inputs[2].dense::<T>()?;
        let (left, right, weights) = (left.view(), right.view(), weights.values());
        output.write_as(|results: &mut [T]| {
            results.fill(0.0);
            let (tasks, work) = (weights.len() / inner_blocks, results.len().saturating_mul(depth) / 6);
            let results = MatrixMut::new(results, columns);
            threads::for_each(tasks, work, |task| {
                let (index, row) = (task / column_blocks / row_blocks, task / column_blocks % row_blocks);
                let (own_rows, own_columns) = (span(row, 1, rows), span(task % column_blocks, 1, columns));
                let lines = index * rows + own_rows.start..index * rows + own_rows.end;
                // SAFETY: each task has its own block.
                let mut target = unsafe { results.share_block(lines, own_columns.clone()) };
                let (mut product, mut first) = (Scratch::<T>::new(own_rows.len() * own_columns.len())?, 0);
                for run in weights[task * inner_blocks..][..inner_blocks].chunk_by(|a, b| a == b) {
                    let steps = span(first, run.len(), depth);
                    first += run.len();
                    if run[0] == 0.0 {
                        continue;
                    }
                    let left = Matrix::in_batch(left, index).block(own_rows.clone(), steps.clone());
                    let right = Right::Plain(Matrix::in_batch(right, index).block(steps, own_columns.clone()));
                    multiply_block(Present::current(), left, right, &Epilogue::NONE, MatrixMut::new(&mut product, own_columns.len()))?;
                    for (line, terms) in product.chunks_exact(own_columns.len()).enumerate() {
                        target.row(line).iter_mut().zip(terms).for_each(|(sum, term)| *sum += run[0] * term);
                    }
                }
                Ok(())
            })
        })
    })
}
