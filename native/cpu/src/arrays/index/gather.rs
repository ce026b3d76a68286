//! Copies the elements that index arrays name.

use super::offsets::{AlongRows, Indices};
use crate::arrays::pieces::copy_each;
use crate::arrays::reader::BLOCK;
use crate::arrays::runs::{
    LONG_BYTES, copy_by_vectors, copy_inline, for_each_run, gather as gather_run, repeat_pattern,
};
use crate::memory::Scratch;
use crate::simd::caches::caches;
use crate::simd::isa::prefetch;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Element, Layout, Result, shape};

/// So many elements are copied before their offsets could be listed.
const FEW: usize = 512;

pub(crate) fn gather(axis: usize, source: View, indices: &[View], output: &mut Output) -> Result<()> {
    if let [only] = indices
        && (1..=FEW).contains(&output.size())
        && let (Some(values @ [_, ..]), Some(positions)) =
            (source.contiguous_bytes(), only.contiguous_bytes())
    {
        let sizes = [source.shape()[axis], source.shape()[axis + 1..].iter().product()];
        return with_bits!(source.dtype, T => take_few::<T>(cast_slice(values), sizes, cast_slice(positions), output.values()));
    }
    let (size, outer) = (output.size(), source.layout.select(0..axis));
    let piece = source.layout.select(axis + indices.len()..source.layout.rank()).coalesced();
    if size > 0
        && piece.is_contiguous()
        && let Some([lines, columns]) = crossed(axis, source.layout, indices)?
    {
        let (rows, len) = ((&outer, &lines[..]), piece.size());
        return with_bits!(source.dtype, T => match long_runs(&columns, len) {
            Some(runs) => copy_stretches::<T>(source.storage(), rows, runs, output.values()),
            None => pick_pieces::<T>(source.storage(), rows, (&columns, len), output.values()),
        });
    }
    let indices = Indices::new("gather", indices, source.layout, axis);
    // Offsets that serve once are used while they are in the cache.
    let kept = (outer.size() > 1 || size == 0).then(|| indices.offsets()).transpose()?;
    if size == 0 {
        return Ok(());
    }
    let (count, len, work) = (indices.count(), piece.size(), piece.size() * source.dtype.size() / 4 + 8);
    if let Some(along) = indices.along_rows().filter(|_| size == count) {
        return with_bits!(source.dtype, T => pick_along::<T>(source.storage(), outer.offset(), &along, output.values()));
    }
    if let Some(runs) = kept.as_deref().filter(|_| piece.is_contiguous()).and_then(|all| long_runs(all, len))
    {
        return with_bits!(source.dtype, T => copy_stretches::<T>(source.storage(), (&outer, &[0]), runs, output.values()));
    }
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

/// Each row of the values has `count` pieces of a length.
fn take_few<T: Element>(
    mut values: &[T],
    [count, len]: [usize; 2],
    positions: &[i64],
    mut results: &mut [T],
) -> Result<()> {
    while !results.is_empty() {
        for (at, &position) in positions.iter().enumerate() {
            let start = shape::index("gather", position, count)? * len;
            if len == 1 {
                results[at] = values[start];
            } else {
                results[at * len..][..len].copy_from_slice(&values[start..][..len]);
            }
        }
        (values, results) = (&values[count * len..], &mut results[positions.len() * len..]);
    }
    Ok(())
}

/// Checks each position as it uses it, so that no offsets are listed.
fn pick_along<T: Element>(storage: &[T], origin: usize, along: &AlongRows, results: &mut [T]) -> Result<()> {
    const WORK: usize = 6;
    let (size, per_task) = (results.len(), threads::items_per_task(results.len(), WORK));
    threads::for_chunks(
        results,
        per_task.next_multiple_of(along.width().min(per_task)),
        size.saturating_mul(WORK),
        |start, chunk| {
            along.for_each_run(
                start..start + chunk.len(),
                #[inline(always)]
                |offset, first, positions| {
                    let row = &storage[origin.wrapping_add(offset)..][..along.len];
                    for (result, &position) in chunk[first - start..].iter_mut().zip(positions) {
                        *result = row[AlongRows::place("gather", position, row.len())?];
                    }
                    Ok(())
                },
            )
        },
    )
}

/// Elements that follow each other in a row of the source and in one of the results.
struct Run {
    source: isize,
    target: usize,
    len: usize,
}

/// The offsets along two axes, if the indices cross a column of positions with a row of them, as those of padding and resizing do.
fn crossed(axis: usize, layout: &Layout, indices: &[View]) -> Result<Option<[Scratch<isize>; 2]>> {
    let [lines, columns] = indices else { return Ok(None) };
    if !matches!((lines.layout.strides(), columns.layout.strides()), ([_, 0], [0, _])) || columns.width() < 16
    {
        return Ok(None);
    }
    let offsets = |side: usize| {
        let own = indices[side].layout.select([side]);
        Indices::new("gather", &[indices[side].with(&own)], layout, axis + side).offsets()
    };
    Ok(Some([offsets(0)?, offsets(1)?]))
}

/// The runs of neighbouring pieces, if most lie in long ones, as in padding or in a range of columns.
fn long_runs(offsets: &[isize], piece: usize) -> Option<Vec<Run>> {
    let (runs, mut end) = (|| offsets.chunk_by(|&offset, &next| offset + piece as isize == next), 0);
    let run = |own: &[isize]| {
        end += own.len() * piece;
        Run { source: own[0], target: end - own.len() * piece, len: own.len() * piece }
    };
    (offsets.len() >= 16 && runs().nth(offsets.len() / 4).is_none()).then(|| runs().map(run).collect())
}

/// The same runs of each line of every row. Those of one element come last, which keeps the branches easy to foresee.
fn copy_stretches<T: Element>(
    storage: &[T],
    (rows, lines): (&Layout, &[isize]),
    runs: Vec<Run>,
    results: &mut [T],
) -> Result<()> {
    let ((singles, runs), rows): ((Vec<_>, Vec<_>), _) =
        (runs.into_iter().partition(|run| run.len == 1), rows.coalesced());
    let (count, size) = (rows.size() * lines.len(), results.len());
    let len = size / count;
    threads::for_chunks(
        results,
        threads::items_per_task(count, len + 16) * len,
        size + 16 * count,
        |start, chunk| {
            let (row, mut line) = (start / len / lines.len(), start / len % lines.len());
            let (touched, mut targets) =
                ((line + chunk.len() / len).div_ceil(lines.len()), chunk.chunks_exact_mut(len));
            dispatch!(simd => for_each_run(&rows, row, touched, #[inline(always)] |_, count, first, pitch| {
                for row in 0..count as isize {
                    for (&offset, results) in lines[std::mem::take(&mut line)..].iter().zip(&mut targets) {
                        let origin = first.wrapping_add_signed(row * pitch + offset);
                        for run in &runs {
                            let source = &storage[origin.wrapping_add_signed(run.source)..][..run.len];
                            copy_inline(simd, cast_slice(source), cast_slice_mut(&mut results[run.target..][..run.len]));
                        }
                        for run in &singles {
                            results[run.target] = storage[origin.wrapping_add_signed(run.source)];
                        }
                    }
                }
            }));
            Ok(())
        },
    )
}

