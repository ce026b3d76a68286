//! Comparisons beyond the elementwise table's.

use super::elementwise::with_numbers;
use super::{
    Over, add, all, as_complex, as_real, binary, cast, common_dtype, computed_wide, mul, select, sub, unary,
};
use crate::Tensor;
use crate::transforms::at_once;
use corten_base::{BinaryOp, DType, Kind, Result, UnaryOp, bf16, f16};

/// True where the elements are equal, or if `equal_nan` are both NaN.
pub(crate) fn same(a: &Tensor, b: &Tensor, equal_nan: bool) -> Result<Tensor> {
    let equal = binary(BinaryOp::Eq, a, b)?;
    if !equal_nan {
        return Ok(equal);
    }
    let both_nan = binary(BinaryOp::LogicalAnd, &unary(UnaryOp::IsNan, a)?, &unary(UnaryOp::IsNan, b)?)?;
    binary(BinaryOp::LogicalOr, &equal, &both_nan)
}

/// Whether the shapes and the values are the same, whatever the dtypes.
pub fn array_equal(a: &Tensor, b: &Tensor, equal_nan: bool) -> Result<Tensor> {
    if a.shape() == b.shape() {
        all(&same(a, b, equal_nan)?, Over::ALL)
    } else {
        a.beside(|| Tensor::scalar(0, DType::Bool))
    }
}

/// Whether `|a - b| <= absolute + relative × |b|`. An infinity is close only to itself.
pub fn is_close(a: &Tensor, b: &Tensor, relative: f64, absolute: f64, equal_nan: bool) -> Result<Tensor> {
    at_once(&[a.clone(), b.clone()], move |all| {
        close_in_steps(&all[0], &all[1], [relative, absolute], equal_nan)
    })
}

fn close_in_steps(a: &Tensor, b: &Tensor, [relative, absolute]: [f64; 2], equal_nan: bool) -> Result<Tensor> {
    let dtype = common_dtype([a, b]);
    let gap = match dtype.kind() {
        // Exact, even where a float could not tell the two apart.
        Kind::Bool | Kind::Integer => {
            let [high, low] =
                [BinaryOp::Maximum, BinaryOp::Minimum].map(|op| cast(&binary(op, a, b)?, DType::U64));
            cast(&sub(&high?, &low?)?, DType::F64)?
        }
        _ => unary(UnaryOp::Abs, &sub(&cast(a, dtype.compute())?, b)?)?,
    };
    let size = unary(UnaryOp::Abs, &cast(b, b.dtype().promote(gap.dtype()))?)?;
    let is_near = binary(BinaryOp::Lte, &gap, &add(&mul(&size, relative)?, absolute)?)?;
    let is_near = binary(BinaryOp::LogicalAnd, &is_near, &binary(BinaryOp::Lt, &gap, f64::INFINITY)?)?;
    binary(BinaryOp::LogicalOr, &is_near, &same(a, b, equal_nan)?)
}

/// Replaces NaN and the infinities. By default those become the dtype's largest and smallest finite values.
pub fn nan_to_num(x: &Tensor, nan: f64, positive: Option<f64>, negative: Option<f64>) -> Result<Tensor> {
    let largest = match x.dtype() {
        DType::C64 => return as_complex(&nan_to_num(&as_real(x)?, nan, positive, negative)?),
        DType::F16 => f16::MAX.into(),
        DType::BF16 => bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        DType::F64 => f64::MAX,
        _ => return Ok(x.clone()),
    };
    let (positive, negative) = (positive.unwrap_or(largest), negative.unwrap_or(-largest));
    let number = |value: f64| Tensor::scalar(value, x.dtype().compute());
    if positive.to_bits() == (-negative).to_bits() && !positive.is_nan() {
        let all = [x.clone(), number(nan)?, number(positive)?];
        if let Some(result) = with_numbers(&all, corten_cpu::make_finite) {
            return result;
        }
        return at_once(&all, |all| {
            computed_wide(&all[0], |x| {
                binary(BinaryOp::ReplaceNan, &binary(BinaryOp::ReplaceInfinity, x, &all[2])?, &all[1])
            })
        });
    }
    at_once(&[x.clone(), number(nan)?, number(positive)?, number(negative)?], |all| {
        computed_wide(&all[0], |x| {
            let numbers = binary(BinaryOp::ReplaceNan, x, &all[1])?;
            let result = select(&binary(BinaryOp::Neq, x, f64::INFINITY)?, &numbers, &all[2])?;
            select(&binary(BinaryOp::Neq, x, f64::NEG_INFINITY)?, &result, &all[3])
        })
    })
}
