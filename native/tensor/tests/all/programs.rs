//! What each pass makes of a program, which must still give the bits of the plain function.

use crate::common::*;
use corten::ops::{self, BatchNorm, Convolution, Epilogue, Over};
use corten::transforms::{Compiled, custom_vjp};
use corten::{BinaryOp, DType, Result, Tensor, UnaryOp};

const VIEWS: [&str; 3] = ["reshape", "transpose", "broadcast"];

/// The right sides of the steps that run a kernel.
fn kernels(function: impl Fn(&[Tensor]) -> Result<Tensor>, arguments: &[Tensor]) -> Vec<String> {
    let (compiled, listed) = (Compiled::default(), |x: Vec<Tensor>| Ok(vec![function(&x)?]));
    let text = compiled.describe(listed, arguments).unwrap();
    let before: Vec<_> = arguments.iter().map(bytes).collect();
    let run = || {
        let result = compiled.call(listed, arguments)?.remove(0);
        assert!(bytes(&result) == bytes(&function(arguments)?), "other bits from\n{text}");
        Ok(result)
    };
    on_every_isa(run, |_| assert!(arguments.iter().map(bytes).eq(before.iter().cloned())));
    let steps = text.lines().filter_map(|line| line.split_once(" = ")).map(|(_, step)| step);
    steps
        .filter(|step| step.contains('(') && !VIEWS.iter().any(|view| step.starts_with(view)))
        .map(without_numbers)
        .collect()
}

/// Leaves out the numbers of values.
fn without_numbers(step: &str) -> String {
    step.split('%')
        .map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()))
        .collect::<Vec<_>>()
        .join("%")
}

fn floats<const N: usize>(shapes: [&[usize]; N]) -> Vec<Tensor> {
    (1..).zip(shapes).map(|(seed, shape)| random(seed, shape, DType::F32)).collect()
}

fn relu(x: &Tensor) -> Result<Tensor> {
    ops::unary(UnaryOp::Relu, x)
}

#[test]
fn dead_code_goes() {
    assert_eq!(
        kernels(|x| ops::matmul(&x[0], &x[0]).and_then(|_| relu(&x[0])), &floats([&[3, 3]])),
        ["relu(%)"]
    );
}

#[test]
fn common_subexpressions_run_once() {
    let sorted = |x: &Tensor| ops::softmax(x, &[-1], false);
    assert_eq!(
        kernels(|x| ops::matmul(&sorted(&x[0])?, &sorted(&x[0])?), &floats([&[3, 3]])),
        ["softmax(%)", "matmul(%, %)"]
    );
}

#[test]
fn constants_are_folded() {
    let (table, always) = (random(9, &[4], DType::F32), Tensor::scalar(1, DType::Bool).unwrap());
    let function = |x: &[Tensor]| {
        let marked = custom_vjp(|_| Ok(vec![table.clone()]), |_, _, _| Ok(vec![None]), x)?;
        let same = ops::select(&always, &ops::sub(&ops::div(&ops::mul(&x[0], 1)?, 1)?, 0)?, &relu(&x[0])?)?;
        ops::add(&same, &ops::softmax(&marked[0], &[0], false)?)
    };
    assert_eq!(kernels(function, &floats([&[4]])), ["add(%, %)"]);
    let zero = [Tensor::from_slice(&[-0f32], &[1]).unwrap()];
    assert_eq!(kernels(|x| ops::add(&x[0], 0), &zero), ["add(%, 0)"]);
}

