//! The derivatives of factorizations, on batches of matrices.
//!
//! Vectors of a repeated eigenvalue or singular value are not unique, so their rotation among themselves is zero.

use super::formula::{Formula, of};
use super::{Applied, Derivatives, transpose};
use crate::Tensor;
use crate::ops::{self, cast, narrowed, reshaped};

use corten_base::{BinaryOp, Factor, Result};

/// `g` is the first of the cotangents.
pub(super) fn vjp(
    at: Applied,
    factor: Factor,
    g: &Tensor,
    cotangents: &[Option<Tensor>],
) -> Result<Derivatives> {
    let matrix = || of(&at.inputs[0]);
    Ok(match factor {
        Factor::Solve => {
            let right = matrix().adjoint().solve(of(g)).0?;
            vec![Some((-of(&right).dot(of(at.output()).adjoint())).0?), Some(right)]
        }
        Factor::Determinant => vec![Some((of(&cofactors(at)?).conj() * &ops::expand_dims(g, &[1, 2])?).0?)],
        Factor::Cholesky | Factor::Qr | Factor::Svd { .. } | Factor::Eigh => {
            transpose(|tangents| jvp(at, factor, tangents), at.inputs, cotangents)?
        }
    })
}

pub(super) fn jvp(at: Applied, factor: Factor, tangents: &[Tensor]) -> Result<Derivatives> {
    let (x, tangent) = (at.outputs, &tangents[0]);
    let pushed = match factor {
        Factor::Solve => vec![of(&at.inputs[0]).solve(of(&tangents[1]) - of(tangent).dot(of(&x[0]))).0?],
        Factor::Determinant => {
            vec![ops::sum(&ops::mul(&cofactors(at)?, tangent)?, ops::Over::axes(&[1, 2]))?]
        }
        Factor::Cholesky => vec![cholesky(&x[0], &mirrored(tangent)?)?],
        Factor::Qr => qr(&x[0], &x[1], tangent)?,
        Factor::Svd { .. } => svd(&x[0], &x[1], &x[2], tangent)?,
        Factor::Eigh => eigh(&x[0], &x[1], &mirrored(tangent)?)?,
    };
    pushed.iter().zip(x).map(|(pushed, output)| cast(pushed, output.dtype()).map(Some)).collect()
}

fn cofactors(at: Applied) -> Result<Tensor> {
    // The cofactors may fit where the determinant or the inverse does not.
    let matrix = super::folds::for_products(&at.inputs[0])?;
    let det = if matrix.dtype() == at.output().dtype() { at.output().clone() } else { ops::det(&matrix)? };
    let inverse = ops::named("the derivative of det", ops::inverse(&matrix))?;
    (of(&inverse).transposed() * &reshaped(&det, &[det.size(), 1, 1])?).0
}

/// The Hermitian matrices that lower triangles stand for.
fn mirrored(x: &Tensor) -> Result<Tensor> {
    (of(x).lower(0) + of(x).lower(-1).adjoint()).0
}

fn diagonal_matrix(x: Formula) -> Formula {
    x.lower(0).then(|x| ops::triangle(x, 0, true))
}

fn real_diagonal(x: &Tensor) -> Result<Tensor> {
    cast(&ops::diagonal(x, 0, 1, 2)?, corten_base::UnaryOp::Abs.result_dtype(x.dtype()))
}

/// Zero for zero.
fn reciprocal(x: Formula) -> Formula {
    x.then(|x| {
        let is_usable = || of(x).combine(BinaryOp::Neq, 0.0);
        (1.0 / of(x).only_if(is_usable(), 1.0)).only_if(is_usable(), 0.0).0
    })
}

/// Vectors as rows and as columns.
fn both_ways(values: &Tensor) -> Result<[Tensor; 2]> {
    Ok([ops::expand_dims(values, &[1])?, ops::expand_dims(values, &[2])?])
}

fn cholesky(lower: &Tensor, tangent: &Tensor) -> Result<Tensor> {
    let inner = &of(lower).solve(of(lower).solve(of(tangent)).adjoint()).0?;
    of(lower).dot(of(inner).lower(-1) + diagonal_matrix(of(inner)) * 0.5).0
}

fn qr(q: &Tensor, r: &Tensor, tangent: &Tensor) -> Result<Vec<Tensor>> {
    let leading = |x: &Tensor| Formula(narrowed(x, 2, 0, q.shape()[2]));
    let divided = &ops::named(
        "the derivative of qr",
        leading(r).transposed().solve(leading(tangent).transposed()).transposed().0,
    )?;
    let inner = &of(q).adjoint().dot(of(divided)).0?;
    let half = &(of(inner).lower(-1) + diagonal_matrix(of(inner)) * 0.5).0?;
    let rotation = &(of(half) - of(half).adjoint()).0?;
    let pushed_r = of(q).adjoint().dot(of(tangent)) - of(rotation).dot(of(r));
    Ok(vec![(of(q).dot(of(rotation) - inner) + divided).0?, ops::triangle(&pushed_r.0?, 0, true)?])
}

fn eigh(values: &Tensor, vectors: &Tensor, tangent: &Tensor) -> Result<Vec<Tensor>> {
    let ([across, down], inner) =
        (both_ways(values)?, of(vectors).adjoint().dot(of(tangent)).dot(of(vectors)).0?);
    Ok(vec![real_diagonal(&inner)?, of(vectors).dot(reciprocal(of(&across) - &down) * &inner).0?])
}

fn svd(all_left: &Tensor, values: &Tensor, right_adjoint: &Tensor, tangent: &Tensor) -> Result<Vec<Tensor>> {
    let (count, all_right) = (values.shape()[1], &of(right_adjoint).adjoint().0?);
    let (left, right) = (&narrowed(all_left, 2, 0, count)?, &narrowed(all_right, 2, 0, count)?);
    let ([across, down], inner) =
        (both_ways(values)?, &of(left).adjoint().dot(of(tangent)).dot(of(right)).0?);
    // The two sides turn together by the Hermitian part, and against each other by the rest.
    let together = &((of(inner) + of(inner).adjoint()) * reciprocal(of(&across) - &down) * 0.5).0?;
    let against = &((of(inner) - of(inner).adjoint()) * reciprocal(of(&across) + &down) * 0.5).0?;
    let side = |all: &Tensor, own: &Tensor, rotation: Formula, image: Formula| {
        let mut pushed = of(own).dot(rotation).0?;
        if own.shape()[1] > count {
            let outside = image.then(|image| (of(image) - of(own).dot(of(own).adjoint().dot(of(image)))).0);
            pushed = (outside * reciprocal(of(&across)) + &pushed).0?;
        }
        // Further vectors of a full decomposition turn only as far as it takes to stay orthogonal.
        let further = narrowed(all, 2, count, all.shape()[2] - count)?;
        ops::concat(&[pushed.clone(), (-of(own).dot(of(&pushed).adjoint().dot(of(&further)))).0?], 2)
    };
    let pushed_left = side(all_left, left, of(together) + against, of(tangent).dot(of(right)))?;
    let pushed_right = side(all_right, right, of(together) - against, of(tangent).adjoint().dot(of(left)))?;
    Ok(vec![pushed_left, real_diagonal(inner)?, of(&pushed_right).adjoint().0?])
}
