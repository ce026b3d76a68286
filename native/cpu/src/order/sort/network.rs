//! The quicksort's steps on vectors: partitioning, and a bitonic network that sorts short parts in registers.

use super::Key;
use super::quick::{Scalar, Steps};
use crate::simd::isa::once;
use crate::simd::{Lanes, Simd};
use bytemuck::{cast, cast_slice, cast_slice_mut};

pub(super) type Keys<K, S> = Lanes<<K as Key>::Carrier, S>;

const MOST_VECTORS: usize = 16;

pub(super) trait Shuffles: Simd {
    /// The smaller and the larger key of each lane.
    fn ordered<K: Key>(self, a: Keys<K, Self>, b: Keys<K, Self>) -> [Keys<K, Self>; 2];

    /// Lane `i` takes the key of lane `i ^ mask`.
    fn swapped<K: Key>(self, keys: Keys<K, Self>, mask: usize) -> Keys<K, Self>;

    /// Takes `b` in the lanes whose number has the bit, and `a` in the others.
    fn blended<K: Key>(self, a: Keys<K, Self>, b: Keys<K, Self>, bit: usize) -> Keys<K, Self>;

    /// Writes the keys below the pivot at the start of `low`, and the others at the end of `high`. Returns how
    /// many are below.
    ///
    /// # Safety
    /// A whole vector must be writable at both addresses, which are equal or a vector or more apart.
    unsafe fn deal<K: Key>(
        self,
        keys: Keys<K, Self>,
        pivot: Keys<K, Self>,
        low: *mut K,
        high: *mut K,
    ) -> usize;
}

impl<S: Shuffles> Steps for S {
    #[inline(always)]
    fn short_len<K: Key>(self) -> usize {
        MOST_VECTORS * Keys::<K, S>::LEN
    }

    #[inline(never)]
    fn partition<K: Key>(self, keys: &[K], pivot: K, target: &mut [K]) -> usize {
        self.enable(once(
            #[inline(always)]
            || partition(self, keys, pivot, target),
        ))
    }

    #[inline(never)]
    fn finish<K: Key>(self, keys: &mut [K], target: Option<&mut [K]>) {
        self.enable(once(
            #[inline(always)]
            || match keys.len().div_ceil(Keys::<K, S>::LEN) {
                ..=2 => sort_vectors::<K, S, 2>(self, keys, target),
                3..=4 => sort_vectors::<K, S, 4>(self, keys, target),
                5..=8 => sort_vectors::<K, S, 8>(self, keys, target),
                _ => sort_vectors::<K, S, MOST_VECTORS>(self, keys, target),
            },
        ));
    }
}

#[inline(always)]
fn partition<K: Key, S: Shuffles>(simd: S, keys: &[K], pivot: K, target: &mut [K]) -> usize {
    assert_eq!(keys.len(), target.len());
    let lanes = Keys::<K, S>::LEN;
    let (whole, odd) = keys.split_at(keys.len() / lanes * lanes);
    let mut low = Scalar::deal(odd, pivot, target);
    let (mut gap, start, pivot) = (whole.len(), target.as_mut_ptr(), Lanes::splat(simd, cast(pivot)));
    for vector in whole.chunks_exact(lanes) {
        gap -= lanes;
        // SAFETY: the free places start at `low`, and are as many as the keys that are left: whole vectors.
        low += unsafe {
            simd.deal::<K>(
                Lanes::from_slice(simd, cast_slice(vector)),
                pivot,
                start.add(low),
                start.add(low + gap),
            )
        };
    }
    low
}

/// A key's rank counts through the vectors first and the lanes second, so most stages need no shuffle.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn sort_vectors<K: Key, S: Shuffles, const N: usize>(simd: S, keys: &mut [K], target: Option<&mut [K]>) {
    let (lanes, len) = (Keys::<K, S>::LEN, keys.len());
    let mut vectors = [Keys::<K, S>::splat(simd, cast(K::MAX)); N];
    for index in 0..N {
        vectors[index] = Lanes::padded(simd, cast_slice(&keys[len.min(index * lanes)..]), cast(K::MAX));
    }
    macro_rules! merges {
        ($($size:literal: $($distance:literal)*;)*) => {$(
            if const { $size <= N * Keys::<K, S>::LEN } {
                vectors = stage::<K, S, N, { $size - 1 }>(simd, vectors);
                $(vectors = stage::<K, S, N, $distance>(simd, vectors);)*
            }
        )*};
    }
    merges! {
        2: ; 4: 1; 8: 2 1; 16: 4 2 1; 32: 8 4 2 1; 64: 16 8 4 2 1; 128: 32 16 8 4 2 1; 256: 64 32 16 8 4 2 1;
    }
    for _ in 0..N.ilog2() {
        let halves = vectors;
        for index in 0..N / 2 {
            [vectors[2 * index], vectors[2 * index + 1]] =
                simd.interleave(halves[index], halves[index + N / 2]);
        }
    }
    let target: &mut [K::Carrier] = cast_slice_mut(target.unwrap_or(keys));
    for index in 0..N {
        vectors[index].store_within(&mut target[len.min(index * lanes)..]);
    }
}

/// Orders each pair of keys whose ranks differ in the bits of `MASK`.
#[inline(always)]
fn stage<K: Key, S: Shuffles, const N: usize, const MASK: usize>(
    simd: S,
    mut vectors: [Keys<K, S>; N],
) -> [Keys<K, S>; N] {
    let (across, within, top) = (MASK % N, MASK / N, (1 << MASK.ilog2()) / N);
    for own in 0..N {
        let partner = own ^ across;
        if partner < own {
            continue;
        }
        if within == 0 {
            [vectors[own], vectors[partner]] = simd.ordered::<K>(vectors[own], vectors[partner]);
            continue;
        }
        let [low, high] = simd.ordered::<K>(vectors[own], simd.swapped::<K>(vectors[partner], within));
        vectors[partner] = simd.swapped::<K>(simd.blended::<K>(high, low, top), within);
        vectors[own] = simd.blended::<K>(low, high, top);
    }
    vectors
}

/// Each copy leaves surplus keys, in places that later ones overwrite.
///
/// # Safety
/// A whole vector must be writable at both addresses.
#[inline(always)]
pub(super) unsafe fn store_twice<V: Copy, K>(vector: V, low: *mut K, high: *mut K) {
    // SAFETY: the caller's promise.
    unsafe {
        low.cast::<V>().write_unaligned(vector);
        high.cast::<V>().write_unaligned(vector);
    }
}
