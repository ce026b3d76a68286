//! The vjp of layer norm and RMS norm. All its passes over a few rows follow each other in the L1 cache.

use super::{Normalization, group_of, normalize_group};
use crate::arrays::matrix::MatrixMut;
use crate::arrays::rows::SHORT_ROW;
use crate::folds::reduce::reduce;
use crate::math::lanes::{self, RowFold, fold_each_row, map_short_rows};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::Lanes;
use crate::{Output, View, threads};
use corten_base::{Element, Layout, ReduceOp, Result};

/// The groups of rows whose terms are added one after another. Their number follows from the shape alone.
const GROUPS: std::ops::RangeInclusive<usize> = 4..=32;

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
            let mut room = Scratch::new(3 * group + 3 * group / len)?;
            for (at, results) in (start..).step_by(group).zip(chunk.chunks_mut(group)) {
                let operands = [&x[at..at + results.len()], &g[at..], &scales];
                pull_group(&how, len, operands, results, sums.row(0), &mut room);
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
fn pull_group<T: Real>(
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
    if len < SHORT_ROW {
        fold_each_row(RowFold::Sum, (rows, len), means);
        return means.iter_mut().for_each(|mean| *mean *= share.cast());
    }
    dispatch!(simd => for (mean, row) in means.iter_mut().zip(rows.chunks_exact(len)) {
        *mean = (lanes::sum(simd, row) * share).cast();
    })
}
