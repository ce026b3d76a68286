//! Tensors that belong to a transform, and the choice of the transform that handles a primitive.

use super::frames::{self, Level};
use super::graph::Origin;
use super::{batching, forward, reverse};
use crate::Tensor;
use crate::apply::Results;
use crate::program;
use corten_base::{Error, Layout, Primitive, Result};
use smallvec::SmallVec;

pub(crate) struct Tracer {
    pub level: Level,
    pub role: Role,
}

/// The tensors inside are plain, or tracers of outer levels.
pub(crate) enum Role {
    Reverse {
        primal: Tensor,
        origin: Origin,
    },
    Forward {
        primal: Tensor,
        tangent: Tensor,
    },
    /// The examples lie along the first axis.
    Batched(Tensor),
    /// The number of a value in a program.
    Staged(usize),
}

pub(crate) fn recorded(level: Level, primal: Tensor, origin: Origin) -> Tensor {
    Tensor::traced(
        primal.dtype(),
        primal.layout().clone(),
        primal.place().clone(),
        Tracer { level, role: Role::Reverse { primal, origin } },
    )
}

pub(super) fn with_tangent(level: Level, primal: Tensor, tangent: Option<Tensor>) -> Tensor {
    let Some(tangent) = tangent else { return primal };
    Tensor::traced(
        primal.dtype(),
        primal.layout().clone(),
        primal.place().clone(),
        Tracer { level, role: Role::Forward { primal, tangent } },
    )
}

pub(super) fn batched(level: Level, examples: Tensor) -> Tensor {
    let layout = Layout::row_major(&examples.shape()[1..]);
    let place = examples.place().with_axis(|axis| axis.checked_sub(1));
    Tensor::traced(examples.dtype(), layout, place, Tracer { level, role: Role::Batched(examples) })
}

impl Tensor {
    pub(crate) fn role_at(&self, level: Level) -> Option<&Role> {
        self.tracer().filter(|tracer| tracer.level == level).map(|tracer| &tracer.role)
    }

    /// Without its derivative at this level.
    pub(crate) fn primal_at(&self, level: Level) -> &Tensor {
        match self.role_at(level) {
            Some(Role::Reverse { primal, .. } | Role::Forward { primal, .. }) => primal,
            _ => self,
        }
    }

    pub(crate) fn level(&self) -> Level {
        self.tracer().map_or(Level::NONE, |tracer| tracer.level)
    }

    /// Whether this belongs to a transform other than a gradient collector, and so cannot outlive it.
    pub fn is_transformed(&self) -> bool {
        self.tracer().is_some_and(|tracer| !tracer.level.collects())
    }

    /// Refuses a tracer that has escaped. One of a collector that does not record here is just its value.
    pub(crate) fn settled(&self) -> Result<&Tensor> {
        match self.level() {
            level if level == Level::NONE || level.is_running() => Ok(self),
            level if level.collects() => self.primal_at(level).settled(),
            _ => Err(Error::Trace(
                "a traced array has escaped: it is valid only inside the transformed function, and on its thread".into(),
            )),
        }
    }

    /// The values, for a transform that has them.
    pub(crate) fn concrete(&self) -> Result<&Tensor> {
        let x = self.settled()?;
        let reason = match x.tracer().map(|tracer| &tracer.role) {
            None => return Ok(x),
            Some(Role::Reverse { primal, .. } | Role::Forward { primal, .. }) => return primal.concrete(),
            Some(Role::Batched(_)) => "under vmap it has other values for each example",
            Some(Role::Staged(_)) => {
                "under compile or checkpoint, in a loop or in a branch it has no values yet"
            }
        };
        Err(Error::Trace(format!(
            "cannot read the traced array {x:?}, or let its values decide a shape: {reason}"
        )))
    }

    /// Changes how the values are held, and keeps their derivatives.
    pub(crate) fn restored(&self, store: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let x = self.settled()?;
        match x.role_at(x.level()) {
            Some(Role::Reverse { primal, origin }) => {
                Ok(recorded(x.level(), primal.restored(store)?, origin.clone()))
            }
            Some(Role::Forward { primal, tangent }) => {
                Ok(with_tangent(x.level(), primal.restored(store)?, Some(tangent.clone())))
            }
            _ => store(x.concrete()?),
        }
    }
}

/// The transform whose turn it is.
#[derive(Clone, Copy)]
pub(super) enum Handler {
    Reverse(Level),
    Forward(Level),
    /// With the number of examples.
    Batch(Level, usize),
    Stage(Level),
}

/// The settled tensors, and the innermost transform among them.
pub(super) fn innermost<'a>(
    tensors: impl IntoIterator<Item = &'a Tensor>,
) -> Result<(SmallVec<[&'a Tensor; 4]>, Option<Handler>)> {
    let settled = tensors.into_iter().map(Tensor::settled).collect::<Result<SmallVec<_>>>()?;
    let top = settled.iter().copied().filter_map(Tensor::tracer).max_by_key(|tracer| tracer.level);
    let handler = top.map(|&Tracer { level, ref role }| match (role, frames::branch()) {
        // Work on what a branch captures must not happen, or pass on gradients, unless the branch is taken.
        (_, branch) if branch > level => Handler::Stage(branch),
        (Role::Reverse { .. }, _) => Handler::Reverse(level),
        (Role::Forward { .. }, _) => Handler::Forward(level),
        (Role::Batched(examples), _) => Handler::Batch(level, examples.shape()[0]),
        (Role::Staged(_), _) => Handler::Stage(level),
    });
    Ok((settled, handler))
}

/// A primitive of which some input is a tracer.
pub(crate) fn apply(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    let (inputs, handler) = innermost(inputs.iter().copied())?;
    match handler {
        None => crate::apply::apply_all(primitive, &inputs),
        Some(Handler::Reverse(level)) => reverse::apply(level, primitive, &inputs),
        Some(Handler::Forward(level)) => forward::apply(level, primitive, &inputs),
        Some(Handler::Batch(level, size)) => batching::apply(level, size, primitive, &inputs),
        Some(Handler::Stage(level)) => program::record_primitive(level, primitive, &inputs),
    }
}
