//! Matrix products, and the steps that a rewrite has put at the end of a product or a convolution.

use super::*;
use corten::ops::{Epilogue, add, matmul, mul};
use corten::{DType, UnaryOp};

#[derive(Clone, Copy)]
enum Finish {
    /// These two take the node's next input.
    Add,
    Mul,
    Function(UnaryOp),
    Clip(f64, f64),
    LeakyRelu(f64),
    Levels([f64; 3]),
}

/// The attribute `then` names the steps, and `numbers` holds their settings in turn.
pub(super) struct Ending {
    steps: Vec<Finish>,
    first_operand: usize,
}

/// What a product will give.
pub(super) struct Outline<'a> {
    pub shape: &'a [usize],
    pub feature_axis: usize,
    pub dtype: DType,
}

impl Outline<'_> {
    /// The operand as a vector, if it has one value for each feature or one for all.
    fn per_feature(&self, operand: &Tensor) -> Result<Option<Tensor>> {
        let (features, behind) = (self.shape[self.feature_axis], self.shape.len() - self.feature_axis);
        let own = operand.rank().checked_sub(behind).map_or(1, |axis| operand.shape()[axis]);
        let fits =
            operand.rank() <= self.shape.len() && operand.size() == own && (own == features || own == 1);
        fits.then(|| ops::broadcast_to(&shaped(operand, &[own])?, &[features])).transpose()
    }
}

impl Ending {
    pub fn read(b: &Build, first_operand: usize) -> Result<Ending> {
        let (names, numbers) =
            if b.op().starts_with("corten.") { (b.texts("then"), b.floats("numbers")) } else { (None, None) };
        let mut numbers = numbers.into_iter().flatten();
        let mut number = || numbers.next().ok_or_else(|| bad!("it has too few numbers"));
        let mut step = |name: String| {
            Ok(match &*name {
                "Add" => Finish::Add,
                "Mul" => Finish::Mul,
                "Clip" => Finish::Clip(number()?, number()?),
                "LeakyRelu" => Finish::LeakyRelu(number()?),
                "Levels" => Finish::Levels([number()?, number()?, number()?]),
                other => Finish::Function(
                    elementwise::function(other).ok_or_else(|| bad!("{other} cannot end a product"))?,
                ),
            })
        };
        Ok(Ending {
            steps: names.into_iter().flatten().map(&mut step).collect::<Result<_>>()?,
            first_operand,
        })
    }

    /// Runs the product with its own first steps and as many of these as fit its epilogue, and the others after it.
    pub fn run(
        &self,
        c: &Call,
        outline: Outline,
        first: Epilogue,
        product: impl FnOnce(Epilogue) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let operands = (self.first_operand..c.len()).map(|at| c.input(at)).collect::<Result<Vec<_>>>()?;
        let vectors =
            operands.iter().map(|operand| outline.per_feature(operand)).collect::<Result<Vec<_>>>()?;
        let mut operands = operands.iter().zip(&vectors).peekable();
        let (mut epilogue, mut steps) = (first.shortened(), self.steps.iter().peekable());
        while let Some(&&step) = steps.peek().filter(|_| outline.dtype.is_inexact()) {
            let fills =
                |x: &Tensor| corten::shape::check_broadcasts_to(crate::OP, x.shape(), outline.shape).is_ok();
            epilogue = match (step, operands.peek().copied()) {
                (Finish::Add, Some((_, Some(vector)))) => epilogue.bias(vector),
                (Finish::Mul, Some((_, Some(vector)))) => epilogue.scale(vector),
                (Finish::Add, Some((whole, _))) if fills(whole) => epilogue.residual(whole),
                (Finish::Add | Finish::Mul, _) => break,
                (Finish::Function(op), _) => epilogue.activation(op),
                (Finish::Clip(low, high), _) => epilogue.clip(low, high),
                (Finish::LeakyRelu(slope), _) => epilogue.leaky_relu(slope),
                (Finish::Levels([step, low, high]), _) => {
                    epilogue.clip(low * step, high * step).rounded_to(step)
                }
            };
            operands.next_if(|_| matches!(step, Finish::Add | Finish::Mul));
            steps.next();
        }
        let mut operand = || operands.next().map(|(whole, _)| whole).ok_or_else(|| bad!("lacks an operand"));
        steps.try_fold(product(epilogue)?, |x, step| match *step {
            Finish::Add => add(&x, operand()?),
            Finish::Mul => mul(&x, operand()?),
            Finish::Function(op) => ops::unary(op, &x),
            Finish::Clip(low, high) => ops::clip(&x, Some(low.into()), Some(high.into())),
            Finish::LeakyRelu(slope) => ops::leaky_relu(&x, slope),
            Finish::Levels(grid) => quantized::on_levels(&x, grid),
        })
    }

