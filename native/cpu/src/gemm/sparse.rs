//! A sparse matrix times a dense one.

use crate::arrays::index::is_crowded;
use crate::math::number::Number;
use crate::{Output, View, threads};
use corten_base::{DType, Result};

pub(crate) fn multiply(inputs: &[View], output: &mut Output) -> Result<()> {
    let (rows, columns) = (inputs[0].dense::<i64>()?, inputs[1].dense::<i64>()?);
    let (rows, columns, width) = (rows.values(), columns.values(), output.shape[1]);
    // Entries come in any order, so each task looks at all of them, and there are no more tasks than threads.
    let per_task = output.shape[0].div_ceil(threads::count());
    /// Each row is summed in order, so one with about this many entries would drift in float32.
    const LONG_ROW: usize = 4096;
    let is_wide = output.dtype.compute() == DType::F32 && is_crowded(rows, LONG_ROW);
    with_number!(if is_wide { DType::F64 } else { output.dtype }, T => {
        let (values, dense) = (inputs[2].dense::<T>()?, inputs[3].dense::<T>()?);
        let (values, dense) = (values.values(), dense.values());
        let work = values.len().saturating_mul(width);
        output.write_as(|results: &mut [T]| threads::for_chunks(results, per_task * width, work, |start, chunk| {
            chunk.fill(T::ZERO);
            let own = start / width..(start + chunk.len()) / width;
            dispatch!(_simd => for ((&row, &column), &value) in rows.iter().zip(columns).zip(values) {
                if own.contains(&(row as usize)) {
                    let sums = &mut chunk[row as usize * width - start..][..width];
                    for (sum, &term) in sums.iter_mut().zip(&dense[column as usize * width..][..width]) {
                        *sum = sum.plus(value.times(term));
                    }
                }
            });
            Ok(())
        }))
    })
}
