//! Regenerated connections: against their dense matrix, their statistics and pinned values.

use crate::common::{arranged, arrangement, assert_close, float, on_every_isa, random, seeded, size, values};
use corten::events::{Connectivity, Side, WeightLaw, Wiring};
use corten::{BinaryOp, DType, Tensor, ops};
use proptest::prelude::*;
use proptest::sample::select;

/// Its weights are 1, from 1 to 2, or normal around 1 with a sigma of 2.
fn matrix(wiring: Wiring) -> Connectivity<'static> {
    Connectivity { wiring, parameters: [1.0.into(), 2.0.into()] }
}

fn by_rows(outputs: usize, inputs: usize, probability: f64, seed: u64, law: WeightLaw) -> Wiring {
    Wiring { outputs, inputs, probability, seed, law, streams: Side::Outputs }
}

fn dense(wiring: Wiring) -> Vec<f64> {
    values(&matrix(wiring).to_dense().unwrap())
}

fn wiring() -> impl Strategy<Value = Wiring> {
    let shape = prop_oneof![
        (0..4usize, 0..4usize),
        (size(80), size(80)),
        (size(9), 1000..3500usize),
        (1000..3500usize, size(9))
    ];
    let probability = select(&[0.0, 0.002, 0.05, 0.3, 0.9, 1.0]);
    (shape, probability, any::<u64>(), select(WeightLaw::ALL), select(Side::ALL)).prop_map(
        |((outputs, inputs), probability, seed, law, streams)| Wiring {
            outputs,
            inputs,
            probability,
            seed,
            law,
            streams,
        },
    )
}

/// Keeps the values above a threshold.
fn thinned(x: &Tensor, threshold: f64) -> Tensor {
    ops::select(&ops::binary(BinaryOp::Gt, x, threshold).unwrap(), x, 0).unwrap()
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn products_are_those_of_the_dense_matrix(
        wiring in wiring(), rows in select(&[1usize, 1, 2, 5, 19]), dtype in float(), how in arrangement(),
        threshold in select(&[None, Some(0.0), Some(1.9)]), events: bool,
    ) {
        let x = arranged(wiring.seed, &[rows, wiring.inputs], dtype, how);
        let x = threshold.map_or(x.clone(), |threshold| thinned(&x, threshold));
        let one = Tensor::scalar(1, dtype.compute()).unwrap();
        let weights = values(&Connectivity { wiring, parameters: [(&one).into(), 2.0.into()] }.to_dense().unwrap());
        let signals: Vec<f64> = values(&x).into_iter().map(|x| if events { f64::from(x != 0.0) } else { x }).collect();
        let terms = |at: usize| {
            let (signals, weights) = (&signals[at / wiring.outputs * wiring.inputs..], &weights[at % wiring.outputs * wiring.inputs..]);
            signals.iter().zip(weights).take(wiring.inputs).map(|(x, weight)| x * weight)
        };
        let expected: Vec<f64> = (0..rows * wiring.outputs).map(|at| terms(at).sum()).collect();
        let scale = (0..expected.len()).map(|at| terms(at).map(f64::abs).sum()).fold(0.0, f64::max);
        on_every_isa(
            || if events { matrix(wiring).multiply_events(&x) } else { matrix(wiring).multiply(&x) },
            |product| {
                assert_eq!((product.dtype(), product.shape()), (dtype, &[rows, wiring.outputs][..]));
                assert_close(product, &expected, 2.0 * scale)
            },
        );
    }

    #[test]
    fn a_row_has_the_same_bits_alone_and_in_a_batch(wiring in wiring(), rows in select(&[3usize, 17, 100]), threshold in -2.0..2.0) {
        let x = thinned(&random(wiring.seed, &[rows, wiring.inputs], DType::F32), threshold);
        let last = |x: &Tensor| ops::take(x, &Tensor::scalar(rows as i64 - 1, DType::I64).unwrap(), Some(0));
        let inhibitory = Connectivity { wiring, parameters: [(-1.0).into(), 2.0.into()] };
        let bits = |x: &Tensor| values(x).into_iter().map(f64::to_bits).collect::<Vec<_>>();
        let alone = bits(&inhibitory.multiply(&last(&x).unwrap()).unwrap());
        on_every_isa(|| last(&inhibitory.multiply(&x)?), |row| assert_eq!(bits(row), alone));
    }

    #[test]
    fn a_transpose_has_the_same_synapses(wiring in wiring()) {
        let turned = ops::transpose(&matrix(wiring.transposed()).to_dense().unwrap(), None).unwrap();
        prop_assert_eq!(values(&turned), dense(wiring));
    }
}

