//! The way back through the steps.

use super::{Split, add_to, map, parts};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::{Epilogue, Packed, multiply_by_panels};
use crate::math::number::Real;
use crate::simd::isa::Present;
use crate::threads::Shared;
use crate::{Output, View};
use corten_base::{Gates, Result, UnaryOp};

/// See [`corten_base::Primitive::RecurrenceGradients`].
pub(crate) fn gradients(gates: Gates, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    with_real!(outputs[0].dtype, T => run::<T>(gates, inputs, outputs))
}

fn run<T: Real>(gates: Gates, inputs: &[View], outputs: &mut [Output]) -> Result<()> {
    let (&[steps, batch, size], [given, hidden, last]) = (inputs[0].shape(), outputs) else {
        unreachable!("inference gives three axes and three results")
    };
    let dense = inputs[..4].iter().map(|input| input.dense::<T>()).collect::<Result<Vec<_>>>()?;
    let ([g, weight, kept, first], width) = ([0, 1, 2, 3].map(|at| dense[at].values()), gates.count() * size);
    let panels = Packed::new(Present::current(), Matrix::row_major(weight, width, size))?;
    if gates == Gates::Lstm {
        crate::arrays::copy::cast(inputs[4], last)?;
    }
    hidden.bytes.fill(0);
    let (given, last) = (Shared::new(given.values::<T>()), Shared::new(last.values::<T>()));
    let kept = |place: usize| &kept[place * (width + size)..][..width + size];
    let pull_row = |place: usize, hidden: &mut [T]| {
        add_to(hidden, &g[place * size..]);
        let (row, is_gru) = (place % batch, gates == Gates::Gru);
        let (start, len) = if is_gru { (place * width, width) } else { (row * size, size) };
        // SAFETY: one task has this row at this step.
        let (given, last) = unsafe { (given.slice(place * width, width), last.slice(start, len)) };
        match place.checked_sub(batch) {
            _ if is_gru => gru(kept(place), &first[place * size..], hidden, given, last),
            Some(before) => lstm(kept(place), &kept(before)[width..], hidden, given, last),
            None => lstm(kept(place), &first[row * size..], hidden, given, last),
        }
    };
    let (split, hidden) = (Split::of::<T>([steps, batch, size], width), Shared::new(hidden.values::<T>()));
    split.for_pieces(&|own| {
        // SAFETY: each piece has its own rows.
        let (rows, hidden) = (own.len(), unsafe { hidden.slice(own.start * size, own.len() * size) });
        (0..steps).rev().try_for_each(|step| {
            let place = step * batch + own.start;
            split.for_rows(hidden, &|row, hidden| pull_row(place + row, hidden))?;
            let (mixed, epilogue) = match gates {
                Gates::Gru => (&last, Epilogue::ACCUMULATE),
                Gates::Lstm => (&given, Epilogue::NONE),
            };
            // SAFETY: the tasks that wrote these rows have ended.
            let mixed = Matrix::row_major(unsafe { mixed.slice(place * width, rows * width) }, rows, width);
            multiply_by_panels(mixed.into(), &panels, &epilogue, MatrixMut::new(hidden, size))
        })
    })
}

fn parts_mut<T, const N: usize>(all: &mut [T], size: usize) -> [&mut [T]; N] {
    let mut parts = all.chunks_exact_mut(size);
    std::array::from_fn(|_| parts.next().expect("there is one for each gate"))
}

/// `memory` goes from the cotangent of this step's to that of the one before.
fn lstm<T: Real>(kept: &[T], before: &[T], hidden: &[T], given: &mut [T], memory: &mut [T]) {
    let (size, one) = (hidden.len(), T::ONE);
    let [input, forget, cell, output, memories] = parts(kept, size);
    let [of_input, of_forget, of_cell, of_output] = parts_mut(given, size);
    map(UnaryOp::Tanh, memories, of_output);
    dispatch!(_simd => {
        for ((own, memory), (&hidden, &output)) in of_output.iter_mut().zip(&mut *memory).zip(hidden.iter().zip(output)) {
            *memory += hidden * ((one - *own * *own) * output);
            *own = hidden * ((one - output) * output * *own);
        }
        for ((of_input, of_cell), (&memory, (&input, &cell))) in of_input.iter_mut().zip(of_cell).zip(memory.iter().zip(input.iter().zip(cell))) {
            (*of_input, *of_cell) = ((one - input) * input * cell * memory, (one - cell * cell) * input * memory);
        }
        for ((own, memory), (&forget, &before)) in of_forget.iter_mut().zip(memory).zip(forget.iter().zip(before)) {
            (*own, *memory) = ((one - forget) * forget * before * *memory, *memory * forget);
        }
    });
}

/// `hidden` is left with what passes the products by.
fn gru<T: Real>(kept: &[T], before: &[T], hidden: &mut [T], given: &mut [T], mixed: &mut [T]) {
    let (size, one) = (hidden.len(), T::ONE);
    let [reset, update, candidate, recalled] = parts(kept, size);
    let [of_reset, of_update, of_new] = parts_mut(given, size);
    dispatch!(_simd => {
        let terms = update.iter().zip(candidate).zip(before);
        for (((of_update, of_new), hidden), ((&update, &candidate), &before)) in of_update.iter_mut().zip(&mut *of_new).zip(hidden).zip(terms) {
            *of_update = (one - update) * update * (before - candidate) * *hidden;
            *of_new = (one - candidate * candidate) * (one - update) * *hidden;
            *hidden *= update;
        }
        let terms = of_new.iter().zip(reset).zip(recalled);
        for ((of_reset, of_recalled), ((&of_new, &reset), &recalled)) in of_reset.iter_mut().zip(&mut mixed[2 * size..]).zip(terms) {
            (*of_reset, *of_recalled) = ((one - reset) * reset * recalled * of_new, of_new * reset);
        }
    });
    mixed[..2 * size].copy_from_slice(&given[..2 * size]);
}
