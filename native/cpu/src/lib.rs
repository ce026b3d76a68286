//! Corten's CPU back end: SIMD kernels, threads and the buffer pool.
//!
//! Kernels read strided [`View`]s and fill one row-major [`Output`]. [`run`] picks the kernel for a primitive.

#[macro_use]
mod isa;
#[macro_use]
mod number;
#[macro_use]
mod totals;

mod attention;
mod balance;
mod batch_norm;
mod convert;
mod copy;
mod elementwise;
mod events;
mod extreme;
mod gemm;
mod index;
mod math;
mod matrix;
pub mod memory;
mod normalize;
mod numerics;
mod optimizer;
mod random;
mod reader;
mod reduce;
mod rope;
mod rows;
mod run;
mod scan;
mod simd;
mod softmax;
mod sort;
mod stream;
pub mod threads;
mod topk;
mod transpose;
mod view;
mod windows;

pub use elementwise::{Fused, small_binary};
pub use isa::Isa;
pub use optimizer::update;
pub use reduce::reduce_fused;
pub use run::{run, run_in_place};
pub use view::{Output, View};
