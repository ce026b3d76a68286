//! What decoders run on: coded weights, windows of attention and a float16 cache, against plain loops in f64.

use crate::common::*;
use corten::files::{Index, Rows};
use corten::ops::{self, Attention, Coded, Epilogue, Projection};
use corten::{DType, Tensor, UnaryOp};
use proptest::prelude::*;
use proptest::sample::select;
use std::path::Path;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn decoded(weight: Coded) -> Vec<f64> {
    values(&weight.rows_at(&Tensor::from_fn(&[weight.rows], |row| row as i64).unwrap()).unwrap())
}

/// Each group of an input reaches the last level of a byte, and the other values lie on levels, or with 8 bits between.
fn check_product(weight: Coded, rows: usize, is_extreme: bool) {
    let Coded { depth, rows: columns, .. } = weight;
    let fraction = if weight.bits().unwrap() == 8 { 0.5 } else { 0.0 };
    let level = |at: usize| {
        if is_extreme || at % 32 == 5 { -127.0 } else { (at * 7919 % 253) as f32 - 126.0 + fraction }
    };
    let x = Tensor::from_fn(&[rows, depth], |at| level(at) / (64 << (at / 32 % 3)) as f32).unwrap();
    let (bias, whole) = (random(3, &[columns], DType::F32), decoded(weight));
    let sums = |row| whole.chunks(depth).zip(values(&bias)).map(move |(line, bias)| dot(row, line) + bias);
    let inputs = values(&x);
    let expected: Vec<f64> = inputs.chunks(depth).flat_map(sums).collect();
    on_every_isa(
        || weight.linear(&x, Epilogue::default().bias(&bias)),
        |result| assert_close(result, &expected, 4.0 * depth as f64),
    );
}

fn check_rows_apart(weight: Coded, rows: usize) {
    let x = random(2, &[rows, weight.depth], DType::F32);
    let product = |x: &Tensor| weight.linear(x, Epilogue::default());
    let alone =
        || ops::split_sizes(&x, &vec![1; rows], 0)?.iter().map(product).collect::<Result<Vec<_>, _>>();
    on_every_isa(
        || ops::binary(corten::BinaryOp::Sub, &product(&x)?, &ops::concat(&alone()?, 0)?),
        |differences| assert!(values(differences).iter().all(|&own| own == 0.0)),
    );
}

fn attended([queries, keys, mixed]: [&Tensor; 3], causal: bool, reach: usize) -> Vec<f64> {
    let (&[heads, count, width], &[key_heads, len, _]) = (queries.shape(), keys.shape()) else {
        panic!("three axes")
    };
    let [queries, keys, mixed] = [queries, keys, mixed].map(values);
    let mut results = Vec::new();
    for (at, query) in queries.chunks(width).enumerate() {
        let (first, place) = (at / count / (heads / key_heads) * len, at % count + len - count);
        let seen = place.saturating_sub(reach)..len.min(place + 1 + if causal { 0 } else { reach });
        let score = |key: usize| (dot(query, &keys[(first + key) * width..]) / (width as f64).sqrt()).exp();
        let weights: Vec<f64> = seen.clone().map(score).collect();
        let sum = |feature| {
            seen.clone()
                .zip(&weights)
                .map(|(key, own)| own * mixed[(first + key) * width + feature])
                .sum::<f64>()
        };
        results.extend((0..width).map(|feature| sum(feature) / weights.iter().sum::<f64>()));
    }
    results
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn coded_products(bits in select(&[4usize, 5, 6, 8]), rows in size(300), columns in size(70), groups in 1..40usize) {
        let exact = random(1, &[columns, 32 * groups], DType::F32);
        let weight = Coded { panels: &ops::encode(&exact, bits).unwrap(), rows: columns, depth: 32 * groups };
        let squares: f64 = decoded(weight).iter().zip(values(&exact)).map(|(a, b)| (a - b).powi(2)).sum();
        // Rounding to the nearest level leaves 0.29 of a step.
        prop_assert!((squares / exact.size() as f64).sqrt() < 0.36 * 4.0 / f64::from(1 << bits));
        check_product(weight, rows, false);
    }

    #[test]
    fn coded_rows_do_not_depend_on_each_other(
        bits in select(&[4usize, 5, 6, 8]),
        rows in 2..50usize,
        columns in size(450),
        groups in 1..60usize,
    ) {
        let panels = &ops::encode(&random(1, &[columns, 32 * groups], DType::F32), bits).unwrap();
        check_rows_apart(Coded { panels, rows: columns, depth: 32 * groups }, rows);
    }

    #[test]
    fn a_gated_projection_is_its_steps(
        bits in select(&[4usize, 5, 6, 8]),
        rows in size(230),
        half in select(&[8usize, 16, 48, 400]),
        activation in select(&[None, Some(UnaryOp::Silu), Some(UnaryOp::GeluTanh), Some(UnaryOp::Gelu)]),
    ) {
        let panels = ops::encode(&random(1, &[2 * half, 96], DType::F32), bits).unwrap();
        let layer = Projection { weight: [Some(&panels), None, None], bias: None, outputs: 2 * half };
        let x = random(2, &[rows, 96], DType::F32);
        let in_steps = || ops::gated(&layer.apply(&x, None, None)?, activation);
        on_every_isa(
            || ops::sub(&layer.gated(&x, activation)?, &in_steps()?),
            |differences| assert!(values(differences).iter().all(|&own| own == 0.0)),
        );
    }

    #[test]
    fn attention_within_a_reach(
        (key_heads, sharing) in (1..3usize, 1..7usize),
        count in prop_oneof![Just(1), size(150)],
        earlier in prop_oneof![Just(0), size(400)],
        width in select(&[6usize, 32, 64, 80]),
        reach in prop_oneof![0..70usize, Just(1000)],
        causal: bool,
        dtype in select(&[DType::F32, DType::F16, DType::BF16]),
    ) {
        let queries = random(1, &[key_heads * sharing, count, width], DType::F32);
        let [keys, mixed] = [2, 3].map(|seed| random(seed, &[key_heads, earlier + count, width], dtype));
        let expected = attended([&queries, &keys, &mixed], causal, reach);
        let how = Attention { causal, reach: Some(reach), ..Attention::default() };
        on_every_isa(|| ops::attention(&queries, &keys, &mixed, how), |result| assert_close(result, &expected, 8.0));
    }
}

