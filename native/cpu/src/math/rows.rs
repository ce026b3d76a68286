//! Sums of a few rows, where a product would cost more to set up.

use crate::math::number::Real;
use crate::simd::{BUNDLE, Floats, Lanes, Simd};

/// Adds rows that lie a pitch apart, each times its factor.
#[inline(always)]
pub(crate) fn add_rows<T: Real, S: Simd>(
    simd: S,
    factors: &[T],
    (rows, pitch): (&[T], usize),
    target: &mut [T],
) {
    let (len, mut column) = (Floats::<S, BUNDLE, T>::LEN, 0);
    while column + len <= target.len() {
        let mut sums = Floats::<S, BUNDLE, T>::from_slice(simd, &target[column..][..len]);
        for (row, &factor) in factors.iter().enumerate() {
            sums = Floats::from_slice(simd, &rows[row * pitch + column..][..len])
                .mul_add(Floats::<S, BUNDLE, T>::splat(simd, factor), sums);
        }
        sums.store_slice(&mut target[column..]);
        column += len;
    }
    while column < target.len() {
        let mut sums = Lanes::<T, S>::within(simd, &target[column..]);
        for (row, &factor) in factors.iter().enumerate() {
            sums = Lanes::within(simd, &rows[row * pitch + column..]).mul_add(factor, sums);
        }
        sums.store_within(&mut target[column..]);
        column += Lanes::<T, S>::LEN;
    }
}
