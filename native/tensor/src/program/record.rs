//! Tracing a function into a [`Program`] without computing it.

use super::{Action, Program, Step, Traced};
use crate::Tensor;
use crate::apply::Results;
use crate::cell::Shared;
use crate::transforms::Function;
use crate::transforms::frames::{self, Frame, Kind, Level, MAX_DEPTH};
use crate::transforms::tracer::{Role, Tracer};
use corten_base::{DType, Dims, Error, Layout, Primitive, Result, Type, ViewOp};
use std::collections::HashMap;
use std::sync::Arc;

/// Constants up to this many bytes are told apart by their values, as the same number written twice should be.
const SMALL_CONSTANT: usize = 64;

/// Where a program's input comes from on each call.
pub(crate) enum Source {
    Argument(usize),
    /// A tracer of an outer transform.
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
pub(crate) struct Stage {
    /// Whether it also takes the operations on outer transforms' tracers alone.
    pub is_branch: bool,
    program: Program,
    /// One for each of the program's inputs.
    sources: Vec<Source>,
    known: HashMap<Identity, usize>,
}

impl Stage {
    fn tracer(&self, level: Level, value: usize, layout: Option<Layout>) -> Tensor {
        let like = &self.program.types[value];
        Tensor::traced(
            like.dtype(),
            layout.unwrap_or_else(|| like.layout().clone()),
            like.place().clone(),
            Tracer { level, role: Role::Staged(value) },
        )
    }

    fn new_input(&mut self, source: Source, like: &Tensor) -> usize {
        let value = self.program.new_value(like);
        self.program.inputs.push(value);
        self.sources.push(source);
        value
    }

    fn once(&mut self, identity: Identity, new_value: impl FnOnce(&mut Stage) -> usize) -> usize {
        let value = self.known.get(&identity).copied().unwrap_or_else(|| new_value(self));
        *self.known.entry(identity).or_insert(value)
    }

    pub fn input(&mut self, level: Level, source: Source, like: &Tensor) -> Tensor {
        let value = self.new_input(source, like);
        self.tracer(level, value, None)
    }

    pub fn shared_input(&mut self, level: Level, shared: &Arc<Shared>) -> Tensor {
        let identity = Identity::Address(Arc::as_ptr(shared).addr());
        let value =
            self.once(identity, |stage| stage.new_input(Source::Shared(shared.clone()), &shared.peek()));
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
        self.once(identity, |stage| {
            if x.tracer().is_some() {
                return stage.new_input(Source::Captured(x.clone()), x);
            }
            let value = stage.program.new_value(x);
            stage.program.constants.push((value, Arc::new(x.clone())));
            value
        })
    }

    fn push<'a>(
        &mut self,
        level: Level,
        action: Action,
        operands: &[&Tensor],
        types: impl IntoIterator<Item = &'a Tensor>,
    ) -> Dims {
        let operands = operands.iter().map(|x| self.value_of(level, x)).collect();
        let results: Dims = types.into_iter().map(|like| self.program.new_value(like)).collect();
        self.program.steps.push(Step::new(action, operands, results.clone()));
        results
    }
}

pub(crate) fn record_primitive(level: Level, primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    let absent = |Type { dtype, shape }: &Type| {
        Tensor::absent(*dtype, shape, crate::devices::expected_place(primitive, inputs, shape))
    };
    let types: Results = primitive.infer(inputs)?.iter().map(absent).collect();
    // The derivative of a product follows the layout of a transposed weight.
    let layout = match primitive {
        Primitive::View(ViewOp::Permute(order)) => Some(inputs[0].layout().select(order.iter().copied())),
        _ => None,
    };
    Ok(frames::with_stage(level, |stage| {
        let results = stage.push(level, Action::Apply(primitive.clone()), inputs, &types);
        results.iter().map(|&result| stage.tracer(level, result, layout.clone())).collect()
    }))
}

/// A step whose results have the types of some tensors.
pub(crate) fn record_step<'a>(
    level: Level,
    action: Action,
    operands: &[&Tensor],
    types: impl IntoIterator<Item = &'a Tensor>,
) -> Vec<Tensor> {
    frames::with_stage(level, |stage| {
        let results = stage.push(level, action, operands, types);
        results.iter().map(|&result| stage.tracer(level, result, None)).collect()
    })
}

/// A program with its ties to the outside. Its results are the function's, then the variables' new values.
pub(crate) struct Staged {
    pub traced: Arc<Traced>,
    /// The arguments come first.
    pub sources: Vec<Source>,
    pub written: Vec<Arc<Shared>>,
}

/// Only the types of the arguments matter.
pub(crate) fn stage(function: impl Function, arguments: &[Tensor]) -> Result<Staged> {
    stage_branch(function, arguments, false)
}

/// See [`Stage::is_branch`].
pub(crate) fn stage_branch(function: impl Function, arguments: &[Tensor], is_branch: bool) -> Result<Staged> {
    let (mut results, frame) =
        frames::run_apart(Kind::Stage(Box::new(Stage { is_branch, ..Stage::default() })), |level| {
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
    stage.program.results = results.iter().map(|x| stage.value_of(level, x)).collect();
    let Stage { mut program, sources, .. } = *stage;
    // Unused keys are still drawn, so that a seed gives the same numbers as without the transform.
    let used = program.reaching(&vec![true; results.len()], |_| true);
    let inputs = program.inputs.iter().zip(sources).zip(used);
    let kept = inputs.filter(|((_, source), is_used)| *is_used || !matches!(source, Source::Captured(_)));
    let sources;
    (program.inputs, sources) = kept.map(|((&value, source), _)| (value, source)).unzip();
    let traced = Arc::new(Traced::new(program));
    if traced.depth > MAX_DEPTH {
        return Err(Error::Trace(format!("loops and conditionals nest at most {MAX_DEPTH} deep")));
    }
    Ok(Staged { traced, sources, written })
}

impl Source {
    /// Its value for one call.
    pub fn read(&self, arguments: &[Tensor]) -> Result<Tensor> {
        match self {
            Source::Argument(position) => arguments[*position].settled().cloned(),
            Source::Captured(x) => Ok(x.clone()),
            Source::Shared(shared) => shared.read().settled().cloned(),
            Source::Keys(shape) => frames::draw_keys(shape),
        }
    }
}

impl Staged {
    /// The program's inputs for one call.
    pub fn inputs(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.sources.iter().map(|source| source.read(arguments)).collect()
    }

    /// Updates the variables, and returns the function's own results.
    pub fn finish(&self, mut results: Vec<Tensor>) -> Vec<Tensor> {
        let values = results.split_off(results.len() - self.written.len());
        self.written.iter().zip(values).for_each(|(variable, value)| frames::write(variable.clone(), value));
        results
    }

    /// Of the function's own results.
    pub fn result_types(&self) -> Vec<Tensor> {
        let mut types = self.traced.program.result_types();
        types.truncate(types.len() - self.written.len());
        types
    }

    /// Whether a later call can use the program, which it cannot once it holds another transform's tracer.
    pub fn is_reusable(&self) -> bool {
        !self.sources.iter().any(|source| matches!(source, Source::Captured(_)))
    }

    /// Whether the shared values still have the types and places that were traced. `intern` can change a parameter's.
    pub fn is_current(&self) -> bool {
        let program = &self.traced.program;
        self.sources.iter().zip(&program.inputs).all(|(source, &value)| match source {
            Source::Shared(shared) => shared.peek().is_like(&program.types[value]),
            _ => true,
        })
    }
}
