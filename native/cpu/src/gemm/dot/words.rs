//! Operands as words: the right one in panels, and the left one in rows.

use super::kernels::{Dot, Parts, Word};
use crate::arrays::matrix::Matrix;
use crate::arrays::reader::Reader;
use crate::gemm::pack::{Cells, fill_panel};
use crate::memory::{Buffer, Form, Scratch};
use crate::simd::isa::prefetch;
use crate::simd::{F32s, Simd};
use crate::{View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::Result;
use std::ops::Range;
use std::sync::Arc;

/// Fills words with the bytes of a row, and then with zeros.
pub(super) fn encode(parts: Parts, is_signed: bool, row: &[u8], words: &mut [Word]) {
    words[words.len() - 1] = 0.0;
    if parts != Parts::Shorts {
        return cast_slice_mut(words)[..row.len()].copy_from_slice(row);
    }
    let shorts = cast_slice_mut::<Word, i16>(words).iter_mut().zip(row);
    dispatch!(_simd => for (short, &byte) in shorts {
        *short = if is_signed { (byte as i8).into() } else { byte.into() };
    });
}

/// A row's bytes stand for `(byte - zero) × step`.
#[derive(Clone, Copy, Default)]
pub(super) struct Levels {
    pub step: f32,
    pub zero: f32,
}

/// Rounds a row to 256 levels that span its values and zero. The step is NaN if a value is not finite.
#[inline(always)]
pub(super) fn round_to_bytes<S: Simd>(simd: S, row: &[f32], bytes: &mut [u8]) -> Levels {
    // Adding this leaves the nearest integer in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let nothing = F32s::splat(simd, 0.0);
    let (mut low, mut high, mut poison) = (nothing, nothing, nothing);
    for piece in row.chunks(F32s::<S>::LEN) {
        let values = F32s::within(simd, piece);
        (low, high, poison) = (low.min(values), high.max(values), poison + values * nothing);
    }
    let below = (nothing - low).reduce_max();
    let step = (high.reduce_max() / 255.0 + below / 255.0).max(f32::MIN_POSITIVE);
    let (density, zero) = (step.recip(), (below / step).round_ties_even());
    for (byte, &value) in bytes.iter_mut().zip(row) {
        let level = (value * density + (zero + ROUNDER)).to_bits().wrapping_sub(ROUNDER.to_bits());
        *byte = (level as i32).clamp(0, 255) as u8;
    }
    Levels { step: step + poison.reduce_sum(), zero }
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
        let mut bytes = Scratch::new(depth * columns.next_multiple_of(dot.width) * size)?;
        threads::for_chunks(
            &mut bytes,
            depth * dot.width * size,
            len * columns,
            |start, panel: &mut [u8]| {
                let own = start / size / depth..columns.min(start / size / depth + dot.width);
                let fill = if matrix.layout.strides()[0] == 1 { transpose_columns } else { interleave_rows };
                if dot.parts != Parts::Shorts {
                    return fill(dot, matrix, own, cast_slice_mut(panel));
                }
                let mut words = Scratch::new(depth * dot.width)?;
                fill(dot, matrix, own, &mut words)?;
                dispatch!(_simd => for (byte, &short) in panel.iter_mut().zip(cast_slice::<Word, i16>(&words)) {
                    *byte = short as u8;
                });
                Ok(())
            },
        )?;
        Ok(Panels { dot, depth, bytes })
    }

    /// Some rows of the panel whose first column is `column`, as they are held.
    pub(super) fn block(&self, column: usize, steps: Range<usize>) -> &[u8] {
        let size = self.dot.parts.held_size();
        &self.bytes[column * self.depth * size..]
            [steps.start * self.dot.width * size..steps.end * self.dot.width * size]
    }

    /// The words of such a block.
    pub(super) fn words<'a>(&self, block: &'a [u8], room: &'a mut Buffer) -> Result<&'a [Word]> {
        if self.dot.parts != Parts::Shorts {
            return Ok(cast_slice(block));
        }
        let words = cast_slice_mut(room.reserve(2 * block.len())?);
        encode(Parts::Shorts, true, block, words);
        Ok(words)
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
    let (mut reader, mut lines) =
        (Reader::new(matrix.with(&turned), matrix.dtype), Scratch::new(columns.len() * depth)?);
    for (column, words) in columns.clone().zip(lines.chunks_exact_mut(depth)) {
        encode(dot.parts, true, reader.read_bytes(column * len, len)?, words);
    }
    fill_panel(Matrix::row_major(&lines, columns.len(), depth).transposed(), panel, dot.width);
    Ok(())
}

fn interleave_rows(dot: Dot, matrix: View, columns: Range<usize>, panel: &mut [Word]) -> Result<()> {
    #[inline(always)]
    fn merge<T: Copy>(words: &mut [u32], row: &[T], bits: impl Fn(T) -> u32) {
        dispatch!(_simd => for (word, &value) in words.iter_mut().zip(row) {
            *word |= bits(value);
        });
    }
    panel.fill(0.0);
    let ahead = 16 * matrix.layout.strides()[0] * matrix.dtype.size() as isize;
    let (mut reader, per_word) = (Reader::new(matrix, matrix.dtype), dot.parts.per_word());
    for row in 0..matrix.shape()[0] {
        let bytes = reader.read_bytes(row * matrix.width() + columns.start, columns.len())?;
        for line in (0..bytes.len()).step_by(64) {
            prefetch(bytes.as_ptr().wrapping_add(line).wrapping_offset(ahead));
        }
        let (words, shift) =
            (cast_slice_mut(&mut panel[row / per_word * dot.width..]), row % per_word * 32 / per_word);
        match dot.parts {
            Parts::Halves => merge(words, cast_slice(bytes), move |half: u16| u32::from(half) << shift),
            Parts::Bytes | Parts::SignedBytes => merge(words, bytes, move |byte| u32::from(byte) << shift),
            Parts::Shorts => merge(words, bytes, move |byte| u32::from(byte as i8 as u16) << shift),
        }
    }
    Ok(())
}

/// An `(out, in)` weight's panels.
pub(in crate::gemm) struct Weight {
    pub panels: Panels,
    /// For bytes, the sum of each row, and zeros up to a whole panel.
    pub(super) totals: Scratch<f32>,
}

impl Weight {
    pub fn of(dot: Dot, weight: View) -> Result<Arc<Weight>> {
        weight.derive(Form::Words { per_word: dot.parts.per_word(), width: dot.width }, || {
            let (rows, len) = (weight.shape()[0], weight.width());
            let (mut totals, mut reader) =
                (Scratch::zeroed(rows.next_multiple_of(dot.width))?, Reader::new(weight, weight.dtype));
            let mut quicker = dot.for_small_bytes();
            for row in (0..rows).filter(|_| dot.parts != Parts::Halves) {
                let values = reader.read::<i8>(row * len, len)?;
                totals[row] = values.iter().map(|&value| i32::from(value)).sum::<i32>() as f32;
                let is_small =
                    |all, &[a, b]: &[i8; 2]| all & (i16::from(a).abs() + i16::from(b).abs() <= 128);
                quicker = quicker.filter(|_| values.as_chunks().0.iter().fold(true, is_small));
            }
            let panels = Panels::new(quicker.unwrap_or(dot), weight.with(&weight.layout.select([1, 0])))?;
            Ok(Weight { panels, totals })
        })
    }
}
