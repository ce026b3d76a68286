//! Tracing a function into a [`Program`] without computing it.

use super::Function;
use super::custom::Rule;
use super::frames::{self, Frame, Kind, Level};
use super::program::{Action, Program, Step};
use super::tracer::{Role, Tracer};
use crate::Tensor;
use crate::cell::Shared;
use corten_base::{DType, Dims, Layout, Primitive, Result, ViewOp};
use std::collections::HashMap;
use std::sync::Arc;

/// Constants up to this many bytes are told apart by their values, as the same number written twice should be.
const SMALL_CONSTANT: usize = 64;

/// Where a program's input comes from on each call.
pub(super) enum Source {
    Argument(usize),
    Captured(Tensor),
    Shared(Arc<Shared>),
    Keys(Dims),
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Address(usize),
    Contents(DType, Dims, Vec<u8>),
}

/// A program while it is being traced.
#[derive(Default)]
pub(super) struct Stage {
    types: Vec<Tensor>,
    sources: Vec<(usize, Source)>,
    known_sources: HashMap<Identity, usize>,
    steps: Vec<Step>,
    /// The positions of the steps that have these operands.
    known_steps: HashMap<Dims, Vec<usize>>,
}

impl Stage {
    fn new_value(&mut self, like: &Tensor) -> usize {
        self.types.push(like.type_only());
        self.types.len() - 1
    }

    fn tracer(&self, level: Level, value: usize, layout: Option<Layout>) -> Tensor {
        let like = &self.types[value];
        Tensor::traced(
            like.dtype(),
            layout.unwrap_or_else(|| like.layout().clone()),
            like.place().clone(),
            Tracer { level, role: Role::Staged(value) },
        )
    }

    fn new_source(&mut self, source: Source, like: &Tensor) -> usize {
        let value = self.new_value(like);
        self.sources.push((value, source));
        value
    }

    fn source_once(&mut self, identity: Identity, source: Source, like: &Tensor) -> usize {
        let value =
            self.known_sources.get(&identity).copied().unwrap_or_else(|| self.new_source(source, like));
        *self.known_sources.entry(identity).or_insert(value)
    }

    pub fn input(&mut self, level: Level, source: Source, like: &Tensor) -> Tensor {
        let value = self.new_source(source, like);
        self.tracer(level, value, None)
    }

    pub fn shared_input(&mut self, level: Level, shared: &Arc<Shared>) -> Tensor {
        let value = self.source_once(
            Identity::Address(Arc::as_ptr(shared).addr()),
            Source::Shared(shared.clone()),
            &shared.peek(),
        );
        self.tracer(level, value, None)
    }

    fn value_of(&mut self, level: Level, x: &Tensor) -> usize {
        if let Some(&Role::Staged(value)) = x.role_at(level) {
            return value;
        }
        let is_small = x.is_dense() && x.size() * x.dtype().size() <= SMALL_CONSTANT;
        let identity = match is_small.then(|| x.as_input().contiguous_bytes()).flatten() {
            Some(bytes) => Identity::Contents(x.dtype(), x.shape().into(), bytes.to_vec()),
            None => Identity::Address(x.address()),
        };
        self.source_once(identity, Source::Captured(x.clone()), x)
    }

    /// Returns the earlier result of a primitive that is repeated.
    fn result_of(&mut self, primitive: &Primitive, operands: Dims, like: &Tensor) -> usize {
        let alike = self.known_steps.entry(operands.clone()).or_default();
        let is_same = |step: &&Step| matches!(&step.action, Action::Apply(known) if known == primitive);
        if let Some(step) = alike.iter().map(|&position| &self.steps[position]).find(is_same) {
            return step.results[0];
        }
        alike.push(self.steps.len());
        let result = self.new_value(like);
        self.steps.push(Step {
            action: Action::Apply(primitive.clone()),
            operands,
            results: smallvec::smallvec![result],
        });
        result
    }
}

