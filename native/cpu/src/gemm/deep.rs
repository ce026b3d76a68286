//! Products with few results, which are shared out along their depth.

use super::{Epilogue, NARROW, Right, dot_rows, gemv, has_contiguous_rows, multiply_batch, small};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::folds::reduce::sum_rows;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::{View, threads};
use bytemuck::cast_slice;
use corten_base::Result;

/// From this depth on.
const DEEP: usize = 8192;

/// One pass of a tile.
const SHORTEST_SLAB: usize = 512;

pub(super) fn suits(left: View, columns: usize) -> bool {
    let (rows, depth) = (left.shape()[0], left.width());
    depth >= DEEP && rows * columns <= if rows.min(columns) == 1 { 16 } else { 1 << 14 }
        || is_narrow([rows, depth, columns])
        || is_weight_gradient(has_contiguous_rows(left.layout), [rows, depth, columns])
}

/// One tile or two, which would leave all threads but one idle.
fn is_narrow([rows, depth, columns]: [usize; 3]) -> bool {
    rows.min(columns) > 1 && rows.max(columns) <= NARROW && depth >= 4 * SHORTEST_SLAB
}

/// There both operands lie step by step, so a slab of each is one piece of memory, which a task arranges once.
fn is_weight_gradient(has_rows: bool, [rows, depth, columns]: [usize; 3]) -> bool {
    !has_rows && rows.min(columns) > NARROW && rows.max(columns) <= 256 && depth >= 4 * SHORTEST_SLAB
}

/// The slabs' depth follows from the shapes alone, so their sum does not depend on the threads.
pub(super) fn multiply<T: Real>(left: View, right: View, results: &mut [T]) -> Result<()> {
    let (rows, depth, columns) = (left.shape()[0], left.width(), right.width());
    // Copying a few rows costs less than panels that would be mostly padding.
    let wants_rows = right.dtype == T::DTYPE
        && right.layout.strides()[0] == 1
        && rows <= 4
        && is_narrow([rows, depth, columns]);
    let (left, right) =
        (left.typed::<T>(|own| !wants_rows || has_contiguous_rows(own))?, right.typed::<T>(|_| true)?);
    let turned = left.view().layout.select([1, 0]);
    let dense_left = (left.view().contiguous_bytes().map(|bytes| (bytes, [depth, 1])))
        .or_else(|| left.view().with(&turned).contiguous_bytes().map(|bytes| (bytes, [1, rows])));
    let narrow = dense_left.zip(right.view().contiguous_bytes()).filter(|_| columns <= NARROW);
    let (left, right) = (Matrix::in_batch(left.view(), 0), Matrix::in_batch(right.view(), 0));
    let is_gradient = is_weight_gradient(left.has_contiguous_rows(), [rows, depth, columns]);
    let len = (depth / 64)
        .max(if is_gradient || depth < DEEP { SHORTEST_SLAB } else { DEEP / 4 })
        .next_multiple_of(64);
    let (slabs, size) = (depth.div_ceil(len), results.len());
    let operands = |slab: usize| {
        let own = slab * len..depth.min((slab + 1) * len);
        (left.block(0..rows, own.clone()), right.block(own, 0..columns))
    };
    let mut partial = Scratch::<T>::new(slabs * size)?;
    if left.has_contiguous_rows()
        && right.transposed().has_contiguous_rows()
        && (rows.min(columns) > 1 && size <= 256 || size == 1)
    {
        // Both operands run along the depth.
        threads::for_chunks(
            &mut partial,
            size * threads::items_per_task(slabs, size * len),
            size * depth,
            |start, chunk| {
                dispatch!(simd => for (slab, sums) in (start / size..).zip(chunk.chunks_exact_mut(size)) {
                    let (left, right) = operands(slab);
                    if let [sum] = sums {
                        *sum = gemv::long_dot_product(simd, left.row(0), right.transposed().row(0));
                        continue;
                    }
                    for (row, sums) in sums.chunks_exact_mut(columns).enumerate() {
                        dot_rows(simd, left.row(row), right.transposed(), sums);
                    }
                });
                Ok(())
            },
        )?;
    } else if rows.min(columns) == 1 {
        gemv::multiply_batch(slabs, &operands, &mut partial)?;
    } else if let Some(((left, pitches), right)) = narrow {
        // A panel would be mostly padding.
        let (left, right): (&[T], &[T]) = (cast_slice(left), cast_slice(right));
        threads::for_chunks(&mut partial, size, 2 * rows * depth, |start, sums| {
            let first = start / size * len;
            let sizes = small::Sizes { rows, depth: len.min(depth - first), columns };
            dispatch!(simd => small::multiply_one(simd, sizes, (&left[first * pitches[1]..], pitches), &right[first * columns..], sums));
            Ok(())
        })?;
    } else {
        let operands = |slab| (operands(slab).0.into(), Right::Plain(operands(slab).1));
        multiply_batch(slabs, &operands, &Epilogue::NONE, MatrixMut::new(&mut partial, columns))?;
    }
    sum_rows(&partial, results)
}
