//! The weight at a method's points, and its gradient back from them. Either is a product with one small matrix.

use super::methods::Method;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::{Epilogue, Packed, Right, multiply_block};
use crate::math::number::Real;
use crate::memory::{Form, Scratch};
use crate::windows::convolution::Problem;
use crate::{View, threads};
use corten_base::{Element, Result};
use std::sync::Arc;

pub(super) const TAPS: usize = 9;

/// The filters whose products are held at once. They are whole panels on every CPU.
pub(super) const FILTERS: usize = 64;

#[derive(Clone, Copy)]
pub(in crate::windows) struct Weight<'a> {
    pub view: View<'a>,
    /// Its taps are mirrored, and its first two axes swap.
    pub is_reversed: bool,
}

/// A row for each point, with its factor for each tap.
pub(super) fn factors<M: Method, T: Real>(is_mirrored: bool) -> Vec<T> {
    let factor = |at: usize| {
        let (point, tap) = (at / TAPS, if is_mirrored { TAPS - 1 - at % TAPS } else { at % TAPS });
        (M::OF_TAPS[point / M::SIDE][tap / 3] * M::OF_TAPS[point % M::SIDE][tap % 3]).cast()
    };
    (0..M::POINTS * TAPS).map(factor).collect()
}

impl Weight<'_> {
    /// A matrix with a row for each channel. Its columns go by set of filters, then point, then filter, as they are read.
    pub(super) fn transformed<M: Method, T: Real>(self, problem: Problem) -> Result<Arc<Packed<T>>> {
        const CHANNELS: usize = 32;
        let (Problem { channels, filters, isa, .. }, Weight { view, is_reversed }) = (problem, self);
        view.derive(Form::Winograd { dtype: T::DTYPE, isa, side: M::SIDE, is_reversed }, || {
            let (dense, factors) = (view.dense::<T>()?, factors::<M, T>(is_reversed));
            let [channel_step, filter_step] =
                if is_reversed { [filters * TAPS, TAPS] } else { [TAPS, channels * TAPS] };
            let columns = filters.next_multiple_of(FILTERS) * M::POINTS;
            Packed::written_by(isa, [channels, columns], |panels, width| {
                let (panels, blocks) =
                    (MatrixMut::new(panels, FILTERS * channels), channels.div_ceil(CHANNELS));
                threads::for_each(filters.div_ceil(width) * blocks, 2 * channels * columns, |task| {
                    let (first, block) = (task / blocks * width, task % blocks * CHANNELS);
                    let (own, count) = (block..channels.min(block + CHANNELS), width.min(filters - first));
                    let mut taps = Scratch::<T>::zeroed(own.len() * TAPS * width)?;
                    // The taps of neighbouring channels are one run, unless the weight is reversed.
                    let run = if is_reversed { TAPS } else { own.len() * TAPS };
                    for (channel, rows) in own.clone().zip(taps.chunks_exact_mut(run * width)) {
                        let start = channel * channel_step + first * filter_step;
                        let source =
                            Matrix::new(dense.values(), start, [run, count], [1, filter_step as isize]);
                        MatrixMut::new(rows, width).block(0..run, 0..count).copy_from(source);
                    }
                    for (channel, taps) in own.zip(taps.chunks_exact(TAPS * width)) {
                        let (row, column) =
                            (first / FILTERS * M::POINTS, first % FILTERS * channels + channel * width);
                        // SAFETY: each task has its own channels of its own panels.
                        let target =
                            unsafe { panels.share_block(row..row + M::POINTS, column..column + width) };
                        let right = Right::Panels(Matrix::row_major(taps, TAPS, width));
                        multiply_block(
                            isa,
                            Matrix::row_major(&factors, M::POINTS, TAPS),
                            right,
                            &Epilogue::NONE,
                            target,
                        )?;
                    }
                    Ok(())
                })
            })
        })
    }
}
