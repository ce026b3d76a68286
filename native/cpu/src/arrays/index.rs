//! Reading and updating elements at positions that index arrays give.

use crate::arrays::convert::convert;
use crate::arrays::reader::{BLOCK, Reader};
use crate::arrays::runs::{for_each_run, gather as gather_run, repeat_pattern};
use crate::math::totals::Inexact;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Layout, ReduceOp, Result, shape};
use smallvec::SmallVec;

/// Index arrays of one shape, for the axes of a layout from `axis` on.
#[derive(Clone, Copy)]
struct Indices<'a> {
    op: &'static str,
    arrays: &'a [View<'a>],
    layout: &'a Layout,
    axis: usize,
}

impl<'a> Indices<'a> {
    fn count(self) -> usize {
        self.arrays[0].layout.size()
    }

    fn readers(self) -> SmallVec<[Reader<'a>; 1]> {
        self.arrays.iter().map(|&array| Reader::new(array, DType::I64)).collect()
    }

    /// The storage offsets that the positions from `start` on name.
    fn read(self, readers: &mut [Reader], mut start: usize, mut offsets: &mut [isize]) -> Result<()> {
        while !offsets.is_empty() {
            let len = readers
                .iter_mut()
                .fold(BLOCK.min(offsets.len()), |len, reader| len.min(reader.natural_len(start)));
            let block;
            (block, offsets) = offsets.split_at_mut(len);
            // The positions along the other axes, which an index along one comes with, mostly stay the same for a while.
            let mut base = 0;
            for (axis, reader) in (self.axis..).zip(&mut *readers) {
                if reader.repeats(start, len) {
                    let position =
                        shape::index(self.op, reader.read(start, 1)?[0], self.layout.shape()[axis])?;
                    base += position as isize * self.layout.strides()[axis];
                }
            }
            dispatch!(_simd => block.fill(base));
            for (axis, reader) in (self.axis..).zip(&mut *readers) {
                if reader.repeats(start, len) {
                    continue;
                }
                let (size, stride) = (self.layout.shape()[axis], self.layout.strides()[axis]);
                let values: &[i64] = reader.read(start, len)?;
                let is_outside = dispatch!(_simd => block.iter_mut().zip(values).fold(false, |any, (offset, &value)| {
                    let position = value.wrapping_add(value >> 63 & size as i64);
                    *offset = offset.wrapping_add((position as isize).wrapping_mul(stride));
                    any | (position as u64 >= size as u64)
                }));
                if is_outside {
                    values.iter().try_for_each(|&value| shape::index(self.op, value, size).map(drop))?;
                }
            }
            start += len;
        }
        Ok(())
    }

    fn offsets(self) -> Result<Scratch<isize>> {
        let (mut offsets, work) = (Scratch::new(self.count())?, 2 * self.arrays.len());
        let per_task = threads::items_per_task(self.count(), work);
        threads::for_chunks(&mut offsets, per_task, self.count().saturating_mul(work), |start, chunk| {
            self.read(&mut self.readers(), start, chunk)
        })?;
        Ok(offsets)
    }
}

pub(crate) fn gather(axis: usize, source: View, indices: &[View], output: &mut Output) -> Result<()> {
    let (size, outer) = (output.size(), source.layout.select(0..axis));
    let piece = source.layout.select(axis + indices.len()..source.layout.rank()).coalesced();
    let indices = Indices { op: "gather", arrays: indices, layout: source.layout, axis };
    // Offsets that serve once are used while they are in the cache.
    let kept = (outer.size() > 1 || size == 0).then(|| indices.offsets()).transpose()?;
    if size == 0 {
        return Ok(());
    }
    let (count, len, work) = (indices.count(), piece.size(), piece.size() + 8);
    if let Some(offsets) = kept.as_deref().filter(|_| len == 1 && count <= BLOCK) {
        return with_bits!(source.dtype, T => pick_columns::<T>(source.storage(), &outer.coalesced(), offsets, output.values()));
    }
    let per_task = threads::items_per_task(size / len, work) * len;
    with_bits!(source.dtype, T => {
        let storage = source.storage::<T>();
        threads::for_chunks(output.values::<T>(), per_task, size / len * work, |start, mut chunk| {
            let (mut row, mut first) = (start / len / count, start / len % count);
            let mut reading = match kept {
                Some(_) => None,
                None => Some((indices.readers(), Scratch::new(BLOCK.min(count))?)),
            };
            while !chunk.is_empty() {
                let (most, run) = ((count - first).min(chunk.len() / len), chunk);
                let offsets = match &mut reading {
                    Some((readers, block)) => {
                        indices.read(readers, first, &mut block[..most.min(BLOCK)])?;
                        &block[..most.min(BLOCK)]
                    }
                    None => &kept.as_deref().unwrap_or_default()[first..first + most],
                };
                let ((run, rest), base) = (run.split_at_mut(offsets.len() * len), outer.position(row));
                copy_pieces(storage, &piece, offsets.iter().map(move |&offset| base.wrapping_add_signed(offset)), run);
                (row, first) = if first + offsets.len() == count { (row + 1, 0) } else { (row, first + offsets.len()) };
                chunk = rest;
            }
            Ok(())
        })
    })
}

