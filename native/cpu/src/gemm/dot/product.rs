//! How a product is cut into tasks, and a task into tiles.

use super::ending::{Ending, WIDEST};
use super::kernels::Word;
use super::rows::{Levels, Rows};
use super::words::Panels;
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::memory::{Buffer, Scratch};
use crate::threads::{self, Shared};
use bytemuck::cast_slice_mut;
use corten_base::Result;
use std::ops::Range;

/// The most rows that are made into words at once, and stay in the L2 cache.
const BLOCK_ROWS: usize = 288;
const BLOCK_TILES: usize = 24;

/// The inner axis is summed in passes of at most this many words, which keeps a panel in the L2 cache.
const MAX_DEPTH: usize = 768;

/// Some rows of the left operand.
struct Block<'a> {
    first: usize,
    words: Matrix<'a, Word>,
    levels: &'a [Levels],
}

pub(super) fn run(left: &dyn Rows, right: &Panels, ending: &Ending) -> Result<()> {
    let (rows, &Panels { dot, depth, .. }) = (left.count(), right);
    let (most_rows, panels) = (BLOCK_ROWS.min(BLOCK_TILES * dot.rows), ending.columns().div_ceil(dot.width));
    // Rows of its own are still in a thread's cache, but then each thread reads all the panels. Otherwise the threads share
    // the columns of each block in turn.
    let shares_rows = rows >= (most_rows / 3).min(ending.columns()) * threads::count();
    let blocks = rows.div_ceil(most_rows).next_multiple_of(if shares_rows { threads::count() } else { 1 });
    let block_rows = rows.div_ceil(blocks).next_multiple_of(dot.rows.min(16));
    let work = |rows: usize| ((rows + dot.rows) * ending.columns()).saturating_mul(depth / dot.rows + 3);
    let per_task = match shares_rows {
        true => panels,
        false => panels.div_ceil(4 * threads::count()).next_multiple_of(WIDEST / dot.width),
    };
    threads::streaming(rows, right.cells().bytes);
    threads::for_each(rows.div_ceil(block_rows), if shares_rows { work(rows) } else { 0 }, |block| {
        let (own, pitch) = (block * block_rows..rows.min((block + 1) * block_rows), odd_pitch::<Word>(depth));
        let (mut room, mut levels) = (None, [Levels::default(); BLOCK_ROWS]);
        let words = match left.in_place(dot) {
            Some(all) => all.block(own.clone(), 0..depth),
            None => {
                let words = room.insert(Scratch::new(own.len() * pitch)?);
                let (shared, per_piece) =
                    (Shared::new(&mut levels), threads::items_per_task(own.len(), 2 * depth));
                threads::for_chunks(words, per_piece * pitch, own.len() * 2 * depth, |start, words| {
                    // SAFETY: each task has the levels of its own rows.
                    let levels = unsafe { shared.slice(start / pitch, words.len() / pitch) };
                    left.write(
                        dot,
                        own.start + start / pitch,
                        (cast_slice_mut(words), pitch * size_of::<Word>()),
                        levels,
                    )
                })?;
                Matrix::row_major(words, own.len(), pitch)
            }
        };
        let block = Block { first: own.start, words, levels: &levels };
        threads::for_each(panels.div_ceil(per_task), work(own.len()), |task| {
            multiply(&block, right, task * per_task..panels.min((task + 1) * per_task), ending)
        })
    })
}

fn multiply(block: &Block, right: &Panels, panels: Range<usize>, ending: &Ending) -> Result<()> {
    let (rows, &Panels { dot, depth, .. }) = (block.words.rows(), right);
    let (pass_depth, group) =
        (depth.div_ceil(depth.div_ceil(MAX_DEPTH)).next_multiple_of(dot.step), WIDEST / dot.width);
    // Sums that are finished at once can all pass through the same few cache lines.
    let is_at_once = group == 1 && pass_depth >= depth;
    let mut sums = Scratch::new(if is_at_once { dot.rows } else { rows } * WIDEST)?;
    let (mut spare, mut room, mut tiles) =
        (Scratch::new(dot.rows * WIDEST)?, Buffer::default(), dot.engage());
    for at in panels.clone() {
        let (column, within) = (at * dot.width, (at - panels.start) % group * dot.width);
        let columns = column - within..ending.columns().min(column + dot.width);
        let ends_group = within + dot.width == group * dot.width || at + 1 == panels.end;
        for start in (0..depth).step_by(pass_depth) {
            let steps = start..depth.min(start + pass_depth);
            let held = right.block(column, steps.clone());
            let panel = right.ready(held, columns.end - column, &mut room)?;
            let is_last = ends_group && steps.end == depth;
            // The tiles take turns to fetch what follows this part of the panel.
            let pace = (dot.width * dot.parts.held_size()).div_ceil(rows.div_ceil(dot.rows)).min(64);
            for turn in 0..rows.div_ceil(dot.rows) {
                let own = turn * dot.rows..rows.min((turn + 1) * dot.rows);
                let sums = &mut sums[if is_at_once { 0 } else { own.start * WIDEST }..][..own.len() * WIDEST];
                // The epilogue also passes over the columns that no panel fills.
                if start == 0
                    && within == 0
                    && !ending.is_direct()
                    && (WIDEST > group * dot.width
                        || column + WIDEST > ending.columns()
                        || at + group > panels.end)
                {
                    sums.fill(0.0);
                }
                if is_last {
                    ending.prefetch(block.first + own.start..block.first + own.end, &columns);
                }
                tiles.accumulate(
                    block.words.block(own.clone(), start..steps.end.next_multiple_of(dot.step)),
                    panel,
                    (
                        MatrixMut::new(sums, WIDEST).block(0..own.len(), within..within + dot.width),
                        start == 0,
                    ),
                    (held.as_ptr_range().end.wrapping_add(turn * steps.len() * pace), pace),
                );
                if is_last {
                    // SAFETY: each task has its own columns of its own rows.
                    unsafe {
                        ending.write(
                            block.first + own.start,
                            &block.levels[own],
                            columns.clone(),
                            [sums, &mut spare],
                        )
                    };
                }
            }
        }
    }
    Ok(())
}
