//! The primitives that every operation is built from. Their arguments are already checked and resolved.

use crate::{
    BinaryOp, ConvolutionOp, DType, Dims, Epilogue, Place, PoolOp, Scalar, Span, Strides, UnaryOp, Wiring,
};
use smallvec::SmallVec;

pub type Spans = SmallVec<[Span; 2]>;

/// One step of computation. It has one result, unless it lists several.
#[derive(Clone, Debug, PartialEq)]
pub enum Primitive {
    /// Another layout over the input's storage.
    View(ViewOp),
    /// No inputs: one value everywhere.
    Fill { value: Scalar, dtype: DType, shape: Dims },
    /// No inputs: evenly spaced values, converted to a dtype.
    Iota { len: usize, ramp: Ramp, dtype: DType },
    /// Counter-based draws of `shape` for each key. Inputs: uint64 keys as `(..., 2)`, then the law's float64
    /// parameters, which have the result's shape.
    Random { law: Law, shape: Dims },
    /// The same values in another place.
    Move(Place),
    /// The input itself, as a constant to derivatives.
    StopGradient,
    /// The input itself, if its values meet a requirement of the named operation.
    Require(&'static str, Requirement),
    /// The same bytes as another dtype, along the last axis.
    Bitcast(DType),
    /// A copy in the given dtype. It is row-major if that is the input's own.
    Cast(DType),
    /// The input is converted to the dtype first.
    Unary(UnaryOp, DType),
    /// Both inputs are broadcast and converted to the dtype first.
    Binary(BinaryOp, DType),
    /// Inputs: a boolean condition, the values where it holds, the values elsewhere. All broadcast.
    Select(DType),
    /// Folds the (sorted) axes away, accumulating in the dtype's compute type.
    Reduce { op: Reduction, axes: Dims, dtype: DType },
    /// Running folds along an axis, in the dtype's compute type.
    Scan { op: ReduceOp, axis: usize, reverse: bool, inclusive: bool, dtype: DType },
    /// Joins inputs of one dtype.
    Concat { axis: usize },
    /// The cotangent of an inclusive running product along the last axis. Inputs: its real factors, and the cotangent
    /// of its result, in the same shape and dtype.
    RunningProductGradient,
    /// Inputs: an array, and values of the spans' shape that replace its elements there.
    SliceUpdate(Spans),
    /// Inputs: an array, then int64 indices of one shape for its axes from `axis` on. That shape replaces
    /// those axes.
    Gather { axis: usize },
    /// Inputs: an array, updates shaped like the matching [`Primitive::Gather`], then its indices. Updates
    /// replace elements (the last one wins) or are folded into them.
    Scatter { axis: usize, fold: Option<ReduceOp> },
    /// The int64 coordinates, as `(count, rank)`, of the `count` true elements of a boolean array.
    NonZero { count: usize },
    /// The int64 positions of the first `k` elements along the last axis, in order. NaN is the largest value,
    /// and ties go to the lowest position.
    TopK { k: usize, largest: bool },
    /// The int64 position of the first largest or smallest element along the last axis, or of the first NaN.
    ArgExtreme { largest: bool },
    /// The int64 positions along the last axis, ordered only so far that `kth` is in its sorted place.
    Partition { kth: usize },
    /// The values along the last axis, rising. If any `places` are given, only those are sure to hold their values, with
    /// the others on the right sides of them. That order has no derivative.
    Sort { places: Dims },
    /// `(..., m, k)` times `(..., k, n)`, with equal leading axes.
    MatMul,
    /// Inputs: two float matrices. Results: the first `k` values in each row of their product, and their int64 columns.
    MatMulTopK { k: usize, largest: bool },
    /// Inputs: the two other terms, in order, then the epilogue's operands.
    Convolution(ConvolutionOp),
    /// Over the trailing axes. Padding never counts.
    Pool(PoolOp),
    /// The vjp of [`Primitive::Pool`]. Inputs: the cotangent, then for a maximum that primitive's input and result.
    Unpool(PoolOp),
    /// Inputs: `(..., m, k)`, `(..., k, n)`, then for each the int64 row-major indices of the matrices to
    /// multiply. The indices have one shape, which leads the result's.
    GatherMatMul,
    /// Inputs: those of [`Primitive::MatMul`], then `(..., row blocks, column blocks, inner blocks)` weights for
    /// the products of square blocks. A product whose weight is zero is skipped.
    BlockMatMul { block: usize },
    /// Inputs: the int64 rows, int64 columns and values of a sparse matrix's entries, then a dense matrix.
    SparseMatMul { rows: usize },
    /// Inputs: `(batch, m, n)`, and for a solve `(batch, m, count)`, in a compute type. Results: a batch of each of
    /// [`Factor::result_shapes`].
    Factor(Factor),
    /// Along the last axis of complex64 or float32 values, times a scale.
    Fft { inverse: bool, scale: f64 },
    /// Along the last axis, from `len` float32 values to their frequencies from 0 up, or back with scaling. The length is
    /// even.
    RealFft { len: usize, inverse: bool },
    /// Inputs: an array, then the int64 positions along its axis that each result sums, and their float weights, both as
    /// `(results, taps)`. The result has the weights' dtype.
    Resample { axis: usize },
    /// Inputs, in one compute type: `(steps, batch, gates × size)` projected inputs, the state's weight and bias, and the
    /// first states. Results: every step's hidden state, what [`Gates`] says is kept of each, and an LSTM's last memory.
    Recurrence(Gates),
    /// Inputs: the cotangent of the hidden states, the weight and what was kept, then a GRU's state before each step, or an
    /// LSTM's first memory and the cotangent of its last. Results: the gradients of the projected inputs and of the first
    /// state, then that of a GRU's products with its state, or of an LSTM's first memory.
    RecurrenceGradients(Gates),
    /// Inputs: `(m, k)` rows, then a matrix's codes, scales and biases. With the two sets of indices of
    /// [`Primitive::GatherMatMul`] after those, all may have leading axes. Never float64, and `k` is above zero.
    QuantizedMatMul { how: Quantization, transposed: bool },
    /// Inputs: `(m, k)` rows, an `(n, k)` weight, its `(n)` scales if flagged, then the epilogue's operands.
    Linear(LinearOp),
    /// Inputs: `(..., tokens, features)`, and the float64 positions that each pair takes to turn by a radian.
    Rope(RopeOp),
    /// Along the last axis.
    Softmax { log: bool },
    /// Inputs: an array, then a scale and a shift for its last axis if flagged. The mean is removed only if
    /// `centered`, which is what separates layer norm from RMS norm.
    Normalize { centered: bool, epsilon: f64, scale: bool, shift: bool },
    /// The vjp of that, in a compute type. Inputs: an array that is not empty, the cotangent and any scale. Results: the
    /// gradients of the array, a scale and a shift.
    NormalizeGradients { centered: bool, epsilon: f64 },
    /// Results: the mean and the standard deviation of each channel of `(batch, channels, places)`.
    Moments,
    /// Inputs: `(batch, channels, places)`, then each channel's scale, shift, mean and variance. If `own_moments`,
    /// the last two are the [`Primitive::Moments`] of the first, and derivatives follow them there.
    BatchNorm { epsilon: f64, own_moments: bool },
    /// The vjp of that with `own_moments`. Inputs: the array, the cotangent, the scales, means and deviations.
    /// Results: the gradients of the array, the scales and the shifts.
    BatchNormGradients { epsilon: f64 },
    /// Inputs: queries, keys and values as `(batch, heads, tokens, width)`, then optionally an additive mask of
    /// the scores' shape. The result is `(batch, tokens, heads, width)`.
    Attention(AttentionOp),
    /// The vjp of that, in a compute type. Inputs: the cotangent, then those of the attention, of which none is empty.
    /// Results: the gradients of the queries, the keys and the values, each as `(batch, tokens, heads, width)`.
    AttentionGradients(AttentionOp),
    /// Inputs: vectors along the last axis, then the rank-0 offset and scale of the weights, in float32 or float64.
    /// With `events`, every value but zero counts as 1.
    WiredProduct { wiring: Wiring, events: bool },
    /// No inputs: the float32 noise of each of [`Wiring::lines`], with NaN where there is no synapse.
    Synapses(Wiring),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ViewOp {
    Reshape(Dims),
    Permute(Dims),
    Broadcast(Dims),
    Slice(Spans),
    /// Diagonals, windows and raw strides: from the index `start`, one step along each new axis moves the input's
    /// index by that axis's `steps`.
    Walk {
        start: Dims,
        shape: Dims,
        steps: Vec<Strides>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// Indices that are not NaN.
    Numbers,
    /// int64 indices from `lowest` up to the size of their axis.
    Indices { lowest: i64, size: usize },
    /// Holds what a value stands for.
    NotNegative(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gates {
    /// Reset, update and new. Kept are their values, and the state's term of the last.
    Gru,
    /// Input, forget, cell and output. Kept are their values, and the memory.
    Lstm,
}

impl Gates {
    pub const fn count(self) -> usize {
        if matches!(self, Gates::Gru) { 3 } else { 4 }
    }
}

/// A distribution. Those with parameters give float64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Law {
    /// From 0 up to 1, in float32 or float64.
    Uniform(DType),
    /// With mean 0 and variance 1, in float32 or float64.
    Normal(DType),
    /// int64 values below this bound.
    Below(u64),
    /// Booleans: whether 32 random bits are at least this. Four elements share one draw.
    AtLeast(u32),
    /// Parameter: the mean.
    Poisson,
    /// Parameter: the shape. The scale is 1.
    Gamma,
    /// Parameters: the number of trials and their probability.
    Binomial,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    Solve,
    Determinant,
    Cholesky,
    Qr,
    Svd { full: bool },
    Eigh,
}

impl Factor {
    pub const fn name(self) -> &'static str {
        match self {
            Factor::Solve => "solve",
            Factor::Determinant => "det",
            Factor::Cholesky => "cholesky",
            Factor::Qr => "qr",
            Factor::Svd { .. } => "svd",
            Factor::Eigh => "eigh",
        }
    }

    /// The shape of each result for an `(m, n)` matrix and `count` right-hand sides.
    pub fn result_shapes(self, m: usize, n: usize, count: usize) -> Vec<Vec<usize>> {
        let k = m.min(n);
        match self {
            Factor::Solve => vec![vec![m, count]],
            Factor::Determinant => vec![vec![]],
            Factor::Cholesky => vec![vec![m, m]],
            Factor::Qr => vec![vec![m, k], vec![k, n]],
            Factor::Svd { full: true } => vec![vec![m, m], vec![k], vec![n, n]],
            Factor::Svd { full: false } => vec![vec![m, k], vec![k], vec![k, n]],
            Factor::Eigh => vec![vec![m], vec![m, m]],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReduceOp {
    Sum,
    Prod,
    Max,
    Min,
}

impl ReduceOp {
    pub const fn name(self) -> &'static str {
        match self {
            ReduceOp::Sum => "sum",
            ReduceOp::Prod => "prod",
            ReduceOp::Max => "max",
            ReduceOp::Min => "min",
        }
    }
}

/// What a [`Primitive::Reduce`] makes of the elements. The means are of real floats, and do not overflow or underflow
/// on the way to a result that fits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Fold(ReduceOp),
    /// The sum over `count`.
    Mean {
        count: f64,
    },
    /// The sum of squares over `count`, or the root of that.
    MeanSquare {
        count: f64,
        root: bool,
    },
}

impl Reduction {
    pub const fn name(self) -> &'static str {
        match self {
            Reduction::Fold(op) => op.name(),
            Reduction::Mean { .. } => "mean",
            Reduction::MeanSquare { root: true, .. } => "norm",
            Reduction::MeanSquare { root: false, .. } => "var",
        }
    }
}

impl From<ReduceOp> for Reduction {
    fn from(op: ReduceOp) -> Reduction {
        Reduction::Fold(op)
    }
}

/// Codes of `bits` bits, of which every `group` in a row share a scale and a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantization {
    pub group: usize,
    pub bits: usize,
}

impl Quantization {
    pub fn per_word(self) -> usize {
        32 / self.bits
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LinearOp {
    /// Whether the weight is int8 with a scale for each row. The input's rows are then rounded to bytes.
    pub scales: bool,
    pub epilogue: Epilogue,
    pub dtype: DType,
}

impl LinearOp {
    /// Splits the inputs after the weight into its scales and the epilogue's operands.
    pub fn split<'a, T>(&self, rest: &'a [T]) -> (Option<&'a T>, &'a [T]) {
        let (scales, operands) = rest.split_at(self.scales.into());
        (scales.first(), operands)
    }

    /// Whether an input has a row for each of the result. The others serve every row.
    pub fn has_rows(&self, input: usize) -> bool {
        let operand = input.checked_sub(2 + usize::from(self.scales));
        input == 0 || operand.is_some_and(|operand| self.epilogue.is_residual(operand))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RopeOp {
    /// Pairs neighbouring features, instead of the first half with the second.
    pub traditional: bool,
    /// Token `i` is at `(offset + i) × scale`.
    pub offset: f64,
    pub scale: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AttentionOp {
    pub scale: f64,
    /// Each query sees the keys up to its own position, with the last query aligned to the last key.
    pub causal: bool,
    /// Lengths of the sequences that lie end to end along the token axis. They do not see each other.
    pub sequence_lengths: Option<Vec<usize>>,
}

/// A first value and a step. Each value is `position × step + first`, with both steps in that type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ramp {
    Whole([i64; 2]),
    Real([f64; 2]),
}

impl Ramp {
    pub const POSITIONS: Ramp = Ramp::Whole([0, 1]);
}

impl Primitive {
    #[inline]
    pub fn name(&self) -> &'static str {
        match self {
            Primitive::View(ViewOp::Reshape(_)) => "reshape",
            Primitive::View(ViewOp::Permute(_)) => "transpose",
            Primitive::View(ViewOp::Broadcast(_)) => "broadcast",
            Primitive::View(ViewOp::Slice(_)) => "slice",
            Primitive::View(ViewOp::Walk { .. }) => "asStrided",
            Primitive::Random { .. } => "random",
            Primitive::Move(_) => "toDevice",
            Primitive::StopGradient => "stopGradient",
            Primitive::Require(op, _) => op,
            Primitive::Bitcast(_) => "view",
            Primitive::Scan { .. } => "scan",
            Primitive::ArgExtreme { largest: true } => "argMax",
            Primitive::ArgExtreme { largest: false } => "argMin",
            Primitive::Partition { .. } => "partition",
            Primitive::RunningProductGradient => "cumProd",
            Primitive::Sort { .. } => "sort",
            Primitive::MatMulTopK { .. } => "matMulTopK",
            Primitive::Convolution(_) => "convolution",
            Primitive::Pool(_) | Primitive::Unpool(_) => "pool",
            Primitive::GatherMatMul => "gatherMm",
            Primitive::BlockMatMul { .. } => "blockMaskedMm",
            Primitive::SparseMatMul { .. } => "matmul",
            Primitive::Factor(factor) => factor.name(),
            Primitive::Fft { .. } => "fft",
            Primitive::RealFft { inverse: false, .. } => "rfft",
            Primitive::RealFft { inverse: true, .. } => "irfft",
            Primitive::Resample { .. } => "resize",
            Primitive::Recurrence(Gates::Gru) | Primitive::RecurrenceGradients(Gates::Gru) => "gru",
            Primitive::Recurrence(Gates::Lstm) | Primitive::RecurrenceGradients(Gates::Lstm) => "lstm",
            Primitive::Fill { .. } => "full",
            Primitive::Iota { .. } => "arange",
            Primitive::Cast(_) => "toType",
            Primitive::Unary(op, _) => op.name(),
            Primitive::Binary(op, _) => op.name(),
            Primitive::Select(_) => "where",
            Primitive::Reduce { op, .. } => op.name(),
            Primitive::Concat { .. } => "concat",
            Primitive::SliceUpdate(_) => "sliceUpdate",
            Primitive::Gather { .. } => "gather",
            Primitive::Scatter { .. } => "scatter",
            Primitive::NonZero { .. } => "nonzero",
            Primitive::TopK { .. } => "topK",
            Primitive::MatMul => "matmul",
            Primitive::QuantizedMatMul { .. } => "quantizedMatMul",
            Primitive::Linear(LinearOp { scales: true, .. }) => "int8Linear",
            Primitive::Linear(_) => "linear",
            Primitive::Rope(_) => "rope",
            Primitive::Softmax { .. } => "softmax",
            Primitive::Normalize { .. } | Primitive::NormalizeGradients { .. } => "normalize",
            Primitive::Moments | Primitive::BatchNorm { .. } | Primitive::BatchNormGradients { .. } => {
                "batchNorm"
            }
            Primitive::Attention(_) | Primitive::AttentionGradients(_) => "attention",
            Primitive::WiredProduct { events: true, .. } => "multiplyEvents",
            Primitive::WiredProduct { events: false, .. } => "multiply",
            Primitive::Synapses(_) => "toDense",
        }
    }
}
