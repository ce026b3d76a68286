//! Pooling with windows that leave the last axis alone, whose elements go through together.

use super::{Sizes, line_start, stops_of};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::threads;
use corten_base::{Element, PoolOp, Result, Slide};

/// Fewer channels would leave most lanes idle.
const FEWEST_CHANNELS: usize = 8;

pub(in crate::windows) struct Pixels<'a> {
    op: &'a PoolOp,
    outer: &'a [Slide],
    last: Slide,
    channels: usize,
    taps: usize,
    /// Of each term of a sum.
    share: f64,
}

impl<'a> Pixels<'a> {
    pub fn of(op: &'a PoolOp) -> Option<Pixels<'a>> {
        let (channels, slides @ [_, ..]) = op.slides.split_last()? else { return None };
        (channels.is_pointwise() && channels.len >= FEWEST_CHANNELS)
            .then(|| Pixels::new(op, slides, channels.len))
    }

    /// The slides are those of the operation, without any for the channels.
    pub fn new(op: &'a PoolOp, slides: &'a [Slide], channels: usize) -> Pixels<'a> {
        let (&last, outer) = slides.split_last().expect("a window has an axis");
        Pixels { op, outer, last, channels, taps: op.taps(), share: op.divisor().recip() }
    }

    /// Lists where the input's lines under a line of windows start.
    fn find_lines(&self, line: usize, starts: &mut Vec<usize>) {
        let of_outer = Sizes::of(self.outer);
        let (stops, first) =
            (stops_of(self.outer, line % of_outer.places), line / of_outer.places * of_outer.plane);
        let start =
            |tap| Some((first + line_start(self.outer, &stops, tap)?) * self.last.len * self.channels);
        starts.clear();
        starts.extend((0..of_outer.taps).filter_map(start));
    }

    /// Where a window's pixels start within a line.
    #[inline(always)]
    fn pixels(&self, place: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        let (last, channels) = (self.last, self.channels);
        (0..last.size)
            .map(move |tap| last.position(place, tap) as usize)
            .filter(move |&at| at < last.len)
            .map(move |at| at * channels)
    }

    /// A window's lines are merged first.
    pub fn pool<T: Real>(&self, input: &[T], results: &mut [T]) -> Result<()> {
        let &Pixels { op, last, channels, .. } = self;
        let (len, share): (_, T) = (last.places * channels, self.share.cast());
        let (lines, work) = (results.len() / len, len.saturating_mul(op.taps()));
        threads::for_chunks(
            results,
            threads::items_per_task(lines, work) * len,
            lines.saturating_mul(work),
            |start, chunk| {
                let (mut starts, mut merged) = (Vec::new(), Scratch::<T>::new(last.len * channels)?);
                for (line, results) in (start / len..).zip(chunk.chunks_exact_mut(len)) {
                    self.find_lines(line, &mut starts);
                    dispatch!(simd => {
                        combine_runs(simd, (op.is_max, share), input, starts.iter().copied(), merged.len(), &mut merged);
                        for place in 0..last.places {
                            combine_runs(simd, (op.is_max, T::ONE), &merged, self.pixels(place), channels, &mut results[place * channels..]);
                        }
                    });
                }
                Ok(())
            },
        )
    }

