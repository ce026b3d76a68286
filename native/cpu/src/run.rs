//! The kernel of each primitive.

use crate::arrays::{copy, index, nonzero, resample};
use crate::elementwise::Plan;
use crate::folds::product_gradient::product_gradient;
use crate::folds::reduce;
use crate::folds::scan;
use crate::layers::attention;
use crate::layers::batch_norm;
use crate::layers::normalize::{self, Normalization, normalize};
use crate::layers::recurrence::{self, recurrence};
use crate::layers::rope;
use crate::layers::softmax;
use crate::order::extreme;
use crate::order::sort;
use crate::order::topk;
use crate::{Output, View, events, gemm, numerics, random, windows};
use corten_base::{BinaryOp, Primitive, Result};

/// Computes a primitive into outputs of the types that inference gave. A view, which normally
/// needs no kernel, is copied.
#[inline(always)]
pub fn run(primitive: &Primitive, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let output = &mut outputs[0];
    match *primitive {
        // An empty gather or scatter still checks its indices.
        _ if output.bytes.is_empty()
            && !matches!(primitive, Primitive::Gather { .. } | Primitive::Scatter { .. }) =>
        {
            Ok(())
        }
        Primitive::Unary(op, dtype) => Plan::unary(op, dtype).run(inputs, output),
        // Loops take a number for a whole row only on their right.
        Primitive::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), dtype)
            if inputs[0].shape().last().is_none_or(|&len| len == 1)
                && inputs[1].shape().last() > Some(&1) =>
        {
            Plan::binary(op, dtype, inputs[1].dtype, inputs[0])?.run(&[inputs[1], inputs[0]], output)
        }
        Primitive::Binary(op, dtype) => {
            Plan::binary(op, dtype, inputs[0].dtype, inputs[1])?.run(inputs, output)
        }
        _ => run_large(primitive, inputs, outputs),
    }
}

