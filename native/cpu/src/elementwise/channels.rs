//! Batch normalization with known moments, as three numbers for each channel.

use crate::View;
use crate::math::number::Real;
use crate::memory::Scratch;
use corten_base::{Element, Result};

/// The spread is a standard deviation if it is the batch's own, whose variance might not fit.
pub(crate) fn gain<T: Real>(spread: T, own_moments: bool, epsilon: f64) -> f64 {
    match (spread.cast::<f64>(), own_moments) {
        (variance, false) => (variance + epsilon).sqrt().recip(),
        (deviation @ 1e-150..1e150, true) => (deviation * deviation + epsilon).sqrt().recip(),
        (deviation, true) => deviation.hypot(epsilon.sqrt()).recip(),
    }
}

/// For `(value / 2 - half_mean) × factor + shift`. It subtracts halves, which cannot overflow.
pub(crate) struct Standardizing<T>(Scratch<T>);

impl<T: Real> Standardizing<T> {
    /// From each channel's scale, shift, mean and spread. Its numbers stand `copies` times in a row.
    pub fn new(statistics: &[View], own_moments: bool, epsilon: f64, copies: usize) -> Result<Self> {
        let dense = statistics.iter().map(|each| each.dense::<T>()).collect::<Result<Vec<_>>>()?;
        let [scales, shifts, means, spreads] = [0, 1, 2, 3].map(|at| dense[at].values());
        let len = scales.len() * copies;
        let mut all = Scratch::new(3 * len)?;
        for at in 0..scales.len() {
            let factor = (2.0 * gain(spreads[at], own_moments, epsilon)).cast::<T>() * scales[at];
            for (term, value) in [means[at] * 0.5f32.cast(), factor, shifts[at]].into_iter().enumerate() {
                all[term * len + at * copies..][..copies].fill(value);
            }
        }
        Ok(Standardizing(all))
    }

    /// The half means, the factors and the shifts.
    #[inline(always)]
    pub fn terms(&self) -> [&[T]; 3] {
        let len = self.0.len() / 3;
        [&self.0[..len], &self.0[len..2 * len], &self.0[2 * len..]]
    }
}
