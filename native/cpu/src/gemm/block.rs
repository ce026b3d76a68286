//! One thread's share of a product.

use super::epilogue::{Epilogue, add};
use super::left::Left;
use super::pack::{Packed, fill_panel};
use super::tile::{self, Curve, Rows, Tile};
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

/// With few columns the time goes into reading the left operand, whose rows confuse the CPU's prefetcher where they share
/// pages. So each tile fetches the rows of the next: from this address on, so many bytes at every second step.
#[inline(always)]
fn next_rows<T: Real>(left: Left<T>, columns: usize) -> Option<(*const T, usize)> {
    let Left::Plain(matrix) = left else { return None };
    let bytes = tile::ROWS * usize::try_from(matrix.row_stride()).ok()? * size_of::<T>();
    let pace = bytes.div_ceil((matrix.columns() / 2).max(1));
    (columns <= 2 * WIDEST && matrix.rows() >= STAGED_ROWS && pace <= 128)
        .then(|| (matrix.address(0, 0).wrapping_byte_add(bytes.max(4096)), pace))
}

/// The columns of the widest panel.
const WIDEST: usize = 64;

/// Rows that wait for their epilogue together.
const STAGED_ROWS: usize = 8 * tile::ROWS;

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

impl<'a, T> From<Matrix<'a, T>> for Right<'a, T> {
    fn from(matrix: Matrix<'a, T>) -> Self {
        Right::Plain(matrix)
    }
}

impl<T: Real> Right<'_, T> {
    pub(super) fn columns(self, columns: Range<usize>) -> Self {
        match self {
            Right::Plain(matrix) => Right::Plain(matrix.block(0..matrix.rows(), columns)),
            Right::Packed(packed, first) => Right::Packed(packed, first + columns.start),
            Right::Made(fill, first) => Right::Made(fill, first + columns.start),
            Right::Panels(matrix) => {
                Right::Panels(matrix.block(0..matrix.rows(), columns.start..matrix.columns()))
            }
        }
    }
}

/// `target = epilogue(left × right)`, where `left` has at least one column.
pub(crate) fn multiply_block<'a, T: Real>(
    isa: Present,
    left: impl Into<Left<'a, T>>,
    right: Right<T>,
    epilogue: &Epilogue<T>,
    target: MatrixMut<T>,
) -> Result<()> {
    fn run<T: Real>(
        isa: Present,
        left: Left<T>,
        right: Right<T>,
        epilogue: &Epilogue<T>,
        target: MatrixMut<T>,
    ) -> Result<()> {
        dispatch!(isa, simd => multiply_panels(simd, left, right, epilogue, target))
    }
    run(isa, left.into(), right, epilogue, target)
}

#[inline(always)]
fn multiply_panels<T: Real, S: Simd>(
    simd: S,
    left: Left<T>,
    right: Right<T>,
    whole: &Epilogue<T>,
    mut target: MatrixMut<T>,
) -> Result<()> {
    let (rows, depth, columns) = (target.rows(), left.depth(), target.columns());
    let (lanes, width) = (Lanes::<T, S>::LEN, tile::vectors::<S>() * Lanes::<T, S>::LEN);
    let [mut own_panel, mut own_rows, mut staging]: [Buffer; 3] = Default::default();
    let mut steps = 0..0;
    while steps.end < depth {
        let mut left = left.pass(steps.end, most_depth::<T>(width));
        steps = steps.end..steps.end + left.depth();
        let is_last = steps.end == depth;
        let mut epilogue = if is_last { *whole } else { Epilogue::NONE };
        epilogue.accumulate = whole.accumulate || steps.start > 0;
        if let Left::Plain(matrix) = left
            && (!matrix.has_contiguous_rows() || columns >= 128 && rows > 4 * tile::ROWS && collide(matrix))
        {
            let pitch = odd_pitch::<T>(steps.len());
            let copy = cast_slice_mut(own_rows.reserve(rows * pitch * size_of::<T>())?);
            MatrixMut::new(copy, pitch).block(0..rows, 0..steps.len()).copy_from(matrix);
            left = Matrix::row_major(copy, rows, pitch).block(0..rows, 0..steps.len()).into();
        }
        let mut strips = Strips::new(left, epilogue, &target, columns / lanes * lanes, true);
        // The tiles of a strip take turns to fetch the next panel.
        let share = (steps.len() * width.min(columns) * size_of::<T>()).div_ceil(rows.div_ceil(tile::ROWS));
        let pace = share.div_ceil(steps.len() / 2 + 1).min(256);
        for column in (0..columns).step_by(width) {
            let span = column..columns.min(column + width);
            if span.len() % lanes != 0 {
                strips = Strips::new(left, epilogue, &target, columns, false);
            }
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
                        let width = span.len().next_multiple_of(lanes);
                        let panel = cast_slice_mut(own_panel.reserve(steps.len() * width * size_of::<T>())?);
                        fill_panel(source, panel, width);
                        Matrix::row_major(panel, steps.len(), width)
                    }
                }
            };
            let upcoming = match right {
                Right::Packed(packed, first) if span.end == columns && !is_last => {
                    (packed.panel(first).address(steps.end, 0), pace)
                }
                // The next task most likely starts with the panel that follows.
                Right::Packed(..) if span.end == columns => (panel.address(steps.len(), 0), pace),
                Right::Packed(..) => (panel.address(depth, 0), pace),
                _ => (panel.address(0, 0), 0),
            };
            let upcoming = next_rows(left, columns)
                .filter(|_| span.end <= width && steps.start == 0)
                .unwrap_or(upcoming);
            strips.tile.upcoming = (upcoming.0.cast(), upcoming.1);
            strips.run(simd, panel, span, &mut target, &mut staging)?;
        }
    }
    Ok(())
}

