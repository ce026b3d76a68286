//! Transforms of points, by decimation in frequency. Each lane has a transform of its own.

use super::point::Point;
use super::rotations;
use crate::simd::Simd;
use crate::simd::isa::{Present, has_32_registers, prefetch};
use corten_base::Complex32;
use num_complex::Complex64;
use smallvec::SmallVec;
use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::TAU;
use std::mem::MaybeUninit;

/// A factor costs each point as many steps as its size, so past this a convolution is quicker.
const LARGEST_FACTOR: usize = 251;

/// A block of up to so many values takes all its passes in the L1 cache.
const CACHED: usize = 4096;

/// Two stretches of memory that the butterflies fetch bit by bit, so that moving rows in and out does not wait for them.
#[derive(Clone, Copy)]
pub(super) struct Awaited {
    pub starts: [*const u8; 2],
    pub bytes: usize,
}

impl Awaited {
    pub const NOTHING: Awaited = Awaited { starts: [std::ptr::null(); 2], bytes: 0 };

    #[inline(always)]
    fn fetch(&mut self, lines: usize) {
        if self.bytes >= 64 * lines {
            for start in &mut self.starts {
                (0..lines).for_each(|line| prefetch(start.wrapping_add(64 * line)));
                *start = start.wrapping_add(64 * lines);
            }
            self.bytes -= 64 * lines;
        }
    }
}

/// The passes of an unscaled transform of one length.
pub(super) struct Passes {
    pub isa: Present,
    factors: SmallVec<[usize; 8]>,
    /// Those of unity, clockwise.
    roots: Vec<Complex32>,
    /// Where each result is left.
    pub places: Vec<usize>,
}

/// None if one is too large. Eight points need 32 registers.
fn factors_of(isa: Present, mut len: usize) -> Option<SmallVec<[usize; 8]>> {
    let (mut factors, has_registers) = (SmallVec::new(), has_32_registers(isa.lanes::<u8>()));
    while len.is_multiple_of(2) {
        let twos = len.trailing_zeros();
        let factor = if has_registers && twos >= 3 && twos != 4 { 8 } else { 1 << twos.min(2) };
        factors.push(factor);
        len /= factor;
    }
    for factor in (3..=LARGEST_FACTOR.min(len)).step_by(2) {
        while len.is_multiple_of(factor) {
            factors.push(factor);
            len /= factor;
        }
    }
    (len == 1).then_some(factors)
}

impl Passes {
    /// Roughly, in vector instructions. None for a length that has no passes.
    pub fn cost(isa: Present, len: usize) -> Option<usize> {
        let of_point = |&factor: &usize| {
            if factor == 8 {
                12
            } else if factor <= 5 {
                6 + factor
            } else {
                14 + 3 * factor / 2
            }
        };
        factors_of(isa, len).map(|factors| len * factors.iter().map(of_point).sum::<usize>())
    }

    /// For a length that has a cost.
    pub fn new(isa: Present, len: usize, inverse: bool) -> Passes {
        let (factors, mut places) = (factors_of(isa, len).expect("it has a cost"), vec![0]);
        for &factor in &factors {
            let (known, apart) = (places.len(), len / places.len() / factor);
            (known..known * factor).for_each(|at| places.push(places[at - known] + apart));
        }
        // The inverse transform is the forward one at the negative frequencies.
        if inverse {
            places[1..].reverse();
        }
        Passes { isa, factors, roots: rotations(len, Complex64::ONE, -TAU / len as f64), places }
    }

    pub fn len(&self) -> usize {
        self.roots.len()
    }

    /// Transforms the first points in place.
    pub fn run(&self, points: &mut [f32], awaited: &mut Awaited) {
        self.run_from(0, self.len(), &mut points[..2 * self.isa.lanes::<f32>() * self.len()], awaited)
    }

