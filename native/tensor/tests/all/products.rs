//! The GEMM and attention against plain loops in f64.

use crate::common::*;
use corten::ops::{self, Attention, Epilogue};
use corten::{BinaryOp, DType, Tensor, UnaryOp};
use proptest::prelude::*;

fn product(a: &[f64], b: &[f64], (m, k, n): (usize, usize, usize)) -> Vec<f64> {
    let element = |at: usize| {
        let (row, column) = (at / n, at % n);
        (0..k).map(|step| a[row * k + step] * b[(row / m * k + step) * n + column]).sum()
    };
    (0..a.len() / k * n).map(element).collect()
}

fn check_matmul(batch: usize, (m, k, n): (usize, usize, usize), dtype: DType, how: [Arrangement; 2]) {
    let (a, b) = (arranged(1, &[batch, m, k], dtype, how[0]), arranged(2, &[batch, k, n], dtype, how[1]));
    let expected = product(&values(&a), &values(&b), (m, k, n));
    on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, k as f64));
}

fn check_attention_gradients(
    [batch, key_heads, group]: [usize; 3],
    [queries, keys, depth, width]: [usize; 4],
    dtype: DType,
    [causal, masked, packed]: [bool; 3],
    how: Arrangement,
) {
    let (keys, lengths) = (if packed { queries } else { keys }, [queries / 3, 0, queries - queries / 3]);
    let sizes = [[group, queries, depth], [1, keys, depth], [1, keys, width], [group, queries, width]];
    let terms = [0, 1, 2, 3].map(|at| {
        arranged(at as u64, &[batch, key_heads * sizes[at][0], sizes[at][1], sizes[at][2]], dtype, how)
    });
    let is_kept = ops::binary(BinaryOp::Gt, &random(4, &[queries, keys], DType::F32), -1).unwrap();
    let mask = match masked {
        true => ops::select(&is_kept, &random(5, &[keys], DType::F32), f32::NEG_INFINITY).unwrap(),
        false => ops::zeros(&[keys], DType::F32).unwrap(),
    };
    let pull = |terms: &[Tensor], wanted: &[usize]| {
        let attend = |x: Vec<Tensor>| {
            let (mask, sequence_lengths) =
                ((masked || wanted.contains(&3)).then_some(&x[3]), packed.then_some(&lengths[..]));
            Ok(vec![ops::attention(
                &x[0],
                &x[1],
                &x[2],
                Attention { mask, causal, sequence_lengths, ..Default::default() },
            )?])
        };
        let inputs = [&terms[..3], std::slice::from_ref(&mask)].concat();
        let pulled = corten::transforms::vjp(attend, &inputs, wanted)?.1.apply(&[Some(terms[3].clone())])?;
        ops::concat(
            &pulled[..3].iter().map(|own| ops::reshape(own, &[-1])).collect::<corten::Result<Vec<_>>>()?,
            0,
        )
    };
    // With the mask's gradient too, they come from the rules of the separate operations.
    let wide = terms.each_ref().map(|x| ops::cast(x, DType::F64).unwrap());
    let expected = values(&pull(&wide, &[0, 1, 2, 3]).unwrap());
    on_every_isa(|| pull(&terms, &[0, 1, 2]), |result| assert_close(result, &expected, 64.0));
}

