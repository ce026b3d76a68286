//! Float32 products on Intel's matrix registers, which multiply only bfloat16.
//!
//! Three bfloat16 pieces hold all 24 bits of a float32. Of their nine products, the three that are below its last bit are
//! left out. The registers drop denormals, so a product for which that could matter is left to the vector kernels.

mod pieces;

use super::ending::{Ending, WIDEST};
use super::rows::Levels;
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::pack::fill_panel;
use crate::gemm::{Epilogue, Left, Right};
use crate::memory::{Buffer, Scratch};
use crate::simd::amx::{Amx, SIDE};
use crate::threads::{self, Shared};
use bytemuck::cast_slice_mut;
use corten_base::{DType, Result};
use parking_lot::Mutex;
use pieces::{ACROSS, Extremes, Pieces, STEP, Splitting, TURNS, add_products, least_sum, split_rows};
use std::ops::Range;

/// A task's rows, a panel and the sums between passes then stay in the L2 cache.
const MOST_ROWS: usize = 256;
const MOST_DEPTH: usize = 384;
const MOST_PANELS: usize = 8;

/// What a task spends besides products, as so many more rows, terms and columns. Most goes to splitting.
const OVERHEAD: [usize; 3] = [32, 16, 48];

/// Tasks that lie side by side read the same rows, which come slowly from another core's cache. This is in columns too.
const SHARED_ROWS_OVERHEAD: usize = 48;

/// Many threads make narrow tasks. The rows are then split once for all of them, if that takes at most so many bytes.
const MOST_SHARED: usize = 8 << 20;

/// Whether this is quicker than vectors, for rows, depth and columns. Without any overhead it takes half as long.
pub(super) fn suits(sizes: [usize; 3]) -> bool {
    let growth = |at: usize| {
        (sizes[at].next_multiple_of([SIDE, STEP, 2 * SIDE][at]) + OVERHEAD[at]) as f64 / sizes[at] as f64
    };
    sizes[0] >= SIDE && growth(0) * growth(1) * growth(2) < 1.6 && Amx::granted().is_some()
}

/// The magnitudes that a product has met, as bits.
#[derive(Clone, Copy)]
struct Met {
    /// Of each operand, without zeros.
    least: [u32; 2],
    most: [u32; 2],
    least_sum: u32,
}

impl Met {
    const NOTHING: Met = Met { least: [u32::MAX; 2], most: [0; 2], least_sum: u32::MAX };

    #[target_feature(enable = "avx512f")]
    fn of(operands: [Extremes; 2], least_sum: u32) -> Met {
        let [[a, most_a], [b, most_b]] = [operands[0].bits(), operands[1].bits()];
        Met { least: [a, b], most: [most_a, most_b], least_sum }
    }

    fn add(&mut self, other: Met) {
        self.least = [0, 1].map(|side| self.least[side].min(other.least[side]));
        self.most = [0, 1].map(|side| self.most[side].max(other.most[side]));
        self.least_sum = self.least_sum.min(other.least_sum);
    }

    /// Nothing overflowed, and either no piece was dropped or all that may have been is below each sum's last bit.
    fn is_harmless(self, depth: usize) -> bool {
        const SMALL: f64 = f32::MIN_POSITIVE as f64 * (1 << 26) as f64;
        let value = |bits: u32| f64::from(f32::from_bits(bits));
        let ([a, b], [most_a, most_b]) = (self.least.map(value), self.most.map(value));
        let reach = depth as f64 * (1.0 + most_a) * (1.0 + most_b);
        reach < f64::from(f32::MAX) / 2.0
            && (a.min(b).min(a * b) >= SMALL
                || value(self.least_sum) >= SMALL * depth as f64 * (1.0 + most_a + most_b))
    }
}

/// The rows and the columns of a task. Each splits its own, so they are few and about square.
fn task_size(rows: usize, depth: usize, columns: usize) -> [usize; 2] {
    let (panels, threads) = (columns.div_ceil(WIDEST), threads::count());
    // A few more rows cost less than splitting the whole right operand a second time.
    let down = if rows <= 3 * MOST_ROWS / 2 { 1 } else { rows.div_ceil(MOST_ROWS) };
    let across = panels.div_ceil(MOST_PANELS * if depth > MOST_DEPTH { 1 } else { 2 });
    let sizes = (across..=panels.min(across + threads)).map(|across| {
        let down = (down * across).next_multiple_of(threads).div_ceil(across);
        [rows.div_ceil(down).next_multiple_of(SIDE), panels.div_ceil(across) * WIDEST]
    });
    let time = |&[height, width]: &[usize; 2]| {
        (rows.div_ceil(height) * columns.div_ceil(width)).div_ceil(threads)
            * (height + OVERHEAD[0])
            * (width.min(columns) + OVERHEAD[2] + SHARED_ROWS_OVERHEAD)
    };
    sizes.min_by_key(time).expect("there is a panel")
}