    /// The block has `len` points, which is the product of the factors that are left.
    fn run_from(&self, first: usize, mut len: usize, block: &mut [f32], awaited: &mut Awaited) {
        let mut pace = self.len() / len;
        for (done, &factor) in self.factors.iter().enumerate().skip(first) {
            len /= factor;
            let (pass, mut rest) = (Pass { roots: &self.roots, apart: len, pace }, *awaited);
            *awaited = match factor {
                2..=5 | 8 => dispatch!(self.isa, simd => {
                    let mut rest = rest;
                    pass.by_small(simd, factor, block, &mut rest);
                    rest
                }),
                _ => dispatch!(self.isa, simd => {
                    pass.by_odd(simd, factor, block, &mut rest);
                    rest
                }),
            };
            pace *= factor;
            if block.len() > CACHED && len > 1 {
                let parts = block.chunks_exact_mut(block.len() / factor);
                return parts.for_each(|part| self.run_from(done + 1, len, part, awaited));
            }
        }
    }
}

/// Splits each block of points into some shorter ones.
#[derive(Clone, Copy)]
struct Pass<'a> {
    roots: &'a [Complex32],
    /// The points of one butterfly.
    apart: usize,
    /// From one of a block's roots to the next.
    pace: usize,
}

#[inline(always)]
fn of_four<S: Simd>([a, b, c, d]: [Point<S>; 4]) -> [Point<S>; 4] {
    let [third, first] = (a - c).with_turned(b - d);
    [(a + c) + (b + d), first, (a + c) - (b + d), third]
}

#[inline(always)]
fn of_eight<S: Simd>([a, b, c, d, e, f, g, h]: [Point<S>; 8]) -> [Point<S>; 8] {
    let [zeroth, second, fourth, sixth] = of_four([a + e, b + f, c + g, d + h]);
    let ([up, down], sum, difference) = ((a - e).with_turned(c - g), (b - f) + (d - h), (b - f) - (d - h));
    let [rising, falling] = difference.with_turned(sum);
    let [first, fifth] = [falling.mul_add(FRAC_1_SQRT_2, down), falling.mul_add(-FRAC_1_SQRT_2, down)];
    let [third, seventh] = [rising.mul_add(-FRAC_1_SQRT_2, up), rising.mul_add(FRAC_1_SQRT_2, up)];
    [zeroth, first, second, third, fourth, fifth, sixth, seventh]
}

/// `root` is the first of three.
#[inline(always)]
fn of_three<S: Simd>([a, b, c]: [Point<S>; 3], root: Complex32) -> [Point<S>; 3] {
    let [first, second] = (b + c).mul_add(root.re, a).with_turned((b - c).scaled(root.im));
    [a + (b + c), first, second]
}

/// The roots are the first two of five.
#[inline(always)]
fn of_five<S: Simd>([a, b, c, d, e]: [Point<S>; 5], [near, far]: [Complex32; 2]) -> [Point<S>; 5] {
    let [first, fourth] = (c + d)
        .mul_add(far.re, (b + e).mul_add(near.re, a))
        .with_turned((c - d).mul_add(far.im, (b - e).scaled(near.im)));
    let [second, third] = (c + d)
        .mul_add(near.re, (b + e).mul_add(far.re, a))
        .with_turned((c - d).mul_add(-near.im, (b - e).scaled(far.im)));
    [a + (b + e) + (c + d), first, second, third, fourth]
}