#[test]
fn the_gradients_of_few_long_heads_are_summed_in_slabs() {
    check_attention_gradients(
        [2, 1, 2],
        [420, 70, 5, 3],
        DType::F32,
        [false, true, false],
        Arrangement::Dense,
    );
    check_attention_gradients(
        [1, 1, 4],
        [400, 400, 3, 4],
        DType::F32,
        [true, false, true],
        Arrangement::Dense,
    );
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn matmul(batch in 1..4usize, m in size(90), k in size(150), n in size(140), dtype in float(),
              how in [arrangement(), arrangement()]) {
        check_matmul(batch, (m, k, n), dtype, how);
    }

    #[test]
    fn many_vectors_by_small_matrices(batch in 2..40usize, len in 2..70usize, k in 10..90usize, is_row: bool, dtype in float(), how in arrangement()) {
        let (sizes, how) = if is_row { ((1, k, len), [how, Arrangement::Transposed]) } else { ((len, k, 1), [Arrangement::Dense, how]) };
        check_matmul(batch, sizes, dtype, how);
    }

    #[test]
    fn a_few_rows_by_halves(m in 1..5usize, k in size(90), n in prop_oneof![2..70usize, 70..700usize], is_f16: bool, how in arrangement()) {
        let dtype = if is_f16 { DType::F16 } else { DType::BF16 };
        let (a, b) = (arranged(1, &[m, k], dtype, how), random(2, &[k, n], dtype));
        let expected = product(&values(&a), &values(&b), (m, k, n));
        on_every_isa(|| ops::matmul(&a, &b), |result| assert_close(result, &expected, (k as f64).sqrt()));
    }

    #[test]
    fn many_rows_by_a_few_columns(m in size(150), k in size(400), n in 2..8usize, dtype in float(), how in [arrangement(), arrangement()]) {
        check_matmul(1, (m, k, n), dtype, how);
    }

    #[test]
    fn numbers_and_vectors(batch in 1..3usize, len in size(900), which in 0..3usize, dtype in float(), how in [arrangement(), arrangement()]) {
        check_matmul(batch, [(len, 1, 1), (1, len, 1), (1, 1, len)][which], dtype, how);
    }

    #[test]
    fn a_column_major_matrix_by_a_few_columns(m in 60..200usize, k in size(90), n in 1..18usize, dtype in float(), how in arrangement()) {
        check_matmul(1, (m, k, n), dtype, [Arrangement::Transposed, how]);
    }

    #[test]
    fn linear(m in size(220), k in size(600), n in size(140), dtype in float(), flags: [bool; 3],
              how in [arrangement(), arrangement(), arrangement()]) {
        let (x, weight) = (arranged(1, &[m, k], dtype, how[0]), arranged(2, &[n, k], dtype, how[1]));
        let (bias, residual) = (random(3, &[n], dtype), arranged(4, &[m, n], dtype, how[2]));
        let mut expected = product(&values(&x), &values(&ops::transpose(&weight, None).unwrap()), (m, k, n));
        let (biases, residuals) = (values(&bias), values(&residual));
        for (at, sum) in expected.iter_mut().enumerate() {
            *sum += if flags[0] { biases[at % n] } else { 0.0 };
            *sum *= if flags[1] { 0.5 * libm::erfc(-*sum / 2f64.sqrt()) } else { 1.0 };
            *sum += if flags[2] { residuals[at] } else { 0.0 };
        }
        let epilogue = Epilogue::default().bias(flags[0].then_some(&bias)).activation(flags[1].then_some(UnaryOp::Gelu)).residual(flags[2].then_some(&residual));
        on_every_isa(|| ops::linear(&x, &weight, epilogue.clone()), |result| assert_close(result, &expected, k as f64));
    }

    #[test]
    fn attention(queries in size(270), keys in prop_oneof![size(64), size(530)], depth in size(40), width in size(40), group in 1..3usize,
                 dtype in float(), flags: [bool; 3], how in arrangement()) {
        let [causal, masked, packed] = flags;
        let (keys, heads) = (if packed { queries } else { keys }, 2 * group);
        let q = arranged(1, &[heads, queries, depth], dtype, how);
        let (k, v) = (arranged(2, &[2, keys, depth], dtype, how), arranged(3, &[2, keys, width], dtype, how));
        let mask = ops::binary(BinaryOp::Gt, &random(4, &[queries, keys], DType::F32), -1).unwrap();
        let lengths = [queries / 3, 0, queries - queries / 3];
        let [qs, ks, vs, allowed] = [&q, &k, &v, &mask].map(values);
        let mut expected = Vec::new();
        for (head, query) in (0..heads * queries).map(|row| (row / queries, row % queries)) {
            let sees = |&key: &usize| {
                (!causal || key + queries <= query + keys)
                    && (!masked || allowed[query * keys + key] != 0.0)
                    && (!packed || (key < lengths[0]) == (query < lengths[0]))
            };
            let weight = |row: usize| {
                let score: f64 = (0..depth).map(|at| qs[(head * queries + query) * depth + at] * ks[row * depth + at]).sum();
                (row, (score / (depth as f64).sqrt()).exp())
            };
            let weights: Vec<_> = (0..keys).filter(sees).map(|key| weight(head / group * keys + key)).collect();
            let total: f64 = weights.iter().map(|pair| pair.1).sum();
            let column = |at: usize| weights.iter().map(|&(row, weight)| weight / total * vs[row * width + at]).sum::<f64>();
            expected.extend((0..width).map(column));
        }
        let options =
            Attention { scale: None, mask: masked.then_some(&mask), causal, sequence_lengths: packed.then_some(&lengths), reach: None };
        on_every_isa(|| ops::attention(&q, &k, &v, options), |result| assert_close(result, &expected, 8.0));
    }

    #[test]
    fn gradients_of_attention(sizes in [size(120), size(150), size(40), size(40)], group in 1..3usize, flags: [bool; 3], how in arrangement(),
                              dtype in prop::sample::select(&[DType::F32, DType::F32, DType::F64, DType::BF16])) {
        check_attention_gradients([2, 2, group], sizes, dtype, flags, how);
    }

    #[test]
    fn many_points_by_a_small_matrix(m in 256..1200usize, k in 1..5usize, n in 2..5usize, dtype in float(), how in [arrangement(), arrangement()]) {
        check_matmul(1, (m, k, n), dtype, how);
    }
}

