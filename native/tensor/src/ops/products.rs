//! Matrix products.

use super::{broadcast_to, cast, common_dtype, reshaped};
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple, join};
use corten_base::{Error, Primitive, Result, invalid};

pub(crate) fn cannot_multiply(op: &'static str, a: &Tensor, b: &Tensor, rule: &str) -> Error {
    invalid!(op, "cannot multiply {} by {}: {rule}", Tuple(a.shape()), Tuple(b.shape()))
}

/// NumPy's `matmul`: leading axes broadcast, and a vector is a matrix with one row or column.
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let refusal = |rule: &str| cannot_multiply("matmul", a, b, rule);
    if a.rank() == 0 || b.rank() == 0 {
        return Err(refusal("a scalar is not a matrix"));
    }
    // `rows` and `columns` are empty for a vector, so they drop out of the result.
    let (a_batch, a_matrix) = a.shape().split_at(a.rank().saturating_sub(2));
    let (b_batch, b_matrix) = b.shape().split_at(b.rank().saturating_sub(2));
    let ((rows, depth), (b_depth, columns)) = (a_matrix.split_at(a_matrix.len() - 1), b_matrix.split_at(1));
    if depth != b_depth {
        return Err(refusal(&format!("inner sizes {} and {} differ", depth[0], b_depth[0])));
    }
    let batch = shape::broadcast("matmul", a_batch, b_batch)
        .map_err(|_| refusal("the leading axes do not broadcast"))?;
    let (m, k, n) = (rows.iter().product::<usize>(), depth[0], columns.iter().product());
    let dtype = common_dtype([a, b]);
    let (a, b) = (cast(a, dtype)?, cast(b, dtype)?);
    let (left, right) = if b_batch.iter().all(|&size| size == 1) {
        // One right matrix serves every row, so this is a single tall product.
        (reshaped(&a, &[a_batch.iter().product::<usize>() * m, k])?, reshaped(&b, &[k, n])?)
    } else {
        let stretch = |x: &Tensor, own: &[usize], matrix: &[usize]| {
            broadcast_to(&reshaped(x, &join(&[own, matrix]))?, &join(&[&batch, matrix]))
        };
        (stretch(&a, a_batch, &[m, k])?, stretch(&b, b_batch, &[k, n])?)
    };
    reshaped(&apply(&Primitive::MatMul, &[&left, &right])?, &join(&[&batch, rows, columns]))
}
