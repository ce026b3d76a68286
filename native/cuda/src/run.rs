//! The kernel of each primitive.

use crate::launch::Team;
use crate::order::Order;
use crate::signature::Family;
use crate::{
    Array, attention, batch_norm, bounds, chain, convolution, events, folds, fourier, index, layers, order,
    products, scan, scatter, windows,
};
use corten_base::{DType, Law, Layout, LinearOp, Primitive, Ramp, Result, Typed};
use smallvec::SmallVec;

/// Any other runs as its twin, or else on the host.
pub fn has_kernel(primitive: &Primitive, inputs: usize) -> bool {
    use Primitive::*;
    match primitive {
        GatherMatMul | BlockMatMul { .. } | Linear(LinearOp { scales: true, .. }) => false,
        RealFft { .. } | Resample { .. } | Recurrence(_) => false,
        RunningProductGradient | RecurrenceGradients(_) | AttentionGradients(_) => false,
        Factor(_) | SparseMatMul { .. } | MatMulTopK { .. } => false,
        Random { law: Law::Poisson | Law::Gamma | Law::Binomial, .. } => false,
        &Reduce { op, dtype, .. } => folds::can_reduce(op, dtype),
        QuantizedMatMul { .. } => inputs <= 4,
        _ => chain::has_body(primitive),
    }
}

/// Queues a primitive that has a kernel, into new outputs of the types that inference gave.
pub fn run(primitive: &Primitive, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    queue(primitive, inputs, outputs)?;
    if !outputs[0].dtype.is_inexact() {
        outputs[0].keep_bounds(bounds::of_result(primitive, inputs, outputs[0].dtype));
    }
    Ok(())
}

fn queue(primitive: &Primitive, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    use Primitive::*;
    let output = &outputs[0];
    let (gpu, size) = (output.gpu, output.size());
    match *primitive {
        Gather { axis } => index::gather(axis, &inputs[0], &inputs[1..], output),
        SliceUpdate(_) | Scatter { .. } => {
            output.assign(&inputs[0])?;
            run_in_place(primitive, &inputs[1..], output)
        }
        // An empty gather or scatter still checks its indices.
        _ if size == 0 => Ok(()),
        Cast(_) => output.assign(&inputs[0]),
        View(_) => output.with(Layout::row_major(inputs[0].shape())).assign(&inputs[0]),
        Bitcast(_) => bitcast(&inputs[0], output),
        Fill { value, dtype, .. } => output.assign(&gpu.constant(value, dtype, &[])),
        Iota { ramp, .. } => {
            let (wide, line) = match ramp {
                Ramp::Whole(line) => ("int64", line.map(i64::cast_unsigned)),
                Ramp::Real(line) => ("float64", line.map(f64::to_bits)),
            };
            gpu.kernel(Family::Index, "iota")
                .of_name(wide)
                .sizes([size])
                .words(line)
                .pointer(output)
                .run(size, Team::Thread)
        }
        Random { law, .. } => draw(law, &inputs[0], output),
        Unary(..) | Binary(..) | Select(_) => chain::run_one(primitive, inputs, output),
        Reduce { op, ref axes, .. } => folds::reduce(op, axes, &inputs[0], output),
        Scan { op, axis, reverse, inclusive, .. } => {
            scan::scan(op, scan::Direction { axis, reverse, inclusive }, &inputs[0], output)
        }
        Concat { axis } => {
            let place = |start: usize, input: &Array| {
                let len = input.shape()[axis];
                output.narrowed(axis, start, len).assign(input).map(|()| start + len)
            };
            inputs.iter().try_fold(0, place).map(drop)
        }
        NonZero { .. } => index::nonzero(&inputs[0], output),
        TopK { largest: true, .. } => order::rank(Order::Falling, &inputs[0], Some(output), None),
        TopK { largest: false, .. } | Partition { .. } => {
            order::rank(Order::Rising, &inputs[0], Some(output), None)
        }
        Sort { .. } => order::rank(Order::Rising, &inputs[0], None, Some(output)),
        ArgExtreme { largest } => folds::find_extreme(largest, &inputs[0], output),
        MatMul => products::matmul(&inputs[0], &inputs[1], output),
        Linear(ref op) => products::linear(op, inputs, output),
        QuantizedMatMul { how, transposed } => products::quantized(how, transposed, inputs, output),
        Convolution(ref op) => convolution::convolve(op, inputs, output),
        Pool(ref op) => windows::pool(op, &inputs[0], output),
        Unpool(ref op) => windows::unpool(op, inputs, output),
        Fft { inverse, scale } => fourier::transform(inverse, scale, &inputs[0], output),
        Rope(op) => layers::rope(op, &inputs[0], &inputs[1], output),
        Softmax { log } => layers::softmax(log, &inputs[0], output),
        Normalize { centered, epsilon, scale, shift } => {
            let affine = [scale.then(|| &inputs[1]), shift.then(|| &inputs[inputs.len() - 1])];
            layers::normalize((centered, epsilon), affine, &inputs[0], output)
        }
        NormalizeGradients { centered, epsilon } => {
            layers::normalize_gradients((centered, epsilon), inputs, outputs)
        }
        Moments => batch_norm::moments(&inputs[0], outputs),
        BatchNorm { epsilon, own_moments } => batch_norm::batch_norm(epsilon, own_moments, inputs, output),
        BatchNormGradients { epsilon } => batch_norm::batch_norm_gradients(epsilon, inputs, outputs),
        Attention(ref op) => attention::attention(op, inputs, output),
        WiredProduct { wiring, events } => events::multiply(wiring, events, inputs, output),
        Synapses(wiring) => events::noise(wiring, output),
        Move(_)
        | StopGradient
        | Require(..)
        | GatherMatMul
        | BlockMatMul { .. }
        | SparseMatMul { .. }
        | MatMulTopK { .. }
        | Factor(_)
        | RealFft { .. }
        | Resample { .. }
        | Recurrence(_)
        | RecurrenceGradients(_)
        | AttentionGradients(_)
        | RunningProductGradient => unreachable!("{} has no kernel", primitive.name()),
    }
}

