//! Cross-entropy losses.

use super::*;
use corten::ops::{Over, cast, mul, select, sum};
use corten::{BinaryOp, UnaryOp};

#[derive(Clone, Copy)]
enum Total {
    Mean,
    Sum,
    None,
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let takes_scores = match b.op() {
        "SoftmaxCrossEntropyLoss" => true,
        "NegativeLogLikelihoodLoss" => false,
        _ => return Ok(None),
    };
    let (total, ignored) = (
        b.choice("reduction", &[("mean", Total::Mean), ("sum", Total::Sum), ("none", Total::None)])?,
        b.int("ignore_index", i64::MIN),
    );
    Ok(Some(many(move |c| {
        let [x, labels] = c.inputs()?;
        let logs = if takes_scores { ops::softmax(&x, &[1], true)? } else { x.clone() };
        let labels = cast(&labels, corten::DType::I64)?;
        let counts = ops::binary(BinaryOp::Neq, &labels, ignored)?;
        let labels = select(&counts, &labels, 0)?;
        let picked =
            ops::squeeze(&ops::take_along_axis(&logs, &ops::expand_dims(&labels, &[1])?, 1)?, Some(&[1]))?;
        let weights =
            c.optional(2)?.map_or(Tensor::scalar(1, x.dtype()), |all| ops::take(&all, &labels, Some(0)))?;
        let weights = cast(&select(&counts, &weights, 0)?, x.dtype().compute())?;
        let losses = select(&counts, &ops::unary(UnaryOp::Neg, &mul(&picked, &weights)?)?, 0)?;
        let loss = match total {
            Total::Mean => ops::div(&sum(&losses, Over::ALL)?, &sum(&weights, Over::ALL)?)?,
            Total::Sum => sum(&losses, Over::ALL)?,
            Total::None => losses,
        };
        Ok(vec![cast(&loss, x.dtype())?, logs])
    })))
}
