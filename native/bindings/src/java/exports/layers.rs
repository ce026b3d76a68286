//! The layers of neural networks.

use crate::java::codes::{CellKind, PoolKind};
use crate::java::convert::Axes;
use crate::java::exports::elementwise::operand;
use crate::registry::Handle;
use corten::ops::{
    self, Attention, BatchNorm, Cell, Convolution, Epilogue, Pool, PoolWindows, Recurrent, Rope,
};
use corten::{Tensor, UnaryOp, invalid};

natives! {
    fn softmax(x: Tensor, axes: Axes, log: bool) -> Tensor { ops::softmax(&x, &axes, log) }

    fn linear(x: Tensor, weight: Tensor, bias: Option<Tensor>, activation: Option<UnaryOp>, residual: Option<Tensor>) -> Tensor {
        ops::linear(&x, &weight, Epilogue::default().bias(&bias).activation(activation).residual(&residual))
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
        reach: i64,
    ) -> Tensor {
        let reach = usize::try_from(reach).ok();
        let len = |&len: &i64| usize::try_from(len).map_err(|_| invalid!("attention", "a sequence cannot have length {len}"));
        let lengths: Option<Vec<usize>> = lengths.map(|lengths| lengths.iter().map(len).collect()).transpose()?;
        let scale = Some(scale).filter(|scale| !scale.is_nan());
        ops::attention(&queries, &keys, &values, Attention { scale, mask: mask.as_ref(), causal, sequence_lengths: lengths.as_deref(), reach })
    }

    fn rmsNorm(x: Tensor, scale: Option<Tensor>, epsilon: f64) -> Tensor { ops::rms_norm(&x, scale.as_ref(), epsilon) }
    fn dropout(x: Tensor, rate: f64) -> Tensor { ops::dropout(&x, rate) }

    fn rope(
        x: Tensor, frequencies: Option<Tensor>, offsets: Option<Tensor>, offset: i64,
        dims: i64, traditional: bool, base: f64, scale: f64,
    ) -> Tensor {
        let (frequencies, offset) = (frequencies.as_ref(), operand(&offsets, false, offset));
        ops::rope(&x, Rope { dims, traditional, base, frequencies, scale, offset })
    }

    fn batchNorm(
        x: Tensor, mean: Handle, variance: Handle, scale: Option<Tensor>, shift: Option<Tensor>,
        axis: i64, momentum: f64, epsilon: f64, training: bool,
    ) -> Tensor {
        for running in [mean, variance] {
            running.with_cell(|cell| { cell.hold_statistics(); Ok(()) })?;
        }
        let (scale, shift, momentum) = (scale.as_ref(), shift.as_ref(), training.then_some(momentum));
        let how = BatchNorm { running: [&mean.get()?, &variance.get()?], scale, shift, axis, epsilon, momentum };
        let (result, updated) = ops::batch_norm(&x, how)?;
        for (cell, values) in [mean, variance].into_iter().zip(updated.into_iter().flatten()) {
            cell.update(|old| ops::assign(old, values))?;
        }
        Ok(result)
    }

    fn convolve(
        x: Tensor, weight: Tensor, bias: Option<Tensor>, stride: Vec<i64>, before: Vec<i64>, after: Vec<i64>,
        kernel_dilation: Vec<i64>, input_dilation: Vec<i64>, groups: i64, flip: bool,
    ) -> Tensor {
        let (stride, kernel_dilation, input_dilation) = (&*stride, &*kernel_dilation, &*input_dilation);
        let how = Convolution { stride, padding: [&before, &after], kernel_dilation, input_dilation, groups, flip };
        ops::convolve(&x, &weight, how, Epilogue::default().bias(&bias))
    }

    fn deconvolve(
        x: Tensor, weight: Tensor, bias: Option<Tensor>,
        stride: Vec<i64>, padding: Vec<i64>, extra: Vec<i64>, dilation: Vec<i64>, groups: i64,
    ) -> Tensor {
        ops::deconvolve(&x, &weight, bias.as_ref(), [&stride, &padding, &extra, &dilation], groups)
    }

    fn pool(x: Tensor, kind: PoolKind, p: f64, kernel: Vec<i64>, stride: Vec<i64>, padding: Vec<i64>, ceil: bool) -> Tensor {
        ops::pool(pool_of(kind, p), &x, PoolWindows { kernel: &kernel, stride: &stride, padding: &padding, ceil })
    }

    fn globalPool(x: Tensor, kind: PoolKind, p: f64) -> Tensor { ops::global_pool(pool_of(kind, p), &x) }

    fn recurrent(
        cell: CellKind, x: Tensor, states: Vec<Tensor>, parameters: Vec<Tensor>,
        biases: bool, layers: i64, dropout: f64, bidirectional: bool, batch_first: bool,
    ) -> Vec<Tensor> {
        let cell = match cell {
            CellKind::Relu => Cell::Simple(UnaryOp::Relu),
            CellKind::Tanh => Cell::Simple(UnaryOp::Tanh),
            CellKind::Gru => Cell::Gru,
            CellKind::Lstm => Cell::Lstm,
        };
        ops::recurrent(&x, &states, &parameters, Recurrent { cell, biases, layers, dropout, bidirectional, batch_first })
    }
}

fn pool_of(kind: PoolKind, p: f64) -> Pool {
    match kind {
        PoolKind::Max => Pool::Max,
        PoolKind::Average => Pool::Average { counts_padding: false },
        PoolKind::AverageWithPadding => Pool::Average { counts_padding: true },
        PoolKind::Norm => Pool::Norm(p),
    }
}
