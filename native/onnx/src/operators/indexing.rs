//! Gathers, scatters and selections.

use super::*;
use corten::ops::{Index, binary, select};
use corten::{BinaryOp, DType, ReduceOp};

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let fold = || {
        use ReduceOp::*;
        b.choice(
            "reduction",
            &[
                ("none", None),
                ("add", Some(Sum)),
                ("mul", Some(Prod)),
                ("max", Some(Max)),
                ("min", Some(Min)),
            ],
        )
    };
    Ok(Some(match b.op() {
        "Gather" => {
            let axis = b.int("axis", 0);
            moving(move |c, x| match c.input(1)? {
                // A view, where a gather would copy.
                index if index.rank() == 0 && !index.is_traced() => pick(x, axis_of(x, axis)?, c.int(1)?),
                index => ops::take(x, &index, Some(axis)),
            })
        }
        "GatherElements" => {
            let axis = b.int("axis", 0);
            moving(move |c, x| ops::gather_along(x, &c.input(1)?, axis))
        }
        "GatherND" => {
            let shared = count(b.int("batch_dims", 0), "batch_dims")?;
            moving(move |c, x| {
                let index = c.input(1)?;
                let fits = shared < index.rank() && x.shape().starts_with(&index.shape()[..shared]);
                need!(fits, "{} and {} do not share {shared} axes", Tuple(x.shape()), Tuple(index.shape()));
                let own =
                    |axis: usize| Ok(Index::Array(along(&c.iota(x.shape()[axis])?, axis, index.rank() - 1)?));
                ops::get(x, &[(0..shared).map(own).collect::<Result<_>>()?, coordinates(&index)?].concat())
            })
        }
        "ScatterND" => {
            let fold = fold()?;
            one(move |c| scattered(c.input(0)?, &c.input(1)?, &c.input(2)?, fold))
        }
        "Scatter" | "ScatterElements" => {
            let (axis, fold) = (b.int("axis", 0), fold()?);
            one(move |c| {
                let [mut x, index, updates] = c.inputs()?;
                let axis = axis_of(&x, axis)?;
                need!(
                    index.rank() == x.rank(),
                    "indices of {} do not fit {}",
                    Tuple(index.shape()),
                    Tuple(x.shape())
                );
                let own = |each: usize| {
                    if each == axis {
                        Ok(index.clone())
                    } else {
                        along(&c.iota(index.shape()[each])?, each, index.rank())
                    }
                };
                let items =
                    (0..x.rank()).map(|each| own(each).map(Index::Array)).collect::<Result<Vec<_>>>()?;
                ops::set(&mut x, &items, (&updates).into(), fold)?;
                Ok(x)
            })
        }
        "TensorScatter" => {
            let (axis, wraps) =
                (b.int("axis", -2), b.choice("mode", &[("linear", false), ("circular", true)])?);
            one(move |c| written(c, c.input(0)?, &c.input(1)?, c.optional(2)?, (axis, wraps)))
        }
        "Compress" => {
            let axis = b.maybe_int("axis");
            moving(move |c, x| ops::take(x, &ops::reshape(&ops::nonzero(&c.input(1)?)?, &[-1])?, axis))
        }
        "NonZero" => mapping(|x| ops::transpose(&ops::nonzero(x)?, None)),
        "Trilu" => {
            let is_upper = b.int("upper", 1) != 0;
            one(move |c| ops::triangle(&c.input(0)?, c.scalar_or(1, 0)?.to(), is_upper))
        }
        "OneHot" => {
            let axis = b.int("axis", -1);
            valued(move |c| {
                let (index, depth) = (ops::cast(&c.input(0)?, DType::I64)?, count(c.int(1)?, "the depth")?);
                let index =
                    select(&binary(BinaryOp::Lt, &index, 0)?, &ops::add(&index, depth as i64)?, &index)?;
                let index = ops::expand_dims(&index, &[axis])?;
                let is_hot = binary(
                    BinaryOp::Eq,
                    &index,
                    &along(&c.iota(depth)?, axis_of(&index, axis)?, index.rank())?,
                )?;
                let both = c.placed(c.value(2).array()?)?;
                Ok(c.value(2).with_array(select(&is_hot, &pick(&both, 0, 1)?, &pick(&both, 0, 0)?)?))
            })
        }
        "ReverseSequence" => {
            let (batch, time) = (b.int("batch_axis", 1), b.int("time_axis", 0));
            need!([batch, time] == [0, 1] || [batch, time] == [1, 0], "its axes must be 0 and 1");
            moving(move |c, x| {
                ops::swap_axes(&reversed(c, &ops::swap_axes(x, 0, time)?, &c.input(1)?)?, 0, time)
            })
        }
        "TopK" => {
            b.ignore(&["sorted"]);
            let (axis, is_largest, k) = (b.int("axis", -1), b.int("largest", 1) != 0, b.maybe_int("k"));
            many(move |c| {
                Ok(<[Tensor; 2]>::from(ops::topk(
                    &c.input(0)?,
                    k.map_or_else(|| c.int(1), Ok)?,
                    axis,
                    is_largest,
                )?)
                .into())
            })
        }
        "Unique" => {
            let (axis, is_sorted) = (b.maybe_int("axis"), b.int("sorted", 1) != 0);
            many(move |c| unique(c, axis, is_sorted))
        }
        _ => return Ok(None),
    }))
}

