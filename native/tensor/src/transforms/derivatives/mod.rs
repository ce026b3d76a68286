//! The derivative of each primitive, written with ordinary operations so that it can be transformed again.
//!
//! A vjp is the adjoint of the jvp, with complex numbers taken as pairs of reals. So a primitive needs only one
//! of the two, and [`transpose`] gives the other. A fused primitive takes both from its twin.

mod arrangement;
mod attention;
mod elementwise;
mod factors;
mod folds;
mod formula;
mod layers;
mod normalization;
mod recurrence;
pub(crate) mod twins;
mod wired;

pub(super) use arrangement::add_to_slice;

use super::at_once::fused;
use super::{Function, forward, reverse};
use crate::Tensor;
use crate::apply::{Results, alone, apply, apply_several, apply_to};
use crate::ops::{self, Over, broadcast_to, cast, reshaped};
use corten_base::shape::Tuple;
use corten_base::{
    BinaryOp, DType, Error, Kind, PoolOp, Primitive, ReduceOp, Reduction, Result, UnaryOp, ensure,
};

/// A primitive with its primals. Those that [`Saved`] leaves out may have only their types.
#[derive(Clone, Copy)]
pub(super) struct Applied<'a> {
    pub primitive: &'a Primitive,
    pub inputs: &'a [Tensor],
    pub outputs: &'a [Tensor],
}

impl<'a> Applied<'a> {
    /// The first, or the only one.
    fn output(&self) -> &'a Tensor {
        &self.outputs[0]
    }
}

/// One derivative for each of some tensors, where none means zero.
pub(super) type Derivatives = Vec<Option<Tensor>>;

/// The values that a primitive's vjp reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Saved {
    Nothing,
    FirstInput,
    InputsFrom(usize),
    Output,
    All,
}

impl Saved {
    pub fn for_primitive(primitive: &Primitive) -> Saved {
        use Primitive::*;
        match *primitive {
            View(_)
            | Move(_)
            | Cast(_)
            | Bitcast(_)
            | Require(..)
            | Concat { .. }
            | SliceUpdate(_)
            | Fft { .. }
            | RealFft { .. } => Saved::Nothing,
            Reduce { op: Reduction::Fold(ReduceOp::Sum) | Reduction::Mean { .. }, .. }
            | Scan { op: ReduceOp::Sum, .. } => Saved::Nothing,
            Binary(BinaryOp::Add | BinaryOp::Sub, _) => Saved::Nothing,
            Unary(op, _) => elementwise::saved_by(op),
            Select(_) => Saved::FirstInput,
            Gather { .. } => Saved::InputsFrom(1),
            Scatter { fold: None | Some(ReduceOp::Sum), .. } => Saved::InputsFrom(2),
            Softmax { .. } => Saved::Output,
            Pool(PoolOp { is_max: false, .. }) => Saved::Nothing,
            Reduce { .. } | Scatter { .. } | Factor(_) | Pool(_) | Recurrence(_) => Saved::All,
            _ => Saved::InputsFrom(0),
        }
    }

    pub fn has_input(self, position: usize) -> bool {
        match self {
            Saved::Nothing | Saved::Output => false,
            Saved::FirstInput => position == 0,
            Saved::InputsFrom(first) => position >= first,
            Saved::All => true,
        }
    }

    pub fn has_output(self) -> bool {
        matches!(self, Saved::Output | Saved::All)
    }
}

/// Whether an output has a derivative at all.
pub(super) fn flows_through(primitive: &Primitive, output: &Tensor) -> bool {
    output.dtype().is_inexact() && !matches!(primitive, Primitive::StopGradient)
}

/// Runs the twin in the first place, where the vjp needs intermediates that cost as much as the primitive.
pub(super) fn unfused(primitive: &Primitive, inputs: &[&Tensor]) -> Option<Result<Results>> {
    use Primitive::*;
    match primitive {
        Linear(op) if op.epilogue.is_empty() && ops::suits_tensor_cores(op, inputs) => None,
        Linear(_) | Convolution(_) | Sort { .. } | Rope(_) | MatMulTopK { .. } | Resample { .. } => {
            twins::try_compute(primitive, inputs)
        }
        _ => None,
    }
}

