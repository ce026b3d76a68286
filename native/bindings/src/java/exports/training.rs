//! Gradient collectors and optimizer steps.

use crate::java::lambda::Runnable;
use crate::registry::{self, Handle};
use corten::UpdateRule::*;
use corten::collector::{self, Collector, Owner};
use corten::{Optimizer, Result, Tensor, UpdateRule, ops, optimizer};

/// The arrays are the weight, the gradient, the float32 copy if the weight has 16 bits, then the state.
fn step(arrays: &[i64], rule: UpdateRule, [rescale, clip, decay]: [f64; 3], lazy: bool) -> Result<()> {
    let mut handles: Vec<Handle> = arrays.iter().map(|&handle| Handle(handle as u64)).collect();
    corten::ensure!(arrays.len() >= 2 && !arrays.contains(&0), "optimizer", "needs a weight and a gradient");
    let gradient = handles.remove(1).peek()?;
    let how = Optimizer { rule, rescale, clip, decay };
    registry::with_cells("optimizer", &handles, |cells| optimizer::step(how, &gradient, cells, lazy))
}

natives! {
    fn setRequiresGradient(array: Handle, required: bool) -> () { array.with_cell(|cell| cell.set_requires_gradient(required)) }
    fn gradient(array: Handle) -> Handle { Handle::of_cell(array.with_cell(|cell| cell.gradient())?) }
    fn stopGradient(x: Tensor) -> Tensor { ops::stop_gradient(&x) }

    /// Records nothing until a thread joins. The owner is the id of a Java thread.
    fn openCollector(owner: i64) -> Handle { Handle::of_object(Collector::open(Owner(owner as u64))?) }
    fn canJoinCollector() -> bool { Ok(collector::can_join()) }

    /// Only for a platform thread.
    fn joinCollector(collector: Handle) -> () { collector.object::<Collector>().iter().for_each(|open| open.join()); Ok(()) }
    fn leaveCollector() -> () { collector::leave(); Ok(()) }
    fn backward(collector: Handle, target: Tensor) -> () { collector.object::<Collector>()?.backward(&target) }
    fn zeroGradients(owner: i64) -> () { collector::zero_gradients(Owner(owner as u64)); Ok(()) }

    /// Unlike `share`, this is unseen by collectors.
    fn snapshot(array: Handle) -> Tensor { optimizer::snapshot(&array.peek()?) }

    /// Records the work, unless the collector has closed.
    fn withCollector[env](collector: Handle, work: Runnable) -> () {
        match collector.object::<Collector>() {
            Ok(open) => open.during(|| work.run(env)),
            Err(_closed) => work.run(env),
        }
    }

    fn overwriteWeight(weight: Handle, source: Handle) -> () {
        let values = source.peek()?;
        weight.with_cell(|cell| optimizer::overwrite(cell, &values))
    }

    fn sgdUpdate(arrays: Vec<i64>, rate: f64, decay: f64, rescale: f64, clip: f64, momentum: f64, lazy: bool) -> () {
        let rule = if momentum == 0.0 { Sgd { rate } } else { Momentum { rate, momentum } };
        step(&arrays, rule, [rescale, clip, decay], lazy)
    }

    fn nagUpdate(arrays: Vec<i64>, rate: f64, decay: f64, rescale: f64, clip: f64, momentum: f64, has_state: bool) -> () {
        let rule = if momentum == 0.0 && !has_state { Sgd { rate } } else { Nesterov { rate, momentum } };
        step(&arrays, rule, [rescale, clip, decay], false)
    }

    fn adamUpdate(
        arrays: Vec<i64>, rate: f64, corrected_rate: f64, decay: f64, rescale: f64, clip: f64,
        beta1: f64, beta2: f64, epsilon: f64, lazy: bool, decouples_decay: bool,
    ) -> () {
        let (shrink, decay) = if decouples_decay { (rate * decay, 0.0) } else { (0.0, decay) };
        step(&arrays, Adam { rate: corrected_rate, betas: [beta1, beta2], epsilon, shrink }, [rescale, clip, decay], lazy)
    }

    fn adagradUpdate(arrays: Vec<i64>, rate: f64, decay: f64, rescale: f64, clip: f64, epsilon: f64) -> () {
        // Without decay, a row of zeros changes nothing.
        step(&arrays, Adagrad { rate, epsilon }, [rescale, clip, decay], decay == 0.0)
    }

    fn rmspropUpdate(
        arrays: Vec<i64>, rate: f64, decay: f64, rescale: f64, clip: f64, rho: f64, momentum: f64, epsilon: f64, centered: bool,
    ) -> () {
        let rule = if centered { CenteredRmsProp { rate, rho, momentum, epsilon } } else { RmsProp { rate, rho, epsilon } };
        step(&arrays, rule, [rescale, clip, decay], false)
    }

    fn adadeltaUpdate(arrays: Vec<i64>, decay: f64, rescale: f64, clip: f64, rho: f64, epsilon: f64) -> () {
        step(&arrays, Adadelta { rho, epsilon }, [rescale, clip, decay], false)
    }
}