/// The last axis of an index lists the coordinates along the leading axes.
fn coordinates(index: &Tensor) -> Result<Vec<Index>> {
    let last = axis_of(index, -1)?;
    need!(
        (1..=corten::shape::MAX_RANK).contains(&index.shape()[last]),
        "indices of {} list no axes",
        Tuple(index.shape())
    );
    (0..index.shape()[last]).map(|at| pick(index, last, at as i64).map(Index::Array)).collect()
}

pub(crate) fn scattered(
    mut x: Tensor,
    index: &Tensor,
    updates: &Tensor,
    fold: Option<ReduceOp>,
) -> Result<Tensor> {
    ops::set(&mut x, &coordinates(index)?, updates.into(), fold)?;
    Ok(x)
}

/// Writes each example's update into its cache, from its own position on.
pub(super) fn written(
    c: &Call,
    cache: Tensor,
    update: &Tensor,
    starts: Option<Tensor>,
    (axis, wraps): (i64, bool),
) -> Result<Tensor> {
    need!(axis_of(&cache, axis)? > 0, "cannot write along the batch");
    let (mut cache, update) = (ops::move_axis(&cache, axis, 1)?, ops::move_axis(update, axis, 1)?);
    let mut positions = c.iota(update.shape()[1])?;
    if let Some(starts) = starts {
        positions = ops::add(&positions, &along(&starts, 0, 2)?)?;
    }
    if wraps {
        positions = binary(BinaryOp::Mod, &positions, cache.shape()[1] as i64)?;
    }
    let items = [along(&c.iota(cache.shape()[0])?, 0, 2)?, positions].map(Index::Array);
    ops::set(&mut cache, &items, (&update).into(), None)?;
    ops::move_axis(&cache, 1, axis)
}

/// Reverses the first few steps of each sequence of `(steps, batch, ...)`.
pub(super) fn reversed(c: &Call, x: &Tensor, lengths: &Tensor) -> Result<Tensor> {
    let batch = x.shape()[axis_of(x, 1)?];
    let (steps, lengths) = (along(&c.iota(x.shape()[0])?, 0, 2)?, shaped(lengths, &[batch])?);
    let mirrored = ops::sub(&ops::sub(&lengths, 1)?, &steps)?;
    let positions = select(&binary(BinaryOp::Lt, &steps, &lengths)?, &mirrored, &steps)?;
    ops::get(x, &[Index::Array(positions), Index::Array(c.iota(batch)?)])
}

/// The values, where each is first, where each input is among them, and their counts.
fn unique(c: &Call, axis: Option<i64>, is_sorted: bool) -> Result<Vec<Tensor>> {
    let found = ops::unique(&c.input(0)?, axis, true)?;
    let counts = found.counts()?;
    let inverse = ops::reshape(&found.inverse.expect("it was asked for"), &[-1])?;
    let mut firsts = c.full(counts.shape(), i64::MAX, &inverse)?;
    ops::set(
        &mut firsts,
        &[Index::Array(inverse.clone())],
        (&c.iota(inverse.size())?).into(),
        Some(ReduceOp::Min),
    )?;
    if is_sorted {
        return Ok(vec![found.values, firsts, inverse, counts]);
    }
    let order = ops::arg_sort(&firsts, 0, true)?;
    let inverse = ops::take(&ops::arg_sort(&order, 0, true)?, &inverse, None)?;
    Ok(vec![
        ops::take(&found.values, &order, axis)?,
        ops::take(&firsts, &order, None)?,
        inverse,
        ops::take(&counts, &order, None)?,
    ])
}
