//! Sorted rows and their orders. Every dtype is mapped to signed integers, and one quicksort sorts those.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod network;
mod quick;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::arrays::planes::{self, Planes, map_planes};
use crate::arrays::rows::map_rows;
use crate::math::number::{Ordered, Real};
use crate::memory::Scratch;
use crate::simd::caches::caches;
use crate::{Output, View, threads};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Result};

/// The cost of sorting, for each element.
pub(crate) const WORK: usize = 24;

/// For sorting short rows side by side.
const FEWEST_ROWS: usize = 8;

trait Key: Pod + Ord + Send + Sync {
    /// The float of the same size, whose vectors carry keys.
    type Carrier: Real;
    const MAX: Self;

    fn successor(self) -> Option<Self>;
}

/// A type whose values map one to one onto keys of the same order.
trait Sortable: Element {
    type Key: Key;

    fn encode(self) -> Self::Key;

    /// Returns the value's bits.
    fn decode(key: Self::Key) -> Self::Key;
}

macro_rules! keys {
    ($($key:ty: $float:ty;)*) => {$(
        impl Key for $key {
            type Carrier = $float;
            const MAX: Self = <$key>::MAX;

            fn successor(self) -> Option<Self> {
                self.checked_add(1)
            }
        }

        impl Sortable for $key {
            type Key = $key;

            #[inline(always)]
            fn encode(self) -> $key {
                self
            }

            #[inline(always)]
            fn decode(key: $key) -> $key {
                key
            }
        }

        /// Negative floats have their magnitudes reversed. The shift then wraps negative NaNs round to the top.
        impl Sortable for $float {
            type Key = $key;

            #[inline(always)]
            fn encode(self) -> $key {
                let bits = self.to_bits() as $key;
                let ordered = bits ^ (bits >> (<$key>::BITS - 1) & <$key>::MAX);
                ordered.wrapping_sub((1 << (<$float>::MANTISSA_DIGITS - 1)) - 1)
            }

            #[inline(always)]
            fn decode(key: $key) -> $key {
                let ordered = key.wrapping_add((1 << (<$float>::MANTISSA_DIGITS - 1)) - 1);
                ordered ^ (ordered >> (<$key>::BITS - 1) & <$key>::MAX)
            }
        }
    )*};
}

keys! {
    i32: f32;
    i64: f64;
}

impl Sortable for u64 {
    type Key = i64;

    #[inline(always)]
    fn encode(self) -> i64 {
        self as i64 ^ i64::MIN
    }

    #[inline(always)]
    fn decode(key: i64) -> i64 {
        key ^ i64::MIN
    }
}

pub(crate) fn sort(places: &[usize], input: View, output: &mut Output) -> Result<()> {
    match input.dtype.compute() {
        DType::F32 => sort_as::<f32>(places, input, output),
        DType::F64 => sort_as::<f64>(places, input, output),
        DType::I64 => sort_as::<i64>(places, input, output),
        DType::U64 => sort_as::<u64>(places, input, output),
        _ => sort_as::<i32>(places, input, output),
    }
}

fn sort_as<T: Sortable>(places: &[usize], input: View, output: &mut Output) -> Result<()> {
    output.write_as(|results| {
        if input.width() <= planes::LONGEST && input.layout.size() >= FEWEST_ROWS * input.width() {
            let output = &mut Output::of(results, input.shape());
            return map_planes((input, T::DTYPE), output, input.width(), &sort_planes::<T>);
        }
        map_rows(input, results, (input.width(), WORK), || {
            let mut spare = Scratch::new(input.width())?;
            Ok(move |row: &[T], results: &mut [T]| {
                let keys: &mut [T::Key] = cast_slice_mut(results);
                // One thread selects, and wants the keys in its own cache if they fit.
                let work =
                    usize::from(!(1..=2).contains(&places.len()) || size_of_val(row) > 2 * caches().second);
                threads::in_pieces(keys, work, |start, keys| {
                    dispatch!(_simd => for (key, &value) in keys.iter_mut().zip(&row[start..]) {
                        *key = value.encode();
                    })
                });
                quick::sort(keys, &mut spare, places);
                threads::in_pieces(keys, work, |_, keys| {
                    dispatch!(_simd => for key in keys {
                        *key = T::decode(*key);
                    })
                });
            })
        })
    })
}

