//! Constants, ranges and random draws.

use super::*;
use corten::{BinaryOp, DType, ReduceOp, random};

fn constant(b: &Build) -> Result<Value> {
    let narrow = |all: Vec<f64>, shape: &[usize]| {
        ops::cast(&Tensor::from_slice(&all, shape)?, DType::F32).map(Value::Tensor)
    };
    let forms = [
        b.value("value").or(b.value("sparse_value")).map(Ok),
        b.maybe_int("value_int").map(|value| Ok(Tensor::from_slice(&[value], &[])?.into())),
        b.ints("value_ints").map(|all| Ok(Tensor::from_slice(&all, &[all.len()])?.into())),
        b.maybe_float("value_float").map(|value| narrow(vec![value], &[])),
        b.floats("value_floats").map(|all| narrow(all.clone(), &[all.len()])),
        b.text("value_string").map(|text| Value::of_strings(vec![text], &[])),
        b.texts("value_strings").map(|all| Value::of_strings(all.clone(), &[all.len()])),
    ];
    forms.into_iter().flatten().next().ok_or_else(|| bad!("it has no value"))?
}

/// Draws come from the engine's generator, which `Engine.setRandomSeed` seeds. A node's own seed would name the
/// numbers of another runtime's generator, so it is left unread.
fn draws(b: &Build) -> Result<Kernel> {
    let is_normal = b.op().contains("Normal");
    let draw = if is_normal { random::normal } else { random::uniform };
    let [first, second] = if is_normal { ["mean", "scale"] } else { ["low", "high"] };
    let (first, second, dtype) = (b.float(first, 0.0), b.float(second, 1.0), b.dtype("dtype")?);
    if b.op().ends_with("Like") {
        return Ok(mapping(move |x| draw(first, second, x.shape(), dtype.unwrap_or(x.dtype()))));
    }
    let shape = ops::sizes(crate::OP, &b.needed("shape", Build::ints)?)?;
    Ok(one(move |_| draw(first, second, &shape, dtype.unwrap_or(DType::F32))))
}

fn chances(c: &Call, shape: &[usize]) -> Result<Tensor> {
    c.placed(&random::uniform(0.0, 1.0, shape, DType::F32)?)
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "Constant" => {
            let value = constant(b)?;
            valued(move |_| Ok(value.clone()))
        }
        "ConstantOfShape" => {
            let value =
                b.value("value").map_or(Tensor::scalar(0, DType::F32), |own| shaped(own.tensor()?, &[]))?;
            one(move |c| ops::broadcast_to(&value, &ops::sizes(crate::OP, &c.ints(0)?)?))
        }
        "Range" => {
            b.only("stash_type", 1)?;
            one(|c| ops::arange(c.scalar(0)?, c.scalar(1)?, c.scalar(2)?, c.input(0)?.dtype()))
        }
        "EyeLike" => {
            let (dtype, offset) = (b.dtype("dtype")?, b.int("k", 0));
            mapping(move |x| {
                sizes(x)
                    .and_then(|[rows, columns]| ops::eye(rows, columns, offset, dtype.unwrap_or(x.dtype())))
            })
        }
        "RandomNormal" | "RandomNormalLike" | "RandomUniform" | "RandomUniformLike" => draws(b)?,
        "Bernoulli" => {
            let dtype = b.dtype("dtype")?;
            one(move |c| {
                let x = c.input(0)?;
                ops::cast(
                    &ops::binary(BinaryOp::Lt, &chances(c, x.shape())?, &x)?,
                    dtype.unwrap_or(x.dtype()),
                )
            })
        }
        "Multinomial" => {
            let (dtype, samples) =
                (b.dtype("dtype")?.unwrap_or(DType::I32), positive(b.int("sample_size", 1), "sample_size")?);
            one(move |c| {
                let x = c.input(0)?;
                let [batch, classes] = sizes(&x)?;
                let bounds = ops::scan(ReduceOp::Sum, &ops::softmax(&x, &[1], false)?, ops::Scan::along(1))?;
                let passed = ops::binary(
                    BinaryOp::Lte,
                    &ops::expand_dims(&bounds, &[1])?,
                    &chances(c, &[batch, samples, 1])?,
                )?;
                ops::cast(
                    &ops::minimum(&ops::sum(&passed, ops::Over::axes(&[2]))?, classes as i64 - 1)?,
                    dtype,
                )
            })
        }
        "Dropout" => {
            // Without a third input it drops nothing.
            b.ignore(&["ratio"]);
            // As for the other draws, a seed that matters is left unread.
            if !b.has_input(2) || b.number(2) == Some(0.0) {
                b.ignore(&["seed"]);
            }
            let is_old = b.version() < 10;
            many(move |c| {
                let (x, ratio) = (c.input(0)?, c.scalar_or(1, 0.5)?.to::<f64>());
                if c.scalar_or(2, 0)?.to::<i64>() == 0 || ratio == 0.0 {
                    let mask = Tensor::scalar(1, if is_old { x.dtype() } else { DType::Bool })?;
                    return Ok(vec![x.clone(), ops::broadcast_to(&mask, x.shape())?]);
                }

                let mask = ops::binary(BinaryOp::Gte, &chances(c, x.shape())?, ratio)?;
                Ok(vec![ops::select(&mask, &ops::div(&x, 1.0 - ratio)?, 0)?, mask])
            })
        }
        _ => return Ok(None),
    }))
}
