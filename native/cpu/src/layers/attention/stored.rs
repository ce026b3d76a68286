//! A head's keys or values, which stay in 16 bits until a block of them is needed.

use crate::View;
use crate::arrays::convert::convert;
use crate::arrays::matrix::Matrix;
use crate::math::number::Real;
use bytemuck::{bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
use corten_base::DType;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) enum Stored<'a, T> {
    Wide(Matrix<'a, T>),
    /// Its rows are contiguous.
    Narrow(DType, Matrix<'a, u16>),
}

impl<'a, T: Real> Stored<'a, T> {
    pub fn in_batch(view: View<'a>, index: usize) -> Self {
        if view.dtype == T::DTYPE {
            Stored::Wide(Matrix::in_batch(view, index))
        } else {
            Stored::Narrow(view.dtype, Matrix::in_batch(view, index))
        }
    }

    /// For the kernels that are only given wide ones.
    #[inline(always)]
    pub fn wide(self) -> Matrix<'a, T> {
        let Stored::Wide(matrix) = self else { unreachable!("only blocks of keys are widened") };
        matrix
    }

    pub fn get(self, row: usize, column: usize) -> T {
        let Stored::Narrow(dtype, bits) = self else { return self.wide().get(row, column) };
        let mut value = T::ZERO;
        convert(dtype, bytes_of(&bits.get(row, column)), T::DTYPE, bytes_of_mut(&mut value));
        value
    }

    /// Some rows where they lie, or widened at the start of the room.
    pub fn rows<'r>(self, rows: Range<usize>, room: &'r mut [T]) -> Matrix<'r, T>
    where
        'a: 'r,
    {
        let Stored::Narrow(dtype, bits) = self else {
            return self.wide().block(rows, 0..self.wide().columns());
        };
        let (count, width) = (rows.len(), bits.columns());
        for (row, wide) in rows.zip(room.chunks_exact_mut(width)) {
            convert(dtype, cast_slice(bits.row(row)), T::DTYPE, cast_slice_mut(wide));
        }
        Matrix::row_major(room, count, width)
    }
}
