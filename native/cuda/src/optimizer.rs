//! Optimizer updates, in one pass over the weight, its gradient and its state.

use crate::Array;
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{Optimizer, Result, UpdateRule::*};

/// `targets` are the weight and the rule's states: row-major, all float32 or all float64, and of the gradient's shape.
/// A 16-bit weight comes before its float32 copy. It is rounded from that, and overrules it wherever they disagree.
pub fn update(optimizer: Optimizer, gradient: &Array, targets: &[Array]) -> Result<()> {
    let (rule, settings) = match optimizer.rule {
        Sgd { rate } => ("Sgd", [rate, 0.0, 0.0, 0.0, 0.0]),
        Momentum { rate, momentum } => ("Momentum", [rate, momentum, 0.0, 0.0, 0.0]),
        Nesterov { rate, momentum } => ("Nesterov", [rate, momentum, 0.0, 0.0, 0.0]),
        Adam { rate, betas, epsilon, shrink } => ("Adam", [rate, betas[0], betas[1], epsilon, 1.0 - shrink]),
        Adagrad { rate, epsilon } => ("Adagrad", [rate, epsilon, 0.0, 0.0, 0.0]),
        RmsProp { rate, rho, epsilon } => ("RmsProp", [rate, rho, epsilon, 0.0, 0.0]),
        CenteredRmsProp { rate, rho, momentum, epsilon } => {
            ("CenteredRmsProp", [rate, rho, momentum, epsilon, 0.0])
        }
        Adadelta { rho, epsilon } => ("Adadelta", [rho, epsilon, 0.0, 0.0, 0.0]),
    };
    let (narrow, wide) = targets.split_at(targets.len() - 1 - optimizer.rule.states());
    let (size, dtype, mut launch) =
        (gradient.size(), wide[0].dtype, gradient.gpu.kernel(Family::Optimizer, "update"));
    launch.of_name(rule).sizes([size]).reals(dtype, [optimizer.rescale, optimizer.clip, optimizer.decay]);
    launch.pointer_or_null(narrow.first(), targets[0].dtype);
    for target in 0..4 {
        launch.pointer_or_null(wide.get(target), dtype);
    }
    launch.array(gradient).reals(dtype, settings).run(size, Team::Thread)
}
