//! Channels that are columns, as those of pixels and of plain vectors are, or a few neighbouring ones.

use crate::elementwise::gain;
use crate::math::number::Real;
use crate::math::totals::{is_doubtful_variance, mean_and_deviation};
use crate::memory::Scratch;
use crate::threads;
use corten_base::{Element, Result};

/// Short rows go side by side, to about this many elements.
const WIDTH: usize = 256;

/// So many values are summed around the mean of the first few, which costs at most their ratio in roundings.
const DEPTH: usize = 64;
const LEADING: usize = 8;

/// Of some values: their mean, and their squared distances from it.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Spread {
    fn with(self, other: Spread) -> Spread {
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let shift = gap * (other.count / count);
        Spread {
            count,
            mean: self.mean + shift,
            squares: self.squares + other.squares + gap * shift * self.count,
        }
    }
}

/// A few places would leave most lanes idle, but each column costs as much as some rows.
pub(super) fn suit(shape: &[usize]) -> bool {
    matches!(shape, [(1..), (1..), 1] | [(32..), (1..), (2..16)])
}

/// In one pass. Each channel has `places` columns.
pub(super) fn moments<T: Real>(x: &[T], places: usize, [means, deviations]: [&mut [T]; 2]) -> Result<()> {
    let columns = means.len() * places;
    let width = columns * WIDTH.div_ceil(columns);
    let blocks = x.len().div_ceil(width * DEPTH);
    let mut spreads = Scratch::<Spread>::zeroed(blocks * columns)?;
    threads::for_chunks(&mut spreads, columns, x.len(), |start, spreads| {
        let rest = &x[start / columns * width * DEPTH..];
        let block = &rest[..rest.len().min(width * DEPTH)];
        let (wide, last) = block.split_at(block.len() / width * width);
        absorb(wide, width, spreads)?;
        absorb(last, columns, spreads)
    })?;
    for (channel, (mean, deviation)) in means.iter_mut().zip(deviations).enumerate() {
        let own = spreads[channel * places..].chunks(columns).flat_map(|row| &row[..places]);
        let all = own.copied().fold(Spread::default(), Spread::with);
        let mut moments = [all.mean, (all.squares / all.count).sqrt()];
        if is_doubtful_variance::<T>(all.squares / all.count, all.mean.cast()) {
            let values = x[channel * places..].chunks(columns).flat_map(|row| &row[..places]);
            moments = mean_and_deviation(values.copied(), x.len() / columns * places, true);
        }
        [*mean, *deviation] = moments.map(|moment| moment.cast());
    }
    Ok(())
}

/// The columns of rows of this width belong to the spreads in turn.
fn absorb<T: Real>(rows: &[T], width: usize, spreads: &mut [Spread]) -> Result<()> {
    let Some(firsts) = rows.get(..width) else { return Ok(()) };
    let (count, mut room) = ((rows.len() / width) as f64, Scratch::<T>::zeroed(3 * width)?);
    let (origins, totals) = room.split_at_mut(width);
    let ((sums, squares), share) =
        (totals.split_at_mut(width), count.min(LEADING as f64).recip().cast::<T>());
    origins.copy_from_slice(firsts);
    dispatch!(_simd => for row in rows.chunks_exact(width).take(LEADING).skip(1) {
        for ((origin, &value), &first) in origins.iter_mut().zip(row).zip(firsts) {
            *origin += (value - first) * share;
        }
    });
    dispatch!(_simd => for row in rows.chunks_exact(width) {
        for (((sum, square), &value), &origin) in sums.iter_mut().zip(&mut *squares).zip(row).zip(&*origins) {
            (*sum, *square) = (*sum + (value - origin), *square + (value - origin) * (value - origin));
        }
    });
    for first in (0..width).step_by(spreads.len()) {
        for (at, spread) in (first..).zip(&mut *spreads) {
            let [origin, sum, squares] = [origins[at], sums[at], squares[at]].map(Element::cast::<f64>);
            let offset = sum / count;
            *spread = spread.with(Spread { count, mean: origin + offset, squares: squares - sum * offset });
        }
    }
    Ok(())
}

