//! Products of bfloat16 and of bytes, on the CPU's dot-product instructions.

mod direct;
mod kernels;
mod words;

use super::Epilogue;
use super::tile::ROWS;
use crate::arrays::convert::convert;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::reader::Reader;
use crate::memory::{Buffer, Scratch};
use crate::simd::isa::prefetch;
use crate::simd::{F32s, Simd};
use crate::threads::{self, Shared};
use crate::{Output, View};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Result};
use direct::Direct;
pub(super) use kernels::Dot;
use kernels::{Parts, Word};
use std::ops::Range;
pub(super) use words::Weight;
use words::{Levels, Panels};

/// The most rows that are made into words at once, and stay in the L2 cache.
const BLOCK_ROWS: usize = 24 * ROWS;

/// The inner axis is summed in passes of at most this many words, which keeps a panel in the L2 cache.
const MAX_DEPTH: usize = 768;

/// The columns of the widest tile. Narrower ones are finished in groups of this width.
const WIDEST: usize = 64;

/// Two matrices of one dtype. Bytes wrap, so their signs do not matter.
pub(super) fn matmul(dot: Dot, left: View, right: View, results: &mut [u8]) -> Result<()> {
    let product = Product {
        left,
        panels: &Panels::new(dot, right)?,
        scaling: None,
        bias: None,
        epilogue: Epilogue::NONE,
    };
    product.run(left.dtype, results)
}

/// With `scales`, the weight is int8 with a scale for each row, and the input's rows are rounded to bytes.
pub(super) fn linear(
    input: View,
    (weight, scales): (&Weight, Option<&[f32]>),
    epilogue: &Epilogue<f32>,
    output: &mut Output,
) -> Result<()> {
    let (scaling, mut epilogue) =
        (scales.map(|scales| Scaling { scales, totals: &weight.totals }), *epilogue);
    let bias = epilogue.take_bias();
    Product { left: input, panels: &weight.panels, scaling, bias, epilogue }.run(output.dtype, output.bytes)
}

/// What each column's integers stand for, and their sum.
#[derive(Clone, Copy)]
struct Scaling<'a> {
    scales: &'a [f32],
    totals: &'a [f32],
}

struct Product<'a> {
    left: View<'a>,
    panels: &'a Panels,
    scaling: Option<Scaling<'a>>,
    /// Comes before the epilogue.
    bias: Option<&'a [f32]>,
    epilogue: Epilogue<'a, f32>,
}

/// Some rows of the left operand.
struct Block<'a> {
    first: usize,
    words: Matrix<'a, Word>,
    levels: &'a [Levels],
}

/// Row-major results, of which each task writes its own.
struct Target<'a> {
    bytes: Shared<'a, u8>,
    dtype: DType,
    columns: usize,
}

