//! The vjps of products, convolution and softmax.

use super::formula::of;
use crate::apply::apply;
use crate::ops::{Over, cast, sum};
use crate::transforms::at_once::fused;
use crate::{Tensor, profile};
use corten_base::{ConvolutionOp, DType, Epilogue, Finish, LinearOp, Primitive, Result, UnaryOp};
use corten_cpu::{Output, SOFTMAX_GRADIENT_ROWS, softmax_gradient};
use smallvec::smallvec;

pub(super) fn pull_product(inputs: &[Tensor], input: usize, g: &Tensor) -> Result<Tensor> {
    let (left, right) =
        if input == 0 { (of(g), of(&inputs[1]).adjoint()) } else { (of(&inputs[0]).adjoint(), of(g)) };
    // That of a dot product only scales a vector.
    if matches!(g.shape(), [.., 1, 1]) {
        return (left * right).0;
    }
    // The gradient of a transposed weight then lies in memory as the weight does, which its update wants.
    let lies_transposed = matches!(inputs[input].layout().strides(), [.., 1, (2..)]);
    if lies_transposed { right.transposed().dot(left.transposed()).transposed().0 } else { left.dot(right).0 }
}

/// A product with only its bias, and the steps after that. None unless the CPU's kernel adds that for nothing.
pub(super) fn split_after_bias(primitive: &Primitive, inputs: &[&Tensor]) -> Option<(Primitive, Epilogue)> {
    /// A layer packs its whole weight, which fewer rows would not repay before the next update.
    const FEWEST_ROWS: usize = 512;
    let (Primitive::Linear(LinearOp { epilogue, .. })
    | Primitive::Convolution(ConvolutionOp { epilogue, .. })) = primitive
    else {
        return None;
    };
    let ([Finish::Bias, rest @ ..], dtype) = (&epilogue.0[..], inputs[0].dtype()) else { return None };
    let is_plain =
        |x: &&Tensor| x.dtype() == dtype && x.size() > 0 && x.place().is_cpu() && x.sparse().is_none();
    if !(matches!(dtype, DType::F32 | DType::F64) && inputs.iter().all(is_plain)) {
        return None;
    }
    let epilogue = Epilogue(smallvec![Finish::Bias]);
    let biased = match primitive {
        Primitive::Convolution(op) => {
            Primitive::Convolution(ConvolutionOp { epilogue, ..op.plain(op.wanted) })
        }
        // The vjp reads the weight's rows, which a frozen one would give up for its panels.
        _ if inputs[0].shape()[0] >= FEWEST_ROWS
            && inputs[1].frozen().is_none()
            && inputs[1].layout().is_contiguous() =>
        {
            Primitive::Linear(LinearOp { scales: false, epilogue, dtype })
        }
        _ => return None,
    };
    Some((biased, Epilogue(rest.into())))
}

/// For a linear layer with at most a bias.
pub(super) fn pull_linear(inputs: &[Tensor], input: usize, g: &Tensor) -> Result<Tensor> {
    match input {
        0 => of(g).dot(of(&inputs[1])).0,
        1 => of(g).transposed().dot(of(&inputs[0])).0,
        _ => Ok(g.clone()),
    }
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
    if input == 2 {
        return sum(g, Over::axes(&(0..g.rank() as i64).filter(|&axis| axis != 1).collect::<Vec<_>>()));
    }
    let (terms, wanted) = (op.wanted.among(g, [&inputs[0], &inputs[1]]), op.wanted.others()[input]);
    let others = wanted.others().map(|term| terms[term as usize]);
    apply(&Primitive::Convolution(op.plain(wanted)), &others)
}

pub(super) fn pull_softmax(log: bool, output: &Tensor, g: &Tensor) -> Result<Tensor> {
    let has_rows = g.size() > 0 && g.shape().last().is_some_and(|len| SOFTMAX_GRADIENT_ROWS.contains(len));
    if has_rows && output.is_dense() && g.is_dense() && g.has_type_of(output) {
        let (inputs, dtype, shape) = ([output.as_input(), g.as_input()], g.dtype(), g.shape());
        let write = |bytes: &mut [u8]| softmax_gradient(log, inputs, &mut Output { bytes, dtype, shape });
        return profile::timed("softmaxGradient", &inputs, || Tensor::written_by(dtype, shape, write));
    }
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
