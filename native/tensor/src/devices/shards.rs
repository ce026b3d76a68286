//! Tensors that are split along an axis, or replicated, over a list of devices.

use super::transfer::carry_for;
use super::{Away, carry, check, moved};
use crate::Tensor;
use corten_base::shape::{self, Tuple, with_size};
use corten_base::{Device, Error, Place, Result, ensure};
pub use corten_base::{Sharding, Split};

/// The same values under a sharding, whatever they had before.
pub fn shard(x: &Tensor, sharding: Sharding) -> Result<Tensor> {
    sharding.check_fits("shard", x.shape())?;
    sharding.devices.iter().copied().try_for_each(check)?;
    moved(x, &sharding.into())
}

/// One tensor from pieces that stay on their devices, so the whole never has to fit on one.
pub fn join(pieces: &[Tensor], axis: i64) -> Result<Tensor> {
    const OP: &str = "join";
    ensure!(!pieces.is_empty(), OP, "needs at least one piece");
    let (first, axis) = (&pieces[0], shape::axis(OP, axis, pieces[0].rank())?);
    for piece in pieces {
        let fits = piece.rank() == first.rank()
            && with_size(piece.shape(), axis, 0) == with_size(first.shape(), axis, 0);
        ensure!(
            fits && piece.dtype() == first.dtype(),
            OP,
            "{first:?} and {piece:?} may differ only along axis {axis}"
        );
        ensure!(piece.place().sharding().is_none(), OP, "a piece is itself sharded, over {}", piece.place());
    }
    let devices: Vec<Device> = pieces.iter().map(Tensor::device).collect();
    let plain = |piece| untraced(OP, piece).and_then(crate::sparse::to_dense);
    let sizes: Vec<usize> = pieces.iter().map(|piece| piece.shape()[axis]).collect();
    shape::checked_size(
        OP,
        &with_size(first.shape(), axis, sizes.iter().fold(0, |total, &size| size.saturating_add(total))),
    )?;
    Ok(split(
        &Sharding { devices, split: None, is_free: false },
        axis,
        pieces.iter().map(plain).collect::<Result<_>>()?,
    ))
}

/// What each device has, without a copy. A tensor that is not sharded is its own only piece.
pub fn pieces(x: &Tensor) -> Result<Vec<Tensor>> {
    let x = untraced("pieces", x)?;
    Ok(if let Some(Away::Pieces(pieces)) = x.away() { pieces.clone() } else { vec![x.clone()] })
}

fn untraced<'a>(op: &str, x: &'a Tensor) -> Result<&'a Tensor> {
    let x = x.settled()?;
    match x.tracer() {
        None => Ok(x),
        Some(_) => Err(Error::Trace(format!(
            "{op}: no transform or gradient follows single pieces, as of {}: work on the whole array",
            Tuple(x.shape())
        ))),
    }
}

/// On the same devices. Being free is not passed on.
pub(super) fn of_result(sharding: &Sharding, split: Option<Split>) -> Place {
    Sharding { devices: sharding.devices.clone(), split, is_free: false }.into()
}

/// From a piece on each of the sharding's devices.
pub(super) fn split(sharding: &Sharding, axis: usize, pieces: Vec<Tensor>) -> Tensor {
    let sizes: Vec<usize> = pieces.iter().map(|piece| piece.shape()[axis]).collect();
    let shape = with_size(pieces[0].shape(), axis, sizes.iter().sum());
    Tensor::in_pieces(&shape, of_result(sharding, Some(Split { axis, sizes })), pieces)
}

pub(super) fn replicated(sharding: &Sharding, x: &Tensor) -> Result<Tensor> {
    carry(x, &of_result(sharding, None))
}

pub(super) fn on_first(sharding: &Sharding, x: &Tensor) -> Result<Tensor> {
    carry(x, &Place::On(sharding.devices[0]))
}

/// For each device, its part of each input. An input without an axis to cut goes whole.
pub(super) fn deal(
    sharding: &Sharding,
    inputs: &[&Tensor],
    cuts: &[Option<usize>],
) -> Result<Vec<Vec<Tensor>>> {
    let mut hands = vec![Vec::new(); sharding.devices.len()];
    for (x, cut) in inputs.iter().zip(cuts) {
        let split =
            cut.zip(sharding.split.as_ref()).map(|(axis, own)| Split { axis, sizes: own.sizes.clone() });
        let pieces = pieces(&carry_for(x, &sharding.with_split(split).into(), true)?)?;
        hands.iter_mut().zip(pieces).for_each(|(hand, piece)| hand.push(piece));
    }
    Ok(hands)
}

/// Works on every device's part at once. The work gets the number of the piece.
pub(super) fn on_each<R: Send>(
    sharding: &Sharding,
    (inputs, cuts): (&[&Tensor], &[Option<usize>]),
    work: impl Fn(usize, &[Tensor]) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut tasks: Vec<_> =
        deal(sharding, inputs, cuts)?.into_iter().enumerate().map(|task| (task, None)).collect();
    let size = inputs.iter().map(|x| x.size()).max().unwrap_or(0);
    corten_cpu::threads::each(&mut tasks, size, |((at, hand), result)| *result = Some(work(*at, hand)));
    tasks.into_iter().map(|(_, result)| result.expect("every task has run")).collect()
}

/// The first `k` of each row's values, with their positions, from the best of each piece of its last axis. `best`
/// gives those for a count, and `choose` the positions of the first among candidates. Earlier pieces win ties.
pub(crate) fn best_of_pieces(
    sharding: &Sharding,
    (inputs, cuts): (&[&Tensor], &[Option<usize>]),
    k: usize,
    best: impl Fn(&[Tensor], usize) -> Result<(Tensor, Tensor)> + Sync,
    choose: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<(Tensor, Tensor)> {
    use crate::ops::{add, concat, take_along_axis};
    let split = sharding.split.as_ref().expect("the axis is split");
    let found = on_each(sharding, (inputs, cuts), |at, hand| {
        let local = (split.sizes[at] > 0).then(|| best(hand, k.min(split.sizes[at]))).transpose()?;
        local
            .map(|(values, positions)| Ok((values, add(&positions, split.range(at).start as i64)?)))
            .transpose()
    })?;
    let (values, positions): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
    let gathered = |parts: Vec<Tensor>| {
        concat(&parts.iter().map(|x| on_first(sharding, x)).collect::<Result<Vec<_>>>()?, -1)
    };
    let (values, positions) = (gathered(values)?, gathered(positions)?);
    let chosen = choose(&values)?;
    let pick = |x: &Tensor| replicated(sharding, &take_along_axis(x, &chosen, -1)?);
    Ok((pick(&values)?, pick(&positions)?))
}
