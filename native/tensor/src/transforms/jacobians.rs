//! Whole matrices of derivatives. Each is shaped like a result followed by an argument, and they are listed by
//! result, then by argument.

use super::{Function, jvp, reverse, vjp, vmap};
use crate::Tensor;
use crate::ops::{self, narrowed, reshaped};
use corten_base::shape::join;
use corten_base::{Kind, Result, ensure};

/// One unit vector for each element of the tensors together, in one piece for each tensor.
fn unit_vectors(op: &'static str, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    check_real(op, tensors)?;
    let total = tensors.iter().fold(0usize, |total, x| total.saturating_add(x.size()));
    let piece = |(x, start): (&Tensor, usize)| {
        reshaped(
            &x.beside(|| ops::eye(total, x.size(), -(start as i64), x.dtype()))?,
            &join(&[&[total], x.shape()]),
        )
    };
    with_starts(tensors).map(piece).collect()
}

fn check_real(op: &'static str, tensors: &[Tensor]) -> Result<()> {
    ensure!(!tensors.is_empty(), op, "needs at least one argument and one result");
    for x in tensors {
        ensure!(x.dtype().kind() == Kind::Float, op, "needs arguments and results of floats, not {x:?}");
    }
    Ok(())
}

fn with_starts(tensors: &[Tensor]) -> impl Iterator<Item = (&Tensor, usize)> {
    tensors.iter().scan(0, |end, x| Some((x, std::mem::replace(end, *end + x.size()))))
}

fn pick(op: &'static str, arguments: &[Tensor], chosen: &[usize]) -> Result<Vec<Tensor>> {
    reverse::check_chosen(op, arguments, chosen)?;
    let picked: Vec<Tensor> = chosen.iter().map(|&position| arguments[position].clone()).collect();
    check_real(op, &picked).map(|()| picked)
}

/// Row by row, which is cheaper for few results.
pub fn jacobian_reverse(
    function: impl Function,
    arguments: &[Tensor],
    chosen: &[usize],
) -> Result<Vec<Tensor>> {
    pick("jacobian", arguments, chosen)?;
    let (results, pullback) = vjp(function, arguments, chosen)?;
    let pull = |units: Vec<Tensor>| pullback.apply(&units.into_iter().map(Some).collect::<Vec<_>>());
    let rows = vmap::map(pull, &unit_vectors("jacobian", &results)?, [&[Some(0)]; 2], false)?;
    let block = |(result, start): (&Tensor, usize), rows: &Tensor| {
        reshaped(&narrowed(rows, 0, start, result.size())?, &join(&[result.shape(), &rows.shape()[1..]]))
    };
    with_starts(&results).flat_map(|result| rows.iter().map(move |rows| block(result, rows))).collect()
}

/// Column by column, which is cheaper for few arguments.
pub fn jacobian_forward(
    function: impl Function,
    arguments: &[Tensor],
    chosen: &[usize],
) -> Result<Vec<Tensor>> {
    let picked = pick("jacobian", arguments, chosen)?;
    let push = |units: Vec<Tensor>| {
        let mut tangents = vec![None; arguments.len()];
        chosen.iter().zip(units).for_each(|(&position, unit)| tangents[position] = Some(unit));
        let (_, columns) = jvp(function, arguments, &tangents)?;
        check_real("jacobian", &columns).map(|()| columns)
    };
    let columns = vmap::map(push, &unit_vectors("jacobian", &picked)?, [&[Some(0)], &[Some(-1)]], false)?;
    let block = |columns: &Tensor, (argument, start): (&Tensor, usize)| {
        let last = columns.rank() - 1;
        reshaped(
            &narrowed(columns, last, start, argument.size())?,
            &join(&[&columns.shape()[..last], argument.shape()]),
        )
    };
    columns
        .iter()
        .flat_map(|columns| with_starts(&picked).map(move |argument| block(columns, argument)))
        .collect()
}

/// The Jacobians of the Jacobians.
pub fn hessian(function: impl Function, arguments: &[Tensor], chosen: &[usize]) -> Result<Vec<Tensor>> {
    pick("hessian", arguments, chosen)?;
    jacobian_forward(
        |arguments: Vec<Tensor>| jacobian_reverse(function, &arguments, chosen),
        arguments,
        chosen,
    )
}
