//! QR, eigenvalues and singular values of single matrices, against their definitions and known spectra.

use crate::common::*;
use corten::ops::{self, Over};
use corten::{DType, Tensor, UnaryOp};
use proptest::prelude::*;
use std::f64::consts::PI;

fn turned(x: &Tensor) -> Tensor {
    ops::swap_axes(x, 0, 1).unwrap()
}

fn product(a: &Tensor, b: &Tensor) -> Vec<f64> {
    values(&ops::matmul(&ops::cast(a, DType::F64).unwrap(), b).unwrap())
}

fn matrix([rows, columns]: [usize; 2], dtype: DType, element: impl Fn(usize, usize) -> f64) -> Tensor {
    let all: Vec<f64> = (0..rows * columns).map(|at| element(at / columns, at % columns)).collect();
    ops::cast(&Tensor::from_slice(&all, &[rows, columns]).unwrap(), dtype).unwrap()
}

fn assert_orthonormal(columns: &Tensor) {
    let identity = ops::eye(columns.shape()[1], columns.shape()[1], 0, columns.dtype()).unwrap();
    assert_close(&identity, &product(&turned(columns), columns), (columns.shape()[0] as f64).sqrt());
}

/// The errors are those of a backward stable method: some roundings of the norm.
fn check(a: &Tensor, full: bool) {
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    let (least, scale) = (rows.min(columns), 4.0 * values(&ops::vector_norm(a, 2.0, Over::ALL).unwrap())[0]);
    on_every_isa(
        || Ok(ops::qr(a)?[0].clone()),
        |q| {
            let r = &ops::qr(a).unwrap()[1];
            assert_orthonormal(q);
            assert!(values(&ops::triangle(r, -1, false).unwrap()).iter().all(|&value| value == 0.0));
            assert_close(a, &product(q, r), scale);
        },
    );
    on_every_isa(
        || Ok(ops::svd(a, full)?[0].clone()),
        |u| {
            let [_, s, v] = &ops::svd(a, full).unwrap();
            assert_orthonormal(u);
            assert_orthonormal(&turned(v));
            assert!(values(s).is_sorted_by(|a, b| a >= b) && values(s)[least - 1] >= 0.0);
            assert_close(
                a,
                &product(&ops::mul(&leading(u, [rows, least]), s).unwrap(), &leading(v, [least, columns])),
                scale,
            );
        },
    );
    let square = leading(a, [least; 2]);
    let symmetric = ops::add(
        &ops::triangle(&square, 0, false).unwrap(),
        &turned(&ops::triangle(&square, -1, false).unwrap()),
    )
    .unwrap();
    on_every_isa(
        || Ok(ops::eigh(&square, false)?[1].clone()),
        |vectors| {
            let w = &ops::eigh(&square, false).unwrap()[0];
            assert_orthonormal(vectors);
            assert!(values(w).is_sorted());
            assert_close(&symmetric, &product(&ops::mul(vectors, w).unwrap(), &turned(vectors)), scale);
        },
    );
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn the_factors_give_their_matrix(side in 46..100usize, other in size(100), rank in size(200), flags: [bool; 3]) {
        let long = side.max(2100 / other);
        let ([rows, columns], dtype) = (if flags[0] { [long, other] } else { [other, long] }, if flags[1] { DType::F32 } else { DType::F64 });
        check(&ops::matmul(&random(1, &[rows, rank], dtype), &random(2, &[rank, columns], dtype)).unwrap(), flags[2] && long < 150);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn small_matrices_have_their_factors_too(rows in size(48), columns in size(48), rank in size(60), flags: [bool; 2]) {
        let dtype = if flags[0] { DType::F32 } else { DType::F64 };
        check(&ops::matmul(&random(1, &[rows, rank], dtype), &random(2, &[rank, columns], dtype)).unwrap(), flags[1]);
    }
}

#[test]
fn only_what_is_read_can_spoil_the_factors() {
    let _settings = settings();
    for (size, dtype) in [(5, DType::F32), (20, DType::F64), (70, DType::F32), (20, DType::C64)] {
        let with = |above: f64, corner: f64| {
            matrix([size; 2], dtype, |row, column| match row.checked_sub(column) {
                None => above,
                Some(gap) => {
                    if gap == size - 1 {
                        corner
                    } else {
                        0.5f64.powi(gap as i32)
                    }
                }
            })
        };
        let factors = |a: Tensor| {
            let [w, vectors] = ops::eigh(&a, false).unwrap();
            [w, vectors, ops::cholesky(&a, false).unwrap()]
                .map(|each| values(&ops::cast(&each, DType::F64).unwrap()))
                .concat()
        };
        assert_eq!(factors(with(f64::NAN, 0.0)), factors(with(0.0, 0.0)));
        assert!(factors(with(0.0, f64::INFINITY)).iter().all(|value| value.is_nan()));
    }
}

#[test]
fn a_matrix_of_several_slabs_and_long_blocks() {
    check(&random(1, &[270, 259], DType::F32), false);
}

#[test]
fn clustered_repeated_and_graded_values_keep_their_vectors_apart() {
    let elements: [fn(usize, usize) -> f64; 7] = [
        |_, _| 0.0,
        |_, _| 1.0,
        |row, column| 1.0 / (row + column + 1) as f64,
        |row, column| f64::from(row == column) + 1e-9 * ((row * column) as f64).sin(),
        |row, column| 0.5f64.powi((row + column) as i32) * ((row * column + 1) as f64).cos(),
        // Wilkinson's matrices of 21 rows, glued together.
        |row, column| match row.abs_diff(column) {
            0 => (row % 21).abs_diff(10) as f64,
            1 => {
                if row.max(column) % 21 == 0 {
                    1e-8
                } else {
                    1.0
                }
            }
            _ => 0.0,
        },
        |row, column| f64::from(row + 1 == column || row == column && row % 5 > 0),
    ];
    for (element, dtype) in
        elements.into_iter().flat_map(|element| [(element, DType::F32), (element, DType::F64)])
    {
        [13, 34, 63].into_iter().for_each(|size| check(&matrix([size; 2], dtype, element), true));
    }
}

#[test]
fn second_and_first_differences_have_their_known_spectra() {
    let size = 90;
    let angles = |step: f64, first: f64| (0..size).map(move |at| (at as f64 + first) * step);
    let second = matrix([size; 2], DType::F64, |row, column| [2.0, -1.0, 0.0][row.abs_diff(column).min(2)]);
    let expected: Vec<f64> =
        angles(PI / (size + 1) as f64, 1.0).map(|angle| 2.0 - 2.0 * angle.cos()).collect();
    assert_close(&ops::eigh(&second, false).unwrap()[0], &expected, 4.0);
    let first =
        matrix([size; 2], DType::F64, |row, column| f64::from(row == column) - f64::from(row + 1 == column));
    let expected: Vec<f64> = angles(PI / (2 * size + 1) as f64, 1.0).map(|angle| 2.0 * angle.cos()).collect();
    assert_close(&ops::svd(&first, false).unwrap()[1], &expected, 4.0);
}

#[test]
fn a_diagonal_is_its_own_spectrum_at_any_scale() {
    for scale in [1.0, 1e-30, 1e30] {
        let diagonal = matrix([50; 2], DType::F32, |row, column| {
            f64::from(row == column) * scale * (row as f64 - 20.0).powi(5) / 1e8
        });
        let own = ops::diag(&diagonal, 0).unwrap();
        assert_eq!(values(&ops::eigh(&diagonal, false).unwrap()[0]), values(&own));
        let sizes =
            ops::flip(&ops::sort(&ops::unary(UnaryOp::Abs, &own).unwrap(), 0).unwrap(), &[0]).unwrap();
        assert_eq!(values(&ops::svd(&diagonal, false).unwrap()[1]), values(&sizes));
    }
}

#[test]
fn a_huge_value_leaves_another_block_its_digits() {
    for (size, huge, at) in [(50, 1e8, 0), (50, 1e15, 0), (50, 1e8, 49), (20, 1e15, 0), (20, 1e8, 19)] {
        let a = matrix([size; 2], DType::F32, |row, column| match (row == at, column == at) {
            (true, true) => huge,
            (false, false) => [2.0, -1.0, 0.0][row.abs_diff(column).min(2)],
            _ => 0.0,
        });
        let mut expected: Vec<f64> =
            (1..size).map(|turn| 2.0 - 2.0 * (turn as f64 * PI / size as f64).cos()).collect();
        expected.push(huge);
        assert_close(&ops::eigh(&a, false).unwrap()[0], &expected, 4.0);
        expected.reverse();
        assert_close(&ops::svd(&a, false).unwrap()[1], &expected, 4.0);
    }
}