/// Writes the gradients of the input, the scales and the shifts.
pub(super) fn gradients<T: Real>(
    ([x, g], places): ([&[T]; 2], usize),
    [scales, means, deviations]: [&[T]; 3],
    epsilon: f64,
    [results, of_scales, of_shifts]: [&mut [T]; 3],
) -> Result<()> {
    let (channels, half): (_, T) = (scales.len(), 0.5f32.cast());
    let columns = channels * places;
    let (width, count) =
        (columns * WIDTH.div_ceil(columns).min(x.len() / columns), (x.len() / channels) as f64);
    let abreast = |number: &dyn Fn(usize) -> T| {
        let mut all = Scratch::<T>::new(width)?;
        all[..columns]
            .chunks_exact_mut(places)
            .enumerate()
            .for_each(|(channel, own)| own.fill(number(channel)));
        (columns..width).for_each(|at| all[at] = all[at - columns]);
        Ok::<_, corten_base::Error>(all)
    };
    // Halves are subtracted, which cannot overflow.
    let half_means = abreast(&|channel| means[channel] * half)?;
    let gains = abreast(&|channel| (2.0 * gain(deviations[channel], true, epsilon)).cast())?;
    let mut partial = Scratch::<T>::zeroed(x.len().div_ceil(width * DEPTH) * 2 * width)?;
    threads::for_chunks(&mut partial, 2 * width, 2 * x.len(), |start, own| {
        let (first, (products, sums)) = (start / 2 * DEPTH, own.split_at_mut(width));
        dispatch!(_simd => for (x, g) in x[first..].chunks(width).zip(g[first..].chunks(width)).take(DEPTH) {
            let len = x.len();
            let (g, half_means, gains) = (&g[..len], &half_means[..len], &gains[..len]);
            for (at, (product, sum)) in (0..len).zip(products.iter_mut().zip(&mut *sums)) {
                (*product, *sum) = (*product + (x[at] * half - half_means[at]) * gains[at] * g[at], *sum + g[at]);
            }
        });
        Ok(())
    })?;
    let mut totals = Scratch::<f64>::zeroed(2 * columns)?;
    for (at, parts) in partial.chunks_exact(width).enumerate() {
        for part in parts.chunks_exact(columns) {
            totals[at % 2 * columns..]
                .iter_mut()
                .zip(part)
                .for_each(|(total, part)| *total += part.cast::<f64>());
        }
    }
    (0..2 * channels).for_each(|at| totals[at] = totals[at * places..][..places].iter().sum());
    of_scales.iter_mut().chain(of_shifts).zip(&*totals).for_each(|(result, total)| *result = total.cast());
    let slopes = abreast(&|channel| (totals[channel] / count).cast())?;
    let centres = abreast(&|channel| (totals[channels + channel] / count).cast())?;
    let factors = abreast(&|channel| gains[channel * places] * half * scales[channel])?;
    let per_task = threads::items_per_task(x.len() / width, 2 * width) * width;
    threads::for_chunks(results, per_task, 2 * x.len(), |start, chunk| {
        dispatch!(_simd => for (first, results) in (start..).step_by(width).zip(chunk.chunks_mut(width)) {
            let len = results.len();
            let (x, g, half_means, gains) = (&x[first..][..len], &g[first..][..len], &half_means[..len], &gains[..len]);
            let (slopes, centres, factors) = (&slopes[..len], &centres[..len], &factors[..len]);
            for (at, result) in (0..len).zip(results) {
                *result = (g[at] - centres[at] - (x[at] * half - half_means[at]) * gains[at] * slopes[at]) * factors[at];
            }
        });
        Ok(())
    })
}
