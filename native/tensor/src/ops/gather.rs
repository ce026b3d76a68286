//! Reading and writing elements at the positions that index arrays give.

use super::{
    Over, at_least, broadcast_arrays, broadcast_to, cast, iota, minimum, real, required, reshaped, sum,
};
use crate::Tensor;
use crate::apply::{apply, apply_in_place};
use corten_base::shape::{self, Tuple};
use corten_base::{DType, Dims, Error, Kind, Primitive, ReduceOp, Requirement, Result, ensure};
use smallvec::SmallVec;

/// Gives an error the name of the operation that the caller asked for.
pub(crate) fn named<T>(op: &'static str, result: Result<T>) -> Result<T> {
    result.map_err(|error| match error {
        Error::Index { index, size, .. } => Error::Index { op, index, size },
        Error::Invalid { reason, .. } => Error::Invalid { op, reason },
        other => other,
    })
}

/// Index arrays of any real dtype as int64 arrays of one shape.
pub(crate) fn as_indices(op: &'static str, indices: &[Tensor]) -> Result<Vec<Tensor>> {
    if let [only] = indices
        && only.dtype() == DType::I64
    {
        return Ok(indices.to_vec());
    }
    let convert = |index: &Tensor| {
        let index = match real(op, index.dtype())? {
            dtype if dtype.kind() == Kind::Float => required(op, index, Requirement::Numbers)?,
            // Wrapping would turn a huge index into one that counts from the end.
            DType::U64 => minimum(index, i64::MAX)?,
            _ => index.clone(),
        };
        cast(&index, DType::I64)
    };
    broadcast_arrays(op, &indices.iter().map(convert).collect::<Result<Vec<_>>>()?)
}

/// Indexes the axes from `axis` on with the result of [`as_indices`].
pub(crate) fn gathered(op: &'static str, x: &Tensor, axis: usize, indices: &[Tensor]) -> Result<Tensor> {
    let primitive = Primitive::Gather { axis };
    named(
        op,
        match indices {
            [only] => apply(&primitive, &[x, only]),
            _ => apply(&primitive, &[x].into_iter().chain(indices).collect::<SmallVec<[_; 4]>>()),
        },
    )
}

/// Writes `updates`, which have the target's dtype and the shape that [`gathered`] would give.
pub(crate) fn scatter_into(
    op: &'static str,
    target: &mut Tensor,
    (axis, indices): (usize, &[Tensor]),
    updates: &Tensor,
    fold: Option<ReduceOp>,
) -> Result<()> {
    if matches!(fold, Some(ReduceOp::Max | ReduceOp::Min)) {
        real(op, target.dtype())?;
    }
    let others: SmallVec<[&Tensor; 4]> = [updates].into_iter().chain(indices).collect();
    named(op, apply_in_place(&Primitive::Scatter { axis, fold }, target, &others))
}

/// Replaces an axis by the shape of `indices`. With no axis, indexes the flattened array.
pub fn take(x: &Tensor, indices: &Tensor, axis: Option<i64>) -> Result<Tensor> {
    if indices.dtype() != DType::I64 {
        return take(x, &as_indices("take", std::slice::from_ref(indices))?[0], axis);
    }
    let indices = std::slice::from_ref(indices);
    match axis {
        Some(axis) => gathered("take", x, shape::axis("take", axis, x.rank())?, indices),
        None => gathered("take", &reshaped(x, &[x.size()])?, 0, indices),
    }
}

/// `0..len` along one axis of an array of the given rank.
pub(crate) fn axis_positions(len: usize, axis: usize, rank: usize) -> Result<Tensor> {
    reshaped(&iota(len)?, &(0..rank).map(|each| if each == axis { len } else { 1 }).collect::<Dims>())
}

/// Indices for every axis: `indices` for one, and each element's own position in `shape` for the others.
pub(crate) fn indices_along(
    op: &'static str,
    shape: &[usize],
    indices: &Tensor,
    axis: usize,
) -> Result<Vec<Tensor>> {
    let rank = shape.len();
    ensure!(
        indices.rank() == rank,
        op,
        "indices {} need the rank of {}",
        Tuple(indices.shape()),
        Tuple(shape)
    );
    let common = shape::broadcast(op, &shape::with_size(shape, axis, 1), indices.shape())?;
    let index = |each: usize| match each == axis {
        true => broadcast_to(indices, &common),
        false => indices.beside(|| axis_positions(shape[each], each, rank)),
    };
    as_indices(op, &(0..rank).map(index).collect::<Result<Vec<_>>>()?)
}

/// Every axis costs an array of positions, so those on each side of one become one, where the arrays agree on them.
/// Returns the arrays with their new axis.
pub(crate) fn merged_around(arrays: [&Tensor; 2], axis: usize) -> Result<Option<([Tensor; 2], usize)>> {
    let [x, indices] = arrays;
    let can_merge = arrays.iter().all(|each| each.is_dense() && each.layout().is_contiguous())
        && x.rank() > 2
        && x.rank() == indices.rank()
        && *shape::with_size(x.shape(), axis, indices.shape()[axis]) == *indices.shape();
    let merged = |x: &Tensor| {
        let sides = [&x.shape()[..axis], &x.shape()[axis..=axis], &x.shape()[axis + 1..]];
        let sizes: Dims =
            sides.iter().filter(|side| !side.is_empty()).map(|side| side.iter().product()).collect();
        reshaped(x, &sizes)
    };
    can_merge.then(|| Ok(([merged(x)?, merged(indices)?], axis.min(1)))).transpose()
}

/// Picks along one axis, with the other axes of `x` and `indices` broadcast against each other.
pub fn take_along_axis(x: &Tensor, indices: &Tensor, axis: i64) -> Result<Tensor> {
    const OP: &str = "takeAlongAxis";
    let axis = shape::axis(OP, axis, x.rank())?;
    if let Some(([rows, own], axis)) = merged_around([x, indices], axis)? {
        return reshaped(
            &gathered(OP, &rows, 0, &indices_along(OP, rows.shape(), &own, axis)?)?,
            indices.shape(),
        );
    }
    gathered(OP, x, 0, &indices_along(OP, x.shape(), indices, axis)?)
}

/// The coordinates of the non-zero elements, one row each. A scalar counts as a vector.
pub fn nonzero(x: &Tensor) -> Result<Tensor> {
    if x.rank() == 0 || x.dtype() != DType::Bool {
        return nonzero(&cast(&at_least(x, 1)?, DType::Bool)?);
    }
    let mask = x.concrete()?;
    let count = match mask.is_dense().then(|| mask.as_input().contiguous_bytes()).flatten() {
        // So few are counted before a reduction could start.
        Some(flags) if flags.len() <= 1024 => flags.iter().map(|&flag| usize::from(flag)).sum(),
        _ => sum(mask, Over::ALL)?.item()?.to::<u64>() as usize,
    };
    apply(&Primitive::NonZero { count }, &[mask])
}