#[test]
fn seeds_keep_their_meaning() {
    // Never change these: saved seeds depend on them. Each spans several segments, with a digest for each law.
    let pinned: [(u64, f64, usize, [u64; 3]); 3] = [
        (0, 0.3, 3_000, [0x5df3_ecf0_a5fa_42a9, 0x3c54_bb80_a119_8b72, 0xb43_4f51_6051_9230]),
        (42, 0.01, 40_000, [0xe8bd_cf9b_579e_7055, 0x3662_aaad_ff50_ce5f, 0x5757_f666_9b8d_0709]),
        (u64::MAX, 0.0001, 600_000, [0x6e28_6db7_c19b_b958, 0xc0c1_df26_9a39_77b2, 0x8417_9c64_6b48_710f]),
    ];
    for (seed, probability, inputs, digests) in pinned {
        for (&law, expected) in WeightLaw::ALL.iter().zip(digests) {
            let wiring = by_rows(3, inputs, probability, seed, law);
            let digest = |rows: &Tensor| {
                let synapses =
                    (0u64..).zip(rows.to_vec::<f32>().unwrap()).filter(|&(_, weight)| weight != 0.0);
                let words = synapses.flat_map(|(place, weight)| [place, weight.to_bits().into()]);
                assert_eq!(
                    words.fold(0u64, |sum, word| sum.wrapping_mul(31).wrapping_add(word)),
                    expected,
                    "{wiring:?}"
                );
            };
            let each_row =
                Tensor::from_slice(&[1f32, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0], &[3, 3]).unwrap();
            digest(&matrix(wiring).to_dense().unwrap());
            on_every_isa(|| matrix(wiring.transposed()).multiply_events(&each_row), digest);
        }
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[track_caller]
fn assert_plausible(what: &str, found: f64, expected: f64, standard_error: f64) {
    assert!(
        (found - expected).abs() <= 4.5 * standard_error,
        "{what} is {found}, not {expected} ± {standard_error}"
    );
}

#[test]
fn degrees_are_binomial_on_both_sides() {
    for (probability, outputs, inputs) in [
        (0.3, 2000, 2500),
        (0.7, 1500, 1100),
        (0.999, 3000, 300),
        (0.01, 3000, 40_000),
        (2e-5, 20_000, 600_000),
    ] {
        let wiring = by_rows(outputs, inputs, probability, 7, WeightLaw::Constant);
        for wiring in [wiring, wiring.transposed()] {
            let everyone = Tensor::from_slice(&vec![1f32; wiring.inputs], &[wiring.inputs]).unwrap();
            let degrees = values(&matrix(wiring).multiply_events(&everyone).unwrap());
            let (count, expected) = (degrees.len() as f64, wiring.inputs as f64 * probability);
            let variance = expected * (1.0 - probability);
            let kurtosis = 3.0 + (1.0 - 6.0 * probability * (1.0 - probability)) / variance;
            assert_plausible(
                "the mean degree",
                mean(degrees.iter().copied()),
                expected,
                (variance / count).sqrt(),
            );
            let spread = mean(degrees.iter().map(|degree| (degree - expected).powi(2)));
            assert_plausible("its variance", spread, variance, variance * ((kurtosis - 1.0) / count).sqrt());
            // The first place of a line is as likely as any other.
            assert_plausible("the first degree", degrees[0], expected, variance.sqrt());
        }
    }
}

#[test]
fn neighbouring_places_rows_segments_and_seeds_are_independent() {
    let (inputs, probability) = (4096, 0.3);
    let centered = |seed| -> Vec<f64> {
        let synapses = dense(by_rows(250, inputs, probability, seed, WeightLaw::Constant));
        synapses.iter().map(|x| (x - probability) / (probability * (1.0 - probability)).sqrt()).collect()
    };
    let (first, second) = (centered(0), centered(1));
    for (other, shifts) in [(&first, [1, 2, 1024, inputs]), (&second, [0, 1, 1024, inputs])] {
        for shift in shifts {
            let correlation = mean(first[shift..].iter().zip(other).map(|(a, b)| a * b));
            assert_plausible("a correlation", correlation, 0.0, (first.len() as f64).powf(-0.5));
        }
    }
}

#[test]
fn weights_have_the_moments_of_their_law() {
    // The moments from the first to the eighth of the standardized weights.
    let uniform =
        (WeightLaw::Uniform, 1.5, 12f64.powf(-0.5), [0.0, 1.0, 0.0, 1.8, 0.0, 27.0 / 7.0, 0.0, 9.0]);
    let normal = (WeightLaw::Normal, 1.0, 2.0, [0.0, 1.0, 0.0, 3.0, 0.0, 15.0, 0.0, 105.0]);
    let synapses = dense(by_rows(500, 3000, 0.4, 3, WeightLaw::Constant));
    let places: Vec<usize> = (0..synapses.len()).filter(|&at| synapses[at] != 0.0).collect();
    let error = (places.len() as f64).powf(-0.5);
    for (law, center, sigma, moments) in [uniform, normal] {
        let all = dense(by_rows(500, 3000, 0.4, 3, law));
        assert!(all.iter().zip(&synapses).all(|(weight, synapse)| *weight == 0.0 || *synapse == 1.0));
        let noise: Vec<f64> = places.iter().map(|&at| (all[at] - center) / sigma).collect();
        for power in 1..=4 {
            let (found, expected): (f64, f64) =
                (mean(noise.iter().map(|z| z.powi(power as i32))), moments[power - 1]);
            assert_plausible(
                "a moment",
                found,
                expected,
                (moments[2 * power - 1] - expected * expected).sqrt() * error,
            );
        }
        assert_plausible("neighbours' correlation", mean(noise.windows(2).map(|z| z[0] * z[1])), 0.0, error);
        let with_gaps = places.windows(2).zip(&noise[1..]).map(|(at, z)| (at[1] - at[0]) as f64 * z);
        assert_plausible("the correlation with gaps", mean(with_gaps), 0.0, 3.2 * error);
    }
}

#[test]
fn probabilities_of_zero_and_one_are_exact() {
    for probability in [0.0, 1.0] {
        assert!(
            dense(by_rows(40, 3000, probability, 5, WeightLaw::Constant)).iter().all(|&x| x == probability)
        );
    }
    assert!(dense(by_rows(40, 3000, 1e-300, 5, WeightLaw::Constant)).iter().all(|&x| x == 0.0));
    for probability in [-0.1, 1.1, f64::NAN] {
        let error = matrix(by_rows(2, 2, probability, 5, WeightLaw::Constant)).to_dense().err().unwrap();
        assert!(error.to_string().contains("the probability must be from 0 to 1"));
    }
}