/// The same pieces of each line of every row. A line that comes again is copied whole.
fn pick_pieces<T: Element>(
    storage: &[T],
    (rows, lines): (&Layout, &[isize]),
    (columns, piece): (&[isize], usize),
    results: &mut [T],
) -> Result<()> {
    let (len, work) = (columns.len() * piece, columns.len() * (2 + piece * size_of::<T>() / 4));
    let count = results.len() / len;
    threads::for_chunks(results, threads::items_per_task(count, work) * len, count * work, |start, chunk| {
        let mut previous: Option<(usize, &[T])> = None;
        for (line, target) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
            let origin = rows.position(line / lines.len()).wrapping_add_signed(lines[line % lines.len()]);
            match previous {
                Some((before, made)) if before == origin => target.copy_from_slice(made),
                _ => {
                    let sources =
                        columns.iter().map(|&offset| &storage[origin.wrapping_add_signed(offset)..]);
                    copy_each(piece, sources.zip(target.chunks_exact_mut(piece)))
                }
            }
            previous = Some((origin, target));
        }
        Ok(())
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
    positions: impl Iterator<Item = usize> + Clone,
    target: &mut [T],
) {
    const ROWS_AHEAD: usize = 16;
    match (piece.size(), piece.is_contiguous()) {
        (1, _) => target.iter_mut().zip(positions).for_each(|(value, position)| *value = storage[position]),
        // The C library's string instruction is slow to start on rows that are in no cache.
        (len, true) if len * size_of::<T>() >= LONG_BYTES && size_of_val(storage) > 4 * caches().second => {
            for (target, position) in target.chunks_exact_mut(len).zip(positions) {
                copy_by_vectors(cast_slice(&storage[position..][..len]), cast_slice_mut(target));
            }
        }
        // Short rows that are in no cache would be waited for one by one.
        (len, true) if size_of_val(storage) > caches().second => {
            let mut later = positions.clone().skip(ROWS_AHEAD);
            let sources = positions.map(|position| {
                if let Some(next) = later.next() {
                    [next, next + len / 2, next + len - 1]
                        .into_iter()
                        .for_each(|at| prefetch(storage.as_ptr().wrapping_add(at)));
                }
                &storage[position..position + len]
            });
            copy_each(len, sources.zip(target.chunks_exact_mut(len)))
        }
        (len, true) => copy_each(
            len,
            positions.map(|position| &storage[position..position + len]).zip(target.chunks_exact_mut(len)),
        ),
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
