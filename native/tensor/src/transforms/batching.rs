//! How each primitive runs on a batch of examples, which always lie along the first axis.

use super::derivatives::twins;
use super::frames::Level;
use super::tracer::{self, Role};
use crate::Tensor;
use crate::apply::{Results, alone, apply_all, apply_all_to, apply_to};
use crate::ops::{self, broadcast_to, move_axis, reshaped, swap_axes};
use corten_base::shape::join;
use corten_base::{ConvolutionOp, Error, Primitive, Result, Span, Strides, Term, ViewOp};

/// One value for each example, repeated without copying if `x` is the same for all.
pub(super) fn examples_of(x: &Tensor, level: Level, size: usize) -> Result<Tensor> {
    match x.role_at(level) {
        Some(Role::Batched(examples)) => Ok(examples.clone()),
        _ => broadcast_to(x, &join(&[&[size], x.shape()])),
    }
}

pub(super) fn apply(level: Level, size: usize, primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    // Errors name the shapes of one example, which are the ones that the caller sees.
    let types = primitive.infer(inputs)?;
    Batch { level, size, inputs, shape: &types[0].shape }.run(primitive)
}

struct Batch<'a> {
    level: Level,
    size: usize,
    inputs: &'a [&'a Tensor],
    /// Of one example's first result.
    shape: &'a [usize],
}

