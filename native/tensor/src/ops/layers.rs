//! The fused steps of neural networks.

use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple, join};
use corten_base::{DType, LinearOp, Primitive, Result, ensure};
use smallvec::SmallVec;

/// `epilogue(x × weightᵀ)`, for a weight of shape `(out, in)`.
pub fn linear(x: &Tensor, weight: &Tensor, epilogue: Epilogue) -> Result<Tensor> {
    layer("linear", x, (weight, None), epilogue)
}

/// [`linear`] for an int8 weight with a scale for each row. Each row of `x` is rounded to 8 bits, unless it is uint8,
/// and the products are summed as integers.
pub fn int8_linear(x: &Tensor, weight: &Tensor, scales: &Tensor, epilogue: Epilogue) -> Result<Tensor> {
    const OP: &str = "int8Linear";
    /// Longer sums could pass an int32.
    const MOST_INPUTS: usize = 1 << 16;
    let dtype = common_float(OP, [x, scales].into_iter().chain(epilogue.operands.iter().copied()))?;
    ensure!(dtype != DType::F64, OP, "computes in float32, so no operand can be float64");
    ensure!(weight.dtype() == DType::I8, OP, "the weight must be int8, not {}", weight.dtype());
    let (outputs, depth) = matrix_sizes(OP, weight)?;
    ensure!(
        scales.shape() == [outputs],
        OP,
        "scales of {} do not fit {outputs} outputs",
        Tuple(scales.shape())
    );
    ensure!(depth <= MOST_INPUTS, OP, "takes at most {MOST_INPUTS} inputs, not {depth}");
    layer(OP, x, (weight, Some(&cast(scales, dtype)?)), epilogue)
}

fn layer(
    op: &'static str,
    x: &Tensor,
    (weight, scales): (&Tensor, Option<&Tensor>),
    epilogue: Epilogue,
) -> Result<Tensor> {
    let fits = weight.rank() == 2 && x.shape().last() == weight.shape().last();
    ensure!(
        fits,
        op,
        "an input of {} does not fit a weight of {}, which is (out, in)",
        Tuple(x.shape()),
        Tuple(weight.shape())
    );
    let (leading, outputs, depth) = (&x.shape()[..x.rank() - 1], weight.shape()[0], weight.shape()[1]);
    let (shape, rows) = (join(&[leading, &[outputs]]), leading.iter().product());
    let dtype = epilogue.dtype([x, scales.unwrap_or(weight)]);
    let has_kernel = x.sparse().or(weight.sparse()).is_none() && depth > 0 && epilogue.keeps(dtype);
    let seen = if has_kernel { &[rows, outputs] } else { &shape[..] };
    let operands = epilogue.checked(op, dtype, outputs, [&shape, seen])?;
    let x = if has_kernel { &reshaped(x, &[rows, depth])? } else { x };
    let inputs: SmallVec<[&Tensor; 5]> = [x, weight].into_iter().chain(scales).chain(&operands).collect();
    let how = LinearOp { scales: scales.is_some(), epilogue: epilogue.steps, dtype };
    if has_kernel {
        reshaped(&apply(&Primitive::Linear(how), &inputs)?, &shape)
    } else {
        linear_composite(&how, &inputs)
    }
}

/// Whether a linear layer multiplies two 16-bit matrices on hardware made for that. Widening them would take it many times as long, so
/// their bare product has a derivative of its own.
pub(crate) fn suits_tensor_cores(op: &LinearOp, inputs: &[&Tensor]) -> bool {
    let fits =
        |x: &&Tensor| x.rank() == 2 && x.size() > 0 && x.sparse().is_none() && x.dtype() == inputs[0].dtype();
    matches!(inputs[0].dtype(), DType::F16 | DType::BF16)
        && op.dtype.compute() == DType::F32
        && inputs[..2].iter().all(fits)
        && (inputs[1].place().is_gpu()
            || inputs[0].dtype() == DType::BF16
                && inputs[1].place().is_cpu()
                && corten_cpu::has_quick_bfloat16())
}