    /// For a layer that replaces the last axis of `x`.
    pub fn of_layer(
        &self,
        c: &Call,
        (x, outputs): (&Tensor, usize),
        dtype: DType,
        first: Epilogue,
        product: impl FnOnce(Epilogue) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let last = axis_of(x, -1)?;
        self.run(
            c,
            Outline { shape: &corten::shape::with_size(x.shape(), last, outputs), feature_axis: last, dtype },
            first,
            product,
        )
    }

    /// For a product that has no epilogue.
    pub fn after(&self, c: &Call, product: Tensor) -> Result<Tensor> {
        self.run(c, Outline { shape: &[0], feature_axis: 0, dtype: DType::Bool }, Epilogue::default(), |_| {
            Ok(product)
        })
    }
}

pub(super) fn turned(x: Tensor, is_turned: bool) -> Result<Tensor> {
    if is_turned && x.rank() > 1 { ops::swap_axes(&x, -1, -2) } else { Ok(x) }
}

fn scaled(x: Tensor, factor: f64) -> Result<Tensor> {
    if factor == 1.0 { Ok(x) } else { mul(&x, factor) }
}

/// Gemm's settings, which some `com.microsoft` operators share.
pub(super) fn general_product(b: &Build) -> impl Fn([Tensor; 2], Option<Tensor>) -> Result<Tensor> + use<> {
    let (alpha, beta, turns) =
        (b.float("alpha", 1.0), b.float("beta", 1.0), [b.flag("transA"), b.flag("transB")]);
    move |[left, right], addend| {
        let product = scaled(matmul(&turned(left.clone(), turns[0])?, &turned(right, turns[1])?)?, alpha)?;
        let sum = match addend.filter(|_| beta != 0.0) {
            Some(addend) => add(&product, &ops::broadcast_to(&scaled(addend, beta)?, product.shape())?)?,
            None => product,
        };
        ops::cast(&sum, left.dtype())
    }
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "MatMul" => one(|c| matmul(&c.input(0)?, &c.input(1)?)),
        "Gemm" | "com.microsoft.FusedMatMul" => {
            b.only("transBatchA", 0)?;
            b.only("transBatchB", 0)?;
            let product = general_product(b);
            one(move |c| product(c.inputs()?, c.optional(2)?))
        }
        "Einsum" => {
            let equation = b.needed("equation", Build::text)?;
            one(move |c| {
                let operands = (0..c.len()).map(|at| c.input(at)).collect::<Result<Vec<_>>>()?;
                ops::cast(&ops::einsum(&equation, &operands)?, c.input(0)?.dtype())
            })
        }
        "Det" => mapping(|x| widely(x, ops::det)),
        "GroupedMatMul" => {
            let is_turned = b.flag("transB");
            one(move |c| {
                let [x, weights, groups] = c.inputs()?;
                let [rows, depth] = sizes(&x)?;
                let own = along(&c.iota(rows)?, 0, 2)?;
                let products = ops::gather_mm(
                    &shaped(&x, &[rows, 1, depth])?,
                    &turned(weights, is_turned)?,
                    Some(&own),
                    Some(&groups),
                )?;
                let products = ops::squeeze(&products, Some(&[-2]))?;
                c.optional(3)?
                    .map_or(Ok(products.clone()), |bias| add(&products, &ops::take(&bias, &groups, Some(0))?))
            })
        }
        "corten.Linear" => {
            let (ending, is_turned) = (Ending::read(b, 2)?, b.flag("turned"));
            one(move |c| {
                let (x, weight) = (c.input(0)?, turned(c.input(1)?, is_turned)?);
                let [outputs, _] = sizes(&weight)?;
                ending.of_layer(c, (&x, outputs), x.dtype(), Epilogue::default(), |epilogue| {
                    ops::linear(&x, &weight, epilogue)
                })
            })
        }
        "corten.Int8Linear" => {
            let ending = Ending::read(b, 3)?;
            one(move |c| {
                let [x, weight, scales] = c.inputs()?;
                let product = |epilogue: Epilogue| ops::int8_linear(&x, &weight, &scales, epilogue);
                ops::cast(
                    &ending.of_layer(c, (&x, scales.size()), x.dtype(), Epilogue::default(), product)?,
                    x.dtype(),
                )
            })
        }
        "corten.QuantizedLinear" => {
            let (ending, group, bits) = (Ending::read(b, 4)?, b.int("group", 0), b.int("bits", 0));
            one(move |c| {
                let [x, codes, scales, biases] = c.inputs()?;
                let weight = ops::Quantized { codes: &codes, scales: &scales, biases: &biases, group, bits };
                ending.after(c, ops::cast(&ops::quantized_matmul(&x, weight, true)?, x.dtype())?)
            })
        }
        _ => return Ok(None),
    }))
}
