//! The vjp of a gated recurrent layer.

use super::formula::{Formula, of};
use super::{Applied, Derivatives, zeros_like};
use crate::Tensor;
use crate::apply::{Results, apply_several};
use crate::ops::{self, Over, narrowed, reshaped};
use corten_base::{Gates, Primitive, Result, UnaryOp};

/// What each step began with.
fn before(first: &Tensor, all: &Tensor) -> Result<Tensor> {
    ops::concat(&[ops::expand_dims(first, &[0])?, narrowed(all, 0, 0, all.shape()[0] - 1)?], 0)
}

/// `g` is the cotangent of the hidden states, and `of_memory` that of an LSTM's last memory.
pub(super) fn pull(gates: Gates, at: Applied, g: &Tensor, of_memory: Option<Tensor>) -> Result<Derivatives> {
    let (previous, primitive) = (before(&at.inputs[3], at.output())?, Primitive::RecurrenceGradients(gates));
    let (weight, kept) = (&at.inputs[1], &at.outputs[1]);
    let (given, hidden, mixed, memory) = match gates {
        Gates::Gru => {
            let [given, hidden, mixed] = apply_several(&primitive, &[g, weight, kept, &previous])?;
            (given, hidden, mixed, None)
        }
        Gates::Lstm => {
            let of_memory = of_memory.map_or_else(|| zeros_like(&at.inputs[4]), Ok)?;
            let [given, hidden, memory] =
                apply_several(&primitive, &[g, weight, kept, &at.inputs[4], &of_memory])?;
            (given.clone(), hidden, given, Some(memory))
        }
    };
    let mixed = ops::flatten(&mixed, 0, 1)?;
    let of_weight = of(&mixed).transposed().dot(of(&ops::flatten(&previous, 0, 1)?)).0?;
    Ok([given, of_weight, ops::sum(&mixed, Over::axes(&[0]))?, hidden]
        .into_iter()
        .chain(memory)
        .map(Some)
        .collect())
}

/// [`Primitive::RecurrenceGradients`] from separate operations. Only what the next step needs is done step by step.
pub(super) fn gradients_composite(gates: Gates, inputs: &[&Tensor]) -> Result<Results> {
    let (g, weight, kept) = (inputs[0], inputs[1], ops::split(inputs[2], gates.count() as i64 + 1, 2)?);
    let &[steps, batch, size] = g.shape() else { unreachable!("inference gives three axes") };
    let side_by_side = |parts: Vec<Formula>| {
        ops::stack(&parts.into_iter().map(|part| part.0).collect::<Result<Vec<_>>>()?, 2)
    };
    // A step's own part of an array, and what its gates get from a cotangent of the state.
    let step_of = |x: &Tensor, step: usize| reshaped(&narrowed(x, 0, step, 1)?, &x.shape()[1..]);
    let shared_out = |slopes: &Tensor, step: usize, cotangent: &Tensor| {
        let product = ops::mul(&step_of(slopes, step)?, &reshaped(cotangent, &[batch, 1, size])?)?;
        reshaped(&product, &[batch, slopes.shape()[2] * size])
    };
    let (of_sigmoid, of_tanh) = (|y: &Tensor| (1.0 - of(y)) * y, |y: &Tensor| 1.0 - of(y).square());
    let (mut hidden, mut mixed) = (zeros_like(&step_of(g, 0)?)?, Vec::new());
    let in_order = |mut steps: Vec<Tensor>| {
        steps.reverse();
        ops::stack(&steps, 0)
    };
    if let [input, forget, cell, output, memories] = &kept[..] {
        let squashed = &ops::unary(UnaryOp::Tanh, memories)?;
        let (to_memory, to_output) = ((of_tanh(squashed) * output).0?, (of_sigmoid(output) * squashed).0?);
        let slopes = side_by_side(vec![
            of_sigmoid(input) * cell,
            of_sigmoid(forget) * &before(inputs[3], memories)?,
            of_tanh(cell) * input,
        ])?;
        let mut memory = inputs[4].clone();
        for step in (0..steps).rev() {
            hidden = ops::add(&hidden, &step_of(g, step)?)?;
            memory = (of(&hidden) * &step_of(&to_memory, step)? + &memory).0?;
            let own = ops::concat(
                &[shared_out(&slopes, step, &memory)?, ops::mul(&hidden, &step_of(&to_output, step)?)?],
                1,
            )?;
            (memory, hidden) = (ops::mul(&memory, &step_of(forget, step)?)?, ops::matmul(&own, weight)?);
            mixed.push(own);
        }
        Ok([in_order(mixed)?, hidden, memory].into_iter().collect())
    } else {
        let (reset, update, candidate, recalled) = (&kept[0], &kept[1], &kept[2], &kept[3]);
        let to_new = &(of_tanh(candidate) * (1.0 - of(update))).0?;
        let (to_reset, to_update) = (
            &(of_sigmoid(reset) * recalled * to_new).0?,
            &(of_sigmoid(update) * (of(inputs[3]) - candidate)).0?,
        );
        let (slopes, mut hiddens) =
            (side_by_side(vec![of(to_reset), of(to_update), of(to_new) * reset])?, Vec::new());
        for step in (0..steps).rev() {
            let whole = ops::add(&hidden, &step_of(g, step)?)?;
            let own = shared_out(&slopes, step, &whole)?;
            hidden = (of(&whole) * &step_of(update, step)? + of(&own).dot(of(weight))).0?;
            mixed.push(own);
            hiddens.push(whole);
        }
        let mixed = in_order(mixed)?;
        let given =
            ops::concat(&[narrowed(&mixed, 2, 0, 2 * size)?, ops::mul(&in_order(hiddens)?, to_new)?], 2)?;
        Ok([given, hidden, mixed].into_iter().collect())
    }
}
