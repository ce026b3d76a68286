//! A loop that runs as long as a condition holds.

use super::body::Body;
use super::effects::{self, Effects};
use super::layer::{chosen, with_stand_ins};
use super::{Control, Layer, Watch, check_carried, holds, predicate, settle, with_rule};
use crate::Tensor;
use crate::ops::{self, Over};
use crate::program::{self, Traced};
use crate::transforms::Function;
use crate::transforms::custom::{self, Pull};
use crate::transforms::frames::{self, Level};
use corten_base::{BinaryOp, DType, Error, Law, Primitive, Result, ensure};
use std::sync::Arc;

const OP: &str = "whileLoop";

/// Replaces the carried values with the body's results while the test, which returns one element, holds for them.
pub fn while_loop(test: impl Function, body: impl Function, initial: &[Tensor]) -> Result<Vec<Tensor>> {
    let checked = |carried: Vec<Tensor>| {
        let results = test(carried)?;
        ensure!(results.len() == 1, OP, "the condition must be one array, not {}", results.len());
        Ok(vec![predicate(OP, &results[0])?])
    };
    let (test, body) = (program::stage(checked, initial)?, program::stage(body, initial)?);
    ensure!(test.written.is_empty(), OP, "the condition cannot update a variable: do that in the body");
    check_carried(OP, initial, &body.result_types())?;
    let (effects, draws) = (Effects::of(&[&test, &body]), effects::draws(&test) || effects::draws(&body));
    let (mut carried, mut captured) = (effects.state_before(initial)?, Vec::new());
    let count = carried.len();
    if draws {
        // One key for the next turn's keys, then the body's, then the test's.
        let next = frames::draw_keys(&[])?;
        carried.extend([next, frames::draw_keys(&[effects.keys])?, frames::draw_keys(&[effects.keys])?]);
    }
    let with_keys = |all: &[Tensor], which: usize| {
        [&all[..count], all.get(count + which..=count + which).unwrap_or_default()].concat()
    };
    let tested = |all: Vec<Tensor>| Ok(effects.call(&test, &with_keys(&all, 2))?.pop().into_iter().collect());
    let turn = |all: Vec<Tensor>| {
        let mut results = effects.call(&body, &with_keys(&all, 1))?;
        results.extend(
            all.get(count).map(|key| next_keys(key, effects.keys)).transpose()?.into_iter().flatten(),
        );
        Ok(results)
    };
    let test = Body::trace(tested, &carried, &mut captured, false)?;
    let step =
        While { test, body: Body::trace(turn, &carried, &mut captured, false)?, carried: carried.len() };
    let mut results = super::apply(Arc::new(step), [carried, captured].concat())?;
    results.truncate(count);
    Ok(effects.finish(results))
}

/// How many turns there will be is not known, so each draws the keys of the next.
fn next_keys(key: &Tensor, count: usize) -> Result<[Tensor; 3]> {
    let draw = Primitive::Random { law: Law::Below(1 << 62), shape: [1 + 2 * count, 2][..].into() };
    let keys = ops::cast(&crate::apply::apply(&draw, &[key])?, DType::U64)?;
    let part = |first, len| ops::narrowed(&keys, 0, first, len);
    Ok([ops::reshaped(&part(0, 1)?, &[2])?, part(1, count)?, part(1 + count, count)?])
}

/// The operands are so many carried values, and then those that the functions captured.
struct While {
    test: Body,
    body: Body,
    carried: usize,
}

impl While {
    /// Goes on while the test is known to hold, and returns whether it is known to fail.
    fn turn_while_known(&self, operands: &mut Vec<Tensor>) -> Result<bool> {
        let (captured, mut watch) = (operands[self.carried..].to_vec(), Watch::start());
        loop {
            watch.check(OP)?;
            match self.test.run(operands.clone())?[0].concrete() {
                Ok(condition) if holds(condition)? => {}
                known => return Ok(known.is_ok()),
            }
            *operands = self.body.run(std::mem::take(operands))?;
            operands.extend_from_slice(&captured);
        }
    }

