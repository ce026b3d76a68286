//! The vjps of products, convolution, softmax and normalization.

use super::formula::of;
use super::{Applied, Derivatives};
use crate::Tensor;
use crate::apply::apply;
use crate::ops::{Over, cast, copy, narrowed, reduce_as, reshaped};
use corten_base::{BinaryOp, ConvolutionOp, Primitive, Reduction, Result, UnaryOp};

pub(super) fn pull_product(inputs: &[Tensor], input: usize, g: &Tensor) -> Result<Tensor> {
    let (left, right) =
        if input == 0 { (of(g), of(&inputs[1]).adjoint()) } else { (of(&inputs[0]).adjoint(), of(g)) };
    // The gradient of a transposed weight then lies in memory as the weight does, which its update wants.
    let lies_transposed = matches!(inputs[input].layout().strides(), [.., 1, (2..)]);
    if lies_transposed { right.transposed().dot(left.transposed()).transposed().0 } else { left.dot(right).0 }
}

/// For the dense matrix. A sparse one that has a derivative is expanded before it gets here.
pub(super) fn pull_sparse_product(inputs: &[Tensor], g: &Tensor) -> Result<Tensor> {
    let values = of(&inputs[2]).conj().0?;
    apply(&Primitive::SparseMatMul { rows: inputs[3].shape()[0] }, &[&inputs[1], &inputs[0], &values, g])
}

pub(super) fn pull_convolution(
    op: &ConvolutionOp,
    inputs: &[Tensor],
    input: usize,
    g: &Tensor,
) -> Result<Tensor> {
    let (terms, wanted) = (op.wanted.among(g, [&inputs[0], &inputs[1]]), op.wanted.others()[input]);
    let others = wanted.others().map(|term| terms[term as usize]);
    apply(&Primitive::Convolution(ConvolutionOp { wanted, ..op.clone() }), &others)
}

pub(super) fn pull_softmax(log: bool, output: &Tensor, g: &Tensor) -> Result<Tensor> {
    let (y, g) = (&cast(output, g.dtype().compute())?, &cast(g, g.dtype().compute())?);
    if log {
        (of(g) - of(y).map(UnaryOp::Exp) * of(g).row_sum()).0
    } else {
        ((of(g) - (of(g) * y).row_sum()) * y).0
    }
}

pub(super) fn pull_normalization(at: Applied, input: usize, g: &Tensor) -> Result<Tensor> {
    let Primitive::Normalize { centered, epsilon, scale, .. } = *at.primitive else {
        unreachable!("not a normalization")
    };
    let (x, g) = (&cast(&at.inputs[0], g.dtype().compute())?, &cast(g, g.dtype().compute())?);
    let centre = |x: &Tensor| if centered { of(x) - of(x).row_mean() } else { of(x) };
    let plain = || apply(&Primitive::Normalize { centered, epsilon, scale: false, shift: false }, &[x]);
    match input {
        0 => {
            let root_mean_square =
                Reduction::MeanSquare { count: x.shape()[x.rank() - 1] as f64, root: true };
            let deviation =
                centre(x).then(|x| reduce_as(root_mean_square, x, Over::axes(&[-1]).kept(), x.dtype()));
            let (y, g) = (&plain()?, &if scale { of(g) * &at.inputs[1] } else { of(g) }.0?);
            ((centre(g) - of(y) * (of(g) * y).row_mean())
                / deviation.combine(BinaryOp::Hypot, epsilon.sqrt()))
            .0
        }
        1 if scale => (of(g) * &plain()?).0,
        _ => Ok(g.clone()),
    }
}

/// For plain arrays. Under another transform the twin serves instead.
pub(super) fn pull_batch_norm(epsilon: f64, inputs: &[Tensor], g: &Tensor) -> Result<Derivatives> {
    let (x, channels) = (&inputs[0], inputs[1].size());
    let all = apply(&Primitive::BatchNormGradients { epsilon }, &[x, g, &inputs[1], &inputs[3], &inputs[4]])?;
    let pairs = reshaped(&narrowed(&all, 0, x.size(), 2 * channels)?, &[channels, 2])?;
    // Copies, which do not keep the large gradient alive.
    let column = |at: usize| copy(&reshaped(&narrowed(&pairs, 1, at, 1)?, &[channels])?).map(Some);
    Ok(vec![Some(reshaped(&narrowed(&all, 0, 0, x.size())?, x.shape())?), column(0)?, column(1)?, None, None])
}
