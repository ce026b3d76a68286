//! The commonest pooling, whose windows take the elements of a line in pairs. It needs no buffer.

use super::lines::{Line, Lines};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use corten_base::{Element, Result, Slide};

/// The lines whose starts are listed at a time.
const TOGETHER: usize = 64;

pub(super) fn suit(last: Slide) -> bool {
    (last.size, last.stride, last.dilation, last.before) == (2, 2, 1, 0) && 2 * last.places <= last.len
}

/// Whether the lines follow each other as one, however short they are.
pub(super) fn are_one_line(outer: &[Slide], last: Slide) -> bool {
    suit(last) && 2 * last.places == last.len && outer.iter().all(Slide::is_pointwise)
}

pub(super) fn pool<T: Real>(lines: &Lines, inputs: &[&[T]], results: &mut [T]) -> Result<()> {
    let (places, taps, share) = (lines.last.places, lines.of_outer.taps, lines.share.cast::<T>());
    lines.pool(results, &|own, (_, chunk)| {
        if are_one_line(lines.outer, lines.last) {
            let first = [own.start * lines.last.len];
            pool_lines((lines.is_max, share), inputs[0], (&first, 1), chunk.len(), chunk);
            return Ok(());
        }
        let (mut walk, mut starts) =
            (lines.walk_from(own.start), Scratch::new(TOGETHER.min(own.len()) * taps)?);
        for results in chunk.chunks_mut(TOGETHER * places) {
            let starts = &mut starts[..results.len() / places * taps];
            walk.fill(starts);
            pool_lines((lines.is_max, share), inputs[0], (starts, taps), places, results);
        }
        Ok(())
    })
}

/// Each line of results has so many starts in the input.
fn pool_lines<T: Real>(
    (is_max, share): (bool, T),
    input: &[T],
    (starts, taps): (&[usize], usize),
    places: usize,
    results: &mut [T],
) {
    dispatch!(simd => for (line, starts) in starts.chunks_exact(taps).enumerate() {
        let results = &mut results[line * places..];
        if is_max {
            pool_line(simd, (input, Line(starts)), places, results, T::LOWEST, #[inline(always)] |a, b| a.larger(b), #[inline(always)] |a, b| a.larger(b));
        } else {
            pool_line(simd, (input, Line(starts)), places, results, T::ZERO, #[inline(always)] |a, b| a + b * share, #[inline(always)] |a, b| a + b);
        }
    })
}

/// The last vector runs on into the next lines, which are written later.
#[inline(always)]
fn pool_line<T: Real, S: Simd>(
    simd: S,
    (input, line): (&[T], Line),
    places: usize,
    results: &mut [T],
    identity: T,
    merge: impl Fn(Lanes<T, S>, Lanes<T, S>) -> Lanes<T, S>,
    join: impl Fn(Lanes<T, S>, Lanes<T, S>) -> Lanes<T, S>,
) {
    let lanes = Lanes::<T, S>::LEN;
    for at in (0..places.div_ceil(lanes)).map(|vector| vector * lanes) {
        let [mut low, mut high] = [Lanes::splat(simd, identity); 2];
        for start in line.starts() {
            let values = &input[start + 2 * at..];
            low = merge(low, Lanes::within(simd, values));
            high = merge(high, Lanes::within(simd, values.get(lanes..).unwrap_or_default()));
        }
        let [even, odd] = simd.deinterleave(low, high);
        join(even, odd).store_within(&mut results[at..]);
    }
}
