//! Operations that change how elements are arranged. They copy nothing, unless a reshape has to.

use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple, join};
use corten_base::{Dims, Primitive, Result, Span, Spans, ViewOp, ensure, invalid};

pub(crate) fn view_of(x: &Tensor, op: ViewOp) -> Result<Tensor> {
    match op {
        // These cannot fail, and the general way costs more than they do.
        ViewOp::Permute(axes) if x.is_dense() => x.viewed_as(x.dtype(), x.layout().select(axes)),
        ViewOp::Slice(spans) if x.is_dense() => x.viewed_as(x.dtype(), x.layout().slice(&spans)),
        ViewOp::Reshape(shape) if x.is_dense() && x.size() > 0 && shape.len() <= shape::MAX_RANK => {
            match x.layout().reshape(&shape) {
                Some(layout) => x.viewed_as(x.dtype(), layout),
                None => into_shape(super::copy(x)?, &shape),
            }
        }
        ViewOp::Broadcast(shape) if x.is_dense() && shape::checked_size("broadcast", &shape).is_ok() => {
            x.viewed_as(x.dtype(), x.layout().broadcast(&shape))
        }
        op => apply(&Primitive::View(op), &[x]),
    }
}

/// To a shape that is known to have the same size.
pub(crate) fn reshaped(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if x.shape().iter().eq(shape) { Ok(x.clone()) } else { view_of(x, ViewOp::Reshape(shape.into())) }
}

/// [`reshaped`] for a result that may be new, and then needs no view.
pub(crate) fn into_shape(mut x: Tensor, shape: &[usize]) -> Result<Tensor> {
    let is_done =
        x.shape().iter().eq(shape) || x.size() > 0 && shape.len() <= shape::MAX_RANK && x.try_reshape(shape);
    if is_done { Ok(x) } else { view_of(&x, ViewOp::Reshape(shape.into())) }
}

/// By an order that is known to list every axis once.
pub(crate) fn permuted(x: &Tensor, order: &[usize]) -> Result<Tensor> {
    if order.is_sorted() { Ok(x.clone()) } else { view_of(x, ViewOp::Permute(order.into())) }
}

/// Resolves axes that an operation works across. As in PyTorch, a scalar accepts 0 and -1, which name nothing.
pub(crate) fn axes_across(op: &'static str, x: &Tensor, given: &[i64]) -> Result<Dims> {
    if x.rank() == 0 && matches!(given, [0 | -1]) {
        Ok(Dims::new())
    } else {
        shape::axes(op, given, x.rank())
    }
}

/// The order that undoes a permutation.
pub(crate) fn inverse_order(order: &[usize]) -> Dims {
    let mut inverse = Dims::from_slice(order);
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}

pub(crate) fn whole_spans(shape: &[usize]) -> Spans {
    shape.iter().map(|&len| Span::range(0, len)).collect()
}

/// A range of one axis that is known to be in bounds.
pub(crate) fn narrowed(x: &Tensor, axis: usize, start: usize, len: usize) -> Result<Tensor> {
    super::spanned(x, axis, Span::range(start, len))
}

/// Moves an axis to the end, lets `compute` work along it, and moves it back.
pub(crate) fn along_last(
    x: &Tensor,
    axis: usize,
    compute: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    if axis + 1 == x.rank() {
        return compute(x);
    }
    let order = join(&[&shape::other_axes(&[axis], x.rank()), &[axis]]);
    permuted(&compute(&permuted(x, &order)?)?, &inverse_order(&order))
}

/// Sizes that a caller gave as signed numbers.
pub fn sizes(op: &'static str, given: &[i64]) -> Result<Dims> {
    let sizes: Result<Dims, _> = given.iter().map(|&size| usize::try_from(size)).collect();
    let sizes = sizes.map_err(|_| invalid!(op, "sizes cannot be negative, as in {}", Tuple(given)))?;
    shape::checked_size(op, &sizes)?;
    Ok(sizes)
}

/// One size may be -1, which stands for whatever is left.
pub fn reshape(x: &Tensor, given: &[i64]) -> Result<Tensor> {
    let refusal =
        |rule: &str| invalid!("reshape", "cannot make {} into {}: {rule}", Tuple(x.shape()), Tuple(given));
    let unknown = given.iter().position(|&size| size == -1);
    let known: Vec<i64> =
        given.iter().enumerate().map(|(axis, &size)| if Some(axis) == unknown { 1 } else { size }).collect();
    if known.iter().any(|&size| size < 0) {
        return Err(refusal("only one size may be -1, and none lower"));
    }
    let mut shape = sizes("reshape", &known)?;
    if let Some(axis) = unknown {
        let rest: usize = shape.iter().product();
        shape[axis] =
            x.size().checked_div(rest).ok_or_else(|| refusal("-1 is ambiguous beside a size of 0"))?;
    }
    if shape.iter().product::<usize>() != x.size() {
        return Err(refusal(&format!("that does not hold {} elements", x.size())));
    }
    reshaped(x, &shape)
}

