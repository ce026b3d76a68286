//! Products and the fused steps of neural networks.

use crate::java::convert::Axes;
use corten::ops::{self, Attention, Epilogue};
use corten::{Tensor, UnaryOp, invalid};

natives! {
    fn matmul(a: Tensor, b: Tensor) -> Tensor { ops::matmul(&a, &b) }
    fn softmax(x: Tensor, axes: Axes, log: bool) -> Tensor { ops::softmax(&x, &axes, log) }

    fn linear(x: Tensor, weight: Tensor, bias: Option<Tensor>, activation: Option<UnaryOp>, residual: Option<Tensor>) -> Tensor {
        ops::linear(&x, &weight, Epilogue { bias: bias.as_ref(), activation, residual: residual.as_ref() })
    }

    fn layerNorm(x: Tensor, trailing: Option<Vec<i64>>, scale: Option<Tensor>, shift: Option<Tensor>, epsilon: f64) -> Tensor {
        let trailing = match trailing {
            Some(sizes) => ops::sizes("layerNorm", &sizes)?,
            None => x.shape()[corten::shape::axis("layerNorm", -1, x.rank())?..].into(),
        };
        ops::layer_norm(&x, &trailing, scale.as_ref(), shift.as_ref(), epsilon)
    }

    fn attention(
        queries: Tensor, keys: Tensor, values: Tensor, mask: Option<Tensor>, scale: f64, causal: bool, lengths: Option<Axes>,
    ) -> Tensor {
        let len = |&len: &i64| usize::try_from(len).map_err(|_| invalid!("attention", "a sequence cannot have length {len}"));
        let lengths: Option<Vec<usize>> = lengths.map(|lengths| lengths.iter().map(len).collect()).transpose()?;
        let scale = Some(scale).filter(|scale| !scale.is_nan());
        ops::attention(&queries, &keys, &values, Attention { scale, mask: mask.as_ref(), causal, sequence_lengths: lengths.as_deref() })
    }
}
