//! The gradients that have kernels of their own, against tangents, which go through separate operations.

use crate::common::*;
use corten::ops::{self, Cell, Convolution, Epilogue, Recurrent};
use corten::transforms::{jvp, vjp};
use corten::{DType, Result, Tensor, UnaryOp};
use proptest::prelude::*;

type Function<'a> = &'a dyn Fn(Vec<Tensor>) -> Result<Vec<Tensor>>;

const WINDOWS: Convolution = Convolution {
    stride: &[1],
    padding: [&[1], &[0]],
    kernel_dilation: &[1],
    input_dilation: &[1],
    groups: 1,
    flip: false,
};

fn like(seed: u64, all: &[Tensor]) -> Vec<Option<Tensor>> {
    (seed..).zip(all).map(|(seed, x)| Some(random(seed, x.shape(), x.dtype()))).collect()
}

/// The sum of all the products, and that of their sizes.
fn inner(first: &[Tensor], second: &[Option<Tensor>]) -> [f64; 2] {
    let pairs =
        first.iter().zip(second).filter_map(|(a, b)| Some(values(a).into_iter().zip(values(b.as_ref()?))));
    pairs.flatten().fold([0.0; 2], |[sum, size], (a, b)| [sum + a * b, size + (a * b).abs()])
}

/// Each argument's gradient along a direction is what a tangent in that direction adds to the weighted results.
fn check(function: Function, arguments: &[Tensor]) {
    let chosen: Vec<usize> = (0..arguments.len()).collect();
    let (cotangents, directions) = (like(100, &function(arguments.to_vec()).unwrap()), like(200, arguments));
    let expected = chosen.iter().map(|&own| {
        let tangents: Vec<_> =
            (0..).zip(&directions).map(|(at, each)| each.clone().filter(|_| at == own)).collect();
        inner(&jvp(function, arguments, &tangents).unwrap().1, &cotangents)
    });
    let expected: Vec<[f64; 2]> = expected.collect();
    let epsilon = if arguments[0].dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let flat = |x: &Tensor| ops::reshape(x, &[-1]);
    on_every_isa(
        || {
            let gradients = vjp(function, arguments, &chosen)?.1.apply(&cotangents)?;
            ops::concat(&gradients.iter().map(flat).collect::<Result<Vec<_>>>()?, 0)
        },
        |all| {
            let lens: Vec<i64> = arguments.iter().map(|x| x.size() as i64).collect();
            for (own, gradient) in ops::split_sizes(all, &lens, 0).unwrap().into_iter().enumerate() {
                let ([got, size], [want, other_size]) =
                    (inner(&[gradient], &directions[own..]), expected[own]);
                assert!(
                    (got - want).abs() <= 16.0 * epsilon * (size + other_size),
                    "argument {own}: {got}, not {want}"
                );
            }
        },
    );
}

fn wide() -> impl Strategy<Value = DType> {
    prop::sample::select(&[DType::F32, DType::F64])
}

fn check_recurrent(cell: Cell, [steps, batch, size]: [usize; 3], dtype: DType, batch_first: bool) {
    let (width, states) = if cell == Cell::Lstm { (4 * size, 2) } else { (3 * size, 1) };
    let sequence = if batch_first { [batch, steps, 3] } else { [steps, batch, 3] };
    let shapes: [&[usize]; 7] =
        [&sequence, &[width, 3], &[width, size], &[width], &[width], &[1, batch, size], &[1, batch, size]];
    let drawn = |(seed, shape)| ops::div(&random(seed, shape, dtype), (size as f64).sqrt()).unwrap();
    let arguments: Vec<Tensor> = (1..).zip(shapes).take(5 + states).map(drawn).collect();
    let how = Recurrent { cell, biases: true, layers: 1, dropout: 0.0, bidirectional: false, batch_first };
    check(&|all| ops::recurrent(&all[0], &all[5..], &all[1..5], how), &arguments);
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn recurrent_layers(steps in 1..6usize, batch in size(40), size in size(70), dtype in wide(), flags: [bool; 2]) {
        check_recurrent(if flags[0] { Cell::Lstm } else { Cell::Gru }, [steps, batch, size], dtype, flags[1]);
    }

    #[test]
    fn a_linear_layer_with_its_bias(rows in 500..700usize, depth in size(30), outputs in size(30), dtype in wide(), goes_on: bool) {
        let shapes: [&[usize]; 4] = [&[rows, depth], &[outputs, depth], &[outputs], &[rows, outputs]];
        let arguments: Vec<Tensor> = (1..).zip(shapes).take(3 + usize::from(goes_on)).map(|(seed, shape)| random(seed, shape, dtype)).collect();
        check(&|all| {
            let epilogue = Epilogue::default().bias(&all[2]).activation(goes_on.then_some(UnaryOp::Sin)).residual(all.get(3));
            Ok(vec![ops::linear(&all[0], &all[1], epilogue)?])
        }, &arguments);
    }

    #[test]
    fn a_convolution_with_its_bias(channels in size(20), filters in size(20), dtype in wide(), flags: [bool; 2]) {
        let how = if flags[0] { Arrangement::ChannelsLast } else { Arrangement::Dense };
        let arguments = [arranged(1, &[2, channels, 6, 7], dtype, how), random(2, &[filters, channels, 3, 2], dtype), random(3, &[filters], dtype)];
        check(&|all| {
            let epilogue = Epilogue::default().bias(&all[2]).activation(flags[1].then_some(UnaryOp::Sin));
            Ok(vec![ops::convolve(&all[0], &all[1], WINDOWS, epilogue)?])
        }, &arguments);
    }
}

#[test]
fn a_large_recurrent_weight_is_shared_by_the_threads() {
    check_recurrent(Cell::Lstm, [2, 26, 370], DType::F64, false);
}

#[test]
fn a_large_batch_has_one_kernel_however_the_threads_cut_it() {
    check_recurrent(Cell::Gru, [1, 128, 192], DType::F32, false);
}

#[test]
fn the_gradient_of_a_wide_weight_is_shared_by_rows() {
    let arguments = [random(1, &[520, 20], DType::F32), random(2, &[600, 20], DType::F32)];
    check(&|all| Ok(vec![ops::linear(&all[0], &all[1], Epilogue::default())?]), &arguments);
}
