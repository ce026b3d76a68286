//! One slope for each input of an elementwise primitive, which gives both its vjp and its jvp.

use super::formula::{Formula, of};
use super::{Applied, Saved};
use crate::apply::apply;
use crate::ops::{self, cast};
use crate::{Tensor, memory_order};
use corten_base::BinaryOp::{self, Lt, Neq};
use corten_base::{DType, Primitive, Result, UnaryOp};
use corten_cpu::Activation;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10, PI};

enum Slope {
    Zero,
    One,
    MinusOne,
    Times(Formula),
    Over(Formula),
    /// The first over the second, where that quotient by itself might not fit.
    Ratio(Formula, Formula),
    /// One where the condition holds. Elsewhere even an infinite derivative gives zero.
    Where(Formula),
}

/// What the slope of a unary operation is computed from.
enum Rule {
    Fixed(Slope),
    Output(fn(&Tensor) -> Slope),
    Input(fn(&Tensor) -> Slope),
}

/// An input's tangent as a term of the output's, or if `backward` the output's cotangent as the input's.
pub(super) fn scale(
    at: Applied,
    input: usize,
    derivative: &Tensor,
    backward: bool,
) -> Result<Option<Tensor>> {
    let (t, wide) = (|| of(derivative), |x: &Tensor, dtype: DType| cast(x, dtype.compute()));
    let slope = match *at.primitive {
        Primitive::Unary(UnaryOp::Conj, _) => return t().conj().0.map(Some),
        Primitive::Unary(UnaryOp::Sign, DType::C64) => return turn(&at.inputs[0], derivative).0.map(Some),
        Primitive::Unary(op, dtype) => match rule(op) {
            Rule::Fixed(slope) => slope,
            Rule::Output(slope) => slope(&wide(at.output(), dtype)?),
            Rule::Input(slope) => slope(&wide(&at.inputs[0], dtype)?),
        },
        Primitive::Binary(BinaryOp::Sub, _) if input == 1 => Slope::MinusOne,
        Primitive::Binary(BinaryOp::Add | BinaryOp::Sub, _) => Slope::One,
        // Nothing is summed afterwards, so the product may be rounded at once.
        Primitive::Binary(BinaryOp::Mul, dtype @ (DType::F16 | DType::BF16))
            if backward
                && at.inputs[input].dtype() == dtype
                && at.inputs[input].shape() == derivative.shape() =>
        {
            return apply(at.primitive, &[derivative, &at.inputs[1 - input]]).map(Some);
        }
        Primitive::Binary(op, dtype) => {
            binary_slope(op, input, &wide(&at.inputs[0], dtype)?, &wide(&at.inputs[1], dtype)?)
        }
        _ if input == 0 => Slope::Zero,
        _ if input == 1 => Slope::Where(of(&at.inputs[0])),
        _ => Slope::Where(of(&at.inputs[0]).map(UnaryOp::LogicalNot)),
    };
    let directed = |slope: Formula| if backward { slope.conj() } else { slope };
    let scaled = match slope {
        Slope::Zero => return Ok(None),
        Slope::One => t(),
        Slope::MinusOne => -t(),
        Slope::Times(factor) => t() * directed(factor),
        Slope::Over(divisor) => t() / directed(divisor),
        Slope::Ratio(factor, divisor) => t() * directed(factor) / directed(divisor),
        Slope::Where(condition) => t().only_if(condition, 0.0),
    };
    scaled.0.map(Some)
}

/// The first input's cotangent by one of the CPU's kernels. None where that has none, or a transform must follow it.
pub(super) fn pull_activation(at: Applied, g: &Tensor, wanted: &[bool]) -> Option<Result<Tensor>> {
    let number = || {
        let own = Some(&at.inputs[1]).filter(|x| x.is_dense() && x.rank() == 0 && !wanted[1])?;
        own.item().ok().map(|number| number.to())
    };
    let (activation, values) = match *at.primitive {
        Primitive::Unary(op, _) if saved_by(op) == Saved::Output => (Activation::of(op)?, at.output()),
        Primitive::Unary(op, _) => (Activation::of(op)?, &at.inputs[0]),
        Primitive::Binary(BinaryOp::LeakyRelu, _) => (Activation::LeakyRelu(number()?), &at.inputs[0]),
        Primitive::Binary(BinaryOp::Elu, _) => (Activation::Elu(number()?), &at.inputs[0]),
        _ => return None,
    };
    memory_order::pull_activation(activation, values, g)
}

pub(super) fn saved_by(op: UnaryOp) -> Saved {
    match rule(op) {
        Rule::Fixed(_) => Saved::Nothing,
        Rule::Output(_) => Saved::Output,
        Rule::Input(_) => Saved::FirstInput,
    }
}

