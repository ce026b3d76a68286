//! Which of the input's lines lie under each line of windows, and how threads share those.

use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads;
use crate::windows::{Sizes, line_start, stops_of};
use corten_base::{PoolOp, Result, Slide};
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
    outer: &'a [Slide],
    /// For each line of an image's windows and each tap of the outer axes.
    starts: Scratch<usize>,
}

/// A line of windows.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    image: usize,
    starts: &'a [usize],
}

impl Line<'_> {
    /// Where the input's line under a tap of the outer axes starts, unless that is padding.
    #[inline(always)]
    pub fn start(&self, tap: usize) -> Option<usize> {
        (self.starts[tap] != OUTSIDE).then(|| self.image + self.starts[tap])
    }

    #[inline(always)]
    pub fn starts(&self) -> impl Iterator<Item = usize> + Clone {
        self.starts.iter().filter(|&&start| start != OUTSIDE).map(|start| self.image + start)
    }
}

/// Gets the numbers of some lines, and a chunk of the results with the position of its first.
type Task<'a, T> = &'a (dyn Fn(Range<usize>, (usize, &mut [T])) -> Result<()> + Sync);

impl<'a> Lines<'a> {
    /// The slides are those of the operation, without any for the channels.
    pub fn new(op: &PoolOp, slides: &'a [Slide], channels: usize) -> Result<Lines<'a>> {
        let (&last, outer) = slides.split_last().expect("a window has an axis");
        let of_outer = Sizes::of(outer);
        let mut starts = Scratch::new(of_outer.places.saturating_mul(of_outer.taps))?;
        for (line, starts) in starts.chunks_exact_mut(of_outer.taps).enumerate() {
            let stops = stops_of(outer, line);
            for (tap, start) in starts.iter_mut().enumerate() {
                *start = line_start(outer, &stops, tap).map_or(OUTSIDE, |line| line * last.len * channels);
            }
        }
        Ok(Lines { is_max: op.is_max, share: op.divisor().recip(), last, channels, of_outer, outer, starts })
    }

    /// The lines from a number on.
    #[inline(always)]
    pub fn from(&self, number: usize) -> impl Iterator<Item = Line<'_>> + Clone {
        let Sizes { plane, places, taps } = self.of_outer;
        let len = plane * self.last.len * self.channels;
        let (mut image, mut at) = (number / places * len, number % places * taps);
        std::iter::repeat_with(
            #[inline(always)]
            move || {
                let line = Line { image, starts: &self.starts[at..at + taps] };
                (image, at) = if at + taps < places * taps { (image, at + taps) } else { (image + len, 0) };
                line
            },
        )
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
