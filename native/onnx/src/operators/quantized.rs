//! Quantizing and dequantizing, and the operators that are a float operator between the two.

use super::*;
use corten::ops::{Over, cast, mul, sub, to_levels};
use corten::transforms::at_once;
use corten::{BinaryOp, DType, Kind, ReduceOp, UnaryOp};

/// Lays a scale or a zero point along an axis, or repeats it over blocks.
fn spread(setting: &Tensor, x: &Tensor, axis: i64, block: usize) -> Result<Tensor> {
    if setting.size() == 1 {
        return shaped(setting, &[]);
    }
    let at = axis_of(x, axis)?;
    if block == 0 {
        return along(setting, at, x.rank());
    }
    part(
        &ops::Repetition::Repeat.along(setting, block.min(x.shape()[at]) as i64, Some(axis))?,
        at,
        0,
        x.shape()[at],
    )
}

/// In float32, where 8-bit differences are exact.
pub(super) fn centred(x: &Tensor, zero: Option<&Tensor>, axis: i64) -> Result<Tensor> {
    let wide = cast(x, DType::F32)?;
    zero.map_or(Ok(wide.clone()), |zero| sub(&wide, &spread(zero, x, axis, 0)?))
}

fn from_levels(x: Tensor, scale: Tensor, zero: Option<Tensor>) -> Result<Tensor> {
    let zero = zero.map_or(Tensor::scalar(0, x.dtype()), Ok)?;
    at_once(&[x, scale, zero], |all| mul(&sub(&cast(&all[0], DType::F32)?, &all[2])?, &all[1]))
}

/// Rounds to a whole number of steps, from a lowest to a highest. NaN gets the lowest, as in ONNX Runtime.
pub(super) fn on_levels(x: &Tensor, [step, low, high]: [f64; 3]) -> Result<Tensor> {
    let number = |value: f64| Tensor::scalar(value, DType::F32);
    let inputs = [x.clone(), number(low * step)?, number(high * step)?, number(step)?];
    at_once(&inputs, |all| {
        let numbers = ops::binary(BinaryOp::ReplaceNan, &cast(&all[0], DType::F32)?, &all[1])?;
        let inside = ops::minimum(&ops::maximum(&numbers, &all[1])?, &all[2])?;
        mul(&ops::round(&ops::div(&inside, &all[3])?, 0)?, &all[3])
    })
}

/// The input at a position, whose scale and zero point follow it.
fn dequantized(c: &Call, at: usize) -> Result<Tensor> {
    let single = |own: Tensor| shaped(&own, &[]);
    from_levels(c.input(at)?, single(c.input(at + 1)?)?, c.optional(at + 2)?.map(single).transpose()?)
}

/// With the scale at a position and the zero point after it, or else a zero of the first input's dtype.
pub(super) fn requantized(c: &Call, x: &Tensor, at: usize) -> Result<Tensor> {
    let zero = if c.has(at + 1) { c.input(at + 1)? } else { Tensor::scalar(0, c.input(0)?.dtype())? };
    to_levels(x, &shaped(&c.input(at)?, &[])?, &shaped(&zero, &[])?)
}

/// The levels, the scale and the zero point of 256 levels that span the values and zero.
pub(super) fn dynamically(x: &Tensor) -> Result<[Tensor; 3]> {
    let extreme =
        |op| if x.size() == 0 { Tensor::scalar(0, x.dtype()) } else { ops::reduce(op, x, Over::ALL) };
    let (low, high) =
        (ops::minimum(&extreme(ReduceOp::Min)?, 0)?, ops::maximum(&extreme(ReduceOp::Max)?, 0)?);
    let scale =
        ops::select(&ops::binary(BinaryOp::Gt, &high, &low)?, &ops::div(&sub(&high, &low)?, 255)?, 1)?;
    let zero = to_levels(&ops::unary(UnaryOp::Neg, &low)?, &scale, &Tensor::scalar(0, DType::U8)?)?;
    Ok([to_levels(x, &scale, &zero)?, scale, zero])
}

