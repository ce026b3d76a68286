//! Results that lie in memory as their operands do. Work on a transposed or channels-last array then reads and writes in
//! order, and a network changes its layout once.

use crate::apply::{apply_in_place, compute_all};
use crate::ops::inverse_order;
use crate::{Tensor, profile};
use corten_base::{ConvolutionOp, DType, Dims, Kind, Layout, Primitive, Result, Span, Strides, Term, Type};
use corten_cpu::{Activation, Output, View};
use smallvec::{SmallVec, smallvec};
use std::cmp::Reverse;

/// So many elements are quicker to gather than their order is to find.
pub(crate) const FEW: usize = 256;

/// The axes, from the outermost in memory.
#[derive(PartialEq)]
pub(crate) struct MemoryOrder(Dims);

impl MemoryOrder {
    /// Axes of one element keep their places.
    fn of(layout: &Layout) -> Option<MemoryOrder> {
        let places = (0..layout.rank()).filter(|&axis| layout.shape()[axis] > 1);
        let (mut sorted, mut order): (Dims, Dims) = (places.clone().collect(), (0..layout.rank()).collect());
        sorted.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs()));
        places.zip(sorted).for_each(|(place, axis)| order[place] = axis);
        (!order.is_sorted()).then_some(MemoryOrder(order))
    }

    /// The order on which all these layouts agree. Those that repeat elements have no say.
    fn shared<'a>(layouts: impl Iterator<Item = &'a Layout>) -> Option<MemoryOrder> {
        let repeats = |layout: &Layout| {
            layout.shape().iter().zip(layout.strides()).any(|(&len, &stride)| len > 1 && stride == 0)
        };
        let mut orders = layouts.filter(|layout| !repeats(layout)).map(MemoryOrder::of);
        let first = orders.next()??;
        orders.all(|order| order.as_ref() == Some(&first)).then_some(first)
    }

    /// For elementwise work with results of a shape.
    pub fn among(inputs: &[View], shape: &[usize]) -> Option<MemoryOrder> {
        MemoryOrder::among_layouts(inputs.iter().map(|input| input.layout), shape)
    }

    pub fn among_layouts<'a>(
        layouts: impl Iterator<Item = &'a Layout> + Clone,
        shape: &[usize],
    ) -> Option<MemoryOrder> {
        if layouts.clone().all(Layout::is_contiguous) {
            return None;
        }
        MemoryOrder::shared(layouts.filter(|layout| layout.shape() == shape))
    }

    /// Where each of an array's own axes stands in this order.
    pub fn places(&self) -> Dims {
        inverse_order(&self.0)
    }

    /// Of a CPU's array that is not row-major. One that a derivative follows has the layout of its value.
    pub fn axes_of(x: &Tensor) -> Option<Dims> {
        let layouts = [x.layout()].into_iter();
        x.place().is_cpu().then(|| MemoryOrder::among_layouts(layouts, x.shape()))?.map(|order| order.0)
    }

    /// An input of such work, with its axes in this order.
    pub fn broadcast(&self, layout: &Layout, shape: &[usize]) -> Layout {
        if layout.size() == 1 { layout.clone() } else { self.arrange(&layout.broadcast(shape)) }
    }

    fn arrange(&self, layout: &Layout) -> Layout {
        layout.select(self.0.iter().copied())
    }

    pub fn of_type(&self, of: &Type) -> Type {
        Type { dtype: of.dtype, shape: self.0.iter().map(|&axis| of.shape[axis]).collect() }
    }

    /// Gives a result that was computed in this order its own axes.
    pub fn restore(&self, result: Tensor) -> Result<Tensor> {
        let layout = result.layout().select(self.places());
        result.into_order(layout)
    }
}

/// The short way for elementwise work on dense arrays that have one layout, without gaps, and on numbers.
#[inline(never)]
pub(crate) fn compute_alike(primitive: &Primitive, inputs: &[&Tensor]) -> Option<Result<Tensor>> {
    let (first, last) = (inputs[0], inputs[inputs.len() - 1]);
    let dtype = match *primitive {
        Primitive::Unary(op, dtype) => op.result_dtype(dtype),
        Primitive::Binary(op, dtype) => op.result_dtype(dtype),
        Primitive::Cast(dtype) if dtype != first.dtype() => dtype,
        _ => return None,
    };
    if last.rank() > 0 && (last.shape(), last.layout().strides()) != (first.shape(), first.layout().strides())
    {
        return None;
    }
    let layout = flat(last);
    map_flat(first, dtype, |values, output| {
        corten_cpu::run(primitive, &[values, last.as_input().with(&layout)][..inputs.len()], &mut [output])
    })
}

