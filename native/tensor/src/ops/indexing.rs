//! NumPy's indexing, for reads and writes.

use super::{
    Operand, as_indices, binary, fitted, gathered, indices_along, into_shape, inverse_order, narrowed,
    nonzero, permuted, reshaped, scatter_into, view_of, whole_spans,
};
use crate::apply::{apply, apply_in_place};
use crate::{Tensor, devices};
use corten_base::shape::{self, Tuple, join};
use corten_base::{BinaryOp, DType, Dims, Primitive, ReduceOp, Result, Span, Spans, ViewOp, ensure};

/// One item between the commas of an index.
#[derive(Clone)]
pub enum Index {
    At(i64),
    Slice {
        start: Option<i64>,
        stop: Option<i64>,
        step: i64,
    },
    NewAxis,
    Ellipsis,
    /// A boolean mask over as many axes as it has, or positions along one axis.
    Array(Tensor),
    /// One position along this axis for each position of the others. The axis stays, with size 1.
    Pick(Tensor),
}

impl Index {
    pub const ALL: Index = Index::Slice { start: None, stop: None, step: 1 };

    fn axes_used(&self) -> usize {
        match self {
            Index::NewAxis | Index::Ellipsis => 0,
            Index::Array(mask) if mask.dtype() == DType::Bool => mask.rank(),
            _ => 1,
        }
    }
}

/// An index resolved against a shape: first a region that strides can express, then a gather from it.
struct Selection {
    spans: Spans,
    /// The region without the axes that integers took, and with the new ones.
    shape: Dims,
    /// Brings the axes that arrays index side by side, from `axis` on.
    order: Dims,
    axis: usize,
    indices: Vec<Tensor>,
}

impl Selection {
    fn new(op: &'static str, source: &[usize], items: &[Index]) -> Result<Selection> {
        let used: usize = items.iter().map(Index::axes_used).sum();
        ensure!(used <= source.len(), op, "an index of {used} axes is too long for shape {}", Tuple(source));
        let ellipses = items.iter().filter(|item| matches!(item, Index::Ellipsis)).count();
        ensure!(ellipses <= 1, op, "an index can hold only one ellipsis");

        let (mut spans, mut shape) = (whole_spans(source), Dims::new());
        let (mut indexed, mut indices, mut picks, mut axis) = (Dims::new(), Vec::new(), Vec::new(), 0);
        for item in items {
            match item {
                Index::At(at) => spans[axis] = Span::range(shape::index(op, *at, source[axis])?, 1),
                Index::Slice { start, stop, step } => {
                    ensure!(*step != 0, op, "a slice's step cannot be zero");
                    spans[axis] = Span::resolve(*start, *stop, *step, source[axis]);
                    shape.push(spans[axis].len);
                }
                Index::NewAxis => shape.push(1),
                Index::Ellipsis => {
                    shape.extend_from_slice(&source[axis..axis + source.len() - used]);
                    axis += source.len() - used;
                }
                Index::Array(mask) if mask.dtype() == DType::Bool => {
                    let covered = &source[axis..axis + mask.rank()];
                    ensure!(
                        mask.shape() == covered,
                        op,
                        "a mask of {} cannot index axes of {}",
                        Tuple(mask.shape()),
                        Tuple(covered)
                    );
                    let coordinates = nonzero(mask)?;
                    for (column, &size) in
                        (if covered.is_empty() { &[1] } else { covered }).iter().enumerate()
                    {
                        indices.push(reshaped(
                            &narrowed(&coordinates, 1, column, 1)?,
                            &coordinates.shape()[..1],
                        )?);
                        indexed.push(shape.len());
                        shape.push(size);
                    }
                }
                Index::Array(positions) => {
                    indices.push(positions.clone());
                    indexed.push(shape.len());
                    shape.push(source[axis]);
                }
                Index::Pick(positions) => {
                    picks.push((positions, shape.len()));
                    shape.push(source[axis]);
                }
            }
            axis += item.axes_used();
        }
        shape.extend_from_slice(&source[axis..]);

        if let Some(&(positions, axis)) = picks.first() {
            ensure!(
                picks.len() == 1 && indices.is_empty(),
                op,
                "a pick cannot be combined with another index array"
            );
            indices = indices_along(op, &shape, &pick_positions(&shape, positions, axis)?, axis)?;
            indexed = (0..shape.len()).collect();
        }
        let axis = if arrays_are_adjacent(items) { indexed.first().copied().unwrap_or(0) } else { 0 };
        let others = shape::other_axes(&indexed, shape.len());
        let order = join(&[&others[..axis], &indexed, &others[axis..]]);
        Ok(Selection { spans, shape, order, axis, indices: as_indices(op, &indices)? })
    }

    /// The region, with the axes that arrays index brought together.
    fn region(&self, x: &Tensor) -> Result<Tensor> {
        let is_whole = self.spans == whole_spans(x.shape());
        let sliced = if is_whole { x.clone() } else { view_of(x, ViewOp::Slice(self.spans.clone()))? };
        permuted(&reshaped(&sliced, &self.shape)?, &self.order)
    }

