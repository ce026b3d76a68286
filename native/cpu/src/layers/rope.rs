//! Rotary position embedding.

use crate::arrays::convert::convert;
use crate::arrays::reader::Reader;
use crate::elementwise::unary_kernel;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Result, RopeOp, UnaryOp};

/// The cost of an angle's cosine and sine.
const WAVE_WORK: usize = 40;

pub(crate) fn rope(op: RopeOp, input: View, spans: View, output: &mut Output) -> Result<()> {
    let (tokens, width, spans) =
        (input.shape()[input.layout.rank() - 2], input.width(), spans.dense::<f64>()?);
    let (spans, pairs) = (spans.values(), spans.values().len());
    with_real!(output.dtype, T => {
        // For each token, the cosines and then the sines.
        let mut waves = Scratch::<T>::new(2 * tokens * pairs)?;
        let per_task = threads::items_per_task(tokens, WAVE_WORK * pairs) * 2 * pairs;
        threads::for_chunks(&mut waves, per_task, WAVE_WORK * tokens * pairs, |start, chunk| {
            let mut room = Scratch::<f64>::new(3 * pairs)?;
            let (angles, wide) = room.split_at_mut(pairs);
            for (token, waves) in (start / (2 * pairs)..).zip(chunk.chunks_exact_mut(2 * pairs)) {
                let position = (op.offset + token as f64) * op.scale;
                dispatch!(_simd => angles.iter_mut().zip(spans).for_each(|(angle, span)| *angle = position / span));
                for (function, results) in [UnaryOp::Cos, UnaryOp::Sin].into_iter().zip(wide.chunks_exact_mut(pairs)) {
                    (unary_kernel(function, DType::F64).run)(&[cast_slice(angles)], cast_slice_mut(results));
                }
                convert(DType::F64, cast_slice(wide), T::DTYPE, cast_slice_mut(waves));
            }
            Ok(())
        })?;
        output.write_as(|results: &mut [T]| {
            let (size, per_task) = (results.len(), threads::items_per_task(results.len() / width, 2 * width));
            threads::for_chunks(results, per_task * width, 2 * size, |start, chunk| {
                let mut reader = Reader::new(input, T::DTYPE);
                for (row, results) in (start / width..).zip(chunk.chunks_exact_mut(width)) {
                    let waves = &waves[row % tokens * 2 * pairs..][..2 * pairs];
                    let values = reader.read(row * width, width)?;
                    dispatch!(_simd => turn(op.traditional, waves, values, results));
                }
                Ok(())
            })
        })
    })
}

#[inline(always)]
fn turn<T: crate::math::number::Real>(traditional: bool, waves: &[T], row: &[T], results: &mut [T]) {
    let (pairs, dims) = (waves.len() / 2, waves.len());
    let angles = waves[..pairs].iter().zip(&waves[pairs..]);
    let turned = |a: T, b: T, (&cos, &sin): (&T, &T)| [a * cos - b * sin, a * sin + b * cos];
    results[dims..].copy_from_slice(&row[dims..]);
    if traditional {
        for ((result, &[a, b]), angle) in
            results.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0).zip(angles)
        {
            *result = turned(a, b, angle);
        }
    } else {
        let (firsts, seconds) = results.split_at_mut(pairs);
        for (((first, second), (&a, &b)), angle) in
            firsts.iter_mut().zip(seconds).zip(row.iter().zip(&row[pairs..])).zip(angles)
        {
            [*first, *second] = turned(a, b, angle);
        }
    }
}
