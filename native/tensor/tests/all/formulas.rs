//! A composed operation that is kept as one kernel gives the bits of its steps, whatever it met first.

use crate::common::*;
use corten::transforms::at_once;
use corten::{DType, Result, Tensor, UnaryOp, ops};
use proptest::prelude::*;

fn steps(all: &[Tensor]) -> Result<Tensor> {
    ops::add(&ops::mul(&ops::unary(UnaryOp::Tanh, &all[0])?, &all[1])?, 0.1)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_shape_and_dtype(rows in 60..200usize, columns in 100..300usize, dtypes in [float(), float()], how in arrangement(), kind in 0..5usize) {
        let shapes = [vec![], vec![columns], vec![rows, 1], vec![rows, columns], vec![2, 1, 1]];
        let inputs = [arranged(1, &[rows, columns], dtypes[0], how), random(2, &shapes[kind], dtypes[1])];
        on_every_isa(|| at_once(&inputs, steps), |result| {
            let expected = steps(&inputs).unwrap();
            assert_eq!((result.shape(), result.dtype()), (expected.shape(), expected.dtype()));
            assert!(bytes(result) == bytes(&expected));
        });
    }
}

#[test]
fn levels_follow_each_calls_settings() {
    let x = random(1, &[20_000], DType::F32);
    for (scale, zero, dtype) in [(0.01f32, 100, DType::U8), (0.25, 7, DType::U8), (0.01, -100, DType::I8)] {
        let (low, high) = if dtype == DType::U8 { (0.0, 255.0) } else { (-128.0, 127.0) };
        let level = |x: f64| f64::from(((x as f32 / scale).round_ties_even() + zero as f32).clamp(low, high));
        let settings = [Tensor::scalar(scale, DType::F32), Tensor::scalar(zero, dtype)].map(Result::unwrap);
        let levels = ops::to_levels(&x, &settings[0], &settings[1]).unwrap();
        assert_eq!((levels.dtype(), values(&levels)), (dtype, values(&x).into_iter().map(level).collect()));
    }
}

#[test]
fn shapes_that_do_not_broadcast_are_refused_by_the_step() {
    let inputs = [20_000, 3].map(|len| random(1, &[len], DType::F32));
    assert_eq!(at_once(&inputs, steps).unwrap_err().to_string(), steps(&inputs).unwrap_err().to_string());
}
