//! Spreads the factorizations and FFTs of `corten_numerics` over batches.

use crate::memory::{Scratch, check_room};
use crate::rows::map_rows;
use crate::{Output, View, balance, threads};
use corten_base::{Complex32, Factor, Result, invalid};
use corten_numerics::{Factorization, Fourier};

pub(crate) fn fft(inverse: bool, input: View, output: &mut Output) -> Result<()> {
    // A plan for a prime length holds several padded copies of a row.
    check_room(input.width() as u128 * 16 * size_of::<Complex32>() as u128)?;
    let plan = Fourier::new(input.width(), inverse);
    map_rows(input, output.values(), (input.width(), 20), || {
        let (plan, mut scratch) = (&plan, Scratch::new(plan.scratch_len())?);
        Ok(move |row: &[Complex32], results: &mut [Complex32]| {
            results.copy_from_slice(row);
            plan.transform(results, &mut scratch);
        })
    })
}

/// The matrices are not empty.
pub(crate) fn factor(factor: Factor, inputs: &[View], output: &mut Output) -> Result<()> {
    let kind = match factor {
        Factor::Solve => Factorization::Solve,
        Factor::Determinant => Factorization::Pivots,
        Factor::Cholesky => Factorization::Cholesky,
        Factor::Qr => Factorization::Qr,
        Factor::Svd { full } => Factorization::Svd { full },
        Factor::Eigh => Factorization::Eigh,
    };
    let (batch, rows, len) = (output.shape[0], inputs[0].shape()[1], output.shape[1]);
    with_inexact!(output.dtype, T => {
        let operands = inputs.iter().map(|input| input.dense::<T>()).collect::<Result<Vec<_>>>()?;
        let operands: Vec<&[T]> = operands.iter().map(|operand| operand.values()).collect();
        // Each thread's factorization keeps a few matrices of its own.
        let matrices = (4 * size_of::<T>() * batch.min(threads::count())) as u128;
        check_room((len as u128 + (operands[0].len() / batch) as u128) * matrices)?;
        let work = operands[0].len().saturating_mul(rows + 100);
        output.write_as(|results| threads::for_chunks(results, len, work, |start, results| {
            let own = |operand: usize| operands.get(operand).and_then(|all| all.chunks(all.len() / batch).nth(start / len));
            balance::factor(kind, own(0).unwrap_or_default(), rows, own(1).unwrap_or_default(), results).map_err(|reason| match batch {
                1 => invalid!(factor.name(), "{reason}"),
                _ => invalid!(factor.name(), "{reason} (number {} of {batch})", start / len),
            })
        }))
    })
}
