//! The `com.microsoft` layers of optimized transformers.

use super::attention::{Bias, Scoring, after_past, merge_heads, rotated, split_heads, waves};
use super::norms::layer_norm;
use super::*;
use corten::ops::{add, binary, cast};
use corten::{BinaryOp, DType};

#[derive(Clone, Copy)]
struct Settings {
    heads: usize,
    scoring: Scoring,
    /// What a hidden key adds to its scores.
    penalty: f64,
}

impl Settings {
    fn read(b: &Build) -> Result<Settings> {
        let scoring = Scoring {
            scale: b.maybe_float("scale").filter(|&scale| scale != 0.0),
            cap: 0.0,
            is_causal: b.flag("unidirectional"),
        };
        Ok(Settings {
            heads: b.positive("num_heads")?,
            scoring,
            penalty: b.float("mask_filter_value", -10000.0),
        })
    }

    /// A mask has a flag for each key or each score, or each example's length, which its start may follow.
    fn attend(
        self,
        c: &Call,
        all: [&Tensor; 3],
        mask: Option<Tensor>,
        added: Option<Tensor>,
    ) -> Result<Tensor> {
        let ([batch, _, keys, _], mut bias) = (sizes(all[1])?, Bias(added));
        if let Some(mask) = mask {
            match *mask.shape() {
                [len] if len == batch => bias.lengths(c, keys, &mask, self.penalty)?,
                [len] if len == 2 * batch => {
                    let bound = |op, first| {
                        binary(op, &c.iota(keys)?, &along(&part(&mask, 0, first, first + batch)?, 0, 4)?)
                    };
                    bias.keep(
                        &binary(
                            BinaryOp::LogicalAnd,
                            &bound(BinaryOp::Lt, 0)?,
                            &bound(BinaryOp::Gte, batch)?,
                        )?,
                        self.penalty,
                    )?;
                }
                [_, _] => {
                    bias.keep(&binary(BinaryOp::Gt, &ops::expand_dims(&mask, &[1, 2])?, 0)?, self.penalty)?
                }
                [_, _, _] => {
                    bias.keep(&binary(BinaryOp::Gt, &ops::expand_dims(&mask, &[1])?, 0)?, self.penalty)?
                }
                _ => return Err(bad!("a mask of {} is not supported", Tuple(mask.shape()))),
            }
        }
        merge_heads(&self.scoring.attend(all, &bias)?)
    }
}

/// With its projection, which `QAttention` has in 8 bits.
fn projecting(b: &Build) -> Result<Kernel> {
    let is_quantized = b.op().ends_with("QAttention");
    b.only("do_rotary", 0)?;
    b.only("past_present_share_buffer", 0)?;
    let (settings, widths) = (Settings::read(b)?, b.ints("qkv_hidden_sizes"));
    Ok(many(move |c| {
        let (projected, mask, past, added) = if is_quantized {
            let scale = ops::mul(&c.input(3)?, &c.input(4)?)?;
            let product = integers::scaled_product(
                c,
                [c.input(0)?, scale],
                c.optional(6)?,
                integers::weight_at(1, 7),
                c.optional(2)?,
                None,
            )?;
            (product, c.optional(5)?, c.optional(8)?, None)
        } else {
            let weight = ops::transpose(&c.input(1)?, None)?;
            (
                ops::linear(&c.input(0)?, &weight, ops::Epilogue::default().bias(&c.optional(2)?))?,
                c.optional(3)?,
                c.optional(4)?,
                c.optional(5)?,
            )
        };
        let parts = widths
            .as_ref()
            .map_or_else(|| ops::split(&projected, 3, -1), |own| ops::split_sizes(&projected, own, -1))?;
        need!(parts.len() == 3, "needs three qkv_hidden_sizes");
        let whole = |at: usize| {
            after_past(
                past.as_ref().map(|own| pick(own, 0, at as i64 - 1)).transpose()?,
                split_heads(&parts[at], settings.heads)?,
            )
        };
        let (keys, values) = (whole(1)?, whole(2)?);
        let output =
            settings.attend(c, [&split_heads(&parts[0], settings.heads)?, &keys, &values], mask, added)?;
        Ok([output]
            .into_iter()
            .chain(c.gives(1).then(|| ops::stack(&[keys, values], 0)).transpose()?)
            .collect())
    }))
}

fn multi_head(b: &Build) -> Result<Kernel> {
    b.without_inputs(8, "a shared buffer of the past")?;
    need!(
        b.has_input(1) && b.has_input(2) && !b.gives(3),
        "packed inputs and the scores as an output are not supported"
    );
    let settings = Settings::read(b)?;
    Ok(many(move |c| {
        let (bias, hidden) = (c.optional(3)?, sizes::<3>(&c.input(0)?)?[2]);
        let input = |at: usize| match (c.input(at)?, &bias) {
            (x, Some(bias)) if x.rank() == 3 => split_heads(
                &add(&x, &part(bias, 0, at * hidden, at * hidden + x.shape()[2])?)?,
                settings.heads,
            ),
            (x, _) => split_heads(&x, settings.heads),
        };
        let (keys, values) = (after_past(c.optional(6)?, input(1)?)?, after_past(c.optional(7)?, input(2)?)?);
        Ok(vec![
            settings.attend(c, [&input(0)?, &keys, &values], c.optional(4)?, c.optional(5)?)?,
            keys,
            values,
        ])
    }))
}