/// Queues an elementwise primitive, a slice update or a scatter whose first input is the row-major `target` itself.
pub fn run_in_place(primitive: &Primitive, others: &[Array], target: &Array) -> Result<()> {
    let inputs: SmallVec<[Array; 3]> = [target].into_iter().chain(others).cloned().collect();
    // The rest of the buffer is out of sight for good, since nothing else shares it.
    let known = bounds::of_result(primitive, &inputs, target.dtype);
    let outcome = match *primitive {
        Primitive::Scatter { axis, fold } => scatter::scatter((axis, fold), &others[0], &others[1..], target),
        Primitive::SliceUpdate(ref spans) => target.with(target.layout.slice(spans)).assign(&others[0]),
        _ => chain::run_one(primitive, &inputs, target),
    };
    target.keep_bounds(known.filter(|_| outcome.is_ok()));
    outcome
}

fn bitcast(input: &Array, output: &Array) -> Result<()> {
    Array { dtype: input.dtype, ..output.with(Layout::row_major(input.shape())) }.assign(input)?;
    // Any byte but zero is true.
    if output.dtype == DType::Bool { output.assign(&output.bits()) } else { Ok(()) }
}

fn draw(law: Law, keys: &Array, output: &Array) -> Result<()> {
    /// As in random.cu.
    const RUN: usize = 8;
    let (name, bound) = match law {
        Law::Uniform(_) => ("UNIFORM", 0),
        Law::Normal(_) => ("NORMAL", 0),
        Law::Below(bound) => ("BELOW", bound),
        Law::AtLeast(bound) => ("AT_LEAST", bound.into()),
        _ => unreachable!("the host draws from {law:?}"),
    };
    let (count, mut launch) = (keys.size() / 2, output.gpu.kernel(Family::Random, "draw"));
    launch.of_name(name).sizes([count, output.size() / count]).words([bound]).pointer(output).array(keys);
    launch.run(count * (output.size() / count).div_ceil(RUN), Team::Thread)
}
