//! The tests are one program, since each would compile the generic code of their libraries again.

mod batch_norm;
mod common;
mod complex;
mod control;
mod creation;
mod decoders;
mod epilogues;
mod events;
mod fourier;
mod gradients;
mod imports;
mod indexing;
mod layouts;
mod low_precision;
mod numerics;
mod order;
mod products;
mod programs;
mod ranges;
mod rows;
mod short_axes;
mod spectra;
mod variance;
mod vector_math;
mod weights;
mod windows;