fn rule(op: UnaryOp) -> Rule {
    use {Rule::*, Slope::*, UnaryOp::*};
    match op {
        Neg => Fixed(MinusOne),
        Conj => Fixed(One),
        Floor | Ceil | Round | Trunc | IsNan | IsInfinite | LogicalNot => Fixed(Zero),
        Reciprocal => Output(|y| Times(-of(y).square())),
        Sqrt => Output(|y| Over(of(y) * 2.0)),
        Rsqrt => Output(|y| Times(of(y).square() * y * -0.5)),
        Cbrt => Output(|y| Over(of(y).square() * 3.0)),
        Exp => Output(|y| Times(of(y))),
        Tan => Output(|y| Times(of(y).square() + 1.0)),
        Tanh => Output(|y| Times(1.0 - of(y).square())),
        Erfinv => Output(|y| Times(of(y).square().map(Exp) / FRAC_2_SQRT_PI)),
        Relu => Output(|y| Where(of(y).combine(Neq, 0.0))),
        Sigmoid => Output(|y| Times(of(y) * (1.0 - of(y)))),
        Abs => Input(|x| Times(of(x).map(Sign).conj())),
        // The sign of a complex number turns with it.
        Sign => Input(|_| Zero),
        Square => Input(|x| Times(of(x) * 2.0)),
        Expm1 => Input(|x| Times(of(x).map(Exp))),
        Log => Input(|x| Over(of(x))),
        Log2 => Input(|x| Over(of(x) * LN_2)),
        Log10 => Input(|x| Over(of(x) * LN_10)),
        Log1p => Input(|x| Over(of(x) + 1.0)),
        Sin => Input(|x| Times(of(x).map(Cos))),
        Cos => Input(|x| Times(-of(x).map(Sin))),
        Asin => Input(|x| Times(((1.0 - of(x)) * (of(x) + 1.0)).map(Rsqrt))),
        Acos => Input(|x| Times(-((1.0 - of(x)) * (of(x) + 1.0)).map(Rsqrt))),
        Atan => Input(|x| Over(of(x).square() + 1.0)),
        Sinh => Input(|x| Times(of(x).map(Cosh))),
        Cosh => Input(|x| Times(of(x).map(Sinh))),
        Asinh => Input(|x| match x.dtype() {
            DType::C64 => Times((of(x).square() + 1.0).map(Rsqrt)),
            _ => Over(of(x).combine(BinaryOp::Hypot, 1.0)),
        }),
        Acosh => Input(|x| Times((of(x) - 1.0).map(Rsqrt) * (of(x) + 1.0).map(Rsqrt))),
        Atanh => Input(|x| Over((1.0 - of(x)) * (of(x) + 1.0))),
        Erf => Input(|x| Times((-of(x).square()).map(Exp) * FRAC_2_SQRT_PI)),
        Gammaln => Input(|x| Times(of(x).then(digamma))),
        Silu => Input(|x| Times(gated(of(x), of(x)))),
        Gelu => Input(|x| {
            let density = (of(x).square() * -0.5).map(Exp) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
            Times(((of(x) * FRAC_1_SQRT_2).map(Erf) + 1.0 + of(x) * density) * 0.5)
        }),
        GeluTanh => Input(|x| Times(of(x).then(gelu_tanh_slope))),
        Softplus => Input(|x| Times(of(x).map(Sigmoid))),
        HardSwish => Input(|x| {
            let rising = (of(x) / 3.0 + 0.5).only_if(of(x).combine(Lt, 3.0), 1.0);
            Times(rising.only_if(of(x).combine(BinaryOp::Gt, -3.0), 0.0))
        }),
    }
}

/// The slope of x × sigmoid(u) is s + x × s × (1 - s) × the slope of u.
fn gated(u: Formula, stretch: Formula) -> Formula {
    u.map(UnaryOp::Sigmoid).then(|s| (((1.0 - of(s)) * stretch + 1.0) * s).0)
}

fn gelu_tanh_slope(x: &Tensor) -> Result<Tensor> {
    const CUBIC: f64 = 0.044_715;
    // The slope is flat long before the cube overflows.
    let x = &ops::clip(x, Some((-100).into()), Some(100.into()))?;
    let inner = |cubic: f64| (of(x).square() * cubic + 1.0) * x * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
    gated(inner(CUBIC), inner(3.0 * CUBIC)).0
}

