//! A model's linear layers in all their precisions, and the two branches of a decoder's layer.

use super::*;
use crate::Tensor;
use corten_base::{DType, Result, UnaryOp, invalid};
use corten_cpu::coded::PANEL;

/// A linear layer with so many outputs.
#[derive(Clone, Copy)]
pub struct Projection<'a> {
    /// Floats, int8 with its scales, words with their scales and offsets, or the panels of up to three runs of rows.
    pub weight: [Option<&'a Tensor>; 3],
    pub bias: Option<&'a Tensor>,
    pub outputs: usize,
}

impl Projection<'_> {
    /// `activation(x × weightᵀ + bias) + residual`.
    pub fn apply(self, x: &Tensor, activation: Option<UnaryOp>, residual: Option<&Tensor>) -> Result<Tensor> {
        let epilogue = Epilogue::default().bias(self.bias).activation(activation).residual(residual);
        let last = |x: &Tensor| x.shape().last().copied().unwrap_or(0);
        let product = match self.weight {
            [Some(panels), ..] if panels.dtype() == DType::U8 => {
                let mut left = self.outputs;
                let mut run = |panels| {
                    let rows = left.min(Tensor::shape(panels).first().map_or(0, |count| count * PANEL));
                    left -= rows;
                    Coded { panels, rows, depth: last(x) }
                };
                if self.weight[1].is_none() {
                    return run(panels).linear(x, epilogue);
                }
                let runs = self.weight.into_iter().flatten();
                let products = runs.map(|panels| run(panels).linear(x, Epilogue::default()));
                concat(&products.collect::<Result<Vec<_>>>()?, -1)?
            }
            [Some(weight), None, None] => return linear(x, weight, epilogue),
            [Some(weight), Some(scales), None] => return int8_linear(x, weight, scales, epilogue),
            [Some(codes), Some(scales), Some(biases)] => {
                let [group, bits] = [last(x) / last(scales).max(1), 32 * last(codes) / last(x).max(1)];
                let weight = Quantized { codes, scales, biases, group: group as i64, bits: bits as i64 };
                quantized_matmul(x, weight, true)?
            }
            _ => return Err(invalid!("linear", "a part of the weight is missing")),
        };
        epilogue_composite(product, 0, &epilogue.steps, &epilogue.operands)
    }

    /// [`gated`] of the result.
    pub fn gated(self, x: &Tensor, activation: Option<UnaryOp>) -> Result<Tensor> {
        if let ([Some(panels), None, None], None, &[_, depth]) = (self.weight, self.bias, x.shape())
            && let Some(result) = (Coded { panels, rows: self.outputs, depth }).gated(x, activation)
        {
            return result;
        }
        gated(&self.apply(x, None, None)?, activation)
    }
}

/// The attention or the feed-forward network of a layer: two projections between RMS norms, beside the stream.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    pub norms: [Option<&'a Tensor>; 2],
    pub epsilon: f64,
    pub opening: Projection<'a>,
    pub closing: Projection<'a>,
}

impl Branch<'_> {
    /// `middle` takes the normed rows through the opening projection, and on to the closing one. Each array is dropped as
    /// soon as it can be, so that the next may take its memory.
    pub fn added_to(
        self,
        stream: &Tensor,
        middle: impl FnOnce(Projection, Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let inner = middle(self.opening, rms_norm(stream, self.norms[0], self.epsilon)?)?;
        if self.norms[1].is_none() {
            return self.closing.apply(&inner, None, Some(stream));
        }
        let product = self.closing.apply(&{ inner }, None, None)?;
        add(&rms_norm(&product, self.norms[1], self.epsilon)?, stream)
    }
}
