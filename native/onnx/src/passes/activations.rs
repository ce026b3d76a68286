//! GELU, SiLU, hard swish and atan2, where they are written out.

use super::editor::{Editor, either, node};
use super::norms::is_power;
use crate::graph::{Attribute, Id, Node};
use corten::Kind;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, SQRT_2};

/// Which GELU has this for its `1 + erf(x / √2)`.
fn doubled_gate(editor: &Editor, id: Id, x: Id) -> Option<&'static str> {
    let curve = editor.maker(editor.beside(id, "Add", 1.0)?)?;
    let argument = curve.input(0);
    match &*curve.op {
        "Erf" => {
            let divides = editor
                .made_by(argument, "Div")
                .is_some_and(|own| own.input(0) == x && editor.is_number(own.input(1), SQRT_2));
            (divides || editor.beside(argument, "Mul", FRAC_1_SQRT_2) == Some(x)).then_some("corten.Gelu")
        }
        "Tanh" => {
            let sum =
                editor.made_by(editor.beside(argument, "Mul", FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?, "Add")?;
            let is_cubic = |term| {
                editor.beside(term, "Mul", 0.044715).is_some_and(|cube| is_power(editor, cube, x, 3.0))
            };
            either(sum).any(|[a, b]| a == x && is_cubic(b)).then_some("corten.GeluTanh")
        }
        _ => None,
    }
}

/// The product of `x`, a half and the gate, in any order.
pub(super) fn gelu(editor: &mut Editor, own: &Node) -> Option<Node> {
    if own.op == "Gelu" {
        let is_tanh = matches!(own.attribute("approximate"), Some(Attribute::Text(how)) if how == "tanh");
        return Some(node(if is_tanh { "corten.GeluTanh" } else { "corten.Gelu" }, own.inputs.clone()));
    }
    let found = |[product, third]: [Id; 2]| {
        let mut orders = either(editor.made_by(product, "Mul")?)
            .flat_map(|[a, b]| [[third, a, b], [a, third, b], [a, b, third]]);
        orders.find_map(|[x, half, gate]| {
            Some(node(doubled_gate(editor, gate, x).filter(|_| editor.is_number(half, 0.5))?, vec![x]))
        })
    };
    either(own).filter(|_| own.op == "Mul").find_map(found)
}

/// `x` times a sigmoid of itself.
pub(super) fn gated(editor: &mut Editor, own: &Node) -> Option<Node> {
    let found = |[x, gate]: [Id; 2]| {
        let gate = editor.maker(gate)?;
        let is_sixth = gate.float("alpha").is_some_and(|alpha| (6.0 * alpha - 1.0).abs() < 1e-6)
            && gate.float("beta").is_none_or(|beta| beta == 0.5);
        match &*gate.op {
            "Sigmoid" if gate.input(0) == x => Some(node("corten.Silu", vec![x])),
            "HardSigmoid" if gate.input(0) == x && is_sixth => Some(node("HardSwish", vec![x])),
            "Sigmoid" => {
                let alpha = either(editor.made_by(gate.input(0), "Mul")?)
                    .find_map(|[a, b]| editor.values.number(b).filter(|_| a == x))?;
                Some(node("Swish", vec![x]).with("alpha", Attribute::Float(alpha)))
            }
            _ => None,
        }
    };
    either(own).filter(|_| own.op == "Mul").find_map(found)
}

/// `x × clip(x + 3, 0, 6) / 6` in any order, as Paddle and TensorFlow write it.
pub(super) fn hard_swish(editor: &mut Editor, own: &Node) -> Option<Node> {
    let sixth = |own: &Node| match &*own.op {
        "Div" => editor.is_number(own.input(1), 6.0).then(|| own.input(0)),
        "Mul" => either(own).find(|&[_, factor]| editor.is_number(factor, 1.0 / 6.0)).map(|[other, _]| other),
        _ => None,
    };
    let clipped = |id: Id| {
        let clip = editor.made_by(id, "Clip")?;
        let is = |name, at, bound| {
            clip.float(name).or_else(|| editor.values.number(clip.input(at))) == Some(bound)
        };
        let sum = editor.made_by(clip.input(0), "Add").filter(|_| is("min", 1, 0.0) && is("max", 2, 6.0))?;
        let is_float = |id: Id| editor.values.stored(id).is_some_and(|x| x.dtype().kind() == Kind::Float);
        either(sum).find(|&[_, three]| editor.is_number(three, 3.0) && is_float(three)).map(|[x, _]| x)
    };
    let undivided = |id: Id| sixth(editor.maker(id)?);
    let x = match sixth(own) {
        Some(product) => {
            either(editor.made_by(product, "Mul")?).find(|&[x, gate]| clipped(gate) == Some(x))?[0]
        }
        None => either(own).filter(|_| own.op == "Mul").find_map(|[a, b]| {
            let orders = [undivided(a).map(|x| [x, b]), undivided(b).map(|gate| [a, gate])];
            orders.into_iter().flatten().find(|&[x, gate]| clipped(gate) == Some(x)).map(|[x, _]| x)
        })?,
    };
    Some(node("HardSwish", vec![x]))
}

/// PyTorch's TorchScript exporter writes `atan2(y, x)` around `atan(y / x)`, which for a `y` of zero gives NaN in place
/// of 0, and -π in place of π. Vocoders take it of a spectrum, whose zeros only ONNX Runtime's rounding hides.
pub(super) fn angle(editor: &mut Editor, own: &Node) -> Option<Node> {
    let (curve, turned) =
        (own.input(2), editor.made_by(own.input(1), "Where").filter(|_| own.op == "Where")?);
    let ratio = editor.made_by(editor.made_by(curve, "Atan")?.input(0), "Div")?;
    let (y, x) = (ratio.input(0), ratio.input(1));
    let is = |id: Id, op: &str, first: Id, number: f64| {
        editor
            .made_by(id, op)
            .is_some_and(|own| own.input(0) == first && editor.is_number(own.input(1), number))
    };
    let fits = is(own.input(0), "Less", x, 0.0)
        && is(turned.input(0), "Greater", y, 0.0)
        && is(turned.input(1), "Add", curve, PI)
        && is(turned.input(2), "Sub", curve, PI);
    fits.then(|| node("corten.Atan2", vec![y, x]))
}
