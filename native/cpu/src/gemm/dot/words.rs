//! The right operand as panels of words.

use super::kernels::{Dot, Panel, Parts, Word};
use crate::arrays::matrix::Matrix;
use crate::arrays::reader::Reader;
use crate::gemm::block::SMALL_BYTES;
use crate::gemm::pack::{Cells, fill_panel};
use crate::memory::{Buffer, Form, Keep, Scratch};
use crate::threads::Shared;
use crate::{View, threads};
use bytemuck::{Pod, cast_slice, cast_slice_mut, try_cast_slice};
use corten_base::Result;
use std::ops::Range;
use std::sync::Arc;

/// Fills words with the bytes of a row, and then with zeros.
pub(super) fn encode(parts: Parts, is_signed: bool, row: &[u8], words: &mut [Word]) {
    words[row.len() / if parts == Parts::Shorts { 2 } else { 4 }..].fill(0.0);
    if parts != Parts::Shorts {
        return cast_slice_mut(words)[..row.len()].copy_from_slice(row);
    }
    let shorts = cast_slice_mut::<Word, i16>(words).iter_mut().zip(row);
    dispatch!(_simd => for (short, &byte) in shorts {
        *short = if is_signed { (byte as i8).into() } else { byte.into() };
    });
}

/// The rows of a matrix as the words that they already are, if they are whole and aligned.
pub(super) fn in_place<'a>(parts: Parts, matrix: View<'a>) -> Option<Matrix<'a, Word>> {
    let (&[rows, len], &[pitch, 1], per_word) = (matrix.shape(), matrix.layout.strides(), parts.per_word())
    else {
        return None;
    };
    let sizes = [len, pitch.unsigned_abs(), matrix.layout.offset()];
    let are_whole = parts != Parts::Shorts && sizes.iter().all(|size| size.is_multiple_of(per_word));
    let words =
        try_cast_slice(&matrix.bytes[..matrix.bytes.len() / size_of::<Word>() * size_of::<Word>()]).ok()?;
    are_whole.then(|| {
        Matrix::new(words, sizes[2] / per_word, [rows, len / per_word], [pitch / per_word as isize, 1])
    })
}

/// A right operand. Each panel has a tile's worth of columns, with one row of words after another. Words of
/// [`Parts::Shorts`] are held as their two bytes, and widened as they are used.
pub(in crate::gemm) struct Panels {
    pub(super) dot: Dot,
    /// In words.
    pub(super) depth: usize,
    bytes: Scratch<u8>,
}

impl Panels {
    /// From a `(depth, columns)` matrix.
    pub(super) fn new(dot: Dot, matrix: View) -> Result<Panels> {
        let (len, columns, size) = (matrix.shape()[0], matrix.width(), dot.parts.held_size());
        let depth = len.div_ceil(dot.parts.per_word());
        let mut bytes = Scratch::lasting(depth * columns.next_multiple_of(dot.width) * size)?;
        if matrix.layout.strides()[0] != 1 {
            interleave_rows(dot, matrix, depth, &mut bytes)?;
            return Ok(Panels { dot, depth, bytes });
        }
        threads::for_chunks(
            &mut bytes,
            depth * dot.width * size,
            len * columns,
            |start, panel: &mut [u8]| {
                let own = start / size / depth..columns.min(start / size / depth + dot.width);
                if dot.parts != Parts::Shorts {
                    return transpose_columns(dot, matrix, own, cast_slice_mut(panel));
                }
                let mut words = Scratch::new(depth * dot.width)?;
                transpose_columns(dot, matrix, own, &mut words)?;
                dispatch!(_simd => for (byte, &short) in panel.iter_mut().zip(cast_slice::<Word, i16>(&words)) {
                    *byte = short as u8;
                });
                Ok(())
            },
        )?;
        Ok(Panels { dot, depth, bytes })
    }

    /// Those of a matrix that comes back unchanged are kept.
    pub(super) fn of(dot: Dot, matrix: View) -> Result<Arc<Panels>> {
        let (form, bytes) = (
            Form::WordPanels { per_word: dot.parts.per_word(), width: dot.width },
            matrix.layout.size() * matrix.dtype.size(),
        );
        let is_worth_keeping = bytes > SMALL_BYTES && matrix.width() >= dot.width;
        let kept = is_worth_keeping
            .then(|| matrix.derive_if(form, Keep::IfConstant { bytes }, || Panels::new(dot, matrix)));
        kept.transpose()?.flatten().map_or_else(|| Panels::new(dot, matrix).map(Arc::new), Ok)
    }

    /// Some rows of the panel whose first column is `column`, as they are held.
    pub(super) fn block(&self, column: usize, steps: Range<usize>) -> &[u8] {
        let size = self.dot.parts.held_size();
        &self.bytes[column * self.depth * size..]
            [steps.start * self.dot.width * size..steps.end * self.dot.width * size]
    }

    /// Such a block as a tile reads it, for so many columns.
    pub(super) fn ready<'a>(
        &self,
        block: &'a [u8],
        columns: usize,
        room: &'a mut Buffer,
    ) -> Result<Panel<'a>> {
        if self.dot.parts == Parts::Shorts {
            let words = cast_slice_mut(room.reserve(2 * block.len())?);
            encode(Parts::Shorts, true, block, words);
            return Ok(Panel { words, tail: &[], columns });
        }
        let step = self.dot.step * self.dot.width * size_of::<Word>();
        let (whole, rest) = block.split_at(block.len() / step * step);
        if rest.is_empty() {
            return Ok(Panel { words: cast_slice(whole), tail: &[], columns });
        }
        let tail = cast_slice_mut(room.reserve(step)?);
        encode(self.dot.parts, true, rest, tail);
        Ok(Panel { words: cast_slice(whole), tail, columns })
    }

    pub fn cells(&self) -> Cells<'_> {
        Cells {
            bytes: &self.bytes,
            size: self.dot.parts.held_size(),
            depth: self.depth,
            width: self.dot.width,
        }
    }
}

