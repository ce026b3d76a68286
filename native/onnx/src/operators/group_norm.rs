//! Instance norm and group norm. Their scale and their shift have a value for each channel, or for each group.

use super::products::Ending;
use super::*;
use corten::DType;
use corten::ops::{add, mul};
use corten::transforms::at_once;

/// With a mean of more deviations than this, a factor and a shift would lose too many digits.
const FARTHEST_MEAN: f64 = 16.0;

/// The elements that repay taking the examples of a batch one by one.
const LEAST_EXAMPLE: usize = 1 << 14;

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    if !matches!(b.op(), "InstanceNormalization" | "GroupNormalization" | "corten.GroupNorm") {
        return Ok(None);
    }
    norms::check_stash(b)?;
    let is_own = b.op() == "corten.GroupNorm";
    let has_groups = b.op() == "GroupNormalization" || is_own && b.maybe_int("num_groups").is_some();
    let groups = has_groups.then(|| b.positive("num_groups")).transpose()?;
    // Where a graph reshapes its examples itself, a group need not be whole channels.
    let (is_flat, epsilon, ending) =
        (is_own && b.flag("flat"), b.float("epsilon", 1e-5), Ending::read(b, 3)?);
    Ok(Some(one(move |c| {
        let [x, scale, shift] = c.inputs()?;
        let batch = x.shape()[axis_of(&x, 0)?];
        let channels = if is_flat && x.rank() == 1 { 1 } else { x.shape()[axis_of(&x, 1)?] };
        let groups = groups.unwrap_or(channels);
        let are_whole = [groups, scale.size()].iter().all(|&count| channels.is_multiple_of(count));
        need!(
            (are_whole || is_flat) && scale.size() == shift.size(),
            "{groups} groups with a scale of {} and a shift of {} do not fit {channels} channels",
            Tuple(scale.shape()),
            Tuple(shift.shape())
        );
        if are_whole
            && has_plain_pixels(&x)
            && is_plain(&scale)
            && is_plain(&shift)
            && let Some(lines) = lines(&x, groups, [&scale.to_vec()?, &shift.to_vec()?], epsilon)?
        {
            if batch == 1 {
                return convolution::affine(c, &ending, [x, pick(&lines[0], 0, 0)?, pick(&lines[1], 0, 0)?]);
            }
            return ending.after(c, on_lines(&x, &lines)?);
        }
        let size = x.shape()[1..].iter().product::<usize>();
        let in_parts = |x: &Tensor, count: usize| shaped(x, &[batch, count, size / count.max(1)]);
        let rows = in_parts(&x, groups)?;
        let normalized = ops::layer_norm(&rows, &rows.shape()[2..], None, None, epsilon)?;
        let result =
            scaled(&[in_parts(&normalized, scale.size())?, along(&scale, 1, 3)?, along(&shift, 1, 3)?])?;
        ending.after(c, shaped(&result, x.shape())?)
    })))
}

fn is_plain(x: &Tensor) -> bool {
    !x.is_traced() && x.dtype() == DType::F32
}

fn has_plain_pixels(x: &Tensor) -> bool {
    ops::is_channels_last(x) && x.size() > 0 && is_plain(x)
}

/// Instance norm without a scale or a shift, where it can keep the channels last.
pub(super) fn of_pixels(x: &Tensor, epsilon: f64) -> Result<Option<Tensor>> {
    let is_worthwhile =
        has_plain_pixels(x) && (x.shape()[0] == 1 || x.size() / x.shape()[0] >= LEAST_EXAMPLE);
    let found = if is_worthwhile { lines(x, x.shape()[1], [&[1.0], &[0.0]], epsilon)? } else { None };
    found.map(|lines| on_lines(x, &lines)).transpose()
}

fn on_lines(x: &Tensor, [factors, shifts]: &[Tensor; 2]) -> Result<Tensor> {
    let across = |own: &Tensor| shaped(own, &[own.shape(), &vec![1; x.rank() - 2]].concat());
    scaled(&[x.clone(), across(factors)?, across(shifts)?])
}

fn scaled(inputs: &[Tensor; 3]) -> Result<Tensor> {
    at_once(inputs, |all| add(&mul(&all[0], &all[1])?, &all[2]))
}

/// A factor and a shift for each channel of each example, from pixels as they lie.
fn lines(
    x: &Tensor,
    groups: usize,
    [scale, shift]: [&[f64]; 2],
    epsilon: f64,
) -> Result<Option<[Tensor; 2]>> {
    let (shape, pixels) = ([x.shape()[0], x.shape()[1]], ops::move_axis(x, 1, -1)?);
    let (mut factors, mut shifts, len) = (table(&shape, 0f32)?, table(&shape, 0f32)?, shape[1] / groups);
    for example in 0..shape[0] {
        let rows = ops::flatten(&pick(&pixels, 0, example as i64)?, 0, -2)?;
        let [means, deviations] = ops::column_moments(&rows)?.map(|own| own.to_vec::<f64>());
        let (means, deviations) = (means?, deviations?);
        for group in (0..shape[1]).step_by(len).map(|first| first..first + len) {
            let mean = means[group.clone()].iter().sum::<f64>() / len as f64;
            let squares: f64 =
                group.clone().map(|at| deviations[at].powi(2) + (means[at] - mean).powi(2)).sum();
            let gain = (squares / len as f64 + epsilon).sqrt().recip();
            if !(mean.abs() * gain <= FARTHEST_MEAN && (1e-15..1e15).contains(&gain)) {
                return Ok(None);
            }
            for channel in group {
                let (own, at) = (channel * scale.len() / shape[1], example * shape[1] + channel);
                (factors[at], shifts[at]) =
                    ((gain * scale[own]) as f32, (shift[own] - mean * gain * scale[own]) as f32);
            }
        }
    }
    Ok(Some([Tensor::from_slice(&factors, &shape)?, Tensor::from_slice(&shifts, &shape)?]))
}
