//! Makes the steps that follow a matrix product or a convolution part of its epilogue.

use super::constants::real_number;
use super::{Action, Program, Step, readers};
use crate::Tensor;
use corten_base::{
    BinaryOp, ConvolutionOp, DType, Dims, Epilogue, Finish, Kind, LinearOp, Primitive, Term, ViewOp,
};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// A longer run of steps is quicker as an elementwise chain, which keeps its values in registers.
const MOST_STEPS: usize = 8;

/// A linear layer may pack its whole weight, which a plain product of a larger matrix would not.
const LARGEST_MATRIX: usize = 1 << 24;

pub(super) fn fuse(program: &mut Program) {
    let (readers, known) = (readers(program), program.known_values());
    let mut steps: Vec<Option<Step>> = std::mem::take(&mut program.steps).into_iter().map(Some).collect();
    // A fused product runs where the last of its steps stood, since only there are all its operands made.
    let mut fused: Vec<Vec<Step>> = vec![Vec::new(); steps.len()];
    for position in 0..steps.len() {
        let Some(product) = steps[position].as_ref().and_then(|step| Product::new(step, program, &known))
        else {
            continue;
        };
        let (mut value, mut members, mut finishes) = (product.step.results[0], vec![position], Vec::new());
        let mut taken = 0;
        while let &[reader] = &readers[value][..]
            && let Some(Some(next)) = steps.get(reader)
            && product.epilogue().0.len() + finishes.len() < MOST_STEPS
        {
            members.push(reader);
            if !matches!(next.primitive(), Some(Primitive::View(ViewOp::Reshape(_)))) {
                let Some(finish) = product.finish_for(next, value) else { break };
                // The statistics of several would not fit among the arguments of a GPU's kernel.
                let is_norm = |(step, _): &Found| matches!(step, Finish::BatchNorm { .. });
                if is_norm(&finish) && finishes.iter().any(is_norm) {
                    break;
                }
                finishes.push(finish);
                taken = members.len();
            }
            value = next.results[0];
        }
        if let Some(&last) = members[..taken].last() {
            let (step, result) =
                (product.step.clone(), steps[last].as_ref().expect("just followed").results[0]);
            fused[last] = rewritten(program, step, finishes, result);
            members[..taken].iter().for_each(|&member| steps[member] = None);
        }
    }
    program.steps =
        steps.into_iter().zip(fused).flat_map(|(kept, fused)| kept.into_iter().chain(fused)).collect();
}

/// A step of an epilogue, with the values that it reads in whatever shape they have.
type Found = (Finish, SmallVec<[usize; 1]>);

struct Product<'a> {
    step: &'a Step,
    types: &'a [Tensor],
    known: &'a [Option<Arc<Tensor>>],
    dtype: DType,
    features: usize,
    /// The elements from one feature to the next.
    places: usize,
}

impl<'a> Product<'a> {
    fn new(
        step: &'a Step,
        Program { types, .. }: &'a Program,
        known: &'a [Option<Arc<Tensor>>],
    ) -> Option<Self> {
        let result = &types[step.results[0]];
        let has_epilogue = match step.primitive()? {
            Primitive::MatMul => result.rank() == 2 && types[step.operands[1]].size() <= LARGEST_MATRIX,
            Primitive::Linear(_) => true,
            Primitive::Convolution(op) => op.wanted == Term::Output,
            _ => false,
        };
        let product = Product { step, types, known, dtype: result.dtype(), features: 0, places: 0 };
        (has_epilogue && result.dtype().kind() == Kind::Float && product.can_take(step)).then(|| Product {
            features: result.shape()[1],
            places: result.shape()[2..].iter().product(),
            ..product
        })
    }

    /// Sparse and sharded operands have rules of their own, and empty ones no kernel.
    fn can_take(&self, step: &Step) -> bool {
        step.operands.iter().chain(&step.results).all(|&value| {
            let x = self.known[value].as_deref().unwrap_or(&self.types[value]);
            x.size() > 0 && x.place().sharding().is_none() && x.sparse().is_none()
        })
    }

    fn epilogue(&self) -> Epilogue {
        match self.step.primitive() {
            Some(Primitive::Linear(op)) => op.epilogue.clone(),
            Some(Primitive::Convolution(op)) => op.epilogue.clone(),
            _ => Epilogue::default(),
        }
    }

