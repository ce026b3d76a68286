//! Scaled dot-product attention.

use super::{broadcast_to, cast, common_float, permuted, real, reshaped, select, zeros};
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
    let dtype = common_float(OP, [queries, keys, values])?;
    let batched = |x: &Tensor| reshaped(x, &join(&[&[batch], &x.shape()[rank..]]));
    let mut inputs =
        [queries, keys, values].into_iter().map(|x| batched(&cast(x, dtype)?)).collect::<Result<Vec<_>>>()?;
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
