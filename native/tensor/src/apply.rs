//! The seam that every primitive runs through, and where devices and transforms attach.

use crate::Tensor;
use corten_base::{Layout, Primitive, Result, ViewOp};
use corten_cpu::memory::Buffer;
use corten_cpu::{Output, View};
use smallvec::SmallVec;

pub(crate) fn apply(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Tensor> {
    let (dtype, shape) = primitive.infer(inputs)?;
    if let Primitive::View(op) = primitive
        && let Some(layout) = view_layout(op, inputs[0].layout())
    {
        return Ok(inputs[0].viewed_as(dtype, layout));
    }
    let layout = Layout::row_major(shape);
    let mut buffer = Buffer::new(layout.size(), dtype.size())?;
    corten_cpu::run(
        primitive,
        &views(inputs),
        &mut Output { bytes: &mut buffer, dtype, shape: layout.shape() },
    )?;
    Ok(Tensor::dense(dtype, layout, buffer))
}

/// Replaces `target` with the primitive's result on it and `others`, converted to the target's dtype. The
/// result must have the target's shape. The target's own memory is reused if nothing else can see it.
pub(crate) fn apply_in_place(primitive: &Primitive, target: &mut Tensor, others: &[&Tensor]) -> Result<()> {
    if let Some(mut output) = target.as_output() {
        return corten_cpu::run_in_place(primitive, &views(others), &mut output);
    }
    let inputs: SmallVec<[&Tensor; 4]> = [&*target].into_iter().chain(others.iter().copied()).collect();
    let result = crate::ops::cast(&apply(primitive, &inputs)?, target.dtype());
    drop(inputs);
    *target = result?;
    Ok(())
}

#[inline]
fn views<'a>(tensors: &[&'a Tensor]) -> SmallVec<[View<'a>; 4]> {
    tensors.iter().map(|tensor| tensor.as_input()).collect()
}

/// None where strides cannot express the view, which then takes a copy.
fn view_layout(op: &ViewOp, layout: &Layout) -> Option<Layout> {
    match op {
        ViewOp::Reshape(shape) => layout.reshape(shape),
        ViewOp::Permute(axes) => Some(layout.select(axes.iter().copied())),
        ViewOp::Broadcast(shape) => Some(layout.broadcast(shape)),
        ViewOp::Slice(spans) => Some(layout.slice(spans)),
    }
}
