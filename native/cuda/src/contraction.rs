//! Products on tensor cores by Corten's own kernel, which reads any strides, keeps float32's digits, and ends in an
//! epilogue.

use crate::epilogue::Steps;
use crate::launch::Team;
use crate::signature::Family;
use crate::{Array, Gpu, folds, is_tf32_allowed};
use corten_base::{DType, ReduceOp, Reduction, Result, Typed, shape};

/// As in contraction.cu.
const TILE_ROWS: usize = 128;
const RUN_BYTES: usize = 16;
const STEP_RUNS: usize = 8;
const STAGES: usize = 4;
const WIDTHS: [usize; 4] = [128, 96, 64, 32];

/// The right factor is copied whole, and the left one's offsets have 32 bits.
const MOST_RIGHT: usize = 1 << 28;
const MOST_PADDING: usize = 1 << 24;
const MOST_REACH: usize = 1 << 31;

impl Gpu {
    /// Six products of bfloat16 outrun one of float32 only on the GPUs that are made for data centres.
    pub(crate) fn contracts(&self, dtype: DType) -> bool {
        match dtype {
            DType::F16 | DType::BF16 => self.capability >= 80,
            DType::F32 => matches!(self.capability, 80 | 90),
            _ => false,
        }
    }
}

/// Stored lines of values. The last `depth_axes` axes run along a line, and the others count the lines of a batch.
pub(crate) struct Factor {
    pub array: Array,
    pub depth_axes: usize,
}

impl Factor {
    fn lines_and_depths(&self) -> [Array; 2] {
        let split = self.array.rank() - self.depth_axes;
        [0..split, split..self.array.rank()].map(|axes| self.array.permuted(axes))
    }

    /// Whether every run of its depth is an aligned vector.
    fn lies_in_runs(&self) -> bool {
        let run = RUN_BYTES / self.array.dtype.size();
        let [lines, depths] = self.lines_and_depths().map(|each| each.layout.coalesced());
        let (&pace, outer) = depths.strides().split_last().expect("there is an axis");
        let lines = if lines.size() > 1 { lines.strides() } else { &[] };
        pace == 1
            && depths.shape()[outer.len()].is_multiple_of(run)
            && outer.iter().chain(lines).all(|stride| stride.unsigned_abs().is_multiple_of(run))
            && self.array.address().is_multiple_of(RUN_BYTES as u64)
    }
}

/// Whether a left factor can be contracted with a right one, each of whose matrices has so many lines. Few lines are padded to a whole tile,
/// which must not take far more memory than they do.
pub(crate) fn fits(left_reach: usize, right_size: usize, right_lines: usize) -> bool {
    let padded =
        (right_size / right_lines).saturating_mul(right_lines.next_multiple_of(WIDTHS[WIDTHS.len() - 1]));
    left_reach < MOST_REACH && padded <= MOST_RIGHT.min(2 * right_size + MOST_PADDING)
}

/// How the work is dealt to blocks.
struct Tiling {
    width: usize,
    /// Few tiles fill a GPU only if they share out the depth.
    part_steps: usize,
}

impl Tiling {
    /// Time is counted in what one column of a tile takes for one step, about 7 ns on an H100.
    fn quickest(gpu: &Gpu, [batch, rows, columns]: [usize; 3], steps: usize) -> Tiling {
        const READING_ROWS: usize = 24;
        const STEPS_AROUND: usize = 3;
        const JOINING_PARTS: usize = 800;
        const SUMS_IN_A_TICK: usize = 2000;
        let tiles = |width: usize| batch * rows.div_ceil(TILE_ROWS) * columns.div_ceil(width);
        let time = |&Tiling { width, part_steps }: &Tiling| {
            let parts = steps.div_ceil(part_steps);
            let joining =
                if parts > 1 { JOINING_PARTS + parts * batch * rows * columns / SUMS_IN_A_TICK } else { 0 };
            let waves = (tiles(width) * parts).div_ceil(gpu.multiprocessors);
            waves * (part_steps + STEPS_AROUND) * (width + READING_ROWS) + joining
        };
        let with_width = |width: usize| {
            let parts = [0, 1, 2, 3].map(|waves| (waves * gpu.multiprocessors / tiles(width)).max(1));
            parts.map(|parts| Tiling { width, part_steps: steps.div_ceil(parts) })
        };
        WIDTHS.into_iter().flat_map(with_width).min_by_key(time).expect("there are widths")
    }
}

/// Multiplies each line of the left factor with each of the right one, within each of `batch` matrices, and finishes
/// those sums by the steps. The output is `(batch..., left lines..., right lines)`.
pub(crate) fn contract(
    batch: usize,
    [left, right]: [Factor; 2],
    steps: &Steps,
    output: &Array,
) -> Result<()> {
    let (gpu, dtype) = (output.gpu, left.array.dtype);
    let ([lines, depths], [right_lines, right_depths]) = (left.lines_and_depths(), right.lines_and_depths());
    let (rows, columns, depth) = (lines.size() / batch, output.width(), depths.size());
    let pieces = match dtype {
        // Two pieces have more digits than TF32.
        DType::F32 => 3 - usize::from(is_tf32_allowed()),
        _ => 1,
    };
    let (run, is_whole) = (RUN_BYTES / dtype.size(), left.lies_in_runs());
    let (step_count, together) = (depth.div_ceil(STEP_RUNS * run), if is_whole { run } else { 1 });
    let Tiling { width, part_steps } = Tiling::quickest(gpu, [batch, rows, columns], step_count);

    let line_steps = batch * columns.next_multiple_of(width) * step_count;
    let laid_out = gpu.scratch(line_steps * pieces * run)?;
    let offsets = gpu.empty(DType::I32, &[step_count * STEP_RUNS * run / together])?;
    gpu.kernel(Family::Contraction, "lay_out")
        .of_number(pieces)
        .sizes([batch, columns, depth, width, right.lies_in_runs().into(), together])
        .pointer(&laid_out)
        .pointer(&offsets)
        .arrays([&right_lines, &right_depths, &depths])
        .run(2 * line_steps, Team::Thread)?;

    let parts = step_count.div_ceil(part_steps);
    let multiply = |steps: &Steps, target: &Array| {
        let mut launch = gpu.kernel(Family::Contraction, "contract");
        launch.around(steps.formula()).of_number(width).of_number(pieces).of_number(is_whole.into());
        launch.sharing(STAGES * pieces * run * width * RUN_BYTES);
        launch.sizes([batch, rows, columns, depth, part_steps]).pointer(&laid_out).pointer(&offsets);
        launch.arrays([&lines, &depths, &right_lines, &right_depths, target]).arrays(&steps.operands);
        launch.run(parts * batch * rows.div_ceil(TILE_ROWS) * columns.div_ceil(width), Team::Block)
    };
    if parts == 1 {
        return multiply(steps, output);
    }
    let shares = gpu.empty(DType::F32, &shape::join(&[&[parts], output.shape()]))?;
    multiply(&Steps::none(), &shares)?;
    let sums = gpu.empty(DType::F32, output.shape())?;
    folds::reduce(Reduction::Fold(ReduceOp::Sum), &[0], &shares, &sums)?;
    steps.finish(&sums, output)
}
