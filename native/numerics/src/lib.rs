//! Dense factorizations and FFTs of row-major slices.
//!
//! The libraries behind them are generic and slow to compile. Fixing their types here, in a crate that rarely
//! changes, keeps that cost out of ordinary rebuilds.
#![forbid(unsafe_code)]

mod factor;
mod fourier;

pub use factor::{Factorization, Field};
pub use fourier::Fourier;
