//! Distinct values and slices.

use super::*;
use crate::Tensor;
use corten_base::{DType, Kind, ReduceOp, Result, UnaryOp, shape};

const OP: &str = "unique";

/// The result of [`unique`].
pub struct Distinct {
    /// Rising. NaNs count as one value.
    pub values: Tensor,
    /// Where each input lies among the values, if that was asked for.
    pub inverse: Option<Tensor>,
    /// Where each value starts among the sorted inputs, and how many those are.
    starts: (Tensor, usize),
}

impl Distinct {
    pub fn counts(&self) -> Result<Tensor> {
        let (starts, len) = &self.starts;
        diff(&concat(&[starts.clone(), starts.beside(|| full(&[1], *len as i64, DType::I64))?], 0)?, 1, 0)
    }
}

/// The distinct elements, or the distinct slices along an axis.
pub fn unique(x: &Tensor, axis: Option<i64>, wants_inverse: bool) -> Result<Distinct> {
    let Some(given) = axis else {
        let flat = unique(&reshaped(x, &[x.size()])?, Some(0), wants_inverse)?;
        return Ok(Distinct {
            inverse: flat.inverse.map(|all| reshaped(&all, x.shape())).transpose()?,
            ..flat
        });
    };
    let axis = shape::axis(OP, given, x.rank())?;
    if let Some(distinct) = by_counting(x, wants_inverse)? {
        return Ok(distinct);
    }
    let (len, keys) = (x.shape()[axis], if x.dtype() == DType::C64 { as_real(x)? } else { x.clone() });
    let keys = reshaped(&move_axis(&keys, axis as i64, 0)?, &[len, keys.size() / len.max(1)])?;
    let pick = |x: &Tensor, positions: &Tensor| gathered(OP, x, 0, std::slice::from_ref(positions));
    // Stable sorts from the last column to the first order the rows. Single values can be sorted themselves.
    let needs_order = wants_inverse || x.rank() > 1 || x.dtype() == DType::C64;
    let mut order = None;
    for column in (0..keys.shape()[1]).rev().filter(|_| needs_order) {
        let column = reshaped(&narrowed(&keys, 1, column, 1)?, &[len])?;
        order = Some(match order {
            Some(order) => pick(&order, &arg_sort(&pick(&column, &order)?, 0, true)?)?,
            None => arg_sort(&column, 0, true)?,
        });
    }
    let order = needs_order.then(|| order.map_or_else(|| x.beside(|| iota(len)), Ok)).transpose()?;
    let sorted = order.as_ref().map_or_else(|| sort(&keys, 0), |order| pick(&keys, order))?;
    let pairs = len.saturating_sub(1);
    let (later, earlier) = (narrowed(&sorted, 0, len - pairs, pairs)?, narrowed(&sorted, 0, 0, pairs)?);
    let repeats = same(&later, &earlier, keys.dtype().is_inexact())?;
    let repeats =
        if keys.shape()[1] == 1 { reshaped(&repeats, &[pairs])? } else { all(&repeats, Over::axes(&[1]))? };
    let is_first = concat(
        &[x.beside(|| full(&[len - pairs], 1, DType::Bool))?, unary(UnaryOp::LogicalNot, &repeats)?],
        0,
    )?;
    let starts = reshape(&nonzero(&is_first)?, &[-1])?;
    let values = match &order {
        Some(order) => gathered(OP, x, axis, &[pick(order, &starts)?])?,
        None => pick(&reshaped(&sorted, &[len])?, &starts)?,
    };
    let inverse = order.filter(|_| wants_inverse).map(|order| {
        let (mut inverse, groups) =
            (x.beside(|| zeros(&[len], DType::I64))?, scan(ReduceOp::Sum, &is_first, Scan::along(0))?);
        scatter_into(OP, &mut inverse, (0, &[order]), &sub(&groups, 1)?, None).map(|()| inverse)
    });
    Ok(Distinct { values, inverse: inverse.transpose()?, starts: (starts, len) })
}

/// Integers of a narrow range, such as labels and tokens, are quicker to count than to sort. None for others.
fn by_counting(x: &Tensor, wants_inverse: bool) -> Result<Option<Distinct>> {
    const FEWEST: usize = 1 << 12;
    const VALUES_PER_BIN: u64 = 2;
    let is_countable = x.dtype().kind() == Kind::Integer && x.dtype() != DType::U64;
    if x.rank() != 1 || x.size() < FEWEST || !is_countable || x.is_traced() {
        return Ok(None);
    }
    let extreme = |op| Result::Ok(reduce(op, x, Over::ALL)?.item()?.to::<i64>());
    let lowest = extreme(ReduceOp::Min)?;
    let range = extreme(ReduceOp::Max)?.abs_diff(lowest);
    if range >= x.size() as u64 / VALUES_PER_BIN {
        return Ok(None);
    }
    let bins = [sub(&cast(x, DType::I64)?, lowest)?];
    let mut tallies = x.beside(|| zeros(&[range as usize + 1], DType::I64))?;
    let ones = x.beside(|| repeated(1, DType::I64, x.shape()))?;
    scatter_into(OP, &mut tallies, (0, &bins), &ones, Some(ReduceOp::Sum))?;
    let is_present = cast(&tallies, DType::Bool)?;
    let present = [reshape(&nonzero(&is_present)?, &[-1])?];
    let before = |x: &Tensor| scan(ReduceOp::Sum, x, Scan { inclusive: false, ..Scan::along(0) });
    Ok(Some(Distinct {
        values: cast(&add(&present[0], lowest)?, x.dtype())?,
        inverse: wants_inverse.then(|| gathered(OP, &before(&is_present)?, 0, &bins)).transpose()?,
        starts: (gathered(OP, &before(&tallies)?, 0, &present)?, x.size()),
    }))
}
