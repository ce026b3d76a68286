//! The left operand of a product, which tiles read where it lies.

use super::tile::{ROWS, Rows, Source};
use crate::arrays::matrix::Matrix;
use crate::math::number::Real;
use corten_base::Result;
use std::marker::PhantomData;
use std::ops::Range;

/// Rows that each consist of runs of one length, anywhere in memory, such as the pixels under a window.
pub(crate) struct Runs<'a, T> {
    /// Where each run starts, by tile, then by run, then by row of the tile.
    starts: Vec<[*const T; ROWS]>,
    rows: usize,
    per_row: usize,
    len: usize,
    filler: *const T,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: the runs are shared borrows.
unsafe impl<T: Sync> Sync for Runs<'_, T> {}

impl<'a, T: Real> Runs<'a, T> {
    /// Each run is `filler` until it is set.
    pub fn new(rows: usize, per_row: usize, filler: &'a [T]) -> Result<Self> {
        let count = rows.div_ceil(ROWS).saturating_mul(per_row);
        crate::memory::check_room(count as u128 * size_of::<[*const T; ROWS]>() as u128)?;
        let starts = vec![[filler.as_ptr(); ROWS]; count];
        Ok(Runs { starts, rows, per_row, len: filler.len(), filler: filler.as_ptr(), borrow: PhantomData })
    }

    /// Sets one run of some rows, to elements that begin `step` apart from the first of `values` on.
    pub fn set(&mut self, rows: Range<usize>, run: usize, values: &'a [T], step: usize) {
        assert!(!rows.is_empty() && (rows.len() - 1) * step + self.len <= values.len() && run < self.per_row);
        let (mut start, mut row) = (values.as_ptr(), rows.start);
        while row < rows.end {
            let (within, tile) = (row % ROWS, &mut self.starts[row / ROWS * self.per_row + run]);
            let count = (ROWS - within).min(rows.end - row);
            let starts = std::array::from_fn(|at| start.wrapping_add(at * step));
            if count == ROWS {
                *tile = starts;
            } else {
                tile[within..within + count].iter_mut().zip(starts).for_each(|(slot, start)| *slot = start);
            }
            (start, row) = (start.wrapping_add(count * step), row + count);
        }
    }

    /// The runs in a row, and their length.
    #[inline(always)]
    pub(super) fn sizes(&self) -> [usize; 2] {
        [self.per_row, self.len]
    }

    /// One run of each row of the tile that starts at a row.
    #[inline(always)]
    pub(super) fn of_tile(&self, first: usize, run: usize) -> [&'a [T]; ROWS] {
        let mut runs = [&[][..]; ROWS];
        for (own, &start) in runs.iter_mut().zip(&self.starts[first / ROWS * self.per_row + run]) {
            // SAFETY: `new` and `set` take only runs of this length.
            *own = unsafe { std::slice::from_raw_parts(start, self.len) };
        }
        runs
    }

    /// The matrix whose rows have some elements of each run, end to end. A filler of zeros may be skipped, unless
    /// it could meet an infinity or NaN.
    pub fn part(&self, elements: Range<usize>, skips_filler: bool) -> Left<'_, T> {
        assert!(elements.end <= self.len);
        let (first, len) = (elements.start, elements.len());
        let (starts, rows, pitch) = (&self.starts[..], self.rows, self.per_row);
        let zeros = if skips_filler { self.filler } else { std::ptr::null() };
        Left::Runs(Part { starts, rows, pitch, runs: pitch, first, len, zeros })
    }
}

/// Some runs of some rows, and the same elements of each.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a, T> {
    starts: &'a [[*const T; ROWS]],
    rows: usize,
    pitch: usize,
    runs: usize,
    first: usize,
    len: usize,
    zeros: *const T,
}

// SAFETY: a part is a shared borrow of its runs.
unsafe impl<T: Sync> Sync for Part<'_, T> {}