#[test]
fn matmul_past_each_block_size() {
    for sizes in [
        (1600, 20, 70),
        (13, 1100, 200),
        (1, 5000, 70),
        (70, 5000, 1),
        (1, 9, 9000),
        (520, 530, 17),
        (1, 600, 4200),
    ] {
        for how in [Arrangement::Dense, Arrangement::Transposed] {
            check_matmul(1, sizes, DType::F32, [how; 2]);
        }
    }
}

#[test]
fn integer_products_are_exact() {
    let odd = ops::add(&ops::iota(3).unwrap(), (1i64 << 30) + 1).unwrap();
    let expected = odd.to_vec::<i64>().unwrap().iter().map(|value| value * value).sum::<i64>();
    on_every_isa(
        || ops::matmul(&odd, &odd),
        |result| assert_eq!(result.to_vec::<i64>().unwrap(), [expected]),
    );
}

#[test]
fn a_write_drops_the_packed_weight() {
    let (x, weight) = (random(1, &[5, 20], DType::F32), random(2, &[30, 20], DType::F32));
    let difference = || {
        let mut weight = ops::copy(&weight)?;
        let before = ops::linear(&x, &weight, Epilogue::default())?;
        ops::binary_in_place(BinaryOp::Mul, &mut weight, 2.into(), false)?;
        ops::sub(&ops::linear(&x, &weight, Epilogue::default())?, &ops::mul(&before, 2)?)
    };
    on_every_isa(difference, |result| assert_close(result, &[0.0; 150], 0.0));
}

#[test]
fn a_long_dot_product_is_the_sum_of_its_segments() {
    for len in [4097, 8192, 8195, 16_384 + 7, 20_480, 32_768] {
        let [left, right] = [1, 2].map(|seed| random(seed, &[len], DType::F32));
        let exact: f64 = values(&left).iter().zip(values(&right)).map(|(a, b)| a * b).sum();
        let segment = |start: usize| {
            let own =
                [ops::Index::Slice { start: Some(start as i64), stop: Some(start as i64 + 4096), step: 1 }];
            let [left, right] = [&left, &right].map(|x| ops::get(x, &own).unwrap());
            values(&ops::dot(&left, &right).unwrap())[0] as f32
        };
        on_every_isa(
            || ops::dot(&left, &right),
            |result| {
                assert_close(result, &[exact], (len as f64).sqrt());
                assert_eq!(values(result), [f64::from((0..len).step_by(4096).map(segment).sum::<f32>())]);
            },
        );
    }
}

#[test]
fn many_transposed_matrices_times_their_columns() {
    for (count, rows, depth, dtype) in
        [(70, 3, 4, DType::F32), (70, 8, 8, DType::F64), (3, 70, 100, DType::F32), (5, 9, 20, DType::BF16)]
    {
        let matrices = arranged(1, &[count, rows, depth], dtype, Arrangement::Transposed);
        let columns = random(2, &[count, depth, 1], dtype);
        let (left, right) = (values(&matrices), values(&columns));
        let sum = |(at, row): (usize, &[f64])| {
            row.iter().zip(&right[at / rows * depth..]).map(|(a, b)| a * b).sum()
        };
        let expected: Vec<f64> = left.chunks(depth).enumerate().map(sum).collect();
        on_every_isa(
            || ops::matmul(&matrices, &columns),
            |result| assert_close(result, &expected, depth as f64),
        );
    }
}

#[test]
fn a_deep_product_of_two_thin_transposed_matrices() {
    for (rows, depth, columns) in [(2, 9000, 3), (4, 2100, 16), (5, 2100, 2)] {
        let left = arranged(1, &[rows, depth], DType::F32, Arrangement::Transposed);
        let right = arranged(2, &[depth, columns], DType::F32, Arrangement::Transposed);
        let (a, b) = (values(&left), values(&right));
        let sum = |at: usize| {
            (0..depth).map(|step| a[at / columns * depth + step] * b[step * columns + at % columns]).sum()
        };
        let expected: Vec<f64> = (0..rows * columns).map(sum).collect();
        on_every_isa(|| ops::matmul(&left, &right), |result| assert_close(result, &expected, depth as f64));
    }
}