/// [`unfused`], but a product keeps its bias, whose gradient needs no intermediate.
pub(super) fn unfused_for_vjp(primitive: &Primitive, inputs: &[&Tensor]) -> Option<Result<Results>> {
    let Some((biased, rest)) = layers::split_after_bias(primitive, inputs) else {
        return unfused(primitive, inputs);
    };
    let finished = || {
        let product = apply(&biased, &inputs[..3])?;
        ops::epilogue_composite(product, inputs[0].rank() - 2, &rest, &inputs[3..]).map(alone)
    };
    (!rest.is_empty()).then(finished)
}

fn twin(primitive: &Primitive) -> impl Function {
    move |inputs: Vec<Tensor>| {
        twins::compute(primitive, &inputs.iter().collect::<Vec<_>>()).map(Results::into_vec)
    }
}

/// The cotangents of the wanted inputs, in their shapes and dtypes.
#[deny(clippy::wildcard_enum_match_arm)]
pub(super) fn vjp(at: Applied, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
    use Primitive::*;
    let g = &cotangents[0].clone().map_or_else(|| zeros_like(at.output()), Ok)?;
    let each = |rule: &dyn Fn(usize) -> Result<Option<Tensor>>| -> Result<Derivatives> {
        (0..wanted.len()).map(|input| if wanted[input] { rule(input) } else { Ok(None) }).collect()
    };
    let pulled = match *at.primitive {
        Attention(ref op) if attention::has_kernel(at.inputs, wanted) => attention::pull(op, at.inputs, g)?,
        Unary(UnaryOp::Neg, _) | Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, _) | Select(_) => {
            each(&|input| elementwise::scale(at, input, g, true))?
        }
        Unary(..) | Binary(..) => match elementwise::pull_activation(at, g, wanted) {
            Some(pulled) => [Some(pulled?), None][..wanted.len()].to_vec(),
            None => fused(&[at.inputs, at.outputs, std::slice::from_ref(g)].concat(), &|all| {
                let (inputs, rest) = all.split_at(at.inputs.len());
                each(&|input| {
                    elementwise::scale(Applied { inputs, outputs: &rest[..1], ..at }, input, &rest[1], true)
                })
            })?,
        },
        Move(_) | Cast(_) | Require(..) => vec![Some(g.clone())],
        Bitcast(_) => vec![Some(ops::bitcast(g, regrouped(at)?)?)],
        View(ref view) => vec![Some(arrangement::pull_view(view, &at.inputs[0], g)?)],
        Concat { axis } => arrangement::pull_concat(axis, at.inputs, g)?,
        SliceUpdate(ref spans) => each(&|input| arrangement::pull_slice_update(spans, input, g).map(Some))?,
        Gather { axis } => each(&|_| arrangement::pull_gather(axis, at.inputs, g).map(Some))?,
        Scatter { axis, fold } => each(&|input| folds::pull_scatter(at, (axis, fold), input, g).map(Some))?,
        Reduce { op, ref axes, .. } => vec![Some(folds::pull_reduce(at, op, axes, g)?)],
        Scan { op: ReduceOp::Sum, axis, reverse, inclusive, dtype } => {
            vec![Some(apply(&Scan { op: ReduceOp::Sum, axis, reverse: !reverse, inclusive, dtype }, &[g])?)]
        }
        Scan { op: ReduceOp::Prod, axis, reverse, inclusive: true, dtype }
            if dtype.kind() == Kind::Float && at.inputs[0].dtype() == dtype && g.place().is_cpu() =>
        {
            vec![Some(folds::pull_running_product(&at.inputs[0], (axis, reverse), g)?)]
        }
        Fft { inverse, scale } => vec![Some(apply(&Fft { inverse: !inverse, scale }, &[g])?)],
        RealFft { len, inverse } => vec![Some(ops::real_fft_adjoint(g, len, inverse)?)],
        MatMul => each(&|input| layers::pull_product(at.inputs, input, g).map(Some))?,
        // Any step but a bias is unfused before it gets here.
        Linear(_) => {
            let g = &cast(g, at.inputs[0].dtype())?;
            each(&|input| layers::pull_linear(at.inputs, input, g).map(Some))?
        }
        QuantizedMatMul { how, transposed }
            if at.inputs.len() == 4 && !wanted[1..].contains(&true) && g.size() > 0 =>
        {
            let inputs = [g, &at.inputs[1], &at.inputs[2], &at.inputs[3]];
            vec![Some(apply(&QuantizedMatMul { how, transposed: !transposed }, &inputs)?), None, None, None]
        }
        Convolution(ref op) => each(&|input| layers::pull_convolution(op, at.inputs, input, g).map(Some))?,
        Pool(ref op) => {
            let inputs = [g, &at.inputs[0], at.output()];
            vec![Some(apply(&Unpool(op.clone()), &inputs[..if op.is_max { 3 } else { 1 }])?)]
        }
        SparseMatMul { .. } => each(&|_| layers::pull_sparse_product(at.inputs, g).map(Some))?,
        WiredProduct { wiring, events } => {
            each(&|input| wired::pull(wiring, events, at.inputs, input, g).map(Some))?
        }
        Softmax { log } => vec![Some(layers::pull_softmax(log, at.output(), g)?)],
        Normalize { centered, epsilon, scale, .. } => {
            normalization::pull(at.inputs, (centered, epsilon), scale, g, wanted)?
        }
        BatchNorm { epsilon, own_moments: true } => {
            let inputs = [&at.inputs[0], g, &at.inputs[1], &at.inputs[3], &at.inputs[4]];
            apply_several::<3>(&BatchNormGradients { epsilon }, &inputs)?
                .into_iter()
                .map(Some)
                .chain([None, None])
                .collect()
        }
        BatchNorm { epsilon, own_moments: false } if !wanted[3] && !wanted[4] => {
            normalization::pull_running(at.inputs, epsilon, g, wanted)?
        }
        Recurrence(gates) if cotangents[1].is_none() => {
            recurrence::pull(gates, at, g, cotangents.get(2).cloned().flatten())?
        }
        Factor(factor) => factors::vjp(at, factor, g, cotangents)?,
        Random { .. } => return Err(no_derivative_of_draws()),
        Scan { .. }
        | Sort { .. }
        | MatMulTopK { .. }
        | Unpool(_)
        | GatherMatMul
        | BlockMatMul { .. }
        | QuantizedMatMul { .. }
        | Rope(_)
        | Moments
        | BatchNorm { .. }
        | BatchNormGradients { .. }
        | NormalizeGradients { .. }
        | AttentionGradients(_)
        | RunningProductGradient
        | Resample { .. }
        | Recurrence(_)
        | RecurrenceGradients(_)
        | Attention(_) => recompute(twin(at.primitive), at.inputs, cotangents, wanted)?,
        StopGradient
        | Fill { .. }
        | Iota { .. }
        | Synapses(_)
        | NonZero { .. }
        | TopK { .. }
        | ArgExtreme { .. }
        | Partition { .. } => vec![None; wanted.len()],
    };
    let fit = |((pulled, input), &wanted): ((Option<Tensor>, &Tensor), &bool)| {
        pulled.filter(|_| wanted).map(|pulled| summed_to(&pulled, input)).transpose()
    };
    pulled.into_iter().zip(at.inputs).zip(wanted).map(fit).collect()
}

