//! Operations. They convert and call: no maths happens here.

use super::Array;
use super::convert::{
    dtype_of, give_array, give_pair, list, named, optional_list, optional_tensor, tensor, tensors, text,
};
use super::errors::{Status, guard};
use crate::registry::Handle;
use corten::ops::{self, Epilogue, Over, Slices};
use corten::{BinaryOp, ReduceOp, Result, Scalar, Tensor, UnaryOp};
use std::ffi::c_char;

type Reduction = fn(&Tensor, Over) -> Result<Tensor>;

const REDUCTIONS: [(&str, Reduction); 11] = [
    ("sum", ops::sum),
    ("prod", |x, over| ops::reduce(ReduceOp::Prod, x, over)),
    ("max", |x, over| ops::reduce(ReduceOp::Max, x, over)),
    ("min", |x, over| ops::reduce(ReduceOp::Min, x, over)),
    ("mean", ops::mean),
    ("var", |x, over| ops::variance(x, over, 0, false)),
    ("std", |x, over| ops::variance(x, over, 0, true)),
    ("norm", |x, over| ops::vector_norm(x, 2.0, over)),
    ("logSumExp", ops::log_sum_exp),
    ("all", ops::all),
    ("any", ops::any),
];

unsafe fn unary_op(name: *const c_char) -> Result<UnaryOp> {
    named(name, UnaryOp::ALL.iter().map(|&op| (op.name(), op)))
}

unsafe fn binary_op(name: *const c_char) -> Result<BinaryOp> {
    named(name, BinaryOp::ALL.iter().map(|&op| (op.name(), op)))
}

/// An elementwise function by name, such as "exp", "sqrt" or "gelu". The error for an unknown name lists them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_unary(name: *const c_char, x: Array, result: *mut Array) -> Status {
    give_array(result, || ops::unary(unary_op(name)?, &tensor(x)?))
}

/// An elementwise function of two arrays that broadcast, such as "add", "mul", "maximum" or "lt".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_binary(
    name: *const c_char,
    a: Array,
    b: Array,
    result: *mut Array,
) -> Status {
    give_array(result, || {
        let op = binary_op(name)?;
        Handle(a).combine(Handle(b), |a, b| ops::binary(op, a, b))
    })
}

/// corten_binary with a number on the right. An array of floats keeps its dtype, and others become float32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_binary_double(
    name: *const c_char,
    a: Array,
    b: f64,
    result: *mut Array,
) -> Status {
    give_array(result, || ops::binary(binary_op(name)?, &tensor(a)?, Scalar::Float(b)))
}

/// corten_binary with an integer on the right. An array of numbers keeps its dtype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_binary_integer(
    name: *const c_char,
    a: Array,
    b: i64,
    result: *mut Array,
) -> Status {
    give_array(result, || ops::binary(binary_op(name)?, &tensor(a)?, Scalar::Int(b)))
}

/// corten_binary into its first operand, which keeps its shape and dtype. No other array changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_binary_in_place(name: *const c_char, target: Array, other: Array) -> Status {
    guard(|| {
        let (op, given) = (binary_op(name)?, (other != target).then(|| tensor(other)).transpose()?);
        Handle(target).with_cell(|cell| {
            let other = given.unwrap_or_else(|| cell.read());
            cell.update(|value| ops::binary_in_place(op, value, (&other).into(), false))
        })
    })
}

/// The elements of `a` where the condition holds, and of `b` elsewhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_where(condition: Array, a: Array, b: Array, result: *mut Array) -> Status {
    give_array(result, || ops::select(&tensor(condition)?, &tensor(a)?, &tensor(b)?))
}

/// The values in another corten_dtype.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_cast(x: Array, dtype: i32, result: *mut Array) -> Status {
    give_array(result, || ops::cast(&tensor(x)?, dtype_of(dtype)?))
}

