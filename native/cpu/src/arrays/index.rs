//! Reading and updating elements at positions that index arrays give.

use crate::arrays::convert::convert;
use crate::arrays::reader::{BLOCK, Reader, gather as gather_run};
use crate::math::totals::Inexact;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Bool, DType, Element, Layout, ReduceOp, Result, shape};

/// The storage offset that each position of the index arrays names, on the axes from `axis` on.
fn offsets(op: &'static str, layout: &Layout, axis: usize, indices: &[View]) -> Result<Scratch<isize>> {
    let count = indices[0].layout.size();
    let mut offsets = Scratch::<isize>::new(count)?;
    let work = 8 * indices.len();
    threads::for_chunks(&mut offsets, threads::items_per_task(count, work), count * work, |start, chunk| {
        chunk.fill(0);
        for (axis, index) in (axis..).zip(indices) {
            let (size, stride) = (layout.shape()[axis], layout.strides()[axis]);
            let mut reader = Reader::new(*index, DType::I64);
            for (start, block) in (start..).step_by(BLOCK).zip(chunk.chunks_mut(BLOCK)) {
                let values = reader.read(start, block.len())?;
                for (offset, &value) in block.iter_mut().zip(values) {
                    *offset += shape::index(op, value, size)? as isize * stride;
                }
            }
        }
        Ok(())
    })?;
    Ok(offsets)
}

pub(crate) fn gather(axis: usize, source: View, indices: &[View], output: &mut Output) -> Result<()> {
    let offsets = &*offsets("gather", source.layout, axis, indices)?;
    let size = output.size();
    if size == 0 {
        return Ok(());
    }
    let outer = source.layout.select(0..axis);
    let piece = source.layout.select(axis + indices.len()..source.layout.rank()).coalesced();
    let per_task = threads::items_per_task(size / piece.size(), piece.size() + 8) * piece.size();
    with_bits!(source.dtype, T => {
        let storage = source.storage::<T>();
        threads::for_chunks(output.values::<T>(), per_task, 2 * size, |start, mut chunk| {
            let (mut row, mut first) = (start / piece.size() / offsets.len(), start / piece.size() % offsets.len());
            while !chunk.is_empty() {
                let run;
                (run, chunk) = chunk.split_at_mut(chunk.len().min((offsets.len() - first) * piece.size()));
                let base = outer.position(row);
                let positions = offsets[first..].iter().map(|&offset| base.wrapping_add_signed(offset));
                copy_pieces(storage, &piece, positions, run);
                (row, first) = (row + 1, 0);
            }
            Ok(())
        })
    })
}

/// Copies the `piece` that starts at each position.
fn copy_pieces<T: Element>(
    storage: &[T],
    piece: &Layout,
    positions: impl Iterator<Item = usize>,
    target: &mut [T],
) {
    if piece.size() == 1 {
        return target.iter_mut().zip(positions).for_each(|(value, position)| *value = storage[position]);
    }
    for (target, position) in target.chunks_exact_mut(piece.size()).zip(positions) {
        if piece.is_contiguous() {
            target.copy_from_slice(&storage[position..position + target.len()]);
        } else {
            let layout = Layout::new(piece.shape().into(), piece.strides().into(), position);
            gather_run(cast_slice(storage), T::DTYPE, &layout, 0, cast_slice_mut(target));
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
    let offsets = offsets("scatter", &layout, axis, indices)?;
    if updates.layout.size() == 0 {
        return Ok(());
    }
    let places = Places {
        offsets: &offsets,
        row_len: output.shape[axis..].iter().product(),
        piece_len: output.shape[axis + indices.len()..].iter().product(),
    };
    let Some(op) = fold else {
        return with_bits!(dtype, T => places.update(Reader::new(updates, dtype), output.values(), |_, new: T| new));
    };
    /// Fewer updates to a place round no worse than a sum does.
    const CROWD: usize = 128;
    let is_wide = match op {
        ReduceOp::Sum => updates.layout.size() <= BLOCK || is_crowded(&offsets, CROWD),
        _ => op == ReduceOp::Prod,
    };
    if is_wide && dtype.is_inexact() && dtype != DType::F64 {
        return with_inexact!(dtype, T => places.update_widely::<T>(op, Reader::new(updates, T::DTYPE), output));
    }
    with_fold!(op, dtype, T, _identity, combine => {
        let reader = Reader::new(updates, T::DTYPE);
        if dtype == T::DTYPE {
            return places.update(reader, output.values::<T>(), combine);
        }
        let mut wide = Scratch::<T>::new(layout.size())?;
        convert(dtype, output.bytes, T::DTYPE, cast_slice_mut(&mut wide));
        places.update(reader, &mut wide, combine)?;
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
    offsets: &'a [isize],
    row_len: usize,
    piece_len: usize,
}

impl Places<'_> {
    /// Folds in double precision, into a copy of the pieces that are named.
    fn update_widely<T: Inexact>(&self, op: ReduceOp, updates: Reader, output: &mut Output) -> Result<()> {
        let (dtype, piece_len, slots) = (output.dtype, self.piece_len, self.row_len / self.piece_len);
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
            (Places { offsets, row_len: count * piece_len, piece_len }, output.size() / self.row_len);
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
        match op {
            ReduceOp::Sum => compact.update(updates, &mut totals, |total, value: T| total + value.widen())?,
            _ => compact.update(updates, &mut totals, |total, value: T| total * value.widen())?,
        }
        for (bytes, totals) in pieces().zip(totals.chunks(piece_len)) {
            piece.iter_mut().zip(totals).for_each(|(value, &total)| *value = T::narrow(total));
            convert(T::DTYPE, cast_slice(&piece), dtype, &mut output.bytes[bytes]);
        }
        Ok(())
    }

    fn update<T: Element, A: Copy>(
        &self,
        mut updates: Reader,
        target: &mut [A],
        combine: impl Fn(A, T) -> A,
    ) -> Result<()> {
        let mut done = 0;
        for row in target.chunks_exact_mut(self.row_len) {
            for offsets in self.offsets.chunks(BLOCK.div_ceil(self.piece_len)) {
                let block: &[T] = cast_slice(updates.read_bytes(done, offsets.len() * self.piece_len)?);
                for (&offset, piece) in offsets.iter().zip(block.chunks_exact(self.piece_len)) {
                    for (old, &new) in row[offset as usize..][..self.piece_len].iter_mut().zip(piece) {
                        *old = combine(*old, new);
                    }
                }
                done += block.len();
            }
        }
        Ok(())
    }
}

pub(crate) fn nonzero(mask: View, output: &mut Output) -> Result<()> {
    let (size, mut reader) = (mask.layout.size(), Reader::new(mask, DType::Bool));
    let mut rows = output.values::<i64>().chunks_exact_mut(mask.layout.rank());
    for start in (0..size).step_by(BLOCK) {
        let block = reader.read::<Bool>(start, BLOCK.min(size - start))?;
        for ((mut index, _), row) in (start..).zip(block).filter(|(_, value)| value.0 != 0).zip(&mut rows) {
            for (coordinate, &len) in row.iter_mut().zip(mask.shape()).skip(1).rev() {
                (*coordinate, index) = ((index % len) as i64, index / len);
            }
            row[0] = index as i64;
        }
    }
    Ok(())
}
