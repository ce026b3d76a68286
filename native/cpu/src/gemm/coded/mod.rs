//! Linear layers whose weight is coded in 4 to 8 bits, in groups of 32 along each row.
//!
//! The input is rounded in the same groups, so that the products are of integers. Each result is summed in
//! one order, whatever the other rows and the number of threads.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod encode;
mod format;
mod kernel;
mod rounding;
mod sets;

use super::{Epilogue, Features};
use crate::arrays::matrix::MatrixMut;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use corten_base::{Result, shape};
pub use encode::{encode, lay_out};
pub use format::{Format, GROUP, Group, PANEL, Panel, STRETCH, Scales};
use kernel::OnVectors;
use std::ops::Range;

/// The rounded rows of a task stay in the last cache, while its panels pass them.
const BLOCK_BYTES: usize = 4 << 20;

/// So many rows repay a thread's reading all the panels.
const OWN_ROWS: usize = 96;

/// With one or a few rows, each task of a thread is half as long as the one before, down to about so many bytes. Starting one
/// idles the memory for a moment, and yet the threads must end together.
const SHORT_TASK: usize = 32 << 10;

/// The rounded rows of an input, with a way to multiply them.
trait Product: Sync {
    fn plan(&self) -> Plan;

    /// For the rows from `top` on, which starts a tile. The weight starts with the panels of the target's columns.
    fn multiply(&self, top: usize, weight: &[u8], target: MatrixMut<f32>) -> Result<()>;
}

struct Plan {
    tile_rows: usize,
    /// Of a rounded row.
    row_bytes: usize,
    /// With many rows.
    tasks_of_thread: usize,
}

/// `epilogue(input × weightᵀ)` in float32. The weight is whole panels, for rows as long as the input's. The result
/// is multiplied by the input's product with `factors`, which is another such weight.
pub fn linear(
    input: View,
    (format, weight): (Format, &[u8]),
    factors: Option<&[u8]>,
    epilogue: (&corten_base::Epilogue, &[View]),
    output: &mut Output,
) -> Result<()> {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    if let Some(product) = amx::OnMatrices::of(input, format)? {
        return in_tasks(&product, input.width(), (format, weight), factors, epilogue, output);
    }
    in_tasks(&OnVectors::of(input, format)?, input.width(), (format, weight), factors, epilogue, output)
}

fn in_tasks(
    product: &dyn Product,
    depth: usize,
    (format, weight): (Format, &[u8]),
    factors: Option<&[u8]>,
    epilogue: (&corten_base::Epilogue, &[View]),
    output: &mut Output,
) -> Result<()> {
    let (rows, columns, panel_bytes) = (output.shape[0], output.shape[1], format.panel_bytes(depth));
    let Plan { tile_rows, row_bytes, tasks_of_thread } = product.plan();
    let most_rows = (BLOCK_BYTES / row_bytes).max(16);
    // With rows of its own, a thread finds them in its cache, and leaves its results there.
    let blocks = rows.div_ceil(most_rows).max(threads::count().min(rows / OWN_ROWS));
    let block_rows = rows.div_ceil(blocks).next_multiple_of(tile_rows);
    let (blocks, panels) = (rows.div_ceil(block_rows), columns.div_ceil(PANEL));
    let (runs, tasks_of_run) = if rows > 2 * tile_rows {
        ((tasks_of_thread * threads::count()).div_ceil(blocks), 1)
    } else {
        threads::streaming(rows, weight);
        (threads::count(), (weight.len() / threads::count() / SHORT_TASK).max(2).ilog2() as usize + 1)
    };
    let pairs = panels.div_ceil(2);
    let (runs, work) = (runs.min(pairs), ((rows + 4) * columns).saturating_mul(depth) / 16);
    let tasks = runs * tasks_of_run;
    let panels_of = |task: usize| {
        let (run, turn) = (threads::share(pairs, runs, task / tasks_of_run), task % tasks_of_run);
        let start = |turn: usize| run.end - if turn < tasks_of_run { run.len() >> turn } else { 0 };
        2 * start(turn)..2 * start(turn + 1)
    };
    Epilogue::prepare(epilogue, Features::Columns, |epilogue| {
        output.write_as(|results: &mut [f32]| {
            let results = MatrixMut::new(results, columns);
            threads::for_each(blocks * tasks, work, |task| {
                let (row, Range { start: first, end }) = (task / tasks * block_rows, panels_of(task % tasks));
                if first == end {
                    return Ok(());
                }
                let own = [row..rows.min(row + block_rows), first * PANEL..columns.min(end * PANEL)];
                // SAFETY: each task has its own columns of its own rows.
                let mut target = unsafe { results.share_block(own[0].clone(), own[1].clone()) };
                let (height, width) = (own[0].len(), own[1].len());
                product.multiply(row, &weight[first * panel_bytes..], target.block(0..height, 0..width))?;
                epilogue.at(row, own[1].start).finish_in_place(target.block(0..height, 0..width))?;
                let Some(factors) = factors else { return Ok(()) };
                let mut products = Scratch::<f32>::new(height * width)?;
                product.multiply(
                    row,
                    &factors[first * panel_bytes..],
                    MatrixMut::new(&mut products, width),
                )?;
                dispatch!(_simd => for (at, products) in products.chunks_exact(width).enumerate() {
                    for (result, product) in target.row(at).iter_mut().zip(products) {
                        *result *= product;
                    }
                });
                Ok(())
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
