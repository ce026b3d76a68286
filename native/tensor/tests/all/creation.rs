//! Ramps, triangles, margins and counts at sizes past their kernels' blocks, against plain loops.

use crate::common::*;
use corten::ops::{self, Index, Over, Padding};
use corten::{BinaryOp, DType, ReduceOp, Tensor};

#[test]
fn a_long_ramp_has_every_step() {
    for dtype in [DType::F32, DType::F64, DType::I32, DType::I64] {
        let expected: Vec<f64> = (0..40_001).map(|at| f64::from(90_000 - 3 * at)).collect();
        on_every_isa(
            || ops::arange(90_000.into(), (-30_001).into(), (-3).into(), dtype),
            |x| assert_eq!(values(x), expected),
        );
        on_every_isa(
            || ops::linspace(90_000.0, -30_000.0, 40_001, true, dtype),
            |x| assert_eq!(values(x), expected),
        );
    }
    let expected: Vec<f64> = (0..50_000).map(|at| f64::from((f64::from(at) * 0.001 + 0.5) as f32)).collect();
    on_every_isa(
        || ops::arange(0.5.into(), 50.4995.into(), 0.001.into(), DType::F32),
        |x| assert_eq!(values(x), expected),
    );
    let (first, step) = (1i64 << 53, 3);
    let rounded: Vec<f64> = (0..9).map(|at| (first + 1 + step * at) as f64).collect();
    let far = ops::arange((first + 1).into(), (first + 26).into(), step.into(), DType::F64).unwrap();
    assert_eq!(values(&far), rounded);
    assert_eq!(values(&ops::linspace(0.1, 0.7, 49, true, DType::F64).unwrap())[48], 0.7);
}

#[test]
fn a_long_matrix_keeps_only_its_triangle() {
    for (shape, offset, upper) in
        [([2, 900, 10], -3, true), ([2, 10, 900], 4, false), ([2, 900, 10], 9, true)]
    {
        let x = random(1, &shape, DType::F32);
        let is_kept = |at: usize| {
            let diagonal = (at % shape[2]) as i64 - (at / shape[2] % shape[1]) as i64;
            if upper { diagonal >= offset } else { diagonal <= offset }
        };
        let expected =
            values(&x).into_iter().enumerate().map(|(at, value)| if is_kept(at) { value } else { 0.0 });
        assert_eq!(values(&ops::triangle(&x, offset, upper).unwrap()), expected.collect::<Vec<_>>());
    }
}

#[test]
fn many_planes_get_the_margins_that_each_gets() {
    let x = random(1, &[9, 5, 3, 40], DType::F32);
    for padding in [Padding::Edge, Padding::Reflect, Padding::Symmetric, Padding::Wrap] {
        let pad = |x: &Tensor| ops::pad(x, &[[2, 7], [0, 0], [1, 3]], padding);
        let each = (0..9).flat_map(|at| values(&pad(&ops::get(&x, &[Index::At(at)]).unwrap()).unwrap()));
        let expected: Vec<f64> = each.collect();
        on_every_isa(|| pad(&x), |result| assert_eq!(values(result), expected));
    }
}

#[test]
fn bytes_and_truths_are_counted_exactly() {
    let bytes = ops::cast(
        &ops::add(&ops::mul(&random(1, &[70, 4200], DType::F32), 9).unwrap(), 240).unwrap(),
        DType::U8,
    )
    .unwrap();
    for x in [ops::binary(BinaryOp::Gt, &bytes, 230).unwrap(), bytes] {
        let wide = ops::cast(&x, DType::F64).unwrap();
        for over in [Over::ALL, Over::axes(&[0]), Over::axes(&[1])] {
            let expected = values(&ops::sum(&wide, over).unwrap());
            on_every_isa(|| ops::sum(&x, over), |sums| assert_eq!(values(sums), expected));
        }
    }
}

#[test]
fn a_long_list_of_labels_is_tallied() {
    let labels = ops::binary(BinaryOp::Mod, &ops::iota(5003).unwrap(), 5).unwrap();
    let counts = ops::zeros(&[5], DType::I64).unwrap();
    let mut tallied = counts.clone();
    ops::set(&mut tallied, &[Index::Array(labels)], 1.into(), Some(ReduceOp::Sum)).unwrap();
    assert_eq!(
        [values(&counts), values(&tallied)],
        [vec![0.0; 5], vec![1001.0, 1001.0, 1001.0, 1000.0, 1000.0]]
    );
}

#[test]
fn a_histogram_of_weights_is_summed_in_double_precision() {
    let labels = ops::binary(BinaryOp::Mod, &ops::iota(40_003).unwrap(), 5).unwrap();
    for dtype in [DType::F32, DType::F64] {
        // Float64 sums these exactly, in any order.
        let weights = ops::add(&random(1, labels.shape(), DType::F32), 3).unwrap();
        let weights = ops::cast(&weights, dtype).unwrap();
        let mut expected = [1.0; 5];
        values(&weights).iter().enumerate().for_each(|(at, weight)| expected[at % 5] += weight);
        let tally = |labels: &Tensor, bins: &mut Tensor| {
            ops::set(bins, &[Index::Array(labels.clone())], (&weights).into(), Some(ReduceOp::Sum))
        };
        let filled = || {
            let mut bins = ops::full(&[5], 1, dtype)?;
            tally(&labels, &mut bins).map(|()| bins)
        };
        on_every_isa(filled, |bins| assert_close(bins, &expected, 0.0));
        for len in [0, 4] {
            let mut few = ops::full(&[len], 1, dtype).unwrap();
            assert!(
                matches!(tally(&labels, &mut few), Err(corten::Error::Index { index, .. }) if index == len as i64)
            );
            assert_eq!(values(&few), vec![1.0; len]);
        }
    }
}

#[test]
fn an_identity_has_ones_on_its_diagonal_alone() {
    for (rows, columns) in [(0, 3), (3, 0), (1, 1), (1, 7), (7, 1), (5, 9), (9, 5), (130, 131)] {
        for offset in [i64::MIN, -9, -6, -1, 0, 1, 6, 8, 9, i64::MAX] {
            for dtype in [DType::F32, DType::BF16, DType::I64, DType::Bool] {
                let is_one = |at: usize| (at % columns) as i64 - (at / columns) as i64 == offset;
                let expected: Vec<f64> = (0..rows * columns).map(|at| f64::from(is_one(at))).collect();
                let x = ops::eye(rows, columns, offset, dtype).unwrap();
                assert_eq!((x.shape(), x.dtype(), values(&x)), (&[rows, columns][..], dtype, expected));
            }
        }
    }
}
