//! Rewrites a program for plain tensors, with each chain of elementwise steps as one kernel.

use super::fused::Kernel;
use super::program::{Action, Program, Step};
use corten_base::{Chain, Dims, Link, Primitive};
use corten_cpu::Fused;
use smallvec::SmallVec;
use std::sync::Arc;

/// Longer chains would have more operands than fit in the cache together.
const MAX_LINKS: usize = 64;

pub(super) fn fuse(program: &Program) -> Program {
    let program = without_derivatives(program);
    let mut grouping = Grouping::new(&program);
    (0..program.steps.len()).rev().for_each(|position| grouping.place(position));
    let steps = (0..program.steps.len()).filter_map(|last| grouping.step_ending_at(last)).collect();
    Program::new(program.types.clone(), program.inputs.clone(), steps, program.results.clone())
}

/// Leaves out the steps that only concern derivatives, since they would cut chains.
fn without_derivatives(program: &Program) -> Program {
    let (mut same_as, mut steps): (Vec<usize>, _) = ((0..program.types.len()).collect(), Vec::new());
    for step in &program.steps {
        let operands: Dims = step.operands.iter().map(|&operand| same_as[operand]).collect();
        if matches!(step.action, Action::Attach(_) | Action::Apply(Primitive::StopGradient)) {
            step.results
                .iter()
                .rev()
                .zip(operands.iter().rev())
                .for_each(|(&result, &operand)| same_as[result] = operand);
        } else {
            steps.push(Step { operands, ..step.clone() });
        }
    }
    let results = program.results.iter().map(|&result| same_as[result]).collect();
    Program::new(program.types.clone(), program.inputs.clone(), steps, results)
}

/// Puts steps into groups, each of which runs where its last step stood.
struct Grouping<'a> {
    program: &'a Program,
    /// For each value, the steps that read it. The program's results are read by one past the last.
    readers: Vec<SmallVec<[usize; 2]>>,
    /// For each step, the last step of its group.
    group_of: Vec<usize>,
    /// For each step, the group that ends there, from last to first.
    members: Vec<Vec<usize>>,
}

impl<'a> Grouping<'a> {
    fn new(program: &'a Program) -> Grouping<'a> {
        let (count, mut readers) = (program.steps.len(), vec![SmallVec::new(); program.types.len()]);
        for (position, step) in program.steps.iter().enumerate() {
            step.operands.iter().for_each(|&operand| readers[operand].push(position));
        }
        program.results.iter().for_each(|&result| readers[result].push(count));
        Grouping { program, readers, group_of: (0..=count).collect(), members: vec![Vec::new(); count] }
    }

    fn primitive(&self, position: usize) -> Option<&'a Primitive> {
        if let Action::Apply(primitive) = &self.program.steps.get(position)?.action {
            Some(primitive)
        } else {
            None
        }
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
            fused: Fused::new(&chain),
            chain,
            shape: self.shape(last).expect("the group took links").into(),
            reduction,
            results: results
                .iter()
                .map(|&result| (types[result].dtype(), types[result].shape().into()))
                .collect(),
        };
        Some(Step { action: Action::Fused(Arc::new(kernel)), operands, results })
    }
}