/// The tangents of the outputs, in their shapes and dtypes.
#[deny(clippy::wildcard_enum_match_arm)]
pub(super) fn jvp(at: Applied, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
    use Primitive::*;
    let present =
        || tangents.iter().enumerate().filter_map(|(input, tangent)| Some((input, tangent.as_ref()?)));
    // The primitive is linear in the inputs that have derivatives, and the others are indices.
    let linear = || {
        let input = |(x, tangent): (&Tensor, &Option<Tensor>)| match tangent {
            None if x.dtype().is_inexact() => zeros_like(x),
            _ => Ok(tangent.as_ref().unwrap_or(x).clone()),
        };
        apply_to(at.primitive, &at.inputs.iter().zip(tangents).map(input).collect::<Result<Vec<_>>>()?)
            .map(Some)
    };
    let fitted = |pushed: Derivatives| {
        let fit = |pushed: Tensor, output: &Tensor| {
            placed_like(broadcast_to(&cast(&pushed, output.dtype())?, output.shape())?, output)
        };
        pushed
            .into_iter()
            .zip(at.outputs)
            .map(|(pushed, output)| pushed.map(|pushed| fit(pushed, output)).transpose())
            .collect()
    };
    let only = match *at.primitive {
        Unary(..) | Binary(..) | Select(_) => total(
            present()
                .map(|(input, t)| elementwise::scale(at, input, t, false))
                .collect::<Result<Vec<_>>>()?,
        )?,
        Require(..) => tangents[0].clone(),
        Bitcast(_) => regrouped(at).and_then(|_| linear())?,
        View(_)
        | Move(_)
        | Cast(_)
        | Concat { .. }
        | SliceUpdate(_)
        | Gather { .. }
        | Fft { .. }
        | RealFft { .. } => linear()?,
        Scatter { fold: None | Some(ReduceOp::Sum), .. }
        | Reduce { op: Reduction::Fold(ReduceOp::Sum) | Reduction::Mean { .. }, .. }
        | Scan { op: ReduceOp::Sum, .. } => linear()?,
        QuantizedMatMul { .. } if tangents[1..].iter().all(Option::is_none) => {
            let with = |tangent: &Tensor| {
                apply_to(at.primitive, &[std::slice::from_ref(tangent), &at.inputs[1..]].concat())
            };
            tangents[0].as_ref().map(with).transpose()?
        }
        MatMul | SparseMatMul { .. } | Convolution(_) => {
            let term = |(input, tangent): (usize, &Tensor)| {
                let mut inputs = at.inputs.to_vec();
                inputs[input] = tangent.clone();
                apply_to(at.primitive, &inputs).map(Some)
            };
            total(present().map(term).collect::<Result<Vec<_>>>()?)?
        }
        WiredProduct { wiring, events } => wired::push(wiring, events, at.inputs, tangents)?,
        Factor(factor) => return fitted(factors::jvp(at, factor, &or_zeros(tangents, at.inputs)?)?),
        Reduce { .. } | Scatter { .. } | Softmax { .. } | Normalize { .. } => {
            let wanted: Vec<bool> = tangents.iter().map(Option::is_some).collect();
            transpose(|g| vjp(at, &[Some(g[0].clone())], &wanted), at.outputs, tangents)?.remove(0)
        }
        Random { .. } => return Err(no_derivative_of_draws()),
        Scan { .. }
        | Sort { .. }
        | MatMulTopK { .. }
        | Pool(_)
        | Unpool(_)
        | GatherMatMul
        | BlockMatMul { .. }
        | QuantizedMatMul { .. }
        | Linear(_)
        | Rope(_)
        | Moments
        | BatchNorm { .. }
        | BatchNormGradients { .. }
        | NormalizeGradients { .. }
        | AttentionGradients(_)
        | RunningProductGradient
        | Resample { .. }
        | Recurrence(_)
        | RecurrenceGradients(_)
        | Attention(_) => {
            return fitted(
                forward::jvp(twin(at.primitive), at.inputs, tangents)?.1.into_iter().map(Some).collect(),
            );
        }
        StopGradient
        | Fill { .. }
        | Iota { .. }
        | Synapses(_)
        | NonZero { .. }
        | TopK { .. }
        | ArgExtreme { .. }
        | Partition { .. } => None,
    };
    fitted(vec![only])
}

