//! A loop with a known number of turns, which reads and writes one slice of some arrays in each.

use super::body::Body;
use super::effects::{self, Effects};
use super::{Control, Layer, Watch, check_carried, has_derivative, marked, settle, spread, with_rule};
use crate::apply::apply_in_place;
use crate::program::{self, Traced};
use crate::transforms::Function;
use crate::transforms::custom::{self, Pull};
use crate::transforms::derivatives::{self, Derivatives, zeros_like};
use crate::transforms::frames::{self, Level};
use crate::{Tensor, ops};
use corten_base::shape::{checked_size, join};
use corten_base::{Place, Primitive, Result, Span, ensure, invalid};
use std::sync::Arc;

const OP: &str = "scan";

/// Runs the body for each position along the first axis of the `sliced` arrays, or else `length` times. It gets the
/// carried values and that position's slices, and returns the next carried values and any outputs. The results are
/// the last carried values, and the outputs stacked along a new first axis.
pub fn scan(
    body: impl Function,
    initial: &[Tensor],
    sliced: &[Tensor],
    length: Option<usize>,
) -> Result<Vec<Tensor>> {
    let first_len = sliced.first().and_then(|x| x.shape().first().copied());
    let length = length
        .or(first_len)
        .ok_or_else(|| invalid!(OP, "needs a number of turns, or an array with an axis to go along"))?;
    for (position, x) in sliced.iter().enumerate() {
        ensure!(
            x.shape().first() == Some(&length),
            OP,
            "there are {length} turns, but scanned array {position} is {x:?}"
        );
    }
    Turns { length, is_reversed: false }.scan(body, initial, sliced)
}

#[derive(Clone, Copy)]
struct Turns {
    length: usize,
    is_reversed: bool,
}

impl Turns {
    fn scan(self, body: impl Function, initial: &[Tensor], sliced: &[Tensor]) -> Result<Vec<Tensor>> {
        let arguments = |carried: &[Tensor], sliced: &[Tensor]| -> Vec<Tensor> {
            let slice = |x: &Tensor| {
                Tensor::absent(x.dtype(), &x.shape()[1..], x.place().with_axis(|axis| axis.checked_sub(1)))
            };
            carried.iter().cloned().chain(sliced.iter().map(slice)).collect()
        };
        let function = program::stage(body, &arguments(initial, sliced))?;
        let (results, effects) = (function.result_types(), Effects::of(&[&function]));
        check_carried(OP, initial, &results[..initial.len().min(results.len())])?;
        for output in &results[initial.len()..] {
            checked_size(OP, &join(&[&[self.length], output.shape()]))?;
        }
        let (carried, mut sliced, mut captured) =
            (effects.state_before(initial)?, sliced.to_vec(), Vec::new());
        if effects::draws(&function) {
            // In the order in which a plain loop would draw them.
            sliced.push(frames::draw_keys(&[self.length, effects.keys])?);
        }
        let body = Body::trace(
            |all: Vec<Tensor>| effects.call(&function, &all),
            &arguments(&carried, &sliced),
            &mut captured,
            false,
        )?;
        let step = Scan { body, turns: self, carried: carried.len(), sliced: sliced.len() };
        Ok(effects.finish(super::apply(Arc::new(step), [carried, sliced, captured].concat())?))
    }
}

/// The operands are so many carried values, so many sliced ones, and then those that the body captured.
struct Scan {
    body: Body,
    turns: Turns,
    carried: usize,
    sliced: usize,
}

