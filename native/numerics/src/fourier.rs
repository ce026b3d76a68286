use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};
use std::cell::RefCell;
use std::sync::Arc;

thread_local! {
    /// The last plan, since planning costs more than one transform and lengths tend to repeat.
    static LAST: RefCell<Option<((usize, bool), Fourier)>> = const { RefCell::new(None) };
}

/// An unscaled transform of one length.
#[derive(Clone)]
pub struct Fourier(Arc<dyn Fft<f32>>);

impl Fourier {
    pub fn new(len: usize, inverse: bool) -> Fourier {
        LAST.with_borrow_mut(|last| {
            last.take_if(|(key, _)| *key != (len, inverse));
            let (_, plan) = last.get_or_insert_with(|| {
                let mut planner = FftPlanner::new();
                let plan =
                    if inverse { planner.plan_fft_inverse(len) } else { planner.plan_fft_forward(len) };
                ((len, inverse), Fourier(plan))
            });
            plan.clone()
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
