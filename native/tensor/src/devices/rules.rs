//! How each primitive runs on pieces. One without a rule runs whole on the first device, and its result is replicated.

use super::shards::{best_of_pieces, of_result, on_each, on_first, replicated, split};
use crate::Tensor;
use crate::apply::{Results, alone, apply_all_to, apply_to};
use crate::ops::{self, binary, cast};
use corten_base::shape::{join, with_size};
use corten_base::{
    BinaryOp, ConvolutionOp, Primitive, Reduction, Requirement, Result, Sharding, Span, Spans, Split, Term,
    ViewOp, ensure,
};
use std::cmp::Reverse;
use std::ops::Range;

/// The sharding that the inputs' devices agree on. A tensor that is not sharded is copied to where it is needed.
pub(super) fn common_sharding<'a>(op: &'static str, inputs: &[&'a Tensor]) -> Result<&'a Sharding> {
    let mut sharded = inputs.iter().filter_map(|x| Some((x.place(), x.place().sharding()?)));
    let (place, first) = sharded.next().expect("an input is sharded");
    for (other_place, other) in sharded {
        ensure!(
            first.devices == other.devices,
            op,
            "the operands are sharded over {place} and {other_place}: shard one again"
        );
    }
    Ok(first)
}

pub(super) fn apply(primitive: &Primitive, inputs: &[&Tensor]) -> Result<Results> {
    let (common, types) = (common_sharding(primitive.name(), inputs)?, primitive.infer(inputs)?);
    if matches!(primitive, Primitive::SliceUpdate(_) | Primitive::Scatter { .. })
        && let Some(own) = inputs[0].place().sharding()
    {
        let mut result = super::carry(inputs[0], &of_result(own, own.split.clone()))?;
        if super::updates::try_in_place(primitive, &mut result, &inputs[1..])? {
            return Ok(alone(result));
        }
    }
    let mut leaders: Vec<_> = (0..inputs.len())
        .filter_map(|input| {
            let sharding = inputs[input].place().sharding()?;
            Some(Leader { inputs, input, sharding, split: sharding.split.as_ref()?, shape: &types[0].shape })
        })
        .collect();
    if leaders.is_empty() {
        let all =
            on_each(common, (inputs, &vec![None; inputs.len()]), |_, hand| apply_all_to(primitive, hand))?;
        let pieces = |result: usize| all.iter().map(|own| own[result].clone()).collect();
        return Ok((0..types.len())
            .map(|result| Tensor::in_pieces(&types[result].shape, of_result(common, None), pieces(result)))
            .collect());
    }
    // The largest input moves least if it stays as it is.
    leaders.sort_by_key(|leader| Reverse(inputs[leader.input].size()));
    leaders.iter().find_map(|leader| leader.run(primitive)).map(|only| only.map(alone)).unwrap_or_else(|| {
        let whole = inputs.iter().map(|x| on_first(common, x)).collect::<Result<Vec<_>>>()?;
        apply_all_to(primitive, &whole)?.iter().map(|result| replicated(common, result)).collect()
    })
}

/// A split input, whose pieces the others follow.
struct Leader<'a> {
    inputs: &'a [&'a Tensor],
    input: usize,
    sharding: &'a Sharding,
    split: &'a Split,
    /// Of the result.
    shape: &'a [usize],
}

/// The axis of an input that lies along an axis of the result, unless the input is broadcast there.
pub(super) fn aligned(x: &Tensor, shape: &[usize], axis: usize) -> Option<usize> {
    (axis + x.rank()).checked_sub(shape.len()).filter(|&own| x.shape()[own] == shape[axis])
}

/// The positions of a rising span that lie in a piece, counted from its start.
pub(super) fn within(span: Span, piece: Range<usize>) -> Span {
    let [first, end] = [piece.start, piece.end]
        .map(|end| end.saturating_sub(span.start).div_ceil(span.step as usize).min(span.len));
    let start = if first < end { span.start + first * span.step as usize - piece.start } else { 0 };
    Span { start, len: end - first, step: span.step }
}

