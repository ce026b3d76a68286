//! Updates the elements that index arrays name.

use super::offsets::{AlongRows, Indices};
use crate::arrays::convert::convert;
use crate::arrays::reader::{BLOCK, Reader};
use crate::math::number::Real;
use crate::math::totals::Inexact;
use crate::memory::Scratch;
use crate::threads::{self, Shared};
use crate::{Output, View};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Layout, ReduceOp, Result};
use std::ops::{Add, Range};

/// Fewer updates to a place round no worse than a sum does.
const CROWD: usize = 128;

/// The cost of updating one element.
const WORK: usize = 8;

/// With so many updates to each place, totals of their own repay the threads that they let in.
const BUSY: usize = 8;

/// Threads with fewer columns each would share too many cache lines.
const FEWEST_COLUMNS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// It is dropped on an error.
    Fresh,
    /// Every index is checked before anything is written.
    Visible,
}

/// Updates the output in place. Of several that replace an element, the last wins.
pub(crate) fn scatter(
    (axis, fold): (usize, Option<ReduceOp>),
    updates: View,
    arrays: &[View],
    (output, target): (&mut Output, Target),
) -> Result<()> {
    let (layout, dtype) = (Layout::row_major(output.shape), output.dtype);
    let indices = Indices::new("scatter", arrays, &layout, axis);
    if indices.count() == updates.layout.size() && updates.dtype == dtype && indices.count() > BLOCK {
        let is_light = fold == Some(ReduceOp::Sum) && indices.span / indices.line < CROWD;
        let operands = (&indices, updates, target);
        // Folds that round nothing need no look at all the indices first, so even one span does without a list of them.
        if let Some(op) = fold.filter(|op| !dtype.is_inexact() || matches!(op, ReduceOp::Max | ReduceOp::Min))
            && target == Target::Fresh
            && dtype == dtype.compute()
        {
            return with_fold!(op, dtype, T, _identity, combine => update_apart(operands, output.values::<T>(), combine));
        }
        match dtype {
            DType::F32 | DType::F64
                if fold == Some(ReduceOp::Sum)
                    && (1..=indices.count() / BUSY).contains(&output.size())
                    && with_real!(dtype, T => tally::<T>(&indices, updates, output.values()))? =>
            {
                return Ok(());
            }
            _ if indices.count() <= indices.span && indices.line < 2 * FEWEST_COLUMNS => {}
            _ if fold.is_none() => {
                return with_bits!(dtype, T => update_apart(operands, output.values(), |_, new: T| new));
            }
            DType::F32 if is_light => return update_apart(operands, output.values(), f32::add),
            DType::F64 if is_light => return update_apart(operands, output.values(), f64::add),
            _ => {}
        }
    }
    let offsets = indices.offsets()?;
    if updates.layout.size() == 0 {
        return Ok(());
    }
    let rows = updates.untransposed()?;
    let places = Places {
        updates: rows.view(),
        offsets: &offsets,
        row_len: output.shape[axis..].iter().product(),
        piece_len: output.shape[axis + arrays.len()..].iter().product(),
    };
    let Some(op) = fold else {
        return with_bits!(dtype, T => places.update(dtype, output.values(), |_, new: T| new));
    };
    let is_wide = || match op {
        ReduceOp::Sum => updates.layout.size() <= BLOCK || is_crowded(&offsets, CROWD),
        _ => op == ReduceOp::Prod,
    };
    if dtype.is_inexact() && dtype != DType::F64 && is_wide() {
        return with_inexact!(dtype, T => places.update_widely::<T>(op, output));
    }
    with_fold!(op, dtype, T, _identity, combine => {
        if dtype == T::DTYPE {
            return places.update(T::DTYPE, output.values::<T>(), combine);
        }
        let mut wide = Scratch::<T>::new(layout.size())?;
        convert(dtype, output.bytes, T::DTYPE, cast_slice_mut(&mut wide));
        places.update(T::DTYPE, &mut wide, combine)?;
        crate::arrays::copy::cast(View::of(&wide, &layout), output)
    })
}

