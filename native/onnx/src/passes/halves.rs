//! A 16-bit convolution computes in float32. Its result stays so for as long as nodes can take it, which saves two passes
//! at every layer.

use super::chains::ELEMENTWISE;
use super::editor::node;
use crate::Element;
use crate::graph::{ABSENT, Attribute, Graph, Id, Node, Values};
use corten::{DType, Kind};
use std::collections::{HashMap, HashSet};

/// They give a float of some precision for one of any in their first input.
const OF_FIRST: &[&str] = &[
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "ReduceMean",
    "ReduceMax",
    "ReduceMin",
    "Squeeze",
    "Unsqueeze",
    "Resize",
    "Reshape",
    "Flatten",
    "Transpose",
    "Slice",
    "Split",
    "Pad",
    "DepthToSpace",
    "Pow",
    "Clip",
];

/// They do so for all their inputs, which have one dtype in the file.
const OF_ALL: &[&str] = &["Conv", "corten.Conv", "corten.Affine", "Concat"];

/// They hand on values that they were given, so to round a result is to round an input.
const EXACT: &[&str] = &[
    "MaxPool",
    "GlobalMaxPool",
    "ReduceMax",
    "ReduceMin",
    "Squeeze",
    "Unsqueeze",
    "Reshape",
    "Flatten",
    "Transpose",
    "Slice",
    "Split",
    "Pad",
    "DepthToSpace",
    "Clip",
    "Concat",
    "Max",
    "Min",
    "Neg",
    "Abs",
    "Relu",
];

fn takes_wide(own: &Node, at: usize) -> bool {
    if OF_FIRST.contains(&&*own.op) {
        return at == 0 && (own.outputs.len() == 1 || own.op == "Split");
    }
    OF_ALL.contains(&&*own.op) || ELEMENTWISE.contains(&&*own.op) && own.op != "corten.Levels"
}

/// Not counting those that read no more than float32 holds.
fn narrow_uses(own: &Node) -> Vec<Id> {
    let is_exit = own.op == "Shape" || own.op == "Cast" && own.int("to") == Some(1);
    let inputs = own.inputs.iter().enumerate().filter(|&(at, _)| !is_exit && !takes_wide(own, at));
    inputs.map(|(_, &id)| id).chain(own.bodies.iter().flat_map(|(_, body)| body.captured())).collect()
}

fn cast(values: &mut Values, id: Id, dtype: DType) -> Node {
    let name = values.0[id].name.clone();
    let outputs = vec![values.add(&format!("{name}.{dtype}"))];
    Node { name, outputs, ..node("Cast", vec![id]).with("to", Attribute::Int(Element::Number(dtype).code())) }
}

pub(super) fn keep_wide(graph: &mut Graph, values: &mut Values) {
    // If one node needs a value rounded then all get it so, or `y - floor(y)` could be negative.
    let mut rounded: HashSet<Id> = graph.nodes.iter().flat_map(narrow_uses).collect();
    for own in graph.nodes.iter().rev().filter(|own| EXACT.contains(&&*own.op)) {
        if own.outputs.iter().any(|id| *id != ABSENT && rounded.contains(id)) {
            rounded.extend(&own.inputs);
        }
    }
    // The dtypes that the file gives folded weights, and the values that are now wider.
    let (mut weights, mut wide) = (HashMap::<Id, DType>::new(), HashMap::<Id, DType>::new());
    let (mut narrowed, mut nodes) = (HashMap::<Id, Id>::new(), Vec::new());
    for mut own in std::mem::take(&mut graph.nodes) {
        own.rename_uses(&|id| narrowed.get(&id).copied().unwrap_or(id));
        let half = |id: Id| {
            let stored = values.stored(id).map(|x| x.dtype());
            stored
                .filter(|dtype| dtype.kind() == Kind::Float && dtype.size() == 2)
                .or(weights.get(&id).copied())
        };
        match (&*own.op, half(own.input(0)), half(own.input(1))) {
            ("corten.FoldNorm", Some(dtype), _) => _ = weights.insert(own.output(), dtype),
            ("Conv" | "corten.Conv", _, Some(dtype)) if !wide.contains_key(&own.input(0)) => {
                let widening = cast(values, own.input(0), DType::F32);
                own.inputs[0] = widening.output();
                wide.insert(widening.output(), dtype);
                nodes.push(widening);
            }
            _ => {}
        }
        let mut taken = own.inputs.iter().enumerate().filter(|&(at, _)| takes_wide(&own, at));
        let (dtype, outputs) = (taken.find_map(|(_, id)| wide.get(id).copied()), own.outputs.clone());
        nodes.push(own);
        for (id, dtype) in outputs.into_iter().filter(|&id| id != ABSENT).filter_map(|id| Some((id, dtype?)))
        {
            if rounded.contains(&id) {
                nodes.push(cast(values, id, dtype));
                narrowed.insert(id, nodes[nodes.len() - 1].output());
            } else {
                wide.insert(id, dtype);
            }
        }
    }
    for id in &mut graph.outputs {
        nodes.extend(wide.get(id).map(|&dtype| cast(values, *id, dtype)));
        *id = if wide.contains_key(id) {
            nodes[nodes.len() - 1].output()
        } else {
            *narrowed.get(id).unwrap_or(id)
        };
    }
    graph.nodes = nodes;
}
