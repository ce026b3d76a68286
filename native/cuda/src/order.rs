//! Sorting and selecting along the last axis.

use crate::Array;
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{DType, Result, Typed};

/// Up to this many entries, passing over a run for each is quicker than sorting it.
const FEW: usize = 16;
const PICKED_WIDTH: usize = 2048;

/// The entries that a block sorts in shared memory.
const SLOTS: usize = 1024;

/// As in order.cu.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    Rising,
    Falling,
    RisingFromNan,
}

/// Writes the positions of each row's first elements, as many as the output is wide.
pub(crate) fn rank(order: Order, input: &Array, output: &Array) -> Result<()> {
    let (gpu, len, k) = (output.gpu, input.width(), output.width());
    let rows = output.size() / k;
    let room = |width: usize| gpu.empty(DType::U64, &[rows, len.div_ceil(width), k.min(width), 2]);
    let picks = k <= FEW && len >= 4 * k;
    let mut width = if picks { PICKED_WIDTH } else { len.next_power_of_two().min(SLOTS) };
    let (mut entries, runs) = (room(width)?, rows * len.div_ceil(width));
    let mut launch = gpu.kernel(Family::Order, if picks { "pick_runs" } else { "sort_runs" });
    launch.sizes([rows, len, width, k, order as usize]).pointer(&entries).array(input);
    match picks {
        true => launch.run(runs, Team::Warp)?,
        false => launch.of_number(SLOTS).run((runs * width).div_ceil(SLOTS), Team::Block)?,
    }
    while width < len {
        let merged = room(2 * width)?;
        gpu.kernel(Family::Order, "merge_runs")
            .sizes([rows, len, width, k])
            .pointer(&merged)
            .pointer(&entries)
            .run(entries.size() / 2, Team::Thread)?;
        (entries, width) = (merged, 2 * width);
    }
    let size = output.size();
    gpu.kernel(Family::Order, "take_positions")
        .sizes([size])
        .pointer(output)
        .pointer(&entries)
        .run(size, Team::Thread)
}

pub(crate) fn sort(input: &Array, output: &Array) -> Result<()> {
    let positions = output.gpu.empty(DType::I64, output.shape())?;
    rank(Order::Rising, input, &positions)?;
    output
        .gpu
        .kernel(Family::Order, "take_values")
        .sizes([output.size(), output.width()])
        .pointer(&output.bits())
        .pointer(&positions)
        .array(&input.bits())
        .run(output.size(), Team::Thread)
}
