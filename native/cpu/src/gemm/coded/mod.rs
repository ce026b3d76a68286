//! Linear layers whose weight is coded in 4 to 8 bits, in groups of 32 along each row.
//!
//! The input is rounded in the same groups, so that the products are of integers. Each result is summed in
//! one order, whatever the other rows and the number of threads.

mod encode;
mod format;
mod kernel;
mod rounding;
mod sets;

use super::{Epilogue, Features};
use crate::arrays::matrix::MatrixMut;
use crate::arrays::reader::Reader;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use corten_base::{DType, Result, shape};
pub use encode::encode;
pub use format::{Format, GROUP, Group, PANEL, Panel, STRETCH, Scales};
use kernel::Kernels;
use rounding::Rounded;

/// The rounded rows of a task stay in the last cache, while its panels pass them.
const BLOCK_BYTES: usize = 4 << 20;

/// Of a task's panels, for one or a few rows.
const TASK_BYTES: usize = 512 << 10;

/// `epilogue(input × weightᵀ)` in float32. The weight is whole panels, for rows as long as the input's.
pub fn linear(
    input: View,
    (format, weight): (Format, &[u8]),
    epilogue: (&corten_base::Epilogue, &[View]),
    output: &mut Output,
) -> Result<()> {
    let (rows, columns, depth) = (output.shape[0], output.shape[1], input.width());
    let (panel_bytes, kernels) = (format.panel_bytes(depth), Kernels::of(format));
    let groups = depth / GROUP * kernels.rounding.parts();
    let mut rounded = Scratch::<Rounded>::new(rows * groups)?;
    threads::for_chunks(
        &mut rounded,
        threads::items_per_task(rows, 2 * depth) * groups,
        rows * depth,
        |start, own| {
            let mut reader = Reader::new(input, DType::F32);
            for (first, row) in (start / groups * depth..).step_by(depth).zip(own.chunks_exact_mut(groups)) {
                let values = reader.read(first, depth)?;
                dispatch!(_simd => kernels.rounding.round(values, row));
            }
            Ok(())
        },
    )?;

    let most_rows = (BLOCK_BYTES / (groups * size_of::<Rounded>())).max(16);
    let block_rows = rows.div_ceil(rows.div_ceil(most_rows)).next_multiple_of(kernels.rows);
    let (blocks, panels) = (rows.div_ceil(block_rows), columns.div_ceil(PANEL));
    let wanted = match rows > 2 * kernels.rows {
        true => (8 * threads::count()).div_ceil(blocks),
        false => (panels * panel_bytes).div_ceil(TASK_BYTES).next_multiple_of(2 * threads::count()),
    };
    let per_task = panels.div_ceil(wanted).next_multiple_of(2);
    let (tasks, work) = (panels.div_ceil(per_task), ((rows + 4) * columns).saturating_mul(depth) / 16);
    Epilogue::prepare(epilogue, Features::Columns, |epilogue| {
        output.write_as(|results: &mut [f32]| {
            let results = MatrixMut::new(results, columns);
            threads::for_each(blocks * tasks, work, |task| {
                let (row, first) = (task / tasks * block_rows, task % tasks * per_task);
                let own =
                    [row..rows.min(row + block_rows), first * PANEL..columns.min((first + per_task) * PANEL)];
                let left = &rounded[own[0].start * groups..own[0].end * groups];
                // SAFETY: each task has its own columns of its own rows.
                let mut target = unsafe { results.share_block(own[0].clone(), own[1].clone()) };
                kernels.multiply(
                    left,
                    &weight[first * panel_bytes..],
                    target.block(0..own[0].len(), 0..own[1].len()),
                );
                epilogue.at(row, own[1].start).finish_in_place(target)
            })
        })
    })
}

/// Writes the float32 rows at int64 indices, of a weight that has `count` rows.
pub fn decode(
    indices: View,
    (format, weight): (Format, &[u8]),
    count: usize,
    output: &mut Output,
) -> Result<()> {
    let (indices, depth) = (indices.dense::<i64>()?, output.shape[output.shape.len() - 1]);
    let (indices, panel_bytes) = (indices.values(), format.panel_bytes(depth));
    output.write_as(|results: &mut [f32]| {
        let work = 4 * results.len();
        threads::for_chunks(results, depth, work, |start, values| {
            let row = shape::index("gather", indices[start / depth], count)?;
            format.decode_row(&weight[row / PANEL * panel_bytes..][..panel_bytes], row % PANEL, values);
            Ok(())
        })
    })
}

/// Fills the panels of a weight with rows of `depth`. The closure gets each with the number of its first row.
pub fn fill(
    format: Format,
    depth: usize,
    weight: &mut [u8],
    write: impl Fn(usize, Panel) -> Result<()> + Sync,
) -> Result<()> {
    let (panel_bytes, work) = (format.panel_bytes(depth), 8 * weight.len());
    threads::for_chunks(weight, panel_bytes, work, |start, bytes| {
        write(start / panel_bytes * PANEL, Panel::new(format, bytes))
    })
}
