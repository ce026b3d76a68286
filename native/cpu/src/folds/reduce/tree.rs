//! The order in which an operation's loops meet the elements: segments of a fixed length, then their totals.

use super::Source;
use crate::arrays::planes;
use crate::arrays::reader::BLOCK;
use crate::memory::Scratch;
use crate::{View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Element, Layout, Result};

pub(super) const ROW_SEGMENT: usize = 4096;
pub(super) const COLUMN_SEGMENT: usize = 128;

/// Shorter lines would leave most of a vector loop unused.
const SHORT_LINE: usize = 64;

/// Shorter rows of floats are folded side by side.
pub(super) const LONG_ROW: usize = 1024;

pub(super) type Loop<'a, T, A> = &'a (dyn Fn(&[T], &mut [A]) + Sync);

/// Takes lines that start a pitch apart. The last may end with its own values.
pub(super) type LinesLoop<'a, T, A> = &'a (dyn Fn(&[T], usize, &mut [A]) + Sync);

/// So many lines are folded before their totals are stored again.
pub(super) const TOGETHER: usize = 4;

/// The two inner loops of one operation, from values of one type to totals of another.
pub(super) struct Fold<'a, T, A = T> {
    pub identity: A,
    /// A total that no later value can change.
    pub settled: Option<A>,
    /// Folds runs of one length, each into one value.
    pub along: Loop<'a, T, A>,
    /// Folds lines, in turn, into as many running values as each has elements.
    pub across: LinesLoop<'a, T, A>,
}

