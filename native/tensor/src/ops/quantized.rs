//! Matrices stored as small integers: in groups with a scale and a bias, as MLX has them, or as int8 rows.

use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple, join, with_size};
use corten_base::{
    BinaryOp, DType, Dims, Kind, Primitive, Quantization, ReduceOp, Result, Span, UnaryOp, ensure,
};

/// Matrices whose rows stand for `codes × scales + biases`, group by group.
#[derive(Clone, Copy)]
pub struct Quantized<'a> {
    /// uint32 words, each filled from its lowest bits.
    pub codes: &'a Tensor,
    pub scales: &'a Tensor,
    pub biases: &'a Tensor,
    pub group: i64,
    pub bits: i64,
}

fn quantization(op: &'static str, group: i64, bits: i64) -> Result<Quantization> {
    ensure!([32, 64, 128].contains(&group), op, "the group size must be 32, 64 or 128, not {group}");
    ensure!([2, 4, 8].contains(&bits), op, "the number of bits must be 2, 4 or 8, not {bits}");
    Ok(Quantization { group: group as usize, bits: bits as usize })
}

impl Quantized<'_> {
    /// With the shape that the codes stand for.
    fn checked(self, op: &'static str) -> Result<(Quantization, Dims)> {
        let Quantized { codes, scales, biases, group, bits } = self;
        let (how, (_, words)) = (quantization(op, group, bits)?, matrix_sizes(op, codes)?);
        ensure!(codes.dtype() == DType::U32, op, "the codes must be uint32, not {}", codes.dtype());
        for (name, numbers) in [("scales", scales), ("biases", biases)] {
            ensure!(
                numbers.dtype().kind() == Kind::Float,
                op,
                "the {name} must be floats, not {}",
                numbers.dtype()
            );
        }
        let (last, len) = (codes.rank() - 1, words.saturating_mul(how.per_word()));
        let groups = with_size(codes.shape(), last, len / how.group);
        ensure!(
            len.is_multiple_of(how.group) && scales.shape() == &groups[..] && biases.shape() == &groups[..],
            op,
            "codes of {} do not fit scales of {} and biases of {}, at {bits} bits in groups of {group}",
            Tuple(codes.shape()),
            Tuple(scales.shape()),
            Tuple(biases.shape())
        );
        Ok((how, with_size(codes.shape(), last, len)))
    }
}

fn check_weights(op: &'static str, x: &Tensor) -> Result<(usize, usize)> {
    ensure!(x.dtype().kind() == Kind::Float, op, "needs floats, not {}", x.dtype());
    matrix_sizes(op, x)
}

fn largest_in_rows(x: &Tensor) -> Result<Tensor> {
    reduce(ReduceOp::Max, x, Over::axes(&[-1]).kept())
}

/// Returns the codes, the scales and the biases. In each group, zero and the extreme of greater size are exact.
pub fn quantize(x: &Tensor, group: i64, bits: i64) -> Result<[Tensor; 3]> {
    const OP: &str = "quantize";
    let (how, (_, len)) = (quantization(OP, group, bits)?, check_weights(OP, x)?);
    ensure!(len.is_multiple_of(how.group), OP, "rows of {len} do not divide into groups of {group}");
    let groups = reshaped(&stop_gradient(x)?, &[x.size() / how.group, how.group])?;
    let [words, scales, biases] = in_blocks(&groups, |groups| quantize_groups(groups, how.bits))?;
    let last = x.rank() - 1;
    let numbers =
        |x_of_groups| reshaped(&cast(x_of_groups, x.dtype())?, &with_size(x.shape(), last, len / how.group));
    Ok([
        reshaped(&words, &with_size(x.shape(), last, len / how.per_word()))?,
        numbers(&scales)?,
        numbers(&biases)?,
    ])
}

/// Converts a few rows at a time, since a conversion has several temporaries of its input's size.
fn in_blocks<const N: usize>(
    rows: &Tensor,
    convert: impl Fn(&Tensor) -> Result<[Tensor; N]>,
) -> Result<[Tensor; N]> {
    const BLOCK_ELEMENTS: usize = 1 << 20;
    let (count, per_block) = (rows.shape()[0], BLOCK_ELEMENTS.div_ceil(rows.shape()[1]));
    if count <= per_block {
        return convert(rows);
    }
    let block = |start| convert(&narrowed(rows, 0, start, per_block.min(count - start))?);
    let blocks = (0..count).step_by(per_block).map(block).collect::<Result<Vec<_>>>()?;
    let mut results = blocks[0].clone();
    for (part, result) in results.iter_mut().enumerate() {
        *result = concat(&blocks.iter().map(|block| block[part].clone()).collect::<Vec<_>>(), 0)?;
    }
    Ok(results)
}

