//! Matrix products.
//!
//! A task multiplies a block of rows by a few panels of columns. The right operand is packed into panels
//! (once, for a weight or a constant); the left one is read in place. Each element is summed in the same order however the
//! work is divided, so results do not depend on the number of threads.

mod abreast;
mod best;
mod block;
pub mod coded;
mod compact;
pub(crate) mod complex;
mod deep;
pub(crate) mod dot;
mod epilogue;
mod exact;
mod gemv;
mod left;
mod linear;
pub(crate) mod masked;
mod pack;
mod shallow;
mod small;
pub(crate) mod sparse;
mod tasks;
mod thin;
mod tile;

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::planes;
use crate::math::number::Real;
use crate::memory::{Keep, Scratch};
use crate::simd::isa::Present;
use crate::{Output, View, threads};
pub(crate) use best::best_columns;
pub(crate) use block::{Right, multiply_block};
use bytemuck::{cast_slice, cast_slice_mut};
pub(crate) use compact::quantized;
use corten_base::{DType, Kind, Layout, Result, shape};
pub(crate) use epilogue::{Epilogue, Features, add};
pub(crate) use gemv::{dot_product, dot_rows};
pub(crate) use left::{Left, Runs};
pub use linear::PackedWeight;
pub(crate) use linear::linear;
pub(crate) use pack::Packed;
use tasks::{multiply_batch, tasks_can_turn};
pub(crate) use thin::{is_thin, multiply_thin};
pub(crate) use tile::{Curve, panel_width};

/// From this many rows on, a right operand of up to this many elements is packed whole before the product.
const ROWS_WORTH_PACKING: usize = 512;
const MOST_PACKED: usize = 1 << 24;

/// With up to so many columns, transposing a column-major left operand would take longer than the product.
const NARROW: usize = 16;

/// The batch indices of the left and right matrices that make each result.
type Pairs<'a> = &'a (dyn Fn(usize) -> [usize; 2] + Sync);

pub(crate) fn gathered(inputs: &[View], output: &mut Output) -> Result<()> {
    let pairs = picked_pairs("gatherMm", inputs)?;
    paired(inputs[0], inputs[1], &|index| pairs[index], output)
}

/// The matrices of the first two inputs that the last two pick.
fn picked_pairs(op: &'static str, inputs: &[View]) -> Result<Vec<[usize; 2]>> {
    let (lefts, rights) =
        (inputs[inputs.len() - 2].dense::<i64>()?, inputs[inputs.len() - 1].dense::<i64>()?);
    let counts = [0, 1].map(|side| inputs[side].shape().iter().rev().skip(2).product::<usize>());
    crate::memory::check_room(2 * size_of_val(lefts.values()) as u128)?;
    let pair =
        |(&left, &right)| Ok([shape::index(op, left, counts[0])?, shape::index(op, right, counts[1])?]);
    lefts.values().iter().zip(rights.values()).map(pair).collect()
}

fn sizes_of(left: View, right: View) -> small::Sizes {
    small::Sizes { rows: left.shape()[left.layout.rank() - 2], depth: left.width(), columns: right.width() }
}

/// Of operands with the same leading axes.
pub(crate) fn matmul(left: View, right: View, output: &mut Output) -> Result<()> {
    let sizes = sizes_of(left, right);
    if output.size() == 1
        && sizes.depth <= gemv::SEGMENT
        && left.dtype == left.dtype.compute()
        && left.dtype.kind() == Kind::Float
        && let (Some(a), Some(b)) = (left.contiguous_bytes(), right.contiguous_bytes())
    {
        return with_real!(output.dtype, T => {
            output.values::<T>()[0] = 0.0 + dispatch!(simd => dot_product::<T, _>(simd, cast_slice(a), cast_slice(b)));
            Ok(())
        });
    }
    let count = output.size() / (sizes.rows * sizes.columns);
    if count > 1
        && sizes.columns == 1
        && sizes.rows > 1
        && !left.layout.is_contiguous()
        && transposes(left).is_contiguous()
    {
        // Each column lies in memory as the row that its transpose is, and that product copies no matrix.
        let (rows, matrices, shape) = (transposes(right), transposes(left), [count, 1, sizes.rows]);
        let mut turned = Output { bytes: output.bytes, dtype: output.dtype, shape: &shape };
        return matmul(right.with(&rows), left.with(&matrices), &mut turned);
    }
    if output.dtype.kind() != Kind::Float
        || sizes.depth == 0
        || !abreast::suits(sizes, count)
        || is_costly_to_copy(left, right, output.size())
    {
        return paired(left, right, &|index| [index; 2], output);
    }
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        abreast::multiply(sizes, [left.dense::<T>()?.values(), right.dense::<T>()?.values()], results)
    }))
}

