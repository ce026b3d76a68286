//! Products and convolutions of quantized operands.

use super::convolution::Convolver;
use super::products::{Ending, turned};
use super::quantized::{centred, dynamically, requantized};
use super::*;
use corten::ops::{Epilogue, Over, add, cast, matmul, mul, sub};
use corten::{DType, UnaryOp};

/// The longest sum that `int8_linear` takes.
pub(crate) const DEEPEST: usize = 1 << 16;

/// The same differences, with the values and the zero point in the dtype of the other sign.
fn with_sign(x: Tensor, zero: Option<Tensor>, dtype: DType) -> Result<[Tensor; 2]> {
    let zero = cast(&zero.map_or(Tensor::scalar(0, x.dtype()), Ok)?, DType::F32)?;
    if x.dtype() == dtype {
        return Ok([x, zero]);
    }
    let flipped = ops::binary(corten::BinaryOp::BitwiseXor, &ops::bitcast(&x, DType::U8)?, 128)?;
    Ok([ops::bitcast(&flipped, dtype)?, add(&zero, if dtype == DType::U8 { 128 } else { -128 })?])
}

/// The inputs that have a weight and its zero point.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    at: usize,
    zero_at: usize,
    /// Whether it is `(out, in)`.
    is_turned: bool,
}

pub(super) const fn weight_at(at: usize, zero_at: usize) -> Weight {
    Weight { at, zero_at, is_turned: false }
}

/// `(x - zero) × (weight - its zero) × scale + bias` in float32.
pub(super) fn scaled_product(
    c: &Call,
    [x, scale]: [Tensor; 2],
    zero: Option<Tensor>,
    Weight { at, zero_at, is_turned }: Weight,
    bias: Option<Tensor>,
    ending: Option<&Ending>,
) -> Result<Tensor> {
    let (weight, weight_zero) = (turned(c.input(at)?, is_turned)?, c.optional(zero_at)?);
    let is_byte = |x: &Tensor| matches!(x.dtype(), DType::U8 | DType::I8);
    let is_simple = is_byte(&x)
        && is_byte(&weight)
        && zero.as_ref().is_none_or(|own| own.size() == 1)
        && scale.rank() < 2;
    let outputs = match *weight.shape() {
        [1..=DEEPEST, outputs] if is_simple && [1, outputs].contains(&scale.size()) => outputs,
        _ => {
            let product = mul(
                &matmul(&centred(&x, zero.as_ref(), -2)?, &centred(&weight, weight_zero.as_ref(), -1)?)?,
                &scale,
            )?;
            let sum = bias.map_or(Ok(product.clone()), |bias| add(&product, &bias))?;
            return ending.map_or(Ok(sum.clone()), |ending| ending.after(c, sum));
        }
    };
    let kept = c.derived(&[at, zero_at], || {
        let [rows, zero] =
            with_sign(ops::contiguous(&ops::transpose(&weight, None)?)?, weight_zero, DType::I8)?;
        let sums = sub(
            &cast(&ops::sum(&rows, Over::axes(&[1]))?, DType::F32)?,
            &mul(&zero, weight.shape()[0] as i64)?,
        )?;
        let is_offset = ops::any(&zero, Over::ALL)?.item()?.to::<i64>() != 0;
        Ok([rows.freeze(), ops::unary(UnaryOp::Neg, &sums)?]
            .into_iter()
            .chain(is_offset.then_some(zero))
            .collect())
    })?;
    let ([x, zero], scales) =
        (with_sign(x, zero, DType::U8)?, ops::broadcast_to(&cast(&scale, DType::F32)?, &[outputs])?);
    let offsets = mul(&mul(&kept[1], &shaped(&zero, &[])?)?, &scales)?;
    let offsets = bias.map_or(Ok(offsets.clone()), |bias| add(&offsets, &bias))?;
    let product = |epilogue: Epilogue| ops::int8_linear(&x, &kept[0], &scales, epilogue);
    let excess = |weight_zero: &Tensor| {
        let totals = cast(&ops::sum(&x, Over::axes(&[-1]).kept())?, DType::F32)?;
        mul(&totals, &ops::unary(UnaryOp::Neg, &mul(weight_zero, &scales)?)?)
    };
    let excess = kept.get(2).map(excess).transpose()?;
    let first = Epilogue::default().bias(&offsets).residual(excess.as_ref());
    match ending {
        Some(ending) => ending.of_layer(c, (&x, outputs), DType::F32, first, product),
        None => product(first),
    }
}

