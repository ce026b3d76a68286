//! Loops and conditionals whose functions are traced once.
//!
//! Each is one step of a program. Under `vmap` or a derivative it becomes another such step, whose functions are the
//! transforms of its own, so nothing is ever unrolled.

mod body;
mod cond;
mod effects;
mod layer;
mod scan;
mod while_loop;

pub use cond::cond;
pub use scan::scan;
pub use while_loop::while_loop;

use super::custom::with_rule;
use super::frames::Level;
use super::tracer::{self, Handler};
use crate::program::{self, Action, Traced};
use crate::{Tensor, ops};
use corten_base::{DType, Error, Result, ensure};
use layer::Layer;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub(crate) trait Control: Send + Sync {
    fn name(&self) -> &'static str;

    /// Each with its role.
    fn bodies(&self) -> Vec<(&'static str, &Traced)>;

    fn result_types(&self) -> Vec<Tensor>;

    /// On operands that are not traced.
    fn run(&self, operands: Vec<Tensor>) -> Result<Vec<Tensor>>;

    /// On operands of which some have examples or tangents.
    fn lift(&self, layer: Layer, operands: &[Tensor]) -> Result<Vec<Tensor>>;

    /// On operands of which some are recorded for reverse derivatives at this level.
    fn record(self: Arc<Self>, level: Level, operands: &[&Tensor]) -> Result<Vec<Tensor>>;
}

/// What `apply` is to a primitive.
pub(crate) fn apply(control: Arc<dyn Control>, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    if operands.iter().all(|x| x.tracer().is_none()) {
        return control.run(operands);
    }
    let (operands, handler) = tracer::innermost(&operands)?;
    let owned = || operands.iter().copied().cloned().collect::<Vec<_>>();
    match handler {
        None => control.run(owned()),
        Some(Handler::Reverse(level)) => control.record(level, &operands),
        Some(Handler::Forward(level)) => control.lift(Layer::Tangents(level), &owned()),
        Some(Handler::Batch(level, size)) => control.lift(Layer::Examples(level, size), &owned()),
        Some(Handler::Stage(level)) => {
            let types = control.result_types();
            Ok(program::record_step(level, Action::Control(control), &operands, &types))
        }
    }
}

/// Spreads marks from the first `carries` of a loop's inputs to its results and back, until they stay as they are.
/// Returns the marks of the other side.
fn settle(marks: &mut [bool], carries: usize, across: impl Fn(&[bool]) -> Vec<bool>) -> Vec<bool> {
    loop {
        let (mut other, mut has_grown) = (across(marks), false);
        for (mark, other) in marks.iter_mut().zip(&mut other).take(carries) {
            has_grown |= *other && !*mark;
            *mark |= *other;
            *other = *mark;
        }
        if !has_grown {
            return other;
        }
    }
}

fn has_derivative(x: &Tensor) -> bool {
    x.dtype().is_inexact()
}

fn marked<'a, T>(
    values: impl IntoIterator<Item = T> + 'a,
    marks: &'a [bool],
) -> impl Iterator<Item = T> + 'a {
    values.into_iter().zip(marks).filter_map(|(value, &is_marked)| is_marked.then_some(value))
}

/// The opposite of [`marked`].
fn spread(values: &mut impl Iterator<Item = Tensor>, marks: &[bool]) -> Vec<Option<Tensor>> {
    marks.iter().map(|&is_marked| if is_marked { values.next() } else { None }).collect()
}

/// A condition as a boolean of rank 0.
fn predicate(op: &'static str, x: &Tensor) -> Result<Tensor> {
    ensure!(
        x.size() == 1,
        op,
        "the condition must have one element, not {x:?}: use where to choose by element"
    );
    ops::cast(&ops::reshaped(x, &[])?, DType::Bool)
}

fn holds(predicate: &Tensor) -> Result<bool> {
    Ok(predicate.item()?.to::<u8>() != 0)
}

/// Refuses a loop whose next turn would get other types than its first.
fn check_carried(op: &'static str, initial: &[Tensor], next: &[Tensor]) -> Result<()> {
    ensure!(
        initial.len() == next.len(),
        op,
        "the loop carries {} arrays, but its body returns {}",
        initial.len(),
        next.len()
    );
    for (position, (initial, next)) in initial.iter().zip(next).enumerate() {
        ensure!(
            initial.has_type_of(next),
            op,
            "carried array {position} starts as {initial:?}, but the body makes it {next:?}"
        );
    }
    Ok(())
}

static INTERRUPT_CHECK: OnceLock<fn() -> bool> = OnceLock::new();

/// A running loop asks this now and then whether its thread has been told to stop. It can be set once.
pub fn set_interrupt_check(is_interrupted: fn() -> bool) {
    let _ = INTERRUPT_CHECK.set(is_interrupted);
}

/// Lets a loop be interrupted. It holds when the loop last asked.
pub struct Watch(Instant);

impl Watch {
    pub fn start() -> Watch {
        Watch(Instant::now())
    }

    pub fn check(&mut self, op: &str) -> Result<()> {
        if self.0.elapsed() > Duration::from_millis(20) {
            *self = Watch::start();
            if INTERRUPT_CHECK.get().is_some_and(|is_interrupted| is_interrupted()) {
                return Err(Error::Trace(format!("{op}: the thread was interrupted")));
            }
        }
        Ok(())
    }
}
