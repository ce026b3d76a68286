//! Traced functions, as steps over numbered values: recorded, rewritten by passes, printed and run.

mod formula;
mod kernel;
mod passes;
mod print;
mod record;
mod run;

use crate::Tensor;
use crate::transforms::control::Control;
use crate::transforms::custom::Rule;
use corten_base::{Dims, Primitive, Result};
pub(crate) use formula::Formula;
use kernel::Kernel;
pub(crate) use record::{Source, Stage, Staged, record_primitive, record_step, stage, stage_branch};
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub(crate) enum Action {
    Apply(Primitive),
    /// The operands are the rule's inputs, then one output for each result.
    Attach(Rule),
    Control(Arc<dyn Control>),
    /// Takes only plain tensors.
    Chain(Arc<Kernel>),
}

#[derive(Clone)]
struct Step {
    action: Action,
    operands: Dims,
    results: Dims,
    /// The values that no later step reads.
    frees: Dims,
}

impl Step {
    fn new(action: Action, operands: Dims, results: Dims) -> Step {
        Step { action, operands, results, frees: Dims::new() }
    }

    fn primitive(&self) -> Option<&Primitive> {
        if let Action::Apply(primitive) = &self.action { Some(primitive) } else { None }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Program {
    /// Of every value. These tensors hold nothing else.
    types: Vec<Tensor>,
    inputs: Vec<usize>,
    /// Rewritten programs share these, and so leave each tensor with one owner.
    constants: Vec<(usize, Arc<Tensor>)>,
    steps: Vec<Step>,
    results: Vec<usize>,
    /// Each pass that changed the number of steps, with the change.
    history: Vec<(&'static str, isize)>,
}

impl Program {
    fn new_value(&mut self, like: &Tensor) -> usize {
        self.types.push(like.type_only());
        self.types.len() - 1
    }

    /// Each value's tensor, if it is a constant.
    fn known_values(&self) -> Vec<Option<Arc<Tensor>>> {
        let mut known = vec![None; self.types.len()];
        self.constants.iter().for_each(|(value, x)| known[*value] = Some(x.clone()));
        known
    }

    pub fn input_types(&self) -> Vec<Tensor> {
        self.inputs.iter().map(|&value| self.types[value].clone()).collect()
    }

    pub fn result_types(&self) -> Vec<Tensor> {
        self.results.iter().map(|&value| self.types[value].clone()).collect()
    }

    /// Which results depend on the marked inputs, by way of values whose types `pass` the mark on.
    pub fn reached(&self, inputs: &[bool], pass: impl Fn(&Tensor) -> bool) -> Vec<bool> {
        let mut marks = self.marks(&self.inputs, inputs);
        for step in &self.steps {
            let is_marked = step.operands.iter().any(|&operand| marks[operand]);
            step.results.iter().for_each(|&result| marks[result] = is_marked && pass(&self.types[result]));
        }
        self.results.iter().map(|&result| marks[result]).collect()
    }

    /// Which inputs the marked results depend on, likewise.
    pub fn reaching(&self, results: &[bool], pass: impl Fn(&Tensor) -> bool) -> Vec<bool> {
        let marks = self.values_reaching(results, pass);
        self.inputs.iter().map(|&input| marks[input]).collect()
    }

    fn values_reaching(&self, results: &[bool], pass: impl Fn(&Tensor) -> bool) -> Vec<bool> {
        let mut marks = self.marks(&self.results, results);
        for step in self.steps.iter().rev() {
            let is_marked = step.results.iter().any(|&result| marks[result]);
            step.operands
                .iter()
                .for_each(|&operand| marks[operand] |= is_marked && pass(&self.types[operand]));
        }
        marks
    }

    fn marks(&self, values: &[usize], marked: &[bool]) -> Vec<bool> {
        let mut marks = vec![false; self.types.len()];
        values.iter().zip(marked).for_each(|(&value, &is_marked)| marks[value] |= is_marked);
        marks
    }

    pub fn has_only_primitives(&self) -> bool {
        self.steps.iter().all(|step| step.primitive().is_some())
    }

    fn nested(&self) -> impl Iterator<Item = &Traced> {
        let controls = self.steps.iter().filter_map(|step| {
            if let Action::Control(control) = &step.action { Some(control) } else { None }
        });
        controls.flat_map(|control| control.bodies()).map(|(_, body)| body)
    }

    /// What the constants that nothing else holds take.
    pub fn constant_bytes(&self) -> usize {
        let own = self.constants.iter().map(|(_, x)| x.bytes_held_alone());
        own.chain(self.nested().map(|body| body.program.constant_bytes())).sum()
    }
}

/// A program as every transform can follow it, and as it runs on plain tensors.
pub(crate) struct Traced {
    pub program: Program,
    optimized: OnceLock<Program>,
    /// Of loops and conditionals inside each other.
    depth: usize,
}

impl Traced {
    fn new(mut program: Program) -> Traced {
        passes::apply(passes::FOR_ANY_INPUTS, &mut program);
        let depth = program.nested().map(|body| body.depth + 1).max().unwrap_or(0);
        Traced { program, optimized: OnceLock::new(), depth }
    }

    fn optimized(&self) -> &Program {
        self.optimized.get_or_init(|| {
            let mut program = self.program.clone();
            passes::apply(passes::FOR_PLAIN_INPUTS, &mut program);
            program
        })
    }

    pub fn run(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let are_plain = inputs.iter().all(|x| x.is_plain() || x.frozen().is_some());
        if are_plain { self.optimized() } else { &self.program }.run(inputs)
    }
}
