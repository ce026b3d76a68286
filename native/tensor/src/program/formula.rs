//! An elementwise function that is traced once, and then runs as one kernel on arrays of any shape.

use super::kernel::Kernel;
use super::{Action, Step, stage};
use crate::Tensor;
use crate::transforms::Function;
use corten_base::{DType, Dims, Place, Result, Scalar, Type, shape};
use smallvec::SmallVec;
use std::sync::Arc;

/// It holds no tensor, so keeping it counts as none of a program's memory.
pub(crate) struct Formula {
    kernel: Arc<Kernel>,
    operands: Vec<Operand>,
}

enum Operand {
    Argument(usize),
    Number(Scalar, DType),
}

impl Formula {
    /// For arguments of these dtypes, of which the same ones have no axes. None unless the function is one chain.
    pub fn new(function: impl Function, arguments: &[Tensor]) -> Result<Option<Formula>> {
        let stand_in = |x: &Tensor| Tensor::absent(x.dtype(), &[2][..x.rank().min(1)], Place::CPU);
        let staged = stage(function, &arguments.iter().map(stand_in).collect::<Vec<_>>())?;
        let program = staged.traced.optimized();
        let [Step { action: Action::Chain(kernel), operands, results, .. }] = &program.steps[..] else {
            return Ok(None);
        };
        let known = program.known_values();
        let operand = |&value: &usize| match &known[value] {
            Some(x) => Some(Operand::Number(x.item().ok().filter(|_| x.rank() == 0)?, x.dtype())),
            None => {
                program.inputs[..arguments.len()].iter().position(|&own| own == value).map(Operand::Argument)
            }
        };
        let is_whole = kernel.reduction.is_none() && program.results == results[..];
        let operands = operands.iter().map(operand).collect::<Option<_>>().filter(|_| is_whole);
        Ok(operands.map(|operands| Formula { kernel: kernel.clone(), operands }))
    }

    pub fn steps(&self) -> usize {
        self.kernel.chain.links.len()
    }

    /// None if the arguments do not broadcast.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Option<Tensor>> {
        let value = |operand: &Operand| match *operand {
            Operand::Argument(at) => Ok(arguments[at].clone()),
            Operand::Number(number, dtype) => Tensor::scalar(number, dtype),
        };
        let inputs = self.operands.iter().map(value).collect::<Result<SmallVec<[_; 4]>>>()?;
        let Ok(shape) =
            inputs.iter().try_fold(Dims::new(), |own, x| shape::broadcast("fused", &own, x.shape()))
        else {
            return Ok(None);
        };
        let Kernel { chain, fused, results, .. } = &*self.kernel;
        let results = vec![Type { dtype: results[0].dtype, shape: shape.clone() }];
        shape::checked_size("fused", &shape)?;
        let kernel = Kernel { chain: chain.clone(), fused: fused.clone(), shape, reduction: None, results };
        Ok(kernel.run(inputs, None)?.pop())
    }
}
