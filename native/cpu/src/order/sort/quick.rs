//! A quicksort that partitions from one buffer into another, which needs no branch for each key.

use super::{Key, WORK};
use crate::simd::isa::{Isa, Present};
use crate::threads;

/// Shorter parts are left to one thread.
const SHARED_LEN: usize = 1 << 13;

/// The two steps that depend on the instruction set.
pub(super) trait Steps: Copy + Sync {
    /// The most keys that [`Steps::finish`] takes.
    fn short_len<K: Key>(self) -> usize;

    /// Copies the keys below the pivot to the front of `target` and the others behind them. Returns how many
    /// are below.
    fn partition<K: Key>(self, keys: &[K], pivot: K, target: &mut [K]) -> usize;

    fn finish<K: Key>(self, keys: &mut [K], target: Option<&mut [K]>);
}

#[derive(Clone, Copy)]
pub(super) struct Scalar;

impl Scalar {
    /// Fills `target` from both ends, and returns the number of keys at its front.
    #[inline(always)]
    pub fn deal<K: Key>(keys: &[K], pivot: K, target: &mut [K]) -> usize {
        let (mut low, mut high) = (0, target.len());
        for &key in keys {
            (target[low], target[high - 1]) = (key, key);
            (low, high) = (low + usize::from(key < pivot), high - usize::from(key >= pivot));
        }
        low
    }
}

impl Steps for Scalar {
    fn short_len<K: Key>(self) -> usize {
        SHARED_LEN
    }

    fn partition<K: Key>(self, keys: &[K], pivot: K, target: &mut [K]) -> usize {
        Scalar::deal(keys, pivot, target)
    }

    fn finish<K: Key>(self, keys: &mut [K], target: Option<&mut [K]>) {
        keys.sort_unstable();
        target.into_iter().for_each(|target| target.copy_from_slice(keys));
    }
}

/// `spare` is as long as `keys`. If any places are given, the long parts that hold none of them stay unsorted.
pub(super) fn sort<K: Key>(keys: &mut [K], spare: &mut [K], places: &[usize]) {
    let whole =
        Part { patience: 2 * keys.len().max(1).ilog2(), keys, other: spare, is_home: true, start: 0, places };
    match Present::current().isa() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a `Present` only holds instruction sets that were detected.
        Isa::Avx512 => whole.share(unsafe { pulp::x86::V4::new_unchecked() }),
        #[cfg(target_arch = "x86_64")]
        // SAFETY: as above.
        Isa::Avx2 => whole.share(unsafe { pulp::x86::V3::new_unchecked() }),
        #[cfg(target_arch = "aarch64")]
        // SAFETY: as above.
        Isa::Neon => whole.share(unsafe { pulp::aarch64::Neon::new_unchecked() }),
        _ => whole.share(Scalar),
    }
}

/// The same range of both buffers.
struct Part<'a, K> {
    keys: &'a mut [K],
    other: &'a mut [K],
    /// Whether the keys are in the buffer where they must end.
    is_home: bool,
    /// Partitions left before the pivots count as bad, and the standard library's sort takes over.
    patience: u32,
    start: usize,
    places: &'a [usize],
}

impl<'a, K: Key> Part<'a, K> {
    fn empty() -> Self {
        Part { keys: &mut [], other: &mut [], is_home: true, patience: 0, start: 0, places: &[] }
    }

    /// Splits level by level until every thread has several parts.
    fn share(self, steps: impl Steps) {
        let (len, work) = (self.keys.len(), self.keys.len().saturating_mul(WORK));
        let longest = SHARED_LEN.max(len / (8 * threads::count()));
        // Only one part is left after each split of a selection, so threads would just pass it round.
        if len <= longest || (1..=2).contains(&self.places.len()) {
            return self.sort(steps);
        }
        let (mut parts, mut ready) = (vec![self], Vec::new());
        while !parts.is_empty() {
            let mut pairs: Vec<[Self; 2]> = parts.into_iter().map(|part| [part, Part::empty()]).collect();
            threads::each(&mut pairs, work, |pair| *pair = pair[0].take().split(steps));
            let short: Vec<Self>;
            (parts, short) = pairs.into_iter().flatten().partition(|part| part.keys.len() > longest);
            ready.extend(short);
        }
        threads::each(&mut ready, work, |part| part.take().sort(steps));
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Part::empty())
    }

    fn sort(mut self, steps: impl Steps) {
        while self.keys.len() > steps.short_len::<K>() {
            let low;
            [low, self] = self.split(steps);
            low.sort(steps);
        }
        self.finish(steps);
    }

    fn finish(self, steps: impl Steps) {
        if !self.keys.is_empty() {
            steps.finish(self.keys, (!self.is_home).then_some(self.other));
        }
    }

    /// Returns the two parts that are still to be sorted.
    #[inline]
    fn split(self, steps: impl Steps) -> [Self; 2] {
        let own = self.start..self.start + self.keys.len();
        if !self.places.is_empty() && !self.places.iter().any(|place| own.contains(place)) {
            if !self.is_home {
                self.other.copy_from_slice(self.keys);
            }
            return [Part::empty(), Part::empty()];
        }
        if self.patience == 0 {
            self.finish(Scalar);
            return [Part::empty(), Part::empty()];
        }
        let Part { keys, other, is_home, patience, start, places } = self;
        let mut wanted = places.iter().filter(|place| own.contains(place));
        let pivot = match (wanted.next(), wanted.next()) {
            _ if keys.len() < 4096 => ninther(keys),
            (Some(&first), second) if second.is_none_or(|second| second.abs_diff(first) <= 1) => {
                just_past(keys, first - start)
            }
            _ => median(keys, ninther),
        };
        let mut count = steps.partition(keys, pivot, other);
        let is_least = count == 0;
        if is_least {
            count = pivot.successor().map_or(keys.len(), |next| steps.partition(keys, next, other));
        }
        let ((low, high), (low_other, high_other)) = (other.split_at_mut(count), keys.split_at_mut(count));
        let part = |keys, other, start| Part {
            keys,
            other,
            is_home: !is_home,
            patience: patience - 1,
            start,
            places,
        };
        if is_least {
            // These all equal the pivot, in one buffer already.
            low_other.fill(pivot);
            return [Part::empty(), part(high, high_other, start + count)];
        }
        [part(low, low_other, start), part(high, high_other, start + count)]
    }
}

/// A key that likely lies between a place and the middle, close to the place. Little is then left on the place's side, or
/// else the place ends up near an end.
#[inline(never)]
fn just_past<K: Key>(keys: &[K], place: usize) -> K {
    const SAMPLE: usize = 64;
    const MARGIN: usize = 4;
    let step = keys.len() / SAMPLE;
    let mut sample: [K; SAMPLE] = std::array::from_fn(|at| keys[at * step + at * at % step]);
    let rank = (place / step).min(SAMPLE - 1);
    *sample.select_nth_unstable(if rank < SAMPLE / 2 { rank + MARGIN } else { rank - MARGIN }).1
}

/// The median of a pick from each third.
#[inline(always)]
fn median<K: Key>(keys: &[K], pick: impl Fn(&[K]) -> K) -> K {
    let third = keys.len() / 3;
    let (a, b, c) = (pick(&keys[..third]), pick(&keys[third..2 * third]), pick(&keys[2 * third..]));
    a.min(b).max(a.max(b).min(c))
}

#[inline(always)]
fn ninther<K: Key>(keys: &[K]) -> K {
    median(keys, |third| median(third, |ninth| ninth[ninth.len() / 2]))
}
