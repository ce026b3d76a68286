use faer::linalg::solvers::Solve;
use faer::traits::ComplexField;
use faer::traits::math_utils::{is_finite, nan, zero};
use faer::{MatMut, MatRef, Side};
use num_complex::Complex32;

/// What to compute from an `(m, n)` matrix, with `k` as the smaller size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factorization {
    /// The solution for a right-hand side.
    Solve,
    /// `m` numbers whose product is the determinant.
    Pivots,
    /// The lower factor, from the lower triangle.
    Cholesky,
    /// Q as `(m, k)`, then R as `(k, n)`.
    Qr,
    /// U, the `k` singular values, then the adjoint of V. Unless `full`, U and V have `k` vectors.
    Svd { full: bool },
    /// The eigenvalues, rising, then the eigenvectors as columns, from the lower triangle.
    Eigh,
}

/// A number that matrices can be factored in.
pub trait Field: Sized {
    /// `right` is empty except for a solve. The error says what is wrong with the matrix. A matrix that holds
    /// an infinity or NaN gives NaN.
    fn factor(
        kind: Factorization,
        matrix: &[Self],
        rows: usize,
        right: &[Self],
        results: &mut [&mut [Self]],
    ) -> Result<(), &'static str>;
}

macro_rules! fields {
    ($($type:ty)*) => {$(
        impl Field for $type {
            #[inline(never)]
            fn factor(kind: Factorization, matrix: &[Self], rows: usize, right: &[Self], results: &mut [&mut [Self]]) -> Result<(), &'static str> {
                factor(kind, MatRef::from_row_major_slice(matrix, rows, matrix.len() / rows), right, results)
            }
        }
    )*};
}

fields!(f32 f64 Complex32);

fn factor<T: ComplexField + Copy>(
    kind: Factorization,
    matrix: MatRef<T>,
    right: &[T],
    results: &mut [&mut [T]],
) -> Result<(), &'static str> {
    let (rows, columns) = matrix.shape();
    let is_read =
        |row, column| column <= row || !matches!(kind, Factorization::Cholesky | Factorization::Eigh);
    if !(0..rows)
        .all(|row| (0..columns).all(|column| !is_read(row, column) || is_finite(&matrix[(row, column)])))
    {
        results.iter_mut().for_each(|result| result.fill(nan()));
        return Ok(());
    }
    let mut unwritten = results.iter_mut();
    let mut write = |part: MatRef<T>| {
        let result = unwritten.next().expect("there is room for each result");
        MatMut::from_row_major_slice_mut(result, part.nrows(), part.ncols()).copy_from(part);
    };
    match kind {
        Factorization::Solve | Factorization::Pivots => {
            let lu = matrix.partial_piv_lu();
            let pivots = || (0..rows).map(|at| lu.U()[(at, at)]);
            // What follows a zero pivot is NaN, so the product of the pivots would not do.
            match (kind, pivots().any(|pivot| pivot == zero())) {
                (Factorization::Solve, true) => return Err("the matrix is singular"),
                (Factorization::Solve, false) => {
                    write(lu.solve(MatRef::from_row_major_slice(right, rows, right.len() / rows)).as_ref())
                }
                (_, true) => results[0].fill(zero()),
                (_, false) => {
                    results[0].iter_mut().zip(pivots()).for_each(|(slot, pivot)| *slot = pivot);
                    if is_odd(lu.P().arrays().0.to_vec()) {
                        results[0][0] = -results[0][0];
                    }
                }
            }
        }
        Factorization::Cholesky => {
            write(matrix.llt(Side::Lower).map_err(|_| "the matrix is not positive definite")?.L())
        }
        Factorization::Qr => {
            let qr = matrix.qr();
            write(qr.compute_thin_Q().as_ref());
            write(qr.thin_R());
        }
        Factorization::Svd { full } => {
            let svd =
                if full { matrix.svd() } else { matrix.thin_svd() }.map_err(|_| "it did not converge")?;
            write(svd.U());
            write(svd.S().column_vector().as_mat());
            write(svd.V().adjoint().to_owned().as_ref());
        }
        Factorization::Eigh => {
            let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| "it did not converge")?;
            write(eigen.S().column_vector().as_mat());
            write(eigen.U());
        }
    }
    Ok(())
}

/// Whether a permutation takes an odd number of swaps.
fn is_odd(mut order: Vec<usize>) -> bool {
    let mut odd = false;
    for position in 0..order.len() {
        while order[position] != position {
            let home = order[position];
            order.swap(position, home);
            odd = !odd;
        }
    }
    odd
}
