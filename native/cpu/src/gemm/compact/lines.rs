//! A compact matrix, and how its lines are widened to float32.

use crate::View;
use crate::arrays::convert::convert;
use crate::arrays::reader::Reader;
use crate::simd::isa::prefetch;
use crate::simd::{F32s, Floats, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Quantization, Result};
use std::ops::Range;

/// Quantized lines are widened from and up to multiples of this.
pub(super) const ALIGNMENT: usize = 32;

/// `count` lines of `len` values, from the line `first` of a view on.
#[derive(Clone, Copy)]
pub(in crate::gemm) struct Compact<'a> {
    pub(super) values: View<'a>,
    /// With the scales and the biases.
    pub(super) groups: Option<(Quantization, [View<'a>; 2])>,
    first: usize,
    pub(super) count: usize,
    pub(super) len: usize,
}

/// Some of those lines, end to end.
pub(super) struct Lines<'a> {
    pub bytes: &'a [u8],
    pub dtype: DType,
    pub groups: Option<(Quantization, [&'a [f32]; 2])>,
    pub len: usize,
}

impl<'a> Compact<'a> {
    pub fn of_halves(values: View<'a>) -> Self {
        Compact { values, groups: None, first: 0, count: values.shape()[0], len: values.width() }
    }

    /// The matrix at a row-major index of the leading axes.
    pub(super) fn quantized(
        how: Quantization,
        [values, scales, biases]: [View<'a>; 3],
        index: usize,
    ) -> Self {
        let (count, len) = (values.shape()[values.layout.rank() - 2], values.width() * how.per_word());
        Compact { values, groups: Some((how, [scales, biases])), first: index * count, count, len }
    }

    pub(super) fn with_lines(
        &self,
        chosen: Range<usize>,
        work: impl FnOnce(&Lines) -> Result<()>,
    ) -> Result<()> {
        let (first, count, dtype) = (self.first + chosen.start, chosen.len(), self.values.dtype);
        let mut values = Reader::new(self.values, dtype);
        let bytes = values.read_bytes(first * self.values.width(), count * self.values.width())?;
        let lines = Lines { bytes, dtype, groups: None, len: self.len };
        let Some((how, views)) = self.groups else { return work(&lines) };
        let (per_line, [mut scales, mut biases]) =
            (self.len / how.group, views.map(|view| Reader::new(view, DType::F32)));
        let numbers = [
            scales.read(first * per_line, count * per_line)?,
            biases.read(first * per_line, count * per_line)?,
        ];
        work(&Lines { groups: Some((how, numbers)), ..lines })
    }
}

impl Lines<'_> {
    /// Fills `target` with a line's values from `start` on.
    pub fn widen(&self, line: usize, start: usize, target: &mut [f32]) {
        let (first, bits) = (line * self.len + start, self.groups.map_or(16, |(how, _)| how.bits));
        let bytes = &self.bytes[first * bits / 8..];
        for at in (0..target.len() * bits / 8).step_by(64) {
            prefetch(bytes.as_ptr().wrapping_add(4 * self.len * bits / 8 + at));
        }
        match self.groups {
            None => convert(self.dtype, &bytes[..2 * target.len()], DType::F32, cast_slice_mut(target)),
            Some((how, numbers)) => {
                dispatch!(simd => decode(simd, how, cast_slice(bytes), (numbers, first), target))
            }
        }
    }
}

/// `first` is the index of the first value among those that the scales and biases cover.
#[inline(always)]
fn decode<S: Simd>(
    simd: S,
    how: Quantization,
    words: &[f32],
    ([scales, biases], first): ([&[f32]; 2], usize),
    target: &mut [f32],
) {
    let (lanes, group_shift) = (F32s::<S>::LEN, how.group.ilog2());
    let sources = F32s::from_fn(simd, |lane| f32::from_bits((lane * how.bits / 32) as u32));
    let shifts =
        Floats([F32s::from_fn(simd, |lane| f32::from_bits((lane * how.bits % 32) as u32))]).to_bits();
    for (index, target) in target.chunks_exact_mut(lanes).enumerate() {
        let (bit, group) = (index * lanes * how.bits, (first + index * lanes) >> group_shift);
        let spread = Floats([simd.permute(F32s::within(simd, &words[bit / 32..]), sources)]).to_bits();
        let codes = (spread >> (shifts + (bit % 32) as u32)) & ((1 << how.bits) - 1);
        codes.as_integers().mul_add(scales[group], biases[group]).store_slice(target);
    }
}
