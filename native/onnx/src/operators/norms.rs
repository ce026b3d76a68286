//! Normalizations.

use super::*;
use corten::ops::{Over, add, cast, div, mul, sub, unary};
use corten::{BinaryOp, DType, UnaryOp};

/// Statistics are computed in float32, or in the input's dtype where that is wider.
pub(super) fn check_stash(b: &Build) -> Result<()> {
    let given = b.dtype("stash_type")?;
    need!(
        matches!(given, None | Some(DType::F32 | DType::F16 | DType::BF16)),
        "its stash_type is not supported"
    );
    Ok(())
}

fn axes_from(x: &Tensor, first: usize) -> Vec<i64> {
    (first as i64..x.rank() as i64).collect()
}

/// Normalizes the axes from `axis` on. A scale or a shift that varies along other axes is applied afterwards.
pub(super) fn layer_norm(
    x: &Tensor,
    axis: i64,
    [scale, shift]: [Option<&Tensor>; 2],
    epsilon: f64,
    is_centred: bool,
) -> Result<Tensor> {
    let trailing = &x.shape()[axis_of(x, axis)?..];
    let is_plain = |own: Option<&Tensor>| own.is_none_or(|own| own.shape() == trailing);
    let is_fused =
        is_plain(scale) && is_plain(shift) && (is_centred || trailing.len() == 1 && shift.is_none());
    let [early_scale, early_shift] = [scale, shift].map(|own| own.filter(|_| is_fused));
    let mut y = match is_centred {
        true => ops::layer_norm(x, trailing, early_scale, early_shift, epsilon)?,
        false => shaped(&ops::rms_norm(&ops::flatten(x, axis, -1)?, early_scale, epsilon)?, x.shape())?,
    };
    for (op, own) in [(BinaryOp::Mul, scale), (BinaryOp::Add, shift)] {
        if let Some(own) = own.filter(|_| !is_fused) {
            y = ops::binary(op, &y, own)?;
        }
    }
    cast(&y, scale.unwrap_or(x).dtype())
}

/// The mean, and one over the deviation.
fn moments(x: &Tensor, axes: &[i64], epsilon: f64) -> Result<[Tensor; 2]> {
    let (x, over) = (cast(x, x.dtype().compute())?, Over::axes(axes).kept());
    Ok([ops::mean(&x, over)?, unary(UnaryOp::Rsqrt, &add(&ops::variance(&x, over, 0, false)?, epsilon)?)?])
}

