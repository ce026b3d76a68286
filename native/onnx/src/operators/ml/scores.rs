//! What classifiers make of their scores.

use super::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    /// Scores of zero stay zero.
    SoftmaxZero,
    Probit,
}

impl Transform {
    pub fn read(b: &Build) -> Result<Transform> {
        use Transform::*;
        let all = [
            ("NONE", None),
            ("SOFTMAX", Softmax),
            ("LOGISTIC", Logistic),
            ("SOFTMAX_ZERO", SoftmaxZero),
            ("PROBIT", Probit),
        ];
        match b.maybe_int("post_transform") {
            Some(code) => all
                .get(code as usize)
                .map(|own| own.1)
                .ok_or_else(|| bad!("post_transform={code} is not supported")),
            _ => b.choice("post_transform", &all),
        }
    }

    pub fn apply(self, scores: &Tensor) -> Result<Tensor> {
        match self {
            Transform::None => Ok(scores.clone()),
            Transform::Softmax => ops::softmax(scores, &[1], false),
            Transform::Logistic => ops::unary(UnaryOp::Sigmoid, scores),
            Transform::Probit => ops::mul(
                &ops::unary(UnaryOp::Erfinv, &ops::sub(&ops::mul(scores, 2)?, 1)?)?,
                std::f64::consts::SQRT_2,
            ),
            Transform::SoftmaxZero => {
                let counts = binary(BinaryOp::Neq, scores, 0)?;
                select(&counts, &ops::softmax(&select(&counts, scores, f64::NEG_INFINITY)?, &[1], false)?, 0)
            }
        }
    }
}

pub(super) struct Labels(Value);

impl Labels {
    pub fn read(b: &Build) -> Result<Labels> {
        let strings = b.texts("classlabels_strings").filter(|all| !all.is_empty());
        Ok(Labels(match (strings, b.ints("classlabels_ints").or(b.ints("classlabels_int64s"))) {
            (Some(all), _) => Value::of_strings(all.clone(), &[all.len()])?,
            (_, Some(all)) if !all.is_empty() => Tensor::from_slice(&all, &[all.len()])?.into(),
            _ => return Err(bad!("it has no class labels")),
        }))
    }

    pub fn len(&self) -> usize {
        self.0.array().map_or(0, Tensor::size)
    }

    fn at(&self, classes: &Tensor) -> Result<Value> {
        let all = ops::to_device(self.0.array()?, classes.device())?;
        Ok(self.0.with_array(ops::take(&all, classes, Some(0))?))
    }

    pub fn best(&self, scores: &Tensor) -> Result<Value> {
        self.at(&ops::arg_extreme(scores, Some(1), true)?)
    }

    pub fn second_where_above(&self, score: &Tensor, threshold: f64) -> Result<Value> {
        self.at(&cast(&binary(BinaryOp::Gt, &ops::reshape(score, &[-1])?, threshold)?, DType::I64)?)
    }
}
