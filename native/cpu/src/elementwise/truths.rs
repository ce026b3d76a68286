//! Truths that a chain holds as the floats 0 and 1, so that comparing and choosing stay in the registers of a tile.

use super::loops::{select, simple, simple2};
use super::{Kernel, Plan};
use corten_base::{BinaryOp, Chain, DType, Link, Primitive, UnaryOp};

/// For each link, whether it takes or gives such truths. Those that something needs as bytes are made as bytes.
pub(super) fn links_in_floats(chain: &Chain) -> Vec<bool> {
    let mut in_floats = vec![false; chain.links.len()];
    for (at, link) in chain.links.iter().enumerate().rev() {
        let value = chain.inputs + at;
        let takes_floats = |(user, &in_floats): (&Link, &bool)| match user.primitive {
            Primitive::Cast(DType::F32) | Primitive::Select(DType::F32) => true,
            Primitive::Unary(_, dtype) | Primitive::Binary(_, dtype) => dtype == DType::F32 || in_floats,
            _ => false,
        };
        let mut users = chain.links.iter().zip(&in_floats).filter(|(user, _)| user.operands.contains(&value));
        in_floats[at] = link.dtype == DType::Bool
            && plan(&link.primitive).is_some()
            && !chain.outputs.contains(&value)
            && users.all(takes_floats);
    }
    // Logic and choices on truths that come as bytes are quicker as they are.
    for (at, link) in chain.links.iter().enumerate() {
        let is_float = |value: &usize| {
            let own = value.checked_sub(chain.inputs);
            own.is_some_and(|own| in_floats[own] && chain.links[own].dtype == DType::Bool)
        };
        in_floats[at] = match link.primitive {
            Primitive::Select(DType::F32) => is_float(&link.operands[0]),
            Primitive::Binary(_, DType::F32) => in_floats[at],
            _ => in_floats[at] && link.operands.iter().all(is_float),
        };
    }
    in_floats
}

/// The float32 form of a primitive that takes or gives truths, and the primitive that names its step.
pub(super) fn plan(primitive: &Primitive) -> Option<(Plan, Primitive)> {
    use {BinaryOp::*, DType::F32};
    macro_rules! comparing {
        ($operator:tt) => {
            |inputs, output| simple2(inputs, output, #[inline(always)] |a: f32, b: f32| f32::from(a $operator b))
        };
    }
    let arithmetic = |op: BinaryOp| Some((Plan::unchecked_binary(op, F32), Primitive::Binary(op, F32)));
    let run: super::Loop = match *primitive {
        Primitive::Binary(Eq, F32) => comparing!(==),
        Primitive::Binary(Neq, F32) => comparing!(!=),
        Primitive::Binary(Lt, F32) => comparing!(<),
        Primitive::Binary(Lte, F32) => comparing!(<=),
        Primitive::Binary(Gt, F32) => comparing!(>),
        Primitive::Binary(Gte, F32) => comparing!(>=),
        Primitive::Binary(LogicalAnd, DType::Bool) => return arithmetic(Mul),
        Primitive::Binary(LogicalOr, DType::Bool) => return arithmetic(Maximum),
        Primitive::Unary(UnaryOp::LogicalNot, _) => {
            |inputs, output| simple(inputs, output, |x: f32| f32::from(x == 0.0))
        }
        Primitive::Select(F32) => select::<u32, u32>,
        _ => return None,
    };
    let named =
        if let Primitive::Unary(op, _) = *primitive { Primitive::Unary(op, F32) } else { primitive.clone() };
    Some((Plan::new(Kernel::new(run, 1), F32, F32), named))
}