fn group_query(b: &Build) -> Result<Kernel> {
    b.without_inputs(11, "a head sink or a quantized cache")?;
    b.only("qk_output", 0)?;
    need!(b.int("smooth_softmax", 0) != 1, "smooth_softmax is not supported");
    let (heads, key_heads) = (b.positive("num_heads")?, b.positive("kv_num_heads")?);
    let scoring = Scoring {
        scale: b.maybe_float("scale").filter(|&scale| scale != 0.0),
        cap: b.float("softcap", 0.0),
        is_causal: false,
    };
    let (rotates, is_interleaved) = (b.flag("do_rotary"), b.flag("rotary_interleaved"));
    let behind = b.maybe_int("local_window_size").filter(|&size| size > 0).map(|size| size - 1);
    Ok(many(move |c| {
        let mut all = if c.optional(1)?.is_some_and(|keys| keys.size() > 0) {
            vec![
                split_heads(&c.input(0)?, heads)?,
                split_heads(&c.input(1)?, key_heads)?,
                split_heads(&c.input(2)?, key_heads)?,
            ]
        } else {
            ops::split_sizes(
                &split_heads(&c.input(0)?, heads + 2 * key_heads)?,
                &signed(&[heads, key_heads, key_heads]),
                1,
            )?
        };
        let (tokens, total) = (all[0].shape()[2], count(c.int(6)?, "the total length")?);
        let lengths = add(&cast(&ops::reshape(&c.input(5)?, &[-1])?, DType::I64)?, 1)?;
        // A first prompt may be padded at its end.
        let starts =
            if tokens == total { ops::mul(&lengths, 0)? } else { ops::sub(&lengths, tokens as i64)? };
        if rotates {
            let positions =
                c.optional(9)?.map_or_else(|| add(&along(&starts, 0, 2)?, &c.iota(tokens)?), Ok)?;
            for x in &mut all[..2] {
                *x = rotated(x, waves(c, 7, Some(&positions))?, is_interleaved)?;
            }
        }
        let present = |at: usize| {
            let past = c.optional(2 + at)?.map_or_else(|| part(&all[at], 2, 0, 0), Ok)?;
            let room = [[0, total.saturating_sub(sizes::<4>(&past)?[2]) as i64], [0, 0]];
            indexing::written(
                c,
                ops::pad(&past, &room, ops::Padding::Constant(0.into()))?,
                &all[at],
                Some(starts.clone()),
                (2, false),
            )
        };
        let (keys, values) = (present(1)?, present(2)?);
        let mut bias = Bias(c.optional(10)?.map(|own| part(&own, 3, 0, total)).transpose()?);
        bias.window(c, [tokens, total], &starts, [behind, Some(0)])?;
        let output =
            scoring.attend([&all[0], &part(&keys, 2, 0, total)?, &part(&values, 2, 0, total)?], &bias)?;
        Ok(vec![merge_heads(&output)?, keys, values])
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let Some(op) = b.op().strip_prefix("com.microsoft.") else { return Ok(None) };
    Ok(Some(match op {
        "Attention" | "QAttention" => projecting(b)?,
        "MultiHeadAttention" => multi_head(b)?,
        "GroupQueryAttention" => group_query(b)?,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => {
            need!(!b.gives(1) && !b.gives(2), "its statistics as outputs are not supported");
            let (epsilon, is_centred) = (b.float("epsilon", 1e-12), op == "SkipLayerNormalization");
            general(move |c| {
                let (shift, bias) =
                    if is_centred { (c.optional(3)?, c.optional(4)?) } else { (None, c.optional(3)?) };
                let sum = add(&c.input(0)?, &c.input(1)?)?;
                let sum = bias.map_or(Ok(sum.clone()), |bias| add(&sum, &bias))?;
                let output = layer_norm(&sum, -1, [Some(&c.input(2)?), shift.as_ref()], epsilon, is_centred)?;
                Ok(vec![output.into(), Value::Absent, Value::Absent, sum.into()])
            })
        }
        "EmbedLayerNormalization" | "QEmbedLayerNormalization" => {
            b.ignore(&["mask_index_type"]);
            let (epsilon, is_quantized) = (b.float("epsilon", 1e-12), op.starts_with('Q'));
            many(move |c| {
                let floats = |at: usize, own: Tensor| match is_quantized {
                    true => {
                        ops::mul(&quantized::centred(&own, Some(&c.input(at + 11)?), 0)?, &c.input(at + 6)?)
                    }
                    false => Ok(own),
                };
                let (ids, rows) = (c.input(0)?, |table, ids: &Tensor| {
                    floats(table, ops::take(&c.input(table)?, ids, Some(0))?)
                });
                let (scale, shift) =
                    (floats(5, c.input(5)?)?, c.optional(6)?.map(|own| floats(6, own)).transpose()?);
                let [batch, tokens] = sizes(&ids)?;
                let mut sum = add(
                    &rows(2, &ids)?,
                    &rows(3, &c.optional(8)?.filter(|_| !is_quantized).map_or(c.iota(tokens), Ok)?)?,
                )?;
                if let Some(segments) = c.optional(1)? {
                    sum = add(&sum, &rows(4, &segments)?)?;
                }
                let lengths = c
                    .optional(7)?
                    .map_or(c.full(&[batch], 0, &ids), |mask| ops::sum(&mask, ops::Over::axes(&[1])))?;
                Ok(vec![
                    layer_norm(&sum, -1, [Some(&scale), shift.as_ref()], epsilon, true)?,
                    cast(&lengths, DType::I32)?,
                    sum,
                ])
            })
        }
        _ => return Ok(None),
    }))
}
