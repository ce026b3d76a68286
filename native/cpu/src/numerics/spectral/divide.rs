//! Solves a band by halves. What joins two solved halves is a diagonal matrix and one vector, which `merge` takes.

use super::iterate;
use super::merge::Joint;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads;
use corten_base::Result;
use std::ops::Range;

/// A symmetric tridiagonal matrix, or an upper bidiagonal one.
#[derive(Default)]
pub(super) struct Band {
    pub is_symmetric: bool,
    pub diagonal: Vec<f64>,
    pub beside: Vec<f64>,
}

/// The eigenvalues or singular values of some rows of a band, in any order, and their vectors as rows.
pub(super) struct Solved<T> {
    pub values: Vec<f64>,
    /// Empty for a symmetric band.
    pub left: Scratch<T>,
    /// Bidiagonal rows reach one more column, unless they are the last. Then the last vector is one that they make zero.
    pub right: Scratch<T>,
    pub width: usize,
}

pub(super) fn epsilon<T: Real>() -> f64 {
    if T::IS_SINGLE { f32::EPSILON.into() } else { f64::EPSILON }
}

impl<T> Solved<T> {
    pub fn rising(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.values.len()).collect();
        order.sort_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        order
    }
}

impl Band {
    /// Small parts go to the threads whole, and the threads share each merge above those. The tree is always the same.
    pub fn solve<T: Real>(mut self) -> Result<Solved<T>> {
        // Blocks that are apart but for rounding then keep their own digits.
        for (beside, ends) in self.beside.iter_mut().zip(self.diagonal.windows(2)) {
            if beside.abs() <= epsilon::<T>() / 2.0 * ends[0].abs().sqrt() * ends[1].abs().sqrt() {
                *beside = 0.0;
            }
        }
        let (len, mut parts) = (self.diagonal.len(), Vec::new());
        if len <= iterate::LONGEST {
            return iterate::solve(self);
        }
        let longest = (len / (2 * threads::count())).max(16);
        self.list_parts(0..len, longest, &mut parts);
        threads::each(&mut parts, len * 1024, |(rows, solved)| {
            *solved = Some(self.solved(rows.clone(), &mut |_| None))
        });
        let mut ready = parts.into_iter().filter_map(|(_, solved)| solved);
        self.solved(0..len, &mut |rows| if rows <= longest { ready.next() } else { None })
    }

    fn list_parts<P>(&self, rows: Range<usize>, longest: usize, parts: &mut Vec<(Range<usize>, Option<P>)>) {
        if rows.len() <= longest {
            return parts.push((rows, None));
        }
        self.halves(rows).into_iter().for_each(|half| self.list_parts(half, longest, parts));
    }

    /// Those of a bidiagonal band leave out the row between them.
    fn halves(&self, rows: Range<usize>) -> [Range<usize>; 2] {
        let middle = rows.start + rows.len() / 2;
        [rows.start..middle, middle + usize::from(!self.is_symmetric)..rows.end]
    }

    fn beside(&self, row: usize) -> f64 {
        self.beside.get(row).copied().unwrap_or(0.0)
    }

    /// `ready` may have the result for so many rows.
    fn solved<T: Real>(
        &self,
        rows: Range<usize>,
        ready: &mut dyn FnMut(usize) -> Option<Result<Solved<T>>>,
    ) -> Result<Solved<T>> {
        if let Some(solved) = ready(rows.len()) {
            return solved;
        }
        if rows.len() == usize::from(self.is_symmetric) {
            let torn = |row: usize| {
                self.diagonal[row] - self.beside(row).abs() - self.beside(row.wrapping_sub(1)).abs()
            };
            let width = usize::from(self.is_symmetric || rows.end < self.diagonal.len());
            let (left, mut right) = (Scratch::new(0)?, Scratch::new(width)?);
            right.fill(T::ONE);
            return Ok(Solved { values: rows.map(torn).collect(), left, right, width });
        }
        let [upper, lower] = self.halves(rows);
        let (middle, halves) = (upper.end, [self.solved(upper, ready)?, self.solved(lower, ready)?]);
        let factors = if self.is_symmetric {
            let root = self.beside(middle - 1).abs().sqrt();
            [root, root.copysign(self.beside(middle - 1))]
        } else {
            [self.diagonal[middle], self.beside(middle)]
        };
        // The last element of each upper vector, and the first of each lower one.
        let edge = |half: usize| {
            let Solved { ref right, width, .. } = halves[half];
            let column = if half == 0 { width - 1 } else { 0 };
            (0..width).map(move |row| factors[half] * right[row * width + column].cast::<f64>())
        };
        let between: &[f64] = if self.is_symmetric { &[] } else { &[0.0] };
        let poles = [&halves[0].values, between, &halves[1].values].concat();
        Joint::new(self.is_symmetric, poles, edge(0).chain(edge(1)).collect(), halves[0].width).merge(halves)
    }
}
