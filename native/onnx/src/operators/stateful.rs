//! Layers that carry a state of fixed size from token to token.

use super::attention::{merge_heads, split_heads};
use super::*;
use corten::ops::{add, cast, matmul, mul};
use corten::{DType, UnaryOp};

fn linear_attention(b: &Build) -> Result<Kernel> {
    b.ignore(&["chunk_size"]);
    let rules = [
        ("gated_delta", (true, true)),
        ("linear", (false, false)),
        ("gated", (true, false)),
        ("delta", (false, true)),
    ];
    let ((is_gated, corrects), scale) = (b.choice("update_rule", &rules)?, b.float("scale", 0.0));
    let (query_heads, key_heads, gives_all) =
        (b.positive("q_num_heads")?, b.positive("kv_num_heads")?, b.gives(2));
    let heads = count(b.int("v_num_heads", 0), "v_num_heads")?.max(key_heads);
    need!(
        b.has_input(4) == is_gated && b.has_input(5) == corrects,
        "its decay and beta do not fit its update_rule"
    );
    Ok(many(move |c| {
        let split = |at, own| split_heads(&cast(&c.input(at)?, DType::F32)?, own);
        let shared = |x: Tensor| ops::Repetition::Repeat.along(&x, (heads / key_heads) as i64, Some(1));
        let (queries, keys, values) =
            (shared(split(0, query_heads)?)?, shared(split(1, key_heads)?)?, split(2, heads)?);
        let ([batch, readers, tokens, depth], width) = (sizes(&queries)?, values.shape()[3]);
        let decay = is_gated.then(|| ops::unary(UnaryOp::Exp, &split(4, heads)?)).transpose()?;
        let beta = corrects.then(|| split(5, sizes::<3>(&c.input(5)?)?[2])).transpose()?;
        let (past, dtype) = (c.optional(3)?, c.input(0)?.dtype());
        let mut state = past
            .as_ref()
            .map_or(c.full(&[batch, heads, depth, width], 0, &keys), |own| cast(own, DType::F32))?;
        let mut outputs = vec![c.full(&[batch, readers, 0, width], 0, &keys)?];
        let mut states = vec![c.full(&[batch, 0, heads, depth, width], 0, &keys)?];
        for token in 0..tokens {
            let row = |x: &Tensor| part(x, 2, token, token + 1);
            let column = |x: &Tensor| ops::swap_axes(&row(x)?, 2, 3);
            let mut value = row(&values)?;
            if let Some(decay) = &decay {
                state = mul(&state, &column(decay)?)?;
            }
            if let Some(beta) = &beta {
                value = mul(&row(beta)?, &ops::sub(&value, &matmul(&row(&keys)?, &state)?)?)?;
            }
            state = add(&state, &mul(&column(&keys)?, &value)?)?;
            let read = matmul(&shaped(&row(&queries)?, &[batch, heads, readers / heads, depth])?, &state)?;
            outputs.push(shaped(&read, &[batch, readers, 1, width])?);
            states.extend(gives_all.then(|| ops::expand_dims(&state, &[1])).transpose()?);
        }
        let output = mul(
            &merge_heads(&ops::concat(&outputs, 2)?)?,
            if scale == 0.0 { (depth as f64).sqrt().recip() } else { scale },
        )?;
        let kept_as = past.map_or(dtype, |own| own.dtype());
        Ok(vec![cast(&output, dtype)?, cast(&state, kept_as)?, cast(&ops::concat(&states, 1)?, kept_as)?])
    }))
}

fn causal_convolution(b: &Build) -> Result<Kernel> {
    let activation = b.choice(
        "activation",
        &[("none", None), ("silu", Some(UnaryOp::Silu)), ("swish", Some(UnaryOp::Silu))],
    )?;
    let dilation = positive(b.int("dilation", 1), "dilation")?;
    Ok(many(move |c| {
        let ([x, weight], bias) = (c.inputs()?, c.optional(2)?);
        let ([batch, channels, tokens], [_, _, taps]) = (sizes(&x)?, sizes(&weight)?);
        let history = [batch, channels, taps.saturating_sub(1) * dilation];
        let past = c.optional(3)?.map_or(c.full(&history, 0, &x), |own| shaped(&own, &history))?;
        let whole = ops::concat(&[past, x.clone()], 2)?;
        let how = ops::Convolution {
            stride: &[1],
            padding: [&[0]; 2],
            kernel_dilation: &[dilation as i64],
            input_dilation: &[1],
            groups: channels as i64,
            flip: false,
        };
        let epilogue = ops::Epilogue::default().bias(&bias).activation(activation);
        Ok(vec![
            if tokens == 0 { x } else { ops::convolve(&whole, &weight, how, epilogue)? },
            part(&whole, 2, tokens, tokens + history[2])?,
        ])
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "LinearAttention" => linear_attention(b)?,
        "CausalConvWithState" => causal_convolution(b)?,
        _ => return Ok(None),
    }))
}
