//! Products of quantized, 8-bit and 16-bit matrices against plain loops in f64.

use crate::common::*;
use corten::ops::{self, Epilogue, Quantized};
use corten::{BinaryOp, DType, Tensor, UnaryOp};
use proptest::prelude::*;
use proptest::sample::select;

/// `x × weightᵀ`, for rows of `depth` values.
fn dots(x: &[f64], weight: &[f64], depth: usize) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    x.chunks(depth).flat_map(|row| weight.chunks(depth).map(move |line| dot(row, line))).collect()
}

fn turned(x: &Tensor) -> Tensor {
    ops::transpose(x, None).unwrap()
}

fn rows() -> impl Strategy<Value = usize> {
    prop_oneof![1..10usize, size(110)]
}

fn check_quantized(x: &Tensor, parts: &[Tensor; 3], (group, bits): (i64, i64), transposed: bool) {
    let [codes, scales, biases] = parts;
    let weight = Quantized { codes, scales, biases, group, bits };
    let whole =
        ops::dequantize(Quantized { scales: &ops::cast(scales, DType::F64).unwrap(), ..weight }).unwrap();
    let depth = x.shape()[1];
    let expected = dots(&values(x), &values(&if transposed { whole } else { turned(&whole) }), depth);
    let scale = depth as f64 * values(x).iter().fold(0.0, |most, value| value.abs().max(most));
    on_every_isa(
        || ops::quantized_matmul(x, weight, transposed),
        |result| assert_close(result, &expected, scale),
    );
}

fn check_int8(x: &Tensor, weight: &Tensor, residual: Option<&Tensor>) {
    let ([codes, scales], (outputs, depth)) =
        (ops::quantize_rows(weight).unwrap(), (weight.shape()[0], weight.shape()[1]));
    let bias = random(3, &[outputs], DType::F32);
    let (factors, biases, residuals) = (values(&scales), values(&bias), residual.map(values));
    let mut expected = dots(&values(x), &values(&codes), depth);
    for (at, sum) in expected.iter_mut().enumerate() {
        *sum = (*sum * factors[at % outputs] + biases[at % outputs]).max(0.0);
        *sum += residuals.as_ref().map_or(0.0, |residuals| residuals[at]);
    }
    let epilogue = Epilogue::default().bias(&bias).activation(UnaryOp::Relu).residual(residual);
    on_every_isa(
        || ops::int8_linear(x, &codes, &scales, epilogue.clone()),
        |result| assert_close(result, &expected, depth as f64),
    );
}

