//! Any list of steps after a product, against the same steps in f64 on the plain product.

use crate::common::*;
use corten::ops::{self, Convolution, Epilogue};
use corten::{DType, Result, Tensor, UnaryOp};
use proptest::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Bias,
    Scale,
    Residual,
    Clip,
    LeakyRelu,
    Function(UnaryOp),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use {Step::*, UnaryOp::*};
    let functions = [Relu, HardSwish, Silu, Gelu, GeluTanh].map(Function);
    prop::collection::vec(
        prop::sample::select(
            [&[Bias, Bias, Scale, Residual, Residual, Clip, LeakyRelu][..], &functions].concat(),
        ),
        1..5,
    )
}

fn function(op: UnaryOp, x: f64) -> f64 {
    match op {
        UnaryOp::Relu => x.max(0.0),
        UnaryOp::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        UnaryOp::Silu => x / (1.0 + (-x).exp()),
        UnaryOp::Gelu => x * libm::erfc(-x / 2f64.sqrt()) / 2.0,
        _ => x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()) / 2.0,
    }
}

/// The features lie along axis 1. `plain` is the product in a dtype that does not round its sums again.
fn check(
    steps: &[Step],
    how: Arrangement,
    dtype: DType,
    plain: &Tensor,
    fused: impl Fn(Epilogue) -> Result<Tensor>,
) {
    let (features, places) = (plain.shape()[1], plain.shape()[2..].iter().product::<usize>());
    let operand = |(seed, step): (u64, &Step)| match step {
        Step::Residual => arranged(seed, plain.shape(), dtype, how),
        _ => random(seed, &[features], dtype),
    };
    let operands: Vec<Tensor> = (10..).zip(steps).map(operand).collect();
    let (mut expected, mut epilogue) = (values(plain), Epilogue::default());
    let scale =
        expected.iter().fold(1f64, |most, value| most.max(value.abs())) * 4f64.powi(steps.len() as i32);
    for (step, operand) in steps.iter().zip(&operands) {
        let own = values(operand);
        for (at, x) in expected.iter_mut().enumerate() {
            *x = match *step {
                Step::Bias => *x + own[at / places % features],
                Step::Scale => *x * own[at / places % features],
                Step::Residual => *x + own[at],
                Step::Clip => x.clamp(-1.5, 6.0),
                Step::LeakyRelu => x.max(*x * 0.125),
                Step::Function(op) => function(op, *x),
            };
        }
        epilogue = match *step {
            Step::Bias => epilogue.bias(operand),
            Step::Scale => epilogue.scale(operand),
            Step::Residual => epilogue.residual(operand),
            Step::Clip => epilogue.clip(-1.5, 6.0),
            Step::LeakyRelu => epilogue.leaky_relu(0.125),
            Step::Function(op) => epilogue.activation(op),
        };
    }
    on_every_isa(|| fused(epilogue.clone()), |result| assert_close(result, &expected, scale));
}

