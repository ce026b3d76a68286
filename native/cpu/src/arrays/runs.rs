//! Walks the elements of a layout in row-major order.

use crate::arrays::pieces::copy_strided;
use crate::simd::F32s;
use crate::simd::Simd;
use crate::threads::Shared;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use corten_base::{DType, Layout};

/// Shorter rows cost more to walk to than to copy.
const SHORTEST_RUN: usize = 12;

/// The most elements in a pattern of short axes.
const PATTERN: usize = 256;

/// A run of up to so many is copied as a piece of a fixed size, which needs no call.
pub(crate) const PIECE_BYTES: usize = 384;

/// From about here on, the C library copies with one string instruction.
pub(crate) const LONG_BYTES: usize = 2048;

/// Copies a layout's elements from the row-major index `start` on.
pub(crate) fn gather(bytes: &[u8], dtype: DType, layout: &Layout, start: usize, target: &mut [u8]) {
    with_bits!(dtype, T => gather_typed::<T>(cast_slice(bytes), layout, start, cast_slice_mut(target)));
}

/// The last axes, if they are short, make a pattern that is repeated along the others.
fn gather_typed<T: Pod>(storage: &[T], layout: &Layout, start: usize, target: &mut [T]) {
    let (shape, mut split) = (layout.shape(), layout.rank() - 1);
    let mut unit = shape[split];
    let (bytes, stride) = (unit * size_of::<T>(), layout.strides()[split]);
    if (unit, stride) == (3, 1)
        && split > 0
        && layout.strides()[split - 1] == -3
        && shape[split - 1] >= SHORTEST_RUN
        && target.len() >= 48
    {
        return by_units(storage, layout, (split, unit), start, target, |first, _, run| {
            mirror_colours(&storage[first + 3 - run.len()..first + 3], run)
        });
    }
    let has_pieces =
        split > 0 && (0..=1).contains(&stride) && bytes <= PIECE_BYTES && target.len() >= 4 * unit;
    if has_pieces && unit.max(shape[split - 1]) >= SHORTEST_RUN {
        return gather_pieces(storage, layout, start, target);
    }
    if stride == 0 && bytes > PIECE_BYTES {
        return spread_runs(storage, layout, start, target);
    }
    if split == 0 || unit >= SHORTEST_RUN || target.len() < 48 {
        return gather_runs(storage, layout, start, target);
    }
    while split > 1
        && shape[split - 1] < SHORTEST_RUN
        && unit * shape[split - 1] <= PATTERN.min(target.len() / 4)
    {
        (split, unit) = (split - 1, unit * shape[split - 1]);
    }
    let (mut pattern, mut known) = ([0; PATTERN], 1);
    for (&len, &stride) in shape[split..].iter().zip(&layout.strides()[split..]).rev() {
        (known..known * len).for_each(|at| pattern[at] = pattern[at - known] + stride);
        known *= len;
    }
    by_units(storage, layout, (split, unit), start, target, |first, stride, run| match unit {
        3 if stride == 1 => {
            interleave_colours([0, 1, 2].map(|at| &storage[first.wrapping_add_signed(pattern[at])..]), run)
        }
        _ => repeat_pattern(storage, &pattern[..unit], (first, stride), run),
    })
}

/// The axes from `split` on make a unit of elements. `copy` gets runs of whole ones, with their first position and stride.
#[inline(always)]
fn by_units<T: Pod>(
    storage: &[T],
    layout: &Layout,
    (split, unit): (usize, usize),
    start: usize,
    target: &mut [T],
    copy: impl Fn(usize, isize, &mut [T]),
) {
    let (head, rest) = target.split_at_mut(start.next_multiple_of(unit) - start);
    let (body, tail) = rest.split_at_mut(rest.len() / unit * unit);
    gather_runs(storage, layout, start, head);
    gather_runs(storage, layout, start + head.len() + body.len(), tail);
    for_each_outer_run(layout, split, start.div_ceil(unit), body.len() / unit, |done, len, first, stride| {
        copy(first, stride, &mut body[done * unit..][..len * unit])
    });
}

/// For short rows of one value, or of neighbours. Each is written as a whole piece, whose end the next rows overwrite.
fn gather_pieces<T: Pod>(storage: &[T], layout: &Layout, start: usize, target: &mut [T]) {
    let last = layout.rank() - 1;
    let (len, repeats) = (layout.shape()[last], layout.strides()[last] == 0);
    let (bytes, write): (usize, WritePieces<T>) = match len * size_of::<T>() {
        ..=16 => (16, write_pieces::<T, 16>),
        17..=32 => (32, write_pieces::<T, 32>),
        33..=64 => (64, write_pieces::<T, 64>),
        65..=128 => (128, write_pieces::<T, 128>),
        129..=192 => (192, write_pieces::<T, 192>),
        193..=256 => (256, write_pieces::<T, 256>),
        _ => (PIECE_BYTES, write_pieces::<T, PIECE_BYTES>),
    };
    let (head, rest) = target.split_at_mut(start.next_multiple_of(len) - start);
    let rows = (rest.len() + len).saturating_sub(bytes / size_of::<T>()) / len;
    for_each_outer_run(layout, last, start.div_ceil(len), rows, |done, count, first, pitch| {
        write(storage, (first, pitch), [count, len], repeats, &mut rest[done * len..])
    });
    gather_runs(storage, layout, start + head.len() + rows * len, &mut rest[rows * len..]);
    gather_runs(storage, layout, start, head);
}

