//! The weight's gradient. At each point it is one product, whose depth is the tiles.

use super::methods::{Inputs, Method, Outputs};
use super::tiles::Tiling;
use super::weight::{TAPS, factors};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::arrays::planes;
use crate::gemm::{self, Epilogue, Right, multiply_block};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads;
use crate::windows::convolution::Problem;
use crate::windows::depthwise::are_finite;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::Result;
use std::marker::PhantomData;

/// The tiles of one product. Their points stay in the L3 cache.
const DEPTH: usize = 192;

/// The filters of one task.
const ROWS: usize = 96;

/// For each point, a matrix of filters by channels.
pub(super) struct Sums<M, T> {
    values: Scratch<T>,
    is_begun: bool,
    method: PhantomData<M>,
}

impl<M: Method, T: Real> Sums<M, T> {
    pub fn new(problem: Problem) -> Result<Self> {
        let values = Scratch::new(M::POINTS * problem.filters * problem.channels)?;
        Ok(Sums { values, is_begun: false, method: PhantomData })
    }

    /// Adds the terms of some images, given as pixels.
    pub fn add(&mut self, problem: Problem, input: &[T], output: &[T]) -> Result<()> {
        let (Problem { channels, filters, isa, .. }, tiling) = (problem, Tiling::new::<M>(problem.slides));
        let count = problem.images * tiling.per_image();
        let depth = count.div_ceil(count.div_ceil(DEPTH));
        let pitches = [channels, filters].map(|width| odd_pitch::<T>(depth * width));
        let (mut of_input, mut of_output) =
            (Scratch::new(M::POINTS * pitches[0])?, Scratch::new(M::POINTS * pitches[1])?);
        let zeros = Scratch::<T>::zeroed(channels.max(filters))?;
        for first in (0..count).step_by(depth) {
            let (len, work) = (depth.min(count - first), 2 * M::POINTS * (channels + filters));
            let points =
                [MatrixMut::new(&mut of_input, pitches[0]), MatrixMut::new(&mut of_output, pitches[1])];
            let per_task = threads::items_per_task(len, work);
            threads::for_each(len.div_ceil(per_task), len * work, |task| {
                let own = task * per_task..len.min((task + 1) * per_task);
                // SAFETY: each task has its own tiles.
                let block = |side: usize, width: usize| unsafe {
                    points[side].share_block(0..M::POINTS, own.start * width..own.end * width)
                };
                let tiles = first + own.start..first + own.end;
                tiling.transform::<Inputs<M>, T>(
                    isa,
                    tiles.clone(),
                    [input, &zeros[..channels]],
                    block(0, channels),
                );
                tiling.of_outputs().transform::<Outputs<M>, T>(
                    isa,
                    tiles,
                    [output, &zeros[..filters]],
                    block(1, filters),
                );
                Ok(())
            })?;
            let (sums, blocks) = (MatrixMut::new(&mut self.values, channels), filters.div_ceil(ROWS));
            let epilogue = if self.is_begun { Epilogue::ACCUMULATE } else { Epilogue::NONE };
            threads::for_each(M::POINTS * blocks, M::POINTS * len * channels * filters / 6, |task| {
                let (point, own) = (task / blocks, crate::windows::share(filters, blocks, task % blocks));
                let left = Matrix::row_major(&of_output[point * pitches[1]..], len, filters)
                    .block(0..len, own.clone());
                let right = Right::Plain(Matrix::row_major(&of_input[point * pitches[0]..], len, channels));
                // SAFETY: each task has its own filters of its own point.
                let target = unsafe {
                    sums.share_block(point * filters + own.start..point * filters + own.end, 0..channels)
                };
                multiply_block(isa, left.transposed(), right, &epilogue, target)
            })?;
            self.is_begun = true;
        }
        Ok(())
    }

    /// Returns whether it wrote the gradient.
    pub fn finish(self, results: &mut [T]) -> Result<bool> {
        let (pairs, factors) = (results.len() / TAPS, factors::<M, T>(false));
        let (left, mut by_tap) =
            (Matrix::row_major(&factors, M::POINTS, TAPS), Scratch::<T>::zeroed(results.len())?);
        gemm::accumulate(
            left.transposed(),
            Matrix::row_major(&self.values, M::POINTS, pairs),
            MatrixMut::new(&mut by_tap, pairs),
        )?;
        planes::turn(cast_slice(&by_tap), [TAPS, pairs], cast_slice_mut(results));
        Ok(are_finite(&by_tap))
    }
}
