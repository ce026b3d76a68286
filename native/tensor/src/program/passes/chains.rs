//! Makes each chain of elementwise steps one kernel, with the reduction at its end.

use super::{Action, Program, Step, readers};
use crate::program::kernel::Kernel;
use corten_base::{Chain, Dims, Link, Primitive, Type};
use corten_cpu::Fused;
use smallvec::SmallVec;
use std::sync::Arc;

/// Longer chains would have more operands than fit in the cache together.
const MAX_LINKS: usize = 64;

pub(super) fn fuse(program: &mut Program) {
    let mut grouping = Grouping::new(program);
    (0..program.steps.len()).rev().for_each(|position| grouping.place(position));
    program.steps = (0..program.steps.len()).filter_map(|last| grouping.step_ending_at(last)).collect();
}

/// Puts steps into groups, each of which runs where its last step stood.
struct Grouping<'a> {
    program: &'a Program,

    readers: Vec<SmallVec<[usize; 2]>>,
    /// For each step, the last step of its group.
    group_of: Vec<usize>,
    /// For each step, the group that ends there, from last to first.
    members: Vec<Vec<usize>>,
}

impl<'a> Grouping<'a> {
    fn new(program: &'a Program) -> Grouping<'a> {
        let (count, readers) = (program.steps.len(), readers(program));
        Grouping { program, readers, group_of: (0..=count).collect(), members: vec![Vec::new(); count] }
    }

    fn primitive(&self, position: usize) -> Option<&'a Primitive> {
        self.program.steps.get(position)?.primitive()
    }

    fn result(&self, position: usize) -> usize {
        self.program.steps[position].results[0]
    }

    /// The shape of the elements that a group works through, if it can take links.
    fn shape(&self, last: usize) -> Option<&'a [usize]> {
        match self.primitive(last)? {
            Primitive::Reduce { .. } => {
                Some(self.program.types[self.program.steps[last].operands[0]].shape())
            }
            primitive => primitive.is_chainable().then(|| self.program.types[self.result(last)].shape()),
        }
    }

    fn is_read_outside(&self, position: usize, group: usize) -> bool {
        self.readers[self.result(position)].iter().any(|&reader| self.group_of[reader] != group)
    }

    /// A step joins the first group to read its result, so its other readers still run after it.
    fn place(&mut self, position: usize) {
        let first = self.readers[self.result(position)].iter().map(|&reader| self.group_of[reader]).min();
        let accepts = |&group: &usize| {
            let reduces = matches!(self.primitive(group), Some(Primitive::Reduce { .. }));
            self.primitive(position).is_some_and(Primitive::is_chainable)
                && self.shape(group) == self.shape(position)
                && self.members[group].len() < MAX_LINKS
                && !(reduces && self.is_read_outside(position, group))
        };
        let group = first.filter(accepts).unwrap_or(position);
        self.group_of[position] = group;
        self.members[group].push(position);
    }

    fn step_ending_at(&self, last: usize) -> Option<Step> {
        let Program { steps, types, .. } = self.program;
        if self.members[last].len() < 2 {
            return self.members[last].first().map(|&only| steps[only].clone());
        }
        let members: Vec<usize> = self.members[last].iter().rev().copied().collect();
        let made: Vec<usize> = members.iter().map(|&member| self.result(member)).collect();
        let mut operands = Dims::new();
        for &operand in members.iter().flat_map(|&member| &steps[member].operands) {
            if !made.contains(&operand) && !operands.contains(&operand) {
                operands.push(operand);
            }
        }
        let number = |value: &usize| {
            operands.iter().chain(&made).position(|known| known == value).expect("just listed")
        };
        let (mut links, mut reduction) = (Vec::new(), None);
        for &member in &members {
            let (primitive, dtype) = match self.primitive(member).expect("only primitives are grouped") {
                Primitive::Reduce { op, axes, dtype } => {
                    reduction = Some((*op, axes.clone()));
                    (Primitive::Cast(dtype.compute()), dtype.compute())
                }
                primitive => (primitive.clone(), types[self.result(member)].dtype()),
            };
            links.push(Link {
                primitive,
                operands: steps[member].operands.iter().map(number).collect(),
                dtype,
            });
        }
        let results: Dims = members
            .iter()
            .filter(|&&member| self.is_read_outside(member, last))
            .map(|&member| self.result(member))
            .collect();
        let chain = Chain { inputs: operands.len(), links, outputs: results.iter().map(number).collect() };
        let kernel = Kernel {
            fused: Arc::new(Fused::new(&chain)),
            chain: Arc::new(chain),
            shape: self.shape(last).expect("the group took links").into(),
            reduction,
            results: results
                .iter()
                .map(|&result| Type { dtype: types[result].dtype(), shape: types[result].shape().into() })
                .collect(),
        };
        Some(Step::new(Action::Chain(Arc::new(kernel)), operands, results))
    }
}
