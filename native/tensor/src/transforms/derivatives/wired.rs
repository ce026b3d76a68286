//! A product with regenerated connections is linear in its input, and in its offset and scale together.

use super::formula::of;
use super::{or_zeros, total};
use crate::Tensor;
use crate::apply::apply;
use corten_base::{Primitive, Result, WeightLaw, Wiring};

fn product(wiring: Wiring, events: bool, inputs: [&Tensor; 3]) -> Result<Tensor> {
    apply(&Primitive::WiredProduct { wiring, events }, &inputs)
}

/// What the offset (input 1) or the scale (input 2) multiplies.
fn term(wiring: Wiring, events: bool, inputs: &[&Tensor], input: usize) -> Result<Tensor> {
    let (zero, one) = (Tensor::scalar(0, inputs[1].dtype())?, Tensor::scalar(1, inputs[1].dtype())?);
    match input {
        1 => product(Wiring { law: WeightLaw::Constant, ..wiring }, events, [inputs[0], &one, &zero]),
        _ => product(wiring, events, [inputs[0], &zero, &one]),
    }
}

pub(super) fn twin(wiring: Wiring, events: bool, inputs: &[&Tensor]) -> Result<Tensor> {
    let of_offset = of(&term(wiring, events, inputs, 1)?) * inputs[1];
    match wiring.law {
        WeightLaw::Constant => of_offset.0,
        _ => (of_offset + of(&term(wiring, events, inputs, 2)?) * inputs[2]).0,
    }
}

pub(super) fn pull(
    wiring: Wiring,
    events: bool,
    inputs: &[Tensor],
    input: usize,
    g: &Tensor,
) -> Result<Tensor> {
    match input {
        0 => product(wiring.transposed(), false, [g, &inputs[1], &inputs[2]]),
        _ => (of(g) * &term(wiring, events, &[&inputs[0], &inputs[1]], input)?).0,
    }
}

pub(super) fn push(
    wiring: Wiring,
    events: bool,
    inputs: &[Tensor],
    tangents: &[Option<Tensor>],
) -> Result<Option<Tensor>> {
    let of_input =
        tangents[0].as_ref().map(|tangent| product(wiring, false, [tangent, &inputs[1], &inputs[2]]));
    let of_weights = tangents[1..].iter().any(Option::is_some).then(|| {
        let weights = or_zeros(&tangents[1..], &inputs[1..])?;
        product(wiring, events, [&inputs[0], &weights[0], &weights[1]])
    });
    total([of_input.transpose()?, of_weights.transpose()?])
}
