//! The error limits of the vector functions, against libm in f64.

use crate::common::*;
use corten::{BinaryOp, DType, Tensor, UnaryOp, ops};
use std::f64::consts::FRAC_PI_2;

const SPECIAL: [f64; 16] = [
    0.0,
    -0.0,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.0,
    -2.0,
    3.0,
    -3.0,
    1e-42,
    3e38,
    5e-324,
];

/// Floats of every exponent, dense grids where the functions bend, the nearest floats to quarter turns, the least
/// denormals, and the special values.
fn samples(dtype: DType) -> Vec<f64> {
    let (count, spread): (_, Vec<f64>) = match dtype {
        DType::F32 => {
            (20_000, (0..=u32::MAX).step_by(39_119).map(|bits| f32::from_bits(bits).into()).collect())
        }
        _ => (10_000, (0..=u64::MAX).step_by(0x1_5555_5555_5557).map(f64::from_bits).collect()),
    };
    let scales = [1.000_01, 6.3, 105.0, 755.0].map(|end| end / f64::from(count));
    let grids = (-count..count).flat_map(|step| scales.map(|scale| f64::from(step) * scale));
    let turns = (1..3000).flat_map(|at| [1.0, 21.0, 200_003.0].map(|step| f64::from(at) * step * FRAC_PI_2));
    let denormals = (1..100).flat_map(|at| [f32::from_bits(at).into(), f64::from_bits(at.into())]);
    [
        spread,
        grids
            .chain(turns)
            .chain(denormals)
            .chain(SPECIAL)
            .chain([f32::MAX.into(), f64::MAX, f64::MIN_POSITIVE])
            .collect(),
    ]
    .concat()
}

/// The gap between the floats around a value.
fn ulp(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F32 => {
            f64::from_bits(value.abs().max(f32::MIN_POSITIVE.into()).to_bits() >> 52 << 52)
                * f64::from(f32::EPSILON)
        }
        _ => value.abs().min(1e308).next_up() - value.abs().min(1e308),
    }
}

fn rounded(values: &[f64], dtype: DType) -> Tensor {
    ops::cast(&Tensor::from_slice(values, &[values.len()]).unwrap(), dtype).unwrap()
}

/// `unit` gives what an error counts in, from the position and the exact value. A zero must have the right sign.
fn check(
    name: &str,
    compute: impl Fn() -> corten::Result<Tensor>,
    exact: &[f64],
    limit: f64,
    unit: impl Fn(usize, f64) -> f64,
) {
    on_every_isa(compute, |result| {
        let (dtype, mut worst) = (result.dtype(), (0.0, 0));
        for (at, (got, &want)) in values(result).into_iter().zip(exact).enumerate() {
            let nearest = if dtype == DType::F32 { f64::from(want as f32) } else { want };
            let error = match got.to_bits() == nearest.to_bits() || got.is_nan() && want.is_nan() {
                true => 0.0,
                false if got == want && !name.starts_with("gelu") => f64::INFINITY,
                false => ((got - want) / unit(at, want)).abs(),
            };
            if error.total_cmp(&worst.0).is_gt() {
                worst = (error, at);
            }
        }
        let (error, at) = worst;
        assert!(
            error <= limit,
            "{name} in {dtype} is off by {error} at sample {at}, which should give {:e}",
            exact[at]
        );
    });
}

/// The limits are for float32, and for float64 from the reference, which is itself rounded.
fn check_unary(op: UnaryOp, limits: [f64; 2], exact: fn(f64) -> f64) {
    for (dtype, limit) in [DType::F32, DType::F64].into_iter().zip(limits) {
        let x = rounded(&samples(dtype), dtype);
        let (given, least) =
            (values(&x), if dtype == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE });
        let unit =
            |at: usize, want| if op == UnaryOp::Gelu { given[at].abs().max(least) } else { ulp(want, dtype) };
        check(
            op.name(),
            || ops::unary(op, &x),
            &given.iter().copied().map(exact).collect::<Vec<_>>(),
            limit,
            unit,
        );
    }
}

macro_rules! limits {
    ($($name:ident: $op:ident $limits:expr, $exact:expr;)*) => {$(
        #[test]
        fn $name() {
            check_unary(UnaryOp::$op, $limits, $exact);
        }
    )*};
}

limits! {
    exp: Exp [1.5, 1.0], libm::exp;
    log: Log [1.5, 1.0], libm::log;
    tanh: Tanh [2.0, 2.0], libm::tanh;
    erf: Erf [2.0, 2.0], libm::erf;
    sigmoid: Sigmoid [3.0, 4.0], |x| libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs()));
    gelu: Gelu [1.5e-7, 5e-16], |x| if x == f64::NEG_INFINITY { 0.0 } else { 0.5 * x * libm::erfc(-x / 2f64.sqrt()) };
    expm1: Expm1 [2.0, 2.0], libm::expm1;
    log1p: Log1p [2.0, 2.0], libm::log1p;
    log2: Log2 [2.0, 2.0], libm::log2;
    log10: Log10 [2.0, 2.0], libm::log10;
    cbrt: Cbrt [2.0, 2.0], f64::cbrt;
    sin: Sin [3.0, 3.0], libm::sin;
    cos: Cos [3.0, 3.0], libm::cos;
    tan: Tan [4.0, 4.0], libm::tan;
    asin: Asin [3.0, 3.0], libm::asin;
    acos: Acos [3.0, 3.0], libm::acos;
    atan: Atan [3.0, 3.0], libm::atan;
    sinh: Sinh [3.0, 3.0], libm::sinh;
    cosh: Cosh [3.0, 3.0], libm::cosh;
    asinh: Asinh [3.0, 3.0], libm::asinh;
    acosh: Acosh [3.0, 3.0], |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) };
    atanh: Atanh [3.0, 3.0], libm::atanh;
    softplus: Softplus [3.0, 3.0], |x| x.max(0.0) + libm::log1p(libm::exp(-x.abs()));
    erfinv: Erfinv [4.0, 4.0], inverse_of_erf;
    gammaln: Gammaln [8.0, 8.0], libm::lgamma;
}

