//! Rotary position embedding.

use crate::arrays::reader::Reader;
use crate::memory::Scratch;
use crate::{Output, View, threads};
use corten_base::{Element, Result, RopeOp};

pub(crate) fn rope(op: RopeOp, input: View, spans: View, output: &mut Output) -> Result<()> {
    let (tokens, width, spans) =
        (input.shape()[input.layout.rank() - 2], input.width(), spans.dense::<f64>()?);
    let (spans, pairs) = (spans.values(), spans.values().len());
    with_real!(output.dtype, T => {
        // For each token, the cosines and then the sines.
        let mut waves = Scratch::<T>::new(2 * tokens * pairs)?;
        threads::for_chunks(&mut waves, 2 * pairs, 128 * tokens * pairs, |start, waves| {
            let position = (op.offset + (start / (2 * pairs)) as f64) * op.scale;
            for (pair, span) in spans.iter().enumerate() {
                let (sin, cos) = (position / span).sin_cos();
                (waves[pair], waves[pairs + pair]) = (cos.cast(), sin.cast());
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
