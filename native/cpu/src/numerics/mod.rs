//! Factorizations and FFTs of batches. Those that are not written here come from `corten_numerics`.

mod balance;
mod elimination;
mod fourier;
mod lanewise;
mod orthogonal;
mod rows;
mod signs;
mod spectral;
mod tiny;

use crate::arrays::matrix::Matrix;
use crate::math::totals::Inexact;
use crate::memory::check_room;
use crate::threads::Shared;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Factor, Kind, Result, invalid};
use corten_numerics::{Factorization, Field};
pub(crate) use fourier::{fft, real_fft};
use smallvec::SmallVec;

/// Or what is wrong with the matrix.
type Outcome = Result<Result<(), &'static str>>;

/// [`Field::factor`], by Corten's own methods where they serve.
fn factor_one<T: Inexact + Field>(
    kind: Factorization,
    matrix: &[T],
    rows: usize,
    right: &[T],
    results: &mut [&mut [T]],
) -> Outcome {
    let is_elimination =
        matches!(kind, Factorization::Solve | Factorization::Pivots | Factorization::Cholesky);
    let serves = (is_elimination || spectral::suits(kind, rows, matrix.len() / rows))
        && T::DTYPE.kind() == Kind::Float
        && dispatch!(_simd => matrix.iter().fold(true, |all, value| all & value.is_bounded()));
    if !serves {
        return Ok(T::factor(kind, matrix, rows, right, results));
    }
    corten_base::with_type!(T::DTYPE, [F32: f32, F64: f64], R => {
        if !is_elimination {
            let mut results: SmallVec<[&mut [R]; 3]> = results.iter_mut().map(|result| cast_slice_mut(result)).collect();
            return spectral::factor(kind, Matrix::row_major(cast_slice(matrix), rows, matrix.len() / rows), &mut results).map(Ok);
        }
        let (matrix, result): (&[R], _) = (cast_slice(matrix), cast_slice_mut(results[0]));
        Ok(match kind {
            Factorization::Solve => elimination::solve(matrix, rows, cast_slice(right), result)?.then_some(()).ok_or("the matrix is singular"),
            Factorization::Pivots => Ok(elimination::pivots(matrix, rows, result)?),
            _ => elimination::cholesky(matrix, rows, result)?.then_some(()).ok_or("the matrix is not positive definite"),
        })
    })
}

/// The matrices are not empty.
pub(crate) fn factor(factor: Factor, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let kind = match factor {
        Factor::Solve => Factorization::Solve,
        Factor::Determinant => Factorization::Pivots,
        Factor::Cholesky => Factorization::Cholesky,
        Factor::Qr => Factorization::Qr,
        Factor::Svd { full } => Factorization::Svd { full },
        Factor::Eigh => Factorization::Eigh,
    };
    if !lanewise::factor(kind, inputs, &mut outputs[0])? && !orthogonal::factor(kind, inputs[0], outputs)? {
        factor_each((factor, kind), inputs, outputs)?;
    }
    signs::settle(kind, outputs);
    Ok(())
}

fn factor_each(
    (factor, kind): (Factor, Factorization),
    inputs: &[View],
    outputs: &mut [Output],
) -> Result<()> {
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
                1 => invalid!(factor.name(), "{reason}"),
                _ => invalid!(factor.name(), "{reason} (number {index} of {batch})"),
            })
        }))
    })
}
