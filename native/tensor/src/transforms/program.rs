//! A traced function, as steps over numbered values.

use super::custom::{self, Rule};
use super::fused::Kernel;
use crate::Tensor;
use crate::apply::{apply, apply_in_place};
use corten_base::{Dims, Primitive, Result};
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone)]
pub(super) enum Action {
    Apply(Primitive),
    /// The operands are the rule's inputs, then one output for each result.
    Attach(Rule),
    /// Takes only plain tensors.
    Fused(Arc<Kernel>),
}

#[derive(Clone)]
pub(super) struct Step {
    pub action: Action,
    pub operands: Dims,
    pub results: Dims,
}

pub(super) struct Program {
    /// Of every value. These tensors hold nothing else.
    pub types: Arc<[Tensor]>,
    pub inputs: Vec<usize>,
    pub steps: Vec<Step>,
    pub results: Vec<usize>,
    /// For each value, the step after which it is dropped, so that the next result can take its memory.
    last_uses: Vec<Option<usize>>,
}

impl Program {
    /// Leaves out the steps that no result needs.
    pub fn new(
        types: Arc<[Tensor]>,
        inputs: Vec<usize>,
        mut steps: Vec<Step>,
        results: Vec<usize>,
    ) -> Program {
        let mut needed = vec![false; types.len()];
        results.iter().for_each(|&result| needed[result] = true);
        steps.reverse();
        steps.retain(|step| {
            let is_needed = step.results.iter().any(|&result| needed[result]);
            step.operands.iter().for_each(|&operand| needed[operand] |= is_needed);
            is_needed
        });
        steps.reverse();
        let mut last_uses = vec![None; types.len()];
        for (position, step) in steps.iter().enumerate() {
            step.operands.iter().for_each(|&operand| last_uses[operand] = Some(position));
        }
        results.iter().for_each(|&result| last_uses[result] = Some(usize::MAX));
        Program { types, inputs, steps, results, last_uses }
    }

    pub fn uses(&self, value: usize) -> bool {
        self.last_uses[value].is_some()
    }

    pub fn run(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut values = vec![None; self.types.len()];
        self.inputs.iter().zip(inputs).for_each(|(&value, input)| values[value] = Some(input));
        let known = |value: &Option<Tensor>| {
            value.clone().expect("a value is made before its uses, and dropped after them")
        };
        for (position, step) in self.steps.iter().enumerate() {
            let operands = step.operands.iter().map(|&operand| known(&values[operand])).collect();
            for &operand in step.operands.iter().filter(|&&operand| self.last_uses[operand] == Some(position))
            {
                values[operand] = None;
            }
            for (&value, result) in step.results.iter().zip(step.run(operands)?) {
                values[value] = Some(result);
            }
        }
        Ok(self.results.iter().map(|&result| known(&values[result])).collect())
    }
}

impl Step {
    fn run(&self, mut operands: SmallVec<[Tensor; 4]>) -> Result<SmallVec<[Tensor; 2]>> {
        fn borrowed(tensors: &[Tensor]) -> SmallVec<[&Tensor; 4]> {
            tensors.iter().collect()
        }
        Ok(match &self.action {
            Action::Apply(update @ (Primitive::SliceUpdate(_) | Primitive::Scatter { .. })) => {
                let mut target = operands.remove(0);
                apply_in_place(update, &mut target, &borrowed(&operands))?;
                smallvec::smallvec![target]
            }
            Action::Apply(primitive) => smallvec::smallvec![apply(primitive, &borrowed(&operands))?],
            Action::Attach(rule) => {
                let (inputs, outputs) = operands.split_at(operands.len() - self.results.len());
                custom::attach(rule, inputs, outputs)?.into()
            }
            Action::Fused(kernel) => kernel.run(&operands)?,
        })
    }
}
