//! Corten's boundary with other languages: the handle registry, with JNI and a C API on top of it.

mod c;
mod failure;
mod java;
mod registry;
mod slot;
mod sync;