    fn result_shape(&self) -> Dims {
        let shape: Dims = self.order.iter().map(|&axis| self.shape[axis]).collect();
        let indexed = self.indices.first().map_or(&[][..], Tensor::shape);
        join(&[&shape[..self.axis], indexed, &shape[self.axis + self.indices.len()..]])
    }
}

/// The arrays' shape takes their place if nothing stands between them, and otherwise goes first. An integer
/// counts as an array here.
fn arrays_are_adjacent(items: &[Index]) -> bool {
    let is_array = |item: &Index| matches!(item, Index::Array(_) | Index::At(_));
    !items.iter().skip_while(|item| !is_array(item)).skip_while(|item| is_array(item)).any(is_array)
}

/// Gives a pick's positions the rank of the array. They may leave out the picked axis, or be flat.
fn pick_positions(shape: &[usize], positions: &Tensor, axis: usize) -> Result<Tensor> {
    let kept = shape::with_size(shape, axis, 1);
    match positions.rank() {
        rank if rank >= shape.len() => Ok(positions.clone()),
        _ if positions.size() == kept.iter().product::<usize>() => reshaped(positions, &kept),
        rank => {
            let mut padded = join(&[&vec![1; shape.len() - 1 - rank], positions.shape()]);
            padded.insert(axis, 1);
            reshaped(positions, &padded)
        }
    }
}

/// `x[items]`, which is a view unless an item is an array.
pub fn get(x: &Tensor, items: &[Index]) -> Result<Tensor> {
    if let [Index::Array(mask)] = items
        && mask.dtype() == DType::Bool
        && mask.rank() > 0
        && x.shape().starts_with(mask.shape())
    {
        return masked_rows(x, mask);
    }
    let selection = Selection::new("get", x.shape(), items)?;
    let region = selection.region(x)?;
    if selection.indices.is_empty() {
        Ok(region)
    } else {
        gathered("get", &region, selection.axis, &selection.indices)
    }
}

/// For a mask of the leading axes. One position for each element is less to list than all its coordinates.
fn masked_rows(x: &Tensor, mask: &Tensor) -> Result<Tensor> {
    if mask.rank() > 1 {
        let rows = reshaped(x, &join(&[&[mask.size()], &x.shape()[mask.rank()..]]))?;
        return masked_rows(&rows, &reshaped(mask, &[mask.size()])?);
    }
    let positions = nonzero(mask)?;
    let count = positions.size();
    gathered("get", x, 0, &[into_shape(positions, &[count])?])
}

/// `target[items] = values`, or with a `fold` the values are combined with what is there. Repeated indices
/// accumulate in a fold; otherwise the last value wins.
pub fn set(target: &mut Tensor, items: &[Index], values: Operand, fold: Option<ReduceOp>) -> Result<()> {
    const OP: &str = "set";
    let dtype = target.dtype();
    if let ([Index::Array(mask)], Operand::Number(_), None) = (items, values, fold)
        && mask.dtype() == DType::Bool
        && mask.shape() == target.shape()
    {
        return devices::replace(
            target,
            apply(&Primitive::Select(dtype), &[mask, &values.to_tensor(OP, dtype)?, target])?,
        );
    }
    if let [Index::Array(positions)] = items
        && positions.dtype() == DType::I64
        && target.rank() > 0
    {
        let values = fitted(OP, values, dtype, &join(&[positions.shape(), &target.shape()[1..]]))?;
        return scatter_into(OP, target, (0, std::slice::from_ref(positions)), &values, fold);
    }
    let selection = Selection::new(OP, target.shape(), items)?;
    let Selection { spans, shape, order, axis, indices } = &selection;
    let mut values = fitted(OP, values, dtype, &selection.result_shape())?;
    if !indices.is_empty() {
        if *spans == whole_spans(target.shape()) && **shape == *target.shape() && order.is_sorted() {
            return scatter_into(OP, target, (*axis, indices), &values, fold);
        }
        let mut region = selection.region(target)?;
        scatter_into(OP, &mut region, (*axis, indices), &values, fold)?;
        values = permuted(&region, &inverse_order(order))?;
    } else if let Some(fold) = fold {
        values = binary(elementwise(fold), &selection.region(target)?, &values)?;
    }
    let values = reshaped(&values, &spans.iter().map(|span| span.len).collect::<Dims>())?;
    apply_in_place(&Primitive::SliceUpdate(spans.clone()), target, &[&values])
}

pub(crate) fn elementwise(fold: ReduceOp) -> BinaryOp {
    match fold {
        ReduceOp::Sum => BinaryOp::Add,
        ReduceOp::Prod => BinaryOp::Mul,
        ReduceOp::Max => BinaryOp::Maximum,
        ReduceOp::Min => BinaryOp::Minimum,
    }
}

/// Replaces every element with those of a tensor of the same shape and dtype, from any device.
pub fn assign(target: &mut Tensor, values: Tensor) -> Result<()> {
    let fits = values.shape() == target.shape() && values.dtype() == target.dtype();
    ensure!(fits, "set", "cannot replace the elements of {target:?} with {values:?}");
    devices::replace(target, values)
}
