//! Elementwise nodes whose results only each other use become one, which passes over large arrays once.

use super::editor::node;
use crate::graph::{Graph, Id, Node, Source, Values};
use std::collections::HashMap;

/// Each element of their result comes from those at its place in their inputs.
pub(super) const ELEMENTWISE: &[&str] = &[
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Pow",
    "Max",
    "Min",
    "Neg",
    "Abs",
    "Sqrt",
    "Reciprocal",
    "Exp",
    "Log",
    "Sin",
    "Cos",
    "Erf",
    "Relu",
    "LeakyRelu",
    "PRelu",
    "Elu",
    "Clip",
    "Sigmoid",
    "HardSigmoid",
    "HardSwish",
    "Tanh",
    "Softplus",
    "Mish",
    "Swish",
    "corten.Silu",
    "corten.Gelu",
    "corten.GeluTanh",
    "corten.Levels",
];

/// After the static nodes have left the graph.
pub(crate) fn join_chains(graph: &mut Graph, values: &Values) {
    let count = graph.nodes.len();
    // For each value, the last node of the one chain that uses it, or else `count`.
    let mut users: HashMap<Id, usize> = graph.outputs.iter().map(|&id| (id, count)).collect();
    let mut chains: Vec<Vec<Node>> = (0..count).map(|_| Vec::new()).collect();
    for (at, mut own) in std::mem::take(&mut graph.nodes).into_iter().enumerate().rev() {
        own.bodies.iter_mut().for_each(|(_, body)| join_chains(body, values));
        let is_link = ELEMENTWISE.contains(&&*own.op) && own.outputs.len() == 1;
        let last = users.get(&own.output()).copied().filter(|&last| is_link && last < count).unwrap_or(at);
        let user = if is_link { last } else { count };
        for id in own.uses() {
            let known = users.entry(id).or_insert(user);
            *known = if *known == user { user } else { count };
        }
        chains[last].push(own);
    }
    for mut nodes in chains {
        nodes.reverse();
        let [_, .., last] = &nodes[..] else {
            graph.nodes.append(&mut nodes);
            continue;
        };
        let (name, outputs) = (last.name.clone(), last.outputs.clone());
        let body = Graph { outputs: outputs.clone(), nodes, ..Graph::default() };
        let inputs =
            body.captured().into_iter().filter(|&id| values.0[id].source != Source::Constant).collect();
        graph.nodes.push(Node {
            name,
            outputs,
            bodies: vec![("body".into(), body)],
            ..node("corten.Chain", inputs)
        });
    }
}
