//! Convolutions of one or two axes in which each channel has one filter of its own.
//!
//! A plane is padded, and split into one plane for each phase of the strides. All have one pitch, so a tap reads a single
//! run of memory for every result at once, however short the rows are. The few results between the rows are dropped.

use super::convolution::Problem;
use super::strips::Strips;
use crate::arrays::matrix::MatrixMut;
use crate::gemm::Epilogue;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};
use crate::threads;
use corten_base::{Element, Result, Slide};

/// Elements in the widest bundle. Runs are read and written this far past their end.
const SLACK: usize = 16 * BUNDLE;

/// Terms that are summed in their own type.
const SEGMENT: usize = 4096;

#[derive(Clone, Copy)]
struct Tap {
    /// In the filter.
    index: usize,
    phase: usize,
    /// From a result to what the tap reads, within the phase.
    shift: usize,
}

pub(super) struct Depthwise<'a> {
    problem: Problem<'a>,
    down: Slide,
    across: Slide,
    pitch: usize,
    height: usize,
    /// The largest shift.
    margin: usize,
    /// From one phase to the next.
    spacing: usize,
    taps: Vec<Tap>,
}

impl<'a> Depthwise<'a> {
    /// None for other convolutions, and where padding or strides would dwarf the plane.
    pub fn of(problem: Problem<'a>) -> Option<Depthwise<'a>> {
        let (down, across) = match *problem.slides {
            _ if !problem.is_depthwise() => return None,
            [across] => (Slide::UNIT, across),
            [down, across] => (down, across),
            _ => return None,
        };
        let reach = |slide: Slide| slide.reach() / slide.stride;
        let (height, pitch) = (down.places + reach(down), across.places + reach(across));
        let padded = height
            .checked_mul(pitch)?
            .checked_add(SLACK)?
            .checked_mul(down.stride.checked_mul(across.stride)?)?;
        if padded > 4 * (problem.sizes.plane + problem.sizes.places) + 32 * SLACK {
            return None;
        }
        let tap = |index: usize| {
            let (y, x) = (index / across.size * down.dilation, index % across.size * across.dilation);
            let phase = y % down.stride * across.stride + x % across.stride;
            Tap { index, phase, shift: y / down.stride * pitch + x / across.stride }
        };
        let (margin, spacing) = (reach(down) * pitch + reach(across), height * pitch + reach(across) + SLACK);
        let taps = (0..problem.sizes.taps).map(tap).collect();
        Some(Depthwise { problem, down, across, pitch, height, margin, spacing, taps })
    }

    fn phases(&self) -> usize {
        self.down.stride * self.across.stride
    }

    /// Of a plane's results with their pitch, in whole bundles.
    fn run(&self) -> usize {
        (self.down.places * self.pitch).next_multiple_of(SLACK)
    }

    fn work(&self) -> usize {
        self.run() * (4 + self.taps.len() / 2) + 64 * self.height
    }

    fn filter<'w, T>(&self, weights: &'w [T], image: usize) -> &'w [T] {
        &weights[image % self.problem.groups * self.taps.len()..][..self.taps.len()]
    }

    /// Each tap's start among the phases.
    fn reads(&self) -> Vec<[usize; 2]> {
        self.taps.iter().map(|tap| [tap.phase * self.spacing + tap.shift, tap.index]).collect()
    }

    pub fn output<T: Real>(
        &self,
        input: &[T],
        weights: &[T],
        epilogue: &Epilogue<T>,
        results: &mut [T],
    ) -> Result<()> {
        let (Problem { sizes, images, isa, .. }, reads) = (self.problem, self.reads());
        let (per_task, together) =
            (threads::items_per_task(images, self.work()), SEGMENT.div_ceil(sizes.places));
        let strips = Strips::of(&reads, self.pitch, [self.down.places, self.across.places], isa.lanes::<T>());
        threads::for_chunks(
            results,
            per_task * sizes.places,
            images.saturating_mul(self.work()),
            |start, chunk| {
                let (mut phases, mut sums) =
                    (Scratch::zeroed(self.phases() * self.spacing)?, Scratch::new(self.run())?);
                let inside = self.inside()?;
                for (first, planes) in
                    (start / sizes.places..).step_by(together).zip(chunk.chunks_mut(together * sizes.places))
                {
                    dispatch!(isa, simd => for at in 0..planes.len() / sizes.places {
                        self.split(simd, (input, first + at), &inside, &mut phases);
                        if let Some(strips) = &strips {
                            strips.weigh(simd, &phases, self.filter(weights, first + at), &mut planes[at * sizes.places..]);
                            continue;
                        }
                        weigh(simd, &phases, &reads, self.filter(weights, first + at), &mut sums);
                        for row in 0..self.down.places {
                            let target = &mut planes[at * sizes.places + row * self.across.places..];
                            copy_row(simd, &sums, (row * self.pitch) as isize, self.across.places, target);
                        }
                    });
                    epilogue.at(first, 0).finish_in_place(MatrixMut::new(planes, sizes.places))?;
                }
                Ok(())
            },
        )
    }

    /// The weights must be finite, since they also meet the zeros between the rows.
    pub fn input<T: Real>(&self, weights: &[T], output: &[T], results: &mut [T]) -> Result<()> {
        let (Problem { sizes, images, isa, .. }, len) =
            (self.problem, (self.height * self.pitch).next_multiple_of(SLACK));
        let of_phase = |phase| self.taps.iter().filter(move |tap| tap.phase == phase);
        let reads: Vec<Vec<_>> = (0..self.phases())
            .map(|phase| of_phase(phase).map(|tap| [self.margin - tap.shift, tap.index]).collect())
            .collect();
        let strips: Vec<_> = reads
            .iter()
            .map(|own| Strips::of(own, self.pitch, [self.height, self.pitch], isa.lanes::<T>()))
            .collect();
        let per_task = threads::items_per_task(images, self.work());
        threads::for_chunks(
            results,
            per_task * sizes.plane,
            images.saturating_mul(self.work()),
            |start, chunk| {
                let (mut spread, mut phases) = (
                    Scratch::zeroed(self.margin + len + SLACK)?,
                    Scratch::new(self.phases() * self.spacing)?,
                );
                let mut line = Scratch::new(self.across.stride * (self.pitch + SLACK))?;
                dispatch!(isa, simd => for at in 0..chunk.len() / sizes.plane {
                    let image = start / sizes.plane + at;
                    self.spread(simd, &output[image * sizes.places..][..sizes.places], &mut spread[self.margin..]);
                    for (phase, (reads, strips)) in phases.chunks_exact_mut(self.spacing).zip(reads.iter().zip(&strips)) {
                        match strips {
                            Some(strips) => strips.weigh(simd, &spread, self.filter(weights, image), phase),
                            None => weigh(simd, &spread, reads, self.filter(weights, image), &mut phase[..len]),
                        }
                    }
                    self.join(simd, &phases, &mut line, &mut chunk[at * sizes.plane..]);
                });
                Ok(())
            },
        )
    }

    /// Returns whether the results are finite. Otherwise a zero between the rows may have met an infinity.
    pub fn weight<T: Real>(&self, input: &[T], output: &[T], results: &mut [T]) -> Result<bool> {
        let (Problem { sizes, images, groups, isa, .. }, reads) = (self.problem, self.reads());
        let per_task = threads::items_per_task(groups, images / groups * self.work());
        threads::for_chunks(
            results,
            per_task * sizes.taps,
            images.saturating_mul(self.work()),
            |start, chunk| {
                let (mut phases, mut spread) =
                    (Scratch::zeroed(self.phases() * self.spacing)?, Scratch::zeroed(self.run() + SLACK)?);
                let (mut totals, inside) = (Scratch::<f64>::new(sizes.taps)?, self.inside()?);
                for (group, filter) in (start / sizes.taps..).zip(chunk.chunks_exact_mut(sizes.taps)) {
                    totals.fill(0.0);
                    dispatch!(isa, simd => for image in (group..images).step_by(groups) {
                        self.split(simd, (input, image), &inside, &mut phases);
                        self.spread(simd, &output[image * sizes.places..][..sizes.places], &mut spread);
                        for (first, segment) in (0..).step_by(SEGMENT).zip(spread[..self.run()].chunks(SEGMENT)) {
                            for (total, [start, _]) in totals.iter_mut().zip(&reads) {
                                *total += dot(simd, segment, &phases[start + first..]).cast::<f64>();
                            }
                        }
                    });
                    filter.iter_mut().zip(&*totals).for_each(|(result, total)| *result = total.cast());
                }
                Ok(())
            },
        )?;
        Ok(are_finite(results))
    }

    /// Ones where a padded line has a value, in whole vectors of every phase.
    fn inside<T: Real>(&self) -> Result<Scratch<T>> {
        let mut inside = Scratch::new(self.across.stride * self.pitch.next_multiple_of(SLACK / BUNDLE))?;
        for (at, slot) in (-self.across.before..).zip(&mut *inside) {
            *slot = if (at as usize) < self.across.len { T::ONE } else { T::ZERO };
        }
        Ok(inside)
    }

    /// Of one among all the planes. A line is read with its neighbours' ends, since a masked load costs more than it.
    #[inline(always)]
    fn split<T: Real, S: Simd>(&self, simd: S, (all, image): (&[T], usize), inside: &[T], phases: &mut [T]) {
        let (&Depthwise { down, across, pitch, spacing, .. }, lanes) = (self, Lanes::<T, S>::LEN);
        let (zero, width) = (Lanes::<T, S>::splat(simd, T::ZERO), pitch.next_multiple_of(lanes));
        let inside = &inside[..across.stride * width];
        macro_rules! kept {
            ($values:expr, $inside:expr) => {
                zero.replace_where_above(
                    Lanes::from_slice(simd, $inside),
                    zero,
                    Lanes::from_slice(simd, $values),
                )
            };
        }
        for row in 0..self.height {
            for phase in 0..down.stride {
                let at = ((row * down.stride + phase) as isize - down.before) as usize;
                let target = &mut phases[phase * across.stride * spacing + row * pitch..];
                if at >= down.len {
                    for own in 0..across.stride {
                        copy_row(simd, &[], 0, pitch, &mut target[own * spacing..]);
                    }
                    continue;
                }
                let start = (image * down.len + at) * across.len;
                let wide = all
                    .get(start.wrapping_add_signed(-across.before)..)
                    .and_then(|rest| rest.get(..inside.len()));
                match (across.stride, wide) {
                    (1, Some(wide)) => {
                        let pairs = wide.chunks_exact(lanes).zip(inside.chunks_exact(lanes));
                        for ((values, inside), to) in pairs.zip(target.chunks_exact_mut(lanes)) {
                            kept!(values, inside).store_slice(to);
                        }
                    }
                    (2, Some(wide)) => {
                        let (evens, odds) = target.split_at_mut(spacing);
                        let targets = evens.chunks_exact_mut(lanes).zip(odds.chunks_exact_mut(lanes));
                        let pairs = wide.chunks_exact(2 * lanes).zip(inside.chunks_exact(2 * lanes));
                        for ((values, inside), (evens, odds)) in pairs.zip(targets) {
                            let [even, odd] = simd.deinterleave(
                                kept!(&values[..lanes], &inside[..lanes]),
                                kept!(&values[lanes..], &inside[lanes..]),
                            );
                            even.store_slice(evens);
                            odd.store_slice(odds);
                        }
                    }
                    (1, _) => copy_row(simd, &all[start..][..across.len], -across.before, pitch, target),
                    _ => self.split_singly(&all[start..][..across.len], target),
                }
            }
        }
    }

    fn split_singly<T: Real>(&self, line: &[T], phases: &mut [T]) {
        let Slide { stride, before, .. } = self.across;
        for phase in 0..stride {
            for (column, slot) in phases[phase * self.spacing..][..self.pitch].iter_mut().enumerate() {
                *slot = line
                    .get(((column * stride + phase) as isize - before) as usize)
                    .copied()
                    .unwrap_or(T::ZERO);
            }
        }
    }

    /// The opposite of [`Self::split`]. `line` has room for a row of every phase.
    #[inline(always)]
    fn join<T: Real, S: Simd>(&self, simd: S, phases: &[T], line: &mut [T], plane: &mut [T]) {
        let (&Depthwise { down, across, pitch, spacing, .. }, lanes) = (self, Lanes::<T, S>::LEN);
        for row in 0..down.len {
            let at = (row as isize + down.before) as usize;
            let joined = if at < self.height * down.stride {
                let (number, phase) =
                    if down.stride == 1 { (at, 0) } else { (at / down.stride, at % down.stride) };
                let first = &phases[phase * across.stride * spacing + number * pitch..];
                match across.stride {
                    1 => &first[..pitch],
                    2 => {
                        let mut column = 0;
                        while column < pitch {
                            let (even, odd) =
                                (&first[column..][..lanes], &first[spacing + column..][..lanes]);
                            let pair =
                                simd.interleave(Lanes::from_slice(simd, even), Lanes::from_slice(simd, odd));
                            Floats(pair).store_slice(&mut line[2 * column..]);
                            column += lanes;
                        }
                        &line[..2 * pitch]
                    }
                    stride => {
                        (0..stride * pitch)
                            .for_each(|at| line[at] = first[at % stride * spacing + at / stride]);
                        &line[..stride * pitch]
                    }
                }
            } else {
                &[]
            };
            copy_row(simd, joined, across.before, across.len, &mut plane[row * across.len..]);
        }
    }

    /// Gives a plane of results the pitch, with zeros between its rows.
    #[inline(always)]
    fn spread<T: Real, S: Simd>(&self, simd: S, results: &[T], target: &mut [T]) {
        for (row, values) in results.chunks_exact(self.across.places).enumerate() {
            copy_row(simd, values, 0, self.pitch, &mut target[row * self.pitch..]);
        }
    }
}