/// The same few elements of every row.
fn pick_columns<T: Element>(
    storage: &[T],
    rows: &Layout,
    offsets: &[isize],
    results: &mut [T],
) -> Result<()> {
    let (count, work) = (offsets.len(), 4 * results.len());
    let per_task = threads::items_per_task(rows.size(), 4 * count) * count;
    threads::for_chunks(results, per_task, work, |start, chunk| {
        for_each_run(rows, start / count, chunk.len() / count, |done, len, first, pitch| {
            repeat_pattern(storage, offsets, (first, pitch), &mut chunk[done * count..][..len * count])
        });
        Ok(())
    })
}

/// Copies the `piece` that starts at each position. Inlined, its loops would keep their state on the stack.
#[inline(never)]
fn copy_pieces<T: Element>(
    storage: &[T],
    piece: &Layout,
    positions: impl Iterator<Item = usize>,
    target: &mut [T],
) {
    #[inline(always)]
    fn copy_runs<T: Element>(
        storage: &[T],
        len: usize,
        positions: impl Iterator<Item = usize>,
        target: &mut [T],
    ) {
        for (target, position) in target.chunks_exact_mut(len).zip(positions) {
            target.copy_from_slice(&storage[position..position + len]);
        }
    }
    // A known length needs no call.
    match (piece.size(), piece.is_contiguous()) {
        (1, _) => target.iter_mut().zip(positions).for_each(|(value, position)| *value = storage[position]),
        (2, true) => copy_runs(storage, 2, positions, target),
        (3, true) => copy_runs(storage, 3, positions, target),
        (4, true) => copy_runs(storage, 4, positions, target),
        (len, true) => copy_runs(storage, len, positions, target),
        (len, false) if piece.rank() == 1 => {
            for (target, position) in target.chunks_exact_mut(len).zip(positions) {
                for (step, value) in (0..).zip(target) {
                    *value = storage[position.wrapping_add_signed(step * piece.strides()[0])];
                }
            }
        }
        (len, false) => {
            for (target, position) in target.chunks_exact_mut(len).zip(positions) {
                let layout = Layout::new(piece.shape().into(), piece.strides().into(), position);
                gather_run(cast_slice(storage), T::DTYPE, &layout, 0, cast_slice_mut(target));
            }
        }
    }
}

/// Updates the output in place, in index order. Every index is checked before anything is written.
pub(crate) fn scatter(
    (axis, fold): (usize, Option<ReduceOp>),
    updates: View,
    indices: &[View],
    output: &mut Output,
) -> Result<()> {
    let (layout, dtype) = (Layout::row_major(output.shape), output.dtype);
    let offsets = Indices { op: "scatter", arrays: indices, layout: &layout, axis }.offsets()?;
    if updates.layout.size() == 0 {
        return Ok(());
    }
    let rows = updates.untransposed()?;
    let places = Places {
        updates: rows.view(),
        offsets: &offsets,
        row_len: output.shape[axis..].iter().product(),
        piece_len: output.shape[axis + indices.len()..].iter().product(),
    };
    let Some(op) = fold else {
        return with_bits!(dtype, T => places.update(dtype, output.values(), |_, new: T| new));
    };
    /// Fewer updates to a place round no worse than a sum does.
    const CROWD: usize = 128;
    let is_wide = match op {
        ReduceOp::Sum => updates.layout.size() <= BLOCK || is_crowded(&offsets, CROWD),
        _ => op == ReduceOp::Prod,
    };
    if is_wide && dtype.is_inexact() && dtype != DType::F64 {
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
                        for (old, &new) in own[place..][..piece_len].iter_mut().zip(piece) {
                            *old = combine(*old, new);
                        }
                    }
                }
            }
            Ok(())
        })
    }
}