fn flat(x: &Tensor) -> Layout {
    Layout::new(smallvec![x.size()], smallvec![1], x.layout().offset())
}

/// Gives a kernel of single elements those of a dense array, in the order of its memory. None if that has gaps.
pub(crate) fn map_flat(
    x: &Tensor,
    dtype: DType,
    kernel: impl FnOnce(View, Output) -> Result<()>,
) -> Option<Result<Tensor>> {
    let (shape, strides, mut next) = (x.shape(), x.layout().strides(), 1);
    while next < x.size() {
        next *= shape.iter().zip(strides).find(|&(&len, &stride)| len > 1 && stride == next as isize)?.0;
    }
    let layout = flat(x);
    let write =
        |bytes: &mut [u8]| kernel(x.as_input().with(&layout), Output { bytes, dtype, shape: layout.shape() });
    let result = Tensor::written_by(dtype, shape, write);
    if x.layout().is_contiguous() {
        return Some(result);
    }
    Some(result.and_then(|result| {
        result.into_order(Layout::new(Dims::from_slice(shape), Strides::from_slice(strides), 0))
    }))
}

/// See [`Activation::pull`]. None unless both are dense floats of one type.
pub(crate) fn pull_activation(activation: Activation, values: &Tensor, g: &Tensor) -> Option<Result<Tensor>> {
    if !(values.is_dense() && g.is_dense() && g.has_type_of(values) && g.dtype().kind() == Kind::Float) {
        return None;
    }
    let inputs = [values.as_input(), g.as_input()];
    let write = |inputs: [View; 2]| {
        let (dtype, shape) = (g.dtype(), inputs[0].layout.shape());
        Tensor::written_by(dtype, shape, |bytes| activation.pull(inputs, &mut Output { bytes, dtype, shape }))
    };
    Some(profile::timed("slope", &inputs, || {
        let Some(order) = MemoryOrder::among(&inputs, g.shape()) else { return write(inputs) };
        let layouts = inputs.map(|input| order.arrange(input.layout));
        order.restore(write([inputs[0].with(&layouts[0]), inputs[1].with(&layouts[1])])?)
    }))
}

/// None where the result is best computed row by row.
pub(crate) fn compute(primitive: &Primitive, inputs: &[View], of: &Type) -> Option<Result<Tensor>> {
    let arranged = |order: &MemoryOrder| inputs.iter().map(|input| order.arrange(input.layout)).collect();
    let (primitive, layouts, order): (_, SmallVec<[Layout; 3]>, _) = match *primitive {
        Primitive::Cast(dtype) if dtype == inputs[0].dtype => return None,
        Primitive::Select(_)
        | Primitive::Concat { .. }
        | Primitive::Scan { .. }
        | Primitive::Reduce { .. }
            if inputs.iter().all(|input| input.layout.size() <= FEW) =>
        {
            return None;
        }
        Primitive::Unary(..) | Primitive::Binary(..) | Primitive::Select(_) | Primitive::Cast(_) => {
            let order = MemoryOrder::among(inputs, &of.shape)?;
            (
                primitive.clone(),
                inputs.iter().map(|input| order.broadcast(input.layout, &of.shape)).collect(),
                order,
            )
        }
        Primitive::Concat { axis } if inputs.iter().any(|input| !input.layout.is_contiguous()) => {
            let largest = inputs.iter().map(|input| input.layout).min_by_key(|layout| Reverse(layout.size()));
            let order = MemoryOrder::shared(largest.into_iter())?;
            (Primitive::Concat { axis: order.places()[axis] }, arranged(&order), order)
        }
        Primitive::Scan { op, axis, reverse, inclusive, dtype } if !inputs[0].layout.is_contiguous() => {
            let order = MemoryOrder::shared([inputs[0].layout].into_iter())?;
            let axis = order.places()[axis];
            (Primitive::Scan { op, axis, reverse, inclusive, dtype }, arranged(&order), order)
        }
        Primitive::Reduce { op, ref axes, dtype }
            if of.shape.len() > 1 && !inputs[0].layout.is_contiguous() =>
        {
            let order = MemoryOrder::shared([inputs[0].layout].into_iter())?;
            let kept = order.0.iter().filter(|axis| !axes.contains(axis));
            let kept = kept.map(|&axis| axis - axes.iter().filter(|&&gone| gone < axis).count()).collect();
            let axes = (0..order.0.len()).filter(|&at| axes.contains(&order.0[at])).collect();
            (Primitive::Reduce { op, axes, dtype }, arranged(&order), MemoryOrder(kept))
        }
        // Whole runs of memory are then copied, such as the columns of a transposed matrix.
        Primitive::Gather { axis } if matches!(inputs, [_, only] if only.layout.rank() == 1) => {
            let order = MemoryOrder::among(&inputs[..1], inputs[0].layout.shape())?;
            let axis = order.places()[axis];
            if order.0[axis + 1..].iter().map(|&inner| of.shape[inner]).product::<usize>() < 16 {
                return None;
            }
            (
                Primitive::Gather { axis },
                smallvec![order.arrange(inputs[0].layout), inputs[1].layout.clone()],
                order,
            )
        }
        Primitive::Convolution(ref op) if has_pixels(op, [inputs[0].layout, inputs[1].layout], of) => {
            return Some(convolve_channels_last(op, inputs, of));
        }
        _ => return None,
    };
    let views: SmallVec<[View; 3]> =
        inputs.iter().zip(&layouts).map(|(input, layout)| input.with(layout)).collect();
    Some(
        compute_all(&primitive, &views, &[order.of_type(of)])
            .and_then(|mut results| order.restore(results.remove(0))),
    )
}