impl Scan {
    fn parts<'a, T>(&self, operands: &'a [T]) -> [&'a [T]; 3] {
        let (carried, rest) = operands.split_at(self.carried);
        [carried, &rest[..self.sliced], &rest[self.sliced..]]
    }

    fn pull_turn(
        &self,
        inputs: &[Tensor],
        cotangents: &[Option<Tensor>],
        wanted: &[bool],
    ) -> Result<Derivatives> {
        derivatives::recompute(|all| self.body.run(all), inputs, cotangents, wanted)
    }

    /// Which of the carried values the derivative of a turn reads. Only those are kept for every turn.
    fn read_by_derivative(&self, wanted: &[bool]) -> Vec<bool> {
        let (program, every) = (self.body.program(), vec![true; self.carried]);
        let pull = |all: Vec<Tensor>| {
            let (inputs, cotangents) = all.split_at(wanted.len());
            Ok(self.pull_turn(inputs, &custom::present(cotangents), wanted)?.into_iter().flatten().collect())
        };
        // A caller's own rule must not run before its gradient is asked for.
        let traced = program
            .has_only_primitives()
            .then(|| program::stage(pull, &[program.input_types(), program.result_types()].concat()));
        let Some(Ok(pulled)) = traced else { return every };
        let program = &pulled.traced.program;
        program.reaching(&vec![true; program.result_types().len()], |_| true)[..self.carried].to_vec()
    }

    /// A scan the other way, which computes each turn again from the `kept` values that it started with. It carries
    /// the cotangents of the carried values, and the sums of those of the captured ones.
    fn pull(&self, pull: Pull, kept: &[Tensor], is_kept: &[bool]) -> Result<Derivatives> {
        let mut is_active = pull.wanted.to_vec();
        settle(&mut is_active, self.carried, |marks| self.body.reached(marks, has_derivative));
        let mut has_cotangent: Vec<bool> = pull.cotangents.iter().map(Option::is_some).collect();
        let reaching = settle(&mut has_cotangent, self.carried, |marks| {
            self.body.program().reaching(marks, has_derivative)
        });
        is_active.iter_mut().zip(reaching).for_each(|(is_active, reaches)| *is_active &= reaches);
        if self.turns.length == 0 {
            return Ok(
                [&pull.cotangents[..self.carried], &vec![None; pull.inputs.len() - self.carried]].concat()
            );
        }

        let ([initial, sliced, captured], [active_carried, active_sliced, active_captured]) =
            (self.parts(pull.inputs), self.parts(&is_active));
        let (of_carried, of_outputs) = pull.cotangents.split_at(self.carried);
        let mut totals: Vec<Tensor> =
            marked(derivatives::or_zeros(of_carried, initial)?, active_carried).collect();
        for x in marked(captured, active_captured) {
            totals.push(zeros_like(x)?);
        }
        let turn = |all: Vec<Tensor>| {
            let all = &mut all.into_iter();
            let (mut cotangents, sums) = (spread(all, active_carried), spread(all, active_captured));
            let carried = spread(all, is_kept)
                .into_iter()
                .zip(initial)
                .map(|(kept, unread)| kept.unwrap_or_else(|| unread.clone()));
            let inputs: Vec<Tensor> =
                carried.chain(all.take(self.sliced)).chain(captured.iter().cloned()).collect();
            cotangents.extend(spread(all, &has_cotangent[self.carried..]));
            let pulled = self.pull_turn(&inputs, &cotangents, &is_active)?;
            let filled =
                |(pulled, x): (&Option<Tensor>, &Tensor)| pulled.clone().map_or_else(|| zeros_like(x), Ok);
            let ([carried, slices, _], [to_carried, to_slices, to_captured]) =
                (self.parts(&inputs), self.parts(&pulled));
            let sums = sums
                .into_iter()
                .zip(to_captured)
                .filter_map(|(sum, term)| derivatives::total([sum, term.clone()]).transpose());
            let to_carried = marked(to_carried.iter().zip(carried), active_carried).map(filled);
            to_carried
                .chain(sums)
                .chain(marked(to_slices.iter().zip(slices), active_sliced).map(filled))
                .collect()
        };
        let read: Vec<Tensor> =
            kept.iter().chain(sliced).chain(of_outputs.iter().flatten()).cloned().collect();
        let backwards = Turns { is_reversed: !self.turns.is_reversed, ..self.turns };
        let results = &mut backwards.scan(turn, &totals, &read)?.into_iter();
        let (to_carried, to_captured) = (spread(results, active_carried), spread(results, active_captured));
        Ok([to_carried, spread(results, active_sliced), to_captured].concat())
    }
}

