//! The small fused operators of `com.microsoft`.

use super::convolution::Convolver;
use super::*;
use corten::UnaryOp;
use corten::ops::{add, unary};

/// The activation that ends a fused product.
fn activation(b: &Build, settings: Vec<f64>) -> Result<impl Fn(Tensor) -> Result<Tensor> + use<>> {
    let name = b.needed("activation", Build::text)?;
    let function = elementwise::function(&name);
    let is_known = matches!((&*name, settings.len()), ("LeakyRelu", 1..) | ("Clip" | "HardSigmoid", 2));
    need!(function.is_some() || is_known, "the activation {name} is not supported");
    Ok(move |x: Tensor| match (function, &*name) {
        (Some(op), _) => unary(op, &x),
        (_, "LeakyRelu") => ops::leaky_relu(&x, settings[0]),
        (_, "Clip") => ops::clip(&x, Some(settings[0].into()), Some(settings[1].into())),
        _ => elementwise::hard_sigmoid(&x, settings[0], settings[1]),
    })
}

fn plus(x: Tensor, addend: Option<Tensor>) -> Result<Tensor> {
    addend.map_or(Ok(x.clone()), |addend| add(&x, &addend))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    let Some(op) = b.op().strip_prefix("com.microsoft.") else { return Ok(None) };
    Ok(Some(match op {
        "BiasGelu" => one(|c| unary(UnaryOp::Gelu, &plus(c.input(0)?, c.optional(1)?)?)),
        "FastGelu" => one(|c| unary(UnaryOp::GeluTanh, &plus(c.input(0)?, c.optional(1)?)?)),
        "CDist" => {
            let is_squared = b.choice("metric", &[("sqeuclidean", true), ("euclidean", false)])?;
            one(move |c| {
                // In float64, since the terms cancel for near points.
                let [a, b] = [0, 1].map(|at| ops::cast(&c.input(at)?, corten::DType::F64));
                let (a, b) = (a?, ops::transpose(&b?, None)?);
                let squares =
                    |x: &Tensor, axis| ops::sum(&unary(UnaryOp::Square, x)?, ops::Over::axes(&[axis]).kept());
                let sums = ops::sub(
                    &add(&squares(&a, 1)?, &squares(&b, 0)?)?,
                    &ops::mul(&ops::matmul(&a, &b)?, 2)?,
                )?;
                let sums = ops::maximum(&sums, 0)?;
                ops::cast(&if is_squared { sums } else { unary(UnaryOp::Sqrt, &sums)? }, c.input(0)?.dtype())
            })
        }
        "FusedConv" => {
            let (convolver, finish) =
                (Convolver::read(b)?, activation(b, b.floats("activation_params").unwrap_or_default())?);
            one(move |c| {
                finish(plus(
                    convolver.run(c, &c.input(0)?, &c.input(1)?, c.optional(2)?.as_ref())?,
                    c.optional(3)?,
                )?)
            })
        }
        "FusedGemm" => {
            let settings = ["activation_alpha", "activation_beta"]
                .iter()
                .filter_map(|name| b.maybe_float(name))
                .collect();
            let (product, finish) = (products::general_product(b), activation(b, settings)?);
            one(move |c| finish(product(c.inputs()?, c.optional(2)?)?))
        }
        _ => return Ok(None),
    }))
}
