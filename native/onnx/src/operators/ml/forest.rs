//! Walks decision trees. Every test is one comparison, and a leaf leads to itself, so that several walks go side by
//! side without a branch that the CPU could mispredict.

use super::table;
use corten::{Result, runtime};
use std::ops::Range;

const LANES: usize = 8;

/// So many rows take a group of trees in turn, while it is in the cache.
const BLOCK: usize = 128;

/// Of one walk, in the thread pool's measure.
const WALK_WORK: usize = 64;

/// A walk goes on at `next` if the column's value is at most the threshold, and else at the step after that.
#[derive(Clone, Copy)]
pub(super) struct Step {
    threshold: f64,
    column: u32,
    next: u32,
}

impl Step {
    pub fn test(column: u32, threshold: f64, next: u32) -> Step {
        Step { threshold, column: column + 1, next }
    }

    /// Column 0 is below every number, so the threshold is free to tell the weights, of which there are below 2³⁰.
    pub fn leaf(place: u32, weights: Range<u32>) -> Step {
        Step {
            threshold: f64::from_bits(u64::from(weights.start) << 32 | u64::from(weights.end)),
            column: 0,
            next: place,
        }
    }

    fn weights(self) -> Range<usize> {
        (self.threshold.to_bits() >> 32) as usize..self.threshold.to_bits() as u32 as usize
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

pub(super) struct Forest {
    /// Each tree begins at the step of its own number.
    pub steps: Vec<Step>,
    pub trees: usize,
    /// Each with its target.
    pub weights: Vec<(u32, f64)>,
    pub features: usize,
    pub targets: usize,
    pub aggregate: Aggregate,
}

impl Forest {
    /// After column 0, a row has each value twice: with NaN as the lowest, and with NaN above even infinity.
    fn leaves(&self, row: &[f64], first: usize) -> [u32; LANES] {
        let (steps, mut places) = (&self.steps[..], [0; LANES]);
        (first..).zip(&mut places).for_each(|(tree, place)| *place = tree.min(self.trees - 1) as u32);
        loop {
            let mut moved = 0;
            // Written out, since this crate is compiled for size.
            macro_rules! advance {
                ($($lane:literal)*) => {$(
                    let step = &steps[places[$lane] as usize];
                    let is_first = row[step.column as usize] <= step.threshold;
                    places[$lane] = step.next + u32::from(!is_first);
                    moved |= step.column;
                )*};
            }
            advance!(0 1 2 3 4 5 6 7);
            if moved == 0 {
                return places;
            }
        }
    }

    fn score_block(&self, rows: &[f64], width: usize, scores: &mut [f64]) {
        let used = 1 + 2 * self.features;
        let mut doubled = vec![f64::NEG_INFINITY; rows.len() / width * used];
        for (row, pairs) in rows.chunks(width).zip(doubled.chunks_mut(used)) {
            for (&value, pair) in row.iter().zip(pairs[1..].as_chunks_mut().0) {
                *pair = [value.max(f64::NEG_INFINITY), value];
            }
        }
        for first in (0..self.trees).step_by(LANES) {
            for (row, scores) in doubled.chunks(used).zip(scores.chunks_mut(self.targets)) {
                for &leaf in &self.leaves(row, first)[..LANES.min(self.trees - first)] {
                    for &(target, weight) in &self.weights[self.steps[leaf as usize].weights()] {
                        let score = &mut scores[target as usize];
                        *score = match self.aggregate {
                            Aggregate::Min => score.min(weight),
                            Aggregate::Max => score.max(weight),
                            _ => *score + weight,
                        };
                    }
                }
            }
        }
    }

    /// `(rows, targets)` for rows of a width, each with its base value added.
    pub fn scores(&self, rows: &[f64], width: usize, bases: &[f64]) -> Result<Vec<f64>> {
        need!(width >= self.features.max(1), "needs {} features, but got {width}", self.features.max(1));
        let is_extreme = matches!(self.aggregate, Aggregate::Min | Aggregate::Max);
        let mut scores = table(&[rows.len() / width, self.targets], if is_extreme { f64::NAN } else { 0.0 })?;
        let mut blocks: Vec<_> =
            rows.chunks(BLOCK * width).zip(scores.chunks_mut(BLOCK * self.targets)).collect();
        let work = (rows.len() / width).saturating_mul(self.trees * WALK_WORK);
        runtime::in_parallel(&mut blocks, work, |(rows, scores)| self.score_block(rows, width, scores));
        let divisor = if self.aggregate == Aggregate::Average { self.trees as f64 } else { 1.0 };
        for (score, base) in
            scores.iter_mut().zip(bases.iter().copied().cycle().chain(std::iter::repeat(0.0)))
        {
            *score = base + if is_extreme && score.is_nan() { 0.0 } else { *score / divisor };
        }
        Ok(scores)
    }
}
