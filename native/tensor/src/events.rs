//! Products with random connections that are never stored, and spikes that gradients pass through.

use crate::Tensor;
use crate::apply::apply;
use crate::ops::{self, Operand, cast};
use crate::transforms::custom_vjp;
use corten_base::shape::Tuple;
use corten_base::{BinaryOp, DType, Primitive, Requirement, Result, UnaryOp, ensure};
pub use corten_base::{Side, WeightLaw, Wiring};

/// A random `(outputs, inputs)` matrix.
#[derive(Clone, Copy)]
pub struct Connectivity<'a> {
    pub wiring: Wiring,
    /// Numbers or rank-0 tensors: the weight and an unused value, low and high, or mean and sigma.
    pub parameters: [Operand<'a>; 2],
}

impl Connectivity<'_> {
    /// Sums, for each output, the weights from the inputs that are not zero along the last axis. The derivative
    /// is that of [`Connectivity::multiply`].
    pub fn multiply_events(self, events: &Tensor) -> Result<Tensor> {
        self.product("multiplyEvents", events, true)
    }

    /// The matrix times each vector along the last axis.
    pub fn multiply(self, x: &Tensor) -> Result<Tensor> {
        self.product("multiply", x, x.dtype() == DType::Bool)
    }

    pub fn to_dense(self) -> Result<Tensor> {
        const OP: &str = "toDense";
        let dtype = self.dtype(OP, DType::Bool)?;
        let Line { offset, scale, unit } = self.line(OP, dtype.compute())?;
        let noise = apply(&Primitive::Synapses(self.wiring), &[])?;
        let is_synapse = ops::binary(BinaryOp::Eq, &noise, &noise)?;
        // The NaNs must not reach the derivative of the scale.
        let noise = cast(&ops::select(&is_synapse, &noise, 0)?, dtype.compute())?;
        let weights = match self.wiring.law {
            WeightLaw::Constant => offset,
            _ => ops::add(&offset, &ops::mul(&scale, &noise)?)?,
        };
        let lines = cast(&in_units(ops::select(&is_synapse, &weights, 0)?, unit)?, dtype)?;
        if self.wiring.streams == Side::Inputs { ops::transpose(&lines, None) } else { Ok(lines) }
    }

    fn product(self, op: &'static str, x: &Tensor, events: bool) -> Result<Tensor> {
        let Wiring { outputs, inputs, .. } = self.wiring;
        ensure!(
            x.shape().last() == Some(&inputs),
            op,
            "a connectivity of {} takes vectors of length {inputs}, not an array of {}",
            Tuple(&[outputs, inputs]),
            Tuple(x.shape())
        );
        let dtype = self.dtype(op, x.dtype())?;
        let Line { offset, scale, unit } = self.line(op, dtype.compute())?;
        let sums = apply(&Primitive::WiredProduct { wiring: self.wiring, events }, &[x, &offset, &scale])?;
        cast(&in_units(sums, unit)?, dtype)
    }

    /// What the float arrays promote to, or float32 without any.
    fn dtype(self, op: &'static str, input: DType) -> Result<DType> {
        let mut dtype = Some(ops::real(op, input)?).filter(|dtype| dtype.is_inexact());
        for parameter in self.parameters {
            if let Operand::Tensor(array) = parameter
                && ops::real(op, array.dtype())?.is_inexact()
            {
                dtype = Some(dtype.map_or(array.dtype(), |dtype| dtype.promote(array.dtype())));
            }
        }
        Ok(dtype.unwrap_or(DType::F32))
    }

    /// Checks everything that defines the matrix.
    fn line(self, op: &'static str, dtype: DType) -> Result<Line> {
        let probability = self.wiring.probability;
        ensure!(
            (0.0..=1.0).contains(&probability),
            op,
            "the probability must be from 0 to 1, not {probability}"
        );
        let [first, second] = self.parameters.map(|parameter| {
            if let (Operand::Number(number), DType::F32) = (parameter, dtype) {
                let value: f64 = number.to();
                ensure!(
                    (value as f32).is_finite(),
                    op,
                    "the weight parameter {value:e} is out of range for {dtype}"
                );
            }
            let array = parameter.to_tensor(op, dtype)?;
            ensure!(
                array.rank() == 0,
                op,
                "a weight parameter must have rank 0, not {}",
                Tuple(array.shape())
            );
            cast(&array, dtype)
        });
        let (mut offset, mut second) = (first?, second?);
        let unit = if self.wiring.law == WeightLaw::Constant { None } else { unit_for([&offset, &second])? };
        if self.wiring.law == WeightLaw::Normal {
            second = ops::required(op, &second, Requirement::NotNegative("sigma"))?;
        }
        if let Some(unit) = &unit {
            (offset, second) = (ops::div(&offset, unit)?, ops::div(&second, unit)?);
        }
        let scale = match self.wiring.law {
            WeightLaw::Constant | WeightLaw::Normal => second,
            WeightLaw::Uniform => {
                ops::required(op, &ops::sub(&second, &offset)?, Requirement::NotNegative("high minus low"))?
            }
        };
        Ok(Line { offset, scale, unit })
    }
}

