//! Decision trees as a file's lists fill them in. Every kind of test becomes one comparison, or two.

use super::forest::{Aggregate, Forest, Step};
use corten::Result;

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

pub(super) struct Sketch {
    nodes: Vec<Split>,
    /// Each with its target.
    weights: Vec<(u32, f64)>,
    features: usize,
    targets: usize,
    aggregate: Aggregate,
}

impl Sketch {
    /// So many nodes, each a leaf until it gets a test. A weight is a node, a target and a value.
    pub fn new(
        nodes: usize,
        mut weights: Vec<(usize, usize, f64)>,
        targets: usize,
        aggregate: Aggregate,
    ) -> Result<Sketch> {
        need!(nodes.max(weights.len()) < 1 << 30, "it has too many nodes");
        need!(
            weights.iter().all(|&(_, target, _)| target < targets),
            "a leaf names a target past the last of {targets}"
        );
        weights.sort_by_key(|&(node, ..)| node);
        let mut before = 0;
        let leaf = |at: usize| {
            before += weights[before..].iter().take_while(|&&(node, ..)| node < at).count();
            Split { ways: [at as u32; 2], weights: before as u32, ..Split::default() }
        };
        let nodes = (0..=nodes).map(leaf).collect();
        let weights = weights.into_iter().map(|(_, target, value)| (target as u32, value)).collect();
        Ok(Sketch { nodes, weights, features: 0, targets, aggregate })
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
    pub fn rooted_at(self, roots: Vec<usize>) -> Result<Forest> {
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
        // The roots come first, and then the two ways of each test.
        let tests: Vec<usize> = (0..parents.len()).filter(|&at| children(at).next().is_some()).collect();
        let mut pairs = vec![None; parents.len()];
        tests.iter().enumerate().for_each(|(rank, &at)| pairs[at] = Some((roots.len() + 2 * rank) as u32));
        need!(roots.len() + 2 * tests.len() < 1 << 31, "it has too many nodes");
        let step = |(place, at): (usize, usize)| match (pairs[at], self.nodes[at]) {
            (Some(next), Split { threshold, column, .. }) => Step::test(column, threshold, next),
            (None, leaf) => Step::leaf(place as u32, leaf.weights..self.nodes[at + 1].weights),
        };
        let steps = roots
            .iter()
            .copied()
            .chain(tests.iter().flat_map(|&at| children(at)))
            .enumerate()
            .map(step)
            .collect();
        let Sketch { weights, features, targets, aggregate, .. } = self;
        Ok(Forest { steps, trees: roots.len(), weights, features, targets, aggregate })
    }
}
