//! The shared library. Cargo starts a crate that links only when all others are finished, so the bindings are a crate
//! of their own, which compiles beside the kernels.

extern crate corten_bindings;
