//! Pooling, and its inverse.

use super::convolution::{Windows, space};
use super::*;
use corten::ops::{Pool, Sliding};
use corten::{DType, Kind};

pub(super) fn pooler(b: &Build, kind: Pool) -> Result<impl Fn(&Tensor) -> Result<Tensor> + use<>> {
    let (windows, ceil) = (Windows::read(b)?, b.flag("ceil_mode"));
    Ok(move |x: &Tensor| ops::pool_along(kind, x, &windows.over(x, None)?, ceil))
}

pub(super) fn global(kind: Pool, x: &Tensor) -> Result<Tensor> {
    let ones = vec![1; space(x)?.len()];
    shaped(&ops::global_pool(kind, x)?, &[&x.shape()[..2], &ones].concat())
}

pub(super) fn average(b: &Build) -> Pool {
    Pool::Average { counts_padding: b.flag("count_include_pad") }
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let norm = || Pool::Norm(b.int("p", 2) as f64);
    Ok(Some(match b.op() {
        "AveragePool" => {
            // The standard's reference and ONNX Runtime divide the last windows by different counts.
            let is_dilated = b.ints("dilations").is_some_and(|all| all.iter().any(|&own| own > 1));
            let is_disputed = is_dilated && b.flag("ceil_mode") && b.flag("count_include_pad");
            need!(!is_disputed, "dilations with ceil_mode and count_include_pad are not supported");
            mapping(pooler(b, average(b))?)
        }
        "LpPool" => mapping(pooler(b, norm())?),
        "MaxPool" if b.gives(1) => {
            let (windows, ceil, is_column_major) =
                (Windows::read(b)?, b.flag("ceil_mode"), b.flag("storage_order"));
            many(move |c| {
                let x = c.input(0)?;
                let axes = windows.over(&x, None)?;
                Ok(vec![
                    ops::pool_along(Pool::Max, &x, &axes, ceil)?,
                    winners(c, &x, &axes, ceil, is_column_major)?,
                ])
            })
        }
        "MaxPool" => {
            b.ignore(&["storage_order"]);
            mapping(pooler(b, Pool::Max)?)
        }
        "GlobalAveragePool" => mapping(|x| global(Pool::Average { counts_padding: false }, x)),
        "GlobalMaxPool" => mapping(|x| global(Pool::Max, x)),
        "GlobalLpPool" => {
            let kind = norm();
            mapping(move |x| global(kind, x))
        }
        "MaxUnpool" => {
            let windows = Windows::read(b)?;
            one(move |c| {
                let [x, positions] = c.inputs()?;
                let len = |(own, &len): (&Sliding, &usize)| {
                    (len as i64 - 1) * own.stride + own.size - own.padding[0] - own.padding[1]
                };
                let axes = windows.over(&x, None)?;
                let shape = if c.has(2) {
                    c.ints(2)?
                } else {
                    signed(&x.shape()[..2]).into_iter().chain(axes.iter().zip(space(&x)?).map(len)).collect()
                };
                ops::put(&c.full(&ops::sizes(crate::OP, &shape)?, 0, &x)?, &positions, &x)
            })
        }
        _ => return Ok(None),
    }))
}

/// The position in `x` of each window's largest value.
fn winners(c: &Call, x: &Tensor, axes: &[Sliding], ceil: bool, is_column_major: bool) -> Result<Tensor> {
    let windows =
        |x: &Tensor, filler| ops::flatten(&ops::unfold(x, axes, ceil, filler)?, -(axes.len() as i64), -1);
    let values = if x.dtype().kind() == Kind::Float { x.clone() } else { ops::cast(x, DType::F32)? };
    let best = ops::expand_dims(
        &ops::arg_extreme(&windows(&values, f64::NEG_INFINITY.into())?, Some(-1), true)?,
        &[-1],
    )?;
    let mut order: Vec<i64> = (0..x.rank() as i64).collect();
    if is_column_major {
        order[2..].reverse();
    }
    let positions = shaped(&c.iota(x.size())?, ops::transpose(x, Some(&order))?.shape())?;
    let positions = windows(&ops::transpose(&positions, Some(&order))?, (-1).into())?;
    ops::squeeze(&ops::take_along_axis(&positions, &best, -1)?, Some(&[-1]))
}
