//! Loops over slices, a few vectors at a time. A tail is padded, so it takes the same instructions.

use crate::math::number::Real;
use crate::simd::isa::prefetch_ahead;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};

/// Values that are summed in their own type, before the sum joins one in f64.
pub(crate) const SUM_BLOCK: usize = 2048;

/// From at most a bundle of values.
#[inline(always)]
pub(crate) fn load_bundle<T: Real, S: Simd>(simd: S, values: &[T], padding: T) -> [Lanes<T, S>; BUNDLE] {
    let (lanes, mut vectors) = (Lanes::<T, S>::LEN, [Lanes::splat(simd, padding); BUNDLE]);
    if values.len() == BUNDLE * lanes {
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = Lanes::from_slice(simd, &values[index * lanes..][..lanes]);
        }
    } else {
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = Lanes::padded(simd, &values[values.len().min(index * lanes)..], padding);
        }
    }
    vectors
}

/// Into at most a bundle of values.
#[inline(always)]
pub(crate) fn store_bundle<T: Real, S: Simd>(vectors: [Lanes<T, S>; BUNDLE], values: &mut [T]) {
    let (lanes, len) = (Lanes::<T, S>::LEN, values.len());
    if len == BUNDLE * lanes {
        for (index, vector) in vectors.iter().enumerate() {
            vector.store_slice(&mut values[index * lanes..][..lanes]);
        }
    } else {
        for (index, vector) in vectors.iter().enumerate() {
            vector.store_within(&mut values[len.min(index * lanes)..]);
        }
    }
}

#[inline(always)]
pub(crate) fn map<S: Simd>(
    simd: S,
    input: &[f32],
    output: &mut [f32],
    function: impl Fn(Floats<S, BUNDLE>) -> Floats<S, BUNDLE>,
) {
    let step = Floats::<S, BUNDLE>::LEN;
    let (mut inputs, mut outputs) = (input.chunks_exact(step), output.chunks_exact_mut(step));
    for (from, to) in inputs.by_ref().zip(outputs.by_ref()) {
        prefetch_ahead(from);
        prefetch_ahead(to);
        function(Floats::from_slice(simd, from)).store_slice(to);
    }
    if !inputs.remainder().is_empty() {
        store_bundle(
            function(Floats(load_bundle(simd, inputs.remainder(), 1.0))).0,
            outputs.into_remainder(),
        );
    }
}

/// Combines `term` of every vector into one vector, in four independent chains. `padding` must be a value
/// whose term is `identity`.
#[inline(always)]
fn fold<T: Real, S: Simd>(
    simd: S,
    values: &[T],
    (identity, padding): (T, T),
    term: impl Fn(Lanes<T, S>) -> Lanes<T, S>,
    combine: impl Fn(Lanes<T, S>, Lanes<T, S>) -> Lanes<T, S>,
) -> Lanes<T, S> {
    let lanes = Lanes::<T, S>::LEN;
    let mut chains = [Lanes::<T, S>::splat(simd, identity); 4];
    let mut groups = values.chunks_exact(4 * lanes);
    for group in groups.by_ref() {
        for (index, chain) in chains.iter_mut().enumerate() {
            *chain = combine(*chain, term(Lanes::<T, S>::from_slice(simd, &group[index * lanes..][..lanes])));
        }
    }
    let mut rest = groups.remainder().chunks_exact(lanes);
    for vector in rest.by_ref() {
        chains[0] = combine(chains[0], term(Lanes::<T, S>::from_slice(simd, vector)));
    }
    if !rest.remainder().is_empty() {
        chains[1] = combine(chains[1], term(Lanes::padded(simd, rest.remainder(), padding)));
    }
    combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]))
}

/// The sum of `term` over the values, where the term of `padding` is zero. Blocks are added up in f64, so
/// the error does not grow with the length.
#[inline(always)]
pub(crate) fn sum_of<T: Real, S: Simd>(
    simd: S,
    values: &[T],
    padding: T,
    term: impl Fn(Lanes<T, S>) -> Lanes<T, S> + Copy,
) -> f64 {
    let mut total = 0.0;
    for block in values.chunks(SUM_BLOCK) {
        total += fold(
            simd,
            block,
            (T::ZERO, padding),
            term,
            #[inline(always)]
            |a, b| a + b,
        )
        .reduce_sum()
        .cast::<f64>();
    }
    total
}

#[inline(always)]
pub(crate) fn sum<T: Real, S: Simd>(simd: S, values: &[T]) -> f64 {
    sum_of(
        simd,
        values,
        T::ZERO,
        #[inline(always)]
        |x| x,
    )
}

/// The largest value. A NaN among the values may or may not be the result.
#[inline(always)]
pub(crate) fn max<T: Real, S: Simd>(simd: S, values: &[T]) -> T {
    fold(
        simd,
        values,
        (T::LOWEST, T::LOWEST),
        #[inline(always)]
        |x| x,
        #[inline(always)]
        |a, b| a.max(b),
    )
    .reduce_max()
}
