//! Reading and updating elements at positions that index arrays give.

use crate::Array;
use crate::folds::{Direction, scan};
use crate::launch::{Family, Team};
use crate::order::{Order, rank};
use corten_base::{DType, Error, ReduceOp, Result, Typed};

/// The storage offset that each position of the index arrays names, on the axes from `axis` on. This waits for the
/// GPU, since a bad index must be an error before anything is written.
fn offsets(op: &'static str, array: &Array, axis: usize, indices: &[Array]) -> Result<Array> {
    let (gpu, count, sizes) = (array.gpu, indices[0].size(), &array.shape()[axis..]);
    let (offsets, faults) = (gpu.zeros(DType::I64, &[count])?, gpu.zeros(DType::I64, &[indices.len(), 2])?);
    for (at, index) in indices.iter().enumerate() {
        gpu.kernel(Family::Index, "add_offsets")
            .sizes([count, sizes[at], array.layout.strides()[axis + at] as usize])
            .pointer(&offsets)
            .pointer(&faults.narrowed(0, at, 1))
            .array(index)
            .run(count, Team::Thread)?;
    }
    match faults.to_vec::<i64>()?.chunks(2).zip(sizes).find(|(fault, _)| fault[0] != 0) {
        Some((fault, &size)) => Err(Error::Index { op, index: fault[1], size }),
        None => Ok(offsets),
    }
}

pub(crate) fn gather(axis: usize, source: &Array, indices: &[Array], output: &Array) -> Result<()> {
    let (offsets, source) = (offsets("gather", source, axis, indices)?, source.bits());
    let (outer, piece) = (source.permuted(0..axis), source.permuted(axis + indices.len()..source.rank()));
    output
        .gpu
        .kernel(Family::Index, "gather")
        .sizes([output.size(), offsets.size(), piece.size()])
        .pointer(&output.bits())
        .pointer(&offsets)
        .arrays([&outer, &piece])
        .run(output.size(), Team::Thread)
}

/// Updates a row-major target in index order.
pub(crate) fn scatter(
    (axis, fold): (usize, Option<ReduceOp>),
    updates: &Array,
    indices: &[Array],
    target: &Array,
) -> Result<()> {
    let offsets = offsets("scatter", target, axis, indices)?;
    if updates.size() == 0 {
        return Ok(());
    }
    let order = target.gpu.empty(DType::I64, offsets.shape())?;
    rank(Order::Rising, &offsets, &order)?;
    let len_from = |axis: usize| target.shape()[axis..].iter().product();
    let typed = |array: &Array| if fold.is_some() { array.clone() } else { array.bits() };
    target
        .gpu
        .kernel(Family::Index, "scatter")
        .of_fold(fold.map_or("last", ReduceOp::name))
        .sizes([updates.size(), offsets.size(), len_from(axis + indices.len()), len_from(axis)])
        .pointer(&typed(target))
        .pointer(&offsets)
        .pointer(&order)
        .array(&typed(updates))
        .run(updates.size(), Team::Thread)
}

pub(crate) fn nonzero(mask: &Array, output: &Array) -> Result<()> {
    let (flat, ranks) = (mask.reshaped(&[mask.size()])?, output.gpu.empty(DType::I64, &[mask.size()])?);
    scan(ReduceOp::Sum, Direction { axis: 0, reverse: false, inclusive: false }, &flat, &ranks)?;
    output
        .gpu
        .kernel(Family::Index, "nonzero")
        .sizes([mask.size()])
        .pointer(output)
        .pointer(&ranks)
        .list(&mask.shape().iter().map(|&len| len as u64).collect::<Vec<_>>())
        .array(&flat)
        .run(mask.size(), Team::Thread)
}
