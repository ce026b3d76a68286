//! A product has the rounding errors of all its factors, whatever their order, so it is taken in float64.

use super::Source;
use super::careful::Careful;
use super::tree::{Fold, TOGETHER};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::planes;
use crate::math::number::Real;
use crate::math::totals::{Inexact, Product};
use crate::memory::Scratch;
use crate::simd::isa::prefetch_ahead;
use crate::simd::{Lanes, Simd};
use crate::{Output, threads};
use corten_base::{Complex32, DType, Element, Result};

/// Vectors of independent products along a row.
const CHAINS: usize = 4;
const FEWEST_CHAINED: usize = 48;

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

/// Four float32s cannot leave the range of float64. Float64s come strictly in turn, since their grouping, which follows the
/// layout, would show in the result.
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
fn absorb_rows<T: Real, const ROWS: usize>(rows: &[T], pitch: usize, totals: &mut [f64]) {
    let (len, mut own) = (totals.len(), [&[][..]; ROWS]);
    for row in 0..ROWS {
        own[row] = &rows[row * pitch..][..len];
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
fn across<T: Real>(rows: &[T], pitch: usize, totals: &mut [f64]) {
    dispatch!(_simd => for group in rows.chunks(TOGETHER * pitch) {
        match group.len() {
            len if len > 3 * pitch => absorb_rows::<T, TOGETHER>(group, pitch, totals),
            len if len > 2 * pitch => absorb_rows::<T, 3>(group, pitch, totals),
            len if len > pitch => absorb_rows::<T, 2>(group, pitch, totals),
            _ => absorb_rows::<T, 1>(group, pitch, totals),
        }
    })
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
        across(columns, totals.len(), totals);
    }
}

fn along<T: Real>(rows: &[T], results: &mut [f64]) {
    let len = rows.len() / results.len();
    if (planes::LONGEST + 1..FEWEST_CHAINED).contains(&len) {
        return side_by_side(rows, results);
    }
    if len >= FEWEST_CHAINED {
        return dispatch!(simd => for (result, row) in results.iter_mut().zip(rows.chunks_exact(len)) {
            *result = in_chains(simd, row);
        });
    }
    for (result, row) in results.iter_mut().zip(rows.chunks_exact(len)) {
        let (groups, last) = row.as_chunks();
        *result = groups.iter().fold(1.0, |total, &group| with(total, group));
        *result = last.iter().fold(*result, |total, value| times(total, value.cast()));
    }
}

/// Zero if a partial product was denormal, which has the row taken again.
#[inline(always)]
fn in_chains<T: Real, S: Simd>(simd: S, row: &[T]) -> f64 {
    let (lanes, one) = (Lanes::<f64, S>::LEN, Lanes::<f64, S>::splat(simd, 1.0));
    let (mut chains, mut least) = ([one; CHAINS], one);
    macro_rules! widened {
        ($values:expr) => {{
            let values: &[T] = &$values[..lanes];
            Lanes::<f64, S>::from_fn(
                simd,
                #[inline(always)]
                |lane| values[lane].cast(),
            )
        }};
    }
    macro_rules! absorb {
        ($chain:expr, $factors:expr) => {{
            chains[$chain] = chains[$chain] * $factors;
            least = least.min(chains[$chain].max(chains[$chain] * -1.0));
        }};
    }
    // Two float32s cannot leave the range of float64.
    let depth = if T::IS_SINGLE { 2 } else { 1 };
    let groups = row.chunks_exact(depth * CHAINS * lanes);
    let vectors = groups.remainder().chunks_exact(lanes);
    for group in groups {
        prefetch_ahead(group);
        for chain in 0..CHAINS {
            let own = &group[chain * depth * lanes..];
            absorb!(chain, if T::IS_SINGLE { widened!(own) * widened!(own[lanes..]) } else { widened!(own) });
        }
    }
    // The last vector starts with factors that the others take.
    let (taken, numbers) = (lanes - vectors.remainder().len(), Lanes::from_fn(simd, |lane| lane as f64));
    absorb!(1, widened!(row[row.len() - lanes..]).replace_where_above(one * taken as f64, numbers, one));
    for vector in vectors {
        absorb!(0, widened!(vector));
    }
    absorb!(0, chains[1]);
    absorb!(2, chains[3]);
    absorb!(0, chains[2]);
    for _ in 0..lanes.ilog2() {
        let [even, odd] = simd.deinterleave(chains[0], chains[0]);
        chains[0] = even;
        absorb!(0, odd);
    }
    if (least * -1.0).reduce_max() > -f64::MIN_POSITIVE { 0.0 } else { chains[0].as_slice()[0] }
}
