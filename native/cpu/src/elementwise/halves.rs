//! Arithmetic on 16-bit floats, which are widened and rounded in registers rather than block by block.

use super::loops::simple;
use super::{Kernel, Plan};
use crate::View;
use crate::simd::{F32s, Floats, Simd};
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{BinaryOp, DType, UnaryOp};

type Pair<S> = Floats<S, 2>;

const ZERO: &[f32] = &[0.0];

impl Plan {
    /// None unless the left operand is of the 16-bit `dtype`, and the right one is too, or is one number.
    #[inline(always)]
    pub(super) fn on_halves(op: BinaryOp, dtype: DType, left: DType, right: View) -> Option<Plan> {
        if !matches!(dtype, DType::F16 | DType::BF16) || left != dtype {
            return None;
        }
        let is_number = right.dtype != dtype;
        macro_rules! loops {
            ($($op:ident)*) => {
                match (op, dtype, is_number) {
                    $(
                        (BinaryOp::$op, DType::F16, false) => |inputs, output| run::<false, false>(BinaryOp::$op, inputs, output),
                        (BinaryOp::$op, DType::F16, true) => |inputs, output| run::<false, true>(BinaryOp::$op, inputs, output),
                        (BinaryOp::$op, _, false) => |inputs, output| run::<true, false>(BinaryOp::$op, inputs, output),
                        (BinaryOp::$op, _, true) => |inputs, output| run::<true, true>(BinaryOp::$op, inputs, output),
                    )*
                    _ => return None,
                }
            };
        }
        let kernel = Kernel {
            run: loops!(Add Sub Mul Div Maximum Minimum LeakyRelu),
            work: 2,
            takes_number: is_number,
        };
        let operands = [dtype, if is_number { DType::F32 } else { dtype }, dtype];
        (!is_number || right.layout.size() == 1)
            .then_some(Plan { operands, ..Plan::new(kernel, dtype, dtype) })
    }
}

pub(super) fn unary(op: UnaryOp, dtype: DType) -> Option<Kernel> {
    let run: super::Loop = match (op, dtype) {
        (UnaryOp::Abs, _) => {
            return Some(Kernel::new(|inputs, output| simple(inputs, output, |x: u16| x & 0x7fff), 1));
        }
        (UnaryOp::Neg, _) => {
            return Some(Kernel::new(|inputs, output| simple(inputs, output, |x: u16| x ^ 0x8000), 1));
        }
        (UnaryOp::Square, DType::F16) => {
            |inputs, output| run::<false, false>(BinaryOp::Mul, &[inputs[0]; 2], output)
        }
        (UnaryOp::Square, _) => |inputs, output| run::<true, false>(BinaryOp::Mul, &[inputs[0]; 2], output),
        (UnaryOp::Sqrt | UnaryOp::Rsqrt | UnaryOp::Reciprocal, _) => {
            return Some(Kernel::new(dividing(op, dtype), 3));
        }
        (UnaryOp::Relu, DType::F16) => {
            |inputs, output| run::<false, true>(BinaryOp::Maximum, &[inputs[0], cast_slice(ZERO)], output)
        }
        (UnaryOp::Relu, _) => {
            |inputs, output| run::<true, true>(BinaryOp::Maximum, &[inputs[0], cast_slice(ZERO)], output)
        }
        _ => return None,
    };
    Some(Kernel::new(run, 2))
}

/// The divider is slow enough to hide the widening and the rounding.
fn dividing(op: UnaryOp, dtype: DType) -> super::Loop {
    macro_rules! of {
        (|$x:ident| $body:expr) => {
            match dtype {
                DType::F16 => of!(false, |$x| $body),
                _ => of!(true, |$x| $body),
            }
        };
        ($brain:literal, |$x:ident| $body:expr) => {
            |inputs, output| dispatch!(simd => vectors::<_, $brain, true>(simd, inputs[0], cast_slice(ZERO), output, #[inline(always)] |$x, _| $body))
        };
    }
    match op {
        UnaryOp::Sqrt => of!(|x| x.sqrt()),
        UnaryOp::Rsqrt => of!(|x| x.constant(1.0) / x.sqrt()),
        _ => of!(|x| x.constant(1.0) / x),
    }
}

/// A number is the first float32 of the second input.
#[inline(never)]
fn run<const BRAIN: bool, const NUMBER: bool>(op: BinaryOp, inputs: &[&[u8]], output: &mut [u8]) {
    dispatch!(simd => vectors::<_, BRAIN, NUMBER>(simd, inputs[0], inputs[1], output, #[inline(always)] move |a, b| match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Maximum => a.larger(b),
        BinaryOp::Minimum => a.smaller(b),
        BinaryOp::LeakyRelu => (a * b).replace(a.is_above(0.0), a),
        _ => a / b,
    }))
}

#[inline(always)]
fn vectors<S: Simd, const BRAIN: bool, const NUMBER: bool>(
    simd: S,
    left: &[u8],
    right: &[u8],
    output: &mut [u8],
    body: impl Fn(Pair<S>, Pair<S>) -> Pair<S>,
) {
    let size = size_of::<F32s<S>>();
    let number = Pair::splat(simd, if NUMBER { cast_slice(right)[0] } else { 0.0 });
    macro_rules! step {
        ($range:expr) => {{
            let a = widen::<S, BRAIN>(simd, &left[$range]);
            let b = if NUMBER { number } else { widen::<S, BRAIN>(simd, &right[$range]) };
            let wide = body(a, b);
            let target = &mut output[$range];
            target.copy_from_slice(&cast_slice(narrow::<S, BRAIN>(wide).as_slice())[..target.len()]);
        }};
    }
    let len = output.len();
    if len < size {
        return step!(0..len);
    }
    // The last vector overlaps the one before, since a part of one would be copied by calls.
    for start in (0..len.div_ceil(size)).map(|vector| (vector * size).min(len - size)) {
        step!(start..start + size);
    }
}

/// Of up to a vector's bytes. Bfloat16s come as the even ones and the odd ones, which needs no shuffle.
#[inline(always)]
fn widen<S: Simd, const BRAIN: bool>(simd: S, bytes: &[u8]) -> Pair<S> {
    let mut packed = F32s::splat(simd, 0.0);
    cast_slice_mut(packed.as_mut_slice())[..bytes.len()].copy_from_slice(bytes);
    if !BRAIN {
        return Floats(simd.widen_halves(packed));
    }
    let bits = Floats([packed]).to_bits();
    Floats([(bits << 16).to_float().0[0], (bits & 0xffff_0000).to_float().0[0]])
}

/// Ties go to even.
#[inline(always)]
fn narrow<S: Simd, const BRAIN: bool>(wide: Pair<S>) -> F32s<S> {
    if !BRAIN {
        return wide.simd().narrow_to_halves(wide.0);
    }
    let bits = wide.to_bits();
    // A computed NaN is quiet, and so stays one when it is cut short.
    let [even, odd] =
        wide.replace(wide.equals(wide), (bits + ((bits >> 16) & 1) + 0x7fff).to_float::<f32>()).0;
    ((Floats([even]).to_bits() >> 16) | (Floats([odd]).to_bits() & 0xffff_0000)).to_float().0[0]
}
