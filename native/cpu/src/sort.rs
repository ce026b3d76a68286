//! Sorted rows, and the position of each row's extreme.

use crate::number::Ordered;
use crate::reduce::fold_run;
use crate::rows::map_rows;
use crate::{Output, View};
use corten_base::Result;

pub(crate) fn sort(input: View, output: &mut Output) -> Result<()> {
    with_ordered!(input.dtype, T => output.write_as(|results| map_rows(input, results, (input.width(), 100), || {
        Ok(|row: &[T], results: &mut [T]| {
            results.copy_from_slice(row);
            results.sort_unstable_by_key(|value| value.key());
        })
    })))
}

pub(crate) fn arg_extreme(largest: bool, input: View, output: &mut Output) -> Result<()> {
    with_ordered!(input.dtype, T => map_rows(input, output.values(), (1, 1), || {
        Ok(|row: &[T], result: &mut [i64]| result[0] = dispatch!(_simd => find_extreme(row, largest)) as i64)
    }))
}

/// Two vector passes, for the value and then its place, beat one that carries positions along.
#[inline(always)]
fn find_extreme<T: Ordered>(row: &[T], largest: bool) -> usize {
    let extreme =
        if largest { fold_run(row, T::LOWEST, T::larger) } else { fold_run(row, T::HIGHEST, T::smaller) };
    let is_it = |value: T| (value == extreme) | value.is_nan();
    let mut start = 0;
    for group in row.as_chunks::<32>().0 {
        let mut found = false;
        for &value in group {
            found |= is_it(value);
        }
        if found {
            break;
        }
        start += group.len();
    }
    start + row[start..].iter().position(|&value| is_it(value)).expect("the extreme is in the row")
}
