//! Many short transforms side by side. Each row is a lane, so no step but the first and the last moves values across lanes.

use super::butterflies::{Awaited, LARGEST_FACTOR, Point, transform};
use super::rotations;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::rows::map_groups;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::simd::{F32s, Simd};
use crate::{Output, View};
use bytemuck::cast_slice;
use corten_base::{Complex32, Element, Result};
use num_complex::Complex64;
use std::f64::consts::TAU;

/// Longer ones would leave the L2 cache.
const LONGEST: usize = 2048;
/// Up to this length idle lanes cost little. Past it they do, with fewer than so many rows.
const SHORT: usize = 64;
const FEWEST_ROWS: usize = 8;

/// Gets the points and as much spare room, and returns the one of them that has the results.
type Compute<'a> = &'a (dyn for<'b> Fn(&'b mut [f32], &'b mut [f32], Awaited) -> &'b [f32] + Sync);

pub(super) struct Lanewise {
    isa: Present,
    factors: Vec<usize>,
    roots: Scratch<Complex32>,
    /// Where the butterflies leave each result.
    places: Vec<usize>,
}

impl Lanewise {
    /// For complex transforms of a length. None where rows are better taken one by one.
    pub fn plan(input: View, len: usize, inverse: bool) -> Result<Option<Lanewise>> {
        if len > LONGEST || len > SHORT && input.layout.size() < FEWEST_ROWS * input.width() {
            return Ok(None);
        }
        let (mut factors, mut rest) = (Vec::new(), len);
        for factor in [4, 2].into_iter().chain((3..=LARGEST_FACTOR.min(len)).step_by(2)) {
            while rest % factor == 0 {
                factors.push(factor);
                rest /= factor;
            }
        }
        if rest > 1 {
            return Ok(None);
        }
        let mut places = vec![0];
        for &factor in &factors {
            let (known, apart) = (places.len(), len / places.len() / factor);
            (known..known * factor).for_each(|at| places.push(places[at - known] + apart));
        }
        // The inverse transform is the forward one at the negative frequencies.
        if inverse {
            places[1..].reverse();
        }
        let roots = rotations(len, Complex64::ONE, -TAU / len as f64)?;
        Ok(Some(Lanewise { isa: Present::current(), factors, roots, places }))
    }

    pub fn complex(&self, scale: f32, input: View, output: &mut Output) -> Result<()> {
        self.map::<Complex32>(input, output, &|points, results, awaited| {
            self.transform(scale, points, results, awaited);
            results
        })
    }

    /// The real rows have twice the length. See [`super::untangle`].
    pub fn real(&self, turns: &[Complex32], input: View, output: &mut Output) -> Result<()> {
        self.map::<f32>(input, output, &|points, results, awaited| {
            self.butterflies(points, awaited);
            dispatch!(self.isa, simd => {
                untangle(simd, (points, Some(&self.places)), turns, 0.5, results);
                let (Point { re, im }, zero) = (Point::load(simd, points, 0), F32s::splat(simd, 0.0));
                Point { re: re + im, im: zero }.store(results, 0);
                Point { re: re - im, im: zero }.store(results, turns.len());
            });
            results
        })
    }

    pub fn real_inverse(
        &self,
        turns: &[Complex32],
        scale: f32,
        input: View,
        output: &mut Output,
    ) -> Result<()> {
        self.map::<Complex32>(input, output, &|points, results, awaited| {
            dispatch!(self.isa, simd => {
                untangle(simd, (points, None), turns, scale, results);
                let (first, last) = (Point::load(simd, points, 0).re * scale, Point::load(simd, points, turns.len()).re * scale);
                Point { re: first + last, im: first - last }.store(results, 0);
            });
            self.transform(1.0, results, points, awaited);
            points
        })
    }

    /// Without the spare point at the end.
    fn butterflies(&self, points: &mut [f32], mut awaited: Awaited) {
        let len = points.len() / (self.places.len() + 1) * self.places.len();
        transform(self.isa, &self.roots, &self.factors, self.places.len(), &mut points[..len], &mut awaited);
    }

    fn transform(&self, scale: f32, points: &mut [f32], results: &mut [f32], awaited: Awaited) {
        self.butterflies(points, awaited);
        dispatch!(self.isa, simd => for (at, &place) in self.places.iter().enumerate() {
            Point::load(simd, points, place).scaled(scale).store(results, at);
        })
    }

    /// Turns groups of rows into points, and the points that `compute` makes of them back into rows.
    fn map<T: Element>(&self, input: View, output: &mut Output, compute: Compute) -> Result<()> {
        let lanes = self.isa.lanes::<f32>();
        let (from, size) = (input.width() * size_of::<T>() / 4, 2 * (self.places.len() + 1) * lanes);
        let to = output.shape[output.shape.len() - 1] * output.dtype.size() / 4;
        map_groups(input, output.values(), (to, 8), lanes, || {
            let mut room = Scratch::<f32>::zeroed(2 * size)?;
            Ok(move |rows: &[T], results: &mut [f32]| {
                let (count, (points, spare)) = (results.len() / to, room.split_at_mut(size));
                // The next rows most likely follow these.
                let awaited = Awaited {
                    starts: [rows.as_ptr_range().end.cast(), results.as_ptr().cast()],
                    bytes: size_of_val(results),
                };
                let rows = Matrix::row_major(cast_slice(rows), count, from);
                MatrixMut::new(points, lanes).block(0..from, 0..count).copy_from(rows.transposed());
                let computed =
                    Matrix::row_major(compute(points, spare, awaited), to, lanes).block(0..to, 0..count);
                MatrixMut::new(results, to).copy_from(computed.transposed());
            })
        })
    }
}

/// For all points but the first. They lie in order, or at some places.
#[inline(always)]
fn untangle<S: Simd>(
    simd: S,
    (points, places): (&[f32], Option<&[usize]>),
    turns: &[Complex32],
    scale: f32,
    results: &mut [f32],
) {
    for (at, &turn) in turns.iter().enumerate().skip(1) {
        let (own, mirrored) = (at, turns.len() - at);
        let (own, mirrored) = places.map_or((own, mirrored), |places| (places[own], places[mirrored]));
        let (own, mirrored) =
            (Point::load(simd, points, own).scaled(scale), Point::load(simd, points, mirrored));
        let mirrored = Point { re: mirrored.re * scale, im: mirrored.im * -scale };
        (own + mirrored + (own - mirrored).times(turn)).store(results, at);
    }
}
