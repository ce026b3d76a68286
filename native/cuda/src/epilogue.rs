//! The steps after a product, as an elementwise chain.

use crate::chain::Formula;
use crate::{Array, run_chain};
use corten_base::{BinaryOp, Chain, DType, Epilogue, Finish, Link, Primitive, Result, Typed, UnaryOp};

/// A chain whose first input is the sums, and whose last value is the result.
pub(crate) struct Steps {
    links: Vec<Link>,
    /// The other inputs, which have the output's shape.
    pub operands: Vec<Array>,
}

impl Steps {
    pub fn none() -> Steps {
        Steps { links: Vec::new(), operands: Vec::new() }
    }

    /// Features lie along the output's axis 1.
    pub fn of(epilogue: &Epilogue, operands: &[Array], output: &Array) -> Result<Steps> {
        use BinaryOp::{Add, Div, Mul, Sub};
        let dtype = output.dtype.compute();
        let number = |value: f64| output.gpu.constant(value, dtype, &[]);
        let mut inputs = Vec::new();
        for (step, own) in epilogue.with(operands) {
            for operand in own {
                let across = [&[operand.size()], &vec![1; output.rank() - 2][..]].concat();
                inputs.push(if step == Finish::Residual {
                    operand.clone()
                } else {
                    operand.reshaped(&across)?
                });
            }
            match step {
                Finish::WithNumber(_, value) => inputs.push(number(value)),
                Finish::BatchNorm { epsilon } => inputs.extend([number(epsilon), number(0.5)]),
                _ => {}
            }
        }
        let mut links = Vec::new();
        let mut link = |primitive, operands: &[usize]| {
            links.push(Link { primitive, operands: operands.into(), dtype });
            inputs.len() + links.len()
        };
        let (unary, binary) = (|op| Primitive::Unary(op, dtype), |op| Primitive::Binary(op, dtype));
        let (mut value, mut unread) = (0, 1..);
        let mut next = || unread.next().unwrap_or_default();
        for &step in &epilogue.0 {
            value = match step {
                Finish::Bias | Finish::Residual => link(binary(Add), &[value, next()]),
                Finish::Scale => link(binary(Mul), &[value, next()]),
                Finish::Activation(op) => link(unary(op), &[value]),
                Finish::WithNumber(op, _) => link(binary(op), &[value, next()]),
                Finish::BatchNorm { .. } => {
                    let [scale, shift, mean, variance, epsilon, half] = std::array::from_fn(|_| next());
                    let padded = link(binary(Add), &[variance, epsilon]);
                    let deviation = link(unary(UnaryOp::Sqrt), &[padded]);
                    // Halves cannot overflow when they are subtracted.
                    let halves = [value, mean, deviation].map(|whole| link(binary(Mul), &[whole, half]));
                    let centred = link(binary(Sub), &halves[..2]);
                    let standard = link(binary(Div), &[centred, halves[2]]);
                    let scaled = link(binary(Mul), &[standard, scale]);
                    link(binary(Add), &[scaled, shift])
                }
            };
        }
        let operands = inputs.iter().map(|input| input.broadcast(output.shape()).into_owned()).collect();
        Ok(Steps { links, operands })
    }

    /// For another view of the output.
    pub fn arranged(&self, view: impl Fn(&Array) -> Array) -> Steps {
        Steps { links: self.links.clone(), operands: self.operands.iter().map(view).collect() }
    }

    fn last(&self) -> usize {
        self.operands.len() + self.links.len()
    }

    /// For a kernel that finishes its float32 sums one by one.
    pub fn formula(&self) -> Formula {
        Formula::new(1 + self.operands.len(), 1, &self.links, [(self.last(), DType::F32)])
    }

    /// Writes the output from the sums, which may be the output itself.
    pub fn finish(&self, sums: &Array, output: &Array) -> Result<()> {
        let inputs = [std::slice::from_ref(sums), &self.operands].concat();
        let chain = Chain { inputs: inputs.len(), links: self.links.clone(), outputs: vec![self.last()] };
        run_chain(&chain, &inputs, std::slice::from_ref(output))
    }
}

/// Does nothing if the sums are the result already.
pub(crate) fn finish(sums: &Array, epilogue: &Epilogue, operands: &[Array], output: &Array) -> Result<()> {
    if epilogue.is_empty() && sums.dtype == output.dtype {
        return Ok(());
    }
    Steps::of(epilogue, operands, output)?.finish(sums, output)
}
