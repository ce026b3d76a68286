//! Attention and rotary embeddings: the standard operators, and what a rewrite finds.

use super::*;
use corten::ops::{Over, add, binary, cast, matmul, mul, select, sub};
use corten::{BinaryOp, DType, ReduceOp, UnaryOp};

/// `(batch, tokens, heads × width)` to `(batch, heads, tokens, width)`.
pub(super) fn split_heads(x: &Tensor, heads: usize) -> Result<Tensor> {
    if x.rank() == 4 {
        return Ok(x.clone());
    }
    let [batch, tokens, hidden] = sizes(x)?;
    need!(heads > 0, "needs the number of heads for {}", Tuple(x.shape()));
    ops::swap_axes(&shaped(x, &[batch, tokens, heads, hidden / heads])?, 1, 2)
}

pub(super) fn merge_heads(x: &Tensor) -> Result<Tensor> {
    ops::flatten(&ops::swap_axes(x, 1, 2)?, 2, 3)
}

pub(super) fn after_past(past: Option<Tensor>, new: Tensor) -> Result<Tensor> {
    past.map_or(Ok(new.clone()), |past| ops::concat(&[past, new], 2))
}

/// The sum of what is added to the scores.
#[derive(Default)]
pub(super) struct Bias(pub Option<Tensor>);

impl Bias {
    pub fn add(&mut self, term: Tensor) -> Result<()> {
        self.0 = Some(self.0.as_ref().map_or(Ok(term.clone()), |so_far| add(so_far, &term))?);
        Ok(())
    }

    pub fn keep(&mut self, allowed: &Tensor, otherwise: f64) -> Result<()> {
        self.add(select(allowed, &Tensor::scalar(0, DType::F32)?, otherwise)?)
    }

    /// Keeps the keys within these distances behind and ahead of each query. The offset is the first query's position,
    /// for all examples or for each.
    pub fn window(
        &mut self,
        c: &Call,
        [queries, keys]: [usize; 2],
        offset: &Tensor,
        [behind, ahead]: [Option<i64>; 2],
    ) -> Result<()> {
        let positions = add(&along(&c.iota(queries)?, 0, 2)?, &along(offset, 0, 4)?)?;
        for (op, reach) in [(BinaryOp::Gte, behind.map(|reach| -reach)), (BinaryOp::Lte, ahead)] {
            if let Some(reach) = reach {
                self.keep(&binary(op, &c.iota(keys)?, &add(&positions, reach)?)?, f64::NEG_INFINITY)?;
            }
        }
        Ok(())
    }

