//! Cutting arrays into pieces and putting pieces together.

use super::{cast, common_dtype, expand_dims, narrowed};
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple};
use corten_base::{Primitive, Result, Span, ensure};

/// Each piece takes a small allocation of its own, whose failure would end the process.
const MAX_PIECES: i64 = 1 << 22;

pub fn concat(tensors: &[Tensor], axis: i64) -> Result<Tensor> {
    ensure!(!tensors.is_empty(), "concat", "needs at least one array");
    let (first, dtype) = (tensors[0].shape(), common_dtype(tensors));
    let axis = shape::axis("concat", axis, first.len())?;
    for other in tensors.iter().map(Tensor::shape) {
        let matches = other.len() == first.len() && *shape::with_size(other, axis, first[axis]) == *first;
        ensure!(matches, "concat", "{} and {} differ in more than axis {axis}", Tuple(first), Tuple(other));
    }
    let converted = tensors.iter().map(|tensor| cast(tensor, dtype)).collect::<Result<Vec<_>>>()?;
    apply(&Primitive::Concat { axis }, &converted.iter().collect::<Vec<_>>())
}

pub fn stack(tensors: &[Tensor], axis: i64) -> Result<Tensor> {
    ensure!(!tensors.is_empty(), "stack", "needs at least one array");
    let first = tensors[0].shape();
    shape::axis("stack", axis, first.len() + 1)?;
    for other in tensors.iter().map(Tensor::shape) {
        ensure!(other == first, "stack", "shapes {} and {} differ", Tuple(first), Tuple(other));
    }
    concat(&tensors.iter().map(|tensor| expand_dims(tensor, &[axis])).collect::<Result<Vec<_>>>()?, axis)
}

/// Cuts before each position, so there is one more piece than positions.
pub fn split_at(x: &Tensor, positions: &[i64], axis: i64) -> Result<Vec<Tensor>> {
    let axis = shape::axis("split", axis, x.rank())?;
    let bounds = || positions.iter().copied().map(Some);
    let spans = [None].into_iter().chain(bounds()).zip(bounds().chain([None]));
    let spans = spans.map(|(start, stop)| Span::resolve(start, stop, 1, x.shape()[axis]));
    spans.map(|span| narrowed(x, axis, span.start, span.len)).collect()
}

/// Cuts into `count` equal pieces.
pub fn split(x: &Tensor, count: i64, axis: i64) -> Result<Vec<Tensor>> {
    let axis = shape::axis("split", axis, x.rank())?;
    let size = x.shape()[axis];
    ensure!(count <= MAX_PIECES, "split", "{count} pieces are above the limit of {MAX_PIECES}");
    let divides = count > 0 && size.is_multiple_of(count as usize);
    ensure!(
        divides,
        "split",
        "axis {axis} of {} does not divide into {count} equal pieces",
        Tuple(x.shape())
    );
    let len = size / count as usize;
    (0..count as usize).map(|piece| narrowed(x, axis, piece * len, len)).collect()
}

/// Cuts into pieces of these lengths.
pub fn split_sizes(x: &Tensor, lengths: &[i64], axis: i64) -> Result<Vec<Tensor>> {
    let axis = shape::axis("splitSizes", axis, x.rank())?;
    let size = x.shape()[axis];
    let adds_up = lengths.iter().all(|&len| len >= 0)
        && lengths.iter().map(|&len| len as u128).sum::<u128>() == size as u128;
    ensure!(adds_up, "splitSizes", "lengths {} do not make up the {size} of axis {axis}", Tuple(lengths));
    let starts = lengths.iter().scan(0, |end, &len| Some(std::mem::replace(end, *end + len as usize)));
    starts.zip(lengths).map(|(start, &len)| narrowed(x, axis, start, len as usize)).collect()
}