impl<T: Element, A: Element> Fold<'_, T, A> {
    /// Folds the middle axis of elements read as `(outer, len, inner)`. `rest` folds the segments' totals.
    pub fn middle_axis(
        &self,
        rest: &Fold<A>,
        input: Source,
        (len, inner): (usize, usize),
        results: &mut [A],
    ) -> Result<()> {
        let abreast = if inner < SHORT_LINE && len >= COLUMN_SEGMENT {
            (SHORT_LINE / inner).next_multiple_of(16)
        } else {
            1
        };
        let segments = len.div_ceil(if inner == 1 { ROW_SEGMENT } else { abreast * COLUMN_SEGMENT });
        let fold_segments = |results: &mut [A]| match inner {
            // Both ways take the values in turn, so the number of rows does not show in the results.
            1 if len <= planes::LONGEST && size_of::<T>() >= 4 && results.len() >= Layout::SHORT_RUN => {
                self.short_rows(input, len, results)
            }
            1 if segments == 1 => fold_rows(self.along, input, len, results),
            1 => self.segments(input, len, segments, results),
            _ if abreast > 1 => self.short_columns(rest, input, (len, inner), abreast, results),
            _ => self.columns(input, (len, inner), segments, results),
        };
        match segments {
            0 => results.fill(self.identity),
            1 => fold_segments(results)?,
            _ => {
                let mut partial = Scratch::new(results.len() * segments)?;
                fold_segments(&mut partial)?;
                let layout = Layout::row_major(&[partial.len()]);
                rest.middle_axis(
                    rest,
                    Source::Stored(View::of(&partial, &layout)),
                    (segments, inner),
                    results,
                )?;
            }
        }
        Ok(())
    }

    fn are_settled(&self, totals: &[A]) -> bool {
        self.settled.is_some_and(|settled| totals.iter().all(|&total| total == settled))
    }

    fn short_rows(&self, input: Source, len: usize, results: &mut [A]) -> Result<()> {
        let group = planes::abreast(len).min(results.len());
        let per_task = threads::items_per_task(results.len(), 2 * len).next_multiple_of(group);
        threads::for_chunks(results, per_task, 2 * input.size(), |first, chunk| {
            let (mut reader, mut room) = (input.reader(T::DTYPE)?, Scratch::<T>::new(group * len)?);
            for (row, totals) in (first..).step_by(group).zip(chunk.chunks_mut(group)) {
                let rows: &[T] = reader.read(row * len, totals.len() * len)?;
                let planes = &mut room[..rows.len()];
                planes::turn(cast_slice(rows), [totals.len(), len], cast_slice_mut(planes));
                totals.fill(self.identity);
                (self.across)(planes, totals.len(), totals);
            }
            Ok(())
        })
    }

    fn segments(&self, input: Source, len: usize, segments: usize, results: &mut [A]) -> Result<()> {
        let per_task = threads::items_per_task(results.len(), len.min(ROW_SEGMENT));
        threads::for_chunks(results, per_task, work::<T>(input), |first, chunk| {
            let (mut reader, mut last) = (input.reader(T::DTYPE)?, self.identity);
            let (mut row, mut segment) = (first / segments, first % segments);
            for result in chunk {
                if segment == 0 || self.settled != Some(last) {
                    let start = segment * ROW_SEGMENT;
                    let run = reader.read(row * len + start, ROW_SEGMENT.min(len - start))?;
                    (self.along)(run, std::slice::from_mut(&mut last));
                }
                *result = last;
                (row, segment) = if segment + 1 == segments { (row + 1, 0) } else { (row, segment + 1) };
            }
            Ok(())
        })
    }

    /// Takes some lines `abreast` as one long one, whose parts `rest` folds at the end of a segment.
    fn short_columns(
        &self,
        rest: &Fold<A>,
        input: Source,
        (len, inner): (usize, usize),
        abreast: usize,
        results: &mut [A],
    ) -> Result<()> {
        let (width, segment) = (abreast * inner, abreast * COLUMN_SEGMENT);
        let per_task = threads::items_per_task(results.len() / inner, len.min(segment) * inner) * inner;
        threads::for_chunks(results, per_task, work::<T>(input), |first, chunk| {
            let (mut reader, mut wide) = (input.reader(T::DTYPE)?, Scratch::<A>::new(width)?);
            for (line, totals) in (first / inner..).zip(chunk.chunks_exact_mut(inner)) {
                let (outer, start) = (line / len.div_ceil(segment), line % len.div_ceil(segment) * segment);
                let (start, end) =
                    ((outer * len + start) * inner, (outer * len + len.min(start + segment)) * inner);
                let together = (4 * BLOCK).next_multiple_of(width);
                wide.fill(self.identity);
                for at in (start..end).step_by(together) {
                    let values = reader.read(at, together.min(end - at))?;
                    let (whole, last) = values.split_at(values.len() / width * width);
                    (self.across)(whole, width, &mut wide);
                    if !last.is_empty() {
                        (self.across)(last, width, &mut wide[..last.len()]);
                    }
                    if self.are_settled(&wide) {
                        break;
                    }
                }
                totals.fill(self.identity);
                (rest.across)(&wide, inner, totals);
            }
            Ok(())
        })
    }

    fn columns(
        &self,
        input: Source,
        (len, inner): (usize, usize),
        segments: usize,
        results: &mut [A],
    ) -> Result<()> {
        let per_task = threads::items_per_task(results.len(), len.min(COLUMN_SEGMENT));
        let per_task = per_task.next_multiple_of(inner.min(4 * BLOCK));
        let is_in_place =
            matches!(input, Source::Stored(view) if view.layout.is_contiguous() && view.dtype == T::DTYPE);
        threads::for_chunks(results, per_task, work::<T>(input), |mut index, mut chunk| {
            let mut reader = input.reader(T::DTYPE)?;
            while !chunk.is_empty() {
                let (line, column) = (index / inner, index % inner);
                let (outer, start) = (line / segments, line % segments * COLUMN_SEGMENT);
                let totals;
                (totals, chunk) = chunk.split_at_mut((inner - column).min(4 * BLOCK).min(chunk.len()));
                totals.fill(self.identity);
                let end = len.min(start + COLUMN_SEGMENT);
                // Whole lines follow each other, and short ones are read together.
                let together = match input {
                    _ if is_in_place => (4 * BLOCK / inner).max(1).next_multiple_of(TOGETHER),
                    _ if totals.len() < inner => 1,
                    Source::Stored(view) if view.layout.is_contiguous() => 4 * BLOCK / inner,
                    Source::Computed(..) => (BLOCK / inner).max(1),
                    _ if inner < 128 => BLOCK / inner,
                    _ => 1,
                };
                for row in (start..end).step_by(together) {
                    let count = (together.min(end - row) - 1) * inner + totals.len();
                    (self.across)(reader.read((outer * len + row) * inner + column, count)?, inner, totals);
                    if self.are_settled(totals) {
                        break;
                    }
                }
                index += totals.len();
            }
            Ok(())
        })
    }
}

/// For rows of at most one segment.
pub(super) fn fold_rows<T: Element, A: Element>(
    along: Loop<T, A>,
    input: Source,
    len: usize,
    results: &mut [A],
) -> Result<()> {
    // Rows that lie apart would be copied to be read together.
    let lie_apart = matches!(input, Source::Stored(view) if !view.layout.is_contiguous());
    let group = if len < if lie_apart { LONG_ROW / 4 } else { LONG_ROW } {
        (ROW_SEGMENT / len).next_multiple_of(16)
    } else {
        1
    };
    let per_task = threads::items_per_task(results.len(), len + 4).next_multiple_of(group);
    threads::for_chunks(results, per_task, work::<T>(input) + 4 * input.size() / len, |first, chunk| {
        let mut reader = input.reader(T::DTYPE)?;
        for (row, results) in (first..).step_by(group).zip(chunk.chunks_mut(group)) {
            along(reader.read(row * len, results.len() * len)?, results);
        }
        Ok(())
    })
}

/// Bytes go four times as many to a vector.
fn work<T>(input: Source) -> usize {
    input.size() / if size_of::<T>() == 1 { 4 } else { 1 }
}
