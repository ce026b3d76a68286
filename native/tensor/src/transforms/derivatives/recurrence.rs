//! The vjp of a gated recurrent layer. Only what the next step needs is done step by step.

use super::formula::{Formula, of};
use super::{Applied, Derivatives, zeros_like};
use crate::Tensor;
use crate::ops::{self, Over, narrowed, reshaped};
use corten_base::{Gates, Result, UnaryOp};

/// `g` is the cotangent of the hidden states, and `of_memory` that of an LSTM's last memory.
pub(super) fn pull(gates: Gates, at: Applied, g: &Tensor, of_memory: Option<Tensor>) -> Result<Derivatives> {
    let (&[steps, batch, size], weight) = (g.shape(), &at.inputs[1]) else {
        unreachable!("inference gives three axes")
    };
    let (width, kept) = (gates.count() * size, ops::split(&at.outputs[1], gates.count() as i64 + 1, 2)?);
    let before = |first: &Tensor, all: &Tensor| {
        ops::concat(&[ops::expand_dims(first, &[0])?, narrowed(all, 0, 0, steps - 1)?], 0)
    };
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
    let (previous, mut hidden, mut mixed) =
        (before(&at.inputs[3], at.output())?, zeros_like(&at.inputs[3])?, Vec::new());
    let in_order = |mut steps: Vec<Tensor>| {
        steps.reverse();
        ops::stack(&steps, 0)
    };
    let (given, mixed, memory) = if let [input, forget, cell, output, memories] = &kept[..] {
        let squashed = &ops::unary(UnaryOp::Tanh, memories)?;
        let (to_memory, to_output) = ((of_tanh(squashed) * output).0?, (of_sigmoid(output) * squashed).0?);
        let slopes = side_by_side(vec![
            of_sigmoid(input) * cell,
            of_sigmoid(forget) * &before(&at.inputs[4], memories)?,
            of_tanh(cell) * input,
        ])?;
        let mut memory = of_memory.map_or_else(|| zeros_like(&at.inputs[4]), Ok)?;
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
        let mixed = in_order(mixed)?;
        (mixed.clone(), mixed, Some(memory))
    } else {
        let (reset, update, candidate, recalled) = (&kept[0], &kept[1], &kept[2], &kept[3]);
        let to_new = &(of_tanh(candidate) * (1.0 - of(update))).0?;
        let (to_reset, to_update) = (
            &(of_sigmoid(reset) * recalled * to_new).0?,
            &(of_sigmoid(update) * (of(&previous) - candidate)).0?,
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
        (
            ops::concat(&[narrowed(&mixed, 2, 0, 2 * size)?, ops::mul(&in_order(hiddens)?, to_new)?], 2)?,
            mixed,
            None,
        )
    };
    let mixed = reshaped(&mixed, &[steps * batch, width])?;
    let of_weight = of(&mixed).transposed().dot(of(&reshaped(&previous, &[steps * batch, size])?)).0?;
    Ok([given, of_weight, ops::sum(&mixed, Over::axes(&[0]))?, hidden]
        .into_iter()
        .chain(memory)
        .map(Some)
        .collect())
}
