//! A product has the rounding errors of all its factors, whatever their order, so it is taken in float64.

use super::Source;
use super::careful::Careful;
use super::tree::Fold;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::planes;
use crate::math::number::Real;
use crate::math::totals::{Inexact, Product};
use crate::memory::Scratch;
use crate::simd::isa::prefetch_ahead;
use crate::{Output, threads};
use corten_base::{Complex32, DType, Element, Result};

/// Independent products along a row.
const CHAINS: usize = 16;
const FEWEST_CHAINED: usize = 3 * CHAINS;

/// The factors that a total takes at once. So few of float32 cannot leave the range of float64.
const TOGETHER: usize = 4;

pub(super) fn fold(input: Source, sizes: (usize, usize), output: &mut Output) -> Result<()> {
    if output.dtype == DType::C64 {
        output.values().fill(Complex32::ZERO);
        return redo::<Complex32>(input, sizes, output.values());
    }
    let of_totals = Fold { identity: 1.0, settled: None, along: &along::<f64>, across: &across::<f64> };
    with_real!(output.dtype, T => output.write_as(|results: &mut [T]| {
        let mut wide = Scratch::new(results.len())?;
        let of_values = Fold { identity: 1.0, settled: None, along: &along::<T>, across: &across::<T> };
        of_values.middle_axis(&of_totals, input, sizes, &mut wide)?;
        threads::in_pieces(results, 2, |start, piece| dispatch!(_simd => {
            piece.iter_mut().zip(&wide[start..]).for_each(|(result, &product)| *result = T::narrow(product))
        }));
        if T::DTYPE == DType::F32 && sizes.0 <= 6 { Ok(()) } else { redo(input, sizes, results) }
    }))
}

fn redo<T: Inexact>(input: Source, sizes: (usize, usize), results: &mut [T]) -> Result<()> {
    let careful =
        Careful { start: Product::new(), step: Product::with, finish: Product::value, skips_zeros: false };
    careful.redo(input, sizes, results, T::has_all_digits)
}

/// A denormal has lost digits, which later factors would hide.
#[inline(always)]
fn times(a: f64, b: f64) -> f64 {
    if (a * b).abs() < f64::MIN_POSITIVE { 0f64.copysign(a * b) } else { a * b }
}

/// Float64s come strictly in turn, since their grouping, which follows the layout, would show in the result.
#[inline(always)]
fn with<T: Real>(total: f64, [a, b, c, d]: [T; TOGETHER]) -> f64 {
    let [a, b, c, d]: [f64; TOGETHER] = [a.cast(), b.cast(), c.cast(), d.cast()];
    if T::IS_SINGLE {
        return times(total, (a * b) * (c * d));
    }
    // One test for all four steps keeps it out of the chain that each waits for.
    let (first, lesser) = (total * a, |x: f64, y: f64| if x < y { x } else { y });
    let (second, third, last) = (first * b, first * b * c, first * b * c * d);
    let least = lesser(lesser(first.abs(), second.abs()), lesser(third.abs(), last.abs()));
    if least < f64::MIN_POSITIVE { 0.0 } else { last }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn absorb_rows<T: Real, const ROWS: usize>(rows: &[T], totals: &mut [f64]) {
    let (len, mut own) = (totals.len(), [&[][..]; ROWS]);
    for row in 0..ROWS {
        own[row] = &rows[row * len..][..len];
    }
    for at in 0..len {
        let mut factors = [T::ONE; TOGETHER];
        for row in 0..ROWS {
            factors[row] = own[row][at];
        }
        totals[at] = with(totals[at], factors);
    }
}

/// Multiplies each total by its column of the rows.
#[inline(always)]
fn absorb<T: Real>(rows: &[T], totals: &mut [f64]) {
    let len = totals.len();
    let groups = rows.chunks_exact(TOGETHER * len);
    let rest = groups.remainder();
    for group in groups {
        if len == CHAINS {
            prefetch_ahead(group);
        }
        absorb_rows::<T, TOGETHER>(group, totals);
    }
    match rest.len() / len {
        1 => absorb_rows::<T, 1>(rest, totals),
        2 => absorb_rows::<T, 2>(rest, totals),
        3 => absorb_rows::<T, 3>(rest, totals),
        _ => {}
    }
}

fn across<T: Real>(rows: &[T], totals: &mut [f64]) {
    dispatch!(_simd => absorb(rows, totals))
}

/// For rows that are too short for chains.
fn side_by_side<T: Real>(rows: &[T], results: &mut [f64]) {
    const ABREAST: usize = 32;
    let (len, mut room) = (rows.len() / results.len(), [T::ZERO; ABREAST * FEWEST_CHAINED]);
    for (totals, rows) in results.chunks_mut(ABREAST).zip(rows.chunks(ABREAST * len)) {
        let columns = &mut room[..rows.len()];
        MatrixMut::new(columns, totals.len())
            .copy_from(Matrix::row_major(rows, totals.len(), len).transposed());
        totals.fill(1.0);
        across(columns, totals);
    }
}

fn along<T: Real>(rows: &[T], results: &mut [f64]) {
    /// The rows whose chains are joined side by side.
    const ABREAST: usize = 8;
    let len = rows.len() / results.len();
    if (planes::LONGEST + 1..FEWEST_CHAINED).contains(&len) {
        return side_by_side(rows, results);
    }
    let chained = if len > planes::LONGEST { len / CHAINS * CHAINS } else { 0 };
    dispatch!(_simd => for (results, rows) in results.chunks_mut(ABREAST).zip(rows.chunks(ABREAST * len)) {
        let (mut all, mut totals) = ([[1.0; CHAINS]; ABREAST], [1.0; ABREAST]);
        if chained > 0 {
            for (chains, row) in all.iter_mut().zip(rows.chunks_exact(len)) {
                absorb(&row[..chained], chains);
            }
            for chain in 0..CHAINS {
                totals.iter_mut().zip(&all).for_each(|(total, chains)| *total = times(*total, chains[chain]));
            }
        }
        for ((result, total), row) in results.iter_mut().zip(totals).zip(rows.chunks_exact(len)) {
            let (groups, last) = row[chained..].as_chunks();
            *result = groups.iter().fold(total, |total, &group| with(total, group));
            *result = last.iter().fold(*result, |total, value| times(total, value.cast()));
        }
    })
}
