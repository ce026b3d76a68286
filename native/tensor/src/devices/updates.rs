//! Updates of a sharded tensor in which each piece stays where it is.

use super::carry;
use super::rules::{aligned, common_sharding, with_span, within};
use super::shards::{deal, on_first};
use crate::Tensor;
use crate::apply::apply_in_place;
use crate::ops::{self, binary, reshaped};
use corten_base::shape::join;
use corten_base::{BinaryOp, Place, Primitive, Requirement, Result, Sharding, Split};
use std::slice;

/// False for what could fail part of the way, or needs other devices' elements.
pub(super) fn try_in_place(primitive: &Primitive, target: &mut Tensor, others: &[&Tensor]) -> Result<bool> {
    let sharding = &common_sharding(primitive.name(), &[&[&*target], others].concat())?.clone();
    let axis = sharding.split.as_ref().map(|split| split.axis);
    let follows_other = sharding.is_free && others.iter().any(|x| x.place().sharding().is_some());
    let mut locals = vec![primitive.clone(); sharding.devices.len()];
    let hands = match (primitive, &sharding.split) {
        (Primitive::SliceUpdate(spans), Some(split)) if spans[split.axis].step > 0 => {
            let own: Vec<_> =
                (0..locals.len()).map(|at| within(spans[split.axis], split.range(at))).collect();
            locals =
                own.iter().map(|&span| Primitive::SliceUpdate(with_span(spans, split.axis, span))).collect();
            let sizes = own.iter().map(|span| span.len).collect();
            deal(&sharding.with_split(Some(Split { axis: split.axis, sizes })), others, &[axis])?
        }
        (Primitive::SliceUpdate(_), None) => deal(sharding, others, &[None])?,
        (&Primitive::Scatter { axis: first, .. }, _) => deal_scatter(sharding, target, first, others)?,
        _ if primitive.is_chainable() && !follows_other => {
            let cuts: Vec<_> = others.iter().map(|x| aligned(x, target.shape(), axis?)).collect();
            deal(sharding, others, &cuts)?
        }
        _ => return Ok(false),
    };
    target.change_parts(|pieces| {
        let mut tasks: Vec<_> = pieces.iter_mut().zip(&locals).zip(&hands).collect();
        tasks.retain(|(_, hand)| hand.first().is_none_or(|values| values.size() > 0));
        // Copies come first, so that running out of memory changes no value.
        tasks.iter_mut().try_for_each(|((piece, _), _)| piece.make_writable())?;
        tasks.into_iter().try_for_each(|((piece, local), hand)| {
            apply_in_place(local, piece, &hand.iter().collect::<Vec<_>>())
        })
    })?;
    Ok(true)
}

/// For each device, the updates that land in its piece and their indices there. Every index is checked first.
fn deal_scatter(
    sharding: &Sharding,
    target: &Tensor,
    first: usize,
    others: &[&Tensor],
) -> Result<Vec<Vec<Tensor>>> {
    let (indexed, positions) = (first..first + others.len() - 1, others[1].size());
    let (outer, trailing) = (&target.shape()[..first], &target.shape()[indexed.end..]);
    let mut flat = vec![reshaped(others[0], &join(&[outer, &[positions], trailing]))?];
    for (index, &size) in others[1..].iter().zip(&target.shape()[first..]) {
        let index = reshaped(&on_first(sharding, index)?, &[positions])?;
        flat.push(ops::required("scatter", &index, Requirement::Indices { lowest: -(size as i64), size })?);
    }
    let Some(split) = sharding.split.as_ref().filter(|split| indexed.contains(&split.axis)) else {
        let mut cuts = vec![None; flat.len()];
        cuts[0] = sharding
            .split
            .as_ref()
            .map(|&Split { axis, .. }| if axis < first { axis } else { axis + 1 - indexed.len() });
        return deal(sharding, &flat.iter().collect::<Vec<_>>(), &cuts);
    };
    let along = 1 + split.axis - first;
    flat[0] = on_first(sharding, &flat[0])?;
    flat[along] = binary(BinaryOp::Mod, &flat[along], target.shape()[split.axis].max(1) as i64)?;
    let hand = |(at, &device)| {
        let (own, mut hand) = (split.range(at), flat.clone());
        hand[along] = ops::sub(&flat[along], own.start as i64)?;
        let (above, below) =
            (binary(BinaryOp::Gte, &hand[along], 0)?, binary(BinaryOp::Lt, &hand[along], own.len() as i64)?);
        let chosen = ops::reshape(&ops::nonzero(&binary(BinaryOp::LogicalAnd, &above, &below)?)?, &[-1])?;
        let pick = |(input, x): (usize, &Tensor)| {
            carry(
                &ops::gathered("scatter", x, if input == 0 { first } else { 0 }, slice::from_ref(&chosen))?,
                &Place::On(device),
            )
        };
        hand.iter().enumerate().map(pick).collect()
    };
    sharding.devices.iter().enumerate().map(hand).collect()
}
