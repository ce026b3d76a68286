//! Corten's boundary with other languages: the handle registry, and the JNI exports on top of it.

mod java;
mod registry;
mod slot;
mod sync;
