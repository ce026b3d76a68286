//! Walks decision trees. Many walks each take one step in turn, so that their reads of memory overlap, and no branch
//! depends on a comparison.

use super::table;
use corten::{Result, runtime};
use std::ops::Range;

/// Walks that are under way at once.
const WALKS: usize = 1024;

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

    /// It leads to itself: column 0 is below every number. So the threshold is free to tell its weights, of which there
    /// are fewer than 2³⁰.
    pub fn leaf(place: u32, weights: Range<u32>) -> Step {
        Step {
            threshold: f64::from_bits(u64::from(weights.start) << 32 | u64::from(weights.end)),
            column: 0,
            next: place,
        }
    }
}

fn weights_of(leaf: f64) -> Range<usize> {
    (leaf.to_bits() >> 32) as usize..leaf.to_bits() as u32 as usize
}

#[derive(Clone, Copy)]
struct Walk {
    step: u32,
    number: u32,
    /// Where its row begins.
    row: usize,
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
    /// Takes a step of each walk, and returns whether any was not at its leaf.
    #[inline(never)]
    fn advance(steps: &[Step], columns: &[f64], walks: &mut [Walk]) -> bool {
        let mut tested = 0;
        for walk in walks {
            let step = &steps[walk.step as usize];
            let is_first = columns[walk.row + step.column as usize] <= step.threshold;
            walk.step = step.next + u32::from(!is_first);
            tested |= step.column;
        }
        tested != 0
    }

    /// Each walk leaves its leaf under its number.
    fn finish(&self, columns: &[f64], mut walks: &mut [Walk], leaves: &mut [f64]) {
        // Sorting out the walks that have ended costs about two steps.
        let mut rounds = 8;
        while !walks.is_empty() {
            (0..rounds).all(|_| Forest::advance(&self.steps, columns, walks));
            let mut count = 0;
            for at in 0..walks.len() {
                let (walk, step) = (walks[at], &self.steps[walks[at].step as usize]);
                (walks[count], leaves[walk.number as usize]) = (walk, step.threshold);
                count += usize::from(step.column != 0);
            }
            (walks, rounds) = (&mut walks[..count], 5);
        }
    }

    fn score_block(&self, rows: &[f64], width: usize, scores: &mut [f64]) {
        // After column 0, a row has each value twice: with NaN as the lowest, and with NaN above even infinity.
        let (used, count) = (1 + 2 * self.features, rows.len() / width);
        let mut columns = vec![f64::NEG_INFINITY; count * used];
        for (row, pairs) in rows.chunks(width).zip(columns.chunks_mut(used)) {
            for (&value, pair) in row.iter().zip(pairs[1..].as_chunks_mut().0) {
                *pair = [value.max(f64::NEG_INFINITY), value];
            }
        }
        let group = (WALKS / count).min(self.trees).max(1);
        let (mut walks, mut leaves) = (Vec::with_capacity(group * count), vec![0.0; group * count]);
        for first in (0..self.trees).step_by(group) {
            let trees = group.min(self.trees - first);
            walks.clear();
            for row in 0..count {
                walks.extend((0..trees).map(|at| Walk {
                    step: (first + at) as u32,
                    number: (row * trees + at) as u32,
                    row: row * used,
                }));
            }
            self.finish(&columns, &mut walks, &mut leaves);
            for (leaves, scores) in leaves.chunks(trees).zip(scores.chunks_mut(self.targets)) {
                self.gather(leaves, scores);
            }
        }
    }

    fn gather(&self, leaves: &[f64], scores: &mut [f64]) {
        if let ([score], Aggregate::Sum | Aggregate::Average) = (&mut *scores, self.aggregate) {
            let mut sum = *score;
            for &leaf in leaves {
                for &(_, weight) in &self.weights[weights_of(leaf)] {
                    sum += weight;
                }
            }
            return *score = sum;
        }
        for &leaf in leaves {
            for &(target, weight) in &self.weights[weights_of(leaf)] {
                let score = &mut scores[target as usize];
                *score = match self.aggregate {
                    Aggregate::Min => score.min(weight),
                    Aggregate::Max => score.max(weight),
                    _ => *score + weight,
                };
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