fn no_derivative_of_draws() -> Error {
    Error::NoDerivative { op: "random", operand: "the parameters of its distribution" }
}

/// The input's dtype, if a bitcast only regroups the parts of complex numbers.
fn regrouped(at: Applied) -> Result<DType> {
    match (at.inputs[0].dtype(), at.output().dtype()) {
        (from @ (DType::F32 | DType::C64), DType::F32 | DType::C64) => Ok(from),
        (from, to) if from == to => Ok(from),
        _ => Err(Error::NoDerivative { op: "view", operand: "bits that it reads as another dtype" }),
    }
}

/// The vjp of a function, by running it again.
pub(super) fn recompute(
    function: impl Function,
    inputs: &[Tensor],
    cotangents: &[Option<Tensor>],
    wanted: &[bool],
) -> Result<Derivatives> {
    let chosen: Vec<usize> = (0..inputs.len()).filter(|&input| wanted[input]).collect();
    let (_, pullback) = reverse::vjp(function, inputs, &chosen)?;
    let mut pulled = pullback.finish(cotangents)?.into_iter();
    Ok(wanted.iter().map(|&wanted| if wanted { pulled.next().flatten() } else { None }).collect())
}

/// Applies the adjoint of a linear map from tensors like `domain`.
pub(super) fn transpose(
    linear: impl FnOnce(&[Tensor]) -> Result<Derivatives>,
    domain: &[Tensor],
    values: &[Option<Tensor>],
) -> Result<Derivatives> {
    let zeros = domain.iter().map(zeros_like).collect::<Result<Vec<_>>>()?;
    let map = |zeros: Vec<Tensor>| {
        let pairs = linear(&zeros)?.into_iter().zip(values);
        pairs
            .filter_map(|(image, value)| {
                value.as_ref().map(|value| image.map_or_else(|| zeros_like(value), Ok))
            })
            .collect()
    };
    let present: Derivatives = values.iter().filter(|value| value.is_some()).cloned().collect();
    recompute(map, &zeros, &present, &domain.iter().map(|x| x.dtype().is_inexact()).collect::<Vec<_>>())
}