pub(super) fn with_span(spans: &Spans, axis: usize, span: Span) -> Spans {
    let mut spans = spans.clone();
    spans[axis] = span;
    spans
}

impl Leader<'_> {
    fn cuts(&self, cut: impl Fn(usize) -> Option<usize>) -> Vec<Option<usize>> {
        (0..self.inputs.len()).map(cut).collect()
    }

    fn own_cut(&self) -> Vec<Option<usize>> {
        self.cuts(|input| (input == self.input).then_some(self.split.axis))
    }

    /// Each device computes its own part of an axis of the result.
    fn apart(
        &self,
        cuts: &[Option<usize>],
        axis: usize,
        local: impl Fn(usize) -> Primitive + Sync,
    ) -> Result<Tensor> {
        let pieces = on_each(self.sharding, (self.inputs, cuts), |at, hand| apply_to(&local(at), hand))?;
        Ok(split(self.sharding, axis, pieces))
    }

    /// Each device computes a wide term of the whole result.
    fn folded(
        &self,
        cuts: &[Option<usize>],
        combine: BinaryOp,
        term: impl Fn(&[Tensor]) -> Result<Tensor> + Sync,
    ) -> Result<Tensor> {
        let terms = on_each(self.sharding, (self.inputs, cuts), |_, hand| term(hand))?;
        terms[1..].iter().try_fold(terms[0].clone(), |total, term| {
            binary(combine, &total, &on_first(self.sharding, term)?)
        })
    }

    /// None if the primitive needs this input whole.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn run(&self, primitive: &Primitive) -> Option<Result<Tensor>> {
        use Primitive::*;
        let (axis, x, is_first) = (self.split.axis, self.inputs[self.input], self.input == 0);
        let (is_last, every) = (axis + 1 == x.rank(), self.cuts(|_| Some(axis)));
        let finish = |total: Result<Tensor>, dtype| replicated(self.sharding, &cast(&total?, dtype)?);
        let (cuts, result_axis) = match *primitive {
            View(ref view) => return self.view(view),
            Unary(..) | Binary(..) | Select(_) | Cast(_) => {
                let result_axis = axis + self.shape.len() - x.rank();
                aligned(x, self.shape, result_axis)?;
                (self.cuts(|input| aligned(self.inputs[input], self.shape, result_axis)), result_axis)
            }
            Reduce { op, ref axes, dtype } if axes.contains(&axis) => {
                let wide = Reduce { op, axes: axes.clone(), dtype: dtype.compute() };
                let combine = match op {
                    Reduction::Fold(op) => ops::elementwise(op),
                    Reduction::MeanSquare { root: true, .. } => BinaryOp::Hypot,
                    Reduction::Mean { .. } | Reduction::MeanSquare { .. } => BinaryOp::Add,
                };
                return Some(finish(self.folded(&every, combine, |hand| apply_to(&wide, hand)), dtype));
            }
            Reduce { ref axes, .. } => (every, axis - axes.iter().filter(|&&each| each < axis).count()),
            Scan { axis: along, .. } | Concat { axis: along } if along != axis => (every, axis),
            TopK { k: 1.., .. } | ArgExtreme { .. } if is_last => {
                return Some(self.best_positions(primitive));
            }
            TopK { .. }
            | ArgExtreme { .. }
            | Partition { .. }
            | Sort { .. }
            | Softmax { .. }
            | Normalize { .. }
            | Fft { .. }
            | RealFft { .. }
            | Bitcast(_)
            | WiredProduct { .. }
                if is_first && !is_last =>
            {
                (self.own_cut(), axis)
            }
            MatMul if axis + 2 < x.rank() => (every, axis),
            MatMul if is_first != is_last => (self.own_cut(), axis),
            MatMul => {
                let product = |hand: &[Tensor]| ops::matmul(&cast(&hand[0], x.dtype().compute())?, &hand[1]);
                let cuts = self.cuts(|input| Some(x.rank() - 1 - input));
                return Some(finish(self.folded(&cuts, BinaryOp::Add, product), x.dtype()));
            }
            Linear(ref op) if is_first && axis == 0 => {
                (self.cuts(|input| op.has_rows(input).then_some(0)), 0)
            }
            Linear(ref op) if self.input == 1 && axis == 0 => {
                (self.cuts(|input| (input > 0).then_some(op.has_rows(input).into())), 1)
            }
            Linear(_) if self.input < 2 => {
                return Some(
                    crate::transforms::twins::compute(primitive, self.inputs).map(|mut only| only.remove(0)),
                );
            }
            BatchNorm { own_moments: false, .. } if is_first && axis != 1 => (self.own_cut(), axis),
            BatchNorm { own_moments: false, .. } if is_first => {
                (self.cuts(|input| Some((input == 0).into())), 1)
            }
            QuantizedMatMul { .. } if self.inputs.len() == 4 && is_first && axis == 0 => (self.own_cut(), 0),
            Convolution(ConvolutionOp { wanted: Term::Output, ref epilogue, .. })
                if is_first && axis == 0 =>
            {
                (
                    self.cuts(|input| {
                        (input == 0 || input > 1 && epilogue.is_residual(input - 2)).then_some(0)
                    }),
                    0,
                )
            }
            Pool(ref op) if axis + op.slides.len() < x.rank() => (every, axis),
            Resample { axis: along } if is_first && along != axis => (self.own_cut(), axis),
            Attention(_) if axis == 0 => (every, 0),
            Gather { axis: first } if !is_first => {
                (self.cuts(|input| (input > 0).then_some(axis)), first + axis)
            }
            Gather { axis: first } if axis < first => (self.own_cut(), axis),
            Gather { axis: first } if axis >= first + self.inputs.len() - 1 => {
                (self.own_cut(), self.shape.len() + axis - x.rank())
            }
            Gather { axis: first } if x.size() > 0 => return Some(self.gather_across(first)),
            Fill { .. }
            | Iota { .. }
            | Random { .. }
            | Move(_)
            | StopGradient
            | Require(..)
            | Bitcast(_)
            | Scan { .. }
            | Concat { .. }
            | SliceUpdate(_)
            | Gather { .. }
            | Scatter { .. }
            | NonZero { .. }
            | TopK { .. }
            | ArgExtreme { .. }
            | Partition { .. }
            | Sort { .. }
            | MatMulTopK { .. }
            | Convolution(_)
            | Pool(_)
            | Unpool(_)
            | GatherMatMul
            | BlockMatMul { .. }
            | SparseMatMul { .. }
            | Factor(_)
            | Fft { .. }
            | RealFft { .. }
            | QuantizedMatMul { .. }
            | Linear(_)
            | Rope(_)
            | Softmax { .. }
            | Normalize { .. }
            | Moments
            | BatchNorm { .. }
            | BatchNormGradients { .. }
            | NormalizeGradients { .. }
            | AttentionGradients(_)
            | RunningProductGradient
            | Attention(_)
            | Recurrence(_)
            | RecurrenceGradients(_)
            | Resample { .. }
            | WiredProduct { .. }
            | Synapses(_) => return None,
        };
        Some(self.apart(&cuts, result_axis, |_| primitive.clone()))
    }

    fn view(&self, view: &ViewOp) -> Option<Result<Tensor>> {
        let (axis, x, sizes) = (self.split.axis, self.inputs[0], &self.split.sizes);
        let apart = |axis: usize, local: &(dyn Fn(usize) -> ViewOp + Sync)| {
            self.apart(&self.own_cut(), axis, |at| Primitive::View(local(at)))
        };
        Some(match view {
            ViewOp::Permute(order) => apart(order.iter().position(|&each| each == axis)?, &|_| view.clone()),
            ViewOp::Slice(spans) if spans[axis].step > 0 => apart(axis, &|at| {
                ViewOp::Slice(with_span(spans, axis, within(spans[axis], self.split.range(at))))
            }),
            ViewOp::Broadcast(shape) => {
                let axis = axis + shape.len() - x.rank();
                aligned(x, shape, axis)?;
                apart(axis, &|at| ViewOp::Broadcast(with_size(shape, axis, sizes[at])))
            }
            // The pieces stay whole if the same elements lead up to a new axis, and each is whole steps along it.
            ViewOp::Reshape(shape) if x.size() > 0 => {
                let count = |sizes: &[usize]| sizes.iter().product::<usize>();
                let new_axis =
                    (0..shape.len()).rfind(|&each| count(&shape[..each]) == count(&x.shape()[..axis]))?;
                let (old_step, new_step) = (count(&x.shape()[axis + 1..]), count(&shape[new_axis + 1..]));
                sizes.iter().all(|size| (size * old_step).is_multiple_of(new_step)).then_some(())?;
                apart(new_axis, &|at| {
                    ViewOp::Reshape(with_size(shape, new_axis, sizes[at] * old_step / new_step))
                })
            }
            _ => return None,
        })
    }

    /// A top-k or an extreme along the split axis.
    fn best_positions(&self, primitive: &Primitive) -> Result<Tensor> {
        let best = |hand: &[Tensor], k: usize| {
            let local = if let &Primitive::TopK { largest, .. } = primitive {
                &Primitive::TopK { k, largest }
            } else {
                primitive
            };
            let positions = apply_to(local, hand)?;
            Ok((ops::take_along_axis(&hand[0], &positions, -1)?, positions))
        };
        let choose = |values: &Tensor| crate::apply::apply(primitive, &[values]);
        let k = self.shape[self.shape.len() - 1];
        Ok(best_of_pieces(self.sharding, (self.inputs, &self.own_cut()), k, best, choose)?.1)
    }

    /// A gather that indexes the split axis. Each device reads the indices that it has, so the source never moves.
    fn gather_across(&self, first: usize) -> Result<Tensor> {
        let (source, along) = (self.inputs[0], 1 + self.split.axis - first);
        let (size, indices) = (source.shape()[self.split.axis], on_first(self.sharding, self.inputs[along])?);
        let indices =
            ops::required("gather", &indices, Requirement::Indices { lowest: -(size as i64), size })?;
        let indices = binary(BinaryOp::Mod, &indices, size as i64)?;
        let mut inputs = self.inputs.to_vec();
        inputs[along] = &indices;
        let found = on_each(self.sharding, (&inputs, &self.own_cut()), |at, hand| {
            let (own, mut hand) = (self.split.range(at), hand.to_vec());
            if own.is_empty() {
                return Ok(None);
            }
            let last = own.len() as i64 - 1;
            hand[along] =
                ops::clip(&ops::sub(&hand[along], own.start as i64)?, Some(0.into()), Some(last.into()))?;
            Ok(Some((own.start, apply_to(&Primitive::Gather { axis: first }, &hand)?)))
        })?;
        let trailing = vec![1; self.shape.len() - first - indices.rank()];
        let indices = ops::reshaped(&indices, &join(&[indices.shape(), &trailing]))?;
        let mut found = found.into_iter().flatten();
        let lowest = on_first(self.sharding, &found.next().expect("the source has elements").1)?;
        let whole = found.try_fold(lowest, |so_far, (start, values)| {
            ops::select(
                &binary(BinaryOp::Gte, &indices, start as i64)?,
                &on_first(self.sharding, &values)?,
                &so_far,
            )
        })?;
        match self.inputs[1..]
            .iter()
            .map(|x| x.place())
            .find(|place| place.sharding().is_some_and(|own| own.split.is_some()))
        {
            Some(place) => super::carry(&whole, &place.with_axis(|axis| Some(first + axis))),
            None => replicated(self.sharding, &whole),
        }
    }
}
