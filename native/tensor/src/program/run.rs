//! Running a program, step by step.

use super::{Action, Program, Step};
use crate::Tensor;
use crate::apply::{Results, alone, apply, apply_all, apply_in_place};
use crate::transforms::{control, custom};
use corten_base::{Primitive, Result};
use smallvec::SmallVec;

/// A smaller result is quicker to write into a buffer from the pool than over its operand.
const REUSED_BYTES: usize = 1 << 20;

impl Program {
    /// An input that nothing else holds may be written over.
    pub fn run(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut values = vec![None; self.types.len()];
        self.inputs.iter().zip(inputs).for_each(|(&value, input)| values[value] = Some(input));
        self.constants.iter().for_each(|(value, x)| values[*value] = Some(Tensor::clone(x)));
        let known = |value: &Option<Tensor>| {
            value.clone().expect("a value is made before its uses, and dropped after them")
        };
        for step in &self.steps {
            let operands = step.operands.iter().map(|&operand| known(&values[operand])).collect();
            step.frees.iter().for_each(|&value| values[value] = None);
            for (&value, result) in step.results.iter().zip(step.run(operands, &self.types[step.results[0]])?)
            {
                values[value] = (!step.frees.contains(&value)).then_some(result);
            }
        }
        Ok(self.results.iter().map(|&result| known(&values[result])).collect())
    }
}

impl Step {
    /// `like` has the type of the first result.
    fn run(&self, mut operands: SmallVec<[Tensor; 4]>, like: &Tensor) -> Result<Results> {
        fn borrowed(tensors: &[Tensor]) -> SmallVec<[&Tensor; 4]> {
            tensors.iter().collect()
        }
        let in_place = |primitive, mut operands: SmallVec<[Tensor; 4]>| {
            let mut target = operands.remove(0);
            apply_in_place(primitive, &mut target, &borrowed(&operands)).map(|()| alone(target))
        };
        match &self.action {
            Action::Apply(update @ (Primitive::SliceUpdate(_) | Primitive::Scatter { .. })) => {
                in_place(update, operands)
            }
            Action::Apply(map @ (Primitive::Unary(..) | Primitive::Binary(..))) => {
                if can_become(&mut operands[0], like) && operands.iter().all(Tensor::is_dense) {
                    return in_place(map, operands);
                }
                apply(map, &borrowed(&operands)).map(alone)
            }
            Action::Apply(primitive) => apply_all(primitive, &borrowed(&operands)),
            Action::Attach(rule) => {
                let (inputs, outputs) = operands.split_at(operands.len() - self.results.len());
                custom::attach(rule, inputs, outputs).map(Results::from_vec)
            }
            Action::Control(control) => {
                control::apply(control.clone(), operands.into_vec()).map(Results::from_vec)
            }
            Action::Chain(kernel) => {
                let reusable = operands.iter_mut().position(|operand| can_become(operand, like));
                kernel.run(operands, reusable)
            }
        }
    }
}

/// Whether an operand's buffer is worth reusing for a result, and nothing else can see it.
#[inline]
fn can_become(operand: &mut Tensor, result: &Tensor) -> bool {
    operand.own_bytes().is_some_and(|bytes| bytes.len() >= REUSED_BYTES)
        && operand.has_type_of(result)
        && operand.is_only_owner()
}