/// Undoes the broadcasting, conversion and moving of an input.
fn summed_to(cotangent: &Tensor, input: &Tensor) -> Result<Tensor> {
    let extra = cotangent.rank() - input.rank();
    let is_spread = |&axis: &usize| axis < extra || input.shape()[axis - extra] != cotangent.shape()[axis];
    let axes: Vec<i64> = (0..cotangent.rank()).filter(is_spread).map(|axis| axis as i64).collect();
    let sums = if axes.is_empty() { cotangent.clone() } else { ops::sum(cotangent, Over::axes(&axes))? };
    placed_like(cast(&reshaped(&sums, input.shape())?, input.dtype())?, input)
}

/// In the place of its primal. One sharding serves as well as another until the end.
fn placed_like(derivative: Tensor, primal: &Tensor) -> Result<Tensor> {
    let are_sharded = derivative
        .place()
        .sharding()
        .zip(primal.place().sharding())
        .is_some_and(|(a, b)| a.devices == b.devices);
    if are_sharded || derivative.place() == primal.place() {
        Ok(derivative)
    } else {
        crate::devices::moved(&derivative, primal.place())
    }
}

/// A derivative that the caller gave, in the dtype and place of its primal.
pub(super) fn checked(op: &'static str, what: &str, derivative: &Tensor, primal: &Tensor) -> Result<Tensor> {
    let (given, expected) = (Tuple(derivative.shape()), Tuple(primal.shape()));
    ensure!(
        derivative.shape() == primal.shape(),
        op,
        "a {what} of {given} does not fit an array of {expected}"
    );
    let keeps_all = derivative.dtype() != DType::C64 || primal.dtype() == DType::C64;
    ensure!(keeps_all, op, "a complex {what} does not fit an array of {}", primal.dtype());
    placed_like(cast(derivative.settled()?, primal.dtype())?, primal)
}

pub(super) fn zeros_like(x: &Tensor) -> Result<Tensor> {
    ops::repeated_like(0, x)
}

pub(super) fn or_zeros(derivatives: &[Option<Tensor>], primals: &[Tensor]) -> Result<Vec<Tensor>> {
    derivatives
        .iter()
        .zip(primals)
        .map(|(derivative, primal)| derivative.clone().map_or_else(|| zeros_like(primal), Ok))
        .collect()
}

pub(super) fn total(terms: impl IntoIterator<Item = Option<Tensor>>) -> Result<Option<Tensor>> {
    let mut terms = terms.into_iter().flatten();
    terms.next().map(|first| terms.try_fold(first, |sum, term| ops::add(&sum, &term))).transpose()
}
