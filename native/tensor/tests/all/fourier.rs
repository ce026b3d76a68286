//! Fourier transforms, against their sums in float64.

use crate::common::*;
use corten::{DType, Tensor, ops};
use proptest::prelude::*;
use std::f64::consts::TAU;

/// Compares some frequencies of each row with their sums, and the way back with the row.
fn check_some(x: &Tensor, inverse: bool) {
    let (len, parts) = (x.shape()[x.rank() - 1], |x: &Tensor| ops::as_real(&ops::cast(x, DType::C64)?));
    let (n, given) = (len as i64, values(&parts(x).unwrap()));
    let picks = [0, 1, 17, len / 3, len / 2, len / 2 + 1, len - 18, len - 1];
    let (angle, scale) = if inverse { (TAU, (len as f64).recip()) } else { (-TAU, 1.0) };
    let mut expected = Vec::new();
    for (row, k) in given.chunks(2 * len).flat_map(|row| picks.map(|k| (row, k))) {
        let add = |[re, im]: [f64; 2], (at, x): (usize, &[f64])| {
            let (sin, cos) = (angle * (at * k % len) as f64 / len as f64).sin_cos();
            [re + x[0] * cos - x[1] * sin, im + x[0] * sin + x[1] * cos]
        };
        expected.extend(row.chunks(2).enumerate().fold([0.0; 2], add).map(|sum| sum * scale));
    }
    let picks = Tensor::from_slice(&picks.map(|k| k as i64), &[picks.len()]).unwrap();
    on_every_isa(
        || ops::fft(x, n, -1, inverse),
        |spectra| {
            assert_close(
                &parts(&ops::take(spectra, &picks, Some(-1)).unwrap()).unwrap(),
                &expected,
                2.0 * scale * (len as f64).sqrt(),
            );
            assert_close(&parts(&ops::fft(spectra, n, -1, !inverse).unwrap()).unwrap(), &given, 4.0);
        },
    );
    if x.dtype() == DType::F32 {
        on_every_isa(
            || ops::irfft(&ops::rfft(x, n, -1)?, n, -1),
            |again| assert_close(again, &values(x), 4.0),
        );
    }
}

fn drawn(shape: &[usize], is_complex: bool) -> Tensor {
    match is_complex {
        true => ops::as_complex(&random(1, &[shape, &[2]].concat(), DType::F32)).unwrap(),
        false => random(1, shape, DType::F32),
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_real_spectrum_is_its_sums(rows in 1..4usize, half in size(150), how in arrangement()) {
        let (len, x) = (2 * half, arranged(1, &[rows, 2 * half], DType::F32, how));
        let mut expected = Vec::new();
        for (row, k) in values(&x).chunks(len).flat_map(|row| (0..=half).map(move |k| (row, k))) {
            let sum = |wave: fn(f64) -> f64| (0..len).map(|at| row[at] * wave(-TAU * (at * k) as f64 / len as f64)).sum::<f64>();
            expected.extend([sum(f64::cos), sum(f64::sin)]);
        }
        let spectrum = || ops::rfft(&x, len as i64, -1);
        on_every_isa(|| ops::as_real(&spectrum()?), |parts| assert_close(parts, &expected, len as f64));
        on_every_isa(|| ops::irfft(&spectrum()?, len as i64, -1), |again| assert_close(again, &values(&x), 16.0));
    }

    #[test]
    fn gradients_of_real_transforms_are_their_adjoints(rows in 1..20usize, half in size(150), inverse: bool) {
        let len = 2 * half as i64;
        let transform = |x: &Tensor| match inverse {
            true => ops::irfft(&ops::as_complex(x)?, len, -1),
            false => ops::as_real(&ops::rfft(x, len, -1)?),
        };
        let x = random(1, &if inverse { vec![rows, half + 1, 2] } else { vec![rows, 2 * half] }, DType::F32);
        let y = transform(&x).unwrap();
        let g = random(2, y.shape(), DType::F32);
        let pullback = corten::transforms::vjp(|all: Vec<Tensor>| Ok(vec![transform(&all[0])?]), std::slice::from_ref(&x), &[0]).unwrap().1;
        let pulled = pullback.apply(&[Some(g.clone())]).unwrap().remove(0);
        let dot = |a: &Tensor, b: &Tensor| values(a).iter().zip(values(b)).map(|(a, b)| a * b).sum::<f64>();
        prop_assert!((dot(&y, &g) - dot(&x, &pulled)).abs() <= 1e-6 * (dot(&y, &y) * dot(&g, &g)).sqrt());
    }

    #[test]
    fn many_spectra_are_their_sums(rows in 8..40usize, len in prop_oneof![1..70usize, prop::sample::select(&[128usize, 202, 210, 400])],
                                   how in arrangement()) {
        let (x, n) = (arranged(1, &[rows, len], DType::F32, how), len as i64);
        let waves: Vec<(f64, f64)> = (0..len).map(|at| (-TAU * at as f64 / len as f64).sin_cos()).collect();
        let sums = |count: usize| {
            let mut all = Vec::new();
            for (row, k) in values(&x).chunks(len).flat_map(|row| (0..count).map(move |k| (row, k))) {
                let add = |[re, im]: [f64; 2], at: usize| [re + row[at] * waves[at * k % len].1, im + row[at] * waves[at * k % len].0];
                all.extend((0..len).fold([0.0; 2], add));
            }
            all
        };
        let (whole, half) = (sums(len), sums(len / 2 + 1));
        on_every_isa(|| ops::as_real(&ops::fft(&x, n, -1, false)?), |parts| assert_close(parts, &whole, len as f64));
        on_every_isa(|| ops::as_real(&ops::rfft(&x, n, -1)?), |parts| assert_close(parts, &half, len as f64));
        on_every_isa(|| ops::irfft(&ops::rfft(&x, n, -1)?, n, -1), |again| assert_close(again, &values(&x), 16.0));
        let pairs = arranged(2, &[rows, len, 2], DType::F32, Arrangement::Dense);
        let there_and_back = || ops::fft(&ops::fft(&ops::as_complex(&pairs)?, n, -1, false)?, n, -1, true);
        on_every_isa(|| ops::as_real(&there_and_back()?), |again| assert_close(again, &values(&pairs), 16.0));
    }

    #[test]
    fn a_few_rows_of_any_length(rows in 1..4usize, len in prop_oneof![65..700usize, (2..60usize).prop_map(|len| 48 * len)], flags: [bool; 2]) {
        check_some(&drawn(&[rows, len], flags[0]), flags[1]);
    }

    #[test]
    fn rows_that_lie_side_by_side(batch in 1..3usize, rows in 5..24usize, len in 18..150usize, flags: [bool; 2]) {
        check_some(&ops::swap_axes(&drawn(&[batch, len, rows], flags[0]), 1, 2).unwrap(), flags[1]);
    }
}

#[test]
fn long_rows_that_threads_share() {
    for (len, is_complex) in [(1 << 15, false), (16_411, true), (7 * 11 * 251, true)] {
        check_some(&drawn(&[len], is_complex), len % 7 == 0);
    }
}