fn binary_slope(op: BinaryOp, input: usize, left: &Tensor, right: &Tensor) -> Slope {
    use {BinaryOp::*, Slope::*};
    let (a, b) = (|| of(left), || of(right));
    let (own, other) = if input == 0 { (left, right) } else { (right, left) };
    // Keeps a singular point, where the slope is set to zero, out of the formula.
    let one_at = |x: Formula, zero: &Tensor| x.only_if(of(zero).combine(Neq, 0.0), 1.0);
    let length = || a().combine(Hypot, right);
    let not_above_zero = || a().only_if(a().combine(Lte, 0.0), 0.0);
    // Equal operands share the slope.
    let wins = |order| {
        (of(own).combine(order, other).then(|wins| cast(wins, own.dtype()))) + a().combine(Eq, right) * 0.5
    };
    match (op, input) {
        (Add, _) | (Sub, 0) => One,
        (Sub, _) => MinusOne,
        (Mul, _) => Times(of(other)),
        (Div, 0) => Over(b()),
        (Div, _) => Ratio(-(a() / b()), b()),
        (FloorDivide, _) => Zero,
        (Mod, 0) => One,
        (Mod, _) => Times(-a().combine(FloorDivide, right)),
        (Pow, 0) => Times(a().combine(Pow, one_at(b(), right) - 1.0) * b()),
        (Pow, _) => Times(one_at(a(), left).combine(Pow, right) * one_at(a(), left).map(UnaryOp::Log)),
        (Maximum, _) => Times(wins(Gt)),
        (Minimum, _) => Times(wins(Lt)),
        (Atan2, 0) => Ratio(b() / length(), length()),
        (Atan2, _) => Ratio(-a() / length(), length()),
        (Hypot, _) => Times(of(own) / length()),
        (Xlogy, 0) => Times(b().only_if(a().combine(LogicalOr, right), 1.0).map(UnaryOp::Log)),
        (Xlogy, _) => Times(a() / b().only_if(a().combine(LogicalOr, right), 1.0)),
        (LogAddExp, _) => {
            // Equal infinities have no difference, and share the slope like any equal operands.
            let has_difference =
                a().combine(Neq, right).combine(LogicalOr, a().map(UnaryOp::Abs).combine(Lt, f64::INFINITY));
            Times((of(own) - other).only_if(has_difference, 0.0).map(UnaryOp::Sigmoid))
        }
        (ReplaceNan, 0) => Where(a().combine(Eq, left)),
        (ReplaceNan, _) => Where(a().map(UnaryOp::IsNan)),
        (ReplaceInfinity, 0) => Where(a().map(UnaryOp::IsInfinite).map(UnaryOp::LogicalNot)),
        (ReplaceInfinity, _) => Times(a().map(UnaryOp::Sign).only_if(a().map(UnaryOp::IsInfinite), 0.0)),
        (LeakyRelu, 0) => Times(b().only_if(a().combine(Gt, 0.0).map(UnaryOp::LogicalNot), 1.0)),
        (Elu, 0) => Times((not_above_zero().map(UnaryOp::Exp) * right).only_if(a().combine(Lte, 0.0), 1.0)),
        (Elu, _) => Times(not_above_zero().map(UnaryOp::Expm1)),
        (LeakyRelu, _) => Times(a().combine(Minimum, 0.0)),
        (
            Eq | Neq | Lt | Lte | Gt | Gte | LogicalAnd | LogicalOr | LogicalXor | BitwiseAnd | BitwiseOr
            | BitwiseXor | LeftShift | RightShift,
            _,
        ) => Zero,
    }
}

/// The derivative of `z / |z|`, which is its own adjoint: only the part across the direction of `z` counts.
fn turn(z: &Tensor, derivative: &Tensor) -> Formula {
    let direction = || of(z).map(UnaryOp::Sign);
    let along = (direction().conj() * derivative).then(|x| cast(x, DType::F32));
    ((of(derivative) - direction() * along) / of(z).map(UnaryOp::Abs)).only_if(of(z), 0.0)
}

/// From ordinary operations, which gives its own derivatives too.
fn digamma(x: &Tensor) -> Result<Tensor> {
    const SHIFT: u8 = 10;
    /// The Bernoulli numbers B₂ₖ over 2k.
    const SERIES: [f64; 6] =
        [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0, -691.0 / 32760.0];
    let wide = &cast(x, DType::F64)?;
    let is_negative = || of(wide).combine(Lt, 0.0);
    // Reflected, and then shifted to where the asymptotic series holds.
    let positive = &(1.0 - of(wide)).only_if(is_negative(), wide).0?;
    let shifted = &ops::add(positive, SHIFT)?;
    let inverse_square = &(1.0 / of(shifted).square()).0?;
    let last = of(inverse_square) * SERIES[5];
    let series = SERIES[..5].iter().rev().fold(last, |rest, &factor| (rest + factor) * inverse_square);
    let far = of(shifted).map(UnaryOp::Log) - 0.5 / of(shifted) - series;
    let near = (0..SHIFT).fold(far, |value, step| value - 1.0 / (of(positive) + f64::from(step)));
    let cotangent = PI / (of(wide).only_if(is_negative(), 0.25) * PI).map(UnaryOp::Tan);
    cast(&(near - cotangent.only_if(is_negative(), 0.0)).0?, x.dtype())
}
