//! Cuts products into blocks for the threads.

use super::{Epilogue, Left, Right, block, multiply_block, tile};
use crate::arrays::matrix::MatrixMut;
use crate::math::number::Real;
use crate::simd::caches::caches;
use crate::simd::isa::Present;
use crate::threads;
use corten_base::Result;

/// Rows per task. Packed panels are free to reuse, so those tasks keep their rows in the L2 cache; other
/// tasks pack for themselves, and spread that cost over more rows.
const ROWS_FOR_PACKED: usize = 192;
const ROWS_FOR_PLAIN: usize = 1536;
const FEWEST_ROWS: usize = 24;
const ROWS_THAT_REPAY_PACKING: usize = 128;

/// Whether there are rows enough for tasks that each transpose their own part of a column-major operand, in the cache.
/// Few columns leave no other way to divide the work.
pub(super) fn tasks_can_turn(rows: usize, columns: usize) -> bool {
    rows >= 8 * FEWEST_ROWS * threads::count() || columns <= 64 && rows >= 16
}

/// Runs `count` products that differ at most in depth, whose results lie one below the other.
pub(super) fn multiply_batch<'a, T: Real>(
    count: usize,
    operands: &(dyn Fn(usize) -> (Left<'a, T>, Right<'a, T>) + Sync),
    epilogue: &Epilogue<T>,
    results: MatrixMut<T>,
) -> Result<()> {
    let (left, right) = operands(0);
    let (rows, depth, columns) = (left.rows(), left.depth(), results.columns());
    let (isa, most_rows) = match right {
        Right::Packed(packed, _) => {
            let row_bytes = depth.min(block::most_depth::<T>(packed.width())) * size_of::<T>();
            (packed.isa(), (caches().second / 2 / row_bytes).clamp(FEWEST_ROWS, ROWS_FOR_PACKED))
        }
        _ => (Present::current(), ROWS_FOR_PLAIN),
    };
    // Fewer rows than a tile take as long, since they wait for memory.
    let work =
        (count * rows.max(if count == 1 { tile::ROWS } else { 0 }) * columns).saturating_mul(depth + 8) / 6;
    // With few rows the time goes to fetching panels, and a task prefetches all but its first.
    let per_thread = if rows <= FEWEST_ROWS { 4 } else { 16 };
    let wanted = (work / threads::GRAIN).clamp(1, per_thread * threads::count()).div_ceil(count);
    let width = tile::panel_width::<T>(isa);

    let row_blocks = rows.div_ceil(most_rows);
    // Dividing columns would repeat the transposing.
    let is_turned = matches!(left, Left::Plain(left) if !left.has_contiguous_rows());
    let across =
        if is_turned && tasks_can_turn(count * rows, columns) { 1 } else { wanted.div_ceil(row_blocks) };
    let task_columns = columns.div_ceil(across).next_multiple_of(width);
    let column_blocks = columns.div_ceil(task_columns);
    // Dividing rows further repeats the packing, so it stops at fewer tasks.
    let per_thread = match right {
        Right::Plain(_) => (rows / ROWS_THAT_REPAY_PACKING / threads::count()).clamp(1, 4),
        _ => 4,
    };
    let row_blocks = row_blocks.max(
        (wanted.min(per_thread * threads::count()) / (columns / task_columns).max(1)).min(rows / FEWEST_ROWS),
    );
    let task_rows = rows.div_ceil(row_blocks).next_multiple_of(tile::ROWS);
    let blocks = rows.div_ceil(task_rows) * column_blocks;

    threads::for_each(count * blocks, work, |task| {
        let (index, block) = (task / blocks, task % blocks);
        let (row, column) = (block / column_blocks * task_rows, block % column_blocks * task_columns);
        let (row_range, column_range) =
            (row..rows.min(row + task_rows), column..columns.min(column + task_columns));
        let (left, right) = operands(index);
        // SAFETY: each task has its own block.
        let target = unsafe {
            results.share_block(index * rows + row..index * rows + row_range.end, column_range.clone())
        };
        let epilogue = epilogue.at(row, column);
        multiply_block(isa, left.block(row_range), right.columns(column_range), &epilogue, target)
    })
}
