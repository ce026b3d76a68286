//! Strided matrices whose bounds are checked once, so that inner loops can use raw pointers.

use crate::math::number::Real;
use crate::simd::isa::prefetch;
use crate::simd::stream::Fence;
use crate::simd::{Lanes, Simd};
use crate::{Isa, View};
use corten_base::{Complex32, Element};
use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

/// Every element at `start + row * row_stride + column * column_stride` is readable.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    start: *const T,
    rows: usize,
    columns: usize,
    row_stride: isize,
    column_stride: isize,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: a matrix is a shared borrow of its elements.
unsafe impl<T: Sync> Sync for Matrix<'_, T> {}

impl<'a, T: Element> Matrix<'a, T> {
    pub fn new(storage: &'a [T], offset: usize, shape: [usize; 2], strides: [isize; 2]) -> Self {
        let reach = |axis: usize| (shape[axis] as i128 - 1) * strides[axis] as i128;
        let lowest = offset as i128 + reach(0).min(0) + reach(1).min(0);
        let highest = offset as i128 + reach(0).max(0) + reach(1).max(0);
        assert!(shape.contains(&0) || (lowest >= 0 && highest < storage.len() as i128));
        let ([rows, columns], [row_stride, column_stride]) = (shape, strides);
        let start = storage.as_ptr().wrapping_add(offset);
        Matrix { start, rows, columns, row_stride, column_stride, borrow: PhantomData }
    }

    pub fn row_major(values: &'a [T], rows: usize, columns: usize) -> Self {
        Matrix::new(values, 0, [rows, columns], [columns as isize, 1])
    }

    /// The last two axes of a view, at a row-major index of the axes before them.
    pub fn in_batch(view: View<'a>, index: usize) -> Self {
        let (&[.., rows, columns], &[.., row_stride, column_stride]) = (view.shape(), view.layout.strides())
        else {
            unreachable!("a matrix has two axes");
        };
        let (mut offset, mut rest, batch) = (view.layout.offset(), index, view.layout.rank() - 2);
        for (&len, &stride) in view.shape()[..batch].iter().zip(view.layout.strides()).rev() {
            // A division takes as long as a tiny matrix does.
            let (outer, own) = if rest < len { (0, rest) } else { (rest / len, rest % len) };
            (offset, rest) = (offset.wrapping_add_signed(own as isize * stride), outer);
        }
        Matrix::new(view.storage(), offset, [rows, columns], [row_stride, column_stride])
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn row_stride(&self) -> isize {
        self.row_stride
    }

    pub fn has_contiguous_rows(&self) -> bool {
        self.column_stride == 1 || self.columns <= 1
    }

    pub fn transposed(self) -> Self {
        let (row_stride, column_stride) = (self.column_stride, self.row_stride);
        Matrix { rows: self.columns, columns: self.rows, row_stride, column_stride, ..self }
    }

    #[inline(always)]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        Matrix {
            start: self.address(rows.start, columns.start),
            rows: rows.len(),
            columns: columns.len(),
            ..self
        }
    }

    #[inline(always)]
    pub fn address(&self, row: usize, column: usize) -> *const T {
        self.start.wrapping_offset(row as isize * self.row_stride + column as isize * self.column_stride)
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> T {
        assert!(row < self.rows && column < self.columns);
        // SAFETY: an element of this matrix.
        unsafe { *self.address(row, column) }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        assert!(row < self.rows && self.has_contiguous_rows());
        // SAFETY: a whole row of this matrix, and its elements are adjacent.
        unsafe { slice::from_raw_parts(self.address(row, 0), self.columns) }
    }
}

impl<'a> Matrix<'a, Complex32> {
    /// The real and imaginary parts of contiguous rows.
    pub fn parts(self) -> Matrix<'a, f32> {
        assert!(self.has_contiguous_rows());
        let (start, rows, columns, row_stride) =
            (self.start.cast(), self.rows, 2 * self.columns, 2 * self.row_stride);
        Matrix { start, rows, columns, row_stride, column_stride: 1, borrow: PhantomData }
    }
}

/// A writable matrix with contiguous rows that do not overlap.
pub(crate) struct MatrixMut<'a, T> {
    start: *mut T,
    rows: usize,
    columns: usize,
    row_stride: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared reference only lets threads write through `share_block`, whose callers keep them apart.