/// Adds many single elements into a few places, as a histogram does. Each slab of them has its own totals in float64.
/// It declines if those may have overflowed where a sum in turn would not.
fn tally<T: Real>(indices: &Indices, updates: View, values: &mut [T]) -> Result<bool> {
    const MOST_SLABS: usize = 8;
    // No two slabs share a cache line.
    let (count, pitch, rows) = (indices.count(), values.len().next_multiple_of(16), updates.untransposed()?);
    let (slabs, updates) = ((count / (8 * BLOCK).max(BUSY / 2 * pitch)).clamp(1, MOST_SLABS), rows.view());
    // Threads then get equal shares.
    let slabs = 1 << slabs.ilog2();
    let mut totals = Scratch::<f64>::new(slabs * pitch)?;
    threads::for_chunks(&mut totals, pitch, count.saturating_mul(8), |first, totals| {
        let (mut readers, mut reader) = (indices.readers(), Reader::new(updates, T::DTYPE));
        let (own, mut block) = (threads::share(count, slabs, first / pitch), Scratch::new(BLOCK)?);
        // Adding this keeps the sign of any zero.
        totals.fill(-0.0);
        for start in own.clone().step_by(BLOCK) {
            let offsets = &mut block[..BLOCK.min(own.end - start)];
            indices.read(&mut readers, start, offsets)?;
            for (&offset, new) in offsets.iter().zip(reader.read::<T>(start, offsets.len())?) {
                totals[offset as usize] += new.cast::<f64>();
            }
        }
        Ok(())
    })?;
    if !T::IS_SINGLE
        && !totals.iter().fold(true, |fits, total| fits & (total.abs() < f64::MAX / MOST_SLABS as f64))
    {
        return Ok(false);
    }
    threads::in_pieces(values, 2 * slabs, |start, values| {
        for (at, value) in (start..).zip(values) {
            *value =
                (value.cast::<f64>() + (0..slabs).map(|slab| totals[slab * pitch + at]).sum::<f64>()).cast();
        }
    });
    Ok(true)
}

/// For single elements. A task has its own spans or columns of the indices, and so its own places.
fn update_apart<T: Element>(
    (indices, updates, target): (&Indices, View, Target),
    values: &mut [T],
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let (values, rows) = (Shared::new(values), updates.untransposed()?);
    if target == Target::Visible {
        for_blocks(indices, rows.view(), &|_, _| {})?;
    }
    if let (Some(along), Some(news), 1) = (indices.along_rows(), rows.view().contiguous_bytes(), indices.line)
    {
        let (count, news) = (indices.count(), cast_slice::<u8, T>(news));
        let per_task = threads::items_per_task(count, WORK).next_multiple_of(indices.span);
        return threads::for_each(count.div_ceil(per_task), count.saturating_mul(WORK), |task| {
            along.for_each_run(
                task * per_task..count.min((task + 1) * per_task),
                #[inline(always)]
                |offset, first, positions| {
                    // SAFETY: no other task names a place in this row.
                    let row = unsafe { values.slice(offset, along.len) };
                    for (&position, &new) in positions.iter().zip(&news[first..]) {
                        let old = &mut row[AlongRows::place("scatter", position, row.len())?];
                        *old = combine(*old, new);
                    }
                    Ok(())
                },
            )
        });
    }
    for_blocks(indices, rows.view(), &|offsets, news| {
        for (&offset, &new) in offsets.iter().zip(cast_slice(news)) {
            // SAFETY: no other task names this place.
            let old = &mut unsafe { values.slice(offset as usize, 1) }[0];
            *old = combine(*old, new);
        }
    })
}

type Visit<'a> = &'a (dyn Fn(&[isize], &[u8]) + Sync);

