//! A statically quantized network stays in floats, which are rounded to its levels where it would quantize them.

use super::editor::{Editor, copy, node};
use super::products::{is_plain_product, with_addend};
use crate::graph::{ABSENT, Attribute, Id, Node};
use crate::operators::DEEPEST;
use corten::DType;

/// The last in which what is quantized has the dtype of its scale.
const VERSION: i64 = 21;

/// The scale, and the lowest and the highest level from the zero point on, where two inputs give one for all values.
fn grid(editor: &Editor, own: &Node, at: usize) -> Option<[f64; 3]> {
    let (values, [scale, zero]) = (&editor.values, [own.input(at), own.input(at + 1)]);
    let (low, high) = match values.constant(zero).filter(|_| !values.0[zero].is_widened)?.dtype() {
        DType::U8 => (0.0, 255.0),
        DType::I8 => (-128.0, 127.0),
        _ => return None,
    };
    let (step, zero) =
        (values.number(scale).filter(|step| (1e-30..1e30).contains(step))?, values.number(zero)?);
    (values.constant(scale)?.dtype() == DType::F32).then_some([step, low - zero, high - zero])
}

/// The node that quantized floats to one grid, and so gave this value.
fn quantizer<'a>(editor: &'a Editor, id: Id) -> Option<&'a Node> {
    editor
        .made_by(id, "QuantizeLinear")
        .filter(|own| own.version <= VERSION && grid(editor, own, 1).is_some())
}

/// Of an input, whose scale and zero point follow it.
fn dequantizer(own: &Node, at: usize) -> Node {
    node("DequantizeLinear", (at..at + 3).map(|at| own.input(at)).collect()).with("axis", Attribute::Int(0))
}

/// An operator on levels that were floats just before becomes its float operator, between a dequantization and a
/// quantization. A maximum of levels is the level of the maximum.
pub(super) fn in_floats(editor: &mut Editor, own: &Node) -> Option<Node> {
    if own.op == "MaxPool" {
        let mut again = copy(quantizer(editor, own.input(0))?);
        again.inputs[0] = own.input(0);
        let inputs = vec![editor.computed(own, dequantizer(&again, 0))];
        again.inputs[0] = editor.computed(own, Node { inputs, ..copy(own) });
        return Some(again);
    }
    let op = own.op.strip_prefix("com.microsoft.").unwrap_or(&own.op).strip_prefix("QLinear")?;
    let (operands, result): (Vec<usize>, _) = match op {
        "Conv" => (vec![0], 6),
        "Add" | "Mul" => (vec![0, 3], 6),
        "Sigmoid" | "LeakyRelu" | "GlobalAveragePool" | "AveragePool" => (vec![0], 3),
        "Concat" => ((2..own.inputs.len()).step_by(3).collect(), 0),
        _ => return None,
    };
    let has_grids =
        operands.iter().map(|at| at + 1).chain([result]).all(|at| grid(editor, own, at).is_some());
    let has_weight = op != "Conv" || (3..6).all(|at| editor.values.is_static(own.input(at)));
    operands.iter().find_map(|&at| quantizer(editor, own.input(at))).filter(|_| has_grids && has_weight)?;
    let mut inputs: Vec<Id> = operands.iter().map(|&at| editor.computed(own, dequantizer(own, at))).collect();
    if op == "Conv" {
        inputs.push(editor.computed(own, dequantizer(own, 3)));
        if own.input(8) != ABSENT {
            let scale = editor.computed(own, node("Mul", vec![own.input(1), own.input(4)]));
            let bias = Node { inputs: vec![own.input(8), scale], ..dequantizer(own, 8) };
            inputs.push(editor.computed(own, bias));
        }
    }
    let attributes = own.attributes.iter().filter(|(name, _)| name != "channels_last").cloned().collect();
    let plain = editor.computed(own, Node { attributes, ..node(op, inputs) });
    Some(Node {
        version: VERSION,
        ..node("QuantizeLinear", vec![plain, own.input(result), own.input(result + 1)])
    })
}

/// A quantization that is undone at once.
pub(super) fn rounding(editor: &mut Editor, own: &Node) -> Option<Node> {
    let is_plain = |own: &Node| own.attributes.iter().all(|(name, _)| name == "axis" || name == "saturate");
    let first = quantizer(editor, own.input(0)).filter(|_| own.op == "DequantizeLinear")?;
    let grid = grid(editor, own, 1).filter(|&own| Some(own) == grid(editor, first, 1))?;
    (is_plain(own) && is_plain(first))
        .then(|| node("corten.Levels", vec![first.input(0)]).with("numbers", Attribute::Floats(grid.into())))
}

