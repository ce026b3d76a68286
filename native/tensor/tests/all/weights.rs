//! The other forms of a weight: kept, dropped, and standing in for it.

use crate::common::*;
use corten::ops::{self, Epilogue};
use corten::transforms::{Compiled, value_and_grad};
use corten::{BinaryOp, DType, Result, Tensor};
use proptest::prelude::*;

fn layer(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    match weight.dtype() {
        DType::I8 => ops::int8_linear(
            x,
            weight,
            &ops::full(&weight.shape()[..1], 0.01, DType::F32)?,
            Epilogue::default(),
        ),
        _ => ops::linear(x, weight, Epilogue::default()),
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_frozen_weight_keeps_its_values(rows in size(30), depth in 2..150usize, outputs in 32..140usize,
                                        dtype in prop::sample::select(&[DType::F32, DType::F64, DType::BF16, DType::I8])) {
        let x = random(1, &[rows, depth], if dtype == DType::I8 { DType::F32 } else { dtype });
        let weight = ops::cast(&ops::mul(&random(2, &[outputs, depth], DType::F32), if dtype == DType::I8 { 63 } else { 1 }).unwrap(), dtype).unwrap();
        let indices = Tensor::from_slice(&[-1i64, 0, 17, 17], &[2, 2]).unwrap();
        let product = || {
            let frozen = ops::copy(&weight)?.freeze();
            let (first, second) = (layer(&x, &frozen)?, layer(&x, &frozen)?);
            assert_eq!(bytes(&ops::take(&frozen, &indices, Some(0))?), bytes(&ops::take(&weight, &indices, Some(0))?));
            assert_eq!(bytes(&frozen), bytes(&weight));
            assert!(bytes(&first) == bytes(&second) && bytes(&first) == bytes(&layer(&x, &frozen)?));
            assert_close(&first, &values(&layer(&x, &weight)?), 4.0 * depth as f64);
            Ok(first)
        };
        on_every_isa(product, |_| ());
    }
}

#[test]
fn a_frozen_weight_is_held_once() {
    for dtype in [DType::F32, DType::I8] {
        let once = || {
            let weight = random(1, &[192, 100], dtype).freeze();
            let rows = weight.buffers();
            let result = layer(&random(2, &[9, 100], DType::F32), &weight)?;
            let panels = weight.buffers();
            assert!(
                panels.len() == 1 && panels[0][0] != rows[0][0] && panels[0][1] == rows[0][1],
                "{rows:?} became {panels:?}"
            );
            let beyond = Tensor::from_slice(&[192i64], &[1])?;
            assert!(
                ops::take(&weight, &beyond, Some(0))
                    .unwrap_err()
                    .to_string()
                    .contains("index 192 is out of range")
            );
            assert_eq!(weight.buffers(), panels);
            Ok(result)
        };
        on_every_isa(once, |_| ());
    }
}

#[test]
fn a_packed_weight_can_be_trained_and_compiled() {
    let _settings = settings();
    let (x, plain) = (random(1, &[5, 40], DType::F32), random(2, &[48, 40], DType::F32));
    let packed = || {
        let weight = ops::copy(&plain).unwrap().freeze();
        layer(&x, &weight).unwrap();
        weight
    };
    let gradient = |weight: Tensor| {
        let loss = |weight: Vec<Tensor>| {
            ops::sum(&ops::unary(corten::UnaryOp::Tanh, &layer(&x, &weight[0])?)?, ops::Over::ALL)
        };
        bytes(&value_and_grad(loss, &[weight], &[0]).unwrap().1[0])
    };
    assert_eq!(gradient(packed()), gradient(plain.clone()));

    let mut updated = packed();
    ops::binary_in_place(BinaryOp::Mul, &mut updated, 2.into(), false).unwrap();
    assert_eq!(bytes(&updated), bytes(&ops::mul(&plain, 2).unwrap()));

    let function =
        |all: Vec<Tensor>| Ok(vec![layer(&all[0], &all[1])?, ops::add(&ops::mul(&all[1], 2)?, 1)?]);
    let results = Compiled::default().call(function, &[x.clone(), packed()]).unwrap();
    let expected = function(vec![x.clone(), plain.clone()]).unwrap();
    assert!(results.iter().zip(&expected).all(|(a, b)| bytes(a) == bytes(b)));
}

#[test]
fn a_constant_operand_gives_the_same_product_until_it_is_written() {
    let (x, stack) = (random(1, &[9, 600], DType::F32), random(2, &[2, 600, 70], DType::F32));
    let products = || {
        let mut stack = ops::copy(&stack)?;
        let both = |stack: &Tensor| {
            ops::concat(
                &ops::split(stack, 2, 0)?
                    .iter()
                    .map(|own| ops::matmul(&x, own))
                    .collect::<Result<Vec<_>>>()?,
                0,
            )
        };
        let first = both(&stack)?;
        for _ in 0..4 {
            assert_eq!(bytes(&both(&stack)?), bytes(&first));
        }
        ops::binary_in_place(BinaryOp::Mul, &mut stack, 2.into(), false)?;
        assert_eq!(bytes(&both(&stack)?), bytes(&ops::mul(&first, 2)?));
        Ok(first)
    };
    on_every_isa(products, |_| ());
}

#[test]
fn a_frozen_weight_of_inputs_by_outputs_is_held_once_and_keeps_its_values() {
    let _settings = settings();
    let (x, weight) = (random(1, &[5, 40], DType::F32), random(2, &[40, 32], DType::F32));
    let turned = |x: &Tensor| ops::transpose(x, None).unwrap();
    let (frozen, expected) = (turned(&turned(&weight).freeze()), values(&ops::matmul(&x, &weight).unwrap()));
    for _ in 0..2 {
        assert_close(&ops::linear(&x, &turned(&frozen), Default::default()).unwrap(), &expected, 40.0);
        assert_ne!(frozen.buffers(), weight.buffers());
        assert_eq!(values(&frozen), values(&weight));
    }
    assert_eq!(values(&turned(&weight).freeze()), values(&turned(&weight)));
}

#[test]
fn an_int8_layer_takes_uint8_inputs_as_they_are() {
    let x = Tensor::from_fn(&[7, 50], |at| (at * 37 % 200) as u8).unwrap();
    let weight = Tensor::from_fn(&[20, 50], |at| (at * 91) as i8).unwrap();
    let exact =
        ops::matmul(&ops::cast(&x, DType::F64).unwrap(), &ops::transpose(&weight, None).unwrap()).unwrap();
    let scales = ops::full(&[20], 1, DType::F32).unwrap();
    on_every_isa(
        || ops::int8_linear(&x, &weight, &scales, Default::default()),
        |result| assert_eq!(values(result), values(&exact)),
    );
}