/// Returns whether the results hold.
pub(super) fn multiply(
    left: Left<f32>,
    right: Right<f32>,
    epilogue: &Epilogue<f32>,
    results: &mut [f32],
) -> Result<bool> {
    let Some(amx) = Amx::granted() else { return Ok(false) };
    let (rows, depth, columns) = (left.rows(), left.depth(), results.len() / left.rows());
    let ([height, width], met) = (task_size(rows, depth, columns), Mutex::new(Met::NOTHING));
    let ending = Ending::new(None, epilogue, [DType::F32; 2], cast_slice_mut(results), columns);
    let pass = depth.div_ceil(depth.div_ceil(MOST_DEPTH)).next_multiple_of(STEP);
    let (mut product, across) =
        (Product { amx, left, right, ending, pass, shared: None }, columns.div_ceil(width));
    let (strips, passes) = (rows.div_ceil(SIDE), depth.div_ceil(pass));
    let count = strips * depth.div_ceil(STEP);
    if across >= 4 && width <= 4 * WIDEST && count * size_of::<Pieces>() <= MOST_SHARED {
        let mut all = Scratch::new(count)?;
        let parts = Shared::new(&mut all);
        threads::for_each(passes * strips, rows * depth, |task| {
            let (row, start) = (task / passes * SIDE, task % passes * pass);
            let (own, terms, mut seen) =
                (row..rows.min(row + SIDE), start..depth.min(start + pass), Extremes::none());
            let place = product.place(own.clone(), terms.clone());
            // SAFETY: AMX comes with AVX-512, and each task has its own pieces.
            unsafe {
                product.split(own, terms, parts.slice(place.start, place.len()), &mut seen)?;
                met.lock().add(Met::of([seen, Extremes::none()], u32::MAX));
            }
            Ok(())
        })?;
        product.shared = Some(all);
    }
    threads::for_each(rows.div_ceil(height) * across, (rows * columns).saturating_mul(depth) / 16, |task| {
        let (row, column) = (task / across * height, task % across * width);
        // SAFETY: AMX comes with AVX-512, and each task has its own block.
        let own = unsafe { product.block(row..rows.min(row + height), column..columns.min(column + width))? };
        met.lock().add(own);
        Ok(())
    })?;
    Ok(met.into_inner().is_harmless(depth))
}

struct Product<'a> {
    amx: Amx,
    left: Left<'a, f32>,
    right: Right<'a, f32>,
    ending: Ending<'a>,
    /// The terms that are summed in the registers.
    pass: usize,
    /// The pieces of all the rows, for each pass in turn.
    shared: Option<Scratch<Pieces>>,
}

impl<'a> Product<'a> {
    /// # Safety
    /// No other thread may write these results meanwhile.
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Met> {
        let (depth, strips, panels) =
            (self.left.depth(), rows.len().div_ceil(SIDE), columns.len().div_ceil(WIDEST));
        let (pass, pairs) = (self.pass, strips.div_ceil(2));
        // The terms and the columns of each panel, in the order of their turns.
        let part = |turn: usize| {
            let (start, column) = (turn / panels * pass, columns.start + turn % panels * WIDEST);
            [start.min(depth)..depth.min(start + pass), column..columns.end.min(column + WIDEST)]
        };
        let (mut left, mut both) = (
            Scratch::<Pieces>::new(if self.shared.is_some() { 1 } else { strips * pass / STEP })?,
            Scratch::<[Pieces; ACROSS]>::new(2 * pass / STEP)?,
        );
        let (mut right, mut next_right) = both.split_at_mut(pass / STEP);
        // Sums that are finished at once can all pass through the same few cache lines.
        let (is_at_once, tile) = (pass >= depth, 2 * SIDE * WIDEST);
        let mut sums = Scratch::<f32>::new(if is_at_once { 1 } else { pairs * panels } * tile)?;
        let (mut spare, mut room, mut registers) =
            (Scratch::new(tile)?, Buffer::default(), self.amx.engage());
        registers.set_up([[SIDE; 2]; 8]);
        let (mut of_left, mut least) = (Extremes::none(), u32::MAX);
        let mut of_right =
            Splitting::new(self.panel([part(0), part(1)], &mut room)?, right, 1, Extremes::none()).finish();
        for turn in 0..depth.div_ceil(pass) * panels {
            let [terms, span] = part(turn);
            let (steps, halves) = (terms.len().div_ceil(STEP), span.len().div_ceil(2 * SIDE));
            if turn % panels == 0 && self.shared.is_none() {
                self.split(rows.clone(), terms.clone(), &mut left, &mut of_left)?;
            }
            let left =
                self.shared.as_ref().map_or(&left[..], |all| &all[self.place(rows.clone(), terms.clone())]);
            let coming = self.panel([part(turn + 1), part(turn + 2)], &mut room)?;
            let mut next = Splitting::new(
                coming,
                next_right,
                pairs * halves * steps * TURNS[of_right.pieces() - 1],
                of_right,
            );
            for (pair, left) in left[..strips * steps].chunks(2 * steps).enumerate() {
                let top = rows.start + pair * 2 * SIDE;
                let count = (rows.end - top).min(2 * SIDE);
                let sums =
                    &mut sums[if is_at_once { 0 } else { (turn % panels * pairs + pair) * tile }..][..tile];
                // The epilogue also passes over the columns that no product fills.
                if terms.start == 0 && halves == 1 {
                    sums.fill(0.0);
                }
                let add = if count > SIDE { add_products::<true> } else { add_products::<false> };
                for half in 0..halves {
                    // SAFETY: the registers are set up above.
                    unsafe {
                        add(left, (right, half, of_right.pieces()), (sums, terms.start == 0), &mut next)
                    };
                }
                if terms.end == depth {
                    let (sums, levels) = (&mut sums[..count * WIDEST], [Levels::default(); 2 * SIDE]);
                    least = least.min(least_sum(sums, span.len()));
                    // SAFETY: the caller's promise.
                    unsafe { self.ending.write(top, &levels[..count], span.clone(), [sums, &mut spare]) };
                }
            }
            of_right = next.finish();
            (right, next_right) = (next_right, right);
        }
        Ok(Met::of([of_left, of_right], least))
    }

