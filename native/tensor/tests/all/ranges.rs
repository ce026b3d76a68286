//! Folds and normalizations of values at the ends of their dtype's range, against float64 arithmetic.

use crate::common::*;
use corten::ops::{self, Over, Scan};
use corten::{DType, ReduceOp, Tensor};
use proptest::prelude::*;

/// The lines of a matrix along an axis.
fn lines(x: &Tensor, axis: i64) -> Vec<Vec<f64>> {
    let moved = ops::move_axis(x, axis, -1).unwrap();
    values(&moved).chunks(moved.shape()[1]).map(<[f64]>::to_vec).collect()
}

fn mean(terms: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = terms.len() as f64;
    terms.sum::<f64>() / count
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn each_line_keeps_its_own_size(
        seed: u64, (rows, columns) in (size(150), size(1100)), axis in 0..2i64, is_transposed: bool,
        dtype in prop::sample::select(&[DType::F32, DType::BF16]),
    ) {
        let mut units = [1, 1];
        units[1 - axis as usize] = [rows, columns][1 - axis as usize];
        let units = Tensor::from_fn(&units, |at| [1e37, 1.0, 1e-30, 0.0][(at + seed as usize % 4) % 4]).unwrap();
        let x = ops::cast(&ops::mul(&random(seed, &[rows, columns], DType::F64), &units).unwrap(), dtype).unwrap();
        let turned = |x: &Tensor| ops::transpose(x, None).unwrap();
        let x = if is_transposed { turned(&ops::copy(&turned(&x)).unwrap()) } else { x };
        let (lines, axes) = (lines(&x, axis), [axis]);
        let over = Over::axes(&axes);
        let each = |statistic: fn(&[f64]) -> f64| {
            let (lines, units) = (&lines, values(&units));
            move |actual: &Tensor| {
                for (at, line) in (0..).zip(lines) {
                    let own = ops::take(actual, &Tensor::scalar(at, DType::I64).unwrap(), None).unwrap();
                    assert_close(&own, &[statistic(line)], units[at as usize]);
                }
            }
        };
        on_every_isa(|| ops::mean(&ops::unary(corten::UnaryOp::Abs, &x)?, over), each(|line| mean(line.iter().map(|x| x.abs()))));
        on_every_isa(|| ops::variance(&x, over, 0, true), each(|line| {
            let centre = mean(line.iter().copied());
            mean(line.iter().map(|x| (x - centre).powi(2))).sqrt()
        }));
    }

    #[test]
    fn scans_match_float64(
        seed: u64, shape in (size(40), prop_oneof![size(70), Just(4100)]), dtype in float(), how in arrangement(),
        axis in 0..2i64, reverse: bool, inclusive: bool,
    ) {
        let x = arranged(seed, &[shape.0, shape.1], dtype, how);
        let running = |mut line: Vec<f64>| {
            let (mut total, len) = (0.0, line.len());
            for at in (0..len).map(|at| if reverse { len - 1 - at } else { at }) {
                let before = total;
                total += line[at];
                line[at] = if inclusive { total } else { before };
            }
            line
        };
        let expected: Vec<f64> = lines(&x, axis).into_iter().flat_map(running).collect();
        on_every_isa(
            || ops::move_axis(&ops::scan(ReduceOp::Sum, &x, Scan { reverse, inclusive, ..Scan::along(axis) })?, axis, -1),
            |actual| assert_close(actual, &expected, 1.0),
        );
    }
}

#[test]
fn long_counts_and_wide_one_hot_rows_have_every_element() {
    for dtype in [DType::I32, DType::F32, DType::F64] {
        let counts = ops::arange(0.into(), 20_001.into(), 1.into(), dtype).unwrap();
        assert_eq!(values(&counts), (0..20_001).map(f64::from).collect::<Vec<_>>());
    }
    let indices = Tensor::from_fn(&[3, 50], |at| at as i64 - 20).unwrap();
    let rows = ops::one_hot(&indices, 100, [5.into(), (-1).into()], DType::F32).unwrap();
    let expected = (0..15_000).map(|at| if at / 100 - 20 == at % 100 { 5.0 } else { -1.0 });
    assert_eq!((rows.shape(), values(&rows)), (&[3, 50, 100][..], expected.collect()));
}

#[test]
fn a_solution_that_fits_survives_huge_right_hand_sides() {
    for (dtype, huge) in [(DType::F32, 2f64.powi(127)), (DType::F64, 2f64.powi(1023))] {
        for (batch, pairs) in [(1, 1), (9, 1), (1, 12)] {
            let (len, element) =
                (2 * pairs, |row: usize, column: usize| if row % 2 + column % 2 == 2 { -1.0 } else { 1.0 });
            let in_pairs =
                |at: usize| f64::from(at / len % len / 2 == at % len / 2) * element(at / len, at % len);
            let a = ops::cast(&Tensor::from_fn(&[batch, len, len], in_pairs).unwrap(), dtype).unwrap();
            let b = ops::cast(&Tensor::from_fn(&[batch, len, 1], |at| [huge, -huge][at % 2]).unwrap(), dtype)
                .unwrap();
            assert_eq!(values(&ops::solve(&a, &b).unwrap()), [0.0, huge].repeat(batch * pairs));
        }
    }
}

#[test]
fn a_side_of_huge_and_tiny_values_is_not_scaled_up() {
    let a = Tensor::from_slice(&[2f32.powi(-17), 0.0, 0.0, 1.0], &[2, 2]).unwrap();
    let b = Tensor::from_slice(&[2f32.powi(100), f32::MIN_POSITIVE], &[2, 1]).unwrap();
    assert_eq!(values(&ops::solve(&a, &b).unwrap()), [2f64.powi(117), f32::MIN_POSITIVE.into()]);
}
