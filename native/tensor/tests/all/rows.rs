//! Elementwise kernels and kernels along rows against plain loops in f64.

use crate::common::*;
use corten::ops::{self, Over};
use corten::{BinaryOp, DType, ReduceOp, Tensor};
use proptest::prelude::*;

fn by_row(x: &Tensor, map: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    values(x).chunks(x.shape()[x.rank() - 1]).flat_map(map).collect()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn copies_follow_the_strides(rows in size(300), width in size(300), dtype in prop::sample::select(&DType::ALL)) {
        let x = random(1, &[rows, width], dtype);
        let all = values(&x);
        let expected: Vec<f64> = (0..all.len()).map(|at| all[at % rows * width + at / rows]).collect();
        on_every_isa(|| ops::copy(&ops::transpose(&x, None)?), |result| assert_eq!(values(result), expected));
    }

    #[test]
    fn binary(rows in size(100), width in size(1500), dtype in float(), other in prop::sample::select(&DType::ALL[..13]),
              how in [arrangement(), arrangement()], op in 0..4usize) {
        type Exact = fn(f64, f64) -> f64;
        let ops: [(_, Exact); 4] = [
            (BinaryOp::Add, |a, b| a + b),
            (BinaryOp::Mul, |a, b| a * b),
            (BinaryOp::Maximum, f64::max),
            (BinaryOp::Lt, |a, b| f64::from(a < b)),
        ];
        let (a, b) = (arranged(1, &[rows, width], dtype, how[0]), arranged(2, &[rows, width], other, how[1]));
        let expected: Vec<f64> = values(&a).into_iter().zip(values(&b)).map(|(a, b)| ops[op].1(a, b)).collect();
        on_every_isa(|| ops::binary(ops[op].0, &a, &b), |result| assert_close(result, &expected, 0.1));
    }

    #[test]
    fn broadcasts(shape in [size(5), size(20), size(1500)], kept: [bool; 3], swapped: bool, dtype in float(), how in arrangement()) {
        let own = [0, 1, 2].map(|axis| if kept[axis] { shape[axis] } else { 1 });
        let (whole, part) = (random(1, &shape, dtype), arranged(2, &own, dtype, how));
        let (a, b) = if swapped { (&part, &whole) } else { (&whole, &part) };
        let [left, right] = [a, b].map(|x| values(&ops::broadcast_to(x, &shape).unwrap()));
        let expected: Vec<f64> = left.into_iter().zip(right).map(|(a, b)| a - b).collect();
        on_every_isa(|| ops::sub(a, b), |result| assert_close(result, &expected, 0.1));
    }

    #[test]
    fn softmax(rows in size(100), width in size(2500), dtype in float(), how in arrangement(), log: bool) {
        let x = arranged(1, &[rows, width], dtype, how);
        let expected = by_row(&x, |row| {
            let total: f64 = row.iter().map(|value| value.exp()).sum();
            row.iter().map(|value| if log { value - total.ln() } else { value.exp() / total }).collect()
        });
        on_every_isa(|| ops::softmax(&x, &[-1], log), |result| assert_close(result, &expected, 2.0));
    }

    #[test]
    fn layer_norm(rows in size(100), width in size(2500), dtype in float(), how in arrangement(), flags: [bool; 2]) {
        let x = arranged(1, &[rows, width], dtype, how);
        let (scale, shift) = (random(2, &[width], dtype), random(3, &[width], dtype));
        let (scales, shifts) = (values(&scale), values(&shift));
        let expected = by_row(&x, |row| {
            let mean = row.iter().sum::<f64>() / width as f64;
            let spread = (row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / width as f64 + 0.01).sqrt();
            let scaled = |at: usize| (row[at] - mean) / spread * if flags[0] { scales[at] } else { 1.0 };
            (0..width).map(|at| scaled(at) + if flags[1] { shifts[at] } else { 0.0 }).collect()
        });
        let compute = || ops::layer_norm(&x, &[width], flags[0].then_some(&scale), flags[1].then_some(&shift), 0.01);
        on_every_isa(compute, |result| assert_close(result, &expected, 10.0));
    }

    #[test]
    fn gradients_of_norms(rows in size(300), width in size(400), dtype in float(), how in arrangement(), centered: bool) {
        let (x, scale, g) = (arranged(1, &[rows, width + 1], dtype, how), random(2, &[width + 1], dtype), random(3, &[rows, width + 1], dtype));
        let (len, scales) = (width + 1, values(&scale));
        let (mut expected, mut of_columns) = (Vec::new(), vec![0.0; 2 * len]);
        for (x, g) in values(&x).chunks(len).zip(values(&g).chunks(len)) {
            let mean = |term: &dyn Fn(usize) -> f64| (0..len).map(term).sum::<f64>() / len as f64;
            let centre = if centered { mean(&|at| x[at]) } else { 0.0 };
            let gain = (mean(&|at| (x[at] - centre).powi(2)) + 0.1).sqrt().recip();
            let y = |at: usize| (x[at] - centre) * gain;
            let (level, slope) = (if centered { mean(&|at| g[at] * scales[at]) } else { 0.0 }, mean(&|at| g[at] * scales[at] * y(at)));
            for at in 0..len {
                expected.push((g[at] * scales[at] - level - y(at) * slope) * gain);
                (of_columns[at], of_columns[len + at]) = (of_columns[at] + g[at] * y(at), of_columns[len + at] + g[at]);
            }
        }
        expected.extend(&of_columns[..if centered { 2 * len } else { len }]);
        let norm = |all: Vec<Tensor>| Ok(vec![match centered {
            true => ops::layer_norm(&all[0], &[len], Some(&all[1]), Some(&all[2]), 0.1)?,
            false => ops::rms_norm(&all[0], Some(&all[1]), 0.1)?,
        }]);
        let pulled = || {
            let (_, pullback) = corten::transforms::vjp(norm, &[x.clone(), scale.clone(), scale.clone()], &[0, 1, 2][..2 + usize::from(centered)])?;
            let all = pullback.apply(&[Some(g.clone())])?;
            ops::concat(&all.iter().map(|own| ops::reshape(own, &[-1])).collect::<corten::Result<Vec<_>>>()?, 0)
        };
        on_every_isa(pulled, |result| assert_close(result, &expected, 16.0 + rows as f64));
    }

    #[test]
    fn long_columns_of_short_lines(outer in 1..3usize, len in 100..5000usize, inner in 2..20usize, dtype in float(), how in arrangement()) {
        let x = arranged(1, &[outer, len, inner], dtype, how);
        let all = values(&x);
        let folded = |start: f64, fold: fn(f64, f64) -> f64| -> Vec<f64> {
            let column = |at: usize| (0..len).fold(start, |total, step| fold(total, all[(at / inner * len + step) * inner + at % inner]));
            (0..outer * inner).map(column).collect()
        };
        let (sums, maxima) = (folded(0.0, |a, b| a + b), folded(f64::MIN, f64::max));
        on_every_isa(|| ops::sum(&x, Over::axes(&[1])), |result| assert_close(result, &sums, len as f64 / 8.0));
        on_every_isa(|| ops::reduce(ReduceOp::Max, &x, Over::axes(&[1])), |result| assert_eq!(values(result), maxima));
    }

    #[test]
    fn any_and_all(outer in size(4), len in prop_oneof![size(300), 4000..9000usize], inner in prop_oneof![Just(1), size(20)], rarity in 0..5i32) {
        let x = ops::binary(BinaryOp::Gt, &random(1, &[outer, len, inner], DType::F32), 2.0 - 2.0 * 0.1f64.powi(rarity)).unwrap();
        let (truths, negated) = (values(&x), ops::unary(corten::UnaryOp::LogicalNot, &x).unwrap());
        let holds = |at: usize| (0..len).any(|step| truths[(at / inner * len + step) * inner + at % inner] != 0.0);
        let expected: Vec<f64> = (0..outer * inner).map(|at| f64::from(holds(at))).collect();
        on_every_isa(|| ops::any(&x, Over::axes(&[1])), |result| assert_eq!(values(result), expected));
        let not_all = || ops::unary(corten::UnaryOp::LogicalNot, &ops::all(&negated, Over::axes(&[1]))?);
        on_every_isa(not_all, |result| assert_eq!(values(result), expected));
    }

    #[test]
    fn resampling(outer in size(70), from in size(40), to in size(40), inner in prop_oneof![1..5usize, size(90)], taps in 2..6usize,
                  dtype in prop::sample::select(&[DType::F32, DType::F64, DType::U8]), how in arrangement()) {
        let x = ops::cast(&ops::mul(&arranged(1, &[outer, from, inner], DType::F32, how), 9).unwrap(), dtype).unwrap();
        let positions = Tensor::from_fn(&[to, taps], |at| (at * 7 % from) as i64).unwrap();
        let weights = Tensor::from_fn(&[to, taps], |at| (at % 3) as f64).unwrap();
        let (sources, weighed) = (values(&x), values(&weights));
        let term = |at: usize, tap: usize| weighed[tap] * sources[(at / inner / to * from + tap * 7 % from) * inner + at % inner];
        let expected: Vec<f64> = (0..outer * to * inner).map(|at| (0..taps).map(|tap| term(at, at / inner % to * taps + tap)).sum()).collect();
        on_every_isa(|| ops::resample(&x, 1, &positions, &weights), |result| assert_close(result, &expected, 100.0));
    }

    #[test]
    fn top_k(rows in size(9), width in size(5000), share in 0.0..=1f64, few: bool, largest: bool, how in arrangement(),
             dtype in prop::sample::select(&DType::ALL[..13])) {
        let x = arranged(1, &[rows, width], dtype, how);
        let k = (share * width.min(if few { 12 } else { width }) as f64).round() as usize;
        let expected = by_row(&x, |row| {
            let mut order: Vec<usize> = (0..width).collect();
            order.sort_by(|&a, &b| if largest { row[b].partial_cmp(&row[a]) } else { row[a].partial_cmp(&row[b]) }.unwrap());
            order[..k].iter().map(|&position| position as f64).collect()
        });
        on_every_isa(|| Ok(ops::topk(&x, k as i64, 1, largest)?.1), |result| assert_eq!(values(result), expected));
    }

    #[test]
    fn extremes(rows in size(9), width in size(3000), largest: bool, coarse: bool, dtype in float(), how in arrangement()) {
        let x = arranged(1, &[rows, width], dtype, how);
        let x = if coarse { ops::round(&x, 1).unwrap() } else { x };
        let expected = by_row(&x, |row| {
            let extreme = row.iter().copied().reduce(if largest { f64::max } else { f64::min });
            vec![row.iter().position(|&value| Some(value) == extreme).unwrap() as f64]
        });
        on_every_isa(|| ops::arg_extreme(&x, Some(1), largest), |result| assert_eq!(values(result), expected));
    }

    #[test]
    fn reductions(shape in [size(9), size(300), size(70)], folded: [bool; 3], dtype in float(), how in arrangement(), max: bool) {
        let x = arranged(1, &shape, dtype, how);
        let kept = [0, 1, 2].map(|axis| if folded[axis] { 1 } else { shape[axis] });
        let mut expected = vec![if max { f64::MIN } else { 0.0 }; kept.iter().product()];
        for (at, value) in values(&x).into_iter().enumerate() {
            let index = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
            let total = &mut expected[(0..3).fold(0, |so_far, axis| so_far * kept[axis] + index[axis] % kept[axis])];
            *total = if max { total.max(value) } else { *total + value };
        }
        let axes: Vec<i64> = (0..3).filter(|&axis| folded[axis as usize]).collect();
        let (op, terms) = (if max { ReduceOp::Max } else { ReduceOp::Sum }, x.size() / expected.len());
        on_every_isa(|| ops::reduce(op, &x, Over::axes(&axes)), |result| assert_close(result, &expected, terms as f64));
    }
}

