//! Products of bfloat16 and of bytes, on the CPU's dot-product instructions.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod ending;
mod kernels;
mod product;
mod rows;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod thirds;
mod words;

use super::{Epilogue, Left, Right};
use crate::math::number::Real;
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

/// Whether a product of so many rows, terms and columns is quicker as three pieces of bfloat16. That changes its last bits,
/// so the sizes must not follow from the number of threads.
pub(crate) fn suits_thirds<T: Real>(_sizes: [usize; 3]) -> bool {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    if T::DTYPE == DType::F32 {
        return thirds::suits(_sizes);
    }
    false
}

/// `epilogue(left × right)` in that way. Returns false where it does not suit the sizes or the values.
#[allow(unused_variables)]
pub(crate) fn in_thirds<T: Real>(
    left: Left<T>,
    right: Right<T>,
    epilogue: &Epilogue<T>,
    results: &mut [T],
) -> Result<bool> {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    if suits_thirds::<T>([left.rows(), left.depth(), results.len() / left.rows()])
        && !epilogue.accumulate
        && !matches!(right, Right::Packed(packed, _) if packed.width() != ending::WIDEST)
    {
        // SAFETY: only float32 suits, so the types are the same.
        let (left, right, epilogue) = unsafe {
            *std::ptr::from_ref(&(left, right, epilogue)).cast::<(Left<f32>, Right<f32>, &Epilogue<f32>)>()
        };
        return thirds::multiply(left, right, epilogue, bytemuck::cast_slice_mut(results));
    }
    Ok(false)
}
