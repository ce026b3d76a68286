//! Arithmetic, logic and activations.

use super::*;
use crate::Element;
use corten::BinaryOp::{self, *};
use corten::UnaryOp::{self, *};
use corten::ops::{add, binary, cast, div, mul, select, sub, unary};
use corten::transforms::{at_once, map_at_once};
use corten::{DType, Kind};

/// The operators that are one of Corten's functions.
pub(super) fn function(op: &str) -> Option<UnaryOp> {
    const ALL: &[(&str, UnaryOp)] = &[
        ("Abs", Abs),
        ("Acos", Acos),
        ("Acosh", Acosh),
        ("Asin", Asin),
        ("Asinh", Asinh),
        ("Atan", Atan),
        ("Atanh", Atanh),
        ("Ceil", Ceil),
        ("Cos", Cos),
        ("Cosh", Cosh),
        ("Erf", Erf),
        ("Exp", Exp),
        ("Expm1", Expm1),
        ("Floor", Floor),
        ("HardSwish", HardSwish),
        ("IsNaN", IsNan),
        ("Log", Log),
        ("Log1p", Log1p),
        ("Neg", Neg),
        ("Not", LogicalNot),
        ("Reciprocal", Reciprocal),
        ("Relu", Relu),
        ("Round", Round),
        ("Sigmoid", Sigmoid),
        ("Sign", Sign),
        ("Sin", Sin),
        ("Sinh", Sinh),
        ("Softplus", Softplus),
        ("Sqrt", Sqrt),
        ("Tan", Tan),
        ("Tanh", Tanh),
        ("corten.Silu", Silu),
        ("corten.Gelu", Gelu),
        ("corten.GeluTanh", GeluTanh),
        ("com.microsoft.Gelu", Gelu),
    ];
    ALL.iter().find(|(name, _)| *name == op).map(|&(_, function)| function)
}

fn of_two(op: &str) -> Option<BinaryOp> {
    const ALL: &[(&str, BinaryOp)] = &[
        ("Add", Add),
        ("Sub", Sub),
        ("Mul", Mul),
        ("And", LogicalAnd),
        ("Or", LogicalOr),
        ("Xor", LogicalXor),
        ("BitwiseAnd", BitwiseAnd),
        ("BitwiseOr", BitwiseOr),
        ("BitwiseXor", BitwiseXor),
        ("Greater", Gt),
        ("GreaterOrEqual", Gte),
        ("Less", Lt),
        ("LessOrEqual", Lte),
        ("Max", Maximum),
        ("Min", Minimum),
        ("Sum", Add),
        ("corten.Atan2", Atan2),
    ];
    ALL.iter().find(|(name, _)| *name == op).map(|&(_, function)| function)
}

fn folded(c: &Call, op: BinaryOp) -> Result<Tensor> {
    (1..c.len()).try_fold(c.input(0)?, |so_far, at| binary(op, &so_far, &c.input(at)?))
}

/// Several steps, as one pass over a large array.
fn formula(work: impl Fn(&Tensor) -> Result<Tensor> + Copy + Send + Sync + 'static) -> Kernel {
    mapping(move |x| map_at_once(x, move |x| widely(x, work)))
}

pub(super) fn hard_sigmoid(x: &Tensor, alpha: f64, beta: f64) -> Result<Tensor> {
    ops::minimum(&ops::maximum(&add(&mul(x, alpha)?, beta)?, 0)?, 1)
}

pub(super) fn swish(x: &Tensor, alpha: f64) -> Result<Tensor> {
    if alpha == 1.0 { unary(Silu, x) } else { ops::swish(x, alpha) }
}

