//! What happens to a product on its way out of the kernel.

use crate::{BinaryOp, UnaryOp};
use smallvec::SmallVec;

/// One step of an [`Epilogue`]. A feature is a column of a matrix product, or a channel of a convolution.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    /// Adds a vector with a value for each feature.
    Bias,
    /// Multiplies by such a vector.
    Scale,
    /// Adds an array of the result's shape.
    Residual,
    /// Takes each feature's scale, shift, running mean and running variance.
    BatchNorm { epsilon: f64 },
    /// A function from floats to floats.
    Activation(UnaryOp),
    /// With the number on the right. A clip is a maximum and then a minimum.
    WithNumber(BinaryOp, f64),
}

impl Finish {
    pub fn operand_count(self) -> usize {
        match self {
            Finish::Bias | Finish::Scale | Finish::Residual => 1,
            Finish::BatchNorm { .. } => 4,
            Finish::Activation(_) | Finish::WithNumber(..) => 0,
        }
    }
}

/// Steps in order, in the compute type of the product. Their operands follow the product's own inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epilogue(pub SmallVec<[Finish; 3]>);

impl Epilogue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each step with its share of the operands.
    pub fn with<'a, T>(&self, mut operands: &'a [T]) -> impl Iterator<Item = (Finish, &'a [T])> {
        self.0.iter().map(move |&step| {
            let own;
            (own, operands) = operands.split_at(step.operand_count());
            (step, own)
        })
    }

    /// Whether the operand at a position has the result's shape.
    pub fn is_residual(&self, operand: usize) -> bool {
        let mut steps = self.0.iter().flat_map(|&step| std::iter::repeat_n(step, step.operand_count()));
        steps.nth(operand) == Some(Finish::Residual)
    }
}
