//! Primitives on a GPU.

use super::Away;
use crate::apply::{self, Results, alone, view_layout};
use crate::memory_order::MemoryOrder;
use crate::transforms::twins;
use crate::{Tensor, ops, profile};
use corten_base::{BinaryOp, Device, Place, Primitive, ReduceOp, Result, Type, Typed};
use corten_cuda::{Array, Gpu};
use smallvec::SmallVec;

/// A tensor on this GPU, or one of a single element on the host.
pub(crate) fn array(gpu: &'static Gpu, x: &Tensor) -> Array {
    match x.away() {
        Some(Away::Gpu(buffer)) => gpu.stored(buffer.clone(), x.dtype(), x.layout().clone()),
        _ => gpu.repeating(x.only_element().expect("the operands share a device"), x.dtype(), x.shape()),
    }
}

fn arrays(gpu: &'static Gpu, tensors: &[&Tensor]) -> SmallVec<[Array; 3]> {
    tensors.iter().map(|x| array(gpu, x)).collect()
}

/// Of a stored array.
pub(crate) fn tensor(gpu: &Gpu, array: Array) -> Tensor {
    let (buffer, dtype, layout) = array.into_parts();
    Tensor::from_away(dtype, layout, Place::On(gpu.device()), Away::Gpu(buffer.expect("results are stored")))
}

pub(super) fn upload(gpu: &'static Gpu, x: &Tensor) -> Result<Tensor> {
    Ok(tensor(gpu, x.with_bytes(|bytes| gpu.upload(bytes, x.dtype(), x.shape()))??))
}

pub(super) fn download(gpu: &'static Gpu, x: &Tensor) -> Result<Tensor> {
    match x.on_host() {
        Some(held) => Ok(held.clone()),
        None => Tensor::written_by(x.dtype(), x.shape(), |bytes| array(gpu, x).download(bytes)),
    }
}

/// A profile waits for each kernel, or it would time only the launch.
pub(crate) fn timed<T: Typed>(
    gpu: &Gpu,
    name: &'static str,
    operands: &[T],
    launch: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if !profile::is_on() {
        return launch();
    }
    gpu.wait()?;
    corten_cuda::take_refusal();
    let start = std::time::Instant::now();
    let outcome = launch().and_then(|()| gpu.wait());
    let remark = if corten_cuda::take_refusal() { " without cuBLASLt" } else { "" };
    profile::record(format!("{name} on {}{remark}", gpu.device()), start.elapsed(), operands);
    outcome
}

pub(super) fn apply(
    gpu: &'static Gpu,
    primitive: &Primitive,
    inputs: &[&Tensor],
    types: &[Type],
) -> Result<Results> {
    if let (Primitive::View(view), [x]) = (primitive, inputs)
        && let Some(Away::Gpu(buffer)) = x.away()
        && let Some(layout) = view_layout(view, x.layout())
    {
        return Ok(alone(tensor(gpu, gpu.stored(buffer.clone(), x.dtype(), layout))));
    }
    if !corten_cuda::has_kernel(primitive, inputs.len()) {
        return twins::try_compute(primitive, inputs).unwrap_or_else(|| {
            profile::timed(format_args!("{} through the host", primitive.name()), inputs, || {
                let inputs = inputs.iter().map(|x| download(gpu, x)).collect::<Result<Vec<_>>>()?;
                let views: Vec<_> = inputs.iter().map(Tensor::as_input).collect();
                apply::compute_all(primitive, &views, types)?
                    .iter()
                    .map(|result| upload(gpu, result))
                    .collect()
            })
        });
    }
    let order = match *primitive {
        Primitive::Cast(dtype) if dtype == inputs[0].dtype() => None,
        Primitive::Unary(..) | Primitive::Binary(..) | Primitive::Select(_) | Primitive::Cast(_) => {
            MemoryOrder::among_layouts(inputs.iter().map(|x| x.layout()), &types[0].shape)
        }
        _ => None,
    };
    let (operands, outputs) = (arrays(gpu, inputs), empty(gpu, types, order)?);
    if !types[0].shape.contains(&0) {
        check_right_operand(primitive, inputs.last().copied())?;
        timed(gpu, primitive.name(), inputs, || corten_cuda::run(primitive, &operands, &outputs))?;
    } else if matches!(primitive, Primitive::Gather { .. } | Primitive::Scatter { .. }) {
        // They still check their indices.
        corten_cuda::run(primitive, &operands, &outputs)?;
    }
    Ok(outputs.into_iter().map(|output| tensor(gpu, output)).collect())
}

/// Row-major, unless an order is given.
pub(crate) fn empty(
    gpu: &'static Gpu,
    types: &[Type],
    order: Option<MemoryOrder>,
) -> Result<SmallVec<[Array; 1]>> {
    let one = |of: &Type| match &order {
        Some(order) => Ok(gpu.empty(of.dtype, &order.of_type(of).shape)?.permuted(order.places())),
        None => gpu.empty(of.dtype, &of.shape),
    };
    types.iter().map(one).collect()
}

/// Whether a tensor has integers on a GPU, and the host can tell without waiting that all are in the range.
pub(crate) fn is_known_to_lie_in(x: &Tensor, range: std::ops::Range<i64>) -> bool {
    let (Some(Away::Gpu(_)), Device::Gpu(ordinal)) = (x.away(), x.device()) else { return false };
    Gpu::get(ordinal).is_ok_and(|gpu| array(gpu, x).is_known_to_lie_in(range))
}

/// Gives the CPU the one divisor or exponent that it would refuse if it refused any.
fn check_right_operand(primitive: &Primitive, right: Option<&Tensor>) -> Result<()> {
    let (&Primitive::Binary(op, _), Some(right), false) = (primitive, right, primitive.is_chainable()) else {
        return Ok(());
    };
    if is_known_to_lie_in(right, i64::from(op != BinaryOp::Pow)..i64::MAX) {
        return Ok(());
    }
    let worst = match right.only_element() {
        Some(element) => Tensor::from_bytes_with(right.dtype(), &[], |bytes| {
            bytes.copy_from_slice(element);
            Result::<()>::Ok(())
        })?,
        None if op == BinaryOp::Pow => ops::reduce(ReduceOp::Min, right, ops::Over::ALL)?,
        None => ops::all(right, ops::Over::ALL)?,
    };
    let worst = super::carry(&worst, &Place::CPU)?;
    apply::apply(primitive, &[&worst, &worst]).map(drop)
}

fn is_writable(x: &mut Tensor) -> bool {
    x.layout().is_contiguous()
        && x.is_only_owner()
        && matches!(x.away(), Some(Away::Gpu(buffer)) if std::sync::Arc::strong_count(buffer) == 1)
}

pub(super) fn make_writable(gpu: &'static Gpu, x: &mut Tensor) -> Result<()> {
    if !is_writable(x) {
        let copy = Primitive::Cast(x.dtype());
        *x = apply(gpu, &copy, &[x], &copy.infer(&[&*x])?)?.remove(0);
    }
    Ok(())
}

pub(super) fn try_in_place(
    gpu: &'static Gpu,
    primitive: &Primitive,
    target: &mut Tensor,
    others: &[&Tensor],
) -> Result<bool> {
    if target.size() == 0 || !is_writable(target) || !corten_cuda::has_kernel(primitive, 1 + others.len()) {
        return Ok(false);
    }
    check_right_operand(primitive, others.last().copied())?;
    let (operands, target) = (arrays(gpu, others), array(gpu, target));
    timed(gpu, primitive.name(), others, || corten_cuda::run_in_place(primitive, &operands, &target))
        .map(|()| true)
}