/// Visits offsets with their updates. One task has all those that can name a place, in order.
fn for_blocks(indices: &Indices, updates: View, visit: Visit) -> Result<()> {
    let (count, &Indices { span, line, .. }) = (indices.count(), indices);
    let per_task = threads::items_per_task(count, WORK).next_multiple_of(span);
    // Too few spans for the threads are cut into bands of columns.
    let wanted = if count < 4 * threads::count() * span { threads::count() } else { 1 };
    let bands = wanted.min(line / FEWEST_COLUMNS).max(1);
    let width = line.div_ceil(bands).next_multiple_of(16);
    let outcome = threads::for_each(count.div_ceil(per_task) * bands, count.saturating_mul(WORK), |task| {
        let (mut readers, mut reader) = (indices.readers(), Reader::new(updates, updates.dtype));
        let (first, column, mut block) =
            (task / bands * per_task, task % bands * width, Scratch::new(BLOCK)?);
        let mut visit_run = |run: Range<usize>| {
            run.clone().step_by(BLOCK).try_for_each(|start| {
                let offsets = &mut block[..BLOCK.min(run.end - start)];
                indices.read(&mut readers, start, offsets)?;
                reader.read_bytes(start, offsets.len()).map(|news| visit(offsets, news))
            })
        };
        let own = first..count.min(first + per_task);
        if bands == 1 {
            return visit_run(own);
        }
        own.step_by(line).try_for_each(|start| visit_run(start + column..start + line.min(column + width)))
    });
    // The error is that of the first bad index, whichever band has it.
    outcome.or_else(|error| if bands > 1 { indices.offsets().and(Err(error)) } else { Err(error) })
}