    /// For a step that reads `value`, which has the product's elements in their order.
    fn finish_for(&self, step: &Step, value: usize) -> Option<Found> {
        use BinaryOp::*;
        let shape = self.types[value].shape();
        (self.types[step.results[0]].is_like(&self.types[value]) && self.can_take(step)).then_some(())?;
        let (op, other) = match (step.primitive()?, &step.operands[..]) {
            (&Primitive::Unary(op, dtype), _) if dtype == self.dtype => {
                return Some((Finish::Activation(op), smallvec![]));
            }
            (&Primitive::BatchNorm { epsilon, own_moments: false }, &[x, ref statistics @ ..])
                if x == value && shape[1..] == [self.features, self.places] =>
            {
                return Some((Finish::BatchNorm { epsilon }, statistics.into()));
            }
            (&Primitive::Binary(op, dtype), &[x, other]) if x == value && dtype == self.dtype => (op, other),
            (&Primitive::Binary(op @ (Add | Mul), dtype), &[other, _]) if dtype == self.dtype => (op, other),
            _ => return None,
        };
        let (number, own) = (self.known[other].as_deref().and_then(real_number), &self.types[other]);
        match (op, number) {
            (Add | Sub | Mul | Div | Maximum | Minimum | LeakyRelu, Some(number)) => {
                Some((Finish::WithNumber(op, number), smallvec![]))
            }
            (Add, _) if self.is_by_feature(own.shape(), shape) => Some((Finish::Bias, smallvec![other])),
            (Mul, _) if self.is_by_feature(own.shape(), shape) => Some((Finish::Scale, smallvec![other])),
            (Add, _) if own.size() == self.types[value].size() => Some((Finish::Residual, smallvec![other])),
            _ => None,
        }
    }

    /// Whether an operand that is broadcast to a shape gives each feature one value.
    fn is_by_feature(&self, own: &[usize], shape: &[usize]) -> bool {
        let (Some(first), Some(last)) =
            (own.iter().position(|&len| len > 1), own.iter().rposition(|&len| len > 1))
        else {
            return true;
        };
        let (shape, size) =
            (&shape[shape.len() - own.len()..], |lens: &[usize]| lens.iter().product::<usize>());
        own[first..=last] == shape[first..=last]
            && size(own) == self.features
            && size(&shape[last + 1..]) == self.places
    }
}

/// The views of the operands, the product with its epilogue, and the view of that as `result`.
fn rewritten(program: &mut Program, product: Step, finishes: Vec<Found>, result: usize) -> Vec<Step> {
    let Step { action: Action::Apply(mut primitive), mut operands, results, .. } = product else {
        unreachable!("a product is a primitive")
    };
    let (like, mut steps) = (program.types[results[0]].clone(), Vec::new());
    if primitive == Primitive::MatMul {
        operands[1] = view(program, &mut steps, operands[1], ViewOp::Permute(smallvec![1, 0]));
        primitive =
            Primitive::Linear(LinearOp { scales: false, epilogue: Epilogue::default(), dtype: like.dtype() });
    }
    for (finish, values) in finishes {
        let shape: Dims = if finish == Finish::Residual { like.shape() } else { &like.shape()[1..2] }.into();
        for value in values {
            let own =
                if program.types[value].size() == 1 { smallvec![1; shape.len()] } else { shape.clone() };
            let reshaped = view(program, &mut steps, value, ViewOp::Reshape(own));
            operands.push(view(program, &mut steps, reshaped, ViewOp::Broadcast(shape.clone())));
        }
        if let Primitive::Linear(LinearOp { epilogue, .. })
        | Primitive::Convolution(ConvolutionOp { epilogue, .. }) = &mut primitive
        {
            epilogue.0.push(finish);
        }
    }
    if program.types[result].shape() == like.shape() {
        steps.push(Step::new(Action::Apply(primitive), operands, smallvec![result]));
    } else {
        let reshape = Primitive::View(ViewOp::Reshape(program.types[result].shape().into()));
        steps.push(Step::new(Action::Apply(primitive), operands, results.clone()));
        steps.push(Step::new(Action::Apply(reshape), results, smallvec![result]));
    }
    steps
}

/// Adds a step for a view, unless that would change nothing.
fn view(program: &mut Program, steps: &mut Vec<Step>, value: usize, op: ViewOp) -> usize {
    let own = &program.types[value];
    let shape = op.shape(own.shape());
    if *shape == *own.shape() && !matches!(op, ViewOp::Permute(_)) {
        return value;
    }
    let viewed = program.new_value(&Tensor::absent(own.dtype(), &shape, own.place().clone()));
    steps.push(Step::new(Action::Apply(Primitive::View(op)), smallvec![value], smallvec![viewed]));
    viewed
}
