//! Diagonals and triangles.

use super::{
    Over, binary, cast, contiguous, iota, narrowed, reshaped, select, step_along, sum, swap_axes, view_of,
    whole_spans, with_spans, zeros,
};
use crate::Tensor;
use corten_base::shape::{self, Tuple};
use corten_base::{BinaryOp, DType, Dims, Result, Span, ViewOp, ensure};
use smallvec::smallvec;

/// Removes two axes and appends their diagonal, which lies above the main one for a positive offset.
pub fn diagonal(x: &Tensor, offset: i64, first: i64, second: i64) -> Result<Tensor> {
    let (rank, pair) = (x.rank(), shape::axes("diagonal", &[first, second], x.rank())?);
    let (mut start, shifted): (Dims, _) = (smallvec![0; rank], pair[usize::from(offset > 0)]);
    start[shifted] = x.shape()[shifted].min(offset.unsigned_abs() as usize);
    let others = shape::other_axes(&pair, rank);
    let mut shape: Dims = others.iter().map(|&axis| x.shape()[axis]).collect();
    let mut steps: Vec<_> = others.iter().map(|&axis| step_along(rank, axis, 1)).collect();
    shape.push((x.shape()[pair[0]] - start[pair[0]]).min(x.shape()[pair[1]] - start[pair[1]]));
    steps.push((0..rank).map(|axis| isize::from(pair.contains(&axis))).collect());
    view_of(x, ViewOp::Walk { start, shape, steps })
}

pub fn trace(x: &Tensor, offset: i64, first: i64, second: i64) -> Result<Tensor> {
    shape::axes("trace", &[first, second], x.rank())?;
    sum(&diagonal(x, offset, first, second)?, Over::axes(&[-1]))
}

/// A matrix with a vector on a diagonal, or the diagonal of a matrix.
pub fn diag(x: &Tensor, offset: i64) -> Result<Tensor> {
    ensure!(matches!(x.rank(), 1 | 2), "diag", "needs a vector or a matrix, not {}", Tuple(x.shape()));
    if x.rank() == 2 {
        return diagonal(x, offset, 0, 1);
    }
    let side = x.size().saturating_add(offset.unsigned_abs() as usize);
    let (size, distance) = (shape::checked_size("diag", &[side, side])?, side - x.size());
    let start = if x.size() == 0 {
        0
    } else if offset < 0 {
        distance * side
    } else {
        distance
    };
    let spans = smallvec![Span { start, len: x.size(), step: side as isize + 1 }];
    reshaped(&with_spans("diag", x.beside(|| zeros(&[size], x.dtype()))?, spans, x)?, &[side, side])
}

/// Compares each element's column with its row plus the offset.
fn band(comparison: BinaryOp, rows: usize, columns: usize, offset: i64) -> Result<Tensor> {
    shape::checked_size("tri", &[rows, columns])?;
    let offset = offset.clamp(-(rows as i64) - 1, columns as i64 + 1);
    // One value for each diagonal.
    let line =
        binary(comparison, &iota(rows.saturating_add(columns))?, offset.saturating_add(rows as i64 - 1))?;
    let (start, shape) = (smallvec![rows.saturating_sub(1)], smallvec![rows, columns]);
    view_of(&line, ViewOp::Walk { start, shape, steps: vec![smallvec![-1], smallvec![1]] })
}

pub fn eye(rows: usize, columns: usize, offset: i64, dtype: DType) -> Result<Tensor> {
    let (size, distance) = (shape::checked_size("eye", &[rows, columns])?, offset.unsigned_abs() as usize);
    let [top, left] = if offset < 0 { [distance, 0] } else { [0, distance] };
    let len = rows.saturating_sub(top).min(columns.saturating_sub(left));
    if len == 0 {
        return zeros(&[rows, columns], dtype);
    }
    let spans = smallvec![Span { start: top * columns + left, len, step: columns as isize + 1 }];
    reshaped(&with_spans("eye", zeros(&[size], dtype)?, spans, &Tensor::scalar(1, dtype)?)?, &[rows, columns])
}

/// Ones at and below a diagonal.
pub fn tri(rows: usize, columns: usize, offset: i64, dtype: DType) -> Result<Tensor> {
    cast(&band(BinaryOp::Lte, rows, columns, offset)?, dtype)
}

/// Zeroes what lies below a diagonal of the last two axes if `upper`, and otherwise what lies above it.
pub fn triangle(x: &Tensor, offset: i64, upper: bool) -> Result<Tensor> {
    let (op, comparison) = if upper { ("triu", BinaryOp::Gte) } else { ("tril", BinaryOp::Lte) };
    let (rows, columns) = super::matrix_sizes(op, x)?;
    if x.place().is_cpu() && rows.min(columns) > 1 && matches!(x.layout().strides(), [.., 1, (2..)]) {
        return swap_axes(&triangle(&swap_axes(x, -1, -2)?, offset.saturating_neg(), !upper)?, -1, -2);
    }
    // Past its square, a long matrix is all zeros, and need not be read.
    let (axis, len, kept) = match upper {
        true => (x.rank() - 2, rows, (columns as i64).saturating_sub(offset)),
        false => (x.rank() - 1, columns, (rows as i64).saturating_add(offset)),
    };
    if x.place().is_cpu() && x.size() >= 1 << 14 && (1..len as i64 / 2).contains(&kept) {
        let square = triangle(&narrowed(x, axis, 0, kept as usize)?, offset, upper)?;
        return with_spans(
            op,
            x.beside(|| zeros(x.shape(), x.dtype()))?,
            whole_spans(square.shape()),
            &square,
        );
    }
    let kept = x.beside(|| band(comparison, rows, columns, offset))?;
    // A mask that serves many matrices is quicker to read whole than by rows.
    let kept = if x.size() / 4 >= kept.size().max(1 << 10) { contiguous(&kept)? } else { kept };
    select(&kept, x, &Tensor::scalar(0, x.dtype())?)
}
