use crate::arrays::planes::{self, Planes, map_planes};
use crate::arrays::rows::{SHORT_ROW, map_floats, rows_at_once};
use crate::elementwise::unary_kernel;
use crate::math::lanes::{self, RowFold, fold_each_row, map_short_rows};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::prefetch;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};
use crate::threads::Shared;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Element, Result, UnaryOp};

/// From this length on, threads share a row, a piece each.
const LONG_ROW: usize = 1 << 17;
const PIECE: usize = 1 << 13;

pub(crate) fn softmax(log: bool, input: View, output: &mut Output) -> Result<()> {
    let len = input.width();
    with_real!(output.dtype, T => if planes::are_quicker(input) {
        output.write_as(|results: &mut [T]| {
            let output = &mut Output::of(results, input.shape());
            map_planes((input, T::DTYPE), output, 5, &|planes| softmax_planes::<T>(log, planes))
        })
    } else if len < SHORT_ROW {
        let group = rows_at_once(len, output.size());
        map_floats(input, output, 5, group, || {
            let mut room = Scratch::new(group * (len + 3))?;
            Ok(move |rows: &[T], results: &mut [T]| softmax_short_rows(log, (rows, len), results, &mut room))
        })
    } else if len < LONG_ROW {
        map_floats(input, output, 5, 1, || {
            Ok(|row: &[T], results: &mut [T]| dispatch!(simd => softmax_row(simd, log, row, results)))
        })
    } else {
        output.write_as(|results: &mut [T]| {
            let all = input.dense::<T>()?;
            let mut rows = all.values().chunks(len).zip(results.chunks_mut(len));
            rows.try_for_each(|(row, results)| softmax_long_row(log, row, results))
        })
    })
}

fn apply<T: Real>(op: UnaryOp, from: &[T], to: &mut [T]) {
    (unary_kernel(op, T::DTYPE).run)(&[cast_slice(from)], cast_slice_mut(to))
}

fn softmax_planes<T: Real>(log: bool, Planes { rows, values, results, spare }: Planes) {
    #[inline(always)]
    fn update<T: Real>(target: &mut [T], others: &[T], combine: impl Fn(T, T) -> T) {
        target.iter_mut().zip(others).for_each(|(value, &other)| *value = combine(*value, other));
    }
    let (values, results): (&mut [T], &mut [T]) = (cast_slice_mut(values), cast_slice_mut(results));
    let (totals, factors) = cast_slice_mut(spare)[..2 * rows].split_at_mut(rows);
    dispatch!(_simd => {
        totals.fill(T::LOWEST);
        for plane in values.chunks_exact(rows) {
            update(totals, plane, T::larger);
        }
        for plane in values.chunks_exact_mut(rows) {
            update(plane, totals, T::sub);
        }
    });
    apply(UnaryOp::Exp, values, results);
    dispatch!(_simd => {
        totals.fill(T::ZERO);
        for plane in results.chunks_exact(rows) {
            update(totals, plane, T::add);
        }
    });
    apply(if log { UnaryOp::Log } else { UnaryOp::Reciprocal }, totals, factors);
    if log {
        results.copy_from_slice(values);
    }
    dispatch!(_simd => for plane in results.chunks_exact_mut(rows) {
        if log { update(plane, factors, T::sub) } else { update(plane, factors, T::mul) }
    })
}

