//! Corten's tensors and operations.
//!
//! ```
//! use corten::{Tensor, ops};
//!
//! let rows = Tensor::from_slice(&[1f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let product = ops::matmul(&rows, &ops::transpose(&rows, None)?)?;
//! assert_eq!(product.to_vec::<f32>()?, [5.0, 11.0, 11.0, 25.0]);
//! # Ok::<(), corten::Error>(())
//! ```
#![forbid(unsafe_code)]

mod apply;
mod cell;
pub mod collector;
pub mod devices;
pub mod events;
pub mod files;
mod frozen;
mod host;
mod memory_order;
pub mod ops;
pub mod optimizer;
pub mod print;
pub mod profile;
mod program;
pub mod random;
pub mod sparse;
mod tensor;
pub mod transforms;

pub use cell::Cell;
pub use corten_base::{
    BinaryOp, Bool, Complex32, DType, Device, Dims, Element, Error, Grid, Kind, Optimizer, Place, ReduceOp,
    Result, Scalar, UnaryOp, UpdateRule, bf16, ensure, f16, invalid, shape,
};
pub use tensor::Tensor;

/// Settings and statistics that hold for the whole process.
pub mod runtime {
    pub use corten_cpu::Isa;
    pub use corten_cpu::memory::{
        Account, cached_bytes, check_room, limit as memory_limit, live_bytes, out_of_memory, peak_bytes,
        release_cache, reset_peak, set_limit as set_memory_limit,
    };
    pub use corten_cpu::threads::{count as threads, each as in_parallel, set_count as set_threads};
    pub use corten_cuda::{Gpu, allow_tf32, device_count as gpu_count, is_tf32_allowed, set_kernel_cache};
}
