//! Factorizations and norms of the matrices in the last two axes.

use super::*;
use crate::Tensor;
use crate::apply::apply_all_to;
use corten_base::shape::{self, Tuple, join};
use corten_base::{DType, Factor, Primitive, ReduceOp, Result, UnaryOp, ensure, invalid};

pub(crate) fn matrix_sizes(op: &'static str, x: &Tensor) -> Result<(usize, usize)> {
    match *x.shape() {
        [.., rows, columns] => Ok((rows, columns)),
        _ => Err(invalid!(op, "needs a matrix, not {}", Tuple(x.shape()))),
    }
}

fn square_size(op: &'static str, x: &Tensor) -> Result<usize> {
    let (rows, columns) = matrix_sizes(op, x)?;
    ensure!(rows == columns, op, "needs a square matrix, not {}", Tuple(x.shape()));
    Ok(rows)
}

fn adjoint(x: &Tensor) -> Result<Tensor> {
    unary(UnaryOp::Conj, &swap_axes(x, -1, -2)?)
}

fn real_part(x: &Tensor) -> Result<Tensor> {
    cast(x, UnaryOp::Abs.result_dtype(x.dtype()))
}

/// A Hermitian matrix has a real diagonal, so as in LAPACK any imaginary parts there are ignored.
fn with_real_diagonal(op: &'static str, x: &Tensor) -> Result<Tensor> {
    let size = square_size(op, x)?;
    if x.dtype() == DType::C64 {
        select(&x.beside(|| eye(size, size, 0, DType::Bool))?, &real_part(x)?, x)
    } else {
        Ok(x.clone())
    }
}

/// The inputs are matrices with the same leading axes.
fn factored<const N: usize>(factor: Factor, inputs: &[&Tensor]) -> Result<[Tensor; N]> {
    let (m, n) = matrix_sizes(factor.name(), inputs[0])?;
    let (leading, dtype) =
        (&inputs[0].shape()[..inputs[0].rank() - 2], common_dtype(inputs.iter().copied()).inexact());
    let batched = |x: &&Tensor| {
        reshaped(
            &cast(&cast(x, dtype)?, dtype.compute())?,
            &join(&[&[leading.iter().product()], &x.shape()[leading.len()..]]),
        )
    };
    let inputs = inputs.iter().map(batched).collect::<Result<Vec<_>>>()?;
    let factors = (m * n > 0).then(|| apply_all_to(&Primitive::Factor(factor), &inputs)).transpose()?;
    let mut results = Vec::new();
    for (at, own) in factor.result_shapes(m, n, inputs[inputs.len() - 1].shape()[2]).iter().enumerate() {
        let shape = join(&[leading, own]);
        results.push(match (&factors, own.as_slice()) {
            (Some(factors), _) => cast(&reshaped(&factors[at], &shape)?, dtype)?,
            // An empty matrix has determinant 1, and identities as its full singular vectors.
            (None, &[rows, columns]) => {
                broadcast_to(&inputs[0].beside(|| eye(rows, columns, 0, dtype))?, &shape)?
            }
            (None, _) => inputs[0].beside(|| full(&shape, 1, dtype))?,
        });
    }
    Ok(results.try_into().expect("as many results as the factorization has"))
}

/// The `x` of `a × x = b`, where `b` is one vector or matrices. Leading axes broadcast.
pub fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let size = square_size("solve", a)?;
    let fits = b.rank() > 0 && b.shape()[b.rank().saturating_sub(2)] == size;
    ensure!(
        fits,
        "solve",
        "a right-hand side of {} does not fit a matrix of {}",
        Tuple(b.shape()),
        Tuple(a.shape())
    );
    if b.rank() == 1 {
        return squeeze(&solve(a, &expand_dims(b, &[1])?)?, Some(&[-1]));
    }
    let batch = shape::broadcast("solve", &a.shape()[..a.rank() - 2], &b.shape()[..b.rank() - 2])?;
    let stretched = |x: &Tensor| broadcast_to(x, &join(&[&batch, &x.shape()[x.rank() - 2..]]));
    factored(Factor::Solve, &[&stretched(a)?, &stretched(b)?]).map(|[x]| x)
}

pub fn inverse(x: &Tensor) -> Result<Tensor> {
    let size = square_size("inverse", x)?;
    named("inverse", solve(x, &x.beside(|| eye(size, size, 0, x.dtype()))?))
}

pub fn det(x: &Tensor) -> Result<Tensor> {
    square_size("det", x)?;
    factored(Factor::Determinant, &[x]).map(|[det]| det)
}

/// Reads only the triangle that it returns.
pub fn cholesky(x: &Tensor, upper: bool) -> Result<Tensor> {
    let x = &with_real_diagonal("cholesky", x)?;
    if upper {
        adjoint(&cholesky(&adjoint(x)?, false)?)
    } else {
        factored(Factor::Cholesky, &[x]).map(|[lower]| lower)
    }
}

/// The reduced Q and R. The diagonal of R is real, as in LAPACK.
pub fn qr(x: &Tensor) -> Result<[Tensor; 2]> {
    let [q, r] = factored(Factor::Qr, &[x])?;
    if x.dtype() != DType::C64 {
        return Ok([q, r]);
    }
    let pivots = diagonal(&r, 0, -2, -1)?;
    let phases = select(&cast(&pivots, DType::Bool)?, &unary(UnaryOp::Sign, &pivots)?, 1)?;
    let across = expand_dims(&phases, &[-2])?;
    Ok([mul(&q, &across)?, mul(&r, &adjoint(&across)?)?])
}

/// U, the falling singular values, and the adjoint of V.
pub fn svd(x: &Tensor, full: bool) -> Result<[Tensor; 3]> {
    let [left, values, right] = factored(Factor::Svd { full }, &[x])?;
    Ok([left, real_part(&values)?, right])
}

/// The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns. Reads only one triangle.
pub fn eigh(x: &Tensor, upper: bool) -> Result<[Tensor; 2]> {
    let x = &with_real_diagonal("eigh", x)?;
    let [values, vectors] = factored(Factor::Eigh, &[&if upper { adjoint(x)? } else { x.clone() }])?;
    Ok([real_part(&values)?, vectors])
}

/// NumPy's norm: of matrices along exactly two axes, and otherwise of vectors.
pub fn norm(x: &Tensor, order: i64, over: Over) -> Result<Tensor> {
    let Some(pair @ &[_, _]) = over.axes else { return vector_norm(x, order as f64, over) };
    let pair = shape::axes("norm", pair, x.rank())?;
    let matrices = permuted(x, &join(&[&shape::other_axes(&pair, x.rank()), &pair]))?;
    let candidates = match order {
        1 | -1 => vector_norm(&matrices, 1.0, Over::axes(&[-2]))?,
        2 | -2 => svd(&matrices, false).map(|[_, values, _]| values)?,
        _ => return Err(invalid!("norm", "a matrix norm has order 1, 2, -1 or -2, not {order}")),
    };
    let extreme = match order > 0 {
        true => maximum(
            &reduce_as(ReduceOp::Max, &candidates, Over::axes(&[-1]), candidates.dtype())?,
            &Tensor::scalar(0, DType::Bool)?,
        )?,
        false => reduce(ReduceOp::Min, &candidates, Over::axes(&[-1]))?,
    };
    over.finish(x, &pair, extreme)
}
