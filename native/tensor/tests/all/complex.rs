//! Complex products and factorizations, against their definitions in float64.

use crate::common::*;
use corten::ops::{self, Over};
use corten::{DType, Tensor, UnaryOp};
use proptest::prelude::*;

fn drawn(seed: u64, shape: &[usize]) -> Tensor {
    ops::as_complex(&random(seed, &[shape, &[2]].concat(), DType::F32)).unwrap()
}

fn parts(x: &Tensor) -> Tensor {
    ops::as_real(&ops::cast(x, DType::C64).unwrap()).unwrap()
}

fn adjoint(x: &Tensor) -> Tensor {
    ops::unary(UnaryOp::Conj, &ops::swap_axes(x, 0, 1).unwrap()).unwrap()
}

fn product(a: &Tensor, b: &Tensor) -> Vec<f64> {
    let ((depth, columns), a, b) = ((b.shape()[0], b.shape()[1]), values(&parts(a)), values(&parts(b)));
    let mut sums = vec![0.0; a.len() / depth * columns];
    for (at, sum) in sums.chunks_exact_mut(2).enumerate() {
        for step in 0..depth {
            let (x, y) = (&a[2 * (at / columns * depth + step)..], &b[2 * (step * columns + at % columns)..]);
            sum[0] += x[0] * y[0] - x[1] * y[1];
            sum[1] += x[0] * y[1] + x[1] * y[0];
        }
    }
    sums
}

fn norm(x: &Tensor) -> f64 {
    values(&ops::vector_norm(x, 2.0, Over::ALL).unwrap())[0]
}

fn assert_unitary(columns: &Tensor) {
    let identity = ops::eye(columns.shape()[1], columns.shape()[1], 0, DType::F32).unwrap();
    assert_close(&parts(&identity), &product(&adjoint(columns), columns), (columns.shape()[0] as f64).sqrt());
}

fn check_spectra(a: &Tensor, full: bool) {
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    let (least, scale) = (rows.min(columns), 4.0 * norm(a));
    on_every_isa(
        || Ok(ops::qr(a)?[0].clone()),
        |q| {
            let r = &ops::qr(a).unwrap()[1];
            assert_unitary(q);
            assert_eq!(norm(&ops::triangle(r, -1, false).unwrap()), 0.0);
            assert_close(&parts(a), &product(q, r), scale);
        },
    );
    on_every_isa(
        || Ok(ops::svd(a, full)?[0].clone()),
        |u| {
            let [_, s, v] = &ops::svd(a, full).unwrap();
            assert_unitary(u);
            assert_unitary(&adjoint(v));
            assert!(values(s).is_sorted_by(|a, b| a >= b) && values(s)[least - 1] >= 0.0);
            let scaled = ops::mul(&leading(u, [rows, least]), s).unwrap();
            assert_close(&parts(a), &product(&scaled, &leading(v, [least, columns])), scale);
        },
    );
    let square = leading(a, [least; 2]);
    let hermitian = ops::add(&square, &adjoint(&square)).unwrap();
    on_every_isa(
        || Ok(ops::eigh(&hermitian, false)?[1].clone()),
        |vectors| {
            let w = &ops::eigh(&hermitian, false).unwrap()[0];
            assert_unitary(vectors);
            assert!(values(w).is_sorted());
            let scaled = ops::mul(vectors, w).unwrap();
            assert_close(&parts(&hermitian), &product(&scaled, &adjoint(vectors)), 2.0 * scale);
        },
    );
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn products_of_batches(rows in size(40), depth in size(300), columns in size(70), is_shared: bool) {
        let (a, b) = (drawn(1, &[2, rows, depth]), drawn(2, &[if is_shared { 1 } else { 2 }, columns, depth]));
        let b = ops::swap_axes(&b, 1, 2).unwrap();
        let one = |x: &Tensor, at: i64| ops::get(x, &[ops::Index::At(at)]).unwrap();
        let expected = [0, -1].map(|at| product(&one(&a, at), &one(&b, at))).concat();
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(&parts(result), &expected, 4.0 * depth as f64));
    }

    #[test]
    fn the_factors_give_their_matrix(rows in size(70), columns in size(70), rank in size(90), full: bool) {
        check_spectra(&ops::matmul(&drawn(1, &[rows, rank]), &drawn(2, &[rank, columns])).unwrap(), full);
    }

    #[test]
    fn solutions_and_choleskys_factor(len in size(70), sides in size(40)) {
        let (a, b) = (drawn(1, &[len, len]), drawn(2, &[len, sides]));
        on_every_isa(|| ops::solve(&a, &b), |x| assert_close(&parts(&b), &product(&a, x), norm(&a) * norm(x)));
        let definite = ops::add(&ops::matmul(&a, &adjoint(&a)).unwrap(), &ops::eye(len, len, 0, DType::F32).unwrap()).unwrap();
        on_every_isa(|| ops::cholesky(&definite, false), |lower| {
            assert_eq!(norm(&ops::triangle(lower, 1, true).unwrap()), 0.0);
            assert_close(&parts(&definite), &product(lower, &adjoint(lower)), norm(&definite));
        });
    }
}

