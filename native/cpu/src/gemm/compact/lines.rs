//! A compact matrix, and how its lines are widened to float32.

use crate::View;
use crate::arrays::convert::convert;
use crate::arrays::matrix::Matrix;
use crate::arrays::reader::Reader;
use crate::gemm::pack::fill_panel;
use crate::memory::Scratch;
use crate::simd::isa::{Present, prefetch};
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

    /// Fills a panel with a row for each of some values of some quantized lines. It turns the words and then decodes
    /// them, since they are far fewer than the values.
    pub fn decode_across(
        &self,
        isa: Present,
        (how, [scales, biases]): (Quantization, [&[f32]; 2]),
        [chosen, span]: [Range<usize>; 2],
        panel: &mut [f32],
        width: usize,
    ) -> Result<()> {
        let turned = |all: &[f32], values_each: usize| {
            let (len, own) =
                (self.len / values_each, span.start / values_each..span.end.div_ceil(values_each));
            for line in chosen.end..chosen.end + chosen.len() {
                own.clone().step_by(16).for_each(|at| prefetch(all.as_ptr().wrapping_add(line * len + at)));
            }
            let mut rows = Scratch::new(own.len() * width)?;
            fill_panel(
                Matrix::row_major(all, chosen.end, len).block(chosen.clone(), own).transposed(),
                &mut rows,
                width,
            );
            Ok::<_, corten_base::Error>(rows)
        };
        let parts = [
            turned(cast_slice(self.bytes), how.per_word())?,
            turned(scales, how.group)?,
            turned(biases, how.group)?,
        ];
        dispatch!(isa, simd => decode_rows(simd, how, [&parts[0], &parts[1], &parts[2]], span, (panel, width)));
        Ok(())
    }
}

/// The words, the scales and the biases start with the rows that hold the first value.
#[inline(always)]
fn decode_rows<S: Simd>(
    simd: S,
    how: Quantization,
    parts: [&[f32]; 3],
    span: Range<usize>,
    (panel, width): (&mut [f32], usize),
) {
    let (lanes, per_word, mask) = (F32s::<S>::LEN, how.per_word(), (1 << how.bits) - 1);
    let (word_shift, group_shift) = (per_word.ilog2(), how.group.ilog2());
    for word in span.start >> word_shift..span.end.div_ceil(per_word) {
        let own = span.start.max(word << word_shift)..span.end.min((word + 1) << word_shift);
        let (word, group) =
            (word - (span.start >> word_shift), (own.start >> group_shift) - (span.start >> group_shift));
        for column in (0..width).step_by(lanes) {
            let words = Floats::<S, 1>::from_slice(simd, &parts[0][word * width + column..][..lanes]);
            let scale = Floats::<S, 1>::from_slice(simd, &parts[1][group * width + column..][..lanes]);
            let bias = Floats::<S, 1>::from_slice(simd, &parts[2][group * width + column..][..lanes]);
            let mut codes = words.to_bits() >> ((own.start & (per_word - 1)) * how.bits) as u32;
            for at in own.clone() {
                let target = &mut panel[(at - span.start) * width + column..][..lanes];
                (codes & mask).as_integers().mul_add(scale, bias).store_slice(target);
                codes = codes >> how.bits as u32;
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
