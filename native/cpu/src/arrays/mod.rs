//! Strided elements as kernels read and write them, and the kernels that only move them.

pub(crate) mod convert;
pub(crate) mod copy;
pub(crate) mod index;
pub(crate) mod matrix;
pub(crate) mod nonzero;
mod pieces;
pub(crate) mod planes;
pub(crate) mod reader;
pub(crate) mod resample;
pub(crate) mod rows;
pub(crate) mod runs;
mod transpose;
pub(crate) mod view;
