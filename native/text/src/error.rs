use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {reason}")]
    Damaged { file: &'static str, reason: String },

    /// The files are sound, but ask for something that Corten lacks.
    #[error("{0}")]
    Unsupported(String),

    #[error("{0}")]
    Input(String),
}

pub(crate) fn damaged(file: &'static str, reason: impl Display) -> Error {
    Error::Damaged { file, reason: reason.to_string() }
}

/// The `tokenizers` crate trusts its files, and panics on many faults in them.
pub(crate) fn caught<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> tokenizers::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Err(text.or_else(|| payload.downcast_ref().copied()).unwrap_or("it failed").into())
    })
}
