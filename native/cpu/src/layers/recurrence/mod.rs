//! The steps of a gated recurrent layer.

mod gradients;

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::reader::Reader;
use crate::elementwise::unary_kernel;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::caches::caches;
use crate::threads::{self, Shared};
use crate::{Output, View, gemm};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Gates, Layout, LinearOp, Result, UnaryOp};
pub(crate) use gradients::gradients;
use std::ops::Range;

/// See [`corten_base::Primitive::Recurrence`].
pub(crate) fn recurrence(gates: Gates, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    with_real!(outputs[0].dtype, T => run::<T>(gates, inputs, outputs))
}

/// How the threads share a batch. A row needs no other, so each can take its own rows through all the steps. With a weight
/// too large for a thread's cache, or too few rows, they share every step instead.
struct Split {
    sizes: [usize; 3],
    width: usize,
    pieces: usize,
}

fn fits<T>(size: usize, width: usize) -> bool {
    width * size * size_of::<T>() <= caches().second
}

impl Split {
    fn of<T>(sizes @ [_, batch, size]: [usize; 3], width: usize) -> Split {
        /// Fewer would leave a product waiting for the weight.
        const FEWEST_ROWS: usize = 6;
        let (fits, pieces) = (fits::<T>(size, width), batch / FEWEST_ROWS);
        let is_enough = 2 * pieces >= threads::count();
        Split { sizes, width, pieces: if fits && is_enough { pieces.min(threads::count()) } else { 1 } }
    }

    fn for_pieces(&self, task: &(dyn Fn(Range<usize>) -> Result<()> + Sync)) -> Result<()> {
        let &Split { sizes: [steps, batch, size], width, pieces } = self;
        let work = (steps * batch * width).saturating_mul(size + 48) / 6;
        threads::for_each(pieces, work, |piece| task(threads::share(batch, pieces, piece)))
    }

    /// For the states of a piece at one step, each with its number among them.
    fn for_rows<T: Real>(&self, states: &mut [T], task: &(dyn Fn(usize, &mut [T]) + Sync)) -> Result<()> {
        let (size, work) = (self.sizes[2], if self.pieces > 1 { 0 } else { 8 * self.width });
        let rows = states.len() / size;
        threads::for_chunks(states, threads::items_per_task(rows, work) * size, rows * work, |start, own| {
            (start / size..).zip(own.chunks_exact_mut(size)).for_each(|(row, state)| task(row, state));
            Ok(())
        })
    }
}

fn run<T: Real>(gates: Gates, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let &[steps, batch, size] = outputs[0].shape else { unreachable!("inference gives three axes") };
    let (width, kept_len) = (gates.count() * size, (gates.count() + 1) * size);
    let (bias, initial) = (inputs[2].dense::<T>()?, inputs[3].dense::<T>()?);
    let [hidden, kept, memory @ ..] = outputs else { unreachable!("inference gives two results or three") };
    let memory = match memory {
        [memory] => crate::arrays::copy::cast(inputs[4], memory).map(|()| memory.values::<T>())?,
        _ => &mut [],
    };
    let ([hidden, kept, memory], bias) =
        ([hidden.values(), kept.values(), memory].map(Shared::new), bias.values());
    let product = LinearOp { scales: false, epilogue: Default::default(), dtype: T::DTYPE };
    // The pieces follow from the number of threads, so their kernel must not follow from their rows.
    let panels = fits::<T>(size, width).then(|| gemm::Packed::<T>::of_weight(inputs[1])).transpose()?;
    let split = Split::of::<T>([steps, batch, size], width);
    split.for_pieces(&|own| {
        let (mut reader, mut mixed) =
            (Reader::new(inputs[0], T::DTYPE), Scratch::<T>::new(own.len() * width)?);
        let (layout, shape) = (Layout::row_major(&[own.len(), size]), [own.len(), width]);
        let mut previous = &initial.values()[own.start * size..own.end * size];
        for place in (own.start..steps * batch).step_by(batch) {
            match &panels {
                Some(panels) => {
                    let state = Matrix::row_major(previous, own.len(), size).into();
                    gemm::multiply_by_panels(
                        state,
                        panels,
                        &gemm::Epilogue::NONE,
                        MatrixMut::new(&mut mixed, width),
                    )?
                }
                None => gemm::linear(
                    &product,
                    &[View::of(previous, &layout), inputs[1]],
                    &mut Output::of(&mut mixed, &shape),
                )?,
            }
            let (given, mixed): (&[T], _) =
                (reader.read(place * width, own.len() * width)?, Shared::new(&mut mixed));
            // SAFETY: each piece has its own rows.
            let states = unsafe { hidden.slice(place * size, own.len() * size) };
            split.for_rows(states, &|row, hidden| {
                // SAFETY: one task has this row at this step.
                let (mixed, kept) = unsafe {
                    (mixed.slice(row * width, width), kept.slice((place + row) * kept_len, kept_len))
                };
                let given = &given[row * width..][..width];
                add_to(mixed, bias);
                match gates {
                    // SAFETY: as above.
                    Gates::Lstm => lstm(
                        given,
                        mixed,
                        unsafe { memory.slice((own.start + row) * size, size) },
                        kept,
                        hidden,
                    ),
                    Gates::Gru => gru(given, mixed, &previous[row * size..][..size], kept, hidden),
                }
            })?;
            previous = states;
        }
        Ok(())
    })
}

fn parts<T, const N: usize>(all: &[T], size: usize) -> [&[T]; N] {
    std::array::from_fn(|at| &all[at * size..][..size])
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
    let [input, forget, cell, output] = parts(gates, size);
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
