//! The right operand as panels: a tile's worth of columns, with one row after another in memory.

use super::tile;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::math::number::Real;
use crate::memory::{Form, Keep, Scratch};
use crate::simd::isa::Present;
use crate::simd::{Lanes, Simd};
use crate::{View, threads};
use bytemuck::{Pod, cast_slice};
use corten_base::Result;
use std::sync::Arc;

/// The last panel is only as wide as a multiple of this, so that a thin weight takes about its own size.
const NARROWEST: usize = 16;

/// A whole matrix as panels for one instruction set.
pub(crate) struct Packed<T> {
    values: Scratch<T>,
    depth: usize,
    width: usize,
    isa: Present,
}

impl<T: Real> Packed<T> {
    pub fn new(isa: Present, matrix: Matrix<T>) -> Result<Packed<T>> {
        let (depth, columns, width) = (matrix.rows(), matrix.columns(), tile::panel_width::<T>(isa));
        let mut values = Scratch::lasting(depth * columns.next_multiple_of(width.min(NARROWEST)))?;
        threads::for_chunks(&mut values, depth * width, 2 * depth * columns, |start, panel| {
            let (column, width) = (start / depth, panel.len() / depth);
            fill_panel(matrix.block(0..depth, column..columns.min(column + width)), panel, width);
            Ok(())
        })?;
        Ok(Packed { values, depth, width, isa })
    }

    /// For whole panels. `write` gets them end to end, with their width, and must write those that will be read.
    pub fn written_by(
        isa: Present,
        [depth, columns]: [usize; 2],
        write: impl FnOnce(&mut [T], usize) -> Result<()>,
    ) -> Result<Packed<T>> {
        let (width, mut values) = (tile::panel_width::<T>(isa), Scratch::lasting(depth * columns)?);
        write(&mut values, width).map(|()| Packed { values, depth, width, isa })
    }

    /// The panels of a `(depth, columns)` view, if they are worth keeping beside its storage.
    pub(super) fn kept(matrix: View, keep: Keep) -> Result<Option<Arc<Packed<T>>>> {
        let isa = Present::current();
        matrix.derive_if(Form::Panels { dtype: T::DTYPE, isa }, keep, || {
            Packed::new(isa, Matrix::in_batch(matrix.typed::<T>(|_| true)?.view(), 0))
        })
    }

    /// The panels of an `(out, in)` weight.
    pub fn of_weight(weight: View) -> Result<Arc<Packed<T>>> {
        let turned = weight.layout.select([1, 0]);
        Ok(Packed::kept(weight.with(&turned), Keep::AtOnce)?.expect("a weight's form is always made"))
    }

    pub(super) fn cells(&self) -> Cells<'_> {
        Cells { bytes: cast_slice(&self.values), size: size_of::<T>(), depth: self.depth, width: self.width }
    }

    /// Columns per panel. The last panel is filled up with zeros.
    pub fn width(&self) -> usize {
        self.width
    }

    pub(super) fn isa(&self) -> Present {
        self.isa
    }

    /// The panel whose first column is `column`.
    #[inline(always)]
    pub(super) fn panel(&self, column: usize) -> Matrix<'_, T> {
        debug_assert!(column.is_multiple_of(self.width));
        let rest = &self.values[column * self.depth..];
        let width = if rest.len() < self.depth * self.width { rest.len() / self.depth } else { self.width };
        Matrix::row_major(rest, self.depth, width)
    }
}

/// Columns past the source's are zeroed, as stale values there could be denormals, which are slow.
pub(super) fn fill_panel<T: Real>(source: Matrix<T>, panel: &mut [T], width: usize) {
    if source.columns() < width && source.has_contiguous_rows() {
        return dispatch!(simd => pad_rows(simd, source, panel, width));
    }
    if source.columns() < width {
        panel[..source.rows() * width].fill(T::ZERO);
    }
    MatrixMut::new(panel, width).block(0..source.rows(), 0..source.columns()).copy_from(source);
}

#[inline(always)]
fn pad_rows<T: Real, S: Simd>(simd: S, source: Matrix<T>, panel: &mut [T], width: usize) {
    let lanes = Lanes::<T, S>::LEN;
    for (row, line) in panel[..source.rows() * width].chunks_exact_mut(width).enumerate() {
        let mut rest = source.row(row);
        for vector in line.chunks_mut(lanes) {
            Lanes::within(simd, rest).store_within(vector);
            rest = &rest[lanes.min(rest.len())..];
        }
    }
}

/// Panels of any kind. The cells of a column, end to end, are the bytes that it was packed from.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub bytes: &'a [u8],
    /// Of a cell.
    pub size: usize,
    pub depth: usize,
    pub width: usize,
}

impl Cells<'_> {
    /// The target may end within the last cell.
    pub fn read_column(self, column: usize, target: &mut [u8]) {
        fn copy<C: Pod>(cells: Cells, column: usize, target: &mut [u8]) {
            let panel = &cast_slice::<u8, C>(cells.bytes)[column / cells.width * cells.width * cells.depth..];
            let mut own = panel[column % cells.width..]
                .iter()
                .step_by(cells.width.min(panel.len() / cells.depth))
                .map(bytemuck::bytes_of);
            let mut slots = target.chunks_exact_mut(size_of::<C>());
            slots.by_ref().zip(own.by_ref()).for_each(|(slot, cell)| slot.copy_from_slice(cell));
            slots.into_remainder().iter_mut().zip(own.flatten()).for_each(|(slot, &byte)| *slot = byte);
        }
        match self.size {
            2 => copy::<u16>(self, column, target),
            4 => copy::<u32>(self, column, target),
            _ => copy::<u64>(self, column, target),
        }
    }
}
