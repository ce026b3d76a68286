//! Reductions. They fold segments whose length follows from the shape, and then those results, so no run
//! differs from another.

use crate::Array;
use crate::chain::{Formula, lanes_for};
use crate::launch::{Launch, Team};
use crate::order::entry_type;
use crate::signature::Family;
use corten_base::{Chain, DType, Layout, Link, ReduceOp, Reduction, Result};

/// A long row is cut into at most so many segments, which fill any GPU and are quick to fold in their turn.
pub(crate) const MOST_SEGMENTS: usize = 4096;

/// Threads that fill any GPU.
pub(crate) const MANY_THREADS: usize = 1 << 18;

/// The kernels' name for what a fold is kept in. Sums and products of floats must neither drift nor leave their range
/// on the way.
pub(crate) fn total_type(op: ReduceOp, dtype: DType) -> &'static str {
    match dtype.compute() {
        DType::F32 if matches!(op, ReduceOp::Sum | ReduceOp::Prod) => "Extended",
        wide => wide.name(),
    }
}

/// A mean of float64 has no wider type to be taken in.
pub fn can_reduce(op: Reduction, dtype: DType) -> bool {
    matches!(op, Reduction::Fold(_)) || dtype != DType::F64
}

pub(crate) fn reduce(op: Reduction, axes: &[usize], input: &Array, output: &Array) -> Result<()> {
    let (order, len, inner) = input.layout.folding_order(axes, Layout::SHORT_RUN);
    fold(Total::of(op, output.dtype), (&[], 0), &[input.permuted(order)], (len, inner), output)
}

/// The position of the first largest or smallest element along the last axis, or of the first NaN.
pub(crate) fn find_extreme(largest: bool, input: &Array, output: &Array) -> Result<()> {
    let (order, len, inner) = input.layout.folding_order(&[input.rank() - 1], Layout::SHORT_RUN);
    let total = Total::plain(if largest { "argMax" } else { "argMin" }, entry_type(input).0);
    fold(total, (&[], 0), &[input.permuted(order)], (len, inner), output)
}

/// Reduces the only output of a chain, which has `shape`, without storing it.
pub fn reduce_chain(
    (op, axes): (Reduction, &[usize]),
    (chain, shape): (&Chain, &[usize]),
    inputs: &[Array],
    output: &Array,
) -> Result<()> {
    let (order, len, inner) = Layout::row_major(shape).folding_order(axes, Layout::SHORT_RUN);
    let arranged = |input: &Array| input.with(input.layout.broadcast(shape).select(order.clone()));
    fold(
        Total::of(op, output.dtype),
        (&chain.links, chain.outputs[0]),
        &inputs.iter().map(arranged).collect::<Vec<_>>(),
        (len, inner),
        output,
    )
}

/// The fold of the values or their squares, over `count`, and under a root if flagged.
#[derive(Clone, Copy)]
struct Total {
    fold: &'static str,
    kept_in: &'static str,
    squares: bool,
    count: f64,
    root: bool,
}

impl Total {
    fn plain(fold: &'static str, kept_in: &'static str) -> Total {
        Total { fold, kept_in, squares: false, count: 1.0, root: false }
    }

    fn of(reduction: Reduction, dtype: DType) -> Total {
        let plain = |op: ReduceOp| Total::plain(op.name(), total_type(op, dtype));
        match reduction {
            Reduction::Fold(op) => plain(op),
            Reduction::Mean { count } => Total { count, ..plain(ReduceOp::Sum) },
            Reduction::MeanSquare { count, root } => {
                Total { squares: true, count, root, ..plain(ReduceOp::Sum) }
            }
        }
    }
}

/// Folds the middle axis of one value of the links, read as `(outer, len, inner)`.
fn fold(
    total: Total,
    (links, value): (&[Link], usize),
    inputs: &[Array],
    (len, inner): (usize, usize),
    output: &Array,
) -> Result<()> {
    if output.size() == 0 {
        return Ok(());
    }
    let Total { fold, kept_in, squares, count, root } = total;
    let (gpu, outer) = (output.gpu, output.size() / inner);
    let dtype = value.checked_sub(inputs.len()).map_or_else(|| inputs[value].dtype, |link| links[link].dtype);
    let lanes = lanes_for(inputs);
    let packs = outer * inner.div_ceil(lanes);
    let (team, segment_len) = match (inner, len) {
        (1, ..=32) => (Team::Thread, 32),
        (1, ..=4096) => (Team::Warp, 4096),
        (1, _) => (Team::Block, len.div_ceil(MOST_SEGMENTS).next_multiple_of(8192)),
        _ => (Team::Thread, len.div_ceil((MANY_THREADS / packs).clamp(1, 4 * MOST_SEGMENTS)).clamp(16, 1024)),
    };
    // A fold writes nothing, so it needs more reads under way to use the bandwidth.
    let lanes = if team == Team::Block { 2 * lanes } else { lanes };
    let formula = Formula::new(inputs.len(), lanes, links, [(value, dtype)]);
    let segments = len.div_ceil(segment_len).max(1);
    let scratch = (segments > 1).then(|| gpu.scratch(output.size() * segments)).transpose()?;
    let finish =
        |launch: &mut Launch| _ = launch.words([count.to_bits()]).sizes([root.into()]).pointer(output);

    let mut launch = gpu.kernel(Family::Chains, if inner == 1 { "fold_rows" } else { "fold_columns" });
    launch.around(formula).of_fold(fold).of_name(kept_in).of_number(squares.into());
    let launch = if inner == 1 { launch.of_number(team as usize) } else { launch.sizes([inner]) };
    finish(launch.sizes([outer, len, segments, segment_len]).pointer_or_null(scratch.as_ref(), DType::U64));
    launch
        .reaching((outer * inner).saturating_mul(len))
        .operands(inputs.iter())
        .run(packs * segments, team)?;
    let Some(scratch) = scratch else { return Ok(()) };

    let team = if segments > 256 {
        Team::Block
    } else if segments > 16 {
        Team::Warp
    } else {
        Team::Thread
    };
    let mut launch = gpu.kernel(Family::Totals, "fold_totals");
    launch.of_fold(fold).of_name(kept_in).of_number(team as usize);
    finish(launch.sizes([output.size(), segments, inner]).pointer(&scratch));
    launch.run(output.size(), team)
}
