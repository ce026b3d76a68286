//! Sorting, running sums and the best columns of a product, against the standard library.

use crate::common::*;
use corten::ops::{self, Scan};
use corten::{DType, ReduceOp, Tensor};
use proptest::prelude::*;
use std::cmp::Ordering;

/// NaN is the largest value, and the zeros are equal.
pub fn rising(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

pub fn order(row: &[f64], largest: bool) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..row.len()).collect();
    positions.sort_by(|&a, &b| if largest { rising(row[b], row[a]) } else { rising(row[a], row[b]) });
    positions
}

/// Inputs that trouble a quicksort, or keys that are cut short.
fn pattern(kind: usize, len: usize) -> Vec<f64> {
    const SPECIAL: [f64; 8] =
        [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1e-45, -5e-324];
    let value = |(at, noise): (usize, f64)| match kind {
        0 => noise * 1e9,
        1 => noise.round(),
        2 => at as f64,
        3 => -(at as f64),
        4 => at.min(len - at) as f64,
        5 => (at % 97) as f64,
        6 => 7.0,
        7 => noise.signum() + noise * 1e-13,
        _ => SPECIAL.get((noise.abs() * 10.0) as usize).copied().unwrap_or(noise),
    };
    values(&random(1, &[len], DType::F64)).into_iter().enumerate().map(value).collect()
}

fn check_sorts(x: &Tensor, largest: bool) {
    let (all, width) = (values(x), x.shape()[1]);
    let rows = || all.chunks(width);
    let sorted: Vec<f64> = rows().flat_map(|row| order(row, false).into_iter().map(|at| row[at])).collect();
    let same = |result: &Tensor| values(result).into_iter().zip(&sorted).all(|(a, &b)| rising(a, b).is_eq());
    on_every_isa(|| ops::sort(x, 1), |result| assert!(same(result)));
    let positions: Vec<f64> = rows().flat_map(|row| order(row, largest)).map(|at| at as f64).collect();
    on_every_isa(|| ops::arg_sort(x, 1, !largest), |result| assert!(values(result) == positions));
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn sorts(rows in 1..3usize, width in prop_oneof![size(600), size(30_000)], kind in 0..9usize, largest: bool,
             dtype in prop_oneof![float(), prop::sample::select(&DType::ALL[..13])]) {
        let x = Tensor::from_slice(&pattern(kind, rows * width), &[rows, width]).unwrap();
        check_sorts(&ops::cast(&x, dtype).unwrap(), largest);
    }

    #[test]
    fn the_first_extreme_of_a_long_vector(len in 30_000..80_000usize, kind in 0..9usize, largest: bool,
                                          dtype in prop::sample::select(&[DType::F32, DType::F64, DType::I32, DType::U8])) {
        let x = ops::cast(&Tensor::from_slice(&pattern(kind, len), &[len]).unwrap(), dtype).unwrap();
        let all = values(&x);
        let beats = |a: f64, b: f64| !b.is_nan() && (a.is_nan() || if largest { a > b } else { a < b });
        let first = (0..len).fold(0, |best, at| if beats(all[at], all[best]) { at } else { best });
        on_every_isa(|| ops::arg_extreme(&x, Some(0), largest), |result| assert_eq!(values(result), [first as f64]));
    }

    #[test]
    fn running_extremes_of_long_rows(width in 60..700usize, kind in 0..9usize, largest: bool, dtype in float()) {
        let x = ops::cast(&Tensor::from_slice(&pattern(kind, 2 * width), &[2, width]).unwrap(), dtype).unwrap();
        let mut expected = values(&x);
        for at in (0..expected.len()).filter(|at| at % width > 0) {
            let (before, own) = (expected[at - 1], expected[at]);
            if before.is_nan() || if largest { before > own } else { before < own } {
                expected[at] = before;
            }
        }
        let op = if largest { ReduceOp::Max } else { ReduceOp::Min };
        on_every_isa(|| ops::scan(op, &x, Scan::along(1)), |result| assert_close(result, &expected, 0.0));
    }

    #[test]
    fn running_sums_are_rounded_once(rows in 1..3usize, width in prop_oneof![size(300), size(200_000)], how in arrangement()) {
        let x = arranged(1, &[rows, width], DType::F32, how);
        let mut expected = values(&x);
        expected.chunks_mut(width).for_each(|row| (1..width).for_each(|at| row[at] += row[at - 1]));
        on_every_isa(|| ops::scan(ReduceOp::Sum, &x, Scan::along(1)), |result| assert_close(result, &expected, 1e-3));
    }
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn best_columns(queries in prop_oneof![Just(1), size(40), 257..270usize], depth in size(40), items in 64..3000usize,
                    k in 1..12usize, largest: bool, has_nan: bool, wide: bool) {
        // Whole numbers, so that scores are exact and tie.
        let whole = |seed, shape: &[usize]| values(&random(seed, shape, DType::F64)).into_iter().map(f64::round).collect::<Vec<_>>();
        let (left, mut table) = (whole(1, &[queries, depth]), whole(2, &[items, depth]));
        table[items / 2 * depth] = if has_nan { f64::NAN } else { 0.0 };
        let (mut scores, mut columns) = (Vec::new(), Vec::new());
        for query in left.chunks(depth) {
            let row: Vec<f64> = table.chunks(depth).map(|item| item.iter().zip(query).map(|(a, b)| a * b).sum()).collect();
            for &column in &order(&row, largest)[..k] {
                scores.push(row[column]);
                columns.push(column as f64);
            }
        }
        let matrix = |values: &[f64]| {
            ops::cast(&Tensor::from_slice(values, &[values.len() / depth, depth])?, if wide { DType::F64 } else { DType::F32 })
        };
        let best = || ops::matmul_topk(&matrix(&left)?, &ops::transpose(&matrix(&table)?, None)?, k as i64, largest);
        on_every_isa(|| Ok(best()?.0), |result| assert_close(result, &scores, 0.0));
        on_every_isa(|| Ok(best()?.1), |result| assert_eq!(values(result), columns));
    }
}

