//! Checks of values. They are primitives, so that a batch or a compiled function makes them too.

use super::{Over, reduce};
use crate::Tensor;
use crate::apply::apply;
use crate::devices::gpu::is_known_to_lie_in;
use corten_base::{Error, Primitive, ReduceOp, Requirement, Result, Scalar, ensure};

/// The tensor itself. Whatever relies on the check must use this result.
pub(crate) fn required(op: &'static str, x: &Tensor, requirement: Requirement) -> Result<Tensor> {
    apply(&Primitive::Require(op, requirement), &[x])
}

/// On a plain tensor.
pub(crate) fn check(op: &'static str, x: &Tensor, requirement: Requirement) -> Result<()> {
    let is_known = matches!(requirement, Requirement::Indices { lowest, size } if is_known_to_lie_in(x, lowest..size as i64));
    if x.size() == 0 || is_known {
        return Ok(());
    }
    let extreme = |which| -> Result<Scalar> { reduce(which, x, Over::ALL)?.item() };
    let least = extreme(ReduceOp::Min)?;
    match requirement {
        Requirement::Numbers => {
            ensure!(!least.to::<f64>().is_nan(), op, "an index is NaN");
        }
        Requirement::NotNegative(what) => {
            ensure!(least.to::<f64>() >= 0.0, op, "{what} cannot be {least}");
        }
        Requirement::Indices { lowest, size } => {
            let ends = [least.to(), extreme(ReduceOp::Max)?.to()];
            if let Some(index) = ends.into_iter().find(|index| !(lowest..size as i64).contains(index)) {
                return Err(Error::Index { op, index, size });
            }
        }
    }
    Ok(())
}