#[test]
fn nan_is_the_largest_value_wherever_it_lies() {
    for position in [0, 63, 64, 700, 1000] {
        let mut row = random(1, &[1001], DType::F32).to_vec::<f32>().unwrap();
        row[position] = f32::NAN;
        let x = Tensor::from_slice(&row, &[1001]).unwrap();
        on_every_isa(
            || Ok(ops::topk(&x, 1, 0, true)?.1),
            |result| assert_eq!(values(result), [position as f64]),
        );
        on_every_isa(
            || ops::reduce(ReduceOp::Max, &x, Over::ALL),
            |result| assert_close(result, &[f64::NAN], 0.0),
        );
        on_every_isa(|| ops::softmax(&x, &[0], false), |result| assert_close(result, &[f64::NAN; 1001], 0.0));
        for largest in [false, true] {
            on_every_isa(
                || ops::arg_extreme(&x, None, largest),
                |result| assert_eq!(values(result), [position as f64]),
            );
        }
    }
}

#[test]
fn threads_share_a_long_softmax() {
    let masked = |at: usize| if at < 20_000 { f32::NEG_INFINITY } else { (at % 1009) as f32 / 99.0 };
    let x = Tensor::from_fn(&[2, 140_001], masked).unwrap();
    for log in [false, true] {
        let expected = by_row(&x, |row| {
            let total: f64 = row.iter().map(|value| value.exp()).sum();
            row.iter().map(|value| if log { value - total.ln() } else { 1e5 * value.exp() / total }).collect()
        });
        let scaled = || ops::mul(&ops::softmax(&x, &[-1], log)?, if log { 1.0 } else { 1e5 });
        on_every_isa(scaled, |result| assert_close(result, &expected, 20.0));
    }
}

