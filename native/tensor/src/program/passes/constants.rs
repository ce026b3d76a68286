//! Does now what needs no input, and drops what a constant makes pointless.
//!
//! Tracing has already computed every operation on constants alone, apart from those behind a derivative's mark.

use super::{Program, Step, substitute};
use crate::Tensor;
use crate::apply::apply_all;
use corten_base::{BinaryOp, Dims, Kind, Primitive};
use std::sync::Arc;

pub(super) fn fold(program: &mut Program) {
    let mut known = program.known_values();
    substitute(program, |program, step| {
        let operands: Option<Vec<&Tensor>> =
            step.operands.iter().map(|&operand| known[operand].as_deref()).collect();
        let Some(operands) = operands else {
            let same =
                unchanged_operand(step, |operand| real_number(known[step.operands[operand]].as_ref()?))?;
            return program.types[same]
                .is_like(&program.types[step.results[0]])
                .then(|| Dims::from_slice(&[same]));
        };
        // What fails here is left to fail when it runs.
        for (&value, result) in step.results.iter().zip(apply_all(step.primitive()?, &operands).ok()?) {
            program.constants.push((value, known[value].insert(Arc::new(result)).clone()));
        }
        Some(step.results.clone())
    });
}

/// The value of every element, if they are known to be one real number.
pub(super) fn real_number(x: &Tensor) -> Option<f64> {
    let bytes = x.only_element().filter(|_| x.dtype().kind() != Kind::Complex)?;
    corten_base::with_element!(x.dtype(), T => Some(corten_base::Element::cast(bytemuck::pod_read_unaligned::<T>(bytes))))
}

/// The operand that a step gives back, bit for bit. Adding zero does not count, since it changes -0.
fn unchanged_operand(step: &Step, number: impl Fn(usize) -> Option<f64>) -> Option<usize> {
    let operand = match *step.primitive()? {
        Primitive::Binary(_, dtype) if dtype.kind() == Kind::Complex => None,
        Primitive::Binary(BinaryOp::Mul | BinaryOp::Div, _) if number(1) == Some(1.0) => Some(0),
        Primitive::Binary(BinaryOp::Mul, _) if number(0) == Some(1.0) => Some(1),
        Primitive::Binary(BinaryOp::Sub, _) if number(1).map(f64::to_bits) == Some(0) => Some(0),
        Primitive::Select(_) => number(0).map(|holds| if holds != 0.0 { 1 } else { 2 }),
        _ => None,
    };
    operand.map(|operand| step.operands[operand])
}
