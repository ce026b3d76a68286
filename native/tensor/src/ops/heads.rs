//! The attention of a transformer's layer, from its joined projection on.

use super::*;
use crate::apply::apply_in_place;
use crate::{Tensor, profile};
use corten_base::shape::Tuple;
use corten_base::{DType, Primitive, Result, Span, UnaryOp, ensure};
use corten_cpu::AttentionStep;

const OP: &str = "attention";

/// How rows of queries, keys and values side by side become heads.
#[derive(Clone, Copy)]
pub struct Heads<'a> {
    pub queries: usize,
    pub keys: usize,
    /// The scales of an RMS norm of each query and of each key, and its epsilon.
    pub norms: Option<([&'a Tensor; 2], f64)>,
    /// As [`Rope::frequencies`], for as many leading features as it has pairs.
    pub spans: Option<&'a Tensor>,
    /// Multiplies each query's features at the end.
    pub gains: Option<&'a Tensor>,
}

impl Heads<'_> {
    /// Returns the queries, keys and values as `(heads, tokens, width)`, for tokens from a position on.
    pub fn split(self, projected: &Tensor, position: usize) -> Result<[Tensor; 3]> {
        let ((tokens, len), all) =
            (matrix_sizes(OP, projected)?, self.queries.saturating_add(self.keys.saturating_mul(2)));
        ensure!(all > 0 && len.is_multiple_of(all), OP, "rows of {len} do not hold {all} heads");
        let heads = permuted(&reshaped(projected, &[tokens, all, len / all])?, &[1, 0, 2])?;
        let pair = |x: &Tensor| {
            Ok::<_, corten_base::Error>([
                narrowed(x, 0, 0, self.queries)?,
                narrowed(x, 0, self.queries, self.keys)?,
            ])
        };
        let mut both = heads.clone();
        if let Some(([of_queries, of_keys], epsilon)) = self.norms {
            let [queries, keys] = pair(&both)?;
            both = concat(
                &[rms_norm(&queries, Some(of_queries), epsilon)?, rms_norm(&keys, Some(of_keys), epsilon)?],
                0,
            )?;
        }
        if let Some(spans) = self.spans {
            let (dims, offset) = (2 * spans.size() as i64, Operand::from(position as f64));
            both = rope(
                &narrowed(&both, 0, 0, self.queries + self.keys)?,
                Rope { dims, traditional: false, base: 1.0, frequencies: Some(spans), scale: 1.0, offset },
            )?;
        }
        let [queries, keys] = pair(&both)?;
        let queries = self.gains.map_or(Ok(queries.clone()), |gains| mul(&queries, gains))?;
        Ok([queries, keys, narrowed(&heads, 0, self.queries + self.keys, self.keys)?])
    }

    /// The tokens' attention to each other, as `(tokens, heads × width)`.
    pub fn mix(self, projected: &Tensor, how: Attention) -> Result<Tensor> {
        let [queries, keys, values] = self.split(projected, 0)?;
        merged(&attention(&queries, &keys, &values, how)?)
    }

    /// Writes the tokens' keys and values into a cache from a position on, and attends to it up to there. The cache is
    /// `(2 × key heads, room, width)`, and grows as needed. The result is `(tokens, heads × width)`.
    pub fn attend(
        self,
        projected: &Tensor,
        (cache, position): (&mut Tensor, usize),
        how: Attention,
    ) -> Result<Tensor> {
        if let Some(mixed) = self.attend_once(projected, (cache, position), how) {
            return mixed;
        }
        let [queries, keys, values] = self.split(projected, position)?;
        let (tokens, width) = (keys.shape()[1], keys.shape()[2]);
        let fits = matches!(*cache.shape(), [heads, room, own] if heads == 2 * self.keys && room >= position && own == width);
        ensure!(
            fits,
            OP,
            "a cache of {} does not hold {position} tokens of {}",
            Tuple(cache.shape()),
            Tuple(keys.shape())
        );
        let end = position + tokens;
        if end > cache.shape()[1] {
            // Growing by an eighth wastes little room, and the copies add up to a few times the cache.
            let more = (end + end / 8).next_multiple_of(64) - cache.shape()[1];
            let widths = [[0, 0], [0, more as i64], [0, 0]];
            *cache = corten_cpu::memory::lasting(|| pad(cache, &widths, Padding::Constant(0.into())))?;
        }
        for (first, new) in [(0, keys), (self.keys, values)] {
            let spans = [Span::range(first, self.keys), Span::range(position, tokens), Span::range(0, width)];
            apply_in_place(&Primitive::SliceUpdate(spans[..].into()), cache, &[&cast(&new, cache.dtype())?])?;
        }
        let filled = narrowed(cache, 1, 0, end)?;
        let (keys, values) =
            (narrowed(&filled, 0, 0, self.keys)?, narrowed(&filled, 0, self.keys, self.keys)?);
        merged(&attention(&queries, &keys, &values, Attention { causal: true, ..how })?)
    }

    /// [`Heads::attend`] for one plain float32 token on the CPU, where its cache has room. None for anything else.
    fn attend_once(
        self,
        projected: &Tensor,
        (cache, position): (&mut Tensor, usize),
        how: Attention,
    ) -> Option<Result<Tensor>> {
        let &[slots, room, width] = cache.shape() else { return None };
        let is_vector =
            |x: &Tensor, dtype: DType| x.is_dense() && x.dtype() == dtype && x.rank() == 1 && x.size() > 0;
        let is_scale = |x: &Tensor| is_vector(x, DType::F32) && x.size() == width;
        let suits = projected.is_dense()
            && projected.dtype() == DType::F32
            && matches!(cache.dtype(), DType::F16 | DType::F32)
            && (slots, position < room, width > 0) == (self.keys.checked_mul(2)?, true, true)
            && projected.shape() == [1, self.queries.checked_add(slots)?.checked_mul(width)?]
            && self.queries > 0
            && self.queries.is_multiple_of(self.keys)
            && self.norms.is_none_or(|(scales, epsilon)| scales.into_iter().all(is_scale) && epsilon >= 0.0)
            && self.spans.is_none_or(|spans| is_vector(spans, DType::F64) && 2 * spans.size() <= width)
            && self.gains.is_none()
            && how.mask.is_none()
            && how.sequence_lengths.is_none()
            && !profile::is_on();
        let step = suits.then(|| AttentionStep {
            query_heads: self.queries,
            norms: self.norms.map(|(scales, epsilon)| (scales.map(Tensor::as_input), epsilon)),
            spans: self.spans.map(Tensor::as_input),
            scale: how.scale.unwrap_or((width as f64).sqrt().recip()),
            seen: how.reach.map_or(0, |reach| position.saturating_sub(reach))..position + 1,
        })?;
        let (projection, mut cache) = (projected.as_input().contiguous_bytes()?, cache.as_output()?);
        Some(Tensor::written_by(DType::F32, &[1, self.queries * width], |results| {
            step.attend(bytemuck::cast_slice(projection), &mut cache, bytemuck::cast_slice_mut(results))
        }))
    }
}

fn merged(heads: &Tensor) -> Result<Tensor> {
    let [count, tokens, width] = [0, 1, 2].map(|axis| heads.shape()[axis]);
    reshaped(&permuted(heads, &[1, 0, 2])?, &[tokens, count * width])
}

/// The activation of each row's first half, times its second.
pub fn gated(x: &Tensor, activation: Option<UnaryOp>) -> Result<Tensor> {
    let (half, last) = (matrix_sizes("gated", x)?.1 / 2, x.rank() - 1);
    crate::transforms::at_once(
        &[narrowed(x, last, 0, half)?, narrowed(x, last, half, half)?],
        move |halves| mul(&activation.map_or(Ok(halves[0].clone()), |op| unary(op, &halves[0]))?, &halves[1]),
    )
}