type WritePieces<T> = fn(&[T], (usize, isize), [usize; 2], bool, &mut [T]);

fn write_pieces<T: Pod, const BYTES: usize>(
    storage: &[T],
    (first, pitch): (usize, isize),
    [count, len]: [usize; 2],
    repeats: bool,
    target: &mut [T],
) {
    /// Inlined, it would merge with the other copy into one call of the C library.
    #[cold]
    #[inline(never)]
    fn copy_last<T: Pod>(source: &[T], target: &mut [T]) {
        target[..source.len()].copy_from_slice(source);
    }
    let piece = BYTES / size_of::<T>();
    let target = target[..(count - 1) * len + piece].as_mut_ptr();
    dispatch!(_simd => {
        let (storage, mut position, mut next, pitch, len) = (storage, first, target, pitch, len);
        for _ in 0..count {
            // SAFETY: the slice above holds the piece of every row.
            let own = unsafe { std::slice::from_raw_parts_mut(next, BYTES / size_of::<T>()) };
            if repeats {
                own.fill(storage[position]);
            } else if position < storage.len().saturating_sub(own.len()) {
                own.copy_from_slice(&storage[position..position + own.len()]);
            } else {
                copy_last(&storage[position..][..len], own);
            }
            (position, next) = (position.wrapping_add_signed(pitch), next.wrapping_add(len));
        }
    })
}

/// Pictures change between planes and pixels so often that both ways have loops which the compiler vectorizes.
fn interleave_colours<T: Pod>([red, green, blue]: [&[T]; 3], pixels: &mut [T]) {
    dispatch!(_simd => for (((pixel, &red), &green), &blue) in pixels.as_chunks_mut().0.iter_mut().zip(red).zip(green).zip(blue) {
        *pixel = [red, green, blue];
    })
}

fn mirror_colours<T: Pod>(pixels: &[T], mirrored: &mut [T]) {
    dispatch!(_simd => for (to, &[red, green, blue]) in mirrored.as_chunks_mut().0.iter_mut().zip(pixels.as_chunks().0.iter().rev()) {
        *to = [red, green, blue];
    })
}

#[inline(never)]
pub(crate) fn pick<T: Pod, const COLOURS: usize>(pixels: &[T], plane: &mut [T]) {
    // The last pixel may lack its other colours.
    plane[plane.len() - 1] = pixels[COLOURS * (plane.len() - 1)];
    dispatch!(_simd => for (value, pixel) in plane.iter_mut().zip(pixels.as_chunks::<COLOURS>().0) {
        *value = pixel[0];
    })
}

/// Copies the elements at some offsets from each of evenly spaced positions.
#[inline(never)]
pub(crate) fn repeat_pattern<T: Pod>(
    storage: &[T],
    pattern: &[isize],
    positions: (usize, isize),
    target: &mut [T],
) {
    // The commonest patterns are unrolled.
    match *pattern {
        [a] => repeat_unrolled(storage, &[a], positions, target),
        [a, b] => repeat_unrolled(storage, &[a, b], positions, target),
        [a, b, c] => repeat_unrolled(storage, &[a, b, c], positions, target),
        [a, b, c, d] => repeat_unrolled(storage, &[a, b, c, d], positions, target),
        _ => repeat_unrolled(storage, pattern, positions, target),
    }
}

#[inline(always)]
fn repeat_unrolled<T: Pod>(
    storage: &[T],
    pattern: &[isize],
    (mut position, stride): (usize, isize),
    target: &mut [T],
) {
    for piece in target.chunks_exact_mut(pattern.len()) {
        piece
            .iter_mut()
            .zip(pattern)
            .for_each(|(value, &offset)| *value = storage[position.wrapping_add_signed(offset)]);
        position = position.wrapping_add_signed(stride);
    }
}

/// On AMD's CPUs that instruction is several times slower where the target lies just past the source in its page.
fn copy_long(source: &[u8], target: &mut [u8]) {
    if (1..64).contains(&(target.as_ptr().addr().wrapping_sub(source.as_ptr().addr()) % 4096)) {
        copy_by_vectors(source, target)
    } else {
        target.copy_from_slice(source)
    }
}

pub(crate) fn copy_by_vectors(source: &[u8], target: &mut [u8]) {
    dispatch!(simd => copy_inline(simd, source, target))
}