/// Updates an array that is not row-major as it lies, and in place if nothing else can see it. None for other arrays.
pub(crate) fn update_slice(target: &mut Tensor, spans: &[Span], values: &Tensor) -> Option<Result<()>> {
    let suits =
        target.is_dense() && values.is_dense() && values.rank() == target.rank() && target.size() > FEW;
    let order = suits.then(|| MemoryOrder::among(&[target.as_input()], target.shape()))??;
    let update = Primitive::SliceUpdate(order.0.iter().map(|&axis| spans[axis]).collect());
    let mut updated = || {
        let values = values.viewed_as(values.dtype(), order.arrange(values.layout()))?;
        target.reorder(order.arrange(target.layout()))?;
        let outcome = apply_in_place(&update, target, &[&values]);
        target.reorder(target.layout().select(order.places())).and(outcome)
    };
    Some(updated())
}

fn has_pixels(op: &ConvolutionOp, operands: [&Layout; 2], wanted: &Type) -> bool {
    let is_channels_last = |image: &Layout| image.size() > 0 && image.strides()[1] == 1;
    match (op.wanted, operands) {
        (Term::Output, [input, weight]) => {
            is_channels_last(input)
                && weight.shape()[0] > 0
                && corten_cpu::prefers_pixels(input.shape()[1], weight.shape())
        }
        (Term::Input, [weight, output]) => {
            is_channels_last(output)
                && !output.is_contiguous()
                && corten_cpu::goes_back_by_pixels(op, weight.shape(), wanted.dtype)
        }
        (Term::Weight, [input, _]) => {
            is_channels_last(input)
                && !input.is_contiguous()
                && corten_cpu::goes_back_by_pixels(op, &wanted.shape, wanted.dtype)
        }
    }
}

fn convolve_channels_last(op: &ConvolutionOp, inputs: &[View], of: &Type) -> Result<Tensor> {
    let order = MemoryOrder([0].into_iter().chain(2..of.shape.len()).chain([1]).collect());
    let is_image = |at: usize| match op.wanted.others().get(at) {
        Some(&term) => term != Term::Weight,
        None => op.epilogue.is_residual(at - 2),
    };
    let arranged = |(at, input): (usize, &View)| {
        if is_image(at) { order.arrange(input.layout) } else { input.layout.clone() }
    };
    let layouts: SmallVec<[Layout; 4]> = inputs.iter().enumerate().map(arranged).collect();
    let views: SmallVec<[View; 4]> =
        inputs.iter().zip(&layouts).map(|(input, layout)| input.with(layout)).collect();
    let compute = |&Type { dtype, ref shape }: &Type| {
        Tensor::written_by(dtype, shape, |bytes| {
            corten_cpu::convolve_pixels(op, &views, &mut Output { bytes, dtype, shape })
        })
    };
    if op.wanted == Term::Weight { compute(of) } else { order.restore(compute(&order.of_type(of))?) }
}