/// Rows that span 256 levels of their own, so that rounding leaves them as they are.
fn on_levels(rows: usize, depth: usize) -> Tensor {
    let level = |at: usize| if at % depth < 2 { at % depth * 255 } else { at * 7919 % 256 };
    let value =
        |at: usize| (level(at) as f32 - (at / depth * 51 % 256) as f32) / (64 << (at / depth % 3)) as f32;
    Tensor::from_slice(&(0..rows * depth).map(value).collect::<Vec<_>>(), &[rows, depth]).unwrap()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn quantized(rows in rows(), lines in size(140), groups in 1..12usize, group in select(&[32, 64, 128]), bits in select(&[2, 4, 8]),
                 transposed: bool, dtype in float(), how in arrangement(), is_flipped: bool) {
        let len = groups * group as usize;
        let parts = ops::quantize(&random(2, &[lines, len], dtype), group, bits).unwrap();
        let parts = parts.map(|part| if is_flipped { ops::flip(&part, &[0]).unwrap() } else { part });
        let x = arranged(1, &[rows, if transposed { len } else { lines }], dtype, how);
        check_quantized(&x, &parts, (group, bits), transposed);
    }

    #[test]
    fn halves(rows in rows(), depth in size(1700), outputs in size(140), dtype in select(&[DType::F16, DType::BF16]), is_narrow: bool,
              how in [arrangement(), arrangement()]) {
        let x = arranged(1, &[rows, depth], if is_narrow { dtype } else { DType::F32 }, how[0]);
        let weight = arranged(2, &[outputs, depth], dtype, how[1]);
        let expected = dots(&values(&x), &values(&weight), depth);
        on_every_isa(|| ops::linear(&x, &weight, Epilogue::default()), |result| assert_close(result, &expected, depth as f64));
        on_every_isa(|| ops::matmul(&x, &turned(&weight)), |result| assert_close(result, &expected, depth as f64));
    }

    #[test]
    fn int8(rows in rows(), depth in size(900), outputs in size(140), how in arrangement(), has_residual: bool) {
        let residual = arranged(4, &[rows, outputs], DType::F32, how);
        check_int8(&on_levels(rows, depth + 1), &arranged(2, &[outputs, depth + 1], DType::F32, how), has_residual.then_some(&residual));
    }

    #[test]
    fn sixteen_bit_matrices_by_a_column(rows in size(140), depth in size(300), dtype in select(&[DType::F16, DType::BF16]), how in [arrangement(), arrangement()]) {
        let (a, b) = (arranged(1, &[rows, depth], dtype, how[0]), arranged(2, &[depth, 1], dtype, how[1]));
        let expected = dots(&values(&a), &values(&b), depth);
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, depth as f64));
    }

    #[test]
    fn bytes_wrap(rows in size(110), depth in size(300), columns in size(140), dtype in select(&[DType::I8, DType::U8]), is_turned: bool) {
        let bytes = |seed, shape: &[usize]| {
            let whole = ops::cast(&ops::mul(&random(seed, shape, DType::F32), 999).unwrap(), DType::I32).unwrap();
            ops::cast(&whole, dtype).unwrap()
        };
        let (a, b) = (bytes(1, &[rows, depth]), if is_turned { turned(&bytes(2, &[columns, depth])) } else { bytes(2, &[depth, columns]) });
        let wrapped = |sum: f64| if dtype == DType::I8 { f64::from(sum as i64 as i8) } else { f64::from(sum as i64 as u8) };
        let expected: Vec<f64> = dots(&values(&a), &values(&turned(&b)), depth).into_iter().map(wrapped).collect();
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_eq!(values(result), expected));
    }
}

#[test]
fn byte_products_are_exact_on_both_sides_of_saturation() {
    for pair in [[64i8, 64], [64, 65], [-128, 0], [-64, -64], [-65, -64], [127, 127]] {
        let weight = Tensor::from_slice(&pair.repeat(9 * 11), &[9, 22]).unwrap();
        let (x, scales) =
            (ops::full(&[7, 22], 255, DType::U8).unwrap(), ops::full(&[9], 1, DType::F32).unwrap());
        let sum = 255.0 * 11.0 * (f64::from(pair[0]) + f64::from(pair[1]));
        on_every_isa(
            || ops::int8_linear(&x, &weight, &scales, Epilogue::default()),
            |result| assert_eq!(values(result), [sum; 63]),
        );
    }
}

#[test]
fn byte_products_end_in_the_bits_of_their_steps() {
    let [codes, scales] = ops::quantize_rows(&random(2, &[150, 40], DType::F32)).unwrap();
    let [x, bias, residual] = [&[200, 40][..], &[150], &[200, 150]].map(|shape| random(3, shape, DType::F32));
    let plain = || ops::int8_linear(&x, &codes, &scales, Epilogue::default().bias(&bias));
    let epilogue = Epilogue::default().bias(&bias).residual(&residual).bias(&bias).clip(-1.0, 2.0);
    on_every_isa(
        || ops::int8_linear(&x, &codes, &scales, epilogue.clone()),
        |result| {
            let sum = ops::add(&ops::add(&plain().unwrap(), &residual).unwrap(), &bias).unwrap();
            assert!(bytes(result) == bytes(&ops::clip(&sum, Some((-1).into()), Some(2.into())).unwrap()));
        },
    );
}

#[test]
fn past_each_block_size() {
    for (rows, depth, outputs) in [(2400, 64, 9), (7, 6400, 70), (2, 1024, 2100)] {
        let weight = random(2, &[outputs, depth], DType::F32);
        check_int8(&on_levels(rows, depth), &weight, None);
        let parts = ops::quantize(&weight, 64, 8).unwrap();
        check_quantized(&random(1, &[rows, depth], DType::F32), &parts, (64, 8), true);
        check_quantized(&random(1, &[rows, outputs], DType::F32), &parts, (64, 8), false);
    }
}