fn quantize_groups(groups: &Tensor, bits: usize) -> Result<[Tensor; 3]> {
    let (groups, top) = (cast(groups, groups.dtype().compute())?, f64::from((1 << bits) - 1));
    let (low, high) = (reduce(ReduceOp::Min, &groups, Over::axes(&[-1]).kept())?, largest_in_rows(&groups)?);
    let starts_low = binary(BinaryOp::Gt, &unary(UnaryOp::Abs, &low)?, &unary(UnaryOp::Abs, &high)?)?;
    let step = binary(BinaryOp::Maximum, &div(&sub(&high, &low)?, top)?, 1e-7)?;
    let (edge, step) = (select(&starts_low, &low, &high)?, select(&starts_low, &step, &mul(&step, -1)?)?);
    let steps_to_zero = round(&div(&edge, &step)?, 0)?;
    let is_apart = binary(BinaryOp::Neq, &steps_to_zero, 0)?;
    let (scales, biases) =
        (select(&is_apart, &div(&edge, &steps_to_zero)?, &step)?, select(&is_apart, &edge, 0)?);
    let codes = clip(&round(&div(&sub(&groups, &biases)?, &scales)?, 0)?, Some(0.into()), Some(top.into()))?;
    let words = bitcast(&packed_bytes(&cast(&codes, DType::U8)?, bits)?, DType::U32)?;
    Ok([words, scales, biases])
}

/// Joins neighbouring codes until they fill bytes.
fn packed_bytes(codes: &Tensor, bits: usize) -> Result<Tensor> {
    if bits == 8 {
        return Ok(codes.clone());
    }
    let member = |start| spanned(codes, 1, Span { start, len: codes.shape()[1] / 2, step: 2 });
    packed_bytes(&add(&member(0)?, &mul(&member(1)?, 1 << bits)?)?, 2 * bits)
}

/// In the dtype of the scales and biases.
pub fn dequantize(weight: Quantized) -> Result<Tensor> {
    let (how, _) = weight.checked("dequantize")?;
    let dtype = common_dtype([weight.scales, weight.biases]);
    cast(&decoded(how, [weight.codes, weight.scales, weight.biases], dtype.compute())?, dtype)
}

fn decoded(how: Quantization, [words, scales, biases]: [&Tensor; 3], dtype: DType) -> Result<Tensor> {
    let mut codes = bitcast(words, DType::U8)?;
    if how.bits < 8 {
        let part = |shift| {
            binary(BinaryOp::BitwiseAnd, &binary(BinaryOp::RightShift, &codes, shift)?, (1 << how.bits) - 1)
        };
        codes = stack(&(0..8).step_by(how.bits).map(part).collect::<Result<Vec<_>>>()?, -1)?;
    }
    let (groups, last) = (reshaped(&codes, &join(&[scales.shape(), &[how.group]]))?, scales.rank() - 1);
    let column = |numbers| expand_dims(&cast(numbers, dtype)?, &[-1]);
    let values = add(&mul(&groups, &column(scales)?)?, &column(biases)?)?;
    reshaped(&values, &with_size(scales.shape(), last, scales.shape()[last] * how.group))
}

/// `x × weightᵀ` if `transposed`, and otherwise `x × weight`. Leading axes broadcast.
pub fn quantized_matmul(x: &Tensor, weight: Quantized, transposed: bool) -> Result<Tensor> {
    const OP: &str = "quantizedMatMul";
    let (primitive, columns) = checked_product(OP, x, weight, transposed)?;
    let leading = &x.shape()[..x.rank() - 1];
    if weight.codes.rank() == 2 {
        let rows = reshaped(x, &[leading.iter().product(), x.shape()[x.rank() - 1]])?;
        return reshaped(&product(OP, &primitive, &rows, weight, &[])?, &join(&[leading, &[columns]]));
    }
    let matrices = at_least(x, 2)?;
    shape::broadcast(OP, batch_of(&matrices), batch_of(weight.codes))?;
    let result = product(
        OP,
        &primitive,
        &matrices,
        weight,
        &matrix_indices(OP, [&matrices, weight.codes], [None; 2])?,
    )?;
    if x.rank() == 1 { squeeze(&result, Some(&[-2])) } else { Ok(result) }
}

/// [`gather_mm`] with quantized matrices on the right.
pub fn gather_qmm(
    x: &Tensor,
    weight: Quantized,
    transposed: bool,
    indices: [Option<&Tensor>; 2],
) -> Result<Tensor> {
    const OP: &str = "gatherQmm";
    matrix_sizes(OP, x)?;
    let (primitive, _) = checked_product(OP, x, weight, transposed)?;
    product(OP, &primitive, x, weight, &matrix_indices(OP, [x, weight.codes], indices)?)
}