/// Merges the axes from `first` to `last`. A scalar becomes a vector of one element.
pub fn flatten(x: &Tensor, first: i64, last: i64) -> Result<Tensor> {
    let shape = if x.rank() == 0 { &[1] } else { x.shape() };
    let (first, last) =
        (shape::axis("flatten", first, shape.len())?, shape::axis("flatten", last, shape.len())?);
    ensure!(first <= last, "flatten", "the first axis, {first}, comes after the last, {last}");
    reshaped(x, &join(&[&shape[..first], &[shape[first..=last].iter().product()], &shape[last + 1..]]))
}

/// Inserts axes of size 1 at these positions of the result.
pub fn expand_dims(x: &Tensor, axes: &[i64]) -> Result<Tensor> {
    let mut axes = shape::axes("expandDims", axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = Dims::from_slice(x.shape());
    axes.iter().for_each(|&axis| shape.insert(axis, 1));
    reshaped(x, &shape)
}

/// Removes the listed axes, or every axis of size 1.
pub fn squeeze(x: &Tensor, axes: Option<&[i64]>) -> Result<Tensor> {
    let axes = match axes {
        Some(axes) => axes_across("squeeze", x, axes)?,
        None => (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect(),
    };
    for &axis in &axes {
        ensure!(x.shape()[axis] == 1, "squeeze", "axis {axis} of {} does not have size 1", Tuple(x.shape()));
    }
    reshaped(x, &shape::other_axes(&axes, x.rank()).iter().map(|&axis| x.shape()[axis]).collect::<Dims>())
}

/// Reorders the axes, or reverses their order.
pub fn transpose(x: &Tensor, order: Option<&[i64]>) -> Result<Tensor> {
    let Some(order) = order else { return permuted(x, &(0..x.rank()).rev().collect::<Dims>()) };
    ensure!(
        order.len() == x.rank(),
        "transpose",
        "{} is not an order of the axes of {}",
        Tuple(order),
        Tuple(x.shape())
    );
    permuted(x, &shape::axes("transpose", order, x.rank())?)
}

pub fn swap_axes(x: &Tensor, first: i64, second: i64) -> Result<Tensor> {
    let mut order: Dims = (0..x.rank()).collect();
    order.swap(shape::axis("swapAxes", first, x.rank())?, shape::axis("swapAxes", second, x.rank())?);
    permuted(x, &order)
}

pub fn move_axis(x: &Tensor, source: i64, destination: i64) -> Result<Tensor> {
    let source = shape::axis("moveAxis", source, x.rank())?;
    let mut order = shape::other_axes(&[source], x.rank());
    order.insert(shape::axis("moveAxis", destination, x.rank())?, source);
    permuted(x, &order)
}

/// NumPy's `atleast_1d`, `atleast_2d` and `atleast_3d`: new axes go in front, except that a third goes last.
pub fn at_least(x: &Tensor, rank: usize) -> Result<Tensor> {
    (x.rank()..rank).try_fold(x.clone(), |x, own| expand_dims(&x, &[if own == 2 { 2 } else { 0 }]))
}

/// Turns by quarter circles from the first axis towards the second.
pub fn rotate90(x: &Tensor, times: i64, axes: &[i64]) -> Result<Tensor> {
    ensure!(axes.len() == 2, "rotate90", "needs two axes, not {}", Tuple(axes));
    shape::axes("rotate90", axes, x.rank())?;
    (0..times.rem_euclid(4)).try_fold(x.clone(), |x, _| swap_axes(&flip(&x, &axes[1..])?, axes[0], axes[1]))
}

pub fn broadcast_to(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    shape::check_broadcasts_to("broadcast", x.shape(), shape)?;
    if x.shape() == shape { Ok(x.clone()) } else { view_of(x, ViewOp::Broadcast(shape.into())) }
}

/// Stretches every tensor to their common shape.
pub fn broadcast_arrays(op: &'static str, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let shape =
        tensors.iter().try_fold(Dims::new(), |shape, next| shape::broadcast(op, &shape, next.shape()))?;
    tensors.iter().map(|tensor| broadcast_to(tensor, &shape)).collect()
}

pub fn flip(x: &Tensor, axes: &[i64]) -> Result<Tensor> {
    let mut spans = whole_spans(x.shape());
    for axis in axes_across("flip", x, axes)? {
        spans[axis] = Span::resolve(None, None, -1, x.shape()[axis]);
    }
    view_of(x, ViewOp::Slice(spans))
}