/// Takes each step for all the rows, so that no lanes lie idle in the exponentials.
fn softmax_short_rows<T: Real>(
    log: bool,
    rows @ (all, len): (&[T], usize),
    results: &mut [T],
    room: &mut [T],
) {
    let (count, (powers, room)) = (all.len() / len, room.split_at_mut(all.len()));
    let (maxima, room) = room.split_at_mut(count);
    let (sums, factors) = room[..2 * count].split_at_mut(count);
    fold_each_row(RowFold::Max, rows, maxima);
    dispatch!(simd => map_short_rows(simd, rows, results, #[inline(always)] |x, row, _| x - maxima[row]));
    apply(UnaryOp::Exp, results, powers);
    fold_each_row(RowFold::Sum, (powers, len), sums);
    apply(if log { UnaryOp::Log } else { UnaryOp::Reciprocal }, sums, factors);
    dispatch!(simd => if log {
        map_short_rows(simd, rows, results, #[inline(always)] |x, row, _| x - maxima[row] - factors[row])
    } else {
        map_short_rows(simd, (powers, len), results, #[inline(always)] |x, row, _| x * factors[row])
    })
}

fn softmax_long_row<T: Real>(log: bool, row: &[T], results: &mut [T]) -> Result<()> {
    let (count, piece) =
        (row.len().div_ceil(PIECE), |index: usize| &row[index * PIECE..row.len().min((index + 1) * PIECE)]);
    let (mut maxima, mut totals) = (Scratch::<T>::new(count)?, Scratch::<f64>::new(count)?);
    threads::for_chunks(&mut maxima, 1, row.len(), |index, max| {
        max[0] = dispatch!(simd => lanes::max(simd, piece(index)));
        Ok(())
    })?;
    let (max, powers) = (dispatch!(simd => lanes::max(simd, &maxima)), Shared::new(results));
    threads::for_chunks(&mut totals, 1, 4 * row.len(), |index, total| {
        // SAFETY: each task has its own piece.
        let powers = unsafe { powers.slice(index * PIECE, piece(index).len()) };
        total[0] = dispatch!(simd => exponentiate::<T, _, false>(simd, piece(index), max, powers));
        Ok(())
    })?;
    let total = totals.iter().sum();
    threads::for_chunks(results, PIECE, row.len(), |start, powers| {
        dispatch!(_simd => normalize(log, piece(start / PIECE), (max, total), powers));
        Ok(())
    })
}

#[inline(always)]
fn softmax_row<T: Real, S: Simd>(simd: S, log: bool, row: &[T], results: &mut [T]) {
    let max = lanes::max(simd, row);
    let total = exponentiate::<T, S, true>(simd, row, max, results);
    normalize(log, row, (max, total), results);
}

/// The results hold the exponentials so far.
#[inline(always)]
fn normalize<T: Real>(log: bool, row: &[T], (max, total): (T, f64), results: &mut [T]) {
    if log {
        let log_total: T = total.ln().cast();
        for (result, &value) in results.iter_mut().zip(row) {
            *result = value - max - log_total;
        }
    } else {
        let scale: T = total.recip().cast();
        for result in results {
            *result *= scale;
        }
    }
}

/// Writes `exp(x - max)` and returns the sum, which is NaN if any value is. `PREFETCH` uses the time to fetch
/// what follows both slices.
#[inline(always)]
pub(crate) fn exponentiate<T: Real, S: Simd, const PREFETCH: bool>(
    simd: S,
    row: &[T],
    max: T,
    results: &mut [T],
) -> f64 {
    let (len, step, mut total) = (row.len(), BUNDLE * Lanes::<T, S>::LEN, 0.0);
    for (values, results) in row.chunks(lanes::SUM_BLOCK).zip(results.chunks_mut(lanes::SUM_BLOCK)) {
        let mut sums = Lanes::<T, S>::splat(simd, T::ZERO);
        let (mut from, mut to) = (values.chunks_exact(step), results.chunks_exact_mut(step));
        for (values, results) in from.by_ref().zip(to.by_ref()) {
            for line in (0..step).step_by(64 / size_of::<T>()).filter(|_| PREFETCH) {
                prefetch(values.as_ptr().wrapping_add(len + line));
                prefetch(results.as_ptr().wrapping_add(len + line));
            }
            let [a, b, c, d] = exponentiate_bundle(simd, values, max, results);
            sums = sums + ((a + b) + (c + d));
        }
        let rest = from.remainder();
        if !rest.is_empty() {
            for (index, powers) in
                exponentiate_bundle(simd, rest, max, to.into_remainder()).iter().enumerate()
            {
                sums = sums + powers.first(rest.len().saturating_sub(index * Lanes::<T, S>::LEN));
            }
        }
        total += sums.reduce_sum().cast::<f64>();
    }
    total
}

#[inline(always)]
fn exponentiate_bundle<T: Real, S: Simd>(
    simd: S,
    values: &[T],
    max: T,
    results: &mut [T],
) -> [Lanes<T, S>; BUNDLE] {
    let [a, b, c, d] = lanes::load_bundle(simd, values, max);
    let powers = Floats([a - max, b - max, c - max, d - max]).exp_of_bounded().0;
    lanes::store_bundle(powers, results);
    powers
}