    /// Runs until every example has ended. One that has ended keeps its results, and repeats its last turn.
    fn for_each_example(&self, layer: Layer, operands: &[Tensor], marks: &[bool]) -> Result<Vec<Tensor>> {
        let (count, parts) = (self.carried, layer.peel(operands, marks)?);
        let test =
            |parts| Ok::<_, Error>(layer.call(|all| self.test.run(all), parts, [marks, &[true]])?.remove(0));
        let running = test(parts.clone())?;
        let safe = with_stand_ins(&running, parts.clone(), marks)?;
        let (fed, captured) = safe.split_at(count);
        let turn = |all: Vec<Tensor>| {
            let (running, results, fed) = (&all[0], &all[1..=count], &all[1 + count..]);
            let next =
                layer.call(|all| self.body.run(all), [fed, captured].concat(), [marks, &marks[..count]])?;
            let goes_on = ops::binary(BinaryOp::LogicalAnd, running, &test([&next, captured].concat())?)?;
            let results = next.iter().zip(results).map(|(next, old)| chosen(running, next, old));
            let fed = next.iter().zip(fed).map(|(next, old)| chosen(&goes_on, next, old));
            [Ok(goes_on.clone())].into_iter().chain(results).chain(fed).collect()
        };
        let any = |all: Vec<Tensor>| Ok(vec![ops::any(&all[0], Over::ALL)?]);
        let last = while_loop(any, turn, &[&[running][..], &parts[..count], fed].concat())?;
        Ok(layer.wrap(last[1..=count].to_vec(), &marks[..count]))
    }
}

impl Control for While {
    fn name(&self) -> &'static str {
        OP
    }

    fn bodies(&self) -> Vec<(&'static str, &Traced)> {
        vec![("condition", &self.test.traced), ("body", &self.body.traced)]
    }

    fn result_types(&self) -> Vec<Tensor> {
        self.body.program().result_types()
    }

    fn run(&self, mut operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.turn_while_known(&mut operands)?;
        operands.truncate(self.carried);
        Ok(operands)
    }

    fn lift(&self, layer: Layer, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let (count, mut marks) = (self.carried, layer.marks(operands));
        let of_results = settle(&mut marks, count, |marks| self.body.reached(marks, |x| layer.covers(x)));
        if self.test.reached(&marks, |x| layer.covers(x))[0] {
            marks[..count].fill(true);
            return self.for_each_example(layer, operands, &marks);
        }
        let captured = &layer.peel(&operands[count..], &marks[count..])?;
        let call = |function: &Body, parts: Vec<Tensor>, of_results: &[bool]| {
            layer.call(|all| function.run(all), [&parts[..], captured].concat(), [&marks, of_results])
        };
        let initial = layer.peel(&operands[..count], &marks[..count])?;
        let last = while_loop(
            |parts| call(&self.test, parts, &[false]),
            |parts| call(&self.body, parts, &of_results),
            &initial,
        )?;
        Ok(layer.wrap(last, &of_results))
    }

    /// Turns that are known to happen are recorded one by one. Going back through the others would need their number.
    fn record(self: Arc<Self>, level: Level, operands: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut operands: Vec<Tensor> = operands.iter().copied().cloned().collect();
        if self.turn_while_known(&mut operands)? {
            operands.truncate(self.carried);
            return Ok(operands);
        }
        let operands: Vec<&Tensor> = operands.iter().collect();
        let results = super::apply(self, custom::primals(level, &operands))?;
        let reason = "a reverse derivative needs the number of turns, which is not known inside compile, checkpoint, vmap or another loop: use scan, or jvp with no checkpoint";
        Ok(with_rule(
            level,
            &operands,
            results,
            Arc::new(move |_: Pull| Err(Error::Trace(format!("{OP}: {reason}")))),
        ))
    }
}
