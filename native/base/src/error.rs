use crate::shape::Tuple;
use crate::{DType, Device};
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every message names the operation, the values it was given and the rule they break.
#[derive(Debug, thiserror::Error)]
// With a one-byte tag, every `Result` is moved in unaligned pieces, which stalls small operations.
#[repr(u64)]
pub enum Error {
    #[error("{op}: cannot broadcast {} with {}", Tuple(.left), Tuple(.right))]
    Broadcast { op: &'static str, left: Box<[usize]>, right: Box<[usize]> },

    #[error("{op}: axis {axis} is out of range for rank {rank}")]
    Axis { op: &'static str, axis: i64, rank: usize },

    #[error("{op}: index {index} is out of range for an axis of size {size}")]
    Index { op: &'static str, index: i64, size: usize },

    #[error("{op}: needs {expected}, not {dtype}")]
    DType { op: &'static str, dtype: DType, expected: &'static str },

    #[error("{op}: {reason}")]
    Invalid { op: &'static str, reason: String },

    #[error("handle {0:#x} names no live array: it was closed, or never existed")]
    StaleHandle(u64),

    /// A transform or a gradient collector was used against its rules.
    #[error("{0}")]
    Trace(String),

    #[error(
        "{op}: has no derivative with respect to {operand}; pass it through stopGradient to treat it as a constant"
    )]
    NoDerivative { op: &'static str, operand: &'static str },

    /// The figures are the live, cached and peak bytes. `bytes` is zero if a library did not say what it wanted.
    #[error("cannot allocate {}: {cause}, with {} live, {} cached and {} peak bytes", amount(*.bytes), .figures[0], .figures[1], .figures[2])]
    OutOfMemory { bytes: u128, cause: Box<str>, figures: Box<[usize; 3]> },

    #[error("{device} is not available: {reason}")]
    Device { device: Device, reason: String },

    #[error("{}: {reason}", .path.display())]
    File { path: PathBuf, reason: String },

    #[error("internal error in Corten: {0}")]
    Internal(String),
}

fn amount(bytes: u128) -> String {
    if bytes == 0 { "memory".into() } else { format!("{bytes} bytes") }
}

/// Builds an [`Error::Invalid`] from an operation name and a formatted reason.
#[macro_export]
macro_rules! invalid {
    ($op:expr, $($reason:tt)+) => {
        $crate::Error::Invalid { op: $op, reason: format!($($reason)+) }
    };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $op:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($op, $($reason)+));
        }
    };
}
