//! Float32 products of the sizes that AMX takes as pieces of bfloat16, against plain loops in f64.

use crate::common::Arrangement::*;
use crate::common::*;
use corten::ops::{self, Convolution, Epilogue};
use corten::{DType, Result, Tensor, UnaryOp, runtime};

/// No size is whole tiles, and the depth takes two passes.
const SIZES: [usize; 3] = [263, 395, 410];

/// On the best instruction set. Twelve threads get narrow tasks, and must give the same bits.
fn computed(compute: impl Fn() -> Result<Tensor>) -> Vec<f64> {
    let _settings = settings();
    runtime::Isa::force(runtime::Isa::supported()[0].name()).unwrap();
    let [alone, shared] =
        [1, 12].map(|threads| runtime::set_threads(threads).and_then(|()| compute()).unwrap());
    runtime::set_threads(3).unwrap();
    assert!(bytes(&alone) == bytes(&shared), "the result depends on the number of threads");
    values(&alone)
}

/// Each result may be off by a few roundings of its terms, however small or large those are.
fn check(results: &[f64], [left, right]: [&Tensor; 2], finish: impl Fn(usize, f64) -> f64) {
    let (depth, columns, a, b) = (right.shape()[0], right.shape()[1], values(left), values(right));
    for at in (0..results.len()).step_by(7).chain(results.len() - columns..results.len()) {
        let terms = (0..depth).map(|step| a[at / columns * depth + step] * b[step * columns + at % columns]);
        let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
        let (got, want) = (results[at], finish(at, sum));
        let is_close = want.is_finite() && (got - want).abs() <= 3.0 * f64::from(f32::EPSILON) * size;
        assert!(
            is_close || got == want || got.is_nan() && want.is_nan(),
            "element {at} is {got}, not {want}"
        );
    }
}

#[test]
fn operands_lie_in_any_way() {
    let [m, k, n] = SIZES;
    for how in [
        [Dense, Dense],
        [Transposed, Offset],
        [Offset, Transposed],
        [Flipped, Stepped],
        [Broadcast, Broadcast],
    ] {
        let (a, b) = (arranged(1, &[m, k], DType::F32, how[0]), arranged(2, &[k, n], DType::F32, how[1]));
        let results = computed(|| ops::matmul(&a, &b));
        check(&results, [&a, &b], |_, sum| sum);
    }
    let (a, b) = (random(1, &[4, m, k], DType::F32), random(2, &[1, k, n], DType::F32));
    let (all, one) =
        (ops::concat(&vec![b.clone(); 4], 0).unwrap(), ops::reshape(&b, &[k as i64, -1]).unwrap());
    check(&computed(|| ops::matmul(&a, &all)), [&a, &one], |_, sum| sum);
}

#[test]
fn layers_end_in_their_epilogue_whatever_the_weights_dtype() {
    let [m, k, n] = SIZES;
    let [x, bias, residual] =
        [&[m, k][..], &[n], &[m, n]].map(|shape| random(shape.len() as u64, shape, DType::F32));
    let (biases, residuals) = (values(&bias), values(&residual));
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let (weight, epilogue) = (random(5, &[n, k], dtype), Epilogue::default().bias(&bias));
        let results = computed(|| {
            ops::linear(&x, &weight, epilogue.clone().activation(Some(UnaryOp::Relu)).residual(&residual))
        });
        check(&results, [&x, &ops::transpose(&weight, None).unwrap()], |at, sum| {
            (sum + biases[at % n]).max(0.0) + residuals[at]
        });
    }
}

#[test]
fn the_identity_changes_no_bit() {
    let x = random(1, &[330, 330], DType::F32);
    let identity = Tensor::from_fn(&[330, 330], |at| f32::from(at % 331 == 0)).unwrap();
    assert!(computed(|| ops::matmul(&x, &identity)) == values(&x));
    assert!(computed(|| ops::matmul(&identity, &x)) == values(&x));
}

#[test]
fn tiny_huge_and_infinite_values_count() {
    let [m, k, n] = SIZES;
    // The last row or column is multiplied by a factor, and all of the other operand by another.
    for [factor, other] in
        [[1e-40, 1e12], [1e-36, 1.0], [1e-20, 1e-15], [1.69e38, 1e-9], [f64::INFINITY, 1.0], [f64::NAN, 1.0]]
    {
        let scaled = |shape: &[usize], scale: &dyn Fn(usize) -> f64| {
            let all = values(&random(shape[0] as u64, shape, DType::F32));
            Tensor::from_fn(shape, |at| (all[at] * scale(at)) as f32).unwrap()
        };
        let is_scaled = |step: usize| factor.is_finite() || step == 3;
        let a = scaled(&[m, k], &|at| if at / k == m - 1 && is_scaled(at % k) { factor } else { 1.0 });
        let b = scaled(&[k, n], &|at| if at % n == n - 1 && is_scaled(at / n) { factor } else { 1.0 });
        for pair in [[&a, &scaled(&[k, n], &|_| other)], [&scaled(&[m, k], &|_| other), &b]] {
            check(&computed(|| ops::matmul(pair[0], pair[1])), pair, |_, sum| sum);
        }
    }
}

#[test]
fn windows_of_pixels_are_rows() {
    for (size, stride, side) in [(1, 1, 17), (3, 2, 35)] {
        let x = arranged(1, &[1, 90, side, side], DType::F32, ChannelsLast);
        let (weight, padding) = (random(2, &[280, 90, size, size], DType::F32), [size as i64 / 2; 2]);
        let how = || Convolution {
            stride: std::slice::from_ref(&stride),
            padding: [&padding; 2],
            kernel_dilation: &[1],
            input_dilation: &[1],
            groups: 1,
            flip: false,
        };
        let convolve = |dtype| {
            ops::convolve(&ops::cast(&x, dtype)?, &ops::cast(&weight, dtype)?, how(), Epilogue::default())
        };
        let (results, expected) = (computed(|| convolve(DType::F32)), values(&convolve(DType::F64).unwrap()));
        assert!(
            results.len() == expected.len()
                && results.iter().zip(expected).all(|(got, want)| (got - want).abs() < 2e-4)
        );
    }
}
