//! Matrix products.

use super::*;
use crate::apply::{apply, apply_several, compute};
use crate::devices::shards;
use crate::{Tensor, profile, sparse};
use corten_base::shape::{self, Tuple, join};
use corten_base::{DType, Device, Dims, Error, Layout, Place, Primitive, Result, Sharding, ensure, invalid};
use smallvec::smallvec;

fn cannot_multiply(op: &'static str, a: &Tensor, b: &Tensor, rule: &str) -> Error {
    invalid!(op, "cannot multiply {} by {}: {rule}", Tuple(a.shape()), Tuple(b.shape()))
}

/// Of dense matrices or vectors. Views of them as matrices would cost more than a short product.
fn with_vectors(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let as_matrix = |x: &Tensor, is_left: bool| match (x.shape(), x.layout().strides()) {
        (&[len], &[stride]) if is_left => {
            Layout::new(smallvec![1, len], smallvec![len as isize * stride, stride], x.layout().offset())
        }
        (&[len], &[stride]) => Layout::new(smallvec![len, 1], smallvec![stride, 1], x.layout().offset()),
        _ => x.layout().clone(),
    };
    let (left, right) = (as_matrix(a, true), as_matrix(b, false));
    let inputs = [a.as_input().with(&left), b.as_input().with(&right)];
    let types = Primitive::MatMul.infer(&[&inputs[0], &inputs[1]])?;
    let product = compute(&Primitive::MatMul, &inputs, types[0].dtype, &types[0].shape)?;
    into_shape(product, &join(&[&a.shape()[..a.rank() - 1], &b.shape()[1..]]))
}

/// NumPy's `matmul`: leading axes broadcast, and a vector is a matrix with one row or column.
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.is_dense() && b.is_dense() && a.dtype() == b.dtype() {
        match (a.shape(), b.shape()) {
            (&[_, depth], &[other, _]) if depth == other => return apply(&Primitive::MatMul, &[a, b]),
            (&[.., depth], &[other, ..])
                if depth == other && a.rank().max(b.rank()) <= 2 && !profile::is_on() =>
            {
                return with_vectors(a, b);
            }
            _ => {}
        }
    }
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
    if let Some(product) = sparse::matmul(&a, &b, &batch) {
        return product;
    }
    let (left, right) = if b_batch.iter().all(|&size| size == 1) {
        // One right matrix serves every row, so this is a single tall product.
        (reshaped(&a, &[a_batch.iter().product::<usize>() * m, k])?, reshaped(&b, &[k, n])?)
    } else {
        let stretch = |x: &Tensor, own: &[usize], matrix: &[usize]| {
            broadcast_to(&reshaped(x, &join(&[own, matrix]))?, &join(&[&batch, matrix]))
        };
        (stretch(&a, a_batch, &[m, k])?, stretch(&b, b_batch, &[k, n])?)
    };
    into_shape(apply(&Primitive::MatMul, &[&left, &right])?, &join(&[&batch, rows, columns]))
}

/// `alpha × (a × b) + beta × c`.
pub fn add_mm(c: &Tensor, a: &Tensor, b: &Tensor, alpha: f64, beta: f64) -> Result<Tensor> {
    let dtype = common_dtype([a, b, c]);
    let dtype = if alpha.fract() == 0.0 && beta.fract() == 0.0 { dtype } else { dtype.inexact() };
    let scaled = |x: Tensor, factor: f64| {
        match factor {
            // As in BLAS, a factor of zero leaves its term out, even if that is not finite.
            0.0 => super::select(&x.beside(|| Tensor::scalar(0, DType::Bool))?, &x, 0),
            _ if dtype == dtype.inexact() => mul(&x, factor),
            _ => mul(&x, factor as i64),
        }
    };
    let product = named("addMm", matmul(&cast(a, dtype.compute())?, b))?;
    shape::check_broadcasts_to("addMm", c.shape(), product.shape())?;
    cast(&add(&scaled(product, alpha)?, &scaled(cast(c, dtype.compute())?, beta)?)?, dtype)
}

/// Sums products over pairs of axes. The result has the other axes of `a`, then those of `b`.
pub fn tensor_dot(a: &Tensor, b: &Tensor, a_axes: &[i64], b_axes: &[i64]) -> Result<Tensor> {
    const OP: &str = "tensorDot";
    let (a_axes, b_axes) = (shape::axes(OP, a_axes, a.rank())?, shape::axes(OP, b_axes, b.rank())?);
    let (a_free, b_free) = (shape::other_axes(&a_axes, a.rank()), shape::other_axes(&b_axes, b.rank()));
    let sizes = |x: &Tensor, axes: &[usize]| axes.iter().map(|&axis| x.shape()[axis]).collect::<Dims>();
    let (inner, b_inner) = (sizes(a, &a_axes), sizes(b, &b_axes));
    if inner != b_inner {
        return Err(cannot_multiply(
            OP,
            a,
            b,
            &format!("inner sizes {} and {} differ", Tuple(&inner), Tuple(&b_inner)),
        ));
    }
    let matrix = |x: &Tensor, groups: [&[usize]; 2]| {
        reshaped(&permuted(x, &join(&groups))?, &groups.map(|axes| sizes(x, axes).iter().product()))
    };
    let product = matmul(&matrix(a, [&a_free, &a_axes])?, &matrix(b, [&b_axes, &b_free])?)?;
    reshaped(&product, &join(&[&sizes(a, &a_free), &sizes(b, &b_free)]))
}

