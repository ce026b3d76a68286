//! What a linear layer or a convolution does to its product, in the same kernel.

use super::{Operand, add, batch_norm_composite, binary, cast, common_dtype, fitted, mul, reshaped, unary};
use crate::Tensor;
use corten_base::shape::{Tuple, join};
use corten_base::{BinaryOp, DType, Finish, Kind, Result, UnaryOp, ensure};
use smallvec::SmallVec;

/// Steps, in the order in which they are added. A step that is given nothing is left out. A feature is an output of a
/// linear layer, or a channel of a convolution's result.
#[derive(Clone, Default)]
pub struct Epilogue<'a> {
    pub(crate) steps: corten_base::Epilogue,
    pub(crate) operands: SmallVec<[&'a Tensor; 2]>,
}

impl<'a> Epilogue<'a> {
    /// Adds a value for each feature.
    pub fn bias(self, bias: impl Into<Option<&'a Tensor>>) -> Self {
        self.with_operand(Finish::Bias, bias.into())
    }

    /// Multiplies by a value for each feature.
    pub fn scale(self, scale: impl Into<Option<&'a Tensor>>) -> Self {
        self.with_operand(Finish::Scale, scale.into())
    }

    /// Adds an array that broadcasts to the result.
    pub fn residual(self, residual: impl Into<Option<&'a Tensor>>) -> Self {
        self.with_operand(Finish::Residual, residual.into())
    }

    pub fn activation(mut self, function: impl Into<Option<UnaryOp>>) -> Self {
        self.steps.0.extend(function.into().map(Finish::Activation));
        self
    }

    pub fn clip(mut self, low: f64, high: f64) -> Self {
        self.steps.0.extend([
            Finish::WithNumber(BinaryOp::Maximum, low),
            Finish::WithNumber(BinaryOp::Minimum, high),
        ]);
        self
    }

    pub fn leaky_relu(mut self, slope: f64) -> Self {
        self.steps.0.push(Finish::WithNumber(BinaryOp::LeakyRelu, slope));
        self
    }

    /// Rounds to a multiple of a step.
    pub fn rounded_to(mut self, step: f64) -> Self {
        self.steps.0.extend([
            Finish::WithNumber(BinaryOp::Mul, step.recip()),
            Finish::Activation(UnaryOp::Round),
            Finish::WithNumber(BinaryOp::Mul, step),
        ]);
        self
    }

    /// The same steps, to which operands that live less long can be added.
    pub fn shortened<'b>(self) -> Epilogue<'b>
    where
        'a: 'b,
    {
        Epilogue { steps: self.steps, operands: SmallVec::from_slice(&self.operands) }
    }

    fn with_operand(mut self, step: Finish, operand: Option<&'a Tensor>) -> Self {
        self.steps.0.extend(operand.map(|_| step));
        self.operands.extend(operand);
        self
    }

    /// The dtype in which the product's operands and these combine.
    pub(crate) fn dtype(&self, factors: [&Tensor; 2]) -> DType {
        common_dtype(factors.into_iter().chain(self.operands.iter().copied()))
    }

    /// Whether a kernel can run the steps.
    pub(crate) fn keeps(&self, dtype: DType) -> bool {
        let keeps = |step: &Finish| !matches!(step, Finish::Activation(op) if op.operand_dtype(dtype).ok().map(|own| op.result_dtype(own)) != Some(dtype));
        dtype.kind() == Kind::Float && self.steps.0.iter().all(keeps)
    }

    /// The operands for a result of a shape, with so many features. Residuals get the shape that the kernel sees.
    pub(crate) fn checked(
        &self,
        op: &'static str,
        dtype: DType,
        features: usize,
        [shape, seen]: [&[usize]; 2],
    ) -> Result<SmallVec<[Tensor; 2]>> {
        let check = |(step, own): (Finish, &[&Tensor])| {
            let &operand = own.first()?;
            Some(match step {
                Finish::Residual => fitted(op, Operand::Tensor(operand), dtype, shape)
                    .and_then(|whole| reshaped(&whole, seen)),
                _ => per_feature(op, if step == Finish::Bias { "bias" } else { "scale" }, operand, features),
            })
        };
        self.steps.with(&self.operands).filter_map(check).collect()
    }
}

fn per_feature(op: &'static str, name: &str, values: &Tensor, features: usize) -> Result<Tensor> {
    ensure!(
        values.shape() == [features],
        op,
        "a {name} of {} does not fit {features} outputs",
        Tuple(values.shape())
    );
    Ok(values.clone())
}

/// The steps as separate operations, for a product with so many axes after its features.
pub(crate) fn epilogue_composite(
    product: Tensor,
    trailing: usize,
    steps: &corten_base::Epilogue,
    operands: &[&Tensor],
) -> Result<Tensor> {
    let across = |values: &Tensor| reshaped(values, &join(&[values.shape(), &vec![1; trailing]]));
    steps.with(operands).try_fold(product, |x, (step, own)| match step {
        Finish::Bias => add(&x, &across(own[0])?),
        Finish::Scale => mul(&x, &across(own[0])?),
        Finish::Residual => add(&x, own[0]),
        Finish::Activation(op) => unary(op, &x),
        Finish::WithNumber(op, number) => binary(op, &x, number),
        Finish::BatchNorm { epsilon } => {
            let wide = own.iter().map(|values| cast(values, x.dtype())).collect::<Result<Vec<_>>>()?;
            batch_norm_composite(&x, std::array::from_fn(|at| &wide[at]), trailing, epsilon)
        }
    })
}