/// A product of levels with a matrix of stored bytes is done in integers, which also keeps the weight at its size.
pub(super) fn integer_product(editor: &mut Editor, own: &Node) -> Option<Node> {
    let dequantizer = |at| {
        let is_plain = |own: &&Node| own.attributes.iter().all(|(name, _)| name == "axis");
        editor.made_by(own.input(at), "DequantizeLinear").filter(is_plain).map(copy)
    };
    let (x, weight) = (dequantizer(0).filter(|_| is_plain_product(own))?, dequantizer(1)?);
    let is_turned = own.int("transB").unwrap_or(0) != 0;
    grid(editor, &x, 1)?;
    let (bytes, scales) = (editor.values.stored(weight.input(0))?, editor.values.constant(weight.input(1))?);
    let &[first, second] = bytes.shape() else { return None };
    let (depth, outputs, axes) = if is_turned { (second, first, [0, -2]) } else { (first, second, [1, -1]) };
    // Each layer packs the weight for itself.
    let is_own = editor.is_used_once(own.input(1)) && editor.is_used_once(weight.input(0));
    let fits = is_own
        && (1..=DEEPEST).contains(&depth)
        && matches!(bytes.dtype(), DType::U8 | DType::I8)
        && scales.dtype() == DType::F32
        && (scales.rank() == 0
            || scales.shape() == [1]
            || axes.contains(&weight.int("axis").unwrap_or(1)) && scales.shape() == [outputs])
        && ![0, 2].iter().any(|&at| editor.values.0[weight.input(at)].is_widened);
    fits.then_some(())?;
    let scale = editor.computed(own, node("Mul", vec![x.input(1), weight.input(1)]));
    let layer =
        node("corten.IntegerLinear", vec![x.input(0), weight.input(0), x.input(2), weight.input(2), scale]);
    Some(with_addend(if is_turned { layer.with("turned", Attribute::Int(1)) } else { layer }, own))
}

/// A convolution of levels with a dequantized weight is told of their step and zero point, so that it can use integers.
pub(super) fn convolution(editor: &mut Editor, own: &Node) -> Option<Node> {
    let is_new = matches!(&*own.op, "Conv" | "corten.Conv") && own.attribute("grid").is_none();
    editor.made_by(own.input(1), "DequantizeLinear").filter(|_| is_new)?;
    let [step, low, _] =
        match editor.made_by(own.input(0), "corten.Levels").map(|own| own.attribute("numbers")) {
            Some(Some(Attribute::Floats(numbers))) => numbers[..].try_into().ok()?,
            _ => grid(editor, editor.made_by(own.input(0), "DequantizeLinear")?, 1)?,
        };
    let inputs = (0..own.inputs.len().max(3)).map(|at| own.input(at)).collect();
    Some(
        Node { op: "corten.Conv".into(), inputs, ..copy(own) }
            .with("grid", Attribute::Floats(vec![step, -low])),
    )
}

/// Values that were only moved or picked since they were rounded are still on those levels.
pub(super) fn idle_rounding(editor: &mut Editor, own: &Node) -> Option<Node> {
    const PICKING: [&str; 8] =
        ["Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Identity", "Relu"];
    // A window that holds only padding gives minus infinity.
    let meets_input = |pool: &Node| {
        let [sizes, pads, dilations] =
            ["kernel_shape", "pads", "dilations"].map(|name| pool.ints(name).unwrap_or_default());
        pads.iter().max() < sizes.iter().min() && dilations.iter().all(|&step| step == 1)
    };
    let picks = |own: &Node| PICKING.contains(&&*own.op) || own.op == "MaxPool" && meets_input(own);
    let numbers = |own: &Node| match own.attribute("numbers") {
        Some(Attribute::Floats(all)) if own.op == "corten.Levels" => Some(all.clone()),
        _ => None,
    };
    let makers = std::iter::successors(editor.maker(own.input(0)), |maker| editor.maker(maker.input(0)));
    let source = makers.take(8).find(|maker| !picks(maker))?;
    (numbers(own)? == numbers(source)?).then(|| node("Identity", vec![own.input(0)]))
}