fn wide(x: &Tensor) -> Tensor {
    ops::cast(x, DType::F64).unwrap()
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn linear(m in size(70), k in size(700), n in size(90), dtype in float(), steps in steps(), how in [arrangement(), arrangement()]) {
        let (x, weight) = (random(1, &[m, k], dtype), arranged(2, &[n, k], dtype, how[0]));
        let plain = ops::linear(&wide(&x), &wide(&weight), Epilogue::default()).unwrap();
        check(&steps, how[1], dtype, &plain, |epilogue| ops::linear(&x, &weight, epilogue));
    }

    #[test]
    fn convolution(batch in 1..4usize, groups in prop::sample::select(&[1, 1, 1, 3usize]), channels in prop::sample::select(&[1, 3, 16, 17usize]),
                   filters in prop::sample::select(&[1, 5, 16, 31usize]), sides in [size(20), size(70)], stride in prop::sample::select(&[1, 1, 2i64]),
                   kernel in prop::sample::select(&[1, 3, 3usize]), dtype in float(), steps in steps(), how in arrangement()) {
        let x = random(1, &[batch, groups * channels, sides[0], sides[1]], dtype);
        let weight = random(2, &[groups * filters, channels, kernel, kernel], dtype);
        let settings = Convolution { stride: &[stride], padding: [&[1], &[1]], kernel_dilation: &[1], input_dilation: &[1], groups: groups as i64, flip: false };
        let plain = ops::convolve(&wide(&x), &wide(&weight), settings, Epilogue::default()).unwrap();
        check(&steps, how, dtype, &plain, |epilogue| ops::convolve(&x, &weight, settings, epilogue));
    }

    #[test]
    fn channels_last(counts in prop::sample::select(&[[1, 3, 16], [1, 16, 70], [1, 17, 5], [2, 4, 16], [21, 1, 1usize]]), sides in [size(14), size(20)],
                   kernel in prop::sample::select(&[1, 3, 3usize]), dtype in float(), steps in steps(), how in prop_oneof![arrangement(), Just(Arrangement::ChannelsLast)]) {
        let ([groups, channels, filters], padding) = (counts, &[kernel as i64 / 2][..]);
        let x = arranged(1, &[2, groups * channels, sides[0], sides[1]], dtype, Arrangement::ChannelsLast);
        let weight = random(2, &[groups * filters, channels, kernel, kernel], dtype);
        let settings = Convolution { stride: &[1], padding: [padding; 2], kernel_dilation: &[1], input_dilation: &[1], groups: groups as i64, flip: false };
        let plain = ops::convolve(&ops::copy(&wide(&x)).unwrap(), &wide(&weight), settings, Epilogue::default()).unwrap();
        check(&steps, how, dtype, &plain, |epilogue| ops::convolve(&x, &weight, settings, epilogue));
    }
}

const PADDED: Convolution = Convolution {
    stride: &[1],
    padding: [&[1]; 2],
    kernel_dilation: &[1],
    input_dilation: &[1],
    groups: 1,
    flip: false,
};

#[test]
fn large_winograd_tiles_take_every_step() {
    use Step::*;
    let x = arranged(1, &[2, 16, 21, 22], DType::F32, Arrangement::ChannelsLast);
    let weight = random(2, &[70, 16, 3, 3], DType::F32);
    let plain = ops::convolve(&wide(&x), &wide(&weight), PADDED, Epilogue::default()).unwrap();
    for steps in [
        &[Bias, Clip][..],
        &[Bias, Residual, Function(UnaryOp::Relu)],
        &[Function(UnaryOp::HardSwish), Scale],
    ] {
        check(steps, Arrangement::ChannelsLast, DType::F32, &plain, |epilogue| {
            ops::convolve(&x, &weight, PADDED, epilogue)
        });
    }
}

#[test]
fn rounding_to_a_step_gives_what_the_separate_operations_do() {
    let whole = |x: Tensor| ops::round(&x, 0).unwrap();
    // Whole sums and a step of 2 make many ties. The last step is too fine to be rounded in registers.
    for (step, groups) in [(2.0, 1), (0.3, 1), (2.0, 19), (1e-6, 1)] {
        let x = whole(arranged(1, &[1, 19, 5, 9], DType::F32, Arrangement::ChannelsLast));
        let (weight, settings) = (
            whole(random(2, &[19, 19 / groups, 3, 3], DType::F32)),
            Convolution { groups: groups as i64, ..PADDED },
        );
        let clipped = Epilogue::default().clip(-9.0, 20.0);
        let levels =
            ops::mul(&ops::convolve(&x, &weight, settings, clipped.clone()).unwrap(), 1.0 / step).unwrap();
        let expected = values(&ops::mul(&whole(levels), step).unwrap());
        on_every_isa(
            || ops::convolve(&x, &weight, settings, clipped.clone().rounded_to(step)),
            |result| assert!(values(result) == expected),
        );
    }
}
