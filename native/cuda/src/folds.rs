//! Reductions and scans. Both fold segments of a fixed length and then those results, so no run differs from another.

use crate::Array;
use crate::chain::Formula;
use crate::launch::{Family, Team};
use corten_base::{Chain, DType, Layout, Link, Primitive, ReduceOp, Reduction, Result, Span, Typed, UnaryOp};

/// The elements that a team folds in one pass.
fn segment_len(team: Team) -> usize {
    if team == Team::Warp { 2048 } else { 64 }
}

/// Floats are summed and multiplied in float64, so they neither drift nor leave their range on the way.
fn total_dtype(op: ReduceOp, dtype: DType) -> DType {
    match dtype.compute() {
        DType::F32 if matches!(op, ReduceOp::Sum | ReduceOp::Prod) => DType::F64,
        wide => wide,
    }
}

/// A mean of float64 has no wider type to be taken in.
pub fn can_reduce(op: Reduction, dtype: DType) -> bool {
    matches!(op, Reduction::Fold(_)) || dtype != DType::F64
}

pub(crate) fn reduce(op: Reduction, axes: &[usize], input: &Array, output: &Array) -> Result<()> {
    let (order, len, inner) = input.layout.folding_order(axes);
    fold(op.into(), (&[], 0), &[input.permuted(order)], (len, inner), output)
}

/// Reduces the only output of a chain, which has `shape`, without storing it.
pub fn reduce_chain(
    (op, axes): (Reduction, &[usize]),
    (chain, shape): (&Chain, &[usize]),
    inputs: &[Array],
    output: &Array,
) -> Result<()> {
    let (order, len, inner) = Layout::row_major(shape).folding_order(axes);
    let arranged = |input: &Array| input.with(input.layout.broadcast(shape).select(order.clone()));
    fold(
        op.into(),
        (&chain.links, chain.outputs[0]),
        &inputs.iter().map(arranged).collect::<Vec<_>>(),
        (len, inner),
        output,
    )
}

/// The fold of the values or their squares, over `count`, and under a root if flagged.
#[derive(Clone, Copy)]
struct Total {
    op: ReduceOp,
    squares: bool,
    count: f64,
    root: bool,
}

impl From<Reduction> for Total {
    fn from(reduction: Reduction) -> Total {
        let sum = Total { op: ReduceOp::Sum, squares: false, count: 1.0, root: false };
        match reduction {
            Reduction::Fold(op) => Total { op, ..sum },
            Reduction::Mean { count } => Total { count, ..sum },
            Reduction::MeanSquare { count, root } => Total { squares: true, count, root, ..sum },
        }
    }
}

/// Folds the middle axis of one value of the links, read as `(outer, len, inner)`.
fn fold(
    total: Total,
    (links, mut value): (&[Link], usize),
    inputs: &[Array],
    (len, inner): (usize, usize),
    output: &Array,
) -> Result<()> {
    if output.size() == 0 {
        return Ok(());
    }
    let Total { op, squares, count, root } = total;
    let (gpu, wide, outer) = (output.gpu, total_dtype(op, output.dtype), output.size() / inner);
    let mut links = links.to_vec();
    if squares {
        let primitive = Primitive::Unary(UnaryOp::Square, wide);
        links.push(Link { primitive, operands: [value][..].into(), dtype: wide });
        value = inputs.len() + links.len() - 1;
    }
    let team = if inner == 1 { Team::Warp } else { Team::Thread };
    let segments = len.div_ceil(segment_len(team)).max(1);
    let partial = (segments > 1).then(|| gpu.empty(wide, &[outer, segments, inner])).transpose()?;
    let formula = Formula::new(inputs, &links, [(value, wide)]);
    let items = outer * segments * inner.div_ceil(formula.lanes);
    let mut launch = gpu.kernel(Family::Chains, if inner == 1 { "fold_rows" } else { "fold_columns" });
    launch.around(formula).of_fold(op.name()).of_type(wide).sizes([outer, len, segments, segment_len(team)]);
    if inner > 1 {
        launch.sizes([inner]);
    }
    launch.reals([if partial.is_some() { 1.0 } else { count }]).sizes([(root && partial.is_none()).into()]);
    launch.pointer(partial.as_ref().unwrap_or(output)).arrays(inputs).run(items, team)?;
    partial.map_or(Ok(()), |partial| {
        fold(Total { squares: false, ..total }, (&[], 0), &[partial], (segments, inner), output)
    })
}

#[derive(Clone, Copy)]
pub(crate) struct Direction {
    pub axis: usize,
    pub reverse: bool,
    pub inclusive: bool,
}

pub(crate) fn scan(op: ReduceOp, how: Direction, input: &Array, output: &Array) -> Result<()> {
    let (gpu, len, shape) = (output.gpu, input.shape()[how.axis], input.shape());
    let step = |axis: usize| if how.reverse && axis == how.axis { -1 } else { 1 };
    let spans: Vec<Span> =
        (0..shape.len()).map(|axis| Span::resolve(None, None, step(axis), shape[axis])).collect();
    let [input, lined] =
        [input, output].map(|array| array.with(array.layout.slice(&spans).with_axis_last(how.axis)));
    let is_innermost = shape[how.axis + 1..].iter().all(|&size| size == 1);
    let team = if is_innermost && len >= 16 { Team::Warp } else { Team::Thread };
    let wide = total_dtype(op, output.dtype);
    let (lines, segments) = (output.size() / len, len.div_ceil(segment_len(team)));
    let pass = |carries: Option<&Array>, totals: Option<&Array>| {
        gpu.kernel(Family::Scan, "scan")
            .of_fold(op.name())
            .of_type(wide)
            .of_number(team as usize)
            .sizes([lines, len, segment_len(team), how.inclusive.into()])
            .pointer_or_null(carries, wide)
            .pointer_or_null(totals, wide)
            .arrays([&input, &lined])
            .run(lines * segments, team)
    };
    if segments == 1 {
        return pass(None, None);
    }
    let (totals, carries) = (gpu.empty(wide, &[lines, segments])?, gpu.empty(wide, &[lines, segments])?);
    pass(None, Some(&totals))?;
    scan(op, Direction { axis: 1, reverse: false, inclusive: false }, &totals, &carries)?;
    pass(Some(&carries), None)
}
