//! Turns errors and panics into Java exceptions, so that neither crosses the boundary.

use crate::failure;
use corten::{Error, Result};
use jni::JNIEnv;
use std::panic::{self, AssertUnwindSafe};

#[inline]
pub(super) fn guard<'local, R: Default>(
    env: &mut JNIEnv<'local>,
    call: impl FnOnce(&mut JNIEnv<'local>) -> Result<R>,
) -> R {
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| call(env).unwrap_or_else(|error| throw(env, &error))));
    outcome.unwrap_or_else(|payload| throw(env, &failure::from_panic(&*payload)))
}

/// Returns the value that Java ignores when an exception is pending.
#[cold]
fn throw<R: Default>(env: &mut JNIEnv, error: &Error) -> R {
    let engine_exception = super::load::ENGINE_EXCEPTION.lock().clone();
    let class = match error {
        // DJL's batchifier catches this type, to explain which of a batch's inputs differ.
        Error::Invalid { op: "stack", .. } => &engine_exception,
        Error::Broadcast { .. }
        | Error::Axis { .. }
        | Error::Index { .. }
        | Error::DType { .. }
        | Error::Invalid { .. } => "java/lang/IllegalArgumentException",
        Error::StaleHandle(_) | Error::Trace(_) => "java/lang/IllegalStateException",
        Error::NoDerivative { .. }
        | Error::OutOfMemory { .. }
        | Error::Device { .. }
        | Error::File { .. }
        | Error::Internal(_) => &engine_exception,
    };
    // An exception that is already pending, such as an OutOfMemoryError, is the real cause. And if throwing
    // fails, the JVM has an exception of its own pending.
    if !env.exception_check().unwrap_or(true) {
        let _ = env.throw_new(class, failure::message(error));
    }
    R::default()
}

/// A failed JNI call as an [`Error`].
pub(super) fn jni_error(error: jni::errors::Error) -> Error {
    match error {
        jni::errors::Error::NullPtr(_) => corten::invalid!("argument", "cannot be null"),
        other => Error::Internal(other.to_string()),
    }
}
