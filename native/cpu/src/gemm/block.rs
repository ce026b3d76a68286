//! One thread's share of a product.

use super::epilogue::{Epilogue, add};
use super::pack::{Packed, fill_panel};
use super::tile::{self, Rows, Tile};
use crate::isa::Present;
use crate::matrix::{Matrix, MatrixMut};
use crate::memory::Buffer;
use crate::number::Real;
use crate::simd::{Lanes, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::Result;
use std::ops::Range;

/// The inner axis is summed in passes of at most this depth, which keeps a panel in the L2 cache.
const MAX_DEPTH: usize = 512;

/// A right operand that spans no more bytes than this is as quick to read in place as from a panel.
const SMALL_BYTES: usize = 32 << 10;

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
    epilogue: &Epilogue<T>,
    mut target: MatrixMut<T>,
) -> Result<()> {
    let (rows, depth, columns) = (target.rows(), left.columns(), target.columns());
    let (lanes, width) = (Lanes::<T, S>::LEN, tile::vectors::<S>() * Lanes::<T, S>::LEN);
    let pass_depth = depth.div_ceil(depth.div_ceil(MAX_DEPTH));
    let (mut own_panel, mut staging) = (Buffer::default(), Buffer::default());
    let is_staged = columns % lanes != 0 || epilogue.activation.is_some();
    let staging: &mut [T] =
        cast_slice_mut(staging.reserve(usize::from(is_staged) * 2 * tile::ROWS * width * size_of::<T>())?);
    for start in (0..depth).step_by(pass_depth) {
        let steps = start..depth.min(start + pass_depth);
        let is_last = steps.end == depth;
        let epilogue = Epilogue {
            accumulate: epilogue.accumulate || start > 0,
            bias: epilogue.bias.filter(|_| start == 0),
            activation: epilogue.activation.filter(|_| is_last),
            residual: epilogue.residual.filter(|_| is_last),
        };
        for column in (0..columns).step_by(width) {
            let span = column..columns.min(column + width);
            let panel = match right {
                Right::Packed(packed, first) => packed.panel(first + column).block(steps.clone(), 0..width),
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
                left: left.block(0..rows, steps.clone()),
                panel,
                epilogue: epilogue.block(0..rows, span.clone()),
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
            strip.run(simd, target.block(0..rows, span), staging);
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
    fn run<S: Simd>(&self, simd: S, mut target: MatrixMut<T>, staging: &mut [T]) {
        let Strip { left, panel, epilogue, .. } = self;
        let (depth, columns, lanes) = (left.columns(), target.columns(), Lanes::<T, S>::LEN);
        let width = columns.next_multiple_of(lanes);
        assert!(left.has_contiguous_rows() && left.rows() == target.rows());
        assert!(panel.has_contiguous_rows() && panel.rows() == depth && panel.columns() >= width);
        assert!(epilogue.residual.is_none_or(|residual| residual.has_contiguous_rows()));
        // Part of a vector cannot be stored in place, and an activation runs as a kernel of its own.
        let staged = width != columns || epilogue.activation.is_some();
        // The tiles of this strip take turns to fetch the next panel.
        let share = (depth * width * size_of::<T>()).div_ceil(target.rows().div_ceil(tile::ROWS));
        let pace = share.div_ceil(depth / 2 + 1).min(256);

        for (turn, row) in (0..target.rows()).step_by(tile::ROWS).enumerate() {
            let rows = tile::ROWS.min(target.rows() - row);
            let in_place = Rows(target.address(row, 0), target.row_stride() as isize);
            let residual =
                epilogue.residual.map(|residual| Rows(residual.address(row, 0), residual.row_stride()));
            in_place.prefetch::<S>();
            if let Some(residual) = residual {
                residual.prefetch::<S>();
            }

            let earlier = if self.epilogue.accumulate {
                Some(in_place)
            } else {
                epilogue.bias.map(|bias| Rows(bias.as_ptr(), 0))
            };
            let tile = Tile {
                depth,
                left: Rows(left.address(row, 0), left.row_stride()),
                right: Rows(panel.address(0, 0), panel.row_stride()),
                addends: [earlier.filter(|_| width == columns), residual.filter(|_| !staged)],
                target: if staged {
                    Rows(staging[..rows * width].as_mut_ptr(), width as isize)
                } else {
                    in_place
                },
                upcoming: match self.next_panel {
                    Some(next) => (next.cast::<u8>().wrapping_add(turn * share), pace),
                    None => (panel.address(0, 0).cast(), 0),
                },
            };
            // SAFETY: the operands' sizes are asserted above. The bias, the residual and the target are as wide
            // as the strip, and are only used here when that is a whole number of vectors.
            unsafe { tile.run(simd, rows, width / lanes) };
            if staged {
                self.finish_staged(row, width, staging, target.block(row..row + rows, 0..columns));
            }
        }
    }

    #[inline(always)]
    fn finish_staged(&self, first_row: usize, width: usize, staging: &mut [T], mut target: MatrixMut<T>) {
        let (mut sums, spare) = staging.split_at_mut(target.rows() * width);
        if width != target.columns() {
            for (row, sums) in sums.chunks_exact_mut(width).enumerate() {
                add(
                    sums,
                    if self.epilogue.accumulate {
                        target.row(row)
                    } else {
                        self.epilogue.bias.unwrap_or_default()
                    },
                );
            }
        }
        if let Some(kernel) = self.epilogue.activation {
            let activated = &mut spare[..sums.len()];
            (kernel.run)(&[cast_slice(sums)], cast_slice_mut(activated));
            sums = activated;
        }
        for (row, sums) in sums.chunks_exact(width).enumerate() {
            let results = target.row(row);
            results.copy_from_slice(&sums[..results.len()]);
            if let Some(residual) = self.epilogue.residual {
                add(results, residual.row(first_row + row));
            }
        }
    }
}
