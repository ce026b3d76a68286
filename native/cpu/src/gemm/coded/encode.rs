//! Choosing the codes and numbers of a weight. The rows of a panel are the lanes, so nothing is summed across those.

use super::format::{Format, GROUP, Group, PANEL, Scales};
use crate::View;
use crate::arrays::reader::Reader;
use crate::math::scalar::nearest_whole;
use corten_base::{DType, Result, f16};

type Lanes = [f32; PANEL];

/// How many levels more or fewer than there are a group's range is spread over. Clipping its ends makes the steps
/// finer for the rest, and each trial's scale and offset are then fitted again by least squares.
const TRIALS: [f32; 12] = [0.0, -0.9, -0.6, -0.3, 0.2, 0.4, 0.6, 0.8, 1.0, 1.3, 1.6, 2.0];

/// Writes a float matrix in a format whose scales are not nested.
pub fn encode(values: View, format: Format, weight: &mut [u8]) -> Result<()> {
    let (rows, depth) = (values.shape()[0], values.width());
    assert!(format.scales != Scales::Nested && format.divides(depth));
    super::fill(format, depth, weight, |first, mut panel| {
        let (count, mut reader) = (PANEL.min(rows - first), Reader::new(values, DType::F32));
        let block: &[f32] = reader.read(first * depth, count * depth)?;
        for group in 0..depth / GROUP {
            let mut turned = [[0.0; PANEL]; GROUP];
            for (row, values) in block.chunks_exact(depth).enumerate() {
                turned
                    .iter_mut()
                    .zip(&values[group * GROUP..])
                    .for_each(|(lanes, &value)| lanes[row] = value);
            }
            let (numbers, codes) = dispatch!(_simd => choose(&turned, format));
            for row in 0..count {
                let own = Group {
                    codes: codes.map(|lanes| lanes[row] as u8),
                    numbers: numbers.map(|lanes| lanes[row]),
                };
                panel.set_group(row, group, &own);
            }
        }
        Ok(())
    })
}

/// Writes codes that are chosen already, a byte each. Every group has the bits of a float16 scale and offset.
pub fn lay_out(
    codes: &[u8],
    numbers: &[[u16; 2]],
    (format, depth): (Format, usize),
    weight: &mut [u8],
) -> Result<()> {
    let (groups, all) = (depth / GROUP, codes.as_chunks::<GROUP>().0);
    super::fill(format, depth, weight, |first, mut panel| {
        let own = all.iter().zip(numbers).skip(first * groups).take(PANEL * groups);
        for (at, (&codes, &numbers)) in own.enumerate() {
            panel.set_group(at / groups, at % groups, &Group { codes, numbers });
        }
        Ok(())
    })
}

#[inline(always)]
fn lanes(value: impl Fn(usize) -> f32) -> Lanes {
    let mut all = [0.0; PANEL];
    for (lane, own) in all.iter_mut().enumerate() {
        *own = value(lane);
    }
    all
}

#[inline(always)]
fn ratio(a: f32, b: f32) -> f32 {
    if b == 0.0 { 0.0 } else { a / b }
}

/// The nearest level from `low` to `high`.
#[inline(always)]
fn level(x: f32, [low, high]: [f32; 2]) -> f32 {
    let x = if x > low { x } else { low };
    nearest_whole(if x < high { x } else { high })
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn choose(values: &[Lanes; GROUP], format: Format) -> ([[u16; PANEL]; 2], [[i32; PANEL]; GROUP]) {
    let (is_affine, count) = (format.scales == Scales::Affine, (1 << format.bits) as f32);
    let middle = if is_affine { 0.0 } else { count / 2.0 };
    let ends = [-middle, count - 1.0 - middle];
    let (mut low, mut high, mut squares) = (values[0], values[0], [0.0; PANEL]);
    for x in values {
        low = lanes(|at| if x[at] < low[at] { x[at] } else { low[at] });
        high = lanes(|at| if x[at] > high[at] { x[at] } else { high[at] });
        squares = lanes(|at| squares[at] + x[at] * x[at]);
    }
    // The symmetric levels reach one further below zero, so that end goes to the value of greatest size.
    let (span, levels) = match is_affine {
        true => (lanes(|at| high[at] - low[at]), count - 1.0),
        false => (lanes(|at| if high[at] > -low[at] { -high[at] } else { -low[at] }), middle),
    };
    let start = if is_affine { low } else { [0.0; PANEL] };
    let (mut scale, mut offset, mut best) = (lanes(|at| span[at] / levels), start, [0.0; PANEL]);
    // A large weight tends to matter more than its error alone says.
    let (typical, mut weights) = (lanes(|at| (squares[at] / GROUP as f32).sqrt()), *values);
    let [mut total, mut of_values] = [[0.0; PANEL]; 2];
    for (weight, x) in weights.iter_mut().zip(values) {
        *weight = lanes(|at| typical[at] + x[at].abs());
        (total, of_values) =
            (lanes(|at| total[at] + weight[at]), lanes(|at| of_values[at] + weight[at] * x[at]));
    }
    for extra in &TRIALS[..if format.bits < 8 { TRIALS.len() } else { 0 }] {
        let (density, shift) =
            (lanes(|at| ratio(levels + extra, span[at])), if is_affine { extra / 2.0 } else { 0.0 });
        let [mut of_codes, mut of_squares, mut of_products] = [[0.0; PANEL]; 3];
        for (x, weight) in values.iter().zip(&weights) {
            for at in 0..PANEL {
                let code = level((x[at] - start[at]) * density[at] - shift, ends);
                of_codes[at] += weight[at] * code;
                of_squares[at] += weight[at] * code * code;
                of_products[at] += weight[at] * code * x[at];
            }
        }
        for at in 0..PANEL {
            let (mean_code, mean) = match is_affine {
                true => (ratio(of_codes[at], total[at]), ratio(of_values[at], total[at])),
                false => (0.0, 0.0),
            };
            let covariance = of_products[at] - mean_code * of_values[at];
            let slope = ratio(covariance, of_squares[at] - mean_code * of_codes[at]);
            // What the fit takes off the weighted sum of squares.
            if slope * covariance > best[at] {
                (best[at], scale[at], offset[at]) = (slope * covariance, slope, mean - slope * mean_code);
            }
        }
    }
    // A value that is not finite spoils its group, and does not pass for a number.
    let scale = lanes(|at| if squares[at].is_finite() { scale[at] } else { f32::NAN });
    let numbers = [scale, offset].map(|all| all.map(f16::from_f32));
    let (density, offset) =
        (lanes(|at| ratio(1.0, numbers[0][at].to_f32())), lanes(|at| numbers[1][at].to_f32()));
    let mut codes = [[0; PANEL]; GROUP];
    for (codes, x) in codes.iter_mut().zip(values) {
        for at in 0..PANEL {
            codes[at] = (level((x[at] - offset[at]) * density[at], ends) + middle + 8_388_608.0).to_bits()
                as i32
                & 255;
        }
    }
    (numbers.map(|all| all.map(f16::to_bits)), codes)
}
