//! The positions of the first `k` values of each row, in order.

use super::abreast::{self, Order};
use crate::arrays::rows::{map_groups, map_rows, rows_at_once};
use crate::math::number::Ordered;
use crate::memory::Scratch;
use crate::order::sort;
use crate::{Output, View};
use bytemuck::Pod;
use corten_base::Result;

/// Values tested against the threshold at once.
const GROUP: usize = 64;

/// The longest rows in which comparing all pairs is quicker than sorting.
const COUNTED: usize = 12;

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
    if abreast::is_quicker(input, k) {
        return abreast::positions(Order::of_values(largest), k, input, output);
    }
    with_ordered!(input.dtype, T => if input.width() <= COUNTED {
        count_ranks::<T>(k, largest, input, output.values())
    } else if 8 * k > input.width() {
        sort_rows::<T>(k, largest, input, output.values())
    } else if size_of::<T>() <= 4 && u32::try_from(input.width()).is_ok() {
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

/// Each value's rank is the number of those before it.
fn count_ranks<T: Ordered>(k: usize, largest: bool, input: View, positions: &mut [i64]) -> Result<()> {
    let (len, flip) = (input.width(), if largest { u64::MAX } else { 0 });
    map_groups(input, positions, (k, 8 + 2 * len), rows_at_once(len, input.layout.size()), || {
        Ok(|rows: &[T], positions: &mut [i64]| {
            for (row, positions) in rows.chunks_exact(len).zip(positions.chunks_exact_mut(k)) {
                let (mut keys, mut ranks, mut order) = ([0; COUNTED], [0; COUNTED], [0; COUNTED]);
                for (at, value) in row.iter().enumerate() {
                    let (key, mut rank) = (value.key() ^ flip, at);
                    for (&earlier, its_rank) in keys[..at].iter().zip(&mut ranks) {
                        let overtakes = usize::from(key < earlier);
                        (*its_rank, rank) = (*its_rank + overtakes, rank - overtakes);
                    }
                    (keys[at], ranks[at]) = (key, rank);
                }
                (0..).zip(&ranks[..len]).for_each(|(at, &rank)| order[rank] = at);
                positions.iter_mut().zip(order).for_each(|(position, at): (_, u8)| *position = at.into());
            }
        })
    })
}

/// For so large a share of each row that sorting all of it is quicker than selecting first.
fn sort_rows<T: Ordered>(k: usize, largest: bool, input: View, positions: &mut [i64]) -> Result<()> {
    let (len, flip) = (input.width(), if largest { u64::MAX } else { 0 });
    map_rows(input, positions, (k, 2 * sort::WORK), || {
        let (mut spare, mut all) = (Scratch::new(len)?, Scratch::new(if k < len { len } else { 0 })?);
        Ok(move |row: &[T], positions: &mut [i64]| {
            if k == len {
                return sort::order(row, flip, positions, &mut spare);
            }
            sort::order(row, flip, &mut all, &mut spare);
            positions.copy_from_slice(&all[..k]);
        })
    })
}

fn rank_rows<T: Ordered, E: Entry>(
    k: usize,
    largest: bool,
    input: View,
    positions: &mut [i64],
) -> Result<()> {
    let room = input.width().min(2 * k + 8);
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
        let mut contenders = u64::MAX;
        if let Some(threshold) = threshold {
            let skipped;
            (skipped, contenders) = dispatch!(_simd => match largest {
                true => next_contenders(&row[start..], #[inline(always)] |value| value <= threshold),
                false => next_contenders(&row[start..], #[inline(always)] |value| value >= threshold),
            });
            start += skipped;
        }
        while contenders != 0 {
            let position = start + contenders.trailing_zeros() as usize;
            let Some(value) = row.get(position) else { break };
            entries[count] = E::new(value.key() ^ flip, position);
            (count, contenders) = (count + 1, contenders & (contenders - 1));
        }
        start += GROUP;
        if count + GROUP > entries.len() && count > k {
            keep_first(&mut entries[..count], k);
            (count, threshold) = (k, Some(row[entries[k - 1].position()]));
        }
    }
    count
}

/// Skips the whole groups in which every value loses, which NaN never does. Returns their length, and a bit for
/// each value of the next group that may not.
#[inline(always)]
fn next_contenders<T: Ordered>(values: &[T], loses: impl Fn(T) -> bool) -> (usize, u64) {
    let groups = values.as_chunks::<GROUP>().0;
    for (index, group) in groups.iter().enumerate() {
        let mut all_lose = true;
        for &value in group {
            all_lose &= loses(value);
        }
        if !all_lose {
            let mut flags = [0u8; GROUP];
            // Without the barrier, the search above would keep every comparison for use here.
            for (flag, &value) in flags.iter_mut().zip(std::hint::black_box(group)) {
                *flag = u8::from(!loses(value));
            }
            // The product gathers the lowest bit of each byte in the top byte.
            let bits = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            return (
                index * GROUP,
                flags.as_chunks().0.iter().rev().fold(0, |all, bytes| all << 8 | bits(bytes)),
            );
        }
    }
    (groups.len() * GROUP, u64::MAX)
}
