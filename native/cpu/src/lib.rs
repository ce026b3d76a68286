//! Corten's CPU back end: SIMD kernels, threads and the buffer pool.
//!
//! Kernels read strided [`View`]s and fill row-major [`Output`]s. [`run`] picks the kernel for a primitive.

// Each module imports only those of the paragraphs above it.
#[macro_use]
mod simd;

pub mod threads;

#[macro_use]
mod math;
pub mod memory;

mod arrays;

mod elementwise;
mod events;
mod random;

mod folds;

mod gemm;
mod order;

mod layers;
mod numerics;
mod windows;

mod run;

pub use arrays::view::{Output, View};
pub use elementwise::optimizer::update;
pub use elementwise::{Activation, Fused, clip, make_finite, small_binary};
pub use folds::reduce::{reduce_fused, sum_sizes};
pub use gemm::{PackedWeight, coded, has_quick_bfloat16};
pub use layers::attention::step::Step as AttentionStep;
pub use layers::softmax_gradient::{SOFTMAX_GRADIENT_ROWS, softmax_gradient};
pub use run::{run, run_in_place};
pub use simd::isa::Isa;
pub use windows::pixels::{convolve_pixels, goes_back_by_pixels, prefers_pixels};