#[test]
fn sorting_keeps_the_bits_of_zeros_and_nans() {
    let given = [0xffc0_0001, 0x8000_0000, 0x7fc0_0002, 0, 0xff80_0000u32];
    let x = Tensor::from_slice(&given.map(f32::from_bits), &[5]).unwrap();
    let many = ops::broadcast_to(&ops::flip(&x, &[0]).unwrap(), &[20, 5]).unwrap();
    let bits =
        |result: &Tensor| result.to_vec::<f32>().unwrap().into_iter().map(f32::to_bits).collect::<Vec<_>>();
    on_every_isa(|| ops::sort(&x, 0), |result| assert_eq!(bits(result), [4, 1, 3, 2, 0].map(|at| given[at])));
    let sorted = [4, 1, 3, 2, 0].map(|at| given[at]).repeat(20);
    on_every_isa(|| ops::sort(&many, 1), |result| assert_eq!(bits(result), sorted));
}

#[test]
fn the_widest_integers_are_told_apart() {
    let given: Vec<i64> =
        (0..1000).map(|at| if at % 2 == 0 { i64::MAX - at } else { i64::MIN + 999 - at }).collect();
    let mut expected: Vec<i64> = (0..1000).collect();
    expected.sort_by_key(|&at| given[at as usize]);
    let x = Tensor::from_slice(&given, &[1000]).unwrap();
    on_every_isa(
        || ops::arg_sort(&x, 0, true),
        |result| assert_eq!(result.to_vec::<i64>().unwrap(), expected),
    );
}

#[test]
fn running_products_of_any_length_have_their_gradients() {
    for len in [64, 65, 66, 131, 1000] {
        let mut factors: Vec<f64> =
            values(&random(1, &[len], DType::F64)).iter().map(|x| 1.0 + x / 50.0).collect();
        factors[len - 9] = 0.0;
        let products = |all: Vec<Tensor>| Ok(vec![ops::scan(ReduceOp::Prod, &all[0], ops::Scan::along(0))?]);
        let (x, g) = (Tensor::from_slice(&factors, &[len]).unwrap(), random(2, &[len], DType::F64));
        let (mut expected, mut later) = (values(&g), 0.0);
        for at in (0..len).rev() {
            let own = expected[at] + later;
            (expected[at], later) = (own * factors[..at].iter().product::<f64>(), own * factors[at]);
        }
        let pullback = corten::transforms::vjp(products, &[x], &[0]).unwrap().1;
        assert_close(&pullback.apply(&[Some(g)]).unwrap()[0], &expected, len as f64);
    }
}

