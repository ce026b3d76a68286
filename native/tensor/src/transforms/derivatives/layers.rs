//! The vjps of products, softmax and normalization.

use super::Applied;
use super::formula::of;
use crate::Tensor;
use crate::apply::apply;
use crate::ops::cast;
use corten_base::{Primitive, Result, UnaryOp};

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
    match input {
        0 => {
            let deviations = &centre(x).0?;
            let gain = &(of(deviations).square().row_mean() + epsilon).map(UnaryOp::Rsqrt).0?;
            let g = &if scale { of(g) * &at.inputs[1] } else { of(g) }.0?;
            ((centre(g) - of(deviations) * ((of(g) * deviations).row_mean() * of(gain).square())) * gain).0
        }
        1 if scale => {
            (of(g) * &apply(&Primitive::Normalize { centered, epsilon, scale: false, shift: false }, &[x])?).0
        }
        _ => Ok(g.clone()),
    }
}
