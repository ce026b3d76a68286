//! Elimination and products of unusual shapes, against their definitions.

use crate::common::*;
use corten::ops::{self, Over};
use corten::{DType, Tensor, UnaryOp};
use proptest::prelude::*;

/// Of the matrices in the last two axes, in plain loops.
fn product(a: &Tensor, b: &Tensor) -> Vec<f64> {
    let (rows, depth, columns) = (a.shape()[a.rank() - 2], a.shape()[a.rank() - 1], b.shape()[b.rank() - 1]);
    let (count, a, b) = (a.size() / depth * columns, values(a), values(b));
    let element = |at: usize| {
        let (row, first) = (at / columns, at / columns / rows * depth);
        let term = |step: usize| a[row * depth + step] * b[(first + step) * columns + at % columns];
        // One long sum would be less accurate than the result that it checks.
        (0..depth).step_by(64).map(|start| (start..depth.min(start + 64)).map(term).sum::<f64>()).sum()
    };
    (0..count).map(element).collect()
}

fn wide() -> impl Strategy<Value = DType> {
    prop::sample::select(&[DType::F32, DType::F64])
}

fn largest(x: &Tensor) -> f64 {
    values(x).iter().fold(0.0, |largest, value| value.abs().max(largest))
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_solution_solves(batch in 1..3usize, len in size(170), count in size(140), dtype in wide(), how in arrangement()) {
        let (a, b) = (arranged(1, &[batch, len, len], dtype, how), random(2, &[batch, len, count], dtype));
        on_every_isa(|| ops::solve(&a, &b), |x| assert_close(&b, &product(&a, x), len as f64 * largest(x)));
    }

    #[test]
    fn a_small_solution_solves(len in 7..50usize, count in size(40), dtype in wide()) {
        let (a, b) = (random(1, &[len, len], dtype), random(2, &[len, count], dtype));
        on_every_isa(|| ops::solve(&a, &b), |x| assert_close(&b, &product(&a, x), len as f64 * largest(x)));
    }

    #[test]
    fn a_cholesky_factor_gives_its_matrix_and_determinant(len in size(240), dtype in wide()) {
        let (root, turned) = (ops::div(&random(1, &[len, len], dtype), len as f64).unwrap(), |x: &Tensor| ops::swap_axes(x, 0, 1).unwrap());
        let a = ops::add(&ops::matmul(&root, &turned(&root)).unwrap(), &ops::eye(len, len, 0, dtype).unwrap()).unwrap();
        on_every_isa(|| ops::cholesky(&ops::triangle(&a, 0, false)?, false), |lower| {
            assert_eq!(largest(&ops::triangle(lower, 1, true).unwrap()), 0.0);
            assert_close(&a, &values(&ops::matmul(&ops::cast(lower, DType::F64).unwrap(), &turned(lower)).unwrap()), 8.0);
            let determinant = values(&ops::diag(lower, 0).unwrap()).iter().product::<f64>().powi(2);
            // Reversing the rows takes half as many swaps as there are.
            let sign = if len / 2 % 2 == 0 { 1.0 } else { -1.0 };
            assert_close(&ops::det(&ops::flip(&a, &[0]).unwrap()).unwrap(), &[sign * determinant], len as f64 * determinant);
        });
    }

    #[test]
    fn many_small_matrices_factor_as_each_does(batch in 4..40usize, len in 1..19usize, count in 1..14usize, dtype in wide()) {
        let (a, b) = (random(1, &[batch, len, len], dtype), random(2, &[batch, len, count], dtype));
        on_every_isa(|| ops::solve(&a, &b), |x| assert_close(&b, &product(&a, x), len as f64 * largest(x)));
        let each_alone = |x: &Tensor, function: fn(&Tensor) -> corten::Result<Tensor>| -> Vec<f64> {
            let wide = ops::cast(x, DType::F64).unwrap();
            (0..batch as i64).flat_map(|at| values(&function(&ops::take(&wide, &Tensor::scalar(at, DType::I64).unwrap(), Some(0)).unwrap()).unwrap())).collect()
        };
        let determinants = each_alone(&a, ops::det);
        on_every_isa(|| ops::det(&a), |result| assert_close(result, &determinants, 4.0 * len as f64 * largest(result)));
        let definite = ops::add(&ops::matmul(&a, &ops::swap_axes(&a, 1, 2).unwrap()).unwrap(), &ops::eye(len, len, 0, dtype).unwrap()).unwrap();
        let factors = each_alone(&definite, |x| ops::cholesky(x, false));
        on_every_isa(|| ops::cholesky(&definite, false), |lower| assert_close(lower, &factors, 4.0 * len as f64));
        let last_is_zero = ops::concat(&[definite, ops::zeros(&[1, len, len], dtype).unwrap()], 0).unwrap();
        assert_eq!(values(&ops::det(&last_is_zero).unwrap())[batch], 0.0);
        for refused in [ops::inverse(&last_is_zero), ops::cholesky(&last_is_zero, false)] {
            assert!(refused.unwrap_err().to_string().contains(&format!("number {batch} of")));
        }
    }

    #[test]
    fn many_small_matrices_have_orthogonal_factors(batch in 1..40usize, rows in 1..15usize, columns in 1..15usize, rank in 0..20usize,
                                                   full: bool, dtype in wide()) {
        let a = ops::matmul(&random(1, &[batch, rows, rank], dtype), &random(2, &[batch, rank, columns], dtype)).unwrap();
        let (least, turned) = (rows.min(columns), |x: &Tensor| ops::swap_axes(x, 1, 2).unwrap());
        let scale = 2.0 * (rows + columns) as f64;
        let times = |left: &Tensor, diagonal: &Tensor| ops::mul(left, &ops::expand_dims(diagonal, &[1]).unwrap()).unwrap();
        let are_orthonormal = |q: &Tensor| {
            let width = q.shape()[2];
            let identities = ops::broadcast_to(&ops::eye(width, width, 0, dtype).unwrap(), &[batch, width, width]).unwrap();
            assert_close(&identities, &product(&turned(q), q), scale);
        };
        let leading = |x: &Tensor, sizes: [usize; 2]| {
            let stops = [batch, sizes[0], sizes[1]].map(|size| size as i64);
            ops::slice(x, ops::Slices { starts: &[0; 3], stops: &stops, steps: None }).unwrap()
        };
        on_every_isa(|| Ok(ops::qr(&a)?[0].clone()), |q| {
            let r = &ops::qr(&a).unwrap()[1];
            are_orthonormal(q);
            assert_eq!(largest(&ops::triangle(r, -1, false).unwrap()), 0.0);
            assert_close(&a, &product(q, r), scale * largest(&a));
        });
        on_every_isa(|| Ok(ops::svd(&a, full)?[0].clone()), |u| {
            let [_, s, v] = &ops::svd(&a, full).unwrap();
            are_orthonormal(u);
            are_orthonormal(&turned(v));
            assert!(values(s).chunks(least).all(|own| own.is_sorted_by(|a, b| a >= b) && own[least - 1] >= 0.0));
            assert_close(&a, &product(&times(&leading(u, [rows, least]), s), &leading(v, [least, columns])), scale * largest(&a));
        });
        let square = leading(&a, [least; 2]);
        let symmetric = ops::add(&ops::triangle(&square, 0, false).unwrap(), &turned(&ops::triangle(&square, -1, false).unwrap())).unwrap();
        on_every_isa(|| Ok(ops::eigh(&square, false)?[1].clone()), |vectors| {
            let w = &ops::eigh(&square, false).unwrap()[0];
            are_orthonormal(vectors);
            assert!(values(w).chunks(least).all(<[f64]>::is_sorted));
            assert_close(&symmetric, &product(&times(vectors, w), &turned(vectors)), scale * largest(&a));
        });
    }

    #[test]
    fn a_matrix_has_the_same_factors_in_any_batch(len in 1..7usize, seed in 1..1000u64) {
        let a = random(seed, &[8, len, len], DType::F64);
        // An extreme neighbour has them all taken one by one.
        let beside = ops::concat(&[a.clone(), ops::full(&[1, len, len], 1e200, DType::F64).unwrap()], 0).unwrap();
        let factors = |x: &Tensor| [&ops::qr(x).unwrap()[..], &ops::svd(x, false).unwrap(), &ops::eigh(x, false).unwrap()].concat();
        for (together, apart) in factors(&a).iter().zip(factors(&beside)) {
            assert_close(together, &values(&apart)[..together.size()], 1e4);
        }
    }

    #[test]
    fn many_small_products(batch in size(200), sizes in [1..20usize, 1..20usize, 1..36usize], dtype in float(), how in arrangement()) {
        let (a, b) = (arranged(1, &[batch, sizes[0], sizes[1]], dtype, how), arranged(2, &[batch, sizes[1], sizes[2]], dtype, how));
        let expected = product(&a, &b);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, 4.0 * sizes[1] as f64));
    }

    #[test]
    fn many_tiny_products(batch in 64..3000usize, sizes in [1..6usize, 1..6usize, 1..6usize], dtype in float(), how in arrangement()) {
        let (a, b) = (arranged(1, &[batch, sizes[0], sizes[1]], dtype, how), arranged(2, &[batch, sizes[1], sizes[2]], dtype, how));
        let expected = product(&a, &b);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, 4.0 * sizes[1] as f64));
    }

    #[test]
    fn shallow_products(rows in size(200), depth in 1..10usize, columns in 60..400usize, dtype in float(), how in arrangement()) {
        let (a, b) = (arranged(1, &[rows, depth], dtype, how), arranged(2, &[depth, columns], dtype, how));
        let expected = product(&a, &b);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, 4.0 * depth as f64));
    }

    #[test]
    fn many_dot_products(batch in size(900), depth in size(300), dtype in float(), how in arrangement()) {
        let (a, b) = (arranged(1, &[batch, 1, depth], dtype, how), arranged(2, &[batch, depth, 1], dtype, how));
        let expected = product(&a, &b);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, 4.0 * depth as f64));
    }

    #[test]
    fn products_like_a_weights_gradient(rows in 17..70usize, depth in 2048..3300usize, columns in 17..70usize, dtype in wide(), how in arrangement()) {
        let (a, b) = (arranged(1, &[rows, depth], dtype, Arrangement::Transposed), arranged(2, &[depth, columns], dtype, how));
        let expected = product(&a, &b);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, depth as f64 / 8.0));
    }

    #[test]
    fn deep_products(rows in 1..22usize, depth in 8000..14_000usize, columns in 1..22usize, dtype in wide(), how in arrangement()) {
        let (a, b) = (arranged(1, &[rows, depth], dtype, how), arranged(2, &[depth, columns], dtype, how));
        let expected = product(&a, &b);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, depth as f64 / 8.0));
    }
}

