//! The seam that primitives run through, and where devices and transforms attach.
//!
//! [`apply_all`] takes any primitive on any tensors. The other entries take a shorter way for plain ones, or call it.

use crate::{Tensor, devices, frozen, memory_order, profile};
use corten_base::{BinaryOp, DType, Device, Layout, Primitive, Result, Type, ViewOp};
use corten_cpu::{Output, View};
use smallvec::SmallVec;

pub(crate) type Results = SmallVec<[Tensor; 2]>;

pub(crate) fn alone(result: Tensor) -> Results {
    smallvec::smallvec![result]
}

/// For a primitive with one result. The commonest take a shorter way on row-major arrays.
#[inline(never)]
pub(crate) fn apply(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Tensor> {
    #[inline(never)]
    fn in_general(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Tensor> {
        apply_several(primitive, inputs).map(|[only]| only)
    }
    #[inline(never)]
    fn inferred(primitive: &Primitive, inputs: &[View]) -> Result<Tensor> {
        let types = primitive.infer(&[&inputs[0], &inputs[inputs.len() - 1]][..inputs.len()])?;
        compute(primitive, inputs, types[0].dtype, &types[0].shape)
    }
    let (views, dtype) = match (primitive, inputs) {
        _ if !inputs.iter().all(|x| x.is_dense()) || profile::is_on() => {
            return in_general(primitive, inputs);
        }
        (&Primitive::Cast(dtype), [x]) if dtype == x.dtype() => (&[x.as_input()][..], dtype),
        _ if !inputs.iter().all(|x| x.layout().is_contiguous()) => {
            return memory_order::compute_alike(primitive, inputs)
                .unwrap_or_else(|| in_general(primitive, inputs));
        }
        (&Primitive::Unary(op, dtype), [x]) => (&[x.as_input()][..], op.result_dtype(dtype)),
        (&Primitive::Cast(dtype), [x]) => (&[x.as_input()][..], dtype),
        (&Primitive::Binary(op, dtype), [x, y]) if y.rank() == 0 || x.shape().iter().eq(y.shape()) => {
            (&[x.as_input(), y.as_input()][..], op.result_dtype(dtype))
        }
        (Primitive::Gather { .. } | Primitive::MatMul, [x, y]) => {
            return inferred(primitive, &[x.as_input(), y.as_input()]);
        }
        (Primitive::Reduce { .. } | Primitive::ArgExtreme { .. } | Primitive::NonZero { .. }, [x]) => {
            return inferred(primitive, &[x.as_input()]);
        }
        _ => return in_general(primitive, inputs),
    };
    compute(primitive, views, dtype, inputs[0].shape())
}

/// For a primitive that is known to have `N` results.
#[inline]
pub(crate) fn apply_several<const N: usize>(
    primitive: &Primitive,
    inputs: &[&Tensor],
) -> Result<[Tensor; N]> {
    let mut results = apply_all(primitive, inputs)?.into_iter();
    assert_eq!(results.len(), N, "the results of {}", primitive.name());
    Ok(std::array::from_fn(|_| results.next().expect("just counted")))
}

/// [`apply`] for a binary operation. Small arrays of one type go straight to its loop.
#[inline(always)]
pub(crate) fn apply_binary(op: BinaryOp, dtype: DType, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    #[inline(never)]
    fn in_general(op: BinaryOp, dtype: DType, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        apply(&Primitive::Binary(op, dtype), &[x, y])
    }
    if let (Some(a), Some(b)) = (x.own_bytes(), y.own_bytes())
        && (x.dtype(), y.dtype()) == (dtype, dtype)
        && x.shape().iter().eq(y.shape())
        && !profile::is_on()
        && let Some(kernel) = corten_cpu::small_binary(op, dtype, x.size())
    {
        return Tensor::written_by(
            op.result_dtype(dtype),
            x.shape(),
            #[inline(always)]
            |results| {
                kernel(&[a, b], results);
                Ok(())
            },
        );
    }
    in_general(op, dtype, x, y)
}

/// [`apply`] for owned inputs.
pub(crate) fn apply_to(primitive: &Primitive, inputs: &[Tensor]) -> Result<Tensor> {
    apply(primitive, &inputs.iter().collect::<SmallVec<[_; 4]>>())
}

/// [`apply_all`] for owned inputs.
pub(crate) fn apply_all_to(primitive: &Primitive, inputs: &[Tensor]) -> Result<Results> {
    apply_all(primitive, &inputs.iter().collect::<SmallVec<[_; 4]>>())
}

pub(crate) fn apply_all(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    let are_dense = inputs.iter().all(|x| x.is_dense());
    if !are_dense {
        if inputs.iter().any(|x| x.tracer().is_some()) {
            return crate::transforms::tracer::apply(primitive, inputs);
        }
        if inputs.iter().any(|x| x.frozen().is_some()) {
            return frozen::apply(primitive, inputs);
        }
        if inputs.iter().any(|x| x.sparse().is_some()) {
            return crate::sparse::apply(primitive, inputs);
        }
        assert!(inputs.iter().all(|x| x.is_plain()), "{} read a value that was not saved", primitive.name());
    }
    match *primitive {
        Primitive::Move(ref place) => devices::carry(inputs[0], place).map(alone),
        Primitive::StopGradient => Ok(alone(inputs[0].clone())),
        Primitive::Require(op, requirement) => {
            crate::ops::check(op, inputs[0], requirement).map(|()| alone(inputs[0].clone()))
        }
        _ if are_dense && (!inputs.is_empty() || devices::home() == Device::Cpu) => on_cpu(primitive, inputs),
        _ => devices::apply(primitive, inputs),
    }
}

pub(crate) fn on_cpu(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    let types = primitive.infer(inputs)?;
    if let Primitive::View(op) = primitive
        && let Some(layout) = view_layout(op, inputs[0].layout())
    {
        return inputs[0].viewed_as(types[0].dtype, layout).map(alone);
    }
    if let Primitive::Bitcast(dtype) = *primitive
        && let Some(layout) = bitcast_layout(inputs[0].as_input(), &types[0])
    {
        return inputs[0].viewed_as(dtype, layout).map(alone);
    }
    let views = views(inputs);
    profile::timed(primitive.name(), &views, || match memory_order::compute(primitive, &views, &types[0]) {
        Some(result) => result.map(alone),
        None => compute_all(primitive, &views, &types),
    })
}

pub(crate) fn compute_all(primitive: &Primitive, inputs: &[View], types: &[Type]) -> Result<Results> {
    if let [only] = types {
        return compute(primitive, inputs, only.dtype, &only.shape).map(alone);
    }
    let mut results = types.iter().map(Tensor::unwritten).collect::<Result<Results>>()?;
    corten_cpu::run(primitive, inputs, &mut outputs(&mut results))?;
    Ok(results)
}

/// Of tensors that are known to be writable.
pub(crate) fn outputs(tensors: &mut [Tensor]) -> SmallVec<[Output<'_>; 2]> {
    tensors.iter_mut().map(|x| x.as_output().expect("a new tensor is not shared")).collect()
}

#[inline(always)]
pub(crate) fn compute(
    primitive: &Primitive,
    inputs: &[View],
    dtype: DType,
    shape: &[usize],
) -> Result<Tensor> {
    Tensor::written_by(
        dtype,
        shape,
        #[inline(always)]
        |bytes| corten_cpu::run(primitive, inputs, &mut [Output { bytes, dtype, shape }]),
    )
}

/// Replaces `target` with the primitive's result on it and `others`, converted to the target's dtype. The
/// result must have the target's shape. The target's own memory is reused if nothing else can see it.
pub(crate) fn apply_in_place(primitive: &Primitive, target: &mut Tensor, others: &[&Tensor]) -> Result<()> {
    if others.iter().all(|x| x.is_dense())
        && let Some(mut output) = target.as_output()
    {
        let views = views(others);
        return profile::timed(primitive.name(), &views, || {
            corten_cpu::run_in_place(primitive, &views, &mut output)
        });
    }
    if let (Primitive::SliceUpdate(spans), &[values]) = (primitive, others)
        && let Some(outcome) = memory_order::update_slice(target, spans, values)
    {
        return outcome;
    }
    if target.away().is_some()
        && others.iter().all(|x| x.is_plain())
        && devices::try_in_place(primitive, target, others)?
    {
        return Ok(());
    }
    let inputs: SmallVec<[&Tensor; 4]> = [&*target].into_iter().chain(others.iter().copied()).collect();
    let result = crate::ops::cast(&apply(primitive, &inputs)?, target.dtype());
    drop(inputs);
    devices::replace(target, result?)
}

#[inline]
pub(crate) fn views<'a>(tensors: &[&'a Tensor]) -> SmallVec<[View<'a>; 4]> {
    tensors.iter().map(|tensor| tensor.as_input()).collect()
}

/// None where the bytes must be copied: they are out of order or out of step, or would not all be truths.
fn bitcast_layout(x: View, to: &Type) -> Option<Layout> {
    let (start, size) = (x.layout.offset() * x.dtype.size(), to.dtype.size());
    let fits = x.layout.is_contiguous()
        && to.dtype != DType::Bool
        && [start, x.bytes.len()].iter().all(|bytes| bytes.is_multiple_of(size));
    fits.then(|| Layout::new(to.shape.clone(), Layout::row_major(&to.shape).strides().into(), start / size))
}

/// None where strides cannot express the view, which then takes a copy.
pub(crate) fn view_layout(op: &ViewOp, layout: &Layout) -> Option<Layout> {
    match op {
        ViewOp::Reshape(shape) => layout.reshape(shape),
        ViewOp::Permute(axes) => Some(layout.select(axes.iter().copied())),
        ViewOp::Broadcast(shape) => Some(layout.broadcast(shape)),
        ViewOp::Slice(spans) => Some(layout.slice(spans)),
        ViewOp::Walk { start, shape, steps } => Some(layout.walk(start, shape, steps)),
    }
}
