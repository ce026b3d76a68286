//! Long FFTs, from rustfft.
//!
//! That library is generic and slow to compile. Fixing its types here, in a crate that rarely changes, keeps that cost
//! out of ordinary rebuilds.
#![forbid(unsafe_code)]

use num_complex::Complex32;
use rustfft::{Fft, FftDirection, FftPlanner};
use std::cell::RefCell;
use std::sync::Arc;

/// Enough for both directions along two axes.
const KEPT: usize = 4;

/// A longer plan is kept only until another is made, since its tables are large.
const LONGEST_KEPT: usize = 1 << 16;

thread_local! {
    /// The latest plans come last. Planning costs more than one transform, and lengths tend to repeat.
    static PLANS: RefCell<Vec<Fourier>> = const { RefCell::new(Vec::new()) };
}

/// An unscaled transform of one length.
#[derive(Clone)]
pub struct Fourier(Arc<dyn Fft<f32>>);

impl Fourier {
    pub fn new(len: usize, inverse: bool) -> Fourier {
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        PLANS.with_borrow_mut(|plans| {
            let known =
                plans.iter().position(|plan| (plan.0.len(), plan.0.fft_direction()) == (len, direction));
            let plan = known.map(|at| plans.remove(at)).unwrap_or_else(|| {
                plans.retain(|plan| plan.0.len() <= LONGEST_KEPT);
                plans.drain(..plans.len().saturating_sub(KEPT - 1));
                Fourier(FftPlanner::new().plan_fft(len, direction))
            });
            plans.push(plan.clone());
            plan
        })
    }

    pub fn scratch_len(&self) -> usize {
        self.0.get_inplace_scratch_len()
    }

    #[inline(never)]
    pub fn transform(&self, row: &mut [Complex32], scratch: &mut [Complex32]) {
        self.0.process_with_scratch(row, scratch);
    }
}
