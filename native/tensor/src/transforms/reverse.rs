//! Reverse-mode differentiation.

use super::derivatives::{self, Saved};
use super::frames::{self, Kind, Level};
use super::graph::{End, Origin, Step, walk_back};
use super::{Function, tracer};
use crate::apply::{Results, apply_all};
use crate::{Tensor, ops};
use corten_base::shape::Tuple;
use corten_base::{Error, Primitive, Result, ensure};
use smallvec::SmallVec;

pub(super) fn apply(level: Level, primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    if let Some(result) = derivatives::unfused_for_vjp(primitive, inputs) {
        return result;
    }
    let primals: SmallVec<[&Tensor; 4]> = inputs.iter().map(|x| x.primal_at(level)).collect();
    let outputs = apply_all(primitive, &primals)?;
    if !outputs.iter().any(|output| derivatives::flows_through(primitive, output)) {
        return Ok(outputs);
    }
    let saved = Saved::for_primitive(primitive);
    let keep = |x: &Tensor, needed: bool| if needed { x.clone() } else { x.type_only() };
    let input = |position: usize| match inputs[position].role_at(level) {
        Some(_) => keep(primals[position], saved.has_input(position)),
        None => keep(&primals[position].following(&outputs[0]), saved.has_input(position)),
    };
    let step = Step::Primitive {
        primitive: primitive.clone(),
        inputs: (0..inputs.len()).map(input).collect(),
        outputs: outputs.iter().map(|output| keep(output, saved.has_output())).collect(),
    };
    Ok(results_of(level, &Origin::new(inputs.iter().map(|x| Origin::of(x, level)).collect(), step), outputs)
        .collect())
}

/// The outputs as those of a node. Integers have no derivative, and stay as they are.
pub(super) fn results_of(
    level: Level,
    node: &Origin,
    outputs: impl IntoIterator<Item = Tensor>,
) -> impl Iterator<Item = Tensor> {
    let record = move |(at, x): (usize, Tensor)| {
        if x.dtype().is_inexact() { tracer::recorded(level, x, node.sibling(at)) } else { x }
    };
    outputs.into_iter().enumerate().map(record)
}

/// Maps cotangents of a function's results to those of its chosen arguments.
pub struct Pullback {
    /// Only the types of these tensors are held.
    arguments: Vec<Tensor>,
    results: Vec<(Tensor, Option<Origin>)>,
}

/// Refuses positions that are repeated, missing, or hold integers.
pub(super) fn check_chosen(op: &'static str, arguments: &[Tensor], chosen: &[usize]) -> Result<()> {
    for (earlier, &position) in chosen.iter().enumerate() {
        ensure!(position < arguments.len(), op, "there is no argument {position} among {}", arguments.len());
        ensure!(
            !chosen[..earlier].contains(&position),
            op,
            "argument {position} is repeated in {}",
            Tuple(chosen)
        );
        let dtype = arguments[position].dtype();
        ensure!(
            dtype.is_inexact(),
            op,
            "argument {position} is {dtype}, but only floats and complex numbers have derivatives"
        );
    }
    Ok(())
}

/// The function's results, and their pullback to the arguments at the `chosen` positions.
pub fn vjp(
    function: impl Function,
    arguments: &[Tensor],
    chosen: &[usize],
) -> Result<(Vec<Tensor>, Pullback)> {
    check_chosen("vjp", arguments, chosen)?;
    frames::run(Kind::Derivative, |level| {
        let mut traced = arguments.to_vec();
        for (index, &position) in chosen.iter().enumerate() {
            let origin = Origin::new(SmallVec::new(), Step::Argument(index));
            traced[position] = tracer::recorded(level, arguments[position].settled()?.clone(), origin);
        }
        let results = function(traced)?;
        let pullback = Pullback {
            arguments: chosen.iter().map(|&position| arguments[position].type_only()).collect(),
            results: results.iter().map(|x| (x.type_only(), Origin::of(x, level))).collect(),
        };
        Ok((results.iter().map(|x| x.primal_at(level).settled().cloned()).collect::<Result<_>>()?, pullback))
    })
}

impl Pullback {
    /// A missing cotangent is zero.
    pub fn apply(&self, cotangents: &[Option<Tensor>]) -> Result<Vec<Tensor>> {
        derivatives::or_zeros(&self.walk(cotangents, true)?, &self.arguments)
    }

    /// Frees the record as it goes. The gradient of an argument that is not reached is missing.
    pub(super) fn finish(self, cotangents: &[Option<Tensor>]) -> Result<Vec<Option<Tensor>>> {
        self.walk(cotangents, false)
    }

    fn walk(&self, cotangents: &[Option<Tensor>], keep: bool) -> Result<Vec<Option<Tensor>>> {
        let (given, count) = (cotangents.len(), self.results.len());
        ensure!(given == count, "vjp", "{given} cotangents do not match {count} results");
        let mut seeds = Vec::new();
        for ((result, origin), cotangent) in self.results.iter().zip(cotangents) {
            let Some(cotangent) = cotangent else { continue };
            let seed = derivatives::checked("vjp", "cotangent", cotangent, result)?;
            seeds.extend(origin.clone().map(|origin| (origin, seed)));
        }
        let mut gradients = vec![None; self.arguments.len()];
        walk_back(seeds, keep, |end, gradient| match end {
            End::Argument(index) => {
                gradients[index] = Some(crate::devices::moved(&gradient, self.arguments[index].place())?);
                Ok(())
            }
            End::Leaf(_) => Err(Error::Internal("a transform's record reached a collector's leaf".into())),
        })?;
        Ok(gradients)
    }
}

/// A function's one real value, and its gradients for the arguments at the `chosen` positions.
pub fn value_and_grad(
    function: impl FnOnce(Vec<Tensor>) -> Result<Tensor>,
    arguments: &[Tensor],
    chosen: &[usize],
) -> Result<(Tensor, Vec<Tensor>)> {
    check_chosen("grad", arguments, chosen)?;
    let scalar = |arguments| {
        let value: Tensor = function(arguments)?;
        let is_number = value.size() == 1 && value.dtype().kind() == corten_base::Kind::Float;
        ensure!(is_number, "grad", "the function must return one float, not {value:?}");
        Ok(vec![value])
    };
    let (mut values, pullback) = vjp(scalar, arguments, chosen)?;
    let (value, types) = (values.remove(0), pullback.arguments.clone());
    let gradients = pullback.finish(&[Some(value.beside(|| ops::full(value.shape(), 1, value.dtype()))?)])?;
    Ok((value, derivatives::or_zeros(&gradients, &types)?))
}
