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
pub fn step(optimizer: Optimizer, gradient: &Tensor, cells: &mut [&mut Cell], lazy: bool) -> Result<()> {
    let (expected, given) = (optimizer.rule.states(), cells.len().saturating_sub(1));
    ensure!(
        expected == given && !cells.is_empty(),
        OP,
        "needs a weight and {expected} arrays of state, not {given}"
    );
    Cell::update_together(OP, cells, |targets| {
        let weight = &*targets[0];
        ensure!(weight.dtype().kind() == Kind::Float, OP, "updates floats, not {}", weight.dtype());
        let fits = gradient.shape() == weight.shape() && gradient.dtype().kind() <= Kind::Float;
        ensure!(fits, OP, "a gradient of {gradient:?} does not fit a weight of {weight:?}");
        for state in &targets[1..] {
            ensure!(
                state.has_type_of(weight),
                OP,
                "a state of {state:?} does not fit a weight of {weight:?}"
            );
        }
        if gradient.is_transformed() || targets.iter().any(|target| target.is_transformed()) {
            return Err(Error::Trace(
                "an optimizer cannot update traced arrays: write the step on Variables".into(),
            ));
        }
        let gradient = gradient.concrete()?;
        match sparse::stored_rows(gradient).filter(|_| lazy) {
            Some((rows, values)) => update_rows(optimizer, (slice::from_ref(rows), values), targets),
            None => update(optimizer, &sparse::to_dense(gradient)?, targets),
        }
    })?;
    cells[0].leaf().into_iter().for_each(|(_, leaf)| leaf.lock().clear());
    Ok(())
}

fn update(optimizer: Optimizer, gradient: &Tensor, targets: &mut [&mut Tensor]) -> Result<()> {
    targets.iter_mut().try_for_each(|target| make_writable(target))?;
    let place = targets[0].place().clone();
    if place.sharding().is_none() {
        devices::common_device(OP, targets.iter().map(|target| &**target).chain([gradient]))?;
    }
    // DJL makes the states of a sharded weight on its first device.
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
