//! The right operand as panels: a tile's worth of columns, with one row after another in memory.

use super::tile;
use crate::isa::Present;
use crate::matrix::{Matrix, MatrixMut};
use crate::memory::{Derived, Scratch};
use crate::number::Real;
use crate::{View, threads};
use corten_base::{DType, Layout, Result};
use std::sync::Arc;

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
        let mut values = Scratch::new(depth * columns.next_multiple_of(width))?;
        threads::for_chunks(&mut values, depth * width, 2 * depth * columns, |start, panel| {
            let column = start / depth;
            fill_panel(matrix.block(0..depth, column..columns.min(column + width)), panel, width);
            Ok(())
        })?;
        Ok(Packed { values, depth, width, isa })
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
        Matrix::row_major(&self.values[column * self.depth..], self.depth, self.width)
    }
}

/// Columns past the source's are zeroed, as stale values there could be denormals, which are slow.
pub(super) fn fill_panel<T: Real>(source: Matrix<T>, panel: &mut [T], width: usize) {
    if source.columns() < width {
        panel[..source.rows() * width].fill(T::ZERO);
    }
    MatrixMut::new(panel, width).block(0..source.rows(), 0..source.columns()).copy_from(source);
}

/// A weight's panels, with the view of its storage that they were made from.
pub(super) struct PackedWeight<T> {
    pub panels: Packed<T>,
    dtype: DType,
    layout: Layout,
}

/// The panels of an `(out, in)` weight, kept beside its storage for the next call.
pub(super) fn weight<T: Real>(weight: View) -> Result<Arc<PackedWeight<T>>> {
    let (isa, dtype) = (Present::current(), weight.dtype);
    let fits = |kept: &PackedWeight<T>| {
        kept.panels.isa == isa && kept.dtype == dtype && kept.layout == *weight.layout
    };
    weight.derived.unwrap_or(&Derived::default()).get_or_make(fits, || {
        let values = weight.typed::<T>(|_| true)?;
        let panels = Packed::new(isa, Matrix::in_batch(values.view(), 0).transposed())?;
        Ok(PackedWeight { panels, dtype, layout: weight.layout.clone() })
    })
}
