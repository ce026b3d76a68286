//! The error limits of the vector functions, against libm in f64.

use crate::common::*;
use corten::{Tensor, UnaryOp, ops};

/// Floats of every exponent, a dense grid where the functions bend, and the special values.
fn samples() -> Vec<f32> {
    let special = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, f32::MIN_POSITIVE, 1.0];
    let grid = (-300_000..300_000).map(|step| step as f32 * 2.1e-5);
    (0..=u32::MAX).step_by(7919).map(f32::from_bits).chain(grid).chain(special).collect()
}

/// The gap between the floats around a value.
fn ulp(value: f64) -> f64 {
    2f64.powf(value.abs().log2().floor().max(-126.0) - 23.0)
}

fn check(op: UnaryOp, limit: f64, exact: fn(f64) -> f64, unit: fn(f64, f64) -> f64) {
    let samples = samples();
    let x = Tensor::from_slice(&samples, &[samples.len()]).unwrap();
    let check_worst = |result: &Tensor| {
        let errors = samples.iter().zip(values(result)).map(|(&x, got)| match exact(x.into()) {
            want if got == f64::from(want as f32) || got.is_nan() && want.is_nan() => (0.0, x),
            want => (((got - want) / unit(x.into(), want)).abs(), x),
        });
        let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert!(worst <= limit, "{} is off by {worst} at {at:e}", op.name());
    };
    on_every_isa(|| ops::unary(op, &x), check_worst);
}

#[test]
fn exp() {
    check(UnaryOp::Exp, 1.5, libm::exp, |_, want| ulp(want));
}

#[test]
fn log() {
    check(UnaryOp::Log, 1.5, libm::log, |_, want| ulp(want));
}

#[test]
fn tanh() {
    check(UnaryOp::Tanh, 2.0, libm::tanh, |_, want| ulp(want));
}

#[test]
fn erf() {
    check(UnaryOp::Erf, 2.0, libm::erf, |_, want| ulp(want));
}

#[test]
fn sigmoid() {
    check(UnaryOp::Sigmoid, 3.0, |x| 1.0 / (1.0 + libm::exp(-x)), |_, want| ulp(want));
}

#[test]
fn gelu() {
    let exact = |x: f64| if x == f64::NEG_INFINITY { 0.0 } else { 0.5 * x * libm::erfc(-x / 2f64.sqrt()) };
    check(UnaryOp::Gelu, 1.5e-7, exact, |x, _| x.abs().max(f32::MIN_POSITIVE.into()));
}

/// The limit is on the distance from `exact`, which is itself rounded.
fn check_double(op: UnaryOp, limit: f64, exact: fn(f64) -> f64, unit: fn(f64, f64) -> f64) {
    let special =
        [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, f64::MIN_POSITIVE, 5e-324, 1.0];
    let grids = (-50_000..50_000).flat_map(|step| [f64::from(step) * 1.3e-4, f64::from(step) * 1.51e-2]);
    let samples: Vec<f64> =
        (0..=u64::MAX).step_by(0x5555_5555_5557).map(f64::from_bits).chain(grids).chain(special).collect();
    let x = Tensor::from_slice(&samples, &[samples.len()]).unwrap();
    let check_worst = |result: &Tensor| {
        let errors = samples.iter().zip(values(result)).map(|(&x, got)| match exact(x) {
            want if got == want || got.is_nan() && want.is_nan() => (0.0, x),
            want => (((got - want) / unit(x, want)).abs(), x),
        });
        let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert!(worst <= limit, "{} is off by {worst} at {at:e}", op.name());
    };
    on_every_isa(|| ops::unary(op, &x), check_worst);
}

#[test]
fn float64_functions() {
    let ulp = |_, want: f64| want.abs().next_up() - want.abs();
    check_double(UnaryOp::Exp, 1.0, libm::exp, ulp);
    check_double(UnaryOp::Log, 1.0, libm::log, ulp);
    check_double(UnaryOp::Tanh, 2.0, libm::tanh, ulp);
    check_double(UnaryOp::Erf, 2.0, libm::erf, ulp);
    check_double(UnaryOp::Sigmoid, 4.0, |x| libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs())), ulp);
    let gelu = |x: f64| if x == f64::NEG_INFINITY { 0.0 } else { 0.5 * x * libm::erfc(-x / 2f64.sqrt()) };
    check_double(UnaryOp::Gelu, 5e-16, gelu, |x, _| x.abs().max(f64::MIN_POSITIVE));
}
