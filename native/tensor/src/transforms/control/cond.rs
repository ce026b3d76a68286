//! A choice between two functions.

use super::body::Body;
use super::effects::{self, Effects};
use super::layer::{chosen, with_stand_ins};
use super::{Control, Layer, holds, marked, predicate, spread, with_rule};
use crate::Tensor;
use crate::ops::{self, Over};
use crate::program::{self, Traced};
use crate::transforms::Function;
use crate::transforms::custom::{self, Pull};
use crate::transforms::derivatives::{self, Derivatives};
use crate::transforms::frames::{self, Level};
use corten_base::shape::join;
use corten_base::{Result, UnaryOp, ensure};
use std::sync::Arc;

const OP: &str = "cond";

/// Calls one of the functions on the arguments. If the condition is not known yet, or differs between examples, both
/// are traced, and must give results of the same types.
pub fn cond(
    condition: &Tensor,
    if_true: impl Function,
    if_false: impl Function,
    arguments: &[Tensor],
) -> Result<Vec<Tensor>> {
    let condition = predicate(OP, condition)?;
    if condition.concrete().is_ok() {
        return if holds(&condition)? { if_true(arguments.to_vec()) } else { if_false(arguments.to_vec()) };
    }
    let functions = [
        &program::stage_branch(if_true, arguments, true)?,
        &program::stage_branch(if_false, arguments, true)?,
    ];
    let [first, second] = functions.map(|function| function.result_types());
    ensure!(
        first.len() == second.len() && first.iter().zip(&second).all(|(a, b)| a.has_type_of(b)),
        OP,
        "one branch returns {first:?}, but the other {second:?}"
    );
    let effects = Effects::of(&functions);
    let (mut arguments, mut captured) = (effects.state_before(arguments)?, Vec::new());
    if functions.into_iter().any(effects::draws) {
        arguments.push(frames::draw_keys(&[effects.keys])?);
    }
    let mut body = |function| {
        Body::trace(|all: Vec<Tensor>| effects.call(function, &all), &arguments, &mut captured, true)
    };
    let step = Cond([body(functions[0])?, body(functions[1])?]);
    Ok(effects.finish(super::apply(Arc::new(step), [vec![condition], arguments, captured].concat())?))
}

/// The operands are the condition, and then those of the bodies.
struct Cond([Body; 2]);

impl Cond {
    /// Runs each branch on the whole batch if any example takes it, and lets each example choose its results.
    fn for_each_example(&self, layer: Layer, operands: &[Tensor], marks: &[bool]) -> Result<Vec<Tensor>> {
        let (types, mut parts) = (self.result_types(), layer.peel(operands, marks)?);
        let (conditions, marks, every) = (parts.remove(0), &marks[1..], &vec![true; types.len()]);
        let branch = |body: &Body, takers: &Tensor| {
            let taken = |parts| {
                layer.call(|all| body.run(all), with_stand_ins(takers, parts, marks)?, [marks, every])
            };
            let zeros = |like: &Tensor| {
                like.beside(|| ops::repeated(0, like.dtype(), &join(&[takers.shape(), like.shape()])))
            };
            cond(&ops::any(takers, Over::ALL)?, taken, |_| types.iter().map(zeros).collect(), &parts)
        };
        let (first, second) = (
            branch(&self.0[0], &conditions)?,
            branch(&self.0[1], &ops::unary(UnaryOp::LogicalNot, &conditions)?)?,
        );
        Ok(layer.wrap(
            first.iter().zip(&second).map(|(a, b)| chosen(&conditions, a, b)).collect::<Result<_>>()?,
            every,
        ))
    }

    fn pull(&self, pull: Pull) -> Result<Derivatives> {
        let (inputs, wanted) = (&pull.inputs[1..], &pull.wanted[1..]);
        let has_cotangent: Vec<bool> = pull.cotangents.iter().map(Option::is_some).collect();
        let pulled = |body: &Body, mut all: Vec<Tensor>| {
            let cotangents = spread(&mut all.split_off(inputs.len()).into_iter(), &has_cotangent);
            let pulled = derivatives::recompute(|all| body.run(all), &all, &cotangents, wanted)?;
            Ok(marked(derivatives::or_zeros(&pulled, &all)?, wanted).collect())
        };
        let all: Vec<Tensor> = inputs.iter().chain(pull.cotangents.iter().flatten()).cloned().collect();
        let results =
            cond(&pull.inputs[0], |all| pulled(&self.0[0], all), |all| pulled(&self.0[1], all), &all)?;
        Ok(spread(&mut results.into_iter(), pull.wanted))
    }
}

impl Control for Cond {
    fn name(&self) -> &'static str {
        OP
    }

    fn bodies(&self) -> Vec<(&'static str, &Traced)> {
        vec![("if true", &self.0[0].traced), ("if false", &self.0[1].traced)]
    }

    fn result_types(&self) -> Vec<Tensor> {
        self.0[0].program().result_types()
    }

    fn run(&self, mut operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.0[usize::from(!holds(&operands.remove(0))?)].run(operands)
    }

    fn lift(&self, layer: Layer, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let marks = layer.marks(operands);
        if marks[0] {
            return self.for_each_example(layer, operands, &marks);
        }
        let [first, second] = self.0.each_ref().map(|body| body.reached(&marks[1..], |x| layer.covers(x)));
        let of_results: Vec<bool> = first.into_iter().zip(second).map(|(a, b)| a || b).collect();
        let branch = |body: &Body, parts| layer.call(|all| body.run(all), parts, [&marks[1..], &of_results]);
        let parts = layer.peel(&operands[1..], &marks[1..])?;
        Ok(layer.wrap(
            cond(&operands[0], |parts| branch(&self.0[0], parts), |parts| branch(&self.0[1], parts), &parts)?,
            &of_results,
        ))
    }

    fn record(self: Arc<Self>, level: Level, operands: &[&Tensor]) -> Result<Vec<Tensor>> {
        let results = super::apply(self.clone(), custom::primals(level, operands))?;
        Ok(with_rule(level, operands, results, Arc::new(move |pull: Pull| self.pull(pull))))
    }
}
