//! Optimizer steps, in place.

use crate::devices::{self, gpu};
use crate::{Cell, Tensor, ops, profile, sparse};
use corten_base::{Device, Error, Kind, Optimizer, Place, Result, ensure};
use corten_cpu::Output;
use corten_cuda::Gpu;
use std::slice;

const OP: &str = "optimizer";

/// Updates a weight and then the rule's states, without recording, and clears the weight's own gradient. If
/// `lazy`, a row-sparse gradient leaves the other rows as they are.
///
/// A 16-bit weight is followed by a cell for its float32 copy, which takes the steps, and its states become
/// float32. An element of the copy counts only while it rounds to the weight's, so the cell may start with anything.
pub fn step(optimizer: Optimizer, gradient: &Tensor, cells: &mut [&mut Cell], lazy: bool) -> Result<()> {
    ensure!(!cells.is_empty(), OP, "needs a weight");
    Cell::update_together(OP, cells, |targets| {
        let weight = &*targets[0];
        ensure!(weight.dtype().kind() == Kind::Float, OP, "updates floats, not {}", weight.dtype());
        let fits = gradient.shape() == weight.shape() && gradient.dtype().kind() <= Kind::Float;
        ensure!(fits, OP, "a gradient of {gradient:?} does not fit a weight of {weight:?}");
        let (first_state, expected) = (1 + usize::from(is_narrow(weight)), optimizer.rule.states());
        let given = targets.len().saturating_sub(first_state);
        ensure!(
            targets.len() == first_state + expected,
            OP,
            "needs a weight and {expected} arrays of state, not {given}"
        );
        for state in &targets[first_state..] {
            let fits = state.shape() == weight.shape() && state.dtype().kind() == Kind::Float;
            ensure!(fits, OP, "a state of {state:?} does not fit a weight of {weight:?}");
        }
        if gradient.is_transformed() || targets.iter().any(|target| target.is_transformed()) {
            return Err(Error::Trace(
                "an optimizer cannot update traced arrays: write the step on Variables".into(),
            ));
        }
        conform(targets)?;
        let gradient = gradient.concrete()?;
        match sparse::stored_rows(gradient).filter(|_| lazy) {
            Some((rows, values)) => update_rows(optimizer, (slice::from_ref(rows), values), targets),
            None => update(optimizer, &sparse::to_dense(gradient)?, targets),
        }
    })?;
    clear_gradient(cells[0]);
    Ok(())
}

/// The values of a weight or a state, without what a collector has recorded of them.
pub fn snapshot(x: &Tensor) -> Result<Tensor> {
    x.concrete().cloned()
}

/// Gives a weight other values of its type, as a step would. It stays in its place.
pub fn overwrite(weight: &mut Cell, values: &Tensor) -> Result<()> {
    Cell::update_together(OP, &mut [weight], |targets| {
        let weight = &mut *targets[0];
        ensure!(values.has_type_of(weight), OP, "a weight of {weight:?} cannot become {values:?}");
        *weight = devices::moved(values.concrete()?, weight.place())?;
        Ok(())
    })?;
    clear_gradient(weight);
    Ok(())
}

fn clear_gradient(weight: &Cell) {
    weight.leaf().into_iter().for_each(|(_, leaf)| leaf.lock().clear());
}

fn is_narrow(weight: &Tensor) -> bool {
    weight.dtype() != weight.dtype().compute()
}

/// Gives the targets after the weight its sharding and the dtype that a step computes in.
fn conform(targets: &mut [&mut Tensor]) -> Result<()> {
    let (weight, others) = targets.split_first_mut().expect("there is a weight");
    if is_narrow(weight) {
        let source = if others[0].shape() == weight.shape() { &*others[0] } else { weight.concrete()? };
        *others[0] = devices::moved(source, weight.place())?;
    }
    for other in others {
        **other = ops::cast(other.concrete()?, weight.dtype().compute())?;
        // DJL makes the states of a sharded weight on its first device.
        if weight.place().sharding().is_some() {
            **other = devices::moved(other, weight.place())?;
        }
    }
    Ok(())
}

fn update(optimizer: Optimizer, gradient: &Tensor, targets: &mut [&mut Tensor]) -> Result<()> {
    targets.iter_mut().try_for_each(|target| make_writable(target))?;
    let place = targets[0].place().clone();
    if place.sharding().is_none() {
        devices::common_device(OP, targets.iter().map(|target| &**target).chain([gradient]))?;
    }
    // A single element, or rows gathered from pieces, may lie elsewhere.
    for state in &mut targets[1..] {
        if *state.place() != place {
            **state = devices::moved(state, &place)?;
            state.make_writable()?;
        }
    }
    let gradient = devices::moved(gradient, &place)?;
    match place {
        Place::On(Device::Cpu) => {
            let mut outputs: Vec<Output> =
                targets.iter_mut().filter_map(|target| target.as_output()).collect();
            let gradient = gradient.as_input();
            profile::timed(OP, &[gradient], || corten_cpu::update(optimizer, gradient, &mut outputs))
        }
        Place::On(Device::Gpu(ordinal)) => {
            let gpu = Gpu::get(ordinal)?;
            let arrays: Vec<_> = targets.iter().map(|target| gpu::array(gpu, target)).collect();
            gpu::timed(gpu, OP, &[&gradient], || {
                corten_cuda::update(optimizer, &gpu::array(gpu, &gradient), &arrays)
            })
        }
        _ => update_parts(optimizer, &gradient.parts(), targets, Vec::new()),
    }
}

/// Opens the targets one after another, and then updates each of their parts by itself.
fn update_parts(
    optimizer: Optimizer,
    gradients: &[Tensor],
    closed: &mut [&mut Tensor],
    mut open: Vec<&mut [Tensor]>,
) -> Result<()> {
    match closed {
        [next, rest @ ..] => next.change_parts(|parts| {
            let mut open: Vec<&mut [Tensor]> = open;
            open.push(parts);
            update_parts(optimizer, gradients, rest, open)
        }),
        [] => gradients.iter().enumerate().try_for_each(|(at, gradient)| {
            update(optimizer, gradient, &mut open.iter_mut().map(|parts| &mut parts[at]).collect::<Vec<_>>())
        }),
    }
}

fn make_writable(x: &mut Tensor) -> Result<()> {
    if !x.is_plain() {
        *x = sparse::to_dense(x.concrete()?)?;
    }
    x.make_writable()
}

fn update_rows(
    optimizer: Optimizer,
    (rows, gradient): (&[Tensor], &Tensor),
    targets: &mut [&mut Tensor],
) -> Result<()> {
    targets.iter_mut().try_for_each(|target| make_writable(target))?;
    let mut parts =
        targets.iter().map(|target| ops::gathered(OP, target, 0, rows)).collect::<Result<Vec<_>>>()?;
    update(optimizer, gradient, &mut parts.iter_mut().collect::<Vec<_>>())?;
    targets
        .iter_mut()
        .zip(&parts)
        .try_for_each(|(target, part)| ops::scatter_into(OP, target, (0, rows), part, None))
}
