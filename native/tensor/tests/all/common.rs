//! Seeded inputs in awkward layouts, and runs over every instruction set.

use corten::ops::{self, Index};
use corten::runtime::{self, Isa};
use corten::{DType, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The instruction set, the thread count and the seed hold for the whole process.
static SETTINGS: Mutex<()> = Mutex::new(());

/// Keeps other tests from changing them.
pub fn settings() -> MutexGuard<'static, ()> {
    SETTINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn bytes(x: &Tensor) -> Vec<u8> {
    x.with_bytes(<[u8]>::to_vec).unwrap()
}

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    }
}

/// Checks a result on each instruction set that this machine has. Three threads must give the same bits as one.
pub fn on_every_isa(compute: impl Fn() -> corten::Result<Tensor>, check: impl Fn(&Tensor)) {
    let _settings = settings();
    for isa in Isa::supported() {
        println!("on {}", isa.name());
        Isa::force(isa.name()).unwrap();
        let [alone, shared] = [1, 3].map(|threads| {
            runtime::set_threads(threads).unwrap();
            compute().unwrap()
        });

        assert!(bytes(&alone) == bytes(&shared), "the result depends on the number of threads");
        check(&alone);
    }
}

/// Values from -2 to 2, rounded to the dtype.
pub fn random(seed: u64, shape: &[usize], dtype: DType) -> Tensor {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 11) as f64 / (1u64 << 51) as f64 - 2.0
    };
    let values: Vec<f64> = (0..shape.iter().product()).map(|_| next()).collect();
    ops::cast(&Tensor::from_slice(&values, shape).unwrap(), dtype).unwrap()
}

#[derive(Clone, Copy, Debug)]
pub enum Arrangement {
    Dense,
    Offset,
    Transposed,
    Stepped,
    Flipped,
    Broadcast,
    ChannelsLast,
}

pub fn arrangement() -> impl Strategy<Value = Arrangement> {
    use Arrangement::*;
    prop::sample::select(&[Dense, Dense, Offset, Transposed, Stepped, Flipped, Broadcast])
}

pub fn float() -> impl Strategy<Value = DType> {
    prop::sample::select(&[DType::F32, DType::F32, DType::F32, DType::F64, DType::F16, DType::BF16])
}

/// Sizes around the vector widths and tile sizes, and up to `most`.
pub fn size(most: usize) -> impl Strategy<Value = usize> {
    prop_oneof![1..8usize, prop::sample::select(&[8usize, 15, 16, 17, 32, 63, 64, 65]), 1..=most]
}

/// Random values of a shape of rank 1 or more, as a view of the given kind.
pub fn arranged(seed: u64, shape: &[usize], dtype: DType, how: Arrangement) -> Tensor {
    let resized = |size: fn(usize) -> usize| {
        random(seed, &shape.iter().map(|&len| size(len)).collect::<Vec<_>>(), dtype)
    };
    let sliced =
        |x: Tensor, start, step| ops::get(&x, &vec![Index::Slice { start, stop: None, step }; shape.len()]);
    match how {
        Arrangement::Dense => Ok(resized(|len| len)),
        Arrangement::Offset => sliced(resized(|len| len + 1), Some(1), 1),
        Arrangement::Stepped => sliced(resized(|len| 2 * len), None, 2),
        Arrangement::Flipped => sliced(resized(|len| len), None, -1),
        Arrangement::Broadcast => ops::broadcast_to(&random(seed, &shape[1..], dtype), shape),
        Arrangement::ChannelsLast => {
            ops::move_axis(&random(seed, &[&shape[..1], &shape[2..], &shape[1..2]].concat(), dtype), -1, 1)
        }
        Arrangement::Transposed => {
            let (last, before) = (shape.len() - 1, shape.len().saturating_sub(2));
            let mut swapped = shape.to_vec();
            swapped.swap(last, before);
            ops::swap_axes(&random(seed, &swapped, dtype), last as i64, before as i64)
        }
    }
    .unwrap()
}

pub fn leading(x: &Tensor, sizes: [usize; 2]) -> Tensor {
    ops::slice(x, ops::Slices { starts: &[0; 2], stops: &sizes.map(|size| size as i64), steps: None })
        .unwrap()
}

pub fn values(x: &Tensor) -> Vec<f64> {
    x.to_vec().unwrap()
}

/// Allows one rounding to the dtype, and a few of its compute type on terms of size `scale`. NaN matches only NaN.
pub fn assert_close(actual: &Tensor, expected: &[f64], scale: f64) {
    let epsilon = |dtype| match dtype {
        DType::BF16 => 2f64.powi(-7),
        DType::F16 => 2f64.powi(-10),
        DType::F32 => f64::from(f32::EPSILON),
        _ => f64::EPSILON,
    };
    let (rounding, slack) = (epsilon(actual.dtype()), 8.0 * epsilon(actual.dtype().compute()) * scale);
    assert_eq!(actual.size(), expected.len());
    for (index, (got, &want)) in values(actual).into_iter().zip(expected).enumerate() {
        let is_close = want.is_finite() && (got - want).abs() <= rounding * want.abs() + slack;
        assert!(
            is_close || got == want || got.is_nan() && want.is_nan(),
            "element {index} is {got}, not {want}"
        );
    }
}
