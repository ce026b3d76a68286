//! Layer norm and RMS norm.

mod gradients;

use crate::arrays::rows::{SHORT_ROW, map_floats, rows_at_once};
use crate::arrays::view::Typed;
use crate::math::lanes::{self, RowFold, fold_each_row, map_short_rows};
use crate::math::number::Real;
use crate::math::totals::{is_doubtful_variance, mean_and_deviation};
use crate::memory::Scratch;
use crate::simd::isa::prefetch;
use crate::simd::{Lanes, Simd};
use crate::{Output, View};
use corten_base::{Element, Result};
pub(crate) use gradients::gradients;

/// Each step is taken for a few rows, so that their latencies overlap, as long as they fit the L1 cache.
const GROUP: usize = 4;
const GROUP_LEN: usize = 2048;

pub(crate) struct Normalization<V> {
    pub centered: bool,
    pub epsilon: f64,
    pub scale: Option<V>,
    pub shift: Option<V>,
}

pub(crate) fn normalize(how: Normalization<View>, input: View, output: &mut Output) -> Result<()> {
    with_real!(output.dtype, T => {
        let scale = how.scale.map(View::dense::<T>).transpose()?;
        let shift = how.shift.map(View::dense::<T>).transpose()?;
        let (scale, shift) = (scale.as_ref().map(Typed::values), shift.as_ref().map(Typed::values));
        let how = Normalization { centered: how.centered, epsilon: how.epsilon, scale, shift };
        let (len, group) = (input.width(), group_of(input.width(), output.size()));
        map_floats(input, output, if len < SHORT_ROW { 3 } else { 2 }, group, || {
            let (how, mut room) = (&how, Scratch::new(3 * group)?);
            Ok(move |rows: &[T], results: &mut [T]| normalize_group(how, (rows, len), results, &mut room))
        })
    })
}

/// How many rows are taken together, of so many elements in all.
fn group_of(len: usize, size: usize) -> usize {
    if len < SHORT_ROW { rows_at_once(len, size) } else { (GROUP_LEN / len).clamp(1, GROUP) }
}

/// Leaves three runs of numbers in `room`, with one for each row: the means, some spare ones, and the factors.
fn normalize_group<T: Real>(
    how: &Normalization<&[T]>,
    (rows, len): (&[T], usize),
    results: &mut [T],
    room: &mut [T],
) {
    if len < SHORT_ROW {
        return normalize_short_rows(how, (rows, len), results, room);
    }
    let count = rows.len() / len;
    let (means, spreads) = room[..3 * count].split_at_mut(2 * count);
    let doubtful = dispatch!(simd => normalize_rows(simd, how, (rows, len), results, [means, spreads]));
    for row in (0..GROUP).filter(|&row| doubtful[row]) {
        spreads[row] = normalize_carefully(how, &rows[row * len..][..len], &mut results[row * len..][..len]);
    }
}