    /// Where a pass of some rows lies among the shared pieces.
    fn place(&self, rows: Range<usize>, terms: Range<usize>) -> Range<usize> {
        let (first, steps) =
            (terms.start / STEP * self.left.rows().div_ceil(SIDE), terms.len().div_ceil(STEP));
        first + rows.start / SIDE * steps..first + rows.end.div_ceil(SIDE) * steps
    }

    #[target_feature(enable = "avx512f,avx512bw")]
    fn split(
        &self,
        rows: Range<usize>,
        terms: Range<usize>,
        pieces: &mut [Pieces],
        seen: &mut Extremes,
    ) -> Result<()> {
        let (pitch, mut room) = (odd_pitch::<f32>(terms.len()), Buffer::default());
        for (top, target) in
            rows.clone().step_by(SIDE).zip(pieces.chunks_exact_mut(terms.len().div_ceil(STEP)))
        {
            let count = SIDE.min(rows.end - top);
            let own = match self.left {
                Left::Plain(matrix) if matrix.has_contiguous_rows() => {
                    matrix.block(top..top + count, terms.clone())
                }
                _ => {
                    let copy = cast_slice_mut(room.reserve(count * pitch * size_of::<f32>())?);
                    self.left.copy(
                        [top, terms.start],
                        MatrixMut::new(copy, pitch).block(0..count, 0..terms.len()),
                    );
                    Matrix::row_major(copy, count, pitch).block(0..count, 0..terms.len())
                }
            };
            split_rows(own, target, seen);
        }
        Ok(())
    }

    /// Part of a panel of the right operand, if it lies in memory.
    fn lying(&self, [terms, span]: [Range<usize>; 2]) -> Option<Matrix<'a, f32>> {
        match self.right {
            Right::Plain(matrix) | Right::Panels(matrix) => Some(matrix.block(terms, span)),
            Right::Packed(packed, first) => {
                Some(packed.panel(first + span.start).block(terms, 0..span.len()))
            }
            Right::Made(..) => None,
        }
    }

    /// The same with contiguous rows, wherever it comes from, and an address to fetch from while it is read.
    fn panel<'r>(
        &'r self,
        [own, later]: [[Range<usize>; 2]; 2],
        room: &'r mut Buffer,
    ) -> Result<(Matrix<'r, f32>, *const f32)> {
        let (lying, [terms, span]) = (self.lying(own.clone()), own);
        if let Some(matrix) = lying.filter(Matrix::has_contiguous_rows) {
            return Ok((
                matrix,
                self.lying(later).filter(|own| own.rows() > 0).unwrap_or(matrix).address(0, 0),
            ));
        }
        let panel = cast_slice_mut(room.reserve(terms.len() * WIDEST * size_of::<f32>())?);
        match (lying, self.right) {
            _ if terms.is_empty() => {}
            (Some(matrix), _) => fill_panel(matrix, panel, WIDEST),
            (_, Right::Made(fill, first)) => {
                fill(terms.clone(), first + span.start..first + span.end, panel, WIDEST)?
            }
            _ => unreachable!("the others lie in memory"),
        }
        Ok((
            Matrix::row_major(panel, terms.len(), WIDEST).block(0..terms.len(), 0..span.len()),
            panel.as_ptr(),
        ))
    }
}
