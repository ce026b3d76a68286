//! ONNX models: read from a file, rewritten once without knowing any shapes, and run through ordinary operations.

/// An error about a node, whose name the caller adds.
macro_rules! bad {
    ($($reason:tt)+) => { corten::invalid!($crate::OP, $($reason)+) };
}

macro_rules! need {
    ($condition:expr, $($reason:tt)+) => {{ corten::ensure!($condition, $crate::OP, $($reason)+); }};
}

const OP: &str = "onnx";

mod file;
mod graph;
mod model;
mod operators;
mod parameters;
mod passes;
mod plan;
mod port;
mod print;
mod resolve;
mod value;

pub use file::data_files;
pub use model::Model;
pub use parameters::{Parameter, Role};
pub use passes::Precision;
pub use port::{Port, Size};
pub use value::{Element, Text, Value};

fn of_file(path: &std::path::Path, error: corten::Error) -> corten::Error {
    match error {
        corten::Error::OutOfMemory { .. } => error,
        other => corten::Error::File { path: path.into(), reason: reason(&other) },
    }
}

/// An error's message, without this crate's name in front.
fn reason(error: &corten::Error) -> String {
    match error {
        corten::Error::Invalid { op: OP, reason } => reason.clone(),
        other => other.to_string(),
    }
}