/// Whether some place is named about `crowd` times or more, judged by a scattered sample.
pub(crate) fn is_crowded<T: bytemuck::Pod>(places: &[T], crowd: usize) -> bool {
    const HITS: u8 = 12;
    let (places, group) = (cast_slice::<T, usize>(places), crowd / usize::from(HITS));
    let hash = |value: usize| ((value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    let mut hits = vec![0u8; (2 * places.len() / group).next_power_of_two()];
    let mask = hits.len() - 1;
    places.chunks_exact(group).enumerate().any(|(at, group)| {
        let count = &mut hits[hash(group[hash(at) % group.len()]) & mask];
        *count += 1;
        *count == HITS
    })
}

/// Where updates land: in each row of the target, a contiguous piece at each offset.
struct Places<'a> {
    updates: View<'a>,
    offsets: &'a [isize],
    row_len: usize,
    piece_len: usize,
}

impl Places<'_> {
    /// Folds in double precision, into a copy of the pieces that are named.
    fn update_widely<T: Inexact>(&self, op: ReduceOp, output: &mut Output) -> Result<()> {
        let (dtype, piece_len, slots) = (output.dtype, self.piece_len, self.row_len / self.piece_len);
        if slots <= self.offsets.len() && dtype == T::DTYPE {
            let (values, mut totals) =
                (output.values::<T>(), Scratch::<T::Wide>::new(self.rows() * self.row_len)?);
            totals.iter_mut().zip(&*values).for_each(|(total, value)| *total = value.widen());
            self.fold_widely::<T>(op, &mut totals)?;
            values.iter_mut().zip(&*totals).for_each(|(value, &total)| *value = T::narrow(total));
            return Ok(());
        }
        let mut named = Scratch::<isize>::new(slots.min(self.offsets.len()))?;
        let (mut count, mut renumbered) = (named.len(), None);
        if slots <= self.offsets.len() {
            named.iter_mut().enumerate().for_each(|(slot, offset)| *offset = (slot * piece_len) as isize);
        } else {
            named.copy_from_slice(self.offsets);
            named.sort_unstable();
            count = 1;
            for at in 1..named.len() {
                named[count] = named[at];
                count += usize::from(named[at] != named[count - 1]);
            }
            for (new, old) in
                renumbered.insert(Scratch::<isize>::new(named.len())?).iter_mut().zip(self.offsets)
            {
                *new = (named[..count].partition_point(|each| each < old) * piece_len) as isize;
            }
        }
        let offsets = renumbered.as_deref().unwrap_or(self.offsets);
        let (compact, rows) =
            (Places { offsets, row_len: count * piece_len, ..*self }, output.size() / self.row_len);
        let pieces = || {
            let starts = (0..rows)
                .flat_map(|row| named[..count].iter().map(move |&at| row * self.row_len + at as usize));
            starts.map(|start| start * dtype.size()..(start + piece_len) * dtype.size())
        };
        let (mut totals, mut piece) =
            (Scratch::<T::Wide>::new(rows * compact.row_len)?, Scratch::<T>::new(piece_len)?);
        for (bytes, totals) in pieces().zip(totals.chunks_mut(piece_len)) {
            convert(dtype, &output.bytes[bytes], T::DTYPE, cast_slice_mut(&mut piece));
            totals.iter_mut().zip(&*piece).for_each(|(total, value)| *total = value.widen());
        }
        compact.fold_widely::<T>(op, &mut totals)?;
        for (bytes, totals) in pieces().zip(totals.chunks(piece_len)) {
            piece.iter_mut().zip(totals).for_each(|(value, &total)| *value = T::narrow(total));
            convert(T::DTYPE, cast_slice(&piece), dtype, &mut output.bytes[bytes]);
        }
        Ok(())
    }

    fn rows(&self) -> usize {
        self.updates.layout.size() / (self.offsets.len() * self.piece_len)
    }

    fn fold_widely<T: Inexact>(&self, op: ReduceOp, totals: &mut [T::Wide]) -> Result<()> {
        match op {
            ReduceOp::Sum => self.update(T::DTYPE, totals, |total, value: T| total + value.widen()),
            _ => self.update(T::DTYPE, totals, |total, value: T| total * value.widen()),
        }
    }

    /// Reads the updates as a dtype. A task has its own rows, or its own places if the pieces are long.
    fn update<T: Element, A: Copy + Send>(
        &self,
        dtype: DType,
        target: &mut [A],
        combine: impl Fn(A, T) -> A + Sync,
    ) -> Result<()> {
        const LONG_PIECE: usize = 32;
        let &Places { updates, offsets, row_len, piece_len } = self;
        let unit = if piece_len >= LONG_PIECE { piece_len } else { row_len };
        let (per_task, work) =
            ((target.len() / unit).div_ceil(threads::count()) * unit, 2 * updates.layout.size());
        let together = if piece_len >= LONG_PIECE { 1 } else { BLOCK / piece_len };
        threads::for_chunks(target, per_task, work, |start, own| {
            let mut reader = Reader::new(updates, dtype);
            // Rows with few updates are read many at a time.
            if piece_len == 1
                && let group @ 4.. = BLOCK / offsets.len()
            {
                for (first, rows) in (start / row_len..).step_by(group).zip(own.chunks_mut(group * row_len)) {
                    let news: &[T] = cast_slice(
                        reader.read_bytes(first * offsets.len(), rows.len() / row_len * offsets.len())?,
                    );
                    for (row, news) in rows.chunks_exact_mut(row_len).zip(news.chunks_exact(offsets.len())) {
                        offsets
                            .iter()
                            .zip(news)
                            .for_each(|(&at, &new)| row[at as usize] = combine(row[at as usize], new));
                    }
                }
                return Ok(());
            }
            for row in start / row_len..(start + own.len()).div_ceil(row_len) {
                let base = (row * row_len).wrapping_sub(start);
                for (first, some) in (row * offsets.len()..).step_by(together).zip(offsets.chunks(together)) {
                    if base.wrapping_add_signed(some[0]) >= own.len() {
                        continue;
                    }
                    let block: &[T] =
                        cast_slice(reader.read_bytes(first * piece_len, some.len() * piece_len)?);
                    let places = some.iter().map(|&offset| base.wrapping_add_signed(offset));
                    if piece_len == 1 {
                        places.zip(block).for_each(|(place, &new)| own[place] = combine(own[place], new));
                        continue;
                    }
                    for (place, piece) in places.zip(block.chunks_exact(piece_len)) {
                        let olds = &mut own[place..][..piece_len];
                        // Only the floats of gradients get a loop for each CPU, which keeps the library small.
                        if const { matches!(T::DTYPE, DType::F32 | DType::F64) } && piece_len >= LONG_PIECE {
                            dispatch!(_simd => combine_each(olds, piece, &combine));
                        } else {
                            combine_each(olds, piece, &combine);
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

#[inline(always)]
fn combine_each<T: Copy, A: Copy>(olds: &mut [A], news: &[T], combine: impl Fn(A, T) -> A) {
    for (old, &new) in olds.iter_mut().zip(news) {
        *old = combine(*old, new);
    }
}
