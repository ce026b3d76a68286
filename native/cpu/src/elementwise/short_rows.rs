//! Arithmetic of short rows with a number for each, where a kernel's call would take longer than its row.

use crate::math::number::Real;
use crate::simd::{Lanes, Simd};
use crate::{Output, View, threads};
use corten_base::{BinaryOp, DType, Result};
use std::ops::RangeInclusive;

const WIDTHS: RangeInclusive<usize> = 3..=LONGEST;
const LONGEST: usize = 192;

/// The lanes of the widest vector.
const SLACK: usize = 16;

/// The left operand has every row, or one for all. None for other operands.
#[inline(never)]
pub(crate) fn combine(op: BinaryOp, [left, right]: [View; 2], output: &mut Output) -> Option<Result<()>> {
    let applies = matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div)
        && matches!(output.dtype, DType::F32 | DType::F64)
        && [left.dtype, right.dtype] == [output.dtype; 2];
    let (values, numbers) = (left.contiguous_bytes().filter(|_| applies)?, right.contiguous_bytes()?);
    let spread = right.layout.broadcast(output.shape).coalesced();
    let ((&[_, width], &[1, 0]) | (&[_, _, width], &[0, 1, 0])) = (spread.shape(), spread.strides()) else {
        return None;
    };
    let (size, is_one_row) = (output.size(), left.layout.size() == width && left.width() == width);
    if !WIDTHS.contains(&width) || !is_one_row && left.layout.size() != size {
        return None;
    }
    let work = width.max(SLACK) * if op == BinaryOp::Div { 3 } else { 1 };
    let chunk_len = threads::items_per_task(size / width, work) * width;
    Some(with_real!(output.dtype, T => {
        let (values, numbers): (&[T], &[T]) = (bytemuck::cast_slice(values), bytemuck::cast_slice(numbers));
        threads::for_chunks(output.values::<T>(), chunk_len, size / width * work, |start, results| {
            let mut padded;
            let (values, pitch) = if is_one_row {
                padded = [1.0; LONGEST + SLACK];
                padded[..width].copy_from_slice(values);
                (&padded[..], 0)
            } else {
                (&values[start..], width)
            };
            let rows = Rows { values, pitch, width, numbers, first: start / width % numbers.len() };
            dispatch!(simd => match op {
                BinaryOp::Add => rows.map(simd, results, #[inline(always)] |x, y| x + y),
                BinaryOp::Sub => rows.map(simd, results, #[inline(always)] |x, y| x - y),
                BinaryOp::Mul => rows.map(simd, results, #[inline(always)] |x, y| x * y),
                _ => rows.map(simd, results, #[inline(always)] |x, y| x / y),
            });
            Ok(())
        })
    }))
}

#[derive(Clone, Copy)]
struct Rows<'a, T> {
    values: &'a [T],
    pitch: usize,
    width: usize,
    /// They start again after the last.
    numbers: &'a [T],
    /// The place of the first row's number.
    first: usize,
}

impl<T: Real> Rows<'_, T> {
    /// A row's last vector runs on into the next rows, which are written later.
    #[inline(always)]
    fn map<S: Simd>(
        self,
        simd: S,
        results: &mut [T],
        body: impl Fn(Lanes<T, S>, Lanes<T, S>) -> Lanes<T, S>,
    ) {
        let (Rows { values, pitch, width, numbers, first: mut place }, lanes) = (self, Lanes::<T, S>::LEN);
        let reach = width.next_multiple_of(lanes);
        for row in 0..results.len() / width {
            let (number, source, target) =
                (Lanes::splat(simd, numbers[place]), &values[row * pitch..], &mut results[row * width..]);
            if source.len().min(target.len()) >= reach {
                for (to, from) in
                    target[..reach].chunks_exact_mut(lanes).zip(source[..reach].chunks_exact(lanes))
                {
                    body(Lanes::from_slice(simd, from), number).store_slice(to);
                }
            } else {
                for (to, from) in target[..width].chunks_mut(lanes).zip(source.chunks(lanes)) {
                    body(Lanes::within(simd, from), number).store_within(to);
                }
            }
            place = if place + 1 == numbers.len() { 0 } else { place + 1 };
        }
    }
}
