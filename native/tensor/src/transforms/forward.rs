//! Forward-mode differentiation.

use super::derivatives::{self, Applied};
use super::frames::{self, Kind, Level};
use super::tracer::{Role, with_tangent};
use super::{Function, reverse};
use crate::Tensor;
use crate::apply::{Results, apply_all_to};
use corten_base::{Primitive, Result, ensure};

pub(super) fn tangent_of(x: &Tensor, level: Level) -> Option<Tensor> {
    if let Some(Role::Forward { tangent, .. }) = x.role_at(level) { Some(tangent.clone()) } else { None }
}

pub(super) fn apply(level: Level, primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    if let Some(result) = derivatives::unfused(primitive, inputs) {
        return result;
    }
    let primals: Vec<Tensor> = inputs.iter().map(|x| x.primal_at(level).clone()).collect();
    let outputs = apply_all_to(primitive, &primals)?;
    if !outputs.iter().any(|output| derivatives::flows_through(primitive, output)) {
        return Ok(outputs);
    }
    let primals: Vec<Tensor> = primals.iter().map(|x| x.following(&outputs[0])).collect();
    let tangents: Vec<_> = inputs.iter().map(|x| tangent_of(x, level)).collect();
    let pushed = derivatives::jvp(Applied { primitive, inputs: &primals, outputs: &outputs }, &tangents)?;
    let join = |(output, tangent): (Tensor, Option<Tensor>)| {
        let tangent = tangent.filter(|_| output.dtype().is_inexact());
        with_tangent(level, output, tangent)
    };
    Ok(outputs.into_iter().zip(pushed).map(join).collect())
}

/// The function's results, and their derivatives along the tangents. An argument without a tangent is constant.
pub fn jvp(
    function: impl Function,
    arguments: &[Tensor],
    tangents: &[Option<Tensor>],
) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let (given, count) = (tangents.len(), arguments.len());
    ensure!(given == count, "jvp", "{given} tangents do not match {count} arguments");
    reverse::check_chosen(
        "jvp",
        arguments,
        &(0..count).filter(|&at| tangents[at].is_some()).collect::<Vec<_>>(),
    )?;
    frames::run(Kind::Derivative, |level| {
        let pair = |(x, tangent): (&Tensor, &Option<Tensor>)| {
            let tangent = tangent
                .as_ref()
                .map(|tangent| derivatives::checked("jvp", "tangent", tangent, x))
                .transpose()?;
            Ok(with_tangent(level, x.settled()?.clone(), tangent))
        };
        let results = function(arguments.iter().zip(tangents).map(pair).collect::<Result<_>>()?)?;
        let values =
            results.iter().map(|x| x.primal_at(level).settled().cloned()).collect::<Result<Vec<_>>>()?;
        let tangents = derivatives::or_zeros(
            &results.iter().map(|x| tangent_of(x, level)).collect::<Vec<_>>(),
            &values,
        )?;
        Ok((values, tangents))
    })
}
