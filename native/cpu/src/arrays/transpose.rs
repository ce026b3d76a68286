//! Row-major copies of column-major matrices.

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::pieces::copy_rows;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::prefetch;
use crate::simd::stream::{self, Fence, STREAMED_BYTES};
use crate::{View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Element, Result};

const STAGED_COLUMNS: usize = 128;

/// Works in strips. Through the caches, a strip has few rows, so that they are
/// written in order. Past the caches it has many, so that the source is read in order.
pub(crate) fn transpose<T: Real>(input: View, output: &mut [T]) -> Result<()> {
    let columns = input.width();
    let rows = input.shape()[input.layout.rank() - 2];
    if rows * columns <= threads::GRAIN / 2 {
        return for_matrices(input, output, 2, &|source, matrix| {
            MatrixMut::new(matrix, columns).copy_from(source);
            Ok(())
        });
    }
    let is_streamed = 2 * size_of_val(output) >= STREAMED_BYTES
        && columns >= STAGED_COLUMNS
        && cfg!(target_arch = "x86_64");
    let height = if is_streamed { (rows / threads::count()).clamp(16, 512).next_multiple_of(16) } else { 16 };
    let per_task = threads::items_per_task(rows.div_ceil(height), 2 * height * columns) * height * columns;
    for_matrices(input, output, 2, &|source, matrix| {
        threads::for_chunks(matrix, per_task, 2 * rows * columns, |start, chunk| {
            let fence = is_streamed.then(|| Fence);
            for (first, strip) in (start / columns..).step_by(height).zip(chunk.chunks_mut(height * columns))
            {
                let mut strip = MatrixMut::new(strip, columns);
                let source = source.block(first..first + strip.rows(), 0..columns);
                match &fence {
                    Some(fence) if strip.can_stream() => strip.stream_from(fence, source),
                    Some(fence) => stream_staged(fence, source, strip)?,
                    None => strip.copy_from(source),
                }
            }
            Ok(())
        })
    })
}

/// For elements of which `N` make a word. Those of neighbouring columns are joined, and the words are transposed as floats.
pub(crate) fn transpose_narrow<T: Element, const N: usize>(input: View, output: &mut [T]) -> Result<()> {
    const HEIGHT: usize = 64;
    const WORDS: usize = 32;
    let (columns, rows) = (input.width(), input.shape()[input.layout.rank() - 2]);
    let per_task = threads::items_per_task(rows.div_ceil(HEIGHT), 2 * HEIGHT * columns) * HEIGHT * columns;
    for_matrices(input, output, 2, &|source, matrix| {
        let lines = source.transposed();
        threads::for_chunks(matrix, per_task, 2 * rows * columns, |start, chunk| {
            let mut room = Scratch::<f32>::new(2 * HEIGHT * WORDS)?;
            let (joined, turned) = room.split_at_mut(HEIGHT * WORDS);
            for (first, strip) in (start / columns..).step_by(HEIGHT).zip(chunk.chunks_mut(HEIGHT * columns))
            {
                let height = strip.len() / columns;
                for column in (0..columns).step_by(WORDS * N) {
                    let own = lines.block(column..columns.min(column + WORDS * N), first..first + height);
                    let words = own.rows().div_ceil(N);
                    dispatch!(_simd => for (word, line) in joined.chunks_exact_mut(HEIGHT).take(words).enumerate() {
                        join::<T, N>(own, word * N, &mut cast_slice_mut::<f32, T>(line).as_chunks_mut().0[..height]);
                    });
                    MatrixMut::new(&mut turned[..height * words], words).copy_from(
                        Matrix::row_major(joined, WORDS, HEIGHT).block(0..words, 0..height).transposed(),
                    );
                    copy_rows(
                        (cast_slice(turned), words * N),
                        [height, own.rows()],
                        (&mut strip[column..], columns),
                    );
                }
            }
            Ok(())
        })
    })
}

/// Interleaves the lines from `first` on. The last stands in for those that are missing.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn join<T: Element, const N: usize>(lines: Matrix<T>, first: usize, words: &mut [[T; N]]) {
    let mut own = [&[][..]; N];
    for part in 0..N {
        own[part] = &lines.row((first + part).min(lines.rows() - 1))[..words.len()];
        // Each line is a stream of its own, and they are too many for the CPU to follow.
        prefetch(own[part].as_ptr_range().end.wrapping_add(words.len() - 1));
        prefetch(own[part].as_ptr_range().end);
    }
    for at in 0..words.len() {
        for part in 0..N {
            words[at][part] = own[part][at];
        }
    }
}

type Turn<'a, T> = &'a (dyn Fn(Matrix<T>, &mut [T]) -> Result<()> + Sync);

/// Small matrices go many to a task. `work` is the cost of one element.
fn for_matrices<T: Element>(input: View, output: &mut [T], work: usize, turn: Turn<T>) -> Result<()> {
    let (size, len) = (output.len(), input.shape()[input.layout.rank() - 2] * input.width());
    threads::for_chunks(
        output,
        threads::items_per_task(size / len, work * len) * len,
        work * size,
        |start, chunk| {
            (start / len..)
                .zip(chunk.chunks_exact_mut(len))
                .try_for_each(|(index, matrix)| turn(Matrix::in_batch(input, index), matrix))
        },
    )
}

/// Transposes into a buffer first, whose rows are long enough to be streamed wherever they start.
fn stream_staged<T: Real>(fence: &Fence, source: Matrix<T>, mut target: MatrixMut<T>) -> Result<()> {
    let (rows, line) = (source.rows(), 64 / size_of::<T>());
    let mut buffer = Scratch::new(rows * (STAGED_COLUMNS + line))?;
    let mut staged = MatrixMut::new(&mut buffer, STAGED_COLUMNS + line);
    for first in (0..source.columns()).step_by(STAGED_COLUMNS) {
        // Pieces overlap, so that each row's can be cut at cache lines.
        let end = source.columns().min(first + STAGED_COLUMNS + line);
        staged.block(0..rows, 0..end - first).copy_from(source.block(0..rows, first..end));
        for row in 0..rows {
            let skew = target.address(row, first).align_offset(64).min(line);
            let own =
                if first == 0 { 0 } else { end.min(first + skew) }..end.min(first + skew + STAGED_COLUMNS);
            let values = cast_slice(&staged.row(row)[own.start - first..own.end - first]);
            stream::copy(
                fence,
                values,
                bytemuck::cast_slice_mut(&mut target.row(row)[own]),
                [values.as_ptr(); 2],
            );
        }
    }
    Ok(())
}