    /// The inputs are the cotangent, and for a maximum the pooled array and its result.
    ///
    /// A task owns some slabs along the first axis of the windows, and takes every line of windows that reaches them, in
    /// order. So the sums do not depend on the threads.
    pub fn unpool<T: Real>(&self, inputs: &[&[T]], results: &mut [T]) -> Result<()> {
        let (&Pixels { op, last, channels, .. }, of_outer) = (self, Sizes::of(self.outer));
        let first = self.outer.first().copied().unwrap_or(Slide::UNIT);
        let (slab, lines_per_place) =
            (of_outer.plane / first.len * last.len * channels, of_outer.places / first.places);
        let (slabs, work) =
            (results.len() / slab, slab.saturating_mul(4 + 2 * op.taps() * first.places / first.len));
        let per_task = threads::items_per_task(slabs, work).max(4 * first.size);
        threads::for_chunks(results, per_task * slab, slabs.saturating_mul(work), |start, chunk| {
            let (own, mut starts, mut window) =
                (start / slab..(start + chunk.len()) / slab, Vec::new(), Vec::new());
            chunk.fill(T::ZERO);
            for image in own.start / first.len..own.end.div_ceil(first.len) {
                let [from, to] =
                    [own.start, own.end].map(|bound| bound as isize - (image * first.len) as isize);
                let reaches = |&place: &usize| {
                    first.position(place, 0) < to && first.position(place, first.size - 1) >= from
                };
                for place in (0..first.places).filter(reaches).map(|place| image * first.places + place) {
                    for line in place * lines_per_place..(place + 1) * lines_per_place {
                        self.find_lines(line, &mut starts);
                        dispatch!(simd => for place in 0..last.places {
                            window.clear();
                            for line in &starts {
                                window.extend(self.pixels(place).map(|tap| line + tap));
                            }
                            self.spread(simd, inputs, (line * last.places + place) * channels, &window, (start, chunk));
                        });
                    }
                }
            }
            Ok(())
        })
    }

    /// Shares a pixel's cotangent among those of its window that lie in a chunk of the results.
    #[inline(always)]
    fn spread<T: Real, S: Simd>(
        &self,
        simd: S,
        inputs: &[&[T]],
        pixel: usize,
        window: &[usize],
        (start, chunk): (usize, &mut [T]),
    ) {
        let (lanes, share): (_, T) = (Lanes::<T, S>::LEN, self.share.cast());
        for channel in (0..self.channels).step_by(lanes) {
            let (len, at) = (lanes.min(self.channels - channel), pixel + channel);
            let (cotangents, mut maxima) = (Lanes::<T, S>::within(simd, &inputs[0][at..]), None);
            let mut shares = cotangents * share;
            if let [_, pooled, results] = *inputs {
                let (largest, one) =
                    (Lanes::<T, S>::within(simd, &results[at..]), Lanes::<T, S>::splat(simd, T::ONE));
                // Padding ties with a maximum of minus infinity, as it does in the other layouts.
                let padding = Lanes::<T, S>::splat(simd, ((self.taps - window.len()) as i32).cast());
                let mut count = padding.where_largest(Lanes::splat(simd, T::LOWEST), largest);
                for &tap in window {
                    count = count + one.where_largest(Lanes::within(simd, &pooled[tap + channel..]), largest);
                }
                (shares, maxima) = (cotangents / count, Some((pooled, largest)));
            }
            for &tap in window {
                let Some(target) =
                    chunk.get_mut((tap + channel).wrapping_sub(start)..).and_then(|rest| rest.get_mut(..len))
                else {
                    continue;
                };
                let own = match maxima {
                    Some((pooled, largest)) => {
                        shares.where_largest(Lanes::within(simd, &pooled[tap + channel..]), largest)
                    }
                    None => shares,
                };
                (Lanes::<T, S>::within(simd, target) + own).store_within(target);
            }
        }
    }
}

/// The maximum or the scaled sum of runs of a length. Its last vector runs on, into what is written later.
#[inline(always)]
fn combine_runs<T: Real, S: Simd>(
    simd: S,
    (is_max, share): (bool, T),
    values: &[T],
    starts: impl Iterator<Item = usize> + Clone,
    len: usize,
    results: &mut [T],
) {
    let lanes = Lanes::<T, S>::LEN;
    for at in (0..len.div_ceil(lanes)).map(|vector| vector * lanes) {
        let mut total = Lanes::<T, S>::splat(simd, if is_max { T::LOWEST } else { T::ZERO });
        for start in starts.clone() {
            let own = Lanes::within(simd, &values[start + at..]);
            total = if is_max { total.larger(own) } else { total + own * share };
        }
        total.store_within(&mut results[at..]);
    }
}
