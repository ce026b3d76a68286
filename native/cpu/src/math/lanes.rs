//! Loops over slices, one vector at a time. A tail is padded to a vector, so it takes the same instructions.

use crate::number::Real;
use crate::simd::{Lanes, Simd};

#[inline(always)]
pub(crate) fn map<T: Real, S: Simd>(
    simd: S,
    input: &[T],
    output: &mut [T],
    function: impl Fn(Lanes<T, S>) -> Lanes<T, S>,
) {
    let (mut from, mut to) =
        (input.chunks_exact(Lanes::<T, S>::LEN), output.chunks_exact_mut(Lanes::<T, S>::LEN));
    for (from, to) in from.by_ref().zip(to.by_ref()) {
        function(Lanes::<T, S>::from_slice(simd, from)).store_slice(to);
    }
    let (from, to) = (from.remainder(), to.into_remainder());
    if !from.is_empty() {
        function(Lanes::padded(simd, from, T::ONE)).store_first(to);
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
    for block in values.chunks(2048) {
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
