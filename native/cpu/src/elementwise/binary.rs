//! The CPU body of each binary operation.

use super::Kernel;
use crate::arrays::reader::{BLOCK, Reader};
use crate::math::number::{Number, Ordered};
use crate::math::scalar::{self, narrow, widen};
use crate::{View, threads};
use corten_base::{BinaryOp, Bool, Complex32 as c64, DType, Dims, Kind, Result, ensure};
use num_traits::PrimInt;
use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// `dtype` is a compute type that the operation's dtype rule allows.
#[inline(never)]
pub(crate) fn kernel(op: BinaryOp, dtype: DType) -> Kernel {
    use BinaryOp::*;
    match op {
        Add => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64, c64] |a, b| a.plus(b)),
        Mul => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64, c64] |a, b| a.times(b)),
        Sub => kernel!(dtype,
            simple2 [f32, f64, c64] |a, b| a - b,
            simple2 [u8, i32, i64, u64] |a, b| a.wrapping_sub(b),
        ),
        Div => {
            kernel!(dtype, dividing2 [f32, f64] |a, b| a / b, dividing2 [c64] |a, b| narrow(widen(a) / widen(b)))
        }
        FloorDivide => kernel! { dtype,
            dividing2 [u8] |a, b| byte_quotient(a, b),
            slow2 [u64] |a, b| a / b,
            dividing2 [i32] |a, b| floor_quotient(a.into(), b.into()) as i32,
            guarded2 [i64] |a, b| (are_short(a, b), floor_quotient(a, b), move || long_division(a, b)[0]),
        },
        Mod => kernel! { dtype,
            dividing2 [u8] |a, b| a.wrapping_sub(byte_quotient(a, b).wrapping_mul(b)),
            slow2 [u64] |a, b| a % b,
            dividing2 [i32] |a, b| a.wrapping_sub((floor_quotient(a.into(), b.into()) as i32).wrapping_mul(b)),
            guarded2 [i64] |a, b| (are_short(a, b), a.wrapping_sub(floor_quotient(a, b).wrapping_mul(b)), move || long_division(a, b)[1]),
        },
        Pow => kernel!(dtype,
            slow2 [u8] |a, b| a.wrapping_pow(b.into()),
            guarded2 [i32, i64] |a, b| (b < 4, low_power(a, b), move || scalar::integer_pow(a as u64, b as u64) as _),
            slow2 [u64] |a, b| scalar::integer_pow(a, b),
            slow2 [c64] |a, b| narrow(widen(a).powc(widen(b))),
        ),
        Maximum => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64] |a, b| a.larger(b)),
        Minimum => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64] |a, b| a.smaller(b)),
        Atan2 | Hypot | Xlogy | LogAddExp | Elu => {}
        LeakyRelu => kernel!(dtype, simple2 [f32, f64] |a, b| if a > 0.0 { a } else { a * b }),

        ReplaceNan => kernel!(dtype, simple2 [f32, f64] |a, b| if a.is_nan() { b } else { a }),
        ReplaceInfinity => {
            kernel!(dtype, simple2 [f32, f64] |a, b| if !a.is_infinite() { a } else if a > 0.0 { b } else { -b })
        }
        Eq => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64, c64] |a, b| Bool::from(a == b)),
        Neq => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64, c64] |a, b| Bool::from(a != b)),
        Lt => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64] |a, b| Bool::from(a < b)),
        Lte => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64] |a, b| Bool::from(a <= b)),
        Gt => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64] |a, b| Bool::from(a > b)),
        Gte => kernel!(dtype, simple2 [f32, f64, Bool, u8, i32, i64, u64] |a, b| Bool::from(a >= b)),
        LogicalAnd | BitwiseAnd => kernel!(dtype,
            simple2 [Bool] |a, b| Bool(a.0 & b.0),
            simple2 [u8, i32, i64, u64] |a, b| a & b,
        ),
        LogicalOr | BitwiseOr => kernel!(dtype,
            simple2 [Bool] |a, b| Bool(a.0 | b.0),
            simple2 [u8, i32, i64, u64] |a, b| a | b,
        ),
        LogicalXor | BitwiseXor => kernel!(dtype,
            simple2 [Bool] |a, b| Bool(a.0 ^ b.0),
            simple2 [u8, i32, i64, u64] |a, b| a ^ b,
        ),
        // A count that is negative or past the width shifts every bit out, as in NumPy.
        LeftShift => kernel!(dtype, simple2 [u8, i32, i64, u64] |a, b| a.unbounded_shl(shift_count(b))),
        RightShift => kernel!(dtype, simple2 [u8, i32, i64, u64] |a, b| a.unbounded_shr(shift_count(b))),
    }
    super::functions::binary(op, dtype)
        .filter(|_| dtype.kind() == Kind::Float)
        .unwrap_or_else(|| unreachable!("{} has no kernel for {dtype}", op.name()))
}