    /// Keeps the first few keys of each example.
    pub fn lengths(&mut self, c: &Call, keys: usize, lengths: &Tensor, otherwise: f64) -> Result<()> {
        self.keep(&binary(BinaryOp::Lt, &c.iota(keys)?, &along(lengths, 0, 4)?)?, otherwise)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Scoring {
    pub scale: Option<f64>,
    /// Scores pass through a tanh that reaches this, if it is positive.
    pub cap: f64,
    /// With the last query at the last key.
    pub is_causal: bool,
}

impl Scoring {
    pub fn attend(self, [queries, keys, values]: [&Tensor; 3], bias: &Bias) -> Result<Tensor> {
        if self.cap > 0.0 {
            return Ok(self.in_steps([queries, keys, values], bias, None)?.0);
        }
        let how = ops::Attention {
            scale: self.scale,
            mask: bias.0.as_ref(),
            causal: self.is_causal,
            ..Default::default()
        };
        ops::attention(queries, keys, values, how)
    }

    /// Also gives the scores: plain, capped, with the bias, and after the softmax. The bias must hold what is causal.
    fn in_steps(
        self,
        [queries, keys, values]: [&Tensor; 3],
        bias: &Bias,
        softmax_in: Option<DType>,
    ) -> Result<(Tensor, [Tensor; 4])> {
        let ([_, heads, _, width], dtype) = (sizes(queries)?, queries.dtype());
        let wide = |x: &Tensor| {
            ops::Repetition::Repeat.along(
                &cast(x, dtype.compute())?,
                (heads / sizes::<4>(x)?[1].max(1)) as i64,
                Some(1),
            )
        };
        let plain = mul(
            &matmul(&wide(queries)?, &ops::swap_axes(&wide(keys)?, 2, 3)?)?,
            self.scale.unwrap_or((width as f64).sqrt().recip()),
        )?;
        let capped = if self.cap > 0.0 {
            mul(&ops::unary(UnaryOp::Tanh, &ops::div(&plain, self.cap)?)?, self.cap)?
        } else {
            plain.clone()
        };
        let biased = bias.0.as_ref().map_or(Ok(capped.clone()), |bias| add(&capped, bias))?;
        let largest = ops::reduce(corten::ReduceOp::Max, &biased, ops::Over::axes(&[-1]).kept())?;
        let sees = binary(BinaryOp::Neq, &largest, f64::NEG_INFINITY)?;
        let weights = ops::softmax(
            &cast(&select(&sees, &biased, 0)?, softmax_in.unwrap_or(biased.dtype()))?,
            &[-1],
            false,
        )?;
        let weights = cast(&select(&sees, &weights, 0)?, dtype.compute())?;
        Ok((cast(&matmul(&weights, &wide(values)?)?, dtype)?, [plain, capped, biased, weights]))
    }
}

fn standard(b: &Build) -> Result<Kernel> {
    let [query_heads, key_heads] = ["q_num_heads", "kv_num_heads"].map(|name| count(b.int(name, 0), name));
    let (query_heads, key_heads, is_causal) = (query_heads?, key_heads?, b.flag("is_causal"));
    let scoring = Scoring { scale: b.maybe_float("scale"), cap: b.float("softcap", 0.0), is_causal: false };
    let [behind, ahead] =
        ["left_window_size", "right_window_size"].map(|name| b.maybe_int(name).filter(|&reach| reach >= 0));
    let (stage, softmax_in, gives_scores) =
        (b.int("qk_matmul_output_mode", 0), b.dtype("softmax_precision")?, b.gives(3));
    need!((0..4).contains(&stage), "qk_matmul_output_mode={stage} is not supported");
    let is_stepwise = gives_scores || scoring.cap > 0.0 || softmax_in == Some(DType::F64);
    Ok(many(move |c| {
        let queries = split_heads(&c.input(0)?, query_heads)?;
        let (new_keys, new_values) =
            (split_heads(&c.input(1)?, key_heads)?, split_heads(&c.input(2)?, key_heads)?);
        let (keys, values) =
            (after_past(c.optional(4)?, new_keys.clone())?, after_past(c.optional(5)?, new_values)?);
        let (counts, lengths, mut bias) =
            ([queries.shape()[2], keys.shape()[2]], c.optional(6)?, Bias::default());
        if let Some(mask) = c.optional(3)? {
            if mask.dtype() == DType::Bool {
                bias.keep(&mask, f64::NEG_INFINITY)?
            } else {
                bias.add(mask.clone())?
            }
            let lacking = counts[1].saturating_sub(mask.shape().last().copied().unwrap_or(counts[1]));
            if let Some(own) = bias.0.as_mut().filter(|_| lacking > 0) {
                *own =
                    ops::pad(own, &[[0, lacking as i64]], ops::Padding::Constant(f64::NEG_INFINITY.into()))?;
            }
        }
        let past = counts[1] - new_keys.shape()[2];
        let is_aligned = is_causal && !is_stepwise && lengths.is_none() && past + counts[0] == counts[1];
        let ahead = if is_causal { (!is_aligned).then_some(0) } else { ahead };
        if behind.or(ahead).is_some() {
            let offset = lengths
                .as_ref()
                .map_or(Tensor::scalar(past as i64, DType::I64), |own| sub(own, counts[0] as i64))?;
            bias.window(c, counts, &offset, [behind, ahead])?;
        }
        lengths.map_or(Ok(()), |own| bias.lengths(c, counts[1], &own, f64::NEG_INFINITY))?;
        let (output, scores) = if is_stepwise {
            let (output, stages) = scoring.in_steps([&queries, &keys, &values], &bias, softmax_in)?;
            (output, Some(cast(&stages[stage as usize], queries.dtype())?))
        } else {
            (Scoring { is_causal: is_aligned, ..scoring }.attend([&queries, &keys, &values], &bias)?, None)
        };
        let output = if c.input(0)?.rank() == 3 { merge_heads(&output)? } else { output };
        Ok([output, keys, values].into_iter().chain(scores).collect())
    }))
}

/// The inputs are the queries, the transposed keys, the values, and one for each step that the attribute `then` names.
fn found(b: &Build) -> Result<Kernel> {
    let (steps, axis, is_flat) = (b.needed("then", Build::texts)?, b.int("axis", -1), b.flag("flat"));
    let is_guarded = b.flag("guarded");
    Ok(one(move |c| {
        let ([queries, keys, values], mut scale, mut bias) = (c.inputs()?, 1.0, Bias::default());
        let mut factor = None;
        for (at, step) in (3..).zip(&steps) {
            let operand = c.input(at)?;
            match &**step {
                "Mul" | "Div" => {
                    need!(operand.size() == 1, "a scale of {} is no number", Tuple(operand.shape()));
                    let own =
                        if step == "Div" { ops::unary(UnaryOp::Reciprocal, &operand)? } else { operand };
                    if own.is_traced() {
                        factor = Some(mul(factor.as_ref().unwrap_or(&queries), &shaped(&own, &[])?)?);
                    } else {
                        scale *= own.item()?.to::<f64>();
                    }
                }
                _ => bias.add(operand)?,
            }
        }
        let (queries, rank) = (factor.unwrap_or(queries), values.rank());
        let leading = |x: &Tensor| {
            x.rank() == rank
                && rank > 2
                && x.size() > 0
                && x.shape()[..rank - 2] == values.shape()[..rank - 2]
        };
        let fills = |own: &Tensor| {
            let scores = corten::shape::with_size(queries.shape(), rank - 1, keys.shape()[rank - 1]);
            corten::shape::check_broadcasts_to(crate::OP, own.shape(), &scores).is_ok()
        };
        if leading(&queries)
            && leading(&keys)
            && axis_of(&queries, axis)? == rank - 1
            && bias.0.as_ref().is_none_or(fills)
        {
            let result = Scoring { scale: Some(scale), ..Scoring::default() }
                .attend([&queries, &ops::swap_axes(&keys, -1, -2)?, &values], &bias)?;
            return with_the_graphs_nans(result, &values, &bias, is_guarded);
        }
        let mut scores = Bias(Some(mul(&matmul(&queries, &keys)?, scale)?));
        bias.0.map_or(Ok(()), |own| scores.add(own))?;
        let weights = reductions::over_axis(&scores.0.expect("just given"), axis, is_flat, |x, axis| {
            ops::softmax(x, &[axis], false)
        })?;
        let weights = if is_guarded { ops::nan_to_num(&weights, 0.0, None, None)? } else { weights };
        matmul(&cast(&weights, values.dtype())?, &values)
    }))
}

/// The kernel keeps NaN, which a guard would not, and gives zeros to a query that sees no key, as only a guard would.
fn with_the_graphs_nans(result: Tensor, values: &Tensor, bias: &Bias, is_guarded: bool) -> Result<Tensor> {
    // Looking first saves the CPU a pass. A GPU would have to wait, and a transform may have no values to look at.
    let may_hold = |x: &Tensor, test: fn(f64) -> bool| {
        let can_look = !result.is_traced() && result.device() == corten::Device::Cpu;
        Ok::<bool, corten::Error>(!can_look || test(ops::reduce(ReduceOp::Max, x, Over::ALL)?.item()?.to()))
    };
    match &bias.0 {
        _ if is_guarded && may_hold(&result, f64::is_nan)? => {
            let unweighted = ops::sum(&mul(&ops::stop_gradient(values)?, 0)?, Over::axes(&[-2]).kept())?;
            ops::select(&ops::unary(UnaryOp::IsNan, &result)?, &cast(&unweighted, result.dtype())?, &result)
        }
        Some(mask) if !is_guarded => {
            let best = ops::reduce(ReduceOp::Max, &ops::at_least(mask, 1)?, Over::axes(&[-1]).kept())?;
            let is_blind = ops::binary(BinaryOp::Eq, &best, f64::NEG_INFINITY)?;
            if may_hold(&is_blind, |any| any != 0.0)? {
                select(&is_blind, &Tensor::scalar(f64::NAN, result.dtype())?, &result)
            } else {
                Ok(result)
            }
        }
        _ => Ok(result),
    }
}

/// Turns pairs among the leading features of `(batch, heads, tokens, width)`. The waves are `(batch, tokens, pairs)`.
pub(super) fn rotated(x: &Tensor, waves: [Tensor; 2], is_interleaved: bool) -> Result<Tensor> {
    let ([.., width], [cos, sin]) = (sizes::<4>(x)?, waves.map(|wave| ops::expand_dims(&wave, &[-3])));
    let (cos, sin) = (cos?, sin?);
    let pairs = cos.shape()[cos.rank() - 1];
    let (shape, axis) = if is_interleaved { ([pairs, 2], 4) } else { ([2, pairs], 3) };
    let turning = shaped(&part(x, 3, 0, 2 * pairs)?, &[&x.shape()[..3], &shape].concat())?;
    let (first, second) = (pick(&turning, axis, 0)?, pick(&turning, axis, 1)?);
    let turned =
        [sub(&mul(&first, &cos)?, &mul(&second, &sin)?)?, add(&mul(&first, &sin)?, &mul(&second, &cos)?)?];
    let turned = ops::flatten(&ops::stack(&turned, axis as i64)?, 3, 4)?;
    if 2 * pairs == width { Ok(turned) } else { ops::concat(&[turned, part(x, 3, 2 * pairs, width)?], 3) }
}

/// The cosines and sines at two inputs, for some positions.
pub(super) fn waves(c: &Call, first: usize, positions: Option<&Tensor>) -> Result<[Tensor; 2]> {
    let wave = |at| positions.map_or(c.input(at), |own| ops::take(&c.input(at)?, own, Some(0)));
    Ok([wave(first)?, wave(first + 1)?])
}

fn rotary(b: &Build) -> Result<Kernel> {
    let (heads, is_interleaved, turning) =
        (count(b.int("num_heads", 0), "num_heads")?, b.flag("interleaved"), b.int("rotary_embedding_dim", 0));
    let is_standard = b.op() == "RotaryEmbedding";
    b.only("is_packed_batching", 0)?;
    need!(b.float("scale", 1.0) == 1.0, "a scale is not supported");
    Ok(one(move |c| {
        let (x, mut positions) = (c.input(0)?, c.optional(if is_standard { 3 } else { 1 })?);
        let (first, cache) = if is_standard { (1, c.input(1)?) } else { (2, c.input(2)?) };
        let pairs = cache.shape()[axis_of(&cache, -1)?];
        need!(
            turning == 0 || turning == 2 * pairs as i64,
            "a cache of {} does not fit {turning} features",
            Tuple(cache.shape())
        );
        let split = split_heads(
            &x,
            if heads > 0 { heads } else { x.shape()[axis_of(&x, -1)?] / (2 * pairs).max(1) },
        )?;
        if let Some(start) = positions.as_mut().filter(|own| !is_standard && own.size() == 1) {
            *start = add(&c.iota(split.shape()[2])?, &*start)?;
        }
        let result = rotated(&split, waves(c, first, positions.as_ref())?, is_interleaved)?;
        if x.rank() == 3 { merge_heads(&result) } else { Ok(result) }
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "Attention" => standard(b)?,
        "corten.Attention" => found(b)?,
        "RotaryEmbedding" | "com.microsoft.RotaryEmbedding" => rotary(b)?,
        _ => return Ok(None),
    }))
}
