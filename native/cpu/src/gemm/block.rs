//! One thread's share of a product.

use super::epilogue::{Epilogue, add};
use super::pack::{Packed, fill_panel};
use super::tile::{self, Bounds, Rows, Tile};
use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::math::number::Real;
use crate::memory::Buffer;
use crate::simd::caches::caches;
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd};
use bytemuck::cast_slice_mut;
use corten_base::Result;
use std::ops::Range;

/// The inner axis is summed in passes of at most this depth. A narrow panel then takes half of the L1 cache, and a wide
/// one stays in the L2 cache.
pub(super) fn most_depth<T>(width: usize) -> usize {
    match caches().first / 2 / (width * size_of::<T>()) {
        fitting @ 256.. => fitting.min(512),
        _ => 512,
    }
}

/// Whether some rows fall into so few sets of the L2 cache that they do not stay there, although they would fit.
fn collide<T: Real>(left: Matrix<T>) -> bool {
    let spacing = 1 << (left.row_stride().unsigned_abs() * size_of::<T>()).trailing_zeros().min(16);
    let room = caches().second / 2;
    left.rows() * spacing > room && left.rows() * left.columns() * size_of::<T>() <= room
}

/// Rows that wait for their epilogue together.
const STAGED_ROWS: usize = 4 * tile::ROWS;