impl Batch<'_> {
    fn varies(&self, input: usize) -> bool {
        self.inputs[input].level() == self.level
    }

    fn varies_from(&self, first: usize) -> bool {
        (first..self.inputs.len()).any(|input| self.varies(input))
    }

    fn examples(&self, input: usize) -> Result<Tensor> {
        examples_of(self.inputs[input], self.level, self.size)
    }

    /// With axes of size 1 after the batch axis, so that it broadcasts against the result.
    fn aligned(&self, input: usize) -> Result<Tensor> {
        let own = self.inputs[input].shape();
        reshaped(&self.examples(input)?, &join(&[&[self.size], &vec![1; self.shape.len() - own.len()], own]))
    }

    /// With the batch axis merged into the next.
    fn merged(&self, input: usize) -> Result<Tensor> {
        ops::flatten(&self.examples(input)?, 0, 1)
    }

    /// Applies a primitive to the inputs that `prepare` gives. None leaves an input as it is.
    fn with(
        &self,
        primitive: &Primitive,
        prepare: impl Fn(usize) -> Option<Result<Tensor>>,
    ) -> Result<Tensor> {
        let input = |input: usize| prepare(input).unwrap_or_else(|| Ok(self.inputs[input].clone()));
        apply_to(primitive, &(0..self.inputs.len()).map(input).collect::<Result<Vec<_>>>()?)
    }

    fn on_examples(&self, primitive: &Primitive) -> Result<Tensor> {
        self.with(primitive, |input| Some(self.examples(input)))
    }

    fn unmerged(&self, result: &Tensor) -> Result<Tensor> {
        reshaped(result, &join(&[&[self.size], self.shape]))
    }

    fn after_whole_batch(&self, spans: &[Span]) -> corten_base::Spans {
        [Span::range(0, self.size)].into_iter().chain(spans.iter().copied()).collect()
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn run(&self, primitive: &Primitive) -> Result<Results> {
        use Primitive::*;
        let twin = || twins::compute(primitive, self.inputs);
        let examples = match *primitive {
            GatherMatMul
            | MatMulTopK { .. }
            | Rope(_)
            | Moments
            | BatchNorm { .. }
            | BatchNormGradients { .. }
            | NormalizeGradients { .. }
            | AttentionGradients(_)
            | Resample { .. }
            | Recurrence(_)
            | RecurrenceGradients(_) => return twin(),
            Linear(ref op)
                if (0..self.inputs.len()).any(|input| self.varies(input) && !op.has_rows(input)) =>
            {
                return twin();
            }
            Convolution(ref op) if !op.epilogue.is_empty() => return twin(),
            QuantizedMatMul { .. } if self.inputs.len() > 4 || self.varies_from(1) => return twin(),
            Normalize { .. } | WiredProduct { .. } if self.varies_from(1) => return twin(),
            View(ref view) => self.view(view),
            Move(ref place) => self.on_examples(&Move(place.with_axis(|axis| Some(axis + 1)))),
            Unary(..)
            | Cast(_)
            | Bitcast(_)
            | StopGradient
            | Require(..)
            | Random { .. }
            | TopK { .. }
            | ArgExtreme { .. }
            | Partition { .. }
            | Sort { .. }
            | RunningProductGradient
            | Fft { .. }
            | RealFft { .. }
            | Softmax { .. }
            | Pool(_)
            | Unpool(_)
            | BlockMatMul { .. } => self.on_examples(primitive),
            Binary(..) | Select(_) => {
                self.with(primitive, |input| self.varies(input).then(|| self.aligned(input)))
            }
            Normalize { .. } | WiredProduct { .. } => {
                self.with(primitive, |input| (input == 0).then(|| self.examples(0)))
            }
            Reduce { op, ref axes, dtype } => {
                self.on_examples(&Reduce { op, axes: axes.iter().map(|axis| axis + 1).collect(), dtype })
            }
            Scan { op, axis, reverse, inclusive, dtype } => {
                self.on_examples(&Scan { op, axis: axis + 1, reverse, inclusive, dtype })
            }
            Concat { axis } => self.on_examples(&Concat { axis: axis + 1 }),
            SliceUpdate(ref spans) => self.on_examples(&SliceUpdate(self.after_whole_batch(spans))),
            Gather { axis } if !self.varies_from(1) => {
                self.with(&Gather { axis: axis + 1 }, |input| (input == 0).then(|| self.examples(0)))
            }
            Gather { axis } if !self.varies(0) => move_axis(
                &self.with(primitive, |input| (input > 0).then(|| self.examples(input)))?,
                axis as i64,
                0,
            ),
            Scatter { axis, fold } if !self.varies_from(2) => self
                .with(&Scatter { axis: axis + 1, fold }, |input| (input < 2).then(|| self.examples(input))),
            Gather { axis } => self.indexed_by_example(primitive, axis, 1),
            Scatter { axis, .. } => self.indexed_by_example(primitive, axis, 2),
            MatMul => self.product(),
            Convolution(ref op) => self.convolution(op),
            SparseMatMul { .. } => {
                // Only the dense matrix can vary, and its examples go side by side.
                let columns = || ops::flatten(&swap_axes(&self.examples(3)?, 0, 1)?, 1, 2);
                let product = self.with(primitive, |input| (input == 3).then(columns))?;
                swap_axes(&reshaped(&product, &[self.shape[0], self.size, self.shape[1]])?, 0, 1)
            }
            QuantizedMatMul { .. } => {
                self.unmerged(&self.with(primitive, |input| (input == 0).then(|| self.merged(0)))?)
            }
            Linear(ref op) => {
                self.unmerged(&self.with(primitive, |input| op.has_rows(input).then(|| self.merged(input)))?)
            }
            Attention(_) => self.unmerged(&self.with(primitive, |input| Some(self.merged(input)))?),
            Factor(_) => return self.with_merged_batches(primitive),
            Fill { .. } | Iota { .. } | Synapses(_) => return apply_all(primitive, &[]),
            NonZero { .. } => {
                Err(Error::Trace("nonzero: under vmap each example would have its own shape".into()))
            }
        };
        Ok(alone(tracer::batched(self.level, examples?)))
    }

    /// For inputs and results that all start with a batch axis of their own.
    fn with_merged_batches(&self, primitive: &Primitive) -> Result<Results> {
        let inputs = (0..self.inputs.len()).map(|input| self.merged(input)).collect::<Result<Results>>()?;
        let unmerged = |x: &Tensor| reshaped(x, &join(&[&[self.size, self.shape[0]], &x.shape()[1..]]));
        apply_all_to(primitive, &inputs)?
            .iter()
            .map(|x| Ok(tracer::batched(self.level, unmerged(x)?)))
            .collect()
    }

    fn view(&self, view: &ViewOp) -> Result<Tensor> {
        let shape = join(&[&[self.size], self.shape]);
        let shifted = match view {
            ViewOp::Reshape(_) => ViewOp::Reshape(shape),
            ViewOp::Broadcast(_) => return broadcast_to(&self.aligned(0)?, &shape),
            ViewOp::Permute(order) => {
                ViewOp::Permute([0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect())
            }
            ViewOp::Slice(spans) => ViewOp::Slice(self.after_whole_batch(spans)),
            ViewOp::Walk { start, steps, .. } => {
                let within =
                    steps.iter().map(|step| [0].into_iter().chain(step.iter().copied()).collect::<Strides>());
                let steps = [ops::step_along(start.len() + 1, 0, 1)].into_iter().chain(within).collect();
                ViewOp::Walk { start: join(&[&[0], start]), shape, steps }
            }
        };
        ops::view_of(&self.examples(0)?, shifted)
    }

    /// Makes the batch axis the first of the indexed ones, with each example's own number as its index. The
    /// inputs are `arrays` arrays, and then the indices.
    fn indexed_by_example(&self, primitive: &Primitive, axis: usize, arrays: usize) -> Result<Tensor> {
        let mut inputs =
            (0..self.inputs.len()).map(|input| self.examples(input)).collect::<Result<Vec<_>>>()?;
        for array in &mut inputs[..arrays] {
            *array = move_axis(array, 0, axis as i64)?;
        }
        let numbers = inputs[0].beside(|| ops::axis_positions(self.size, 0, inputs[arrays].rank()))?;
        inputs.insert(arrays, broadcast_to(&numbers, inputs[arrays].shape())?);
        move_axis(&apply_to(primitive, &inputs)?, axis as i64, 0)
    }

    /// Examples that share a weight join the batch. Otherwise each becomes groups of its own.
    fn convolution(&self, op: &ConvolutionOp) -> Result<Tensor> {
        let is_weight = |input: usize| op.wanted.others()[input] == Term::Weight;
        if (0..2).any(|input| is_weight(input) && !self.varies(input)) {
            let primitive = Primitive::Convolution(op.clone());
            return self
                .unmerged(&self.with(&primitive, |input| (!is_weight(input)).then(|| self.merged(input)))?);
        }
        if self.size == 0 {
            return self.inputs[0].beside(|| ops::zeros(&join(&[&[0], self.shape]), self.inputs[0].dtype()));
        }
        let as_groups = |input: usize| match is_weight(input) {
            true => self.merged(input),
            false => ops::flatten(&swap_axes(&self.examples(input)?, 0, 1)?, 1, 2),
        };
        let grouped = Primitive::Convolution(ConvolutionOp { groups: self.size * op.groups, ..op.clone() });
        let result = self.with(&grouped, |input| Some(as_groups(input)))?;
        if op.wanted == Term::Weight {
            return self.unmerged(&result);
        }
        swap_axes(&reshaped(&result, &join(&[&[self.shape[0], self.size], &self.shape[1..]]))?, 0, 1)
    }

    fn product(&self) -> Result<Tensor> {
        let operand = |input: usize| {
            if self.varies(input) { self.examples(input) } else { Ok(self.inputs[input].clone()) }
        };
        let (left, right, turned) = (operand(0)?, operand(1)?, |x: &Tensor| swap_axes(x, -1, -2));
        if left.shape().last() == Some(&1) {
            // Outer products, as per-example gradients of a weight are.
            ops::mul(&left, &right)
        } else if left.rank() == 2 {
            // The examples' columns become the rows of one tall product.
            turned(&ops::matmul(&turned(&right)?, &turned(&left)?)?)
        } else {
            ops::matmul(&left, &right)
        }
    }
}
