//! Follows element types through the graph, to drop the casts that change nothing and would hide a pattern.

use super::cleaning::bypass;
use crate::graph::{Attribute, Graph, Id, Node, Values};
use crate::{Element, Port};
use corten::DType;
use std::collections::HashMap;

/// Their first output has the type of their first input.
const KEEPING: &[&str] = &[
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Pow",
    "Neg",
    "Sqrt",
    "Reciprocal",
    "Erf",
    "Tanh",
    "Sigmoid",
    "Relu",
    "Gelu",
    "Sin",
    "Cos",
    "Softmax",
    "MatMul",
    "Gemm",
    "Conv",
    "ReduceMean",
    "ReduceSum",
    "Reshape",
    "Transpose",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Concat",
    "Split",
    "Slice",
    "Gather",
    "Expand",
    "Tile",
    "Pad",
    "Clip",
    "Range",
    "LayerNormalization",
    "BatchNormalization",
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "Resize",
];

fn result(node: &Node, of_input: impl Fn(usize) -> Option<Element>) -> Option<Element> {
    match &*node.op {
        "Cast" => Element::of(node.int("to")?).ok(),
        "Shape" | "Size" | "ArgMax" => Some(Element::Number(DType::I64)),
        "Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual" | "And" | "Or" | "Not" => {
            Some(Element::Number(DType::Bool))
        }
        "Where" => of_input(1).or(of_input(2)),
        "Constant" => {
            if let Attribute::Value(value) = node.attribute("value")? {
                value.element()
            } else {
                None
            }
        }
        op => of_input(0).filter(|_| KEEPING.contains(&op)),
    }
}

pub(super) fn remove_idle_casts(graph: &mut Graph, values: &Values, inputs: &[Port]) {
    let mut known: HashMap<Id, Element> =
        graph.inputs.iter().zip(inputs).filter_map(|(&id, port)| Some((id, port.element?))).collect();
    bypass(graph, &mut |node| {
        let element = |id: Id| known.get(&id).copied().or(values.0[id].stored.element());
        if let Some(to) = element(node.input(1)).filter(|_| node.op == "CastLike") {
            let cast = Node { op: "Cast".into(), inputs: vec![node.input(0)], ..std::mem::take(node) };
            *node = cast.with("to", Attribute::Int(to.code()));
            node.kernel = crate::operators::build(node, values).ok();
        }
        let own = result(node, |at| element(node.input(at)))?;
        if node.op == "Cast" && element(node.input(0)) == Some(own) {
            return Some(vec![node.input(0)]);
        }
        let count = if node.op == "Split" { node.outputs.len() } else { 1 };
        known.extend(
            node.outputs.iter().take(count).filter(|&&id| id != crate::graph::ABSENT).map(|&id| (id, own)),
        );
        None
    });
}
