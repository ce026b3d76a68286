use crate::elementwise::Kernel;
use crate::matrix::Matrix;
use crate::number::Real;
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;

/// What happens to a product on its way out: `activation(product + bias) + residual`.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a, T> {
    /// Adds the target's present values, in place of a bias.
    pub accumulate: bool,
    pub bias: Option<&'a [T]>,
    pub activation: Option<Kernel>,
    /// With contiguous rows.
    pub residual: Option<Matrix<'a, T>>,
}

impl<T: Real> Epilogue<'_, T> {
    pub const NONE: Self = Epilogue { accumulate: false, bias: None, activation: None, residual: None };
    pub const ACCUMULATE: Self = Epilogue { accumulate: true, ..Self::NONE };

    #[inline(always)]
    pub(super) fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        Epilogue {
            bias: self.bias.map(|bias| &bias[columns.clone()]),
            residual: self.residual.map(|residual| residual.block(rows, columns)),
            ..*self
        }
    }

    /// Finishes a product that has a single row.
    pub(super) fn finish_row(&self, sums: &mut [T], results: &mut [T]) {
        add(sums, self.bias.unwrap_or_default());
        match self.activation {
            Some(kernel) => (kernel.run)(&[cast_slice(sums)], cast_slice_mut(results)),
            None => results.copy_from_slice(sums),
        }
        add(results, self.residual.map_or(&[], |residual| residual.row(0)));
    }
}

#[inline(always)]
pub(super) fn add<T: Real>(totals: &mut [T], terms: &[T]) {
    for (total, &term) in totals.iter_mut().zip(terms) {
        *total += term;
    }
}
