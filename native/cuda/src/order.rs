//! Sorting and selecting along the last axis.

use crate::Array;
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{DType, Result};

/// The entries that a block sorts in shared memory, as in order.cu.
pub(crate) const SLOTS: usize = 2048;

/// The first two of those in entries.cuh.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    Rising,
    Falling,
}

/// The kernels' name for an element's key with its position in a row, and the 64-bit words that this takes.
pub(crate) fn entry_type(rows: &Array) -> (&'static str, usize) {
    let is_narrow = rows.dtype.size() <= 4 && rows.width() < 1 << 31;
    if is_narrow { ("NarrowEntry", 1) } else { ("WideEntry", 2) }
}

/// Writes the positions of each row's first elements, their values, or both: as many as those are wide.
pub(crate) fn rank(
    order: Order,
    input: &Array,
    positions: Option<&Array>,
    values: Option<&Array>,
) -> Result<()> {
    let (gpu, input, len) = (input.gpu, input.dense(input.dtype)?, input.width());
    let (rows, k) = (input.size() / len, positions.or(values).map_or(0, Array::width));
    let (entry, words) = entry_type(&input);
    let start = |name: &'static str, width: usize, next_width: usize| {
        let room = [rows, len.div_ceil(next_width), k.min(next_width), words];
        let entries = (next_width < len).then(|| gpu.empty(DType::U64, &room)).transpose()?;
        let mut launch = gpu.kernel(Family::Order, name);
        launch.of_name(entry).sizes([rows, len, width, k]).pointer_or_null(entries.as_ref(), DType::U64);
        launch.pointer_or_null(positions.filter(|_| next_width >= len), DType::I64);
        launch.pointer_or_null(values.filter(|_| next_width >= len), input.dtype).pointer(&input);
        Result::Ok((launch, entries))
    };
    let mut width = len.next_power_of_two().min(SLOTS);
    let (mut launch, mut entries) = start("sort_runs", width, width)?;
    launch.sizes([order as usize]).run((rows * len.next_multiple_of(width)).div_ceil(SLOTS), Team::Block)?;
    while let Some(earlier) = entries {
        (launch, entries) = start("merge_runs", width, 2 * width)?;
        width *= 2;
        launch
            .pointer(&earlier)
            .run(rows * len.div_ceil(width) * k.min(width).div_ceil(SLOTS), Team::Block)?;
    }
    Ok(())
}
