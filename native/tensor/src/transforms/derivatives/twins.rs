//! Fused primitives, written with simpler ones. They supply the rules that the fused ones lack.

use super::formula::{Formula, of};
use crate::Tensor;
use crate::apply::{Results, alone, apply};
use crate::ops::{self, Over, OwnMoments, cast, narrowed, reshaped};
use crate::transforms::reverse;
use corten_base::{BinaryOp, DType, Error, PoolOp, Primitive, ReduceOp, Reduction, Result, UnaryOp};
use std::slice;

/// For a primitive that is known to have a twin.
pub(crate) fn compute(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    try_compute(primitive, inputs)
        .unwrap_or_else(|| Err(Error::Internal(format!("{} has no twin", primitive.name()))))
}

/// None for a primitive without a twin.
pub(crate) fn try_compute(primitive: &Primitive, inputs: &[&Tensor]) -> Option<Result<Results>> {
    let narrow =
        |wide: Results| wide.iter().zip(primitive.infer(inputs)?).map(|(x, of)| cast(x, of.dtype)).collect();
    wide_results(primitive, inputs).transpose().map(|wide| wide.and_then(narrow))
}

#[deny(clippy::wildcard_enum_match_arm)]
fn wide_results(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Option<Results>> {
    use Primitive::*;
    let Some(&x) = inputs.first() else { return Ok(None) };
    let only = match *primitive {
        Linear(ref op) => ops::linear_composite(op, inputs)?,
        Convolution(ref op) if !op.epilogue.is_empty() => ops::convolution_composite(op, inputs)?,
        QuantizedMatMul { .. } => ops::quantized_composite(primitive, inputs)?,
        Normalize { centered, epsilon, scale, shift } if scale || shift => {
            let plain = Normalize { centered, epsilon, scale: false, shift: false };
            let result = Formula(apply(&plain, &[&cast(x, x.dtype().compute())?]));
            let (scale, shift) = (scale.then(|| inputs[1]), shift.then(|| inputs[inputs.len() - 1]));
            shift
                .into_iter()
                .fold(scale.into_iter().fold(result, |x, scale| x * scale), |x, shift| x + shift)
                .0?
        }
        WiredProduct { wiring, events } => super::wired::twin(wiring, events, inputs)?,
        Reduce { op: Reduction::Mean { count }, ref axes, .. } => mean(x, axes, count, None)?,
        Reduce { op: Reduction::MeanSquare { count, root }, ref axes, .. } => {
            mean(x, axes, count, Some(root))?
        }
        Sort { .. } => ops::take_along_axis(x, &ops::arg_sort(x, -1, true)?, -1)?,
        Scan { op, axis, reverse, inclusive, .. } => {
            let directed = |x: &Tensor| if reverse { ops::flip(x, &[axis as i64]) } else { Ok(x.clone()) };
            directed(&ops::along_last(&directed(x)?, axis, |rows| scan(op, rows, inclusive))?)?
        }
        RunningProductGradient => super::folds::running_product_gradient(x, inputs[1])?,
        GatherMatMul => ops::matmul(&picked(x, inputs[2])?, &picked(inputs[1], inputs[3])?)?,
        BlockMatMul { block } => block_product(block, inputs)?,
        Rope(op) => ops::rope_composite(
            [x, inputs[1], &Tensor::scalar(op.offset, DType::F64)?],
            op.traditional,
            op.scale,
        )?,
        BatchNorm { epsilon, own_moments: true } => {
            OwnMoments::of(x)?.normalized([inputs[1], inputs[2]], epsilon)?
        }
        BatchNorm { epsilon, own_moments: false } => {
            ops::batch_norm_composite(x, [inputs[1], inputs[2], inputs[3], inputs[4]], 1, epsilon)?
        }
        Pool(ref op) => ops::pool_composite(op, x)?,
        Unpool(ref op) => unpool(op, inputs, &primitive.infer(inputs)?[0].shape)?,
        Attention(ref op) => super::attention::composite(op, inputs)?,
        AttentionGradients(ref op) => return super::attention::gradients_composite(op, inputs).map(Some),
        RealFft { len, inverse } => ops::real_fft_composite(x, len as i64, inverse)?,
        Resample { axis } => ops::resample_composite(axis, inputs)?,
        Recurrence(gates) => return ops::recurrence_composite(gates, inputs).map(Some),
        RecurrenceGradients(gates) => return super::recurrence::gradients_composite(gates, inputs).map(Some),
        Moments => return Ok(Some(OwnMoments::of(x)?.moments()?.into())),
        BatchNormGradients { epsilon } => return batch_norm_gradients(epsilon, inputs).map(Some),
        NormalizeGradients { centered, epsilon } => {
            return super::normalization::gradients_composite((centered, epsilon), inputs).map(Some);
        }
        MatMulTopK { k, largest } => {
            let (values, columns) = ops::matmul_topk_composite(x, inputs[1], k as i64, largest)?;
            return Ok(Some([values, columns].into()));
        }
        View(_)
        | Fill { .. }
        | Iota { .. }
        | Random { .. }
        | Move(_)
        | StopGradient
        | Require(..)
        | Bitcast(_)
        | Cast(_)
        | Unary(..)
        | Binary(..)
        | Select(_)
        | Reduce { .. }
        | Concat { .. }
        | SliceUpdate(_)
        | Gather { .. }
        | Scatter { .. }
        | NonZero { .. }
        | TopK { .. }
        | ArgExtreme { .. }
        | Partition { .. }
        | MatMul
        | Convolution(_)
        | SparseMatMul { .. }
        | Factor(_)
        | Fft { .. }
        | Softmax { .. }
        | Normalize { .. }
        | Synapses(_) => return Ok(None),
    };
    Ok(Some(alone(only)))
}

/// The matrices at row-major indices of the leading axes.
fn picked(x: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let (leading, matrix) = x.shape().split_at(x.rank() - 2);
    let matrices = reshaped(x, &[leading.iter().product(), matrix[0], matrix[1]])?;
    ops::gathered("gatherMm", &matrices, 0, slice::from_ref(indices))
}

fn unpool(op: &PoolOp, inputs: &[&Tensor], shape: &[usize]) -> Result<Tensor> {
    let pooled = match inputs.get(1) {
        Some(&pooled) => pooled.clone(),
        None => inputs[0].beside(|| ops::repeated(0, inputs[0].dtype(), shape))?,
    };
    let pool = |inputs: Vec<Tensor>| Ok(vec![ops::pool_composite(op, &inputs[0])?]);
    Ok(reverse::vjp(pool, &[pooled], &[0])?.1.apply(&[Some(inputs[0].clone())])?.remove(0))
}

/// The shifts do not matter to any gradient, so the scales stand in for them.
fn batch_norm_gradients(epsilon: f64, inputs: &[&Tensor]) -> Result<Results> {
    let normalize = |x: Vec<Tensor>| Ok(vec![OwnMoments::of(&x[0])?.normalized([&x[1], &x[2]], epsilon)?]);
    let (_, pullback) = reverse::vjp(normalize, &[0, 2, 2].map(|at| inputs[at].clone()), &[0, 1, 2])?;
    pullback.apply(&[Some(inputs[1].clone())]).map(Results::from_vec)
}

/// A float64 mean from a plain sum, in a unit that keeps the sum and the squares in range. If `squares` is given, it
/// is the mean of those, or if true the root of that.
fn mean(x: &Tensor, axes: &[usize], count: f64, squares: Option<bool>) -> Result<Tensor> {
    const UNIT: f64 = f64::from_bits((1023 + 600) << 52);
    let (x, signed) = (&cast(x, DType::F64)?, axes.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
    let over = Over::axes(&signed).kept();
    let largest = &ops::reduce_as(ReduceOp::Max, &ops::unary(UnaryOp::Abs, x)?, over, DType::F64)?;
    let where_past = |order, bound: f64, unit: f64, otherwise: &Tensor| {
        ops::select(&ops::binary(order, largest, bound)?, &ops::repeated_like(unit, largest)?, otherwise)
    };
    let unit = &where_past(BinaryOp::Gt, 1e120, UNIT, &ops::repeated_like(1, largest)?)?;
    let unit = &where_past(BinaryOp::Lt, 1e-120, UNIT.recip(), unit)?;
    let sum = |terms: Formula| terms.then(|terms| ops::sum(terms, over));
    let result = match squares {
        None => sum(of(x) / unit) / count,
        Some(true) => (sum((of(x) / unit).square()) / count).map(UnaryOp::Sqrt),
        Some(false) => sum((of(x) / unit).square()) / count * unit,
    };
    Over::axes(&signed).finish(x, axes, (result * unit).0?)
}

/// No step divides, so zeros are safe.
fn scan(op: ReduceOp, rows: &Tensor, inclusive: bool) -> Result<Tensor> {
    let folds = if op == ReduceOp::Prod {
        super::folds::for_products(rows)?
    } else {
        cast(rows, rows.dtype().compute())?
    };
    let folds = running(ops::elementwise(op), folds)?;
    if inclusive || rows.shape()[rows.rank() - 1] == 0 {
        return Ok(folds);
    }
    let identity = [0.0, 1.0, f64::NEG_INFINITY, f64::INFINITY][op as usize];
    ops::pad(&folds, &[[1, -1]], ops::Padding::Constant(identity.into()))
}

/// Doubling the reach takes few steps, but a pass for each. So long rows are first halved, by folding their pairs.
fn running(op: BinaryOp, mut rows: Tensor) -> Result<Tensor> {
    const LONG: usize = 64;
    let (last, len) = (rows.rank() - 1, rows.shape()[rows.rank() - 1]);
    if len > LONG {
        let every_second = |start: usize, count: usize| {
            let slice = ops::Index::Slice {
                start: Some(start as i64),
                stop: Some((start + 2 * count) as i64),
                step: 2,
            };
            ops::get(&rows, &[vec![ops::Index::ALL; last], vec![slice]].concat())
        };
        let (pairs, later) = (len / 2, (len - 1) / 2);
        let odd = running(op, ops::binary(op, &every_second(0, pairs)?, &every_second(1, pairs)?)?)?;
        let even = ops::binary(op, &narrowed(&odd, last, 0, later)?, &every_second(2, later)?)?;
        let middle = ops::flatten(&ops::stack(&[narrowed(&odd, last, 0, later)?, even], -1)?, -2, -1)?;
        return ops::concat(
            &[narrowed(&rows, last, 0, 1)?, middle, narrowed(&odd, last, later, pairs - later)?],
            -1,
        );
    }
    for reach in (0..usize::BITS).map(|power| 1 << power).take_while(|&reach| reach < len) {
        let longer = ops::binary(
            op,
            &narrowed(&rows, last, 0, len - reach)?,
            &narrowed(&rows, last, reach, len - reach)?,
        )?;
        rows = ops::concat(&[narrowed(&rows, last, 0, reach)?, longer], -1)?;
    }
    Ok(rows)
}

fn block_product(block: usize, inputs: &[&Tensor]) -> Result<Tensor> {
    let (weights, rank) = (inputs[2], inputs[0].rank());
    let (left, right) = (cast(inputs[0], weights.dtype())?, cast(inputs[1], weights.dtype())?);
    let (rows, depth, columns) = (left.shape()[rank - 2], left.shape()[rank - 1], right.shape()[rank - 1]);
    let blocks =
        |len: usize| ops::binary(BinaryOp::FloorDivide, &left.beside(|| ops::iota(len))?, block as i64);
    let term = |start: usize| {
        let len = block.min(depth - start);
        let grid = ops::squeeze(&narrowed(weights, rank, start / block, 1)?, Some(&[-1]))?;
        let spread = ops::take(&ops::take(&grid, &blocks(rows)?, Some(-2))?, &blocks(columns)?, Some(-1))?;
        let product =
            &ops::matmul(&narrowed(&left, rank - 1, start, len)?, &narrowed(&right, rank - 2, start, len)?)?;
        // A masked product is left out if it is not finite. Otherwise it is the derivative of its weight.
        let is_kept = of(product)
            .map(UnaryOp::Abs)
            .combine(BinaryOp::Lt, f64::INFINITY)
            .combine(BinaryOp::LogicalOr, &spread);
        (of(product).only_if(is_kept, 0.0) * &spread).0
    };
    (block..depth).step_by(block).try_fold(term(0)?, |sum, start| ops::add(&sum, &term(start)?))
}