#[test]
fn matrices_of_no_or_few_dimensions_have_whole_bases() {
    let (ones, turn) = (ops::full(&[9, 7], 1, DType::C64).unwrap(), drawn(1, &[1]));
    for a in [
        ops::mul(&ones, 0).unwrap(),
        ops::mul(&ones, &turn).unwrap(),
        ops::mul(&ops::eye(7, 9, 1, DType::F32).unwrap(), &turn).unwrap(),
    ] {
        check_spectra(&a, true);
    }
}

/// A triangle's is the product of its diagonal, and a similarity does not change that.
#[test]
fn determinants_keep_their_phase() {
    for len in [1, 2, 5, 24, 25, 60] {
        let diagonal = ops::unary(UnaryOp::Sign, &drawn(1, &[len])).unwrap();
        let above = ops::mul(&ops::triangle(&drawn(2, &[len, len]), 1, true).unwrap(), 0.1).unwrap();
        let (triangle, [q, _]) = (
            ops::add(&above, &ops::diag(&diagonal, 0).unwrap()).unwrap(),
            ops::qr(&drawn(3, &[len, len])).unwrap(),
        );
        let a = ops::matmul(&ops::matmul(&q, &triangle).unwrap(), &adjoint(&q)).unwrap();
        let angle: f64 = values(&parts(&diagonal)).chunks(2).map(|part| part[1].atan2(part[0])).sum();
        on_every_isa(
            || ops::det(&a),
            |det| assert_close(&parts(det), &[angle.cos(), angle.sin()], 4.0 * len as f64),
        );
    }
}

#[test]
fn a_nearly_dependent_channel_leaves_choleskys_factor_exact() {
    for len in [8, 32, 60] {
        let (earlier, later) = (drawn(1, &[len / 2, 2 * len]), drawn(2, &[len / 2 - 1, 2 * len]));
        let mixed = ops::div(&ops::matmul(&drawn(3, &[1, len / 2]), &earlier).unwrap(), len as f64).unwrap();
        let near = ops::add(&mixed, &ops::mul(&drawn(4, &[1, 2 * len]), 1e-3).unwrap()).unwrap();
        let channels = ops::concat(&[earlier, near, later], 0).unwrap();
        let a = ops::matmul(&channels, &adjoint(&channels)).unwrap();
        on_every_isa(
            || ops::cholesky(&a, false),
            |lower| assert_close(&parts(&a), &product(lower, &adjoint(lower)), 8.0 * len as f64),
        );
    }
}

#[test]
fn equal_rows_are_singular() {
    let row = drawn(1, &[1, 3]);
    let a = ops::concat(&[row.clone(), drawn(2, &[1, 3]), row], 0).unwrap();
    assert_eq!(norm(&ops::det(&a).unwrap()), 0.0);
    assert!(ops::inverse(&a).unwrap_err().to_string().contains("singular"));
    assert!(ops::cholesky(&ops::mul(&ops::eye(3, 3, 0, DType::C64).unwrap(), -1).unwrap(), false).is_err());
}

/// The expected values are those of C99's `csqrt`.
#[test]
fn a_root_keeps_its_side_of_the_cut_and_its_small_part() {
    const INFINITY: f32 = f32::INFINITY;
    let cases: [[f32; 4]; 10] = [
        [3.0, 4.0, 2.0, 1.0],
        [-3.0, -4.0, 1.0, -2.0],
        [-4.0, 0.0, 0.0, 2.0],
        [-4.0, -0.0, 0.0, -2.0],
        [-0.0, -0.0, 0.0, -0.0],
        [-4.0, 4e-30, 1e-30, 2.0],
        [0.0, 2f32.powi(127), 2f32.powi(63), 2f32.powi(63)],
        [f32::NAN, -INFINITY, INFINITY, -INFINITY],
        [-INFINITY, 1.0, 0.0, INFINITY],
        [INFINITY, -1.0, INFINITY, -0.0],
    ];
    let [given, expected] =
        [0, 2].map(|first| Tensor::from_fn(&[70, 2], |at| cases[at / 2 % 10][first + at % 2]).unwrap());
    let roots = || ops::as_real(&ops::unary(UnaryOp::Sqrt, &ops::as_complex(&given)?)?);
    on_every_isa(roots, |result| assert_eq!(bytes(result), bytes(&expected)));
}