unsafe impl<T: Send + Sync> Sync for MatrixMut<'_, T> {}

impl<'a, T: Element> MatrixMut<'a, T> {
    /// Whole rows of `columns` elements each.
    pub fn new(values: &'a mut [T], columns: usize) -> Self {
        let rows = values.len().checked_div(columns).unwrap_or(0);
        MatrixMut { start: values.as_mut_ptr(), rows, columns, row_stride: columns, borrow: PhantomData }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn row_stride(&self) -> usize {
        self.row_stride
    }

    #[inline(always)]
    pub fn address(&self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_add(row * self.row_stride + column)
    }

    #[inline(always)]
    pub fn block(&mut self, rows: Range<usize>, columns: Range<usize>) -> MatrixMut<'_, T> {
        // SAFETY: the result borrows this matrix exclusively.
        unsafe { self.share_block(rows, columns) }
    }

    /// # Safety
    /// Nothing else may use the block's elements while the result lives.
    #[inline(always)]
    pub unsafe fn share_block(&self, rows: Range<usize>, columns: Range<usize>) -> MatrixMut<'_, T> {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = self.address(rows.start, columns.start);
        MatrixMut { start, rows: rows.len(), columns: columns.len(), ..*self }
    }

    pub fn as_matrix(&self) -> Matrix<'_, T> {
        let (start, row_stride) = (self.start.cast_const(), self.row_stride as isize);
        Matrix {
            start,
            rows: self.rows,
            columns: self.columns,
            row_stride,
            column_stride: 1,
            borrow: PhantomData,
        }
    }

    /// Every element, of a single row or of rows that lie end to end.
    pub fn values(&mut self) -> &mut [T] {
        assert!(self.rows <= 1 || self.row_stride == self.columns);
        // SAFETY: the elements of this matrix, which are adjacent and borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start, self.rows * self.columns) }
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        assert!(row < self.rows);
        // SAFETY: a whole row of this matrix, borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.address(row, 0), self.columns) }
    }
}

