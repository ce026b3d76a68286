//! The left operand, as rows of words.

use super::kernels::{Dot, Word};
use super::words::{encode, in_place};
use crate::View;
use crate::arrays::matrix::Matrix;
use crate::arrays::reader::Reader;
use crate::math::scalar::nearest_integer;
use crate::memory::Scratch;
use crate::simd::{F32s, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Result};

/// A left operand, which a product asks for a few rows at a time.
pub(crate) trait Rows: Sync {
    fn count(&self) -> usize;

    /// Writes a row for each of the levels, from the row `first` on, as the words of a dot that lie `pitch` bytes apart.
    /// Past a row's end, bytes may be anything but bfloat16s must be zero.
    fn write(&self, dot: Dot, first: usize, target: (&mut [u8], usize), levels: &mut [Levels]) -> Result<()>;

    /// All rows, if they need neither levels nor writing.
    fn in_place(&self, _dot: Dot) -> Option<Matrix<'_, Word>> {
        None
    }
}

pub(super) struct Plain<'a> {
    pub view: View<'a>,
    /// Whether the weight is int8 with scales. Bytes then stand for themselves, and other dtypes are rounded to bytes.
    pub is_scaled: bool,
}

impl Rows for Plain<'_> {
    fn count(&self) -> usize {
        self.view.shape()[0]
    }

    fn in_place(&self, dot: Dot) -> Option<Matrix<'_, Word>> {
        // Matrix instructions read past a row's end, and want it on whole cache lines.
        (!self.is_scaled && !dot.has_matrices()).then(|| in_place(dot.parts, self.view))?
    }

    fn write(
        &self,
        dot: Dot,
        first: usize,
        (target, pitch): (&mut [u8], usize),
        levels: &mut [Levels],
    ) -> Result<()> {
        let (len, is_rounded) = (self.view.width(), self.is_scaled && self.view.dtype != DType::U8);
        let mut reader = Reader::new(self.view, if is_rounded { DType::F32 } else { self.view.dtype });
        let mut rounded = Scratch::<u8>::new(if is_rounded { len } else { 0 })?;
        for ((row, target), levels) in (first..).zip(target.chunks_exact_mut(pitch)).zip(levels) {
            let mut bytes = reader.read_bytes(row * len, len)?;
            *levels = Levels { step: 1.0, zero: 0.0 };
            if is_rounded {
                *levels = dispatch!(simd => round_to_bytes(simd, cast_slice(bytes), &mut rounded));
                bytes = &rounded;
            }
            encode(dot.parts, false, bytes, cast_slice_mut(target));
            if self.is_scaled && dot.shift() != 0 {
                target.iter_mut().for_each(|byte| *byte = byte.wrapping_add(dot.shift() as u8));
                levels.zero += f32::from(dot.shift());
            }
        }
        Ok(())
    }
}

/// A row's bytes stand for `(byte - zero) × step`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Levels {
    pub step: f32,
    pub zero: f32,
}

/// Rounds a row to 256 levels that span its values and zero. The step is NaN if a value is not finite.
#[inline(always)]
fn round_to_bytes<S: Simd>(simd: S, row: &[f32], bytes: &mut [u8]) -> Levels {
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
        *byte = nearest_integer(value * density, zero).clamp(0, 255) as u8;
    }
    Levels { step: step + poison.reduce_sum(), zero }
}