/// Returns the primitive, and the columns of its result.
fn checked_product(
    op: &'static str,
    x: &Tensor,
    weight: Quantized,
    transposed: bool,
) -> Result<(Primitive, usize)> {
    let (how, shape) = weight.checked(op)?;
    let (lines, len) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    let (depth, columns, way) = if transposed { (len, lines, "the transpose of ") } else { (lines, len, "") };
    ensure!(
        x.shape().last() == Some(&depth),
        op,
        "cannot multiply {} by {way}a quantized {}: the last size must be {depth}",
        Tuple(x.shape()),
        Tuple(&shape)
    );
    Ok((Primitive::QuantizedMatMul { how, transposed }, columns))
}

fn product(
    op: &'static str,
    primitive: &Primitive,
    x: &Tensor,
    weight: Quantized,
    indices: &[Tensor],
) -> Result<Tensor> {
    let x = cast(x, common_float(op, [x, weight.scales, weight.biases])?)?;
    let inputs: Vec<&Tensor> =
        [&x, weight.codes, weight.scales, weight.biases].into_iter().chain(indices).collect();
    if x.dtype() == DType::F64 || x.shape().last() == Some(&0) {
        return named(op, quantized_composite(primitive, &inputs));
    }
    apply(primitive, &inputs)
}

/// [`Primitive::QuantizedMatMul`] through the whole weight.
pub(crate) fn quantized_composite(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Tensor> {
    let Primitive::QuantizedMatMul { how, transposed } = *primitive else {
        unreachable!("not a quantized product")
    };
    let weight = decoded(how, [inputs[1], inputs[2], inputs[3]], inputs[0].dtype().compute())?;
    let weight = if transposed { swap_axes(&weight, -1, -2)? } else { weight };
    let result = match inputs[4..] {
        [left, right] => gather_mm(inputs[0], &weight, Some(left), Some(right))?,
        _ => matmul(inputs[0], &weight)?,
    };
    cast(&result, inputs[0].dtype())
}

/// Returns int8 values from -127 to 127, and the float32 scale of each row.
pub fn quantize_rows(x: &Tensor) -> Result<[Tensor; 2]> {
    let (_, len) = check_weights("quantizeRows", x)?;
    ensure!(len > 0, "quantizeRows", "the rows of {} are empty", Tuple(x.shape()));
    let [codes, scales] = in_blocks(&reshaped(&stop_gradient(x)?, &[x.size() / len, len])?, |rows| {
        let values = cast(rows, DType::F32)?;
        let reach = largest_in_rows(&unary(UnaryOp::Abs, &values)?)?;
        let scales = binary(BinaryOp::Maximum, &div(&reach, 127)?, f32::MIN_POSITIVE)?;
        Ok([cast(&round(&div(&values, &scales)?, 0)?, DType::I8)?, scales])
    })?;
    Ok([reshaped(&codes, x.shape())?, reshaped(&scales, &x.shape()[..x.rank() - 1])?])
}

/// `x / scale` rounded half to even, plus `zero`, and held within the range of that integer dtype. All three broadcast.
pub fn to_levels(x: &Tensor, scale: &Tensor, zero: &Tensor) -> Result<Tensor> {
    let dtype = zero.dtype();
    ensure!(dtype.kind() == Kind::Integer, "toLevels", "the zero must be an integer, not {dtype}");
    let wide = |each| cast(each, x.dtype().inexact().compute());
    crate::transforms::at_once(&[wide(x)?, wide(scale)?, wide(zero)?, zero.clone()], |all| {
        cast(&add(&round(&div(&all[0], &all[1])?, 0)?, &all[2])?, all[3].dtype())
    })
}

/// What an int8 layer makes of its input: each row on 256 levels that span it and zero. Derivatives pass unchanged.
pub(crate) fn rounded_to_levels(x: &Tensor) -> Result<Tensor> {
    let x = cast(x, DType::F32)?;
    let values = stop_gradient(&x)?;
    let reach = |values: &Tensor| unary(UnaryOp::Relu, &largest_in_rows(values)?);
    let (above, below) = (reach(&values)?, reach(&mul(&values, -1)?)?);
    let step = binary(BinaryOp::Maximum, &add(&div(&above, 255)?, &div(&below, 255)?)?, f32::MIN_POSITIVE)?;
    let zero = round(&div(&below, &step)?, 0)?;
    let levels = round(&add(&mul(&values, &unary(UnaryOp::Reciprocal, &step)?)?, &zero)?, 0)?;
    let rounded = mul(&sub(&clip(&levels, Some(0.into()), Some(255.into()))?, &zero)?, &step)?;
    add(&rounded, &sub(&x, &values)?)
}
