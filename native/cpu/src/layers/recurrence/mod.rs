//! The steps of a gated recurrent layer.

mod gradients;

use crate::arrays::reader::Reader;
use crate::elementwise::unary_kernel;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads::{self, Shared};
use crate::{Output, View, gemm};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Gates, Layout, LinearOp, Result, UnaryOp};
pub(crate) use gradients::gradients;

/// See [`corten_base::Primitive::Recurrence`].
pub(crate) fn recurrence(gates: Gates, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    with_real!(outputs[0].dtype, T => run::<T>(gates, inputs, outputs))
}

fn run<T: Real>(gates: Gates, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let &[_, batch, size] = outputs[0].shape else { unreachable!("inference gives three axes") };
    let (width, kept_len) = (gates.count() * size, (gates.count() + 1) * size);
    let (bias, initial) = (inputs[2].dense::<T>()?, inputs[3].dense::<T>()?);
    let (mut reader, mut mixed) = (Reader::new(inputs[0], T::DTYPE), Scratch::<T>::new(batch * width)?);
    let [hidden, kept, memory @ ..] = outputs else { unreachable!("inference gives two results or three") };
    let memory = match memory {
        [memory] => crate::arrays::copy::cast(inputs[4], memory).map(|()| memory.values::<T>())?,
        _ => &mut [],
    };
    let (product, layout) = (
        LinearOp { scales: false, epilogue: Default::default(), dtype: T::DTYPE },
        Layout::row_major(&[batch, size]),
    );
    let (memory, mut previous, bias) = (Shared::new(memory), initial.values(), bias.values());
    // Panels spare a single row the sum across the lanes of each gate.
    let panels = gemm::PackedWeight::of(&product, T::DTYPE, inputs[1])?;
    let steps = hidden
        .values::<T>()
        .chunks_exact_mut(batch * size)
        .zip(kept.values::<T>().chunks_exact_mut(batch * kept_len));
    for (step, (hidden, kept)) in steps.enumerate() {
        let (state, shape) = (View::of(previous, &layout), [batch, width]);
        match &panels {
            Some(panels) => panels.linear(&product, state, &[], &mut Output::of(&mut mixed, &shape))?,
            None => gemm::linear(&product, &[state, inputs[1]], &mut Output::of(&mut mixed, &shape))?,
        }
        let given: &[T] = reader.read(step * batch * width, batch * width)?;
        let (mixed, kept, work) = (Shared::new(&mut mixed), Shared::new(kept), 8 * width);
        threads::for_chunks(
            hidden,
            threads::items_per_task(batch, work) * size,
            batch * work,
            |start, chunk| {
                for (row, hidden) in (start / size..).zip(chunk.chunks_exact_mut(size)) {
                    // SAFETY: each task has its own rows.
                    let mixed = unsafe { mixed.slice(row * width, width) };
                    // SAFETY: as above.
                    let kept = unsafe { kept.slice(row * kept_len, kept_len) };
                    let given = &given[row * width..][..width];
                    add_to(mixed, bias);
                    match gates {
                        Gates::Lstm => {
                            // SAFETY: as above.
                            let memory = unsafe { memory.slice(row * size, size) };
                            lstm(given, mixed, memory, kept, hidden);
                        }
                        Gates::Gru => gru(given, mixed, &previous[row * size..][..size], kept, hidden),
                    }
                }
                Ok(())
            },
        )?;
        previous = hidden;
    }
    Ok(())
}

fn add_to<T: Real>(totals: &mut [T], terms: &[T]) {
    dispatch!(simd => gemm::add(simd, totals, terms));
}

fn map<T: Real>(op: UnaryOp, values: &[T], results: &mut [T]) {
    (unary_kernel(op, T::DTYPE).run)(&[cast_slice(values)], cast_slice_mut(results));
}

fn lstm<T: Real>(given: &[T], mixed: &mut [T], memory: &mut [T], kept: &mut [T], hidden: &mut [T]) {
    let size = hidden.len();
    add_to(mixed, given);
    for (op, own) in [
        (UnaryOp::Sigmoid, 0..2 * size),
        (UnaryOp::Tanh, 2 * size..3 * size),
        (UnaryOp::Sigmoid, 3 * size..4 * size),
    ] {
        map(op, &mixed[own.clone()], &mut kept[own]);
    }
    let (gates, new_memory) = kept.split_at_mut(4 * size);
    let [input, forget, cell, output] = [0, 1, 2, 3].map(|gate| &gates[gate * size..][..size]);
    dispatch!(_simd => for (memory, ((&input, &forget), &cell)) in memory.iter_mut().zip(input.iter().zip(forget).zip(cell)) {
        *memory = forget * *memory + input * cell;
    });
    new_memory.copy_from_slice(memory);
    map(UnaryOp::Tanh, memory, hidden);
    dispatch!(_simd => for (hidden, &output) in hidden.iter_mut().zip(output) {
        *hidden *= output;
    });
}

fn gru<T: Real>(given: &[T], mixed: &mut [T], previous: &[T], kept: &mut [T], hidden: &mut [T]) {
    let size = hidden.len();
    let ((gates, rest), (sums, recalled)) = (kept.split_at_mut(2 * size), mixed.split_at_mut(2 * size));
    let (candidate, kept_recalled) = rest.split_at_mut(size);
    add_to(sums, given);
    map(UnaryOp::Sigmoid, sums, gates);
    kept_recalled.copy_from_slice(recalled);
    let (reset, update) = gates.split_at(size);
    dispatch!(_simd => for (recalled, (&given, &reset)) in recalled.iter_mut().zip(given[2 * size..].iter().zip(reset)) {
        *recalled = given + reset * *recalled;
    });
    map(UnaryOp::Tanh, recalled, candidate);
    dispatch!(_simd => for (hidden, ((&candidate, &update), &previous)) in hidden.iter_mut().zip(candidate.iter().zip(update).zip(previous)) {
        *hidden = candidate + update * (previous - candidate);
    });
}
