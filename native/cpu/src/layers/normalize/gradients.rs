//! The vjp of layer norm and RMS norm. All its passes over a few rows follow each other in the L1 cache.

use super::{Normalization, group_of, normalize_group};
use crate::arrays::matrix::MatrixMut;
use crate::arrays::rows::SHORT_ROW;
use crate::folds::reduce::reduce;
use crate::math::lanes::{RowFold, fold_each_row, map_short_rows};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{Element, Layout, ReduceOp, Result};

/// The groups of rows whose terms are added one after another. Their number follows from the shape alone.
const GROUPS: std::ops::RangeInclusive<usize> = 4..=32;

/// Terms of a long row that are summed in their own type.
const BLOCK: usize = 512;

/// See [`corten_base::Primitive::NormalizeGradients`].
pub(crate) fn gradients(centered: bool, epsilon: f64, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let (len, size, (whole, of_columns)) =
        (inputs[0].width(), inputs[0].layout.size(), outputs.split_at_mut(1));
    let group = group_of(len, size) * len;
    let per_task = (size / group / 32).clamp(*GROUPS.start(), *GROUPS.end()) * group;
    with_real!(whole[0].dtype, T => {
        let (x, g) = (inputs[0].dense::<T>()?, inputs[1].dense::<T>()?);
        let (x, g, mut scales) = (x.values(), g.values(), Scratch::<T>::new(group)?);
        match inputs.get(2).map(|scale| scale.dense::<T>()).transpose()? {
            Some(scale) => scales.chunks_exact_mut(len).for_each(|row| row.copy_from_slice(scale.values())),
            None => scales.fill(1.0),
        }
        let how = Normalization { centered, epsilon, scale: None, shift: None };
        let mut sums = Scratch::<T>::zeroed(size.div_ceil(per_task) * 2 * group)?;
        let shared = MatrixMut::new(&mut sums, 2 * group);
        threads::for_chunks(whole[0].values::<T>(), per_task, size.saturating_mul(6), |start, chunk| {
            // SAFETY: each task has its own row.
            let mut sums = unsafe { shared.share_block(start / per_task..start / per_task + 1, 0..2 * group) };
            let (pull, spare): (Pull<T>, _) = if len < SHORT_ROW { (pull_short_rows, 3 * group) } else { (pull_long_rows, 0) };
            let mut room = Scratch::new(spare + 3 * group / len)?;
            for (at, results) in (start..).step_by(group).zip(chunk.chunks_mut(group)) {
                let operands = [&x[at..at + results.len()], &g[at..], &scales];
                pull(&how, len, operands, results, sums.row(0), &mut room);
            }
            Ok(())
        })?;
        let all = Layout::row_major(&[size.div_ceil(per_task), 2, group / len, len]);
        of_columns.iter_mut().enumerate().try_for_each(|(which, output)| {
            reduce(ReduceOp::Sum.into(), &[0, 1, 2], View::of(&sums, &all.narrow(1, which, 1)), output)
        })
    })
}

/// Writes the array's gradient. `sums` gets each element's terms of the scale's gradient, then those of the shift's.
type Pull<T> = fn(&Normalization<&[T]>, usize, [&[T]; 3], &mut [T], &mut [T], &mut [T]);

/// The normalized rows wait in the results, so that even a very long row needs no other room.
fn pull_long_rows<T: Real>(
    how: &Normalization<&[T]>,
    len: usize,
    [x, g, scales]: [&[T]; 3],
    results: &mut [T],
    sums: &mut [T],
    room: &mut [T],
) {
    normalize_group(how, (x, len), results, room);
    let (gains, (of_scales, of_shifts)) = (&room[2 * x.len() / len..], sums.split_at_mut(sums.len() / 2));
    let (rows, share) = (results.chunks_exact_mut(len).zip(g.chunks(len)), (len as f64).recip());
    dispatch!(simd => for (row, (y, g)) in rows.enumerate() {
        let mut totals = [0.0; 2];
        for start in (0..len).step_by(BLOCK) {
            let own = start..len.min(start + BLOCK);
            let (of_scales, of_shifts) = (&mut of_scales[row * len..][own.clone()], &mut of_shifts[row * len..][own.clone()]);
            let [scaled, products] = add_terms(simd, [&g[own.clone()], &y[own.clone()], &scales[own]], of_scales, of_shifts);
            totals = [totals[0] + scaled.cast::<f64>(), totals[1] + products.cast::<f64>()];
        }
        let centre: T = if how.centered { (totals[0] * share).cast() } else { T::ZERO };
        let (slope, gain): (T, T) = ((totals[1] * share).cast(), gains[row]);
        for (y, (&g, &scale)) in y.iter_mut().zip(g.iter().zip(scales)) {
            *y = (g * scale - centre - *y * slope) * gain;
        }
    })
}

