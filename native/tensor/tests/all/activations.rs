//! The gradients of activations and products, which take shorter ways on plain arrays than a transform can follow.

use crate::common::*;
use corten::ops::{self, Over};
use corten::transforms::{jvp, vjp, vmap};
use corten::{DType, ReduceOp, Result, Tensor, UnaryOp};
use proptest::prelude::*;

type Activation = fn(&Tensor) -> Result<Tensor>;

const ACTIVATIONS: [Activation; 10] = [
    |x| ops::unary(UnaryOp::Relu, x),
    |x| ops::unary(UnaryOp::Sigmoid, x),
    |x| ops::unary(UnaryOp::Tanh, x),
    |x| ops::unary(UnaryOp::Silu, x),
    |x| ops::unary(UnaryOp::Gelu, x),
    |x| ops::unary(UnaryOp::HardSwish, x),
    |x| ops::leaky_relu(x, 0.1),
    |x| ops::elu(x, 0.7, 1.0),
    |x| ops::clip(x, Some(0.into()), Some(1.into())),
    |x| ops::clip(x, Some(1.into()), Some((-1).into())),
];

fn pulled(function: impl Fn(&Tensor) -> Result<Tensor>, x: &Tensor, g: &Tensor) -> Result<Tensor> {
    let (_, pullback) = vjp(|all: Vec<Tensor>| Ok(vec![function(&all[0])?]), std::slice::from_ref(x), &[0])?;
    Ok(pullback.apply(&[Some(g.clone())])?.remove(0))
}

/// A batch of cotangents is followed by a transform, and so goes through the separate operations.
fn pulled_in_steps(function: impl Fn(&Tensor) -> Result<Tensor>, x: &Tensor, g: &Tensor) -> Tensor {
    let each = |all: Vec<Tensor>| Ok(vec![pulled(&function, x, &all[0])?]);
    vmap(each, &[ops::expand_dims(g, &[0]).unwrap()], &[Some(0)], &[Some(0)]).unwrap().remove(0)
}

fn check(activation: Activation, x: &Tensor, g: &Tensor) {
    on_every_isa(
        || pulled(activation, x, g),
        |gradient| {
            assert_eq!((gradient.shape(), gradient.dtype()), (x.shape(), x.dtype()));
            let pairs = values(gradient).into_iter().zip(values(&pulled_in_steps(activation, x, g)));
            pairs.for_each(|(got, want)| {
                assert!(got == want || got.is_nan() && want.is_nan(), "{got}, not {want}")
            });
        },
    );
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_layouts_give_the_values_of_the_steps(which in 0..ACTIVATIONS.len(), rows in size(200), columns in size(300), dtype in float(), how in [arrangement(), arrangement()]) {
        check(ACTIVATIONS[which], &arranged(1, &[rows, columns], dtype, how[0]), &arranged(2, &[rows, columns], dtype, how[1]));
    }
}

#[test]
fn corners_and_extremes_give_the_values_of_the_steps() {
    let corners =
        [0.0, -0.0, 1.0, -1.0, 3.0, -3.0, 1e4, -1e4, 1e-40, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for dtype in [DType::F32, DType::F64, DType::BF16] {
        let typed =
            |values: &[f64]| ops::cast(&Tensor::from_slice(values, &[values.len()]).unwrap(), dtype).unwrap();
        for cotangent in [1.5, f64::INFINITY] {
            ACTIVATIONS.into_iter().for_each(|each| check(each, &typed(&corners), &typed(&[cotangent; 12])));
        }
    }
}

#[test]
fn elu_and_its_slope_follow_their_definitions() {
    let points = [-800.0, -30.0, -1.0, -1e-9, 0.0, 1e-9, 2.0, 800.0, f64::NEG_INFINITY, f64::NAN];
    let (x, ones) = (Tensor::from_slice(&points, &[10]).unwrap(), ops::full(&[10], 1, DType::F64).unwrap());
    let elu = |all: Vec<Tensor>| Ok(vec![ops::elu(&all[0], 0.5, 1.0)?]);
    let both = || jvp(elu, std::slice::from_ref(&x), &[Some(ones.clone())]);
    let results = points.map(|x: f64| if x <= 0.0 { 0.5 * x.exp_m1() } else { x });
    on_every_isa(|| Ok(both()?.0.remove(0)), |got| assert_close(got, &results, 0.0));
    let slopes = points.map(|x| if x <= 0.0 { 0.5 * x.exp() } else { 1.0 });
    on_every_isa(|| Ok(both()?.1.remove(0)), |got| assert_close(got, &slopes, 0.0));
}

#[test]
fn a_product_is_divided_by_its_factors_only_where_that_loses_nothing() {
    let product = |x: &Tensor| ops::reduce(ReduceOp::Prod, x, Over::axes(&[1]));
    let rows: [[f32; 3]; 7] = [
        [2.0, -3.0, 0.7],
        [2.0, 0.0, 5.0],
        [1e-30, 1e-12, 3.0],
        [1e30, 1e20, 1e-5],
        [1e-20, 1e-10, 3.0],
        [1e20, 1e10, 3.0],
        [f32::INFINITY, 2.0, 3.0],
    ];
    for (row, cotangent) in rows.into_iter().flat_map(|row| [1f32, 1e-12, 1e12].map(|g| (row, g))) {
        let (x, g) =
            (Tensor::from_slice(&row, &[1, 3]).unwrap(), Tensor::from_slice(&[cotangent], &[1]).unwrap());
        let [a, b, c] = row.map(f64::from);
        let expected = [b * c, a * c, a * b].map(|others| f64::from((others * f64::from(cotangent)) as f32));
        let got = pulled(product, &x, &g).unwrap();
        let is_close = |(got, want): (f64, f64)| got == want || (got - want).abs() <= 2.4e-7 * want.abs();
        assert!(
            values(&got).into_iter().zip(expected).all(is_close),
            "{row:?} {cotangent}: {:?}",
            values(&got)
        );
    }
}
