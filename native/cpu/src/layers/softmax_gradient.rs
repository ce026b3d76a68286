//! The cotangent of a softmax's input, a row at a time.

use crate::arrays::convert::convert;
use crate::arrays::reader::Reader;
use crate::elementwise::unary_kernel;
use crate::math::lanes::{RowFold, fold_each_row};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Element, Result, UnaryOp};
use std::ops::Range;

/// Shorter rows leave lanes idle, and longer ones the caches, and maybe threads.
pub const SOFTMAX_GRADIENT_ROWS: Range<usize> = 32..1 << 18;

/// Elements that are taken together, and summed in one go.
const BLOCK: usize = 2048;

/// From the result and its cotangent, which have one shape.
pub fn softmax_gradient(log: bool, operands: [View; 2], output: &mut Output) -> Result<()> {
    with_real!(output.dtype, T => pull_rows::<T>(log, operands, output))
}

fn pull_rows<T: Real>(log: bool, [results, cotangents]: [View; 2], output: &mut Output) -> Result<()> {
    let (len, dtype, work) = (results.width(), output.dtype, 4 * output.size());
    let (rows, group) = (output.size() / len, (BLOCK / len).max(1));
    let per_task = threads::items_per_task(rows, 4 * len).next_multiple_of(group) * len;
    let operands = [results.untransposed()?, cotangents.untransposed()?];
    threads::for_chunks(output.bytes, per_task * dtype.size(), work, |start, chunk| {
        let [mut results, mut cotangents] = operands.each_ref().map(|own| Reader::new(own.view(), T::DTYPE));
        let mut staged = Scratch::<T>::new(if dtype == T::DTYPE { 0 } else { group * len })?;
        for (first, bytes) in
            (start / dtype.size()..).step_by(group * len).zip(chunk.chunks_mut(group * len * dtype.size()))
        {
            let count = bytes.len() / dtype.size();
            let operands = [results.read(first, count)?, cotangents.read(first, count)?];
            if dtype == T::DTYPE {
                pull::<T>(log, operands, len, cast_slice_mut(bytes));
            } else {
                pull(log, operands, len, &mut staged[..count]);
                convert(T::DTYPE, cast_slice(&staged[..count]), dtype, bytes);
            }
        }
        Ok(())
    })
}

fn pull<T: Real>(log: bool, [y, g]: [&[T]; 2], len: usize, pulled: &mut [T]) {
    let mut totals = [T::ZERO; BLOCK / SOFTMAX_GRADIENT_ROWS.start];
    let totals = &mut totals[..y.len() / len];
    if log {
        (unary_kernel(UnaryOp::Exp, T::DTYPE).run)(&[cast_slice(y)], cast_slice_mut(pulled));
    } else {
        dispatch!(_simd => for (product, (&y, &g)) in pulled.iter_mut().zip(y.iter().zip(g)) {
            *product = y * g;
        });
    }
    let terms = if log { g } else { &*pulled };
    if len <= BLOCK {
        fold_each_row(RowFold::Sum, (terms, len), totals);
    } else {
        let sum = |block: &[T]| {
            fold_each_row(RowFold::Sum, (block, block.len()), totals);
            totals[0].cast::<f64>()
        };
        totals[0] = terms.chunks(BLOCK).map(sum).sum::<f64>().cast();
    }
    dispatch!(_simd => for (row, (pulled, &total)) in pulled.chunks_exact_mut(len).zip(&*totals).enumerate() {
        let pairs = pulled.iter_mut().zip(y[row * len..].iter().zip(&g[row * len..]));
        if log {
            for (own, (_, &g)) in pairs {
                *own = g - *own * total;
            }
        } else {
            for (own, (&y, &g)) in pairs {
                *own = (g - total) * y;
            }
        }
    })
}
