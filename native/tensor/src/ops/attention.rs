//! Scaled dot-product attention.

use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple, join};
use corten_base::{AttentionOp, DType, Primitive, Result, ensure};

const OP: &str = "attention";

#[derive(Clone, Copy, Default)]
pub struct Attention<'a> {
    /// Multiplies the scores. The default is one over the square root of the queries' width.
    pub scale: Option<f64>,
    /// Broadcast to `(..., heads, queries, keys)`. A boolean mask keeps the scores where it is true; any other
    /// is added to them.
    pub mask: Option<&'a Tensor>,
    /// Each query sees the keys up to its own position, with the last query aligned to the last key.
    pub causal: bool,
    /// Lengths of the sequences that lie end to end along the token axis. They do not see each other.
    pub sequence_lengths: Option<&'a [usize]>,
    /// Each query sees only the keys up to so many positions away, aligned in the same way.
    pub reach: Option<usize>,
}

/// `softmax(queries × keysᵀ × scale) × values` on arrays of shape `(..., heads, tokens, width)`. Keys and values
/// may have fewer heads, each shared by a group of query heads. A query that sees no key gives zeros.
pub fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, options: Attention) -> Result<Tensor> {
    let leading = check_shapes(queries, keys, values)?;
    let (batch, rank) = (leading.iter().product(), leading.len());
    let [heads, query_count, depth] = [0, 1, 2].map(|axis| queries.shape()[rank + axis]);
    let (key_count, width) = (keys.shape()[rank + 1], values.shape()[rank + 2]);
    if let Some(lengths) = options.sequence_lengths {
        let total = lengths.iter().fold(0usize, |total, &len| total.saturating_add(len));
        let covers = total == query_count && total == key_count;
        ensure!(
            covers,
            OP,
            "the sequences have {total} tokens, but there are {query_count} queries and {key_count} keys"
        );
    }
    let longest = options
        .sequence_lengths
        .map_or(Some(&query_count.max(key_count)), |lengths| lengths.iter().max())
        .copied();
    if let Some(reach) =
        options.reach.filter(|&reach| query_count > 0 && longest.is_some_and(|len| len - 1 > reach))
    {
        return within_reach([queries, keys, values], reach, options);
    }
    let dtype = common_float(OP, [queries, keys, values])?;
    // The CPU's kernel widens a 16-bit cache as it reads it.
    let widened = |x: &Tensor| {
        if x.dtype() == DType::F16 && x.is_dense() && queries.is_dense() {
            Ok(x.clone())
        } else {
            cast(x, dtype)
        }
    };
    let batched = |x: &Tensor| reshaped(x, &join(&[&[batch], &x.shape()[rank..]]));
    let mut inputs =
        vec![batched(&cast(queries, dtype)?)?, batched(&widened(keys)?)?, batched(&widened(values)?)?];
    if let Some(mask) = options.mask {
        let scores = join(&[leading, &[heads, query_count, key_count]]);
        shape::check_broadcasts_to(OP, mask.shape(), &scores)?;
        inputs.push(batched(&broadcast_to(&cast(&additive(mask)?, dtype.compute())?, &scores)?)?);
    }
    let shape = join(&[leading, &[heads, query_count, width]]);
    if key_count == 0 {
        return queries.beside(|| zeros(&shape, dtype));
    }
    let op = AttentionOp {
        scale: options.scale.unwrap_or((depth as f64).sqrt().recip()),
        causal: options.causal,
        sequence_lengths: options.sequence_lengths.map(<[usize]>::to_vec),
    };
    // Tokens lie outermost in memory, so merging the heads afterwards copies nothing.
    let by_token = apply(&Primitive::Attention(op), &inputs.iter().collect::<Vec<_>>())?;
    reshaped(&permuted(&by_token, &[0, 2, 1, 3])?, &shape)
}

