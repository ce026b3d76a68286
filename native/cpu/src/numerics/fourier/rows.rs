//! Transforms that take one row at a time.

use super::butterflies::Awaited;
use super::point::Point;
use super::split::Split;
use super::{Job, Values, mirror};
use crate::arrays::reader::Reader;
use crate::math::scalar::narrow;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::simd::{F32s, Simd};
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Complex32, DType, Result};
use num_complex::Complex64;
use std::f64::consts::PI;

/// Of one value, in the thread pool's measure.
const WORK: usize = 12;

/// A shorter row is done before another thread has fetched its part.
const SHORTEST_SHARED: usize = 1 << 14;

pub(super) enum Rowwise {
    Split(Split),
    /// Bluestein's method, for a length with a large factor: a convolution with a chirp, at a length that has none.
    Chirp {
        there: Split,
        back: Box<Split>,
        chirp: Vec<Complex32>,
        spectrum: Vec<Complex32>,
    },
}

/// The length of the convolution, which fills whole squares of vectors.
fn padded_len(isa: Present, len: usize) -> usize {
    let units = [1, 3, 5, 9, 15].map(|odd| odd * isa.lanes::<f32>().pow(2));
    units
        .map(|unit| (2 * len - 1).div_ceil(unit).next_power_of_two() * unit)
        .into_iter()
        .fold(usize::MAX, usize::min)
}

fn multiply(first: &[Complex32], second: &[Complex32], results: &mut [Complex32], work: usize) {
    threads::in_pieces(results, work.min(2), |start, piece| {
        let pairs = first[start..].iter().zip(&second[start..]);
        dispatch!(_simd => piece.iter_mut().zip(pairs).for_each(|(result, (a, b))| *result = a * b))
    });
}

impl Rowwise {
    /// The least cost of a length, and whether that is the chirp's.
    pub fn cheapest(isa: Present, len: usize) -> (usize, bool) {
        let of_chirp =
            Split::cheapest(isa, padded_len(isa, len)).map_or(usize::MAX, |(cost, _)| 5 * cost / 2);
        Split::cheapest(isa, len).map_or((of_chirp, true), |(cost, _)| (cost, false).min((of_chirp, true)))
    }

    pub fn new(isa: Present, len: usize, inverse: bool) -> Result<Rowwise> {
        if !Rowwise::cheapest(isa, len).1 {
            return Ok(Rowwise::Split(Split::new(isa, len, inverse)));
        }
        let (padded, angle) = (padded_len(isa, len), if inverse { PI } else { -PI } / len as f64);
        crate::memory::check_room((len + padded) as u128 * size_of::<Complex32>() as u128)?;
        let chirp: Vec<_> =
            (0..len).map(|at| narrow(Complex64::cis(angle * (at * at % (2 * len)) as f64))).collect();
        let (there, back) = (Split::new(isa, padded, false), Box::new(Split::new(isa, padded, true)));
        let (mut filter, mut spectrum) = (Scratch::zeroed(padded)?, vec![Complex32::ZERO; padded]);
        for (at, value) in chirp.iter().enumerate() {
            (filter[at], filter[(padded - at) % padded]) = (value.conj(), value.conj());
        }
        let (scale, room) = ((padded as f64).recip() as f32, &mut Scratch::new(there.room())?);
        there.transform((&filter, scale), room, &mut spectrum, (padded * WORK, &mut { Awaited::NOTHING }))?;
        Ok(Rowwise::Chirp { there, back, chirp, spectrum })
    }

    fn room(&self) -> usize {
        match self {
            Rowwise::Split(split) => split.room(),
            Rowwise::Chirp { there, spectrum, .. } => there.room() + 4 * spectrum.len(),
        }
    }

