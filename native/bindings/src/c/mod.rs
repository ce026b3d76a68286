//! The C face of the registry. cbindgen makes `include/corten.h` from these modules, comments and all.

// Every unsafe step here follows a pointer, and has one reason: the rule for pointers at the top of the header.
#![allow(unsafe_op_in_unsafe_fn)]

mod arrays;
mod convert;
mod errors;
mod operations;
mod runtime;

/// Names an array until it is freed. Zero names none.
pub type Array = u64;
