//! The vjps of layer norm, RMS norm and a batch norm whose moments are given.

use super::Derivatives;
use super::formula::of;
use crate::Tensor;
use crate::apply::{Results, apply, apply_several};
use crate::ops::{Over, cast, expand_dims, reduce_as, reshaped, sum};
use crate::transforms::at_once::fused;
use corten_base::shape::with_size;
use corten_base::{BinaryOp, Device, Place, Primitive, Reduction, Result, UnaryOp};

pub(super) fn pull(
    inputs: &[Tensor],
    (centered, epsilon): (bool, f64),
    has_scale: bool,
    g: &Tensor,
    wanted: &[bool],
) -> Result<Derivatives> {
    let (x, scale) = (&inputs[0], has_scale.then(|| &inputs[1]));
    // The parts keep a sharded array in its pieces.
    if !matches!(x.place(), Place::On(Device::Cpu | Device::Gpu(_))) || x.size() == 0 {
        return pull_in_parts((centered, epsilon), [x, g], scale, wanted);
    }
    let operands: Vec<&Tensor> = [x, g].into_iter().chain(scale).collect();
    let [of_x, of_scale, of_shift] =
        apply_several(&Primitive::NormalizeGradients { centered, epsilon }, &operands)?;
    Ok([of_x].into_iter().chain(has_scale.then_some(of_scale)).chain([of_shift]).map(Some).collect())
}

/// For a batch norm whose running moments are constants.
pub(super) fn pull_running(
    inputs: &[Tensor],
    epsilon: f64,
    g: &Tensor,
    wanted: &[bool],
) -> Result<Derivatives> {
    let (gains, over) = (&(of(&inputs[4]) + epsilon).map(UnaryOp::Rsqrt).0?, Over::axes(&[0, 2]));
    let pull = |input: usize| match input {
        0 => (of(g) * &expand_dims(&(of(gains) * &inputs[1]).0?, &[1])?).0,
        1 => {
            let operands = [inputs[0].clone(), expand_dims(&inputs[3], &[1])?, g.clone()];
            let mut sums =
                fused(&operands, &|all| Ok(vec![Some(sum(&((of(&all[0]) - &all[1]) * &all[2]).0?, over)?)]))?;
            (of(gains) * &sums.remove(0).expect("just given")).0
        }
        _ => sum(g, over),
    };
    (0..wanted.len()).map(|input| wanted[input].then(|| pull(input)).transpose()).collect()
}

/// [`Primitive::NormalizeGradients`] from separate operations.
pub(super) fn gradients_composite(how: (bool, f64), inputs: &[&Tensor]) -> Result<Results> {
    let (x, one) = (inputs[0], Tensor::scalar(1, inputs[0].dtype())?);
    let pulled =
        pull_in_parts(how, [x, inputs[1]], Some(inputs.get(2).copied().unwrap_or(&one)), &[true; 3])?;
    let rows: Vec<i64> = (0..x.rank() as i64 - 1).collect();
    let finish =
        |(input, own): (usize, Tensor)| if input == 0 { Ok(own) } else { sum(&own, Over::axes(&rows)) };
    pulled.into_iter().flatten().enumerate().map(finish).collect()
}

/// The gradients of the scale and the shift are still to be summed over the rows.
fn pull_in_parts(
    (centered, epsilon): (bool, f64),
    [x, g]: [&Tensor; 2],
    scale: Option<&Tensor>,
    wanted: &[bool],
) -> Result<Derivatives> {
    let (x, g) = (&cast(x, g.dtype().compute())?, &cast(g, g.dtype().compute())?);
    let y = &apply(&Primitive::Normalize { centered, epsilon, scale: false, shift: false }, &[x])?;
    let pull = |input: usize| match input {
        0 => {
            let divisor = of(&row_deviations(x, centered)?).combine(BinaryOp::Hypot, epsilon.sqrt()).0?;
            let scaled = scale.map_or(of(g), |scale| of(g) * scale).0?;
            let pulled = fused(&[scaled, y.clone(), divisor], &|all| {
                let [g, y, divisor] = [0, 1, 2].map(|at| &all[at]);
                let centred = if centered { of(g) - of(g).row_mean() } else { of(g) };
                Ok(vec![Some(((centred - of(y) * (of(g) * y).row_mean()) / divisor).0?)])
            });
            Ok(pulled?.remove(0).expect("just given"))
        }
        1 if scale.is_some() => (of(g) * y).0,
        _ => Ok(g.clone()),
    };
    (0..wanted.len()).map(|input| wanted[input].then(|| pull(input)).transpose()).collect()
}

/// The root of each row's mean square, around its mean if `centered`. The last axis stays.
fn row_deviations(x: &Tensor, centered: bool) -> Result<Tensor> {
    let last = x.rank() - 1;
    let len = x.shape()[last];
    if centered && x.is_dense() && x.size() > 0 {
        let [_, deviations] =
            apply_several(&Primitive::Moments, &[&reshaped(x, &[1, x.size() / len, len])?])?;
        return reshaped(&deviations, &with_size(x.shape(), last, 1));
    }
    let deviations = if centered { of(x) - of(x).row_mean() } else { of(x) }.0?;
    let root_mean_square = Reduction::MeanSquare { count: len as f64, root: true };
    reduce_as(root_mean_square, &deviations, Over::axes(&[-1]).kept(), x.dtype())
}
