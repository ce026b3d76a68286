//! The variance of large arrays and its derivatives, against plain loops in f64.

use crate::common::*;
use corten::ops::{self, Over};
use corten::transforms::vjp;
use corten::{DType, Result, Tensor};

fn pulled(function: impl Fn(&Tensor) -> Result<Tensor>, x: &Tensor, cotangent: &Tensor) -> Result<Tensor> {
    let pullback = vjp(|x: Vec<Tensor>| Ok(vec![function(&x[0])?]), std::slice::from_ref(x), &[0])?.1;
    Ok(pullback.apply(&[Some(cotangent.clone())])?.remove(0))
}

/// Over some axes of `(batch, channels, places)`.
fn check(x: &Tensor, axes: &[i64], ddof: i64, root: bool) {
    let (shape, given) = (x.shape(), values(x));
    let group = |at: usize| {
        let own = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
        (0..3)
            .filter(|&axis| !axes.contains(&(axis as i64)))
            .fold(0, |group, axis| group * shape[axis] + own[axis])
    };
    let count = axes.iter().map(|&axis| shape[axis as usize]).product::<usize>();
    let totals = |term: &dyn Fn(usize) -> f64, divisor: f64| {
        let mut all = vec![0.0; x.size() / count];
        (0..x.size()).for_each(|at| all[group(at)] += term(at));
        all.into_iter().map(|total| total / divisor).collect::<Vec<_>>()
    };
    let (means, divisor) = (totals(&|at| given[at], count as f64), count as f64 - ddof as f64);
    let variances = totals(&|at| (given[at] - means[group(at)]).powi(2), divisor);
    let expected: Vec<f64> = variances.iter().map(|&own| if root { own.sqrt() } else { own }).collect();
    let function = |x: &Tensor| ops::variance(x, Over::axes(axes), ddof, root);
    let slack = if x.dtype() == DType::F64 { 200.0 } else { 2.0 };
    on_every_isa(|| function(x), |result| assert_close(result, &expected, slack));

    let cotangent = random(2, function(x).unwrap().shape(), x.dtype());
    let weights = values(&cotangent);
    let slope = |at: usize| match (root, expected[group(at)]) {
        (true, 0.0) => 0.0,
        (_, own) => {
            weights[group(at)] * (given[at] - means[group(at)]) / divisor * if root { 1.0 / own } else { 2.0 }
        }
    };
    let gradient: Vec<f64> = (0..x.size()).map(slope).collect();
    on_every_isa(
        || pulled(function, x, &cotangent),
        |result| assert_close(result, &gradient, 8.0 * slack / divisor),
    );
}

#[test]
fn over_any_axes() {
    let lists: [&[i64]; 7] = [&[0], &[1], &[2], &[0, 1], &[0, 2], &[1, 2], &[0, 1, 2]];
    for (at, axes) in lists.into_iter().enumerate() {
        for (dtype, root) in [(DType::F32, true), (DType::F32, false), (DType::F64, at % 2 == 0)] {
            check(&random(1, &[67, 7, 71], dtype), axes, at as i64 % 2, root);
        }
    }
}

#[test]
fn far_from_zero_and_of_constant_rows() {
    let x = random(1, &[1, 500, 70], DType::F32);
    let gates = ops::cast(
        &ops::binary(corten::BinaryOp::Gt, &random(3, &[500, 1], DType::F32), -1).unwrap(),
        DType::F32,
    );
    for x in [ops::add(&x, 1e5).unwrap(), ops::mul(&x, &gates.unwrap()).unwrap()] {
        [false, true].into_iter().for_each(|root| check(&x, &[2], 1, root));
    }
}

#[test]
fn float64_keeps_its_digits_far_from_zero() {
    let far = ops::add(&ops::mul(&random(1, &[200, 200], DType::F64), 1e-3).unwrap(), 1e9).unwrap();
    for over in [Over::ALL, Over::axes(&[0]), Over::axes(&[1])] {
        let expected = values(&ops::variance(&ops::sub(&far, 1e9).unwrap(), over, 0, false).unwrap());
        assert_close(&ops::variance(&far, over, 0, false).unwrap(), &expected, 1e-5);
    }
}

#[test]
fn the_second_derivative_centres_a_direction() {
    let (x, direction) = (random(1, &[1 << 15], DType::F32), random(2, &[1 << 15], DType::F32));
    let half_count = Tensor::scalar(1 << 14, DType::F32).unwrap();
    let gradient = |x: &Tensor| pulled(|x| ops::variance(x, Over::ALL, 0, false), x, &half_count);
    let mean = values(&direction).iter().sum::<f64>() / direction.size() as f64;
    let expected: Vec<f64> = values(&direction).iter().map(|value| value - mean).collect();
    assert_close(&pulled(gradient, &x, &direction).unwrap(), &expected, 2.0);
}