/// A weight is `unit × (offset + scale × noise)`.
struct Line {
    offset: Tensor,
    scale: Tensor,
    unit: Option<Tensor>,
}

/// A power of two in which neither the parameters' difference nor a sum of weights overflows. None stands for 1.
fn unit_for(parameters: [&Tensor; 2]) -> Result<Option<Tensor>> {
    const UNIT: f64 = (1u64 << 32) as f64;
    let dtype = parameters[0].dtype();
    let limit = if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() } / UNIT;
    let is_moderate =
        |x: &&Tensor| x.is_dense() && x.item().is_ok_and(|value| value.to::<f64>().abs() <= limit);
    if parameters.iter().all(is_moderate) {
        return Ok(None);
    }
    let [first, second] = parameters.map(|x| ops::binary(BinaryOp::Gt, &ops::unary(UnaryOp::Abs, x)?, limit));
    ops::select(&ops::binary(BinaryOp::LogicalOr, &first?, &second?)?, &Tensor::scalar(UNIT, dtype)?, 1)
        .map(Some)
}

fn in_units(values: Tensor, unit: Option<Tensor>) -> Result<Tensor> {
    if let Some(unit) = unit { ops::mul(&values, &unit) } else { Ok(values) }
}

/// What stands for the slope of a step. Each has an area of 1, and its peak at 0 is the sharpness `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surrogate {
    /// The slope of `sigmoid(4ax)`.
    Sigmoid,
    /// `a / (1 + (πax)²)`.
    Arctan,
    /// `a max(0, 1 - a|x|)`.
    Triangle,
}

impl Surrogate {
    fn slope(self, x: &Tensor, sharpness: f64) -> Result<Tensor> {
        let times = |x: &Tensor, factor: f64| ops::binary(BinaryOp::Mul, x, factor);
        let one_plus = |x: &Tensor| ops::binary(BinaryOp::Add, x, 1);
        let distance = ops::unary(UnaryOp::Abs, &times(x, sharpness)?)?;
        let height = match self {
            Surrogate::Sigmoid => {
                let tail = ops::unary(UnaryOp::Sigmoid, &times(&distance, -4.0)?)?;
                times(&ops::mul(&tail, &one_plus(&times(&tail, -1.0)?)?)?, 4.0)?
            }
            Surrogate::Arctan => {
                let angle = times(&distance, std::f64::consts::PI)?;
                ops::unary(UnaryOp::Reciprocal, &one_plus(&ops::mul(&angle, &angle)?)?)?
            }
            Surrogate::Triangle => ops::binary(BinaryOp::Maximum, &one_plus(&times(&distance, -1.0)?)?, 0)?,
        };
        times(&height, sharpness)
    }
}

/// 1 where `x` is at least 0 and 0 elsewhere, in its dtype.
pub fn fire(x: &Tensor, surrogate: Surrogate, sharpness: f64) -> Result<Tensor> {
    const OP: &str = "fire";
    ops::real(OP, x.dtype())?;
    ensure!(
        sharpness > 0.0 && sharpness.is_finite(),
        OP,
        "the sharpness must be finite and above 0, not {sharpness}"
    );
    let step = |x: Vec<Tensor>| Ok(vec![cast(&ops::binary(BinaryOp::Gte, &x[0], 0)?, x[0].dtype())?]);
    let backward = move |x: &[Tensor], _: &[Tensor], cotangents: &[Tensor]| {
        let slope = surrogate.slope(&cast(&x[0], x[0].dtype().compute())?, sharpness)?;
        Ok(vec![Some(ops::mul(&cotangents[0], &slope)?)])
    };
    Ok(custom_vjp(step, backward, std::slice::from_ref(x))?.remove(0))
}
