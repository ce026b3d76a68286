//! Attention from separate operations, and its vjp.

use super::formula::of;
use super::{Derivatives, recompute, zeros_like};
use crate::Tensor;
use crate::apply::{Results, apply_several};
use crate::ops::{self, Over, cast, narrowed, reshaped};
use corten_base::{AttentionOp, BinaryOp, DType, Primitive, Result};

/// A mask's gradient is as large as all the scores, which the kernel never holds.
pub(super) fn has_kernel(inputs: &[Tensor], wanted: &[bool]) -> bool {
    wanted.get(3) != Some(&true) && inputs.iter().all(|x| x.place().is_cpu() && x.size() > 0)
}

pub(super) fn pull(op: &AttentionOp, inputs: &[Tensor], g: &Tensor) -> Result<Derivatives> {
    let operands: Vec<&Tensor> = [g].into_iter().chain(inputs).collect();
    let by_token: [Tensor; 3] = apply_several(&Primitive::AttentionGradients(op.clone()), &operands)?;
    by_token
        .iter()
        .map(|own| ops::swap_axes(own, 1, 2).map(Some))
        .chain([Ok(None)])
        .take(inputs.len())
        .collect()
}

/// [`Primitive::AttentionGradients`] from separate operations.
pub(super) fn gradients_composite(op: &AttentionOp, inputs: &[&Tensor]) -> Result<Results> {
    let wide = inputs.iter().map(|x| cast(x, inputs[0].dtype().compute())).collect::<Result<Vec<_>>>()?;
    let attend = |own: Vec<Tensor>| Ok(vec![composite(op, &own.iter().collect::<Vec<_>>())?]);
    let pulled = recompute(
        attend,
        &wide[1..],
        &[Some(wide[0].clone())],
        &[true, true, true, false][..wide.len() - 1],
    )?;
    let by_token =
        |(own, x): (Option<Tensor>, _)| ops::swap_axes(&own.map_or_else(|| zeros_like(x), Ok)?, 1, 2);
    pulled.into_iter().zip(&wide[1..4]).map(by_token).collect()
}

pub(super) fn composite(op: &AttentionOp, inputs: &[&Tensor]) -> Result<Tensor> {
    let wide = inputs.iter().map(|x| cast(x, inputs[0].dtype().compute())).collect::<Result<Vec<_>>>()?;
    let Some(lengths) = op.sequence_lengths.as_ref().filter(|lengths| !lengths.is_empty()) else {
        return attend(op, &wide);
    };
    let (mut sequences, mut start) = (Vec::new(), 0);
    for &len in lengths {
        let mut own = wide.iter().map(|x| narrowed(x, 2, start, len)).collect::<Result<Vec<_>>>()?;
        if let Some(mask) = own.get_mut(3) {
            *mask = narrowed(mask, 3, start, len)?;
        }
        sequences.push(attend(op, &own)?);
        start += len;
    }
    ops::concat(&sequences, 1)
}

/// Within one sequence.
fn attend(op: &AttentionOp, inputs: &[Tensor]) -> Result<Tensor> {
    let ([batch, heads, queries], keys) =
        ([0, 1, 2].map(|axis| inputs[0].shape()[axis]), inputs[1].shape()[2]);
    // The queries of all heads that share a key head make one matrix.
    let key_heads = inputs[1].shape()[1];
    let grouped =
        |x: &Tensor| reshaped(x, &[batch, key_heads, heads / key_heads.max(1) * queries, x.shape()[3]]);
    let scores = (of(&grouped(&inputs[0])?) * op.scale).dot(of(&inputs[1]).transposed()).0?;
    let mut scores = inputs[3..]
        .iter()
        .try_fold(reshaped(&scores, &[batch, heads, queries, keys])?, |x, mask| ops::add(&x, mask))?;
    if op.causal {
        scores = ops::select(
            &scores.beside(|| ops::tri(queries, keys, keys as i64 - queries as i64, DType::Bool))?,
            &scores,
            f64::NEG_INFINITY,
        )?;
    }
    let weights = if inputs.len() > 3 || op.causal && queries > keys {
        let sees_a_key =
            &ops::any(&ops::binary(BinaryOp::Neq, &scores, f64::NEG_INFINITY)?, Over::axes(&[-1]).kept())?;
        ops::select(sees_a_key, &ops::softmax(&ops::select(sees_a_key, &scores, 0)?, &[-1], false)?, 0)?
    } else {
        ops::softmax(&scores, &[-1], false)?
    };
    let mixed = ops::matmul(&grouped(&weights)?, &inputs[2])?;
    ops::swap_axes(&reshaped(&mixed, &[batch, heads, queries, inputs[2].shape()[3]])?, 1, 2)
}