fn paired(left: View, right: View, pairs: Pairs, output: &mut Output) -> Result<()> {
    if left.width() == 0 {
        output.bytes.fill(0);
        return Ok(());
    }
    if output.dtype.size() <= 2
        && let Some(result) = narrow_matmul(left, right, pairs, output)
    {
        return result;
    }
    let sizes @ small::Sizes { rows, columns, .. } = sizes_of(left, right);
    if output.dtype == DType::C64 && complex::suits(sizes) && !is_costly_to_copy(left, right, output.size()) {
        return complex::multiply(left, right, pairs, output.values());
    }
    if output.dtype.kind() == Kind::Integer && exact::in_floats(left, right, pairs, output)? {
        return Ok(());
    }
    if output.dtype.kind() != Kind::Float {
        return with_number!(output.dtype, T => output.write_as(|results| exact::multiply::<T>(left, right, pairs, results)));
    }
    let count = output.size() / (rows * columns);
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        if count == 1 && abreast::suits_rows(sizes) && (columns > 1 || left.layout.is_contiguous()) {
            let [of_left, of_right] = pairs(0);
            let (own_left, own_right) = (matrix_at(left, of_left), matrix_at(right, of_right));
            let (left, right) = (left.with(&own_left).dense::<T>()?, right.with(&own_right).dense::<T>()?);
            return abreast::multiply_rows(sizes, [left.values(), right.values()], results);
        }
        if count > 1 && (rows == 1) != (columns == 1) && sizes.depth >= 16 && rows * columns * sizes.depth <= gemv::LONGEST_PAIR {
            let turned = transposes(right);
            let (vectors, matrices) = if rows == 1 { (left, right.with(&turned)) } else { (right, left) };
            if matrices.layout.is_contiguous() && !is_costly_to_copy(left, right, results.len()) {
                let (vectors, matrices) = (vectors.dense::<T>()?, matrices.dense::<T>()?);
                let ordered = |index| if rows == 1 { pairs(index) } else { [pairs(index)[1], pairs(index)[0]] };
                return gemv::dot_rows_of_pairs([vectors.values(), matrices.values()], [rows * columns, sizes.depth], &ordered, results);
            }
        }
        if sizes.are_small(right.layout.is_contiguous()) && !is_costly_to_copy(left, right, results.len()) && (rows.min(columns) > 1 || count > 1 && (rows * columns > 1 || sizes.depth <= 4)) {
            let turned = (!left.layout.is_contiguous()).then(|| transposes(left)).filter(Layout::is_contiguous);
            let (left, right) = (left.with(turned.as_ref().unwrap_or(left.layout)).dense::<T>()?, right.dense::<T>()?);
            return small::multiply(sizes, [left.values(), right.values()], turned.is_some(), pairs, results);
        }
        if rows * columns == 1 && sizes.depth <= gemv::LONGEST_PAIR && !is_costly_to_copy(left, right, count) {
            let (left, right) = (left.dense::<T>()?, right.dense::<T>()?);
            return gemv::dot_pairs([left.values(), right.values()], sizes.depth, pairs, results);
        }
        if count == 1 {
            let [of_left, of_right] = pairs(0);
            let (own_left, own_right) = (matrix_at(left, of_left), matrix_at(right, of_right));
            if shallow::suits::<T>(sizes) {
                let (left, right) = (left.with(&own_left).typed::<T>(|_| true)?, right.with(&own_right).dense::<T>()?);
                return shallow::multiply(Matrix::in_batch(left.view(), 0), right.values(), results);
            }
            if own_left.strides()[0] == 1 && rows >= 4 * NARROW && (2..=NARROW).contains(&columns) && sizes.depth >= 2 * columns {
                return multiply_turned(left.with(&own_left), right.with(&own_right), results);
            }
            return multiply(left.with(&own_left), right.with(&own_right), false, &Epilogue::NONE, results);
        }
        let left = left.typed::<T>(|layout| columns == 1 || has_contiguous_rows(layout))?;
        let right = right.typed::<T>(|_| true)?;
        let (left, right) = (left.view(), right.view());
        let operands = |index| (Matrix::in_batch(left, pairs(index)[0]), Matrix::in_batch(right, pairs(index)[1]));
        if rows == 1 || columns == 1 {
            return gemv::multiply_batch(count, &operands, results);
        }
        let operands = |index| {
            let (left, right) = operands(index);
            (left.into(), Right::Plain(right))
        };
        if dot::suits_thirds::<T>([rows, sizes.depth, columns]) {
            // A few products take turns, and the threads share each.
            let work = if count >= 4 * threads::count() { results.len().saturating_mul(sizes.depth) / 16 } else { 0 };
            return threads::for_chunks(results, rows * columns, work, |start, results| {
                let (left, right) = operands(start / (rows * columns));
                if dot::in_thirds(left, right, &Epilogue::NONE, results)? {
                    return Ok(());
                }
                multiply_batch(1, &|_| (left, right), &Epilogue::NONE, MatrixMut::new(results, columns))
            });
        }
        multiply_batch(count, &operands, &Epilogue::NONE, MatrixMut::new(results, columns))
    }))
}

