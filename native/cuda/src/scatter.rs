//! Updating elements at positions that index arrays give.

use crate::Array;
use crate::folds::total_type;
use crate::index::{check, offsets};
use crate::launch::Team;
use crate::order::{Order, SLOTS, rank};
use crate::signature::Family;
use corten_base::{DType, ReduceOp, Result, Typed};

/// As in scatter.cu.
const FAN: usize = 32;

/// Up to this many places for each update, clearing a claim for each place is quicker than sorting the updates.
const MOST_PLACES_PER_UPDATE: usize = 16;

/// Updates a row-major target in index order.
pub(crate) fn scatter(
    (axis, fold): (usize, Option<ReduceOp>),
    updates: &Array,
    indices: &[Array],
    target: &Array,
) -> Result<()> {
    check("scatter", &target.shape()[axis..], indices)?;
    if updates.size() == 0 {
        return Ok(());
    }
    let (gpu, offsets) = (target.gpu, offsets(target, axis, indices)?);
    let [piece_len, row_len] =
        [axis + indices.len(), axis].map(|axis| target.shape()[axis..].iter().product());
    let [updates, target] = [updates, target].map(|x| if fold.is_some() { x.clone() } else { x.bits() });
    let (size, count, places) = (updates.size(), offsets.size(), row_len / piece_len);
    if fold.is_none() && (SLOTS..1 << 31).contains(&count) && places <= MOST_PLACES_PER_UPDATE * count {
        let (claims, mut launch) =
            (gpu.zeros(DType::I32, &[places])?, gpu.kernel(Family::Scatter, "claim_places"));
        launch.reaching(row_len).sizes([count, piece_len]).pointer(&claims).pointer(&offsets);
        launch.run(count, Team::Thread)?;
        let mut launch = gpu.kernel(Family::Scatter, "replace_claimed");
        launch.sizes([size, count, piece_len, row_len]).pointer(&target).pointer(&claims).pointer(&offsets);
        return launch.array(&updates).run(size, Team::Thread);
    }

    let (order, sorted) = (gpu.empty(DType::I64, &[count])?, gpu.empty(offsets.dtype, &[count])?);
    rank(Order::Rising, &offsets, Some(&order), Some(&sorted))?;
    let totals = gpu.scratch(size / count * (count / FAN))?;
    let start = |name: &'static str, size: usize, span: usize| {
        let mut launch = gpu.kernel(Family::Scatter, name);
        launch.of_fold(fold.map_or("last", ReduceOp::name));
        launch.of_name(fold.map_or(target.dtype.name(), |op| total_type(op, target.dtype)));
        launch.sizes([size, count, piece_len, span]).pointer(&totals).pointer(&sorted).pointer(&order);
        launch.array(&updates);
        launch
    };
    let mut span = 1;
    // A product of a span alone could leave the range of a dtype that has no wider one.
    let has_spans = fold != Some(ReduceOp::Prod) || !matches!(target.dtype, DType::F64 | DType::C64);
    while has_spans && 4 * FAN * span <= count {
        span *= FAN;
        let spans = size / count * (count / span);
        start("fold_spans", spans, span).run(spans, Team::Thread)?;
    }
    start("scatter", size, span).sizes([row_len]).pointer(&target).run(size, Team::Thread)
}