#[test]
fn a_partition_and_a_percentile_agree_with_the_sorted_values() {
    // Rounding to bfloat16 makes many ties.
    for (len, dtype) in [(700, DType::F32), (30_011, DType::F64), (30_011, DType::BF16)] {
        let x = random(1, &[len], dtype);
        let mut sorted = values(&x);
        sorted.sort_by(f64::total_cmp);
        for kth in [0, 9, len / 3, len / 2, len - 70, len - 1] {
            on_every_isa(
                || ops::partition(&x, kth as i64, 0),
                |result| {
                    let mut parts = values(result);
                    parts[..kth].sort_by(f64::total_cmp);
                    parts[kth + 1..].sort_by(f64::total_cmp);
                    assert!(parts == sorted);
                },
            );
        }
        let median = |x: &Tensor| ops::percentile(x, 50.0, ops::Over::ALL);
        on_every_isa(
            || median(&x),
            |result| assert_close(result, &[sorted[len / 2].midpoint(sorted[(len - 1) / 2])], 1.0),
        );
        let with_nan = ops::concat(&[ops::full(&[1], f64::NAN, dtype).unwrap(), x], 0).unwrap();
        assert!(values(&median(&with_nan).unwrap())[0].is_nan());
    }
}

#[test]
fn the_extremes_of_long_rows_that_are_narrow_or_strided() {
    const LEN: usize = (1 << 20) + 5;
    let (mut given, places) = (vec![3i8; 2 * LEN], [LEN - 1, 4096]);
    (given[places[0]], given[LEN + places[1]], given[LEN + 9000]) = (9, 7, 7);
    let x = Tensor::from_slice(&given, &[2, LEN]).unwrap();
    on_every_isa(
        || ops::arg_extreme(&x, Some(1), true),
        |found| assert_eq!(values(found), places.map(|at| at as f64)),
    );
    let reversed = ops::flip(&ops::cast(&x, DType::F32).unwrap(), &[1]).unwrap();
    let expected = [0.0, (LEN - 1 - 9000) as f64];
    on_every_isa(|| ops::arg_extreme(&reversed, Some(1), true), |found| assert_eq!(values(found), expected));
}

#[test]
fn distinct_integers_of_any_range() {
    let ranges =
        [(DType::I8, -128, 256), (DType::U8, 7, 1), (DType::I32, -900, 2000), (DType::I32, 0, 90_000)];
    for (dtype, lowest, range) in
        ranges.into_iter().chain([(DType::I64, i64::MIN, 50), (DType::I64, i64::MAX - 49, 50)])
    {
        let noise = values(&random(3, &[5000], DType::F64));
        let all: Vec<i64> = noise.iter().map(|noise| lowest + (noise.abs() * 1e9) as i64 % range).collect();
        let mut counts = std::collections::BTreeMap::<i64, i64>::new();
        all.iter().for_each(|&value| *counts.entry(value).or_default() += 1);

        let x = ops::cast(&Tensor::from_fn(&[50, 100], |at| all[at]).unwrap(), dtype).unwrap();
        let found = ops::unique(&x, None, true).unwrap();
        let whole = |x: &Tensor| ops::cast(x, DType::I64).unwrap().to_vec::<i64>().unwrap();
        let (distinct, inverse) = (whole(&found.values), found.inverse.as_ref().unwrap());
        assert_eq!((found.values.dtype(), inverse.shape()), (dtype, x.shape()));
        assert!(
            distinct.iter().eq(counts.keys()) && whole(&found.counts().unwrap()).iter().eq(counts.values())
        );
        assert!(whole(inverse).iter().map(|&at| &distinct[at as usize]).eq(&all));
    }
}
