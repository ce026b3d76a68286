//! Comparisons beyond the elementwise table's.

use super::{Over, all, binary, unary};
use crate::Tensor;
use corten_base::{BinaryOp, DType, Result, UnaryOp};

/// True where the elements are equal, or if `equal_nan` are both NaN.
fn same(a: &Tensor, b: &Tensor, equal_nan: bool) -> Result<Tensor> {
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
        Tensor::scalar(0, DType::Bool)
    }
}