/// By bisecting the bits.
fn inverse_of_erf(y: f64) -> f64 {
    if y.is_nan() || y.abs() >= 1.0 || y == 0.0 {
        return if y.abs() > 1.0 { f64::NAN } else { y / (1.0 - y.abs()) };
    }
    if y.abs() < 1e-9 {
        return y / std::f64::consts::FRAC_2_SQRT_PI;
    }
    let (mut low, mut high) = (1e-10f64.to_bits(), 7f64.to_bits());
    while low + 1 < high {
        let (middle, x) = (low.midpoint(high), f64::from_bits(low.midpoint(high)));
        let is_short = if y.abs() < 0.5 { libm::erf(x) < y.abs() } else { libm::erfc(x) > 1.0 - y.abs() };
        (low, high) = if is_short { (middle, high) } else { (low, middle) };
    }
    f64::from_bits(high).copysign(y)
}

fn check_binary(op: BinaryOp, limit: f64, exact: fn(f64, f64) -> f64) {
    for dtype in [DType::F32, DType::F64] {
        let (all, draws) = (samples(dtype), values(&random(1, &[60_000], DType::F64)));
        let largest: f64 = if dtype == DType::F32 { 88.0 } else { 709.0 };
        let mut pairs: Vec<[f64; 2]> = SPECIAL.iter().flat_map(|&a| SPECIAL.map(|b| [a, b])).collect();
        for (at, &[a, b, c]) in draws.as_chunks().0.iter().enumerate() {
            let [first, second] = [7919, 104_729].map(|step| all[at * step % all.len()]);
            // The third has powers of every size, and the fourth whole exponents.
            pairs.extend([
                [first, second],
                [3.0 * a, 9.0 * b],
                [a.abs(), largest * c / 2.0 / a.abs().ln()],
                [b, (9.0 * c).round()],
            ]);
        }
        let [a, b] =
            [0, 1].map(|side| rounded(&pairs.iter().map(|pair| pair[side]).collect::<Vec<_>>(), dtype));
        let exact: Vec<f64> = values(&a).into_iter().zip(values(&b)).map(|(a, b)| exact(a, b)).collect();
        let unit =
            |_, want: f64| ulp(if op == BinaryOp::LogAddExp { want.abs().max(1.0) } else { want }, dtype);
        check(op.name(), || ops::binary(op, &a, &b), &exact, limit, unit);
    }
}

#[test]
fn pow() {
    check_binary(BinaryOp::Pow, 3.0, libm::pow);
}

#[test]
fn other_functions_of_two() {
    check_binary(BinaryOp::Atan2, 3.0, libm::atan2);
    check_binary(BinaryOp::Hypot, 2.0, libm::hypot);
    check_binary(BinaryOp::LogAddExp, 3.0, |a, b| {
        if a == b { a + 2f64.ln() } else { a.max(b) + libm::log1p(libm::exp(-(a - b).abs())) }
    });
    check_binary(BinaryOp::Mod, 0.0, |a, b| match libm::fmod(a, b) {
        0.0 => 0f64.copysign(b),
        rest => rest + if (rest < 0.0) != (b < 0.0) { b } else { 0.0 },
    });
}

#[test]
fn results_that_fit_are_exact() {
    for dtype in [DType::F32, DType::F64] {
        let exactly = |compute: &dyn Fn() -> corten::Result<Tensor>, expected: Vec<f64>| {
            on_every_isa(compute, |result| assert_eq!(values(result), expected));
        };
        let counts = |count: i32| (0..count).map(f64::from).collect::<Vec<_>>();
        for (base, count, log) in
            [(2i64, 24, Some(UnaryOp::Log2)), (10, 11, Some(UnaryOp::Log10)), (-3, 15, None), (7, 9, None)]
        {
            let powers: Vec<f64> = (0..count).map(|at| base.pow(at as u32) as f64).collect();
            exactly(
                &|| ops::binary_reversed(BinaryOp::Pow, &rounded(&counts(count), dtype), base),
                powers.clone(),
            );
            if let Some(log) = log {
                exactly(&|| ops::unary(log, &rounded(&powers, dtype)), counts(count));
            }
        }
        let cubes = rounded(&counts(250).iter().map(|root| root * root * root).collect::<Vec<_>>(), dtype);
        exactly(&|| ops::unary(UnaryOp::Cbrt, &cubes), counts(250));
    }
}

#[test]
fn floats_become_integers_as_rust_converts_them() {
    let x = rounded(&samples(DType::F32), DType::F32);
    let small =
        ops::clip(&ops::nan_to_num(&x, 0.0, None, None).unwrap(), Some((-2e9).into()), Some(2e9.into()))
            .unwrap();
    type Conversion = fn(f64) -> f64;
    let conversions: [(DType, Conversion); 3] = [
        (DType::I32, |x| (x as i32).into()),
        (DType::I64, |x| x as i64 as f64),
        (DType::U8, |x| (x as u8).into()),
    ];
    for (x, (dtype, convert)) in [&x, &small].into_iter().flat_map(|x| conversions.map(|each| (x, each))) {
        let expected: Vec<f64> = values(x).into_iter().map(convert).collect();
        on_every_isa(|| ops::cast(x, dtype), |result| assert!(values(result) == expected, "{dtype}"));
    }
}
