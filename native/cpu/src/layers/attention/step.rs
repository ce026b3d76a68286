//! One token's way from its joined projection to its attention. The steps' kernels are the usual ones, but between two
//! products of a decoder, making an array for each would take longer than they do.

use crate::arrays::convert::convert;
use crate::layers::normalize::{Normalization, normalize};
use crate::layers::rope::rope;
use crate::memory::Scratch;
use crate::simd::isa::prefetch;
use crate::{Output, View};
use bytemuck::cast_slice;
use corten_base::{AttentionOp, DType, Layout, Result, RopeOp};
use std::ops::Range;

/// Of a cache, so many are fetched before they are needed.
const EARLY_BYTES: usize = 12 << 10;

pub struct Step<'a> {
    pub query_heads: usize,
    /// The scales of an RMS norm of each query and of each key, and its epsilon.
    pub norms: Option<([View<'a>; 2], f64)>,
    /// Those of a rotary embedding.
    pub spans: Option<View<'a>>,
    pub scale: f64,
    /// The positions that the token sees, of which its own is the last.
    pub seen: Range<usize>,
}

impl Step<'_> {
    /// The projection has the queries, the keys and the values. The cache is `(2 × key heads, room, width)`.
    pub fn attend(&self, projection: &[f32], cache: &mut Output, results: &mut [f32]) -> Result<()> {
        let (&[slots, room, width], position) = (cache.shape, self.seen.end - 1) else {
            unreachable!("a cache has three axes")
        };
        // The weights have pushed the cache out since the last token. Its start arrives while the heads are turned.
        let line = width * cache.dtype.size();
        for slot in cache.bytes.chunks(room * line) {
            let seen = &slot[self.seen.start * line..self.seen.end * line];
            seen.chunks(64).take(EARLY_BYTES / 64 / slots).for_each(|bytes| prefetch(bytes.as_ptr()));
            slot[position * line..][..line].chunks(64).for_each(|bytes| prefetch(bytes.as_ptr()));
        }
        let (both, values) = projection.split_at((self.query_heads + slots / 2) * width);
        let mut stages = Scratch::<f32>::new(2 * both.len())?;
        let (normed, turned) = stages.split_at_mut(both.len());
        let both = self.turned(self.normed(both, width, normed)?, width, turned)?;
        let (queries, keys) = both.split_at(self.query_heads * width);

        for (head, slot) in
            keys.chunks(width).chain(values.chunks(width)).zip(cache.bytes.chunks_mut(room * line))
        {
            convert(DType::F32, cast_slice(head), cache.dtype, &mut slot[position * line..][..line]);
        }

        let filled = Layout::row_major(&[1, slots, room, width]).narrow(2, self.seen.start, self.seen.len());
        let halves = [0, slots / 2].map(|first| filled.narrow(1, first, slots / 2));
        let [keys, values] = halves.each_ref().map(|layout| View {
            bytes: cache.bytes,
            dtype: cache.dtype,
            layout,
            derived: None,
        });
        let (op, heads) = (
            AttentionOp { scale: self.scale, causal: true, sequence_lengths: None },
            Layout::row_major(&[1, self.query_heads, 1, width]),
        );
        super::attention(
            &op,
            &[View::of(queries, &heads), keys, values],
            &mut Output::of(results, &[1, 1, self.query_heads, width]),
        )
    }

    fn normed<'r>(&self, both: &'r [f32], width: usize, room: &'r mut [f32]) -> Result<&'r [f32]> {
        let Some((scales, epsilon)) = self.norms else { return Ok(both) };
        let boundary = self.query_heads * width;
        for (own, scale) in [0..boundary, boundary..both.len()].into_iter().zip(scales) {
            let (how, heads) = (
                Normalization { centered: false, epsilon, scale: Some(scale), shift: None },
                Layout::row_major(&[own.len() / width, width]),
            );
            normalize(
                how,
                View::of(&both[own.clone()], &heads),
                &mut Output::of(&mut room[own], heads.shape()),
            )?;
        }
        Ok(room)
    }

    fn turned<'r>(&self, both: &'r [f32], width: usize, room: &'r mut [f32]) -> Result<&'r [f32]> {
        let Some(spans) = self.spans else { return Ok(both) };
        let (op, heads) = (
            RopeOp { traditional: false, offset: (self.seen.end - 1) as f64, scale: 1.0 },
            Layout::row_major(&[both.len() / width, 1, width]),
        );
        rope(op, View::of(both, &heads), spans, &mut Output::of(room, heads.shape()))?;
        Ok(room)
    }
}
