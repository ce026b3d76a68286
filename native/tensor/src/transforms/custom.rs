//! Functions whose derivative is not that of their primitives.
//!
//! Such a function runs on constant copies of its inputs. [`attach`] then gives its outputs a derivative with
//! respect to those inputs, on top of whatever they have from arrays that the function captured.

use super::derivatives;
use super::forward::tangent_of;
use super::frames::Level;
use super::graph::{Origin, Step};
use super::tracer::{self, Handler};
use super::{Function, batching, reverse, vmap};
use crate::program::{self, Action};
use crate::{Tensor, ops};
use corten_base::{Error, Result, ensure};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(crate) struct Pull<'a> {
    pub inputs: &'a [Tensor],
    pub outputs: &'a [Tensor],
    /// None is zero.
    pub cotangents: &'a [Option<Tensor>],
    pub wanted: &'a [bool],
}

/// Gives each wanted input a cotangent of its own type, or none for zero.
pub(crate) type Rule = Arc<dyn Fn(Pull) -> Result<Vec<Option<Tensor>>> + Send + Sync>;

pub(crate) fn attach(rule: &Rule, inputs: &[Tensor], outputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (all, top) = tracer::innermost(inputs.iter().chain(outputs))?;
    let (inputs, outputs) = all.split_at(inputs.len());
    let Some(handler) = top.filter(|_| inputs.iter().any(|x| x.tracer().is_some())) else {
        return Ok(outputs.iter().copied().cloned().collect());
    };
    match handler {
        Handler::Stage(level) => {
            Ok(program::record_step(level, Action::Attach(rule.clone()), &all, outputs.iter().copied()))
        }
        Handler::Batch(level, size) => attach_to_batch(level, size, rule, inputs, outputs),
        Handler::Reverse(level) => {
            let (inputs, parents) =
                (primals(level, inputs), all.iter().map(|x| Origin::of(x, level)).collect());
            let outputs = attach(rule, &inputs, &primals(level, outputs))?;
            let node =
                Origin::new(parents, Step::Custom { rule: rule.clone(), inputs, outputs: outputs.clone() });
            Ok(reverse::results_of(level, &node, outputs).collect())
        }
        Handler::Forward(level) => {
            let tangents: Vec<_> = inputs.iter().map(|x| tangent_of(x, level)).collect();
            let (inputs, wanted) =
                (&primals(level, inputs), &tangents.iter().map(Option::is_some).collect::<Vec<_>>());
            let results = attach(rule, inputs, &primals(level, outputs))?;
            let pull = |cotangents: &[Tensor]| {
                rule(Pull { inputs, outputs: &results, cotangents: &present(cotangents), wanted })
            };
            let pushed = derivatives::transpose(pull, &results, &tangents)?;
            let join = |((result, pushed), output): ((Tensor, Option<Tensor>), &&Tensor)| {
                Ok(tracer::with_tangent(
                    level,
                    result,
                    derivatives::total([pushed, tangent_of(output, level)])?,
                ))
            };
            results.into_iter().zip(pushed).zip(outputs).map(join).collect()
        }
    }
}

/// Gives the results of the operands' primals a derivative at this level.
pub(super) fn with_rule(level: Level, operands: &[&Tensor], results: Vec<Tensor>, rule: Rule) -> Vec<Tensor> {
    let (inputs, outputs) = (primals(level, operands), results.iter().map(Tensor::type_only).collect());
    let node = Origin::new(
        operands.iter().map(|x| Origin::of(x, level)).collect(),
        Step::Custom { rule, inputs, outputs },
    );
    reverse::results_of(level, &node, results).collect()
}

pub(super) fn primals(level: Level, tensors: &[&Tensor]) -> Vec<Tensor> {
    tensors.iter().map(|x| x.primal_at(level).clone()).collect()
}

pub(super) fn present(cotangents: &[Tensor]) -> Vec<Option<Tensor>> {
    cotangents.iter().cloned().map(Some).collect()
}

fn attach_to_batch(
    level: Level,
    size: usize,
    rule: &Rule,
    inputs: &[&Tensor],
    outputs: &[&Tensor],
) -> Result<Vec<Tensor>> {
    let each = rule.clone();
    let mapped: Rule = Arc::new(move |pull: Pull| {
        let (mut found, cotangents) = (Vec::new(), derivatives::or_zeros(pull.cotangents, pull.outputs)?);
        let pull_one = |all: Vec<Tensor>| {
            let (inputs, rest) = all.split_at(pull.inputs.len());
            let (outputs, cotangents) = rest.split_at(pull.outputs.len());
            let pulled = each(Pull { inputs, outputs, cotangents: &present(cotangents), ..pull })?;
            found.extend(pulled.iter().map(Option::is_some));
            Ok(pulled.into_iter().flatten().collect())
        };
        let mut pulled =
            vmap(pull_one, &[pull.inputs, pull.outputs, &cotangents].concat(), &[Some(0)], &[Some(0)])?
                .into_iter();
        Ok(found.into_iter().map(|found| if found { pulled.next() } else { None }).collect())
    });
    let examples = |tensors: &[&Tensor]| {
        tensors.iter().map(|x| batching::examples_of(x, level, size)).collect::<Result<Vec<_>>>()
    };
    Ok(attach(&mapped, &examples(inputs)?, &examples(outputs)?)?
        .into_iter()
        .map(|x| tracer::batched(level, x))
        .collect())
}

fn constants(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    inputs.iter().map(ops::stop_gradient).collect()
}

/// Calls a function whose vjp is `backward`. That maps the arguments, the results and their cotangents to the
/// arguments' cotangents, where none means zero. If it is linear in the cotangents, the jvp follows from it.
pub fn custom_vjp(
    function: impl Function,
    backward: impl Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static,
    arguments: &[Tensor],
) -> Result<Vec<Tensor>> {
    const OP: &str = "customVjp";
    let rule: Rule = Arc::new(move |Pull { inputs, outputs, cotangents, wanted }: Pull| {
        let pulled = backward(inputs, outputs, &derivatives::or_zeros(cotangents, outputs)?)?;
        ensure!(
            pulled.len() == inputs.len(),
            OP,
            "the rule gave {} cotangents for {} arguments",
            pulled.len(),
            inputs.len()
        );
        let check = |((pulled, input), &wanted): ((Option<Tensor>, &Tensor), &bool)| {
            pulled
                .filter(|_| wanted)
                .map(|pulled| derivatives::checked(OP, "cotangent", &pulled, input))
                .transpose()
        };
        pulled.into_iter().zip(inputs).zip(wanted).map(check).collect()
    });
    attach(&rule, arguments, &function(constants(arguments)?)?)
}

/// Calls a function and keeps none of its intermediates: differentiation computes them again.
pub fn checkpoint(function: impl Function, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    let staged = program::stage(function, arguments)?;
    let (inputs, traced) = (staged.inputs(arguments)?, staged.traced.clone());
    let outputs = traced.program.run(constants(&inputs)?)?;
    let rule: Rule = Arc::new(move |pull: Pull| {
        derivatives::recompute(|inputs| traced.program.run(inputs), pull.inputs, pull.cotangents, pull.wanted)
    });
    Ok(staged.finish(attach(&rule, &inputs, &outputs)?))
}

/// For outputs that were computed from the inputs' values outside any primitive.
pub(crate) fn without_derivative(
    op: &'static str,
    operand: &'static str,
    inputs: &[Tensor],
    output: Tensor,
) -> Result<Tensor> {
    let rule: Rule = Arc::new(move |_: Pull| Err(Error::NoDerivative { op, operand }));
    Ok(attach(&rule, inputs, &[output])?.remove(0))
}