/// [`Primitive::Linear`] from separate operations, for transforms, sparse operands and the dtypes that its kernel lacks.
pub(crate) fn linear_composite(op: &LinearOp, inputs: &[&Tensor]) -> Result<Tensor> {
    let (x, weight, (scales, operands)) = (inputs[0], inputs[1], op.split(&inputs[2..]));
    let turned = || permuted(weight, &[1, 0]);
    let product = if op.scales && x.size() > 0 && x.dtype() != DType::U8 {
        matmul(&rounded_to_levels(x)?, &turned()?)?
    } else if suits_tensor_cores(op, inputs) && !op.epilogue.is_empty() {
        apply(
            &Primitive::Linear(LinearOp { scales: false, epilogue: Default::default(), dtype: DType::F32 }),
            &[x, weight],
        )?
    } else {
        matmul(&cast(x, op.dtype.compute())?, &turned()?)?
    };
    let product = if let Some(&scales) = scales { mul(&product, scales)? } else { product };
    let result = epilogue_composite(product, 0, &op.epilogue, operands)?;
    // An activation may have made integers fractional.
    cast(&result, if result.dtype().kind() == op.dtype.kind() { op.dtype } else { result.dtype() })
}

/// Softmax, or its logarithm, over several axes together.
pub fn softmax(x: &Tensor, axes: &[i64], log: bool) -> Result<Tensor> {
    let op = if log { "logSoftmax" } else { "softmax" };
    let axes = super::axes_across(op, x, axes)?;
    let order = join(&[&shape::other_axes(&axes, x.rank()), &axes]);
    let moved = permuted(&cast(x, common_float(op, [x])?)?, &order)?;
    let (outer, inner) = moved.shape().split_at(x.rank() - axes.len());
    let rows = reshaped(&moved, &join(&[outer, &[inner.iter().product()]]))?;
    permuted(
        &reshaped(&apply(&Primitive::Softmax { log }, &[&rows])?, moved.shape())?,
        &inverse_order(&order),
    )
}

/// Normalizes over the trailing axes, whose sizes must be `trailing`, then scales and shifts.
pub fn layer_norm(
    x: &Tensor,
    trailing: &[usize],
    scale: Option<&Tensor>,
    shift: Option<&Tensor>,
    epsilon: f64,
) -> Result<Tensor> {
    normalized("layerNorm", x, trailing, [scale, shift], (true, epsilon))
}

/// Divides by the root mean square of the last axis, then scales.
pub fn rms_norm(x: &Tensor, scale: Option<&Tensor>, epsilon: f64) -> Result<Tensor> {
    let last = shape::axis("rmsNorm", -1, x.rank())?;
    normalized("rmsNorm", x, &x.shape()[last..], [scale, None], (false, epsilon))
}

fn normalized(
    op: &'static str,
    x: &Tensor,
    trailing: &[usize],
    affine: [Option<&Tensor>; 2],
    (centered, epsilon): (bool, f64),
) -> Result<Tensor> {
    ensure!(
        x.shape().ends_with(trailing),
        op,
        "shape {} does not end with {}",
        Tuple(x.shape()),
        Tuple(trailing)
    );
    ensure!(epsilon >= 0.0, op, "epsilon cannot be {epsilon}");
    let dtype = common_float(op, [x].into_iter().chain(affine.into_iter().flatten()))?;
    let width = trailing.iter().product();
    let mut inputs =
        vec![reshaped(&cast(x, dtype)?, &join(&[&x.shape()[..x.rank() - trailing.len()], &[width]]))?];
    for each in affine.into_iter().flatten() {
        ensure!(
            each.shape() == trailing,
            op,
            "a scale or shift of {} does not fit axes of {}",
            Tuple(each.shape()),
            Tuple(trailing)
        );
        inputs.push(reshaped(each, &[width])?);
    }
    let primitive =
        Primitive::Normalize { centered, epsilon, scale: affine[0].is_some(), shift: affine[1].is_some() };
    reshaped(&apply(&primitive, &inputs.iter().collect::<Vec<_>>())?, x.shape())
}