/// Apart from [`run`], so that small elementwise calls do not pay for this function's stack frame.
#[inline(never)]
fn run_large(primitive: &Primitive, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let output = &mut outputs[0];
    match *primitive {
        Primitive::Unary(..) | Primitive::Binary(..) => unreachable!("`run` takes these"),
        Primitive::View(_) | Primitive::Cast(_) => copy::cast(inputs[0], output),
        Primitive::Fill { value, .. } => copy::fill(value, output),
        Primitive::Iota { ramp, .. } => copy::iota(ramp, output),
        Primitive::Random { law, .. } => random::draw(law, inputs[0], &inputs[1..], output),
        Primitive::Move(_) | Primitive::StopGradient | Primitive::Require(..) => {
            unreachable!("these compute nothing")
        }
        Primitive::Bitcast(_) => copy::bitcast(inputs[0], output),
        Primitive::Scan { op, axis, reverse, inclusive, .. } => {
            scan::scan(op, scan::Direction { axis, reverse, inclusive }, inputs[0], output)
        }
        Primitive::RunningProductGradient => product_gradient(inputs[0], inputs[1], output),
        Primitive::Select(dtype) => Plan::select(dtype).run(inputs, output),
        Primitive::Reduce { op, ref axes, .. } => reduce::reduce(op, axes, inputs[0], output),
        Primitive::Concat { axis } => copy::concat(axis, inputs, output),
        Primitive::SliceUpdate(_) => {
            copy::cast(inputs[0], output)?;
            run_in_place(primitive, &inputs[1..], output)
        }
        Primitive::Scatter { axis, fold } => {
            copy::cast(inputs[0], output)?;
            index::scatter((axis, fold), inputs[1], &inputs[2..], (output, index::Target::Fresh))
        }
        Primitive::Gather { axis } => index::gather(axis, inputs[0], &inputs[1..], output),
        Primitive::NonZero { .. } => nonzero::nonzero(inputs[0], output),
        Primitive::TopK { k, largest } => topk::topk(k, largest, inputs[0], output),
        Primitive::ArgExtreme { largest } => extreme::arg_extreme(largest, inputs[0], output),
        Primitive::Partition { kth } => topk::partition(kth, inputs[0], output),
        Primitive::Sort { ref places } => sort::sort(places, inputs[0], output),
        Primitive::MatMul => gemm::matmul(inputs[0], inputs[1], output),
        Primitive::MatMulTopK { k, largest } => {
            gemm::best_columns((k, largest), inputs[0], inputs[1], outputs)
        }
        Primitive::Convolution(ref op) => windows::convolution::convolve(op, inputs, output),
        Primitive::Pool(ref op) => windows::pooling::pool(op, inputs[0], output),
        Primitive::Unpool(ref op) => windows::pooling::unpool(op, inputs, output),
        Primitive::GatherMatMul => gemm::gathered(inputs, output),
        Primitive::BlockMatMul { block } => gemm::masked::multiply(block, inputs, output),
        Primitive::SparseMatMul { .. } => gemm::sparse::multiply(inputs, output),
        Primitive::Factor(factor) => numerics::factor(factor, inputs, outputs),
        Primitive::Fft { inverse, scale } => numerics::fft(inverse, scale as f32, inputs[0], output),
        Primitive::RealFft { len, inverse } => numerics::real_fft(len, inverse, inputs[0], output),
        Primitive::Resample { axis } => resample::resample(axis, inputs, output),
        Primitive::Recurrence(gates) => recurrence(gates, inputs, outputs),
        Primitive::RecurrenceGradients(gates) => recurrence::gradients(gates, inputs, outputs),
        Primitive::QuantizedMatMul { how, transposed } => gemm::quantized(how, transposed, inputs, output),
        Primitive::Linear(ref op) => gemm::linear(op, inputs, output),
        Primitive::Rope(op) => rope::rope(op, inputs[0], inputs[1], output),
        Primitive::Softmax { log } => softmax::softmax(log, inputs[0], output),
        Primitive::Normalize { centered, epsilon, scale, shift } => {
            let (scale, shift) = (scale.then(|| inputs[1]), shift.then(|| inputs[inputs.len() - 1]));
            normalize(Normalization { centered, epsilon, scale, shift }, inputs[0], output)
        }
        Primitive::NormalizeGradients { centered, epsilon } => {
            normalize::gradients(centered, epsilon, inputs, outputs)
        }
        Primitive::Moments => batch_norm::moments(inputs[0], outputs),
        Primitive::BatchNorm { epsilon, own_moments } => {
            batch_norm::normalize(epsilon, own_moments, inputs, output)
        }
        Primitive::BatchNormGradients { epsilon } => batch_norm::gradients(epsilon, inputs, outputs),
        Primitive::Attention(ref op) => attention::attention(op, inputs, output),
        Primitive::AttentionGradients(ref op) => attention::gradients(op, inputs, outputs),
        Primitive::WiredProduct { wiring, events } => events::multiply(wiring, events, inputs, output),
        Primitive::Synapses(wiring) => events::noise(wiring, output),
    }
}

/// Computes an elementwise primitive, a slice update or a scatter whose first input is `target` itself. Bad
/// values and indices are refused before anything is written.
pub fn run_in_place(primitive: &Primitive, others: &[View], target: &mut Output) -> Result<()> {
    match *primitive {
        Primitive::Scatter { axis, fold } => {
            index::scatter((axis, fold), others[0], &others[1..], (target, index::Target::Visible))
        }
        _ if target.bytes.is_empty() => Ok(()),
        Primitive::Unary(op, dtype) => Plan::unary(op, dtype).run_in_place(others, target),
        Primitive::Binary(op, dtype) => {
            Plan::binary(op, dtype, target.dtype, others[0])?.run_in_place(others, target)
        }
        Primitive::SliceUpdate(ref spans) => copy::update_slice(spans, others[0], target),
        _ => unreachable!("{} cannot run in place", primitive.name()),
    }
}
