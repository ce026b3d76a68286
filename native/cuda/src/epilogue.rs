//! The steps after a product, as one elementwise kernel.

use crate::{Array, run_chain};
use corten_base::{BinaryOp, Chain, Epilogue, Finish, Link, Primitive, Result, UnaryOp};

/// Writes the output from the sums, which may be the output itself. Features lie along axis 1.
pub(crate) fn finish(sums: &Array, epilogue: &Epilogue, operands: &[Array], output: &Array) -> Result<()> {
    use BinaryOp::{Add, Div, Mul, Sub};
    let dtype = sums.dtype;
    if epilogue.is_empty() && dtype == output.dtype {
        return Ok(());
    }
    let number = |value: f64| output.gpu.constant(value, dtype, &[]);
    let mut inputs = vec![sums.clone()];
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
        inputs.len() + links.len() - 1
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
    run_chain(
        &Chain { inputs: inputs.len(), links, outputs: vec![value] },
        &inputs,
        std::slice::from_ref(output),
    )
}
