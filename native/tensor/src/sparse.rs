//! Tensors that store only their entries.
//!
//! Products with dense matrices, reshapes, transposes and changes of dtype work on the entries. Any other
//! primitive expands them.

use crate::Tensor;
use crate::apply::{Results, alone, apply_all_to};
use crate::ops::{self, Over, add, binary, gathered, mul, reshaped, scatter_into, zeros};
use corten_base::shape::{self, Tuple, join};
use corten_base::{BinaryOp, DType, Primitive, ReduceOp, Requirement, Result, ViewOp, ensure};
use std::slice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Whole slices along the first axis.
    Rows,
    Csr,
    Coo,
}

/// Every format is held the same way.
#[derive(Clone)]
pub(crate) struct Sparse {
    format: Format,
    /// Distinct int64 row-major positions: of rows for [`Format::Rows`], and otherwise of elements.
    pub positions: Tensor,
    /// One row or element for each position.
    pub values: Tensor,
}

/// None for a dense tensor.
pub fn format(x: &Tensor) -> Option<Format> {
    x.concrete().ok()?.sparse().map(|sparse| sparse.format)
}

/// The positions and values of the rows of a row-sparse tensor.
pub(crate) fn stored_rows(x: &Tensor) -> Option<(&Tensor, &Tensor)> {
    x.sparse()
        .filter(|sparse| sparse.format == Format::Rows)
        .map(|sparse| (&sparse.positions, &sparse.values))
}

/// A sparse tensor with its positions and values changed in the same way.
pub(crate) fn with_entries(x: &Tensor, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let Sparse { format, positions, values } = x.sparse().expect("the tensor is sparse");
    Ok(Tensor::from_sparse(
        x.shape(),
        Sparse { format: *format, positions: change(positions)?, values: change(values)? },
    ))
}

/// Entries at one position add up.
fn from_entries(
    op: &'static str,
    format: Format,
    coordinates: &[Tensor],
    values: &Tensor,
    shape: &[usize],
) -> Result<Tensor> {
    shape::checked_size(op, shape)?;
    ensure!(
        values.settled()?.tracer().is_none(),
        op,
        "the values cannot be traced: use toSparse on a dense array"
    );
    let count = coordinates.first().map_or(values.size(), Tensor::size);
    let fits = coordinates.len() <= shape.len() && coordinates.iter().all(|each| each.shape() == [count]);
    ensure!(fits && !shape.is_empty(), op, "indices {coordinates:?} do not fit shape {}", Tuple(shape));
    let expected = join(&[&[count], &shape[coordinates.len()..]]);
    ensure!(
        values.shape() == &*expected,
        op,
        "the indices call for data of {}, not {}",
        Tuple(&expected),
        Tuple(values.shape())
    );
    let mut positions = values.beside(|| zeros(&[count], DType::I64))?;
    for (along, &size) in ops::as_indices(op, coordinates)?.iter().zip(shape) {
        let along = ops::required(op, along, Requirement::Indices { lowest: 0, size })?;
        positions = add(&mul(&positions, size as i64)?, &along)?;
    }
    let distinct = ops::unique(&positions, None, true)?;
    let mut sums =
        values.beside(|| zeros(&shape::with_size(&expected, 0, distinct.values.size()), values.dtype()))?;
    scatter_into(op, &mut sums, (0, distinct.inverse.as_slice()), values, Some(ReduceOp::Sum))?;
    Ok(Tensor::from_sparse(shape, Sparse { format, positions: distinct.values, values: sums }))
}

/// From one vector of indices for each axis.
pub fn coo(values: &Tensor, indices: &[Tensor], shape: &[usize]) -> Result<Tensor> {
    ensure!(
        indices.len() == shape.len(),
        "createCoo",
        "shape {} needs {} rows of indices, not {}",
        Tuple(shape),
        shape.len(),
        indices.len()
    );
    from_entries("createCoo", Format::Coo, indices, values, shape)
}

