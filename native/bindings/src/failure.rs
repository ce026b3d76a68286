//! What both faces do with a failure before their callers see it.

use corten::Error;
use std::any::Any;

pub(crate) fn from_panic(payload: &dyn Any) -> Error {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    Error::Internal(text.unwrap_or("a panic without a message").into())
}

pub(crate) fn message(error: &Error) -> String {
    match error {
        Error::OutOfMemory { .. } => format!("{error}, and {} live arrays", crate::registry::live_count()),
        _ => error.to_string(),
    }
}