/// A right operand that spans no more bytes than this is as quick to read in place as from a panel.
pub(super) const SMALL_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Right<'a, T> {
    Plain(Matrix<'a, T>),
    /// Read in place: its rows are contiguous, and go on to a whole number of vectors.
    Panels(Matrix<'a, T>),
    /// The panels from a column on.
    Packed(&'a Packed<T>, usize),
    /// The columns from this one on, of a matrix that is made panel by panel.
    Made(Fill<'a, T>, usize),
}

/// Writes some rows and columns into a panel of a width.
type Fill<'a, T> = &'a (dyn Fn(Range<usize>, Range<usize>, &mut [T], usize) -> Result<()> + Sync);

impl<T: Real> Right<'_, T> {
    pub(super) fn columns(self, columns: Range<usize>) -> Self {
        match self {
            Right::Plain(matrix) => Right::Plain(matrix.block(0..matrix.rows(), columns)),
            Right::Packed(packed, first) => Right::Packed(packed, first + columns.start),
            Right::Made(fill, first) => Right::Made(fill, first + columns.start),
            Right::Panels(_) => unreachable!("these are one task's own"),
        }
    }
}

/// `target = epilogue(left × right)`, where `left` has contiguous rows and at least one column.
pub(crate) fn multiply_block<T: Real>(
    isa: Present,
    left: Matrix<T>,
    right: Right<T>,
    epilogue: &Epilogue<T>,
    target: MatrixMut<T>,
) -> Result<()> {
    dispatch!(isa, simd => multiply_panels(simd, left, right, epilogue, target))
}

#[inline(always)]
fn multiply_panels<T: Real, S: Simd>(
    simd: S,
    left: Matrix<T>,
    right: Right<T>,
    whole: &Epilogue<T>,
    mut target: MatrixMut<T>,
) -> Result<()> {
    let (rows, depth, columns) = (target.rows(), left.columns(), target.columns());
    let (lanes, width) = (Lanes::<T, S>::LEN, tile::vectors::<S>() * Lanes::<T, S>::LEN);
    let pass_depth = depth.div_ceil(depth.div_ceil(most_depth::<T>(width)));
    let [mut own_panel, mut own_rows, mut staging]: [Buffer; 3] = Default::default();
    for start in (0..depth).step_by(pass_depth) {
        let steps = start..depth.min(start + pass_depth);
        let is_last = steps.end == depth;
        let mut epilogue = if is_last { *whole } else { Epilogue::NONE };
        epilogue.accumulate = whole.accumulate || start > 0;
        let mut left = left.block(0..rows, steps.clone());
        if columns >= 128 && rows > STAGED_ROWS && collide(left) {
            let pitch = odd_pitch::<T>(steps.len());
            let copy = cast_slice_mut(own_rows.reserve(rows * pitch * size_of::<T>())?);
            MatrixMut::new(copy, pitch).block(0..rows, 0..steps.len()).copy_from(left);
            left = Matrix::row_major(copy, rows, pitch).block(0..rows, 0..steps.len());
        }
        for column in (0..columns).step_by(width) {
            let span = column..columns.min(column + width);
            let panel = match right {
                Right::Packed(packed, first) => {
                    let whole = packed.panel(first + column);
                    whole.block(steps.clone(), 0..whole.columns())
                }
                Right::Panels(matrix) => {
                    matrix.block(steps.clone(), column..span.end.next_multiple_of(lanes))
                }
                Right::Made(fill, first) => {
                    let panel = cast_slice_mut(own_panel.reserve(steps.len() * width * size_of::<T>())?);
                    fill(steps.clone(), first + span.start..first + span.end, panel, width)?;
                    Matrix::row_major(panel, steps.len(), width)
                }
                Right::Plain(matrix) => {
                    let source = matrix.block(steps.clone(), span.clone());
                    let reach = source.row_stride().unsigned_abs() * steps.len() * size_of::<T>();
                    let read_in_place = rows <= tile::ROWS || reach <= SMALL_BYTES;
                    if read_in_place && source.has_contiguous_rows() && span.len() % lanes == 0 {
                        source
                    } else {
                        let panel = cast_slice_mut(own_panel.reserve(steps.len() * width * size_of::<T>())?);
                        fill_panel(source, panel, width);
                        Matrix::row_major(panel, steps.len(), width)
                    }
                }
            };
            let strip = Strip {
                left,
                panel,
                epilogue: epilogue.at(0, column),
                next_panel: match right {
                    Right::Packed(packed, first) if span.end == columns && !is_last => {
                        Some(packed.panel(first).address(steps.end, 0))
                    }
                    // The next task most likely starts with the panel that follows.
                    Right::Packed(..) if span.end == columns => Some(panel.address(steps.len(), 0)),
                    Right::Packed(..) => Some(panel.address(depth, 0)),
                    _ => None,
                },
            };
            strip.run(simd, target.block(0..rows, span), &mut staging)?;
        }
    }
    Ok(())
}

/// All the rows against one panel.
struct Strip<'a, T> {
    left: Matrix<'a, T>,
    panel: Matrix<'a, T>,
    epilogue: Epilogue<'a, T>,
    next_panel: Option<*const T>,
}

impl<T: Real> Strip<'_, T> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut target: MatrixMut<T>, staging: &mut Buffer) -> Result<()> {
        let Strip { left, panel, mut epilogue, .. } = *self;
        let (depth, all_rows, columns, lanes) =
            (left.columns(), target.rows(), target.columns(), Lanes::<T, S>::LEN);
        let width = columns.next_multiple_of(lanes);
        assert!(left.has_contiguous_rows() && left.rows() == all_rows);
        assert!(panel.has_contiguous_rows() && panel.rows() == depth && panel.columns() >= width);
        // Part of a vector cannot be read or stored in place.
        let (is_whole, residual, mut addends) = (width == columns, epilogue.residual(), [None; 2]);
        let mut bounds = Bounds(None, None);
        if is_whole && !epilogue.is_empty() {
            addends = [epilogue.take_addend(all_rows, columns), epilogue.take_addend(all_rows, columns)];
            bounds = epilogue.take_bounds();
        }
        let is_staged = !is_whole || !epilogue.is_empty();
        let staged_len = if is_staged { STAGED_ROWS.min(all_rows) * width } else { 0 };
        let (sums, spare) = cast_slice_mut::<u8, T>(staging.reserve(2 * staged_len * size_of::<T>())?)
            .split_at_mut(staged_len);
        // The tiles of this strip take turns to fetch the next panel.
        let share = (depth * width * size_of::<T>()).div_ceil(all_rows.div_ceil(tile::ROWS));
        let pace = share.div_ceil(depth / 2 + 1).min(256);

        for (turn, row) in (0..all_rows).step_by(tile::ROWS).enumerate() {
            let (rows, waiting) = (tile::ROWS.min(all_rows - row), row % STAGED_ROWS);
            let in_place = Rows(target.address(row, 0), target.row_stride() as isize);
            in_place.prefetch::<S>();
            if let Some(residual) = residual {
                residual.below(row).prefetch::<S>();
            }
            let below = |addend: Option<Rows<T>>| addend.map(|addend| addend.below(row));
            let tile = Tile {
                depth,
                left: Rows(left.address(row, 0), left.row_stride()),
                right: Rows(panel.address(0, 0), panel.row_stride()),
                addends: [
                    (epilogue.accumulate && is_whole).then_some(in_place),
                    below(addends[0]),
                    below(addends[1]),
                ],
                bounds,
                target: if is_staged {
                    Rows(sums[waiting * width..][..rows * width].as_mut_ptr(), width as isize)
                } else {
                    in_place
                },
                upcoming: match self.next_panel {
                    Some(next) => (next.cast::<u8>().wrapping_add(turn * share), pace),
                    None => (panel.address(0, 0).cast(), 0),
                },
            };
            // SAFETY: the operands' sizes are asserted above. The addends and the target are as large as the strip,
            // and are only used here when that is a whole number of vectors wide.
            unsafe { tile.run(simd, rows, width / lanes) };
            if is_staged && (waiting + rows == STAGED_ROWS || row + rows == all_rows) {
                let (first, len) = (row - waiting, (waiting + rows) * width);
                let (buffers, block) =
                    ([&mut sums[..len], &mut spare[..len]], target.block(first..row + rows, 0..columns));
                finish_staged(simd, &epilogue.at(first, 0), buffers, width, block);
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn finish_staged<T: Real, S: Simd>(
    simd: S,
    epilogue: &Epilogue<T>,
    mut buffers: [&mut [T]; 2],
    width: usize,
    mut target: MatrixMut<T>,
) {
    let (columns, lanes) = (target.columns(), Lanes::<T, S>::LEN);
    if epilogue.accumulate && width != columns {
        for (row, sums) in buffers[0].chunks_exact_mut(width).enumerate() {
            add(simd, &mut sums[..columns], target.row(row));
        }
    }
    if !epilogue.is_empty() {
        buffers = epilogue.finish(buffers, width, columns);
    }
    for (row, values) in buffers[0].chunks_exact(width).enumerate() {
        for (results, values) in target.row(row).chunks_mut(lanes).zip(values.chunks_exact(lanes)) {
            Lanes::<T, S>::from_slice(simd, values).store_within(results);
        }
    }
}
