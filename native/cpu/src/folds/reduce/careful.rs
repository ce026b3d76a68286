//! The second pass of a reduction, for the results that its quick one cannot vouch for.

use super::Source;
use crate::arrays::reader::BLOCK;
use crate::math::totals::Inexact;
use crate::threads;
use corten_base::Result;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A fold into one of the [`crate::math::totals`].
pub(super) struct Careful<A, Step, Finish> {
    pub start: A,
    pub step: Step,
    pub finish: Finish,
    /// Zeros are common, and a sum of their squares looks like an underflow.
    pub skips_zeros: bool,
}

impl<A: Copy + Sync, Step: Sync, Finish: Sync> Careful<A, Step, Finish> {
    /// Replaces the results that are not trusted.
    pub fn redo<T: Inexact>(
        &self,
        input: Source,
        (len, inner): (usize, usize),
        results: &mut [T],
        is_trusted: impl Fn(T) -> bool + Sync,
    ) -> Result<()>
    where
        Step: Fn(A, T) -> A,
        Finish: Fn(A) -> T,
    {
        let are_trusted = |results: &[T]| results.iter().fold(true, |all, &each| all & is_trusted(each));
        let has_doubts = AtomicBool::new(false);
        threads::in_pieces(results, 2, |_, piece| {
            if !dispatch!(_simd => are_trusted(piece)) {
                has_doubts.store(true, Relaxed);
            }
        });
        if !has_doubts.into_inner() {
            return Ok(());
        }
        let per_task = threads::items_per_task(results.len() / inner, 4 * len.max(1) * inner) * inner;
        threads::for_chunks(results, per_task, input.size().saturating_mul(4), |first, chunk| {
            let (mut reader, mut totals) = (input.reader(T::DTYPE)?, Vec::new());
            for (outer, line) in (first / inner..).zip(chunk.chunks_mut(inner)) {
                for (column, results) in (0..).step_by(BLOCK).zip(line.chunks_mut(BLOCK)) {
                    if dispatch!(_simd => are_trusted(results)) {
                        continue;
                    }
                    totals.clear();
                    totals.resize(results.len(), self.start);
                    let rows = if inner == 1 { BLOCK } else { 1 };
                    for row in (0..len).step_by(rows) {
                        let count = rows.min(len - row) * totals.len();
                        self.absorb(reader.read((outer * len + row) * inner + column, count)?, &mut totals);
                    }
                    for (result, &total) in
                        results.iter_mut().zip(&totals).filter(|(old, _)| !is_trusted(**old))
                    {
                        *result = (self.finish)(total);
                    }
                }
            }
            Ok(())
        })
    }

    /// A run into one total, or a line into as many.
    fn absorb<T: Inexact>(&self, values: &[T], totals: &mut [A])
    where
        Step: Fn(A, T) -> A,
    {
        match totals {
            _ if self.skips_zeros && values.iter().fold(true, |all, &value| all & (value == T::ZERO)) => {}
            [total] => *total = values.iter().fold(*total, |total, &value| (self.step)(total, value)),
            _ => {
                totals.iter_mut().zip(values).for_each(|(total, &value)| *total = (self.step)(*total, value))
            }
        }
    }
}
