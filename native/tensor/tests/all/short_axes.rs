//! Work along a short axis of many rows, which kernels take side by side, against plain loops over each row.

use crate::common::*;
use crate::order::{order, rising};
use corten::ops::{self, Over, Padding, Scan};
use corten::{DType, ReduceOp, Result, Tensor};
use proptest::prelude::*;

/// The short axis is the second of three.
fn shape() -> impl Strategy<Value = [usize; 3]> {
    let len = prop_oneof![1..6usize, 1..6usize, 6..34usize, 34..170usize];
    let inner = prop_oneof![Just(1), Just(1), 2..16usize, 16..90usize];
    (size(1500), len, inner).prop_map(|(outer, len, inner)| [outer.min(1 + 12_000 / len / inner), len, inner])
}

fn layout() -> impl Strategy<Value = Arrangement> {
    prop_oneof![3 => arrangement(), 1 => Just(Arrangement::ChannelsLast)]
}

fn numbers() -> impl Strategy<Value = DType> {
    prop_oneof![3 => float(), 1 => prop::sample::select(&[DType::I32, DType::I64, DType::I16, DType::U8])]
}

/// With ties, and for floats with NaN, infinities and both zeros. It keeps the order in memory.
fn rough(x: &Tensor) -> Tensor {
    let whole = ops::cast(&ops::cast(&ops::mul(x, 2).unwrap(), DType::I32).unwrap(), x.dtype()).unwrap();
    if !x.dtype().is_inexact() {
        return whole;
    }
    let divisor = ops::cast(&ops::cast(&ops::mul(x, 9).unwrap(), DType::I32).unwrap(), x.dtype()).unwrap();
    let spiked = ops::div(&whole, &divisor).unwrap();
    ops::div(&spiked, &ops::sub(&divisor, 5).unwrap()).unwrap()
}

/// Compares a function along the second axis with a map of each line along it.
fn check(x: &Tensor, compute: impl Fn() -> Result<Tensor>, map: impl Fn(&[f64]) -> Vec<f64>, scale: f64) {
    let lines = |x: &Tensor| ops::move_axis(x, 1, -1).unwrap();
    let expected: Vec<f64> = values(&lines(x)).chunks(x.shape()[1]).flat_map(map).collect();
    on_every_isa(compute, |result| assert_close(&lines(result), &expected, scale));
}

fn as_numbers(positions: &[usize]) -> Vec<f64> {
    positions.iter().map(|&at| at as f64).collect()
}

fn check_running_sums(x: &Tensor, reverse: bool, inclusive: bool) {
    let running = |row: &[f64]| {
        let before = |at: usize| {
            if reverse { &row[at + usize::from(!inclusive)..] } else { &row[..at + usize::from(inclusive)] }
        };
        (0..row.len()).map(|at| before(at).iter().sum()).collect()
    };
    let how = Scan { reverse, inclusive, ..Scan::along(1) };
    check(x, || ops::scan(ReduceOp::Sum, x, how), running, x.shape()[1] as f64);
}

#[test]
fn running_sums_of_a_few_long_lines() {
    check_running_sums(&arranged(1, &[1, 3, 23_001], DType::F32, Arrangement::ChannelsLast), false, true);
    check_running_sums(&arranged(2, &[2, 40, 1703], DType::I32, Arrangement::ChannelsLast), true, false);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn orders(shape in shape(), dtype in numbers(), how in layout(), largest: bool, k in 1..20usize) {
        let (x, k) = (rough(&arranged(1, &shape, dtype, how)), k.min(shape[1]));
        let sorted = |row: &[f64]| order(row, false).into_iter().map(|at| row[at]).collect();
        check(&x, || ops::sort(&x, 1), sorted, 0.0);
        check(&x, || Ok(ops::topk(&x, k as i64, 1, largest)?.1), |row| as_numbers(&order(row, largest)[..k]), 0.0);
        let extreme = |row: &[f64]| row.iter().position(|value| value.is_nan()).unwrap_or(order(row, largest)[0]);
        let found = || ops::expand_dims(&ops::arg_extreme(&x, Some(1), largest)?, &[1]);
        check(&x, found, |row| as_numbers(&[extreme(row)]), 0.0);
        let maximum = |row: &[f64]| vec![row.iter().copied().max_by(|&a, &b| rising(a, b)).unwrap()];
        check(&x, || ops::reduce(ReduceOp::Max, &x, Over::axes(&[1]).kept()), maximum, 0.0);
    }

    #[test]
    fn totals(shape in shape(), dtype in numbers(), how in layout(), reverse: bool, inclusive: bool) {
        let (x, scale) = (arranged(1, &shape, dtype, how), shape[1] as f64);
        check(&x, || ops::sum(&x, Over::axes(&[1]).kept()), |row| vec![row.iter().sum()], scale);
        check_running_sums(&x, reverse, inclusive);
    }

    #[test]
    fn softmax(shape in shape(), dtype in float(), how in layout(), log: bool, is_rough: bool) {
        let x = arranged(1, &shape, dtype, how);
        let x = if is_rough { rough(&x) } else { x };
        let shares = |row: &[f64]| {
            let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let total: f64 = row.iter().map(|value| (value - largest).exp()).sum();
            row.iter().map(|value| value - largest - total.ln()).map(|each| if log { each } else { each.exp() }).collect()
        };
        check(&x, || ops::softmax(&x, &[1], log), shares, 4.0);
    }

    #[test]
    fn moves(shape in shape(), dtype in numbers(), how in layout(), picked in prop::collection::vec(0..1000usize, 1..7)) {
        let x = arranged(1, &shape, dtype, how);
        let picked: Vec<i64> = picked.into_iter().map(|at| (at % shape[1]) as i64).collect();
        let positions = Tensor::from_slice(&picked, &[picked.len()]).unwrap();
        check(&x, || ops::take(&x, &positions, Some(1)), |row| picked.iter().map(|&at| row[at as usize]).collect(), 0.0);
        let padded = || ops::pad(&x, &[[2, 1], [0, 0]], Padding::Constant(7.into()));
        check(&x, padded, |row| [&[7.0; 2], row, &[7.0]].concat(), 0.0);
        check(&x, || ops::concat(&[x.clone(), x.clone()], 1), |row| row.repeat(2), 0.0);
        check(&x, || ops::Repetition::Tile.along(&x, 3, Some(1)), |row| row.repeat(3), 0.0);
        let repeated = |row: &[f64]| row.iter().flat_map(|&value| [value; 5]).collect();
        check(&x, || ops::Repetition::Repeat.along(&x, 5, Some(1)), repeated, 0.0);
    }
}