/// Row `i` has the entries from `starts[i]` up to `starts[i + 1]`.
pub fn csr(values: &Tensor, starts: &[i64], columns: &Tensor, shape: &[usize]) -> Result<Tensor> {
    const OP: &str = "createCSR";
    ensure!(shape.len() == 2, OP, "needs the shape of a matrix, not {}", Tuple(shape));
    let count = columns.size() as i64;
    let fits =
        starts.len() == shape[0] + 1 && starts.is_sorted() && starts[0] == 0 && starts[shape[0]] == count;
    ensure!(fits, OP, "indptr must rise from 0 to {count} in {} values", shape[0] + 1);
    let rows =
        ops::owners(&ops::diff(&values.beside(|| Tensor::from_slice(starts, &[starts.len()]))?, 1, 0)?)?;
    from_entries(OP, Format::Csr, &[rows, columns.clone()], values, shape)
}

pub fn row_sparse(values: &Tensor, rows: &Tensor, shape: &[usize]) -> Result<Tensor> {
    from_entries("createRowSparse", Format::Rows, slice::from_ref(rows), values, shape)
}

pub fn to_dense(x: &Tensor) -> Result<Tensor> {
    if x.tracer().is_some() && format(x).is_some() {
        return x.restored(to_dense);
    }
    let Some(Sparse { format, positions, values }) = x.sparse() else { return x.thawed() };
    let mut dense = if *format == Format::Rows {
        x.beside(|| zeros(x.shape(), x.dtype()))
    } else {
        x.beside(|| zeros(&[x.size()], x.dtype()))
    }?;
    scatter_into("toDense", &mut dense, (0, slice::from_ref(positions)), values, None)?;
    reshaped(&dense, x.shape())
}

/// Keeps the elements, or the rows, that are not zero.
pub fn to_sparse(x: &Tensor, format: Format) -> Result<Tensor> {
    if x.tracer().is_some() {
        return x.restored(|x| to_sparse(x, format));
    }
    // Entries are never sharded.
    let x = &ops::to_device(x, x.device())?;
    let fits = if format == Format::Csr { x.rank() == 2 } else { x.rank() > 0 };
    ensure!(fits, "toSparse", "shape {} has no {format:?} form", Tuple(x.shape()));
    if let Some(own) = x.sparse().filter(|own| (own.format == Format::Rows) == (format == Format::Rows)) {
        return Ok(Tensor::from_sparse(x.shape(), Sparse { format, ..own.clone() }));
    }
    let items = if format == Format::Rows { to_dense(x)? } else { reshaped(&to_dense(x)?, &[x.size()])? };
    let within: Vec<i64> = (1..items.rank() as i64).collect();
    let positions = ops::reshape(&ops::nonzero(&ops::any(&items, Over::axes(&within))?)?, &[-1])?;
    let values = gathered("toSparse", &items, 0, slice::from_ref(&positions))?;
    Ok(Tensor::from_sparse(x.shape(), Sparse { format, positions, values }))
}

impl Sparse {
    /// The same entries, element by element.
    fn by_element(&self) -> Result<Sparse> {
        if self.format != Format::Rows {
            return Ok(self.clone());
        }
        let width: usize = self.values.shape()[1..].iter().product();
        let positions = add(
            &mul(&ops::expand_dims(&self.positions, &[1])?, width as i64)?,
            &self.values.beside(|| ops::iota(width))?,
        )?;
        let flat = |x: &Tensor| reshaped(x, &[x.size()]);
        Ok(Sparse { format: Format::Coo, positions: flat(&positions)?, values: flat(&self.values)? })
    }

    /// Each element's index along an axis of this stride and size.
    fn coordinates(&self, stride: usize, size: usize) -> Result<Tensor> {
        binary(
            BinaryOp::Mod,
            &binary(BinaryOp::FloorDivide, &self.positions, stride.max(1) as i64)?,
            size.max(1) as i64,
        )
    }

    /// The elements at rising row-major positions.
    pub fn elements_at(&self, positions: &[i64]) -> Result<Tensor> {
        let own = self.by_element()?;
        // The entry after the last is zero.
        let mut entries = vec![-1; positions.len()];
        for (entry, position) in (0..).zip(own.positions.to_vec::<i64>()?) {
            positions.binary_search(&position).into_iter().for_each(|at| entries[at] = entry);
        }
        let values = ops::concat(&[own.values, self.values.beside(|| zeros(&[1], self.values.dtype()))?], 0)?;
        ops::take(&values, &self.values.beside(|| Tensor::from_slice(&entries, &[entries.len()]))?, None)
    }

