//! The common operations on integers that other kernels widen first. In their own width, more of them go to a vector.

use super::{Kernel, Plan};
use corten_base::{BinaryOp, Bool, DType};

impl Plan {
    #[inline(always)]
    pub(super) fn on_narrow(op: BinaryOp, dtype: DType) -> Option<Plan> {
        let kernel = matches!(dtype, DType::I8 | DType::I16).then(|| kernel(op, dtype))??;
        Some(Plan::new(kernel, dtype, op.result_dtype(dtype)))
    }
}

#[inline(never)]
fn kernel(op: BinaryOp, dtype: DType) -> Option<Kernel> {
    use BinaryOp::*;
    match op {
        Add => kernel!(dtype, simple2 [i8, i16] |a, b| a.wrapping_add(b)),
        Sub => kernel!(dtype, simple2 [i8, i16] |a, b| a.wrapping_sub(b)),
        Mul => kernel!(dtype, simple2 [i8, i16] |a, b| a.wrapping_mul(b)),
        Maximum => kernel!(dtype, simple2 [i8, i16] |a, b| a.max(b)),
        Minimum => kernel!(dtype, simple2 [i8, i16] |a, b| a.min(b)),
        Eq => kernel!(dtype, simple2 [i8, i16] |a, b| Bool::from(a == b)),
        Neq => kernel!(dtype, simple2 [i8, i16] |a, b| Bool::from(a != b)),
        Lt => kernel!(dtype, simple2 [i8, i16] |a, b| Bool::from(a < b)),
        Lte => kernel!(dtype, simple2 [i8, i16] |a, b| Bool::from(a <= b)),
        Gt => kernel!(dtype, simple2 [i8, i16] |a, b| Bool::from(a > b)),
        Gte => kernel!(dtype, simple2 [i8, i16] |a, b| Bool::from(a >= b)),
        BitwiseAnd => kernel!(dtype, simple2 [i8, i16] |a, b| a & b),
        BitwiseOr => kernel!(dtype, simple2 [i8, i16] |a, b| a | b),
        BitwiseXor => kernel!(dtype, simple2 [i8, i16] |a, b| a ^ b),
        _ => {}
    }
    None
}
