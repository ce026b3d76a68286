//! `ai.onnx.ml`: the classical models and the preprocessing of scikit-learn, XGBoost and LightGBM.

mod encoders;
mod forest;
mod kernels;
mod ngrams;
mod scores;
mod sketch;
mod trees;

use super::*;
use corten::ops::{Over, binary, cast, select};
use corten::{BinaryOp, DType, ReduceOp, UnaryOp};
use scores::{Labels, Transform};

/// A vector is one example.
fn examples(x: &Tensor) -> Result<Tensor> {
    need!(x.rank() <= 2, "needs (examples, features), not {}", Tuple(x.shape()));
    ops::at_least(x, 2)
}

fn vector(values: &[f64]) -> Result<Tensor> {
    cast(&Tensor::from_slice(values, &[values.len()])?, DType::F32)
}

/// In the float dtype that keeps the input's precision.
fn floats(c: &Call) -> Result<Tensor> {
    let x = c.input(0)?;
    cast(&x, x.dtype().inexact().compute())
}

fn affine(b: &Build, outputs: usize) -> Result<impl Fn(&Call) -> Result<Tensor> + use<>> {
    let weight = ops::reshape(&vector(&b.needed("coefficients", Build::floats)?)?, &[outputs as i64, -1])?;
    let bias = b.floats("intercepts").filter(|own| !own.is_empty()).map(|own| vector(&own)).transpose()?;
    Ok(move |c: &Call| {
        let bias = bias.as_ref().map(|own| c.placed(own)).transpose()?;
        cast(
            &ops::linear(&examples(&floats(c)?)?, &c.placed(&weight)?, ops::Epilogue::default().bias(&bias))?,
            DType::F32,
        )
    })
}

fn linear_classifier(b: &Build) -> Result<Kernel> {
    b.ignore(&["multi_class"]);
    let (labels, transform) = (Labels::read(b)?, Transform::read(b)?);
    let outputs = b.floats("intercepts").map(|own| own.len()).filter(|&len| len > 0).unwrap_or(labels.len());
    let affine = affine(b, outputs)?;
    need!(
        outputs > 1 || transform == Transform::None || labels.len() != 2,
        "one score for two classes takes no post_transform"
    );
    Ok(general(move |c| {
        let scores = affine(c)?;
        if outputs > 1 || labels.len() != 2 {
            return Ok(vec![labels.best(&scores)?, transform.apply(&scores)?.into()]);
        }
        let both = ops::concat(&[ops::binary_reversed(BinaryOp::Sub, &scores, 1)?, scores.clone()], 1)?;
        Ok(vec![labels.second_where_above(&scores, 0.0)?, both.into()])
    }))
}

fn imputer(b: &Build) -> Result<Kernel> {
    let (float, int) = (b.float("replaced_value_float", 0.0), b.int("replaced_value_int64", 0));
    let (fillers, replaced): (Tensor, corten::Scalar) =
        match (b.floats("imputed_value_floats"), b.ints("imputed_value_int64s")) {
            (Some(own), _) if !own.is_empty() => (vector(&own)?, float.into()),
            (_, Some(own)) => (Tensor::from_slice(&own, &[own.len()])?, int.into()),
            _ => return Err(bad!("it has no imputed values")),
        };
    Ok(one(move |c| {
        let x = c.input(0)?;
        let is_missing = if replaced.to::<f64>().is_nan() {
            ops::unary(UnaryOp::IsNan, &x)?
        } else {
            binary(BinaryOp::Eq, &x, replaced)?
        };
        select(&is_missing, &c.placed(&cast(&fillers, x.dtype())?)?, &x)
    }))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    if b.op() == "TfIdfVectorizer" {
        return ngrams::kernel(b).map(Some);
    }
    let Some(op) = b.op().strip_prefix("ai.onnx.ml.") else { return Ok(None) };
    Ok(Some(match op {
        "TreeEnsembleClassifier" => trees::classifier(b)?,
        "TreeEnsembleRegressor" => trees::regressor(b)?,
        "TreeEnsemble" => trees::ensemble(b)?,
        "SVMClassifier" => kernels::classifier(b)?,
        "SVMRegressor" => kernels::regressor(b)?,
        "LabelEncoder" => encoders::labels(b)?,
        "CategoryMapper" => encoders::categories(b)?,
        "OneHotEncoder" => encoders::one_hot(b)?,
        "LinearClassifier" => linear_classifier(b)?,
        "LinearRegressor" => {
            let (affine, transform) =
                (affine(b, positive(b.int("targets", 1), "targets")?)?, Transform::read(b)?);
            one(move |c| transform.apply(&affine(c)?))
        }
        "Imputer" => imputer(b)?,
        "Scaler" => {
            let (offset, scale) = (
                vector(&b.floats("offset").unwrap_or(vec![0.0]))?,
                vector(&b.floats("scale").unwrap_or(vec![1.0]))?,
            );
            one(move |c| {
                cast(&ops::mul(&ops::sub(&floats(c)?, &c.placed(&offset)?)?, &c.placed(&scale)?)?, DType::F32)
            })
        }
        "Normalizer" => {
            let order = b.choice("norm", &[("MAX", None), ("L1", Some(1.0)), ("L2", Some(2.0))])?;
            one(move |c| {
                let (x, over) = (floats(c)?, Over::axes(&[-1]).kept());
                let norm = order.map_or_else(
                    || ops::reduce(ReduceOp::Max, &x, over),
                    |order| ops::vector_norm(&x, order, over),
                )?;
                cast(&norms::over_norm(&x, &norm)?, DType::F32)
            })
        }
        "Binarizer" => {
            let threshold = b.float("threshold", 0.0);
            mapping(move |x| cast(&binary(BinaryOp::Gt, x, threshold)?, x.dtype()))
        }
        "ArrayFeatureExtractor" => {
            moving(|c, x| ops::take(&ops::at_least(x, 2)?, &ops::reshape(&c.input(1)?, &[-1])?, Some(-1)))
        }
        "FeatureVectorizer" => {
            let widths = b.needed("inputdimensions", Build::ints)?;
            one(move |c| {
                let fitted = |(at, &width): (usize, &i64)| {
                    let x = cast(&shapes::as_matrix(&ops::at_least(&c.input(at)?, 2)?, 1)?, DType::F32)?;
                    ops::pad(
                        &x,
                        &[[0, count(width, "a width")? as i64 - x.shape()[1] as i64]],
                        ops::Padding::Constant(0.into()),
                    )
                };
                ops::concat(&widths.iter().enumerate().map(fitted).collect::<Result<Vec<_>>>()?, 1)
            })
        }
        // DJL gives a sequence of maps as one array, with a column for each class.
        "ZipMap" => {
            Labels::read(b)?;
            mapping(examples)
        }
        _ => return Ok(None),
    }))
}
