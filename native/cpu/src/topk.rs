//! The positions of the first `k` values of each row, in order. With `k` as the row's length, an argsort.

use crate::memory::Scratch;
use crate::number::Ordered;
use crate::rows::map_rows;
use crate::{Output, View};
use bytemuck::Pod;
use corten_base::Result;

/// Values tested against the threshold at once.
const GROUP: usize = 64;

/// A value's key above its position, so that comparing integers breaks ties by position.
trait Entry: Pod + Ord {
    fn new(key: u64, position: usize) -> Self;

    fn position(self) -> usize;
}

impl Entry for u64 {
    #[inline(always)]
    fn new(key: u64, position: usize) -> u64 {
        key << 32 | position as u64
    }

    fn position(self) -> usize {
        self as u32 as usize
    }
}

impl Entry for [u64; 2] {
    #[inline(always)]
    fn new(key: u64, position: usize) -> Self {
        [key, position as u64]
    }

    fn position(self) -> usize {
        self[1] as usize
    }
}

pub(crate) fn topk(k: usize, largest: bool, input: View, output: &mut Output) -> Result<()> {
    with_ordered!(input.dtype, T => if size_of::<T>() <= 4 && u32::try_from(input.width()).is_ok() {
        rank_rows::<T, u64>(k, largest, input, output.values())
    } else {
        rank_rows::<T, [u64; 2]>(k, largest, input, output.values())
    })
}

pub(crate) fn partition(kth: usize, input: View, output: &mut Output) -> Result<()> {
    with_ordered!(input.dtype, T => map_rows(input, output.values(), (input.width(), 20), || {
        let mut entries = Scratch::<[u64; 2]>::new(input.width())?;
        Ok(move |row: &[T], positions: &mut [i64]| {
            (0..).zip(row).for_each(|(position, value)| entries[position] = Entry::new(value.key(), position));
            keep_first(&mut entries, kth + 1);
            positions.iter_mut().zip(entries.iter()).for_each(|(slot, entry)| *slot = entry.position() as i64);
        })
    }))
}

fn rank_rows<T: Ordered, E: Entry>(
    k: usize,
    largest: bool,
    input: View,
    positions: &mut [i64],
) -> Result<()> {
    let room = input.width().min(2 * k + GROUP);
    map_rows(input, positions, (k, 1 + 200 * room / input.width()), || {
        let mut entries = Scratch::<E>::new(room + GROUP)?;
        Ok(move |row: &[T], positions: &mut [i64]| {
            let count = collect(row, k, largest, &mut entries);
            if k < count {
                keep_first(&mut entries[..count], k);
            }
            entries[..k].sort_unstable();
            positions
                .iter_mut()
                .zip(entries.iter())
                .for_each(|(slot, entry)| *slot = entry.position() as i64);
        })
    })
}

/// Moves the first `k` entries to the front, with the last of them at `k - 1`.
fn keep_first<E: Entry>(entries: &mut [E], k: usize) {
    entries.select_nth_unstable(k - 1);
}

/// Gathers a superset of the first `k` and returns its size. Whenever `entries` fills up, it is cut to `k` and
/// the last of those becomes a threshold. Few later values beat it, so most groups cost one vector comparison.
fn collect<T: Ordered, E: Entry>(row: &[T], k: usize, largest: bool, entries: &mut [E]) -> usize {
    let flip = if largest { u64::MAX } else { 0 };
    let (mut count, mut start, mut threshold) = (0, 0, None);
    while start < row.len() {
        let mut bound = None;
        if let Some(threshold) = threshold {
            start += dispatch!(_simd => skip_beaten(&row[start..], threshold, largest));
            bound = Some(threshold.key() ^ flip);
        }
        for (position, value) in row.iter().enumerate().skip(start).take(GROUP) {
            let key = value.key() ^ flip;
            entries[count] = E::new(key, position);
            count += usize::from(bound.is_none_or(|bound| key < bound));
        }
        start += GROUP;
        if count + GROUP > entries.len() && count > k {
            keep_first(&mut entries[..count], k);
            (count, threshold) = (k, Some(row[entries[k - 1].position()]));
        }
    }
    count
}

/// The length of the leading whole groups in which no value beats the threshold. NaN is never skipped.
#[inline(always)]
fn skip_beaten<T: Ordered>(values: &[T], threshold: T, largest: bool) -> usize {
    let (low, high) = if largest { (T::LOWEST, threshold) } else { (threshold, T::HIGHEST) };
    let mut skipped = 0;
    for group in values.as_chunks::<GROUP>().0 {
        let mut beaten = true;
        for &value in group {
            beaten &= (value >= low) & (value <= high);
        }
        if !beaten {
            break;
        }
        skipped += GROUP;
    }
    skipped
}
