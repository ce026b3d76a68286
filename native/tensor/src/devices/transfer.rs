//! Moving tensors between places.

use super::{Away, gpu};
use crate::apply::apply;
use crate::{Tensor, ops, profile, sparse};
use corten_base::{Device, Place, Primitive, Result, Sharding, Split, ensure};
use corten_cuda::Gpu;

/// The same values in a place that is known to exist and to fit them. Derivatives flow back.
#[inline]
pub fn moved(x: &Tensor, place: &Place) -> Result<Tensor> {
    // A transform only guesses the sharding of what it has not computed.
    let is_there = x.place() == place && !(place.sharding().is_some() && x.is_transformed());
    if is_there { Ok(x.clone()) } else { apply(&Primitive::Move(place.clone()), &[x]) }
}

/// Gives the target new values of its shape. It stays in its place, unless its sharding is free and they have one.
pub fn replace(target: &mut Tensor, values: Tensor) -> Result<()> {
    *target = match (target.place().sharding(), values.place().sharding()) {
        (Some(_), Some(_)) if target.is_transformed() => values,
        (Some(Sharding { is_free: true, .. }), Some(new)) => {
            moved(&values, &Sharding { is_free: true, ..new.clone() }.into())?
        }
        _ => moved(&values, target.place())?,
    };
    Ok(())
}

/// Makes the target another tensor altogether, unless it is sharded.
pub fn take_over(target: &mut Tensor, other: Tensor) -> Result<()> {
    if target.place().sharding().is_none() {
        *target = other;
        return Ok(());
    }
    ensure!(other.has_type_of(target), "intern", "a sharded array of {target:?} cannot become {other:?}");
    replace(target, other)
}

/// [`Primitive::Move`] of a tensor that is not traced.
pub(crate) fn carry(x: &Tensor, place: &Place) -> Result<Tensor> {
    carry_for(x, place, false)
}

/// A result that `is_passing` serves one operation, so its pieces may be views.
pub(super) fn carry_for(x: &Tensor, place: &Place, is_passing: bool) -> Result<Tensor> {
    match place {
        _ if x.place() == place => Ok(x.clone()),
        Place::On(_) if x.sparse().is_some() => sparse::with_entries(x, |entries| carry(entries, place)),
        Place::On(device) => part_on(&x.thawed()?, None, *device),
        Place::Sharded(sharding) => {
            let x = &sparse::to_dense(x)?;
            let piece = |(at, &device): (usize, &Device)| {
                let part =
                    sharding.split.as_ref().map(|split| (split.axis, split.range(at).start, split.sizes[at]));
                let piece = part_on(x, part, device)?;
                // A view would keep the whole array in this GPU's memory.
                let is_view = matches!(piece.away(), Some(Away::Gpu(buffer)) if buffer.bytes() > piece.size() * piece.dtype().size());
                if is_view && !is_passing { ops::copy(&piece) } else { Ok(piece) }
            };
            let pieces = sharding.devices.iter().enumerate().map(piece).collect::<Result<_>>()?;
            Ok(Tensor::in_pieces(x.shape(), place.clone(), pieces))
        }
    }
}

/// The whole tensor, or a start and a length along an axis, on one device. No more than that is ever gathered.
fn part_on(x: &Tensor, part: Option<(usize, usize, usize)>, device: Device) -> Result<Tensor> {
    let cut = |x: &Tensor| {
        part.map_or_else(|| Ok(x.clone()), |(axis, start, len)| ops::narrowed(x, axis, start, len))
    };
    let (Some(sharding), Some(Away::Pieces(pieces))) = (x.place().sharding(), x.away()) else {
        return send(&cut(x)?, device);
    };
    let Some(split @ Split { axis, .. }) = &sharding.split else {
        return send(
            &cut(pieces.iter().find(|piece| piece.device() == device).unwrap_or(&pieces[0]))?,
            device,
        );
    };
    let mut found = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        let own = split.range(at);
        let share = match part {
            Some((along, start, len)) if along == *axis => {
                let [first, end] = [start, start + len].map(|end| end.clamp(own.start, own.end) - own.start);
                ops::narrowed(piece, along, first, end - first)?
            }
            _ => cut(piece)?,
        };
        found.push(share);
    }
    let empty = found[0].clone();
    found.retain(|share| share.shape()[*axis] > 0);
    match found.iter().map(|share| send(share, device)).collect::<Result<Vec<_>>>()?.as_slice() {
        [] => send(&empty, device),
        [only] => Ok(only.clone()),
        shares => ops::concat(shares, *axis as i64),
    }
}

/// From one device to another. Logical CPUs share their memory, which is safe since tensors never change.
fn send(x: &Tensor, to: Device) -> Result<Tensor> {
    match (x.device(), to) {
        (from, to) if from == to => Ok(x.clone()),
        (from @ Device::Gpu(_), _) | (from, Device::Gpu(_)) if x.only_element().is_none() => {
            profile::timed(format_args!("toDevice from {from} to {to}"), &[x], || copy_to(x, to))
        }
        _ => copy_to(x, to),
    }
}

fn copy_to(x: &Tensor, to: Device) -> Result<Tensor> {
    match (x.on_host(), x.device(), to) {
        (Some(held), _, Device::Gpu(ordinal)) if held.only_element().is_none() => {
            gpu::upload(Gpu::get(ordinal)?, held)
        }
        (Some(held), _, _) => Ok(Tensor::held(held.clone(), to)),
        (None, Device::Gpu(from), Device::Gpu(to)) => {
            let (from, to) = (Gpu::get(from)?, Gpu::get(to)?);
            Ok(gpu::tensor(to, gpu::array(from, x).send(to)?))
        }
        (None, Device::Gpu(from), _) => Ok(Tensor::held(gpu::download(Gpu::get(from)?, x)?, to)),
        (None, ..) => unreachable!("only a GPU keeps elements from the host"),
    }
}