fn transpose_columns(dot: Dot, matrix: View, columns: Range<usize>, panel: &mut [Word]) -> Result<()> {
    let (len, depth, turned) = (matrix.shape()[0], panel.len() / dot.width, matrix.layout.select([1, 0]));
    if let Some(words) = in_place(dot.parts, matrix.with(&turned)) {
        fill_panel(words.block(columns, 0..depth).transposed(), panel, dot.width);
        return Ok(());
    }
    let (mut reader, mut lines) =
        (Reader::new(matrix.with(&turned), matrix.dtype), Scratch::new(columns.len() * depth)?);
    for (column, words) in columns.clone().zip(lines.chunks_exact_mut(depth)) {
        encode(dot.parts, true, reader.read_bytes(column * len, len)?, words);
    }
    fill_panel(Matrix::row_major(&lines, columns.len(), depth).transposed(), panel, dot.width);
    Ok(())
}

/// A task reads whole rows, and writes their words into every panel.
fn interleave_rows(dot: Dot, matrix: View, depth: usize, panels: &mut [u8]) -> Result<()> {
    #[inline(always)]
    fn interleave<T: Pod, const N: usize>(rows: [&[u8]; N], words: &mut [u8]) {
        let (mut parts, words) = ([&[][..]; N], cast_slice_mut::<u8, [T; N]>(words));
        let (words, past) = words.split_at_mut(words.len().min(rows[0].len() / size_of::<T>()));
        for (part, row) in parts.iter_mut().zip(rows) {
            *part = &cast_slice::<u8, T>(row)[..words.len()];
        }
        for (column, word) in words.iter_mut().enumerate() {
            *word = std::array::from_fn(|part| parts[part][column]);
        }
        if !past.is_empty() {
            past.fill([T::zeroed(); N]);
        }
    }
    let (len, columns, per_word) = (matrix.shape()[0], matrix.width(), dot.parts.per_word());
    let (line, size) = (dot.width * dot.parts.held_size(), matrix.dtype.size());
    let (per_task, panels) =
        (threads::items_per_task(depth, per_word * columns / 2 + 32), Shared::new(panels));
    let zeros = Scratch::<u8>::zeroed(columns * size)?;
    threads::for_each(depth.div_ceil(per_task), depth * (per_word * columns / 2 + 32), |task| {
        let mut readers = [(); 4].map(|()| Reader::new(matrix, matrix.dtype));
        for step in task * per_task..depth.min((task + 1) * per_task) {
            let mut rows = [&zeros[..]; 4];
            for ((own, reader), row) in
                rows.iter_mut().zip(&mut readers).zip(step * per_word..len).take(per_word)
            {
                *own = reader.read_bytes(row * columns, columns)?;
            }
            dispatch!(_simd => for panel in 0..columns.div_ceil(dot.width) {
                // SAFETY: each task has its own steps of every panel.
                let words = unsafe { panels.slice((panel * depth + step) * line, line) };
                let first = panel * dot.width * size;
                let [a, b, c, d] = [&rows[0][first..], &rows[1][first..], &rows[2][first..], &rows[3][first..]];
                match dot.parts {
                    Parts::Halves => interleave::<u16, 2>([a, b], words),
                    Parts::Shorts => interleave::<u8, 2>([a, b], words),
                    Parts::Bytes | Parts::SignedBytes => interleave::<u8, 4>([a, b, c, d], words),
                }
            });
        }
        Ok(())
    })
}

/// An `(out, in)` weight's panels.
pub(crate) struct Weight {
    pub(in crate::gemm) panels: Panels,
    /// For bytes, the sum of each row.
    pub(super) totals: Scratch<f32>,
}

/// Whether no two neighbours can saturate a 16-bit sum of their products with bytes.
pub(crate) fn cannot_saturate(row: &[i8]) -> bool {
    row.as_chunks().0.iter().fold(true, |all, &[a, b]| all & (i16::from(a).abs() + i16::from(b).abs() <= 128))
}

impl Weight {
    pub fn of(dot: Dot, weight: View) -> Result<Arc<Weight>> {
        weight.derive(Form::Words { per_word: dot.parts.per_word(), width: dot.width }, || {
            Weight::new(dot, weight)
        })
    }

    pub fn new(dot: Dot, weight: View) -> Result<Weight> {
        let (rows, len) = (weight.shape()[0], weight.width());
        let (mut totals, mut reader) = (Scratch::lasting(rows)?, Reader::new(weight, weight.dtype));
        totals.fill(0.0);
        let mut quicker = dot.for_small_bytes();
        for row in (0..rows).filter(|_| dot.parts != Parts::Halves) {
            let values = reader.read::<i8>(row * len, len)?;
            totals[row] = values.iter().map(|&value| i32::from(value)).sum::<i32>() as f32;
            quicker = quicker.filter(|_| cannot_saturate(values));
        }
        let panels = Panels::new(quicker.unwrap_or(dot), weight.with(&weight.layout.select([1, 0])))?;
        Ok(Weight { panels, totals })
    }
}