pub(super) fn apply(level: Level, primitive: &Primitive, inputs: &[&Tensor]) -> Result<Tensor> {
    let (dtype, shape) = primitive.infer(inputs)?;
    // The derivative of a product follows the layout of a transposed weight.
    let layout = match primitive {
        Primitive::View(ViewOp::Permute(order)) => Some(inputs[0].layout().select(order.iter().copied())),
        _ => None,
    };
    Ok(frames::with_stage(level, |stage| {
        let operands = inputs.iter().map(|x| stage.value_of(level, x)).collect();
        let result = stage.result_of(
            primitive,
            operands,
            &Tensor::absent(dtype, &shape, crate::devices::expected_place(primitive, inputs, &shape)),
        );
        stage.tracer(level, result, layout)
    }))
}

pub(super) fn attach(level: Level, rule: &Rule, inputs: &[&Tensor], outputs: &[&Tensor]) -> Vec<Tensor> {
    frames::with_stage(level, |stage| {
        let operands = inputs.iter().chain(outputs).map(|x| stage.value_of(level, x)).collect();
        let results: Dims = outputs.iter().map(|x| stage.new_value(x)).collect();
        stage.steps.push(Step { action: Action::Attach(rule.clone()), operands, results: results.clone() });
        results.iter().map(|&result| stage.tracer(level, result, None)).collect()
    })
}

/// A program with its ties to the outside. Its results are the function's, then the variables' new values.
pub(super) struct Staged {
    pub program: Arc<Program>,
    sources: Vec<Source>,
    written: Vec<Arc<Shared>>,
}

pub(super) fn stage(function: impl Function, arguments: &[Tensor]) -> Result<Staged> {
    let (mut results, frame) = frames::run_apart(Kind::Stage(Box::default()), |level| {
        let input = |(position, x)| {
            frames::with_stage(level, |stage| stage.input(level, Source::Argument(position), x))
        };
        let results = function(arguments.iter().enumerate().map(input).collect())?;
        results.iter().map(|x| x.settled().cloned()).collect::<Result<Vec<_>>>()
    })?;
    let Frame { level, kind: Kind::Stage(mut stage), writes } = frame else {
        unreachable!("the frame is a stage")
    };
    let (written, values): (Vec<_>, Vec<_>) = writes.into_iter().unzip();
    results.extend(values);
    let results = results.iter().map(|x| stage.value_of(level, x)).collect();
    let Stage { types, mut sources, steps, .. } = *stage;
    let mut program = Program::new(types.into(), Vec::new(), steps, results);
    // Unused keys are still drawn, so that a seed gives the same numbers as without the transform.
    sources.retain(|(value, source)| program.uses(*value) || !matches!(source, Source::Captured(_)));
    program.inputs = sources.iter().map(|(value, _)| *value).collect();
    Ok(Staged {
        program: Arc::new(program),
        sources: sources.into_iter().map(|(_, source)| source).collect(),
        written,
    })
}

impl Staged {
    /// The program's inputs for one call.
    pub fn inputs(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let input = |source: &Source| match source {
            Source::Argument(position) => arguments[*position].settled().cloned(),
            Source::Captured(x) => Ok(x.clone()),
            Source::Shared(shared) => shared.read().settled().cloned(),
            Source::Keys(shape) => frames::draw_keys(shape),
        };
        self.sources.iter().map(input).collect()
    }

    /// Updates the variables, and returns the function's own results.
    pub fn finish(&self, mut results: Vec<Tensor>) -> Vec<Tensor> {
        let values = results.split_off(results.len() - self.written.len());
        self.written.iter().zip(values).for_each(|(variable, value)| frames::write(variable.clone(), value));
        results
    }

    /// What the captured arrays that nothing else holds take.
    pub fn constant_bytes(&self) -> usize {
        let bytes = |source: &Source| if let Source::Captured(x) = source { x.bytes_held_alone() } else { 0 };
        self.sources.iter().map(bytes).sum()
    }

    /// Whether a later call can use the program, which it cannot once it holds another transform's tracer.
    pub fn is_reusable(&self) -> bool {
        !self.sources.iter().any(|source| matches!(source, Source::Captured(x) if x.tracer().is_some()))
    }

    /// Whether the shared values still have the types and places that were traced. `intern` can change a parameter's.
    pub fn is_current(&self) -> bool {
        self.sources.iter().zip(&self.program.inputs).all(|(source, &value)| match source {
            Source::Shared(shared) => shared.peek().is_like(&self.program.types[value]),
            _ => true,
        })
    }
}