#[derive(Clone, Copy)]
pub(crate) enum Left<'a, T> {
    /// Rows that are not contiguous are copied, for each pass and each task.
    Plain(Matrix<'a, T>),
    Runs(Part<'a, T>),
}

impl<'a, T> From<Matrix<'a, T>> for Left<'a, T> {
    fn from(matrix: Matrix<'a, T>) -> Self {
        Left::Plain(matrix)
    }
}

impl<T: Real> Left<'_, T> {
    #[inline(always)]
    pub(super) fn rows(&self) -> usize {
        match self {
            Left::Plain(matrix) => matrix.rows(),
            Left::Runs(part) => part.rows,
        }
    }

    /// The runs in a row, and their length.
    #[inline(always)]
    fn runs(&self) -> (usize, usize) {
        match self {
            Left::Plain(matrix) => (1, matrix.columns()),
            Left::Runs(part) => (part.runs, part.len),
        }
    }

    #[inline(always)]
    pub(super) fn depth(&self) -> usize {
        self.runs().0 * self.runs().1
    }

    /// Some rows, from the first of a tile on.
    #[inline(always)]
    pub(super) fn block(self, rows: Range<usize>) -> Self {
        match self {
            Left::Plain(matrix) => Left::Plain(matrix.block(rows, 0..matrix.columns())),
            Left::Runs(part) => {
                assert!(rows.start.is_multiple_of(ROWS) && rows.end <= part.rows);
                Left::Runs(Part {
                    starts: &part.starts[rows.start / ROWS * part.pitch..],
                    rows: rows.len(),
                    ..part
                })
            }
        }
    }

    /// Fills a matrix from a row and a column on.
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    pub(super) fn copy(self, [top, start]: [usize; 2], mut target: crate::arrays::matrix::MatrixMut<T>) {
        let (rows, end) = (top..top + target.rows(), start + target.columns());
        assert!(rows.end <= self.rows() && end <= self.depth());
        let Part { starts, pitch, first, len, .. } = match self {
            Left::Plain(matrix) => return target.copy_from(matrix.block(rows, start..end)),
            Left::Runs(part) => part,
        };
        for run in start / len..end.div_ceil(len) {
            let own = start.max(run * len)..end.min((run + 1) * len);
            for row in rows.clone() {
                // SAFETY: a part's elements lie within each of its runs.
                let values = unsafe {
                    std::slice::from_raw_parts(starts[row / ROWS * pitch + run][row % ROWS].add(first), len)
                };
                target.row(row - top)[own.start - start..own.end - start]
                    .copy_from_slice(&values[own.start - run * len..own.end - run * len]);
            }
        }
    }

    /// Cuts the depth evenly into parts of whole runs, or of pieces of one, and gives that which starts at a column.
    #[inline(always)]
    pub(super) fn pass(self, start: usize, most_depth: usize) -> Self {
        let (count, len) = self.runs();
        if count * len <= most_depth {
            return self;
        }
        let evenly = |all: usize, most: usize| all.div_ceil(all.div_ceil(most.max(1)));
        let (run, first) = (start / len, start % len);
        let (runs, len) =
            (evenly(count, most_depth / len).min(count - run), evenly(len, most_depth).min(len - first));
        match self {
            Left::Plain(matrix) => Left::Plain(matrix.block(0..matrix.rows(), first..first + len)),
            Left::Runs(part) => {
                Left::Runs(Part { starts: &part.starts[run..], runs, first: part.first + first, len, ..part })
            }
        }
    }

    #[inline(always)]
    pub(super) fn source(&self) -> Source<T> {
        let ((runs, len), none) = (self.runs(), Rows(std::ptr::null(), 0));
        match self {
            Left::Plain(matrix) => {
                assert!(matrix.has_contiguous_rows());
                let rows = Rows(matrix.address(0, 0), matrix.row_stride());
                Source { rows, table: Rows(std::ptr::null(), 0), runs, first: 0, len, zeros: none.0 }
            }
            Left::Runs(part) => Source {
                rows: none,
                table: Rows(part.starts.as_ptr(), part.pitch as isize),
                runs,
                first: part.first,
                len,
                zeros: part.zeros,
            },
        }
    }
}