/// In a float dtype that holds the sums exactly.
fn convolved(
    c: &Call,
    convolver: &Convolver,
    [weight, x_zero, weight_zero]: [usize; 3],
    dtype: DType,
    bias: Option<Tensor>,
) -> Result<Tensor> {
    let kept = c.derived(&[weight, weight_zero], || {
        Ok(vec![cast(&centred(&c.input(weight)?, c.optional(weight_zero)?.as_ref(), 0)?, dtype)?])
    })?;
    convolver.run(
        c,
        &cast(&centred(&c.input(0)?, c.optional(x_zero)?.as_ref(), 1)?, dtype)?,
        &kept[0],
        bias.as_ref(),
    )
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "MatMulInteger" => one(|c| {
            let exact =
                |at, axis| cast(&centred(&c.input(at)?, c.optional(at + 2)?.as_ref(), axis)?, DType::F64);
            cast(&matmul(&exact(0, -2)?, &exact(1, -1)?)?, DType::I32)
        }),
        "corten.IntegerLinear" => {
            let (ending, weight) =
                (Ending::read(b, 5)?, Weight { is_turned: b.flag("turned"), ..weight_at(1, 3) });
            one(move |c| {
                scaled_product(c, [c.input(0)?, c.input(4)?], c.optional(2)?, weight, None, Some(&ending))
            })
        }
        "QLinearMatMul" => one(|c| {
            let scale = mul(&cast(&c.input(1)?, DType::F32)?, &c.input(4)?)?;
            need!(c.input(1)?.size() == 1, "a scale for each row is not supported");
            requantized(
                c,
                &scaled_product(c, [c.input(0)?, scale], c.optional(2)?, weight_at(3, 5), None, None)?,
                6,
            )
        }),
        "com.microsoft.MatMulIntegerToFloat" => one(|c| {
            let scale = mul(&c.input(2)?, &c.input(3)?)?;
            cast(
                &scaled_product(
                    c,
                    [c.input(0)?, scale.clone()],
                    c.optional(4)?,
                    weight_at(1, 5),
                    c.optional(6)?,
                    None,
                )?,
                scale.dtype(),
            )
        }),
        "com.microsoft.DynamicQuantizeMatMul" => one(|c| {
            let [levels, scale, zero] = dynamically(&c.input(0)?)?;
            scaled_product(
                c,
                [levels, mul(&scale, &c.input(2)?)?],
                Some(zero),
                weight_at(1, 3),
                c.optional(4)?,
                None,
            )
        }),
        "com.microsoft.QGemm" => {
            let (alpha, turns) = (b.float("alpha", 1.0), [b.flag("transA"), b.flag("transB")]);
            one(move |c| {
                let (x, scale) =
                    (turned(c.input(0)?, turns[0])?, mul(&mul(&c.input(1)?, &c.input(4)?)?, alpha)?);
                let weight = Weight { is_turned: turns[1], ..weight_at(3, 5) };
                let product = scaled_product(c, [x, scale.clone()], c.optional(2)?, weight, None, None)?;
                let bias = c.optional(6)?.map(|bias| mul(&cast(&bias, DType::F32)?, &scale)).transpose()?;
                let result = bias.map_or(Ok(product.clone()), |bias| add(&product, &bias))?;
                if c.has(7) { requantized(c, &result, 7) } else { Ok(result) }
            })
        }
        "ConvInteger" => {
            let convolver = Convolver::read(b)?;
            one(move |c| {
                cast(&ops::round(&convolved(c, &convolver, [1, 2, 3], DType::F64, None)?, 0)?, DType::I32)
            })
        }
        "QLinearConv" => {
            let convolver = Convolver::read(b)?;
            one(move |c| {
                let sums = convolved(c, &convolver, [3, 2, 5], DType::F32, c.optional(8)?)?;
                requantized(c, &mul(&sums, &along(&mul(&c.input(1)?, &c.input(4)?)?, 1, sums.rank())?)?, 6)
            })
        }
        _ => return Ok(None),
    }))
}
