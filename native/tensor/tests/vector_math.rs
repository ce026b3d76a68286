//! The error limits of the float32 vector functions, against libm in f64.

mod common;

use common::*;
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