#[test]
fn a_product_takes_what_follows_it() {
    for [batch, depth, outputs] in [[1, 5, 7], [2, 600, 32], [13, 40, 50]] {
        let x = floats([
            &[batch, 3, depth],
            &[outputs, depth],
            &[outputs],
            &[batch, 3, outputs],
            &[depth, outputs],
        ]);
        let layer = |x: &[Tensor]| {
            relu(&ops::add(&x[3], &ops::linear(&x[0], &x[1], Epilogue::default().bias(&x[2]))?)?)
        };
        assert_eq!(kernels(layer, &x), ["linear(%, %).bias(%).residual(%).relu()"]);
        let product = |x: &[Tensor]| {
            let scaled = ops::mul(&ops::div(&ops::matmul(&x[0], &x[4])?, 3)?, &x[2])?;
            ops::clip(&ops::leaky_relu(&ops::add(&scaled, &x[2])?, 0.1)?, Some((-1).into()), Some(6.into()))
        };
        assert_eq!(
            kernels(product, &x),
            ["linear(%, %).div(3).scale(%).bias(%).leakyRelu(0.1).maximum(-1).minimum(6)"]
        );
    }
}

#[test]
fn a_product_leaves_what_it_cannot_take() {
    let x = floats([&[6, 6], &[6, 6], &[6, 1], &[6]]);
    let product = |x: &[Tensor]| ops::matmul(&x[0], &x[1]);
    assert_eq!(kernels(|x| ops::add(&product(x)?, &x[2]), &x), ["matmul(%, %)", "add(%, %)"]);
    assert_eq!(
        kernels(|x| ops::binary_reversed(BinaryOp::Sub, &product(x)?, 2), &x),
        ["matmul(%, %)", "sub(2, %)"]
    );
    assert_eq!(
        kernels(|x| ops::add(&ops::transpose(&product(x)?, None)?, &x[3]), &x),
        ["matmul(%, %)", "add(%, %)"]
    );
    assert_eq!(
        kernels(|x| ops::add(&ops::reshape(&product(x)?, &[6, 6, 1])?, &x[3]), &x),
        ["matmul(%, %)", "add(%, %)"]
    );
    let read_twice = |x: &[Tensor]| product(x).and_then(|own| ops::concat(&[relu(&own)?, own], 0));
    assert_eq!(kernels(read_twice, &x), ["matmul(%, %)", "relu(%)", "concat(%, %, axis 0)"]);
}

#[test]
fn a_residual_block_is_a_kernel_for_each_convolution() {
    for [channels, side] in [[3, 2], [3, 9], [16, 11]] {
        let mut x = floats([
            &[2, channels, side, side],
            &[20, channels, 3, 3],
            &[20, channels, 1, 1],
            &[20],
            &[20],
            &[20],
        ]);
        x.push(ops::unary(UnaryOp::Abs, &x[3]).unwrap());
        let block = |x: &[Tensor]| {
            let path = |weight: &Tensor, padding: [i64; 1]| {
                let how = Convolution {
                    stride: &[1],
                    padding: [&padding; 2],
                    kernel_dilation: &[1],
                    input_dilation: &[1],
                    groups: 1,
                    flip: false,
                };
                let norm = BatchNorm {
                    running: [&x[5], &x[6]],
                    scale: Some(&x[3]),
                    shift: Some(&x[4]),
                    axis: 1,
                    epsilon: 1e-5,
                    momentum: None,
                };
                ops::batch_norm(&ops::convolve(&x[0], weight, how, Epilogue::default().bias(&x[4]))?, norm)
                    .map(|(result, _)| result)
            };
            relu(&ops::add(&path(&x[1], [1])?, &path(&x[2], [0])?)?)
        };
        let plain = "convolution(%, %).bias(%).batchNorm(%, %, %, %)";
        assert_eq!(kernels(block, &x), [plain.to_string(), format!("{plain}.residual(%).relu()")]);
    }
}

#[test]
fn elementwise_steps_are_one_chain() {
    let function =
        |x: &[Tensor]| ops::reduce(corten::ReduceOp::Max, &relu(&ops::mul(&x[0], 2)?)?, Over::axes(&[1]));
    assert_eq!(
        kernels(function, &floats([&[3, 5]])),
        ["fused { t0 = mul(%, 2); t1 = relu(t0); t2 = toType(t1); max(t2, axes (1)) }"]
    );
}