    fn of_row(
        &self,
        (values, scale): (&[Complex32], f32),
        room: &mut [f32],
        results: &mut [Complex32],
        (work, awaited): (usize, &mut Awaited),
    ) -> Result<()> {
        match self {
            Rowwise::Split(split) => split.transform((values, scale), room, results, (work, awaited)),
            Rowwise::Chirp { there, back, chirp, spectrum } => {
                let (room, both) = room.split_at_mut(there.room());
                let (first, second) = cast_slice_mut(both).split_at_mut(spectrum.len());
                multiply(values, chirp, &mut first[..chirp.len()], work);
                first[chirp.len()..].fill(Complex32::ZERO);
                there.transform((first, 1.0), room, second, (work, awaited))?;
                multiply(second, spectrum, first, work);
                back.transform((first, scale), room, second, (work, awaited))?;
                multiply(second, chirp, results, work);
                Ok(())
            }
        }
    }

    /// The transform has `len` complex values.
    pub fn transform(&self, len: usize, job: Job, input: View, output: &mut Output) -> Result<()> {
        let (input, results) = (input.untransposed()?, output.values::<Complex32>());
        let (input, dtype) =
            (input.view(), if job.values == Values::Reals { DType::F32 } else { DType::C64 });
        let (rows, work) = (input.layout.size() / input.width(), self.room() / 2 * WORK);
        let is_shared =
            len >= SHORTEST_SHARED && rows < 4 * threads::count() && !rows.is_multiple_of(threads::count());
        let (width, [of_all, of_row]) =
            (results.len() / rows, if is_shared { [0, work] } else { [rows.saturating_mul(work), 0] });
        threads::for_chunks(results, threads::items_per_task(rows, work) * width, of_all, |start, chunk| {
            let (mut reader, mut room) = (Reader::new(input, dtype), Scratch::new(self.room())?);
            let mut pairs = Scratch::<Complex32>::new(if job.values == Values::Complex { 0 } else { len })?;
            for (row, results) in (start / width..).zip(chunk.chunks_exact_mut(width)) {
                let row: &[Complex32] = cast_slice(reader.read_bytes(row * input.width(), input.width())?);
                // The next row most likely follows this one. Those that dwarf the cache would leave it before their turn.
                let starts = [row.as_ptr_range().end.cast(), results.as_ptr_range().end.cast()];
                let pace = (
                    of_row,
                    &mut Awaited { starts, bytes: if len < SHORTEST_SHARED { size_of_val(row) } else { 0 } },
                );
                match job.values {
                    Values::Complex => self.of_row((row, job.scale), &mut room, results, pace)?,
                    Values::Spectrum => {
                        untangle_row(&row[..len], job.turns, job.scale, &mut pairs);
                        let (first, last) = (row[0].re * job.scale, row[len].re * job.scale);
                        pairs[0] = Complex32::new(first + last, first - last);
                        self.of_row((&pairs, 1.0), &mut room, results, pace)?;
                    }
                    Values::Reals => {
                        self.of_row((row, job.scale), &mut room, &mut pairs, pace)?;
                        untangle_row(&pairs, job.turns, 0.5, results);
                        (results[0], results[len]) =
                            ((pairs[0].re + pairs[0].im).into(), (pairs[0].re - pairs[0].im).into());
                        if width > len + 1 {
                            mirror(results, job.inverse);
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

fn untangle_row(values: &[Complex32], turns: &[Complex32], scale: f32, results: &mut [Complex32]) {
    dispatch!(simd => untangle(simd, values, turns, scale, results))
}

/// For all values but the first. There are more than two vectors of them, and the last vectors overlap in the middle.
#[inline(always)]
fn untangle<S: Simd>(
    simd: S,
    values: &[Complex32],
    turns: &[Complex32],
    scale: f32,
    results: &mut [Complex32],
) {
    let lanes = F32s::<S>::LEN;
    for first in (1..=values.len() / 2).step_by(lanes) {
        let far = values.len() + 1 - first - lanes;
        let (own, turn) = (
            Point::of_numbers(simd, &values[first..][..lanes]),
            Point::of_numbers(simd, &turns[first..][..lanes]),
        );
        let [own, mirrored] =
            own.untangled(Point::of_numbers(simd, &values[far..][..lanes]).reversed(simd), turn, scale);
        own.store_numbers(simd, &mut results[first..][..lanes]);
        mirrored.reversed(simd).store_numbers(simd, &mut results[far..][..lanes]);
    }
}