/// NumPy's `dot`: over the last axis of `a` and the second to last of `b`.
pub fn dot(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    named(
        "dot",
        match (a.rank(), b.rank()) {
            (0, _) | (_, 0) => mul(a, b),
            (_, 1 | 2) | (1, _) => matmul(a, b),
            _ => tensor_dot(a, b, &[-1], &[-2]),
        },
    )
}

/// Over the last axis of both.
pub fn inner(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.rank() == 0 || b.rank() == 0 { mul(a, b) } else { named("inner", tensor_dot(a, b, &[-1], &[-1])) }
}

/// Of the flattened arrays.
pub fn outer(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    mul(&reshaped(a, &[a.size(), 1])?, &reshaped(b, &[b.size()])?)
}

/// The sizes `[m, k, n]` of a product of matrices.
fn product_sizes(op: &'static str, a: &Tensor, b: &Tensor) -> Result<[usize; 3]> {
    let ((m, k), (depth, n)) = (matrix_sizes(op, a)?, matrix_sizes(op, b)?);
    if k == depth {
        Ok([m, k, n])
    } else {
        Err(cannot_multiply(op, a, b, &format!("inner sizes {k} and {depth} differ")))
    }
}

pub(crate) fn batch_of(x: &Tensor) -> &[usize] {
    &x.shape()[..x.rank() - 2]
}

/// Multiplies the matrices at row-major batch indices, which broadcast and by default take each matrix in turn.
pub fn gather_mm(
    a: &Tensor,
    b: &Tensor,
    a_indices: Option<&Tensor>,
    b_indices: Option<&Tensor>,
) -> Result<Tensor> {
    const OP: &str = "gatherMm";
    product_sizes(OP, a, b)?;
    let (indices, dtype) = (matrix_indices(OP, [a, b], [a_indices, b_indices])?, common_dtype([a, b]));
    apply(&Primitive::GatherMatMul, &[&cast(a, dtype)?, &cast(b, dtype)?, &indices[0], &indices[1]])
}

/// Broadcast together. Where none are given, they take each matrix in turn.
pub(crate) fn matrix_indices(
    op: &'static str,
    operands: [&Tensor; 2],
    indices: [Option<&Tensor>; 2],
) -> Result<Vec<Tensor>> {
    let given = |side: usize| match (indices[side], batch_of(operands[side])) {
        (Some(indices), _) => Ok(indices.clone()),
        (None, batch) => reshaped(&operands[side].beside(|| iota(batch.iter().product()))?, batch),
    };
    as_indices(op, &[given(0)?, given(1)?])
}

/// A product whose square blocks are scaled by masks on the result, on `a` and on `b`. Masked work is skipped.
pub fn block_masked_mm(a: &Tensor, b: &Tensor, block: i64, masks: [Option<&Tensor>; 3]) -> Result<Tensor> {
    const OP: &str = "blockMaskedMm";
    ensure!(block == 32 || block == 64, OP, "the block size must be 32 or 64, not {block}");
    let ([m, k, n], block, dtype) = (product_sizes(OP, a, b)?, block as usize, common_float(OP, [a, b])?);
    let batch = shape::broadcast(OP, batch_of(a), batch_of(b))?;
    let grid = |mask: Option<&Tensor>, sizes: [usize; 2]| {
        let shape = join(&[&batch, &sizes.map(|len| len.div_ceil(block))]);
        let ones = || a.beside(|| repeated(1, dtype.compute(), &shape));
        mask.map_or_else(ones, |mask| fitted(OP, Operand::Tensor(mask), dtype.compute(), &shape))
    };
    let (on_result, on_a) =
        (expand_dims(&grid(masks[0], [m, n])?, &[-1])?, expand_dims(&grid(masks[1], [m, k])?, &[-2])?);
    let on_b = expand_dims(&swap_axes(&grid(masks[2], [k, n])?, -1, -2)?, &[-3])?;
    let stretched =
        |x: &Tensor, matrix: [usize; 2]| broadcast_to(&cast(x, dtype)?, &join(&[&batch, &matrix]));
    let (a, b) = (stretched(a, [m, k])?, stretched(b, [k, n])?);
    if k == 0 {
        matmul(&a, &b)
    } else {
        apply(&Primitive::BlockMatMul { block }, &[&a, &b, &mul(&mul(&on_result, &on_a)?, &on_b)?])
    }
}

