//! What `vmap` or `jvp` has wrapped around values. Both pass through a loop or a conditional in the same way: the
//! values are taken apart outside it, and put together again inside its functions.

use crate::transforms::frames::{self, Kind, Level};
use crate::transforms::{Function, batching, derivatives, forward, tracer};
use crate::{Tensor, ops};
use corten_base::Result;
use corten_base::shape::join;

#[derive(Clone, Copy)]
pub(crate) enum Layer {
    /// A marked value has one part: so many examples, along the first axis.
    Examples(Level, usize),
    /// A marked value has two parts: its primal and its tangent.
    Tangents(Level),
}

impl Layer {
    pub(super) fn marks(self, values: &[Tensor]) -> Vec<bool> {
        let (Layer::Examples(level, _) | Layer::Tangents(level)) = self;
        values.iter().map(|x| x.level() == level).collect()
    }

    /// Whether a value of this type can have the layer.
    pub(super) fn covers(self, x: &Tensor) -> bool {
        matches!(self, Layer::Examples(..)) || super::has_derivative(x)
    }

    /// A marked value gets the layer if it lacks it. The others must lack it, and are their own only part.
    pub(super) fn peel(self, values: &[Tensor], marks: &[bool]) -> Result<Vec<Tensor>> {
        let mut parts = Vec::new();
        for (x, &is_marked) in values.iter().zip(marks) {
            match self {
                _ if !is_marked => parts.push(x.clone()),
                Layer::Examples(level, size) => parts.push(batching::examples_of(x, level, size)?),
                Layer::Tangents(level) => {
                    let tangent =
                        forward::tangent_of(x, level).map_or_else(|| derivatives::zeros_like(x), Ok)?;
                    parts.extend([x.primal_at(level).clone(), tangent]);
                }
            }
        }
        Ok(parts)
    }

    pub(super) fn wrap(self, parts: Vec<Tensor>, marks: &[bool]) -> Vec<Tensor> {
        let mut parts = parts.into_iter();
        let value = |&is_marked: &bool| {
            let first = parts.next().expect("every value has a part");
            match self {
                _ if !is_marked => first,
                Layer::Examples(level, _) => tracer::batched(level, first),
                Layer::Tangents(level) => tracer::with_tangent(level, first, parts.next()),
            }
        };
        marks.iter().map(value).collect()
    }

    /// Calls a function under a new layer of this kind, from the parts of its arguments to those of its results.
    pub(super) fn call(
        self,
        function: impl Function,
        parts: Vec<Tensor>,
        [arguments, results]: [&[bool]; 2],
    ) -> Result<Vec<Tensor>> {
        let under = |layer: Layer| layer.peel(&function(layer.wrap(parts, arguments))?, results);
        match self {
            Layer::Examples(_, size) => frames::run(Kind::Batch { size, draws_differ: false }, |level| {
                under(Layer::Examples(level, size))
            }),
            Layer::Tangents(_) => frames::run(Kind::Derivative, |level| under(Layer::Tangents(level))),
        }
    }

    /// Swaps the axis of the examples with that of a loop's turns.
    pub(super) fn swapped(self, mut parts: Vec<Tensor>, marks: &[bool]) -> Result<Vec<Tensor>> {
        for part in super::marked(&mut parts, marks).filter(|_| matches!(self, Layer::Examples(..))) {
            *part = ops::swap_axes(part, 0, 1)?;
        }
        Ok(parts)
    }
}

/// Each example's own `x` where its flag is set, and otherwise `other`.
pub(super) fn chosen(flags: &Tensor, x: &Tensor, other: &Tensor) -> Result<Tensor> {
    ops::select(
        &ops::reshaped(&ops::to_device(flags, x.device())?, &join(&[flags.shape(), &vec![1; x.rank() - 1]]))?,
        x,
        other,
    )
}

/// Gives the examples that do not take part the values of one that does. On their own, a function might fail, never
/// end, or have a slope that is not finite.
pub(super) fn with_stand_ins(
    taking_part: &Tensor,
    mut parts: Vec<Tensor>,
    marks: &[bool],
) -> Result<Vec<Tensor>> {
    if taking_part.size() > 0 {
        let first =
            crate::apply::apply(&corten_base::Primitive::ArgExtreme { largest: true }, &[taking_part])?;
        for part in super::marked(&mut parts, marks) {
            // Random keys stay on the host.
            let first = ops::to_device(&first, part.device())?;
            *part = chosen(taking_part, part, &ops::take(&ops::stop_gradient(part)?, &first, Some(0))?)?;
        }
    }
    Ok(parts)
}