#[test]
fn the_largest_codes_and_inputs_do_not_saturate() {
    for (bits, rows) in [4, 5, 6, 8].into_iter().flat_map(|bits| [(bits, 5), (bits, 16)]) {
        let ends =
            Tensor::from_fn(&[32, 64], |at| if (at % 32 == 0) == (at < 1024) { -1f32 } else { 1.0 }).unwrap();
        check_product(Coded { panels: &ops::encode(&ends, bits).unwrap(), rows: 32, depth: 64 }, rows, true);
    }
}

#[test]
fn every_type_of_gguf_multiplies_as_it_decodes() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference/models/gguf/coded.gguf");
    let arrays = Index::of(&path).unwrap().arrays;
    let coded: Vec<_> = arrays.iter().filter(|array| array.kind.starts_with('Q')).collect();
    assert_eq!(coded.len(), 9);
    for array in coded {
        let (count, len) = (array.shape[0], array.shape[1]);
        let rows = Rows { kind: &array.kind, offset: array.offset, len, first: 0, count, paired: 0 };
        let weight = Coded { panels: &rows.read(&path).unwrap(), rows: count, depth: len };
        check_product(weight, 15, false);
        check_rows_apart(weight, 19);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn one_token_gets_the_bits_of_the_separate_steps(
        counts in [1..4usize, 1..4usize], width in prop::sample::select(&[6usize, 32, 64, 80]), position in 0..200usize,
        reach in prop::option::of(0..150usize), pairs in 0..4usize, flags: [bool; 2],
    ) {
        let (keys, dtype) = (counts[0], if flags[0] { DType::F16 } else { DType::F32 });
        let (scales, spans) = ([1, 2].map(|seed| random(seed, &[width], DType::F32)), random(3, &[pairs], DType::F64));
        let norms = flags[1].then_some((scales.each_ref(), 1e-6));
        let heads = ops::Heads { queries: keys * counts[1], keys, norms, spans: (pairs > 0).then_some(&spans), gains: None };
        let (projected, how) = (random(4, &[1, (heads.queries + 2 * keys) * width], DType::F32), ops::Attention { reach, ..Default::default() });
        // A cache that is shared cannot be written in place, and goes the general way.
        let attended = |is_shared: bool| {
            let mut cache = random(5, &[2 * keys, position + 3, width], dtype);
            let _other = is_shared.then(|| cache.clone());
            let mixed = heads.attend(&projected, (&mut cache, position), how)?;
            ops::concat(&[mixed, ops::reshape(&cache, &[1, -1])?], 1)
        };
        on_every_isa(|| attended(false), |got| assert!(bytes(got) == bytes(&attended(true).unwrap())));
    }
}

#[test]
fn a_hidden_narrow_key_that_is_not_finite_spoils_nothing() {
    for dtype in [DType::F16, DType::BF16] {
        let queries = random(1, &[2, 5, 8], DType::F32);
        let [keys, mixed] = [2, 3].map(|seed| random(seed, &[1, 300, 8], dtype));
        let expected = attended([&queries, &keys, &mixed], true, 1000);
        let last_is_nan = Tensor::from_fn(&[300, 1], |at| if at == 299 { f32::NAN } else { 0.0 }).unwrap();
        let spoiled = ops::add(&mixed, &ops::cast(&last_is_nan, dtype).unwrap()).unwrap();
        let how = Attention { causal: true, ..Attention::default() };
        on_every_isa(
            || ops::attention(&queries, &keys, &spoiled, how),
            |result| {
                for (at, (own, expected)) in values(result).into_iter().zip(&expected).enumerate() {
                    assert!(if at / 8 % 5 == 4 { own.is_nan() } else { (own - expected).abs() < 1e-5 });
                }
            },
        );
    }
}
