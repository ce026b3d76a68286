//! Spreads the factorizations and FFTs of `corten_numerics` over batches.

mod balance;

use crate::arrays::rows::map_rows;
use crate::memory::{Scratch, check_room};
use crate::threads::Shared;

use crate::{Output, View, threads};
use corten_base::{Complex32, Factor, Result, invalid};
use corten_numerics::{Factorization, Fourier};
use smallvec::SmallVec;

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
pub(crate) fn factor(factor: Factor, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let kind = match factor {
        Factor::Solve => Factorization::Solve,
        Factor::Determinant => Factorization::Pivots,
        Factor::Cholesky => Factorization::Cholesky,
        Factor::Qr => Factorization::Qr,
        Factor::Svd { full } => Factorization::Svd { full },
        Factor::Eigh => Factorization::Eigh,
    };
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
        threads::for_each(batch, work, |index| {
            let own = |operand: usize| operands.get(operand).and_then(|all| all.chunks(all.len() / batch).nth(index));
            // SAFETY: each task has the results of its own matrix.
            let results = shared.iter().zip(&lens).map(|(all, &len)| unsafe { all.slice(index * len, len) });
            let results = &mut results.collect::<SmallVec<[_; 3]>>();
            balance::factor(kind, own(0).unwrap_or_default(), rows, own(1).unwrap_or_default(), results).map_err(|reason| match batch {
                1 => invalid!(factor.name(), "{reason}"),
                _ => invalid!(factor.name(), "{reason} (number {index} of {batch})"),
            })
        })
    })
}