pub(super) fn are_finite<T: Real>(values: &[T]) -> bool {
    dispatch!(_simd => !values.iter().fold(false, |any, &value| any | (value * T::ZERO).is_nan()))
}

/// With zeros outside the line.
#[inline(always)]
fn load<T: Real, S: Simd>(simd: S, line: &[T], start: isize) -> Lanes<T, S> {
    match line.get(start as usize..).and_then(|rest| rest.get(..Lanes::<T, S>::LEN)) {
        Some(whole) => Lanes::from_slice(simd, whole),
        None => Lanes::overlapping(simd, line, start),
    }
}

/// The last vector runs on into the next rows, which are written later.
#[inline(always)]
fn copy_row<T: Real, S: Simd>(simd: S, line: &[T], start: isize, len: usize, target: &mut [T]) {
    let mut column = 0;
    while column < len {
        load(simd, line, start + column as isize).store_within(&mut target[column..]);
        column += Lanes::<T, S>::LEN;
    }
}

/// Sums runs of the values, each from a start and times a weight of the filter.
#[inline(always)]
fn weigh<T: Real, S: Simd>(simd: S, values: &[T], reads: &[[usize; 2]], filter: &[T], sums: &mut [T]) {
    let len = Floats::<S, BUNDLE, T>::LEN;
    for (index, sums) in sums.chunks_exact_mut(len).enumerate() {
        let mut total = Floats::<S, BUNDLE, T>::splat(simd, T::ZERO);
        for &[start, tap] in reads {
            total = Floats::from_slice(simd, &values[start + index * len..][..len])
                .mul_add(Floats::<S, BUNDLE, T>::splat(simd, filter[tap]), total);
        }
        total.store_slice(sums);
    }
}

/// Over the first, which is whole bundles.
#[inline(always)]
fn dot<T: Real, S: Simd>(simd: S, first: &[T], second: &[T]) -> T {
    let (len, mut total) = (Floats::<S, BUNDLE, T>::LEN, Floats::<S, BUNDLE, T>::splat(simd, T::ZERO));
    for (a, b) in first.chunks_exact(len).zip(second[..first.len()].chunks_exact(len)) {
        total = Floats::from_slice(simd, a).mul_add(Floats::<S, BUNDLE, T>::from_slice(simd, b), total);
    }
    let [a, b, c, d] = total.0;
    ((a + b) + (c + d)).reduce_sum()
}