fn batch_norm(b: &Build) -> Result<Kernel> {
    b.only("spatial", 1)?;
    let (epsilon, momentum, is_training) =
        (b.float("epsilon", 1e-5), b.float("momentum", 0.9), b.flag("training_mode"));
    need!(is_training || !(1..b.outputs()).any(|at| b.gives(at)), "training is supported from version 14 on");
    Ok(many(move |c| {
        let [x, scale, shift, mut mean, mut variance] = c.inputs()?;
        let mut moved = Vec::new();
        if is_training {
            let others = [vec![0], axes_from(&x, 2)].concat();
            let own =
                [ops::mean(&x, Over::axes(&others))?, ops::variance(&x, Over::axes(&others), 0, false)?];
            for (running, own) in [&mut mean, &mut variance].into_iter().zip(own) {
                moved.push(cast(
                    &add(&mul(running, momentum)?, &mul(&own, 1.0 - momentum)?)?,
                    running.dtype(),
                )?);
                *running = own;
            }
        }
        let axis = i64::from(x.rank() > 1);
        let how = ops::BatchNorm {
            running: [&mean, &variance],
            scale: Some(&scale),
            shift: Some(&shift),
            axis,
            epsilon,
            momentum: None,
        };
        Ok([vec![cast(&ops::batch_norm(&x, how)?.0, x.dtype())?], moved].concat())
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "BatchNormalization" => batch_norm(b)?,
        "LayerNormalization" | "RMSNormalization" | "SimplifiedLayerNormalization" => {
            check_stash(b)?;
            let (axis, epsilon, is_centred) =
                (b.int("axis", -1), b.float("epsilon", 1e-5), b.op() == "LayerNormalization");
            let gives_moments = b.gives(1) || b.gives(2);
            need!(is_centred || !gives_moments, "a second output is not supported");
            many(move |c| {
                let x = c.input(0)?;
                let mut results = vec![layer_norm(
                    &x,
                    axis,
                    [c.optional(1)?.as_ref(), c.optional(2)?.as_ref()],
                    epsilon,
                    is_centred,
                )?];
                if gives_moments {
                    results.extend(moments(&x, &axes_from(&x, axis_of(&x, axis)?), epsilon)?);
                }
                Ok(results)
            })
        }
        "corten.Normalize" => {
            let (axis, epsilon, is_centred) = (b.int("axis", -1), b.float("epsilon", 0.0), b.flag("centred"));
            one(move |c| {
                let (x, affine) = (c.input(0)?, [c.optional(1)?, c.optional(2)?]);
                let is_last = axis_of(&x, axis)? + 1 == x.rank();
                let is_instance_norm = is_last && is_centred && x.rank() == 3;
                let y = match is_instance_norm
                    .then(|| group_norm::of_pixels(&x, epsilon))
                    .transpose()?
                    .flatten()
                {
                    Some(y) => y,
                    None if is_last => {
                        return layer_norm(
                            &x,
                            -1,
                            affine.each_ref().map(Option::as_ref),
                            epsilon,
                            is_centred,
                        );
                    }
                    None => {
                        let rows =
                            layer_norm(&ops::move_axis(&x, axis, -1)?, -1, [None; 2], epsilon, is_centred)?;
                        ops::move_axis(&rows, -1, axis)?
                    }
                };
                let y = affine[0].as_ref().map_or(Ok(y.clone()), |scale| mul(&y, scale))?;
                affine[1].as_ref().map_or(Ok(y.clone()), |shift| add(&y, shift))
            })
        }
        "MeanVarianceNormalization" => {
            let (axes, epsilon) = (b.ints("axes").unwrap_or(vec![0, 2, 3]), b.float("epsilon", 1e-9));
            mapping(move |x| {
                let over = Over { axes: Some(&axes[..]).filter(|axes| !axes.is_empty()), keep: true };
                widely(x, |x| {
                    div(&sub(x, &ops::mean(x, over)?)?, &add(&ops::variance(x, over, 0, true)?, epsilon)?)
                })
            })
        }
        "LpNormalization" => {
            let (axis, order) = (b.int("axis", -1), b.int("p", 2) as f64);
            mapping(move |x| {
                widely(x, |x| over_norm(x, &ops::vector_norm(x, order, Over::axes(&[axis]).kept())?))
            })
        }
        "LRN" => {
            let (size, alpha, beta, bias) = (
                b.positive("size")? as i64,
                b.float("alpha", 1e-4),
                b.float("beta", 0.75),
                b.float("bias", 1.0),
            );
            let window = ops::Sliding { size, stride: 1, dilation: 1, padding: [(size - 1) / 2, size / 2] };
            mapping(move |x| {
                widely(x, |x| {
                    let squares = ops::move_axis(&unary(UnaryOp::Square, x)?, 1, -1)?;
                    let means = ops::pool_along(
                        ops::Pool::Average { counts_padding: true },
                        &squares,
                        &[window],
                        false,
                    )?;
                    mul(
                        x,
                        &ops::move_axis(
                            &ops::binary(BinaryOp::Pow, &add(&mul(&means, alpha)?, bias)?, -beta)?,
                            -1,
                            1,
                        )?,
                    )
                })
            })
        }
        _ => return Ok(None),
    }))
}

/// Leaves what has a norm of zero as it is.
pub(super) fn over_norm(x: &Tensor, norm: &Tensor) -> Result<Tensor> {
    div(x, &ops::select(&ops::binary(BinaryOp::Neq, norm, 0)?, norm, 1)?)
}
