//! The dtype and shape of each primitive's results, worked out without touching any data.

use crate::shape::{self, join, with_size};
use crate::{DType, Dims, Law, Primitive, Result, Slide, Term, ViewOp};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub dtype: DType,
    pub shape: Dims,
}

pub type Types = SmallVec<[Type; 1]>;

/// What inference needs to know of an input.
pub trait Typed {
    fn dtype(&self) -> DType;

    fn shape(&self) -> &[usize];
}

impl<T: Typed> Typed for &T {
    fn dtype(&self) -> DType {
        T::dtype(self)
    }

    fn shape(&self) -> &[usize] {
        T::shape(self)
    }
}

impl Primitive {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn infer<T: Typed>(&self, inputs: &[&T]) -> Result<Types> {
        let dtype = || inputs[0].dtype();
        let shape = |input: usize| inputs[input].shape();
        let width = |input: usize| shape(input)[shape(input).len() - 1];
        let with_last = |size: usize| with_size(shape(0), shape(0).len() - 1, size);
        let broadcast = || {
            let first = Dims::from_slice(shape(0));
            inputs[1..]
                .iter()
                .try_fold(first, |so_far, next| shape::broadcast(self.name(), &so_far, next.shape()))
        };
        let followed_by = |leading: &[usize], slides: &[Slide], size: fn(&Slide) -> usize| {
            (dtype(), leading.iter().copied().chain(slides.iter().map(size)).collect())
        };
        let planes = |slides: &[Slide]| &shape(0)[..shape(0).len() - slides.len()];
        let checked = |(dtype, shape): (DType, Dims)| {
            shape::checked_size(self.name(), &shape).map(|_| Type { dtype, shape })
        };
        let channels = || (dtype(), smallvec![shape(0)[1]]);
        let only = match self {
            Primitive::View(view) => (dtype(), view.shape(shape(0))),
            Primitive::Fill { dtype, shape, .. } => (*dtype, shape.clone()),
            Primitive::Iota { len, dtype, .. } => (*dtype, smallvec![*len]),
            Primitive::Random { law, shape: each } => {
                (law.dtype(), join(&[&shape(0)[..shape(0).len() - 1], each]))
            }
            Primitive::Bitcast(to) => (*to, with_last(width(0) * dtype().size() / to.size())),
            Primitive::Cast(dtype) | Primitive::Scan { dtype, .. } => (*dtype, shape(0).into()),
            Primitive::Unary(op, operand) => (op.result_dtype(*operand), shape(0).into()),
            Primitive::Binary(op, operand) => (op.result_dtype(*operand), broadcast()?),
            Primitive::Select(dtype) => (*dtype, broadcast()?),
            Primitive::Reduce { axes, dtype, .. } => {
                (*dtype, shape::other_axes(axes, shape(0).len()).iter().map(|&axis| shape(0)[axis]).collect())
            }
            Primitive::Concat { axis } => {
                let total =
                    inputs.iter().fold(0usize, |total, input| total.saturating_add(input.shape()[*axis]));
                (dtype(), with_size(shape(0), *axis, total))
            }
            Primitive::Gather { axis } => {
                (dtype(), join(&[&shape(0)[..*axis], shape(1), &shape(0)[axis + inputs.len() - 1..]]))
            }
            Primitive::NonZero { count } => (DType::I64, smallvec![*count, shape(0).len()]),
            Primitive::TopK { k, .. } => (DType::I64, with_last(*k)),
            Primitive::ArgExtreme { .. } => (DType::I64, with_last(1)),
            Primitive::Partition { .. } => (DType::I64, shape(0).into()),
            Primitive::MatMul | Primitive::BlockMatMul { .. } => (dtype(), with_last(width(1))),
            Primitive::MatMulTopK { k, .. } => {
                return [dtype(), DType::I64]
                    .into_iter()
                    .map(|dtype| checked((dtype, with_last(*k))))
                    .collect();
            }
            Primitive::Convolution(op) => match op.wanted {
                Term::Input => {
                    followed_by(&[shape(1)[0], shape(0)[1] * op.groups], &op.slides, |each| each.len)
                }
                Term::Weight => {
                    followed_by(&[shape(1)[1], shape(0)[1] / op.groups], &op.slides, |each| each.size)
                }
                Term::Output => followed_by(&[shape(0)[0], shape(1)[0]], &op.slides, |each| each.places),
            },
            Primitive::Pool(op) => followed_by(planes(&op.slides), &op.slides, |each| each.places),
            Primitive::Unpool(op) => followed_by(planes(&op.slides), &op.slides, |each| each.len),
            Primitive::GatherMatMul => {
                (dtype(), join(&[shape(2), &[shape(0)[shape(0).len() - 2], width(1)]]))
            }
            Primitive::SparseMatMul { rows } => (inputs[3].dtype(), smallvec![*rows, width(3)]),
            Primitive::Factor(factor) => {
                let shapes = factor.result_shapes(shape(0)[1], width(0), width(inputs.len() - 1));
                return shapes.iter().map(|own| checked((dtype(), join(&[&shape(0)[..1], own])))).collect();
            }
            Primitive::QuantizedMatMul { how, transposed } => {
                let rows = |input: usize| shape(input)[shape(input).len() - 2];
                let columns = if *transposed { rows(1) } else { width(1) * how.per_word() };
                (dtype(), join(&[if inputs.len() > 4 { shape(4) } else { &[] }, &[rows(0), columns]]))
            }
            Primitive::Fft { .. } => (DType::C64, shape(0).into()),
            Primitive::RealFft { len, inverse: false } => (DType::C64, with_last(len / 2 + 1)),
            Primitive::RealFft { len, inverse: true } => (DType::F32, with_last(*len)),
            Primitive::Resample { axis } => (inputs[2].dtype(), with_size(shape(0), *axis, shape(1)[0])),
            Primitive::Recurrence(gates) => {
                let each_step = [width(1), (gates.count() + 1) * width(1)].map(with_last);
                let last = inputs.get(4).map(|memory| memory.shape().into());
                return each_step.into_iter().chain(last).map(|shape| checked((dtype(), shape))).collect();
            }
            Primitive::RecurrenceGradients(gates) => {
                let (of_gates, of_state) = (with_last(shape(1)[0]), Dims::from_slice(&shape(0)[1..]));
                let last = if *gates == crate::Gates::Lstm { of_state.clone() } else { of_gates.clone() };
                return [of_gates, of_state, last]
                    .into_iter()
                    .map(|shape| checked((dtype(), shape)))
                    .collect();
            }
            Primitive::Linear(op) => (op.dtype, with_last(shape(1)[0])),
            Primitive::NormalizeGradients { .. } => {
                let shapes = [shape(0).into(), smallvec![width(0)], smallvec![width(0)]];
                return shapes.into_iter().map(|shape| checked((dtype().compute(), shape))).collect();
            }
            Primitive::Moments => return [channels(), channels()].into_iter().map(checked).collect(),
            Primitive::BatchNormGradients { .. } => {
                return [(dtype(), shape(0).into()), channels(), channels()]
                    .into_iter()
                    .map(checked)
                    .collect();
            }
            Primitive::AttentionGradients(_) => {
                let by_token = |input| [0, 2, 1, 3].into_iter().map(|axis| shape(input)[axis]).collect();
                return (1..4).map(|input| checked((dtype().compute(), by_token(input)))).collect();
            }
            Primitive::Attention(_) => {
                (dtype(), smallvec![shape(0)[0], shape(0)[2], shape(0)[1], shape(2)[3]])
            }
            Primitive::WiredProduct { wiring, .. } => (inputs[1].dtype(), with_last(wiring.outputs)),
            Primitive::Synapses(wiring) => (DType::F32, smallvec![wiring.lines().0, wiring.lines().1]),
            Primitive::SliceUpdate(_)
            | Primitive::Scatter { .. }
            | Primitive::Move(_)
            | Primitive::StopGradient
            | Primitive::Require(..)
            | Primitive::RunningProductGradient
            | Primitive::Sort { .. }
            | Primitive::Rope(_)
            | Primitive::BatchNorm { .. }
            | Primitive::Softmax { .. }
            | Primitive::Normalize { .. } => (dtype(), shape(0).into()),
        };
        Ok(SmallVec::from_buf([checked(only)?]))
    }
}

impl ViewOp {
    pub fn shape(&self, input: &[usize]) -> Dims {
        match self {
            ViewOp::Reshape(shape) | ViewOp::Broadcast(shape) | ViewOp::Walk { shape, .. } => shape.clone(),
            ViewOp::Permute(axes) => axes.iter().map(|&axis| input[axis]).collect(),
            ViewOp::Slice(spans) => spans.iter().map(|span| span.len).collect(),
        }
    }
}

impl Law {
    fn dtype(self) -> DType {
        match self {
            Law::Uniform(dtype) | Law::Normal(dtype) => dtype,
            Law::Below(_) => DType::I64,
            Law::AtLeast(_) => DType::Bool,
            Law::Poisson | Law::Gamma | Law::Binomial => DType::F64,
        }
    }
}