/// By insertion.
fn sort_planes<T: Sortable>(Planes { rows, values, results, .. }: Planes) {
    let (values, keys): (&[T], &mut [T::Key]) = (cast_slice(values), cast_slice_mut(results));
    dispatch!(_simd => {
        keys.iter_mut().zip(values).for_each(|(key, value)| *key = value.encode());
        for newest in 1..keys.len() / rows {
            for lower in (1..=newest).rev() {
                let (earlier, later) = keys[(lower - 1) * rows..].split_at_mut(rows);
                for (a, b) in earlier.iter_mut().zip(later) {
                    (*a, *b) = ((*a).min(*b), (*a).max(*b));
                }
            }
        }
        keys.iter_mut().for_each(|key| *key = T::decode(*key));
    })
}

/// Writes the positions of a row's values in order, with ties in the order of their positions. `flip` is zero,
/// or all ones for a falling order.
pub(crate) fn order<T: Ordered>(row: &[T], flip: u64, positions: &mut [i64], spare: &mut [i64]) {
    let ranking = Ranking { row, flip, position_bits: usize::BITS - row.len().leading_zeros() };
    let (low, high) = match size_of::<T>() {
        8 => dispatch!(_simd => {
            let (mut low, mut high) = (u64::MAX, 0);
            for value in row {
                (low, high) = (low.min(value.key() ^ flip), high.max(value.key() ^ flip));
            }
            (low, high)
        }),
        _ => (flip << 32, flip | u64::from(u32::MAX)),
    };
    let dropped = ranking.dropped_bits(high - low);
    threads::in_pieces(positions, 2, |start, entries| {
        dispatch!(_simd => for (at, (entry, &value)) in entries.iter_mut().zip(&row[start..]).enumerate() {
            *entry = ranking.entry(value, (low, dropped), start + at);
        })
    });
    ranking.sort(dropped, positions, spare);
    let mask = (1 << ranking.position_bits) - 1;
    threads::in_pieces(positions, 1, |_, entries| entries.iter_mut().for_each(|entry| *entry &= mask));
}

/// Orders entries that hold as many of a key's leading bits as fit above its position.
#[derive(Clone, Copy)]
struct Ranking<'a, T> {
    row: &'a [T],
    flip: u64,
    position_bits: u32,
}

impl<T: Ordered> Ranking<'_, T> {
    fn dropped_bits(self, range: u64) -> u32 {
        self.position_bits.saturating_sub(range.leading_zeros())
    }

    #[inline(always)]
    fn entry(self, value: T, (low, dropped): (u64, u32), position: usize) -> i64 {
        (((value.key() ^ self.flip) - low) >> dropped << self.position_bits | position as u64).encode()
    }

    /// Entries that agree in the bits they hold are sorted again, on the narrower range of their own keys.
    fn sort(self, dropped: u32, entries: &mut [i64], spare: &mut [i64]) {
        quick::sort(entries, &mut spare[..entries.len()], &[]);
        let ties = |(a, b): (&i64, &i64)| (a ^ b) >> self.position_bits == 0;
        if dropped == 0
            || !dispatch!(_simd => entries.iter().zip(&entries[1..]).fold(false, |any, pair| any | ties(pair)))
        {
            return;
        }
        let position = |entry: i64| entry as usize & ((1 << self.position_bits) - 1);
        for run in entries.chunk_by_mut(|a, b| ties((a, b))).filter(|run| run.len() > 1) {
            let keys = run.iter().map(|&entry| self.row[position(entry)].key() ^ self.flip);
            let (low, high) = keys.fold((u64::MAX, 0), |(low, high), key| (key.min(low), key.max(high)));
            if low < high {
                let dropped = self.dropped_bits(high - low);
                for entry in run.iter_mut() {
                    *entry = self.entry(self.row[position(*entry)], (low, dropped), position(*entry));
                }
                self.sort(dropped, run, spare);
            }
        }
    }
}
