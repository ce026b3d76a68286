//! The vocabulary that every other crate shares: dtypes, layouts, errors and the list of primitives.
#![forbid(unsafe_code)]

mod chain;
mod device;
mod dtype;
mod element;
mod elementwise;
mod epilogue;
mod error;
mod infer;
mod layout;
mod optimizer;
mod place;
mod primitive;
pub mod shape;
mod windows;
mod wiring;

pub use chain::{Chain, Link};
pub use device::Device;
pub use dtype::{DType, Kind};
pub use element::{Bool, Element, Scalar};
pub use elementwise::{BinaryOp, UnaryOp};
pub use epilogue::{Epilogue, Finish};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use infer::{Type, Typed, Types};
pub use layout::{Layout, Span, Strides};
pub use num_complex::Complex32;
pub use optimizer::{Optimizer, UpdateRule};
pub use place::{Place, Sharding, Split};
pub use primitive::{
    AttentionOp, Factor, Gates, Law, LinearOp, Primitive, Quantization, Ramp, ReduceOp, Reduction,
    Requirement, RopeOp, Spans, ViewOp,
};
pub use shape::Dims;
pub use windows::{ConvolutionOp, Grid, PoolOp, Slide, Term};
pub use wiring::{Side, WeightLaw, Wiring};
