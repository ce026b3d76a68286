//! Which of the input's lines lie under each line of windows, and how threads share those.

use crate::math::number::Real;
use crate::threads;
use crate::windows::{Sizes, stops_of};
use corten_base::{Dims, PoolOp, Result, Slide};
use std::ops::Range;

/// Stands for a line of padding.
const OUTSIDE: usize = usize::MAX;

pub(super) struct Lines<'a> {
    pub is_max: bool,
    /// Of each term of a sum.
    pub share: f64,
    pub last: Slide,
    pub channels: usize,
    pub of_outer: Sizes,
    pub outer: &'a [Slide],
}

/// For each tap of the outer axes, where the input's line under a line of windows starts.
#[derive(Clone, Copy)]
pub(super) struct Line<'a>(pub &'a [usize]);

impl Line<'_> {
    /// None for padding.
    #[inline(always)]
    pub fn start(&self, tap: usize) -> Option<usize> {
        Some(self.0[tap]).filter(|&start| start != OUTSIDE)
    }

    #[inline(always)]
    pub fn starts(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().copied().filter(|&start| start != OUTSIDE)
    }
}

/// Steps from one line of windows to the next, without dividing.
pub(super) struct Walk<'a> {
    lines: &'a Lines<'a>,
    image: usize,
    stops: Dims,
}

impl Walk<'_> {
    /// Writes as many [`Line`]s as fit.
    pub fn fill(&mut self, all: &mut [usize]) {
        let Lines { outer, last, channels, of_outer, .. } = *self.lines;
        let stops = &mut self.stops[..];
        for starts in all.chunks_exact_mut(of_outer.taps) {
            let mut known = 1;
            starts[0] = self.image;
            for (slide, &stop) in outer.iter().zip(&*stops) {
                for before in (0..known).rev() {
                    let slab = starts[before];
                    for (tap, start) in starts[before * slide.size..][..slide.size].iter_mut().enumerate() {
                        let at = slide.position(stop, tap) as usize;
                        *start =
                            if slab != OUTSIDE && at < slide.len { slab * slide.len + at } else { OUTSIDE };
                    }
                }
                known *= slide.size;
            }
            starts
                .iter_mut()
                .filter(|start| **start != OUTSIDE)
                .for_each(|start| *start *= last.len * channels);
            let has_ended = stops.iter_mut().zip(outer).rev().all(|(stop, slide)| {
                *stop = if *stop + 1 < slide.places { *stop + 1 } else { 0 };
                *stop == 0
            });
            self.image += usize::from(has_ended);
        }
    }
}

/// Gets the numbers of some lines, and a chunk of the results with the position of its first.
type Task<'a, T> = &'a (dyn Fn(Range<usize>, (usize, &mut [T])) -> Result<()> + Sync);

impl<'a> Lines<'a> {
    /// The slides are those of the operation, without any for the channels.
    pub fn new(op: &PoolOp, slides: &'a [Slide], channels: usize) -> Lines<'a> {
        let (&last, outer) = slides.split_last().expect("a window has an axis");
        Lines {
            is_max: op.is_max,
            share: op.divisor().recip(),
            last,
            channels,
            of_outer: Sizes::of(outer),
            outer,
        }
    }

    pub fn walk_from(&self, number: usize) -> Walk<'_> {
        let places = self.of_outer.places;
        Walk { lines: self, image: number / places, stops: stops_of(self.outer, number % places) }
    }

    /// A task owns the results of its lines.
    pub fn pool<T: Real>(&self, results: &mut [T], task: Task<T>) -> Result<()> {
        let len = self.last.places * self.channels;
        let (lines, work) = (
            results.len() / len,
            (self.last.len * self.channels + 16).saturating_mul(self.of_outer.taps + self.last.size),
        );
        threads::for_chunks(
            results,
            threads::items_per_task(lines, work) * len,
            lines.saturating_mul(work),
            |start, chunk| task(start / len..(start + chunk.len()) / len, (start, chunk)),
        )
    }

    /// A task owns some slabs along the first axis of the windows, and takes every line that reaches them, in order. So
    /// the sums do not depend on the threads.
    pub fn unpool<T: Real>(&self, results: &mut [T], task: Task<T>) -> Result<()> {
        let (first, Sizes { plane, places, taps }) =
            (self.outer.first().copied().unwrap_or(Slide::UNIT), self.of_outer);
        let slab = plane / first.len * self.last.len * self.channels;
        let (slabs, work) = (
            results.len() / slab,
            slab.saturating_mul(4 + 2 * taps * self.last.size * first.places / first.len),
        );
        // The first line in which a tap lies at a slab or past it.
        let reaching = |slab: usize, tap: usize| {
            let own = (slab % first.len) as isize;
            let distance = if own == 0 { 0 } else { own - first.position(0, tap) };
            let place = (distance.max(0) as usize).div_ceil(first.stride).min(first.places);
            slab / first.len * places + place * (places / first.places)
        };
        let per_task = threads::items_per_task(slabs, work).max(4 * first.size);
        threads::for_chunks(results, per_task * slab, slabs.saturating_mul(work), |start, chunk| {
            chunk.fill(T::ZERO);
            task(
                reaching(start / slab, first.size - 1)..reaching((start + chunk.len()) / slab, 0),
                (start, chunk),
            )
        })
    }
}