#[test]
fn tiny_matrices_have_the_solutions_and_determinants_of_complex_ones() {
    for (len, dtype) in (1..9).flat_map(|len| [(len, DType::F32), (len, DType::F64)]) {
        let (a, b) = (random(1, &[40, len, len], dtype), random(2, &[40, len, 2], dtype));
        let x = ops::solve(&a, &b).unwrap();
        assert_close(&b, &product(&a, &x), len as f64 * largest(&x));
        let expected = ops::as_real(&ops::det(&ops::cast(&a, DType::C64).unwrap()).unwrap()).unwrap();
        let determinants = ops::cast(&ops::det(&a).unwrap(), DType::F32).unwrap();
        let real_parts: Vec<f64> = values(&expected).into_iter().step_by(2).collect();
        assert_close(&determinants, &real_parts, 8.0 * largest(&expected));
        assert!(ops::solve(&ops::zeros(&[len, len], dtype).unwrap(), &random(2, &[len, 1], dtype)).is_err());
    }
}

#[test]
fn proportional_rows_are_singular_in_a_batch_too() {
    for (at, dtype) in (0..144).flat_map(|at| [(at, DType::F32), (at, DType::F64)]) {
        let row = [at / 12 + 1, at % 12 + 1];
        let alone = ops::cast(
            &Tensor::from_slice(&[row, row.map(|each| 3 * each)].concat(), &[2, 2]).unwrap(),
            dtype,
        )
        .unwrap();
        let batch = ops::broadcast_to(&alone, &[4, 2, 2]).unwrap();
        assert_eq!(ops::inverse(&batch).is_err(), ops::inverse(&alone).is_err(), "{row:?}");
        assert!(dtype == DType::F64 || values(&ops::det(&batch).unwrap()) == [0.0; 4], "{row:?}");
    }
}

