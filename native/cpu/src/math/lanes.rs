//! Loops over slices, a few vectors at a time. A tail is padded, so it takes the same instructions.

use crate::math::number::Real;
use crate::simd::isa::prefetch_near;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};
use corten_base::Element;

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

/// Applies a function of `K` operands, each as long as the output or a single value. Returns whether all its results
/// are finite.
#[inline(always)]
pub(crate) fn map<T: Real, S: Simd, const K: usize>(
    simd: S,
    inputs: [&[T]; K],
    output: &mut [T],
    function: impl Fn([Floats<S, BUNDLE, T>; K]) -> Floats<S, BUNDLE, T>,
) -> bool {
    let (step, mut poison) = (Floats::<S, BUNDLE, T>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
    for (index, results) in output.chunks_mut(step).enumerate() {
        let mut operands = [Floats::splat(simd, T::ONE); K];
        for (operand, input) in operands.iter_mut().zip(inputs) {
            *operand = match *input {
                [number] if K > 1 => Floats::splat(simd, number),
                _ => Floats(load_bundle(simd, &input[index * step..][..results.len()], input[0])),
            };
            prefetch_bundle::<T, S>(input.as_ptr().wrapping_add(index * step));
        }
        prefetch_bundle::<T, S>(results.as_ptr());
        let Floats(values @ [a, b, c, d]) = function(operands);
        poison = ((a + b) + (c + d)).mul_add(T::ZERO, poison);
        store_bundle(values, results);
    }
    !poison.reduce_sum().is_nan()
}

#[inline(always)]
fn prefetch_bundle<T: Real, S: Simd>(start: *const T) {
    for line in 0..(BUNDLE * S::BYTES).div_ceil(64) {
        prefetch_near(start.wrapping_byte_add(2048 + 64 * line));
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

/// Folds each row of `len` values, as many rows at a time as a vector has lanes. The identity is its own term.
#[inline(always)]
fn fold_rows<T: Real, S: Simd>(
    simd: S,
    (rows, len): (&[T], usize),
    pitch: usize,
    results: &mut [T],
    identity: T,
    term: impl Fn(Lanes<T, S>) -> Lanes<T, S> + Copy,
    combine: impl Fn(Lanes<T, S>, Lanes<T, S>) -> Lanes<T, S> + Copy,
) {
    let lanes = Lanes::<T, S>::LEN;
    let (numbers, last) = (
        Lanes::<T, S>::from_fn(simd, |lane| (lane as i32).cast()),
        Lanes::splat(simd, (len as i32 - 1).cast()),
    );
    for (index, results) in results.chunks_mut(lanes).enumerate() {
        let (group, nothing) = (&rows[index * lanes * pitch..], Lanes::<T, S>::splat(simd, identity));
        let mut totals = [nothing; 16];
        if len <= lanes {
            // Masked loads are slow to come from memory.
            for (row, total) in totals[..results.len()].iter_mut().enumerate() {
                *total = term(
                    Lanes::within(simd, &group[row * pitch..]).replace_where_above(numbers, last, nothing),
                );
            }
        } else {
            for (row, total) in totals[..results.len()].iter_mut().enumerate() {
                *total = fold(simd, &group[row * pitch..][..len], (identity, identity), term, combine);
            }
        }
        // Each round halves the vectors, and the lanes that a row takes in them.
        for round in 1..=lanes.ilog2() {
            for pair in 0..lanes >> round {
                let [even, odd] = simd.deinterleave(totals[2 * pair], totals[2 * pair + 1]);
                totals[pair] = combine(even, odd);
            }
        }
        totals[0].store_within(results);
    }
}

/// Each row's sum, sum of squares or extreme. NaN wins.
pub(crate) fn fold_each_row<T: Real>(how: RowFold, rows: (&[T], usize), results: &mut [T]) {
    fold_spaced_rows(how, rows, rows.1, results)
}

/// [`fold_each_row`] for rows that start a pitch apart.
pub(crate) fn fold_spaced_rows<T: Real>(how: RowFold, rows: (&[T], usize), pitch: usize, results: &mut [T]) {
    macro_rules! folded {
        ($identity:expr, |$x:ident| $term:expr, |$a:ident, $b:ident| $combine:expr) => {
            dispatch!(simd => fold_rows(simd, rows, pitch, results, $identity, #[inline(always)] |$x| $term, #[inline(always)] |$a, $b| $combine))
        };
    }
    match how {
        RowFold::Sum => folded!(T::ZERO, |x| x, |a, b| a + b),
        RowFold::Squares => folded!(T::ZERO, |x| x * x, |a, b| a + b),
        RowFold::Sizes => folded!(T::ZERO, |x| Floats([x]).abs().0[0], |a, b| a + b),
        RowFold::Max => folded!(T::LOWEST, |x| x, |a, b| a.larger(b)),
        RowFold::Min => folded!(T::HIGHEST, |x| x, |a, b| Floats([a]).smaller(Floats([b])).0[0]),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum RowFold {
    Sum,
    Squares,
    Sizes,
    Max,
    Min,
}

/// Maps each vector of some rows of `len` values, given its row and its column. A row's last vector runs on into the
/// next rows, which are written later.
#[inline(always)]
pub(crate) fn map_short_rows<T: Real, S: Simd>(
    simd: S,
    (rows, len): (&[T], usize),
    results: &mut [T],
    function: impl Fn(Lanes<T, S>, usize, usize) -> Lanes<T, S>,
) {
    for row in 0..rows.len() / len {
        let mut column = 0;
        while column < len {
            let at = row * len + column;
            function(Lanes::within(simd, &rows[at..]), row, column).store_within(&mut results[at..]);
            column += Lanes::<T, S>::LEN;
        }
    }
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
