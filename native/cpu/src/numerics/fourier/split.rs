//! One long transform as two rounds of short ones: down the columns of a matrix of its values, and then along the rows.
//!
//! Neighbouring columns are lanes in the first round, and neighbouring rows in the second, so values are transposed once.

use super::butterflies::{Awaited, Passes};
use super::point::{AHEAD, Point, read_points};
use super::rotations;
use crate::arrays::matrix::{Matrix, MatrixMut, turned};
use crate::memory::Scratch;
use crate::simd::isa::{Present, prefetch};
use crate::simd::{F32s, Simd};
use crate::threads;
use corten_base::{Complex32, Result};
use num_complex::Complex64;
use std::f64::consts::TAU;

/// What a point costs in each round besides its passes, and a block besides its points.
const MOVING: usize = 16;
const STARTING: usize = 200;

pub(super) struct Split {
    down: Passes,
    along: Passes,
    /// Between the rounds each value is turned by its row times its column. These are the turns of each row by the first
    /// column of each block of columns, and as points those by the lanes.
    of_blocks: Vec<Complex32>,
    of_lanes: Vec<f32>,
}

impl Split {
    /// The least cost of a length, and the number of rows that gives it. None if it has a large factor.
    pub fn cheapest(isa: Present, len: usize) -> Option<(usize, usize)> {
        Passes::cost(isa, len)?;
        let of_round = |own: usize| {
            let (blocks, bytes) = ((len / own).div_ceil(isa.lanes::<f32>()), 8 * own * isa.lanes::<f32>());
            let missing_caches = if bytes > 16 << 10 { 2 * bytes.ilog2() as usize - 24 } else { 0 };
            Some(blocks * (Passes::cost(isa, own)? + own * (MOVING + missing_caches) + STARTING))
        };
        let divisors = (1..=len.isqrt()).filter(|&rows| len.is_multiple_of(rows));
        divisors.filter_map(|rows| Some((of_round(rows)? + of_round(len / rows)?, rows))).min()
    }

    pub fn new(isa: Present, len: usize, inverse: bool) -> Split {
        let ((_, rows), lanes) = (Split::cheapest(isa, len).expect("it has a cost"), isa.lanes::<f32>());
        let (angle, blocks) = (if inverse { TAU } else { -TAU } / len as f64, (len / rows).div_ceil(lanes));
        let coarse = rotations(rows * blocks, Complex64::ONE, angle * lanes as f64);
        let fine = &rotations(rows * lanes, Complex64::ONE, angle);
        let point = |row: usize| {
            (0..2 * lanes)
                .map(move |at| if at < lanes { fine[row * at].re } else { fine[row * (at - lanes)].im })
        };
        Split {
            down: Passes::new(isa, rows, inverse),
            along: Passes::new(isa, len / rows, inverse),
            of_blocks: (0..blocks * rows).map(|at| coarse[at / rows * (at % rows)]).collect(),
            of_lanes: (0..rows).flat_map(point).collect(),
        }
    }

    /// The floats between the rounds.
    pub fn room(&self) -> usize {
        let lanes = self.down.isa.lanes::<f32>();
        2 * self.down.len().next_multiple_of(lanes) * self.along.len().next_multiple_of(lanes)
    }

    /// Threads share the blocks if there is work enough. Otherwise what is awaited is fetched on the way.
    pub fn transform(
        &self,
        (values, scale): (&[Complex32], f32),
        room: &mut [f32],
        results: &mut [Complex32],
        (work, awaited): (usize, &mut Awaited),
    ) -> Result<()> {
        let (rows, columns, lanes) = (self.down.len(), self.along.len(), self.down.isa.lanes::<f32>());
        let values = Matrix::row_major(values, rows, columns);
        let middle = MatrixMut::new(&mut room[..self.room()], 2 * lanes * columns.next_multiple_of(lanes));
        let results = MatrixMut::new(results, rows);
        let mut for_blocks = |count: usize, task: &(dyn Fn(usize, &mut [f32], &mut Awaited) + Sync)| {
            let run = |own: std::ops::Range<usize>, awaited: &mut Awaited| {
                let mut points = Scratch::new(2 * lanes * rows)?;
                own.for_each(|block| task(block, &mut points, awaited));
                Ok(())
            };
            match (work / threads::GRAIN).min(count).min(8 * threads::count()) {
                0 | 1 => run(0..count, awaited),
                tasks => threads::for_each(tasks, work, |at| {
                    run(threads::share(count, tasks, at), &mut { Awaited::NOTHING })
                }),
            }
        };
        let (shared, square) = (&middle, 2 * lanes * lanes);
        for_blocks(columns.div_ceil(lanes), &|block, points, awaited| {
            let own = values.block(0..rows, block * lanes..columns.min((block + 1) * lanes));
            read_points(self.down.isa, own, points);
            self.down.run(points, awaited);
            // SAFETY: each block has its own points of every band of rows.
            let target =
                unsafe { shared.share_block(0..shared.rows(), block * square..(block + 1) * square) };
            dispatch!(self.down.isa, simd => self.hand_over(simd, &self.of_blocks[block * rows..][..rows], points, target));
        })?;
        for_blocks(rows.div_ceil(lanes), &|band, _, awaited| {
            // SAFETY: each band has its own points, and its own columns of the results.
            let (mut points, mut target) = unsafe {
                let own = band * lanes..rows.min((band + 1) * lanes);
                (
                    shared.share_block(band..band + 1, 0..shared.columns()),
                    results.share_block(0..columns, own),
                )
            };
            let points = points.row(0);
            self.along.run(points, awaited);
            dispatch!(self.along.isa, simd => for (at, &place) in self.along.places.iter().enumerate() {
                prefetch(target.address(at + AHEAD, 0));
                prefetch(target.address(at + AHEAD, lanes - 1));
                Point::load(simd, points, place).scaled(scale).store_numbers(simd, target.row(at));
            });
        })
    }

    /// Turns the points of a block of columns, and gives each band of rows its square of them.
    #[inline(always)]
    fn hand_over<S: Simd>(
        &self,
        simd: S,
        turns: &[Complex32],
        points: &mut [f32],
        mut bands: MatrixMut<f32>,
    ) {
        let (lanes, places) = (F32s::<S>::LEN, &self.down.places[..]);
        for (row, (&place, &turn)) in places.iter().zip(turns).enumerate().skip(1) {
            let turn = Point::load(simd, &self.of_lanes, row).times(Point::splat(simd, turn));
            Point::load(simd, points, place).times(turn).store(points, place);
        }
        for (band, places) in places.chunks(lanes).enumerate() {
            let target = &mut bands.row(band)[..2 * lanes * lanes];
            for part in 0..2 {
                let mut square = [F32s::splat(simd, 0.0); 16];
                for (line, vector) in square.iter_mut().enumerate().take(lanes) {
                    *vector = F32s::from_slice(
                        simd,
                        &points[(2 * places[line.min(places.len() - 1)] + part) * lanes..][..lanes],
                    );
                }
                for (line, vector) in turned(simd, square).iter().enumerate().take(lanes) {
                    vector.store_slice(&mut target[(2 * line + part) * lanes..][..lanes]);
                }
            }
        }
    }
}
