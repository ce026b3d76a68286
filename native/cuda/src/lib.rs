//! Corten's back end for NVIDIA GPUs. The driver, NVRTC and cuBLASLt are loaded at run time, so that one library
//! serves machines with and without them.
//!
//! Each GPU has one stream, so work runs in program order, and only a read by the host waits for it. A kernel is a
//! template in `kernels/`, compiled when it first meets a set of dtypes. [`run`] picks the kernel for a primitive.

mod array;
mod attention;
mod batch_norm;
mod blas;
mod bounds;
mod chain;
mod compiler;
mod contraction;
mod convolution;
mod epilogue;
mod events;
mod folds;
mod fourier;
mod gpu;
mod index;
mod launch;
mod layers;
mod map;
mod memory;
mod modules;
mod nvidia;
mod optimizer;
mod order;
mod products;
mod run;
mod scan;
mod scatter;
mod signature;
mod windows;

pub use array::Array;
pub use blas::{allow_tf32, is_tf32_allowed};
pub use chain::{can_fuse, run_chain};
pub use compiler::set_kernel_cache;
pub use folds::{can_reduce, reduce_chain};
pub use gpu::{Gpu, device_count};
pub use memory::Buffer;
pub use optimizer::update;
pub use products::take_refusal;
pub use run::{has_kernel, run, run_in_place};