    fn permuted(&self, shape: &[usize], order: &[usize]) -> Result<Tensor> {
        let own = self.by_element()?;
        let mut positions = self.values.beside(|| zeros(own.positions.shape(), DType::I64))?;
        for &axis in order {
            let along = own.coordinates(shape[axis + 1..].iter().product(), shape[axis])?;
            positions = add(&mul(&positions, shape[axis] as i64)?, &along)?;
        }
        Ok(Tensor::from_sparse(
            &order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(),
            Sparse { positions, ..own },
        ))
    }
}

/// A primitive of which some input is sparse.
pub(crate) fn apply(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    let only = match (primitive, inputs[0].sparse()) {
        (Primitive::StopGradient, _) => Ok(inputs[0].clone()),
        (Primitive::Move(place), _) => crate::devices::carry(inputs[0], place),
        (Primitive::Cast(_), Some(own)) => {
            let values = crate::apply::apply(primitive, &[&own.values])?;
            Ok(Tensor::from_sparse(inputs[0].shape(), Sparse { values, ..own.clone() }))
        }
        (Primitive::View(ViewOp::Reshape(shape)), Some(own)) => {
            Ok(Tensor::from_sparse(shape, Sparse { format: Format::Coo, ..own.by_element()? }))
        }
        (Primitive::View(ViewOp::Permute(order)), Some(own)) => own.permuted(inputs[0].shape(), order),
        _ => {
            return apply_all_to(primitive, &inputs.iter().map(|x| to_dense(x)).collect::<Result<Vec<_>>>()?);
        }
    };
    only.map(alone)
}

/// The product of checked operands of one dtype, whose leading axes broadcast to `batch`. None unless one is
/// sparse, and is either one matrix or the whole batch.
pub(crate) fn matmul(a: &Tensor, b: &Tensor, batch: &[usize]) -> Option<Result<Tensor>> {
    let serves = |x: &Tensor| x.sparse().is_some() && (x.rank() <= 2 || x.shape()[..x.rank() - 2] == *batch);
    match (serves(a), serves(b)) {
        (true, _) => Some(sparse_times(a, b)),
        (_, true) => Some(transposed(b).and_then(|b_turned| {
            let product = sparse_times(&b_turned, &transposed(a)?)?;
            if a.rank() > 1 && b.rank() > 1 { transposed(&product) } else { Ok(product) }
        })),
        _ => None,
    }
}

fn transposed(x: &Tensor) -> Result<Tensor> {
    if x.rank() > 1 { ops::swap_axes(x, -1, -2) } else { Ok(x.clone()) }
}

fn sparse_times(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let entries = a.sparse().expect("the left operand is sparse").by_element()?;
    let (leading, depth) = (&a.shape()[..a.rank() - 1], a.shape()[a.rank() - 1]);
    let rows = leading.iter().product();
    let (mut dense, mut columns) = (to_dense(b)?, entries.coordinates(1, depth)?);
    if a.rank() > 2 && b.rank() > 2 {
        // A batch is one block-diagonal matrix, times the dense matrices one below the other.
        let (batch, width) = (&a.shape()[..a.rank() - 2], b.shape()[b.rank() - 1]);
        let count = batch.iter().product();
        columns =
            add(&columns, &mul(&entries.coordinates(leading[batch.len()] * depth, count)?, depth as i64)?)?;
        dense =
            reshaped(&ops::broadcast_to(&dense, &join(&[batch, &[depth, width]]))?, &[count * depth, width])?;
    } else {
        // The dense operand's batch axes join its columns.
        dense = ops::move_axis(&dense, b.rank().saturating_sub(2) as i64, 0)?;
    }
    let matrix = reshaped(&dense, &[dense.shape()[0], dense.shape()[1..].iter().product()])?;
    let inputs = [&entries.coordinates(depth, rows)?, &columns, &entries.values, &matrix];
    let product = reshaped(
        &crate::apply::apply(&Primitive::SparseMatMul { rows }, &inputs)?,
        &join(&[leading, &dense.shape()[1..]]),
    )?;
    if b.rank() > 2 && a.rank() == 2 { ops::move_axis(&product, 0, -2) } else { Ok(product) }
}