/// The `k` largest or smallest values in each row of `a × b`, and their columns. Only a block of the product
/// exists at a time.
pub fn matmul_topk(a: &Tensor, b: &Tensor, k: i64, largest: bool) -> Result<(Tensor, Tensor)> {
    const OP: &str = "matMulTopK";
    if a.rank() == 1 {
        let (values, columns) = matmul_topk(&expand_dims(a, &[0])?, b, k, largest)?;
        return Ok((squeeze(&values, Some(&[-2]))?, squeeze(&columns, Some(&[-2]))?));
    }
    let [m, _, n] = product_sizes(OP, a, b)?;
    ensure!((0..=n as i64).contains(&k), OP, "cannot take {k} of {n} columns");
    let leading = shape::broadcast(OP, batch_of(a), batch_of(b))?;
    let batch: usize = leading.iter().product();
    if batch == 0 || m == 0 || k == 0 {
        let none = named(OP, matmul(a, &narrowed(b, b.rank() - 1, 0, k as usize)?))?;
        return topk(&none, k, -1, largest);
    }
    if let Some(sharding @ Sharding { split: Some(split), .. }) = b.place().sharding()
        && split.axis == b.rank() - 1
        && a.is_plain()
        && b.is_plain()
    {
        let best = |hand: &[Tensor], k: usize| matmul_topk(&hand[0], &hand[1], k as i64, largest);
        let choose = |values: &Tensor| apply(&Primitive::TopK { k: k as usize, largest }, &[values]);
        return shards::best_of_pieces(
            sharding,
            (&[a, b], &[None, Some(split.axis)]),
            k as usize,
            best,
            choose,
        );
    }
    if let Place::On(device @ Device::LogicalCpu(_)) = *b.place()
        && a.place() == b.place()
        && let (Some(a), Some(b)) = (a.on_host(), b.on_host())
    {
        let (values, columns) = matmul_topk(a, b, k, largest)?;
        return Ok((Tensor::held(values, device), Tensor::held(columns, device)));
    }
    let fits = |x: &Tensor| {
        x.rank() == 2 && x.place().is_cpu() && x.sparse().is_none() && x.size() > 0 && x.dtype() == a.dtype()
    };
    // The kernel wants each column in one piece, as the rows of a transposed table are.
    if fits(a)
        && fits(b)
        && matches!(a.dtype(), DType::F32 | DType::F64)
        && b.layout().strides()[0] == 1
        && (1..=n as i64 / 64).contains(&k)
    {
        return apply_several(&Primitive::MatMulTopK { k: k as usize, largest }, &[a, b]).map(Into::into);
    }
    matmul_topk_composite(a, b, k, largest)
}

/// [`matmul_topk`] from products of blocks, for a result that is not empty.
pub(crate) fn matmul_topk_composite(
    a: &Tensor,
    b: &Tensor,
    k: i64,
    largest: bool,
) -> Result<(Tensor, Tensor)> {
    let [m, _, n] = product_sizes("matMulTopK", a, b)?;
    let batch: usize = shape::broadcast("matMulTopK", batch_of(a), batch_of(b))?.iter().product();
    let rows = m.clamp(1, 256);
    // A block fits a CPU's cache, or keeps a GPU busy.
    let block: usize = if matches!(b.device(), Device::Gpu(_)) { 1 << 26 } else { 1 << 19 };
    let width = (block / rows / batch.max(1)).max(k as usize).max(64);
    let (mut all_values, mut all_columns) = (Vec::new(), Vec::new());
    for row in (0..m.max(1)).step_by(rows) {
        let strip = narrowed(a, a.rank() - 2, row, rows.min(m - row))?;
        let best_from = |column: usize| -> Result<(Tensor, Tensor)> {
            let scores = matmul(&strip, &narrowed(b, b.rank() - 1, column, width.min(n - column))?)?;
            let (values, positions) = topk(&scores, k.min((n - column) as i64), -1, largest)?;
            Ok((values, add(&positions, column as i64)?))
        };
        let (mut values, mut columns) = best_from(0)?;
        for column in (width..n).step_by(width) {
            // Earlier columns go first, so they win ties.
            let (new_values, new_columns) = best_from(column)?;
            let kept;
            (values, kept) = topk(&concat(&[values, new_values], -1)?, k, -1, largest)?;
            columns = take_along_axis(&concat(&[columns, new_columns], -1)?, &kept, -1)?;
        }
        all_values.push(values);
        all_columns.push(columns);
    }
    Ok((concat(&all_values, -2)?, concat(&all_columns, -2)?))
}