pub(super) fn above(x: &Tensor, threshold: f64) -> Result<Tensor> {
    select(&binary(Gt, x, threshold)?, x, 0)
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    if let Some(op) = function(b.op()) {
        return Ok(Some(mapping(
            move |x| if op == Erf { cast(&unary(op, x)?, x.dtype()) } else { unary(op, x) },
        )));
    }
    if let Some(op) = of_two(b.op()) {
        return Ok(Some(one(move |c| folded(c, op))));
    }
    let gelu = || b.choice("approximate", &[("none", Gelu), ("tanh", GeluTanh)]);
    Ok(Some(match b.op() {
        "Mean" => one(|c| div(&folded(c, Add)?, c.len() as i64)),
        "Div" => one(|c| divided(&c.input(0)?, &c.input(1)?)),
        "Mod" if b.flag("fmod") => one(|c| truncated_remainder(&c.input(0)?, &c.input(1)?)),
        "Mod" => one(|c| folded(c, Mod)),
        "Pow" => one(|c| power(&c.input(0)?, &c.input(1)?)),
        "Equal" => one(|c| if matches!(c.value(0), Value::Text(_)) { text::equal(c) } else { folded(c, Eq) }),
        "BitShift" => {
            let op = b.choice("direction", &[("LEFT", LeftShift), ("RIGHT", RightShift)])?;
            one(move |c| folded(c, op))
        }
        "BitwiseNot" => mapping(|x| binary(BitwiseXor, x, &Tensor::scalar(-1, x.dtype())?)),
        "Where" => valued(|c| {
            need!(c.len() == 3, "takes 3 inputs");
            Value::merged(&c.values(1)?, |both| {
                select(&c.input(0)?, &c.placed(&both[0])?, &c.placed(&both[1])?)
            })
        }),
        "IsInf" => match (b.int("detect_negative", 1) != 0, b.int("detect_positive", 1) != 0) {
            (true, true) => mapping(|x| unary(IsInfinite, x)),
            (true, false) => mapping(|x| binary(Eq, x, f64::NEG_INFINITY)),
            (false, true) => mapping(|x| binary(Eq, x, f64::INFINITY)),
            (false, false) => mapping(|x| binary(Eq, x, f64::NAN)),
        },
        "Clip" => {
            let bounds = [b.maybe_float("min"), b.maybe_float("max")];
            one(move |c| {
                let given = [c.optional(1)?, c.optional(2)?];
                let [low, high] =
                    [0, 1].map(|at| given[at].as_ref().map(Into::into).or(bounds[at].map(Into::into)));
                if low.is_none() && high.is_none() { c.input(0) } else { ops::clip(&c.input(0)?, low, high) }
            })
        }
        "Cast" | "CastLike" => {
            // These concern float8 alone.
            b.ignore(&["saturate", "round_mode"]);
            let to =
                (b.op() == "Cast").then(|| Element::of(b.needed("to", Build::maybe_int)?)).transpose()?;
            valued(move |c| match (c.value(0), to.or(c.value(1).element())) {
                (Value::Tensor(x), Some(Element::Number(dtype))) => Ok(cast(x, dtype)?.into()),
                (other, Some(to)) => text::converted(other, to),
                (_, None) => Err(bad!("needs an array to take the type of")),
            })
        }
        "BitCast" => {
            let to = Element::of(b.needed("to", Build::maybe_int)?)?.dtype()?;
            mapping(move |x| {
                need!(x.dtype().size() == to.size(), "{} and {to} differ in size", x.dtype());
                ops::bitcast(x, to)
            })
        }
        "Gelu" => {
            let op = gelu()?;
            mapping(move |x| unary(op, x))
        }
        "GeGLU" => {
            let op = gelu()?;
            one(move |c| widely(&c.input(0)?, |x| mul(&unary(op, x)?, &c.input(1)?)))
        }
        "Swish" | "SwiGLU" | "com.microsoft.QuickGelu" => {
            let alpha = b.float("alpha", if b.op().ends_with("Gelu") { 1.702 } else { 1.0 });
            match b.op() {
                "SwiGLU" => one(move |c| widely(&c.input(0)?, |x| mul(&swish(x, alpha)?, &c.input(1)?))),
                _ => mapping(move |x| swish(x, alpha)),
            }
        }
        "LeakyRelu" | "Elu" | "Celu" | "ThresholdedRelu" => {
            let alpha = b.float("alpha", if b.op() == "LeakyRelu" { 0.01 } else { 1.0 });
            match b.op() {
                "LeakyRelu" => mapping(move |x| ops::leaky_relu(x, alpha)),
                "Elu" => mapping(move |x| ops::elu(x, alpha, 1.0)),
                "Celu" => formula(move |x| {
                    select(
                        &binary(Gt, x, 0)?,
                        x,
                        &mul(&unary(Expm1, &div(&ops::minimum(x, 0)?, alpha)?)?, alpha)?,
                    )
                }),
                _ => mapping(move |x| above(x, alpha)),
            }
        }
        "Selu" => {
            let (alpha, gamma) = (b.float("alpha", 1.673_263_2), b.float("gamma", 1.050_701));
            mapping(move |x| ops::elu(x, alpha, gamma))
        }
        "HardSigmoid" => {
            let (alpha, beta) = (b.float("alpha", 0.2), b.float("beta", 0.5));
            formula(move |x| hard_sigmoid(x, alpha, beta))
        }
        "Shrink" => {
            let (bias, bound) = (b.float("bias", 0.0), b.float("lambd", 0.5));
            formula(move |x| {
                select(&binary(Gt, &unary(Abs, x)?, bound)?, &sub(x, &mul(&unary(Sign, x)?, bias)?)?, 0)
            })
        }
        "Mish" => formula(|x| mul(x, &unary(Tanh, &unary(Softplus, x)?)?)),
        "Softsign" => mapping(ops::soft_sign),
        "PRelu" => one(|c| {
            at_once(&c.inputs::<2>()?, |all| {
                select(&binary(Lt, &all[0], 0)?, &mul(&all[0], &all[1])?, &all[0])
            })
        }),
        _ => return Ok(None),
    }))
}

/// Whether integer division rounds down where truncation would not.
fn is_floored(a: &Tensor, b: &Tensor, remainder: &Tensor) -> Result<Tensor> {
    binary(LogicalAnd, &binary(Neq, remainder, 0)?, &binary(Neq, &binary(Lt, a, 0)?, &binary(Lt, b, 0)?)?)
}

fn divided(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match a.dtype() {
        dtype if dtype.kind() != Kind::Integer => div(a, b),
        dtype if dtype.is_unsigned() => binary(FloorDivide, a, b),
        _ => add(&binary(FloorDivide, a, b)?, &is_floored(a, b, &binary(Mod, a, b)?)?),
    }
}

fn truncated_remainder(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match a.dtype() {
        dtype if dtype.is_unsigned() => binary(Mod, a, b),
        dtype if dtype.kind() == Kind::Integer => {
            let remainder = binary(Mod, a, b)?;
            select(&is_floored(a, b, &remainder)?, &sub(&remainder, b)?, &remainder)
        }
        _ => {
            let size = binary(Mod, &unary(Abs, a)?, &unary(Abs, b)?)?;
            select(&binary(Lt, a, 0)?, &unary(Neg, &size)?, &size)
        }
    }
}

/// The result has the base's dtype.
fn power(x: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let is_float = |x: &Tensor| x.dtype().kind() == Kind::Float;
    let result = if is_float(x) && exponent.rank() == 0 && !exponent.is_traced() {
        binary(Pow, x, exponent.item()?.to::<f64>())?
    } else if !is_float(x) && is_float(exponent) {
        binary(Pow, &cast(x, DType::F64)?, exponent)?
    } else {
        binary(Pow, x, exponent)?
    };
    cast(&result, x.dtype())
}
