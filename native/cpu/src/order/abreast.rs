//! The first values of many short rows at once, by an insertion sort of their planes.

use crate::arrays::convert::convert;
use crate::arrays::planes::{Planes, map_planes};
use crate::math::number::Ordered;
use crate::{Output, View};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{DType, Result, with_type};
use std::hint::select_unpredictable;

/// Ties keep their order.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub largest: bool,
    pub nan_first: bool,
}

impl Order {
    /// With NaN as the largest value.
    pub fn of_values(largest: bool) -> Order {
        Order { largest, nan_first: largest }
    }
}

const FEWEST_ROWS: usize = 32;

/// Whether this finds the first `k` of each row sooner than the kernels that take one row at a time.
pub(super) fn is_quicker(input: View, k: usize) -> bool {
    let (len, size) = (input.width(), input.dtype.compute().size());
    let exchanges = k * (2 * len - k) / 2;
    size >= 4 && len <= 256 && input.layout.size() >= FEWEST_ROWS * len && exchanges * size <= 48 * len
}

pub(super) fn positions(order: Order, k: usize, input: View, output: &mut Output) -> Result<()> {
    map_planes(
        (input, input.dtype.compute()),
        output,
        1 + k / 2,
        &|Planes { rows, values, results, spare }| {
            let places: &mut [i32] = cast_slice_mut(spare);
            with_type!(input.dtype.compute(), [I32: i32, I64: i64, U64: u64, F32: f32, F64: f64], T => insert_all::<T>(order, [k, rows], cast_slice_mut(values), places));
            convert(DType::I32, cast_slice(&places[..k * rows]), DType::I64, results);
        },
    )
}

/// Leaves the first `k` planes in order, and in `places` the columns that their values came from.
fn insert_all<T: Ordered>(order: Order, [k, rows]: [usize; 2], values: &mut [T], places: &mut [i32]) {
    dispatch!(_simd => for column in 0..values.len() / rows {
        let (values, places) = (&mut *values, &mut *places);
        let (mut lower, mut upper) = (column, column.min(k));
        places[column * rows..][..rows].fill(column as i32);
        while upper > 0 {
            upper -= 1;
            let ((earlier, later), (earlier_places, later_places)) =
                (values.split_at_mut(lower * rows), places.split_at_mut(lower * rows));
            let (earlier, earlier_places) = (&mut earlier[upper * rows..][..rows], &mut earlier_places[upper * rows..]);
            exchange(order, earlier, later, earlier_places, later_places);
            lower = upper;
        }
    })
}

#[inline(always)]
fn exchange<T: Ordered>(
    Order { largest, nan_first }: Order,
    earlier: &mut [T],
    later: &mut [T],
    earlier_places: &mut [i32],
    later_places: &mut [i32],
) {
    for ((a, b), (at_a, at_b)) in
        earlier.iter_mut().zip(later).zip(earlier_places.iter_mut().zip(later_places))
    {
        let (old, new, places) = (*a, *b, (*at_a, *at_b));
        let beats = (new > old) & largest | (new < old) & !largest;
        let overtakes = beats | (new.is_nan() != old.is_nan()) & (new.is_nan() == nan_first);
        *a = select_unpredictable(overtakes, new, old);
        *b = select_unpredictable(overtakes, old, new);
        *at_a = select_unpredictable(overtakes, places.1, places.0);
        *at_b = select_unpredictable(overtakes, places.0, places.1);
    }
}