/// Whether an operand is broadcast to far more elements than the rest of the product has.
fn is_costly_to_copy(left: View, right: View, results: usize) -> bool {
    let stored = |view: View| {
        let axes = view.shape().iter().zip(view.layout.strides());
        axes.filter(|(_, stride)| **stride != 0).map(|(size, _)| size).product::<usize>()
    };
    left.layout.size().max(right.layout.size()) / 4 > stored(left) + stored(right) + results
}

/// One product of two matrices. The panels of a weight are kept at once, and those of another right operand when it
/// proves to be constant.
fn multiply<T: Real>(
    left: View,
    right: View,
    is_weight: bool,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<()> {
    let (rows, columns, size) = (left.shape()[0], right.width(), right.layout.size());
    if !is_weight && deep::suits(left, columns) {
        deep::multiply(left, right, results)?;
        return epilogue.finish_in_place(MatrixMut::new(results, columns));
    }
    if !is_weight && thin::suits::<T>(left, columns) {
        thin::multiply(left, right, results)?;
        return epilogue.finish_in_place(MatrixMut::new(results, columns));
    }
    // One row reads each weight once, so packing could only add to the cost, unless it saves converting.
    let is_vector = (rows == 1 || columns == 1) && (right.dtype == T::DTYPE || !is_weight);
    let bytes = (right.shape()[0] * columns.next_multiple_of(panel_width::<T>(Present::current())))
        .saturating_mul(size_of::<T>());
    let keep = match is_weight {
        _ if is_vector => None,
        true => Some(Keep::AtOnce),
        false => (size * size_of::<T>() > block::SMALL_BYTES && size <= MOST_PACKED)
            .then_some(Keep::IfConstant { bytes }),
    };
    if let Some(packed) = keep.map(|keep| Packed::kept(right, keep)).transpose()?.flatten() {
        return multiply_packed(left, &packed, epilogue, results);
    }
    let right = right.typed::<T>(|_| true)?;
    let right = Matrix::in_batch(right.view(), 0);
    if dot::suits_thirds::<T>([rows, left.width(), columns])
        && dot::in_thirds(
            Matrix::in_batch(left.typed::<T>(|_| true)?.view(), 0).into(),
            right.into(),
            epilogue,
            results,
        )?
    {
        return Ok(());
    }
    if !is_vector && rows >= ROWS_WORTH_PACKING && size <= MOST_PACKED {
        return multiply_packed(left, &Packed::new(Present::current(), right)?, epilogue, results);
    }
    let left =
        left.typed::<T>(|layout| columns == 1 || has_contiguous_rows(layout) || can_turn(layout, columns))?;
    let left = Matrix::in_batch(left.view(), 0);
    if is_vector {
        gemv::multiply_batch(1, &|_| (left, right), results)?;
        return epilogue.finish_in_place(MatrixMut::new(results, columns));
    }
    multiply_batch(1, &|_| (left.into(), Right::Plain(right)), epilogue, MatrixMut::new(results, columns))
}

fn can_turn(left: &Layout, columns: usize) -> bool {
    left.strides()[0] == 1 && tasks_can_turn(left.shape()[0], columns)
}

/// Through the transpose of the product, in which a column-major left operand is read along its memory.
fn multiply_turned<T: Real>(left: View, right: View, results: &mut [T]) -> Result<()> {
    let (first, second) = (right.layout.select([1, 0]), left.layout.select([1, 0]));
    let mut turned = Scratch::<T>::new(results.len())?;
    // A left operand is not kept in panels, however often it comes.
    multiply(
        right.with(&first),
        View { derived: None, ..left.with(&second) },
        false,
        &Epilogue::NONE,
        &mut turned,
    )?;
    planes::turn(cast_slice(&turned), [right.width(), left.shape()[0]], cast_slice_mut(results));
    Ok(())
}

/// `target += left × right`.
pub(crate) fn accumulate<'a, T: Real>(
    left: Matrix<'a, T>,
    right: impl Into<Right<'a, T>>,
    target: MatrixMut<T>,
) -> Result<()> {
    let right = right.into();
    multiply_batch(1, &|_| (left.into(), right), &Epilogue::ACCUMULATE, target)
}

