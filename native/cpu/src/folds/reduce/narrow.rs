//! Folds that read narrow values as they lie. Widening in a pass of its own would leave the memory idle meanwhile.

use super::tree::{Fold, LONG_ROW};
use super::{Source, fold_lines, fold_terms, same};
use crate::math::number::Number;
use crate::simd::isa::prefetch_ahead;
use crate::{Output, View};
use corten_base::{DType, Kind, ReduceOp, Result, bf16};

/// None for the other dtypes and operations, and for rows so short that they are better folded side by side.
pub(super) fn fold(
    op: ReduceOp,
    view: View,
    sizes: (usize, usize),
    output: &mut Output,
) -> Option<Result<()>> {
    let (input, shortest) = (Source::Stored(view), if view.dtype == DType::BF16 { LONG_ROW } else { 128 });
    if sizes.1 == 1 && sizes.0 < shortest {
        return None;
    }
    macro_rules! extreme {
        ($T:ty, $identity:ident, $combine:ident) => {{
            let fold = fold!(<$T>::$identity, <$T as Ord>::$combine, same::<$T>);
            fold.middle_axis(&fold, input, sizes, output.values())
        }};
    }
    Some(match (op, view.dtype, output.dtype) {
        (ReduceOp::Sum, DType::BF16, sums) if sums.compute() == DType::F32 => output.write_as(|results| {
            let fold = fold!(0.0, f32::plus, |x: bf16| f32::from_bits(u32::from(x.to_bits()) << 16));
            fold.middle_axis(&fold!(0.0, f32::plus, same::<f32>), input, sizes, results)
        }),
        (ReduceOp::Sum, DType::I32, DType::I64) => {
            let fold = fold!(0, i64::plus, |x: i32| i64::from(x));
            fold.middle_axis(&fold!(0, i64::plus, same::<i64>), input, sizes, output.values())
        }
        (ReduceOp::Max, DType::I8, DType::I8) => extreme!(i8, MIN, max),
        (ReduceOp::Min, DType::I8, DType::I8) => extreme!(i8, MAX, min),
        (ReduceOp::Max, DType::I16, DType::I16) => extreme!(i16, MIN, max),
        (ReduceOp::Min, DType::I16, DType::I16) => extreme!(i16, MAX, min),
        _ => return None,
    })
}

pub(super) fn are_bytes_to_sum(op: ReduceOp, view: View, sizes: (usize, usize), output: &Output) -> bool {
    matches!(view.dtype, DType::Bool | DType::U8)
        && op == ReduceOp::Sum
        && output.dtype.size() == 8
        && output.dtype.kind() == Kind::Integer
        && sizes.0 >= 64
}

/// Widening each byte to the result's type would take most of the time.
pub(super) fn sum_bytes(input: View, sizes: (usize, usize), results: &mut [i64]) -> Result<()> {
    let along = |runs: &[u8], results: &mut [i64]| {
        let len = runs.len() / results.len();
        dispatch!(_simd => for (result, run) in results.iter_mut().zip(runs.chunks_exact(len)) {
            // A run has at most a segment, so no chain has more than 64 terms.
            let ((groups, rest), mut chains) = (run.as_chunks::<64>(), [0u16; 64]);
            for group in groups {
                prefetch_ahead(group);
                chains.iter_mut().zip(group).for_each(|(chain, &byte)| *chain += u16::from(byte));
            }
            *result = (chains.map(u32::from).iter().sum::<u32>() + rest.iter().map(|&byte| u32::from(byte)).sum::<u32>()).into();
        })
    };
    let across = |lines: &[u8], pitch: usize, totals: &mut [i64]| dispatch!(_simd => fold_lines(lines, pitch, totals, i64::from, i64::plus));
    let fold = Fold { identity: 0, settled: None, along: &along, across: &across };
    fold.middle_axis(
        &fold!(0, i64::plus, same::<i64>),
        Source::Stored(View { dtype: DType::U8, ..input }),
        sizes,
        results,
    )
}
