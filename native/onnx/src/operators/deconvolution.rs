//! Transposed convolutions.

use super::convolution::{Margin, PLAIN, Windows, each, space};
use super::*;
use corten::ops::{Convolution, Epilogue, Sliding};

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    if b.op() != "ConvTranspose" {
        return Ok(None);
    }
    let (windows, groups) = (Windows::read(b)?, positive(b.int("group", 1), "group")?);
    let (extra, wanted) = (b.ints("output_padding").unwrap_or_default(), b.ints("output_shape"));
    extra.iter().chain(wanted.iter().flatten()).try_for_each(|&len| count(len, "a size").map(drop))?;
    Ok(Some(one(move |c| transposed(c, &windows, groups, &extra, wanted.as_deref()))))
}

fn transposed(
    c: &Call,
    windows: &Windows,
    groups: usize,
    extra: &[i64],
    wanted: Option<&[i64]>,
) -> Result<Tensor> {
    let [x, weight] = c.inputs()?;
    let (mut axes, space) = (windows.listed(Some(space(&weight)?))?, space(&x)?);
    let fits = axes.len() == space.len()
        && wanted.is_none_or(|own| own.len() >= axes.len())
        && [0, axes.len()].contains(&extra.len());
    need!(fits, "its weight of {} or its attributes do not fit {}", Tuple(weight.shape()), Tuple(x.shape()));
    let (mut cuts, mut trimmed) = (Vec::new(), Vec::new());
    for (axis, own) in axes.iter_mut().enumerate() {
        let extra = extra.get(axis).copied().unwrap_or(0);
        let whole = (space[axis] as i64 - 1) * own.stride + own.reach() + extra;
        let len = match (wanted, windows.margin) {
            (Some(wanted), _) => Some(wanted[wanted.len() - space.len() + axis]),
            (None, Margin::Listed) => None,
            _ => Some((space[axis] as i64 * own.stride).min(whole)),
        };
        let [before, after] = match len {
            Some(len) if len > whole => [0, whole - len],
            Some(len) => windows.margin.shared(whole - len),
            None => own.padding,
        };
        trimmed.push(Sliding { padding: [before, after - extra], ..*own });
        // The operation pads both ends alike, and can lengthen the far one. The rest is cut afterwards.
        own.padding = [before, (extra + before - after).max(0)];
        cuts.push([0, (extra + before - after).min(0)]);
    }
    let has_phases = |own: &Sliding| own.dilation == 1 && own.size % own.stride == 0 && own.padding[1] >= 0;
    if groups == 1 && axes.len() <= 3 && x.size() > 0 && trimmed.iter().all(has_phases) {
        return by_phases(c, &x, &weight, &trimmed);
    }
    let swapped = c.derived(&[1], || {
        let (inputs, outputs, filter) = (weight.shape()[0] / groups, weight.shape()[1], &weight.shape()[2..]);
        let grouped = shaped(&weight, &[&[groups, inputs, outputs], filter].concat())?;
        Ok(vec![shaped(&ops::swap_axes(&grouped, 1, 2)?, &[&[groups * outputs, inputs], filter].concat())?])
    })?;
    let settings = [
        each(&axes, |own| own.stride),
        each(&axes, |own| own.padding[0]),
        each(&axes, |own| own.padding[1]),
        each(&axes, |own| own.dilation),
    ];
    let result = ops::deconvolve(
        &x,
        &swapped[0],
        c.optional(2)?.as_ref(),
        settings.each_ref().map(Vec::as_slice),
        groups as i64,
    )?;
    if cuts.iter().all(|&cut| cut == [0; 2]) {
        Ok(result)
    } else {
        ops::pad(&result, &cuts, ops::Padding::Edge)
    }
}

/// Each phase of the stride meets its own taps. So this is a plain convolution with a set of filters for each phase,
/// whose pixels then spread out. The padding says how much to cut from each end.
fn by_phases(c: &Call, x: &Tensor, weight: &Tensor, axes: &[Sliding]) -> Result<Tensor> {
    let (rank, filters) = (axes.len() as i64, weight.shape()[1] as i64);
    let (taps, strides) = (each(axes, |own| own.size / own.stride), each(axes, |own| own.stride));
    let kept = c.derived(&[1, 2], || {
        let halves = taps.iter().zip(&strides).flat_map(|(&taps, &stride)| [taps, stride]);
        let split = ops::reshape(
            weight,
            &signed(&weight.shape()[..2]).into_iter().chain(halves).collect::<Vec<_>>(),
        )?;
        let tap_axes: Vec<i64> = (0..rank).map(|axis| 2 + 2 * axis).collect();
        let order: Vec<i64> =
            tap_axes.iter().map(|axis| axis + 1).chain([1, 0]).chain(tap_axes.clone()).collect();
        let sets = ops::transpose(&ops::flip(&split, &tap_axes)?, Some(&order))?;
        let repeated = |bias| ops::Repetition::Tile.by_counts(&bias, &[strides.iter().product()]);
        let sets = ops::contiguous(&ops::flatten(&sets, 0, rank)?)?;
        [Ok(sets)].into_iter().chain(c.optional(2)?.map(repeated)).collect()
    })?;
    let margins: Vec<i64> = taps.iter().map(|taps| taps - 1).collect();
    let how = Convolution { padding: [&margins; 2], ..PLAIN };
    let sums = ops::convolve(
        &ops::channels_last_for(x, &kept[0])?,
        &kept[0],
        how,
        Epilogue::default().bias(kept.get(1)),
    )?;
    let pixels = ops::move_axis(&sums, 1, -1)?;
    let places = signed(&pixels.shape()[..=axes.len()]);
    let order: Vec<i64> = [0]
        .into_iter()
        .chain((1..=rank).flat_map(|axis| [axis, rank + axis]))
        .chain([2 * rank + 1])
        .collect();
    let spread =
        ops::transpose(&ops::reshape(&pixels, &[&places[..], &strides, &[filters]].concat())?, Some(&order))?;
    let lengths = places[1..].iter().zip(&strides).map(|(len, stride)| len * stride);
    let mut result =
        ops::reshape(&spread, &[places[0]].into_iter().chain(lengths).chain([filters]).collect::<Vec<_>>())?;
    for (axis, own) in (1..).zip(axes) {
        let len = result.shape()[axis] as i64;
        result = part(&result, axis, own.padding[0] as usize, count(len - own.padding[1], "a size")?)?;
    }
    ops::move_axis(&result, -1, 1)
}
