//! The vjps of products, convolution and softmax.

use super::formula::of;
use crate::Tensor;
use crate::apply::apply;
use crate::ops::cast;
use crate::transforms::at_once::fused;
use corten_base::{ConvolutionOp, Primitive, Result, UnaryOp};

pub(super) fn pull_product(inputs: &[Tensor], input: usize, g: &Tensor) -> Result<Tensor> {
    let (left, right) =
        if input == 0 { (of(g), of(&inputs[1]).adjoint()) } else { (of(&inputs[0]).adjoint(), of(g)) };
    // The gradient of a transposed weight then lies in memory as the weight does, which its update wants.
    let lies_transposed = matches!(inputs[input].layout().strides(), [.., 1, (2..)]);
    if lies_transposed { right.transposed().dot(left.transposed()).transposed().0 } else { left.dot(right).0 }
}

/// For a linear layer without an epilogue.
pub(super) fn pull_linear(inputs: &[Tensor], input: usize, g: &Tensor) -> Result<Tensor> {
    if input == 0 { of(g).dot(of(&inputs[1])) } else { of(g).transposed().dot(of(&inputs[0])) }.0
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
    apply(&Primitive::Convolution(op.plain(wanted)), &others)
}

pub(super) fn pull_softmax(log: bool, output: &Tensor, g: &Tensor) -> Result<Tensor> {
    let pulled = fused(&[output.clone(), g.clone()], &|all| {
        let (y, g) = (&cast(&all[0], g.dtype().compute())?, &cast(&all[1], g.dtype().compute())?);
        let pulled = if log {
            of(g) - of(y).map(UnaryOp::Exp) * of(g).row_sum()
        } else {
            (of(g) - (of(g) * y).row_sum()) * y
        };
        Ok(vec![Some(pulled.0?)])
    });
    Ok(pulled?.remove(0).expect("just given"))
}
