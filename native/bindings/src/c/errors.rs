//! Turns errors and panics into a status, and a message for the calling thread.

use crate::failure;
use corten::{Error, Result};
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};

/// How a call ended.
#[repr(i32)]
pub enum Status {
    Ok,
    /// A bad shape, axis, index, dtype or name, or a null pointer.
    InvalidArgument,
    /// An array that was freed, or never existed.
    InvalidHandle,
    OutOfMemory,
    /// A device that is missing or has failed.
    DeviceError,
    OtherError,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The message of this thread's latest failure, in UTF-8, or "". It lasts until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn corten_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub(super) fn guard(call: impl FnOnce() -> Result<()>) -> Status {
    let error = match panic::catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(error)) => error,
        Err(payload) => failure::from_panic(&*payload),
    };
    let message = CString::new(failure::message(&error).replace('\0', " ")).unwrap_or_default();
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    match error {
        Error::Broadcast { .. }
        | Error::Axis { .. }
        | Error::Index { .. }
        | Error::DType { .. }
        | Error::Invalid { .. } => Status::InvalidArgument,
        Error::StaleHandle(_) => Status::InvalidHandle,
        Error::OutOfMemory { .. } => Status::OutOfMemory,
        Error::Device { .. } => Status::DeviceError,
        Error::Trace(_) | Error::NoDerivative { .. } | Error::File { .. } | Error::Internal(_) => {
            Status::OtherError
        }
    }
}