impl<T: Real> MatrixMut<'_, T> {
    /// Copies a matrix of the same shape and any strides, bit for bit.
    pub fn copy_from(&mut self, source: Matrix<T>) {
        assert!(source.rows == self.rows && source.columns == self.columns);
        dispatch!(simd => if source.has_contiguous_rows() {
            self.copy_rows(simd, source);
        } else if source.row_stride == 1 {
            self.transpose::<_, false>(simd, source.transposed());
        } else {
            self.copy_elements(source, 0..self.rows, 0..self.columns);
        });
    }

    /// Whether each row is whole cache lines, and each vector fills one.
    pub fn can_stream(&self) -> bool {
        Isa::current() == Isa::Avx512 && self.has_whole_lines()
    }

    fn has_whole_lines(&self) -> bool {
        (self.start.addr() | ((self.row_stride | self.columns) * size_of::<T>())).is_multiple_of(64)
    }

    /// [`Self::copy_from`] for a column-major source, past the caches.
    pub fn stream_from(&mut self, _: &Fence, source: Matrix<T>) {
        assert!(source.rows == self.rows && source.columns == self.columns && source.row_stride == 1);
        assert!(self.has_whole_lines());
        dispatch!(simd => self.transpose::<_, true>(simd, source.transposed()));
    }

    #[inline(always)]
    fn copy_rows<S: Simd>(&mut self, simd: S, source: Matrix<T>) {
        let lanes = Lanes::<T, S>::LEN;
        let whole = self.columns / lanes * lanes;
        for row in 0..self.rows {
            for (to, from) in self.row(row).chunks_exact_mut(lanes).zip(source.row(row).chunks_exact(lanes)) {
                Lanes::<T, S>::from_slice(simd, from).store_slice(to);
            }
            if whole < self.columns {
                Lanes::<T, S>::padded(simd, &source.row(row)[whole..], T::ZERO)
                    .store_first(&mut self.row(row)[whole..]);
            }
        }
    }

    #[inline(always)]
    fn copy_elements(&mut self, source: Matrix<T>, rows: Range<usize>, columns: Range<usize>) {
        for row in rows.filter(|_| !columns.is_empty()) {
            for column in columns.clone() {
                self.row(row)[column] = source.get(row, column);
            }
        }
    }

    /// Row `i` of `lines` becomes column `i`, one square of vectors at a time. The last squares overlap the others.
    #[inline(always)]
    fn transpose<S: Simd, const STREAMED: bool>(&mut self, simd: S, lines: Matrix<T>) {
        /// So many lines at once are more than the CPU follows by itself.
        const AHEAD: usize = 32;
        let lanes = Lanes::<T, S>::LEN;
        let (height, width) = (self.rows.min(lanes), self.columns.min(lanes));
        let is_whole = height == lanes && width == lanes;
        // So few elements move faster than a square is shuffled.
        if !is_whole && (STREAMED || height * width < 4 * lanes) {
            return self.copy_elements(lines.transposed(), 0..self.rows, 0..self.columns);
        }
        for column in (0..self.columns).step_by(lanes) {
            let column = column.min(self.columns - width);
            for row in (0..self.rows).step_by(lanes) {
                let row = row.min(self.rows - height);
                let mut square = [Lanes::<T, S>::splat(simd, T::ZERO); 16];
                if is_whole || STREAMED {
                    for (line, vector) in square.iter_mut().enumerate().take(lanes) {
                        prefetch(lines.address(column + line, row + AHEAD));
                        // SAFETY: the square lies inside `lines`, whose rows are contiguous.
                        *vector = unsafe { Lanes::read(simd, lines.address(column + line, row)) };
                    }
                    for (line, &vector) in turned(simd, square).iter().enumerate().take(lanes) {
                        let address = self.address(row + line, column);
                        if !STREAMED {
                            prefetch(address.wrapping_add(AHEAD));
                        }
                        // SAFETY: the square lies inside this matrix, and `stream_from` checks its alignment.
                        unsafe {
                            if STREAMED {
                                simd.stream(vector, address)
                            } else {
                                store::<T, S>(vector, address)
                            }
                        };
                    }
                } else {
                    // Loops of a fixed length keep the square in registers.
                    for (line, vector) in square.iter_mut().enumerate().take(lanes) {
                        let start = lines.address(column + line.min(width - 1), row);
                        // SAFETY: so many elements lie inside a row of `lines`.
                        *vector = Lanes::within(simd, unsafe { slice::from_raw_parts(start, height) });
                    }
                    for (line, vector) in turned(simd, square).iter().enumerate().take(lanes) {
                        if line < height {
                            // SAFETY: likewise inside this matrix.
                            vector.store_within(unsafe {
                                slice::from_raw_parts_mut(self.address(row + line, column), width)
                            });
                        }
                    }
                }
            }
        }
    }
}

/// Interleaving the two halves log2(lanes) times transposes.
#[inline(always)]
pub(crate) fn turned<T: Real, S: Simd>(simd: S, mut square: [Lanes<T, S>; 16]) -> [Lanes<T, S>; 16] {
    let lanes = Lanes::<T, S>::LEN;
    square = interleave_halves(simd, square);
    square = if lanes > 2 { interleave_halves(simd, square) } else { square };
    square = if lanes > 4 { interleave_halves(simd, square) } else { square };
    if lanes > 8 { interleave_halves(simd, square) } else { square }
}

#[inline(always)]
fn interleave_halves<T: Real, S: Simd>(simd: S, square: [Lanes<T, S>; 16]) -> [Lanes<T, S>; 16] {
    let (mut next, half) = (square, Lanes::<T, S>::LEN / 2);
    for line in 0..half {
        [next[2 * line], next[2 * line + 1]] = simd.interleave(square[line], square[line + half]);
    }
    next
}

/// # Safety
/// A whole vector must be writable at `address`.
#[inline(always)]
pub(crate) unsafe fn store<T: Real, S: Simd>(vector: Lanes<T, S>, address: *mut T) {
    // SAFETY: the caller's promise.
    vector.store_slice(unsafe { slice::from_raw_parts_mut(address, Lanes::<T, S>::LEN) });
}

/// An odd number of cache lines, so that rows spread over all sets of the cache.
pub(crate) fn odd_pitch<T>(len: usize) -> usize {
    let line = 64 / size_of::<T>();
    (len.div_ceil(line) | 1) * line
}
