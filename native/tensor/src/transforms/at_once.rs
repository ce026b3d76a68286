//! Operations that are composed of elementwise ones, run as one pass over large arrays.

use super::custom::{self, Pull};
use super::derivatives::{self, Derivatives};
use super::tracer::{self, Handler};
use crate::Tensor;
use crate::program::{self, Formula};
use corten_base::Result;
use parking_lot::RwLock;
use smallvec::SmallVec;
use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

/// With fewer elements, tracing a function costs more than its passes.
const FEWEST: usize = 1 << 17;

/// The same for one that has been traced, and only needs its kernel started.
const FEWEST_IF_KEPT: usize = 1 << 13;

/// Two passes in the cache are quicker than starting it.
const FEWEST_FOR_TWO_STEPS: usize = 1 << 16;

/// A function, and for each input its dtype and whether it has axes. The source has only so many of these.
type Signature = (TypeId, SmallVec<[(u8, bool); 6]>);

static FORMULAS: RwLock<BTreeMap<Signature, Option<Arc<Formula>>>> = RwLock::new(BTreeMap::new());

fn are_worth_fusing<'a>(mut inputs: impl Iterator<Item = &'a Tensor> + Clone) -> bool {
    inputs.clone().any(|x| x.size() >= FEWEST)
        && inputs.all(|x| x.is_dense() || x.is_plain() && x.place().is_gpu())
}

/// Gives what an elementwise function does, which must not look at shapes. Its gradient is one pass too, and keeps only
/// the inputs. A function that captures nothing is traced once for all calls, so settings are best passed as inputs.
pub fn at_once(
    inputs: &[Tensor],
    function: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    if size_of_val(&function) == 0
        && inputs.iter().any(|x| x.size() >= FEWEST_IF_KEPT)
        && inputs.iter().all(Tensor::is_dense)
        && let Some(formula) = kept(type_of(&function), &function, inputs)
        && (formula.steps() > 2 || inputs.iter().any(|x| x.size() >= FEWEST_FOR_TWO_STEPS))
        && let Some(result) = formula.run(inputs)?
    {
        return Ok(result);
    }
    if inputs.iter().all(|x| x.size() < FEWEST) {
        function(inputs)
    } else {
        with_gradient(inputs, Arc::new(function))
    }
}

fn type_of<T: 'static>(_: &T) -> TypeId {
    TypeId::of::<T>()
}

fn kept(
    id: TypeId,
    function: &dyn Fn(&[Tensor]) -> Result<Tensor>,
    inputs: &[Tensor],
) -> Option<Arc<Formula>> {
    let signature = (id, inputs.iter().map(|x| (x.dtype() as u8, x.rank() > 0)).collect());
    if let Some(known) = FORMULAS.read().get(&signature) {
        return known.clone();
    }
    // A failure may be this call's own, such as a lack of memory, and shows again in the steps.
    let formula = Formula::new(|all: Vec<Tensor>| Ok(vec![function(&all)?]), inputs).ok()?.map(Arc::new);
    FORMULAS.write().insert(signature, formula.clone());
    formula
}

/// [`at_once`] for a function of one array.
pub fn map_at_once(
    x: &Tensor,
    function: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    at_once(std::slice::from_ref(x), move |all| function(&all[0]))
}

/// Maps a result's cotangent to the input's. It must be linear.
pub(crate) type Transpose = Box<dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync>;

/// Runs a kernel on a dense array that at most one reverse pass follows, and tells it whether one does. None for other
/// arrays, and where the kernel declines.
pub(crate) fn with_pullback(
    x: &Tensor,
    kernel: impl FnOnce(&Tensor, bool) -> Result<Option<(Tensor, Transpose)>>,
) -> Result<Option<Tensor>> {
    let (settled, handler) = tracer::innermost([x])?;
    let level = if let Some(Handler::Reverse(level)) = handler { Some(level) } else { None };
    let primal = level.map_or(settled[0], |level| settled[0].primal_at(level));
    let computed = if primal.is_dense() { kernel(primal, level.is_some())? } else { None };
    let Some((result, pullback)) = computed else { return Ok(None) };
    let Some(level) = level else { return Ok(Some(result)) };
    let rule = move |pull: Pull| Ok(vec![pull.cotangents[0].as_ref().map(&pullback).transpose()?]);
    Ok(custom::with_rule(level, &settled, vec![result], Arc::new(rule)).pop())
}

type Composite = Arc<dyn Fn(&[Tensor]) -> Result<Tensor> + Send + Sync>;

fn with_gradient(inputs: &[Tensor], function: Composite) -> Result<Tensor> {
    let (settled, handler) = tracer::innermost(inputs)?;
    let forward = |inputs: &[Tensor]| {
        Ok(fused(inputs, &|all| Ok(vec![Some(function(all)?)]))?.remove(0).expect("just given"))
    };
    let Some(Handler::Reverse(level)) = handler else { return forward(inputs) };
    let primals = custom::primals(level, &settled);
    if !are_worth_fusing(primals.iter()) {
        return function(inputs);
    }
    let result = forward(&primals)?;
    if !result.dtype().is_inexact() {
        return Ok(result);
    }
    let rule = move |pull: Pull| {
        let all = [pull.inputs, &derivatives::or_zeros(pull.cotangents, pull.outputs)?].concat();
        fused(&all, &|all| {
            let (inputs, cotangent) = all.split_at(pull.inputs.len());
            derivatives::recompute(
                |inputs: Vec<Tensor>| Ok(vec![function(&inputs)?]),
                inputs,
                &custom::present(cotangent),
                pull.wanted,
            )
        })
    };
    Ok(custom::with_rule(level, &settled, vec![result], Arc::new(rule)).remove(0))
}

/// Runs a function as a program where that is quicker. An input that is only a type is handed on as it is.
pub(super) fn fused(
    inputs: &[Tensor],
    function: &dyn Fn(&[Tensor]) -> Result<Derivatives>,
) -> Result<Derivatives> {
    let present = || inputs.iter().filter(|x| !x.is_absent());
    if !are_worth_fusing(present()) {
        return function(inputs);
    }
    let (arguments, mut are_given): (Vec<Tensor>, _) = (present().cloned().collect(), Vec::new());
    let traced = |arguments: Vec<Tensor>| {
        let mut arguments = arguments.into_iter();
        let all: Vec<Tensor> = inputs
            .iter()
            .filter_map(|x| if x.is_absent() { Some(x.clone()) } else { arguments.next() })
            .collect();
        let results = function(&all)?;
        are_given.extend(results.iter().map(Option::is_some));
        Ok(results.into_iter().flatten().collect())
    };
    // The transforms around this may leave no room for another.
    let Ok(staged) = program::stage(traced, &arguments) else { return function(inputs) };
    let mut results = staged.traced.run(staged.inputs(&arguments)?)?.into_iter();
    Ok(are_given.into_iter().map(|is_given| if is_given { results.next() } else { None }).collect())
}
