//! Complex vectors, as one vector of real parts and one of imaginary parts.

use crate::arrays::matrix::{Matrix, store};
use crate::simd::isa::{Present, prefetch};
use crate::simd::{F32s, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::Complex32;
use std::ops::{Add, Sub};

/// Rows of a large matrix lie too far apart for the CPU to foresee them.
pub(super) const AHEAD: usize = 12;

/// Makes a point of each row, so that each column is a lane.
pub(super) fn read_points(isa: Present, rows: Matrix<Complex32>, points: &mut [f32]) {
    dispatch!(isa, simd => for at in 0..rows.rows() {
        prefetch(rows.address(at + AHEAD, 0));
        prefetch(rows.address(at + AHEAD, rows.columns() - 1));
        Point::of_numbers(simd, rows.row(at)).store(points, at);
    })
}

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

    /// # Safety
    /// The point at this place must be readable.
    #[inline(always)]
    pub unsafe fn read(simd: S, points: *const f32, at: usize) -> Self {
        let start = points.wrapping_add(at * Self::LEN);
        // SAFETY: the caller's promise.
        unsafe { Point { re: F32s::read(simd, start), im: F32s::read(simd, start.add(F32s::<S>::LEN)) } }
    }

    /// # Safety
    /// The point at this place must be writable.
    #[inline(always)]
    pub unsafe fn write(self, points: *mut f32, at: usize) {
        let start = points.wrapping_add(at * Self::LEN);
        // SAFETY: the caller's promise.
        unsafe {
            store(self.re, start);
            store(self.im, start.add(F32s::<S>::LEN));
        }
    }

    #[inline(always)]
    pub fn splat(simd: S, value: Complex32) -> Self {
        Point { re: F32s::splat(simd, value.re), im: F32s::splat(simd, value.im) }
    }

    /// From the first of any number of values, with zeros after the last.
    #[inline(always)]
    pub fn of_numbers(simd: S, values: &[Complex32]) -> Self {
        let (parts, lanes): (&[f32], _) = (cast_slice(values), F32s::<S>::LEN);
        let (low, high) = match parts.get(..2 * lanes) {
            Some(whole) => (F32s::from_slice(simd, &whole[..lanes]), F32s::from_slice(simd, &whole[lanes..])),
            None => {
                (F32s::padded(simd, parts, 0.0), F32s::padded(simd, &parts[parts.len().min(lanes)..], 0.0))
            }
        };
        let [re, im] = simd.deinterleave(low, high);
        Point { re, im }
    }

    /// Into the first of any number of values.
    #[inline(always)]
    pub fn store_numbers(self, simd: S, values: &mut [Complex32]) {
        let ([low, high], parts): (_, &mut [f32]) =
            (simd.interleave(self.re, self.im), cast_slice_mut(values));
        low.store_within(parts);
        high.store_within(parts.get_mut(F32s::<S>::LEN..).unwrap_or_default());
    }

    #[inline(always)]
    pub fn reversed(self, simd: S) -> Self {
        let source = |lane| F32s::<S>::LEN - 1 - lane;
        Point { re: simd.shuffle(self.re, self.re, source), im: simd.shuffle(self.im, self.im, source) }
    }

    #[inline(always)]
    pub fn scaled(self, factor: f32) -> Self {
        Point { re: self.re * factor, im: self.im * factor }
    }

    #[inline(always)]
    pub fn times(self, by: Self) -> Self {
        Point {
            re: self.re.mul_add(by.re, self.im * by.im * -1.0),
            im: self.re.mul_add(by.im, self.im * by.re),
        }
    }

    #[inline(always)]
    pub fn mul_add(self, factor: f32, term: Self) -> Self {
        Point { re: self.re.mul_add(factor, term.re), im: self.im.mul_add(factor, term.im) }
    }

    /// Plus and minus `i` times another.
    #[inline(always)]
    pub fn with_turned(self, other: Self) -> [Self; 2] {
        [
            Point { re: self.re - other.im, im: self.im + other.re },
            Point { re: self.re + other.im, im: self.im - other.re },
        ]
    }

    /// Goes between the spectrum of some reals and that of their pairs, either way, for a value and its mirror image.
    #[inline(always)]
    pub fn untangled(self, mirrored: Self, turn: Self, scale: f32) -> [Self; 2] {
        let (own, mirrored) =
            (self.scaled(scale), Point { re: mirrored.re * scale, im: mirrored.im * -scale });
        let (even, odd) = (own + mirrored, (own - mirrored).times(turn));
        [even + odd, Point { re: even.re - odd.re, im: odd.im - even.im }]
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
