//! The vjps of reductions and scatters. Equal extremes share a cotangent, and products may hold zeros.

use super::formula::{Formula, of};
use super::{Applied, recompute, twin, zeros_like};
use crate::Tensor;
use crate::apply::apply;
use crate::ops::{self, Over, Scan, broadcast_to, cast, permuted, reshaped};
use corten_base::BinaryOp::{Eq, Minimum, Neq};
use corten_base::UnaryOp::Abs;
use corten_base::shape::{self, join};
use corten_base::{DType, Primitive, ReduceOp, Reduction, Result};

pub(super) fn pull_reduce(at: Applied, op: Reduction, axes: &[usize], g: &Tensor) -> Result<Tensor> {
    let (x, signed) = (&at.inputs[0], axes.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
    let over = Over::axes(&signed).kept();
    let g = over.finish(x, axes, g.clone())?;
    match op {
        Reduction::Fold(ReduceOp::Sum) => broadcast_to(&cast(&g, x.dtype())?, x.shape()),
        Reduction::Mean { count } => broadcast_to(&cast(&ops::div(&g, count)?, x.dtype())?, x.shape()),
        Reduction::MeanSquare { count, root: false } => (of(x) * (of(&g) * 2.0 / count)).0,
        Reduction::MeanSquare { count, root: true } => {
            // At zero the slope is undefined, and as in PyTorch it counts as zero.
            let root = &over.finish(x, axes, at.output().clone())?;
            (of(x) / of(root).only_if(of(root), 1.0) * (of(&g) / count).only_if(of(root), 0.0)).0
        }
        Reduction::Fold(ReduceOp::Prod) => {
            match scaled_products(&over.finish(x, axes, at.output().clone())?, &g)? {
                Some(scaled) => (of(&scaled) / x).0,
                None => (of(&products_of_others(x, axes)?).conj() * &g).0,
            }
        }
        Reduction::Fold(ReduceOp::Max | ReduceOp::Min) => {
            let is_extreme = ops::same(x, &over.finish(x, axes, at.output().clone())?, true)?;
            let count = ops::reduce_as(ReduceOp::Sum, &is_extreme, over, g.dtype().compute())?;
            (of(&g) / &count).only_if(of(&is_extreme), 0.0).0
        }
    }
}

/// Real factors as float64, in which partial products have room and do not drift.
pub(super) fn for_products(x: &Tensor) -> Result<Tensor> {
    cast(x, x.dtype().promote(DType::F64))
}

/// Products times their cotangents, where dividing those by a factor gives its gradient: no factor is zero or infinite, no
/// digit is lost, and no transform follows.
fn scaled_products(products: &Tensor, g: &Tensor) -> Result<Option<Tensor>> {
    let least = match products.dtype() {
        _ if !(products.is_dense() && g.is_dense() && g.size() > 0) => return Ok(None),
        DType::F32 => f32::MIN_POSITIVE.into(),
        DType::F64 => f64::MIN_POSITIVE,
        _ => return Ok(None),
    };
    let scaled = ops::mul(products, g)?;
    let both = (of(products).map(Abs).combine(Minimum, of(&scaled).map(Abs).only_if(of(g), least))).0?;
    let extreme = |op, x: &Tensor| ops::reduce(op, x, Over::ALL)?.item().map(|own| own.to::<f64>());
    let have_digits = extreme(ReduceOp::Min, &both)? >= least && extreme(ReduceOp::Sum, &scaled)?.is_finite();
    Ok(have_digits.then_some(scaled))
}

fn products_of_others(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let order = join(&[&shape::other_axes(axes, x.rank()), axes]);
    let moved = permuted(&for_products(x)?, &order)?;
    let (outer, inner) = moved.shape().split_at(x.rank() - axes.len());
    let rows = reshaped(&moved, &[outer.iter().product(), inner.iter().product()])?;
    let side =
        |reverse| ops::scan(ReduceOp::Prod, &rows, Scan { reverse, inclusive: false, ..Scan::along(1) });
    permuted(&reshaped(&ops::mul(&side(false)?, &side(true)?)?, moved.shape())?, &ops::inverse_order(&order))
}

pub(super) fn pull_running_product(x: &Tensor, (axis, reverse): (usize, bool), g: &Tensor) -> Result<Tensor> {
    let directed = |x: &Tensor| if reverse { ops::flip(x, &[axis as i64]) } else { Ok(x.clone()) };
    let cotangents = ops::swap_axes(&directed(g)?, axis as i64, -1)?;
    let factors = ops::swap_axes(&directed(x)?, axis as i64, -1)?;
    directed(&ops::swap_axes(
        &apply(&Primitive::RunningProductGradient, &[&factors, &cotangents])?,
        axis as i64,
        -1,
    )?)
}

/// [`Primitive::RunningProductGradient`] from separate operations.
pub(super) fn running_product_gradient(x: &Tensor, g: &Tensor) -> Result<Tensor> {
    let (axis, dtype) = (x.rank() - 1, x.dtype());
    let scan = Primitive::Scan { op: ReduceOp::Prod, axis, reverse: false, inclusive: true, dtype };
    let pulled = recompute(twin(&scan), std::slice::from_ref(x), &[Some(g.clone())], &[true])?.remove(0);
    pulled.map_or_else(|| zeros_like(x), Ok)
}

pub(super) fn pull_scatter(
    at: Applied,
    (axis, fold): (usize, Option<ReduceOp>),
    input: usize,
    g: &Tensor,
) -> Result<Tensor> {
    let (target, updates, indices) = (&at.inputs[0], &at.inputs[1], &at.inputs[2..]);
    let read = |x: Formula| x.then(|x| ops::gathered("scatter", x, axis, indices));
    let written = |mut x: Tensor, values: &Tensor, fold| {
        let values = cast(values, x.dtype())?;
        ops::scatter_into("scatter", &mut x, (axis, indices), &values, fold).map(|()| x)
    };
    match (fold, input) {
        (Some(ReduceOp::Sum), 0) => Ok(g.clone()),
        (Some(ReduceOp::Sum), _) => read(of(g)).0,
        (None, 0) => written(g.clone(), &zeros_like(updates)?, None),
        (None, _) => read(of(g)).only_if(Formula(survivors(target, axis, indices)), 0.0).0,
        (Some(ReduceOp::Prod), 0) => {
            (of(&written(g.beside(|| ops::full(target.shape(), 1, g.dtype()))?, updates, fold)?).conj() * g).0
        }
        (Some(ReduceOp::Prod), _) => {
            let is_zero = &of(updates).combine(Eq, 0.0).0?;
            let factors = &of(updates).only_if(of(updates).combine(Neq, 0.0), 1.0).0?;
            let zeros =
                written(g.beside(|| ops::zeros(target.shape(), DType::I64))?, is_zero, Some(ReduceOp::Sum))?;
            let others = read(of(&written(target.clone(), factors, fold)?)) / factors;
            (others.only_if(read(of(&zeros)).combine(Eq, is_zero), 0.0).conj() * read(of(g))).0
        }
        (Some(ReduceOp::Max | ReduceOp::Min), _) => {
            let stayed = ops::same(target, at.output(), true)?;
            let won = ops::same(updates, &read(of(at.output())).0?, true)?;
            let share = of(g) / &written(cast(&stayed, g.dtype().compute())?, &won, Some(ReduceOp::Sum))?;
            if input == 0 { share.only_if(of(&stayed), 0.0).0 } else { read(share).only_if(of(&won), 0.0).0 }
        }
    }
}

/// Which positions of the indices are not overwritten by later ones, shaped to broadcast against the updates.
fn survivors(target: &Tensor, axis: usize, indices: &[Tensor]) -> Result<Tensor> {
    let (indexed, trailing) = target.shape()[axis..].split_at(indices.len());
    let numbers = reshaped(&target.beside(|| ops::iota(indices[0].size()))?, indices[0].shape())?;
    let mut last = target.beside(|| ops::zeros(indexed, DType::I64))?;
    ops::scatter_into("scatter", &mut last, (0, indices), &numbers, None)?;
    let survives = ops::binary(Eq, &ops::gathered("scatter", &last, 0, indices)?, &numbers)?;
    reshaped(&survives, &join(&[numbers.shape(), &vec![1; trailing.len()]]))
}
