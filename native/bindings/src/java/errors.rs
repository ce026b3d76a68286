//! Turns errors and panics into Java exceptions, so that neither crosses the boundary.

use super::codes::{Code, Failure};
use super::load::PACKAGE;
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
    throw_as(env, kind(error), error);
    R::default()
}

fn kind(error: &Error) -> Failure {
    match error {
        Error::Broadcast { .. }
        | Error::Axis { .. }
        | Error::Index { .. }
        | Error::DType { .. }
        | Error::Invalid { .. } => Failure::Argument,
        Error::Trace(_) => Failure::State,
        Error::StaleHandle(_) => Failure::StaleHandle,
        Error::OutOfMemory { .. } => Failure::OutOfMemory,
        Error::NoDerivative { .. } | Error::Device { .. } | Error::File { .. } | Error::Internal(_) => {
            Failure::Engine
        }
    }
}

/// Does nothing if an exception is already pending, since that one, such as an OutOfMemoryError, is the real cause.
#[cold]
pub(super) fn throw_as(env: &mut JNIEnv, kind: Failure, error: &Error) {
    if env.exception_check().unwrap_or(true) {
        return;
    }
    // If either call fails, the JVM has an exception of its own pending.
    if let Ok(message) = env.new_string(failure::message(error)) {
        let class = format!("{}/Failures", PACKAGE.lock());
        let arguments = [kind.code().into(), (&message).into()];
        let _ = env.call_static_method(class, "raise", "(ILjava/lang/String;)V", &arguments);
    }
}

/// A failed JNI call as an [`Error`].
pub(super) fn jni_error(error: jni::errors::Error) -> Error {
    match error {
        jni::errors::Error::NullPtr(_) => corten::invalid!("argument", "cannot be null"),
        other => Error::Internal(other.to_string()),
    }
}
