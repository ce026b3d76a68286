//! The synapses that a seed stands for. Users keep seeds, so no value that this file gives may ever change.
//!
//! A line is cut into segments, each with a counter-based stream of geometric gaps and of noise. The arithmetic is
//! integers and correctly rounded float32 operations, fused only where written, so every machine draws the same bits.

use corten_base::{WeightLaw, Wiring};
use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

/// Draws are made this many at a time.
pub(super) const LANES: usize = 16;

/// ln(1 + t) is t + t² times this polynomial, for 1 + t from √½ to √2. The highest power is first.
const LOGARITHM: [f32; 7] =
    [-0.100_086_43, 0.161_688_91, -0.172_635_63, 0.199_090_42, -0.249_694_94, 0.333_346_28, -0.500_003_7];

/// sin(πs) is s times this polynomial in s², for s from -½ to ½.
const SINE: [f32; 5] = [0.077_657_66, -0.598_291_3, 2.550_077_4, -5.167_710_3, std::f32::consts::PI];

/// The streams of one matrix.
#[derive(Clone, Copy)]
pub(super) struct Streams {
    key: u64,
    /// Of a segment.
    pub width: usize,
    /// Turns an exponential draw into a gap.
    stretch: f32,
}

impl Streams {
    pub fn new(wiring: Wiring) -> Streams {
        Streams { key: absorb(0, wiring.seed), width: wiring.segment_width(), stretch: wiring.stretch() }
    }

    #[inline(always)]
    pub fn stream(&self, line: usize, segment: usize) -> Stream {
        let key = absorb(absorb(self.key, line as u64), segment as u64);
        Stream {
            low: key as u32,
            high: (key >> 32) as u32,
            stretch: self.stretch,
            longest_step: (self.width + 1) as f32,
        }
    }
}

/// The output function of SplitMix64.
#[inline(always)]
fn absorb(key: u64, word: u64) -> u64 {
    let x = key.wrapping_add(word.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The synapses of one segment, by number.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    low: u32,
    high: u32,
    stretch: f32,
    longest_step: f32,
}

impl Stream {
    /// Each synapse has three draws: its gap, then two for its noise. The high bits are the well-mixed ones.
    #[inline(always)]
    fn bits(self, synapse: u32, draw: u32) -> u32 {
        let x = synapse.wrapping_mul(3).wrapping_add(draw).wrapping_mul(0x9e37_79b9).wrapping_add(self.low);
        let x = (x ^ x >> 16).wrapping_mul(0x21f0_aaad) ^ self.high;
        (x ^ x >> 15).wrapping_mul(0x735a_2d97)
    }

    /// How far a synapse is from the one before it: at least 1, and at most enough to leave the segment.
    #[inline(always)]
    pub fn step(self, synapse: u32) -> u32 {
        let step = exponential(self.bits(synapse, 0)).mul_add(self.stretch, 1.0);
        let step = if step < self.longest_step { step } else { self.longest_step };
        // SAFETY: the comparison leaves no NaN and nothing above 2¹⁸ + 1, and neither factor is negative. A checked
        // conversion is not vectorized.
        unsafe { step.to_int_unchecked::<i32>() as u32 }
    }

    #[inline(always)]
    pub fn noise(self, law: WeightLaw, synapse: u32) -> f32 {
        const STEP: f32 = 1.0 / (1 << 24) as f32;
        match law {
            WeightLaw::Constant => 0.0,
            WeightLaw::Uniform => (self.bits(synapse, 1) >> 8) as i32 as f32 * STEP,
            // By the method of Box and Muller.
            WeightLaw::Normal => {
                let angle = ((self.bits(synapse, 2) as i32 >> 8) as f32 + 0.5) * STEP;
                (2.0 * exponential(self.bits(synapse, 1))).sqrt() * (angle * polynomial(&SINE, angle * angle))
            }
        }
    }
}

/// -ln(1 - u) for a u strictly between 0 and 1. The difference is never rounded, since a small probability lives
/// in the low bits of a small u.
#[inline(always)]
fn exponential(bits: u32) -> f32 {
    const STEP: f32 = (1.0 - f32::EPSILON / 2.0) / (1u32 << 31) as f32;
    let u = ((bits >> 1) as i32 as f32).mul_add(STEP, 0.5 / (1u32 << 31) as f32);
    let exponent = ((1.0 - u).to_bits() as i32).wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let power = f32::from_bits((127i32.wrapping_sub(exponent) as u32) << 23);
    let t = (-u).mul_add(power, power - 1.0);
    (exponent as f32).mul_add(-LN_2, -(t * t).mul_add(polynomial(&LOGARITHM, t), t))
}

/// Takes the coefficients in pairs, which halves the chain of steps that wait for each other.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f32; N], x: f32) -> f32 {
    const { assert!(N % 2 == 1) };
    let (mut sum, square) = (coefficients[0], x * x);
    for [odd, even] in coefficients[1..].as_chunks().0 {
        sum = sum.mul_add(square, odd.mul_add(x, *even));
    }
    sum
}

#[cfg(test)]
mod tests {
    #[test]
    fn exponential_draws_are_accurate_from_end_to_end() {
        // These are the values of u that float32 holds exactly.
        for bits in (0..1 << 16).chain((1..u32::MAX >> 8).step_by(251).map(|high| high << 8)) {
            let u = ((bits >> 1) as f32 * (1.0 - f32::EPSILON / 2.0) + 0.5) / 2f32.powi(31);
            let (exact, drawn) = (-(-f64::from(u)).ln_1p(), f64::from(super::exponential(bits)));
            assert!((drawn / exact - 1.0).abs() < 5e-7, "{drawn} for {exact}");
        }
        assert!((16.0..17.0).contains(&super::exponential(u32::MAX)));
    }
}
