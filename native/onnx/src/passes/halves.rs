//! A 16-bit convolution computes in float32. Its result stays so for as long as nodes can take it, which saves two passes
//! at every layer.

use super::chains::ELEMENTWISE;
use super::editor::node;
use crate::Element;
use crate::graph::{ABSENT, Attribute, Graph, Id, Node, Values};
use corten::{DType, Kind};
use std::collections::HashMap;

/// They give a float of some precision for one of any in their first input.
const OF_FIRST: &[&str] = &[
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "ReduceMean",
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

fn takes_wide(own: &Node, at: usize) -> bool {
    if OF_FIRST.contains(&&*own.op) {
        return at == 0 && (own.outputs.len() == 1 || own.op == "Split");
    }
    OF_ALL.contains(&&*own.op) || ELEMENTWISE.contains(&&*own.op) && own.op != "corten.Levels"
}

fn cast(values: &mut Values, id: Id, dtype: DType) -> Node {
    let name = values.0[id].name.clone();
    let outputs = vec![values.add(&format!("{name}.{dtype}"))];
    Node { name, outputs, ..node("Cast", vec![id]).with("to", Attribute::Int(Element::Number(dtype).code())) }
}

pub(super) fn keep_wide(graph: &mut Graph, values: &mut Values) {
    // The dtypes that the file gives folded weights, and the values that are now wider.
    let (mut weights, mut wide) = (HashMap::<Id, DType>::new(), HashMap::<Id, DType>::new());
    let (mut narrowed, mut nodes) = (HashMap::<Id, Id>::new(), Vec::new());
    let mut narrow = |ids: Vec<Id>, wide: &HashMap<Id, DType>, values: &mut Values, nodes: &mut Vec<Node>| {
        let mut of = |id: Id, dtype: DType| {
            *narrowed.entry(id).or_insert_with(|| {
                nodes.push(cast(values, id, dtype));
                nodes[nodes.len() - 1].output()
            })
        };
        ids.into_iter().filter_map(|id| Some((id, of(id, *wide.get(&id)?)))).collect::<HashMap<Id, Id>>()
    };
    for mut own in std::mem::take(&mut graph.nodes) {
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
        // These read no more than float32 holds.
        let is_exit = own.op == "Shape" || own.op == "Cast" && own.int("to") == Some(1);
        let (mut dtype, mut others) =
            (None, own.bodies.iter().flat_map(|(_, body)| body.captured()).collect::<Vec<_>>());
        for (at, id) in own.inputs.iter().enumerate().filter(|_| !is_exit) {
            match takes_wide(&own, at) {
                true => dtype = dtype.or(wide.get(id).copied()),
                false => others.push(*id),
            }
        }
        let renamed = narrow(others, &wide, values, &mut nodes);
        own.rename_uses(&|id| renamed.get(&id).copied().unwrap_or(id));
        wide.extend(own.outputs.iter().filter(|&&id| id != ABSENT).filter_map(|&id| Some((id, dtype?))));
        nodes.push(own);
    }
    let renamed = narrow(graph.outputs.clone(), &wide, values, &mut nodes);
    graph.outputs.iter_mut().for_each(|id| *id = renamed.get(id).copied().unwrap_or(*id));
    graph.nodes = nodes;
}
