//! Removes the nodes that do nothing new, and sets apart those that need no input.

use crate::graph::{ABSENT, Attribute, Graph, Id, Node, Source, Values};
use std::collections::{HashMap, HashSet};

/// Drops each node for whose outputs `same` gives other values. It sees the nodes in order, already renamed.
pub(super) fn bypass(graph: &mut Graph, same: &mut dyn FnMut(&mut Node) -> Option<Vec<Id>>) {
    let mut aliases: HashMap<Id, Id> = HashMap::new();
    graph.nodes.retain_mut(|node| {
        node.rename_uses(&|id| aliases.get(&id).copied().unwrap_or(id));
        node.bodies.iter_mut().for_each(|(_, body)| bypass(body, same));
        let found = same(node);
        aliases.extend(
            node.outputs
                .iter()
                .copied()
                .zip(found.iter().flatten().copied())
                .filter(|&(own, _)| own != ABSENT),
        );
        found.is_none()
    });
    graph.outputs.iter_mut().for_each(|id| *id = aliases.get(id).copied().unwrap_or(*id));
}

pub(crate) fn remove_identities(graph: &mut Graph, values: &Values) {
    bypass(graph, &mut |node| {
        let is_idle = match &*node.op {
            "Dropout" => node.input(2) == ABSENT || values.number(node.input(2)) == Some(0.0),
            op => op == "Identity",
        };
        (is_idle && node.outputs.iter().skip(1).all(|&id| id == ABSENT)).then(|| vec![node.input(0)])
    });
}

/// Each graph merges its own nodes, since a body may not run.
pub(super) fn merge_repeats(graph: &mut Graph, values: &Values) {
    let (mut seen, mut aliases) = (HashMap::new(), HashMap::<Id, Id>::new());
    let spelled = |id: Id| match values.constant(id).filter(|x| x.size() <= 8) {
        Some(x) => format!("{} {:?} {:?}", x.dtype(), x.shape(), x.with_bytes(<[u8]>::to_vec).ok()),
        None => id.to_string(),
    };
    graph.nodes.retain_mut(|node| {
        node.rename_uses(&|id| aliases.get(&id).copied().unwrap_or(id));
        node.bodies.iter_mut().for_each(|(_, body)| merge_repeats(body, values));
        let settings: Option<Vec<String>> =
            node.attributes.iter().map(|(name, value)| Some(format!("{name} {}", short(value)?))).collect();
        let Some(settings) = settings
            .filter(|_| node.bodies.is_empty() && !node.is_random() && !node.outputs.contains(&ABSENT))
        else {
            return true;
        };
        let key = (
            node.op.clone(),
            node.version,
            node.outputs.len(),
            node.inputs.iter().map(|&id| spelled(id)).collect::<Vec<_>>(),
            settings,
        );
        let first = seen.entry(key).or_insert_with(|| node.outputs.clone());
        aliases.extend(node.outputs.iter().copied().zip(first.iter().copied()));
        *first == node.outputs
    });
    graph.outputs.iter_mut().for_each(|id| *id = aliases.get(id).copied().unwrap_or(*id));
}

fn short(attribute: &Attribute) -> Option<String> {
    match attribute {
        Attribute::Int(value) => Some(value.to_string()),
        Attribute::Float(value) => Some(format!("{value:?}")),
        Attribute::Text(text) => Some(format!("{text:?}")),
        Attribute::Ints(all) if all.len() <= 16 => Some(format!("{all:?}")),
        _ => None,
    }
}

pub(super) fn remove_dead_code(graph: &mut Graph) {
    let mut needed: HashSet<Id> = graph.outputs.iter().copied().collect();
    let mut keep = |mut node: Node| {
        let is_needed = node.outputs.iter().any(|id| *id != ABSENT && needed.contains(id));
        is_needed.then(|| {
            node.bodies.iter_mut().for_each(|(_, body)| remove_dead_code(body));
            needed.extend(node.uses());
            node
        })
    };
    graph.nodes = std::mem::take(&mut graph.nodes).into_iter().rev().filter_map(&mut keep).collect();
    graph.nodes.reverse();
}

/// Moves the nodes that depend on no input into a graph of their own, which gives what the others use of them.
pub(crate) fn take_static(graph: &mut Graph, values: &mut Values) -> Graph {
    let mut nodes = Vec::new();
    take_from(graph, values, false, &mut nodes);
    let outputs = graph.captured().into_iter().filter(|&id| values.0[id].source == Source::Derived).collect();
    Graph { nodes, outputs, ..Graph::default() }
}

fn take_from(graph: &mut Graph, values: &mut Values, is_body: bool, taken: &mut Vec<Node>) {
    for mut node in std::mem::take(&mut graph.nodes) {
        // A branch that never runs may hold work that would fail, so only the preparation of weights leaves a body.
        let may_move = !is_body
            || matches!(
                &*node.op,
                "Transpose" | "Cast" | "DequantizeLinear" | "corten.FoldNorm" | "corten.FoldScale"
            );
        if may_move
            && node.bodies.is_empty()
            && !node.is_random()
            && node.inputs.iter().all(|&id| values.is_static(id))
        {
            node.outputs
                .iter()
                .filter(|&&id| id != ABSENT)
                .for_each(|&id| values.0[id].source = Source::Derived);
            taken.push(node);
        } else {
            node.bodies.iter_mut().for_each(|(_, body)| take_from(body, values, true, taken));
            graph.nodes.push(node);
        }
    }
}