fn multiply_packed<T: Real>(
    left: View,
    right: &Packed<T>,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<()> {
    let columns = results.len() / left.shape()[0];
    let left = left.typed::<T>(|layout| has_contiguous_rows(layout) || can_turn(layout, columns))?;
    multiply_whole(Matrix::in_batch(left.view(), 0).into(), right, epilogue, MatrixMut::new(results, columns))
}

/// [`multiply_by_panels`] for a dense target, whose sizes do not follow from the number of threads.
pub(crate) fn multiply_whole<T: Real>(
    left: Left<T>,
    right: &Packed<T>,
    epilogue: &Epilogue<T>,
    mut target: MatrixMut<T>,
) -> Result<()> {
    threads::streaming(left.rows(), right.cells().bytes);
    if dot::in_thirds(left, Right::Packed(right, 0), epilogue, target.values())? {
        return Ok(());
    }
    multiply_by_panels(left, right, epilogue, target)
}

pub(crate) fn multiply_by_panels<T: Real>(
    left: Left<T>,
    right: &Packed<T>,
    epilogue: &Epilogue<T>,
    target: MatrixMut<T>,
) -> Result<()> {
    multiply_batch(1, &|_| (left, Right::Packed(right, 0)), epilogue, target)
}

/// For narrow dtypes and sizes that have a quicker way than widening both operands.
fn narrow_matmul(left: View, right: View, pairs: Pairs, output: &mut Output) -> Option<Result<()>> {
    let small::Sizes { rows, depth, columns } = sizes_of(left, right);
    if matches!(right.dtype, DType::F16 | DType::BF16)
        && rows <= compact::FEW_ROWS
        && columns > 1
        && output.shape.len() == 2
        && right.layout.rank() == 2
    {
        let is_transposed = right.layout.strides()[0] == 1;
        let lines = right.layout.select(if is_transposed { [1, 0] } else { [0, 1] });
        return Some(output.write_as(|results| {
            let (left, matrix) = (left.dense::<f32>()?, compact::Compact::of_halves(right.with(&lines)));
            let left = Matrix::row_major(&left.values()[pairs(0)[0] * rows * depth..], rows, depth);
            compact::multiply(left, (matrix, is_transposed), &Epilogue::NONE, results)
        }));
    }
    if matches!(left.dtype, DType::F16 | DType::BF16)
        && columns == 1
        && rows >= 16
        && output.shape.len() == 2
        && [left, right].iter().all(|own| own.layout.rank() == 2)
    {
        // A column lies in memory as the row that its transpose is.
        let (row, matrix, shape) = (transposes(right), transposes(left), [1, rows]);
        let mut turned = Output { bytes: output.bytes, dtype: output.dtype, shape: &shape };
        return narrow_matmul(right.with(&row), left.with(&matrix), pairs, &mut turned);
    }
    let dot = match output.dtype {
        _ if rows <= compact::FEW_ROWS || depth < 16 || columns < 2 => None,
        DType::BF16 => dot::Dot::for_bfloat16(),
        DType::I8 | DType::U8 => Some(dot::Dot::for_bytes()),
        _ => None,
    }
    .filter(|dot| columns >= 16 || dot.has_matrices() && rows >= 64 && rows * depth >= 4096)?;
    let (len, work) = (rows * columns * output.dtype.size(), output.size().saturating_mul(depth) / 12);
    let work = if output.bytes.len() / len >= 4 * threads::count() { work } else { 0 };
    let derived = right.derived.filter(|_| output.bytes.len() == len);
    Some(threads::for_chunks(output.bytes, len, work, |start, results| {
        let [of_left, of_right] = pairs(start / len);
        let (own_left, own_right) = (matrix_at(left, of_left), matrix_at(right, of_right));
        dot::matmul(
            dot,
            left.with(&own_left).untransposed()?.view(),
            View { derived, ..right.with(&own_right) },
            results,
        )
    }))
}

/// Whether the CPU has instructions that multiply bfloat16s more quickly than float32s.
pub fn has_quick_bfloat16() -> bool {
    dot::Dot::for_bfloat16().is_some_and(dot::Dot::has_matrices)
}

fn transposes(matrices: View) -> Layout {
    let rank = matrices.layout.rank();
    matrices.layout.select((0..rank - 2).chain([rank - 1, rank - 2]))
}

/// The last two axes at a row-major index of the others.
fn matrix_at(view: View, index: usize) -> Layout {
    let first = view.layout.rank() - 2;
    let (shape, strides) = (&view.shape()[first..], &view.layout.strides()[first..]);
    Layout::new(shape.into(), strides.into(), view.layout.position(index * shape[0] * shape[1]))
}

pub(crate) fn has_contiguous_rows(layout: &Layout) -> bool {
    layout.strides().last() == Some(&1) || layout.shape().last() == Some(&1)
}