/// The last vector overlaps the one before.
#[inline(always)]
pub(crate) fn copy_inline<S: Simd>(simd: S, source: &[u8], target: &mut [u8]) {
    let (mut held, len) = (F32s::splat(simd, 0.0), S::BYTES);
    let Some(last) = source.len().checked_sub(len) else { return target.copy_from_slice(source) };
    for (from, to) in source.chunks_exact(len).zip(target.chunks_exact_mut(len)) {
        // The hint also keeps the compiler from making a call of the loop.
        crate::simd::isa::prefetch(from.as_ptr().wrapping_add(1024));
        cast_slice_mut(held.as_mut_slice()).copy_from_slice(from);
        to.copy_from_slice(cast_slice(held.as_slice()));
    }
    target[last..][..len].copy_from_slice(&source[last..][..len]);
}

/// For long rows of one value each.
fn spread_runs<T: Pod>(storage: &[T], layout: &Layout, start: usize, target: &mut [T]) {
    dispatch!(_simd => for_each_run(layout, start, target.len(), #[inline(always)] |done, len, position, _| {
        let (run, value, piece) = (&mut target[done..done + len], storage[position], 128 / size_of::<T>());
        if len < piece {
            return run.fill(value);
        }
        // The last piece overlaps the one before.
        (0..len).step_by(piece).for_each(|at| run[at.min(len - piece)..][..piece].fill(value));
    }))
}

fn gather_runs<T: Pod>(storage: &[T], layout: &Layout, start: usize, target: &mut [T]) {
    for_each_run(layout, start, target.len(), |done, len, position, stride| {
        let run = &mut target[done..done + len];
        match stride {
            0 => run.fill(storage[position]),
            1 if size_of_val(run) >= LONG_BYTES => {
                copy_long(cast_slice(&storage[position..position + len]), cast_slice_mut(run))
            }
            1 if len > 4 => run.copy_from_slice(&storage[position..position + len]),
            -1 => run
                .iter_mut()
                .zip(storage[position + 1 - len..=position].iter().rev())
                .for_each(|(to, from)| *to = *from),
            2 if len >= 16 => pick::<T, 2>(&storage[position..], run),
            3 if len >= 64 => pick::<T, 3>(&storage[position..], run),
            4 if len >= 64 => pick::<T, 4>(&storage[position..], run),
            // SAFETY: this thread alone has the run.
            _ if len >= 32 => unsafe {
                copy_strided((storage, position, stride), len, (&Shared::new(run), 0, 1))
            },
            _ => {
                for (step, value) in run.iter_mut().enumerate() {
                    *value = storage[position.wrapping_add_signed(step as isize * stride)];
                }
            }
        }
    });
}

/// Walks `count` elements of a layout of rank 1 or more from the row-major index `start`, one run along the
/// last axis at a time. `visit` gets the number of elements before the run, its length, position and stride.
#[inline(always)]
pub(crate) fn for_each_run(
    layout: &Layout,
    start: usize,
    count: usize,
    visit: impl FnMut(usize, usize, usize, isize),
) {
    for_each_outer_run(layout, layout.rank(), start, count, visit)
}

/// [`for_each_run`] over so many first axes, with the others at zero.
#[inline(always)]
fn for_each_outer_run(
    layout: &Layout,
    axes: usize,
    start: usize,
    count: usize,
    mut visit: impl FnMut(usize, usize, usize, isize),
) {
    if count == 0 {
        return;
    }
    let (shape, strides, last) = (layout.shape(), layout.strides(), axes - 1);
    let position_of = |index: usize| layout.position(index * shape[axes..].iter().product::<usize>());
    if last == 0 {
        return visit(0, count, layout.offset().wrapping_add_signed(start as isize * strides[0]), strides[0]);
    }
    let (row_len, stride, rows, row_stride) =
        (shape[last], strides[last], shape[last - 1], strides[last - 1]);
    let (planes, plane_stride) = if last > 1 { (shape[last - 2], strides[last - 2]) } else { (1, 0) };
    let (mut column, mut row, mut plane, mut row_position) = match start {
        0 => (0, 0, 0, layout.offset()),
        _ if last == 1 => {
            let row = start / row_len;
            (start % row_len, row, 0, layout.offset().wrapping_add_signed(row as isize * row_stride))
        }
        _ => {
            let (line, column) = (start / row_len, start % row_len);
            (column, line % rows, line / rows % planes, position_of(start - column))
        }
    };
    let mut done = 0;
    loop {
        let len = (row_len - column).min(count - done);
        visit(done, len, row_position.wrapping_add_signed(column as isize * stride), stride);
        done += len;
        if done == count {
            return;
        }
        (column, row) = (0, row + 1);
        if row < rows {
            row_position = row_position.wrapping_add_signed(row_stride);
        } else if plane + 1 < planes {
            (row, plane) = (0, plane + 1);
            row_position = row_position.wrapping_add_signed(plane_stride - (rows as isize - 1) * row_stride);
        } else {
            (row, plane, row_position) = (0, 0, position_of(start + done));
        }
    }
}