#[test]
fn buffers_are_reused_only_when_nothing_else_sees_them() {
    let x = floats([&[300, 1001]]);
    let soft = |x: &Tensor| ops::softmax(x, &[-1], false);
    let function = |x: &[Tensor]| {
        let kept = soft(&relu(&x[0])?)?;
        let chained = soft(&ops::add(&kept, &ops::mul(&kept, 3)?)?)?;
        let single = soft(&ops::mul(&ops::add(&ops::mul(&chained, 500)?, &chained)?, &chained)?)?;
        ops::concat(&[ops::unary(UnaryOp::Log, &single)?, kept], 0)
    };
    assert_eq!(kernels(function, &x).len(), 8);
}

#[test]
fn a_chain_rounds_and_broadcasts_as_its_steps_do() {
    let special = [0.5, -0.5, 1.5, 2.5, -0.0, 8_388_607.5, -8_388_609.0, 3e38, f32::INFINITY, 0.499_999_97];
    let edges = Tensor::from_fn(&[700], |at| special[at % special.len()]).unwrap();
    assert_eq!(
        kernels(|x| ops::unary(UnaryOp::Neg, &ops::round(&ops::mul(&x[0], -1)?, 0)?), &[edges]).len(),
        1
    );
    for width in [5, 128, 300, 600] {
        let mut x = floats([&[150, width], &[width], &[150, 1]]);
        x.push(arranged(4, &[150, width], DType::F32, Arrangement::Transposed));
        let levels = |x: &[Tensor]| {
            let line = ops::add(&ops::mul(&ops::sub(&x[0], &x[3])?, &x[1])?, &x[2])?;
            ops::cast(&ops::add(&ops::round(&ops::div(&line, 0.02)?, 0)?, 100)?, DType::U8)
        };
        assert_eq!(kernels(levels, &x).len(), 1);
    }
}

#[test]
fn comparisons_and_choices_in_a_chain_give_the_bits_of_their_steps() {
    use BinaryOp::*;
    type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;
    let special = [0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 0.5, 1e-40];
    let [a, b] = [1, special.len()]
        .map(|run| Tensor::from_fn(&[1500], |at| special[at / run % special.len()]).unwrap());
    let x = [a, b, ops::binary(Gt, &random(1, &[1500], DType::F32), 0).unwrap()];
    for (op, logic) in
        [Eq, Neq, Lt, Lte, Gt, Gte].into_iter().zip([LogicalAnd, LogicalOr, LogicalXor].into_iter().cycle())
    {
        let holds = move |x: &[Tensor]| ops::binary(op, &x[0], &ops::unary(UnaryOp::Neg, &x[1])?);
        let functions: [Function; 7] = [
            &|x| ops::select(&holds(x)?, &x[0], &x[1]),
            &|x| ops::select(&holds(x)?, &ops::unary(UnaryOp::Abs, &x[0])?, 2),
            &|x| {
                ops::select(
                    &ops::unary(UnaryOp::LogicalNot, &holds(x)?)?,
                    &x[1],
                    &ops::unary(UnaryOp::Abs, &x[0])?,
                )
            },
            &|x| ops::select(&ops::binary(logic, &holds(x)?, &ops::binary(op, &x[1], 0.5)?)?, &x[0], 3),
            &|x| ops::select(&ops::binary(logic, &holds(x)?, &x[2])?, &x[0], 3),
            &|x| ops::add(&ops::cast(&holds(x)?, DType::F32)?, &ops::mul(&ops::binary(op, &x[1], 0)?, 0.5)?),
            &|x| ops::cast(&ops::select(&holds(x)?, &holds(x)?, &x[2])?, DType::I32),
        ];
        functions.into_iter().for_each(|function| assert_eq!(kernels(function, &x).len(), 1));
    }
    for op in [LeakyRelu, ReplaceInfinity] {
        let function = |x: &[Tensor]| ops::binary(op, &ops::unary(UnaryOp::Neg, &x[0])?, -0.25);
        assert_eq!(kernels(function, &x).len(), 1);
    }
}
