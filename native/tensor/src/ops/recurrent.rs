//! Recurrent layers, with PyTorch's gates and DJL's order of parameters.

use super::*;
use crate::apply::{Results, apply_all};
use crate::{Tensor, runtime};
use corten_base::shape::Tuple;
use corten_base::{Gates, Primitive, Result, UnaryOp, ensure};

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

    /// Every step's hidden state, and then the last states. The inputs are already projected.
    fn run(self, inputs: &Tensor, states: &[Tensor], (weight, bias): Affine) -> Result<Vec<Tensor>> {
        let (steps, dtype) = (inputs.shape()[0], inputs.dtype());
        let gates = match self {
            Cell::Gru => Gates::Gru,
            Cell::Lstm => Gates::Lstm,
            Cell::Simple(activation) => {
                let mut hidden = states.to_vec();
                for step in 0..steps {
                    hidden.push(unary(
                        activation,
                        &project(&hidden[step], (weight, bias), Some(&row(inputs, step)?))?,
                    )?);
                }
                return Ok(vec![stack(&hidden[1..], 0)?, hidden[steps].clone()]);
            }
        };
        let width = weight.shape()[0];
        let bias = bias.map_or_else(|| inputs.beside(|| zeros(&[width], dtype)), |bias| cast(bias, dtype))?;
        ensure!(
            bias.shape() == [width],
            self.describe().0,
            "a bias of {} does not fit {width} outputs",
            Tuple(bias.shape())
        );
        let weight = cast(weight, dtype)?;
        let results = apply_all(
            &Primitive::Recurrence(gates),
            &[inputs, &weight, &bias].into_iter().chain(states).collect::<Vec<_>>(),
        )?;
        Ok([&results[0], &row(&results[0], steps - 1)?].into_iter().chain(results.get(2)).cloned().collect())
    }
}

/// One direction of a layer, with its projected inputs.
struct Run<'a> {
    inputs: Tensor,
    initial: Vec<Tensor>,
    recurrence: Affine<'a>,
    results: Result<Vec<Tensor>>,
}

impl Run<'_> {
    /// Whether its steps are too short to share among the threads, which are better spent on the other direction.
    fn needs_one_thread(&self) -> bool {
        /// Of a step, times the threads.
        const MOST_PRODUCTS: usize = 1 << 21;
        let (weight, bias) = self.recurrence;
        let mut operands = [&self.inputs, weight].into_iter().chain(bias).chain(&self.initial);
        operands.all(|x| x.is_dense() || x.frozen().is_some())
            && weight.size().saturating_mul(self.inputs.shape()[1]) <= MOST_PRODUCTS / runtime::threads()
    }
}

fn row(x: &Tensor, index: usize) -> Result<Tensor> {
    get(x, &[Index::At(index as i64)])
}

/// [`Primitive::Recurrence`] from separate operations.
pub(crate) fn recurrence_composite(gates: Gates, inputs: &[&Tensor]) -> Result<Results> {
    let (recurrence, sigmoid) = ((inputs[1], Some(inputs[2])), |x: &Tensor| unary(UnaryOp::Sigmoid, x));
    let (mut hidden, mut memory, mut kept) =
        (vec![inputs[3].clone()], inputs.get(4).copied().cloned(), Vec::new());
    for step in 0..inputs[0].shape()[0] {
        let (given, previous) = (row(inputs[0], step)?, &hidden[step]);
        let (next, own) = if let (Gates::Lstm, Some(memory)) = (gates, &mut memory) {
            let sums = split(&project(previous, recurrence, Some(&given))?, 4, 1)?;
            let (input, forget, cell, output) =
                (sigmoid(&sums[0])?, sigmoid(&sums[1])?, unary(UnaryOp::Tanh, &sums[2])?, sigmoid(&sums[3])?);
            *memory = add(&mul(&forget, &*memory)?, &mul(&input, &cell)?)?;
            (mul(&output, &unary(UnaryOp::Tanh, memory)?)?, vec![input, forget, cell, output, memory.clone()])
        } else {
            let (new, old) = (split(&given, 3, 1)?, split(&project(previous, recurrence, None)?, 3, 1)?);
            let (reset, update) = (sigmoid(&add(&new[0], &old[0])?)?, sigmoid(&add(&new[1], &old[1])?)?);
            let candidate = unary(UnaryOp::Tanh, &add(&new[2], &mul(&reset, &old[2])?)?)?;
            (
                add(&candidate, &mul(&update, &sub(previous, &candidate)?)?)?,
                vec![reset, update, candidate, old[2].clone()],
            )
        };
        hidden.push(next);
        kept.push(concat(&own, 1)?);
    }
    Ok([stack(&hidden[1..], 0)?, stack(&kept, 0)?].into_iter().chain(memory).collect())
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

    let mut finals = vec![Vec::new(); state_count];
    for (layer, own) in parameters.chunks(per_layer).enumerate() {
        sequence = if layer > 0 { dropout(&sequence, how.dropout)? } else { sequence };
        let directed =
            |x: &Tensor, direction: usize| if direction == 0 { Ok(x.clone()) } else { flip(x, &[0]) };
        let mut runs = Vec::new();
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
            let initial =
                |state: &Tensor| cast(&row(state, layer * directions + direction)?, dtype.compute());
            let initial = states.iter().map(initial).collect::<Result<Vec<_>>>()?;
            runs.push(Run {
                inputs: directed(&project(&sequence, entry, None)?, direction)?,
                initial,
                recurrence,
                results: Ok(Vec::new()),
            });
        }
        let finish = |run: &mut Run| run.results = how.cell.run(&run.inputs, &run.initial, run.recurrence);
        if directions > 1 && runs.iter().all(Run::needs_one_thread) {
            runtime::in_parallel(&mut runs, steps.saturating_mul(own[1].size()), finish);
        } else {
            runs.iter_mut().for_each(finish);
        }
        let mut outputs = Vec::new();
        for (direction, run) in runs.into_iter().enumerate() {
            let mut results = run.results?;
            outputs.push(directed(&results.remove(0), direction)?);
            finals.iter_mut().zip(results).for_each(|(all, state)| all.push(state));
        }
        sequence = if directions == 1 { outputs.remove(0) } else { concat(&outputs, 2)? };
    }
    [time_major(&sequence)]
        .into_iter()
        .chain(finals.iter().map(|all| stack(all, 0)))
        .map(|x| cast(&x?, dtype))
        .collect()
}
