//! Factorizations and FFTs of batches.

mod balance;
mod complex;
mod elimination;
mod fourier;
mod lanewise;
mod orthogonal;
mod signs;
mod spectral;
mod tiny;

use crate::arrays::matrix::Matrix;
use crate::math::number::Real;
use crate::math::totals::Inexact;
use crate::memory::check_room;
use crate::threads::Shared;
use crate::{Output, View, threads};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use corten_base::{Factor, Kind, Result, invalid};
pub(crate) use fourier::{fft, real_fft};
use num_traits::Float;
use smallvec::SmallVec;

/// Or what is wrong with the matrix.
type Outcome = Result<Result<(), &'static str>>;

/// `right` is empty except for a solve, and a determinant comes as a factor for each row. Cholesky's factor and
/// eigenvalues read only the lower triangle, whose diagonal is real. An infinity or NaN in what is read gives NaN.
fn factor_one<T: Inexact>(
    kind: Factor,
    matrix: &[T],
    rows: usize,
    right: &[T],
    results: &mut [&mut [T]],
) -> Outcome {
    let columns = matrix.len() / rows;
    let are_bounded =
        |values: &[T]| dispatch!(_simd => values.iter().fold(true, |all, value| all & value.is_bounded()));
    let is_usable = are_bounded(matrix)
        || matches!(kind, Factor::Cholesky | Factor::Eigh)
            && (0..rows).all(|row| are_bounded(&matrix[row * columns..][..=row]));
    if !is_usable {
        let nan = T::narrow(T::each_part(T::ZERO.widen(), |_| f64::NAN));
        results.iter_mut().for_each(|result| result.fill(nan));
        return Ok(Ok(()));
    }
    let has_factors = if T::DTYPE.kind() == Kind::Float {
        corten_base::with_type!(T::DTYPE, [F32: f32, F64: f64], R => {
            factor_real::<R>(kind, cast_slice(matrix), rows, cast_slice(right), &mut cast_each(results))
        })
    } else {
        complex::factor(kind, cast_slice(matrix), rows, cast_slice(right), &mut cast_each(results))
    };
    let fault =
        if kind == Factor::Solve { "the matrix is singular" } else { "the matrix is not positive definite" };
    Ok(has_factors?.then_some(()).ok_or(fault))
}

fn cast_each<'a, From: Pod, To: Pod>(slices: &'a mut [&mut [From]]) -> SmallVec<[&'a mut [To]; 3]> {
    slices.iter_mut().map(|slice| cast_slice_mut(slice)).collect()
}

/// Returns whether the matrix has such factors.
fn factor_real<T: Real + Float>(
    kind: Factor,
    values: &[T],
    rows: usize,
    right: &[T],
    results: &mut [&mut [T]],
) -> Result<bool> {
    let matrix = Matrix::row_major(values, rows, values.len() / rows);
    match (kind, results) {
        (Factor::Solve, [solution]) => return elimination::solve(values, rows, right, solution),
        (Factor::Cholesky, [lower]) => return elimination::cholesky(values, rows, lower),
        (Factor::Determinant, [pivots]) => elimination::pivots(values, rows, pivots),
        (Factor::Qr, [q, r]) => spectral::qr(matrix, [q, r]),
        (Factor::Eigh, [values, vectors]) => spectral::eigh(matrix, values, vectors),
        (Factor::Svd { full }, [left, values, right]) => spectral::svd(matrix, full, [left, values, right]),
        _ => unreachable!("{} has other results", kind.name()),
    }
    .map(|()| true)
}

/// The matrices are not empty.
pub(crate) fn factor(kind: Factor, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    if !lanewise::factor(kind, inputs, &mut outputs[0])? && !orthogonal::factor(kind, inputs[0], outputs)? {
        factor_each(kind, inputs, outputs)?;
    }
    signs::settle(kind, outputs);
    Ok(())
}

fn factor_each(kind: Factor, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let (batch, rows) = (inputs[0].shape()[0], inputs[0].shape()[1]);
    let lens: Vec<usize> = outputs.iter().map(|output| output.size() / batch).collect();
    with_inexact!(outputs[0].dtype, T => {
        let operands = inputs.iter().map(|input| input.dense::<T>()).collect::<Result<Vec<_>>>()?;
        let operands: Vec<&[T]> = operands.iter().map(|operand| operand.values()).collect();
        // Each thread's factorization keeps a few matrices of its own.
        let matrices = (4 * size_of::<T>() * batch.min(threads::count())) as u128;
        check_room((lens.iter().sum::<usize>() as u128 + (operands[0].len() / batch) as u128) * matrices)?;
        let work = operands[0].len().saturating_mul(rows + 100);
        let shared: Vec<Shared<T>> = outputs.iter_mut().map(|output| Shared::new(output.values())).collect();
        let per_task = threads::items_per_task(batch, work / batch);
        let right = operands.get(1).copied().unwrap_or_default();
        let (len, right_len) = (operands[0].len() / batch, right.len() / batch);
        threads::for_each(batch.div_ceil(per_task), work, |task| (task * per_task..batch.min((task + 1) * per_task)).try_for_each(|index| {
            // SAFETY: each task has the results of its own matrices.
            let results = shared.iter().zip(&lens).map(|(all, &len)| unsafe { all.slice(index * len, len) });
            let (results, right) = (&mut results.collect::<SmallVec<[_; 3]>>(), &right[index * right_len..][..right_len]);
            balance::factor(kind, &operands[0][index * len..][..len], rows, right, results)?.map_err(|reason| match batch {
                1 => invalid!(kind.name(), "{reason}"),
                _ => invalid!(kind.name(), "{reason} (number {index} of {batch})"),
            })
        }))
    })
}