/// "sum", "prod", "max", "min", "mean", "var", "std", "norm", "logSumExp", "all" or "any" over `count` axes, or
/// over all if `axes` is null. With `keep`, those axes stay with size 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_reduce(
    name: *const c_char,
    x: Array,
    axes: *const i64,
    count: usize,
    keep: bool,
    result: *mut Array,
) -> Status {
    give_array(result, || {
        named(name, REDUCTIONS.into_iter())?(
            &tensor(x)?,
            Over { axes: optional_list("axes", axes, count)?, keep },
        )
    })
}

/// One size may be -1, which stands for whatever is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_reshape(
    x: Array,
    shape: *const i64,
    rank: usize,
    result: *mut Array,
) -> Status {
    give_array(result, || ops::reshape(&tensor(x)?, list("shape", shape, rank)?))
}

/// Puts the axes in the given order, or reverses them if `order` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_transpose(
    x: Array,
    order: *const i64,
    rank: usize,
    result: *mut Array,
) -> Status {
    give_array(result, || ops::transpose(&tensor(x)?, optional_list("order", order, rank)?))
}

/// NumPy's `x[start:stop:step, ...]`, with one of each for every axis. Null `steps` are all 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_slice(
    x: Array,
    starts: *const i64,
    stops: *const i64,
    steps: *const i64,
    rank: usize,
    result: *mut Array,
) -> Status {
    give_array(result, || {
        let (starts, stops) = (list("starts", starts, rank)?, list("stops", stops, rank)?);
        let steps = (!steps.is_null()).then(|| list("steps", steps, rank)).transpose()?;
        ops::slice(&tensor(x)?, Slices { starts, stops, steps })
    })
}

/// The entries along an axis at an array of integer positions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_take(x: Array, positions: Array, axis: i64, result: *mut Array) -> Status {
    give_array(result, || ops::take(&tensor(x)?, &tensor(positions)?, Some(axis)))
}

/// Joins `count` arrays along an axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_concat(
    arrays: *const Array,
    count: usize,
    axis: i64,
    result: *mut Array,
) -> Status {
    give_array(result, || ops::concat(&tensors(arrays, count)?, axis))
}

/// NumPy's matmul.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_matmul(a: Array, b: Array, result: *mut Array) -> Status {
    give_array(result, || ops::matmul(&tensor(a)?, &tensor(b)?))
}

/// NumPy's einsum of `count` arrays, with an equation such as "bij,bjk->bik".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_einsum(
    equation: *const c_char,
    arrays: *const Array,
    count: usize,
    result: *mut Array,
) -> Status {
    give_array(result, || ops::einsum(&text("equation", equation)?, &tensors(arrays, count)?))
}

/// `activation(x * transpose(weight) + bias)` in one pass, for a weight of shape (out, in). The bias may be 0. The
/// activation is a name that corten_unary takes, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_linear(
    x: Array,
    weight: Array,
    bias: Array,
    activation: *const c_char,
    result: *mut Array,
) -> Status {
    give_array(result, || {
        let activation = (!activation.is_null()).then(|| unary_op(activation)).transpose()?;
        let bias = optional_tensor(bias)?;
        ops::linear(&tensor(x)?, &tensor(weight)?, Epilogue::default().bias(&bias).activation(activation))
    })
}

/// The softmax along an axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_softmax(x: Array, axis: i64, result: *mut Array) -> Status {
    give_array(result, || ops::softmax(&tensor(x)?, &[axis], false))
}

/// The values in ascending order along an axis, with NaN last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_sort(x: Array, axis: i64, result: *mut Array) -> Status {
    give_array(result, || ops::sort(&tensor(x)?, axis))
}

/// The `k` largest or smallest values along an axis, best first, and their int64 positions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_top_k(
    x: Array,
    k: i64,
    axis: i64,
    largest: bool,
    values: *mut Array,
    positions: *mut Array,
) -> Status {
    give_pair([values, positions], || ops::topk(&tensor(x)?, k, axis, largest))
}

/// corten_top_k of each row of a matrix product, which is never stored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn corten_matmul_top_k(
    a: Array,
    b: Array,
    k: i64,
    largest: bool,
    values: *mut Array,
    positions: *mut Array,
) -> Status {
    give_pair([values, positions], || ops::matmul_topk(&tensor(a)?, &tensor(b)?, k, largest))
}