impl Product<'_> {
    fn run(&self, dtype: DType, results: &mut [u8]) -> Result<()> {
        let (rows, Panels { dot, depth, .. }) = (self.left.shape()[0], self.panels);
        let target =
            Target { columns: results.len() / dtype.size() / rows, bytes: Shared::new(results), dtype };
        let (blocks, panels) = (rows.div_ceil(BLOCK_ROWS), target.columns.div_ceil(dot.width));
        // Rows of its own are still in a thread's cache. Otherwise the threads share the columns of each block in turn.
        let shares_rows = rows >= BLOCK_ROWS / 3 * threads::count();
        let blocks = if shares_rows { blocks.next_multiple_of(threads::count()) } else { blocks };
        let block_rows = rows.div_ceil(blocks).next_multiple_of(ROWS);
        let work = |rows: usize| ((rows + ROWS) * target.columns).saturating_mul(depth + 16) / 6;
        let per_task = if shares_rows {
            panels
        } else {
            panels.div_ceil(4 * threads::count()).next_multiple_of(WIDEST / dot.width)
        };
        threads::for_each(rows.div_ceil(block_rows), if shares_rows { work(rows) } else { 0 }, |block| {
            let own = block * block_rows..rows.min((block + 1) * block_rows);
            let pitch = crate::arrays::matrix::odd_pitch::<Word>(*depth);
            let (mut words, mut levels) = (Scratch::new(own.len() * pitch)?, [Levels::default(); BLOCK_ROWS]);
            let (shared, cost) = (Shared::new(&mut levels), self.left.width());
            threads::for_chunks(
                &mut words,
                threads::items_per_task(own.len(), cost) * pitch,
                own.len() * cost,
                |start, words| {
                    // SAFETY: each task has the levels of its own rows.
                    let levels = unsafe { shared.slice(start / pitch, words.len() / pitch) };
                    self.encode(own.start + start / pitch, words.chunks_exact_mut(pitch), levels)
                },
            )?;
            let block = Block {
                first: own.start,
                words: Matrix::row_major(&words, own.len(), pitch),
                levels: &levels,
            };
            threads::for_each(panels.div_ceil(per_task), work(own.len()), |task| {
                self.multiply(&block, task * per_task..panels.min((task + 1) * per_task), &target)
            })
        })
    }

    fn encode<'a>(
        &self,
        first: usize,
        rows: impl Iterator<Item = &'a mut [Word]>,
        levels: &mut [Levels],
    ) -> Result<()> {
        let (len, is_rounded) = (self.left.width(), self.scaling.is_some() && self.left.dtype != DType::U8);
        let mut reader = Reader::new(self.left, if is_rounded { DType::F32 } else { self.left.dtype });
        let mut rounded = Scratch::<u8>::new(if self.scaling.is_some() { len } else { 0 })?;
        for ((row, words), levels) in (first..).zip(rows).zip(levels) {
            let mut bytes = reader.read_bytes(row * len, len)?;
            if self.scaling.is_some() {
                *levels = if is_rounded {
                    dispatch!(simd => words::round_to_bytes(simd, cast_slice(bytes), &mut rounded))
                } else {
                    rounded.copy_from_slice(bytes);
                    Levels { step: 1.0, zero: 0.0 }
                };
                if self.panels.dot.parts == Parts::SignedBytes {
                    rounded.iter_mut().for_each(|byte| *byte = byte.wrapping_sub(128));
                    levels.zero -= 128.0;
                }
                bytes = &rounded;
            }
            words::encode(self.panels.dot.parts, false, bytes, &mut words[..self.panels.depth]);
        }
        Ok(())
    }

    fn multiply(&self, block: &Block, panels: Range<usize>, target: &Target) -> Result<()> {
        let (rows, &Panels { dot, depth, .. }) = (block.words.rows(), self.panels);
        let pass_depth = depth.div_ceil(depth.div_ceil(MAX_DEPTH));
        let (mut sums, mut spare) = (Scratch::new(rows * WIDEST)?, Scratch::new(ROWS * WIDEST)?);
        let (mut widened, group) = (Buffer::default(), WIDEST / dot.width);
        let direct = Direct::of(self, target);
        for at in panels.clone() {
            let (column, within) = (at * dot.width, (at - panels.start) % group * dot.width);
            let columns = column - within..target.columns.min(column + dot.width);
            let ends_group = within + dot.width == group * dot.width || at + 1 == panels.end;
            for start in (0..depth).step_by(pass_depth) {
                let steps = start..depth.min(start + pass_depth);
                let held = self.panels.block(column, steps.clone());
                let (panel, is_last) =
                    (self.panels.words(held, &mut widened)?, ends_group && steps.end == depth);
                // The tiles take turns to fetch what follows this part of the panel.
                let pace = (dot.width * dot.parts.held_size()).div_ceil(rows.div_ceil(ROWS)).min(64);
                for (turn, sums) in sums.chunks_mut(ROWS * WIDEST).enumerate() {
                    let own = turn * ROWS..rows.min((turn + 1) * ROWS);
                    let place = block.first + own.start..block.first + own.end;
                    // The epilogue also passes over the columns that no panel fills.
                    if start == 0 && within == 0 && (WIDEST > group * dot.width || at + group > panels.end) {
                        sums.fill(0.0);
                    }
                    if is_last {
                        self.prefetch(place.clone(), &columns, target);
                    }
                    let upcoming = held.as_ptr_range().end.wrapping_add(turn * steps.len() * pace);
                    dot.accumulate(
                        block.words.block(own.clone(), steps.clone()),
                        panel,
                        (
                            MatrixMut::new(sums, WIDEST).block(0..own.len(), within..within + dot.width),
                            start == 0,
                        ),
                        (upcoming, pace),
                    );
                    if is_last && let Some(direct) = direct.filter(|_| columns.len() == WIDEST) {
                        let levels = &block.levels[own];
                        dispatch!(simd => direct.write(simd, sums, levels, [place.start, columns.start], target));
                    } else if is_last {
                        dispatch!(simd => self.scale(simd, &block.levels[own], columns.clone(), sums));
                        self.finish(place, columns.clone(), [sums, &mut spare], target);
                    }
                }
            }
        }
        Ok(())
    }

    fn prefetch(&self, rows: Range<usize>, columns: &Range<usize>, target: &Target) {
        let residual = self.epilogue.residual();
        for row in rows {
            for column in columns.clone().step_by(16) {
                prefetch(target.bytes.address((row * target.columns + column) * target.dtype.size()));
                residual.inspect(|residual| prefetch(residual.at(row, column)));
            }
        }
    }

    /// Turns a tile's sums into the product plus the bias.
    #[inline(always)]
    fn scale<S: Simd>(&self, simd: S, levels: &[Levels], columns: Range<usize>, sums: &mut [Word]) {
        if self.scaling.is_none() && self.bias.is_none() {
            return;
        }
        let lanes = F32s::<S>::LEN;
        for column in columns.clone().step_by(lanes) {
            let bias = F32s::within(simd, self.bias.map_or(&[], |bias| &bias[column..]));
            let [scales, totals] =
                self.scaling.map_or([&[][..]; 2], |each| [&each.scales[column..], &each.totals[column..]]);
            let (scales, totals) = (F32s::within(simd, scales), F32s::within(simd, totals));
            for (row, &Levels { step, zero }) in levels.iter().enumerate() {
                let sums = &mut sums[row * WIDEST + column - columns.start..][..lanes];
                let mut values = F32s::from_slice(simd, sums);
                if self.scaling.is_some() {
                    values = (simd.integers_to_floats(values) - totals * zero) * (scales * step);
                }
                (values + bias).store_slice(sums);
            }
        }
    }

    fn finish(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        [values, spare]: [&mut [Word]; 2],
        target: &Target,
    ) {
        let (parts, size) = (self.panels.dot.parts, target.dtype.size());
        let (epilogue, spare) = (self.epilogue.at(rows.start, columns.start), &mut spare[..values.len()]);
        let [values, spare] = epilogue.finish([values, spare], WIDEST, columns.len());
        let mut bytes: &[u8] = cast_slice(values);
        if target.dtype != DType::F32 {
            let held = if parts == Parts::Halves || self.scaling.is_some() { DType::F32 } else { DType::I32 };
            let narrow = &mut cast_slice_mut(spare)[..values.len() * size];
            convert(held, bytes, target.dtype, narrow);
            bytes = narrow;
        }
        for (row, bytes) in rows.zip(bytes.chunks_exact(WIDEST * size)) {
            // SAFETY: each task has its own columns of its own rows.
            let results = unsafe {
                target.bytes.slice((row * target.columns + columns.start) * size, columns.len() * size)
            };
            results.copy_from_slice(&bytes[..results.len()]);
        }
    }
}
