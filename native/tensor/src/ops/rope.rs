//! Rotary position embedding.

use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{Tuple, join};
use corten_base::{BinaryOp, DType, Kind, Primitive, Result, RopeOp, Span, UnaryOp, ensure};

#[derive(Clone, Copy)]
pub struct Rope<'a> {
    /// The leading features that turn. The others stay as they are.
    pub dims: i64,
    /// Pairs neighbouring features, instead of the first half with the second.
    pub traditional: bool,
    /// Pair `i` turns by one radian every `base^(2i / dims)` positions, unless `frequencies` lists those spans.
    pub base: f64,
    pub frequencies: Option<&'a Tensor>,
    /// Multiplies the positions.
    pub scale: f64,
    /// The first token's position: one for all, or one for each element of the first axis.
    pub offset: Operand<'a>,
}

/// On `(..., tokens, features)`.
pub fn rope(x: &Tensor, how: Rope) -> Result<Tensor> {
    const OP: &str = "rope";
    let (_, width) = matrix_sizes(OP, x)?;
    real(OP, x.dtype())?;
    let fits = how.dims > 0 && how.dims % 2 == 0 && how.dims as usize <= width;
    ensure!(fits, OP, "dims must be even, positive and at most {width}, not {}", how.dims);
    let pairs = how.dims as usize / 2;
    // Angles are float64, since float32 has few digits left for them at large positions.
    let spans = match how.frequencies {
        Some(given) => fitted(OP, Operand::Tensor(given), DType::F64, &[pairs])?,
        None => {
            ensure!(how.base > 0.0, OP, "the base must be positive, not {}", how.base);
            binary_reversed(
                BinaryOp::Pow,
                &div(&cast(&x.beside(|| iota(pairs))?, DType::F64)?, pairs as f64)?,
                how.base,
            )?
        }
    };
    let offset = cast(&how.offset.to_tensor(OP, DType::F64)?, DType::F64)?;
    let fits = offset.size() == 1 || x.rank() > 2 && offset.shape() == &x.shape()[..1];
    ensure!(fits, OP, "offsets of {} do not fit {}", Tuple(offset.shape()), Tuple(x.shape()));
    if offset.size() == 1 && x.dtype().kind() == Kind::Float && offset.is_plain() {
        let op =
            RopeOp { traditional: how.traditional, offset: offset.to_vec::<f64>()?[0], scale: how.scale };
        return apply(&Primitive::Rope(op), &[x, &spans]);
    }
    rope_composite([x, &spans, &offset], how.traditional, how.scale)
}

/// From separate operations, with float64 spans and offsets.
pub(crate) fn rope_composite(
    [x, spans, offset]: [&Tensor; 3],
    traditional: bool,
    scale: f64,
) -> Result<Tensor> {
    let (last, pairs) = (x.rank() - 1, spans.size());
    let (tokens, width) = (x.shape()[last - 1], x.shape()[last]);
    let offset = reshaped(offset, &join(&[&[offset.size()], &vec![1; last]]))?;
    let angles = div(&mul(&add(&offset, &x.beside(|| axis_positions(tokens, 0, 2))?)?, scale)?, spans)?;
    computed_wide(x, |x| {
        let wave = |op| cast(&unary(op, &angles)?, x.dtype());
        let (cos, sin) = (wave(UnaryOp::Cos)?, wave(UnaryOp::Sin)?);
        let (step, gap, axis) = if traditional { (2, 1, -1) } else { (1, pairs, -2) };
        let member = |start| spanned(x, last, Span { start, len: pairs, step });
        let (a, b) = (member(0)?, member(gap)?);
        let turned = [sub(&mul(&a, &cos)?, &mul(&b, &sin)?)?, add(&mul(&a, &sin)?, &mul(&b, &cos)?)?];
        let turned = flatten(&stack(&turned, axis)?, -2, -1)?;
        if 2 * pairs == width {
            Ok(turned)
        } else {
            concat(&[turned, narrowed(x, last, 2 * pairs, width - 2 * pairs)?], -1)
        }
    })
}
