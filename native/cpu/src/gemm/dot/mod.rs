//! Products of bfloat16 and of bytes, on the CPU's dot-product instructions.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod ending;
mod kernels;
mod product;
mod rows;
mod words;

use super::Epilogue;
use crate::{Output, View};
use corten_base::{DType, Result};
use ending::{Ending, Scaling};
pub(crate) use kernels::Dot;
pub(crate) use rows::{Levels, Rows};
use words::Panels;
pub(crate) use words::{Weight, cannot_saturate};

/// Two matrices of one dtype. Bytes wrap, so their signs do not matter.
pub(super) fn matmul(dot: Dot, left: View, right: View, results: &mut [u8]) -> Result<()> {
    let sums = if left.dtype == DType::BF16 { DType::F32 } else { DType::I32 };
    let ending = Ending::new(None, &Epilogue::NONE, [sums, left.dtype], results, right.width());
    product::run(&rows::Plain { view: left, is_scaled: false }, &*Panels::of(dot, right)?, &ending)
}

/// With `scales`, the weight is int8 with a scale for each row, and the input's rows are rounded to bytes.
pub(super) fn linear(
    input: View,
    (weight, scales): (&Weight, Option<&[f32]>),
    epilogue: &Epilogue<f32>,
    output: &mut Output,
) -> Result<()> {
    multiply(&rows::Plain { view: input, is_scaled: scales.is_some() }, (weight, scales), epilogue, output)
}

/// [`linear`] for any source of rows.
pub(crate) fn multiply(
    left: &dyn Rows,
    (weight, scales): (&Weight, Option<&[f32]>),
    epilogue: &Epilogue<f32>,
    output: &mut Output,
) -> Result<()> {
    let (scaling, columns) =
        (scales.map(|scales| Scaling { scales, totals: &weight.totals }), output.size() / left.count());
    let ending = Ending::new(scaling, epilogue, [DType::F32, output.dtype], output.bytes, columns);
    product::run(left, &weight.panels, &ending)
}