/// A function between a dequantization of the first three inputs and a quantization by the next two.
fn between(work: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Kernel {
    one(move |c| requantized(c, &work(&dequantized(c, 0)?)?, 3))
}

/// The fields of so many bits in each byte, from the lowest on, up to a length.
pub(super) fn unpacked(c: &Call, bytes: &Tensor, bits: i64, len: usize) -> Result<Tensor> {
    let shifts = cast(&mul(&c.iota(8 / bits as usize)?, bits)?, DType::U8)?;
    let shifted = ops::binary(BinaryOp::RightShift, &ops::expand_dims(bytes, &[-1])?, &shifts)?;
    let fields = ops::flatten(&ops::binary(BinaryOp::BitwiseAnd, &shifted, (1 << bits) - 1)?, -2, -1)?;
    part(&fields, fields.rank() - 1, 0, len)
}

/// Looks up the rows of a table that is quantized in blocks along them.
fn gathered_blocks(b: &Build) -> Result<Kernel> {
    b.only("gather_axis", 0)?;
    let (axis, block, bits) =
        (b.int("quantize_axis", 1), positive(b.int("block_size", 128), "block_size")?, b.int("bits", 4));
    need!(
        [2, 4, 8].contains(&bits) && [1, -1].contains(&axis),
        "{bits} bits along the axis {axis} are not supported"
    );
    let is_packed = !b.is_widened(0);
    Ok(one(move |c| {
        sizes::<2>(&c.input(0)?)?;
        let (ids, rows) = (c.input(1)?, |at, ids: &Tensor| ops::take(&c.input(at)?, ids, Some(0)));
        let fields =
            |at, len| if is_packed { unpacked(c, &rows(at, &ids)?, bits, len) } else { rows(at, &ids) };
        let (levels, scales) = (fields(0, i64::MAX as usize)?, rows(2, &ids)?);
        let zeros = match c.has(3) {
            true => fields(3, scales.shape()[scales.rank() - 1])?,
            false => Tensor::scalar(i64::from(is_packed) << (bits - 1), levels.dtype())?,
        };
        let [scale, zero] = [&scales, &zeros].map(|own| spread(own, &levels, -1, block));
        cast(&from_levels(levels, scale?, Some(zero?))?, scales.dtype())
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let layout = || {
        Ok::<_, corten::Error>((
            b.int("axis", 1),
            count(b.int("block_size", 0), "block_size")?,
            b.dtype("output_dtype")?,
        ))
    };
    Ok(Some(match b.op().strip_prefix("com.microsoft.").unwrap_or(b.op()) {
        "QuantizeLinear" => {
            b.ignore(&["saturate"]);
            let ((axis, block, dtype), precision) = (layout()?, b.dtype("precision")?);
            one(move |c| {
                let ([x, scale], zero) =
                    (c.inputs()?, c.optional(2)?.map_or(Tensor::scalar(0, dtype.unwrap_or(DType::U8)), Ok)?);
                let own = precision.unwrap_or(if x.dtype().kind() == Kind::Float {
                    scale.dtype()
                } else {
                    DType::F32
                });
                let [scale, zero] =
                    [spread(&cast(&scale, own)?, &x, axis, block)?, spread(&zero, &x, axis, block)?];
                if own.compute() == own {
                    return to_levels(&cast(&x, own)?, &scale, &zero);
                }
                // The quotient is rounded to 16 bits first.
                to_levels(&ops::div(&cast(&x, own)?, &scale)?, &Tensor::scalar(1, own)?, &zero)
            })
        }
        "DequantizeLinear" => {
            let (axis, block, dtype) = layout()?;
            one(move |c| {
                let [x, scale] = c.inputs()?;
                let zero = c.optional(2)?.map(|own| spread(&own, &x, axis, block)).transpose()?;
                cast(
                    &from_levels(x.clone(), spread(&scale, &x, axis, block)?, zero)?,
                    dtype.unwrap_or(scale.dtype()),
                )
            })
        }
        "corten.Levels" => {
            let grid = b.needed("numbers", |b, name| b.floats(name)?.try_into().ok())?;
            mapping(move |x| on_levels(x, grid))
        }
        "GatherBlockQuantized" => gathered_blocks(b)?,
        "DynamicQuantizeLinear" => many(|c| Ok(dynamically(&c.input(0)?)?.into())),
        op @ ("QLinearAdd" | "QLinearMul") => {
            let op = if op == "QLinearAdd" { BinaryOp::Add } else { BinaryOp::Mul };
            one(move |c| requantized(c, &ops::binary(op, &dequantized(c, 0)?, &dequantized(c, 3)?)?, 6))
        }
        "QLinearSigmoid" => between(|x| ops::unary(UnaryOp::Sigmoid, x)),
        "QLinearLeakyRelu" => {
            let slope = b.float("alpha", 0.01);
            between(move |x| ops::leaky_relu(x, slope))
        }
        "QLinearSoftmax" => {
            let (axis, is_flat) = (b.int("axis", -1), b.int("opset", 13) < 13);
            between(move |x| {
                reductions::over_axis(x, axis, is_flat, |x, axis| ops::softmax(x, &[axis], false))
            })
        }
        op @ ("QLinearGlobalAveragePool" | "QLinearAveragePool") => {
            b.only("channels_last", 0)?;
            // ONNX Runtime divides the last windows by another count than in floats.
            need!(
                !(b.flag("ceil_mode") && b.flag("count_include_pad")),
                "ceil_mode with count_include_pad is not supported"
            );
            let kind = pooling::average(b);
            if op == "QLinearAveragePool" {
                between(pooling::pooler(b, kind)?)
            } else {
                between(move |x| pooling::global(kind, x))
            }
        }
        "QLinearConcat" => {
            let axis = b.needed("axis", Build::maybe_int)?;
            one(move |c| {
                requantized(
                    c,
                    &shapes::joined(
                        &(2..c.len()).step_by(3).map(|at| dequantized(c, at)).collect::<Result<Vec<_>>>()?,
                        axis,
                    )?,
                    0,
                )
            })
        }
        _ => return Ok(None),
    }))
}