impl Pass<'_> {
    #[inline(always)]
    fn by_small<S: Simd>(self, simd: S, factor: usize, points: &mut [f32], awaited: &mut Awaited) {
        let Pass { roots, apart, pace } = self;
        assert!(factor * apart * pace == roots.len());
        macro_rules! butterflies {
            ($factor:literal: $($result:literal)+, $values:pat => $butterfly:expr) => {{
                let mut rest = points;
                while let Some(block) = rest.split_off_mut(..$factor * apart * Point::<S>::LEN) {
                    for at in 0..apart {
                        awaited.fetch(($factor * Point::<S>::LEN).div_ceil(64));
                        // SAFETY: the block has `apart` points for each of a butterfly's, and the roots are asserted above.
                        unsafe {
                            let own = block.as_mut_ptr().add(at * Point::<S>::LEN);
                            let $values = [Point::read(simd, own, 0), $(Point::read(simd, own, $result * apart)),+];
                            let mut results = $butterfly;
                            if at > 0 {
                                $(results[$result] = results[$result].times(Point::splat(simd, *roots.as_ptr().add(at * pace * $result)));)+
                            }
                            results[0].write(own, 0);
                            $(results[$result].write(own, $result * apart);)+
                        }
                    }
                }
            }};
        }
        match factor {
            2 => butterflies!(2: 1, [a, b] => [a + b, a - b]),
            3 => {
                let root = roots[apart * pace];
                butterflies!(3: 1 2, values => of_three(values, root))
            }
            4 => butterflies!(4: 1 2 3, values => of_four(values)),
            5 => {
                let own = [roots[apart * pace], roots[2 * apart * pace]];
                butterflies!(5: 1 2 3 4, values => of_five(values, own))
            }
            8 if const { S::HAS_32_REGISTERS } => {
                butterflies!(8: 1 2 3 4 5 6 7, values => of_eight(values))
            }
            _ => unreachable!("{factor} is no small factor"),
        }
    }

    /// Opposite points share their cosines and their sines, and so do opposite results.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn by_odd<S: Simd>(self, simd: S, factor: usize, points: &mut [f32], awaited: &mut Awaited) {
        /// Pairs of results, whose sums fill the pipelines.
        const TOGETHER: usize = 3;
        let (Pass { roots, apart, pace }, zero) = (self, Point::splat(simd, Complex32::ZERO));
        let mut room = [MaybeUninit::<[Point<S>; 2]>::uninit(); LARGEST_FACTOR / 2];
        let (room, step) = (&mut room[..factor / 2], apart * pace);
        assert!(factor * step == roots.len() && factor > 2 * TOGETHER);
        for block in points.chunks_mut(factor * apart * Point::<S>::LEN) {
            for at in 0..apart {
                awaited.fetch((factor * Point::<S>::LEN).div_ceil(64));
                let first = Point::load(simd, block, at);
                let mut total = first;
                for (index, pair) in room.iter_mut().enumerate() {
                    let near = Point::load(simd, block, at + (index + 1) * apart);
                    let far = Point::load(simd, block, at + (factor - 1 - index) * apart);
                    pair.write([near + far, near - far]);
                    total = total + (near + far);
                }
                total.store(block, at);
                for start in (1..=factor / 2).step_by(TOGETHER) {
                    let start = start.min(factor / 2 + 1 - TOGETHER);
                    let (mut sums, mut angles) = ([[first, zero]; TOGETHER], [0; TOGETHER]);
                    for pair in &*room {
                        // SAFETY: each was written above.
                        let [sum, difference] = unsafe { pair.assume_init() };
                        for own in 0..TOGETHER {
                            let angle = angles[own] + (start + own) * step;
                            angles[own] = angle.min(angle.wrapping_sub(roots.len()));
                            // SAFETY: both terms are below the number of roots, and so is what is left of their sum.
                            let root = unsafe { *roots.get_unchecked(angles[own]) };
                            sums[own] = [
                                sum.mul_add(root.re, sums[own][0]),
                                difference.mul_add(root.im, sums[own][1]),
                            ];
                        }
                    }
                    for (result, [even, odd]) in (start..).zip(sums) {
                        for (value, result) in
                            even.with_turned(odd).into_iter().zip([result, factor - result])
                        {
                            let value = if at == 0 {
                                value
                            } else {
                                value.times(Point::splat(simd, roots[at * pace * result]))
                            };
                            value.store(block, at + result * apart);
                        }
                    }
                }
            }
        }
    }
}
