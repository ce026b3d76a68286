//! The vjps of products, convolution, softmax and normalization.

use super::Derivatives;
use super::formula::of;
use crate::Tensor;
use crate::apply::{apply, apply_several};
use crate::ops::{Over, cast, reduce_as, reshaped};
use crate::transforms::at_once::fused;
use corten_base::shape::with_size;
use corten_base::{BinaryOp, ConvolutionOp, Primitive, Reduction, Result, UnaryOp};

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

pub(super) fn pull_normalization(
    inputs: &[Tensor],
    centered: bool,
    epsilon: f64,
    scale: bool,
    g: &Tensor,
    wanted: &[bool],
) -> Result<Derivatives> {
    let (x, g) = (&cast(&inputs[0], g.dtype().compute())?, &cast(g, g.dtype().compute())?);
    let y = &apply(&Primitive::Normalize { centered, epsilon, scale: false, shift: false }, &[x])?;
    let pull = |input: usize| match input {
        0 => {
            let divisor = of(&row_deviations(x, centered)?).combine(BinaryOp::Hypot, epsilon.sqrt()).0?;
            let scaled = if scale { of(g) * &inputs[1] } else { of(g) }.0?;
            let pulled = fused(&[scaled, y.clone(), divisor], &|all| {
                let [g, y, divisor] = [0, 1, 2].map(|at| &all[at]);
                let centred = if centered { of(g) - of(g).row_mean() } else { of(g) };
                Ok(vec![Some(((centred - of(y) * (of(g) * y).row_mean()) / divisor).0?)])
            });
            Ok(pulled?.remove(0).expect("just given"))
        }
        1 if scale => (of(g) * y).0,
        _ => Ok(g.clone()),
    };
    (0..wanted.len()).map(|input| wanted[input].then(|| pull(input)).transpose()).collect()
}

/// The root of each row's mean square, around its mean if `centered`. The last axis stays.
fn row_deviations(x: &Tensor, centered: bool) -> Result<Tensor> {
    let last = x.rank() - 1;
    let len = x.shape()[last];
    if centered && x.is_dense() && x.size() > 0 {
        let [_, deviations] =
            apply_several(&Primitive::Moments, &[&reshaped(x, &[1, x.size() / len, len])?])?;
        return reshaped(&deviations, &with_size(x.shape(), last, 1));
    }
    let deviations = if centered { of(x) - of(x).row_mean() } else { of(x) }.0?;
    let root_mean_square = Reduction::MeanSquare { count: len as f64, root: true };
    reduce_as(root_mean_square, &deviations, Over::axes(&[-1]).kept(), x.dtype())
}
