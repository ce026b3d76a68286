//! The loops that elementwise bodies are placed in.

use crate::arrays::convert::each;
use crate::math::scalar::{narrow, widen};
use crate::simd::Simd;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Complex32, DType, Element};
use num_complex::Complex64;
use num_traits::PrimInt;

pub(super) struct Cost {
    /// Roughly, of one element.
    pub work: usize,
    /// Whether the loop has a second copy for a number on the right. Only floats do, which keeps the library small.
    pub takes_float: bool,
}

#[allow(non_upper_case_globals)]
pub(super) mod cost {
    use super::Cost;

    pub const simple: Cost = Cost { work: 1, takes_float: false };
    pub const simple2: Cost = Cost { work: 1, takes_float: true };
    pub const dividing: Cost = Cost { work: 3, ..simple };
    pub const dividing2: Cost = Cost { work: 3, ..simple2 };
    pub const guarded2: Cost = Cost { work: 4, takes_float: false };
    pub const slow: Cost = Cost { work: 64, takes_float: false };
    pub const slow2: Cost = slow;
}

pub(super) const fn is_real<A: Element>() -> bool {
    matches!(A::DTYPE, DType::F32 | DType::F64)
}

/// For bodies that the compiler can vectorize.
#[inline(always)]
pub(super) fn simple<A: Element, R: Element>(inputs: &[&[u8]], output: &mut [u8], body: impl Fn(A) -> R) {
    dispatch!(_simd => each(inputs[0], output, body));
}

/// The same loops, for bodies that wait for the divider.
pub(super) use {simple as dividing, simple2 as dividing2};

/// For bodies that call a library, which gain nothing from a copy per instruction set.
#[inline(always)]
pub(super) fn slow<A: Element, R: Element>(inputs: &[&[u8]], output: &mut [u8], body: impl Fn(A) -> R) {
    each(inputs[0], output, body);
}

#[inline(always)]
pub(super) fn simple2<A: Element, R: Element>(inputs: &[&[u8]], output: &mut [u8], body: impl Fn(A, A) -> R) {
    dispatch!(simd => pairs(simd, inputs, output, body));
}

#[inline(always)]
fn pairs<S: Simd, A: Element, R: Element>(
    _: S,
    inputs: &[&[u8]],
    output: &mut [u8],
    body: impl Fn(A, A) -> R,
) {
    if const { S::BYTES == 32 && size_of::<A>() == 8 && size_of::<R>() == 1 } {
        narrowing(inputs, output, body)
    } else if const { is_real::<A>() }
        && let &[b] = cast_slice(inputs[1])
    {
        each(
            inputs[0],
            output,
            #[inline(always)]
            |a| body(a, b),
        )
    } else {
        slow2(inputs, output, body)
    }
}

/// Comparisons of wide elements with AVX2. Without groups, the compiler would pack and store each vector's few truths alone.
#[inline(always)]
fn narrowing<A: Element, R: Element>(inputs: &[&[u8]], output: &mut [u8], body: impl Fn(A, A) -> R) {
    const GROUP: usize = 16;
    let (left, right): (&[A], &[A]) = (cast_slice(inputs[0]), cast_slice(inputs[1]));
    let (groups, rest) = cast_slice_mut::<u8, R>(output).as_chunks_mut::<GROUP>();
    let (number, done) = ([right.first().copied().unwrap_or(A::zeroed()); GROUP], groups.len() * GROUP);
    for (at, (results, a)) in groups.iter_mut().zip(left.as_chunks::<GROUP>().0).enumerate() {
        let b = right.as_chunks().0.get(at).unwrap_or(&number);
        let mut truths = [R::zeroed(); GROUP];
        for lane in 0..GROUP {
            truths[lane] = body(a[lane], b[lane]);
        }
        *results = truths;
    }
    for (at, result) in (done..).zip(rest) {
        *result = body(left[at], right[at.min(right.len() - 1)]);
    }
}

#[inline(always)]
pub(super) fn slow2<A: Element, R: Element>(inputs: &[&[u8]], output: &mut [u8], body: impl Fn(A, A) -> R) {
    let (left, right) = (cast_slice(inputs[0]), cast_slice(inputs[1]));
    for ((result, &a), &b) in cast_slice_mut(output).iter_mut().zip(left).zip(right) {
        *result = body(a, b);
    }
}

/// The body gives whether its quick result holds, that result, and a slow way to the right one.
#[inline(always)]
pub(super) fn guarded2<A: Element, Slow: Fn() -> A>(
    inputs: &[&[u8]],
    output: &mut [u8],
    body: impl Fn(A, A) -> (bool, A, Slow),
) {
    let (pairs, results) = (cast_slice(inputs[0]).iter().zip(cast_slice(inputs[1])), cast_slice_mut(output));
    let all_hold = dispatch!(_simd => {
        let mut all_hold = true;
        for (result, (&a, &b)) in results.iter_mut().zip(pairs.clone()) {
            let (holds, quick, _) = body(a, b);
            (all_hold, *result) = (all_hold & holds, quick);
        }
        all_hold
    });
    if !all_hold {
        results.iter_mut().zip(pairs).for_each(|(result, (&a, &b))| *result = body(a, b).2());
    }
}

/// Masks the bits. A choice between the two would compile to a gather from the chosen addresses.
pub(super) fn select<Truth: Element + PrimInt, T: Element + PrimInt>(inputs: &[&[u8]], output: &mut [u8]) {
    let choices = cast_slice::<u8, T>(inputs[1]).iter().zip(cast_slice::<u8, T>(inputs[2]));
    dispatch!(_simd => for ((result, &holds), (&a, &b)) in cast_slice_mut(output).iter_mut().zip(cast_slice::<u8, Truth>(inputs[0])).zip(choices) {
        let mask = if holds != Truth::zero() { T::max_value() } else { T::zero() };
        *result = a & mask | b & !mask;
    });
}

/// Evaluates a complex function in double precision, where its textbook formula is accurate enough.
pub(super) fn widened(z: Complex32, function: impl Fn(Complex64) -> Complex64) -> Complex32 {
    narrow(function(widen(z)))
}