/// The steps of [`normalize_rows`], each for all the rows.
fn normalize_short_rows<T: Real>(
    how: &Normalization<&[T]>,
    rows @ (all, len): (&[T], usize),
    results: &mut [T],
    room: &mut [T],
) {
    let (count, share) = (all.len() / len, (len as f64).recip());
    let (means, room) = room.split_at_mut(count);
    let (squares, spreads) = room[..2 * count].split_at_mut(count);
    if how.centered {
        fold_each_row(RowFold::Sum, rows, means);
        means.iter_mut().for_each(|mean| *mean = (mean.cast::<f64>() * share).cast());
        dispatch!(simd => map_short_rows(simd, rows, results, #[inline(always)] |x, row, _| x - means[row]));
    } else {
        means.fill(T::ZERO);
    }
    fold_each_row(RowFold::Squares, (if how.centered { results } else { all }, len), squares);
    let variance = |squares: T| squares.cast::<f64>() * share + how.epsilon;
    let next_results = results.as_ptr_range().end;
    let any_doubt = dispatch!(simd => {
        let mut any_doubt = false;
        for (spread, (&squares, &mean)) in spreads.iter_mut().zip(squares.iter().zip(&*means)) {
            *spread = variance(squares).sqrt().recip().cast();
            any_doubt |= is_doubtful_variance(variance(squares), mean);
        }
        map_short_rows(simd, rows, results, #[inline(always)] |x, row, column| {
            // The next rows most likely follow these.
            prefetch(all.as_ptr().wrapping_add(all.len() + row * len + column));
            prefetch(next_results.wrapping_add(row * len + column));
            let mut values = (x - means[row]) * spreads[row];
            if let Some(scale) = how.scale {
                values = values * Lanes::within(simd, &scale[column..]);
            }
            if let Some(shift) = how.shift {
                values = values + Lanes::within(simd, &shift[column..]);
            }
            values
        });
        any_doubt
    });
    for row in (0..count).filter(|&row| any_doubt && is_doubtful_variance(variance(squares[row]), means[row]))
    {
        spreads[row] = normalize_carefully(how, &all[row * len..][..len], &mut results[row * len..][..len]);
    }
}

/// The variance is taken around the mean in a second pass, which stays accurate when the mean is large. Returns
/// which rows must be taken again.
#[inline(always)]
fn normalize_rows<T: Real, S: Simd>(
    simd: S,
    how: &Normalization<&[T]>,
    (rows, len): (&[T], usize),
    results: &mut [T],
    [means, spreads]: [&mut [T]; 2],
) -> [bool; GROUP] {
    let mut doubtful = [false; GROUP];
    let share = (len as f64).recip();
    for (mean, row) in means.iter_mut().zip(rows.chunks(len)) {
        *mean = if how.centered { (lanes::sum(simd, row) * share).cast() } else { T::ZERO };
    }
    for (index, ((spread, &mean), row)) in spreads.iter_mut().zip(&*means).zip(rows.chunks(len)).enumerate() {
        let squares = lanes::sum_of(
            simd,
            row,
            mean,
            #[inline(always)]
            |x| (x - mean) * (x - mean),
        );
        let variance = squares * share + how.epsilon;
        *spread = variance.sqrt().recip().cast();
        doubtful[index] = is_doubtful_variance(variance, mean);
    }
    for (index, (row, results)) in rows.chunks(len).zip(results.chunks_mut(len)).enumerate() {
        rescale(simd, how, (means[index], spreads[index]), row, results);
    }
    doubtful
}

/// Returns the row's factor.
#[cold]
#[inline(never)]
fn normalize_carefully<T: Real>(how: &Normalization<&[T]>, row: &[T], results: &mut [T]) -> T {
    let [mean, deviation] = mean_and_deviation(row.iter().copied(), row.len(), how.centered);
    let divisor = deviation.hypot(how.epsilon.sqrt());
    for (at, (result, value)) in results.iter_mut().zip(row).enumerate() {
        let plain: T = ((value.cast::<f64>() / 2.0 - mean / 2.0) / divisor * 2.0).cast();
        let scaled = how.scale.map_or(plain, |scale| plain * scale[at]);
        *result = how.shift.map_or(scaled, |shift| scaled + shift[at]);
    }
    divisor.recip().cast()
}

#[inline(always)]
fn rescale<T: Real, S: Simd>(
    simd: S,
    how: &Normalization<&[T]>,
    (mean, spread): (T, T),
    row: &[T],
    results: &mut [T],
) {
    let (lanes, len) = (Lanes::<T, S>::LEN, row.len());
    let (scale, shift) = (how.scale.map(|scale| &scale[..len]), how.shift.map(|shift| &shift[..len]));
    macro_rules! rescaled {
        ($load:ident, $range:expr) => {{
            let mut values = (Lanes::$load(simd, &row[$range]) - mean) * spread;
            if let Some(scale) = scale {
                values = values * Lanes::$load(simd, &scale[$range]);
            }
            if let Some(shift) = shift {
                values = values + Lanes::$load(simd, &shift[$range]);
            }
            values
        }};
    }
    let (whole, results) = (len / lanes, &mut results[..len]);
    for at in (0..whole).map(|vector| vector * lanes) {
        prefetch(row.as_ptr().wrapping_add(at + GROUP_LEN));
        prefetch(results.as_ptr().wrapping_add(at + GROUP_LEN));
        rescaled!(from_slice, at..at + lanes).store_slice(&mut results[at..at + lanes]);
    }
    if whole * lanes < len {
        rescaled!(within, whole * lanes..).store_first(&mut results[whole * lanes..]);
    }
}