/// All the rows against one panel at a time.
struct Strips<'a, T> {
    tile: Tile<T>,
    /// The steps that the tile does not take.
    rest: Epilogue<'a, T>,
    /// Part of a vector cannot be read or stored in place.
    is_whole: bool,
    columns: usize,
    /// For the tile, where it needs a copy that has whole vectors.
    bias: Option<&'a [T]>,
}

impl<'a, T: Real> Strips<'a, T> {
    /// For strips within the first few columns of the target.
    #[inline(always)]
    fn new(
        left: Left<'a, T>,
        mut rest: Epilogue<'a, T>,
        target: &MatrixMut<T>,
        columns: usize,
        is_whole: bool,
    ) -> Self {
        assert!(left.rows() == target.rows() && columns <= target.columns());
        let in_place = Rows(target.address(0, 0), target.row_stride() as isize);
        let mut tile = Tile {
            corner: [0; 2],
            count: 0,
            left: left.source(),
            right: in_place,
            addends: [(rest.accumulate && is_whole).then_some(in_place), None, None],
            curve: Curve::NONE,
            target: in_place,
            awaited: [Some(in_place), rest.residual()],
            upcoming: (std::ptr::null(), 0),
        };
        let bias = if is_whole || rest.accumulate { None } else { rest.take_bias() };
        if bias.is_some() {
            tile.curve = rest.take_curve();
        } else if is_whole && !rest.is_empty() {
            tile.addends[1] = rest.take_addend(target.rows(), columns);
            tile.addends[2] = rest.take_addend(target.rows(), columns);
            tile.curve = rest.take_curve();
        }
        Strips { tile, rest, is_whole, columns, bias }
    }

    /// The target is the one that it was made for.
    #[inline(always)]
    fn run<S: Simd>(
        &mut self,
        simd: S,
        panel: Matrix<T>,
        span: Range<usize>,
        target: &mut MatrixMut<T>,
        staging: &mut Buffer,
    ) -> Result<()> {
        let (tile, all_rows, lanes) = (&mut self.tile, target.rows(), Lanes::<T, S>::LEN);
        let (depth, width) = (tile.left.runs * tile.left.len, span.len().next_multiple_of(lanes));
        assert!(panel.has_contiguous_rows() && panel.rows() == depth && panel.columns() >= width);
        assert!(span.end <= self.columns && (width == span.len() || !self.is_whole));
        tile.right = Rows(panel.address(0, 0), panel.row_stride());
        let mut padded;
        if let Some(bias) = self.bias {
            padded = [T::ZERO; WIDEST];
            padded[..width][..span.len()].copy_from_slice(&bias[span.clone()]);
            tile.addends[1] = Some(Rows(padded.as_ptr().wrapping_sub(span.start), 0));
        }
        let is_staged = !self.is_whole || !self.rest.is_empty();
        let mut first = 0;
        while first < all_rows {
            let end = if is_staged && all_rows - first >= STAGED_ROWS + tile::ROWS {
                first + STAGED_ROWS
            } else {
                all_rows
            };
            let len = if is_staged { (end - first) * width } else { 0 };
            let (sums, spare) =
                cast_slice_mut::<u8, T>(staging.reserve(2 * len * size_of::<T>())?).split_at_mut(len);
            if is_staged {
                tile.target =
                    Rows(sums.as_mut_ptr().wrapping_sub(first * width + span.start), width as isize);
            }
            let mut row = first;
            while row < end {
                // A tile of one or two rows waits for its sums as long as one of four.
                let (left, is_free) = (end - row, tile.left.table.0.is_null());
                let spared = usize::from(is_free && matches!(left % tile::ROWS, 1 | 2));
                let (count, rows) = match left / tile::ROWS {
                    whole if whole > spared => (whole - spared, tile::ROWS),
                    0 => (1, left),
                    _ => (1, 4),
                };
                (tile.corner, tile.count) = ([row, span.start], count);
                // SAFETY: the operands' sizes are asserted here and in `new`. The addends and the target are only used
                // for whole vectors. The staged sums and the padded bias are placed so that the corner falls on their start.
                unsafe { tile.run(simd, rows, width / lanes) };
                tile.upcoming.0 = tile.upcoming.0.wrapping_add(count * (depth / 2) * tile.upcoming.1);
                row += count * rows;
            }
            if is_staged {
                let block = target.block(first..end, span.clone());
                finish_staged(simd, &self.rest.at(first, span.start), [sums, spare], width, block);
            }
            first = end;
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
    if columns == tile::vectors::<S>() * lanes {
        for (row, values) in buffers[0].chunks_exact(tile::vectors::<S>() * lanes).enumerate() {
            for (results, values) in
                target.row(row)[..values.len()].chunks_exact_mut(lanes).zip(values.chunks_exact(lanes))
            {
                Lanes::<T, S>::from_slice(simd, values).store_slice(results);
            }
        }
        return;
    }
    for (row, values) in buffers[0].chunks_exact(width).enumerate() {
        for (results, values) in target.row(row).chunks_mut(lanes).zip(values.chunks_exact(lanes)) {
            Lanes::<T, S>::from_slice(simd, values).store_within(results);
        }
    }
}