impl Control for Scan {
    fn name(&self) -> &'static str {
        if self.turns.is_reversed { "scanBackwards" } else { OP }
    }

    fn bodies(&self) -> Vec<(&'static str, &Traced)> {
        vec![("body", &self.body.traced)]
    }

    fn result_types(&self) -> Vec<Tensor> {
        let mut types = self.body.program().result_types();
        for output in &mut types[self.carried..] {
            *output = Tensor::absent(
                output.dtype(),
                &join(&[&[self.turns.length], output.shape()]),
                Place::On(output.device()),
            );
        }
        types
    }

    fn run(&self, mut carried: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let (Turns { length, is_reversed }, others) = (self.turns, carried.split_off(self.carried));
        let (sliced, captured) = others.split_at(self.sliced);
        let sliced = sliced.iter().map(crate::sparse::to_dense).collect::<Result<Vec<_>>>()?;
        let zeros = |like: &Tensor| like.beside(|| ops::zeros(like.shape(), like.dtype()));
        let mut stacks = self.result_types()[self.carried..].iter().map(zeros).collect::<Result<Vec<_>>>()?;
        let mut watch = Watch::start();
        for at in (0..length).map(|turn| if is_reversed { length - 1 - turn } else { turn }) {
            watch.check(OP)?;
            for x in &sliced {
                carried.push(ops::reshaped(&ops::narrowed(x, 0, at, 1)?, &x.shape()[1..])?);
            }
            carried.extend_from_slice(captured);
            carried = self.body.run(carried)?;
            for (stack, output) in stacks.iter_mut().zip(carried.drain(self.carried..)) {
                let mut spans = ops::whole_spans(stack.shape());
                spans[0] = Span::range(at, 1);
                let output = ops::to_device(
                    &ops::reshaped(&crate::sparse::to_dense(&output)?, &join(&[&[1], output.shape()]))?,
                    stack.device(),
                )?;
                apply_in_place(&Primitive::SliceUpdate(spans), stack, &[&output])?;
            }
        }
        carried.extend(stacks);
        Ok(carried)
    }

    fn lift(&self, layer: Layer, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut marks = layer.marks(operands);
        let of_results =
            settle(&mut marks, self.carried, |marks| self.body.reached(marks, |x| layer.covers(x)));
        let ([initial, sliced, captured], [of_initial, of_sliced, of_captured]) =
            (self.parts(operands), self.parts(&marks));
        let (initial, captured) = (layer.peel(initial, of_initial)?, layer.peel(captured, of_captured)?);
        let body = |parts: Vec<Tensor>| {
            layer.call(|all| self.body.run(all), [parts, captured].concat(), [&marks, &of_results])
        };
        let mut carried =
            self.turns.scan(body, &initial, &layer.swapped(layer.peel(sliced, of_sliced)?, of_sliced)?)?;
        let outputs = layer.swapped(carried.split_off(initial.len()), &of_results[self.carried..])?;
        Ok(layer.wrap([carried, outputs].concat(), &of_results))
    }

    fn record(self: Arc<Self>, level: Level, operands: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut wanted: Vec<bool> = operands.iter().map(|x| x.level() == level).collect();
        let count = settle(&mut wanted, self.carried, |marks| self.body.reached(marks, has_derivative)).len();
        let (is_kept, primals) = (self.read_by_derivative(&wanted), custom::primals(level, operands));
        let [initial, sliced, captured] = self.parts(&primals);
        let keeping = |arguments: Vec<Tensor>| {
            let mut results = self.body.run([&arguments, captured].concat())?;
            results.extend(marked(arguments, &is_kept));
            Ok(results)
        };
        let mut results = self.turns.scan(keeping, initial, sliced)?;
        let kept = results.split_off(count);
        Ok(with_rule(level, operands, results, Arc::new(move |pull: Pull| self.pull(pull, &kept, &is_kept))))
    }
}