#[test]
fn quantized_products_keep_their_accuracy_at_any_size_of_input() {
    let parts = ops::quantize(&random(2, &[9, 256], DType::F32), 32, 2).unwrap();
    for size in [0.0, 1e-35, 1e30] {
        check_quantized(&ops::mul(&random(1, &[1, 256], DType::F32), size).unwrap(), &parts, (32, 2), true);
    }
}

#[test]
fn int8_rounds_to_half_a_level_and_keeps_nan_to_its_row() {
    let mut rows = values(&random(1, &[3, 40], DType::F32));
    (rows[45], rows[119]) = (f64::NAN, f64::INFINITY);
    let x = ops::cast(&Tensor::from_slice(&rows, &[3, 40]).unwrap(), DType::F32).unwrap();
    let identity: Vec<f32> = (0..1600).map(|at| f32::from(at % 41 == 0)).collect();
    let [codes, scales] = ops::quantize_rows(&Tensor::from_slice(&identity, &[40, 40]).unwrap()).unwrap();
    on_every_isa(
        || ops::int8_linear(&x, &codes, &scales, Epilogue::default()),
        |result| {
            let result = values(result);
            assert!(result[..40].iter().zip(&rows).all(|(got, want)| (got - want).abs() <= 2.0 / 255.0));
            assert!(result[40..].iter().all(|value| value.is_nan()));
        },
    );
}

#[test]
fn sixteen_bit_arithmetic_is_that_of_float32_rounded_once() {
    let patterns = |factor: u32| {
        let all: Vec<u16> = (0..(1 << 16) + 21).map(|at: u32| at.wrapping_mul(factor) as u16).collect();
        Tensor::from_slice(&all, &[all.len()]).unwrap()
    };
    for dtype in [DType::F16, DType::BF16] {
        let [a, b] = [1, 40_503].map(|factor| ops::bitcast(&patterns(factor), dtype).unwrap());
        let wide = |x: &Tensor| ops::cast(x, DType::F32).unwrap();
        let rounded = |x: corten::Result<Tensor>| values(&ops::cast(&x.unwrap(), dtype).unwrap());
        let assert_same = |result: &Tensor, expected: &[f64]| {
            let bits = |x: f64| if x.is_nan() { 1 } else { x.to_bits() };
            assert!(values(result).into_iter().map(bits).eq(expected.iter().copied().map(bits)));
        };
        let expected = rounded(ops::unary(UnaryOp::Relu, &wide(&a)));
        on_every_isa(|| ops::unary(UnaryOp::Relu, &a), |result| assert_same(result, &expected));
        use BinaryOp::*;
        for op in [Add, Sub, Mul, Div, Maximum, Minimum, LeakyRelu] {
            let expected = rounded(ops::binary(op, &wide(&a), &wide(&b)));
            on_every_isa(|| ops::binary(op, &a, &b), |result| assert_same(result, &expected));
            let expected = rounded(ops::binary(op, &wide(&a), 0.1));
            on_every_isa(|| ops::binary(op, &a, 0.1), |result| assert_same(result, &expected));
        }
    }
}

#[test]
fn bfloat16_rows_are_read_where_they_lie_whole_words_or_not() {
    for (start, pitch, step) in [(0, 40, 1), (1, 42, 1), (2, 43, 1), (2, 44, -1)] {
        let rows = |seed, count| {
            let items = [(None, None, step), (Some(start), Some(start + 40), 1)];
            let all = random(seed, &[count, pitch], DType::BF16);
            ops::get(&all, &items.map(|(start, stop, step)| ops::Index::Slice { start, stop, step })).unwrap()
        };
        let (a, b) = (rows(1, 31), rows(2, 77));
        let expected = dots(&values(&a), &values(&b), 40);
        on_every_isa(|| ops::matmul(&a, &turned(&b)), |result| assert_close(result, &expected, 40.0));
    }
}
