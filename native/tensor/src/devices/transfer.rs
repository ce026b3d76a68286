//! Moving tensors between places.

use super::{Away, gpu};
use crate::apply::apply;
use crate::{Tensor, ops, sparse};
use corten_base::{Device, Place, Primitive, Result, Sharding, Split, ensure};
use corten_cuda::Gpu;

/// The same values in a place that is known to exist and to fit them. Derivatives flow back.
#[inline]
pub fn moved(x: &Tensor, place: &Place) -> Result<Tensor> {
    if x.place() == place { Ok(x.clone()) } else { apply(&Primitive::Move(place.clone()), &[x]) }
}

/// Gives the target new values of its shape. It stays in its place, unless its sharding is free.
pub fn replace(target: &mut Tensor, values: Tensor) -> Result<()> {
    let stays = target.place() != values.place()
        && !target.place().sharding().is_some_and(|sharding| sharding.is_free);
    *target = if stays { moved(&values, target.place())? } else { freed_like(target, values)? };
    Ok(())
}

/// Makes the target another tensor altogether, unless it has a sharding to keep.
pub fn take_over(target: &mut Tensor, other: Tensor) -> Result<()> {
    if target.place().sharding().is_some_and(|sharding| !sharding.is_free) {
        ensure!(other.has_type_of(target), "intern", "a sharded array of {target:?} cannot become {other:?}");
        return replace(target, other);
    }
    *target = freed_like(target, other)?;
    Ok(())
}

/// A free sharding stays free when it changes.
fn freed_like(target: &Tensor, values: Tensor) -> Result<Tensor> {
    match (target.place().sharding(), values.place().sharding()) {
        (Some(Sharding { is_free: true, .. }), Some(new)) => {
            moved(&values, &Sharding { is_free: true, ..new.clone() }.into())
        }
        _ => Ok(values),
    }
}

/// [`Primitive::Move`] of a tensor that is not traced.
pub(crate) fn carry(x: &Tensor, place: &Place) -> Result<Tensor> {
    match place {
        _ if x.place() == place => Ok(x.clone()),
        Place::On(_) if x.sparse().is_some() => sparse::with_entries(x, |entries| carry(entries, place)),
        Place::On(device) => part_on(x, None, *device),
        Place::Sharded(sharding) => {
            let x = &sparse::to_dense(x)?;
            let piece = |(at, &device): (usize, &Device)| {
                let part =
                    sharding.split.as_ref().map(|split| (split.axis, split.range(at).start, split.sizes[at]));
                part_on(x, part, device)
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
    match (x.on_host(), x.device(), to) {
        (_, from, _) if from == to => Ok(x.clone()),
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
