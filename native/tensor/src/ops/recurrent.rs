//! Recurrent layers, with PyTorch's gates and DJL's order of parameters.

use super::*;
use crate::Tensor;
use corten_base::shape::Tuple;
use corten_base::{Result, UnaryOp, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Simple(UnaryOp),
    /// Gates: reset, update, new.
    Gru,
    /// Gates: input, forget, cell, output.
    Lstm,
}

#[derive(Clone, Copy)]
pub struct Recurrent {
    pub cell: Cell,
    pub biases: bool,
    pub layers: i64,
    /// Applied between layers.
    pub dropout: f64,
    pub bidirectional: bool,
    pub batch_first: bool,
}

/// A weight and its bias.
type Affine<'a> = (&'a Tensor, Option<&'a Tensor>);

fn project(x: &Tensor, (weight, bias): Affine, residual: Option<&Tensor>) -> Result<Tensor> {
    linear(x, weight, Epilogue::default().bias(bias).residual(residual))
}

impl Cell {
    /// Its name, and its numbers of gates and states.
    fn describe(self) -> (&'static str, usize, usize) {
        match self {
            Cell::Simple(_) => ("rnn", 1, 1),
            Cell::Gru => ("gru", 3, 1),
            Cell::Lstm => ("lstm", 4, 2),
        }
    }

    /// The next states. `input` is already projected.
    fn step(self, input: &Tensor, states: &[Tensor], recurrence: Affine) -> Result<Vec<Tensor>> {
        let (hidden, sigmoid) = (&states[0], |x: &Tensor| unary(UnaryOp::Sigmoid, x));
        match self {
            Cell::Simple(activation) => {
                Ok(vec![unary(activation, &project(hidden, recurrence, Some(input))?)?])
            }
            Cell::Gru => {
                let (new, old) = (split(input, 3, 1)?, split(&project(hidden, recurrence, None)?, 3, 1)?);
                let (reset, update) = (sigmoid(&add(&new[0], &old[0])?)?, sigmoid(&add(&new[1], &old[1])?)?);
                let candidate = unary(UnaryOp::Tanh, &add(&new[2], &mul(&reset, &old[2])?)?)?;
                Ok(vec![add(&candidate, &mul(&update, &sub(hidden, &candidate)?)?)?])
            }
            Cell::Lstm => {
                let gates = split(&project(hidden, recurrence, Some(input))?, 4, 1)?;
                let written = mul(&sigmoid(&gates[0])?, &unary(UnaryOp::Tanh, &gates[2])?)?;
                let memory = add(&mul(&sigmoid(&gates[1])?, &states[1])?, &written)?;
                Ok(vec![mul(&sigmoid(&gates[3])?, &unary(UnaryOp::Tanh, &memory)?)?, memory])
            }
        }
    }
}

/// Returns the outputs, then the final states. A state is `(layers × directions, batch, hidden)`.
///
/// Each layer's parameters are its weights, then its biases; within those, forward then reverse; and within
/// those, input-to-hidden then hidden-to-hidden.
pub fn recurrent(
    x: &Tensor,
    states: &[Tensor],
    parameters: &[Tensor],
    how: Recurrent,
) -> Result<Vec<Tensor>> {
    let (op, gates, state_count) = how.cell.describe();
    let directions = 1 + usize::from(how.bidirectional);
    let per_layer = (2 * directions) << usize::from(how.biases);
    let complete = how.layers > 0 && (how.layers as usize).checked_mul(per_layer) == Some(parameters.len());
    ensure!(
        complete,
        op,
        "{} layers of {per_layer} parameters each do not make {}",
        how.layers,
        parameters.len()
    );
    ensure!(
        x.rank() == 3 && x.shape()[usize::from(how.batch_first)] > 0,
        op,
        "needs a batch of sequences of vectors, not {}",
        Tuple(x.shape())
    );
    let time_major = |x: &Tensor| if how.batch_first { swap_axes(x, 0, 1) } else { Ok(x.clone()) };
    let dtype = common_float(op, [x].into_iter().chain(states).chain(parameters))?;
    let mut sequence = cast(&time_major(x)?, dtype.compute())?;
    let (steps, size) = (sequence.shape()[0], matrix_sizes(op, &parameters[1])?.1);
    // Each step keeps a tensor, however few elements it has.
    corten_cpu::memory::check_room(256 * steps as u128)?;
    let state_shape = [how.layers as usize * directions, sequence.shape()[1], size];
    let fit = states.len() == state_count && states.iter().all(|state| state.shape() == state_shape);
    ensure!(fit, op, "needs {state_count} states of {}, not {states:?}", Tuple(&state_shape));

    let row = |x: &Tensor, index: usize| get(x, &[Index::At(index as i64)]);
    let mut finals = vec![Vec::new(); state_count];
    for (layer, own) in parameters.chunks(per_layer).enumerate() {
        sequence = if layer > 0 { dropout(&sequence, how.dropout)? } else { sequence };
        let mut outputs = Vec::new();
        for direction in 0..directions {
            let [entry, recurrence] =
                [0, 1].map(|at| (&own[2 * direction + at], own.get(2 * (directions + direction) + at)));
            for ((weight, _), inputs) in [(entry, sequence.shape()[2]), (recurrence, size)] {
                let expected = [gates * size, inputs];
                ensure!(
                    weight.shape() == expected,
                    op,
                    "a weight of layer {layer} is {}, not {}",
                    Tuple(weight.shape()),
                    Tuple(&expected)
                );
            }
            let inputs = project(&sequence, entry, None)?;
            let initial =
                |state: &Tensor| cast(&row(state, layer * directions + direction)?, dtype.compute());
            let (mut current, mut hidden) =
                (states.iter().map(initial).collect::<Result<Vec<_>>>()?, Vec::new());
            for step in 0..steps {
                current = how.cell.step(
                    &row(&inputs, if direction == 0 { step } else { steps - 1 - step })?,
                    &current,
                    recurrence,
                )?;
                hidden.push(current[0].clone());
            }
            if direction == 1 {
                hidden.reverse();
            }
            outputs.push(stack(&hidden, 0)?);
            finals.iter_mut().zip(current).for_each(|(all, state)| all.push(state));
        }
        sequence = concat(&outputs, 2)?;
    }
    [time_major(&sequence)]
        .into_iter()
        .chain(finals.iter().map(|all| stack(all, 0)))
        .map(|x| cast(&x?, dtype))
        .collect()
}