/// Adds the terms of the parameters' gradients, and returns the sums of `g × scales` and of that times `y`.
#[inline(always)]
fn add_terms<T: Real, S: Simd>(
    simd: S,
    [g, y, scales]: [&[T]; 3],
    of_scales: &mut [T],
    of_shifts: &mut [T],
) -> [T; 2] {
    let (lanes, mut sums) = (Lanes::<T, S>::LEN, [Lanes::<T, S>::splat(simd, T::ZERO); 2]);
    macro_rules! add {
        ($load:path, $store:ident, $range:expr) => {{
            let [g, y, scale]: [Lanes<T, S>; 3] =
                [$load(simd, &g[$range]), $load(simd, &y[$range]), $load(simd, &scales[$range])];
            ($load(simd, &of_shifts[$range]) + g).$store(&mut of_shifts[$range]);
            ($load(simd, &of_scales[$range]) + g * y).$store(&mut of_scales[$range]);
            sums = [sums[0] + g * scale, sums[1] + g * y * scale];
        }};
    }
    let whole = g.len() / lanes * lanes;
    for at in (0..whole).step_by(lanes) {
        add!(Lanes::<T, S>::from_slice, store_slice, at..at + lanes);
    }
    if whole < g.len() {
        add!(Lanes::<T, S>::within, store_first, whole..);
    }
    [sums[0].reduce_sum(), sums[1].reduce_sum()]
}

fn pull_short_rows<T: Real>(
    how: &Normalization<&[T]>,
    len: usize,
    [x, g, scales]: [&[T]; 3],
    results: &mut [T],
    sums: &mut [T],
    mut room: &mut [T],
) {
    let (size, count) = (x.len(), x.len() / len);
    let [y, scaled, products, of_rows] =
        [size, size, size, 3 * count].map(|len| room.split_off_mut(..len).expect("it is counted"));
    normalize_group(how, (x, len), y, of_rows);
    let (of_scales, of_shifts) = sums.split_at_mut(sums.len() / 2);
    dispatch!(_simd => spread([&g[..size], y, &scales[..size]], scaled, products, of_scales, of_shifts));
    let (centres, rest) = of_rows.split_at_mut(count);
    let (slopes, gains) = rest.split_at_mut(count);
    if how.centered {
        average((scaled, len), centres);
    }
    average((products, len), slopes);
    dispatch!(simd => map_short_rows(simd, (scaled, len), results, #[inline(always)] |scaled, row, column| {
        (scaled - centres[row] - Lanes::within(simd, &y[row * len + column..]) * slopes[row]) * gains[row]
    }));
}

/// The outputs are arguments of their own, so that the compiler knows that they do not overlap.
#[inline(always)]
fn spread<T: Real>(
    [g, y, scales]: [&[T]; 3],
    scaled: &mut [T],
    products: &mut [T],
    of_scales: &mut [T],
    of_shifts: &mut [T],
) {
    for ((scaled, of_shift), (&g, &scale)) in scaled.iter_mut().zip(of_shifts).zip(g.iter().zip(scales)) {
        (*scaled, *of_shift) = (g * scale, *of_shift + g);
    }
    for ((product, of_scale), ((&g, &y), &scale)) in
        products.iter_mut().zip(of_scales).zip(g.iter().zip(y).zip(scales))
    {
        (*product, *of_scale) = (g * y * scale, *of_scale + g * y);
    }
}

fn average<T: Real>((rows, len): (&[T], usize), means: &mut [T]) {
    let share = (len as f64).recip();
    fold_each_row(RowFold::Sum, (rows, len), means);
    means.iter_mut().for_each(|mean| *mean *= share.cast());
}