#[inline(always)]
fn are_short(a: i64, b: i64) -> bool {
    (a.wrapping_add(1 << 50) | b.wrapping_add(1 << 50)) >> 51 == 0
}

/// Of short numbers, through float64, where it is exact and has vector instructions. A sum with the rounder has the
/// integer in its last bits.
#[inline(always)]
fn floor_quotient(a: i64, b: i64) -> i64 {
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let [a, b] = [
        f64::from_bits(ROUNDER.to_bits().wrapping_add_signed(a)) - ROUNDER,
        f64::from_bits(ROUNDER.to_bits().wrapping_add_signed(b)) - ROUNDER,
    ];
    ((a / b).floor() + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
}

/// Through float32, where it is exact.
#[inline(always)]
fn byte_quotient(a: u8, b: u8) -> u8 {
    scalar::nearest_integer((f32::from(a) / f32::from(b)).floor(), 0.0) as u8
}

/// The floored quotient, and the remainder.
fn long_division(a: i64, b: i64) -> [i64; 2] {
    let (quotient, rest) = (a.wrapping_div(b), a.wrapping_rem(b));
    if rest != 0 && (a ^ b) < 0 { [quotient - 1, rest + b] } else { [quotient, rest] }
}

/// For exponents from 0 to 3.
#[inline(always)]
fn low_power<T: Number + PrimInt>(base: T, exponent: T) -> T {
    let one = T::one();
    let odd = if exponent & one == one { base } else { one };
    odd.times(if exponent > one { base.times(base) } else { one })
}

#[inline(always)]
fn shift_count(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

#[inline(always)]
pub(super) fn can_fail(op: BinaryOp, dtype: DType) -> bool {
    matches!(op, BinaryOp::FloorDivide | BinaryOp::Mod | BinaryOp::Pow) && dtype.kind() == Kind::Integer
}

/// Refuses the integers that have no result before anything is written, so a failed update changes nothing.
#[inline(always)]
pub(super) fn check_right_operand(op: BinaryOp, dtype: DType, right: View) -> Result<()> {
    match op {
        _ if !can_fail(op, dtype) => Ok(()),
        BinaryOp::FloorDivide | BinaryOp::Mod => refuse(op, right, 0..=0, "integer division by zero"),
        BinaryOp::Pow if right.dtype != DType::U64 => {
            refuse(op, right, i64::MIN..=-1, "an integer cannot be raised to a negative integer power")
        }
        _ => Ok(()),
    }
}

fn refuse(op: BinaryOp, values: View, bad: RangeInclusive<i64>, reason: &str) -> Result<()> {
    let (size, (lowest, highest)) = (values.layout.size(), bad.into_inner());
    // The order does not matter, so it is that of the memory.
    let mut axes: Dims = (0..values.layout.rank()).collect();
    axes.sort_by_key(|&axis| Reverse(values.layout.strides()[axis].unsigned_abs()));
    let (layout, per_task) =
        (values.layout.select(axes), threads::items_per_task(size, 1).next_multiple_of(BLOCK));
    threads::for_each(size.div_ceil(per_task), size, |task| {
        let (mut reader, end) =
            (Reader::new(values.with(&layout), DType::I64), size.min((task + 1) * per_task));
        for start in (task * per_task..end).step_by(BLOCK) {
            let block: &[i64] = reader.read(start, BLOCK.min(end - start))?;
            let is_bad = dispatch!(_simd => block.iter().fold(false, |any, &own| any | (lowest <= own) & (own <= highest)));
            ensure!(!is_bad, op.name(), "{reason}");
        }
        Ok(())
    })
}