/// Takes a few queries at a time with the keys that they can reach, so that the time grows only as the length does.
fn within_reach([queries, keys, values]: [&Tensor; 3], reach: usize, options: Attention) -> Result<Tensor> {
    let axis = queries.rank() - 2;
    let (query_count, key_count) = (queries.shape()[axis], keys.shape()[axis]);
    let scores = shape::with_size(queries.shape(), axis + 1, key_count);
    let stretch = |mask: &Tensor| {
        shape::check_broadcasts_to(OP, mask.shape(), &scores)
            .and_then(|()| broadcast_to(&additive(mask)?, &scores))
    };
    let (mask, reach, block) = (options.mask.map(stretch).transpose()?, reach as isize, reach.clamp(64, 512));
    let whole = [[query_count, key_count]];
    let sequences = options
        .sequence_lengths
        .map_or(whole.to_vec(), |lengths| lengths.iter().map(|&len| [len; 2]).collect());
    let (mut results, mut start) = (Vec::new(), 0);
    for [own_queries, own_keys] in sequences {
        for first in (0..own_queries).step_by(block) {
            let (count, position) =
                (block.min(own_queries - first), (first + own_keys) as isize - own_queries as isize);
            let ends = [position - reach, position + count as isize + if options.causal { 0 } else { reach }];
            let [low, high] = ends.map(|end| end.clamp(0, own_keys as isize) as usize);
            let seen = |x: &Tensor, axis: usize| narrowed(x, axis, start + low, high - low);
            let mut own = mask
                .as_ref()
                .map(|mask| seen(&narrowed(mask, axis, start + first, count)?, axis + 1))
                .transpose()?;
            if count > 1 && high > low {
                // Whether a key is seen depends only on its distance, so the rows of the mask are one line, shifted.
                let is_near =
                    |at: usize| (position + count as isize - 1 - (low + at) as isize).abs() <= reach;
                let line = Tensor::from_fn(&[count + high - low - 1], |at| {
                    if is_near(at) { 0.0 } else { f32::NEG_INFINITY }
                })?;
                let band = as_strided(
                    &to_device(&line, queries.device())?,
                    &[count, high - low],
                    &[-1, 1],
                    count as i64 - 1,
                )?;
                own = Some(own.map_or(Ok(band.clone()), |own| add(&own, &band))?);
            }
            let how = Attention { mask: own.as_ref(), sequence_lengths: None, reach: None, ..options };
            results.push(attention(
                &narrowed(queries, axis, start + first, count)?,
                &seen(keys, axis)?,
                &seen(values, axis)?,
                how,
            )?);
        }
        start += own_keys;
    }
    concat(&results, axis as i64)
}

/// Returns the leading axes.
fn check_shapes<'a>(queries: &'a Tensor, keys: &Tensor, values: &Tensor) -> Result<&'a [usize]> {
    let rule = match (queries.shape(), keys.shape(), values.shape()) {
        (
            [leading @ .., heads, _, depth],
            [key_leading @ .., key_heads, _, key_depth],
            [value_rows @ .., _],
        ) => {
            if leading != key_leading {
                "their leading axes differ"
            } else if depth != key_depth || *depth == 0 {
                "queries and keys need the same width, above zero"
            } else if value_rows != &keys.shape()[..keys.rank() - 1] {
                "keys and values may differ only in width"
            } else if !heads.is_multiple_of(*key_heads) {
                "the query heads do not divide among the key heads"
            } else {
                return Ok(leading);
            }
        }
        _ => "each must be (..., heads, tokens, width)",
    };
    let [queries, keys, values] = [queries, keys, values].map(|x| Tuple(x.shape()));
    Err(corten_base::invalid!(OP, "queries {queries}, keys {keys} and values {values} do not fit: {rule}"))
}

fn additive(mask: &Tensor) -> Result<Tensor> {
    match real(OP, mask.dtype())? {
        DType::Bool => select(mask, &Tensor::scalar(0, DType::F32)?, f32::NEG_INFINITY),
        _ => Ok(mask.clone()),
    }
}