#[test]
fn free_signs_follow_their_rule() {
    let column = Tensor::from_slice(&[3.0, 4.0], &[2, 1]).unwrap();
    assert_close(&ops::svd(&column, true).unwrap()[0], &[0.6, 0.8, 0.8, -0.6], 1.0);
    let from_zero = Tensor::from_slice(&[-0.0, 1.0, 1.0, 1.0], &[2, 2]).unwrap();
    assert_eq!(values(&ops::qr(&from_zero).unwrap()[1])[0], -1.0);
}

#[test]
fn every_matrix_of_one_batch_multiplies_every_one_of_another() {
    for [rows, depth, columns] in [[1, 3, 1], [1, 100, 1], [1, 4500, 1], [3, 100, 2]] {
        let (a, b) =
            (random(1, &[12, 1, rows, depth], DType::F32), random(2, &[12, depth, columns], DType::F32));
        let spread = |x: &Tensor, own: [usize; 2]| ops::broadcast_to(x, &[12, 12, own[0], own[1]]).unwrap();
        let expected = product(&spread(&a, [rows, depth]), &spread(&b, [depth, columns]));
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, 4.0 * depth as f64));
    }
}

#[test]
fn deep_products_read_a_transposed_left_operand() {
    for (rows, columns) in [(1, 1), (3, 3), (13, 16), (5, 40), (70, 17)] {
        let (a, b) = (
            arranged(1, &[rows, 8300], DType::F32, Arrangement::Transposed),
            random(2, &[8300, columns], DType::F32),
        );
        let expected = product(&a, &b);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, 1000.0));
    }
}

#[test]
fn rows_that_collide_in_the_cache_are_multiplied_alike() {
    let (wide, b) = (random(1, &[100, 8192], DType::F32), random(2, &[40, 1600], DType::F32));
    let a = ops::slice(&wide, ops::Slices { starts: &[0, 0], stops: &[100, 40], steps: None }).unwrap();
    let difference = || ops::sub(&ops::matmul(&a, &b)?, &ops::matmul(&ops::copy(&a)?, &b)?);
    on_every_isa(
        || ops::sum(&ops::unary(UnaryOp::Abs, &difference()?)?, Over::ALL),
        |total| assert_eq!(values(total), [0.0]),
    );
}
