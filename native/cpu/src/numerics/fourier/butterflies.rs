//! Forward transforms of vectors, by decimation in frequency. A point is a vector of real parts and one of imaginary parts.

use crate::simd::isa::{Present, prefetch};
use crate::simd::{F32s, Simd};
use corten_base::Complex32;
use std::ops::{Add, Sub};

/// A factor costs each point as many steps as its size, so past this a convolution is quicker.
pub(super) const LARGEST_FACTOR: usize = 251;

/// A block of up to so many values takes all its passes in the L1 cache.
const CACHED: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Point<S: Simd> {
    pub re: F32s<S>,
    pub im: F32s<S>,
}

impl<S: Simd> Point<S> {
    pub const LEN: usize = 2 * F32s::<S>::LEN;

    #[inline(always)]
    pub fn load(simd: S, points: &[f32], at: usize) -> Self {
        let (re, im) = points[at * Self::LEN..][..Self::LEN].split_at(F32s::<S>::LEN);
        Point { re: F32s::from_slice(simd, re), im: F32s::from_slice(simd, im) }
    }

    #[inline(always)]
    pub fn store(self, points: &mut [f32], at: usize) {
        let (re, im) = points[at * Self::LEN..][..Self::LEN].split_at_mut(F32s::<S>::LEN);
        self.re.store_slice(re);
        self.im.store_slice(im);
    }

    #[inline(always)]
    pub fn scaled(self, factor: f32) -> Self {
        Point { re: self.re * factor, im: self.im * factor }
    }

    #[inline(always)]
    pub fn times(self, by: Complex32) -> Self {
        Point { re: self.re.mul_add(by.re, self.im * -by.im), im: self.re.mul_add(by.im, self.im * by.re) }
    }

    #[inline(always)]
    fn mul_add(self, factor: f32, term: Self) -> Self {
        Point { re: self.re.mul_add(factor, term.re), im: self.im.mul_add(factor, term.im) }
    }

    /// Plus and minus `i` times another.
    #[inline(always)]
    fn with_turned(self, other: Self) -> [Self; 2] {
        [
            Point { re: self.re - other.im, im: self.im + other.re },
            Point { re: self.re + other.im, im: self.im - other.re },
        ]
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<S: Simd> $trait for Point<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Point { re: self.re.$method(other.re), im: self.im.$method(other.im) }
            }
        }
    )*};
}

operators!(Add add, Sub sub);

/// Two stretches of memory that the butterflies fetch bit by bit, so that moving rows in and out does not wait for them.
#[derive(Clone, Copy)]
pub(super) struct Awaited {
    pub starts: [*const u8; 2],
    pub bytes: usize,
}

impl Awaited {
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

/// Transforms in place, and leaves the frequencies in the order of their reversed digits. `roots` are those of unity for
/// the whole length, clockwise, and the block's `len` is the product of the factors.
pub(super) fn transform(
    isa: Present,
    roots: &[Complex32],
    factors: &[usize],
    mut len: usize,
    block: &mut [f32],
    awaited: &mut Awaited,
) {
    for (done, &factor) in factors.iter().enumerate() {
        let pass = Pass { roots, factor, apart: len / factor, pace: roots.len() / len };
        *awaited = dispatch!(isa, simd => {
            let mut rest = *awaited;
            match factor {
                2 => pass.by_two(simd, block, &mut rest),
                3 => Pass { factor: 3, ..pass }.by_odd::<_, 1>(simd, block, &mut rest),
                4 => pass.by_four(simd, block, &mut rest),
                5 => Pass { factor: 5, ..pass }.by_odd::<_, 2>(simd, block, &mut rest),
                _ => pass.by_odd::<_, { LARGEST_FACTOR / 2 }>(simd, block, &mut rest),
            }
            rest
        });
        len /= factor;
        if block.len() > CACHED {
            let (rest, size) = (&factors[done + 1..], block.len() / factor);
            return block
                .chunks_exact_mut(size)
                .for_each(|part| transform(isa, roots, rest, len, part, awaited));
        }
    }
}

/// Splits each block of points into `factor` of them.
#[derive(Clone, Copy)]
struct Pass<'a> {
    roots: &'a [Complex32],
    factor: usize,
    /// The points of one butterfly.
    apart: usize,
    /// From one of a block's roots to the next.
    pace: usize,
}

impl Pass<'_> {
    /// Stores a result of the butterfly at `at`, times its root.
    #[inline(always)]
    fn finish<S: Simd>(self, value: Point<S>, block: &mut [f32], at: usize, result: usize) {
        let value = if at == 0 { value } else { value.times(self.roots[at * self.pace * result]) };
        value.store(block, at + result * self.apart);
    }

    #[inline(always)]
    fn by_two<S: Simd>(self, simd: S, points: &mut [f32], awaited: &mut Awaited) {
        for block in points.chunks_mut(2 * self.apart * Point::<S>::LEN) {
            for at in 0..self.apart {
                awaited.fetch(1);
                let (a, b) = (Point::load(simd, block, at), Point::load(simd, block, at + self.apart));
                (a + b).store(block, at);
                self.finish(a - b, block, at, 1);
            }
        }
    }

    #[inline(always)]
    fn by_four<S: Simd>(self, simd: S, points: &mut [f32], awaited: &mut Awaited) {
        let apart = self.apart;
        for block in points.chunks_mut(4 * apart * Point::<S>::LEN) {
            for at in 0..apart {
                awaited.fetch(Point::<S>::LEN.div_ceil(16));
                let (a, b) = (Point::load(simd, block, at), Point::load(simd, block, at + apart));
                let (c, d) =
                    (Point::load(simd, block, at + 2 * apart), Point::load(simd, block, at + 3 * apart));
                let [third, first] = (a - c).with_turned(b - d);
                ((a + c) + (b + d)).store(block, at);
                self.finish(first, block, at, 1);
                self.finish((a + c) - (b + d), block, at, 2);
                self.finish(third, block, at, 3);
            }
        }
    }

    /// Opposite points share their cosines and their sines, and so do opposite results.
    #[inline(always)]
    fn by_odd<S: Simd, const MOST_PAIRS: usize>(self, simd: S, points: &mut [f32], awaited: &mut Awaited) {
        let Pass { factor, apart, .. } = self;
        let zero = Point { re: F32s::splat(simd, 0.0), im: F32s::splat(simd, 0.0) };
        let (pairs, step) = (&mut [[zero; 2]; MOST_PAIRS][..factor / 2], apart * self.pace);
        for block in points.chunks_mut(factor * apart * Point::<S>::LEN) {
            for at in 0..apart {
                awaited.fetch(Point::<S>::LEN.div_ceil(16));
                let first = Point::load(simd, block, at);
                let mut total = first;
                for (index, pair) in pairs.iter_mut().enumerate() {
                    let near = Point::load(simd, block, at + (index + 1) * apart);
                    let far = Point::load(simd, block, at + (factor - 1 - index) * apart);
                    (*pair, total) = ([near + far, near - far], total + (near + far));
                }
                total.store(block, at);
                for result in 1..factor / 2 + 1 {
                    let (mut even, mut odd, mut angle) = (first, zero, 0);
                    for &[sum, difference] in pairs.iter() {
                        angle += result;
                        angle = if angle >= factor { angle - factor } else { angle };
                        let root = self.roots[angle * step];
                        (even, odd) = (sum.mul_add(root.re, even), difference.mul_add(root.im, odd));
                    }
                    let [own, opposite] = even.with_turned(odd);
                    self.finish(own, block, at, result);
                    self.finish(opposite, block, at, factor - result);
                }
            }
        }
    }
}
