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

#[derive(Clone, Copy, Default)]
struct Split {
    /// A larger value takes the second way.
    threshold: f64,
    /// Twice the feature, plus 1 if NaN takes the second way.
    column: u32,
    ways: [u32; 2],
    /// A leaf's first weight. The next node's is its end.
    weights: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

pub(super) struct Forest {
    nodes: Vec<Split>,
    roots: Vec<u32>,
    /// Each with its target.
    weights: Vec<(u32, f64)>,
    features: usize,
    targets: usize,
    aggregate: Aggregate,
}

impl Forest {
    /// So many nodes, each a leaf until it gets a test. A weight is a node, a target and a value.
    pub fn new(
        nodes: usize,
        mut weights: Vec<(usize, usize, f64)>,
        targets: usize,
        aggregate: Aggregate,
    ) -> Result<Forest> {
        need!(nodes.max(weights.len()) < 1 << 30, "it has too many nodes");
        need!(
            weights.iter().all(|&(_, target, _)| target < targets),
            "a leaf names a target past the last of {targets}"
        );
        weights.sort_by_key(|&(node, ..)| node);
        let leaf = |at: usize| Split {
            ways: [at as u32; 2],
            weights: weights.partition_point(|&(node, ..)| node < at) as u32,
            ..Split::default()
        };
        let nodes = (0..=nodes).map(leaf).collect();
        let weights = weights.into_iter().map(|(_, target, value)| (target as u32, value)).collect();
        Ok(Forest { nodes, roots: Vec::new(), weights, features: 0, targets, aggregate })
    }

    /// A node that is still to get its test.
    pub fn add_node(&mut self) -> usize {
        self.nodes.push(Split { weights: self.weights.len() as u32, ..Split::default() });
        self.nodes.len() - 1
    }

    pub fn set_test(
        &mut self,
        at: usize,
        (feature, test, value): (usize, Test, f64),
        [yes, no]: [usize; 2],
        is_nan_yes: bool,
    ) -> Result<()> {
        need!(yes != at && no != at && feature < 1 << 30, "its node {at} leads to itself, or has no feature");
        self.features = self.features.max(feature + 1);
        let is_inverse = matches!(test, Test::AtLeast | Test::Above | Test::Unequal);
        let [first, second] = if is_inverse { [no, yes] } else { [yes, no] };
        let is_nan_second = (is_nan_yes || test == Test::Unequal) == is_inverse;
        let (threshold, ways) = match test {
            Test::AtMost | Test::Above => (value, [first, second]),
            Test::Below | Test::AtLeast if value > f64::NEG_INFINITY => (value.next_down(), [first, second]),
            Test::Below | Test::AtLeast => (value, [second, second]),
            Test::Equal | Test::Unequal => {
                let lower = self.add_node();
                self.set_test(lower, (feature, Test::AtLeast, value), [first, second], true)?;
                (value, [lower, second])
            }
        };
        // Nothing compares with NaN.
        let ways = if value.is_nan() { [if test == Test::Unequal { yes } else { no }; 2] } else { ways };
        let column = 2 * feature as u32 + u32::from(is_nan_second);
        self.nodes[at] = Split { threshold, column, ways: ways.map(|way| way as u32), ..self.nodes[at] };
        Ok(())
    }

    /// Refuses trees in which a walk would not end.
    pub fn rooted_at(mut self, roots: Vec<usize>) -> Result<Forest> {
        let children =
            |at: usize| self.nodes[at].ways.into_iter().map(|way| way as usize).filter(move |&way| way != at);
        let mut parents = vec![0u32; self.nodes.len()];
        (0..parents.len()).flat_map(children).for_each(|child| parents[child] += 1);
        let mut free: Vec<usize> = (0..parents.len()).filter(|&at| parents[at] == 0).collect();
        while let Some(at) = free.pop() {
            for child in children(at) {
                parents[child] -= 1;
                free.extend((parents[child] == 0).then_some(child));
            }
        }
        need!(parents.iter().all(|&left| left == 0), "a tree has a cycle");
        self.roots = roots.into_iter().map(|root| root as u32).collect();
        Ok(self)
    }

    /// A row has each value twice: with NaN as the lowest, and with NaN above even infinity.
    fn leaves(&self, row: &[f64], roots: &[u32]) -> [u32; LANES] {
        let mut places: [u32; LANES] = std::array::from_fn(|lane| roots[lane.min(roots.len() - 1)]);
        loop {
            let next = places.map(|at| {
                let split = &self.nodes[at as usize];
                let is_first = row[split.column as usize] <= split.threshold;
                split.ways[usize::from(!is_first)]
            });
            if std::mem::replace(&mut places, next) == next {
                return next;
            }
        }
    }

    fn weights_of(&self, leaf: u32) -> Range<usize> {
        self.nodes[leaf as usize].weights as usize..self.nodes[leaf as usize + 1].weights as usize
    }

    fn score_block(&self, rows: &[f64], width: usize, scores: &mut [f64]) {
        let used = 2 * self.features.max(1);
        let both = |row: &[f64], column: usize| match row.get(column / 2).copied().unwrap_or_default() {
            value if value.is_nan() && column.is_multiple_of(2) => f64::NEG_INFINITY,
            value => value,
        };
        let doubled: Vec<f64> =
            rows.chunks(width).flat_map(|row| (0..used).map(move |column| both(row, column))).collect();
        for roots in self.roots.chunks(LANES) {
            for (row, scores) in doubled.chunks(used).zip(scores.chunks_mut(self.targets)) {
                for &leaf in &self.leaves(row, roots)[..roots.len()] {
                    for &(target, weight) in &self.weights[self.weights_of(leaf)] {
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
        let work = (rows.len() / width).saturating_mul(self.roots.len() * WALK_WORK);
        runtime::in_parallel(&mut blocks, work, |(rows, scores)| self.score_block(rows, width, scores));
        let divisor = if self.aggregate == Aggregate::Average { self.roots.len() as f64 } else { 1.0 };
        for (score, base) in
            scores.iter_mut().zip(bases.iter().copied().cycle().chain(std::iter::repeat(0.0)))
        {
            *score = base + if is_extreme && score.is_nan() { 0.0 } else { *score / divisor };
        }
        Ok(scores)
    }

    pub fn targets(&self) -> usize {
        self.targets
    }
}