#[test]
fn softmax_of_minus_infinity_does_not_depend_on_the_tail() {
    for len in [127, 128] {
        let x = ops::full(&[len], f32::NEG_INFINITY, DType::F32).unwrap();
        on_every_isa(
            || ops::softmax(&x, &[0], false),
            |result| assert_close(result, &vec![f64::NAN; len], 0.0),
        );
    }
}

#[test]
fn results_that_bypass_the_caches_are_whole() {
    for (rows, width) in [(3083, 2064), (1601, 2051)] {
        let x = Tensor::from_fn(&[width, rows], |at| at as f32).unwrap();
        let holds = |result: &Tensor, expected: &dyn Fn(usize) -> usize| {
            assert!(
                result
                    .to_vec::<f32>()
                    .unwrap()
                    .into_iter()
                    .enumerate()
                    .all(|(at, value)| value == expected(at) as f32)
            );
        };
        let row = Tensor::from_fn(&[rows], |at| at as f32).unwrap();
        on_every_isa(|| ops::add(&x, &row), |result| holds(result, &|at| at + at % rows));
        on_every_isa(
            || ops::copy(&ops::transpose(&x, None)?),
            |result| holds(result, &|at| at % width * rows + at / width),
        );
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn softmax_gradients(
        rows in size(40),
        len in prop_oneof![28..70usize, 70..5000usize],
        log: bool,
        dtype in float(),
        how in arrangement(),
    ) {
        let (x, g) = (random(1, &[rows, len], dtype), arranged(2, &[rows, len], dtype, how));
        let function = |x: Vec<Tensor>| Ok(vec![ops::softmax(&x[0], &[-1], log)?]);
        let (results, pullback) = corten::transforms::vjp(function, &[x], &[0]).unwrap();
        let pull = |(y, g): (&[f64], &[f64])| {
            let total: f64 = y.iter().zip(g).map(|(y, g)| if log { *g } else { y * g }).sum();
            y.iter().zip(g).map(|(y, g)| if log { g - y.exp() * total } else { (g - total) * y }).collect::<Vec<_>>()
        };
        let expected: Vec<f64> = values(&results[0]).chunks(len).zip(values(&g).chunks(len)).flat_map(pull).collect();
        on_every_isa(|| Ok(pullback.apply(&[Some(g.clone())])?.remove(0)), |result| assert_close(result, &expected, 2.0));
    }
}
