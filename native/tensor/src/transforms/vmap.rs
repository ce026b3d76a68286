//! Running a function on many examples at once.

use super::frames::{self, Kind};
use super::{Function, batching, tracer};
use crate::{Tensor, ops};
use corten_base::{Result, ensure, invalid};

const OP: &str = "vmap";

/// Maps the function over an axis of each argument, and stacks each result along an axis. An argument without an
/// axis goes whole to every example, and a result without one must be the same for all. One axis serves a whole list.
pub fn vmap(
    function: impl Function,
    arguments: &[Tensor],
    in_axes: &[Option<i64>],
    out_axes: &[Option<i64>],
) -> Result<Vec<Tensor>> {
    map(function, arguments, [in_axes, out_axes], true)
}

/// Unless `draws_differ`, every example gets the same random numbers.
pub(super) fn map(
    function: impl Function,
    arguments: &[Tensor],
    [in_axes, out_axes]: [&[Option<i64>]; 2],
    draws_differ: bool,
) -> Result<Vec<Tensor>> {
    let (mut size, mut moved) = (None, Vec::new());
    for (position, (x, axis)) in
        arguments.iter().zip(for_each("arguments", in_axes, arguments.len())?).enumerate()
    {
        let Some(axis) = axis else {
            moved.push((x.clone(), false));
            continue;
        };
        let examples = ops::move_axis(x.settled()?, corten_base::shape::axis(OP, axis, x.rank())? as i64, 0)?;
        let (own, first) = (examples.shape()[0], *size.get_or_insert(examples.shape()[0]));
        ensure!(own == first, OP, "argument {position} has {own} examples, but an earlier one has {first}");
        moved.push((examples, true));
    }
    let size = size.ok_or_else(|| invalid!(OP, "at least one argument must be mapped"))?;
    frames::run(Kind::Batch { size, draws_differ }, |level| {
        let wrap = |(x, is_mapped)| if is_mapped { tracer::batched(level, x) } else { x };
        let results = function(moved.into_iter().map(wrap).collect())?;
        let stack = |(position, (x, axis)): (usize, (&Tensor, Option<i64>))| {
            let x = x.settled()?;
            let Some(axis) = axis else {
                ensure!(
                    x.level() != level,
                    OP,
                    "result {position} is unmapped, but it depends on the example"
                );
                return Ok(x.clone());
            };
            let axis = corten_base::shape::axis(OP, axis, x.rank() + 1)?;
            ops::move_axis(&batching::examples_of(x, level, size)?, 0, axis as i64)
        };
        results.iter().zip(for_each("results", out_axes, results.len())?).enumerate().map(stack).collect()
    })
}

fn for_each<'a>(
    what: &str,
    axes: &'a [Option<i64>],
    count: usize,
) -> Result<impl Iterator<Item = Option<i64>> + 'a> {
    ensure!(axes.len() == 1 || axes.len() == count, OP, "{} axes do not match {count} {what}", axes.len());
    Ok(axes.iter().copied().cycle())
}
